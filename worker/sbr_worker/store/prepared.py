"""Statements that SQLAlchemy compiles once, and that then run directly on the driver.

`Connection.execute` costs several times as much as a small statement, so those that every job or
agent step runs are prepared. `ConnectionCache` translates the driver's errors.
"""

import re
from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import JSON, Connection, Dialect, LargeBinary

type Parameters = Mapping[str, Any]

# psycopg parses a statement with over 50 parameters again at each call.
MAX_ROWS_PER_COMBINED_WRITE = 6


def get_driver(connection: Connection) -> Any:
    """Return the sqlite3 or psycopg connection of `connection`."""
    return connection.connection.dbapi_connection


class _CompiledStatement:
    """The SQL of `statement` in `dialect`, and its conversions of parameters and rows."""

    def __init__(self, statement: Any, dialect: Dialect, parameter_names: Sequence[str]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=list(parameter_names))
        self.sql: str = compiled.string
        binds = {name: bind for bind, name in compiled.bind_names.items()}
        self._constants = {name: bind.value for name, bind in binds.items() if not bind.required}
        self._encoders: dict[str, Any] = {
            name: bind.type.dialect_impl(dialect).bind_processor(dialect)
            for name, bind in binds.items()
            if isinstance(bind.type, JSON)
        }
        columns = dict(getattr(statement, "exported_columns", {}))
        self._decoders = {
            index: decode
            for index, column in enumerate(columns.values())
            if isinstance(column.type, JSON)
            and (decode := column.type.dialect_impl(dialect).result_processor(dialect, None))
        }
        self._row_class: Any = namedtuple("Row", columns, rename=True)  # type: ignore[misc]
        # As text a blob is twice its size.
        has_blob = any(isinstance(column.type, LargeBinary) for column in columns.values())
        self.options = {"binary": True} if has_blob and dialect.name == "postgresql" else {}

    def bind(self, parameters: Parameters) -> dict[str, Any]:
        values = {**self._constants, **parameters}
        for name, encode in self._encoders.items():
            values[name] = encode(values[name])
        return values

    def read_row(self, row: Sequence[Any]) -> Any:
        values = list(row)
        for index, decode in self._decoders.items():
            values[index] = decode(values[index])
        return self._row_class._make(values)


class PreparedStatement:
    """A Core `statement`. As in SQLAlchemy, the parameters' names select the columns to write."""

    def __init__(self, statement: Any) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], _CompiledStatement] = {}

    def execute(self, connection: Connection, parameters: Parameters) -> int:
        """Run the statement with `parameters`, and return the number of rows that it changed."""
        compiled = self.compile(connection, parameters)
        cursor = get_driver(connection).execute(compiled.sql, compiled.bind(parameters))
        row_count: int = cursor.rowcount
        return row_count

    def fetch_all(self, connection: Connection, parameters: Parameters) -> list[Any]:
        """Run the statement with `parameters`, and return its rows as named tuples."""
        compiled = self.compile(connection, parameters)
        values = compiled.bind(parameters)
        cursor = get_driver(connection).execute(compiled.sql, values, **compiled.options)
        return list(map(compiled.read_row, cursor.fetchall()))

    def fetch_first(self, connection: Connection, parameters: Parameters) -> Any:
        """Return the first row of `fetch_all`, or None if there is none."""
        return next(iter(self.fetch_all(connection, parameters)), None)

    def compile(self, connection: Connection, parameters: Parameters) -> _CompiledStatement:
        """Return the statement for the database of `connection` and the names in `parameters`."""
        key = connection.dialect.name, *parameters
        if key not in self._compiled:
            self._compiled[key] = _CompiledStatement(self._statement, connection.dialect, key[1:])
        return self._compiled[key]


def execute_writes(
    connection: Connection, *writes: tuple[PreparedStatement, Sequence[Parameters]]
) -> None:
    """Run each statement of `writes` for each of its rows, which must all have the same keys.

    PostgreSQL gets a few rows as one statement, so no write may depend on another's effect, apart
    from a foreign key.
    """
    driver = get_driver(connection)
    batches = [(write.compile(connection, rows[0]), rows) for write, rows in writes if rows]
    row_count = sum(len(rows) for _, rows in batches)
    if connection.dialect.name != "postgresql" or row_count > MAX_ROWS_PER_COMBINED_WRITE:
        for compiled, rows in batches:
            driver.cursor().executemany(compiled.sql, map(compiled.bind, rows))
        return
    calls = [(compiled, row) for compiled, rows in batches for row in rows]
    values = {
        f"{index}_{name}": value
        for index, (compiled, row) in enumerate(calls)
        for name, value in compiled.bind(row).items()
    }
    driver.execute(_combine_statements(*(compiled.sql for compiled, _ in calls)), values)


@lru_cache
def _combine_statements(*statements: str) -> str:
    """Return one statement that runs `statements`, with each one's index before its parameters."""
    parts = (
        f"write_{index} AS ({re.sub(r'%\((?=\w+\)s)', f'%({index}_', sql)})"
        for index, sql in enumerate(statements)
    )
    return f"WITH {', '.join(parts)} SELECT"
