"""Random games, and reference solutions by dense linear algebra and linear programming."""

import json
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from sbr_core import Experiment, Limits
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.parsing import parse

HARD_GAMES = json.loads(Path(__file__).with_name("hard_games.json").read_text())
"""Small games of kinds on which other solvers have failed, with their solutions."""


def build_game(spec):
    return parse(Experiment, {"game": spec}).game.build(Limits())


def build_markov_game(counts, rewards, discount, transitions):
    """`transitions` is `[cell, next state]`, dense or sparse."""
    chain = sparse.csr_array(transitions)
    chain.sum_duplicates()
    return MarkovGame(
        action_counts=np.array(counts),
        rewards=np.array(rewards, dtype=float),
        discount=discount,
        initial=np.full(len(counts), 1 / len(counts)),
        successor_start=chain.indptr.astype(np.int64),
        successors=chain.indices.astype(np.int64),
        probabilities=chain.data.astype(float),
    )


def build_random_game(
    seed, state_count, discount, players=2, total=None, absorbing=0, actions=(1, 4)
):
    """Return a game whose action counts vary by state; its first `absorbing` states absorb."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(actions[0], actions[1] + 1, (state_count, players))
    cell_states = np.repeat(np.arange(state_count), counts.prod(axis=1))
    rewards = rng.uniform(-1, 1, (players, len(cell_states)))
    if total is not None:
        rewards[1] = total - rewards[0]
    targets = rng.integers(state_count, size=(len(cell_states), 3))
    targets = np.where(cell_states[:, None] < absorbing, cell_states[:, None], targets)
    probabilities = rng.dirichlet(np.ones(3), len(cell_states))
    coordinates = np.repeat(np.arange(len(cell_states)), 3), targets.ravel()
    transitions = sparse.coo_array(
        (probabilities.ravel(), coordinates), shape=(len(cell_states), state_count)
    )
    return build_markov_game(counts, rewards, discount, transitions)


def build_ill_conditioned_matrix(seed):
    """Return a random, tied, sparse, duplicated, low-rank or nearly singular matrix, by `seed`."""
    rng = np.random.default_rng(seed)
    row_count, column_count = shape = rng.integers(1, 30, 2)
    uniform = rng.uniform(-1, 1, shape)
    return [
        uniform,
        uniform.round(),
        1.0 * (uniform > 0.6),
        uniform[rng.integers(row_count, size=row_count)][
            :, rng.integers(column_count, size=column_count)
        ],
        rng.normal(size=(row_count, 2)) @ rng.normal(size=(2, column_count)),
        np.exp(
            -9
            * np.subtract.outer(np.linspace(0, 1, row_count), np.linspace(0, 1, column_count)) ** 2
        ),
    ][seed % 6]


def draw_random_policies(game, batch, seed=0):
    rng = np.random.default_rng(seed)
    masks = [game.get_action_mask(player) for player in range(game.player_count)]
    weights = [rng.exponential(size=(batch, *mask.shape)) ** 3 * mask for mask in masks]
    return [weight / weight.sum(axis=2, keepdims=True) for weight in weights]


def compute_stage_tables(game, player, value):
    """Return each state's table of `player`'s rewards plus the discounted successor `value`."""
    cells = game.rewards[player] + game.discount * _build_transition_matrix(game) @ value
    parts = np.split(cells, game.cell_start[1:-1])
    return [part.reshape(counts) for part, counts in zip(parts, game.action_counts, strict=True)]


def build_induced_mdp(game, profile, player):
    """Yield `player`'s `[action]` rewards and `[action, next state]` transitions in each state."""
    rewards_and_transitions = np.column_stack(
        [game.rewards[player], _build_transition_matrix(game).toarray()]
    )
    for state, part in enumerate(np.split(rewards_and_transitions, game.cell_start[1:-1])):
        counts = game.action_counts[state]
        tensor = part.reshape(*counts, -1)
        for other in reversed(range(game.player_count)):
            if other != player:
                tensor = np.tensordot(profile[other][state, : counts[other]], tensor, (0, other))
        yield tensor[:, 0], tensor[:, 1:]


def compute_policy_value(game, profile, player):
    return _evaluate_policy(game, list(build_induced_mdp(game, profile, player)), profile[player])


def compute_best_response_value(game, profile, player):
    """Return `player`'s optimal values against `profile`, by policy iteration."""
    mdp = list(build_induced_mdp(game, profile, player))
    value = np.zeros(game.state_count)
    for _ in range(30):
        greedy_actions = [
            np.argmax(reward + game.discount * transitions @ value) for reward, transitions in mdp
        ]
        value, previous_value = (
            _evaluate_policy(game, mdp, np.eye(game.max_action_counts[player])[greedy_actions]),
            value,
        )
        if np.array_equal(value, previous_value):
            break
    return value


def solve_with_highs(payoffs):
    row_count, column_count = payoffs.shape
    solution = linprog(
        np.r_[np.zeros(row_count), -1],
        A_ub=np.c_[-payoffs.T, np.ones(column_count)],
        b_ub=np.zeros(column_count),
        A_eq=np.r_[np.ones(row_count), 0][None],
        b_eq=[1],
        bounds=[(0, None)] * row_count + [(None, None)],
    )
    return -solution.fun


def _evaluate_policy(game, mdp, policy):
    rows = [
        (probabilities[: len(reward)] @ reward, probabilities[: len(reward)] @ transitions)
        for probabilities, (reward, transitions) in zip(policy, mdp, strict=True)
    ]
    rewards, chain = map(np.array, zip(*rows, strict=True))
    return np.linalg.solve(np.eye(game.state_count) - game.discount * chain, rewards)


def _build_transition_matrix(game):
    shape = game.rewards.shape[1], game.state_count
    if game.is_matrix:
        return sparse.csr_array(shape)
    return sparse.csr_array((game.probabilities, game.successors, game.successor_start), shape)
