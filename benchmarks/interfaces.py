"""The command line, the library, the client and the dashboard, against hand-written scripts."""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import httpx
import numpy as np

import sbr_core
from benchmarks.harness import Comparison, measure_min_time, measure_wall_time
from sbr_service import Client
from tests.support.deployment import deploy

HIGHS_SCRIPT = """
import numpy as np
from scipy.optimize import linprog

def solve(payoffs):
    rows, columns = payoffs.shape
    cost = np.append(np.zeros(rows), -1)
    bounds = [(0, None)] * rows + [(None, None)]
    worst_case = np.column_stack([-payoffs.T, np.ones(columns)])
    return linprog(cost, worst_case, np.zeros(columns), [1 + cost], [1], bounds).x
"""
SBR_ARGUMENTS = ["-m", "sbr_service"]


def sample_matrix(size: int) -> np.ndarray:
    return np.random.default_rng(size).uniform(-1, 1, (size, size))


def measure_process_time(*arguments: object) -> float:
    """Return the processor seconds of a Python process with `arguments`, including start-up."""
    command = [sys.executable, *map(str, arguments)]
    run_command = partial(subprocess.run, command, check=True, capture_output=True)
    return measure_min_time(
        run_command, 2, clock=lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    )


def compare_command_line() -> Iterator[Comparison]:
    yield Comparison(
        "sbr --help",
        measure_process_time(*SBR_ARGUMENTS, "--help"),
        "Importing the library",
        measure_process_time("-c", "from sbr_core import run"),
        2,
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "game.csv")
        for size in 3, 500:
            np.savetxt(path, sample_matrix(size), "%.6f", ",")
            script = f"{HIGHS_SCRIPT}\nprint(solve(np.loadtxt({str(path)!r}, delimiter=',')))"
            yield Comparison(
                f"sbr run: a {size}x{size} CSV file to its exact solution, whole process",
                measure_process_time(*SBR_ARGUMENTS, "run", path, "--algorithm", "minimax"),
                "A script on loadtxt and HiGHS",
                measure_process_time("-c", script),
            )


def compare_library() -> Iterator[Comparison]:
    script: dict = {}
    exec(HIGHS_SCRIPT, script)
    for size, repeat_count, target in [(3, 200, 5), (200, 5, 2)]:
        game = {"kind": "matrix", "payoffs": sample_matrix(size)}
        yield Comparison(
            f"sbr_core.run: a {size}x{size} array to its exact solution",
            measure_min_time(
                partial(sbr_core.run, {"game": game, "algorithm": {"name": "minimax"}}),
                repeat_count,
            ),
            "HiGHS",
            measure_min_time(partial(script["solve"], game["payoffs"]), repeat_count),
            target,
        )


def run_with_httpx(http: httpx.Client, experiment: dict) -> None:
    """Send the requests that `Client.run` sends for `experiment`, without validation."""
    game = experiment["game"] | {"payoffs": experiment["game"]["payoffs"].tolist()}
    job = http.post("/v1/jobs", json=experiment | {"game": game}, headers={"Prefer": "wait=60"})
    for resource_name in "result", "trajectory":
        http.get(f"{job.headers['location']}/{resource_name}").raise_for_status().json()


def compare_client(client: Client, http: httpx.Client) -> Iterator[Comparison]:
    for size, run_count, repeat_count, target in (
        (3, 1, 20, None),
        (3, 2000, 2, None),
        (1000, 1, 1, 2),
    ):
        experiment = {
            "game": {"kind": "matrix", "payoffs": sample_matrix(size)},
            "algorithm": {"name": "sbr", "steps": 100},
            "runs": run_count,
            "checkpoints": 10,
        }
        yield Comparison(
            f"Client.run: {size}x{size}, {run_count:,} x 100 steps",
            measure_wall_time(partial(client.run, experiment), repeat_count),
            "Plain httpx and JSON",
            measure_wall_time(partial(run_with_httpx, http, experiment), repeat_count),
            target,
        )


def compare_dashboard(client: Client, http: httpx.Client) -> Iterator[Comparison]:
    def measure_requests(*paths: str) -> float:
        return measure_wall_time(lambda: [http.get(path).raise_for_status() for path in paths], 5)

    yield Comparison(
        "Dashboard: a list of 30 jobs",
        measure_requests("/"),
        "The list as JSON",
        measure_requests("/v1/jobs?limit=30"),
    )
    for name in "rock_paper_scissors", "soccer":
        game = {"kind": "catalog", "name": name}
        algorithm = {"name": "vi_sbr" if name == "soccer" else "sbr", "steps": 10_000}
        job = client.wait(client.submit({"game": game, "algorithm": algorithm, "runs": 16}))
        yield Comparison(
            f"Dashboard: a job's page with its chart, {name}",
            measure_requests(f"/jobs/{job.id}"),
            "Its result and plot.svg",
            measure_requests(f"/v1/jobs/{job.id}/result", f"/v1/jobs/{job.id}/plot.svg"),
            2,
        )


def run_comparisons() -> Iterator[Comparison]:
    yield from compare_library()
    yield from compare_command_line()
    with deploy("embedded") as server, Client(server.url) as client:
        yield from compare_client(client, server.client)
        yield from compare_dashboard(client, server.client)
