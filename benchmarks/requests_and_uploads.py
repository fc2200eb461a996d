"""Wall time of HTTP uploads, downloads and listings, against a real server on loopback."""

import http.client
import io
import json
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
from pydantic_core import to_json
lazy from matplotlib import pyplot

from benchmarks.harness import Comparison, measure_wall_time
from tests.support.deployment import deploy

JSON, NPZ = "application/json", "application/x-npz"
GAME = {"kind": "catalog", "name": "biased_rock_paper_scissors"}
SMALL_EXPERIMENT = {"game": GAME, "algorithm": {"name": "sbr", "steps": 100}, "checkpoints": 1}


class HttpClient:
    """One persistent connection, using the standard library's client for its low overhead."""

    def __init__(self, server):
        self._connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def get(self, path):
        return self.send("GET", path)

    def post(self, path, body, media_type=JSON, prefer=""):
        return self.send("POST", path, body, {"Content-Type": media_type, "Prefer": prefer})

    def send(self, method, path, body=None, headers=None):
        self._connection.request(method, path, body, headers or {})
        response = self._connection.getresponse()
        content = response.read()
        assert response.status < 300, content
        return content

    def submit_and_wait(self, request, route="/v1/jobs"):
        """Submit `request` to `route`, wait until it succeeds, and return its URL path."""
        submission = json.loads(self.post(route, json.dumps(request).encode(), prefer="wait=60"))
        assert submission["status"] == "succeeded", submission
        return f"{route}/{submission['id']}"


def run_comparisons():
    yield compare_startup()
    with deploy("embedded") as server:
        server.run(SMALL_EXPERIMENT)
        client = HttpClient(server)
        yield from compare_uploads(server, client)
        yield from compare_downloads(client)
        yield from compare_sweeps_and_listing(client)


def compare_startup():
    def measure_first_response():
        started = time.perf_counter()
        with deploy("embedded", workers=0):
            return time.perf_counter() - started

    command = [sys.executable, "-c", "import fastapi, numpy, sqlalchemy, uvicorn"]
    import_seconds = measure_wall_time(partial(subprocess.run, command, latency=True), 2)
    return Comparison(
        "sbr serve, to its first response",
        min(measure_first_response() for _ in range(2)),
        "importing FastAPI, uvicorn, SQLAlchemy and NumPy",
        import_seconds,
    )


def compare_uploads(server, client):
    def measure_upload(body, media_type, repeat_count=3):
        return measure_wall_time(partial(client.post, "/v1/games", body, media_type), repeat_count)

    text, arrays = build_game_files(1000)
    parse_seconds = measure_wall_time(partial(json.loads, text))
    json_seconds = measure_upload(text, JSON)
    yield Comparison("1,000x1,000 upload, JSON", json_seconds, "json.loads", parse_seconds, 0.5)
    npz_seconds = measure_upload(arrays, NPZ, 5)
    yield Comparison(
        "1,000x1,000 upload, .npz", npz_seconds, "twice json.loads", 2 * parse_seconds, 10
    )

    large_text, large_arrays = build_game_files(3162)
    yield Comparison(
        "ten times the cells, .npz",
        measure_upload(large_arrays, NPZ, 1),
        "ten uploads",
        10 * npz_seconds,
    )
    seconds, max_latency = measure_with_health_checks(
        server, partial(client.post, "/v1/games", large_text)
    )
    yield Comparison("ten times the cells, JSON", seconds, "ten uploads", 10 * json_seconds)
    yield Comparison(
        "the slowest /healthz during that upload", max_latency, "the upload", seconds, 10
    )


def build_game_files(action_count):
    payoffs = np.random.default_rng(0).uniform(-1, 1, (action_count, action_count))
    file = io.BytesIO()
    np.savez(file, payoffs=payoffs)
    return to_json({"kind": "matrix", "payoffs": payoffs.tolist()}), file.getvalue()


def measure_with_health_checks(server, function):
    """Return the wall time of `function`, and the maximum health check latency during it."""
    thread, health_client, max_latency = threading.Thread(target=function), HttpClient(server), 0.0
    started = time.perf_counter()
    thread.start()
    while thread.is_alive():
        latency = measure_wall_time(partial(health_client.get, "/healthz"), 1, warm_up=False)
        max_latency = max(max_latency, latency)
        thread.join(0.01)
    return time.perf_counter() - started, max_latency


def compare_downloads(client):
    for run_count, checkpoint_count in (1000, 100), (10_000, 100), (1, 10_000):
        algorithm = {"name": "sbr", "steps": checkpoint_count}
        job_path = client.submit_and_wait(
            SMALL_EXPERIMENT
            | {"algorithm": algorithm, "runs": run_count, "checkpoints": checkpoint_count}
        )
        if run_count > 1:
            yield compare_with_json_dumps(
                client, f"result of {run_count:,} runs", f"{job_path}/result"
            )
            sbr_seconds = measure_wall_time(partial(client.get, f"{job_path}/trajectory"))
            gaps = np.random.default_rng(0).random((run_count, checkpoint_count + 1)).tolist()
            baseline_seconds = measure_wall_time(partial(serialize_statistics, gaps))
            workload = f"trajectory of {run_count:,} runs"
            yield Comparison(
                workload,
                sbr_seconds,
                "NumPy's statistics of curves held as lists",
                baseline_seconds,
            )
        else:
            workload = f"one run's {checkpoint_count:,} checkpoints"
            yield compare_with_json_dumps(client, workload, f"{job_path}/trajectory?run=0")

    job_path = client.submit_and_wait(SMALL_EXPERIMENT | {"runs": 8, "checkpoints": 100})
    curves = json.loads(client.get(f"{job_path}/trajectory"))
    for format in "png", "svg":
        sbr_seconds = measure_wall_time(partial(client.get, f"{job_path}/plot.{format}"))
        baseline_seconds = measure_wall_time(partial(render_with_pyplot, curves, format))
        yield Comparison(
            f"plot.{format}", sbr_seconds, "a plain pyplot figure, with no server", baseline_seconds
        )


def compare_with_json_dumps(client, workload, path):
    data = json.loads(client.get(path))
    sbr_seconds = measure_wall_time(partial(client.get, path))
    return Comparison(
        workload,
        sbr_seconds,
        "json.dumps of the response",
        measure_wall_time(partial(json.dumps, data)),
    )


def serialize_statistics(curves):
    array = np.array(curves)
    return json.dumps([f(array, axis=0).tolist() for f in (np.mean, np.std, np.min, np.max)])


def render_with_pyplot(curves, format):
    statistics = curves["metrics"]["nash_gap"]
    pyplot.figure(layout="tight")
    pyplot.plot(curves["steps"], statistics["mean"])
    pyplot.fill_between(curves["steps"], statistics["min"], statistics["max"], alpha=0.2)
    pyplot.gca().set(xlabel="steps", ylabel="Nash gap", title="sbr")
    pyplot.savefig(io.BytesIO(), format=format)
    pyplot.close()


def compare_sweeps_and_listing(client):
    def measure_sweep_submission(point_count):
        body = json.dumps(
            {"experiment": SMALL_EXPERIMENT, "grid": {"seed": list(range(point_count))}}
        ).encode()
        started = time.perf_counter()
        sweep = json.loads(client.post("/v1/sweeps", body))
        seconds = time.perf_counter() - started
        client.send("POST", f"/v1/sweeps/{sweep['id']}/cancel")
        return seconds

    small_sweep_seconds = min(measure_sweep_submission(500) for _ in range(2))
    yield Comparison(
        "submitting 5,000 points",
        measure_sweep_submission(5000),
        "ten sweeps of 500",
        10 * small_sweep_seconds,
    )
    health_seconds = measure_wall_time(partial(client.get, "/healthz"), 200)
    page_seconds = measure_wall_time(partial(client.get, "/v1/jobs?limit=50"), 50)
    yield Comparison(
        "a page of 50 jobs", page_seconds, "50 /healthz round trips", 50 * health_seconds
    )
