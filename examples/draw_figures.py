"""Redraws the figures in docs/figures from the experiment files beside this script."""

import json
import sys
from pathlib import Path

import numpy as np

import sbr_core
from sbr_core.plots import learning_curves, render

EXAMPLES = Path(__file__).parent


def read_example(name):
    return json.loads((EXAMPLES / f"{name}.json").read_bytes())


def run_example_sweep(name, label):
    """Run the sweep `name`; key its trajectories by `label`, formatted with each algorithm."""
    results = [job.result for job in sbr_core.run_sweep(read_example(name)).jobs]
    return {label.format(**dict(result.algorithm)): result.trajectory for result in results}


def draw_rate_figure():
    metric = "regularized_nash_gap"
    trajectory = sbr_core.run(read_example("rate")).trajectory
    title = "Theorem 2.1: the 1/K rate"
    figure = learning_curves({"": trajectory}, metric, log_x=True, log_y=True, title=title)
    steps = np.array([100, trajectory.steps[-1]])
    reference_line = 5 * trajectory.metrics[metric].mean[-1] * steps[-1] / steps
    (axes,) = figure.axes
    axes.plot(steps, reference_line, "--", color="grey", linewidth=1)
    axes.text(
        np.sqrt(steps.prod()), 1.5 * np.sqrt(reference_line.prod()), "slope of 1/K", color="grey"
    )
    return figure


def generate_figures():
    temperatures = run_example_sweep("temperatures", "temperature {temperature:g}")
    yield "temperatures", learning_curves(temperatures, title="Figure 1: the smoothing bias")
    unbiased = run_example_sweep("omwu_and_dsbr", "{name}")
    yield "omwu_and_dsbr", learning_curves(unbiased, title="Figure 2: rock-paper-scissors")
    biased = run_example_sweep("omwu_and_dsbr_biased", "{name}")
    early = learning_curves(biased, title="Figure 3: N = 100")
    early.axes[0].set(xlim=(0, 2000), ylim=(0, 1.5))
    yield "omwu_and_dsbr_biased", early
    late = learning_curves(biased, log_x=True, log_y=True, title="Figure 4: N = 100, to the end")
    yield "omwu_and_dsbr_asymptote", late
    yield "rate", draw_rate_figure()


if __name__ == "__main__":
    output_directory = (
        Path(sys.argv[1]) if len(sys.argv) > 1 else EXAMPLES.parent / "docs" / "figures"
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, figure in generate_figures():
        (output_directory / f"{name}.png").write_bytes(render(figure, "png"))
        print(output_directory / f"{name}.png")
