"""Common generators build working clients from the OpenAPI document."""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import numpy as np
import pytest
import schemathesis
from filelock import FileLock
from platformdirs import user_cache_path

import sbr_core
from tests.service.api.common import GAME, SMALL_EXPERIMENT

PYTHON_GENERATOR = "openapi-python-client==0.29.1"
JAVA_GENERATOR = "openapi-generator-cli==7.29.0"
NODE_PACKAGES = ["openapi-typescript@7.13.0", "typescript@5.9.3"]
README = Path(__file__).parents[3] / "README.md"


@pytest.fixture(scope="module")
def document(server):
    return server.client.get("/openapi.json").json()


def run_command(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert process.returncode == 0, process.stdout + process.stderr


def install_once(name, *command):
    """Run `command` with a cache directory as its last argument, unless it has succeeded before."""
    directory = user_cache_path("sbr-tests", ensure_exists=True) / name
    with FileLock(f"{directory}.lock"):
        if not (directory / "installed").exists():
            run_command(*command, directory)
            (directory / "installed").touch()
    return directory


def test_the_document_is_valid_openapi(document):
    schemathesis.openapi.from_dict(document).validate()


@pytest.mark.parametrize(
    ("body", "is_valid"),
    [
        ({"game": GAME}, True),
        ({"game": GAME, "algorithm": {"name": "sbr"}}, True),
        ({"game": GAME, "algorithm": {"steps": 10}}, False),
        ({}, False),
        ({"game": {"payoffs": [[1]]}}, False),
        ({"game": GAME, "algorithm": {"name": "sbr", "stepsize": {"alpha": 1, "beta": 1}}}, False),
    ],
)
def test_the_schema_and_the_server_agree_on_what_is_required(server, document, body, is_valid):
    schema = {"$ref": "#/components/schemas/Experiment", "components": document["components"]}
    assert jsonschema_rs.is_valid(schema, body) == is_valid
    assert server.client.post("/v1/jobs", json=body).is_success == is_valid


def test_a_generated_python_client_runs_a_job(server, document, tmp_path, monkeypatch):
    # It is installed apart because it pins older versions of sbr's dependencies.
    pip_command = sys.executable, "-m", "pip", "install", "--upgrade", PYTHON_GENERATOR, "--target"
    environment = os.environ | {"PYTHONPATH": str(install_once(PYTHON_GENERATOR, *pip_command))}
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    # The generator knows one binary media type.
    file_types = set(re.findall(r'"(\w+/[\w.+-]+)": {"schema": {"type": "s', json.dumps(document)))
    overrides = dict.fromkeys(file_types, "application/octet-stream")
    config = {"post_hooks": [], "content_type_overrides": overrides}
    (tmp_path / "config.json").write_text(json.dumps(config))
    run_command(
        *[sys.executable, "-m", "openapi_python_client", "generate", "--fail-on-warning"],
        *["--path=openapi.json", "--config=config.json", "--meta=none", "--output-path=generated"],
        cwd=tmp_path,
        env=environment,
    )
    monkeypatch.syspath_prepend(tmp_path)
    models = importlib.import_module("generated.models")
    experiment = models.Experiment(
        game=models.MatrixGame(payoffs=GAME["payoffs"]),
        algorithm=models.Sbr(steps=200),
        runs=3,
        checkpoints=4,
    )
    with importlib.import_module("generated").Client(server.url) as client:

        def call(operation, *arguments, **options):
            module = importlib.import_module(f"generated.api.{operation}")
            return module.sync(*arguments, client=client, **options)

        job = call("jobs.submit_job", body=experiment, prefer="wait=60")
        assert job.status == "succeeded"
        result = call("results.get_result", job.id)
        assert call("results.get_trajectory", job.id).steps == [0, 50, 100, 150, 200]
    expected = sbr_core.run(SMALL_EXPERIMENT)
    assert result.runs[2].policies[0] == expected.runs[2].policies[0].tolist()
    assert result.algorithm.name == "sbr"


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_a_client_from_openapi_generator_runs_jobs(server, document, tmp_path, monkeypatch):
    pip_command = sys.executable, "-m", "pip", "install", "--upgrade", JAVA_GENERATOR, "--target"
    [jar] = install_once(JAVA_GENERATOR, *pip_command).glob("*/*.jar")
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    run_command(
        *["java", "-jar", jar, "generate", "--generator-name=python", "--input-spec=openapi.json"],
        "--global-property=apis,models,supportingFiles,apiTests=false,modelTests=false",
        cwd=tmp_path,
    )
    monkeypatch.syspath_prepend(tmp_path)
    generated = importlib.import_module("openapi_client")
    client = generated.ApiClient(generated.Configuration(host=server.url))
    three_players = {"kind": "n_player", "payoffs": np.arange(24.0).reshape(3, 2, 2, 2).tolist()}
    warm_start = {"name": "sbr", "steps": 200, "initial_policies": [[0.8, 0.1, 0.1]] * 2}
    for experiment in [
        SMALL_EXPERIMENT,
        {"game": GAME, "algorithm": warm_start},
        {"game": three_players, "algorithm": {"name": "nash"}},
        {"game": {"kind": "catalog", "name": "garnet"}, "algorithm": {"name": "minimax"}},
    ]:
        body = generated.Experiment.from_dict(experiment)
        job = generated.JobsApi(client).submit_job(body, prefer="wait=60")
        assert job.status == "succeeded"
        result = generated.ResultsApi(client).get_result(job.id)
        trajectory = generated.ResultsApi(client).get_trajectory(job.id)
        expected = sbr_core.run(experiment)
        assert result.runs[0].policies[0] == expected.runs[0].policies[0].tolist()
        assert trajectory.to_dict()["steps"] == expected.trajectory.steps


@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js")
def test_the_readme_body_type_checks_under_openapi_typescript(document, tmp_path):
    directory = install_once("+".join(NODE_PACKAGES), "npm", "install", *NODE_PACKAGES, "--prefix")
    programs = directory / "node_modules" / ".bin"
    body = re.search(r"--json '(.*?)'", README.read_text(), re.DOTALL)[1]
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    (tmp_path / "main.ts").write_text(f"""
        import type {{ paths }} from "./schema";
        type Body = paths["/v1/jobs"]["post"]["requestBody"]["content"]["application/json"];
        export const bodies: Body[] = [{body}, {json.dumps(SMALL_EXPERIMENT)}];
        // @ts-expect-error: `kind` is required
        export const invalid: Body = {{ game: {{ payoffs: [[1]] }} }};
    """)
    run_command(programs / "openapi-typescript", "openapi.json", "-o", "schema.ts", cwd=tmp_path)
    run_command(programs / "tsc", "--strict", "--noEmit", "--lib", "es5", "main.ts", cwd=tmp_path)
