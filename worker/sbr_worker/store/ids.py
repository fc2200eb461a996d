"""Ids sort by creation time, so an id is also a cursor."""

import re
import secrets
import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select

from sbr_core.errors import InvalidInput
from sbr_worker.store.errors import NotFound
from sbr_worker.store.records import Page

ID_LENGTH = 24
_ID_PATTERN = re.compile(f"[0-9a-f]{{{ID_LENGTH}}}")


def generate_ids(count: int) -> list[str]:
    """Return `count` new ids in ascending order."""
    microseconds = time.time_ns() // 1000
    return [f"{microseconds + index:014x}{secrets.token_hex(5)}" for index in range(count)]


def validate_id(candidate: str, resource_name: str) -> str:
    """Return `candidate`, or raise `NotFound(resource_name)` if it does not have an id's format.

    This keeps text that the database rejects, such as NUL, out of queries.
    """
    if not _ID_PATTERN.fullmatch(candidate):
        raise NotFound(resource_name)
    return candidate


def fetch_page[T](
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    key: ColumnElement[str],
    limit: int,
    cursor: str | None,
    read_row: Callable[[Row[*tuple[Any, ...]]], T],
) -> Page[T]:
    """Return the `limit` newest rows of `query` whose `key` precedes `cursor`, via `read_row`."""
    if cursor is not None:
        if not _ID_PATTERN.fullmatch(cursor):
            raise InvalidInput("/cursor", "is not the next_cursor of an earlier page")
        query = query.where(key < cursor)
    rows = connection.execute(query.order_by(key.desc()).limit(limit + 1)).all()
    next_cursor = rows[limit - 1].id if len(rows) > limit else None
    return Page(list(map(read_row, rows[:limit])), next_cursor)
