"""Experiments and assertions that the API's tests share."""

import json

GAME = {"kind": "matrix", "payoffs": [[3, -1, 0], [-2, 1, 0.5], [0, 2, -1]]}
SMALL_EXPERIMENT = {
    "game": GAME,
    "algorithm": {"name": "sbr", "steps": 200},
    "runs": 3,
    "checkpoints": 4,
}
WAIT_HEADERS = {"Prefer": "wait=60"}
JSON_HEADERS = {"Content-Type": "application/json"}
API_KEY = "first-secret-key"


def to_json_data(model):
    return json.loads(model.model_dump_json())


def assert_problem(response, status):
    """Assert that `response` is a problem document with `status`, and return the document."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert len(response.content) < 20_000
    document = response.json()
    assert document["status"] == status
    assert document["title"]
    assert document["detail"]
    return document


def get_first_cause(response):
    """Return the first cause in the 422 `response`, as `(pointer, detail)`."""
    cause = assert_problem(response, 422)["errors"][0]
    return cause["pointer"], cause["detail"]


def list_child_processes(server):
    """Return the pool processes and embedded workers of `server`."""
    return [
        child for child in server.api.list_descendants() if "spawn_main" in str(child.cmdline())
    ]
