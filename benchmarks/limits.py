"""Runs a job at each stated limit on a real server, beside a second caller's tiny jobs.

    python -m benchmarks.limits [--mode celery] [--scale 0.1] [CASE ...]

Each case is accepted, finishes and is fetched; a second copy with the maximum steps is cancelled,
which is timed until a worker logs that it has stopped.
Each runs at a tenth of its size too, to show how time and memory grow.
It needs about 10 GB of memory and of temporary disk space, and deletes what it writes.
"""

import argparse
import io
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple

import httpx
import numpy as np
import psutil

from benchmarks.harness import build_catalog_spec
from sbr_core.schema.arrays import to_lists
from tests.reference.episodes import build_corridor_spec
from tests.support.deployment import MODES, deploy
from tests.support.processes import wait_until

MAX_CANCEL_SECONDS = 2
MAX_API_BYTES = 500e6
MAX_TINY_JOB_SECONDS = 10
SIZE_RATIO = 10
# Time and memory count as linear up to twice the growth in size, which allows for noise.
MAX_GROWTH = 2 * SIZE_RATIO
JOB_TIMEOUT_SECONDS = 1800
SWEEP_WAITER_COUNT = 100
GAME = {"kind": "matrix", "payoffs": [[2, -1], [-1, 1]]}
TINY_EXPERIMENT = {"game": GAME, "algorithm": {"name": "sbr", "steps": 100}}


class Case(NamedTuple):
    experiment: dict
    download: str
    """The path of its largest output, below the job's or sweep's."""
    grid: dict | None = None


def build_experiment(game=GAME, steps=100, **fields):
    return {"game": game, "algorithm": {"name": "sbr", "steps": steps}, **fields}


def build_random_game(size):
    return build_catalog_spec("random_matrix", rows=size, columns=size)


def upload_game(server, size):
    file = io.BytesIO()
    np.savez(file, payoffs=np.random.default_rng(0).random((size, size)))
    headers = {"Content-Type": "application/x-npz"}
    response = server.client.post("/v1/games", content=file.getvalue(), headers=headers)
    return {"kind": "stored", "id": response.raise_for_status().json()["id"]}


def build_corridor_experiment(state_count):
    positions = np.arange(state_count)
    rewards = 0.99 * (positions == 0) + (positions == positions[-1])
    game = to_lists(build_corridor_spec(rewards, 0, 0.999999, positions))
    return {"game": game, "algorithm": {"name": "vi_sbr", "steps": 100}, "checkpoints": 1}


CASES = {
    "samples": lambda _, scale: Case(
        build_experiment(steps=1e8, record_samples=int(1.2e7 * scale)), "/samples"
    ),
    "runs": lambda _, scale: Case(
        build_experiment(build_random_game(240), runs=int(1e5 * scale), checkpoints=1), "/result"
    ),
    "checkpoints": lambda _, scale: Case(
        build_experiment(steps=1e6, checkpoints=int(1e5 * scale)), "/trajectory?run=0"
    ),
    "game": lambda server, scale: Case(
        build_experiment(upload_game(server, int(4900 * scale**0.5))), "/result?format=sbr"
    ),
    "corridor": lambda _, scale: Case(build_corridor_experiment(int(1e5 * scale)), "/result"),
    "sweep": lambda _, scale: Case(
        build_experiment(checkpoints=1), "/trajectory", {"seed": list(range(int(1e4 * scale)))}
    ),
}


@contextmanager
def observe_server(server):
    """Yield a dict that the block fills with peak memory use and the tiny jobs' outcomes."""
    figures = dict.fromkeys(["api_bytes", "child_bytes", "tiny_job_seconds", "error_count"], 0)
    is_done = threading.Event()

    def sample_memory():
        process = psutil.Process(server.api.pid)
        while not is_done.wait(0.1):
            figures["api_bytes"] = max(figures["api_bytes"], process.memory_info().rss)
            for child in server.api.list_descendants() + server.supervisor.list_descendants():
                with suppress(psutil.NoSuchProcess):
                    figures["child_bytes"] = max(figures["child_bytes"], child.memory_info().rss)

    def run_tiny_jobs():
        while not is_done.wait(0.25):
            start_time, headers = time.monotonic(), {"Prefer": "wait=60"}
            response = server.client.post("/v1/jobs", json=TINY_EXPERIMENT, headers=headers)
            seconds = time.monotonic() - start_time
            figures["tiny_job_seconds"] = max(figures["tiny_job_seconds"], seconds)
            figures["error_count"] += response.json()["status"] != "succeeded"
            figures["error_count"] += not server.client.get("/readyz").is_success

    with ThreadPoolExecutor(2) as threads:
        observers = [threads.submit(sample_memory), threads.submit(run_tiny_jobs)]
        try:
            yield figures
        finally:
            is_done.set()
    for observer in observers:
        observer.result()


def submit_case(server, case):
    """Return the path of the new job or sweep."""
    route = "/v1/sweeps" if case.grid else "/v1/jobs"
    body = {"experiment": case.experiment, "grid": case.grid} if case.grid else case.experiment
    response = server.client.post(route, json=body)
    assert response.is_success, response.text
    return response.headers["Location"]


def wait_for_status(server, path, pending_statuses, wait_seconds):
    def get_status():
        headers, query = {"Prefer": f"wait={wait_seconds}"}, {"include_jobs": False}
        document = server.client.get(path, headers=headers, params=query).raise_for_status().json()
        return None if document["status"] in pending_statuses else document

    return wait_until(get_status, JOB_TIMEOUT_SECONDS)


def measure_case(server, name, scale):
    with observe_server(server) as figures:
        times = [time.monotonic()]
        case = CASES[name](server, scale)
        path = submit_case(server, case)
        times.append(time.monotonic())
        waiter_count = SWEEP_WAITER_COUNT if case.grid else 1
        with ThreadPoolExecutor(waiter_count) as threads:
            arguments = server, path, ("queued", "running"), 30
            waits = [threads.submit(wait_for_status, *arguments) for _ in range(waiter_count)]
        assert {wait.result()["status"] for wait in waits} == {"succeeded"}, waits[0].result()
        times.append(time.monotonic())
        with server.client.stream("GET", path + case.download) as response:
            figures["download_bytes"] = sum(map(len, response.raise_for_status().iter_bytes()))
        times.append(time.monotonic())
        figures["durations"] = np.diff(times)
        server.client.delete(path).raise_for_status()

        unbounded = case.experiment | {"algorithm": case.experiment["algorithm"] | {"steps": 1e12}}
        path = submit_case(server, case._replace(experiment=unbounded))
        wait_for_status(server, path, ["queued"], 0)
        time.sleep(2)
        log_length, start_time = len(server.supervisor.log), time.monotonic()
        server.client.post(f"{path}/cancel", params={"include_jobs": False}).raise_for_status()
        wait_until(lambda: "event=abandoned" in server.supervisor.log[log_length:])
        figures["cancel_seconds"] = time.monotonic() - start_time
    return figures


@contextmanager
def start_server(mode):
    """Yield a server that has compiled the cases' kernels, and started a pool process."""
    with deploy(mode, workers=2) as server:
        # Its default pool has too few connections for the sweep's waiters.
        server.client.close()
        limits = httpx.Limits(max_connections=None)
        server.client = httpx.Client(
            base_url=server.url, timeout=300, limits=limits, trust_env=False
        )
        for experiment in (
            TINY_EXPERIMENT,
            TINY_EXPERIMENT | {"runs": 16},
            build_corridor_experiment(1000),
        ):
            job_id = server.submit(experiment)
            wait_for_status(server, f"/v1/jobs/{job_id}", ("queued", "running"), 30)
        server.client.get(f"/v1/jobs/{job_id}/plot.svg").raise_for_status()
        yield server


def report_case(mode, name, scale):
    """Print the row of the case `name` at `scale`, and return whether it meets every target."""
    with start_server(mode) as server:
        small, large = (measure_case(server, name, size) for size in (scale / SIZE_RATIO, scale))
    time_growth = large["durations"].sum() / small["durations"].sum()
    memory_growth = large["child_bytes"] / small["child_bytes"]
    cells = [
        name,
        *(f"{seconds:.1f} s" for seconds in large["durations"]),
        f"{large['download_bytes'] / 1e6:,.0f} MB",
        f"{large['cancel_seconds']:.2f} s",
        *(f"{large[key] / 1e6:,.0f} MB" for key in ("api_bytes", "child_bytes")),
        f"{large['tiny_job_seconds']:.1f} s",
        str(small["error_count"] + large["error_count"]),
        f"{time_growth:.1f}, {memory_growth:.1f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return max(time_growth, memory_growth) <= MAX_GROWTH and all(
        figures["cancel_seconds"] <= MAX_CANCEL_SECONDS
        and figures["api_bytes"] <= MAX_API_BYTES
        and figures["tiny_job_seconds"] <= MAX_TINY_JOB_SECONDS
        and figures["error_count"] == 0
        for figures in (small, large)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES))
    parser.add_argument("--mode", choices=MODES, default="embedded")
    parser.add_argument("--scale", type=float, default=1, help="the fraction of each limit")
    options = parser.parse_args()
    print(
        "| Case | Accept | Run | Fetch | Size | Cancel | API memory | Largest child process "
        "| Slowest tiny job | Errors | Growth of time, memory |"
    )
    print("|---" * 11 + "|")
    outcomes = [report_case(options.mode, name, options.scale) for name in options.cases or CASES]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
