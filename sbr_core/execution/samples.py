"""Recorded samples, in the chunks that a shard hands over as it produces them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from pydantic_core import to_json

from sbr_core.execution.serialization import deserialize_tree, serialize_tree
from sbr_core.execution.shard_result import ShardResult
from sbr_core.execution.storage_schemas import SAMPLE_CHUNK_SCHEMA
from sbr_core.schema.arrays import Arrays
from sbr_core.schema.base import OutputModel

MAX_STEPS_PER_PIECE = 100_000


class Samples(OutputModel):
    """The recorded initial steps of one run."""

    run: int
    states: list[int]
    actions: list[list[int]]
    """`[step][player]`."""
    rewards: list[float]
    """Player 1's rewards, including noise."""
    next_states: list[int]
    player_rewards: list[list[float]] = []
    """`[step][player]`: what each learner was paid. Empty if version 0.1.0 ran the job."""
    terminated: list[bool] = []
    """Whether each step ended an episode. Empty if version 0.1.0 ran the job."""


_COLUMN_NAMES = [name for name in Samples.model_fields if name != "run"]


@dataclass(frozen=True)
class SampleChunk:
    """Consecutive recorded steps of one shard."""

    first_run: int
    first_step: int
    columns: Arrays
    """`[run, step, ...]`, by the field names of `Samples`."""

    def to_bytes(self) -> bytes:
        return serialize_tree(SAMPLE_CHUNK_SCHEMA.encode(self))

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        """Deserialize `blob`, which `to_bytes` wrote."""
        return cls(**SAMPLE_CHUNK_SCHEMA.decode(deserialize_tree(blob, "samples")))


def get_recorded_samples(
    shard_result: ShardResult, run_index: int, chunks: Iterable[SampleChunk] = ()
) -> Samples:
    """Return the samples of the run `run_index`, from its shard's result and ordered `chunks`."""
    chunks = list(chunks)
    columns: dict[str, Any] = {name: [] for name in _COLUMN_NAMES}
    for name, column in columns.items():
        for piece in _iterate_pieces(shard_result, run_index, chunks, name):
            column += piece
    return Samples(run=run_index, **columns)


def stream_samples_json(
    shard_result: ShardResult, run_index: int, load_chunks: Callable[[], Iterable[SampleChunk]]
) -> Iterator[bytes]:
    """Yield the JSON of `get_recorded_samples`. `load_chunks` is called once for each column."""
    yield b'{"run":%d' % run_index
    for name in _COLUMN_NAMES:
        yield b',"%s":[' % name.encode()
        pieces = _iterate_pieces(shard_result, run_index, load_chunks(), name)
        for index, piece in enumerate(pieces):
            yield b"," * bool(index) + to_json(piece)[1:-1]
        yield b"]"
    yield b"}"


def _iterate_pieces(
    shard_result: ShardResult, run_index: int, chunks: Iterable[SampleChunk], name: str
) -> Iterator[list[Any]]:
    """Yield nonempty pieces of the column `name`, up to the step at which the run stopped."""
    row = run_index - shard_result.first_run
    remaining_count = shard_result.extras[row].get("steps", shard_result.steps)
    for columns in chain((chunk.columns for chunk in chunks), [shard_result.samples]):
        column = columns[name][row, :remaining_count] if name in columns else np.empty(0)
        remaining_count -= len(column)
        for start in range(0, len(column), MAX_STEPS_PER_PIECE):
            yield column[start : start + MAX_STEPS_PER_PIECE].tolist()
