"""Real `sbr serve` and `sbr worker` processes, in either mode."""

import os
import re
import signal
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from tests.support.processes import TIMEOUT_SECONDS, Process, find_free_port, has_exited, wait_until
from tests.support.servers import Postgres, Redis

MODES = ["embedded", "celery"]


def build_environment(**settings):
    """Return this process's environment, with `settings` as its only `SBR_` variables."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SBR_")}
    return inherited | {f"SBR_{name.upper()}": str(value) for name, value in settings.items()}


class Deployment:
    """`with Deployment(directory, api_keys="k") as server:` serves at `server.url`.

    Keywords are settings, and `variables` extends the environment. By default it is embedded,
    on SQLite, and compiles nothing ahead. Given a `broker_url`, it also starts one `sbr worker`.
    `python` selects the interpreter, and so the installation of sbr.
    """

    def __init__(self, directory, workers=1, variables=None, python=sys.executable, **settings):
        self.python = python
        self.directory = directory
        self.worker_count = workers
        self.settings = {"database_url": f"sqlite:///{directory}/sbr.db", "warm_up": 0} | settings
        self.has_broker = "broker_url" in settings
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, timeout=TIMEOUT_SECONDS, trust_env=False)
        self.processes = []
        self.variables = variables or {}

    def __enter__(self):
        try:
            if self.has_broker and self.worker_count:
                self.start_worker()
            self.start_api()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.client.close()
        for process in self.processes:
            # A kill would leave semaphores and temporary files behind.
            descendants = process.list_descendants()
            try:
                process.send(signal.SIGTERM)
                wait_until(lambda remaining=descendants: all(map(has_exited, remaining)))
            finally:
                process.kill()

    def start_api(self):
        workers = [] if self.has_broker else ["--workers", self.worker_count]
        self.api = self.start("serve", "--port", self.port, *workers)
        self.api.wait_for(self._is_alive)

    def start_worker(self):
        self.worker = self.start("worker", "--workers", self.worker_count)

    def start(self, *arguments):
        """Run an `sbr` command with this deployment's settings."""
        return self.start_module("sbr_service", *arguments)

    def start_module(self, module, *arguments):
        """Run the Python `module` with this deployment's settings."""
        command = [self.python, "-P", "-m", module, *arguments]
        log_file = self.directory / f"{module}-{len(self.processes)}.log"
        variables = build_environment(**self.settings) | self.variables
        self.processes.append(Process(command, log_file, env=variables))
        return self.processes[-1]

    @property
    def log(self):
        return "".join(process.log for process in self.processes)

    @property
    def supervisor(self):
        """The process whose children run the jobs."""
        return self.worker if self.has_broker else self.api

    def list_workers(self):
        """Return the supervisor's ready workers, as psutil processes."""
        ready = set(map(int, re.findall(r"\[(\d+)\] worker ready", self.supervisor.log)))
        children = self.supervisor.list_descendants()
        return [child for child in children if child.pid in ready and not has_exited(child)]

    def wait_for_workers(self):
        self.supervisor.wait_for(lambda: len(self.list_workers()) == self.worker_count)

    def submit(self, experiment):
        return self.client.post("/v1/jobs", json=experiment).raise_for_status().json()["id"]

    def get(self, job_id, part=""):
        return self.client.get(f"/v1/jobs/{job_id}{part}").raise_for_status().json()

    def get_metric(self, name):
        """Return the value of the metric `name`, summed over its labels."""
        text = self.client.get("/metrics").raise_for_status().text
        return sum(map(float, re.findall(rf"^{name}\b.* (\S+)$", text, re.MULTILINE)))

    def wait(self, job_id):
        """Return the job `job_id` once it has finished."""

        def get_finished_job():
            response = self.client.get(f"/v1/jobs/{job_id}", headers={"Prefer": "wait=30"})
            job = response.raise_for_status().json()
            return job if job["finished_at"] else None

        return wait_until(get_finished_job)

    def run(self, experiment):
        """Submit `experiment`, assert that it succeeds, and return its result."""
        job = self.wait(self.submit(experiment))
        assert job["status"] == "succeeded", job
        return self.get(job["id"], "/result")

    def _is_alive(self):
        try:
            return self.client.get("/healthz").is_success
        except httpx.TransportError:
            return False


@contextmanager
def deploy(mode, workers=1, variables=None, **settings):
    """Yield a deployment in a temporary directory; on Celery it has `.redis` and `.postgres`."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sbr-")))
        redis = postgres = None
        if mode == "celery":
            redis, postgres = stack.enter_context(Redis()), stack.enter_context(Postgres())
            settings |= {"broker_url": redis.create_url(), "database_url": postgres.create_url()}
        deployment = Deployment(directory, workers, variables, **settings)
        deployment.redis, deployment.postgres = redis, postgres
        yield stack.enter_context(deployment)
