"""Everything that differs between SQLite and PostgreSQL."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, Double, LargeBinary, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement
lazy from psycopg import ProgrammingError
lazy from psycopg.conninfo import conninfo_to_dict
lazy from psycopg.errors import ReadOnlySqlTransaction
lazy from psycopg.pq import Format

from sbr_core.errors import SbrError
from sbr_worker.settings import Settings
from sbr_worker.store.connections import ConnectionCache
from sbr_worker.store.prepared import get_driver
from sbr_worker.store.write_lock import WriteLock
lazy from sbr_worker.store.postgresql_driver import DriverConnection

LOCK_TIMEOUT_SECONDS = 5

_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
_BEGIN_WITHOUT_FLUSH = f"{_BEGIN}; SET LOCAL synchronous_commit = off"
_flush_file = getattr(os, "fdatasync", os.fsync)  # macOS has only `fsync`


class Now(FunctionElement[float]):
    """The database's clock, in seconds since 1970."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _compile_sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(Now)
def _compile_postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


class Dialect(ABC):
    """Connections commit each statement, so a read is one round trip. Writers use a transaction."""

    def __init__(self, url: URL, session_statements: list[str], **options: Any) -> None:
        self.engine = create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            pool_size=10,
            pool_use_lifo=True,
            pool_timeout=LOCK_TIMEOUT_SECONDS,
            **options,
        )
        self.connections = ConnectionCache(self.engine, self._is_alive, self._is_disconnect)

        @event.listens_for(self.engine, "connect")
        def configure_session(driver: Any, _: Any) -> None:
            for statement in session_statements:
                driver.execute(statement)

    def close(self) -> None:
        """Close the idle connections, and any files."""
        self.connections.close()

    def _is_alive(self, driver: Any) -> bool:
        return True

    def _is_disconnect(self, driver: Any, error: Exception) -> bool:
        return False

    @abstractmethod
    def run_transaction(
        self, connection: Connection, durable: bool
    ) -> AbstractContextManager[None]:
        """Run the block in a transaction on `connection`. Unless `durable`, it is not flushed."""

    @abstractmethod
    def flush_commits(self) -> None:
        """Make every visible commit durable. The caller must hold a connection."""

    @abstractmethod
    def acquire_global_lock(self, connection: Connection) -> None:
        """Block other transactions that call this until the one on `connection` ends."""

    @abstractmethod
    def checkpoint_wal(self, connection: Connection) -> None:
        """Checkpoint the write-ahead log on `connection`, so that no caller's write has to."""

    @contextmanager
    def lock_for_initialization(self) -> Iterator[None]:
        """Wrap a process's first use of the database."""
        yield


class Sqlite(Dialect):
    def __init__(self, url: URL) -> None:
        if not url.database or url.database == ":memory:":
            raise SbrError("SBR_DATABASE_URL must name a file, which the workers can share")
        self._path = Path(url.database).expanduser().resolve()
        url = url.set(database=str(self._path))
        self._write_lock = WriteLock(self._path, LOCK_TIMEOUT_SECONDS)
        self._wal_path = Path(f"{self._path}-wal")
        session_statements = ["PRAGMA foreign_keys = ON", "PRAGMA journal_size_limit = 67108864"]
        session_statements.append("PRAGMA synchronous = NORMAL")
        # A commit blocks on an automatic checkpoint, so make those a fallback to `checkpoint_wal`.
        session_statements.append("PRAGMA wal_autocheckpoint = 16384")
        # Some builds overwrite all deleted pages, which holds the write lock for seconds.
        session_statements.append("PRAGMA secure_delete = FAST")
        super().__init__(
            url,
            session_statements,
            max_overflow=-1,
            paramstyle="named",
            connect_args={"timeout": LOCK_TIMEOUT_SECONDS},
        )

    def close(self) -> None:
        super().close()
        self._write_lock.close()

    @contextmanager
    def run_transaction(self, connection: Connection, durable: bool) -> Iterator[None]:
        driver = get_driver(connection)
        with self._write_lock.hold():
            # A transaction that reads before it asks for the write lock cannot wait for it.
            driver.execute("BEGIN IMMEDIATE")
            try:
                yield
                driver.commit()
            finally:
                if not connection.invalidated and driver.in_transaction:
                    driver.rollback()
        # `synchronous = FULL` would flush under the write lock, and hold it several times as long.
        if durable:
            self.flush_commits()

    def flush_commits(self) -> None:
        # SQLite locks the database and `-shm` files, so closing this one releases no lock.
        with self._wal_path.open("rb", buffering=0) as file:
            _flush_file(file.fileno())

    def acquire_global_lock(self, connection: Connection) -> None:
        """SQLite has one writer at a time already."""

    def checkpoint_wal(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").close()

    @contextmanager
    def lock_for_initialization(self) -> Iterator[None]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Processes that switch to WAL together fail at once instead of waiting.
        with FileLock(f"{self._path}-lock", timeout=LOCK_TIMEOUT_SECONDS):
            with self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
            yield


class Postgresql(Dialect):
    def __init__(self, url: URL, lease_seconds: float) -> None:
        # The second timeout releases an unresponsive process's locks when its lease expires.
        session_statements = [
            f"SET lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'",
            f"SET idle_in_transaction_session_timeout = {max(lease_seconds, 2) * 1000:.0f}",
        ]
        defaults = {"connect_timeout": "2", "tcp_user_timeout": "5000", "keepalives_idle": "5"}
        if "," in ",".join(url.normalized_query.get("host", ())):
            defaults["target_session_attrs"] = "read-write"
        url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
        super().__init__(url, session_statements)

        @event.listens_for(self.engine, "do_connect", named=True)
        def open_connection(cparams: dict[str, Any], **_: Any) -> DriverConnection:
            return DriverConnection.open(**cparams)

        # As text a blob is twice its size, and PostgreSQL refuses to send one of over 512 MiB.
        @event.listens_for(self.engine, "before_cursor_execute", named=True)
        def fetch_blobs_as_bytes(cursor: Any, context: Any, **_: Any) -> None:
            columns = getattr(context.invoked_statement, "selected_columns", ())
            if any(isinstance(column.type, LargeBinary) for column in columns):
                cursor.format = Format.BINARY

    def _is_alive(self, driver: DriverConnection) -> bool:
        return driver.is_alive()

    def _is_disconnect(self, driver: DriverConnection, error: Exception) -> bool:
        # After a failover, the pooled connections lead to the old primary.
        return isinstance(error, ReadOnlySqlTransaction) or driver.closed

    @contextmanager
    def run_transaction(self, connection: Connection, durable: bool) -> Iterator[None]:
        driver = get_driver(connection)
        driver.execute(_BEGIN if durable else _BEGIN_WITHOUT_FLUSH)
        yield
        driver.commit()  # After an error, the pool rolls back.

    def flush_commits(self) -> None:
        """PostgreSQL flushes a durable commit before it is visible."""

    def acquire_global_lock(self, connection: Connection) -> None:
        get_driver(connection).execute("SELECT pg_advisory_xact_lock(hashtext('sbr'))")

    def checkpoint_wal(self, connection: Connection) -> None:
        """PostgreSQL's checkpointer process does this."""


def create_dialect(settings: Settings) -> Dialect:
    """Return the dialect for the `database_url` of `settings`, or raise `SbrError`."""
    try:
        url = _parse_url(settings.database_url.get_secret_value())
    except ArgumentError, ValueError:
        raise SbrError("SBR_DATABASE_URL is not a valid sqlite:// or postgresql:// URL") from None
    if url.get_backend_name() == "sqlite":
        return Sqlite(url)
    if url.get_backend_name() in ("postgresql", "postgres"):
        if "@" in (url.host or ""):  # part of a password, which the driver's errors would quote
            raise SbrError("SBR_DATABASE_URL has an @ in its password; write that as %40")
        return Postgresql(url, settings.lease_seconds)
    raise SbrError("SBR_DATABASE_URL must start with sqlite:// or postgresql://")


def _parse_url(text: str) -> URL:
    """Parse `text` as SQLAlchemy does, but accept libpq's host lists and socket directories."""
    match = re.fullmatch(r"(postgres[^:]*://(?:[^@]*@)?)([^/?@]*[,%][^/?@]*)([/?][^@]*)?", text)
    if not match:
        return make_url(text)
    prefix, hosts, suffix = match.groups("")
    try:
        address = conninfo_to_dict(f"postgresql://{hosts}")
    except ProgrammingError as error:
        raise ValueError from error
    query = {name: str(value) for name, value in address.items()}
    return make_url(prefix + suffix).update_query_dict(query)
