"""Checkpoints as shards emit them, and the curves that callers read."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice, pairwise
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from sbr_core.games.base import Game, PolicyLayout
from sbr_core.metrics.statistics import compute_extended_statistics, compute_statistics
from sbr_core.schema.arrays import Arrays, Floats, Numbers
from sbr_core.schema.base import OutputModel

CURVE_COLUMNS = ("run", "step", "metric", "value")
MAX_UNSPILLED_BYTES = 2**26
MAX_VALUES_PER_WINDOW = 2_000_000

OMIT_NONE = Field(exclude_if=lambda value: value is None)
OptionalNumbers = Annotated[Numbers | None, OMIT_NONE]


@dataclass(frozen=True)
class Segment:
    """Consecutive checkpoints of one shard. Every array is `[checkpoint, run, ...]`."""

    first_run: int
    steps: list[int]
    metrics: dict[str, Floats]
    """NaN after the checkpoint at which a run stopped."""
    policies: list[Floats]
    """An entry for each player; empty if the plan keeps no policies, as are the estimates."""
    estimates: dict[str, list[Floats]]

    @property
    def runs(self) -> range:
        return range(self.first_run, self.first_run + next(iter(self.metrics.values())).shape[1])

    def count_checkpoints(self) -> list[int]:
        """Return the number of checkpoints that each run has reached."""
        counts: list[int] = (~np.isnan(next(iter(self.metrics.values())))).sum(axis=0).tolist()
        return counts

    def select(self, indices: list[int], keep_policies: bool = True) -> Self:
        """Return a copy of the checkpoints at `indices`."""
        profiles = [self.policies, self.estimates] if keep_policies else [[], {}]
        arrays = index_arrays([self.metrics, *profiles], indices)
        return type(self)(self.first_run, [self.steps[index] for index in indices], *arrays)

    def build_curve_columns(self) -> Arrays:
        """Return `CURVE_COLUMNS`, with a row for each run, checkpoint and metric, in that order."""
        values = np.stack([array.T for array in self.metrics.values()], axis=-1)
        rows, checkpoints, metrics = indices = np.nonzero(~np.isnan(values))
        steps, names = np.array(self.steps), np.array(list(self.metrics), object)
        columns = self.first_run + rows, steps[checkpoints], names[metrics], values[indices]
        return dict(zip(CURVE_COLUMNS, columns, strict=True))


class Band(OutputModel):
    """A metric over the runs, at each checkpoint. With one run, only the first four are set."""

    mean: Numbers
    std: Numbers
    min: Numbers
    max: Numbers
    ci_low: OptionalNumbers = None
    """With `ci_high`, the 95% Student t confidence interval of the mean."""
    ci_high: OptionalNumbers = None
    q05: OptionalNumbers = None
    """The 5% quantile."""
    q25: OptionalNumbers = None
    median: OptionalNumbers = None
    q75: OptionalNumbers = None
    q95: OptionalNumbers = None


class Trajectory(OutputModel):
    """Each checkpoint aggregates the `count` runs that have reached it."""

    steps: list[int]
    count: list[int]
    metrics: dict[str, Band]


class RunTrajectory(Trajectory):
    """One run's checkpoints. Policies and estimates, if kept, are `[checkpoint][player]`."""

    run: int
    policy_layout: PolicyLayout = "by_action"
    """How each policy is indexed."""
    policies: list[list[Numbers]] | None = None
    estimates: dict[str, list[list[Numbers]]] | None = None

    @model_validator(mode="before")
    @classmethod
    def _add_policy_layout(cls, data: Any) -> Any:
        """Upgrade a trajectory that was saved by version 0.1.0, which has no `policy_layout`."""
        if not isinstance(data, dict) or "policy_layout" in data or not data.get("policies"):
            return data
        policy = data["policies"][0][0]
        if isinstance(policy, dict):
            return data | {"policy_layout": "by_node"}
        return data | {"policy_layout": "by_state" if np.ndim(policy[0]) else "by_action"}


class RunCurves(OutputModel):
    """One run's metrics at each of its checkpoints."""

    run: int
    steps: list[int]
    metrics: dict[str, Numbers]


class AllRunCurves(OutputModel):
    """The curves of each run that has reached a checkpoint."""

    runs: list[RunCurves]


def index_arrays(tree: Any, index: Any) -> Any:
    """Return `tree`, nested lists and dicts of arrays, with `array[index]` for each array."""
    if isinstance(tree, dict):
        return {key: index_arrays(item, index) for key, item in tree.items()}
    return [index_arrays(item, index) for item in tree] if isinstance(tree, list) else tree[index]


def join_shard_segments(segments: Iterable[Segment]) -> Iterator[Segment]:
    """Yield one segment for each shard, from `segments` ordered by run and then by step."""
    for first_run, group in groupby(segments, lambda segment: segment.first_run):
        parts = list(group)
        steps = [step for part in parts for step in part.steps]
        trees = [[part.metrics, part.policies, part.estimates] for part in parts]
        yield Segment(first_run, steps, *_concatenate_trees(trees))


def join_shard_curves(segments: Iterable[Segment]) -> Iterator[Segment]:
    """Return `join_shard_segments(segments)` without policies or estimates."""
    return join_shard_segments(replace(part, policies=[], estimates={}) for part in segments)


def build_run_trajectory(game: Game, segments: Iterable[Segment], run: int) -> RunTrajectory:
    """Return the checkpoints of run index `run` on `game`, ignoring other shards' `segments`."""
    parts = []
    for segment in segments:
        if run in segment.runs and (count := segment.count_checkpoints()[run - segment.first_run]):
            trees = [segment.metrics, segment.policies, segment.estimates]
            arrays = index_arrays(trees, (slice(count), [run - segment.first_run]))
            parts.append(Segment(run, segment.steps[:count], *arrays))
    parts = list(join_shard_segments(sorted(parts, key=lambda part: part.steps[0])))

    def format_history(profile: list[Floats]) -> list[tuple[Any, ...]]:
        players = (game.format_batch(player, data[:, 0]) for player, data in enumerate(profile))
        return list(zip(*players, strict=True))

    histories: dict[str, Any] = {}
    if parts and parts[0].policies:
        histories["policies"] = format_history(parts[0].policies)
        histories["estimates"] = {
            name: format_history(profile) for name, profile in parts[0].estimates.items()
        }
    curves = aggregate_segments(parts)
    return RunTrajectory(**dict(curves), run=run, policy_layout=game.policy_layout, **histories)


def aggregate_segments(segments: Iterable[Segment]) -> Trajectory:
    """Return the trajectory over all runs, from one pass over a job's `segments` in any order.

    Quantiles need every run's value, so large curves are spilled to a temporary file, and are read
    back in windows of checkpoints. The result does not depend on the shards.
    """
    iterator = iter(segments)
    first_parts = list(islice(iterator, 2))
    if len(first_parts) == 1 and len(first_parts[0].runs) == 1:
        return _build_single_run_trajectory(first_parts[0])
    with SpooledTemporaryFile(MAX_UNSPILLED_BYTES) as file:
        spill = _CurveSpill(file, chain(first_parts, iterator))
        has_one_run = spill.run_count == 1
        compute = compute_statistics if has_one_run else compute_extended_statistics
        counts: list[int] = []
        parts = []
        for window in spill.iterate_windows():
            has_value = ~np.isnan(window[:, 0])
            window_counts = has_value.sum(axis=1)
            counts += window_counts.tolist()
            # Runs only drop out, so checkpoints with equal counts have the same runs.
            changes = np.flatnonzero(window_counts[1:] != window_counts[:-1]) + 1
            for start, stop in pairwise([0, *changes, len(window)]):
                parts.append(compute(window[start:stop].compress(has_value[start], axis=2)))
    statistics = _concatenate_trees(parts) if parts else {}
    metrics = {
        name: Band(**{key: array[:, index].copy() for key, array in statistics.items()})
        for index, name in enumerate(spill.metric_names)
    }
    return Trajectory(steps=spill.steps, count=counts, metrics=metrics)


def _build_single_run_trajectory(segment: Segment) -> Trajectory:
    """Return the trajectory of the only `segment` of a job with one run, which needs no spill."""
    metrics = {
        name: Band(**{key: array.copy() for key, array in compute_statistics(values).items()})
        for name, values in segment.metrics.items()
    }
    return Trajectory(steps=segment.steps, count=[1] * len(segment.steps), metrics=metrics)


class _SpilledSegment(NamedTuple):
    runs: range
    first_step: int
    checkpoint_count: int
    offset: int


class _CurveSpill:
    """The metrics of `segments`, each written to `file` as `[checkpoint, metric, run]`."""

    def __init__(self, file: IO[bytes], segments: Iterable[Segment]) -> None:
        self._file = file
        self._parts: list[_SpilledSegment] = []
        self.metric_names: list[str] = []
        steps: set[int] = set()
        for part in segments:
            self.metric_names = list(part.metrics)
            steps.update(part.steps)
            offset = file.tell()
            self._parts.append(_SpilledSegment(part.runs, part.steps[0], len(part.steps), offset))
            file.write(np.stack(list(part.metrics.values()), axis=1, dtype=float).tobytes())
        self.steps = sorted(steps)
        self.run_count = max((part.runs.stop for part in self._parts), default=0) - min(
            (part.runs.start for part in self._parts), default=0
        )

    def iterate_windows(self) -> Iterator[Floats]:
        """Yield consecutive `[checkpoint, metric, run]` arrays, with NaN for missing values."""
        first_run = min((part.runs.start for part in self._parts), default=0)
        metric_count = len(self.metric_names)
        window_length = max(1, MAX_VALUES_PER_WINDOW // max(1, metric_count * self.run_count))
        for start in range(0, len(self.steps), window_length):
            stop = min(start + window_length, len(self.steps))
            window = np.full((stop - start, metric_count, self.run_count), np.nan)
            for runs, first_step, checkpoint_count, offset in self._parts:
                index = bisect_left(self.steps, first_step)
                low, high = max(start, index), min(stop, index + checkpoint_count)
                if low < high:
                    columns = slice(runs.start - first_run, runs.stop - first_run)
                    target = window[low - start : high - start, :, columns]
                    self._file.seek(offset + (low - index) * target[0].nbytes)
                    target[...] = np.frombuffer(self._file.read(target.nbytes)).reshape(
                        target.shape
                    )
            yield window


def _concatenate_trees(trees: list[Any]) -> Any:
    """Concatenate the corresponding arrays of `trees` along their first axis."""
    if len(trees) == 1:
        return trees[0]
    if isinstance(trees[0], dict):
        return {key: _concatenate_trees([tree[key] for tree in trees]) for key in trees[0]}
    if isinstance(trees[0], list):
        return [_concatenate_trees(list(items)) for items in zip(*trees, strict=True)]
    return np.concatenate(trees)
