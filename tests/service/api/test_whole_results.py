"""Pages, curves, saved results and extensions equal the library's, in both modes."""

import io

import numpy as np
import pytest

import sbr_core
from sbr_service import Client
from tests.service.api.common import GAME, SMALL_EXPERIMENT, assert_problem, get_first_cause

SHARDED_EXPERIMENT = {
    "game": GAME,
    "algorithm": {"name": "sbr", "steps": 150_000},
    "runs": 48,
    "checkpoints": 3,
    "record_samples": 5,
}


@pytest.fixture(scope="module")
def client(deployment):
    with Client(deployment.url) as client:
        yield client


@pytest.fixture(scope="module")
def job(client):
    return client.wait(client.submit(SHARDED_EXPERIMENT))


@pytest.fixture(scope="module")
def expected():
    result = sbr_core.run(SHARDED_EXPERIMENT)
    assert len(result.get_output().shard_results) > 1
    return result


def test_the_client_returns_the_librarys_result(client, job, expected, tmp_path):
    result = client.result(job)
    assert result == expected
    assert result.get_trajectory(47) == expected.get_trajectory(47)
    result.save(tmp_path / "result")
    assert sbr_core.load_result(tmp_path / "result") == expected
    assert client.result(job, whole=False).runs == expected.runs


@pytest.mark.parametrize(
    ("offset", "limit"), [(0, 1), (15, 18), (47, 5), (48, 1), (10**30, 1), (3, 0)]
)
def test_a_page_has_its_runs_and_the_whole_summary(deployment, job, expected, offset, limit):
    document = expected.model_dump(mode="json")
    page = deployment.get(job.id, f"/result?offset={offset}&limit={limit}")
    assert page["runs"] == document["runs"][offset:][:limit]
    assert page["summary"] == document["summary"]


def test_a_result_as_arrays(deployment, job, expected):
    response = deployment.client.get(f"/v1/jobs/{job.id}/result?format=npz&offset=10")
    arrays = np.load(io.BytesIO(response.content))
    assert arrays["run"].tolist() == list(range(10, 48))
    assert np.array_equal(arrays["policy_2"], [run.policies[1] for run in expected.runs[10:]])


def test_every_runs_curve(client, deployment, job, expected, tmp_path):
    client.save_curves(job, tmp_path / "curves.csv")
    expected.to_csv(tmp_path / "local.csv")
    assert (tmp_path / "curves.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()
    gaps = expected.get_trajectory(40).metrics["nash_gap"].mean.tolist()
    assert list(client.trajectory(job, "all").runs[40].metrics["nash_gap"]) == gaps
    path = f"/v1/jobs/{job.id}/trajectory"
    arrays = np.load(io.BytesIO(deployment.client.get(f"{path}?run=all&format=npz").content))
    assert arrays["nash_gap"][40].tolist() == gaps
    assert get_first_cause(deployment.client.get(f"{path}?run=some"))[0] == "/run"


def test_a_sweeps_results_and_curves(client, tmp_path):
    sweep = {"experiment": SMALL_EXPERIMENT, "grid": {"seed": [1, 2], "runs": [1, 2]}}
    state, expected = client.submit_sweep(sweep), sbr_core.run_sweep(sweep)
    assert client.sweep_result(state) == expected
    client.save_curves(state, tmp_path / "remote.csv")
    expected.to_csv(tmp_path / "local.csv")
    assert (tmp_path / "remote.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()


def test_an_extension_equals_the_larger_budget(client, job):
    larger = SHARDED_EXPERIMENT | {"algorithm": {"name": "sbr", "steps": 450_000}}
    extension = client.extend_job(job, 4.5e5, idempotency_key=job.id)
    assert (extension.extended_from, extension.steps) == (job.id, 450_000)
    assert client.extend_job(job, 450_000, idempotency_key=job.id).id == extension.id
    assert client.result(extension) == sbr_core.run(larger)


def test_an_extension_needs_a_succeeded_job_and_more_steps(deployment, job, server_without_workers):
    response = deployment.client.post(f"/v1/jobs/{job.id}/extend", json={"steps": 150_000})
    assert get_first_cause(response)[0] == "/steps"
    path = f"/v1/jobs/{server_without_workers.submit(SMALL_EXPERIMENT)}/extend"
    assert_problem(server_without_workers.client.post(path, json={"steps": 1000}), 409)
