"""Checks of what the service relies on in an algorithm. Each takes an experiment's fields."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

import numpy as np

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.registry import parse_algorithm
from sbr_core.errors import InvalidInput
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.plan import Plan, build_plan
from sbr_core.execution.records import decode_plan, encode_plan
from sbr_core.execution.result import assemble_result
from sbr_core.execution.runner import run
from sbr_core.execution.serialization import deserialize_tree, serialize_tree
from sbr_core.execution.shard import Shard
from sbr_core.execution.shard_result import ShardResult
from sbr_core.games.markov import MarkovGame
from sbr_core.limits import Limits
from sbr_core.schema.parsing import parse
from sbr_core.trajectory import Segment, aggregate_segments

type Fields = dict[str, Any]

# More than a block of vector lanes, and no multiple of one.
RUN_COUNT = 19
DEFAULT_STEPS = 300
DEFAULT_GAMES: list[Fields] = [
    {"kind": "catalog", "name": "random_matrix", "params": {"rows": 4, "columns": 3}},
    {"kind": "matrix", "payoffs": [[1, 2, 0]]},
    *({"kind": "matrix", "payoffs": np.full((2, 3), payoff)} for payoff in (0, 1e-300, 1e300)),
    {"kind": "catalog", "name": "stag_hunt"},
    {"kind": "catalog", "name": "big_match"},
    {"kind": "catalog", "name": "garnet", "params": {"states": 3, "horizon": 3}},
    {"kind": "catalog", "name": "congestion"},
    {"kind": "catalog", "name": "flow_grid"},
    {"kind": "catalog", "name": "kuhn_poker"},
]


def check_algorithm(
    algorithm: Algorithm | Mapping[str, Any], games: Iterable[Any] = DEFAULT_GAMES
) -> int:
    """Run every check on each of `games` that the registered `algorithm` accepts.

    Returns the number of those games. Raises `AssertionError` at the first violation, or if the
    algorithm accepts none. If `algorithm` has `steps` and does not set them, it gets 300.
    """
    parsed = parse_algorithm(algorithm)
    if "steps" in type(parsed).model_fields.keys() - parsed.model_fields_set:
        parsed = parsed.model_copy(update={"steps": DEFAULT_STEPS})
    accepted_count = 0
    for game in games:
        experiment = {"game": game, "algorithm": parsed, "runs": RUN_COUNT, "checkpoints": 6}
        try:
            description = _plan_experiment(experiment).game.describe()
        except InvalidInput as error:
            if error.problems[0].pointer.startswith("/algorithm"):
                continue
            raise
        accepted_count += 1
        for check in check_policies_and_values, *REPEATABILITY_CHECKS:
            try:
                check(experiment)
            except Exception as error:
                error.add_note(f"in {check.__name__}, on the game: {description}")
                raise
    _require(accepted_count > 0, f"{parsed.name} accepts none of the games")
    return accepted_count


def check_policies_and_values(experiment: Fields) -> None:
    """Policies are distributions over the real actions, and values lie within the rewards."""
    plan = _plan_experiment(experiment)
    _require(not plan.is_outdated, "the resolved parameters must validate again; is it registered?")
    game, last_run = plan.game, run(experiment).runs[-1]
    for player, policy in enumerate(last_run.policies):
        rows, uniform_rows = (
            _list_rows(formatted, game.policy_layout)
            for formatted in (policy, game.format_run(player, game.get_uniform_policy(player)))
        )
        _require(
            list(map(len, rows)) == list(map(len, uniform_rows)), "a policy has the wrong shape"
        )
        _require(all(min(row) >= 0 for row in rows), "a policy has a negative probability")
        _require(all(abs(sum(row) - 1) <= 1e-12 for row in rows), "a policy does not sum to 1")
        if game.kind == "markov":
            markov_game, values = cast(MarkovGame, game), last_run.values[player]
            bounds = markov_game.rewards[player] * markov_game.effective_horizon
            margin = 1e-9 * np.abs(bounds).max()
            is_bounded = (
                bounds.min() - margin <= np.min(values) <= np.max(values) <= bounds.max() + margin
            )
            _require(is_bounded, "a value lies outside the range of the discounted rewards")


def check_echoed_algorithm(experiment: Fields) -> None:
    """The parameters that a result reports repeat it."""
    first = run(experiment)
    second = run(experiment | {"algorithm": json.loads(first.model_dump_json())["algorithm"]})
    _require(second.algorithm == first.algorithm, "resolve must be idempotent")
    _require(second.runs == first.runs, "the reported parameters must repeat the runs")


def check_run_independence(experiment: Fields) -> None:
    """A run depends only on the seed and its index."""
    runs = run(experiment).runs
    message = "a run must not depend on the number of runs or on the checkpoints"
    _require(run(experiment | {"runs": 1, "checkpoints": 1}).runs == runs[:1], message)
    few_runs = experiment | {"runs": 5, "checkpoints": 13, "checkpoint_spacing": "log"}
    _require(run(few_runs).runs == runs[:5], message)


def check_seed(experiment: Fields) -> None:
    """The seed matters exactly if the algorithm declares itself random, given a choice to make."""
    plan = _plan_experiment(experiment)
    recording = experiment | {"record_samples": 20 * plan.algorithm.records_samples}
    first, second = (run(recording | {"seed": seed}) for seed in (0, 1))
    has_differed = (first.runs, first.samples) != (second.runs, second.samples)
    _require(
        plan.algorithm.is_random or not has_differed, "the seed matters, but is_random is false"
    )
    is_indifferent = not plan.algorithm.records_samples and _has_constant_rewards(plan)
    is_consistent = has_differed or is_indifferent or not plan.algorithm.is_random
    _require(is_consistent, "is_random is true, but the seed changes nothing")


def check_resuming(experiment: Fields) -> None:
    """Splitting the runs into shards, and restoring saved states, change nothing."""
    plan = _plan_experiment(experiment)
    segments: list[Segment] = []
    shard_results = []
    for run_indices in [range(2, plan.runs), range(2)] if plan.runs > 2 else [range(plan.runs)]:
        shard = Shard(plan, run_indices)
        while not shard.finished:
            segments += filter(None, [shard.advance(0) for _ in range(2) if not shard.finished])
            shard = Shard(plan, run_indices, shard.save())
        shard_results.append(ShardResult.from_bytes(shard.get_result().to_bytes()))
    expected, resumed = run(experiment), assemble_result(plan, shard_results)
    is_equal = (resumed.runs, resumed.summary) == (expected.runs, expected.summary)
    _require(
        is_equal and aggregate_segments(segments) == expected.trajectory,
        "a resumed run differs: `state` must hold every array that changes, updated in place",
    )


REPEATABILITY_CHECKS: list[Callable[[Fields], None]] = [
    check_echoed_algorithm,
    check_run_independence,
    check_seed,
    check_resuming,
]


def _plan_experiment(experiment: Fields) -> Plan:
    """Return the plan as a worker reads it from storage."""
    plan = build_plan(parse(Experiment, experiment), Limits())
    return decode_plan(deserialize_tree(serialize_tree(encode_plan(plan)), "plan"))


def _has_constant_rewards(plan: Plan) -> bool:
    tables = plan.game.get_payoff_tables()
    return tables is not None and not any(map(np.ptp, tables))


def _list_rows(policy: Any, layout: str) -> list[Any]:
    if layout == "by_action":
        return [policy]
    return list(policy.values() if layout == "by_node" else policy)


def _require(condition: Any, message: str) -> None:
    # Not `assert`, which `python -O` removes.
    if not condition:
        raise AssertionError(message)
