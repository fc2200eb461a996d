"""With one worker, no job can starve the others."""

import pytest

import sbr_core
from tests.support.deployment import MODES, deploy
from tests.support.processes import wait_until
from tests.worker.jobs import (
    LONG_RUNNING_EXPERIMENT,
    SMALL_EXPERIMENT,
    build_experiment,
    build_new_job,
    count_checkpoints,
    count_events,
    start_job,
)

MAX_SCHEDULING_DELAY_SECONDS = 10


def build_value_iteration(discount):
    """Return a solve on two alternating states, whose error shrinks by `discount` per pass."""
    tables = {"rewards": [[[1]], [[0]]], "transitions": [[[[0, 1]]], [[[1, 0]]]]}
    return {
        "game": {"kind": "stochastic", "discount": discount, **tables},
        "algorithm": {"name": "minimax", "method": "value_iteration"},
    }


@pytest.fixture(scope="module", params=MODES)
def server(request):
    with deploy(request.param) as server:
        server.run(SMALL_EXPERIMENT)
        server.run(build_value_iteration(0.1))
        yield server


def assert_small_job_succeeds(server):
    job_id = server.submit(SMALL_EXPERIMENT)
    wait_until(lambda: server.get(job_id)["status"] == "succeeded", MAX_SCHEDULING_DELAY_SECONDS)


def cancel_job(server, job_id):
    job = server.client.post(f"/v1/jobs/{job_id}/cancel").json()
    assert job["status"] == "cancelled"
    wait_until(lambda: count_events(server, job_id, "abandoned"))


def wait_for_steps(server):
    """Wait until the step counter has grown by more than a small job's steps."""
    threshold = server.get_metric("sbr_steps_total") + 2 * SMALL_EXPERIMENT["algorithm"]["steps"]
    wait_until(lambda: server.get_metric("sbr_steps_total") > threshold)


@pytest.mark.parametrize(
    "experiment",
    [LONG_RUNNING_EXPERIMENT, build_value_iteration(0.99999)],
    ids=["learner", "solver"],
)
def test_a_long_job_yields_and_can_be_cancelled(server, experiment):
    job_id = server.submit(experiment)
    wait_for_steps(server)
    assert_small_job_succeeds(server)
    wait_for_steps(server)
    cancel_job(server, job_id)


def test_cancelling_keeps_the_checkpoints_and_the_progress(server):
    job_id = start_job(server, LONG_RUNNING_EXPERIMENT)
    checkpoint_count = count_checkpoints(server, job_id)
    cancel_job(server, job_id)
    assert count_checkpoints(server, job_id) >= checkpoint_count
    assert 0 < server.get(job_id)["progress"] < 1


def test_a_sweep_is_scheduled_as_one_submission(server):
    sweep = {"experiment": build_experiment(10**10), "grid": {"seed": list(range(1000))}}
    sweep_id = server.client.post("/v1/sweeps", json=sweep).raise_for_status().json()["id"]
    assert_small_job_succeeds(server)
    assert server.client.post(f"/v1/sweeps/{sweep_id}/cancel").json()["status"] == "cancelled"


def test_a_job_of_many_shards_matches_a_local_run(server):
    experiment = build_experiment(100_000, runs=70)
    job_id = server.submit(experiment)
    job, expected = server.wait(job_id), sbr_core.run(experiment)
    assert len(build_new_job(experiment).plan.split_into_shards()) > 1
    assert job["summary"] == expected.model_dump(mode="json")["summary"]
    assert server.get(job_id, "/result")["runs"] == expected.model_dump(mode="json")["runs"]
    assert server.get(job_id, "/trajectory") == expected.trajectory.model_dump(mode="json")
