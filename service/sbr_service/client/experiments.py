"""Parses an experiment from a server, which may be newer than the client."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError

from sbr_core.execution.experiment import Experiment
from sbr_core.execution.recorded_algorithm import ResultAlgorithm
from sbr_core.games.specs import GameSpec


class ForwardCompatibleExperiment(Experiment):
    """An experiment with fields, a game or an algorithm that this version cannot validate.

    They are retained, because resubmitting the experiment without them could change its result.
    """

    model_config = ConfigDict(extra="allow")

    game: Annotated[GameSpec | dict[str, Any], Field(union_mode="left_to_right")]  # type: ignore[assignment]
    algorithm: ResultAlgorithm | None = None


def parse_experiment(content: bytes) -> Experiment:
    """Parse the JSON `content` as an `Experiment`, or else as a `ForwardCompatibleExperiment`."""
    try:
        return Experiment.model_validate_json(content)
    except ValidationError:
        return ForwardCompatibleExperiment.model_validate_json(content)
