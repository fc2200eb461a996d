"""The state from which a shard resumes."""

from dataclasses import dataclass
from typing import Self

from sbr_core.errors import SbrError
from sbr_core.execution.serialization import deserialize_tree, serialize_tree
from sbr_core.execution.storage_schemas import STATE_SCHEMA, Record
from sbr_core.schema.arrays import Arrays

type StateLayout = dict[str, tuple[tuple[int, ...], str]]
"""The shape and dtype of each array, by name."""


class IncompatibleStateError(SbrError):
    """A saved state's arrays differ in name, shape or dtype from those of the algorithm."""


@dataclass(frozen=True)
class SavedState:
    step: int
    checkpoint_index: int | None
    """The index of the next checkpoint. None in a final state, which another plan continues."""
    is_finished: bool
    compute_seconds: float
    arrays: Arrays
    first_run: int
    frozen_result: Record | None
    """The encoded `ShardResult` that holds the runs that have stopped at the target gap."""
    samples: Arrays
    """The recorded steps that have not been handed over."""

    def to_bytes(self) -> bytes:
        return serialize_tree(STATE_SCHEMA.encode(self))

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        """Deserialize `blob`, which `to_bytes` of this or an earlier version wrote."""
        return cls(**STATE_SCHEMA.decode(deserialize_tree(blob, "state")))


def get_state_layout(arrays: Arrays) -> StateLayout:
    """Return the shape and dtype of each of `arrays`."""
    return {name: (array.shape, array.dtype.str) for name, array in arrays.items()}


def check_state_layout(arrays: Arrays, expected_layout: StateLayout) -> None:
    """Raise `IncompatibleStateError` unless `arrays` have exactly `expected_layout`."""
    if differences := get_state_layout(arrays).items() ^ expected_layout.items():
        names = ", ".join(sorted({name for name, _ in differences}))
        raise IncompatibleStateError(f"these state arrays differ in name, shape or dtype: {names}")
