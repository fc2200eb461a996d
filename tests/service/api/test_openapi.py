import json
import re
from pathlib import Path

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from prometheus_client.parser import text_string_to_metric_families
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from sbr_core.algorithms.registry import ALGORITHMS
from sbr_core.games.catalog import CATALOG
from tests.service.api.common import GAME, SMALL_EXPERIMENT, WAIT_HEADERS
from tests.support.deployment import deploy
from tests.support.processes import TIMEOUT_SECONDS

EXAMPLE_COUNT = 15
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_operation_ids_and_schema_names_are_the_published_ones(server_without_workers):
    """Add new names to the file. For a renamed model, add to `PUBLISHED_SCHEMA_NAMES` instead."""
    expected = json.loads(Path(__file__).with_name("published_names.json").read_text())
    response = server_without_workers.client.get("/openapi.json")
    document = response.json()
    assert expected["operation_ids"] == {
        f"{method.upper()} {path}": operation["operationId"]
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }
    schema_names = set(document["components"]["schemas"])
    assert schema_names == set(expected["schema_names"])
    assert set(re.findall(r'"#/components/schemas/(.*?)"', response.text)) <= schema_names


def test_catalog_lists_all_games_and_algorithms(server_without_workers):
    games = server_without_workers.client.get("/v1/catalog/games").json()["items"]
    algorithms = server_without_workers.client.get("/v1/catalog/algorithms").json()["items"]
    assert [game["name"] for game in games] == list(CATALOG)
    assert {entry["name"]: entry["observes"] for entry in algorithms} == {
        name: algorithm.observes for name, algorithm in ALGORITHMS.items()
    }
    for entry in games + algorithms:
        assert entry["description"]
        assert "properties" in entry["parameters"]


def create_agent(server):
    body = {"algorithm": {"name": "bandit_mirror"}, "action_count": 3}
    return server.client.post("/v1/agents", json=body).json()["id"]


def test_every_example_in_the_schema_runs(server):
    submission_count = 0
    for path, operations in server.client.get("/openapi.json").json()["paths"].items():
        body = operations.get("post", {}).get("requestBody")
        if path == "/v1/jobs/{id}/extend":
            path = path.format(id=server.wait(server.submit(SMALL_EXPERIMENT))["id"])
        if path == "/v1/agents/{id}/steps":
            path = path.format(id=create_agent(server))
        for example in body["content"]["application/json"]["examples"].values() if body else []:
            response = server.client.post(path, json=example["value"], headers=WAIT_HEADERS)
            if response.raise_for_status().status_code == 202:
                assert response.json()["status"] == "succeeded"
                submission_count += 1
    assert submission_count >= 4


def test_docs_page_loads_only_local_assets(server_without_workers):
    urls = re.findall(r'(?:src|href)="(.*?)"', server_without_workers.client.get("/docs").text)
    assert len(urls) == 3
    for url in urls:
        assert url.startswith("/docs/")
        assert server_without_workers.client.get(url).status_code == 200


def test_metrics_count_the_queue(server_without_workers):
    def read_metrics():
        families = text_string_to_metric_families(
            server_without_workers.client.get("/metrics").text
        )
        return {
            (sample.name, *sample.labels.values()): sample.value
            for family in families
            for sample in family.samples
        }

    before, _, after = (
        read_metrics(),
        server_without_workers.submit(SMALL_EXPERIMENT),
        read_metrics(),
    )
    for name in ("sbr_queue_depth",), ("sbr_jobs", "queued"), ("sbr_waiting_shards",):
        assert after[name] == before[name] + 1
    assert after["sbr_steps_total",] == after["sbr_expired_leases_total",] == 0
    assert after["sbr_queue_age_seconds",] >= 0
    assert server_without_workers.client.get("/readyz").json() == {"status": "ok"}


@pytest.mark.filterwarnings("ignore::hypothesis.errors.HypothesisWarning")
def test_generated_requests_get_no_5xx_and_responses_match_the_schema(server):
    sweep = {"experiment": SMALL_EXPERIMENT | {"record_samples": 2}, "grid": {"seed": [0]}}
    sweep = server.client.post("/v1/sweeps", json=sweep, headers=WAIT_HEADERS).json()
    ids = {
        "jobs": sweep["jobs"][0]["id"],
        "sweeps": sweep["id"],
        "games": server.client.post("/v1/games", json=GAME).json()["id"],
        "agents": create_agent(server),
    }
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    operations = [item.ok() for item in schema.get_all_operations()]
    assert len(operations) > 25
    # Generated experiments go where they are small and never run.
    with deploy("embedded", workers=0, max_game_size=5000) as submission_server:
        for operation in sorted(operations, key=lambda item: item.method == "delete"):
            if operation.body:
                for mode in schemathesis.GenerationMode:
                    _probe(operation, mode, submission_server.url, ids)
            else:
                _probe(operation, schemathesis.GenerationMode.POSITIVE, server.url, ids)


def _probe(operation, mode, url, ids):
    @seed(0)
    @settings(
        max_examples=EXAMPLE_COUNT if operation.body else EXAMPLE_COUNT // 3,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode))
    def probe(case):
        if "id" in case.path_parameters:
            case.path_parameters["id"] = ids[operation.path.split("/")[2]]
        case.headers.pop("prefer", None)
        case.call_and_validate(url, checks=CHECKS, timeout=TIMEOUT_SECONDS)

    probe()
