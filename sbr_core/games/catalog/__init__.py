"""The built-in games: `GameGenerator` subclasses, registered in `CATALOG`."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from sbr_core.errors import SbrError, prefix_error_pointers
from sbr_core.games.base import BaseGameSpec, Game
from sbr_core.games.builder import check_game_size
from sbr_core.games.catalog.alesia import Alesia
from sbr_core.games.catalog.big_match import BigMatch
from sbr_core.games.catalog.colonel_blotto import ColonelBlotto
from sbr_core.games.catalog.congestion import Congestion
from sbr_core.games.catalog.flow_grid import FlowGrid
from sbr_core.games.catalog.garnet import Garnet
from sbr_core.games.catalog.generator import GameGenerator
from sbr_core.games.catalog.goofspiel import Goofspiel
from sbr_core.games.catalog.kuhn_poker import KuhnPoker
from sbr_core.games.catalog.leduc_poker import LeducPoker
from sbr_core.games.catalog.liars_dice import LiarsDice
from sbr_core.games.catalog.matching_pennies import MatchingPennies
from sbr_core.games.catalog.pricing_duopoly import PricingDuopoly
from sbr_core.games.catalog.pursuit_evasion import PursuitEvasion
from sbr_core.games.catalog.random_matrix import RandomMatrix
from sbr_core.games.catalog.rock_paper_scissors import BiasedRockPaperScissors, RockPaperScissors
from sbr_core.games.catalog.soccer import Soccer
from sbr_core.games.catalog.team import Team
from sbr_core.games.catalog.two_by_two import (
    BattleOfTheSexes,
    Coordination,
    SkewedPennies,
    StagHunt,
)
from sbr_core.limits import Limits
from sbr_core.schema.messages import quote_text, suggest_choice
from sbr_core.schema.parsing import parse
from sbr_core.schema.registry import Registry

_GENERATORS: list[type[GameGenerator]] = [
    MatchingPennies,
    RockPaperScissors,
    BiasedRockPaperScissors,
    ColonelBlotto,
    RandomMatrix,
    Garnet,
    BigMatch,
    Soccer,
    Alesia,
    PursuitEvasion,
    Coordination,
    StagHunt,
    BattleOfTheSexes,
    SkewedPennies,
    Congestion,
    Team,
    PricingDuopoly,
    FlowGrid,
    KuhnPoker,
    LeducPoker,
    LiarsDice,
    Goofspiel,
]


def _get_game_name(generator_class: type[GameGenerator]) -> str:
    if not (isinstance(generator_class, type) and issubclass(generator_class, GameGenerator)):
        raise SbrError(f"{generator_class!r} must be a subclass of GameGenerator")
    missing_members = sorted(generator_class.__abstractmethods__)
    missing_members += [] if hasattr(generator_class, "name") else ["name"]
    if missing_members:
        raise SbrError(f"{generator_class.__name__} must define {', '.join(missing_members)}")
    return generator_class.name


CATALOG = Registry("sbr.games", _get_game_name, _GENERATORS)
"""The generator class of each game, by name. Its pydantic fields are the game's parameters."""


def register_game[T: GameGenerator](generator_class: type[T]) -> type[T]:
    """Add `generator_class` to the catalog under its `name`, and return it."""
    CATALOG.register(generator_class)
    return generator_class


def _list_names_in_schema(schema: dict[str, Any]) -> None:
    schema["enum"] = list(CATALOG)


class CatalogGameSpec(BaseGameSpec):
    """A built-in game."""

    kind: Literal["catalog"] = "catalog"
    name: Annotated[str, Field(strict=True, json_schema_extra=_list_names_in_schema)]
    params: dict[str, Any] = {}
    """The game's parameters, all optional. `GET /v1/catalog/games` lists their schemas."""

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if name not in CATALOG:
            raise ValueError(f"unknown game {quote_text(name)}; {suggest_choice(name, CATALOG)}")
        return name

    @field_validator("params")
    @classmethod
    def _validate_params(cls, params: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if "name" not in info.data:
            return params
        generator = parse(CATALOG[info.data["name"]], params)
        return generator.model_dump(mode="json", exclude_unset=True)

    def estimate_size(self) -> int:
        return parse(CATALOG[self.name], self.params).total_size

    def build(self, limits: Limits) -> Game:
        generator = parse(CATALOG[self.name], self.params)
        with prefix_error_pointers("/params"):
            check_game_size(limits, generator.total_size)
            return generator.build_final_game(limits)

    def describe(self, game: Game) -> str:
        """Return the catalog name, which identifies `game` better than its shape does."""
        return self.name
