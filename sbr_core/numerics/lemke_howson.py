"""One equilibrium of a two-player game, by Lemke-Howson paths with capped lengths.

Path lengths are heavy-tailed over the initial label, so a path that exceeds its cap is abandoned
for the next label. Caps follow Luby's sequence, which also reaches long paths at a logarithmic
overhead. Only the basis inverse's non-unit columns are stored, so a pivot costs the support size
times the action count, not the size of the game.
"""

import numpy as np

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.numerics.pivoting import eliminate_row, get_generic_number, select_leaving_row
from sbr_core.schema.arrays import Arrays, Floats, Ints

MIN_PIVOT_CAP = 16
ATTEMPT, PIVOT_COUNT, PLAYER, ENTERING_LABEL = range(4)
VALUES, PERTURBATION, ENTERING_COLUMN, FIRST_INVERSE_COLUMN = range(4)

type Polytope = tuple[Floats, Floats, Ints, Ints]
"""The opponent's `[action, opponent action]` payoffs, the `[vector, row]` stored columns, the
`[row]` basic labels, and the slack label of each stored inverse column followed by their count."""


class LemkeHowson:
    """A resumable search on `payoffs`, which is `[player, row, column]` with entries in [0, 1].

    Labels number player 1's actions and then player 2's. Polytope i holds player i's policy.
    """

    def __init__(self, payoffs: Floats, first_attempt: int = 0) -> None:
        self.cursor = np.array([first_attempt, 0, 0, 0])
        self.state: Arrays = {"cursor": self.cursor}
        self.polytopes: list[Polytope] = []
        max_support_size = min(payoffs.shape[1:]) + 1
        for player, table in enumerate((payoffs[1], np.ascontiguousarray(payoffs[0].T))):
            vectors = np.zeros((FIRST_INVERSE_COLUMN + max_support_size, table.shape[1]))
            basis = np.zeros(table.shape[1], np.int64)
            slacks = np.zeros(max_support_size + 1, np.int64)
            self.polytopes.append((np.ascontiguousarray(table), vectors, basis, slacks))
            self.state |= {
                f"vectors_{player}": vectors,
                f"basis_{player}": basis,
                f"slacks_{player}": slacks,
            }

    def advance(self, max_work: int) -> Floats | None:
        """Pivot for about `max_work` multiplications; return the `[label]` profile if a path ends.

        The next call starts a new path.
        """
        profile = np.zeros(sum(self.polytopes[0][0].shape))
        has_ended = _follow_paths(tuple(self.polytopes), self.cursor, max_work, profile)
        return profile if has_ended else None


@kernel(allocates=False)
def _follow_paths(
    polytopes: tuple[Polytope, ...], cursor: Ints, max_work: int, profile: Floats
) -> bool:
    row_count, column_count = polytopes[0][0].shape
    first_labels = (0, row_count)
    while max_work > 0:
        initial_label = cursor[ATTEMPT] % (row_count + column_count)
        if cursor[PIVOT_COUNT] == 0:
            for player in range(2):
                _reset_polytope(polytopes[player], first_labels[1 - player], cursor[ATTEMPT])
            cursor[PLAYER], cursor[ENTERING_LABEL] = initial_label >= row_count, initial_label
        player = cursor[PLAYER]
        polytope = polytopes[player]
        label = _pivot(
            polytope, cursor[ENTERING_LABEL], first_labels[player], first_labels[1 - player]
        )
        max_work -= (2 * polytope[3][-1] + 16) * (len(polytope[2]) + 8)
        cursor[PLAYER], cursor[ENTERING_LABEL] = 1 - player, label
        cursor[PIVOT_COUNT] += 1
        cap = MIN_PIVOT_CAP * _get_luby_term(cursor[ATTEMPT] + 1)
        if label == initial_label or label < 0 or cursor[PIVOT_COUNT] >= cap:
            cursor[ATTEMPT] += 1
            cursor[PIVOT_COUNT] = 0
        if (
            label == initial_label
            and _read_policy(polytopes[0], 0, profile[:row_count])
            and _read_policy(polytopes[1], row_count, profile[row_count:])
        ):
            return True
    return False


@inline_function(allocates=False)
def _get_luby_term(position: int) -> int:
    """Return term `position`, from 1, of the sequence 1, 1, 2, 1, 1, 2, 4, ..."""
    while True:
        power = 1
        while 2 * power <= position:
            power *= 2
        if position == 2 * power - 1:
            return power
        position -= power - 1


@inline_function(allocates=False)
def _reset_polytope(polytope: Polytope, first_slack: int, attempt: int) -> None:
    _, vectors, basis, slacks = polytope
    slacks[-1] = 0
    offset = get_generic_number(attempt)
    for row in range(len(basis)):
        basis[row] = first_slack + row
        vectors[VALUES, row] = 1.0
        # A cheap sequence suffices: a path that cycles on a tie ends at its cap.
        phase = offset * (row + 1) * (row + 1)
        vectors[PERTURBATION, row] = 1.0 + phase - np.floor(phase)


@inline_function(allocates=False)
def _pivot(polytope: Polytope, label: int, first_action: int, first_slack: int) -> int:
    """Bring `label` into the basis, and return the label that leaves, or -1 on breakdown."""
    payoffs, vectors, basis, slacks = polytope
    row_count, stored_count = len(basis), slacks[-1]
    column, inverse = vectors[ENTERING_COLUMN], vectors[FIRST_INVERSE_COLUMN:]
    if 0 <= label - first_action < len(payoffs):
        coefficients = payoffs[label - first_action]
        for row in range(row_count):
            slack = basis[row] - first_slack
            column[row] = 1.0 + coefficients[slack] if 0 <= slack < row_count else 0.0
        for index in range(stored_count):
            weight = 1.0 + coefficients[slacks[index] - first_slack]
            for row in range(row_count):
                column[row] += weight * inverse[index, row]
    else:
        index = 0
        while slacks[index] != label:
            index += 1
        stored_count -= 1
        slacks[index] = slacks[stored_count]
        for row in range(row_count):
            column[row] = inverse[index, row]
            inverse[index, row] = inverse[stored_count, row]
    pivot_row = select_leaving_row(column, vectors[VALUES], vectors[PERTURBATION], row_count)
    if pivot_row < 0:
        return -1
    leaving_label: int = basis[pivot_row]
    basis[pivot_row] = label
    if 0 <= leaving_label - first_slack < row_count:
        for row in range(row_count):
            inverse[stored_count, row] = row == pivot_row
        slacks[stored_count] = leaving_label
        stored_count += 1
    slacks[-1] = stored_count
    for index in range(FIRST_INVERSE_COLUMN + stored_count):
        if index != ENTERING_COLUMN:
            eliminate_row(vectors[index], column, pivot_row)
    return leaving_label


@inline_function(allocates=False)
def _read_policy(polytope: Polytope, first_action: int, policy: Floats) -> bool:
    """Write the normalized vertex to `policy`, and return whether it differs from the origin."""
    _, vectors, basis, _ = polytope
    total = 0.0
    for action in range(len(policy)):
        policy[action] = 0.0
    for row in range(len(basis)):
        if 0 <= basis[row] - first_action < len(policy) and vectors[VALUES, row] > 0:
            policy[basis[row] - first_action] = vectors[VALUES, row]
            total += vectors[VALUES, row]
    for action in range(len(policy)):
        policy[action] /= total
    return total > 0
