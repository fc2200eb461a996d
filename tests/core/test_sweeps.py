import csv
import io

import numpy as np
import pandas as pd
import pytest

import sbr_core
from sbr_core import InvalidInput, Limits, Sweep
from sbr_core.games.specs import MatrixGameSpec
from sbr_core.schema.parsing import parse
from sbr_core.sweeps import expand_sweep, table, table_csv

GAME = {"kind": "matrix", "payoffs": [[3, -1], [-2, 1]]}
BASE = {"game": GAME, "algorithm": {"name": "dsbr", "steps": 50}}


def expand_grid(grid, experiment=BASE, **limits):
    return expand_sweep(parse(Sweep, {"experiment": experiment, "grid": grid}), Limits(**limits))


def get_first_problem(grid, experiment=BASE, **limits):
    with pytest.raises(InvalidInput) as caught:
        expand_grid(grid, experiment, **limits)
    return caught.value.problems[0]


def test_each_point_gives_what_its_experiment_gives_alone():
    grid = {"algorithm.temperature": [0.1, 0.5], "game.payoffs.0.1": [-1, 0, 2]}
    fractions = []
    sweep = sbr_core.run_sweep({"experiment": BASE, "grid": grid}, on_progress=fractions.append)

    expected = [(temperature, cell) for temperature in (0.1, 0.5) for cell in (-1, 0, 2)]
    assert [tuple(job.parameters.values()) for job in sweep.jobs] == expected
    for job, (temperature, cell) in zip(sweep.jobs, expected, strict=True):
        standalone = sbr_core.run(
            {
                "game": {"kind": "matrix", "payoffs": [[3, cell], [-2, 1]]},
                "algorithm": {"name": "dsbr", "steps": 50, "temperature": temperature},
            }
        )
        assert (job.result.runs, job.summary) == (standalone.runs, standalone.summary)
    assert sweep.status == "succeeded"
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert GAME["payoffs"] == [[3, -1], [-2, 1]]


def test_a_field_applies_inside_whole_algorithms_in_any_order():
    grid = {
        "algorithm.steps": [7],
        "algorithm": [{"name": "dsbr", "steps": 1}, {"name": "omwu"}],
        "game": [GAME, {"kind": "catalog", "name": "matching_pennies"}],
    }
    points = [(p.plan.algorithm.name, p.plan.algorithm.budget) for p in expand_grid(grid, {})]
    assert points == [("dsbr", 7), ("dsbr", 7), ("omwu", 7), ("omwu", 7)]


def test_an_algorithm_with_no_name_is_each_games_default():
    games = [GAME, {"kind": "catalog", "name": "soccer"}]
    points = expand_grid({"game": games, "algorithm.steps": [1000]}, {})
    assert [point.plan.algorithm.name for point in points] == ["sbr", "vi_sbr"]


def test_points_share_their_built_game():
    points = expand_grid({"seed": [0, 1], "game.payoffs.0.0": [1, 2]})
    assert points[0].plan.game is points[2].plan.game
    assert points[0].plan.game is not points[1].plan.game


def test_specs_and_arrays_can_be_swept():
    experiment = sbr_core.Experiment(game=MatrixGameSpec(payoffs=np.eye(2)))
    points = expand_grid({"game.payoffs.1.1": np.arange(2, 4), "seed": range(1)}, experiment)
    assert [point.plan.game.get_table(0)[1, 1] for point in points] == [2, 3]
    assert points[1].parameters == {"game.payoffs.1.1": 3, "seed": 0}


def test_a_long_value_is_named_by_its_grid_index():
    large = {"kind": "matrix", "payoffs": np.ones((40, 40))}
    parameters = [point.parameters["game"] for point in expand_grid({"game": [GAME, large]})]
    assert parameters == [GAME, "game[1]"]


@pytest.mark.parametrize(
    ("grid", "pointer", "words"),
    [
        ({"algorithm.temperature": [1, -1]}, "/grid/algorithm.temperature/1", "temperature = -1"),
        ({"algorithm.temprature": [1]}, "/grid/algorithm.temprature/0", "mean 'temperature'"),
        ({"algorthm.steps": [1]}, "/grid/algorthm.steps/0", "mean 'algorithm'"),
        ({"game": [GAME, {"kind": "matrix", "payoffs": [["x"]]}]}, "/grid/game/1/payoffs/0/0", ""),
        ({"game.payoffs.5.0": [1]}, "/grid/game.payoffs.5.0/0", "no such field"),
        ({"game.opponent_payoffs": [[[1, 1], [1, 2]]]}, "/experiment/algorithm/name", "(at game."),
        ({"seed": []}, "/grid/seed", "at least 1"),
        ({}, "/grid", "at least 1"),
    ],
)
def test_an_error_points_at_its_cause(grid, pointer, words):
    problem = get_first_problem(grid)
    assert problem.pointer == pointer
    assert words in problem.detail


@pytest.mark.parametrize(
    "limit", ["max_sweep_points", "max_sweep_game_size", "max_sweep_output_size"]
)
def test_a_sweep_past_a_limit_names_it(limit):
    assert limit in get_first_problem({"seed": list(range(20))}, **{limit: 19}).detail


def test_an_oversized_grid_is_rejected_before_expansion():
    grid = {f"field{axis}": list(range(1000)) for axis in range(30)}
    assert "max_sweep_points" in get_first_problem(grid).detail


def test_a_failed_point_does_not_stop_the_rest():
    experiment = {"game": GAME, "algorithm": {"name": "sbr", "steps": 200}}
    overflowing = {"values": [1.7e308, -1.7e308], "probabilities": [0.5, 0.5]}
    grid = {"algorithm.reward_noise": [overflowing, None], "algorithm.initial_q": [[1.7e308] * 2]}
    sweep = sbr_core.run_sweep({"experiment": experiment, "grid": grid})
    assert sweep.status == "failed"
    assert [job.status for job in sweep.jobs] == ["failed", "succeeded"]
    assert table(sweep.jobs)[0]["nash_gap_mean"] is None


def test_the_csv_table_keeps_numbers_exact_and_text_as_text():
    grid = {"name": ["=1+1", 'a "b", c'], "game.payoffs.0.1": [-1]}
    sweep = sbr_core.run_sweep({"experiment": BASE, "grid": grid})
    rows = list(csv.DictReader(io.StringIO(table_csv(sweep.jobs))))
    assert [row["name"] for row in rows] == ["'=1+1", 'a "b", c']
    assert rows[0]["game.payoffs.0.1"] == "-1"
    assert float(rows[0]["nash_gap_mean"]) == sweep.jobs[0].summary["nash_gap"].mean


def test_labels_count_toward_the_games_size():
    labels = [[f"{index:0200}" for index in range(50)], ["only"]]
    game = {"kind": "matrix", "payoffs": [[1]] * 50, "actions": labels}
    sweep = {"experiment": {"game": game}, "grid": {"seed": [0]}}
    with pytest.raises(sbr_core.InvalidInput, match="max_sweep_game_size"):
        sbr_core.run_sweep(sweep, limits=sbr_core.Limits(max_sweep_game_size=1000))


@pytest.fixture(scope="module")
def comparison():
    games = [
        {"kind": "catalog", "name": "random_matrix", "params": {"rows": 2}},
        {"kind": "matrix", "payoffs": [[2, -1], [-1, 1]]},
        {"kind": "matrix", "payoffs": [[3, -1], [-1, 1]]},
    ]
    grid = {"game": games, "algorithm": [{"name": "regret_matching"}], "name": ["=<b>", "b"]}
    experiment = {"runs": 3, "checkpoints": 4}
    return sbr_core.run_sweep({"experiment": experiment, "grid": grid | {"algorithm.steps": [100]}})


def test_a_table_names_games_in_words_and_counts_runs(comparison):
    frame = comparison.to_table()
    assert frame.game[::2].tolist() == ["random_matrix (rows=2)", "2x2 matrix #1", "2x2 matrix #2"]
    assert (set(frame.algorithm), set(frame["count"])) == ({"regret_matching"}, {3})
    assert frame.nash_gap_ci_low[5] == comparison.jobs[5].summary["nash_gap"].ci_low
    assert "=&lt;b&gt;" in comparison._repr_html_()


def test_a_sweeps_curves_have_a_column_for_each_axis(comparison, tmp_path):
    frame, axes = comparison.to_dataframe(), ["game", "algorithm", "name", "algorithm.steps"]
    assert list(frame) == [*axes, "run", "step", "metric", "value"]
    last_point = frame.query("game == '2x2 matrix #2' and name == 'b'").drop(columns=axes)
    assert last_point.reset_index(drop=True).equals(comparison.jobs[5].result.to_dataframe())
    comparison.to_csv(tmp_path / "curves.csv")
    expected = frame.replace({"name": {"=<b>": "'=<b>"}})
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "curves.csv"), expected)


@pytest.mark.parametrize(
    ("band", "names"),
    [("ci", ["mean", "ci_low", "ci_high"]), ("quantiles", ["median", "q05", "q95"])],
)
def test_a_plot_has_a_panel_for_each_game_with_the_requested_band(comparison, band, names):
    figure = comparison.plot(panels="game", band=band)
    assert [axes.get_title("left") for axes in figure.axes] == list(comparison.to_table().game[::2])
    expected = comparison.jobs[5].result.trajectory.metrics["nash_gap"]
    center, low, high = (getattr(expected, name).tolist() for name in names)
    assert figure.axes[2].lines[1].get_ydata().tolist() == center
    assert set(figure.axes[2].collections[1].get_paths()[0].vertices[:, 1]) == {*low, *high}
    for options in [{"panels": "seed"}, {"band": "wide"}]:
        with pytest.raises(InvalidInput, match="choose from"):
            comparison.plot(**options)
