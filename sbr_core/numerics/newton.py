"""Safeguarded Newton steps toward the fixed point of a stochastic game's Bellman operator T.

At v, with P the transition matrix of the stage games' policies, Newton's method (Pollatschek and
Avi-Itzhak) adds (I - discount P)^-1 (Tv - v). That can cycle, and a line search can stall, so each
step multiplies the discount by 1 - 1 / horizon. The horizon grows while the residual falls, and a
step that increases the residual too much is retried with a shorter horizon. A horizon of 1 is value
iteration, which always contracts.
"""

import numpy as np
from numpy.typing import NDArray

from sbr_core.compiler.decorators import kernel
from sbr_core.games.markov import MarkovGame, Transitions
from sbr_core.numerics.cancellation import MAX_ENTRIES_PER_CALL, check_cancellation
from sbr_core.numerics.policy_evaluation import solve_values
from sbr_core.schema.arrays import Arrays, Floats, Ints

INITIAL_HORIZON, MAX_HORIZON = 4.0, 1e13
MIN_HORIZON_GROWTH, MAX_HORIZON_GROWTH, HORIZON_DIVISOR = 2.0, 1000.0, 4.0
MAX_SERIES_TERMS = 1000

type Links = tuple[NDArray[np.uint64], NDArray[np.uint64], Floats]
"""A discounted transition matrix: `[state + 1]` offsets, next states and weights."""


class NewtonIteration:
    """The last accepted iterate for `game`, and the current horizon."""

    def __init__(self, game: MarkovGame) -> None:
        self.game = game
        self.policies = [
            np.zeros((game.state_count, action_count)) for action_count in game.max_action_counts
        ]
        self.values: Floats = np.zeros(game.state_count)
        self.change = np.zeros(game.state_count)
        self.horizon, self.residual = (
            np.full((), INITIAL_HORIZON / MIN_HORIZON_GROWTH),
            np.zeros(()),
        )
        self.state: Arrays = {
            "kept_row": self.policies[0],
            "kept_column": self.policies[1],
            "kept_values": self.values,
            "kept_change": self.change,
            "kept_residual": self.residual,
            "horizon": self.horizon,
        }

    def accept_or_reject_step(
        self,
        values: Floats,
        change: Floats,
        policies: list[Floats],
        residual: float,
        max_residual: float,
    ) -> bool:
        """Update the horizon, and return whether the iterate `values` (`[state]`) is accepted.

        It is accepted if `residual` contracted or is at most `max_residual`, or if the horizon is
        1. It is then stored with `change` (Tv - v) and the stage games' `policies`.
        """
        horizon, previous_residual = float(self.horizon), float(self.residual)
        if residual > max(max_residual, self.game.discount * previous_residual) and horizon > 1:
            self.horizon[...] = max(1, min(horizon, self.game.effective_horizon) / HORIZON_DIVISOR)
            return False
        if residual <= previous_residual or previous_residual == 0:
            growth = min(max(previous_residual / residual, MIN_HORIZON_GROWTH), MAX_HORIZON_GROWTH)
            self.horizon[...] = min(horizon * growth, MAX_HORIZON)
        self.values[:], self.change[:], self.residual[...] = values, change, residual
        self.policies[0][:], self.policies[1][:] = policies
        return True

    def compute_next_values(self) -> Floats:
        """Return the next `[state]` iterate, up to a constant unless the game is episodic."""
        game, horizon, (row_policy, column_policy) = self.game, float(self.horizon), self.policies
        discount = game.discount * (1 - 1 / horizon)
        step = self.change.copy()
        links = _build_links(
            game.action_counts, game.transitions, row_policy, column_policy, discount
        )
        if not _sum_series(links, 0.1 / horizon, step):
            damped_game = game.model_copy(update={"discount": discount})
            step = solve_values(
                damped_game, [row_policy[None], column_policy[None]], self.change[None]
            )[0]
        if game.is_episodic:
            step = np.where(game.is_terminal, 0.0, step - step[game.is_terminal.argmax()])
        return self.values + step


def _sum_series(links: Links, accuracy: float, total: Floats) -> bool:
    """Replace d in `total` (`[state]`) by d + P d + ..., up to a constant, for P in `links`.

    Returns whether a term's range fell to `accuracy` times that of d within `MAX_SERIES_TERMS`.
    """
    term, threshold = total.copy(), accuracy * float(np.ptp(total))
    terms_per_call = max(1, MAX_ENTRIES_PER_CALL // (int(links[0][-1]) + len(total)))
    for index in range(0, MAX_SERIES_TERMS, terms_per_call):
        check_cancellation()
        if _add_terms(links, threshold, min(terms_per_call, MAX_SERIES_TERMS - index), term, total):
            return True
    return False


@kernel
def _build_links(
    action_counts: Ints,
    transitions: Transitions,
    row_policy: Floats,
    column_policy: Floats,
    discount: float,
) -> Links:
    """Return the discounted transitions under both `[state, action]` policies."""
    start, successors, probabilities = transitions
    state_count = len(action_counts)
    # Most joint actions are never played, so the chain is much smaller than the game.
    link_start = np.zeros(state_count + 1, np.uint64)
    targets, weights = np.empty(len(successors), np.uint64), np.empty(len(successors))
    cell = link_count = 0
    for state in range(state_count):
        for i in range(action_counts[state, 0]):
            for j in range(action_counts[state, 1]):
                weight = discount * row_policy[state, i] * column_policy[state, j]
                if weight > 0:
                    for k in range(start[cell], start[cell + 1]):
                        targets[link_count], weights[link_count] = (
                            successors[k],
                            weight * probabilities[k],
                        )
                        link_count += 1
                cell += 1
        link_start[state + 1] = link_count
    return link_start, targets, weights


@kernel
def _add_terms(
    links: Links, threshold: float, term_count: int, term: Floats, total: Floats
) -> bool:
    """Add up to `term_count` terms after `term` to `total`, updating both `[state]` arrays.

    Returns whether a term's range fell to `threshold`.
    """
    (link_start, targets, weights), state_count = links, len(total)
    next_term = np.empty(state_count)
    for _ in range(term_count):
        low, high = np.inf, -np.inf
        for state in range(state_count):
            low, high = min(low, term[state]), max(high, term[state])
        if high - low <= threshold:
            return True
        for state in range(state_count):
            mean = 0.0
            for link in range(link_start[state], link_start[state + 1]):
                mean += weights[link] * (term[targets[link]] - low)
            next_term[state] = mean
        for state in range(state_count):
            term[state] = next_term[state]
            total[state] += term[state]
    return False
