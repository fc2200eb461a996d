import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest

from sbr_core import InvalidInput, Trajectory
from sbr_core.metrics.statistics import compute_statistics
from sbr_core.plots import learning_curves, render, simplex_path
from sbr_core.plots.ticks import compute_log_ticks
from sbr_core.trajectory import RunTrajectory

EMPTY_TRAJECTORY = Trajectory(steps=[], count=[], metrics={})


def build_trajectory(runs, metric="nash_gap"):
    """`runs` is `[run][checkpoint]`."""
    values = np.array(runs, float).T
    steps = [10 * index for index in range(len(values))]
    return Trajectory(
        steps=steps, count=[len(runs)] * len(steps), metrics={metric: compute_statistics(values)}
    )


def build_run_trajectory(policies, policy_layout="by_action"):
    return RunTrajectory(
        **dict(build_trajectory([[1] * len(policies)])),
        run=0,
        policies=policies,
        policy_layout=policy_layout,
    )


def extract_texts(figure):
    root = ElementTree.fromstring(render(figure, "svg"))
    return [element.text for element in root.iter("{http://www.w3.org/2000/svg}text")]


def test_the_line_is_the_mean_and_the_band_is_clipped_to_the_range_of_the_runs():
    (axes,) = learning_curves({"a": build_trajectory([[4, 0], [4, 0], [4, 3]])}).axes
    assert axes.lines[0].get_xydata().tolist() == [[0, 4], [10, 1]]
    corners = axes.collections[0].get_paths()[0].vertices
    assert np.unique(corners[corners[:, 0] == 10, 1]) == pytest.approx([0, 1 + 2**0.5])


def test_user_text_is_drawn_literally():
    labels = [r"$\frac{$", "_first", "</text><script>--&", "囚徒", "$5 or $6"]
    curves = dict.fromkeys([*labels, "a\0b"], build_trajectory([[2, 1]]))
    figure = learning_curves(curves, title="$^$")
    assert {*labels, "a b", "$^$"} <= set(extract_texts(figure))
    assert render(figure, "png").startswith(b"\x89PNG")
    path = simplex_path(build_run_trajectory([[[1, 0, 0]]]), [labels[:3]])
    assert set(labels[:3]) <= set(extract_texts(path))


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize(
    "runs",
    [
        [[0.5]],
        [[0, 0, 0]],
        [[1, 1, 1]],
        [[1, 1e-300, 0]],
        [[-1, -2], [1, 0]],
        [[1.7e308, 1e308, 1], [0, 0, 0]],
        [[5e-324, 5e-324]],
    ],
)
def test_extreme_values_are_drawn_inside_the_axes(runs, is_log):
    figure = learning_curves({"a": build_trajectory(runs)}, log_x=is_log, log_y=is_log)
    assert "Steps" in extract_texts(figure)
    low, high = figure.axes[0].get_ylim()
    assert low <= figure.axes[0].lines[0].get_ydata().max() <= high


def test_a_job_with_no_checkpoints_shows_a_placeholder():
    assert "No checkpoints yet" in extract_texts(
        learning_curves({"a": EMPTY_TRAJECTORY}, log_x=True, log_y=True)
    )
    assert "b (no data)" in extract_texts(
        learning_curves({"a": build_trajectory([[2, 1]]), "b": EMPTY_TRAJECTORY})
    )


def test_an_unknown_metric_is_rejected_with_the_choices():
    with pytest.raises(InvalidInput, match="choose from potential"):
        learning_curves({"a": build_trajectory([[1]], "potential")})


def test_a_large_sweep_draws_every_curve_with_a_truncated_legend():
    figure = learning_curves({str(index): build_trajectory([[2, 1]]) for index in range(50)})
    assert len(figure.axes[0].lines) == 50
    assert "and 19 more" in extract_texts(figure)


def test_pure_policies_map_to_the_corners():
    policies = [[[0.5, 0.5], pure] for pure in np.eye(3)]
    (axes,) = simplex_path(build_run_trajectory(policies)).axes
    assert axes.get_title() == "Player 2"
    np.testing.assert_allclose(axes.lines[-3].get_xydata(), [[0, 0], [1, 0], [0.5, 0.75**0.5]])


def test_a_stochastic_game_draws_the_chosen_state():
    run = build_run_trajectory([[[[1.0], [0, 1, 0]]]], "by_state")
    assert simplex_path(run, state=1).axes[0].lines[-1].get_xydata().tolist() == [[1, 0]]
    with pytest.raises(InvalidInput, match="three actions"):
        simplex_path(run)
    with pytest.raises(InvalidInput, match="state=2 must be from 0 to 1"):
        simplex_path(run, state=2)


def test_graph_policies_are_rejected():
    with pytest.raises(InvalidInput, match="matrix or stochastic game"):
        simplex_path(build_run_trajectory([[{"root": [1, 0, 0]}]], "by_node"))


def test_a_run_without_policies_is_rejected():
    with pytest.raises(InvalidInput, match="keep_policies"):
        simplex_path(RunTrajectory(**dict(build_trajectory([[1]])), run=0))


@pytest.mark.parametrize("format", ["png", "svg"])
def test_threads_draw_the_same_bytes(format):
    def render_figure(_):
        return render(
            learning_curves({"a": build_trajectory([[4, 1], [3, 2]])}, log_y=True), format
        )

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(render_figure, range(4)))) == 1


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (1, 1, [1, 1.5]),
        (0.25, 0.6, [0.2, 0.3, 0.5, 0.7]),
        (3, 40, [2, 5, 10, 20, 50]),
        (1, 1000, [1, 10, 100, 1000]),
        (2e-12, 3, [1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2, 1, 100]),
        (1e308, 1.7e308, [1e308, 1.5e308, 1.7e308]),
        (5e-324, 5e-324, [5e-324, 1e-323]),
    ],
)
def test_log_ticks_are_round_and_enclose_the_range(low, high, expected):
    assert compute_log_ticks(low, high) == expected


def test_importing_plots_loads_no_matplotlib():
    script = "import sys, sbr_core.plots; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
