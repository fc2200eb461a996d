"""Streamed results, curves and samples, checked against the models in memory."""

import io
import json

import numpy as np
import pytest

import sbr_core
from sbr_core.algorithms import process
from sbr_core.execution import streams
from sbr_core.execution.samples import Samples, stream_samples_json
from sbr_core.execution.shard import Shard
from sbr_core.trajectory import AllRunCurves
from tests.reference.sampled import build_random_stochastic
from tests.reference.shards import SAMPLED_EXPERIMENT, plan_experiment, run_with_resumption

EXPERIMENT = SAMPLED_EXPERIMENT | {"runs": 7, "checkpoints": 10, "target_gap": 0.1}


@pytest.fixture(scope="module")
def output():
    plan = plan_experiment(EXPERIMENT | {"record_samples": 500})
    return run_with_resumption(plan, [range(2), range(2, 7)])


@pytest.fixture(scope="module")
def result(output):
    return sbr_core.Result.from_output(output)


@pytest.fixture(autouse=True)
def _use_small_pieces(monkeypatch):
    monkeypatch.setattr(streams, "ROWS_PER_PIECE", 12)
    monkeypatch.setattr(streams, "BYTES_PER_PIECE", 16)


def load_npz(pieces):
    return np.load(io.BytesIO(b"".join(pieces)))


@pytest.mark.parametrize(("offset", "limit"), [(0, None), (1, 3), (2, 99), (0, 2), (7, 1), (3, 0)])
def test_a_page_has_its_runs_and_the_whole_summary(output, result, offset, limit):
    shards, page = output.shard_results, slice(offset, None if limit is None else offset + limit)
    body = b"".join(streams.stream_result_json(output.plan, shards, iter(shards), offset, limit))
    expected = result.model_dump(mode="json")
    assert json.loads(body) == expected | {"runs": expected["runs"][page]}
    arrays = load_npz(streams.stream_result_npz(output.plan, iter(shards), offset, limit))
    assert arrays["run"].tolist() == list(range(7))[page]
    for row, run in enumerate(result.runs[page]):
        assert arrays["policy_2"][row].tolist() == run.policies[1].tolist()
        assert (arrays["steps"][row], arrays["converged"][row]) == (run.steps, run.converged)
        assert arrays["nash_gap"][row] == run.metrics["nash_gap"]


def test_arrays_pad_missing_actions_with_nan():
    game = build_random_stochastic([(2, 3), (3, 1)])
    result = sbr_core.run({"game": game, "algorithm": {"name": "minimax"}})
    output = result.get_output()
    [policy] = load_npz(streams.stream_result_npz(output.plan, output.shard_results))["policy_1"]
    first, second = result.runs[0].policies[0]
    np.testing.assert_array_equal(policy, [[*first, np.nan], second])


def test_curves_end_where_each_run_stopped(output, result):
    body = b"".join(streams.stream_curves_json(iter(output.segments)))
    arrays = load_npz(streams.stream_curves_npz(result.trajectory.steps, iter(output.segments)))
    runs = AllRunCurves.model_validate_json(body).runs
    assert [run.run for run in runs] == arrays["run"].tolist() == list(range(7))
    assert len({len(run.steps) for run in runs}) > 1
    for run, row in zip(runs, arrays["nash_gap"], strict=True):
        expected = result.get_trajectory(run.run)
        gaps = expected.metrics["nash_gap"].mean.tolist()
        assert run.steps == expected.steps
        assert run.metrics["nash_gap"].tolist() == row[~np.isnan(row)].tolist() == gaps
    assert json.loads(b"".join(streams.stream_curves_json([]))) == {"runs": []}


def test_streamed_samples_equal_the_model(output, result):
    chunks = output.get_sample_chunks(2)
    assert len(chunks) > 1
    body = b"".join(stream_samples_json(output.shard_results[1], 3, lambda: chunks))
    assert Samples.model_validate_json(body) == result.samples[3]


def test_samples_are_handed_over_once_in_bounded_chunks(monkeypatch):
    experiment = SAMPLED_EXPERIMENT | {"record_samples": 1500}
    expected = sbr_core.run(experiment).samples[4].actions
    monkeypatch.setattr(process, "MAX_BUFFERED_SAMPLES", 500)
    shard, actions = Shard(plan_experiment(experiment), range(5)), []
    max_state_bytes = len(Shard(plan_experiment(SAMPLED_EXPERIMENT), range(5)).save()) + 100
    while not shard.finished:
        shard.advance(10)
        for chunk in shard.take_samples():
            assert chunk.first_step == len(actions)
            assert chunk.columns["states"].size <= 1000
            actions += chunk.columns["actions"][4].tolist()
        assert len(shard.save()) < max_state_bytes
    assert actions == expected
    assert shard.get_result().samples == {}
