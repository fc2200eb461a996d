"""Builds an experiment or a sweep from command-line options or the dashboard's form."""

import codecs
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from sbr_core.algorithms.registry import ALGORITHMS
from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.execution.experiment import Experiment
from sbr_core.games.formats import GameFile, ReadOptions, read_game_file
from sbr_core.games.specs import GameSpec, StoredGameSpec
from sbr_core.limits import Limits
from sbr_core.schema.messages import quote_text, truncate_text
from sbr_core.schema.parsing import parse, read_json
from sbr_core.sweeps import Sweep, with_field

JSON = "application/json"
MAX_ASSIGNMENTS = 100
MAX_PATH_LENGTH = 200
GAME_FIELDS = frozenset({"kind", "payoffs", "rewards", "transitions", "nodes"})
# Only in these fields is a comma certainly a thousands separator, and not a decimal mark.
COUNT_PATH_PATTERN = r"(.*[._])?(steps|runs|seed|checkpoints|samples|horizon)"


@dataclass
class ExperimentBuilder:
    """Unvalidated `experiment` fields, and a `grid` that maps dotted paths to sweep values."""

    experiment: dict[str, Any]
    grid: dict[str, list[Any]] = field(default_factory=dict)
    game_file: GameFile | None = None
    """How `read` read the game. None for JSON, unless a reading option is set."""

    @classmethod
    def read(
        cls, data: bytes, media_type: str | None, limits: Limits, options: ReadOptions | None = None
    ) -> Self:
        """Parse `data` as a game (with `options`, within `limits`), an experiment or a sweep.

        If `media_type` is None, as for pasted text, `data` is JSON if it starts with `{` and CSV
        otherwise.
        """
        is_json = data.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")
        media_type = media_type or (JSON if is_json else "text/csv")
        document: Any = read_json(data) if media_type == JSON else None
        option_names = ", ".join(options.model_dump(exclude_none=True)) if options else ""
        is_game = _is_game_document(document)
        # Otherwise a JSON game is validated later, because overrides may complete it.
        if media_type != JSON or (is_game and (option_names or "kind" not in document)):
            game_file = read_game_file(data, media_type, limits, options)
            return cls({"game": game_file.game}, game_file=game_file)
        if not isinstance(document, dict):
            raise InvalidInput(
                "",
                "the JSON should be an object (a game, an experiment or a sweep), "
                f"not {truncate_text(data.decode(errors='replace').strip())}",
            )
        if option_names:
            detail = f"reading options ({option_names}) apply only to a game file, "
            raise InvalidInput("", f"{detail}not to an experiment or a sweep")
        if "grid" in document:
            sweep = parse(Sweep, document)
            return cls(sweep.experiment, dict(sweep.grid))
        return cls({"game": document} if is_game else document)

    def set_field(self, path: str, value: Any) -> None:
        """Set the field at the dotted `path` to `value`, at every point of the grid."""
        self._drop_axes(path)
        self.experiment = with_field(self.experiment, path, value)
        for axis, values in self.grid.items():
            if path.startswith(f"{axis}."):
                subpath = path.removeprefix(f"{axis}.")
                self.grid[axis] = [with_field(item, subpath, value) for item in values]

    def add_grid_axis(self, path: str, values: list[Any]) -> None:
        """Sweep the dotted `path` over `values`, replacing any axis at or below `path`."""
        self._drop_axes(path)
        self.grid[path] = values

    def set_algorithms(self, names: Sequence[str], explicit_paths: Collection[str] = ()) -> None:
        """Select the algorithms in `names`, and pass each the parameters that it accepts.

        Several names add a grid axis. A parameter that only the previous algorithm accepts is
        dropped, unless the user set it through one of `explicit_paths`.
        """
        algorithm = self.experiment.get("algorithm") or {}
        if not isinstance(algorithm, Mapping):
            actual = truncate_text(repr(algorithm))
            raise InvalidInput("/algorithm", f"should be an object, not {actual}")
        parameters = dict(algorithm)
        previous_name = str(parameters.pop("name", ""))
        # A parameter that no algorithm accepts is retained, so that validation reports it.
        droppable_keys = _get_parameter_names(previous_name) - {
            path.split(".")[1] for path in explicit_paths if path.startswith("algorithm.")
        }
        droppable_keys = droppable_keys.union(*map(_get_parameter_names, names))
        specs = [
            {"name": name}
            | {
                key: value
                for key, value in parameters.items()
                if key in accepted_keys or key not in droppable_keys
            }
            for name, accepted_keys in zip(names, map(_get_parameter_names, names), strict=True)
        ]
        self._drop_axes("algorithm.name")
        self.grid.pop("algorithm", None)
        self.experiment = self.experiment | {"algorithm": specs[0]}
        if any(spec.keys() != specs[0].keys() for spec in specs):
            self.grid = {"algorithm": specs} | self.grid
        elif len(names) > 1:
            self.grid = {"algorithm.name": list(names)} | self.grid

    def apply_overrides(
        self,
        settings: Mapping[str, Any],
        *,
        algorithms: Sequence[str],
        assignments: Iterable[str],
        axes: Iterable[str],
    ) -> None:
        """Apply the user's overrides, in the order `settings`, `assignments`, `algorithms`, `axes`.

        `settings` maps dotted paths to values, and a None value is skipped. `algorithms` holds
        names, `assignments` text such as `seed=1`, and `axes` text such as `seed=1,2,3`.
        """
        overrides = [(path, value) for path, value in settings.items() if value is not None]
        overrides += [
            (path, parse_field(path, text)) for path, text in _split_assignments(assignments)
        ]
        for path, value in overrides:
            self.set_field(path, value)
        if algorithms:
            self.set_algorithms(algorithms, dict(overrides))
        for path, text in _split_assignments(axes):
            self.add_grid_axis(path, _parse_axis_values(text))

    def build(self, limits: Limits) -> Experiment | Sweep:
        """Validate the fields as a `Sweep` if there is a grid, and otherwise as an `Experiment`.

        If the algorithm has no name, the game is built within `limits` to find its default.
        """
        if self.grid:
            return parse(Sweep, {"experiment": self.experiment, "grid": self.grid})
        algorithm = self.experiment.get("algorithm")
        if isinstance(algorithm, Mapping) and "name" not in algorithm:
            with prefix_error_pointers("/game"):
                spec = parse(GameSpec, self.experiment.get("game"))
                if not isinstance(spec, StoredGameSpec):
                    self.set_field("algorithm.name", spec.build(limits).default_learner_name)
        return parse(Experiment, self.experiment)

    def _drop_axes(self, path: str) -> None:
        for axis in [axis for axis in self.grid if f"{axis}.".startswith(f"{path}.")]:
            del self.grid[axis]


def parse_value(text: str) -> Any:
    """Parse `text` as JSON, such as a number or a list. If that fails, return it stripped."""
    try:
        return read_json(text.encode(errors="replace"))
    except InvalidInput:
        return text.strip()


def parse_count(text: str) -> Any:
    """Like `parse_value`, but also accept an integer with thousands separators, such as 100,000."""
    is_grouped = re.fullmatch(r"[1-9][0-9]{0,2}([,_\s][0-9]{3})+", text.strip())
    return parse_value(re.sub(r"\D", "", text) if is_grouped else text)


def parse_field(path: str, text: str) -> Any:
    """Parse `text` as the value of the experiment's field at the dotted `path`."""
    return parse_count(text) if re.fullmatch(COUNT_PATH_PATTERN, path) else parse_value(text)


def _is_game_document(document: Any) -> bool:
    if not isinstance(document, dict) or document.keys() & {"game", "grid"}:
        return False
    return bool(document.keys() & GAME_FIELDS)


def _parse_axis_values(text: str) -> list[Any]:
    values = parse_value(f"[{text}]")
    return values if isinstance(values, list) else list(map(parse_value, text.split(",")))


def _split_assignments(assignments: Iterable[str]) -> Iterator[tuple[str, str]]:
    for assignment_count, assignment in enumerate(assignments, 1):
        if assignment_count > MAX_ASSIGNMENTS:
            raise InvalidInput(
                "", f"too many assignments: set at most {MAX_ASSIGNMENTS} fields, or use a file"
            )
        path, separator, text = assignment.partition("=")
        if not separator or not 0 < len(path.strip()) <= MAX_PATH_LENGTH:
            raise InvalidInput(
                "",
                f"{quote_text(assignment)} should name a field, as in algorithm.temperature=0.1, "
                f"with a path of 1 to {MAX_PATH_LENGTH} characters",
            )
        yield path.strip(), text


def _get_parameter_names(algorithm: str) -> set[str]:
    return set(ALGORITHMS[algorithm].model_fields) if algorithm in ALGORITHMS else set()
