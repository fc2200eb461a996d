"""Connections from an engine's pool, for use through SQLAlchemy or directly on the driver."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, Engine, event
from sqlalchemy.exc import DBAPIError, InvalidatePoolError

from sbr_worker.store.prepared import get_driver

# A checkout costs more than a prepared statement, so this many idle connections stay checked out.
MAX_KEPT_CONNECTIONS = 4


class ConnectionCache:
    """The connections of `engine`.

    `is_alive(driver)` tests an idle one, and `is_disconnect(driver, error)` says whether an error
    makes all of them unusable.
    """

    def __init__(
        self,
        engine: Engine,
        is_alive: Callable[[Any], bool],
        is_disconnect: Callable[[Any, Exception], bool],
    ) -> None:
        self._engine: Any = engine
        self._is_alive = is_alive
        self._is_disconnect = is_disconnect
        self._driver_error = engine.dialect.loaded_dbapi.Error
        self._kept_connections: list[Connection] = []
        self._is_pool_stale = False
        event.listen(engine, "checkout", self._check_pooled_connection)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Yield a connection. Errors of its driver are raised as SQLAlchemy's."""
        connection, is_kept = self._take_kept_connection() or self._engine.connect(), False
        try:
            yield connection
            is_kept = (
                not connection.in_transaction()  # SQLAlchemy ran nothing, so it has no state
                and len(self._kept_connections) < MAX_KEPT_CONNECTIONS
                and self._engine.pool.overflow() <= 0  # otherwise a thread may be waiting for it
            )
        except (self._driver_error, DBAPIError) as error:
            cause = getattr(error, "orig", error)
            if connection.invalidated or self._is_disconnect(get_driver(connection), cause):
                connection.invalidate()
                self._invalidate_idle_connections()
            raise DBAPIError.instance(None, None, cause, self._driver_error) from error
        finally:
            if is_kept:
                self._kept_connections.append(connection)
            else:
                connection.close()

    def close(self) -> None:
        """Close all idle connections. Later calls open new ones."""
        self._discard_kept_connections()
        self._engine.dispose()

    def _invalidate_idle_connections(self) -> None:
        # `dispose` would start a second pool, whose limit ignores the connections in use.
        self._is_pool_stale = True
        self._discard_kept_connections()

    def _discard_kept_connections(self) -> None:
        with suppress(IndexError):
            while True:
                _discard_connection(self._kept_connections.pop())

    def _check_pooled_connection(self, driver: Any, *_: Any) -> None:
        if self._is_pool_stale or not self._is_alive(driver):
            self._is_pool_stale = False
            raise InvalidatePoolError

    def _take_kept_connection(self) -> Connection | None:
        with suppress(IndexError):
            connection = self._kept_connections.pop()
            if self._is_alive(get_driver(connection)):
                return connection
            _discard_connection(connection)
            self._invalidate_idle_connections()
        return None


def _discard_connection(connection: Connection) -> None:
    connection.invalidate()
    connection.close()
