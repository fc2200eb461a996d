"""Stores games, so that experiments can refer to them by id."""

from collections.abc import Iterator
from typing import Literal

from sbr_core.errors import InvalidInput
from sbr_core.execution.serialization import deserialize_tree, hash_tree, serialize_tree
from sbr_core.games.formats import (
    MEDIA_TYPES,
    GamePreview,
    ReadOptions,
    preview_game,
    read_game_file,
    write_efg,
    write_nfg,
)
from sbr_core.games.specs import GameSpec, StoredGameSpec
from sbr_core.schema.arrays import serialize_json
from sbr_core.schema.parsing import parse
from sbr_service.offload import sizing
from sbr_service.schemas import GameInfo, GamePage
from sbr_service.service import Service
from sbr_service.use_cases.request_parsing import RequestBody, check_json_limits, load_body
from sbr_worker import store


class UploadOptions(ReadOptions, defer_build=False):
    """The query parameters of an upload. FastAPI warns about a model whose build is deferred."""


def store_game(
    service: Service,
    body: RequestBody,
    media_type: str,
    options: ReadOptions | None = None,
    key: str | None = None,
) -> GameInfo:
    """Read the game file `body` of `media_type` with `options`, and validate and store it.

    If the idempotency `key` already has its game, return that one.
    """
    if service.pool and sizing.is_large_body(body, media_type):
        return service.pool.call(store_game, body, media_type, options, key)
    content = load_body(body)
    if media_type == MEDIA_TYPES[".json"]:
        check_json_limits(content, service.settings)
    file = read_game_file(content, media_type, service.limits, options)
    if service.pool and sizing.is_large_game(service.store, file.game):
        return service.pool.call(store_game, body, media_type, options, key)
    # The digest is of the game as read, so a retry may format its file differently.
    idempotency = (
        store.Idempotency.from_request(key, hash_tree(file.game.model_dump(exclude_defaults=True)))
        if key
        else None
    )
    if earlier_game := service.store.games.find(idempotency):
        return _to_game_info(earlier_game)
    preview = preview_game(file, service.limits)
    data = serialize_tree(file.game.model_dump(exclude_unset=True))
    details = {
        "description": preview.description,
        "size": max(file.game.estimate_size(), len(data) // sizing.BYTES_PER_NUMBER),
        "preview": preview.model_dump(mode="json"),
    }
    service.mark_write_started()
    return _to_game_info(service.store.games.add(data, details, idempotency))


def list_games(service: Service, limit: int = 50, cursor: str | None = None) -> GamePage:
    """Return up to `limit` stored games after `cursor`, newest first."""
    page = service.store.games.list_page(limit=limit, cursor=cursor)
    return GamePage(items=list(map(_to_game_info, page.items)), next_cursor=page.next_cursor)


def get_game_preview(service: Service, game_id: str) -> GamePreview:
    """Return how the stored game `game_id` was read."""
    if preview := _to_game_info(service.store.games.get(game_id)).preview:
        return preview
    if service.pool:  # Version 0.1.0 stored neither a preview nor the size.
        return service.pool.call(get_game_preview, game_id)
    return preview_game(deserialize_tree(service.store.games.get_data(game_id)), service.limits)


def export_game(
    service: Service, game_id: str, format: Literal["json", "nfg", "efg"]
) -> Iterator[bytes]:
    """Yield the stored game `game_id` as a file in `format`."""
    if service.pool and sizing.is_large_game_file(service.store, game_id):
        return service.pool.stream(export_game, game_id, format)
    fields = deserialize_tree(service.store.games.get_data(game_id))
    if format == "json":
        info = _to_game_info(service.store.games.get(game_id))
        return iter([serialize_json(dict(info, game=fields))])
    write = write_efg if format == "efg" else write_nfg
    return iter([write(parse(GameSpec, fields).build(service.limits)).encode()])


def delete_game(service: Service, game_id: str) -> None:
    """Delete the stored game `game_id`. Jobs keep their own copies."""
    service.store.games.delete(game_id)


def resolve_stored_game(service: Service, spec: GameSpec) -> GameSpec:
    """Return the stored game that `spec` refers to, or `spec` itself if it is of another kind."""
    if not isinstance(spec, StoredGameSpec):
        return spec
    try:
        data = service.store.games.get_data(spec.id)
    except store.NotFound:
        raise InvalidInput("/id", "there is no stored game with this id") from None
    stored_spec: GameSpec = parse(GameSpec, deserialize_tree(data))
    return stored_spec


def _to_game_info(game: store.StoredGame) -> GameInfo:
    return GameInfo(
        id=game.id,
        created_at=game.created_at,
        description=game.details["description"],
        preview=game.details.get("preview"),
    )
