"""The installed `examples/plugin` package on real servers, and workers that lack a plug-in."""

import shutil
import tomllib
from configparser import ConfigParser
from pathlib import Path

import pytest

import sbr_core
from examples.plugin.sbr_optimistic_q import OptimisticQ
from tests.support.deployment import MODES, Deployment, deploy
from tests.worker.jobs import count_events, start_job

PACKAGE_DIRECTORY = Path(__file__).parents[2] / "examples" / "plugin"
GAME = {"kind": "catalog", "name": "garnet"}
STEP_COUNT = 2000
GAME_PLUGIN_SOURCE = """
import sbr_core
from sbr_core.games.catalog.matching_pennies import MatchingPennies

@sbr_core.register_game
class RenamedPennies(MatchingPennies):
    name = "renamed_pennies"
"""
INSTALLED_GAME_SOURCE = """
from sbr_core.games.catalog.matching_pennies import MatchingPennies

class InstalledPennies(MatchingPennies):
    name = "installed_pennies"
"""


@pytest.fixture(scope="module")
def plugin_variables(tmp_path_factory):
    """The environment variables of a process that has `optimistic_q` and two games."""
    target_directory = tmp_path_factory.mktemp("site-packages")
    shutil.copy(PACKAGE_DIRECTORY / "sbr_optimistic_q.py", target_directory)
    # Writing the metadata that an installer would write avoids downloading a build backend.
    project = tomllib.loads((PACKAGE_DIRECTORY / "pyproject.toml").read_text())["project"]
    metadata_directory = target_directory / "sbr_optimistic_q-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1\n")
    entry_points = ConfigParser()
    entry_points.read_dict(project["entry-points"])
    entry_points["sbr.games"] = {"installed_pennies": "installed_game:InstalledPennies"}
    (target_directory / "installed_game.py").write_text(INSTALLED_GAME_SOURCE)
    with (metadata_directory / "entry_points.txt").open("w") as file:
        entry_points.write(file)
    (target_directory / "game_plugin.py").write_text(GAME_PLUGIN_SOURCE)
    return {"PYTHONPATH": str(target_directory), "SBR_PLUGINS": "game_plugin"}


@pytest.mark.parametrize("mode", MODES)
def test_a_sweep_with_a_plugin_is_bit_identical_to_the_library(mode, plugin_variables):
    experiment = {"game": GAME, "algorithm": {"steps": STEP_COUNT}, "runs": 3, "seed": 5}
    request = {"experiment": experiment, "grid": {"algorithm.name": ["optimistic_q", "vi_sbr"]}}
    algorithms = [OptimisticQ(steps=STEP_COUNT), {"name": "vi_sbr", "steps": STEP_COUNT}]
    with deploy(mode, variables=plugin_variables) as server:
        sweep = server.client.post("/v1/sweeps", json=request).raise_for_status().json()
        for job, algorithm in zip(sweep["jobs"], algorithms, strict=True):
            expected = sbr_core.run(experiment | {"algorithm": algorithm})
            assert server.wait(job["id"])["status"] == "succeeded"
            result = server.get(job["id"], "/result")
            trajectory = server.get(job["id"], "/trajectory")
            assert result["runs"] == expected.model_dump(mode="json")["runs"]
            assert trajectory == expected.trajectory.model_dump(mode="json")


def test_a_worker_without_the_plugin_fails_the_job_and_continues(plugin_variables, tmp_path):
    plugin_experiment = {"game": GAME, "algorithm": {"name": "optimistic_q", "steps": STEP_COUNT}}
    built_in_experiment = {"game": GAME, "algorithm": {"name": "minimax"}}
    with (
        deploy("celery") as server,
        Deployment(tmp_path, 0, plugin_variables, **server.settings) as plugin_api,
    ):
        server.wait_for_workers()
        workers = server.list_workers()
        job = server.wait(plugin_api.submit(plugin_experiment))
        assert job["status"] == "failed"
        assert "'optimistic_q' is not installed on the worker" in job["error"]
        assert server.client.post("/v1/jobs", json=plugin_experiment).status_code == 422

        # The API stores the built game, so the worker does not need a game's plug-in.
        game = {"kind": "catalog", "name": "renamed_pennies"}
        job_id = plugin_api.submit(built_in_experiment | {"game": game})
        assert server.wait(job_id)["status"] == "succeeded"
        assert server.get(job_id, "/result")["runs"]
        assert server.list_workers() == workers


def test_a_plugin_resumes_after_a_kill_and_its_outputs_need_no_plugin(plugin_variables, tmp_path):
    step_count = 30_000_000
    experiment = {"game": GAME, "algorithm": {"name": "optimistic_q", "steps": step_count}}
    expected = sbr_core.run(experiment | {"algorithm": OptimisticQ(steps=step_count)})
    with Deployment(tmp_path, 1, plugin_variables, lease_seconds=2) as server:
        job_id = start_job(server, experiment)
        [worker] = server.list_workers()
        worker.kill()
        assert server.wait(job_id)["status"] == "succeeded"
        assert count_events(server, job_id, "lease_expired") >= 1
        assert count_events(server, job_id, "restarted") == 0
    with Deployment(tmp_path, 0) as server:
        assert server.get(job_id, "/result")["runs"] == expected.model_dump(mode="json")["runs"]
        assert server.get(job_id, "/trajectory") == expected.trajectory.model_dump(mode="json")
        for path in f"/jobs/{job_id}", f"/v1/jobs/{job_id}/plot.svg":
            assert "optimistic_q" in server.client.get(path).raise_for_status().text


def test_the_catalog_the_schema_and_the_dashboard_have_plugins(plugin_variables):
    with deploy("embedded", variables=plugin_variables) as server:
        for name, paths in {
            "optimistic_q": ["/v1/catalog/algorithms", "/openapi.json", "/new"],
            "renamed_pennies": ["/v1/catalog/games", "/new"],
            "installed_pennies": ["/v1/catalog/games", "/new"],
        }.items():
            for path in paths:
                assert name in server.client.get(path).raise_for_status().text, path
        game = {"kind": "catalog", "name": "installed_pennies"}
        job_id = server.submit({"game": game, "algorithm": {"name": "optimistic_q", "steps": 100}})
        assert server.wait(job_id)["status"] == "succeeded"
        page = server.client.get(f"/jobs/{job_id}").raise_for_status().text
        assert "optimistic_q" in page
        assert 'class="curve' in page
