"""The `stored` kind of game."""

from typing import Annotated, Literal, NoReturn

from pydantic import Field

from sbr_core.errors import InvalidInput
from sbr_core.games.base import BaseGameSpec
from sbr_core.limits import Limits


class StoredGameSpec(BaseGameSpec):
    """A reference to a game that was uploaded to the service."""

    kind: Literal["stored"] = "stored"
    id: Annotated[str, Field(strict=True, min_length=1, max_length=100, pattern=r"^[^\x00]*$")]
    """The id returned by `POST /v1/games`."""

    def estimate_size(self) -> int:
        """Return 0, because only the service knows the referenced game."""
        return 0

    def build(self, limits: Limits) -> NoReturn:
        raise InvalidInput(
            "/id", "a stored game can be used only in a job on its server; pass the full game spec"
        )
