"""Leases, fencing and scheduling, on SQLite and on PostgreSQL."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import sbr_core
from sbr_core import MethodFailed
from sbr_core.execution.result import assemble_result
from sbr_core.execution.shard import Shard
from sbr_core.trajectory import aggregate_segments, build_run_trajectory
from sbr_worker.store import LeaseLost, Store, Unavailable
from sbr_worker.worker import Worker
from tests.support.processes import wait_until
from tests.worker.jobs import LONG_RUNNING_EXPERIMENT, build_experiment, build_new_job

MANY_SHARDS = build_experiment(150_000, runs=64, checkpoints=3)


@pytest.fixture
def store_with_short_leases(settings):
    """The same database, through a store whose leases expire at once."""
    with Store(settings.model_copy(update={"lease_seconds": 1e-6})) as store:
        yield store


def wait_for_lease_expiry(store):
    wait_until(store.maintenance.release_expired_leases)


def test_concurrent_workers_never_claim_the_same_shard(store):
    store.sweeps.submit([build_new_job()] * 20)
    for _ in range(20):
        store.jobs.submit(build_new_job())
    with ThreadPoolExecutor(4) as threads:
        claimed = threads.map(lambda _: list(iter(store.queue.claim, None)), range(4))
    job_ids = [claim.job_id for claims in claimed for claim in claims]
    assert len(job_ids) == len(set(job_ids)) == 40


def test_submissions_are_served_round_robin(store):
    sweep = store.sweeps.get(store.sweeps.submit([build_new_job()] * 3))
    served, expected = [], []
    for job in sweep.jobs:
        expected += [job.id, store.jobs.submit(build_new_job())]
        for _ in range(2):
            time.sleep(0.002)  # SQLite's clock counts milliseconds
            served.append(store.queue.claim().job_id)
    assert served == expected


@pytest.mark.parametrize("claim_next", [False, True])
def test_finishing_claims_the_next_shard_only_on_request(store, claim_next):
    first_id, second_id = (store.jobs.submit(build_new_job()) for _ in range(2))
    claim = store.queue.claim()
    shard = Shard(build_new_job().plan, claim.run_indices)
    segments = []
    while not shard.finished:
        segments.append(shard.advance(60))
    token = "next" if claim_next else None
    next_claim = store.queue.finish(claim, 1, segments, shard.get_result(), next_token=token)
    assert store.jobs.get(claim.job_id).status == "succeeded"
    [other_id] = {first_id, second_id} - {claim.job_id}
    assert store.jobs.get(other_id).status == ("running" if claim_next else "queued")
    assert (next_claim or store.queue.claim()).job_id == other_id
    assert store.queue.claim() is None


def test_a_lost_acknowledgement_leaves_no_lease_on_the_next_shard(store, settings, monkeypatch):
    job_ids = [store.jobs.submit(build_new_job()) for _ in range(2)]
    finish, has_failed = store.queue.finish, False

    def finish_and_fail_once(*arguments, **options):
        nonlocal has_failed
        next_claim = finish(*arguments, **options)
        if not has_failed:
            has_failed = True
            raise Unavailable
        return next_claim

    monkeypatch.setattr(store.queue, "finish", finish_and_fail_once)
    Worker(store, settings).drain_queue()
    assert [store.jobs.get(job_id).status for job_id in job_ids] == ["succeeded"] * 2


def test_a_released_shard_is_queued_behind_waiting_shards(store):
    store.jobs.submit(build_new_job())
    claim = store.queue.claim()
    assert not store.queue.has_other_waiting_jobs(claim)
    later_job_id = store.jobs.submit(build_new_job())
    assert store.queue.has_other_waiting_jobs(claim)
    time.sleep(0.002)
    store.queue.release_lease(claim)
    assert store.queue.claim().job_id == later_job_id


def test_a_worker_that_lost_its_lease_writes_nothing(store, store_with_short_leases):
    plan = build_new_job().plan
    job_id = store.jobs.submit(build_new_job())
    stale = store_with_short_leases.queue.claim()
    wait_for_lease_expiry(store)
    current = store.queue.claim()
    shard = Shard(plan, stale.run_indices)
    segments = []
    while not shard.finished:
        segments.append(shard.advance(60))
    for write in [
        lambda: store.queue.renew_lease(stale, 0.5),
        lambda: store.queue.save(stale, 0.5, b"state", segments),
        lambda: store.queue.release_lease(stale),
        lambda: store.queue.finish(stale, 1, segments, shard.get_result()),
        lambda: store.queue.fail(stale, "no"),
        lambda: store.queue.restart_job(stale, plan, "no"),
    ]:
        with pytest.raises(LeaseLost):
            write()
    job = store.jobs.get(job_id)
    assert (job.status, job.progress, list(store.artifacts.iterate_curves(job_id))) == (
        "running",
        0,
        [],
    )
    assert store.maintenance.release_expired_leases() == 0
    store.queue.finish(current, 1, segments, shard.get_result())
    assert store.jobs.cancel(job_id).status == "succeeded"


def test_a_save_resets_the_crash_count(store, store_with_short_leases):
    store.jobs.submit(build_new_job())
    for crash_count in range(2):
        assert store_with_short_leases.queue.claim().crash_count == crash_count
        wait_for_lease_expiry(store)
    store.queue.release_lease(store.queue.claim())
    claim = store.queue.claim()
    assert claim.crash_count == 2
    store_with_short_leases.queue.save(claim, 0.5, b"state", [])
    wait_for_lease_expiry(store)
    claim = store.queue.claim()
    assert (claim.crash_count, store.queue.get_saved_state(claim)) == (1, b"state")
    assert store.maintenance.get_counts().expired_leases_total == 3


def test_a_repeated_save_records_its_checkpoints_once(store):
    job_id = store.jobs.submit(build_new_job())
    claim = store.queue.claim()
    segment = Shard(build_new_job().plan, claim.run_indices).advance(0)
    for _ in range(2):
        store.queue.save(claim, 0.25, b"state", [segment])
    store.queue.renew_lease(claim, 0.1)
    assert aggregate_segments(list(store.artifacts.iterate_curves(job_id))).steps == segment.steps
    assert store.jobs.cancel(job_id).progress == 0.25


def test_shards_that_finish_together_complete_their_job_once(store, settings):
    new_job = build_new_job(MANY_SHARDS)
    assert len(new_job.plan.split_into_shards()) > 2
    job_id = store.jobs.submit(new_job)
    workers = [Worker(store, settings) for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(Worker.drain_queue, workers))
    expected = sbr_core.run(MANY_SHARDS)
    assert store.jobs.get(job_id).summary == expected.model_dump(mode="json")["summary"]
    assert (
        assemble_result(
            store.artifacts.get_plan(job_id), store.artifacts.iterate_results(job_id)
        ).runs
        == expected.runs
    )
    assert aggregate_segments(list(store.artifacts.iterate_curves(job_id))) == expected.trajectory
    assert not any(segment.policies for segment in list(store.artifacts.iterate_curves(job_id)))
    run = build_run_trajectory(new_job.plan.game, store.artifacts.iterate_history(job_id, 40), 40)
    assert run.policies[-1][0].tolist() == expected.runs[40].policies[0].tolist()
    assert store.artifacts.get_shard_result(job_id, 64) is None
    for worker in workers:
        worker.send_heartbeat()
    assert store.maintenance.get_counts().steps_total == 64 * 150_000


def test_a_worker_stops_at_the_first_heartbeat_after_a_cancel(store, settings, monkeypatch):
    job_id = store.jobs.submit(build_new_job(LONG_RUNNING_EXPERIMENT))
    worker = Worker(store, settings.model_copy(update={"lease_seconds": 1e-9}))
    chunk_count = 0

    def cancel_during_chunk(*_):
        nonlocal chunk_count
        chunk_count += 1
        store.jobs.cancel(job_id)
        worker.send_heartbeat()

    monkeypatch.setattr(Shard, "advance", cancel_during_chunk)
    worker.drain_queue()
    assert chunk_count == 1


def test_failures_and_a_cancel_that_race_do_not_deadlock(store):
    def fail(claim):
        with suppress(LeaseLost):
            store.queue.fail(claim, "no")

    for _ in range(5):
        job_id = store.jobs.submit(build_new_job(MANY_SHARDS))
        claims = list(iter(store.queue.claim, None))
        with ThreadPoolExecutor(8) as threads:
            futures = [threads.submit(fail, claim) for claim in claims]
            futures.append(threads.submit(store.jobs.cancel, job_id))
        assert [future.exception() for future in futures] == [None] * len(futures)
        assert store.jobs.get(job_id).is_finished


@pytest.mark.parametrize(
    ("error", "expected_message"),
    [
        (MethodFailed("q overflowed"), "q overflowed"),
        (MemoryError(), "ran out of memory"),
        (KeyError("a secret"), "an internal error (KeyError)"),
    ],
)
def test_an_error_fails_the_job_with_a_safe_message(
    store, settings, monkeypatch, error, expected_message
):
    def advance(*_):
        raise error

    monkeypatch.setattr(Shard, "advance", advance)
    job_id = store.jobs.submit(build_new_job(MANY_SHARDS))
    Worker(store, settings).drain_queue()
    job = store.jobs.get(job_id)
    assert job.status == "failed"
    assert expected_message in job.error
    assert "secret" not in job.error
    assert store.maintenance.get_counts().waiting_shards == 0
