"""No job is lost while Redis, the database or a whole host is unavailable."""

import resource
import sys
import threading
import time
from contextlib import closing

import psutil
import pytest
import redis

from sbr_worker.notifications.broker import QUEUE_NAME, BrokerNotifier
from sbr_worker.settings import Settings
from tests.support.deployment import deploy
from tests.support.processes import wait_until
from tests.worker.jobs import (
    LONG_RUNNING_EXPERIMENT,
    SMALL_EXPERIMENT,
    assert_matches_local_result,
    build_calibrated_experiment,
    count_events,
    start_job,
)

LEASE_SECONDS = 3


@pytest.fixture(scope="module")
def deployment():
    build_calibrated_experiment()
    with deploy("celery", lease_seconds=LEASE_SECONDS) as server:
        yield server


@pytest.fixture
def server(deployment):
    """The shared deployment. After each test's outage, its log must hold no password."""
    yield deployment
    assert deployment.postgres.password not in deployment.log
    assert deployment.redis.password not in deployment.log


def assert_reports_outage(server):
    for response in [
        server.client.post("/v1/jobs", json=SMALL_EXPERIMENT),
        server.client.get("/readyz"),
    ]:
        assert response.status_code == 503
        assert "Retry-After" in response.headers
    assert server.client.get("/healthz").is_success


def assert_runs_a_job(server):
    response = server.client.post("/v1/jobs", json=SMALL_EXPERIMENT)
    assert response.status_code == 202
    assert server.wait(response.json()["id"])["status"] == "succeeded"


def assert_celery_delivers(server):
    """Workers also poll the database, so a finished job alone would not show this."""
    with redis.Redis.from_url(server.settings["broker_url"]) as client:

        def count_calls(command):
            return client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)

        push_count, publish_count = count_calls("lpush"), count_calls("publish")
        assert_runs_a_job(server)
        wait_until(lambda: count_calls("lpush") > push_count and client.llen(QUEUE_NAME) == 0)
        wait_until(lambda: count_calls("publish") > publish_count and client.pubsub_channels())


def test_jobs_are_accepted_and_run_while_redis_is_down(server):
    job_id = start_job(server)
    server.redis.stop()
    try:
        assert_runs_a_job(server)
        assert server.client.get("/readyz").is_success
        wait_until(lambda: "broker unavailable" in server.log)
    finally:
        server.redis.start()
    assert_matches_local_result(server, job_id)
    assert_celery_delivers(server)


def test_a_worker_consumes_again_when_redis_dies_as_a_task_starts(server):
    """A worker that acknowledged the task to a dead Redis could stop consuming for good."""
    for delay_seconds in [0, 0.01, 0.2]:
        job_id = server.submit(LONG_RUNNING_EXPERIMENT)
        time.sleep(delay_seconds)
        server.redis.stop()
        server.client.post(f"/v1/jobs/{job_id}/cancel").raise_for_status()
        assert_runs_a_job(server)
        server.redis.start()
        assert_celery_delivers(server)


def test_a_killed_worker_process_is_replaced_while_redis_is_down(server):
    job_id = start_job(server)
    server.redis.stop()
    try:
        assert_runs_a_job(server)
        [child] = server.list_workers()
        child.kill()
        assert_matches_local_result(server, job_id)
        assert_runs_a_job(server)
    finally:
        server.redis.start()
    assert_celery_delivers(server)


def test_jobs_are_accepted_and_run_while_redis_is_suspended(server):
    with server.redis.process.suspend():
        assert_runs_a_job(server)
        assert_runs_a_job(server)


def test_a_job_resumes_after_a_postgresql_outage_longer_than_its_lease(server):
    job_id = start_job(server)
    server.postgres.process.kill()
    try:
        assert_reports_outage(server)
        assert "database unavailable" in server.log
        time.sleep(LEASE_SECONDS)
    finally:
        server.postgres.start()
    assert_matches_local_result(server, job_id)
    assert not count_events(server, job_id, "lease_expired")
    assert_runs_a_job(server)


def test_readiness_fails_promptly_while_postgresql_is_frozen(server):
    job_id = start_job(server)
    with server.postgres.process.suspend():
        assert server.client.get("/readyz", timeout=20).status_code == 503
    assert_matches_local_result(server, job_id)


def test_a_job_continues_while_the_api_is_down(server):
    job_id = start_job(server)
    server.api.kill()
    wait_until(lambda: count_events(server, job_id, "succeeded"))
    server.start_api()
    assert_matches_local_result(server, job_id)


def test_a_host_that_resumes_after_losing_its_lease_writes_nothing(server):
    job_id = start_job(server)
    first_worker = server.worker
    with first_worker.suspend():
        server.start_worker()
        assert_matches_local_result(server, job_id)
    wait_until(lambda: f"job={job_id} event=abandoned" in first_worker.log)
    assert_matches_local_result(server, job_id)


def test_notifications_are_not_sent_from_the_calling_thread(server, caplog):
    """An unresponsive Redis therefore cannot block a request."""
    settings = Settings(broker_url=server.settings["broker_url"])
    with server.redis.process.suspend(), closing(BrokerNotifier(settings)) as notifier:
        notifier.notify_workers(1)
        wait_until(lambda: "broker unavailable" in caplog.text)
    assert threading.get_ident() not in {record.thread for record in caplog.records}


@pytest.mark.skipif(sys.platform != "linux", reason="sets a limit on another process")
def test_a_full_disk_is_a_503_until_space_is_available():
    with deploy("embedded", lease_seconds=LEASE_SECONDS) as server:
        job_id = start_job(server)
        processes = [psutil.Process(server.api.pid), *server.list_workers()]

        def set_file_size_limit(size):
            for process in processes:
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        set_file_size_limit(0)
        assert_reports_outage(server)
        assert server.get(job_id)["status"] == "running"
        time.sleep(LEASE_SECONDS + 1)
        set_file_size_limit(resource.RLIM_INFINITY)
        assert_matches_local_result(server, job_id)
        assert not count_events(server, job_id, "lease_expired")
        assert len(server.client.get("/v1/jobs").json()["items"]) == 1
