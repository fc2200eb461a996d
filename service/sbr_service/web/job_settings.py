"""What lists and comparisons need from a job's stored inputs. These never change, so are cached."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sbr_core.execution.serialization import hash_tree
from sbr_service.offload import sizing
from sbr_service.offload.pool import ProcessPool
from sbr_service.presentation import formatting
from sbr_service.presentation.legends import deduplicate_names, format_setting
from sbr_service.presentation.payoff_scale import compute_payoff_scale
from sbr_service.presentation.summaries import has_small_gap
from sbr_service.schemas import Job
from sbr_service.service import Service
from sbr_worker.store import NotFound, Store

CACHE_SIZE = 4096


class _Settings(NamedTuple):
    fields: dict[str, str]
    """The text of each submitted field but for the game's tables, by dotted path."""
    table_digest: str
    payoff_scale: float


def get_payoff_scale(service: Service, job: Job) -> float:
    """Return the payoff scale with which to format the summary of `job`."""
    if not has_small_gap(job.summary):
        return 0
    return _get_settings(service.store, service.pool, job.id).payoff_scale


def format_differences(service: Service, jobs: Sequence[Job]) -> list[str]:
    """Return a unique label for each of `jobs`: its name, and the settings that differ."""
    all_settings = [_get_settings(service.store, service.pool, job.id) for job in jobs]
    digests_by_game: dict[str, list[str]] = {}
    rows = []
    for job, settings in zip(jobs, all_settings, strict=True):
        fields = dict(settings.fields)
        game = fields.pop("game.title", job.game)
        # Different tables can have the same description.
        digests = digests_by_game.setdefault(game, [])
        if settings.table_digest not in digests:
            digests.append(settings.table_digest)
        if index := digests.index(settings.table_digest):
            game += f" #{index + 1}"
        rows.append({"algorithm.name": job.algorithm, "game.name": game} | fields)
    shared_items = set.intersection(*(set(row.items()) for row in rows)) if rows else set()
    has_different_names = len({job.name for job in jobs}) > 1
    labels = []
    for job, row in zip(jobs, rows, strict=True):
        differences = ", ".join(
            format_setting(*item) for item in row.items() if item not in shared_items
        )
        parts = filter(None, [job.name if has_different_names else None, differences])
        labels.append(": ".join(parts) or formatting.format_job_title(job))
    return deduplicate_names(labels)


def select_game_parameters(game: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of the submitted `game` that are not tables or labels."""
    scalars = {name: value for name, value in game.items() if isinstance(value, str | int | float)}
    return {name: scalars[name] for name in scalars if name not in ("kind", "name")} | dict(
        game.get("params") or {}
    )


@lru_cache(CACHE_SIZE)
def _get_settings(store: Store, pool: ProcessPool[Service] | None, job_id: str) -> _Settings:
    try:
        if pool and sizing.is_large_plan(store.artifacts.get_sizes(job_id)):
            return pool.call(_load_settings_in_pool, job_id)
        experiment, plan = store.artifacts.get_experiment(job_id), store.artifacts.get_plan(job_id)
    except NotFound:  # It was deleted after it was listed.
        return _Settings({}, "", 0)
    game = experiment["game"]
    parameters = select_game_parameters(game)
    tables = {name: game[name] for name in sorted(game.keys() - parameters.keys() - {"params"})}
    fields = experiment | {"game": parameters, "name": None, "tags": None}
    fields |= {"seed": plan.seed, "runs": plan.runs}
    return _Settings(
        formatting.flatten_fields(fields), hash_tree(tables), compute_payoff_scale(plan.game)
    )


def _load_settings_in_pool(service: Service, job_id: str) -> _Settings:
    return _get_settings(service.store, None, job_id)
