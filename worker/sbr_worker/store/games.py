"""Stored games. A job holds its own copy of its game, so a deletion affects no job."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import delete, insert, select
from sqlalchemy.exc import IntegrityError

from sbr_worker.store.blobs import read_data, write_with_blobs
from sbr_worker.store.database import Database
from sbr_worker.store.dialects import Now
from sbr_worker.store.errors import NotFound
from sbr_worker.store.ids import fetch_page, generate_ids, validate_id
from sbr_worker.store.records import Idempotency, Page, StoredGame, to_datetime
from sbr_worker.store.submissions import SubmissionWriter
from sbr_worker.store.tables import games

_METADATA_COLUMNS = games.c.id, games.c.created_at, games.c.details
_INSERT_GAME = insert(games).values(created_at=Now()).returning(*_METADATA_COLUMNS)


class GameRepository:
    def __init__(self, database: Database, submissions: SubmissionWriter) -> None:
        self._database = database
        self._submissions = submissions

    def add(
        self,
        data: bytes,
        details: Mapping[str, Any] | None = None,
        idempotency: Idempotency | None = None,
    ) -> StoredGame:
        """Store a serialized game spec, `data`, with JSON `details` for lists.

        If a game has the same `idempotency`, return that one instead, or raise `Conflict`.
        """
        row = {"id": generate_ids(1)[0], "details": dict(details or {}), "data": data}
        if idempotency:
            row.update(idempotency_key=idempotency.key, request_digest=idempotency.digest)
        try:
            with write_with_blobs(self._database, [row]) as connection:
                return _read_game(connection.execute(_INSERT_GAME, row).one())
        except IntegrityError:
            if earlier_game := self.find(idempotency):
                return earlier_game
            raise

    def find(self, idempotency: Idempotency | None) -> StoredGame | None:
        """Return the game that was stored with `idempotency`, if any. Raises `Conflict`."""
        game_id = self._submissions.find(games, idempotency)
        return self.get(game_id) if game_id else None

    def get(self, game_id: str) -> StoredGame:
        return _read_game(self._fetch_row(game_id, *_METADATA_COLUMNS))

    def get_data(self, game_id: str) -> bytes:
        """Return the serialized spec of the game `game_id`."""
        row = self._fetch_row(game_id, games.c.data, games.c.blob_id)
        with self._database.read() as connection:
            return read_data(connection, row, "game")

    def list_page(self, *, limit: int = 50, cursor: str | None = None) -> Page[StoredGame]:
        """Return up to `limit` games older than `cursor`, newest first."""
        with self._database.read() as connection:
            return fetch_page(
                connection, select(*_METADATA_COLUMNS), games.c.id, limit, cursor, _read_game
            )

    def delete(self, game_id: str) -> None:
        statement = delete(games).where(games.c.id == validate_id(game_id, "game"))
        with self._database.write() as connection:
            if not connection.execute(statement).rowcount:
                raise NotFound("game")

    def _fetch_row(self, game_id: str, *columns: Any) -> Any:
        query = select(*columns).where(games.c.id == validate_id(game_id, "game"))
        with self._database.read() as connection:
            row = connection.execute(query).first()
        if row is None:
            raise NotFound("game")
        return row


def _read_game(row: Any) -> StoredGame:
    return StoredGame(id=row.id, created_at=to_datetime(row.created_at), details=row.details)
