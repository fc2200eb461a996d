"""`target_gap`, checked against the curves of the same runs without a target."""

import numpy as np
import pytest

import sbr_core
from sbr_core.execution.result import assemble_result
from sbr_core.trajectory import aggregate_segments
from tests.reference.shards import SAMPLED_EXPERIMENT, plan_experiment, run_with_resumption

EXPERIMENT = SAMPLED_EXPERIMENT | {"runs": 19, "checkpoints": 10, "record_samples": 2000}


@pytest.fixture(scope="module")
def complete():
    return sbr_core.run(EXPERIMENT)


@pytest.fixture(scope="module")
def target_gap(complete):
    """A target that about half of the runs reach."""
    curves = complete.to_dataframe().query("metric == 'nash_gap'")
    return float(curves.groupby("run").value.min().median())


def test_each_run_stops_at_its_first_checkpoint_at_the_target(complete, target_gap):
    result = sbr_core.run(EXPERIMENT | {"target_gap": target_gap})
    for index, run in enumerate(result.runs):
        expected = complete.get_trajectory(index)
        gaps = expected.metrics["nash_gap"].mean
        converged = bool((gaps <= target_gap).any())
        last = int(np.argmax(gaps <= target_gap)) if converged else len(gaps) - 1
        assert (run.steps, run.converged) == (expected.steps[last], converged)
        assert run.metrics["nash_gap"] == gaps[last]
        np.testing.assert_equal(run.policies, expected.policies[last])
        assert run.values[0] == pytest.approx(
            run.policies[0] @ np.array(EXPERIMENT["game"]["payoffs"]) @ run.policies[1]
        )
        assert result.get_trajectory(index).steps == expected.steps[: last + 1]
        assert result.samples[index].actions == complete.samples[index].actions[: run.steps]
    run_steps = np.array([run.steps for run in result.runs])
    assert len(set(run_steps)) > 2
    assert result.trajectory.count == [sum(run_steps >= step) for step in result.trajectory.steps]
    assert result.summary["converged"] is False
    assert result.to_dataframe().groupby("run").step.max().tolist() == run_steps.tolist()


def test_stopping_is_independent_of_shards_and_resumption(target_gap):
    experiment = EXPERIMENT | {"target_gap": target_gap}
    plan, expected = plan_experiment(experiment), sbr_core.run(experiment)
    output = run_with_resumption(plan, [range(1), range(1, 3), range(3, 19)])
    result = assemble_result(plan, output.shard_results)
    assert (result.runs, result.steps) == (expected.runs, expected.steps)
    assert aggregate_segments(output.segments) == expected.trajectory
    assert sbr_core.Result.from_output(output) == expected


def test_a_job_ends_once_every_run_has_stopped():
    algorithm = EXPERIMENT["algorithm"] | {"steps": 10**12}
    result = sbr_core.run(EXPERIMENT | {"algorithm": algorithm, "target_gap": 100})
    assert (result.steps, result.summary["converged"]) == (0, True)
    assert result.samples[0].states == []


def test_a_solver_reports_whether_it_met_the_target():
    experiment = {"game": EXPERIMENT["game"], "algorithm": {"name": "qre", "temperature": 1}}
    for target_gap, expected in [(100, True), (1e-9, False)]:
        assert sbr_core.run(experiment | {"target_gap": target_gap}).runs[0].converged is expected


@pytest.mark.parametrize("target_gap", [-1, float("nan"), "low", True])
def test_an_invalid_target_is_rejected(target_gap):
    with pytest.raises(sbr_core.InvalidInput, match="/target_gap"):
        sbr_core.run(EXPERIMENT | {"target_gap": target_gap})
