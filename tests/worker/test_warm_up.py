"""Background compilation never blocks a job."""

import itertools
import json
import os
import re
from ctypes import c_int
from pathlib import Path

import sbr_core
from sbr_core.compiler.cache import get_cache_directory
from sbr_core.execution.warm_up import generate_warm_up_plans
from sbr_worker.supervisor import warm_up
from tests.support.deployment import deploy
from tests.support.processes import wait_until
from tests.worker.jobs import SMALL_EXPERIMENT, build_new_job


def test_one_process_compiles_at_low_priority_while_jobs_run():
    parent_niceness = os.nice(0)
    with deploy("embedded", workers=1, warm_up=1) as server:

        def is_compiling_or_done():
            niced = [
                child for child in server.api.list_descendants() if child.nice() > parent_niceness
            ]
            return len(niced) == 1 or "kernels ready" in server.log

        server.api.wait_for(is_compiling_or_done)
        assert server.run(SMALL_EXPERIMENT)["steps"] == SMALL_EXPERIMENT["algorithm"]["steps"]
        assert "Traceback" not in server.log


def test_the_first_plan_is_the_job_in_the_readme():
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    expected = build_new_job(json.loads(re.search(r"--json '(.+?)'", readme, re.DOTALL)[1])).plan
    plan = next(generate_warm_up_plans())
    assert (plan.algorithm.name, plan.runs) == (expected.algorithm.name, expected.runs)
    assert plan.game.action_counts.tolist() == expected.game.action_counts.tolist()


def test_jobs_run_when_the_cache_cannot_be_written(tmp_path):
    # Unlike permissions, a file in the directory's place also stops root.
    (tmp_path / "file").touch()
    variables = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], str(tmp_path / "file/cache"))
    with deploy("embedded", 1, variables, warm_up=1) as server:
        server.run(SMALL_EXPERIMENT)
        wait_until(lambda: "kernel cache is not writable" in server.log)
        assert "Traceback" not in server.log


def test_jobs_run_when_every_cache_entry_is_truncated(tmp_path):
    expected = sbr_core.run(SMALL_EXPERIMENT).model_dump(mode="json")["runs"]
    for path in get_cache_directory().glob("*.kernel"):
        with path.open("rb") as entry:
            (tmp_path / path.name).write_bytes(entry.read(100))
    with deploy("embedded", 1, {"NUMBA_CACHE_DIR": str(tmp_path)}) as server:
        assert server.run(SMALL_EXPERIMENT)["runs"] == expected
    assert any(path.stat().st_size > 100 for path in tmp_path.iterdir())


def test_workers_load_only_what_has_been_compiled(monkeypatch):
    loaded, compiled_count = [], c_int(0)
    monkeypatch.setattr(warm_up, "run_plan", loaded.append)
    loader = warm_up.KernelLoader(compiled_count)
    for count in [0, 2]:
        compiled_count.value = count
        for _ in range(3):
            loader.load_next()
        assert loaded == list(itertools.islice(generate_warm_up_plans(), count))
