"""A grid over an experiment's fields, and its expansion into planned points."""

import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from sbr_core.errors import InvalidInput, Problem, prefix_error_pointers
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.plan import Plan, build_plan
from sbr_core.games.base import Game
from sbr_core.games.specs import GameSpec
from sbr_core.limits import Limits
from sbr_core.schema.base import Spec
from sbr_core.schema.parsing import parse

MAX_PARAMETER_LENGTH = 500
DottedPath = Annotated[str, Field(max_length=200, pattern=r"^[A-Za-z0-9_]+(\.[A-Za-z0-9_]+)*$")]


def _get_set_fields(value: Any) -> Any:
    """Return a spec's explicitly set fields as a dict, and any other `value` unchanged."""
    if not isinstance(value, Spec):
        return value
    tags = {"name", "kind"} & type(value).model_fields.keys()
    return {name: getattr(value, name) for name in value.model_fields_set | tags}


class Sweep(Spec):
    """One experiment for each combination of the grid's values."""

    experiment: Annotated[dict[str, Any], BeforeValidator(_get_set_fields)] = {}
    """What the points share. It may leave out whatever the grid sets."""
    grid: Annotated[
        dict[DottedPath, Annotated[list[Any], Field(min_length=1)]],
        Field(min_length=1, max_length=32),
    ]
    """Each dotted field, such as `algorithm.temperature` or `game`, with the values to try."""

    @property
    def size(self) -> int:
        """The number of points."""
        return math.prod(map(len, self.grid.values()))


class SweepPoint(NamedTuple):
    parameters: dict[str, Any]
    experiment: Experiment
    plan: Plan


def expand_sweep(
    sweep: Sweep, limits: Limits, fetch: Callable[[GameSpec], GameSpec] = lambda game: game
) -> list[SweepPoint]:
    """Plan every point of `sweep` within `limits`, the last axis changing fastest.

    `fetch` resolves a stored game's spec. Raises `InvalidInput` at the first invalid point.
    """
    axes = sweep.grid
    limits.check("max_sweep_points", sweep.size, "/grid", "points")
    formatted_values = {
        path: [_format_parameter(path, index, value) for index, value in enumerate(values)]
        for path, values in axes.items()
    }
    games: dict[tuple[int, ...], tuple[GameSpec, Game]] = {}
    points, game_size, output_size = [], 0, 0
    for indices in itertools.product(*(range(len(values)) for values in axes.values())):
        axis_indices = dict(zip(axes, indices, strict=True))
        parameters = {path: formatted_values[path][index] for path, index in axis_indices.items()}
        with _map_errors_to_grid(sweep, axis_indices, parameters):
            fields = _build_point_fields(sweep, axis_indices)
            key = tuple(
                index for path, index in axis_indices.items() if path.split(".")[0] == "game"
            )
            if key not in games:
                game_field = {"game": fields["game"]} if "game" in fields else {}
                spec = parse(Experiment, game_field).game
                with prefix_error_pointers("/game"):
                    spec = fetch(spec)
                    games[key] = spec, spec.build(limits)
                game_size += _count_label_entries(games[key][1])
            fields["game"], game = games[key]
            if isinstance(fields.get("algorithm"), Mapping):
                fields["algorithm"] = {
                    "name": game.default_learner_name,
                    **fields["algorithm"],
                }
            experiment = parse(Experiment, fields)
            plan = build_plan(experiment, limits, game)
        game_size += game.size
        output_size += plan.output_size
        limits.check("max_sweep_game_size", game_size, "/grid", "or more numbers in the games")
        limits.check("max_sweep_output_size", output_size, "/grid", "or more numbers to store")
        points.append(SweepPoint(parameters, experiment, plan))
    return points


def _count_label_entries(game: Game) -> int:
    """Return the size of the labels of `game`, in units of one float64."""
    return len(json.dumps(vars(game), default=lambda array: 0)) // 8


def _build_point_fields(sweep: Sweep, axis_indices: dict[str, int]) -> dict[str, Any]:
    fields = sweep.experiment
    # `algorithm` is set before `algorithm.steps`, in whatever order the grid lists them.
    for path in sorted(axis_indices, key=len):
        fields = with_field(fields, path, sweep.grid[path][axis_indices[path]])
    return fields


def with_field(fields: Any, path: str, value: Any) -> Any:
    """Return a copy of `fields` with `value` at the dotted `path`."""
    try:
        return _replace_at_path(fields, path.split("."), value)
    except IndexError, TypeError, ValueError:
        pointer = "/" + path.replace(".", "/")
        raise InvalidInput(pointer, "the experiment has no such field") from None


def _replace_at_path(tree: Any, path: list[str], value: Any) -> Any:
    """Return a copy of `tree` with `value` at `path`. Other branches are shared."""
    if not path:
        return value
    tree = _get_set_fields(tree)
    if tree is None or isinstance(tree, Mapping):
        members = dict(tree or {})
        return members | {path[0]: _replace_at_path(members.get(path[0]), path[1:], value)}
    items, index = list(tree), int(path[0])
    items[index] = _replace_at_path(items[index], path[1:], value)
    return items


def _format_parameter(path: str, index: int, value: Any) -> Any:
    """Return a grid `value` as JSON data, or as `path[index]` if it is too long for a table."""

    def to_plain_data(item: Any) -> Any:
        return _get_set_fields(item) if isinstance(item, Spec) else item.tolist()

    text = ""
    with suppress(ValueError):  # NaN, which the experiment's validation then rejects
        for piece in json.JSONEncoder(default=to_plain_data, allow_nan=False).iterencode(value):
            if len(text := text + piece) > MAX_PARAMETER_LENGTH:
                break
        else:
            return json.loads(text)
    return f"{path}[{index}]"


@contextmanager
def _map_errors_to_grid(
    sweep: Sweep, axis_indices: dict[str, int], parameters: dict[str, Any]
) -> Iterator[None]:
    """Rewrite an experiment's error pointers as pointers into `sweep`."""

    def map_pointer(pointer: str) -> str:
        for path in sorted(axis_indices, key=len, reverse=True):
            field = "/" + path.replace(".", "/")
            if f"{pointer}/".startswith(f"{field}/"):
                return f"/grid/{path}/{axis_indices[path]}{pointer.removeprefix(field)}"
        for path, index in axis_indices.items():
            # A field that only the grid sets, such as a misspelled one.
            is_grid_only = (
                pointer == "/" + path.split(".")[0] and pointer[1:] not in sweep.experiment
            )
            if is_grid_only:
                return f"/grid/{path}/{index}"
        return f"/experiment{pointer}"

    try:
        yield
    except InvalidInput as error:
        point = ", ".join(f"{path} = {json.dumps(value)}" for path, value in parameters.items())
        first, *more = (Problem(map_pointer(pointer), detail) for pointer, detail in error.problems)
        raise InvalidInput(first.pointer, f"{first.detail} (at {point})", *more) from None
