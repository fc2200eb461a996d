"""Claims, runs and finishes shards, identically in an embedded process and in a Celery task."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from math import inf

from sbr_core.errors import SbrError
from sbr_core.execution.blas import SINGLE_THREADED_BLAS
from sbr_core.execution.extension import select_checkpoints
from sbr_core.execution.plan import Plan
from sbr_core.execution.replanning import rebuild_plan
from sbr_core.execution.samples import SampleChunk
from sbr_core.execution.saved_state import IncompatibleStateError, SavedState
from sbr_core.execution.shard import Shard
from sbr_core.numerics.cancellation import use_cancellation_check
from sbr_core.trajectory import Segment
from sbr_worker.logging_config import log_event
from sbr_worker.settings import Settings
from sbr_worker.store import Claim, LeaseLost, NotFound, Store, Unavailable
from sbr_worker.store.scheduling import generate_token

log = logging.getLogger("sbr.worker")

CHUNK_SECONDS = 0.1
RETRY_INTERVAL_SECONDS = 0.25
LEASE_RENEWAL_INTERVAL_SECONDS = 0.6
# The save interval grows with the state's size, to bound the disk writes of long jobs.
MIN_SAVE_INTERVAL_SECONDS = 0.4
MAX_SAVE_INTERVAL_SECONDS = 5.0
SAVED_BYTES_PER_SECOND = 2_000_000
# A large game gets a longer time slice, so that loading it stays a small fraction of each.
MIN_SLICE_TO_LOAD_RATIO = 4
MAX_UNSAVED_SAMPLE_BYTES = 16 << 20
STOP_TIMEOUT_SECONDS = 1.5
MAX_REPORTED_JOB_IDS = 1000
# A call is abandoned once it has failed for this many leases while other writes succeed.
MAX_LEASES_PER_FAILING_CALL = 2
MIN_ATTEMPTS_PER_CALL = 3


class _RejectedCallError(SbrError):
    """A call keeps failing on a working database, as a write larger than the free disk does."""


class Attempt:
    """The mutable state of one worker's `claim` on one shard."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.next_claim: Claim | None = None
        """The claim that the worker took, under `next_token`, as it finished this one."""
        self.next_token = generate_token()
        self.progress = 0.0
        self.renewed_at = time.monotonic()
        self.is_lease_lost = False
        self.unsaved_segments: list[Segment] = []
        self.unsaved_samples: list[SampleChunk] = []
        self._scheduled_save_count = 0

    @property
    def unsaved_sample_bytes(self) -> int:
        return sum(
            column.nbytes for chunk in self.unsaved_samples for column in chunk.columns.values()
        )

    def check_lease(self) -> None:
        """Raise `LeaseLost` if a heartbeat has found the shard cancelled or leased elsewhere."""
        if self.is_lease_lost:
            raise LeaseLost

    def schedule_save(self, state_bytes: int) -> float:
        """Return the monotonic time of the next save, for a state of `state_bytes`."""
        interval = max(MIN_SAVE_INTERVAL_SECONDS, state_bytes / SAVED_BYTES_PER_SECOND)
        interval = min(interval, MAX_SAVE_INTERVAL_SECONDS)
        if self.claim.crash_count:
            # Save early, to reset the crash count and to isolate a step that crashes the worker.
            interval = min(interval, CHUNK_SECONDS * self._scheduled_save_count)
        self._scheduled_save_count += 1
        return time.monotonic() + interval


class Worker:
    """Runs one shard at a time. Another thread must call `send_heartbeat` periodically."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._queue = store.queue
        self._settings = settings
        self._get_plan = lru_cache(maxsize=2)(store.artifacts.get_plan)
        self._attempt: Attempt | None = None
        self._claim_deadline = inf
        self._run_lock = threading.Lock()
        self._stop_requested = threading.Event()
        self._step_count = self._reported_step_count = 0

    def drain_queue(self, max_seconds: float = inf) -> list[str]:
        """Run shards until none is waiting or the database is unavailable. Return their job ids.

        After `max_seconds` it claims no further shard, and notifies the workers instead.
        """
        job_ids: deque[str] = deque(maxlen=MAX_REPORTED_JOB_IDS)
        with self._run_lock, SINGLE_THREADED_BLAS, suppress(Unavailable):
            self._claim_deadline, claim = time.monotonic() + max_seconds, None
            while claim or (not self._stop_requested.is_set() and (claim := self._queue.claim())):
                job_ids.append(claim.job_id)
                self._attempt = attempt = Attempt(claim)
                try:
                    self._run_or_fail(attempt)
                except LeaseLost, NotFound:
                    log_event(claim.job_id, "abandoned", first_run=claim.run_indices.start)
                finally:
                    self._attempt = None
                claim = attempt.next_claim
                if not claim and time.monotonic() >= self._claim_deadline:
                    self._store.notifier.notify_workers(1)
                    return list(dict.fromkeys(job_ids))
        self._get_plan.cache_clear()
        return list(dict.fromkeys(job_ids))

    def call_if_idle(self, action: Callable[[], None]) -> None:
        """Call `action` unless a shard is running. No shard starts until it returns."""
        if self._run_lock.acquire(blocking=False):
            try:
                action()
            finally:
                self._run_lock.release()

    def send_heartbeat(self) -> None:
        """Renew the lease or detect its loss, even during compilation, and report steps taken."""
        attempt, step_count = self._attempt, self._step_count
        interval = min(LEASE_RENEWAL_INTERVAL_SECONDS, self._settings.lease_seconds / 4)
        with suppress(Unavailable):
            if attempt and time.monotonic() - attempt.renewed_at > interval:
                try:
                    self._queue.renew_lease(attempt.claim, attempt.progress)
                    attempt.renewed_at = time.monotonic()
                except LeaseLost:
                    attempt.is_lease_lost = True
            if step_count > self._reported_step_count:
                self._store.maintenance.add_steps(step_count - self._reported_step_count)
                self._reported_step_count = step_count

    def stop(self) -> None:
        """Save and release the running shard. If a call blocks, release it at its last save."""
        self._stop_requested.set()
        if self._run_lock.acquire(timeout=STOP_TIMEOUT_SECONDS):
            self._run_lock.release()
        elif attempt := self._attempt:
            with suppress(LeaseLost, Unavailable):
                self._release_on_shutdown(attempt.claim)
            # The call that blocked may have finished the shard, and claimed the next.
            with suppress(Unavailable):
                self._queue.release_token(attempt.next_token)

    def _run_or_fail(self, attempt: Attempt) -> None:
        try:
            with use_cancellation_check(attempt.check_lease):
                self._run_attempt(attempt)
            return
        except LeaseLost, NotFound, Unavailable:
            raise
        except SbrError as error:
            reason = str(error)
        except MemoryError:
            reason = "the worker ran out of memory; try a smaller game or fewer runs"
        except Exception as error:
            log.exception("job=%s raised an internal error", attempt.claim.job_id)
            reason = f"an internal error ({type(error).__name__}); the worker's log has the details"
        # If this is rejected too, the lease expires and counts as a crash.
        with suppress(_RejectedCallError):
            self._call_with_retry(self._queue.fail, attempt.claim, reason)

    def _run_attempt(self, attempt: Attempt) -> None:
        claim = attempt.claim
        if claim.crash_count >= self._settings.max_crashes:
            raise SbrError(
                f"its worker died {claim.crash_count} times in a row without making progress; "
                "the job may need more memory than a worker has"
            )
        start_time = time.thread_time()
        plan = self._call_with_retry(self._get_plan, claim.job_id)
        saved_state = self._call_with_retry(self._queue.get_saved_state, claim)
        load_seconds = time.thread_time() - start_time
        shard = self._resume_or_restart(claim, plan, saved_state)
        if shard is None:
            return
        slice_seconds = max(self._settings.slice_seconds, MIN_SLICE_TO_LOAD_RATIO * load_seconds)
        self._run_slice(attempt, shard, time.monotonic() + slice_seconds)
        if shard.finished:
            self._finish_shard(attempt, shard)
        elif self._stop_requested.is_set():
            self._release_on_shutdown(claim)
        else:
            self._call_with_retry(self._queue.release_lease, claim)

    def _finish_shard(self, attempt: Attempt, shard: Shard) -> None:
        result, final_state = shard.get_result(), shard.save_final_state()
        may_claim = time.monotonic() < self._claim_deadline and not self._stop_requested.is_set()
        try:
            attempt.next_claim = self._call_with_retry(
                self._queue.finish,
                attempt.claim,
                shard.plan.runs,
                attempt.unsaved_segments,
                result,
                attempt.unsaved_samples,
                final_state,
                next_token=attempt.next_token if may_claim else None,
            )
        except LeaseLost:
            # An earlier try may have committed, and then lost its acknowledgement.
            self._queue.release_token(attempt.next_token)
            raise

    def _resume_or_restart(
        self, claim: Claim, plan: Plan, saved_state: bytes | None
    ) -> Shard | None:
        """Return the shard of `claim`, or restart its job if the algorithm has changed."""
        if plan.is_outdated:
            # Only an outdated plan is ever replaced, so no other cached plan can be stale.
            self._get_plan.cache_clear()
            experiment = self._call_with_retry(self._store.artifacts.get_experiment, claim.job_id)
            plan = rebuild_plan(plan, experiment)
            reason = "the algorithm's parameters or state version have changed"
        else:
            if saved_state is None and plan.earlier_budget:
                # If the earlier job is gone or outdated, starting at step 0 gives the same output.
                with suppress(NotFound, IncompatibleStateError):
                    return self._call_with_retry(self._continue_earlier_job, claim, plan)
            try:
                return Shard(plan, claim.run_indices, saved_state)
            except IncompatibleStateError as error:
                reason = str(error)
        self._call_with_retry(self._queue.restart_job, claim, plan, reason)
        return None

    def _continue_earlier_job(self, claim: Claim, plan: Plan) -> Shard:
        """Return the shard of `claim`, saved at the final state of the job that it extends."""
        artifacts, run_indices = self._store.artifacts, claim.run_indices
        earlier_id = self._store.jobs.get(claim.job_id).extended_from or ""
        state = next(artifacts.iterate_data(earlier_id, "final_state", run_indices), None)
        if state is None or SavedState.from_bytes(state).first_run != run_indices.start:
            raise NotFound("final state")
        shard = Shard(plan, run_indices, state)
        history = artifacts.iterate_history(earlier_id, run_indices.start)
        segments = list(select_checkpoints(plan, history))
        self._queue.save(claim, shard.progress, shard.save(), segments, extended_from=earlier_id)
        return shard

    def _run_slice(self, attempt: Attempt, shard: Shard, slice_deadline: float) -> None:
        """Advance `shard` until it finishes, or until it is saved and must be released."""
        save_time = attempt.schedule_save(0)
        while True:
            self._run_chunk(attempt, shard)
            if shard.finished:
                return
            must_release = self._stop_requested.is_set()
            if not must_release and time.monotonic() >= slice_deadline:
                must_release = self._call_with_retry(
                    self._queue.has_other_waiting_jobs, attempt.claim
                )
                slice_deadline = time.monotonic() + MIN_SAVE_INTERVAL_SECONDS
            is_buffer_full = attempt.unsaved_sample_bytes >= MAX_UNSAVED_SAMPLE_BYTES
            if must_release or is_buffer_full or time.monotonic() >= save_time:
                save_time = attempt.schedule_save(self._save_shard(attempt, shard))
            if must_release:
                return

    def _run_chunk(self, attempt: Attempt, shard: Shard) -> None:
        attempt.check_lease()
        start_step = shard.step
        if segment := shard.advance(CHUNK_SECONDS):
            attempt.unsaved_segments.append(segment)
        attempt.unsaved_samples += shard.take_samples()
        attempt.progress = shard.progress
        self._step_count += (shard.step - start_step) * len(shard.run_indices)

    def _save_shard(self, attempt: Attempt, shard: Shard) -> int:
        """Store the state and the unsaved output, and return the state's size in bytes."""
        state, output = shard.save(), (attempt.unsaved_segments, attempt.unsaved_samples)
        self._call_with_retry(self._queue.save, attempt.claim, shard.progress, state, *output)
        attempt.unsaved_segments, attempt.unsaved_samples = [], []
        attempt.renewed_at = time.monotonic()
        return len(state)

    def _release_on_shutdown(self, claim: Claim) -> None:
        self._queue.release_lease(claim)
        log_event(claim.job_id, "handed_back", first_run=claim.run_indices.start)

    def _call_with_retry[**P, R](
        self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Retry `function` throughout a database outage, so that computed steps are not lost.

        Raises `_RejectedCallError` if only this call keeps failing.
        """
        timeout_seconds = MAX_LEASES_PER_FAILING_CALL * self._settings.lease_seconds
        failure_count, deadline = 0, inf
        while True:
            try:
                return function(*args, **kwargs)
            except Unavailable:
                if not self._is_database_writable():
                    failure_count, deadline = 0, inf
                else:
                    failure_count += 1
                    deadline = min(deadline, time.monotonic() + timeout_seconds)
                if failure_count >= MIN_ATTEMPTS_PER_CALL and time.monotonic() >= deadline:
                    raise _RejectedCallError(
                        f"the database rejected this job's data {failure_count} times while it "
                        "accepted other writes; check its free space and the worker's log"
                    ) from None
                if self._stop_requested.wait(RETRY_INTERVAL_SECONDS):
                    raise
            if self._attempt:
                self._attempt.check_lease()

    def _is_database_writable(self) -> bool:
        try:
            self._store.maintenance.check()
        except Unavailable:
            return False
        return True
