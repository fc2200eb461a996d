"""Decides whether a request repeats the one that first used its `Idempotency-Key`.

The digest covers only the fields that the caller set, so a new field or default cannot change it.
A different digest does not prove a different request: the retry may spell out a default, and
version 0.1.0 hashed defaults too. In that case the request is compared with what was stored.
"""

from functools import partial

from sbr_core.errors import InvalidInput
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.serialization import hash_tree
from sbr_core.games.specs import GameSpec
from sbr_core.schema.parsing import parse
from sbr_core.sweeps import Sweep, expand_sweep
from sbr_service.service import Service
from sbr_service.use_cases.games import resolve_stored_game
from sbr_worker.store import Idempotency, NotFound


def build_job_idempotency(service: Service, experiment: Experiment, key: str) -> Idempotency:
    """Return the idempotency record for submitting `experiment` under `key`."""
    digest = hash_tree(experiment.model_dump(exclude_unset=True))
    return Idempotency.from_request(key, digest, partial(_is_same_job, service, experiment))


def build_sweep_idempotency(service: Service, sweep: Sweep, key: str) -> Idempotency:
    """Return the idempotency record for submitting `sweep` under `key`."""
    digest = hash_tree(sweep.model_dump())
    return Idempotency.from_request(key, digest, partial(_is_same_sweep, service, sweep))


def build_extension_idempotency(job_id: str, steps: int, key: str) -> Idempotency:
    """Return the idempotency record for extending the job `job_id` to `steps` under `key`."""
    return Idempotency.from_request(key, hash_tree({"extended_from": job_id, "steps": steps}))


def _is_same_job(service: Service, experiment: Experiment, job_id: str) -> bool:
    try:
        stored = _load_experiment(service, job_id)
    except InvalidInput, NotFound:
        return False
    game = _resolve_game(service, stored.game, experiment.game)
    return _is_same_experiment(experiment.model_copy(update={"game": game}), stored)


def _is_same_sweep(service: Service, sweep: Sweep, sweep_id: str) -> bool:
    try:
        stored = service.store.sweeps.get(sweep_id)
        # A sweep whose jobs were all deleted has no experiment left to compare.
        if not stored.jobs or len(stored.parameters) != sweep.size:
            return False
        # The order of the axes determines the order of the jobs, so use the stored sweep's.
        axes = stored.parameters[stored.jobs[0].id]
        if axes.keys() != sweep.grid.keys():
            return False
        sweep = sweep.model_copy(update={"grid": {path: sweep.grid[path] for path in axes}})
        first_game = _load_experiment(service, stored.jobs[0].id).game
        points = expand_sweep(sweep, service.limits, partial(_resolve_game, service, first_game))
        if [point.parameters for point in points] != list(stored.parameters.values()):
            return False
        points_by_id = dict(zip(stored.parameters, points, strict=True))
        return all(
            _is_same_experiment(points_by_id[job.id].experiment, _load_experiment(service, job.id))
            for job in stored.jobs
        )
    except InvalidInput, NotFound:
        return False


def _is_same_experiment(first: Experiment, second: Experiment) -> bool:
    # Unlike `==`, hashing does not convert large arrays to lists.
    return hash_tree(first.model_dump()) == hash_tree(second.model_dump())


def _load_experiment(service: Service, job_id: str) -> Experiment:
    return parse(Experiment, service.store.artifacts.get_experiment(job_id))


def _resolve_game(service: Service, fallback: GameSpec, spec: GameSpec) -> GameSpec:
    """Resolve `spec`, or return `fallback` if it refers to a stored game that was deleted."""
    try:
        return resolve_stored_game(service, spec)
    except InvalidInput:
        return fallback
