"""Whichever process crashes, a job finishes once and with the same result."""

import re
import signal
from pathlib import Path

import pytest

from tests.support.deployment import MODES, deploy
from tests.support.processes import has_exited, wait_until
from tests.worker.jobs import (
    LONG_RUNNING_EXPERIMENT,
    SMALL_EXPERIMENT,
    assert_matches_local_result,
    build_calibrated_experiment,
    build_experiment,
    count_checkpoints,
    count_events,
    start_job,
)

LEASE_SECONDS = 2
RECOVERY_TIMEOUT_SECONDS = 5
MAX_CRASHES = 2


@pytest.fixture(scope="module", params=MODES)
def server(request):
    build_calibrated_experiment()
    variables = {"PYTHONPATH": str(Path(__file__).with_name("fault_injection"))}
    with deploy(
        request.param, 1, variables, lease_seconds=LEASE_SECONDS, max_crashes=MAX_CRASHES
    ) as server:
        yield server


def restart_supervisor(server):
    if server.has_broker:
        server.start_worker()
    else:
        server.start_api()


def test_a_job_that_makes_progress_resumes_however_often_its_worker_is_killed(server):
    job_id = server.submit(build_calibrated_experiment()[0])
    checkpoint_count = 1
    for kill_count in range(1, MAX_CRASHES + 1):
        wait_until(
            lambda checkpoint_count=checkpoint_count: (
                count_checkpoints(server, job_id) > checkpoint_count
            )
        )
        [child] = server.list_workers()
        child.kill()
        wait_until(lambda child=child: f"worker {child.pid} ended with code -9" in server.log)
        checkpoint_count = count_checkpoints(server, job_id)
        wait_until(
            lambda kill_count=kill_count: (
                count_events(server, job_id, "lease_expired") >= kill_count
            ),
            LEASE_SECONDS + RECOVERY_TIMEOUT_SECONDS,
        )
    assert_matches_local_result(server, job_id)
    assert server.get_metric("sbr_expired_leases_total") >= MAX_CRASHES


def test_a_job_that_always_crashes_its_worker_fails_without_affecting_others(server):
    crashing_id, healthy_id = (
        server.submit(build_experiment(seed=666)),
        server.submit(SMALL_EXPERIMENT),
    )
    job = server.wait(crashing_id)
    assert job["status"] == "failed"
    assert f"worker died {MAX_CRASHES} times in a row" in job["error"]
    assert server.wait(healthy_id)["status"] == "succeeded"


def test_a_job_resumes_after_every_sbr_process_is_killed(server):
    job_id = start_job(server)
    for process in {server.supervisor, server.api}:
        process.kill()
    if server.has_broker:
        server.start_worker()
    server.start_api()
    assert_matches_local_result(server, job_id)
    assert count_events(server, job_id, "lease_expired")


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_workers_release_their_leases_and_exit_with_their_parent(server, signal_number):
    job_id = start_job(server)
    descendants = server.supervisor.list_descendants()
    assert server.supervisor.send(signal_number) == (
        0 if signal_number == signal.SIGTERM else -signal_number
    )
    wait_until(lambda: all(map(has_exited, descendants)), RECOVERY_TIMEOUT_SECONDS)
    assert count_events(server, job_id, "handed_back") == 1
    restart_supervisor(server)
    assert_matches_local_result(server, job_id)
    assert not count_events(server, job_id, "lease_expired")


def test_an_unresponsive_worker_is_replaced(server):
    job_id = start_job(server)
    [suspended_child] = server.list_workers()
    suspended_child.suspend()
    assert_matches_local_result(server, job_id)
    assert has_exited(suspended_child)


def test_a_deleted_job_frees_its_worker(server):
    job_id = start_job(server, LONG_RUNNING_EXPERIMENT)
    server.client.delete(f"/v1/jobs/{job_id}").raise_for_status()
    assert wait_until(lambda: count_events(server, job_id, "abandoned")) == 1
    # Celery logs its own tracebacks for the processes that earlier tests killed.
    assert not re.findall(r'File ".*/sbr_(?:core|worker|service)/.*', server.log)
