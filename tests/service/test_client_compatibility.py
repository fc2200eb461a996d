"""The Python client, against a server whose responses have unknown fields and algorithms."""

import json

import pytest

import sbr_core
from sbr_core.theory import report
from sbr_service import Client, ServiceError
from sbr_service.client.encoding import encode_json
from tests.service.proxy import (
    UNKNOWN_ALGORITHM,
    UNKNOWN_FIELD,
    add_unknown_fields,
    simulate_newer_server,
    start_rewriting_proxy,
)

GAME = {"kind": "matrix", "payoffs": [[3, -1, 0], [-2, 1, 2]]}
EXPERIMENT = {"game": GAME, "algorithm": {"name": "sbr", "steps": 500}, "runs": 2}


@pytest.fixture(params=["sbr", UNKNOWN_ALGORITHM])
def algorithm_name(request):
    """The algorithm that the server reports. Either has unknown parameters."""
    return request.param


@pytest.fixture
def client(server, algorithm_name):
    rewrite = add_unknown_fields if algorithm_name == "sbr" else simulate_newer_server
    with start_rewriting_proxy(server.url, rewrite) as url, Client(url) as client:
        yield client


def test_a_result_with_its_trajectory_and_samples_is_parsed(client, algorithm_name):
    experiment = EXPERIMENT | {"record_samples": 3}
    result, expected = client.run(experiment), sbr_core.run(experiment)
    for field in "summary", "trajectory", "samples":
        assert getattr(result, field) == getattr(expected, field)
    document, expected_document = result.model_dump(mode="json"), expected.model_dump(mode="json")
    assert document["runs"] == add_unknown_fields(expected_document["runs"])
    assert result.algorithm.name == algorithm_name
    expected_algorithm = add_unknown_fields(expected_document["algorithm"])
    assert document["algorithm"] == expected_algorithm | {"name": algorithm_name}


def test_a_job_with_its_labels_and_run_trajectory_is_parsed(server, client, algorithm_name):
    job = client.wait(client.submit(EXPERIMENT))
    with Client(server.url) as direct_client:
        assert job == direct_client.job(job).model_copy(update={"algorithm": algorithm_name})
        assert client.labels(job) == direct_client.labels(job)
        assert client.trajectory(job, 1) == direct_client.trajectory(job, 1)
    assert next(client.jobs()).id == job.id


def test_an_experiment_retains_unknown_fields_for_resubmission(server, client, algorithm_name):
    job = client.submit(EXPERIMENT)
    experiment = client.experiment(job)
    assert isinstance(experiment, sbr_core.Experiment)
    assert (experiment.algorithm.name, experiment.runs) == (algorithm_name, 2)
    expected = add_unknown_fields(server.get(job.id, "/experiment"))
    expected["algorithm"]["name"] = algorithm_name
    body = json.loads(encode_json(dict(experiment)))
    assert {field: body[field] for field in expected} == expected
    assert body[UNKNOWN_FIELD] == 7


def test_a_sweep_result_is_parsed(client):
    sweep = {"experiment": EXPERIMENT, "grid": {"seed": [1, 2]}}
    assert client.run_sweep(sweep).model_dump() == sbr_core.run_sweep(sweep).model_dump()


@pytest.mark.parametrize(
    "experiment",
    [EXPERIMENT, {"game": {"kind": "catalog", "name": "garnet", "params": {"states": 3}}}],
    ids=["matrix", "stochastic"],
)
def test_a_theory_report_is_parsed(client, experiment):
    actual, expected = client.theory(experiment), report(experiment)
    assert actual.model_copy(update={"algorithm": expected.algorithm}) == expected


def test_a_problem_document_is_parsed(client):
    with pytest.raises(ServiceError) as raised:
        client.submit(EXPERIMENT | {"runs": 0})
    assert raised.value.problems[0].pointer == "/runs"
