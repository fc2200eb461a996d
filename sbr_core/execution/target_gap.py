"""Stops each run of a shard at `target_gap`.

Runs share vector lanes, so a stopped run keeps being computed. Its result is frozen instead.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sbr_core.execution.shard_result import ShardResult
from sbr_core.metrics.snapshot import Snapshot


def get_stopped_mask(result: ShardResult) -> NDArray[np.bool_]:
    """Return the `[run]` mask of the runs in `result` that have reached the target."""
    return np.array([fields["converged"] for fields in result.extras])


def freeze_runs(result: ShardResult, frozen: ShardResult | None, target_gap: float) -> ShardResult:
    """Add `steps` and `converged` to the runs of `result`, keeping those that `frozen` stopped."""
    extras = [
        fields | {"steps": result.steps, "converged": gap <= target_gap}
        for fields, gap in zip(result.extras, result.metrics["nash_gap"].tolist(), strict=True)
    ]
    if frozen is None:
        return replace(result, extras=extras)
    is_stopped = get_stopped_mask(frozen)
    merged = {
        name: _merge_rows(getattr(result, name), getattr(frozen, name), is_stopped)
        for name in ("policies", "values", "estimates", "metrics")
    }
    extras = [
        old if old["converged"] else new for new, old in zip(extras, frozen.extras, strict=True)
    ]
    return replace(result, extras=extras, **merged)


def freeze_snapshot(snapshot: Snapshot, frozen: ShardResult) -> Snapshot:
    """Return `snapshot` with the stopped runs of `frozen`, so a later overflow fails nothing."""
    trees = [snapshot.policies, snapshot.estimates], [frozen.policies, frozen.estimates]
    policies, estimates = _merge_rows(*trees, get_stopped_mask(frozen))
    return replace(snapshot, policies=policies, estimates=estimates)


def _merge_rows(current: Any, frozen: Any, is_stopped: NDArray[np.bool_]) -> Any:
    if isinstance(current, dict):
        return {key: _merge_rows(tree, frozen[key], is_stopped) for key, tree in current.items()}
    if isinstance(current, list):
        return [_merge_rows(*trees, is_stopped) for trees in zip(current, frozen, strict=True)]
    merged = np.array(current, order="C")
    merged[is_stopped] = frozen[is_stopped]
    return merged
