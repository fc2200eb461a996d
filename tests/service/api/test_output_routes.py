import csv
import io
from xml.etree import ElementTree

import numpy as np
import pytest

import sbr_core
from sbr_core.theory import report
from tests.service.api.common import (
    GAME,
    SMALL_EXPERIMENT,
    assert_problem,
    get_first_cause,
    list_child_processes,
    to_json_data,
)
from tests.support.deployment import deploy

LABELS = [["=cmd", "b", "c"], ["x", "y", "z"]]
EXPERIMENT = SMALL_EXPERIMENT | {
    "game": GAME | {"actions": LABELS},
    "record_samples": 5,
    "name": "$<a>$",
}


@pytest.fixture(scope="module")
def job_id(server):
    return server.wait(server.submit(EXPERIMENT))["id"]


@pytest.fixture(scope="module")
def local_result():
    return sbr_core.run(EXPERIMENT)


def test_experiment_and_labels_round_trip(server, job_id):
    assert server.get(job_id, "/experiment") == EXPERIMENT
    assert server.get(job_id, "/labels") == {
        "information_sets": None,
        "tree": None,
        "title": None,
        "players": None,
        "actions": LABELS,
        "states": None,
        "policy_layout": "by_action",
        "payoff_scale": 1.0,
    }


def test_resolved_algorithm_reproduces_the_result(server, job_id):
    result = server.get(job_id, "/result")
    assert server.run(EXPERIMENT | {"algorithm": result["algorithm"]})["runs"] == result["runs"]


def test_trajectory_is_the_same_in_every_format(server, job_id, local_result):
    path, expected = f"/v1/jobs/{job_id}/trajectory", to_json_data(local_result.trajectory)
    means = expected["metrics"]["nash_gap"]["mean"]
    assert server.client.get(path).json() == expected

    table = server.client.get(path, params={"format": "csv"})
    assert table.headers["content-type"].startswith("text/csv")
    assert table.headers["content-disposition"] == 'attachment; filename="trajectory.csv"'
    assert [float(row["mean"]) for row in csv.DictReader(io.StringIO(table.text))] == means
    with np.load(io.BytesIO(server.client.get(path, params={"format": "npz"}).content)) as arrays:
        assert arrays["nash_gap_mean"].tolist() == means


def test_one_runs_trajectory_ends_at_its_result(server, job_id, local_result):
    run = server.get(job_id, "/trajectory?run=2")
    assert run["policies"][-1] == to_json_data(local_result)["runs"][2]["policies"]
    assert run["count"] == [1] * 5
    table = server.client.get(f"/v1/jobs/{job_id}/trajectory?run=2&format=csv").text
    assert ",'=cmd," in table


def test_samples_equal_local_samples(server, job_id, local_result):
    assert server.get(job_id, "/samples?run=1") == to_json_data(local_result.samples[1])
    response = server.client.get(f"/v1/jobs/{server.submit(SMALL_EXPERIMENT)}/samples")
    assert "record_samples" in assert_problem(response, 409)["detail"]


@pytest.mark.parametrize(
    ("route", "pointer"),
    [
        ("trajectory?run=3", "/run"),
        (f"trajectory?run={10**30}", "/run"),
        ("trajectory?format=xml", "/format"),
        ("samples?run=3", "/run"),
        ("plot.png?metric=none", "/metric"),
        ("plot.svg?kind=simplex&state=1", "/state"),
    ],
)
def test_invalid_output_parameter_is_rejected(server, job_id, route, pointer):
    assert get_first_cause(server.client.get(f"/v1/jobs/{job_id}/{route}"))[0] == pointer


def test_plots_escape_user_text(server, job_id):
    def get_svg_texts(query):
        response = server.client.get(f"/v1/jobs/{job_id}/plot.svg?{query}")
        assert response.headers["content-type"] == "image/svg+xml"
        return {text.strip() for text in ElementTree.fromstring(response.content).itertext()}

    assert "$<a>$" in get_svg_texts("log_x=true&log_y=true")
    assert "=cmd" in get_svg_texts("kind=simplex&run=1")
    assert server.client.get(f"/v1/jobs/{job_id}/plot.png").content.startswith(b"\x89PNG")


def test_only_a_large_result_is_offloaded_and_it_equals_the_local_result(server, job_id):
    experiment = SMALL_EXPERIMENT | {"runs": 1500, "checkpoints": 2}
    large_job_id = server.wait(server.submit(experiment))["id"]
    # This server has no workers, so any child process belongs to its pool.
    with deploy("embedded", workers=0, database_url=server.settings["database_url"]) as reader:
        for route in "result", "experiment", "labels", "trajectory", "trajectory?run=1", "samples":
            reader.get(job_id, f"/{route}")
        assert list_child_processes(reader) == []
        result = reader.get(large_job_id, "/result")
        assert len(list_child_processes(reader)) == 1
    assert result["runs"] == to_json_data(sbr_core.run(experiment))["runs"]


def test_theory_report_equals_local_report_and_stores_nothing(server_without_workers):
    latest_page = server_without_workers.client.get("/v1/jobs?limit=1").json()
    for game in GAME, {"kind": "catalog", "name": "garnet"}:
        response = server_without_workers.client.post(
            "/v1/theory?target_gap=0.5", json={"game": game}
        )
        assert response.json() == to_json_data(report({"game": game}, target_gap=0.5))
    assert (
        get_first_cause(
            server_without_workers.client.post("/v1/theory", json=SMALL_EXPERIMENT | {"runs": 0})
        )[0]
        == "/runs"
    )
    assert server_without_workers.client.get("/v1/jobs?limit=1").json() == latest_page
