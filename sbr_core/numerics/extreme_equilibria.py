"""All extreme equilibria of a two-player game, degenerate or not.

Reverse search (Avis and Fukuda) visits each vertex x of player 1's best-response polytope. The
policies that form an equilibrium with x are a face of player 2's polytope: the simplex method
finds that face, and a second reverse search lists its vertices. A search's position is only the
columns pivoted on from its root, from which its tableaus are recomputed with the same bits.

A tableau is `[column, row]`. Its last row is the objective, and its first two columns are the
basic variables and their perturbation. Variables number the actions and then the slacks.
"""

import math

import numpy as np

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.errors import MethodFailed
from sbr_core.numerics.pivoting import (
    ZERO_TOLERANCE,
    eliminate_row,
    get_generic_number,
    select_leaving_row,
)
from sbr_core.schema.arrays import Arrays, Floats, Ints

VALUES, PERTURBATION, FIRST_COLUMN = range(3)
FINISHED, TOO_DEEP = -1, -2
OUTER_DEPTH, FACE_DEPTH, EQUILIBRIUM_COUNT = range(3)
MAX_STACK_ENTRIES = 2**24
# A prime above 2**32, for hashing label sets in wrapping 64-bit arithmetic.
HASH_MULTIPLIER = 1099511628211

type Stack = tuple[Floats, Ints, Ints]
"""By depth: the tableaus, the `[row]` basic variables followed by the `[column]` nonbasic ones,
and the column of the current child."""


def bound_vertex_count(dimension: int, constraint_count: int) -> int:
    """Return McMullen's upper bound on the vertices of one player's best-response polytope."""
    halves = dimension // 2, (dimension - 1) // 2
    return sum(math.comb(constraint_count + half, half) for half in halves)


class ExtremeEquilibria:
    """A resumable enumeration on `payoffs`, `[player, row, column]` with entries in [0, 1].

    It is faster with the smaller action count first. It stores up to `capacity` equilibria.
    """

    def __init__(self, payoffs: Floats, capacity: int) -> None:
        _, row_count, column_count = payoffs.shape
        self.tables = np.ascontiguousarray(payoffs[1] + 1), np.ascontiguousarray(payoffs[0].T + 1)
        self.stacks = (
            _allocate_stack(row_count, column_count),
            _allocate_stack(column_count, row_count),
        )
        self.counters = np.array([0, FINISHED, 0])
        self.profiles = np.zeros((capacity + 1, row_count + column_count))
        self.keys = np.zeros(2 * capacity + 3, np.int64)
        self.state: Arrays = {
            "counters": self.counters,
            "outer_path": self.stacks[0][2],
            "face_path": self.stacks[1][2],
            "profiles": self.profiles,
            "keys": self.keys,
        }

    def advance(self, max_work: int) -> Floats | None:
        """Search for about `max_work` multiplications; at the end, return `[index, action]`."""
        _enumerate(self.tables, self.stacks, self.counters, self.profiles, self.keys, max_work)
        count = self.counters[EQUILIBRIUM_COUNT]
        if count == len(self.profiles):
            raise MethodFailed(
                f"the game has more than {count - 1:,} extreme equilibria, which is the limit "
                'for its size; use find="one"'
            )
        if TOO_DEEP in self.counters:
            raise MethodFailed(
                'vertex enumeration exceeded its maximum search depth; use find="one"'
            )
        return self.profiles[:count] if self.counters[OUTER_DEPTH] == FINISHED else None

    def estimate_progress(self) -> float:
        """Return the fraction of the search tree that precedes the current path, if balanced."""
        width = len(self.tables[0])
        path = self.stacks[0][2][: min(max(self.counters[OUTER_DEPTH], 0), 8)] - FIRST_COLUMN
        return float(path @ float(width) ** -np.arange(1, len(path) + 1))


def _allocate_stack(dimension: int, row_count: int) -> Stack:
    shape = FIRST_COLUMN + dimension, row_count + 1
    depth = max(2, min(8 * sum(shape), MAX_STACK_ENTRIES // math.prod(shape)))
    variables = np.zeros((depth, row_count + shape[0]), np.int64)
    return np.zeros((depth, *shape)), variables, np.full(depth, FIRST_COLUMN - 1)


@kernel
def _enumerate(
    tables: tuple[Floats, Floats],
    stacks: tuple[Stack, Stack],
    counters: Ints,
    profiles: Floats,
    keys: Ints,
    max_work: int,
) -> None:
    (outer, face), (row_count, column_count) = stacks, tables[0].shape
    x, y = np.empty(row_count + column_count), np.empty(row_count + column_count)
    actions = np.empty(max(row_count, column_count), np.int64)
    for action in range(row_count):
        actions[action] = action
    _load_tableau(outer, tables[0], actions, row_count)
    _set_root_objective(outer[0][0], row_count)
    _replay_path(outer, row_count, counters[OUTER_DEPTH])
    while max_work > 0 and counters[OUTER_DEPTH] >= 0:
        max_work -= 8 * tables[0].size + 200
        _read_vertex(outer, counters[OUTER_DEPTH], x)
        response_count = 0
        for action in range(column_count):
            if x[row_count + action] == 0:
                actions[response_count] = action
                response_count += 1
        if _find_face(face, tables[1], actions, response_count, x):
            if counters[FACE_DEPTH] == FINISHED:
                counters[FACE_DEPTH], face[2][0] = 0, FIRST_COLUMN - 1
            _replay_path(face, response_count, counters[FACE_DEPTH])
            while counters[FACE_DEPTH] >= 0:
                _read_vertex(face, counters[FACE_DEPTH], y)
                if _insert_key(keys, x, y):
                    profile = profiles[counters[EQUILIBRIUM_COUNT]]
                    _normalize(x, profile[:row_count])
                    _normalize(y, profile[row_count:])
                    counters[EQUILIBRIUM_COUNT] += 1
                counters[FACE_DEPTH] = _visit_next(face, response_count, counters[FACE_DEPTH])
                max_work -= 8 * response_count * row_count + 20 * len(x)
                if (
                    counters[EQUILIBRIUM_COUNT] == len(profiles)
                    or counters[FACE_DEPTH] == TOO_DEEP
                    or (max_work <= 0 and counters[FACE_DEPTH] >= 0)
                ):
                    return
        counters[OUTER_DEPTH] = _visit_next(outer, row_count, counters[OUTER_DEPTH])


@kernel(allocates=False)
def _load_tableau(stack: Stack, table: Floats, actions: Ints, width: int) -> None:
    """Set depth 0 to the origin of the polytope of `table`, restricted to `actions[:width]`."""
    tableau, variables, row_count = stack[0][0], stack[1][0], table.shape[1]
    for row in range(row_count):
        tableau[VALUES, row], tableau[PERTURBATION, row] = 1.0, get_generic_number(row)
        variables[row] = len(table) + row
    for index in range(width):
        variables[row_count + FIRST_COLUMN + index] = actions[index]
        for row in range(row_count):
            tableau[FIRST_COLUMN + index, row] = table[actions[index], row]


@inline_function(allocates=False)
def _set_root_objective(tableau: Floats, width: int) -> None:
    """Set a generic objective, of which the current basis is the only optimum."""
    for column in range(FIRST_COLUMN, FIRST_COLUMN + width):
        tableau[column, -1] = get_generic_number(-2 - column)


@kernel(allocates=False)
def _pivot(stack: Stack, width: int, depth: int, target_depth: int, column: int, row: int) -> None:
    """Store at `target_depth` the tableau at `depth` after a pivot on `column` and `row`."""
    source, target, variables = stack[0][depth], stack[0][target_depth], stack[1][target_depth]
    row_count = source.shape[1] - 1
    if target_depth != depth:
        for index in range(row_count + FIRST_COLUMN + width):
            variables[index] = stack[1][depth, index]
        for other in range(FIRST_COLUMN + width):
            for index in range(row_count + 1):
                target[other, index] = source[other, index]
    for other in range(FIRST_COLUMN + width):
        if other != column:
            eliminate_row(target[other], target[column], row)
    reciprocal = 1 / target[column, row]
    for index in range(row_count + 1):
        target[column, index] *= -reciprocal
    target[column, row] = reciprocal
    variables[row], variables[row_count + column] = variables[row_count + column], variables[row]


@inline_function(allocates=False)
def _select_row(tableau: Floats, column: int) -> int:
    row_count = tableau.shape[1] - 1
    return select_leaving_row(tableau[column], tableau[VALUES], tableau[PERTURBATION], row_count)


@inline_function(allocates=False)
def _replay_path(stack: Stack, width: int, final_depth: int) -> None:
    for depth in range(final_depth):
        column = stack[2][depth]
        _pivot(stack, width, depth, depth + 1, column, _select_row(stack[0][depth], column))


@kernel(allocates=False)
def _visit_next(stack: Stack, width: int, depth: int) -> int:
    """Move to the next basis in depth-first order; return its depth, `FINISHED` or `TOO_DEEP`.

    A neighbor is a child if the simplex method's largest-coefficient rule pivots back from it.
    """
    tableaus, _, path = stack
    while depth >= 0:
        tableau = tableaus[depth]
        for column in range(path[depth] + 1, FIRST_COLUMN + width):
            row = _select_row(tableau, column) if tableau[column, -1] > 0 else -1
            if row < 0:
                continue
            multiplier, is_child = tableau[column, -1] / tableau[column, row], True
            for other in range(FIRST_COLUMN, FIRST_COLUMN + width):
                if tableau[other, -1] - multiplier * tableau[other, row] < -multiplier:
                    is_child = is_child and other == column
            if is_child:
                if depth + 1 == len(path):
                    return TOO_DEEP
                path[depth], path[depth + 1] = column, FIRST_COLUMN - 1
                _pivot(stack, width, depth, depth + 1, column, row)
                return depth + 1
        depth -= 1
    return FINISHED


@kernel(allocates=False)
def _find_face(stack: Stack, table: Floats, actions: Ints, width: int, x: Floats) -> bool:
    """Return whether the support of `x` best responds to some policy on `actions[:width]`.

    If so, depth 0 of `stack` becomes the root of a search over those policies.
    """
    tableau, row_count = stack[0][0], table.shape[1]
    if width == 0 or _has_dominated_action(table, actions, width, x):
        return False
    _load_tableau(stack, table, actions, width)
    # Minimize the sum of the support's slacks. The objective row holds its negation.
    for column in range(FIRST_COLUMN + width):
        tableau[column, -1] = 0.0
        for row in range(row_count):
            tableau[column, -1] -= tableau[column, row] * (x[row] > 0)
    for _ in range(100 * (width + row_count)):
        entering = FIRST_COLUMN
        for column in range(FIRST_COLUMN, FIRST_COLUMN + width):
            if tableau[column, -1] < tableau[entering, -1]:
                entering = column
        row = _select_row(tableau, entering) if tableau[entering, -1] < -ZERO_TOLERANCE else -1
        if row < 0:
            break
        _pivot(stack, width, 0, 0, entering, row)
    if tableau[VALUES, -1] < -ZERO_TOLERANCE:
        return False
    for column in range(FIRST_COLUMN, FIRST_COLUMN + width):
        if tableau[column, -1] > ZERO_TOLERANCE:
            for row in range(row_count):
                tableau[column, row] = 0.0
    _set_root_objective(tableau, width)
    return True


@inline_function(allocates=False)
def _has_dominated_action(table: Floats, actions: Ints, width: int, x: Floats) -> bool:
    """Return whether an action in the support of `x` is strictly dominated on `actions[:width]`."""
    for row in range(table.shape[1]):
        for other in range(table.shape[1] if x[row] > 0 else 0):
            is_dominated = True
            for index in range(width):
                payoffs = table[actions[index]]
                is_dominated &= payoffs[other] > payoffs[row] + ZERO_TOLERANCE
            if is_dominated:
                return True
    return False


@inline_function(allocates=False)
def _read_vertex(stack: Stack, depth: int, vertex: Floats) -> None:
    """Write every variable at `depth` to `vertex`, with rounding error set to exactly 0."""
    values, variables = stack[0][depth, VALUES], stack[1][depth]
    for variable in range(len(vertex)):
        vertex[variable] = 0.0
    for row in range(len(values) - 1):
        if values[row] > ZERO_TOLERANCE:
            vertex[variables[row]] = values[row]


@inline_function(allocates=False)
def _insert_key(keys: Ints, x: Floats, y: Floats) -> bool:
    """Add the labels of `x` and `y` to the hash set `keys`, and return whether they are new."""
    key = 1
    for variable in range(len(x)):
        key = (key ^ (key >> 29)) * HASH_MULTIPLIER + (x[variable] > 0) + 2 * (y[variable] > 0) + 1
    index = key % len(keys)
    while keys[index] != 0 and keys[index] != key:
        index = (index + 1) % len(keys)
    is_new: bool = keys[index] == 0
    keys[index] = key
    return is_new


@inline_function(allocates=False)
def _normalize(vertex: Floats, policy: Floats) -> None:
    total = 0.0
    for action in range(len(policy)):
        total += vertex[action]
    for action in range(len(policy)):
        policy[action] = vertex[action] / total
