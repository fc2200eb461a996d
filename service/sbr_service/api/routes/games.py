"""Routes for stored games, which are uploaded once and referenced by id."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from sbr_core.games.formats import READERS, GamePreview
from sbr_service.api.openapi import describe_file_response, describe_json_body
from sbr_service.api.problems import describe_errors
from sbr_service.api.routes.common import (
    Cursor,
    IdempotencyKey,
    Limit,
    ServiceDependency,
    receive_body,
    require_media_type,
)
from sbr_service.api.routes.responses import (
    MEDIA_TYPES,
    build_file_response,
    build_json_response,
)
from sbr_service.schemas import GameDocument, GameInfo, GamePage
from sbr_service.use_cases import games

router = APIRouter(prefix="/v1/games", tags=["games"])


@router.post(
    "",
    operation_id="store_game",
    status_code=201,
    response_model=GameInfo,
    responses=describe_errors(409),
    openapi_extra=describe_json_body("Game", *READERS),
)
async def store_game(
    request: Request,
    service: ServiceDependency,
    options: Annotated[games.UploadOptions, Query()],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Validate and store a game. An experiment refers to it as `{"kind": "stored", "id": ...}`.

    The query parameters override what is detected in the file, and `preview` shows how it was read.
    """
    media_type = require_media_type(request, READERS)
    async with receive_body(request, READERS) as body:
        game = await run_in_threadpool(
            games.store_game, service, body, media_type, options, idempotency_key
        )
    return build_json_response(game, 201, f"{router.prefix}/{game.id}")


@router.get("", operation_id="list_games", response_model=GamePage)
def list_games(service: ServiceDependency, limit: Limit = 50, cursor: Cursor = None) -> Response:
    """List up to `limit` stored games after `cursor`, newest first, without their tables."""
    return build_json_response(games.list_games(service, limit, cursor))


@router.get(
    "/{id}",
    operation_id="get_game",
    response_model=GameDocument,
    responses=describe_file_response(MEDIA_TYPES["nfg"], MEDIA_TYPES["efg"]),
)
def get_game(
    service: ServiceDependency, id: str, format: Literal["json", "nfg", "efg"] = "json"
) -> Response:
    """Get the stored game `id`, as JSON or, with the `format` `nfg` or `efg`, as a Gambit file."""
    return build_file_response(games.export_game(service, id, format), format, "game")


@router.get("/{id}/preview", operation_id="get_game_preview", response_model=GamePreview)
def get_game_preview(service: ServiceDependency, id: str) -> Response:
    """Get the shape, first labels and first cells of the stored game `id`, as it was read."""
    return build_json_response(games.get_game_preview(service, id))


@router.delete("/{id}", operation_id="delete_game", status_code=204)
def delete_game(service: ServiceDependency, id: str) -> None:
    """Delete the stored game `id`. Jobs keep their own copies."""
    games.delete_game(service, id)
