"""The ways to install sbr. No test builds the image, which needs a container engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.deployment import build_environment
from tests.support.processes import Process, find_free_port, wait_until
from tests.support.programs import find_program
from tests.worker.jobs import SMALL_EXPERIMENT

ROOT = Path(__file__).parents[2]


def run_command(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def assert_runs_a_job(port, **headers):
    url, headers = f"http://127.0.0.1:{port}/v1/jobs", {"Prefer": "wait=60", **headers}
    with httpx.Client(headers=headers, timeout=90, trust_env=False) as client:
        job_id = client.post(url, json=SMALL_EXPERIMENT).raise_for_status().json()["id"]
        wait_until(lambda: client.get(f"{url}/{job_id}").json()["status"] == "succeeded")


@pytest.fixture(scope="module")
def services():
    command = [find_program("docker-compose"), "config", "--format", "json"]
    return json.loads(run_command(*command, cwd=ROOT, env=build_environment()))["services"]


def test_the_lock_names_only_the_public_index():
    hosts = set(re.findall(r"://([^/\"]+)", (ROOT / "uv.lock").read_text()))
    assert hosts == {"pypi.org", "files.pythonhosted.org"}


def test_the_image_holds_the_whole_project_and_is_not_root():
    dockerfile = (ROOT / "Dockerfile").read_text()
    lines = re.findall(r"^COPY (?!--from)(.+) \S+$", dockerfile, re.MULTILINE)
    copied = {source for line in lines for source in line.split()}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {project["project"]["readme"], *(Path(path).parts[0] for path in packages)} <= copied
    assert all((ROOT / source).exists() for source in copied)
    assert {f"!{source}" for source in copied} <= set((ROOT / ".dockerignore").read_text().split())
    assert re.findall(r"^USER (.+)", dockerfile, re.MULTILINE) == ["sbr"]


def test_compose_publishes_only_the_api_and_only_on_loopback(services):
    ports = [
        (name, port) for name, service in services.items() for port in service.get("ports", [])
    ]
    assert [(name, port["host_ip"]) for name, port in ports] == [("api", "127.0.0.1")]
    assert Path(services["api"]["build"]["context"]) == ROOT
    assert services["postgres"]["volumes"][0]["type"] == "volume"


def test_compose_has_connections_for_the_documented_number_of_worker_processes(services):
    [limit] = re.findall(r"max_connections=(\d+)", " ".join(services["postgres"]["command"]))
    [process_count] = re.findall(
        r"enough for (\d+) worker processes", (ROOT / "docs/operations.md").read_text()
    )
    # At worst each process is a whole worker, with three connections. The API has 24.
    assert 3 * int(process_count) + 24 < int(limit)


def test_the_compose_commands_run_a_job(services, postgres_server, redis_server, tmp_path):
    port = str(find_free_port())
    local = {"postgres": postgres_server.create_url(), "redis": redis_server.create_url()}
    path = {"PATH": f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"}

    def rewrite_for_loopback(command):
        return [word.replace("8000", port).replace("0.0.0.0", "127.0.0.1") for word in command]

    def build_variables(name):
        variables = services[name]["environment"]
        variables = {
            key: local.get(urlsplit(value).hostname, value) for key, value in variables.items()
        }
        return build_environment(warm_up=0) | variables | path

    def start_service(name):
        command = rewrite_for_loopback(services[name]["command"])
        process = Process(command, tmp_path / name, env=build_variables(name))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        api, worker = start_service("api"), start_service("worker")
        api.wait_for(lambda: "serving on" in api.log)
        for name in ["api", "worker"]:
            run_command(
                *rewrite_for_loopback(services[name]["healthcheck"]["test"][1:]),
                env=build_variables(name),
            )
        assert_runs_a_job(port, Host="api:8000")
        assert "event=started" in worker.log


def build_wheel(source):
    run_command(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=source)
    return next((source / "dist").glob("*.whl"))


def commit_to_git(source):
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=0"]
    for command in [["init"], ["add", "."], [*author, "commit", "--message", "All"]]:
        run_command("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [build_wheel, commit_to_git])
def test_an_installed_copy_serves_a_job_away_from_the_checkout(package, tmp_path):
    source, target, port = tmp_path / "source", tmp_path / "installed", find_free_port()
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".?*", "dist", "__pycache__"))
    shutil.copy(ROOT / ".gitignore", source)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    run_command(
        sys.executable, "-m", "pip", "install", *offline, "--target", target, package(source)
    )
    shutil.rmtree(source)
    for directory in ["sbr_core", "worker/sbr_worker", "service/sbr_service"]:
        assert list_files(target / Path(directory).name) == list_files(ROOT / directory)

    variables = build_environment(database_url=f"sqlite:///{tmp_path}/sbr.db", warm_up=0)
    command = [target / "bin" / "sbr", "serve", "--port", port, "--workers", 1]
    api = Process(command, tmp_path / "log", cwd=tmp_path, env=variables | {"PYTHONPATH": target})
    try:
        api.wait_for(lambda: "serving on" in api.log)
        assert_runs_a_job(port)
    finally:
        api.kill()


def list_files(directory):
    paths = (path for path in directory.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(directory) for path in paths if path.is_file()}
