"""Connections and transactions, on a database that is migrated on first use."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, exc, inspect, text
lazy from alembic import command, config, util

from sbr_core.errors import SbrError
from sbr_worker.settings import Settings
from sbr_worker.store.dialects import create_dialect
from sbr_worker.store.errors import Unavailable
from sbr_worker.store.tables import REVISION
from sbr_worker.store.timeouts import use_response_timeout

log = logging.getLogger("sbr.store")

# Alembic's default table may belong to another program. Only sbr 0.1.0 kept its revision there.
VERSION_TABLE = "sbr_version"
_DEFAULT_VERSION_TABLE = "alembic_version"

_OUTAGE_ERRORS = (
    exc.OperationalError,
    exc.InterfaceError,
    exc.InternalError,
    exc.TimeoutError,
    OSError,
)


class Database:
    """Any use raises `Unavailable` during an outage, and succeeds again after it."""

    def __init__(self, settings: Settings) -> None:
        self.dialect = create_dialect(settings)
        self._is_migrated = False
        self._last_outage_cause = ""

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Yield a connection in autocommit mode."""
        try:
            if not self._is_migrated:
                self._migrate()
            with self.dialect.connections.connect() as connection:
                yield connection
        except _OUTAGE_ERRORS as error:
            self._log_outage_once(str(getattr(error, "orig", error)).partition("\n")[0])
            raise Unavailable("the database is unavailable or full; try again shortly") from error

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Connection]:
        """Yield a transaction. Unless it is `durable`, a database crash may undo it."""
        with self.read() as connection, self.dialect.run_transaction(connection, durable):
            yield connection
        if self._last_outage_cause:
            self._last_outage_cause = ""
            log.info("database available again")

    def flush_commits(self) -> None:
        """Call before confirming a repeated request, whose first write may not be on disk yet."""
        with self.read():
            self.dialect.flush_commits()

    def close(self) -> None:
        self.dialect.close()

    def _log_outage_once(self, cause: str) -> None:
        if cause != self._last_outage_cause:
            self._last_outage_cause = cause
            log.warning("database unavailable: %s", cause)

    def _migrate(self) -> None:
        try:
            with (
                self.dialect.lock_for_initialization(),
                self.dialect.connections.connect() as connection,
            ):
                if _get_revision(connection, VERSION_TABLE) != REVISION:
                    with (
                        use_response_timeout(None),
                        self.dialect.run_transaction(connection, durable=True),
                    ):
                        self.dialect.acquire_global_lock(connection)
                        _upgrade_schema(connection)
        except _OUTAGE_ERRORS:
            raise
        except exc.DatabaseError as error:
            raise SbrError(f"cannot use SBR_DATABASE_URL: {error.orig}") from None
        self._is_migrated = True


def _get_revision(connection: Connection, table_name: str) -> str | None:
    if not inspect(connection).has_table(table_name):
        return None
    revision: str | None = connection.scalar(text(f"SELECT version_num FROM {table_name}"))
    return revision


def _upgrade_schema(connection: Connection) -> None:
    alembic = config.Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    migrations_directory = str(Path(__file__).with_name("migrations"))
    alembic.set_main_option("script_location", migrations_directory.replace("%", "%%"))
    try:
        table_names = set(inspect(connection).get_table_names())
        has_sbr_tables = {"parts", "shards", "turns"} <= table_names
        if has_sbr_tables and VERSION_TABLE not in table_names:
            command.stamp(alembic, _get_revision(connection, _DEFAULT_VERSION_TABLE) or "base")
            connection.execute(text(f"DROP TABLE IF EXISTS {_DEFAULT_VERSION_TABLE}"))
        command.upgrade(alembic, "head")
    except util.CommandError as error:
        raise SbrError(f"the database is from a newer sbr: {error}") from None
