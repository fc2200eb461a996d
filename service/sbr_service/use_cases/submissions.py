"""Validates experiments and sweeps, and queues them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from sbr_core.errors import prefix_error_pointers
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.extension import plan_extension
from sbr_core.execution.plan import Plan, build_plan
from sbr_core.sweeps import Sweep, expand_sweep
from sbr_service.offload import sizing
from sbr_service.schemas import Job
from sbr_service.service import Service
from sbr_service.use_cases import games, jobs
from sbr_service.use_cases.idempotency import (
    build_extension_idempotency,
    build_job_idempotency,
    build_sweep_idempotency,
)
from sbr_service.use_cases.request_parsing import RequestBody, parse_body
from sbr_service.use_cases.webhook_urls import check_webhook_url
from sbr_worker.store import NewJob


def submit_job(
    service: Service, body: RequestBody, key: str | None = None, webhook_url: str | None = None
) -> Job:
    """Queue the JSON experiment `body`, unless the idempotency `key` already has its job.

    The finished job is posted to `webhook_url`.
    """
    check_webhook_url(webhook_url, service.settings)
    if service.pool and sizing.is_large_body(body):
        return service.pool.call(submit_job, body, key, webhook_url)
    experiment = parse_body(Experiment, body, service.settings)
    if service.pool and sizing.is_large_game(service.store, experiment.game):
        return service.pool.call(submit_job, body, key, webhook_url)
    return jobs.get_job(service, enqueue_job(service, experiment, key, webhook_url))


def submit_sweep(
    service: Service, body: RequestBody, key: str | None = None, webhook_url: str | None = None
) -> str:
    """Like `submit_job`, for the JSON sweep `body`. Return the sweep's id."""
    check_webhook_url(webhook_url, service.settings)
    if service.pool and sizing.is_large_body(body):
        return service.pool.call(submit_sweep, body, key, webhook_url)
    sweep = parse_body(Sweep, body, service.settings)
    if service.pool and sizing.is_large_grid(service.store, sweep.experiment, sweep.grid):
        return service.pool.call(submit_sweep, body, key, webhook_url)
    return enqueue_sweep(service, sweep, key, webhook_url)


def extend_job(
    service: Service,
    job_id: str,
    steps: int,
    key: str | None = None,
    webhook_url: str | None = None,
) -> Job:
    """Queue a new job that continues the job `job_id` to `steps` in all.

    `key` and `webhook_url` are as for `submit_job`. Raises `Conflict` unless it has succeeded.
    """
    check_webhook_url(webhook_url, service.settings)
    idempotency = build_extension_idempotency(job_id, steps, key) if key else None
    if new_id := service.store.jobs.find(idempotency):
        return jobs.get_job(service, new_id)
    jobs.require_success(service, job_id)
    artifacts = service.store.artifacts
    if service.pool and sizing.is_large_plan(artifacts.get_sizes(job_id)):
        return service.pool.call(extend_job, job_id, steps, key, webhook_url)
    experiment, plan = plan_extension(
        artifacts.get_experiment(job_id), artifacts.get_plan(job_id), steps, service.limits
    )
    new_job = replace(_build_new_job(experiment, plan), extended_from=job_id)
    service.mark_write_started()
    return jobs.get_job(service, service.store.jobs.submit(new_job, idempotency, webhook_url))


def enqueue_job(
    service: Service, experiment: Experiment, key: str | None = None, webhook_url: str | None = None
) -> str:
    """Plan and store `experiment` inline, under the idempotency `key`. Return the job's id."""
    idempotency = build_job_idempotency(service, experiment, key) if key else None
    # Look for a retry first: its stored game may have been deleted since the first request.
    if job_id := service.store.jobs.find(idempotency):
        return job_id
    new_job = _build_new_job(*plan_experiment(service, experiment))
    service.mark_write_started()
    return service.store.jobs.submit(new_job, idempotency, webhook_url)


def enqueue_sweep(
    service: Service, sweep: Sweep, key: str | None = None, webhook_url: str | None = None
) -> str:
    """Plan and store `sweep` inline, under the idempotency `key`. Return the sweep's id."""
    idempotency = build_sweep_idempotency(service, sweep, key) if key else None
    if sweep_id := service.store.sweeps.find(idempotency):
        return sweep_id
    points = expand_sweep(sweep, service.limits, partial(games.resolve_stored_game, service))
    new_jobs = [_build_new_job(point.experiment, point.plan, point.parameters) for point in points]
    name = None if "name" in sweep.grid else points[0].experiment.name
    service.mark_write_started()
    return service.store.sweeps.submit(new_jobs, idempotency, name=name, webhook_url=webhook_url)


def plan_experiment(service: Service, experiment: Experiment) -> tuple[Experiment, Plan]:
    """Return `experiment` with any stored game resolved, and its plan."""
    with prefix_error_pointers("/game"):
        game = games.resolve_stored_game(service, experiment.game)
    resolved = experiment.model_copy(update={"game": game})
    return resolved, build_plan(resolved, service.limits)


def _build_new_job(
    experiment: Experiment, plan: Plan, parameters: Mapping[str, Any] | None = None
) -> NewJob:
    return NewJob(
        experiment=experiment,
        plan=plan,
        game=experiment.game.describe(plan.game),
        parameters=parameters or {},
    )
