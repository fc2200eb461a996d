"""Data in pieces, samples, extensions and writes that cannot succeed, on both databases."""

import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
from sqlalchemy import Engine, event

import sbr_core
from sbr_core import Limits
from sbr_core.execution.archive import load_result
from sbr_core.execution.extension import plan_extension
from sbr_core.execution.shard import Shard
from sbr_core.numerics.cancellation import check_cancellation
from sbr_service.service import Service
from sbr_service.use_cases.outputs import export_archive
from sbr_worker import worker as worker_module
from sbr_worker.store import LeaseLost, NewJob, Unavailable, blobs, prepared, tables
from sbr_worker.store.database import Database
from sbr_worker.worker import Worker
from tests.support.processes import TIMEOUT_SECONDS, wait_until
from tests.worker.jobs import build_experiment, build_new_job
from tests.worker.test_store import count_rows

BYTES_PER_PIECE = 20_000
EXPERIMENT = build_experiment(30_000, runs=3, record_samples=5000, checkpoints=3)


@pytest.fixture(autouse=True)
def _use_small_pieces(monkeypatch):
    monkeypatch.setattr(blobs, "MAX_INLINE_BYTES", 1000)
    monkeypatch.setattr(blobs, "BYTES_PER_PIECE", BYTES_PER_PIECE)


@pytest.fixture
def transaction_sizes(monkeypatch):
    """The blob bytes that each committed transaction has written."""
    sizes = [0]
    write, bind = Database.write, prepared._CompiledStatement.bind

    def count_bytes(*rows):
        values = (value for row in rows for value in row.values())
        sizes[-1] += sum(len(value) for value in values if isinstance(value, bytes))

    def count_execution(_connection, _statement, rows, row, _options):
        count_bytes(row, *rows)

    def count_and_bind(statement, row):
        count_bytes(row)
        return bind(statement, row)

    @contextmanager
    def write_and_count(database, **options):
        with write(database, **options) as connection:
            yield connection
        sizes.append(0)

    monkeypatch.setattr(Database, "write", write_and_count)
    monkeypatch.setattr(prepared._CompiledStatement, "bind", count_and_bind)
    event.listen(Engine, "before_execute", count_execution)
    yield sizes
    event.remove(Engine, "before_execute", count_execution)


def load_stored_result(store, settings, job_id):
    return load_result(io.BytesIO(b"".join(export_archive(Service(settings, store), job_id))))


def test_samples_are_written_once_in_bounded_transactions(
    store, settings, monkeypatch, transaction_sizes
):
    # Save after every call, so that samples kept in the state would be written many times.
    monkeypatch.setattr(worker_module, "CHUNK_SECONDS", 0)
    monkeypatch.setattr(worker_module, "MAX_UNSAVED_SAMPLE_BYTES", 0)
    job_id = store.jobs.submit(build_new_job(EXPERIMENT))
    Worker(store, settings).drain_queue()
    sample_bytes = store.artifacts.get_sizes(job_id).sample_bytes
    assert max(transaction_sizes) == BYTES_PER_PIECE
    assert 10 * BYTES_PER_PIECE < sample_bytes < sum(transaction_sizes) < 1.5 * sample_bytes
    assert load_stored_result(store, settings, job_id) == sbr_core.run(EXPERIMENT)


def test_pieces_are_freed_only_when_nothing_refers_to_them(store, settings):
    data = bytes(range(256)) * 200
    game = store.games.add(data)
    sweep_id = store.sweeps.submit([build_new_job()])
    store.queue.release_lease(store.queue.claim())
    claim = store.queue.claim()
    store.queue.save(claim, 0, b"first" * 10_000, [])
    store.queue.save(claim, 0, data, [])
    store.maintenance.delete_unused_blobs()
    assert store.queue.get_saved_state(claim) == store.games.get_data(game.id) == data
    store.sweeps.delete(sweep_id)
    store.games.delete(game.id)
    with pytest.raises(LeaseLost):
        store.queue.save(claim, 0, data, [])
    store.maintenance.delete_unused_blobs()
    assert count_rows(settings, tables.blobs) == count_rows(settings, tables.pieces) == 0


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_an_extension_continues_or_starts_again_with_the_same_result(
    store, settings, is_deleted_first
):
    earlier_id = store.jobs.submit(build_new_job(EXPERIMENT))
    Worker(store, settings).drain_queue()
    inputs = store.artifacts.get_experiment(earlier_id), store.artifacts.get_plan(earlier_id)
    experiment, plan = plan_extension(*inputs, 90_000, Limits())
    job_id = store.jobs.submit(NewJob(experiment=experiment, plan=plan, extended_from=earlier_id))
    if is_deleted_first:
        store.jobs.delete(earlier_id)
    worker = Worker(store, settings)
    worker.drain_queue()
    worker.send_heartbeat()
    assert store.maintenance.get_counts().steps_total == 3 * (
        90_000 if is_deleted_first else 60_000
    )
    if not is_deleted_first:
        store.jobs.delete(earlier_id)
    store.maintenance.delete_unused_blobs()
    assert load_stored_result(store, settings, job_id) == sbr_core.run(experiment)


def test_a_write_that_can_never_succeed_fails_its_job_once(store, settings, monkeypatch):
    def reject_piece(*_):
        raise Unavailable

    rejected_id = store.jobs.submit(build_new_job(EXPERIMENT))
    next_id = store.jobs.submit(build_new_job(build_experiment(checkpoints=1)))
    monkeypatch.setattr(blobs, "MAX_INLINE_BYTES", 50_000)
    monkeypatch.setattr(blobs, "_stage_blob", reject_piece)
    Worker(store, settings.model_copy(update={"lease_seconds": 0.01})).drain_queue()
    job = store.jobs.get(rejected_id)
    assert (job.status, store.jobs.get(next_id).status) == ("failed", "succeeded")
    assert "rejected this job's data" in job.error


def test_a_cancel_interrupts_a_computation_within_a_chunk(store, settings, monkeypatch):
    is_computing, is_interrupted = Event(), Event()

    def compute_until_cancelled(*_):
        is_computing.set()
        try:
            wait_until(check_cancellation)
        except LeaseLost:
            is_interrupted.set()
            raise

    monkeypatch.setattr(Shard, "advance", compute_until_cancelled)
    job_id = store.jobs.submit(build_new_job())
    worker = Worker(store, settings.model_copy(update={"lease_seconds": 1e-9}))
    with ThreadPoolExecutor(1) as threads:
        threads.submit(worker.drain_queue)
        is_computing.wait(TIMEOUT_SECONDS)
        store.jobs.cancel(job_id)
        worker.send_heartbeat()
    assert is_interrupted.is_set()
