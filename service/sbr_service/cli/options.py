"""Arguments and options that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from sbr_service.cli.option_groups import expand_parameter
from sbr_service.cli.source_options import Source, load_source
lazy from sbr_core.execution.experiment import Experiment
lazy from sbr_core.sweeps import Sweep
lazy from sbr_service.cli.sources import load_limits, show_reading
lazy from sbr_service.presentation.experiment_builder import parse_count

RESULT_SUFFIX = ".sbr"

type ExperimentOrSweep = Experiment | Sweep
"""A type alias is evaluated lazily, so inspecting a command's signature imports neither class."""


def build_path_validator(*suffixes: str) -> Callable[[Path | None], Path | None]:
    """Return an option callback that validates an output path before the command runs.

    The path must end in one of `suffixes`, and its parent directory must exist.
    """

    def check_path(path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in suffixes:
            raise BadParameter(f"{str(path)!r} should end in {' or '.join(suffixes)}")
        if path and not path.parent.is_dir():
            raise BadParameter(f"the directory {str(path.parent)!r} does not exist")
        return path

    return check_path


check_image_path = build_path_validator(".png", ".svg")

AsJson = Annotated[bool, Option("--json", help="Print JSON, in the HTTP API's format.")]
SubmissionId = Annotated[str, Argument(help="A job's or a sweep's id.")]
Metric = Annotated[str, Option(metavar="NAME", help="The metric to plot.")]
LogX = Annotated[bool, Option("--log-x", help="Plot the steps on a log axis.")]
LogY = Annotated[bool, Option("--log-y", help="Plot the metric on a log axis.")]
Band = Annotated[
    Literal["std", "ci", "quantiles", "none"],
    Option(help="The band around the mean. ci is its 95% confidence interval."),
]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="Threads. Default: one per core.")]
Wait = Annotated[bool, Option("--wait", help="Wait, and print the result.")]
IdempotencyKey = Annotated[
    str | None, Option(metavar="KEY", help="Resubmitting with this key returns the same job.")
]


def _build_file_option(description: str, *suffixes: str) -> object:
    help_text = f"Save {description}: {' or '.join(suffixes)}."
    return Option(metavar="FILE", callback=build_path_validator(*suffixes), help=help_text)


@dataclass(frozen=True)
class OutputOptions:
    """How to print a result, and the files to write."""

    trajectory: Annotated[
        Path | None, _build_file_option("one job's statistics at each checkpoint", ".csv", ".npz")
    ] = None
    curves: Annotated[Path | None, _build_file_option("every run's curve", ".csv")] = None
    table: Annotated[Path | None, _build_file_option("a sweep's table", ".csv")] = None
    save: Annotated[Path | None, _build_file_option("one job's whole result", RESULT_SUFFIX)] = None
    search: Annotated[
        str, Option(metavar="TEXT", help="Print the states or information sets with this text.")
    ] = ""
    show_all: Annotated[
        bool, Option("--all", help="Print every action, state and information set.")
    ] = False
    as_json: AsJson = False

    @property
    def has_files(self) -> bool:
        return any([self.trajectory, self.curves, self.table, self.save])


add_source_options = expand_parameter("builder", load_source)
add_output_options = expand_parameter("output", OutputOptions)


@add_source_options
def _read_experiment(
    builder: Source,
    algorithm: Annotated[
        list[str] | None,
        Option("--algorithm", "-a", metavar="NAME", help="Repeat it to compare several."),
    ] = None,
    steps: Annotated[str | None, Option(metavar="N", help="Steps per run, such as 1e6.")] = None,
    temperature: Annotated[float | None, Option(metavar="T", help="In payoff units.")] = None,
    runs: Annotated[str | None, Option(metavar="N", help="Independent repetitions.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Default: 0.")] = None,
    checkpoints: Annotated[str | None, Option(metavar="N", help="Checkpoints to record.")] = None,
    target_gap: Annotated[
        float | None, Option(metavar="GAP", help="Stop each run at this Nash gap.")
    ] = None,
    name: Annotated[str | None, Option(metavar="TEXT", help="A title for the job.")] = None,
    tag: Annotated[list[str] | None, Option(metavar="TEXT", help="May be repeated.")] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="PATH=VALUE", help="Any field, such as game.params.discount=0.95."),
    ] = None,
    axes: Annotated[
        list[str] | None,
        Option("--grid", metavar="PATH=A,B,...", help="Sweep a field over these values."),
    ] = None,
) -> ExperimentOrSweep:
    counts = {"algorithm.steps": steps, "runs": runs, "checkpoints": checkpoints}
    settings = {path: parse_count(text) for path, text in counts.items() if text is not None} | {
        "algorithm.temperature": temperature,
        "target_gap": target_gap,
        "seed": seed,
        "name": name,
        "tags": tag or None,
    }
    builder.apply_overrides(
        settings, algorithms=algorithm or [], assignments=assignments or [], axes=axes or []
    )
    spec = builder.build(load_limits())
    if builder.game_file:
        show_reading(builder.game_file)
    return spec


add_experiment_options = expand_parameter("spec", _read_experiment)
