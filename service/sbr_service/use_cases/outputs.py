"""A job's inputs and outputs.

`load_*` functions return objects and always run inline. `export_*` functions yield a response
body in pieces, from the process pool if it is large, and raise before their first piece.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Literal

from sbr_core.errors import InvalidInput
from sbr_core.execution import streams
from sbr_core.execution.archive import EntryKind, stream_archive
from sbr_core.execution.plan import Plan
from sbr_core.execution.samples import stream_samples_json
from sbr_core.execution.shard_result import ShardResult
from sbr_core.exports import trajectory_csv, trajectory_npz
from sbr_core.games.formats.preview import GamePreview, build_preview
from sbr_core.games.specs import GameSpec
from sbr_core.schema.arrays import serialize_json
from sbr_core.schema.parsing import parse
from sbr_core.trajectory import RunTrajectory, Trajectory, aggregate_segments, build_run_trajectory
from sbr_service.offload import sizing
from sbr_service.schemas import Labels
from sbr_service.service import Service
from sbr_service.use_cases.jobs import require_success
from sbr_worker.store import Conflict

TrajectoryFormat = Literal["json", "csv", "npz"]


def get_labels(service: Service, job_id: str) -> Labels:
    """Return the labels of the game of the job `job_id`."""
    if service.pool and sizing.is_large_plan(service.store.artifacts.get_sizes(job_id)):
        return service.pool.call(get_labels, job_id)
    return Labels.from_game(service.store.artifacts.get_plan(job_id).game)


def get_game_preview(service: Service, job_id: str) -> GamePreview:
    """Return the shape, first labels and first cells of the game of the job `job_id`."""
    artifacts = service.store.artifacts
    if service.pool and sizing.is_large_plan(artifacts.get_sizes(job_id)):
        return service.pool.call(get_game_preview, job_id)
    spec = parse(GameSpec, artifacts.get_experiment(job_id)["game"])
    return build_preview(spec, artifacts.get_plan(job_id).game)


def load_trajectory(service: Service, job_id: str) -> Trajectory:
    """Return the checkpoints of `job_id` so far, aggregated over all runs."""
    return aggregate_segments(service.store.artifacts.iterate_curves(job_id))


def load_run_trajectory(service: Service, job_id: str, plan: Plan, run: int) -> RunTrajectory:
    """Return the checkpoints so far of run index `run` of `job_id`, whose plan is `plan`.

    They include policies and estimates if the job keeps them.
    """
    _check_run_index(plan, run)
    history = service.store.artifacts.iterate_history(job_id, run)
    return build_run_trajectory(plan.game, history, run)


def export_experiment(service: Service, job_id: str) -> Iterator[bytes]:
    """Yield the submitted experiment of `job_id` as JSON."""
    if service.pool and sizing.is_large_experiment(service.store.artifacts.get_sizes(job_id)):
        return service.pool.stream(export_experiment, job_id)
    return iter([serialize_json(service.store.artifacts.get_experiment(job_id))])


def export_result(
    service: Service,
    job_id: str,
    format: Literal["json", "npz"] = "json",
    offset: int = 0,
    limit: int | None = None,
) -> Iterator[bytes]:
    """Yield the result of `job_id` in `format`, with up to `limit` runs from index `offset`.

    Raises `Conflict` unless it has succeeded.
    """
    artifacts = service.store.artifacts
    if (sizes := artifacts.get_sizes(job_id)).status != "succeeded":
        require_success(service, job_id)
        sizes = artifacts.get_sizes(job_id)
    is_large = sizing.is_large_result(sizes)
    if service.pool and is_large:
        return service.pool.stream(export_result, job_id, format, offset, limit)
    plan = artifacts.get_plan(job_id)
    scores: Iterable[ShardResult]
    shard_results: Iterable[ShardResult]
    if is_large:
        scores = artifacts.iterate_scores(job_id)
        shard_results = artifacts.iterate_results(job_id, range(plan.runs)[offset:][:limit])
    else:
        scores = shard_results = list(artifacts.iterate_results(job_id))
    if format == "npz":
        return streams.stream_result_npz(plan, shard_results, offset, limit)
    return streams.stream_result_json(plan, scores, shard_results, offset, limit)


def export_archive(service: Service, job_id: str) -> Iterator[bytes]:
    """Yield the file that `Result.save` would write. Raise `Conflict` unless `job_id` succeeded."""
    artifacts = service.store.artifacts
    require_success(service, job_id)
    if service.pool and sizing.is_large_archive(artifacts.get_sizes(job_id)):
        return service.pool.stream(export_archive, job_id)

    def iterate_entries() -> Iterator[tuple[EntryKind, bytes]]:
        yield "experiment", artifacts.get_input_data(job_id, "experiment")
        yield "plan", artifacts.get_input_data(job_id, "plan")
        yield from (("shard_result", data) for data in artifacts.iterate_data(job_id, "outcome"))
        yield from (("segments", data) for data in artifacts.iterate_history_data(job_id))
        yield from (("samples", data) for data in artifacts.iterate_data(job_id, "samples"))
        yield from (("state", data) for data in artifacts.iterate_data(job_id, "final_state"))

    return stream_archive(iterate_entries())


def export_trajectory(
    service: Service, job_id: str, run: int | None, format: TrajectoryFormat
) -> Iterator[bytes]:
    """Yield the trajectory of `job_id` in `format`: run index `run`, or the aggregate if None."""
    is_large = sizing.is_large_trajectory if run is None else sizing.is_large_run_trajectory
    if service.pool and is_large(service.store.artifacts.get_sizes(job_id)):
        return service.pool.stream(export_trajectory, job_id, run, format)
    if run is None:
        trajectory, game = load_trajectory(service, job_id), None
    else:
        plan = service.store.artifacts.get_plan(job_id)
        trajectory, game = load_run_trajectory(service, job_id, plan, run), plan.game
    if format == "npz":
        return iter([trajectory_npz(trajectory)])
    text = trajectory_csv(trajectory, game) if format == "csv" else trajectory.model_dump_json()
    return iter([text.encode()])


def export_run_curves(service: Service, job_id: str, format: TrajectoryFormat) -> Iterator[bytes]:
    """Yield the metrics so far of every run of `job_id`, in `format`."""
    if service.pool and sizing.is_large_curve_file(service.store.artifacts.get_sizes(job_id)):
        return service.pool.stream(export_run_curves, job_id, format)
    segments = service.store.artifacts.iterate_curves(job_id)
    if format == "npz":
        return streams.stream_curves_npz(load_trajectory(service, job_id).steps, segments)
    return (streams.stream_curves_csv if format == "csv" else streams.stream_curves_json)(segments)


def export_samples(service: Service, job_id: str, run: int) -> Iterator[bytes]:
    """Yield the recorded samples of run index `run` of `job_id` as JSON."""
    artifacts = service.store.artifacts
    if service.pool and sizing.is_large_sample_file(artifacts.get_sizes(job_id)):
        return service.pool.stream(export_samples, job_id, run)
    plan = artifacts.get_plan(job_id)
    _check_run_index(plan, run)
    if not plan.record_samples:
        raise Conflict("the job records no samples; set record_samples in its experiment")
    require_success(service, job_id)
    shard_result = artifacts.get_shard_result(job_id, run)
    assert shard_result
    load_chunks = partial(artifacts.iterate_samples, job_id, shard_result.first_run)
    return stream_samples_json(shard_result, run, load_chunks)


def _check_run_index(plan: Plan, run: int) -> None:
    if not 0 <= run < plan.runs:
        raise InvalidInput("/run", f"is {run}, but must be from 0 to {plan.runs - 1:,} in this job")
