import asyncio
import json
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.service.api.common import (
    GAME,
    JSON_HEADERS,
    SMALL_EXPERIMENT,
    WAIT_HEADERS,
    assert_problem,
    get_first_cause,
)
from tests.support.deployment import deploy
from tests.support.processes import TIMEOUT_SECONDS, wait_until


def iter_events(lines):
    """Yield the name and data of each server-sent event in `lines`."""
    for line in lines:
        if line.startswith("event: "):
            yield line.removeprefix("event: "), json.loads(next(lines).removeprefix("data: "))


def test_submitted_job_is_queued_with_a_location_header(server_without_workers):
    response = server_without_workers.client.post(
        "/v1/jobs", json=SMALL_EXPERIMENT | {"name": "<b>é</b>", "tags": ["a", "b"]}
    )
    job = response.json()
    assert response.status_code == 202
    assert response.headers["location"] == f"/v1/jobs/{job['id']}"
    expected = {"status": "queued", "progress": 0, "name": "<b>é</b>", "tags": ["a", "b"]}
    expected |= {"algorithm": "sbr", "game": "3x3 matrix", "runs": 3, "steps": 200}
    expected |= dict.fromkeys(["error", "started_at", "finished_at", "summary"])
    assert expected.items() <= job.items()

    polled = server_without_workers.client.get(
        response.headers["location"], headers={"Prefer": "wait=0.05"}
    )
    assert (polled.status_code, polled.json(), polled.headers["retry-after"]) == (200, job, "1")
    assert (
        "queued"
        in assert_problem(server_without_workers.client.get(f"/v1/jobs/{job['id']}/result"), 409)[
            "detail"
        ]
    )
    assert server_without_workers.get(job["id"], "/trajectory") == {
        "steps": [],
        "count": [],
        "metrics": {},
    }


def test_prefer_wait_returns_the_finished_job(server):
    response = server.client.post(
        "/v1/jobs", json=SMALL_EXPERIMENT, headers={"Prefer": "x=1, wait=999"}
    )
    job = response.json()
    assert (response.status_code, job["status"], job["progress"]) == (202, "succeeded", 1)
    assert "retry-after" not in response.headers
    assert job["summary"] == server.get(job["id"], "/result")["summary"]


@pytest.mark.parametrize("prefer", ["wait=-1", "wait=nan", "wait", "respond-async"])
def test_invalid_preference_is_ignored(server_without_workers, prefer):
    assert (
        server_without_workers.client.post(
            "/v1/jobs", json=SMALL_EXPERIMENT, headers={"Prefer": prefer}
        ).status_code
        == 202
    )


def test_long_polls_do_not_block_other_requests(server_without_workers):
    path = f"/v1/jobs/{server_without_workers.submit(SMALL_EXPERIMENT)}"

    async def start_long_poll():
        reader, writer = await asyncio.open_connection("127.0.0.1", server_without_workers.port)
        head = "Host: localhost\r\nPrefer: wait=60\r\nConnection: close"
        writer.write(f"GET {path} HTTP/1.1\r\n{head}\r\n\r\n".encode())
        return reader, writer

    async def run_scenario():
        waiters = [await start_long_poll() for _ in range(300)]
        assert server_without_workers.client.get(path).json()["status"] == "queued"
        server_without_workers.client.post(f"{path}/cancel")
        for reader, writer in waiters:
            assert b'"status":"cancelled"' in await reader.read()
            writer.close()

    asyncio.run(run_scenario())


def test_shutdown_completes_pending_long_polls():
    with deploy("embedded", workers=0) as server, ThreadPoolExecutor() as threads:
        url = f"{server.url}/v1/jobs"
        waiter = threads.submit(
            httpx.post, url, json=SMALL_EXPERIMENT, headers=WAIT_HEADERS, timeout=TIMEOUT_SECONDS
        )
        wait_until(lambda: "event=queued" in server.log)
        assert server.api.send(signal.SIGTERM) == 0
        assert (waiter.result().status_code, waiter.result().json()["status"]) == (202, "queued")
        assert "Traceback" not in server.log


def test_retries_with_one_idempotency_key_create_one_job(server_without_workers):
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    with ThreadPoolExecutor(8) as threads:
        posts = threads.map(
            lambda _: server_without_workers.client.post(
                "/v1/jobs", json=SMALL_EXPERIMENT, headers=headers
            ),
            range(8),
        )
        [(status, job_id)] = {(response.status_code, response.json()["id"]) for response in posts}
    assert status == 202

    reordered = json.dumps(SMALL_EXPERIMENT, sort_keys=True, indent=2)
    repeat = server_without_workers.client.post(
        "/v1/jobs", content=reordered, headers=headers | JSON_HEADERS
    )
    assert repeat.json()["id"] == job_id
    assert_problem(
        server_without_workers.client.post(
            "/v1/jobs", json=SMALL_EXPERIMENT | {"seed": 1}, headers=headers
        ),
        409,
    )


def test_retry_may_spell_out_a_default(server_without_workers):
    def submit(route, body):
        return server_without_workers.client.post(f"/v1/{route}", json=body, headers=headers)

    headers = {"Idempotency-Key": str(uuid.uuid4())}
    explicit = SMALL_EXPERIMENT | {"checkpoint_spacing": "linear"}
    assert submit("jobs", SMALL_EXPERIMENT).json()["id"] == submit("jobs", explicit).json()["id"]

    grid = {"seed": [1, 2], "runs": [1, 2]}
    sweep_id = submit("sweeps", {"experiment": SMALL_EXPERIMENT, "grid": grid}).json()["id"]
    assert submit("sweeps", {"experiment": explicit, "grid": grid}).json()["id"] == sweep_id
    for experiment in SMALL_EXPERIMENT, explicit:
        reordered = {"grid": dict(reversed(grid.items())), "experiment": experiment}
        assert submit("sweeps", reordered).json()["id"] == sweep_id
    for change in {"grid": grid | {"seed": [2, 1]}}, {"experiment": explicit | {"name": "a"}}:
        assert_problem(submit("sweeps", {"experiment": explicit, "grid": grid} | change), 409)


def test_jobs_are_listed_newest_first_by_tag_and_status(server_without_workers):
    tag = f"50%_{uuid.uuid4()}'"
    ids = [server_without_workers.submit(SMALL_EXPERIMENT | {"tags": [tag]}) for _ in range(5)][
        ::-1
    ]
    server_without_workers.client.post(f"/v1/jobs/{ids[1]}/cancel")

    def list_job_ids(**query):
        page = server_without_workers.client.get("/v1/jobs", params={"tag": tag} | query).json()
        return [job["id"] for job in page["items"]], page["next_cursor"]

    first_page, cursor = list_job_ids(limit=3)
    assert first_page == ids[:3]
    assert list_job_ids(limit=3, cursor=cursor) == (ids[3:], None)
    assert list_job_ids(status="cancelled") == ([ids[1]], None)
    assert list_job_ids(tag="\0") == ([], None)


@pytest.mark.parametrize("query", ["limit=0", "limit=1001", "status=done", "cursor=x"])
def test_invalid_query_parameter_is_named(server_without_workers, query):
    assert (
        get_first_cause(server_without_workers.client.get(f"/v1/jobs?{query}"))[0]
        == "/" + query.split("=")[0]
    )


def test_running_job_streams_progress_and_keeps_its_checkpoints_when_cancelled(server):
    long_running = {"name": "sbr", "steps": 1e11}
    job_id = server.submit({"game": GAME, "algorithm": long_running, "checkpoint_spacing": "log"})
    path = f"/v1/jobs/{job_id}"
    try:
        with server.client.stream("GET", f"{path}/events") as stream:
            assert stream.headers["content-type"].startswith("text/event-stream")
            updates = iter_events(stream.iter_lines())
            name, job = next(update for update in updates if update[1]["progress"] > 0)
            assert (name, job["status"]) == ("progress", "running")
            initial_steps = wait_until(lambda: server.get(job_id, "/trajectory")["steps"])
            assert server.client.post(f"{path}/cancel").json()["status"] == "cancelled"
            *_, (name, job) = updates
    finally:
        server.client.post(f"{path}/cancel")
    assert (name, job["status"]) == ("end", "cancelled")
    assert server.get(job_id, "/trajectory")["steps"][: len(initial_steps)] == initial_steps
    assert_problem(server.client.get(f"{path}/result"), 409)


def test_deleted_job_is_a_404_on_every_route(server):
    job_id = server.wait(server.submit(SMALL_EXPERIMENT))["id"]
    path = f"/v1/jobs/{job_id}"
    assert server.client.post(f"{path}/cancel").json()["status"] == "succeeded"
    assert server.client.delete(path).status_code == 204
    parts = ["experiment", "result", "trajectory", "samples", "labels", "events", "plot.png"]
    for route in [path, *(f"{path}/{part}" for part in parts), "/v1/jobs/%00"]:
        assert (
            assert_problem(server.client.get(route), 404)["detail"]
            == "there is no job with this id"
        )
    assert_problem(server.client.post(f"{path}/cancel"), 404)
    assert_problem(server.client.delete(path), 404)
