"""Random families of zero-sum games, on which `benchmarks.search` fits the default constants."""

from typing import Any

import numpy as np

from benchmarks.harness import build_catalog_spec

type GameSpec = dict[str, Any]
type Generator = np.random.Generator

# `benchmarks.convergence` and the tests use only smaller seeds.
MIN_SEED = 10**6


def build_matrix(payoffs: Any) -> GameSpec:
    return {"kind": "matrix", "payoffs": payoffs}


def sample_dense_matrix(generator: Generator, row_count: int, column_count: int) -> GameSpec:
    return build_matrix(generator.uniform(-1, 1, (row_count, column_count)))


def sample_heavy_tailed_matrix(generator: Generator, size: int) -> GameSpec:
    return build_matrix(generator.standard_t(1.5, (size, size)))


def sample_saddle_matrix(generator: Generator, size: int) -> GameSpec:
    """Return a matrix with a pure saddle point at cell (0, 0)."""
    payoffs = generator.uniform(-1, 1, (size, size))
    payoffs[0], payoffs[:, 0], payoffs[0, 0] = abs(payoffs[0]), -abs(payoffs[:, 0]), 0
    return build_matrix(payoffs)


def sample_sparse_matrix(generator: Generator, size: int, density: float) -> GameSpec:
    """Return a positive diagonal plus nonnegative payoffs in a fraction `density` of the cells."""
    payoffs = generator.random((size, size)) * (generator.random((size, size)) < density)
    return build_matrix(payoffs + np.diag(generator.uniform(0.05, 0.4, size)))


def add_dominated_row(game: GameSpec, cost: float) -> GameSpec:
    """Return the matrix `game` with one more row, which always pays `-cost`."""
    payoffs = np.asarray(game["payoffs"])
    return build_matrix(np.vstack([payoffs, np.full(payoffs.shape[1], -cost)]))


def sample_garnet(generator: Generator, **params: Any) -> GameSpec:
    return build_catalog_spec("garnet", seed=MIN_SEED + int(generator.integers(MIN_SEED)), **params)


def build_stochastic(
    rewards: Any, successors: Any, probabilities: Any, discount: float, initial_states: Any
) -> GameSpec:
    """Return a game from `[state, row, column, outcome]` arrays that broadcast together.

    A successor equal to the state count ends the game.
    """
    rewards, successors, probabilities = np.broadcast_arrays(rewards, successors, probabilities)
    state_count = len(successors)
    cells = np.indices(successors.shape)[:3].reshape(3, -1).T
    entries = np.column_stack([cells, successors.ravel(), probabilities.ravel()])
    tables = list((rewards * probabilities).sum(axis=3))
    if successors.max() == state_count:
        tables.append(np.zeros((1, 1)))
        entries = np.vstack([entries, [state_count, 0, 0, state_count, 1]])
    initial = np.bincount(initial_states, minlength=len(tables)) / len(initial_states)
    return {
        "kind": "stochastic",
        "discount": discount,
        "rewards": [table.tolist() for table in tables],
        "transitions": {"entries": entries},
        "initial": initial,
    }


def sample_rounds(
    generator: Generator, round_count: int, width: int, action_count: int, discount: float
) -> GameSpec:
    """Return `round_count` rounds of `width` states each, with rewards in [0, 1]."""
    shape = (round_count * width, action_count, action_count)
    next_round = (np.arange(shape[0]) // width + 1).reshape(-1, 1, 1, 1)
    successors = np.minimum(next_round * width + np.arange(width), shape[0])
    probabilities = generator.dirichlet(np.ones(width), shape)
    rewards = generator.random((*shape, 1))
    return build_stochastic(rewards, successors, probabilities, discount, np.arange(width))


def sample_chain(generator: Generator, length: int, discount: float) -> GameSpec:
    """Return a random walk on `length` states. Leaving by either end pays one player 1."""
    advantage = generator.uniform(0.1, 0.35, (length, 2, 2)) * [[1, -1], [-1, 1]]
    probabilities = 0.5 + advantage[..., None] * [-1, 1]
    positions = np.arange(length).reshape(-1, 1, 1, 1) + np.array([-1, 1])
    rewards = (positions == length) * 1.0 - (positions < 0)
    successors = np.where(rewards, length, positions)
    return build_stochastic(rewards, successors, probabilities, discount, [length // 2])


def _sample_moves(generator: Generator, node_count: int) -> Any:
    """Return the `[node, move]` destinations on a ring: stay, left, right, and a random jump."""
    nodes = np.arange(node_count)
    jumps = np.where(generator.random(node_count) < 0.6, nodes + 3, nodes)
    return np.column_stack([nodes, nodes - 1, nodes + 1, jumps]) % node_count


def sample_chase(generator: Generator, node_count: int, discount: float) -> GameSpec:
    """Return a chase on a ring with shortcuts. A capture pays player 1, and ends the game."""
    moves = _sample_moves(generator, node_count)
    first, second, row, column, outcome = np.indices((node_count, node_count, 4, 4, 3))
    first = np.where(outcome == 1, first, moves[first, row])
    second = np.where(outcome == 2, second, moves[second, column])
    successors = np.where(first == second, node_count**2, first * node_count + second)
    successors = successors.reshape(-1, 4, 4, 3)
    rewards = 1.0 * (successors == node_count**2)
    return build_stochastic(rewards, successors, [0.84, 0.08, 0.08], discount, [node_count // 2])


def sample_possession(generator: Generator, node_count: int) -> GameSpec:
    """Return a continuing game on a ring with shortcuts. The player with a token scores by reaching
    its own goal node, and loses the token by meeting the other player."""
    moves, shape = _sample_moves(generator, node_count), (node_count, node_count, 2)
    first, second, holder, row, column, coin = np.indices((*shape, 4, 4, 2))
    first, second, goal = moves[first, row], moves[second, column], node_count // 2
    holder = np.where(first == second, 1 - holder, holder)
    rewards = (first != second) * np.where(holder, -1.0 * (second == 0), first == goal)
    initial_states = np.ravel_multi_index((0, goal, [0, 1]), shape)
    successors = np.ravel_multi_index((first, second, holder), shape)
    successors = np.where(rewards, initial_states[coin], successors)
    return build_stochastic(
        rewards.reshape(-1, 4, 4, 2), successors.reshape(-1, 4, 4, 2), 0.5, 0.9, initial_states
    )


def sample_penalized_game(generator: Generator, cost: float) -> GameSpec:
    """Return six random states in which player 1's last action pays `-cost`. Half can end."""
    rewards = generator.uniform(-1, 1, (6, 4, 3, 1))
    rewards[:, -1] = -cost
    successors = generator.random((6, 4, 3, generator.integers(6, 8))).argsort()[..., :2]
    return build_stochastic(rewards, successors, 0.5, 0.95, [0])
