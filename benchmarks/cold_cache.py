"""The processor time of `sbr_core.run` in a new process, with an empty and a full kernel cache."""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.harness import Comparison, build_catalog_spec

PROGRAM = "import json, sys, sbr_core; sbr_core.run(json.loads(sys.argv[1]))"
# The algorithm, the catalog game and the run count. Each compiles a different kernel.
CASES = [
    ("sbr", "random_matrix", 1),
    ("sbr", "random_matrix", 16),
    ("fictitious_play", "random_matrix", 16),
    ("vi_sbr", "garnet", 1),
    ("minimax_q", "garnet", 1),
]


def measure_process(experiment: dict[str, Any], cache_directory: str) -> float:
    """Return the processor time of a new process that runs `experiment` with `cache_directory`."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [sys.executable, "-c", PROGRAM, json.dumps(experiment)],
        env=os.environ | {"NUMBA_CACHE_DIR": cache_directory},
        check=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run_comparisons() -> Iterator[Comparison]:
    for name, game, run_count in CASES:
        experiment = {
            "game": build_catalog_spec(game),
            "algorithm": {"name": name, "steps": 10_000},
            "runs": run_count,
        }
        with TemporaryDirectory() as cache_directory:
            first_seconds = measure_process(experiment, cache_directory)
            second_seconds = measure_process(experiment, cache_directory)
        workload = f"The first `{name}` job, {run_count} run{'s' * (run_count > 1)}"
        yield Comparison(workload, first_seconds, "3 times the second", 3 * second_seconds, 1)
