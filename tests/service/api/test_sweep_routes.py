import uuid

import sbr_core
from sbr_core.sweeps import table, table_csv
from tests.service.api.common import (
    GAME,
    SMALL_EXPERIMENT,
    WAIT_HEADERS,
    assert_problem,
    get_first_cause,
    to_json_data,
)

SWEEP = {
    "experiment": SMALL_EXPERIMENT | {"name": "=name"},
    "grid": {"algorithm.name": ["sbr", "dsbr"], "algorithm.temperature": [0.1, 0.2]},
}


def test_sweep_table_equals_local_table(server):
    response = server.client.post("/v1/sweeps", json=SWEEP, headers=WAIT_HEADERS)
    sweep, local_result, path = (
        response.json(),
        sbr_core.run_sweep(SWEEP),
        response.headers["location"],
    )
    assert (response.status_code, sweep["status"], sweep["progress"]) == (202, "succeeded", 1)
    for job, point in zip(sweep["jobs"], to_json_data(local_result)["jobs"], strict=True):
        assert point.items() <= job.items()
    assert server.client.get(path).json() == sweep
    assert server.client.get(f"{path}/table").json() == table(local_result.jobs)
    assert server.client.get(f"{path}/table?format=csv").text == table_csv(local_result.jobs)

    last_experiment = server.get(sweep["jobs"][-1]["id"], "/experiment")
    assert last_experiment["algorithm"] == {"name": "dsbr", "steps": 200, "temperature": 0.2}


def test_one_invalid_point_stores_nothing(server_without_workers):
    before = [server_without_workers.client.get(path).json() for path in ("/v1/jobs", "/v1/sweeps")]
    stored = {
        "kind": "stored",
        "id": server_without_workers.client.post("/v1/games", json=GAME).json()["id"],
    }
    grid = {"game": [stored, {"kind": "stored", "id": "none"}]}
    assert (
        get_first_cause(server_without_workers.client.post("/v1/sweeps", json={"grid": grid}))[0]
        == "/grid/game/1/id"
    )
    assert [
        server_without_workers.client.get(path).json() for path in ("/v1/jobs", "/v1/sweeps")
    ] == before


def test_large_sweep_is_listed_retried_cancelled_and_deleted_as_a_unit(server_without_workers):
    request = {
        "experiment": SMALL_EXPERIMENT | {"name": "seeds"},
        "grid": {"seed": list(range(150))},
    }
    key = {"Idempotency-Key": str(uuid.uuid4())}
    sweep = server_without_workers.client.post("/v1/sweeps", json=request, headers=key).json()
    path = f"/v1/sweeps/{sweep['id']}"
    assert [job["parameters"]["seed"] for job in sweep["jobs"]] == list(range(150))
    assert (
        server_without_workers.client.post("/v1/sweeps", json=request, headers=key).json() == sweep
    )
    assert_problem(server_without_workers.client.post("/v1/sweeps", json=SWEEP, headers=key), 409)
    assert server_without_workers.client.get(path, headers={"Prefer": "wait=0.05"}).headers[
        "retry-after"
    ]

    [listed] = server_without_workers.client.get("/v1/sweeps?limit=1").json()["items"]
    assert (listed["id"], listed["name"], listed["status"]) == (sweep["id"], "seeds", "queued")
    cancelled = server_without_workers.client.post(f"{path}/cancel").json()
    assert (cancelled["status"], cancelled["counts"]) == ("cancelled", {"cancelled": 150})

    assert server_without_workers.client.delete(path).status_code == 204
    for deleted_path in path, f"{path}/table", f"/v1/jobs/{sweep['jobs'][0]['id']}":
        assert_problem(server_without_workers.client.get(deleted_path), 404)
