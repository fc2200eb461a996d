"""Many callers and large bodies, on a healthy database."""

import asyncio
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sbr_service.api.shared_reads import SharedReader
from tests.service.api.common import SMALL_EXPERIMENT
from tests.support.processes import TIMEOUT_SECONDS


def test_fifty_concurrent_submitters_are_all_accepted(deployment):
    with ThreadPoolExecutor(50) as threads:
        job_ids = list(threads.map(deployment.submit, [SMALL_EXPERIMENT] * 100))
    assert {deployment.wait(job_id)["status"] for job_id in job_ids} == {"succeeded"}


def test_the_server_stays_ready_during_a_large_upload_and_download(deployment):
    payoffs, file = np.random.default_rng(0).integers(9, size=(1500, 1500)), io.BytesIO()
    np.savez(file, payoffs=payoffs.astype(float))

    def upload_and_download():
        headers = {"Content-Type": "application/x-npz"}
        response = deployment.client.post("/v1/games", content=file.getvalue(), headers=headers)
        return deployment.client.get(response.raise_for_status().headers["Location"]).json()

    with ThreadPoolExecutor(1) as threads:
        transfer, statuses = threads.submit(upload_and_download), set()
        is_done = threading.Event()
        transfer.add_done_callback(lambda _: is_done.set())
        while not is_done.wait(0.05):
            statuses.add(deployment.client.get("/readyz").status_code)
    assert statuses == {200}
    assert np.array_equal(transfer.result()["game"]["payoffs"], payoffs)


def test_a_sweep_can_be_polled_without_its_jobs(server_without_workers):
    client, query = server_without_workers.client, {"include_jobs": False}
    sweep = {"experiment": SMALL_EXPERIMENT, "grid": {"seed": [1, 2, 3]}}
    path = client.post("/v1/sweeps", json=sweep).headers["Location"]
    response = client.get(path, params=query, headers={"Prefer": "wait=0.1"})
    assert response.json() == client.get(path).json() | {"jobs": []}
    assert response.headers["Retry-After"] == "1"
    assert client.post(f"{path}/cancel", params=query).json()["counts"] == {"cancelled": 3}


def test_concurrent_callers_share_a_read_that_starts_after_their_calls():
    reads, is_started, may_finish = [], threading.Event(), threading.Event()

    def read(key):
        reads.append(key)
        is_started.set()
        may_finish.wait(TIMEOUT_SECONDS)
        return len(reads)

    async def run_callers():
        reader = SharedReader(read)
        calls = [asyncio.create_task(reader.read("sweep"))]
        await asyncio.to_thread(is_started.wait, TIMEOUT_SECONDS)
        calls += [asyncio.create_task(reader.read("sweep")) for _ in range(100)]
        await asyncio.sleep(0)
        may_finish.set()
        return await asyncio.gather(*calls)

    assert asyncio.run(run_callers()) == [1] + [2] * 100
