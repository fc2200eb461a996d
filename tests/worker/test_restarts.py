"""An unfinished job resumes if its stored data fits its algorithm, and restarts whole if not."""

import logging

import numpy as np
import pytest
from sqlalchemy import select, update

import sbr_core
from sbr_core.execution.result import assemble_result
from sbr_core.execution.serialization import deserialize_tree, serialize_tree
from sbr_core.execution.shard import Shard
from sbr_core.trajectory import aggregate_segments
from sbr_worker.store import LeaseLost
from sbr_worker.store.database import Database
from sbr_worker.store.tables import artifacts
from sbr_worker.worker import Worker
from tests.worker.jobs import build_experiment, build_new_job

TWO_SHARDS = build_experiment(250_000, runs=17, checkpoints=4)


@pytest.fixture
def job_id(store):
    """A sweep's job, with one shard finished and the other saved at half its steps."""
    new_job = build_new_job(TWO_SHARDS)
    [job] = store.sweeps.get(store.sweeps.submit([new_job])).jobs
    first_claim, second_claim = iter(store.queue.claim, None)
    shard, segments = run_shard(new_job.plan, first_claim, 250_000)
    store.queue.finish(first_claim, 17, segments, shard.get_result())
    shard, segments = run_shard(new_job.plan, second_claim, 125_000)
    store.queue.save(second_claim, shard.progress, shard.save(), segments)
    store.queue.release_lease(second_claim)
    return job.id


def run_shard(plan, claim, stop_step):
    shard, segments = Shard(plan, claim.run_indices), []
    while shard.step < stop_step:
        segments += filter(None, [shard.advance(0)])
    return shard, segments


def edit_record(settings, kind, edit):
    """Apply `edit` to the only stored record of `kind`, as if another version had written it."""
    database = Database(settings)
    with database.write() as connection:
        blob = connection.execute(select(artifacts.c.data).filter_by(kind=kind)).scalar_one()
        record = deserialize_tree(blob)
        edit(record)
        connection.execute(update(artifacts).filter_by(kind=kind), {"data": serialize_tree(record)})
    database.close()


def convert_arrays(convert):
    return lambda record: record.update(state=dict(map(convert, record["state"].items())))


EDITS = {
    "state version": ("plan", lambda plan: plan.update(state_version=0)),
    "removed parameter": ("plan", lambda plan: plan["algorithm"].update(momentum=0.5)),
    "added parameter": ("plan", lambda plan: plan["algorithm"].pop("normalize_q")),
    "invalid parameter": ("plan", lambda plan: plan["algorithm"].update(stepsize={"kind": "old"})),
    "renamed arrays": ("state", convert_arrays(lambda item: (f"old_{item[0]}", item[1]))),
    "missing array": ("state", lambda record: record["state"].popitem()),
    "shape": ("state", convert_arrays(lambda item: (item[0], item[1][None]))),
    "dtype": ("state", convert_arrays(lambda item: (item[0], np.zeros_like(item[1], "f4")))),
}


@pytest.mark.parametrize("edit_name", [None, *EDITS])
def test_a_job_restarts_only_if_its_data_does_not_fit(store, settings, job_id, caplog, edit_name):
    if edit_name:
        edit_record(settings, *EDITS[edit_name])
    worker = Worker(store, settings)
    with caplog.at_level(logging.INFO, "sbr"):
        worker.drain_queue()
    worker.send_heartbeat()
    assert caplog.text.count("event=restarted") == (1 if edit_name else 0)
    assert store.maintenance.get_counts().steps_total == (17 * 250_000 if edit_name else 125_000)
    expected = sbr_core.run(TWO_SHARDS)
    result = assemble_result(
        store.artifacts.get_plan(job_id), store.artifacts.iterate_results(job_id)
    )
    assert (result.algorithm, result.runs) == (expected.algorithm, expected.runs)
    assert aggregate_segments(list(store.artifacts.iterate_curves(job_id))) == expected.trajectory


def test_a_restart_keeps_resolved_parameters_that_are_still_valid(store, settings):
    def edit(plan):
        plan["state_version"] = 0
        plan["algorithm"]["temperature"] = 0.75

    job_id = store.jobs.submit(build_new_job())
    edit_record(settings, "plan", edit)
    Worker(store, settings).drain_queue()
    assert store.jobs.get(job_id).status == "succeeded"
    plan = store.artifacts.get_plan(job_id)
    assert (plan.is_outdated, plan.algorithm.temperature) == (False, 0.75)


def test_a_restart_revokes_the_leases_of_other_shards(store):
    new_job = build_new_job(TWO_SHARDS)
    store.jobs.submit(new_job)
    first_claim, second_claim = iter(store.queue.claim, None)
    store.queue.restart_job(first_claim, new_job.plan, "test")
    with pytest.raises(LeaseLost):
        store.queue.renew_lease(second_claim, 0.5)
    assert store.maintenance.get_counts().waiting_shards == 2


def test_a_job_whose_algorithm_is_not_installed_fails_with_its_name(store, settings):
    job_id = store.jobs.submit(build_new_job())
    for kind in ["plan", "experiment"]:
        edit_record(settings, kind, lambda record: record["algorithm"].update(name="plug_in"))
    Worker(store, settings).drain_queue()
    job = store.jobs.get(job_id)
    assert job.status == "failed"
    assert "unknown name 'plug_in'" in job.error
