"""The experiment spec: the POST body, the command line's file and the library's argument."""

from typing import Annotated, Any, Literal

from pydantic import Field

from sbr_core.algorithms.registry import AnyAlgorithm
from sbr_core.games.specs import GameSpec
from sbr_core.schema.base import Spec
from sbr_core.schema.fields import Count, Natural

SingleLineText = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]


class Experiment(Spec):
    """A game, and the algorithm to run on it."""

    game: GameSpec
    algorithm: AnyAlgorithm | None = None
    """The default depends on the type of game."""
    runs: Count = 1
    """Independent repetitions. A deterministic algorithm runs once."""
    seed: Natural = 0
    checkpoints: Count | None = None
    """Points on the curve, besides step 0. By default 100, or fewer where they would be costly."""
    checkpoint_spacing: Literal["linear", "log"] = "linear"
    keep_policies: Annotated[bool, Field(strict=True)] | None = None
    """Whether each checkpoint keeps policies and estimates. By default, unless they are large."""
    record_samples: Natural = 0
    """The number of initial steps to record in each run."""
    target_gap: Annotated[float, Field(ge=0, strict=True)] | None = None
    """A run stops at its first checkpoint whose `nash_gap` is at or below this."""
    name: SingleLineText | None = None
    tags: Annotated[list[SingleLineText], Field(max_length=32)] = []

    def dump_set_fields(self) -> dict[str, Any]:
        """Return the explicitly set fields as data that parses to an equal experiment."""
        return _add_tags(self, self.model_dump(exclude_unset=True))


def _add_tags(spec: Spec, fields: dict[str, Any]) -> dict[str, Any]:
    """Add each `kind` and `name`, which are unset in a spec that Python code constructed."""
    for name, value in spec:
        if isinstance(value, Spec) and name in fields:
            _add_tags(value, fields[name])
        elif name in ("kind", "name") and value is not None:
            fields[name] = value
    return fields
