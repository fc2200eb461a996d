"""A game as a sampling environment: its lookup tables and its transition function."""

from typing import Any, NamedTuple

import numpy as np

from sbr_core.algorithms.sampled.base import SampledLearner
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import LanePointer, Lanes, get_pointer, reduce_any, truncate, where
from sbr_core.compiler.random import draw_uniform
from sbr_core.compiler.sampling import build_alias_table, sample_alias_table
from sbr_core.games.chains import get_terminal_rewards
from sbr_core.games.markov import MarkovGame
from sbr_core.games.policies import read_policy
from sbr_core.schema.arrays import Floats

# Step k reserves the random counters from (k + 1) * draws_per_step, even those it does not use.
# The first two select the actions of players 1 and 2. Unless the game is two-player constant-sum,
# each player then has two more: one for its noise, and one for its action from player 3 onward.
NOISE_DRAW, SUCCESSOR_DRAW, RESTART_DRAW, START_DRAW, FIRST_PLAYER_DRAW = range(2, 7)
# Columns of `Environment.states`. Each player's action count follows.
FIRST_CELL, RESTART_PROBABILITY, FIRST_ACTION_COUNT = range(3)
REWARD, FIRST_SUCCESSOR, SUCCESSOR_COUNT, ENTRIES_PER_CELL = range(4)
# The RESTART_PROBABILITY of a state that ends the episode, which saves a load in each step.
ENDS_EPISODE = 2.0


class AliasSampler(NamedTuple):
    """Alias tables of `outcome_count` entries each, `stride` entries apart.

    There is one table per state, or one for all states if `stride` is 0.
    """

    table: Floats
    stride: int
    outcome_count: int


class Environment(NamedTuple):
    """The read-only game data that a kernel needs to simulate a step."""

    states: Floats
    """`[state, FIRST_ACTION_COUNT + player]`."""
    cells: Floats
    """`[cell, ENTRIES_PER_CELL]`, with player 1's reward; for a matrix game, only that column."""
    successors: Floats | None
    """`[entry, 3]`: the alias tables of all cells. None for a matrix game, so that the compiler
    eliminates state handling.
    """
    rewards: Floats
    """`[player, cell]`."""
    remainders: Floats
    """`[player, state]`: the discounted rewards that follow a transition that ends the episode."""
    has_remainders: bool
    is_constant_sum: bool
    payoff_sum: float
    discount: float
    restarts: bool
    draws_per_step: int
    initial: AliasSampler
    noise: AliasSampler
    fixed_player: int
    """The index of the player that does not learn, or -1."""
    fixed_policy: AliasSampler


class Outcome(NamedTuple):
    """The result of playing one cell."""

    first_reward: Lanes
    """Player 1's reward, without noise."""
    successor: Lanes
    is_terminated: Lanes
    resume_state: Lanes
    """The next step's state, which differs from `successor` only on a restart."""


def compute_terminal_values(game: MarkovGame) -> Floats:
    """Return the `[player, state]` values of the terminal states of `game`, and NaN elsewhere."""
    if game.is_matrix:
        return np.full((game.player_count, 1), np.nan)
    if game.is_episodic:
        return np.where(game.is_terminal, np.zeros((game.player_count, 1)), np.nan)
    first_cells, first_rewards = game.cell_start[:-1], get_terminal_rewards(game)
    if game.payoff_sum is not None:
        rewards = np.stack([first_rewards, game.payoff_sum - first_rewards])
    else:
        rewards = np.minimum.reduceat(game.rewards, first_cells, axis=1)
        is_varying = (np.maximum.reduceat(game.rewards, first_cells, axis=1) > rewards).any(axis=0)
        rewards[:, is_varying | np.isnan(first_rewards)] = np.nan
    return rewards / game.stop_probability


def build_environment(
    game: MarkovGame, algorithm: SampledLearner, terminal_values: Floats, ends_episode: Any
) -> Environment:
    """Build the tables for `game`, with the noise, restarts and fixed opponent of `algorithm`.

    If restarts are enabled, play restarts immediately in the states whose `[player, state]`
    `terminal_values` are not NaN. The `[state]` mask `ends_episode` selects those of them whose
    values are paid with the last reward, so that learners do not bootstrap from them.
    """
    restart_probability = algorithm.effective_restart_probability
    restarts = restart_probability > 0 or game.is_episodic
    cells, successors = game.rewards[0][:, None], None
    if not game.is_matrix:
        starts = game.successor_start
        cells = np.column_stack([cells, starts[:-1], np.diff(starts)])
        successors = build_alias_table(starts, game.probabilities, game.successors.astype(float))
    fixed, noise = algorithm.fixed_opponent, algorithm.reward_noise
    policy: Any = read_policy(game, fixed.player - 1, fixed.policy) if fixed else []
    states = np.empty((game.state_count, FIRST_ACTION_COUNT + game.player_count))
    states[:, FIRST_CELL], states[:, FIRST_ACTION_COUNT:] = game.cell_start[:-1], game.action_counts
    states[:, RESTART_PROBABILITY] = np.where(
        ends_episode, ENDS_EPISODE, np.where(np.isnan(terminal_values[0]), restart_probability, 1.0)
    )
    remainders = np.where(ends_episode & restarts, game.discount * terminal_values, 0.0)
    is_constant_sum = game.payoff_sum is not None
    return Environment(
        states=states,
        cells=np.ascontiguousarray(cells),
        successors=successors,
        rewards=np.require(game.rewards, requirements=["C", "W"]),
        remainders=np.ascontiguousarray(remainders),
        has_remainders=bool(remainders.any()),
        is_constant_sum=is_constant_sum,
        payoff_sum=float(game.payoff_sum or 0),
        discount=float(game.discount),
        restarts=restarts,
        draws_per_step=FIRST_PLAYER_DRAW + (0 if is_constant_sum else 2 * game.player_count),
        initial=_build_sampler([(np.arange(game.state_count), game.initial)]),
        noise=_build_sampler(noise.read(game) if noise else []),
        fixed_player=fixed.player - 1 if fixed else -1,
        fixed_policy=_build_sampler([(np.arange(len(row)), row) for row in policy]),
    )


def _build_sampler(rows: list[tuple[Any, Floats]]) -> AliasSampler:
    """Build a sampler from `rows` of `(outcomes, probabilities)`, padded to equal length."""
    outcome_count = max((len(outcomes) for outcomes, _ in rows), default=0)
    if outcome_count <= 1:
        # These need no kernel, so a job on a matrix game does not compile one.
        table = np.array([(1.0, outcomes[0], outcomes[0]) for outcomes, _ in rows]).reshape(-1, 3)
        return AliasSampler(table, int(len(rows) > 1), outcome_count)
    padded = np.zeros((2, len(rows), outcome_count))
    for index, row in enumerate(rows):
        padded[:, index, : len(row[0])] = row
    table = build_alias_table(
        np.arange(len(rows) + 1) * outcome_count, padded[1].ravel(), padded[0].ravel()
    )
    return AliasSampler(table, outcome_count if len(rows) > 1 else 0, outcome_count)


class StepStream(NamedTuple):
    """Each lane's random stream, advanced to the first counter that one step reserves."""

    start: Lanes
    stride: Lanes


@inline_function(allocates=False)
def draw_step_uniform(stream: StepStream, draw_index: int) -> Lanes:
    """Return the uniform sample of `stream` for a `draw_index` such as `NOISE_DRAW`."""
    return draw_uniform(stream.start, stream.stride, draw_index)


@inline_function(allocates=False)
def draw_action_uniform(stream: StepStream, player: int) -> Lanes:
    """Return the uniform sample of `stream` from which `player` selects its action."""
    return draw_step_uniform(stream, player if player < 2 else FIRST_PLAYER_DRAW + 2 * player + 1)


@inline_function(allocates=False)
def sample_outcome(sampler: AliasSampler, state: Lanes, uniform_sample: Lanes) -> Lanes:
    """Map `uniform_sample` to an outcome of the distribution that `sampler` has for `state`."""
    return sample_alias_table(
        sampler.table, state * sampler.stride, sampler.outcome_count, uniform_sample
    )


@inline_function(allocates=False)
def sample_initial_state(environment: Environment, stream: StepStream) -> Lanes:
    """Sample from `stream` the state in which `environment` starts or restarts."""
    return truncate(sample_outcome(environment.initial, 0, draw_step_uniform(stream, START_DRAW)))


@inline_function(allocates=False)
def add_noise(
    environment: Environment, stream: StepStream, draw_index: int, state: Lanes, reward: Lanes
) -> Lanes:
    """Return `reward` plus the noise of `state`, sampled from `draw_index` of `stream`."""
    if environment.noise.outcome_count:
        return reward + sample_outcome(
            environment.noise, state, draw_step_uniform(stream, draw_index)
        )
    return reward


@inline_function(allocates=False)
def sample_reward(
    environment: Environment, stream: StepStream, player: int, state: Lanes, cell: Lanes
) -> Lanes:
    """Return the reward of `player` in `cell` of `state`, with independent noise from `stream`."""
    reward = get_pointer(environment.rewards, cell)[player * environment.rewards.shape[1]]
    return add_noise(environment, stream, FIRST_PLAYER_DRAW + 2 * player, state, reward)


@inline_function(allocates=False)
def add_remainder(environment: Environment, player: int, successor: Lanes, reward: Lanes) -> Lanes:
    """Return `reward` plus what `player` would earn in `successor` if that ends the episode."""
    if environment.has_remainders:
        remainders = get_pointer(environment.remainders, successor)
        return reward + remainders[player * environment.remainders.shape[1]]
    return reward


@inline_function(allocates=False)
def get_state_entries(states: Floats, player_count: int, state: Lanes) -> LanePointer:
    """Return a pointer to row `state` of `states`, the table of a game of `player_count`."""
    return get_pointer(states, state * (FIRST_ACTION_COUNT + player_count))


@inline_function(allocates=False)
def sample_transition(
    environment: Environment,
    successors: Floats | None,
    player_count: int,
    stream: StepStream,
    cell: Lanes,
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the fields of the `Outcome` of playing `cell`, with random numbers from `stream`.

    `successors` is `environment.successors`, passed separately so that numba prunes the None
    branch.
    """
    if successors is None:
        return get_pointer(environment.cells, cell)[REWARD], 0, False, 0
    entry = get_pointer(environment.cells, cell * ENTRIES_PER_CELL)
    uniform_sample = draw_step_uniform(stream, SUCCESSOR_DRAW)
    successor = truncate(
        sample_alias_table(
            successors, entry[FIRST_SUCCESSOR], entry[SUCCESSOR_COUNT], uniform_sample
        )
    )
    resume_state, is_terminated = successor, False
    if environment.restarts:
        state_entries = get_state_entries(environment.states, player_count, successor)
        restart_probability = state_entries[RESTART_PROBABILITY]
        is_terminated = restart_probability == ENDS_EPISODE
        restarts = draw_step_uniform(stream, RESTART_DRAW) < restart_probability
        if reduce_any(restarts):
            resume_state = where(restarts, sample_initial_state(environment, stream), successor)
    return entry[REWARD], successor, is_terminated, resume_state
