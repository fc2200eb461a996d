"""Minimax-Q (Littman, 1994)."""

from typing import Literal, NamedTuple, Self

import numpy as np

from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.sampled.inverse_cdf import accumulate_cdf
from sbr_core.algorithms.sampled.player_state import (
    VALUE,
    PlayerState,
    Transition,
)
from sbr_core.algorithms.sampled.process import PlayerStateView, SampledProcess
from sbr_core.algorithms.sampled.q_learning import (
    BURN_IN_VISITS_PER_ACTION,
    QLearner,
    compute_rate,
    estimate_unvisited_value,
)
from sbr_core.algorithms.sampled.rule import UpdateRule
from sbr_core.compiler.decorators import inline_function
from sbr_core.errors import InvalidInput
from sbr_core.games.base import Game
from sbr_core.numerics import matrix_game, simplex
from sbr_core.schema.arrays import Floats

# Entry offsets: the header, then per action a q-value and an update count for each opponent action,
# followed by the action's probability.
VISIT_COUNT, OPPONENT_ACTION_COUNT, HEADER_SIZE = range(VALUE + 1, 4)
Q, UPDATE_COUNT = range(HEADER_SIZE, HEADER_SIZE + 2)
# The trailer holds the opponent's optimal policy, once the matrix game has been solved.
IS_SOLVED, OPPONENT_POLICY = range(2)
MEAN_REWARD, REWARD_COUNT, SHARED_SIZE = range(3)

_compute_rate = inline_function(allocates=False)(compute_rate)
_estimate_unvisited_value = inline_function(allocates=False)(estimate_unvisited_value)


class MinimaxQ(QLearner):
    """Each of two players learns a q-value per joint action, and values a state by solving that
    matrix game. It recommends the maximin policy.
    """

    name: Literal["minimax_q"] = "minimax_q"

    observes = "own payoffs and opponent's actions"
    # The simplex method branches too much to vectorize across runs.
    is_vectorized = False
    estimate_axes = {"q": "joint_action", "v": "state", "visits": "state", "counts": "joint_action"}

    def resolve(self, game: Game) -> Self:
        game = self.require_markov(game)
        if game.player_count != 2:
            raise InvalidInput(
                "/name",
                f"minimax_q needs two players, but this game has {game.player_count}; "
                "use independent_q or wolf_phc",
            )
        # Early targets use inaccurate values, so they are forgotten at 1 / (the episode's length).
        episode_rate = 1 / (game.horizon or game.state_count) if game.is_episodic else 0.0
        alpha_decay = float(f"{max(1 - game.discount, episode_rate):.3g}")
        return self.with_defaults(
            self.resolve_sampling_defaults(game)
            | self.resolve_rate("alpha", "inverse", alpha_decay)
            # Learning is off-policy, so uniform exploration gives the best samples.
            | self.resolve_rate("exploration", "inverse", 0.0)
        )

    def estimate_step_cost(self, game: Game) -> int:
        # Most steps of a stochastic game run the simplex method, and few of a matrix game's do.
        row_count, column_count = self.require_markov(game).max_action_counts
        pivot_count = min(row_count, column_count) if game.state_count > 1 else 0
        return 4 + row_count * column_count * pivot_count

    def count_estimate_entries(self, game: Game) -> int:
        cell_count = int(np.prod(self.require_markov(game).max_action_counts))
        return 4 * game.state_count * (cell_count + 1)

    def count_state_entries(self, game: Game) -> int:
        return self.count_estimate_entries(game) + 2 * game.policy_size + 4 * game.state_count

    def start(self, setup: Setup) -> Process:
        row_count, column_count = setup.game.max_action_counts
        row_workspace, column_workspace = (
            SolverWorkspace(
                np.zeros((m, n)), np.zeros(m), np.zeros(n), simplex.create_workspace(m, n)
            )
            for m, n in [(row_count, column_count), (column_count, row_count)]
        )
        action_strides = 2 * column_count + 1, 2 * row_count + 1
        trailer_offsets = (
            HEADER_SIZE + action_strides[0] * row_count,
            HEADER_SIZE + action_strides[1] * column_count,
        )
        rates = Rates(*(getattr(self, name) for name in Rates._fields))
        parameters = KernelParameters(
            rates, action_strides, trailer_offsets, (row_workspace, column_workspace)
        )
        return MinimaxQProcess(self, setup, parameters)


class SolverWorkspace(NamedTuple):
    """Scratch arrays for solving one player's `[action, opponent action]` matrix game."""

    table: Floats
    policy: Floats
    opponent_policy: Floats
    workspace: simplex.Workspace


class Rates(NamedTuple):
    alpha: float
    alpha_decay: float
    alpha_schedule_index: int
    prior_update_count: float
    exploration: float
    exploration_decay: float
    exploration_schedule_index: int
    prior_visit_count: float
    has_initial_values: bool


class KernelParameters(NamedTuple):
    rates: Rates
    action_strides: tuple[int, int]
    trailer_offsets: tuple[int, int]
    workspaces: tuple[SolverWorkspace, SolverWorkspace]


@inline_function(allocates=False)
def _select_action(
    parameters: KernelParameters, step: int, player_state: PlayerState, uniform_sample: float
) -> int:
    rates, action_stride = parameters.rates, parameters.action_strides[player_state.player]
    policy = player_state.entries + (HEADER_SIZE + action_stride - 1)
    exploration = _compute_rate(
        rates.exploration_schedule_index,
        rates.exploration,
        rates.exploration_decay,
        player_state.entries[VISIT_COUNT] + rates.prior_visit_count,
        step,
    )
    retention, exploration_term = 1.0 - exploration, exploration / player_state.action_count
    cumulative, sampled_action = 0.0, 0
    for action in range(player_state.action_count - 1):
        probability = retention * policy[action_stride * action] + exploration_term
        cumulative, sampled_action = accumulate_cdf(
            cumulative, sampled_action, probability, uniform_sample
        )
    return sampled_action


@inline_function(allocates=False)
def _compute_target(rates: Rates, player_state: PlayerState, transition: Transition) -> float:
    """Return the target of `transition`. A successor's first visits use the mean reward instead."""
    successor, shared = transition.successor, player_state.shared
    burn_in_visits = BURN_IN_VISITS_PER_ACTION * successor.action_count
    is_known = rates.has_initial_values or successor.entries[VISIT_COUNT] >= burn_in_visits
    if is_known or not transition.continuation:
        return float(transition.target)
    shared[REWARD_COUNT] += 1.0
    shared[MEAN_REWARD] += (transition.reward - shared[MEAN_REWARD]) / shared[REWARD_COUNT]
    value = _estimate_unvisited_value(shared[MEAN_REWARD], transition.continuation)
    return float(transition.reward + transition.continuation * value)


@inline_function(allocates=False)
def _update_estimates(
    parameters: KernelParameters,
    step: int,
    player_state: PlayerState,
    action: int,
    transition: Transition,
) -> None:
    """Update the joint action's q-value, and solve the state's matrix game again if necessary."""
    entries, opponent_action = player_state.entries, transition.opponent_action
    rates, action_stride = parameters.rates, parameters.action_strides[player_state.player]
    opponent_action_count = int(player_state.entries[OPPONENT_ACTION_COUNT])
    target = _compute_target(rates, player_state, transition)
    if not (rates.has_initial_values or entries[VISIT_COUNT]):
        entries[VALUE] = target
        for row in range(player_state.action_count):
            for column in range(opponent_action_count):
                entries[action_stride * row + 2 * column + Q] = target
    cell = entries + (action_stride * action + 2 * opponent_action)
    old_q, update_count = cell[Q], cell[UPDATE_COUNT] + rates.prior_update_count
    alpha = _compute_rate(
        rates.alpha_schedule_index, rates.alpha, rates.alpha_decay, update_count, step
    )
    cell[Q] = old_q + alpha * (target - old_q)
    cell[UPDATE_COUNT] += 1.0
    entries[VISIT_COUNT] += 1.0
    if cell[Q] == old_q or _is_still_solved(parameters, player_state, action, opponent_action):
        return
    table, policy, opponent_policy, workspace = parameters.workspaces[player_state.player]
    for row in range(player_state.action_count):
        for column in range(opponent_action_count):
            table[row, column] = entries[action_stride * row + 2 * column + Q]
    simplex.clear_policies(
        player_state.action_count, opponent_action_count, policy, opponent_policy
    )
    entries[VALUE] = matrix_game.solve_matrix_game(
        table, player_state.action_count, opponent_action_count, policy, opponent_policy, workspace
    )
    for row in range(player_state.action_count):
        entries[action_stride * row + HEADER_SIZE + action_stride - 1] = policy[row]
    trailer = entries + parameters.trailer_offsets[player_state.player]
    trailer[IS_SOLVED] = 1.0
    for column in range(opponent_action_count):
        trailer[OPPONENT_POLICY + column] = opponent_policy[column]


@inline_function(allocates=False)
def _is_still_solved(
    parameters: KernelParameters, player_state: PlayerState, action: int, opponent_action: int
) -> bool:
    """Return whether the stored solution is still optimal after one q-value changed.

    If the cell has probability 0, only its row or column can have become a profitable deviation.
    """
    entries = player_state.entries
    action_stride = parameters.action_strides[player_state.player]
    trailer = player_state.entries + parameters.trailer_offsets[player_state.player]
    policy, payoff = entries + (HEADER_SIZE + action_stride - 1), 0.0
    if not trailer[IS_SOLVED]:
        return False
    if policy[action_stride * action] == 0:
        for column in range(int(entries[OPPONENT_ACTION_COUNT])):
            payoff += (
                trailer[OPPONENT_POLICY + column] * entries[action_stride * action + 2 * column + Q]
            )
        return bool(payoff <= entries[VALUE])
    if trailer[OPPONENT_POLICY + opponent_action] == 0:
        for row in range(player_state.action_count):
            payoff += (
                policy[action_stride * row] * entries[action_stride * row + 2 * opponent_action + Q]
            )
        return bool(payoff >= entries[VALUE])
    return False


RULE = UpdateRule(_select_action, _update_estimates)


class MinimaxQProcess(SampledProcess):
    header_size, shared_size, rule = HEADER_SIZE, SHARED_SIZE, RULE

    def __init__(self, algorithm: MinimaxQ, setup: Setup, parameters: KernelParameters) -> None:
        self._warm_starts = [algorithm.read_warm_start(setup.game, player) for player in range(2)]
        super().__init__(algorithm, setup, parameters, initial_q=algorithm.initial_q)

    def get_action_stride(self, player: int) -> int:
        return int(self.parameters.action_strides[player])

    def get_trailer_size(self, player: int) -> int:
        return OPPONENT_POLICY + int(self.game.max_action_counts[1 - player])

    def initialize_player_state(self, player: int, view: PlayerStateView) -> None:
        game, warm_start = self.game, self._warm_starts[player]
        view[OPPONENT_ACTION_COUNT] = game.action_counts[:, 1 - player]
        view[VISIT_COUNT] = warm_start.get("visits", 0.0)
        view[VALUE] = warm_start.get("v", view[VALUE])
        cells = _get_cell_entries(view)
        cells[..., -1] = policy = warm_start.get("policy", game.get_uniform_policy(player))
        cells[..., :-1:2] = self.build_initial_q(player, view)[..., None]
        for name, start in [("q", 0), ("counts", 1)]:
            if name in warm_start:
                cells[..., start:-1:2] = _orient_table(player, warm_start[name])
        if "q" in warm_start and "v" not in warm_start:
            payoffs = np.einsum("sa,sab->sb", policy, _orient_table(player, warm_start["q"]))
            view[VALUE] = payoffs.min(
                axis=1, where=game.get_action_mask(1 - player), initial=np.inf
            )

    def extract_estimates(
        self, player: int, view: PlayerStateView, clocks: Floats
    ) -> dict[str, Floats]:
        cells, warm_start = _get_cell_entries(view), self._warm_starts[player]
        policy = cells[..., -1]
        if "policy" in warm_start and "q" not in warm_start:
            # The maximin policy means little until every cell of the state has been sampled.
            burn_in_visits = BURN_IN_VISITS_PER_ACTION * self.game.action_counts.prod(axis=1)
            is_young = view[VISIT_COUNT] < burn_in_visits
            policy = np.where(is_young[..., None], warm_start["policy"], policy)
        return {
            "policy": policy,
            "q": _orient_table(player, cells[..., :-1:2]),
            "v": view[VALUE],
            "visits": view[VISIT_COUNT],
            "counts": _orient_table(player, cells[..., 1:-1:2]),
        }


def _get_cell_entries(view: PlayerStateView) -> Floats:
    """Return a `[..., state, action, entry]` view of the per-action entries of `view`."""
    entries = view.entries[..., HEADER_SIZE:]
    return entries.reshape(*entries.shape[:-1], -1, view.action_stride, copy=False)


def _orient_table(player: int, table: Floats) -> Floats:
    """Convert between `[..., row, column]` and `[..., action of player, opponent action]`."""
    return table.swapaxes(-1, -2) if player else table
