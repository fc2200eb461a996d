"""A sweep stores each distinct game once. Its jobs' artifacts refer to a game by number."""

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import delete, insert

from sbr_core.execution.serialization import serialize_tree
from sbr_worker.store.blobs import write_with_blobs
from sbr_worker.store.database import Database
from sbr_worker.store.dialects import Now
from sbr_worker.store.records import NewJob
from sbr_worker.store.tables import sweep_games

# A transaction blocks other writers, so large games are inserted in several.
MAX_BYTES_PER_TRANSACTION = 8 << 20

_INSERT_GAMES = insert(sweep_games).values(created_at=Now())


def add_games(database: Database, sweep_id: str, jobs: Iterable[NewJob]) -> dict[int, int]:
    """Store the games of `jobs` before their sweep. Return their numbers by `id(plan.game)`."""
    jobs_by_game = {id(job.plan.game): job for job in jobs}
    for rows in _generate_batches(sweep_id, jobs_by_game.values()):
        with write_with_blobs(database, rows) as connection:
            connection.execute(_INSERT_GAMES, rows)
    return {key: number for number, key in enumerate(jobs_by_game)}


def discard_games(database: Database, sweep_id: str) -> None:
    """Delete the games of `sweep_id`, a sweep that was rejected."""
    with database.write(durable=False) as connection:
        connection.execute(delete(sweep_games).filter_by(sweep_id=sweep_id))


def _generate_batches(sweep_id: str, jobs: Iterable[NewJob]) -> Iterator[list[dict[str, Any]]]:
    rows, byte_count = [], 0
    for number, job in enumerate(jobs):
        for kind, record in job.encode_game().items():
            data = serialize_tree(record)
            rows.append({"sweep_id": sweep_id, "number": number, "kind": kind, "data": data})
            if (byte_count := byte_count + len(data)) > MAX_BYTES_PER_TRANSACTION:
                yield rows
                rows, byte_count = [], 0
    if rows:
        yield rows
