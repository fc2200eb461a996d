"""The methods of `Client` for `/v1/games`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sbr_core.errors import SbrError
from sbr_core.games.formats import GamePreview, ReadOptions, get_media_type
from sbr_core.games.specs import GameSpec, StoredGameSpec
from sbr_core.schema.parsing import parse
from sbr_service.client.encoding import encode_json, encode_npz
from sbr_service.client.errors import RequestValidationError
from sbr_service.client.resources import (
    GAMES_PATH,
    JSON,
    ResourceMethods,
    build_path,
)
from sbr_service.schemas import GameInfo

NPZ = "application/x-npz"


class GameMethods(ResourceMethods):
    def upload(
        self,
        game: GameSpec | Mapping[str, Any] | str | os.PathLike[str],
        *,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> StoredGameSpec:
        """Store `game`, a spec or a file path, and return a reference for use in experiments.

        `options` are those of `sbr_core.load_game`. `idempotency_key` is as for `submit`.
        """
        query = parse(ReadOptions, options).model_dump()
        if isinstance(game, str | os.PathLike):
            content, media_type = Path(game).read_bytes(), get_media_type(game)
        elif npz_content := encode_npz(game):
            content, media_type = npz_content, NPZ
        else:
            content, media_type = encode_json(game), JSON
        info = self._post(
            GameInfo,
            GAMES_PATH,
            content,
            media_type=media_type,
            idempotency_key=idempotency_key,
            **query,
        )
        return StoredGameSpec(id=info.id)

    def preview_game(self, game: StoredGameSpec | str) -> GamePreview:
        """Fetch how the server read `game`, an uploaded game or its id."""
        return self._get(GamePreview, f"{build_path(game, GAMES_PATH)}/preview")

    @contextmanager
    def _upload_temporarily(self, npz_content: bytes) -> Iterator[StoredGameSpec]:
        """Store an experiment's game within the context. Errors point into the experiment."""
        try:
            game = StoredGameSpec(
                id=self._post(GameInfo, GAMES_PATH, npz_content, media_type=NPZ).id
            )
        except RequestValidationError as error:
            raise error.with_pointer_prefix("/game") from None
        try:
            yield game
        finally:
            # A job has its own copy of the game. An error here would hide that it was accepted.
            with suppress(SbrError):
                self._delete(build_path(game))
