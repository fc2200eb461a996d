"""Stores a row's large `data` in pieces, so that no statement or transaction grows with it.

The pieces are staged first, one transaction each, and the row then refers to them by `blob_id`.
Deleting the row is therefore quick; `delete_unused_blobs` frees the pieces later.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from sbr_core.numerics.cancellation import check_cancellation
from sbr_worker.store.database import Database
from sbr_worker.store.dialects import Now
from sbr_worker.store.errors import NotFound, Unavailable
from sbr_worker.store.ids import generate_ids
from sbr_worker.store.tables import artifacts, blobs, games, pieces, sweep_games

MAX_INLINE_BYTES = 256 << 10
MAX_INLINE_BYTES_PER_TRANSACTION = 32 << 20
BYTES_PER_PIECE = 4 << 20
# After this long, a blob that is still staged belongs to a writer that has died.
STAGING_TIMEOUT_SECONDS = 3600

_INSERT_BLOB = insert(blobs).values(staged_until=Now() + STAGING_TIMEOUT_SECONDS)
_END_STAGING = update(blobs).where(blobs.c.id == bindparam("blob")).values(staged_until=None)
_BELONGS_TO_BLOB = pieces.c.blob_id == bindparam("blob")
_IS_PIECE = _BELONGS_TO_BLOB & (pieces.c.start == bindparam("offset"))
_SUM_PIECE_BYTES = select(func.sum(func.length(pieces.c.data))).where(_BELONGS_TO_BLOB)
_SELECT_UNUSED = select(blobs.c.id).where(
    blobs.c.staged_until.is_(None) | (blobs.c.staged_until < Now()),
    *(~exists().where(table.c.blob_id == blobs.c.id) for table in (artifacts, games, sweep_games)),
)


@contextmanager
def write_with_blobs(database: Database, rows: Sequence[dict[str, Any]]) -> Iterator[Connection]:
    """Yield a transaction in which to insert `rows`, after moving their large `data` to blobs."""
    staged_sizes: dict[str, int] = {}
    inline_bytes = 0
    try:
        for row in rows:
            data, row["blob_id"] = row["data"], None
            if len(data) <= min(MAX_INLINE_BYTES, MAX_INLINE_BYTES_PER_TRANSACTION - inline_bytes):
                inline_bytes += len(data)
                continue
            [blob_id] = generate_ids(1)
            row.update(data=b"", blob_id=blob_id)
            staged_sizes[blob_id] = len(data)
            _stage_blob(database, blob_id, data)
        with database.write() as connection:
            yield connection
            for blob_id, byte_count in staged_sizes.items():
                connection.execute(_END_STAGING, {"blob": blob_id})
                # Staging is not durable, so a database crash in between can undo a piece.
                if connection.scalar(_SUM_PIECE_BYTES, {"blob": blob_id}) != byte_count:
                    raise Unavailable("the database restarted during a write; try again")
    except Exception:
        if staged_sizes:
            with suppress(Unavailable), database.write(durable=False) as connection:
                connection.execute(_END_STAGING, [{"blob": blob_id} for blob_id in staged_sizes])
        raise


def read_data(connection: Connection, row: Any, resource_name: str) -> bytes:
    """Return the content of `row`, which has the columns `data` and `blob_id`.

    Raises `NotFound(resource_name)` if the row was deleted and its blob freed meanwhile.
    """
    if row.blob_id is None:
        return bytes(row.data)
    byte_count = connection.scalar(select(blobs.c.byte_count).filter_by(id=row.blob_id))
    content = io.BytesIO()
    while content.tell() != byte_count:
        check_cancellation()
        key = {"blob": row.blob_id, "offset": content.tell()}
        if not (piece := connection.scalar(select(pieces.c.data).where(_IS_PIECE), key)):
            raise NotFound(resource_name)
        content.write(piece)
    return content.getvalue()


def build_size_column(table: Table) -> ColumnElement[int]:
    """Return an expression for the content's size in a row of `table`."""
    blob_size = select(blobs.c.byte_count).where(blobs.c.id == table.c.blob_id).correlate(table)
    return func.coalesce(blob_size.scalar_subquery(), func.length(table.c.data))


def delete_unused_blobs(database: Database) -> None:
    """Delete the blobs to which no row refers, one piece per transaction."""
    with database.read() as connection:
        blob_ids = connection.scalars(_SELECT_UNUSED).all()
    for blob_id in blob_ids:
        with database.read() as connection:
            offsets = connection.scalars(select(pieces.c.start).filter_by(blob_id=blob_id)).all()
        for offset in offsets:
            with database.write(durable=False) as connection:
                connection.execute(
                    delete(pieces).where(_IS_PIECE), {"blob": blob_id, "offset": offset}
                )
        with database.write(durable=False) as connection:
            connection.execute(delete(blobs).filter_by(id=blob_id))


def _stage_blob(database: Database, blob_id: str, data: bytes) -> None:
    with database.write(durable=False) as connection:
        connection.execute(_INSERT_BLOB, {"id": blob_id, "byte_count": len(data)})
    for start in range(0, len(data), BYTES_PER_PIECE):
        check_cancellation()
        piece = {"blob_id": blob_id, "start": start, "data": data[start : start + BYTES_PER_PIECE]}
        with database.write(durable=False) as connection:
            connection.execute(insert(pieces), piece)
