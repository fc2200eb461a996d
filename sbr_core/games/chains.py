"""The Markov chain that a policy profile induces on states, and its terminal states."""

from typing import cast

import numpy as np
lazy from scipy.sparse import csr_array

from sbr_core.games.chain_solver import Chain
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Floats


def compute_cell_probabilities(game: MarkovGame, policies: list[Floats]) -> Floats:
    """Return the `[cell]` probability of each joint action of `game`, conditional on its state.

    `policies` holds one padded `[state, action]` array per player.
    """
    state = np.repeat(np.arange(game.state_count), np.diff(game.cell_start))
    offset = np.arange(len(state)) - game.cell_start[state]
    probabilities = np.ones(len(state))
    for player in reversed(range(game.player_count)):
        offset, action = np.divmod(offset, game.action_counts[state, player])
        probabilities *= policies[player][state, action]
    return probabilities


def compute_joint_policy(
    game: MarkovGame, policies: list[Floats], player_indices: list[int]
) -> Floats:
    """Return the `[batch, state, joint action]` product of the `policies` of `player_indices`.

    The last listed player's action varies fastest.
    """
    if len(player_indices) == 1:
        return policies[player_indices[0]]
    counts = game.action_counts[:, player_indices]
    if player_indices and (counts == counts[0]).all():
        rest = compute_joint_policy(game, policies, player_indices[1:])
        product = policies[player_indices[0]][..., None] * rest[:, :, None]
        return product.reshape(*rest.shape[:2], -1)
    sizes = counts.prod(axis=1, keepdims=True)
    index = np.arange(sizes.max())
    joint: Floats = np.ones((len(policies[0]), 1, 1)) * (index < sizes)
    for column, player in reversed(list(enumerate(player_indices))):
        index, action = np.divmod(index, counts[:, [column]])
        joint *= np.take_along_axis(policies[player], action[None], axis=2)
    return joint


def build_induced_chain(game: MarkovGame, policies: list[Floats]) -> Chain:
    """Return the transition matrix of `game` under padded `[state, action]` `policies`."""
    if game.is_matrix:
        return csr_array(np.ones((1, 1)))
    cell_count = game.rewards.shape[1]
    policy_matrix = csr_array(
        (compute_cell_probabilities(game, policies), np.arange(cell_count), game.cell_start),
        shape=(game.state_count, cell_count),
    )
    chain = cast(Chain, policy_matrix @ game.transition_matrix)
    chain.eliminate_zeros()
    return chain


def get_terminal_rewards(game: MarkovGame) -> Floats:
    """Return player 1's `[state]` reward in the terminal states of `game`, and NaN elsewhere.

    A terminal state is absorbing and has the same reward for every joint action.
    """
    if game.state_count == 1:
        return np.full(1, np.nan)
    first_cell = game.cell_start[:-1]
    first_entry = game.successor_start[first_cell]
    states = np.arange(game.state_count)
    reward: Floats = np.minimum.reduceat(game.rewards[0], first_cell)
    is_terminal = (
        (np.minimum.reduceat(game.successors, first_entry) == states)
        & (np.maximum.reduceat(game.successors, first_entry) == states)
        & (np.maximum.reduceat(game.rewards[0], first_cell) == reward)
    )
    return np.where(is_terminal, reward, np.nan)
