"""`extend_run`, checked against a new run with the larger budget."""

import pytest

import sbr_core
from sbr_core.algorithms.registry import ALGORITHMS
from sbr_core.execution import extension
from sbr_core.execution.shard import Shard
from tests.reference.shards import SAMPLED_EXPERIMENT, with_steps

GARNET = {"kind": "catalog", "name": "garnet", "params": {"states": 3}}
CASES = [
    *({"name": name} for name in ["sbr", "bandit_mirror", "dsbr", "omwu", "fictitious_play"]),
    *({"name": name} for name in ["vi_sbr", "independent_q", "wolf_phc", "minimax_q", "vpg"]),
    {"name": "vi_sbr", "inner_steps": 100},
    {"name": "vi_sbr", "outer_steps": 10},
]
MATRIX_ONLY = {"sbr", "dsbr", "omwu", "fictitious_play"}


@pytest.fixture
def start_steps(monkeypatch):
    """Records the step at which each shard starts."""
    steps, initialize = [], Shard.__init__

    def record(shard, *arguments):
        initialize(shard, *arguments)
        steps.append(shard.step)

    monkeypatch.setattr(Shard, "__init__", record)
    return steps


@pytest.mark.parametrize("algorithm", CASES, ids=str)
def test_an_extension_equals_the_run_with_the_larger_budget(algorithm):
    game = SAMPLED_EXPERIMENT["game"] if algorithm["name"] in MATRIX_ONLY else GARNET
    sample_count = 50 * ALGORITHMS[algorithm["name"]].records_samples
    experiment = {"game": game, "algorithm": algorithm, "runs": 2, "checkpoints": 10}
    experiment["record_samples"] = sample_count
    result = sbr_core.run(with_steps(experiment, 1000))
    for steps in [3000, 3700]:
        result = sbr_core.extend_run(result, steps)
        assert result == sbr_core.run(with_steps(experiment, steps))
        assert result.experiment.algorithm.steps == steps


@pytest.mark.parametrize(
    ("fields", "expected_start_step"),
    [
        ({}, 2000),
        ({"record_samples": 100}, 2000),
        ({"record_samples": 3000}, 0),
        ({"checkpoint_spacing": "log"}, 0),
        ({"target_gap": 1e-12}, 2000),
        ({"target_gap": 0.2}, 0),
    ],
)
def test_a_saved_result_continues_where_that_is_exact(
    fields, expected_start_step, start_steps, tmp_path
):
    experiment = SAMPLED_EXPERIMENT | fields
    sbr_core.run(experiment).save(tmp_path / "result.sbr")
    result = sbr_core.extend_run(sbr_core.load_result(tmp_path / "result.sbr"), 4e3)
    assert start_steps == [0, expected_start_step]
    assert result == sbr_core.run(with_steps(experiment, 4000))


def test_a_long_job_continues_with_its_nearest_checkpoints(start_steps, monkeypatch):
    monkeypatch.setattr(extension, "MAX_REPEATED_COST", 0)
    experiment = SAMPLED_EXPERIMENT | {"checkpoints": 4}
    result = sbr_core.extend_run(sbr_core.run(experiment), 2400)
    assert start_steps == [0, 2000]
    assert result.trajectory.steps == [0, 500, 1000, 2000, 2400]
    expected = sbr_core.run(with_steps(experiment, 2400) | {"checkpoints": 24})
    assert result.runs == expected.runs
    assert len(result.to_dataframe().merge(expected.to_dataframe())) == len(result.to_dataframe())
    result.get_output().final_states.clear()
    assert sbr_core.extend_run(result, 2500).runs == sbr_core.run(with_steps(experiment, 2500)).runs


@pytest.mark.parametrize("steps", [2000, 10, 2500.5, "more", 10**13])
def test_the_total_must_be_a_larger_count(steps):
    with pytest.raises(sbr_core.InvalidInput, match="/steps"):
        sbr_core.extend_run(sbr_core.run(SAMPLED_EXPERIMENT), steps)


def test_a_solver_cannot_be_extended():
    result = sbr_core.run(SAMPLED_EXPERIMENT | {"algorithm": {"name": "minimax"}})
    with pytest.raises(sbr_core.InvalidInput, match="minimax has no steps"):
        sbr_core.extend_run(result, 10**6)
