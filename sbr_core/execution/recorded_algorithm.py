"""Algorithm parameters that another version of sbr, or a plug-in, wrote."""

from typing import Annotated, Any, NoReturn, Self, cast

from pydantic import BeforeValidator, ConfigDict

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.process import Setup
from sbr_core.algorithms.registry import AnyAlgorithm, parse_algorithm
from sbr_core.errors import InvalidInput, SbrError
from sbr_core.games.base import Game
from sbr_core.schema.arrays import to_lists
from sbr_core.schema.messages import quote_text


class RecordedAlgorithm(Algorithm):
    """Parameters, unvalidated, of an algorithm that has changed or is not installed.

    Each parameter is an attribute that holds JSON data.
    """

    model_config = ConfigDict(extra="allow")

    def check_game_kind(self, game: Game) -> None:
        """Accept any `game`: `resolve` checks it against the installed algorithm."""

    def resolve(self, game: Game) -> Self:
        """Resolve the parameters for `game` as the installed algorithm, or raise `InvalidInput`."""
        algorithm = parse_algorithm(self.model_dump())
        algorithm.check_game_kind(game)
        return cast(Self, algorithm.resolve(game))

    @property
    def budget(self) -> NoReturn:
        self._raise_unresolved()

    def start(self, setup: Setup) -> NoReturn:
        self._raise_unresolved()

    def _raise_unresolved(self) -> NoReturn:
        raise SbrError(f"the recorded parameters of {quote_text(self.name)} are not resolved")


def parse_result_algorithm(parameters: Any) -> Algorithm:
    """Return the installed algorithm that accepts `parameters`, or else a `RecordedAlgorithm`."""
    try:
        return parse_algorithm(parameters)
    except InvalidInput:
        return RecordedAlgorithm.model_validate(to_lists(parameters))


ResultAlgorithm = Annotated[AnyAlgorithm, BeforeValidator(parse_result_algorithm)]


def restore_algorithm(parameters: dict[str, Any]) -> Algorithm:
    """Return the algorithm of a stored plan, whose dump has exactly the stored `parameters`.

    It is a `RecordedAlgorithm` if they no longer validate, or if the algorithm has gained a field,
    whose default the job did not run with.
    """
    algorithm = parse_result_algorithm(parameters)
    if _get_key_tree(algorithm.model_dump()) == _get_key_tree(parameters):
        return algorithm
    return RecordedAlgorithm.model_validate(to_lists(parameters))


def _get_key_tree(tree: Any) -> dict[str, Any] | None:
    if not isinstance(tree, dict):
        return None
    return {key: _get_key_tree(value) for key, value in tree.items()}
