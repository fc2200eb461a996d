"""The job, sweep and game repositories, on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import func, select

from sbr_core import Experiment, InvalidInput, Limits
from sbr_core.sweeps import Sweep, expand_sweep
from sbr_worker.store import (
    Conflict,
    Idempotency,
    JobFilter,
    NewJob,
    NotFound,
    QueueFull,
    Store,
    tables,
)
from sbr_worker.store.database import Database
from sbr_worker.worker import Worker
from tests.worker.jobs import SMALL_EXPERIMENT, build_new_job


def list_ids(page):
    return [item.id for item in page.items]


def test_a_job_is_read_back_as_it_was_submitted(store):
    new_job = build_new_job(name="naïve '; --", tags=["b", "a", "b"], game="3x3")
    job = store.jobs.get(store.jobs.submit(new_job))
    assert (job.status, job.progress, job.started_at, job.summary) == ("queued", 0, None, None)
    assert (job.name, job.tags, job.game) == (new_job.experiment.name, ["b", "a", "b"], "3x3")
    assert (job.algorithm, job.runs, job.steps) == ("sbr", 1, 100)
    assert abs(datetime.now(UTC) - job.created_at) < timedelta(minutes=1)
    assert Experiment(**store.artifacts.get_experiment(job.id)) == new_job.experiment
    assert store.artifacts.get_plan(job.id) == new_job.plan
    assert (
        list(store.artifacts.iterate_curves(job.id)),
        store.artifacts.get_shard_result(job.id, 0),
    ) == (
        [],
        None,
    )


def test_any_unknown_id_is_not_found(store):
    calls = [store.jobs.get, store.jobs.cancel, store.jobs.delete, store.artifacts.get_plan]
    calls += [store.sweeps.get, store.sweeps.cancel, store.sweeps.delete]
    calls += [store.games.get, store.games.get_data, store.games.delete]
    for call in calls:
        for unknown in ["0" * 24, "\0", "\ud800", ""]:
            with pytest.raises(NotFound):
                call(unknown)


def test_pages_are_newest_first_and_filtered(store):
    job_ids = [store.jobs.submit(build_new_job(tags=["odd"] * (index % 2))) for index in range(5)]
    store.jobs.cancel(job_ids[1])
    first = store.jobs.list_page(limit=3)
    store.jobs.submit(build_new_job())
    second = store.jobs.list_page(limit=2, cursor=first.next_cursor)
    assert list_ids(first) + list_ids(second) == job_ids[::-1]
    assert second.next_cursor is None
    assert list_ids(store.jobs.list_page(JobFilter(tag="odd"))) == [job_ids[3], job_ids[1]]
    assert list_ids(store.jobs.list_page(JobFilter(tag="odd"), cursor=job_ids[3])) == [job_ids[1]]
    assert list_ids(store.jobs.list_page(JobFilter(tag="odd", status="queued"))) == [job_ids[3]]
    assert list_ids(store.jobs.list_page(JobFilter(status="cancelled"))) == [job_ids[1]]
    assert list_ids(store.jobs.list_page(JobFilter(tag="odd", status="succeeded"))) == []
    assert list_ids(store.jobs.list_page(JobFilter(tag="\0"))) == []
    with pytest.raises(InvalidInput, match="cursor"):
        store.jobs.list_page(cursor="\0")


def test_search_ignores_letter_case_and_has_no_wildcards(store):
    texts = ["Große ÉTUDE", "100% sure", "a_b", "axb", "ΟΔΟΣ", "c:/d\\e"]
    ids = {text: store.jobs.submit(build_new_job(name=text)) for text in texts}
    ids["tag"] = store.jobs.submit(build_new_job(name="x", tags=["Ёлка", "z"]))
    for search, expected in {
        "GROSSE e\u0301tude": ["Große ÉTUDE"],
        "%": ["100% sure"],
        "A_B": ["a_b"],
        "οδος": ["ΟΔΟΣ"],
        "/D\\": ["c:/d\\e"],
        "ёЛК": ["tag"],
        "ка\nz": [],
        "\0": [],
    }.items():
        page = store.jobs.list_page(JobFilter(search=search))
        assert list_ids(page) == [ids[text] for text in expected], search
    assert list_ids(store.jobs.list_page(JobFilter(tag="z", search="X"))) == [ids["tag"]]


def test_a_sweep_is_one_item_among_the_single_jobs(store):
    ids = []
    for _ in range(3):
        ids.append(store.jobs.submit(build_new_job(tags=["single"])))
        ids.append(store.sweeps.submit([build_new_job(name="point"), build_new_job()]))
    list_page = store.sweeps.list_page_with_single_jobs
    for limit in 1, 2, 4, 6:
        page = list_page(JobFilter(), limit=limit)
        listed_ids = list_ids(page)
        while page.next_cursor:
            page = list_page(JobFilter(), limit=limit, cursor=page.next_cursor)
            listed_ids += list_ids(page)
        assert listed_ids == ids[::-1]
    assert list_ids(list_page(JobFilter(search="POINT"))) == ids[::-2]
    assert list_ids(list_page(JobFilter(tag="single"))) == ids[-2::-2]
    store.jobs.cancel(store.sweeps.find_last_unfinished_job(ids[1]))
    [sweep] = list_page(JobFilter(status="cancelled")).items
    assert (sweep.id, sweep.counts) == (ids[1], {"queued": 1, "cancelled": 1})


def test_a_sweep_has_the_same_progress_without_its_jobs(store):
    sweep_id = store.sweeps.submit([build_new_job()] * 4)
    store.queue.renew_lease(store.queue.claim(), 0.5)
    assert (
        store.sweeps.get_counts(sweep_id).progress == store.sweeps.get(sweep_id).progress == 0.125
    )


def test_concurrent_repeats_under_one_key_make_one_job_or_sweep(store):
    job, key = build_new_job(), Idempotency.from_request("key", "digest")
    with ThreadPoolExecutor(8) as threads:
        job_ids = set(threads.map(lambda _: store.jobs.submit(job, key), range(8)))
        sweep_ids = set(threads.map(lambda _: store.sweeps.submit([job] * 2, key), range(8)))
    assert job_ids == {store.jobs.find(key)}
    assert sweep_ids == {store.sweeps.find(key)}
    assert len(store.jobs.list_page().items) == 3
    with pytest.raises(Conflict):
        store.jobs.submit(job, Idempotency.from_request("key", "another digest"))


def test_a_different_digest_matches_if_the_stored_request_is_the_same(store):
    job_id = store.jobs.submit(build_new_job(), Idempotency.from_request("key", "old digest"))
    assert store.jobs.find(Idempotency.from_request("key", "new", job_id.__eq__)) == job_id
    with pytest.raises(Conflict):
        store.jobs.find(Idempotency.from_request("key", "new", lambda _: False))


def test_sizes_count_the_artifacts_and_the_game_of_a_sweep(store, settings):
    game = {"kind": "catalog", "name": "random_matrix", "params": {"rows": 100, "columns": 100}}
    new_job = build_new_job(SMALL_EXPERIMENT | {"game": game, "checkpoints": 2})
    [job] = store.sweeps.get(store.sweeps.submit([new_job])).jobs
    sizes = store.artifacts.get_sizes(job.id)
    assert sizes.experiment_bytes < 1000 < new_job.plan.game.rewards.nbytes < sizes.plan_bytes
    assert (sizes.run_count, sizes.curve_bytes, sizes.result_bytes) == (1, 0, 0)
    Worker(store, settings).drain_queue()
    sizes = store.artifacts.get_sizes(job.id)
    assert 0 < sizes.curve_bytes < sizes.history_bytes
    assert sizes.result_bytes > 200 * 8


def test_the_queue_depth_holds_under_concurrent_submissions(settings):
    job = build_new_job()
    with Store(settings.model_copy(update={"max_queue_depth": 3})) as store:
        with pytest.raises(QueueFull, match="max_queue_depth is 3"):
            store.sweeps.submit([job] * 4)
        assert store.jobs.list_page().items == store.sweeps.list_page().items == []
        with ThreadPoolExecutor(8) as threads:
            attempts = [threads.submit(store.jobs.submit, job) for _ in range(8)]
        assert sum(isinstance(attempt.exception(), QueueFull) for attempt in attempts) == 5
        store.jobs.cancel(store.jobs.list_page().items[0].id)
        assert store.jobs.submit(job)


def test_a_sweep_has_one_status_and_one_cancel(store):
    points = [{"seed": 1}, {"name": "\0"}]
    sweep_id = store.sweeps.submit(
        [build_new_job(parameters=point) for point in points], name="grid"
    )
    sweep = store.sweeps.get(sweep_id)
    assert (sweep.status, sweep.name) == ("queued", "grid")
    assert [sweep.parameters[job.id] for job in sweep.jobs] == points
    store.queue.fail(store.queue.claim(), "no")
    assert store.sweeps.get(sweep_id).status == "running"
    assert store.sweeps.cancel(sweep_id).status == "cancelled"
    assert store.sweeps.list_page().items[0].counts == {"failed": 1, "cancelled": 1}
    assert store.queue.claim() is None
    store.sweeps.delete(sweep_id)
    assert store.jobs.list_page().items == store.sweeps.list_page().items == []


def count_rows(settings, table):
    database = Database(settings)
    with database.read() as connection:
        count = connection.scalar(select(func.count()).select_from(table))
    database.close()
    return count


def test_a_sweep_stores_each_game_once_and_deletes_them_with_itself(store, settings):
    games = [
        {"kind": "catalog", "name": "random_matrix", "params": {"rows": 800}},
        SMALL_EXPERIMENT["game"],
    ]
    points = expand_sweep(
        Sweep(experiment=SMALL_EXPERIMENT, grid={"seed": [1, 2], "game": games}), Limits()
    )
    jobs = [NewJob(experiment=point.experiment, plan=point.plan) for point in points]
    key = Idempotency.from_request("key", "digest")
    kept_id, deleted_id = store.sweeps.submit(jobs, key), store.sweeps.submit(jobs)
    assert store.sweeps.submit(jobs, key) == kept_id
    store.sweeps.delete(deleted_id)
    store.maintenance.prune(timedelta(0))
    assert count_rows(settings, tables.sweep_games) == 4  # as submitted, and as built
    store.sweeps.cancel(kept_id)
    for job, point in zip(store.sweeps.get(kept_id).jobs, points, strict=True):
        assert (
            store.artifacts.get_plan(job.id).game.rewards.tobytes()
            == point.plan.game.rewards.tobytes()
        )
        assert Experiment(**store.artifacts.get_experiment(job.id)) == point.experiment
    store.maintenance.prune(timedelta(seconds=-1))
    assert count_rows(settings, tables.sweep_games) == 0


def test_stored_games(store):
    first, second = store.games.add(b"\0\xff", {"size": 2}), store.games.add(b"")
    assert store.games.get(first.id) == first
    assert (first.details, store.games.get_data(first.id)) == ({"size": 2}, b"\0\xff")
    assert store.games.list_page().items == [second, first]
    store.games.delete(second.id)
    assert store.games.list_page().items == [first]


def test_deleting_a_job_leaves_no_row_behind(store, settings):
    finished = store.jobs.submit(build_new_job(tags=["a"]))
    Worker(store, settings).drain_queue()
    for job_id in [finished, store.jobs.submit(build_new_job(tags=["a"]))]:
        store.jobs.delete(job_id)
    store.maintenance.delete_finished_schedule_entries()
    for table in set(tables.metadata.sorted_tables) - {tables.counters}:
        assert count_rows(settings, table) == 0, table


def test_pruning_deletes_only_finished_jobs_and_whole_sweeps(store):
    old, waiting = store.jobs.submit(build_new_job()), store.jobs.submit(build_new_job())
    finished_sweep, unfinished_sweep = (
        store.sweeps.get(store.sweeps.submit([build_new_job()] * 2)) for _ in range(2)
    )
    for job_id in [old, unfinished_sweep.jobs[0].id]:
        store.jobs.cancel(job_id)
    store.sweeps.cancel(finished_sweep.id)
    negative_age = timedelta(seconds=-1)
    assert store.maintenance.prune(timedelta(days=1)) == 0
    assert store.maintenance.prune(negative_age, dry_run=True) == 3
    assert store.maintenance.prune(negative_age) == 3
    assert set(list_ids(store.jobs.list_page())) == {
        waiting,
        *(job.id for job in unfinished_sweep.jobs),
    }
    assert list_ids(store.sweeps.list_page()) == [unfinished_sweep.id]
