"""Advances a block of a plan's runs through its checkpoints, in calls of bounded duration."""

import math
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from sbr_core.algorithms.process import Setup
from sbr_core.compiler.clock import get_compute_time
from sbr_core.errors import MethodFailed
from sbr_core.execution.blas import SINGLE_THREADED_BLAS
from sbr_core.execution.plan import Plan
from sbr_core.execution.samples import SampleChunk
from sbr_core.execution.saved_state import (
    IncompatibleStateError,
    SavedState,
    check_state_layout,
    get_state_layout,
)
from sbr_core.execution.shard_result import ShardResult
from sbr_core.execution.storage_schemas import SHARD_RESULT_SCHEMA
from sbr_core.execution.target_gap import freeze_runs, freeze_snapshot, get_stopped_mask
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.cancellation import check_cancellation
from sbr_core.schema.arrays import Arrays, Floats
from sbr_core.trajectory import Segment

TARGET_SECONDS_PER_CALL = 0.02
MAX_CALL_GROWTH_FACTOR = 16
# Metrics are faster in batches of checkpoints. A batch reads up to this many table entries.
MAX_ENTRIES_PER_BATCH = 4_000_000


class Shard:
    """The runs `run_indices` of `plan`, at step 0 or resumed from `saved_state`.

    Call `advance` until `finished`, collecting segments and samples, and then call `get_result`.
    Between calls, `save` returns a `saved_state` from which another `Shard` continues bit for bit.
    The constructor raises `IncompatibleStateError` if the algorithm's state layout has changed.
    """

    def __init__(self, plan: Plan, run_indices: range, saved_state: bytes | None = None) -> None:
        self.plan = plan
        self.run_indices = run_indices
        self.step = 0
        self.finished = False
        self.compute_seconds = 0.0
        self._budget = plan.algorithm.budget
        self._checkpoint_index = 0
        self._steps_per_call = 1
        self._untaken_samples: list[Arrays] = []
        self._frozen_result: ShardResult | None = None
        with self._measure_compute_time():
            setup = Setup(plan.game, plan.seed, run_indices, plan.record_samples)
            self._process = plan.algorithm.start(setup)
            final_step = self._run_trial() if plan.max_trial_steps else None
        self._state_layout = get_state_layout(self._process.state)
        self._checkpoint_steps = (
            plan.checkpoint_steps
            if final_step is None
            else plan.compute_checkpoint_steps(final_step)
        )
        self._final_checkpoint: tuple[Snapshot, dict[str, Floats]] | None = None
        if saved_state is not None:
            self._resume(SavedState.from_bytes(saved_state))

    @property
    def progress(self) -> float:
        """The completed fraction, from 0 to 1."""
        if self.finished:
            return 1.0
        return float(self._process.estimate_progress(self.step / self._budget))

    def save(self) -> bytes:
        """Serialize the current state."""
        return self._build_saved_state().to_bytes()

    def save_final_state(self) -> bytes | None:
        """Serialize the finished state from which an extension continues, if there is one."""
        # A run that stopped might stop at another checkpoint under a larger budget.
        if not self.plan.keeps_final_state or self._frozen_result or self._untaken_samples:
            return None
        state = self._build_saved_state()
        return replace(state, checkpoint_index=None, is_finished=False).to_bytes()

    def advance(self, max_seconds: float) -> Segment | None:
        """Run for up to about `max_seconds`, and return the checkpoints that were reached."""
        deadline = time.perf_counter() + max_seconds
        plan, setup = self.plan, self._process.setup
        run_size = max(plan.game.size, plan.state_size)
        batch_size = MAX_ENTRIES_PER_BATCH // (plan.count_lanes(len(self.run_indices)) * run_size)
        # With a target, each checkpoint decides whether there is another.
        batch_size = max(1, batch_size) if plan.target_gap is None else 1
        buffer_stop_step = self.step + setup.sample_buffer_steps
        steps: list[int] = []
        raw_states = []
        with self._measure_compute_time():
            while not self.finished and len(steps) < batch_size:
                check_cancellation()
                if self._advance_to_checkpoint():
                    steps.append(self.step)
                    raw_states.append(self._process.copy_raw_state())
                is_buffer_full = buffer_stop_step <= self.step < plan.record_samples
                if is_buffer_full or time.perf_counter() >= deadline:
                    break
            return self._build_segment(steps, raw_states) if steps else None

    def take_samples(self) -> list[SampleChunk]:
        """Hand over the steps recorded since the last call, which `save` then omits."""
        columns, self._untaken_samples = self._join_untaken_samples(), []
        if not columns:
            return []
        first_step = min(self.step, self.plan.record_samples) - columns["states"].shape[1]
        return [SampleChunk(self.run_indices.start, first_step, columns)]

    def get_result(self) -> ShardResult:
        """Return the output of the finished shard, or raise `MethodFailed`."""
        with self._measure_compute_time():
            if self._final_checkpoint is None:
                self._build_segment([self.step], [self._process.copy_raw_state()])
            assert self._final_checkpoint is not None
            result = self._build_result(*self._final_checkpoint)
            trees = result.metrics | {"values": result.values, "details": result.extras}
            _require_finite(trees, self.step)
        samples = self._join_untaken_samples()
        return replace(result, compute_seconds=self.compute_seconds, samples=samples)

    def _build_result(self, snapshot: Snapshot, metrics: dict[str, Floats]) -> ShardResult:
        result = ShardResult(
            first_run=self.run_indices.start,
            steps=self.step,
            compute_seconds=0.0,
            metrics=metrics | self._process.compute_final_metrics(snapshot),
            policies=snapshot.policies,
            values=self._process.compute_values(snapshot),
            estimates=snapshot.estimates,
            extras=self._process.get_extra_fields(snapshot),
            samples={},
        )
        if self.plan.target_gap is None:
            return result
        return freeze_runs(result, self._frozen_result, self.plan.target_gap)

    def _build_saved_state(self) -> SavedState:
        # A state that cannot be restored would restart its job at every resumption.
        check_state_layout(self._process.state, self._state_layout)
        frozen_result = self._frozen_result
        return SavedState(
            step=self.step,
            checkpoint_index=self._checkpoint_index,
            is_finished=self.finished,
            compute_seconds=self.compute_seconds,
            arrays=self._process.state,
            first_run=self.run_indices.start,
            frozen_result=SHARD_RESULT_SCHEMA.encode(frozen_result) if frozen_result else None,
            samples=self._join_untaken_samples(),
        )

    def _join_untaken_samples(self) -> Arrays:
        parts = self._untaken_samples
        names = parts[0] if parts else ()
        return {name: np.concatenate([part[name] for part in parts], axis=1) for name in names}

    def _run_trial(self) -> int | None:
        """Return the step at which the run ends, if that is within `plan.max_trial_steps`."""
        initial_arrays = {name: array.copy() for name, array in self._process.state.items()}
        final_step = self._process.advance(0, self.plan.max_trial_steps)
        self._restore_arrays(initial_arrays)
        return final_step

    def _resume(self, state: SavedState) -> None:
        check_state_layout(state.arrays, self._state_layout)
        self._restore_arrays(state.arrays)
        self.step = state.step
        if state.checkpoint_index is not None:
            self._checkpoint_index = state.checkpoint_index
        elif state.step == self.plan.earlier_budget:
            self._checkpoint_index = bisect_right(self._checkpoint_steps, state.step)
        else:
            raise IncompatibleStateError(f"the plan does not continue from step {state.step:,}")
        if state.frozen_result:
            self._frozen_result = ShardResult(**SHARD_RESULT_SCHEMA.decode(state.frozen_result))
        self._untaken_samples = [state.samples] if state.samples else []
        self.finished, self.compute_seconds = state.is_finished, state.compute_seconds

    def _restore_arrays(self, arrays: Arrays) -> None:
        for name, array in arrays.items():
            self._process.state[name][...] = array

    def _advance_to_checkpoint(self) -> bool:
        """Make one call toward the next checkpoint, and return whether to record one now."""
        index = self._checkpoint_index
        checkpoint_step = self._checkpoint_steps[index]
        final_step = None
        if self.step < checkpoint_step:
            final_step = self._run_steps(min(self._steps_per_call, checkpoint_step - self.step))
        if final_step is None and self.step < checkpoint_step:
            return False
        self.finished = final_step is not None or checkpoint_step == self._budget
        self._checkpoint_index += 1
        # An algorithm may report, one call later, that it ended at the previous checkpoint.
        return index == 0 or self.step > self._checkpoint_steps[index - 1]

    def _run_steps(self, step_count: int) -> int | None:
        """Run up to `step_count` steps, and return the total step count if the algorithm ended."""
        start_step, start_time = self.step, time.perf_counter()
        is_recording = start_step < self.plan.record_samples
        if is_recording:
            step_count = min(step_count, self._process.setup.sample_buffer_steps)
        final_step = self._process.advance(start_step, start_step + step_count)
        elapsed_seconds = time.perf_counter() - start_time
        # A quick call that a checkpoint cut short says nothing about the best size.
        if step_count == self._steps_per_call or elapsed_seconds > TARGET_SECONDS_PER_CALL:
            self._update_steps_per_call(step_count, elapsed_seconds)
        self.step = start_step + step_count if final_step is None else final_step
        if is_recording:
            stop_step = min(self.step, self.plan.record_samples)
            self._untaken_samples.append(self._process.read_samples(start_step, stop_step))
        return final_step

    def _update_steps_per_call(self, step_count: int, elapsed_seconds: float) -> None:
        target = int(step_count * TARGET_SECONDS_PER_CALL / max(elapsed_seconds, 1e-9))
        limit = min(MAX_CALL_GROWTH_FACTOR * self._steps_per_call, self._process.max_steps_per_call)
        self._steps_per_call = max(1, min(target, limit))

    def _build_segment(self, steps: list[int], raw_states: list[Any]) -> Segment:
        snapshot = self._process.build_snapshots(raw_states)
        if self._frozen_result:
            snapshot = freeze_snapshot(snapshot, self._frozen_result)
        _require_finite({"policies": snapshot.policies, **snapshot.estimates}, self.step)
        flat_metrics = self._process.compute_metrics(snapshot)
        run_count = len(self.run_indices)
        if self.plan.target_gap is None:
            _require_finite(flat_metrics, self.step)
        else:
            flat_metrics = self._stop_runs(snapshot, flat_metrics, self.plan.target_gap)

        def split_batch(array: Floats) -> Floats:
            return array.reshape(len(steps), run_count, *array.shape[1:])

        metrics = {name: split_batch(array) for name, array in flat_metrics.items()}
        if self.finished:
            final_metrics = {name: array[-1] for name, array in metrics.items()}
            self._final_checkpoint = snapshot.take_last(run_count), final_metrics
        if not self.plan.keep_policies:
            return Segment(self.run_indices.start, steps, metrics, [], {})
        policies = list(map(split_batch, snapshot.policies))
        estimates = {
            name: list(map(split_batch, profile)) for name, profile in snapshot.estimates.items()
        }
        return Segment(self.run_indices.start, steps, metrics, policies, estimates)

    def _stop_runs(
        self, snapshot: Snapshot, metrics: dict[str, Floats], target_gap: float
    ) -> dict[str, Floats]:
        """Freeze the runs at `target_gap`. Return `metrics`, with NaN for those frozen earlier."""
        frozen = self._frozen_result
        is_running = ~get_stopped_mask(frozen) if frozen else np.ones(len(snapshot), bool)
        _require_finite({name: array[is_running] for name, array in metrics.items()}, self.step)
        if (metrics["nash_gap"][is_running] <= target_gap).any():
            self._frozen_result = self._build_result(snapshot, metrics)
            self.finished |= bool(get_stopped_mask(self._frozen_result).all())
        return {name: np.where(is_running, array, np.nan) for name, array in metrics.items()}

    @contextmanager
    def _measure_compute_time(self) -> Iterator[None]:
        """Add the block's processor time to `compute_seconds`, with BLAS on one thread."""
        with SINGLE_THREADED_BLAS:
            start_time = get_compute_time()
            yield
            self.compute_seconds += get_compute_time() - start_time


def _require_finite(trees_by_name: dict[str, Any], step: int) -> None:
    for name, tree in trees_by_name.items():
        if not _is_finite(tree):
            raise MethodFailed(
                f"{name} overflowed or became undefined by step {step:,}; "
                "try smaller payoffs or stepsizes"
            )


def _is_finite(tree: Any) -> bool:
    if isinstance(tree, np.ndarray):
        return bool(np.count_nonzero(np.isfinite(tree)) == tree.size)
    if isinstance(tree, dict | list):
        return all(map(_is_finite, tree.values() if isinstance(tree, dict) else tree))
    return not isinstance(tree, float) or math.isfinite(tree)
