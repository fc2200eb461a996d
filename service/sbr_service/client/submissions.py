"""The methods of `Client` that fetch, wait for and cancel either a job or a sweep."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, overload

from sbr_core.errors import SbrError
from sbr_core.execution.notebook import track_progress
from sbr_service.client.resources import SWEEPS_PATH, ResourceMethods, build_path
from sbr_service.schemas import Job, SweepState

Timeout = float | None
ProgressCallback = Callable[[float], None] | None

LONG_POLL_SECONDS, PROGRESS_POLL_SECONDS = 30.0, 0.25


class SubmissionMethods(ResourceMethods):
    def job(self, job: Job | str) -> Job:
        """Fetch the current state of `job`."""
        return self._get(Job, build_path(job))

    def sweep(self, sweep: SweepState | str) -> SweepState:
        """Fetch the current state of `sweep`, a `SweepState` or its id."""
        return self._get(SweepState, build_path(sweep, SWEEPS_PATH))

    @overload
    def wait[JobOrSweep: Job | SweepState](
        self, work: JobOrSweep, *, timeout: Timeout = ..., on_progress: ProgressCallback = ...
    ) -> JobOrSweep: ...
    @overload
    def wait(
        self, work: str, *, timeout: Timeout = ..., on_progress: ProgressCallback = ...
    ) -> Job: ...
    def wait(
        self, work: Any, *, timeout: Timeout = None, on_progress: ProgressCallback = None
    ) -> Any:
        """Block until `work`, a job, a job id or a sweep, has a terminal status, and return it.

        `on_progress` is called after each poll. Raise `TimeoutError` after `timeout` seconds;
        `work` keeps running.
        """
        work = self.job(work) if isinstance(work, str) else work
        with track_progress(on_progress) as report_progress:
            latest = self._poll(work, timeout, report_progress)
        return self.sweep(latest) if isinstance(work, SweepState) and latest is not work else latest

    @overload
    def cancel[JobOrSweep: Job | SweepState](self, work: JobOrSweep) -> JobOrSweep: ...
    @overload
    def cancel(self, work: str) -> Job: ...
    def cancel(self, work: Any) -> Any:
        """Cancel `work`, a job, a job id or a sweep, and return its state. Checkpoints are kept."""
        return self._post(_get_response_model(work), f"{build_path(work)}/cancel")

    def _poll(self, work: Any, timeout: Timeout, on_progress: ProgressCallback) -> Any:
        """Return `work` once it has finished. A sweep is polled without its jobs."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        query: dict[str, Any] = {"include_jobs": False} if isinstance(work, SweepState) else {}
        while True:
            if on_progress:
                on_progress(work.progress)
            if work.is_finished:
                return work
            remaining_seconds = max(0.0, deadline - time.monotonic())
            wait_seconds = min(
                remaining_seconds, PROGRESS_POLL_SECONDS if on_progress else LONG_POLL_SECONDS
            )
            work = self._get(
                _get_response_model(work), build_path(work), wait=wait_seconds, **query
            )
            if not remaining_seconds and not work.is_finished:
                raise TimeoutError(f"{work.id} is still {work.status} after {timeout} s")

    @contextmanager
    def _cancel_on_interrupt(self, work: Job | SweepState) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            with suppress(SbrError):
                self.cancel(work)
            raise


def _get_response_model(work: Job | SweepState | str) -> type[Job | SweepState]:
    return SweepState if isinstance(work, SweepState) else Job
