"""Results and curves as streams of bytes, which hold one shard in memory at a time.

Shard results and segments may be lazy, and must be ordered by run and then by step.
"""

import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import batched, chain
from math import inf
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from sbr_core.execution.plan import Plan
from sbr_core.execution.result import build_result_header
from sbr_core.execution.shard_result import ShardResult
from sbr_core.exports import format_csv_rows, pad_with_nan
from sbr_core.schema.arrays import Arrays, serialize_json, to_lists
from sbr_core.trajectory import CURVE_COLUMNS, Segment, join_shard_curves

ROWS_PER_PIECE = 20_000
BYTES_PER_PIECE = 2**20


def stream_result_json(
    plan: Plan,
    scores: Iterable[ShardResult],
    shard_results: Iterable[ShardResult],
    offset: int = 0,
    limit: int | None = None,
) -> Iterator[bytes]:
    """Yield the JSON of a result, with up to `limit` runs from index `offset`.

    `scores` are all shard results, whose large arrays may be missing. `shard_results` cover at
    least the page.
    """
    header = build_result_header(plan, scores)
    header["algorithm"] = plan.algorithm.model_dump(mode="json")
    pages = (
        list(shard.iterate_run_fields(plan.game, to_lists))
        for shard in _select_page(shard_results, offset, limit)
    )
    yield from _stream_runs_json(serialize_json(header)[:-1] + b",", pages)


def stream_result_npz(
    plan: Plan, shard_results: Iterable[ShardResult], offset: int = 0, limit: int | None = None
) -> Iterator[bytes]:
    """Yield up to `limit` runs from index `offset` as `.npz`, with the run as each first axis.

    The arrays are `run`, each metric, each numeric run field, and by player `policy_1`, `values_1`,
    `q_1` and so on, padded with NaN where a state has fewer actions.
    """

    def build_arrays(shard: ShardResult) -> Arrays:
        arrays: Arrays = {"run": np.array(shard.run_indices), **shard.metrics}
        for name, value in shard.extras[0].items():
            if isinstance(value, int | float | np.ndarray) or _is_numeric_table(value):
                arrays[name] = np.array([fields[name] for fields in shard.extras])
        profiles = {"policy": shard.policies, "values": shard.values, **shard.estimates}
        for name, profile in profiles.items():
            for player, batch in enumerate(profile):
                runs = plan.game.format_batch(player, batch)
                padded = np.stack(list(map(pad_with_nan, runs))) if isinstance(runs, list) else runs
                arrays[f"{name}_{player + 1}"] = padded
        return arrays

    batches = map(build_arrays, _select_page(shard_results, offset, limit))
    return _stream_npz(chain([{"run": np.empty(0, int)}], batches))


def stream_curves_json(segments: Iterable[Segment]) -> Iterator[bytes]:
    """Yield the JSON of `AllRunCurves`."""

    def iterate_runs(shard: Segment) -> Iterator[dict[str, Any]]:
        for row, count in enumerate(shard.count_checkpoints()):
            metrics = {name: array[:count, row].tolist() for name, array in shard.metrics.items()}
            yield {"run": shard.first_run + row, "steps": shard.steps[:count], "metrics": metrics}

    pages = (
        page
        for shard in join_shard_curves(segments)
        for page in batched(
            iterate_runs(shard), max(1, ROWS_PER_PIECE // len(shard.steps)), strict=False
        )
    )
    return _stream_runs_json(b"{", pages)


def stream_curves_csv(segments: Iterable[Segment]) -> Iterator[bytes]:
    """Yield CSV with a row for each run, checkpoint and metric."""
    yield format_csv_rows([CURVE_COLUMNS]).encode()
    yield from stream_curve_rows(segments)


def stream_curve_rows(segments: Iterable[Segment], prefix: Sequence[Any] = ()) -> Iterator[bytes]:
    """Yield the rows of `stream_curves_csv`, each starting with the cells in `prefix`."""
    for shard in join_shard_curves(segments):
        columns = shard.build_curve_columns().values()
        for start in range(0, len(next(iter(columns))), ROWS_PER_PIECE):
            pieces = (column[start : start + ROWS_PER_PIECE].tolist() for column in columns)
            yield format_csv_rows([*prefix, *row] for row in zip(*pieces, strict=True)).encode()


def stream_curves_npz(steps: list[int], segments: Iterable[Segment]) -> Iterator[bytes]:
    """Yield `.npz` with `steps`, `run`, and each metric as `[run, checkpoint]`.

    An entry is NaN if the run has not reached that checkpoint.
    """

    def build_arrays(shard: Segment) -> Arrays:
        padding = (0, 0), (0, max(0, len(steps) - len(shard.steps)))
        return {"run": np.array(shard.runs)} | {
            name: np.pad(array[: len(steps)].T, padding, constant_values=np.nan)
            for name, array in shard.metrics.items()
        }

    first_batch = {"steps": np.array(steps, int), "run": np.empty(0, int)}
    return _stream_npz(chain([first_batch], map(build_arrays, join_shard_curves(segments))))


class _DrainableBuffer(io.RawIOBase):
    """An unseekable file, to which `zipfile` therefore writes strictly in order."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        data, self._pieces = b"".join(self._pieces), []
        return data


def stream_zip(members: Iterable[tuple[str, Iterable[bytes]]]) -> Iterator[bytes]:
    """Yield an uncompressed ZIP file of `members`, each a name and the pieces of its content."""
    buffer: Any = _DrainableBuffer()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, pieces in members:
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                for piece in pieces:
                    member.write(piece)
                    yield buffer.drain()
    yield buffer.drain()


def _stream_npz(batches: Iterable[Arrays]) -> Iterator[bytes]:
    """Yield an `.npz` file of the arrays in `batches`, concatenated by name."""
    files: dict[str, IO[bytes]] = {}
    headers: dict[str, dict[str, Any]] = {}

    def iterate_pieces(name: str) -> Iterator[bytes]:
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, headers[name])
        yield header.getvalue()
        files[name].seek(0)
        yield from iter(partial(files[name].read, BYTES_PER_PIECE), b"")

    with ExitStack() as stack:
        for batch in batches:
            for name, array in batch.items():
                if name not in files:
                    files[name] = stack.enter_context(SpooledTemporaryFile(BYTES_PER_PIECE))
                    headers[name] = {
                        "descr": array.dtype.str,
                        "fortran_order": False,
                        "shape": (0,),
                    }
                files[name].write(array.astype(headers[name]["descr"], copy=False).tobytes())
                headers[name]["shape"] = headers[name]["shape"][0] + len(array), *array.shape[1:]
        yield from stream_zip((f"{name}.npy", iterate_pieces(name)) for name in files)


def _stream_runs_json(opening: bytes, pages: Iterable[Sequence[Any]]) -> Iterator[bytes]:
    yield opening + b'"runs":['
    for index, page in enumerate(pages):
        yield b"," * bool(index) + serialize_json(page)[1:-1]
    yield b"]}"


def _select_page(
    shard_results: Iterable[ShardResult], offset: int, limit: int | None
) -> Iterator[ShardResult]:
    """Yield the page's runs, in nonempty parts that are small enough to convert to JSON."""
    stop_run = inf if limit is None else offset + limit
    for shard in shard_results:
        start, stop = max(offset, shard.first_run), int(min(stop_run, shard.run_indices.stop))
        run_size = sum(policy[0].size for policy in shard.policies)
        run_count = max(1, ROWS_PER_PIECE // run_size)
        for first_run in range(start, stop, run_count):
            yield shard.select(range(first_run, min(stop, first_run + run_count)))
        if stop == stop_run:
            return


def _is_numeric_table(value: Any) -> bool:
    """Return whether `value` is a list of numbers, or of lists or arrays of one shape."""
    try:
        return isinstance(value, list) and np.array(value).dtype.kind in "bif"
    except ValueError:
        return False
