"""Exported trajectories hold every number exactly, and no label turns into a formula."""

import csv
import io

import numpy as np
import pytest

from sbr_core import Limits, run
from sbr_core.exports import format_csv, trajectory_csv, trajectory_npz
from sbr_core.games.specs import CatalogGameSpec, MatrixGameSpec
from sbr_core.trajectory import RunTrajectory, Trajectory

CURVE = {
    "steps": [0],
    "count": [1],
    "metrics": {"nash_gap": dict.fromkeys(["mean", "std", "min", "max"], (0.5,))},
    "run": 3,
}
BIG_MATCH_RUN = RunTrajectory(
    **CURVE,
    policies=[[[[0.25, 0.75], [1], [1]], [[1, 0], [1], [1]]]],
    estimates={"v": [[[5, 10, 0], [-5, -10, 0]]]},
)


def parse_rows(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def load_arrays(trajectory):
    with np.load(io.BytesIO(trajectory_npz(trajectory))) as file:
        return dict(file)


def test_curves_are_exported_exactly():
    game = {"kind": "catalog", "name": "random_matrix"}
    trajectory = run({"game": game, "algorithm": {"name": "dsbr", "steps": 200}}).trajectory
    rows = csv.DictReader(io.StringIO(trajectory_csv(trajectory)))
    gaps = [row for row in rows if row["metric"] == "nash_gap"]
    arrays = load_arrays(trajectory)
    assert [int(row["step"]) for row in gaps] == arrays["steps"].tolist() == trajectory.steps
    for name, values in trajectory.metrics["nash_gap"].model_dump().items():
        assert [float(row[name]) for row in gaps] == values.tolist()
        assert arrays[f"nash_gap_{name}"].tolist() == values.tolist()


def test_a_job_with_no_checkpoint_yet_exports_a_header():
    empty = Trajectory(steps=[], count=[], metrics={})
    assert trajectory_csv(empty) == "step,count,metric,mean,std,min,max\r\n"
    assert load_arrays(empty)["steps"].size == 0


def test_one_run_has_a_row_for_each_entry_under_its_labels():
    rows = parse_rows(
        trajectory_csv(BIG_MATCH_RUN, CatalogGameSpec(name="big_match").build(Limits()))
    )
    assert rows[:3] == [
        ["run", "step", "metric", "player", "state", "action", "value"],
        ["3", "0", "nash_gap", "", "", "", "0.5"],
        ["3", "0", "policy", "1", "playing", "top", "0.25"],
    ]
    assert rows[-2] == ["3", "0", "v", "2", "won", "", "-10.0"]
    assert len(rows) == 2 + 8 + 6
    assert parse_rows(trajectory_csv(BIG_MATCH_RUN))[3] == [
        "3",
        "0",
        "policy",
        "1",
        "0",
        "1",
        "0.75",
    ]


def test_npz_pads_the_actions_that_a_state_lacks():
    arrays = load_arrays(BIG_MATCH_RUN)
    np.testing.assert_array_equal(arrays["policy_1"], [[[0.25, 0.75], [1, np.nan], [1, np.nan]]])
    assert arrays["v_2"].tolist() == [[-5, -10, 0]]


def test_labels_in_a_trajectory_are_formula_escaped():
    game = MatrixGameSpec(payoffs=[[1]], actions=[["=1+1"], ["ok"]]).build(Limits())
    rows = parse_rows(trajectory_csv(RunTrajectory(**CURVE, policies=[[[1], [1]]]), game))
    assert [row[4:6] for row in rows[2:]] == [["", "'=1+1"], ["", "ok"]]


@pytest.mark.parametrize("label", ["=A1", "+1", "-1", "@x", " =A1", "\tx", "\rx"])
def test_text_never_starts_a_formula(label):
    header, row = parse_rows(format_csv([label], [[label, -1.5, None, "a-b", "a;=A1"]]))
    assert header[0].startswith("'")
    assert row == [header[0], "-1.5", "", "a-b", "a;'=A1"]
