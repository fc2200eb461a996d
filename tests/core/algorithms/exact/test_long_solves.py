import pytest

from sbr_core import Experiment, Limits
from sbr_core.execution.plan import build_plan
from sbr_core.execution.shard import Shard
from sbr_core.schema.parsing import parse

MINIMAX, QRE = {"name": "minimax"}, {"name": "qre", "temperature": 0.01}


@pytest.mark.parametrize(
    ("name", "params", "algorithm"),
    [
        ("random_matrix", {"rows": 400}, MINIMAX),
        ("random_matrix", {"rows": 150}, QRE),
        ("garnet", {"states": 2, "actions": 170}, MINIMAX),
        ("pursuit_evasion", {"discount": 0.999}, MINIMAX),
        ("garnet", {}, MINIMAX | {"method": "value_iteration"}),
        ("pursuit_evasion", {}, QRE),
    ],
)
def test_a_solve_reports_progress_and_resumes_bit_for_bit(name, params, algorithm):
    game = {"kind": "catalog", "name": name, "params": params}
    plan = build_plan(parse(Experiment, {"game": game, "algorithm": algorithm}), Limits())
    uninterrupted, resumed, progress = Shard(plan, range(1)), Shard(plan, range(1)), []
    while not uninterrupted.finished:
        uninterrupted.advance(60)
    while not resumed.finished:
        resumed.advance(0)
        progress.append(resumed.progress)
        resumed = Shard(plan, range(1), resumed.save())

    assert progress == sorted(progress)
    assert 0 < progress[0] < progress[-2] < progress[-1] == 1
    expected, actual = uninterrupted.get_result(), resumed.get_result()
    assert expected.steps == actual.steps
    for expected_array, actual_array in zip(
        expected.policies + expected.values, actual.policies + actual.values, strict=True
    ):
        assert expected_array.tobytes() == actual_array.tobytes()
