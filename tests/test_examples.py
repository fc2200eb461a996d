"""Runs every file in examples/, and checks the results that docs/paper.md reports."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import sbr_core
from sbr_service.cli import app

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
FILES = sorted(
    path for path in EXAMPLES.iterdir() if path.is_file() and path.suffix in (".json", ".csv")
)


def read_example(name):
    return json.loads((EXAMPLES / f"{name}.json").read_bytes())


def run_example_sweep(name):
    return [job.result for job in sbr_core.run_sweep(read_example(name)).jobs]


def sum_gap_increases(result):
    """Return the sum of the increases of the Nash gap between consecutive checkpoints."""
    return np.diff(result.trajectory.metrics["nash_gap"].mean).clip(0).sum()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_command_line_runs_the_example(path):
    result = CliRunner().invoke(app, ["run", str(path)])
    assert result.exit_code == 0, result.output


def test_one_command_redraws_the_figures(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["draw_figures.py", str(tmp_path)])
    runpy.run_path(str(EXAMPLES / "draw_figures.py"), run_name="__main__")
    figure_paths = list(tmp_path.iterdir())
    assert len(figure_paths) == 5
    assert all((ROOT / "docs" / "figures" / path.name).exists() for path in figure_paths)


def test_the_bias_grows_with_the_temperature():
    means = [0.310, 0.606, 1.108, 1.882]
    for result, mean in zip(run_example_sweep("temperatures"), means, strict=True):
        gap = result.summary["nash_gap"]
        assert gap.mean == pytest.approx(mean, abs=3 * gap.std / len(result.runs) ** 0.5)


def test_both_dynamics_solve_rock_paper_scissors_and_dsbr_oscillates_less():
    omwu, dsbr = run_example_sweep("omwu_and_dsbr")
    assert max(omwu.summary["nash_gap"].mean, dsbr.summary["nash_gap"].mean) < 0.05
    assert sum_gap_increases(dsbr) < sum_gap_increases(omwu) / 5


def test_only_omwu_reaches_an_equilibrium_with_zero_entries():
    omwu, dsbr = run_example_sweep("omwu_and_dsbr_biased")
    assert omwu.summary["nash_gap"].mean < 1e-14
    assert dsbr.summary["nash_gap"].mean == pytest.approx(0.045, abs=0.001)
    assert sum_gap_increases(dsbr) < sum_gap_increases(omwu) / 5


def test_the_regularized_gap_falls_as_one_over_the_steps():
    trajectory = sbr_core.run(read_example("rate")).trajectory
    steps, gaps = np.array(trajectory.steps), trajectory.metrics["regularized_nash_gap"].mean
    slope, _ = np.polyfit(np.log(steps[steps >= 1000]), np.log(gaps[steps >= 1000]), 1)
    assert slope == pytest.approx(-1, abs=0.05)
