"""Shards, and running them on several threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import sbr_core
from sbr_core.execution import plan as plan_module
from sbr_core.execution import scheduler
from sbr_core.execution.blas import SINGLE_THREADED_BLAS
from sbr_core.execution.shard import Shard
from tests.reference.shards import SAMPLED_EXPERIMENT, plan_experiment, with_steps

EXPERIMENT = SAMPLED_EXPERIMENT | {"runs": 50, "record_samples": 10}


def list_pool_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("sbr_")]


def test_threads_give_the_same_bits_and_report_progress_in_the_calling_thread(monkeypatch):
    sweep = {"experiment": EXPERIMENT, "grid": {"seed": [0, 1]}}
    expected = sbr_core.run_sweep(sweep, workers=1)
    monkeypatch.setattr(plan_module, "MIN_STEPS_PER_SHARD", 1)
    monkeypatch.setattr(scheduler, "INLINE_SECONDS", 0)
    reports = []
    result = sbr_core.run(
        EXPERIMENT,
        workers=3,
        on_progress=lambda fraction: reports.append((fraction, threading.get_ident())),
    )
    assert len(result.get_output().shard_results) == 4
    assert result == expected.jobs[0].result
    assert sbr_core.run_sweep(sweep, workers=3) == expected
    fractions, thread_ids = zip(*reports, strict=True)
    assert list(fractions) == sorted(fractions)
    assert (fractions[-1], set(thread_ids)) == (1, {threading.get_ident()})


def test_an_interrupt_stops_every_thread():
    threads = []

    def interrupt(fraction):
        threads.extend(list_pool_threads())
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sbr_core.run(with_steps(EXPERIMENT, 10**12), workers=2, on_progress=interrupt)
    assert threads
    for thread in threads:
        thread.join(30)
        assert not thread.is_alive()


@pytest.mark.parametrize("workers", [0, -1, 1.5, "all"])
def test_the_worker_count_is_validated(workers):
    with pytest.raises(sbr_core.InvalidInput, match="/workers"):
        sbr_core.run(EXPERIMENT, workers=workers)


def test_the_blas_limit_holds_until_its_last_user_exits():
    def get_thread_counts():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    sbr_core.run(EXPERIMENT)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other_thread:
        with SINGLE_THREADED_BLAS:
            other_thread.submit(SINGLE_THREADED_BLAS.__enter__).result()
        counts_while_held = get_thread_counts()
        other_thread.submit(SINGLE_THREADED_BLAS.__exit__).result()
        assert (counts_while_held, get_thread_counts()) == ({1}, {2})


def test_runs_that_are_not_vectorized_split_singly():
    game = {"kind": "catalog", "name": "garnet"}
    plan = plan_experiment({"game": game, "algorithm": {"name": "minimax_q"}, "runs": 8})
    assert list(map(len, plan.split_into_shards())) == [1] * 8


def test_many_default_runs_store_little():
    game = {"kind": "matrix", "payoffs": [[2, -1], [-1, 1]]}
    plan = plan_experiment({"game": game, "runs": 100_000})
    assert 8 * (plan.output_size + plan.runs * plan.state_size) < 80e6


def test_shards_are_bounded_in_size():
    game = {"kind": "catalog", "name": "random_matrix", "params": {"rows": 240, "columns": 240}}
    plan = plan_experiment(
        {"game": game, "algorithm": {"name": "sbr", "steps": 1}, "runs": 100_000}
    )
    run_count = max(map(len, plan.split_into_shards()))
    assert 8 * run_count * (plan.state_size + plan.profile_size) <= 16e6


def test_the_limit_counts_the_padding_of_vector_lanes():
    plan = plan_experiment(SAMPLED_EXPERIMENT | {"runs": 3})
    experiment = SAMPLED_EXPERIMENT | {"runs": 3, "checkpoints": 1, "keep_policies": False}
    limits = sbr_core.Limits(max_output_size=16 * plan.state_size - 1)
    with pytest.raises(sbr_core.InvalidInput, match="working state"):
        sbr_core.run(experiment, limits=limits)


def test_default_checkpoints_are_fewer_where_they_would_dominate():
    soccer = {"game": {"kind": "catalog", "name": "soccer"}, "algorithm": {}, "runs": 32}
    soccer["algorithm"]["name"] = "vi_sbr"
    assert plan_experiment(with_steps(soccer, 10**6)).checkpoints < 10
    assert plan_experiment(with_steps(soccer, 10**9)).checkpoints == 100
    assert plan_experiment(with_steps(EXPERIMENT, 1000)).checkpoints == 100


def test_a_failed_shard_cancels_the_later_shards_of_its_job(monkeypatch):
    advance = Shard.advance

    def fail_first_shard(shard, max_seconds):
        if shard.run_indices.start == 0 and threading.current_thread() in list_pool_threads():
            second_shard_started.wait(30)
            raise sbr_core.MethodFailed("overflow")
        if shard.run_indices.start:
            second_shard_started.set()
        return advance(shard, max_seconds)

    second_shard_started = threading.Event()
    monkeypatch.setattr(Shard, "advance", fail_first_shard)
    with pytest.raises(sbr_core.MethodFailed, match="overflow"):
        sbr_core.run(with_steps(EXPERIMENT, 10**12), workers=2)
