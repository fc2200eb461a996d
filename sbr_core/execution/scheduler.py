"""Runs the shards of any number of plans in this process, on several threads.

Kernels release the GIL, so threads use every core, and need no main guard or pickling.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from math import inf

from sbr_core.errors import MethodFailed
from sbr_core.execution.blas import SINGLE_THREADED_BLAS
from sbr_core.execution.cores import count_usable_cores
from sbr_core.execution.extension import select_checkpoints
from sbr_core.execution.job_output import JobOutput
from sbr_core.execution.plan import Plan
from sbr_core.execution.shard import Shard
from sbr_core.numerics.cancellation import use_cancellation_check
from sbr_core.schema.base import Spec
from sbr_core.schema.fields import Count
from sbr_core.schema.parsing import parse

type ProgressCallback = Callable[[float], None]

PROGRESS_INTERVAL_SECONDS = 0.1
# A shard starts in the calling thread. One that ends this soon would only contend for the GIL.
INLINE_SECONDS = 0.01


class _Options(Spec):
    workers: Count


class _ShardTask:
    """One shard and its output so far. A thread may take it over from another."""

    def __init__(self, plan: Plan, run_indices: range, earlier: JobOutput | None) -> None:
        self.output = JobOutput(plan)
        self.run_indices = run_indices
        self.error: MethodFailed | None = None
        self.is_finished = self.is_cancelled = False
        self.progress = 0.0
        self._earlier = earlier
        self._shard: Shard | None = None

    def advance(self, max_seconds: float) -> None:
        """Run for about `max_seconds`, or until the shard finishes, fails or is cancelled."""
        deadline = time.perf_counter() + max_seconds
        try:
            with SINGLE_THREADED_BLAS, use_cancellation_check(self._raise_if_cancelled):
                shard = self._shard = self._shard or self._start_shard()
                while not shard.finished:
                    if segment := shard.advance(min(max_seconds, PROGRESS_INTERVAL_SECONDS)):
                        self.output.segments.append(segment)
                    self.output.sample_chunks += shard.take_samples()
                    self.progress = shard.progress
                    if not shard.finished and time.perf_counter() >= deadline:
                        return
                self.output.shard_results.append(shard.get_result())
                if final_state := shard.save_final_state():
                    self.output.final_states[self.run_indices.start] = final_state
        except MethodFailed as error:
            self.error = error
        except CancelledError:
            pass
        self.is_finished, self._shard = True, None

    def _start_shard(self) -> Shard:
        plan, first_run, earlier = self.output.plan, self.run_indices.start, self._earlier
        if not (earlier and plan.earlier_budget and first_run in earlier.final_states):
            return Shard(plan, self.run_indices)
        segments = (part for part in earlier.segments if part.first_run == first_run)
        self.output.segments += select_checkpoints(plan, segments)
        self.output.sample_chunks += earlier.get_sample_chunks(first_run)
        return Shard(plan, self.run_indices, earlier.final_states[first_run])

    def _raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise CancelledError


class Scheduler:
    """Runs `plans` on `workers` threads, by default one for each usable core.

    `on_progress` receives the completed fraction, in the calling thread. `earlier` is the output
    of the job that the plans extend.
    """

    def __init__(
        self,
        plans: Sequence[Plan],
        workers: int | None,
        on_progress: ProgressCallback | None,
        earlier: JobOutput | None = None,
    ) -> None:
        self._tasks_by_plan = [
            [_ShardTask(plan, run_indices, earlier) for run_indices in plan.split_into_shards()]
            for plan in plans
        ]
        task_count = sum(map(len, self._tasks_by_plan))
        if workers is None:
            workers = count_usable_cores() if task_count > 1 else 1
        else:
            workers = parse(_Options, {"workers": workers}).workers
        self._worker_count = min(workers, task_count)
        self._pool = ThreadPoolExecutor(workers, "sbr") if self._worker_count > 1 else None
        self._on_progress = on_progress
        self._futures: dict[Future[None], _ShardTask] = {}
        self._finished_fraction = self._reported_fraction = 0.0

    def run(self) -> list[JobOutput | MethodFailed]:
        """Return each plan's output, or the error of its first shard that fails."""
        try:
            for tasks in self._tasks_by_plan:
                for index, task in enumerate(tasks):
                    self._wait_for_threads(self._worker_count - 1)
                    task.is_cancelled = any(other.error for other in tasks[:index])
                    self._start_task(task)
            self._wait_for_threads(0)
        finally:
            for tasks in self._tasks_by_plan:
                for task in tasks:
                    task.is_cancelled = True
            # A thread that is compiling cannot be interrupted, and must not delay Ctrl-C.
            if self._pool:
                self._pool.shutdown(wait=False)
        if self._on_progress:
            self._on_progress(1.0)
        return list(map(_collect_output, self._tasks_by_plan))

    def _start_task(self, task: _ShardTask) -> None:
        while not (task.is_finished or task.is_cancelled):
            task.advance(INLINE_SECONDS if self._pool else PROGRESS_INTERVAL_SECONDS)
            if self._pool and not task.is_finished:
                self._futures[self._pool.submit(task.advance, inf)] = task
                return
            self._report_progress(task)
        self._finish_task(task)

    def _wait_for_threads(self, max_running_count: int) -> None:
        while len(self._futures) > max_running_count:
            for future in wait(self._futures, PROGRESS_INTERVAL_SECONDS, FIRST_COMPLETED).done:
                future.result()
                self._finish_task(self._futures.pop(future))
            self._report_progress()

    def _finish_task(self, task: _ShardTask) -> None:
        self._finished_fraction += self._get_fraction(task)
        # Earlier shards keep running, so that the reported error does not depend on timing.
        for other in self._futures.values() if task.error else ():
            is_later = other.run_indices.start > task.run_indices.start
            other.is_cancelled |= is_later and other.output.plan is task.output.plan

    def _get_fraction(self, task: _ShardTask) -> float:
        """Return the fraction of all work that `task` has completed."""
        progress = 1.0 if task.is_finished or task.is_cancelled else task.progress
        return progress * len(task.run_indices) / task.output.plan.runs / len(self._tasks_by_plan)

    def _report_progress(self, *inline_tasks: _ShardTask) -> None:
        if self._on_progress:
            running = sum(map(self._get_fraction, [*self._futures.values(), *inline_tasks]))
            fraction = min(1.0, self._finished_fraction + running)
            self._reported_fraction = max(self._reported_fraction, fraction)
            self._on_progress(self._reported_fraction)


def _collect_output(tasks: list[_ShardTask]) -> JobOutput | MethodFailed:
    output = JobOutput(tasks[0].output.plan)
    for task in tasks:
        if task.error:
            return task.error
        output.shard_results += task.output.shard_results
        output.segments += task.output.segments
        output.sample_chunks += task.output.sample_chunks
        output.final_states |= task.output.final_states
    return output
