"""Minimal plans that together compile every algorithm's kernels before a job needs them."""

from collections.abc import Iterator
from typing import Any

from sbr_core.algorithms.process import MAX_SCALAR_RUNS
from sbr_core.algorithms.registry import ALGORITHMS
from sbr_core.algorithms.sampled.process import SampledProcess
from sbr_core.errors import InvalidInput
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.plan import Plan, build_plan
from sbr_core.limits import Limits
from sbr_core.schema.parsing import parse

GAMES = [
    {"kind": "catalog", "name": "random_matrix"},
    {"kind": "catalog", "name": "garnet"},
    {"kind": "catalog", "name": "flow_grid"},
    {"kind": "catalog", "name": "kuhn_poker"},
    {"kind": "catalog", "name": "team"},
]
# Vectorized learners have another kernel for this many actions.
MANY_ACTION_GAME = {
    "kind": "catalog",
    "name": "random_matrix",
    "params": {"rows": SampledProcess.min_narrow_action_count},
}
# The first job that most users submit, from the README.
FIRST_EXPERIMENT = {
    "game": {"kind": "matrix", "payoffs": [[2, -1], [-1, 1]]},
    "algorithm": {"name": "sbr", "steps": 10},
}
# Options that compile additional kernels.
VARIANTS = [
    {"name": "vpg", "opponent_model": "variational"},
    {"name": "flow_equilibrium", "method": "trajectory_balance"},
    {"name": "nash", "find": "all"},
]


def generate_warm_up_plans() -> Iterator[Plan]:
    """Yield the plan of `FIRST_EXPERIMENT`, then each algorithm's on each game that it supports."""
    yield build_plan(parse(Experiment, FIRST_EXPERIMENT), Limits())
    for variant in [*({"name": name} for name in ALGORITHMS), *VARIANTS]:
        algorithm: dict[str, Any] = dict(variant)
        algorithm_class = ALGORITHMS[variant["name"]]
        if "steps" in algorithm_class.model_fields:
            algorithm["steps"] = 10
        if "temperature" in algorithm_class.model_fields:
            algorithm["temperature"] = 1.0
        for run_count in (1, MAX_SCALAR_RUNS + 1):
            has_lanes = algorithm_class.is_vectorized and run_count > 1
            for game in [*GAMES, MANY_ACTION_GAME] if has_lanes else GAMES:
                experiment = {"game": game, "algorithm": algorithm, "runs": run_count}
                try:
                    plan = build_plan(parse(Experiment, experiment), Limits())
                except InvalidInput:
                    continue
                if plan.runs == run_count:
                    yield plan
