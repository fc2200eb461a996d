"""Check that random process kills lose, duplicate or alter none of a mix of jobs.

It takes several minutes, so it is a separate command: python -m benchmarks.soak [embedded | celery]
"""

import argparse
import random
import re
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil

import sbr_core
from tests.support.deployment import MODES, deploy
from tests.support.processes import wait_until

LEASE_SECONDS = 2
SEED_COUNT = 4
MATRIX = {"kind": "catalog", "name": "random_matrix"}
STOCHASTIC = {"kind": "catalog", "name": "garnet"}
# Each experiment and its sampling weight.
WEIGHTED_EXPERIMENTS = [
    ({"game": MATRIX, "algorithm": {"name": "sbr", "steps": 1000}}, 40),
    ({"game": MATRIX, "algorithm": {"name": "dsbr", "steps": 10_000}}, 20),
    ({"game": STOCHASTIC, "algorithm": {"name": "minimax"}}, 20),
    ({"game": MATRIX, "algorithm": {"name": "sbr", "steps": 100_000}, "runs": 64}, 10),
    ({"game": STOCHASTIC, "algorithm": {"name": "vi_sbr", "steps": 500_000}}, 6),
    ({"game": MATRIX, "algorithm": {"name": "sbr", "steps": 10_000_000}}, 4),
]


def submit_with_retry(server, experiment, key):
    """Submit `experiment` with the idempotency key `key`, retrying until the API accepts it."""

    def try_submit():
        with suppress(httpx.TransportError):
            response = server.client.post(
                "/v1/jobs", json=experiment, headers={"Idempotency-Key": key}
            )
            return response.status_code != 503 and response.raise_for_status().json()["id"]

    return wait_until(try_submit)


def kill_process(server, target, generator):
    """Send SIGKILL to the process named by `target`, and restart it unless sbr supervises it."""
    if target == "a worker's child":
        with suppress(psutil.NoSuchProcess):
            generator.choice(wait_until(server.list_workers)).kill()
    elif target == "a worker":
        server.worker.kill()
        server.start_worker()
    elif target == "the API process":
        server.api.send(signal.SIGKILL)
        server.start_api()
    elif target == "the API and its children":
        server.api.kill()
        server.start_api()
    else:
        backend = server.redis if target == "Redis" else server.postgres
        backend.process.kill()
        backend.start()


def submit_during_kills(server, experiments, kill_count, generator):
    """Submit `experiments` during `kill_count` random kills, and return the job IDs."""
    targets = ["a worker's child", "a worker's child", "the API process"]
    targets += (
        ["a worker", "Redis", "PostgreSQL"] if server.has_broker else ["the API and its children"]
    )
    selected_targets, submitted = generator.choices(targets, k=kill_count), []
    with ThreadPoolExecutor(2) as executor:
        for kill_index, target in enumerate(selected_targets):
            wait_until(server.list_workers)
            for index in range(kill_index, len(experiments), kill_count):
                submitted.append(
                    (
                        index,
                        executor.submit(submit_with_retry, server, experiments[index], str(index)),
                    )
                )
            time.sleep(generator.uniform(0, 0.6))
            kill_process(server, target, generator)
            print(f"kill {kill_index + 1}: {target}", file=sys.stderr)
    print(f"kills: {dict(Counter(selected_targets))}")
    return [future.result() for _, future in sorted(submitted)]


def fetch_output(server, job_id):
    if server.wait(job_id)["status"] != "succeeded":
        return None
    return server.get(job_id, "/result")["runs"], server.get(job_id, "/trajectory")


def compute_local_output(experiment):
    result = sbr_core.run(experiment)
    return result.model_dump(mode="json")["runs"], result.trajectory.model_dump(mode="json")


def run_soak_test(mode, job_count, kill_count, seed):
    """Return the counts of jobs that were lost, duplicated, or differ from a local run."""
    generator = random.Random(seed)
    experiments = [
        experiment | {"seed": seed}
        for experiment, _ in WEIGHTED_EXPERIMENTS
        for seed in range(SEED_COUNT)
    ]
    weights = [weight for _, weight in WEIGHTED_EXPERIMENTS for _ in range(SEED_COUNT)]
    expected = list(map(compute_local_output, experiments))
    indices = generator.choices(range(len(experiments)), weights, k=job_count)
    with deploy(mode, workers=2, lease_seconds=LEASE_SECONDS) as server:
        job_ids = submit_during_kills(
            server, [experiments[index] for index in indices], kill_count, generator
        )
        faults = Counter(lost=0, duplicated=0, different=0)
        for job_id, index in zip(job_ids, indices, strict=True):
            output = fetch_output(server, job_id)
            faults["lost"] += output is None
            faults["different"] += output not in (None, expected[index])
        success_counts = Counter(re.findall(r"job=(\w+) event=succeeded", server.log))
        faults["duplicated"] = sum(count > 1 for count in success_counts.values())
        faults["duplicated"] += round(server.get_metric("sbr_jobs")) - len(set(job_ids))
        print(f"expired leases: {server.get_metric('sbr_expired_leases_total'):.0f}")
    return faults


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("mode", nargs="?", choices=MODES, default="celery")
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    faults = run_soak_test(options.mode, options.jobs, options.kills, options.seed)
    print(f"{options.jobs:,} jobs, {options.kills} kills, {options.mode}: {dict(faults)}")
    return 1 if faults.total() else 0


if __name__ == "__main__":
    sys.exit(main())
