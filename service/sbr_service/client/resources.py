"""The paths of the API's resources, and the typed requests that `Client`'s methods share."""

import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from sbr_core.errors import InvalidInput, SbrError
from sbr_core.games.specs import StoredGameSpec
from sbr_service.agent_schemas import AgentInfo, AgentPage
from sbr_service.client.connection import Connection, validate_header_value
from sbr_service.client.errors import ServiceError
from sbr_service.schemas import Job, JobPage, SweepState

JSON = "application/json"
JOBS_PATH, SWEEPS_PATH, GAMES_PATH, AGENTS_PATH = (
    "/v1/jobs",
    "/v1/sweeps",
    "/v1/games",
    "/v1/agents",
)


def build_path(
    item: Job | SweepState | StoredGameSpec | AgentInfo | str, route: str = JOBS_PATH
) -> str:
    """Return the URL path of `item`. Unless it is a sweep or a game, `route` is its collection."""
    routes: dict[type, str] = {SweepState: SWEEPS_PATH, StoredGameSpec: GAMES_PATH}
    item_id = item if isinstance(item, str) else item.id
    # As a path segment, each of these would address another route.
    if item_id in ("", ".", ".."):
        raise InvalidInput("", f"{item_id!r} is not an id")
    return f"{routes.get(type(item), route)}/{quote(item_id, safe='')}"


class ResourceMethods:
    """Each request parses its response as `model`, and omits a `query` parameter that is None."""

    _connection: Connection

    def _get[Model: BaseModel](
        self, model: type[Model], path: str, *, wait: float = 0, **query: Any
    ) -> Model:
        response = self._connection.request("GET", path, wait=wait, params=_omit_none(query))
        return self._parse_response(model, response.content)

    def _post[Model: BaseModel](
        self,
        model: type[Model],
        path: str,
        content: bytes = b"",
        *,
        media_type: str = JSON,
        idempotency_key: str | None = None,
        wait: float = 0,
        **query: Any,
    ) -> Model:
        """Post `content`. `idempotency_key` is random by default, so that a retry is safe."""
        validate_header_value(idempotency_key, "the idempotency key")
        headers = {
            "Content-Type": media_type,
            "Idempotency-Key": idempotency_key or str(uuid.uuid4()),
        }
        response = self._connection.request(
            "POST", path, wait=wait, content=content, headers=headers, params=_omit_none(query)
        )
        return self._parse_response(model, response.content)

    def _delete(self, path: str) -> bool:
        """Delete `path`, and return whether it existed. After a retry, it may no longer exist."""
        try:
            self._connection.request("DELETE", path)
        except ServiceError as error:
            if error.status != 404:
                raise
            return False
        return True

    def _parse_response[Model: BaseModel](self, model: type[Model], content: bytes) -> Model:
        try:
            return model.model_validate_json(content)
        except ValidationError as error:
            raise SbrError(
                f"the response of {self._connection.url} is not a valid {model.__name__}; "
                "check that the URL is that of an sbr server"
            ) from error

    def _iterate_items(
        self, model: type[JobPage | AgentPage], path: str, **query: Any
    ) -> Iterator[Any]:
        cursor = None
        while True:
            page = self._get(model, path, cursor=cursor, **query)
            yield from page.items
            if (cursor := page.next_cursor) is None:
                return


def _omit_none(query: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in query.items() if value is not None}
