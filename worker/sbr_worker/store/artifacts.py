"""A job's artifacts: its experiment, plan, saved states, checkpoints and shard results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from sqlalchemy import BigInteger, ColumnElement, bindparam, func, insert, select, tuple_

from sbr_core.execution.plan import Plan
from sbr_core.execution.records import decode_plan, deserialize_segments, serialize_segments
from sbr_core.execution.samples import SampleChunk
from sbr_core.execution.serialization import deserialize_tree, serialize_tree
from sbr_core.execution.shard_result import ShardResult
from sbr_core.trajectory import Segment
from sbr_worker.store.blobs import build_size_column, read_data
from sbr_worker.store.database import Database
from sbr_worker.store.errors import NotFound
from sbr_worker.store.ids import validate_id
from sbr_worker.store.prepared import PreparedStatement
from sbr_worker.store.records import ArtifactSizes
from sbr_worker.store.tables import artifacts, jobs, sweep_games

ArtifactKind = Literal[
    "experiment",
    "plan",
    "state",
    "curves",
    "history",
    "outcome",
    "scores",
    "samples",
    "final_state",
]
"""The stored values of the `kind` column.

`history` holds segments, and `outcome` a shard result. `curves` and `scores` hold the same
without their large arrays.
"""

ROWS_PER_QUERY = 32
ALL_RUNS = range(2**62)

INSERT_ARTIFACTS = PreparedStatement(insert(artifacts))
BELONGS_TO_JOB = artifacts.c.job_id == bindparam("job")

_HAS_KIND = BELONGS_TO_JOB & (artifacts.c.kind == bindparam("kind"))
_CONTENT_BY_KIND = select(artifacts.c.data, artifacts.c.blob_id).where(_HAS_KIND)
SELECT_BY_KIND = PreparedStatement(_CONTENT_BY_KIND)
_POSITION = artifacts.c.first_run, artifacts.c.first_step
_SELECT_NEXT_ROWS = PreparedStatement(
    _CONTENT_BY_KIND.add_columns(*_POSITION)
    .where(
        tuple_(*_POSITION)
        > tuple_(*(bindparam(name, type_=BigInteger) for name in ("run", "step")))
    )
    .where(artifacts.c.first_run < bindparam("stop_run"))
    .order_by(*_POSITION)
    .limit(ROWS_PER_QUERY)
)
_SELECT_SHARD_START = PreparedStatement(
    select(func.coalesce(func.max(artifacts.c.first_run), 0)).where(
        _HAS_KIND, artifacts.c.first_run <= bindparam("run")
    )
)
_IS_IN_SWEEP = sweep_games.c.sweep_id == jobs.c.sweep_id
_SELECT_SWEEP_GAME = PreparedStatement(
    select(sweep_games.c.data, sweep_games.c.blob_id)
    .join_from(sweep_games, jobs, _IS_IN_SWEEP)
    .where(jobs.c.id == bindparam("job"))
    .where(sweep_games.c.number == bindparam("number"), sweep_games.c.kind == bindparam("kind"))
)
_SELECT_JOB_ID = PreparedStatement(select(jobs.c.id).where(jobs.c.id == bindparam("job")))


def _sum_bytes(kind: ArtifactKind) -> ColumnElement[int]:
    size = select(func.coalesce(func.sum(build_size_column(artifacts)), 0))
    return size.where(artifacts.c.job_id == jobs.c.id, artifacts.c.kind == kind).scalar_subquery()


def _sum_input_bytes(kind: ArtifactKind) -> ColumnElement[int]:
    # Only the job's blob says which of its sweep's games it uses, so count the largest.
    size = select(func.coalesce(func.max(build_size_column(sweep_games)), 0))
    return _sum_bytes(kind) + size.where(_IS_IN_SWEEP, sweep_games.c.kind == kind).scalar_subquery()


_SELECT_SIZES = PreparedStatement(
    select(
        jobs.c.status,
        jobs.c.runs.label("run_count"),
        _sum_input_bytes("experiment").label("experiment_bytes"),
        _sum_input_bytes("plan").label("plan_bytes"),
        _sum_bytes("curves").label("curve_bytes"),
        _sum_bytes("history").label("history_bytes"),
        _sum_bytes("outcome").label("result_bytes"),
        _sum_bytes("samples").label("sample_bytes"),
        _sum_bytes("final_state").label("state_bytes"),
    ).where(jobs.c.id == bindparam("job"))
)


def build_artifact_row(
    job_id: str, kind: ArtifactKind, data: bytes, first_run: int = 0, first_step: int = 0
) -> dict[str, Any]:
    """Return the row for `data`, of the shard at `first_run` and starting at `first_step`."""
    key = {"job_id": job_id, "kind": kind, "first_run": first_run, "first_step": first_step}
    return key | {"data": data}


def build_progress_rows(
    job_id: str, segments: Sequence[Segment], sample_chunks: Sequence[SampleChunk]
) -> Iterator[dict[str, Any]]:
    """Yield the rows that store consecutive `segments` and `sample_chunks` of one shard."""
    for chunk in sample_chunks:
        yield build_artifact_row(
            job_id, "samples", chunk.to_bytes(), chunk.first_run, chunk.first_step
        )
    if segments:
        start = segments[0].first_run, segments[0].steps[0]
        curves = [replace(segment, policies=[], estimates={}) for segment in segments]
        yield build_artifact_row(job_id, "curves", serialize_segments(curves), *start)
        if segments[0].policies:
            yield build_artifact_row(job_id, "history", serialize_segments(segments), *start)


class ArtifactRepository:
    """Reads artifacts. Every method raises `NotFound` if there is no job `job_id`.

    The `iterate_*` methods are lazy, hold no connection between items, and yield by run and then
    by step. Their `run_indices` select the shards that hold those runs.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_sizes(self, job_id: str) -> ArtifactSizes:
        """Return the sizes of the artifacts of `job_id`, without reading them."""
        [row] = self._fetch_rows(_SELECT_SIZES, job_id)
        sizes = row._asdict()
        status = sizes.pop("status")
        return ArtifactSizes(status=status, **{name: int(size) for name, size in sizes.items()})

    def get_experiment(self, job_id: str) -> dict[str, Any]:
        """Return the submitted fields of `job_id`, unvalidated, with tables as arrays."""
        return self._read_input(job_id, "experiment")

    def get_plan(self, job_id: str) -> Plan:
        """Return the plan of `job_id`, even if its algorithm has changed or is not installed."""
        return decode_plan(self._read_input(job_id, "plan"))

    def get_input_data(self, job_id: str, kind: Literal["experiment", "plan"]) -> bytes:
        """Return the serialized experiment or plan of `job_id`, with its game included."""
        return serialize_tree(self._read_input(job_id, kind))

    def get_shard_result(self, job_id: str, run_index: int) -> ShardResult | None:
        """Return the result of the shard with `run_index`, or None if it has not finished."""
        shard_results = self.iterate_results(job_id, range(run_index, run_index + 1))
        return next((shard for shard in shard_results if run_index in shard.run_indices), None)

    def iterate_curves(self, job_id: str) -> Iterator[Segment]:
        """Yield the saved checkpoints of all runs of `job_id`, without policies or estimates."""
        for data in self.iterate_data(job_id, "curves"):
            yield from deserialize_segments(data)

    def iterate_history(self, job_id: str, run_index: int) -> Iterator[Segment]:
        """Yield the saved checkpoints of the shard with `run_index`, with any kept policies."""
        for data in self.iterate_history_data(job_id, range(run_index, run_index + 1)):
            yield from (part for part in deserialize_segments(data) if run_index in part.runs)

    def iterate_history_data(self, job_id: str, run_indices: range = ALL_RUNS) -> Iterator[bytes]:
        """Yield serialized segments, with policies if `job_id` keeps them."""
        return self._iterate_first_stored_kind(job_id, "history", "curves", run_indices)

    def iterate_results(self, job_id: str, run_indices: range = ALL_RUNS) -> Iterator[ShardResult]:
        """Yield the results of the finished shards of `job_id`."""
        return map(ShardResult.from_bytes, self.iterate_data(job_id, "outcome", run_indices))

    def iterate_scores(self, job_id: str) -> Iterator[ShardResult]:
        """Like `iterate_results`, but the large arrays may be missing."""
        stored_data = self._iterate_first_stored_kind(job_id, "scores", "outcome", ALL_RUNS)
        return map(ShardResult.from_bytes, stored_data)

    def iterate_samples(self, job_id: str, run_index: int) -> Iterator[SampleChunk]:
        """Yield the sample chunks of the finished shard with `run_index`."""
        run_indices = range(run_index, run_index + 1)
        return map(SampleChunk.from_bytes, self.iterate_data(job_id, "samples", run_indices))

    def iterate_data(
        self, job_id: str, kind: ArtifactKind, run_indices: range = ALL_RUNS
    ) -> Iterator[bytes]:
        """Yield the artifacts of `kind` as they are stored."""
        start_run = run_indices.start
        if start_run:
            [[start_run]] = self._fetch_rows(_SELECT_SHARD_START, job_id, kind=kind, run=start_run)
        position = {"run": start_run, "step": -1}
        while True:
            rows = self._fetch_rows(
                _SELECT_NEXT_ROWS, job_id, kind=kind, stop_run=run_indices.stop, **position
            )
            yield from map(self._read_data, rows)
            if len(rows) < ROWS_PER_QUERY:
                return
            position = {"run": rows[-1].first_run, "step": rows[-1].first_step}

    def _iterate_first_stored_kind(
        self, job_id: str, kind: ArtifactKind, fallback_kind: ArtifactKind, run_indices: range
    ) -> Iterator[bytes]:
        data = None
        for data in self.iterate_data(job_id, kind, run_indices):
            yield data
        if data is None:
            yield from self.iterate_data(job_id, fallback_kind, run_indices)

    def _read_input(self, job_id: str, kind: ArtifactKind) -> dict[str, Any]:
        """Deserialize an experiment or a plan, and load its game if its sweep stores that."""
        is_plan = kind == "plan"
        [row] = self._fetch_rows(SELECT_BY_KIND, job_id, kind=kind)
        record: dict[str, Any] = deserialize_tree(
            self._read_data(row), "plan" if is_plan else "request"
        )
        if isinstance(number := record["game"], int):
            [row] = self._fetch_rows(_SELECT_SWEEP_GAME, job_id, kind=kind, number=number)
            record["game"] = deserialize_tree(
                self._read_data(row), "game" if is_plan else "request"
            )
        return record

    def _read_data(self, row: Any) -> bytes:
        if row.blob_id is None:
            return bytes(row.data)
        with self._database.read() as connection:
            return read_data(connection, row, "job")

    def _fetch_rows(self, query: PreparedStatement, job_id: str, **parameters: object) -> list[Any]:
        parameters["job"] = validate_id(job_id, "job")
        with self._database.read() as connection:
            rows = query.fetch_all(connection, parameters)
            if not rows and not _SELECT_JOB_ID.fetch_all(connection, parameters):
                raise NotFound("job")
        return rows
