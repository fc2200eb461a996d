"""The service reproduces the library's and the paper's numbers in both deployment modes."""

import pytest

import sbr_core
from tests.service.api.common import GAME, WAIT_HEADERS, to_json_data

GARNET = {"kind": "catalog", "name": "garnet"}


@pytest.mark.parametrize(
    "experiment",
    [
        {"game": GAME, "algorithm": {"name": "sbr", "steps": 1e5}, "runs": 48, "seed": 3},
        {"game": GARNET, "algorithm": {"name": "vi_sbr", "steps": 1e4}, "runs": 2},
        {"game": {"kind": "catalog", "name": "flow_grid"}},
    ],
    ids=["several shards", "stochastic", "graph"],
)
def test_results_equal_local_results(deployment, experiment):
    local_result = sbr_core.run(experiment)
    job_id = deployment.wait(deployment.submit(experiment))["id"]
    without_timing = {"compute_seconds": None}
    assert (
        deployment.get(job_id, "/result") | without_timing
        == to_json_data(local_result) | without_timing
    )
    assert deployment.get(job_id, "/trajectory") == to_json_data(local_result.trajectory)


def test_soccer_converges_with_default_parameters(deployment):
    soccer = {"kind": "catalog", "name": "soccer"}
    job = deployment.submit({"game": soccer, "algorithm": {"name": "vi_sbr", "steps": 1e8}})
    assert deployment.wait(job)["status"] == "succeeded"
    gaps = deployment.get(job, "/trajectory")["metrics"]["nash_gap"]["mean"]
    assert gaps[0] == pytest.approx(2.237185, abs=1e-6)
    assert gaps[-1] < 0.3


def test_sweep_reproduces_the_papers_appendix_f(deployment):
    # Each temperature's mean gap over 20,000 runs of a reference, and one run's deviation.
    reference_gaps = {0.1: (0.310, 0.39), 0.2: (0.606, 0.67), 0.5: (1.108, 0.47), 1: (1.882, 0.20)}
    run_count, stepsize = 2000, {"kind": "constant", "alpha": 0.5, "beta": 0.01}
    experiment = {
        "game": {"kind": "catalog", "name": "biased_rock_paper_scissors", "params": {"n": 10}},
        "algorithm": {"name": "sbr", "steps": 2000, "normalize_q": True, "stepsize": stepsize},
        "runs": run_count,
        "checkpoints": 1,
    }
    request = {"experiment": experiment, "grid": {"algorithm.temperature": list(reference_gaps)}}
    sweep = deployment.client.post("/v1/sweeps", json=request, headers=WAIT_HEADERS).json()
    for job, (mean, deviation) in zip(sweep["jobs"], reference_gaps.values(), strict=True):
        gap = deployment.wait(job["id"])["summary"]["nash_gap"]
        assert gap["mean"] == pytest.approx(mean, abs=4 * deviation / run_count**0.5)
        assert gap["std"] == pytest.approx(deviation, rel=0.2)
