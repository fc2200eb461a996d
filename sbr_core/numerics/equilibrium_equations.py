"""The equations of a logit or Nash equilibrium of a Markov game, and their Newton steps.

A *point* is `[state, variable]`: a variable u for each padded action, player by player, and then
each player's value W. For each action, and for each player,

    g(u) = E[precision * reward + discount * W(next state) - W(state) | action] + entropy terms
    sum of f(u) = 1

Logit: the probability f(u) is exp(u), and g(u) = u. Nash: f(u) = max(u, 0) and g(u) = min(u, 0),
so u is an action's probability if positive, and otherwise its advantage.

The Jacobian is block diagonal but for the values. Eliminating each state's block leaves a system
in the values alone, with the sparsity of the transition graph.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from sbr_core.compiler.decorators import kernel
from sbr_core.games.markov import MarkovGame, Transitions
from sbr_core.numerics.equilibrium_jacobian import linearize_equations
from sbr_core.numerics.linear_systems import solve_dense_system, solve_sparse_system
from sbr_core.schema.arrays import Floats, Ints

MAX_DENSE_VALUES = 400
# These keep one Newton iteration under about half a second.
MAX_VARIABLES_PER_STATE = 2100
MAX_JACOBIAN_ENTRIES = 30_000_000
MAX_ITERATION_WORK = 250_000_000
WORK_PER_STEP, MIN_ITERATION_WORK = 10_000_000, 50_000


class Parameters(NamedTuple):
    is_logit: bool
    precision: float = 1.0
    """The inverse temperature."""
    entropy_weight: float = 0.0
    """A value includes this multiple of the player's entropy minus the others' mean entropy."""
    is_entropy_varied: bool = False
    """Whether the path parameter is `entropy_weight` instead of `precision`."""


def describe_size_violation(game: MarkovGame) -> str | None:
    """Return which limit of the equations `game` exceeds, if any."""
    variable_count = sum(game.max_action_counts) + game.player_count
    link_count = min(len(game.successors), game.state_count**2)
    entry_count = (game.state_count * variable_count + link_count) * variable_count
    for amount, limit, unit in (
        (variable_count, MAX_VARIABLES_PER_STATE, "actions and values in one state"),
        (entry_count, MAX_JACOBIAN_ENTRIES, "entries in the Jacobian"),
        (_estimate_iteration_work(game), MAX_ITERATION_WORK, "operations in a Newton iteration"),
    ):
        if amount > limit:
            return f"it needs {amount:,} {unit}, but the limit is {limit:,}"
    return None


def _estimate_iteration_work(game: MarkovGame) -> int:
    """Count a dense factorization at a discount, because LAPACK is that much faster."""
    variable_count = sum(game.max_action_counts) + game.player_count
    factorization_work = game.state_count * (variable_count**3 // 50 + 2000)
    return game.player_count * (game.size + 4 * len(game.successors)) + factorization_work


class EquilibriumEquations:
    """The equations of `game`. `linearize` sets the system that the `solve_*` methods solve."""

    def __init__(self, game: MarkovGame) -> None:
        self.game = game
        state_count, player_count = game.state_count, game.player_count
        self.action_start = np.cumsum([0, *game.max_action_counts])
        self.action_count = int(self.action_start[-1])
        self.shape = state_count, self.action_count + player_count
        self.action_mask = np.hstack(list(map(game.get_action_mask, range(player_count))))
        iteration_work = _estimate_iteration_work(game) + MIN_ITERATION_WORK
        self.iterations_per_step = max(1, WORK_PER_STEP // iteration_work)
        self.transitions = _discount_transitions(game)
        # A link is a state and one of its successors.
        start, successors, _ = self.transitions
        sources = np.repeat(np.arange(state_count), np.diff(start[game.cell_start]))
        links, self.link_indices = np.unique(
            sources * state_count + successors, return_inverse=True
        )
        self.link_sources, self.link_targets = np.divmod(links, state_count)
        self.link_start = np.searchsorted(self.link_sources, np.arange(state_count + 1))
        self.right_sides = np.zeros((*self.shape, 2))
        """The negated residual, and its derivative by the path parameter."""
        self.blocks = np.zeros((*self.shape, self.shape[1]))
        self.coupling = np.zeros((len(links), self.action_count))

    def linearize(
        self, point: Floats, parameters: Parameters, values: Floats | None = None
    ) -> None:
        """Evaluate at `point`. `values[state, player]`, if set, fixes next-state values."""
        game = self.game
        linearize_equations(
            (game.action_counts, self.action_start, game.cell_start, self.link_indices),
            game.rewards,
            self.transitions,
            point,
            np.ascontiguousarray(point[:, self.action_count :] if values is None else values),
            *parameters,
            self.right_sides,
            self.blocks,
            self.coupling,
        )

    def get_residuals(self) -> Floats:
        """Return each state's largest absolute residual."""
        residuals: Floats = np.abs(self.right_sides[..., 0]).max(axis=1)
        return residuals

    def solve_stage_systems(self, states: Ints) -> Floats:
        """Return the Newton steps of `states`, with next values fixed. Raises `LinAlgError`."""
        return np.linalg.solve(self.blocks[states], self.right_sides[states, :, :1])[..., 0]

    def solve_system(self, side_count: int) -> tuple[Floats, float]:
        """Return the `[state, variable, side]` solutions, and the sign of the determinant.

        The sign is 0 where a sparse solver does not give it. Raises `LinAlgError` if singular.
        """
        right_sides = self.right_sides[..., :side_count]
        if self.game.is_matrix:
            solution, sign = solve_dense_system(self.blocks[0], right_sides[0])
            return solution[None], sign
        inverses, action_count = np.linalg.inv(self.blocks), self.action_count
        solution = inverses @ right_sides
        link_blocks = np.zeros((len(self.coupling), *2 * [self.game.player_count]))
        _reduce_coupling(inverses, self.coupling, self.link_sources, self.action_start, link_blocks)
        values, sign = self._solve_values(link_blocks, solution[:, action_count:])
        coupled_sides = np.zeros(solution.shape)
        links = self.link_sources, self.link_targets
        _apply_coupling(self.coupling, links, self.action_start, values, coupled_sides)
        if sign:
            sign *= np.linalg.slogdet(self.blocks).sign.prod()
        return solution - inverses @ coupled_sides, sign

    def split_profile(self, probabilities: Floats) -> list[Floats]:
        """Return each player's normalized `[state, action]` part of `[state, variable]` weights."""
        weights = probabilities[:, : self.action_count] * self.action_mask
        bounds = self.action_start.tolist()
        parts = (weights[:, bounds[index] : bounds[index + 1]] for index in range(len(bounds) - 1))
        return [part / part.sum(axis=1, keepdims=True) for part in parts]

    def compute_stage_payoffs(self, state: int, values: Floats) -> Floats:
        """Return the `[player, cell]` rewards of `state` plus its discounted next `values`."""
        first_cell, stop_cell = self.game.cell_start[state : state + 2]
        start, successors, weights = self.transitions
        entries = slice(start[first_cell], start[stop_cell])
        terms = weights[entries, None] * values[successors[entries]]
        expected = np.add.reduceat(terms, start[first_cell:stop_cell] - entries.start)
        payoffs: Floats = self.game.rewards[:, first_cell:stop_cell] + expected.T
        return payoffs

    def build_nash_point(self, payoffs: Floats, policies: list[Floats]) -> Floats:
        """Return one state's variables for the equilibrium `policies` of its stage `payoffs`."""
        variables = np.zeros(self.shape[1])
        for player, policy in enumerate(policies):
            action_values = payoffs[player]
            for other in policies[:player]:
                action_values = other @ action_values.reshape(len(other), -1)
            for other in policies[:player:-1]:
                action_values = action_values.reshape(-1, len(other)) @ other
            variables[self.action_count + player] = value = action_values.max()
            first = self.action_start[player]
            variables[first : first + len(policy)] = np.where(
                policy > value - action_values, policy, action_values - value
            )
        return variables

    def _solve_values(self, link_blocks: Floats, right_sides: Floats) -> tuple[Floats, float]:
        state_count, player_count, _ = right_sides.shape
        size = state_count * player_count
        sides = right_sides.reshape(size, -1)
        if size <= MAX_DENSE_VALUES:
            matrix = np.zeros((state_count, player_count, state_count, player_count))
            matrix[self.link_sources, :, self.link_targets] = link_blocks
            solution, sign = solve_dense_system(matrix.reshape(size, size) + np.eye(size), sides)
        else:
            structure = link_blocks, self.link_targets, self.link_start
            coupling = sparse.bsr_array(structure, shape=(size, size)).tocsr()
            solution, sign = (
                solve_sparse_system(coupling + sparse.eye_array(size, format="csr"), sides),
                0.0,
            )
        return np.ascontiguousarray(solution).reshape(right_sides.shape), sign


def _discount_transitions(game: MarkovGame) -> Transitions:
    """Return the transitions times the discount, or times 0 into a terminal state."""
    if game.is_matrix:
        return np.zeros(game.cell_start[-1] + 1, np.int64), game.successors, game.probabilities
    start, successors, probabilities = game.transitions
    return start, successors, game.discount * probabilities * ~game.is_terminal[successors]


@kernel(allocates=False)
def _reduce_coupling(
    inverses: Floats, coupling: Floats, sources: Ints, action_start: Ints, link_blocks: Floats
) -> None:
    """Add to `link_blocks[link, player, other]` the value rows of `inverses @ coupling`."""
    for link in range(len(coupling)):
        for player in range(len(action_start) - 1):
            inverse_row = inverses[sources[link], action_start[-1] + player]
            for other in range(len(action_start) - 1):
                for action in range(action_start[other], action_start[other + 1]):
                    link_blocks[link, player, other] += inverse_row[action] * coupling[link, action]


@kernel(allocates=False)
def _apply_coupling(
    coupling: Floats, links: tuple[Ints, Ints], action_start: Ints, values: Floats, product: Floats
) -> None:
    """Add `coupling` times `values[state, player, side]` to `product[state, variable, side]`."""
    for link in range(len(coupling)):
        for side in range(values.shape[2]):
            for player in range(len(action_start) - 1):
                value = values[links[1][link], player, side]
                for action in range(action_start[player], action_start[player + 1]):
                    product[links[0][link], action, side] += coupling[link, action] * value
