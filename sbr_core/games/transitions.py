"""Validation of dense or sparse transition probabilities, and their conversion to CSR form."""

from functools import partial
from typing import Annotated, Any, NamedTuple, TypedDict

import numpy as np
from pydantic import Discriminator, Tag

from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.probabilities import normalize_rows, require_probabilities
from sbr_core.games.tables import (
    MAX_AXES,
    ByState,
    Matrix,
    build_table_schema,
    count_table_entries,
    flatten_tables,
    get_entry_pointer,
    get_table_shapes,
)
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.base import Spec
from sbr_core.schema.messages import format_shape


class SparseTransitions(Spec):
    """The transitions with nonzero probability."""

    entries: Matrix
    """Rows of a state, each player's action, the next state and its probability, in any order.
    Rows that differ only in their probability are summed."""


def _get_transition_format(value: Any) -> str:
    return "sparse" if isinstance(value, dict | SparseTransitions) else "dense"


_Sparse = Annotated[SparseTransitions, Tag("sparse")]
TwoPlayerTransitions = Annotated[
    Annotated[
        ByState,
        build_table_schema(
            range(4, 5), "[state][row action][column action][next state]", by_state=True
        ),
        Tag("dense"),
    ]
    | _Sparse,
    Discriminator(_get_transition_format),
]
NPlayerTransitions = Annotated[
    Annotated[
        ByState,
        build_table_schema(
            range(4, MAX_AXES + 1), "[state][action 1]...[action N][next state]", by_state=True
        ),
        Tag("dense"),
    ]
    | _Sparse,
    Discriminator(_get_transition_format),
]


class TransitionTriplets(NamedTuple):
    """Transitions in coordinate form: unordered, with zeros and duplicates allowed."""

    cells: Ints
    successors: Ints
    probabilities: Floats


class CsrTransitions(TypedDict):
    """The fields of a `MarkovGame` that hold its transitions."""

    successor_start: Ints
    successors: Ints
    probabilities: Floats


def count_probabilities(transitions: ByState | SparseTransitions) -> int:
    """Return the number of probabilities listed in `transitions`."""
    if isinstance(transitions, SparseTransitions):
        return len(transitions.entries)
    return count_table_entries(transitions)


def read_transitions(
    transitions: ByState | SparseTransitions, action_counts: Ints
) -> CsrTransitions:
    """Validate `transitions` against the `[state, player]` `action_counts`; return CSR arrays."""
    if isinstance(transitions, SparseTransitions):
        with prefix_error_pointers("/entries"):
            triplets = _read_sparse_triplets(transitions.entries, action_counts)
    else:
        triplets = _read_dense_triplets(transitions, action_counts)

    def build_error(cell: int, detail: str) -> InvalidInput:
        pointer = get_entry_pointer(action_counts, cell)
        if not isinstance(transitions, SparseTransitions):
            return InvalidInput(pointer, detail)
        state, *actions = pointer[1:].split("/")
        row = f"the row of state {state} and actions ({', '.join(actions)})"
        entry_indices = np.flatnonzero(triplets.cells == cell)
        if not entry_indices.size:
            return InvalidInput("/entries", f"{row} has no entry, but must sum to 1")
        return InvalidInput(f"/entries/{entry_indices[0]}", f"{row} {detail}")

    compressed = compress_transitions(triplets, action_counts)
    lengths = np.diff(compressed["successor_start"])
    compressed["probabilities"] = normalize_rows(compressed["probabilities"], lengths, build_error)
    return compressed


def compress_transitions(triplets: TransitionTriplets, action_counts: Ints) -> CsrTransitions:
    """Convert `triplets` to CSR form: sort them, sum duplicates and drop zeros.

    `action_counts` is `[state, player]`.
    """
    if not (is_positive := triplets.probabilities > 0).all():
        triplets = TransitionTriplets(*(column[is_positive] for column in triplets))  # type: ignore[arg-type]
    cells, successors, probabilities = triplets
    keys = cells * len(action_counts) + successors
    if (keys[1:] <= keys[:-1]).any():
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        with np.errstate(over="ignore"):
            probabilities = np.add.reduceat(probabilities[order], starts)
        cells, successors = cells[order[starts]], successors[order[starts]]
    lengths = np.bincount(cells, minlength=action_counts.prod(axis=1).sum())
    return CsrTransitions(
        successor_start=np.concatenate([[0], np.cumsum(lengths)]),
        successors=successors,
        probabilities=probabilities,
    )


def _read_dense_triplets(tables: ByState, action_counts: Ints) -> TransitionTriplets:
    state_count = len(action_counts)
    if len(tables) != state_count:
        raise InvalidInput("", f"has {len(tables)} states, but the rewards have {state_count}")
    shapes = get_table_shapes(tables)
    expected = np.column_stack([action_counts, np.full(state_count, state_count)])
    is_invalid = (
        (shapes != expected).any(axis=1) if shapes.shape == expected.shape else np.ones(1, bool)
    )
    if is_invalid.any():
        state = int(is_invalid.argmax())
        raise InvalidInput(
            f"/{state}",
            f"is {format_shape(shapes[state])}, but should be {format_shape(expected[state])}: "
            "an axis for each player's action, then one for the next state",
        )
    entries = flatten_tables(tables)
    require_probabilities(entries, partial(get_entry_pointer, shapes))
    nonzero = np.flatnonzero(entries > 0)
    return TransitionTriplets(*np.divmod(nonzero, state_count), entries[nonzero])


def _read_sparse_triplets(entries: Floats, action_counts: Ints) -> TransitionTriplets:
    state_count, player_count = action_counts.shape
    if entries.shape[1] != player_count + 3:
        raise InvalidInput(
            "/0",
            f"has length {entries.shape[1]}, but should hold a state, {player_count} actions, "
            "the next state and its probability",
        )

    def read_indices(column: int, counts: Any, description: str) -> Ints:
        values = np.ascontiguousarray(entries[:, column])
        if (is_invalid := (values < 0) | (values >= counts) | (values != np.floor(values))).any():
            row = int(is_invalid.argmax())
            max_index = np.broadcast_to(counts, len(values))[row] - 1
            detail = f"should be {description}, from 0 to {max_index}, not {values[row]:.12g}"
            raise InvalidInput(f"/{row}/{column}", detail)
        return values.astype(np.int64)

    origins = read_indices(0, state_count, "a state")
    cells = np.zeros_like(origins)
    for player in range(player_count):
        counts = action_counts[origins, player]
        cells = cells * counts + read_indices(
            1 + player, counts, f"an action of player {player + 1}"
        )
    sizes = action_counts.prod(axis=1)
    cells += (np.cumsum(sizes) - sizes)[origins]
    require_probabilities(entries[:, -1], lambda row: f"/{row}/{player_count + 2}")
    return TransitionTriplets(
        cells, read_indices(player_count + 1, state_count, "a state"), entries[:, -1]
    )
