"""Job system overhead: latency, speedup with two workers, and scaling with database size."""

import statistics
from functools import partial
from multiprocessing import get_context

from sqlalchemy import insert, select

import sbr_core
from benchmarks.harness import Comparison, measure_wall_time
from sbr_worker.settings import Settings
from sbr_worker.store import tables
from sbr_worker.store.database import Database
from tests.support.deployment import MODES, deploy

GAME = {"kind": "matrix", "payoffs": [[0, 2, -1], [-1, 0, 1], [1, -1, 0]]}
SMALL_EXPERIMENT = {"game": GAME, "algorithm": {"name": "sbr", "steps": 1000}}
MANY_RUN_EXPERIMENT = {"game": GAME, "algorithm": {"name": "sbr", "steps": 4_000_000}, "runs": 128}
TARGET_ROUND_TRIPS = {"embedded": 10, "celery": 40}
SMALL_JOB_COUNT, LARGE_JOB_COUNT = 100, 100_000


def measure_median_times(functions, repeat_count=200):
    """Return the median wall time of each of `functions`, interleaved to cancel load changes."""
    timings = [
        [measure_wall_time(function, 1, warm_up=False) for function in functions]
        for _ in range(repeat_count)
    ]
    return list(map(statistics.median, zip(*timings, strict=True)))


def submit_and_get_result(server, experiment):
    job = server.client.post("/v1/jobs", json=experiment, headers={"Prefer": "wait=60"}).json()
    return server.get(job["id"], "/result")


def compare_small_job_latency(mode, server):
    submit_and_get_result(server, SMALL_EXPERIMENT)
    # The first request after a job has cold caches, so the target uses the subsequent ones.
    job_seconds, first_ping_seconds, ten_ping_seconds = measure_median_times(
        [
            lambda: submit_and_get_result(server, SMALL_EXPERIMENT),
            lambda: server.client.get("/healthz"),
            lambda: [server.client.get("/healthz") for _ in range(10)],
        ]
    )
    round_trip_count = TARGET_ROUND_TRIPS[mode]
    workload = f"A small job, from submit to result, {mode}"
    yield Comparison(
        workload,
        job_seconds,
        f"{round_trip_count} /healthz round trips",
        round_trip_count * ten_ping_seconds / 10,
        1,
    )
    yield Comparison(
        workload,
        job_seconds,
        f"{round_trip_count} of the first after a job",
        round_trip_count * first_ping_seconds,
    )


def compare_worker_counts(mode, first_server, second_server):
    functions = [
        partial(submit_and_get_result, server, MANY_RUN_EXPERIMENT)
        for server in (first_server, second_server)
    ]
    halves = [MANY_RUN_EXPERIMENT | {"runs": MANY_RUN_EXPERIMENT["runs"] // 2}] * 2
    with get_context("spawn").Pool(2) as pool:
        # The upper bound on this machine: two processes without the job system.
        functions.append(partial(pool.map, sbr_core.run, halves, 1))
        one_worker_seconds, two_worker_seconds, pool_seconds = measure_median_times(functions, 5)
    workload = f"128 runs on two workers, {mode}"
    yield Comparison(workload, two_worker_seconds, "one worker", one_worker_seconds, 1.8)
    yield Comparison(workload, two_worker_seconds, "a pool of two processes", pool_seconds)


def insert_jobs(server, job_count):
    """Insert `job_count` copies of a real job. One third have a tag, and the oldest has failed."""
    job_id = server.wait(server.submit(SMALL_EXPERIMENT))["id"]
    database = Database(Settings(database_url=server.settings["database_url"]))
    with database.write() as connection:
        row = connection.execute(select(tables.jobs).filter_by(id=job_id)).one()._asdict()
        copies = [row | {"id": f"{index:024x}"} for index in range(job_count)]
        copies[0]["status"] = "failed"
        connection.execute(insert(tables.jobs), copies)
        tags = [{"job_id": copy["id"], "tag": "common"} for copy in copies[::3]]
        connection.execute(insert(tables.tags), tags)
        if server.has_broker:
            connection.exec_driver_sql("ANALYZE")  # as autovacuum would within a minute
    database.close()


def compare_database_sizes(mode, small_server, large_server):
    insert_jobs(small_server, SMALL_JOB_COUNT)
    insert_jobs(large_server, LARGE_JOB_COUNT)
    for workload, path in [
        ("Polling", f"/{1:024x}"),
        ("Listing", "?limit=20"),
        ("Listing by a rare status", "?limit=20&status=failed"),
        ("Listing by tag", "?limit=20&tag=common"),
        ("Listing by tag and status", "?limit=20&tag=common&status=succeeded"),
        ("Listing the oldest", f"?limit=20&cursor={30:024x}"),
    ]:
        calls = [
            lambda server=server, path=path: server.client.get(f"/v1/jobs{path}").raise_for_status()
            for server in (small_server, large_server)
        ]
        small_seconds, large_seconds = measure_median_times(calls, 50)
        yield Comparison(
            f"{workload}, 100,000 jobs, {mode}", large_seconds, "100 jobs", small_seconds, 0.5
        )


def run_comparisons():
    for mode in MODES:
        with deploy(mode, workers=1) as first_server, deploy(mode, workers=2) as second_server:
            first_server.wait_for_workers()
            second_server.wait_for_workers()
            yield from compare_worker_counts(mode, first_server, second_server)
            yield from compare_small_job_latency(mode, second_server)
            yield from compare_database_sizes(mode, first_server, second_server)
