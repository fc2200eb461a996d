"""Writes the output files of commands."""

from collections.abc import Callable, Sequence
from pathlib import Path

lazy from matplotlib.figure import Figure

from sbr_core.errors import InvalidInput
from sbr_core.execution.result import Result
from sbr_core.exports import trajectory_csv, trajectory_npz
from sbr_core.plots import render
from sbr_core.sweeps import PointRecord, table_csv
from sbr_core.trajectory import Trajectory
from sbr_service.cli.options import OutputOptions
from sbr_service.cli.terminal import print_status


def check_output_options(output: OutputOptions, *, is_sweep: bool) -> None:
    """Raise `InvalidInput` if `is_sweep` conflicts with a path in `output`."""
    if is_sweep and (output.trajectory or output.save):
        flag = "--trajectory" if output.trajectory else "--save"
        raise InvalidInput("", f"{flag} applies to one job; for a sweep, use --table or --curves")
    if output.table and not is_sweep:
        raise InvalidInput("", "--table saves a sweep's table; for one job, use --trajectory")


def save_result_files(result: Result, output: OutputOptions) -> None:
    """Write the files that `output` names from the whole `result`."""
    save_with(result.save, output.save)
    save_with(result.to_csv, output.curves)
    if output.trajectory:
        assert result.trajectory is not None
        save_trajectory(output.trajectory, result.trajectory)


def save_with(write: Callable[[Path], object], path: Path | None) -> None:
    """Call `write` with `path` and report it, unless `path` is None."""
    if path:
        write(path)
        print_status(f"Saved {path}")


def save_figure(path: Path, figure: Figure) -> None:
    """Write `figure` to `path`, as SVG if the suffix is `.svg` and otherwise as PNG."""
    _write_file(path, render(figure, "svg" if path.suffix.lower() == ".svg" else "png"))


def save_trajectory(path: Path, trajectory: Trajectory) -> None:
    """Write `trajectory` to `path`, as CSV if the suffix is `.csv` and otherwise as `.npz`."""
    is_csv = path.suffix.lower() == ".csv"
    _write_file(path, trajectory_csv(trajectory).encode() if is_csv else trajectory_npz(trajectory))


def save_table(path: Path, points: Sequence[PointRecord]) -> None:
    """Write a CSV row for each of a sweep's `points` to `path`."""
    _write_file(path, table_csv(points).encode())


def _write_file(path: Path, content: bytes) -> None:
    save_with(lambda target: target.write_bytes(content), path)
