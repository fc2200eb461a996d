"""Tiny jobs per second in both modes, beside another checkout such as release 0.1.0.

python -m benchmarks.throughput CHECKOUT, where CHECKOUT has its own .venv
"""

import argparse
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks.jobs import SMALL_EXPERIMENT
from benchmarks.requests_and_uploads import HttpClient
from tests.support.deployment import MODES, deploy

CLIENT_COUNT = 8
WORKER_COUNT = 2
ROUND_COUNT = 5
TARGET_RATIO = 2


def measure_cpu_seconds(server):
    """Return the processor time so far of all the processes of `server`, its databases included."""
    backends = [backend.process for backend in (server.redis, server.postgres) if backend]
    cpu_seconds = 0.0
    for parent in server.processes + backends:
        for process in [psutil.Process(parent.pid), *parent.list_descendants()]:
            with suppress(psutil.NoSuchProcess):
                cpu_seconds += sum(process.cpu_times()[:4])
    return cpu_seconds


def measure_round(server, job_count):
    """Submit and await `job_count` jobs. Return the wall time and the servers' processor time."""

    job_numbers = iter(range(job_count))

    def run_jobs(_):
        client = HttpClient(server)
        for _ in job_numbers:
            client.submit_and_wait(SMALL_EXPERIMENT)

    start_cpu_seconds, start_time = measure_cpu_seconds(server), time.perf_counter()
    with ThreadPoolExecutor(CLIENT_COUNT) as executor:
        list(executor.map(run_jobs, range(CLIENT_COUNT)))
    return time.perf_counter() - start_time, measure_cpu_seconds(server) - start_cpu_seconds


def compare_checkouts(mode, checkout, job_count):
    """Print both checkouts' rates, from interleaved rounds, and return the ratio of the rates."""
    interpreters = {"this checkout": sys.executable, checkout: checkout / ".venv/bin/python"}
    with ExitStack() as stack:
        servers = [
            stack.enter_context(deploy(mode, WORKER_COUNT, python=python))
            for python in interpreters.values()
        ]
        for server in servers:
            server.wait_for_workers()
            server.run(SMALL_EXPERIMENT)
            measure_round(server, 10 * CLIENT_COUNT)
        rounds = [
            [measure_round(server, job_count) for server in servers] for _ in range(ROUND_COUNT)
        ]
    rates = []
    for name, timings in zip(interpreters, zip(*rounds, strict=True), strict=True):
        wall_seconds, cpu_seconds = map(statistics.median, zip(*timings, strict=True))
        rates.append(job_count / wall_seconds)
        print(
            f"{mode}, {name}: {rates[-1]:.0f} jobs/s, "
            f"{1000 * cpu_seconds / job_count:.2f} ms of processor time per job"
        )
    return rates[0] / rates[1]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.throughput", description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--mode", choices=MODES, action="append")
    parser.add_argument("--jobs", type=int, default=500, help="per round")
    options = parser.parse_args()
    ratios = []
    for mode in options.mode or MODES:
        ratios.append(compare_checkouts(mode, options.checkout.absolute(), options.jobs))
        print(f"{mode}: ratio {ratios[-1]:.2f}, target {TARGET_RATIO}", flush=True)
    return 0 if min(ratios) >= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
