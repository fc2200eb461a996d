"""Plans a finished job again with a larger budget, continuing from its state where possible."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sbr_core.errors import InvalidInput
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.plan import Plan, build_plan
from sbr_core.limits import Limits
from sbr_core.schema.base import Spec
from sbr_core.schema.fields import Count
from sbr_core.schema.parsing import parse
from sbr_core.trajectory import Segment

# In sampled moves: about a second. Repeating this much work is always acceptable.
MAX_REPEATED_COST = 100_000_000


class _Budget(Spec):
    steps: Count


class Extension(NamedTuple):
    experiment: Experiment
    plan: Plan
    """Its output is the same whether a shard continues or starts at step 0."""


def plan_extension(
    experiment_fields: Mapping[str, Any], earlier_plan: Plan, steps: float, limits: Limits
) -> Extension:
    """Plan the experiment of `earlier_plan` with `steps` in all, or raise `InvalidInput`."""
    steps = parse(_Budget, {"steps": steps}).steps
    name, earlier_steps = (
        earlier_plan.algorithm.name,
        getattr(earlier_plan.algorithm, "steps", None),
    )
    if earlier_steps is None:
        raise InvalidInput("/steps", f"{name} has no steps to extend")
    if steps <= earlier_steps:
        detail = f"is {steps:,}, but must be a total above the finished job's {earlier_steps:,}"
        raise InvalidInput("/steps", detail)
    limits.check("max_steps", steps, "/steps", "steps")
    algorithm = dict(experiment_fields.get("algorithm") or {}) | {"name": name, "steps": steps}
    if algorithm.get("inner_steps"):
        algorithm.pop("outer_steps", None)
    experiment = parse(Experiment, {**experiment_fields, "algorithm": algorithm})
    plan = build_plan(experiment, limits, earlier_plan.game)
    return Extension(experiment, _plan_continuation(plan, earlier_plan) or plan)


def select_checkpoints(plan: Plan, earlier_segments: Iterable[Segment]) -> Iterator[Segment]:
    """Yield the checkpoints in `earlier_segments` that the extension `plan` also has."""
    steps = set(plan.checkpoint_steps)
    for segment in earlier_segments:
        if indices := [index for index, step in enumerate(segment.steps) if step in steps]:
            yield segment.select(indices, keep_policies=plan.keep_policies)


def _plan_continuation(plan: Plan, earlier: Plan) -> Plan | None:
    """Return `plan` adapted to continue `earlier`, or None if it should start at step 0."""
    if not _has_same_prefix(plan, earlier):
        return None
    earlier_budget, recorded_steps = earlier.algorithm.budget, earlier.checkpoint_steps
    steps = sorted(
        {
            _find_nearest(recorded_steps, step) if step <= earlier_budget else step
            for step in plan.checkpoint_steps
        }
    )
    has_same_checkpoints = steps == plan.checkpoint_steps
    # The checkpoints decide where a run stops.
    if plan.target_gap is not None and not has_same_checkpoints:
        return None
    shards = earlier.split_into_shards()
    # Starting again gives the plan's own checkpoints and parallelism.
    is_cheap = earlier.step_cost <= MAX_REPEATED_COST
    if is_cheap and len(shards) < len(plan.split_into_shards()):
        return None
    if not has_same_checkpoints and (is_cheap or 2 * earlier_budget <= plan.algorithm.budget):
        return None
    continuation = {
        "earlier_budget": earlier_budget,
        "fixed_checkpoint_steps": steps,
        "fixed_shard_starts": [shard.start for shard in shards],
    }
    return Plan(**{name: getattr(plan, name) for name in Plan.model_fields} | continuation)


def _has_same_prefix(plan: Plan, earlier: Plan) -> bool:
    """Return whether the first steps of `plan` produce only what `earlier` has stored."""
    if earlier.is_outdated or not (earlier.keeps_final_state and plan.algorithm.is_anytime):
        return False
    budget_fields = dict.fromkeys(["steps", "outer_steps"])
    return (
        plan.algorithm.model_copy(update=budget_fields)
        == earlier.algorithm.model_copy(update=budget_fields)
        and plan.record_samples == earlier.record_samples
        and plan.keep_policies <= earlier.keep_policies
    )


def _find_nearest(sorted_steps: list[int], step: int) -> int:
    index = bisect_left(sorted_steps, step)
    return min(sorted_steps[max(0, index - 1) : index + 1], key=lambda other: abs(other - step))
