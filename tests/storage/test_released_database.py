"""A server opens the database of sbr 0.1.0, on SQLite and on PostgreSQL."""

import copy
import json
from contextlib import contextmanager

import pytest

import sbr_core
from sbr_core.sweeps import format_parameters
from sbr_service.client import Client
from tests.storage.released_database import (
    JOB_IDS,
    RECORDING,
    RESPONSES,
    UNFINISHED_JOB_NAMES,
    assert_contains,
    copy_to_postgresql,
    get_released_body,
    restore_sqlite,
)
from tests.support.deployment import Deployment

BACKENDS = ["sqlite", "postgresql"]
IDEMPOTENT_REQUESTS = {request["key"]: request for request in RECORDING["idempotent_requests"]}


@contextmanager
def serve_released_database(request, directory, **settings):
    url = restore_sqlite(directory)
    if request.param == "postgresql":
        sqlite_url, url = url, request.getfixturevalue("postgres_server").create_url()
        copy_to_postgresql(sqlite_url, url)
    with Deployment(directory, database_url=url, **settings) as server:
        yield server


@pytest.fixture(scope="module", params=BACKENDS)
def server_without_workers(request, tmp_path_factory):
    with serve_released_database(request, tmp_path_factory.mktemp("sbr"), workers=0) as server:
        yield server


@pytest.fixture(scope="module", params=BACKENDS)
def server(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sbr")
    with serve_released_database(request, directory, lease_seconds=5) as server:
        yield server


def describe_game_cell(row):
    """Version 0.1.0 wrote a sweep's games as JSON. A table now names them in words."""
    if "game" not in row:
        return row
    [cells] = format_parameters([{"game": json.loads(row["game"])}])
    return row | cells


def test_every_response_contains_the_released_response(server_without_workers):
    for path, expected in RESPONSES.items():
        response = server_without_workers.client.get(path)
        assert response.status_code == expected["status"], (path, response.text)
        if response.is_success:
            # A result's `version` is that of the server that sends it.
            body = expected["body"]
            if path.endswith("/result"):
                body = {key: value for key, value in body.items() if key != "version"}
            if path.endswith("/table"):
                body = list(map(describe_game_cell, body))
            assert_contains(response.json(), body, path)


def test_the_client_and_the_dashboard_open_every_job(server_without_workers):
    with Client(server_without_workers.url) as client:
        for name, job_id in JOB_IDS.items():
            assert server_without_workers.client.get(f"/jobs/{job_id}").status_code == 200, name
            if get_released_body(name)["status"] == "succeeded":
                result, expected = client.result(job_id), get_released_body(name, "/result")
                for field in ["algorithm", "summary", "runs"]:
                    assert_contains(result.model_dump(mode="json")[field], expected[field], name)


@pytest.mark.parametrize("key", IDEMPOTENT_REQUESTS)
def test_an_idempotency_key_finds_its_submission_only_for_the_same_request(
    server_without_workers, key
):
    request = IDEMPOTENT_REQUESTS[key]

    def post(body):
        headers = {"Idempotency-Key": key}
        return server_without_workers.client.post(request["path"], json=body, headers=headers)

    assert post(request["body"]).raise_for_status().json()["id"] == request["id"]
    other_body = copy.deepcopy(request["body"])
    other_body.get("experiment", other_body)["seed"] = 99
    assert post(other_body).status_code == 409


@pytest.mark.parametrize("name", UNFINISHED_JOB_NAMES)
def test_an_unfinished_job_succeeds_with_the_result_of_its_parameters(server, name):
    job_id = JOB_IDS[name]
    job = server.wait(job_id)
    assert job["status"] == "succeeded", job["error"]
    result = server.get(job_id, "/result")
    expected = sbr_core.run(server.get(job_id, "/experiment") | {"algorithm": result["algorithm"]})
    assert result["runs"] == expected.model_dump(mode="json")["runs"]
    assert server.get(job_id, "/trajectory") == expected.trajectory.model_dump(mode="json")


def test_a_stored_game_runs_in_a_new_job(server):
    game = {"kind": "stored", "id": RECORDING["games"]["ragged"]}
    [run] = server.run({"game": game, "algorithm": {"name": "minimax"}})["runs"]
    [expected] = get_released_body("stored game", "/result")["runs"]
    assert run["values"][0] == pytest.approx(expected["values"][0], abs=1e-8)


def test_released_jobs_are_found_by_search(server_without_workers):
    jobs = [job for job in map(get_released_body, JOB_IDS) if job["name"] or job["tags"]]
    assert jobs
    with Client(server_without_workers.url) as client:
        for job in jobs:
            for text in filter(None, [job["name"], *job["tags"]]):
                assert job["id"] in {match.id for match in client.jobs(search=text.upper())}


def test_a_released_job_can_be_extended(server):
    with Client(server.url) as client:
        job = client.job(JOB_IDS["sbr constant"])
        extension = client.extend_job(job, 2 * job.steps)
        assert client.result(extension) == sbr_core.run(client.experiment(extension))
