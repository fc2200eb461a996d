"""Commands that need no server."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sbr_service.cli import options
from sbr_service.cli.options import AsJson, Band, LogX, LogY, Metric, OutputOptions, Workers
from sbr_service.cli.source_options import Source
lazy from sbr_core.errors import InvalidInput
lazy from sbr_core.games.formats import preview_game
lazy from sbr_core.plots import learning_curves
lazy from sbr_core.sweeps import Sweep
lazy from sbr_service.cli import files, listing, local_runner, sources, terminal


@options.add_experiment_options
@options.add_output_options
def run_locally(
    spec: options.ExperimentOrSweep,
    output: OutputOptions,
    workers: Workers = None,
    plot: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            callback=options.check_image_path,
            help="Plot the learning curves: .png or .svg.",
        ),
    ] = None,
    metric: Metric = "nash_gap",
    log_x: LogX = False,
    log_y: LogY = False,
    band: Band = "std",
    with_theory: Annotated[
        bool, Option("--theory", help="First print the theory report, on standard error.")
    ] = False,
) -> None:
    """Run an experiment, a comparison or a sweep locally."""
    files.check_output_options(output, is_sweep=isinstance(spec, Sweep))
    if with_theory:
        print(
            terminal.wrap_text(
                f"{local_runner.build_theory_report(spec)}\n\n", hanging_indent="  "
            ),
            file=sys.stderr,
        )
    if isinstance(spec, Sweep):
        trajectories, has_succeeded = local_runner.run_sweep_points(spec, output, workers)
    else:
        trajectories, has_succeeded = (
            local_runner.run_single_experiment(spec, output, workers),
            True,
        )
    if plot:
        files.save_figure(plot, learning_curves(trajectories, metric, log_x, log_y, band=band))
    if not has_succeeded:
        raise Exit(1)


@options.add_experiment_options
def show_theory_report(
    spec: options.ExperimentOrSweep,
    target_gap: Annotated[
        float | None,
        Option(metavar="GAP", help="Report the steps that the bounds require for this gap."),
    ] = None,
    mixing_accuracy: Annotated[
        float | None, Option(metavar="EPS", help="Total variation distance for the mixing time.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Report the theoretical guarantees for an experiment."""
    arguments = {"target_gap": target_gap, "mixing_accuracy": mixing_accuracy}
    overrides = {name: value for name, value in arguments.items() if value is not None}
    report = local_runner.build_theory_report(spec, **overrides)
    if as_json:
        terminal.print_json(report)
    else:
        print(terminal.wrap_text(str(report), hanging_indent="  "))


@options.add_source_options
def show_preview(builder: Source, as_json: AsJson = False) -> None:
    """Show how a game is read: its shape, labels and first cells."""
    if (game := builder.game_file or builder.experiment.get("game")) is None:
        raise InvalidInput("/game", "is required for a preview")
    if isinstance(game, str):
        raise InvalidInput("/game", "should be an object, not a string")
    preview = preview_game(game, sources.load_limits())
    if as_json:
        terminal.print_json(preview)
    else:
        for line in str(preview).split("\n"):
            terminal.print_line(line)


def show_catalog(
    name: Annotated[str | None, Argument(help="A game or an algorithm to describe.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the built-in games and the algorithms, or describe one."""
    if name is None:
        listing.show_catalog(as_json)
    else:
        listing.show_entry(name, as_json)


COMMANDS: dict[str, Callable[..., None]] = {
    "run": run_locally,
    "preview": show_preview,
    "theory": show_theory_report,
    "catalog": show_catalog,
}
