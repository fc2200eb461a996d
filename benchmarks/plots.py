"""Time to render a learning curve, against matplotlib's default ticks and layout."""

import io
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import Comparison, measure_min_time
from sbr_core.metrics.statistics import compute_statistics
from sbr_core.plots import learning_curves, render
from sbr_core.trajectory import Trajectory


def render_with_sbr(trajectory: Trajectory, format: str) -> bytes:
    return render(learning_curves({"sbr": trajectory}, log_y=True), format)


def render_with_matplotlib(trajectory: Trajectory, format: str) -> None:
    figure = Figure((7.2, 4.7), dpi=144, layout="constrained")
    axes, statistics = figure.subplots(), trajectory.metrics["nash_gap"]
    axes.semilogy(trajectory.steps, statistics.mean, label="sbr")
    axes.fill_between(
        trajectory.steps,
        statistics.mean - statistics.std,
        statistics.mean + statistics.std,
        alpha=0.15,
    )
    axes.set(xlabel="Steps", ylabel="Nash gap")
    axes.grid()
    axes.legend()
    figure.savefig(io.BytesIO(), format=format)


def run_comparisons() -> Iterator[Comparison]:
    for checkpoint_count in 100, 100_000:
        steps = np.arange(checkpoint_count + 1)
        noise = np.random.default_rng(0).lognormal(0, 0.1, (len(steps), 16))
        gaps = compute_statistics(noise / np.sqrt(1 + steps[:, None]))
        curve = Trajectory(
            steps=steps.tolist(), count=[16] * len(steps), metrics={"nash_gap": gaps}
        )
        for format in "png", "svg":
            yield Comparison(
                f"A curve of {checkpoint_count:,} checkpoints, as {format.upper()}",
                measure_min_time(partial(render_with_sbr, curve, format)),
                "Plain matplotlib",
                measure_min_time(partial(render_with_matplotlib, curve, format), 2),
                2,
            )
