"""psycopg connections that time out on an unresponsive server, and store any text."""

import re
import select
import time
from functools import cached_property
from typing import Any, Self, override

import psycopg
from psycopg.abc import Buffer, PQGen
from psycopg.types.string import StrDumperUnknown, TextBinaryLoader, TextLoader

from sbr_worker.store.timeouts import (
    CHECK_TIMEOUT_SECONDS,
    get_response_timeout,
    use_response_timeout,
)

# A connection that was used this recently needs no ping, unless the server has closed it.
MAX_IDLE_SECONDS_WITHOUT_PING = 1.0
# A kept cursor holds its last parameters and rows.
MAX_KEPT_PARAMETER_BYTES = 64 << 10

# A character that the database's encoding lacks is stored as \x01 and six hexadecimal digits.
# The digits are control characters too, so that a search for ordinary text cannot match them.
_ESCAPE_DIGITS = "".join(map(chr, range(0x10, 0x20)))
_TO_ESCAPE_DIGITS = str.maketrans("0123456789abcdef", _ESCAPE_DIGITS)
_FROM_ESCAPE_DIGITS = str.maketrans(_ESCAPE_DIGITS, "0123456789abcdef")


class DriverConnection(psycopg.Connection[Any]):
    """TCP's timeouts cannot detect a frozen server, whose kernel still acknowledges packets."""

    _used_at = 0.0

    @classmethod
    def open(cls, **parameters: Any) -> Self:
        """Connect with libpq's `parameters`, whatever the database's encoding."""
        parameters |= {"autocommit": True, "client_encoding": "UTF8"}
        connection = cls.connect(**parameters)
        encoding = connection.info.parameter_status("server_encoding")
        # SQL_ASCII stores the client's bytes unchanged.
        if encoding not in ("UTF8", "SQL_ASCII"):
            connection.execute("SELECT set_config('client_encoding', %s, false)", [encoding])
            connection.adapters.register_dumper(str, _EscapingDumper)
            connection.adapters.register_loader("text", _UnescapingLoader)
            connection.adapters.register_loader("text", _UnescapingBinaryLoader)
        return connection

    @override
    def execute(self, query: Any, params: Any = None, **options: Any) -> Any:
        """Run `query` on the cursor that ran it last, which halves psycopg's time per call."""
        cursor = self._cursors.pop(query, None) or self.cursor()
        cursor.execute(query, params, **options)
        values = params.values() if isinstance(params, dict) else ()
        blob_bytes = sum(len(value) for value in values if isinstance(value, bytes))
        if blob_bytes <= MAX_KEPT_PARAMETER_BYTES and not options.get("binary"):
            self._cursors[query] = cursor
        return cursor

    @cached_property
    def _cursors(self) -> dict[str, psycopg.Cursor[Any]]:
        return {}

    @override
    def wait[T](self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        timeout, start_time = timeout or get_response_timeout(), time.monotonic()
        try:
            return super().wait(gen, interval, timeout)
        except psycopg.Error as error:
            if timeout is None or time.monotonic() - start_time < timeout or error.sqlstate:
                raise
            self.close()
            raise psycopg.OperationalError(f"the server did not respond in {timeout} s") from None
        finally:
            self._used_at = time.monotonic()

    def is_alive(self) -> bool:
        """Return whether this idle connection is usable. Under load it takes no round trip."""
        if self.closed:
            return False
        poller = select.poll()
        poller.register(self.fileno(), select.POLLIN)
        if time.monotonic() - self._used_at < MAX_IDLE_SECONDS_WITHOUT_PING and not poller.poll(0):
            return True
        try:
            with use_response_timeout(CHECK_TIMEOUT_SECONDS):
                self.execute("SELECT 1")
        except psycopg.Error:
            return False
        return True


class _EscapingDumper(StrDumperUnknown):
    @override
    def dump(self, obj: str) -> Buffer | None:
        return super().dump(re.sub(r"[\x01\x80-\U0010ffff]", self._escape_if_needed, obj))

    def _escape_if_needed(self, match: re.Match[str]) -> str:
        character, encoding = match[0], self._encoding
        is_storable = character.encode(encoding, "ignore").decode(encoding) == character
        if is_storable and character != "\x01":
            return character
        return "\x01" + f"{ord(character):06x}".translate(_TO_ESCAPE_DIGITS)


class _UnescapingLoader(TextLoader):
    @override
    def load(self, data: Buffer) -> str:
        return re.sub(
            r"\x01([\x10-\x1f]{6})",
            lambda match: chr(int(match[1].translate(_FROM_ESCAPE_DIGITS), 16)),
            str(super().load(data)),
        )


class _UnescapingBinaryLoader(_UnescapingLoader, TextBinaryLoader):
    pass
