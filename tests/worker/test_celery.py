"""The standard `celery -A sbr_worker worker` command, and the events that monitors read."""

import signal
import threading
from pathlib import Path

import pytest
from celery import Celery

from sbr_worker.notifications.broker import TASK_NAME, build_celery_settings
from sbr_worker.settings import Settings
from tests.support.deployment import Deployment
from tests.support.processes import has_exited, wait_until
from tests.worker.jobs import (
    LONG_RUNNING_EXPERIMENT,
    SMALL_EXPERIMENT,
    count_events,
    start_job,
)

PROCESS_COUNT = 2
CELERY_WORKER = "celery", "-A", "sbr_worker", "worker"


@pytest.fixture(scope="module")
def api(tmp_path_factory, redis_server, postgres_server):
    urls = {"broker_url": redis_server.create_url(), "database_url": postgres_server.create_url()}
    with Deployment(tmp_path_factory.mktemp("celery"), workers=0, **urls) as server:
        yield server


@pytest.fixture
def server(api):
    api.variables, api.worker_count = {"PGAPPNAME": "celery worker"}, PROCESS_COUNT
    api.worker = api.start_module(*CELERY_WORKER, "--concurrency", PROCESS_COUNT)
    api.wait_for_workers()
    yield api
    assert api.worker.send(signal.SIGTERM) == 0
    assert "Traceback" not in api.worker.log


def test_a_monitor_sees_the_worker_and_which_task_ran_a_job(server, postgres_server):
    app = Celery(set_as_current=False)
    app.conf.update(build_celery_settings(Settings(broker_url=server.settings["broker_url"])))
    state = app.events.State()
    with app.connection_for_read() as connection:
        receiver = app.events.Receiver(connection, handlers={"*": state.event})
        thread = threading.Thread(target=receiver.capture, kwargs={"wakeup": False})
        thread.start()
        try:
            wait_until(lambda: list(state.alive_workers()))
            job_id = server.wait(server.submit(SMALL_EXPERIMENT))["id"]
            [task] = wait_until(
                lambda: [task for task in list(state.tasks.values()) if job_id in str(task.result)]
            )
        finally:
            receiver.should_stop = True
            thread.join()
    assert (task.name, task.state) == (TASK_NAME, "SUCCESS")
    [(connection_count,)] = postgres_server.execute(
        "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'celery worker'"
    )
    assert 0 < connection_count <= 2 * PROCESS_COUNT + 1


def test_sigterm_to_the_whole_process_group_releases_the_lease(server):
    """systemd stops a service this way."""
    job_id = start_job(server, LONG_RUNNING_EXPERIMENT)
    children = server.list_workers()
    for child in children:
        child.terminate()
    assert server.worker.send(signal.SIGTERM) == 0
    wait_until(lambda: all(map(has_exited, children)))
    assert count_events(server, job_id, "handed_back")
    assert server.get_metric("sbr_running_shards") == 0
    server.client.delete(f"/v1/jobs/{job_id}").raise_for_status()


def test_another_pool_is_rejected(api):
    process = api.start_module(*CELERY_WORKER, "--pool", "threads")
    assert wait_until(lambda: process.exit_code)
    assert "need Celery's prefork pool" in process.log


def test_a_pool_process_that_dies_during_start_up_is_replaced(api):
    api.variables = {"PYTHONPATH": str(Path(__file__).with_name("fault_injection"))}
    api.worker_count = PROCESS_COUNT
    options = "--concurrency", PROCESS_COUNT, "--include", "kill_child_when_ready"
    api.worker = api.start_module(*CELERY_WORKER, *options)
    api.worker.wait_for(lambda: "SIGKILL" in api.worker.log)
    api.wait_for_workers()
    assert api.run(SMALL_EXPERIMENT)["runs"]
    assert api.worker.send(signal.SIGTERM) == 0
    assert "Unrecoverable" not in api.worker.log
