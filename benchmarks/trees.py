"""`cfr` and `mccfr` beside OpenSpiel, noregret and a plain numba loop."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sbr_core
from benchmarks import tree_peers
from benchmarks.harness import Comparison, build_catalog_spec, measure_interleaved, measure_min_time
from sbr_core.algorithms.cfr.sampling_tree import build_sampling_tree
from sbr_core.games.catalog.leduc_poker import LeducPoker
from sbr_core.numerics.sequence_form import build_sequence_form

# Where `scripts/setup` installs uv, if the machine has none.
LOCAL_UV = Path(__file__).parents[1] / ".tools/bin/uv"
# OpenSpiel has no build for Python 3.15.
PEER_COMMAND = [
    *(shutil.which("uv") or LOCAL_UV, "run", "--no-project", "--isolated", "--python", "3.14"),
    *("--with", "open_spiel", "--with", "noregret", "python", "-I"),
    str(Path(__file__).with_name("tree_peer_process.py")),
]
LEDUC = build_catalog_spec("leduc_poker")


def time_run(game: dict[str, object], algorithm: dict[str, object], **fields: object) -> float:
    experiment = {"game": game, "algorithm": algorithm, **fields}
    results = [sbr_core.run(experiment, workers=1) for _ in range(3)]
    assert results[0].summary.get("converged", True)
    return min(result.compute_seconds for result in results)


def compare_outcome_sampling(episode_count: int = 10**6, run_count: int = 16) -> Comparison:
    game = LeducPoker().build()
    tree, _ = build_sampling_tree(game, build_sequence_form(game))
    nodes, regrets = (
        tree.nodes.astype(np.int32),
        np.r_[np.zeros(game.policy_size), game.chance_probabilities],
    )
    experiment = {
        "game": LEDUC,
        "algorithm": {"name": "mccfr", "steps": episode_count},
        "runs": run_count,
    }

    def run_peer() -> None:
        sizes = game.policy_size, tree.max_depth, episode_count
        tree_peers.sample_outcomes(nodes, regrets.copy(), tree.payoffs, *sizes)

    seconds, peer_seconds = measure_interleaved(
        lambda: sbr_core.run(experiment, workers=1).compute_seconds / run_count,
        lambda: measure_min_time(run_peer, 1),
    )
    return Comparison(
        "`mccfr`, Leduc, 1e6 episodes, each of 16 runs",
        seconds,
        "A plain numba loop",
        peer_seconds,
        2,
    )


def run_comparisons() -> Iterator[Comparison]:
    peers = json.loads(subprocess.run(PEER_COMMAND, check=True, stdout=subprocess.PIPE).stdout)
    seconds = time_run(LEDUC, {"name": "cfr", "variant": "plus", "steps": 10_000}) / 10_000
    yield Comparison("A CFR+ iteration, Leduc", seconds, "OpenSpiel", peers["openspiel"], 500)
    for name, target in ("leduc_poker", 100), ("liars_dice", 10):
        algorithm = {"name": "cfr", "steps": 20_000}
        seconds = time_run(build_catalog_spec(name), algorithm, target_gap=1e-5, checkpoints=200)
        workload = f"Default `cfr` to a NashConv of 1e-5, `{name}`"
        yield Comparison(workload, seconds, "noregret's CFR+", peers[name], target)
    yield compare_outcome_sampling()
