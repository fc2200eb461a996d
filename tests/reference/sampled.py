"""A plain Python implementation of the sampling loop, which the compiled learners must match."""

import numpy as np

from sbr_core import Experiment, Limits
from sbr_core.compiler.random import create_stream_keys
from sbr_core.compiler.sampling import build_alias_table
from sbr_core.execution.plan import build_plan
from sbr_core.games.policies import read_policy
from sbr_core.schema.parsing import parse


def draw_uniforms(seed, run, counters):
    """Return the uniform samples of `run` at `counters`, from the definition of SplitMix64."""
    start, stride = create_stream_keys(seed, range(run, run + 1)).view(np.uint64)[0]
    bits = start + stride * counters.astype(np.uint64)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> 31)) >> 12) / 2.0**52


class ReferenceEnvironment:
    """The game of `experiment` for the run with index `run`, using the same random stream.

    With `ends_episodes`, every terminal state restarts and its value is paid with the last reward.
    Otherwise, as in the paper, only those that pay 0 do.
    """

    def __init__(self, experiment, run, *, ends_episodes=False):
        plan = build_plan(parse(Experiment, experiment), Limits())
        self.game, self.algorithm = plan.game, plan.algorithm
        self.ends_episodes = ends_episodes
        draw_count = 6 + 2 * self.game.player_count * (self.game.payoff_sum is None)
        counters = np.arange(draw_count * (self.algorithm.steps + 1))
        self.uniform_samples = draw_uniforms(plan.seed, run, counters).reshape(-1, draw_count)
        self.step = 0
        self.samples = []
        self.state = self.sample_initial_state()
        self.continuation = self.game.discount
        """The discount of the last step's successor: 0 if the episode ended."""

    def get_action_samples(self, step):
        """Return the uniform sample from which each player selects its action at `step`."""
        players = range(self.game.player_count)
        return self.uniform_samples[step + 1, [p if p < 2 else 7 + 2 * p for p in players]]

    def build_tables(self, get_initial_value):
        """Return `[player][state][action]` arrays filled with `get_initial_value(action_count)`."""
        return [
            [np.full(action_count, get_initial_value(action_count)) for action_count in counts]
            for counts in self.game.action_counts.T
        ]

    def sample_initial_state(self):
        return int(
            sample_categorical(
                range(self.game.state_count), self.game.initial, self.uniform_samples[self.step, 5]
            )
        )

    def is_terminal(self, state):
        game = self.game
        entries = game.successor_start[game.cell_start[state : state + 2]]
        absorbs = game.state_count > 1 and set(game.successors[slice(*entries)]) == {state}
        tables = [game.get_table(player, state) for player in range(game.player_count)]
        if self.ends_episodes:
            return absorbs and not any(np.ptp(table) for table in tables)
        return absorbs and not any(table.any() for table in tables)

    def run_step(self, policies):
        """Sample a step under `policies`, and return `(state, actions, rewards, next_state)`."""
        game, algorithm, state = self.game, self.algorithm, self.state
        action_samples = self.get_action_samples(self.step)
        self.step += 1
        step_samples = self.uniform_samples[self.step]
        actions = [
            min(
                int(np.searchsorted(np.cumsum(policy), uniform_sample, side="right")),
                len(policy) - 1,
            )
            for policy, uniform_sample in zip(policies, action_samples, strict=True)
        ]
        if fixed := algorithm.fixed_opponent:
            policy = read_policy(game, fixed.player - 1, fixed.policy)[state]
            actions[fixed.player - 1] = int(
                sample_categorical(range(len(policy)), policy, action_samples[fixed.player - 1])
            )
        players = range(game.player_count)
        rewards = np.array([game.get_table(player, state)[*actions] for player in players])
        if algorithm.reward_noise:
            rows = algorithm.reward_noise.read(game)
            row = rows[state % len(rows)]
            if game.payoff_sum is None:
                rewards += [sample_categorical(*row, sample) for sample in step_samples[6::2]]
            else:
                rewards += sample_categorical(*row, step_samples[2]) * np.array([1, -1])
        next_state = 0
        if not game.is_matrix:
            cell = game.cell_start[state] + np.ravel_multi_index(actions, game.action_counts[state])
            entries = slice(*game.successor_start[cell : cell + 2])
            next_state = int(
                sample_categorical(
                    game.successors[entries], game.probabilities[entries], step_samples[3]
                )
            )
        restart = getattr(algorithm, "restart_probability", 0) or 0
        has_ended = (restart > 0 or game.is_episodic) and self.is_terminal(next_state)
        restarts = has_ended or step_samples[4] < restart
        self.state = self.sample_initial_state() if restarts else next_state
        self.samples.append((state, actions, rewards[0], next_state))
        self.continuation = 0.0 if has_ended else game.discount
        if has_ended and not game.is_episodic:
            terminal_rewards = game.rewards[:, game.cell_start[next_state]]
            rewards = rewards + game.discount * terminal_rewards / (1 - game.discount)
        return state, actions, list(rewards), next_state


def sample_categorical(outcomes, probabilities, uniform_sample):
    """Map `uniform_sample` to one of `outcomes` with an alias table of `probabilities`.

    The compiler tests check that alias tables represent their distributions.
    """
    count = len(outcomes)
    table = build_alias_table(np.array([0, count]), probabilities, np.array(outcomes, float))
    threshold, primary, alias = table[int(uniform_sample * count)]
    return primary if uniform_sample * count % 1 < threshold else alias


def compute_softmax(logits):
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


def assert_matches(run, game, policies, scale=1.0, **estimates):
    """Assert that `run` has the `[player][state]` `policies` and `estimates`, within 1e-10.

    The tolerance for estimates is multiplied by `scale`.
    """
    pairs = [(run.policies, policies, 1.0)]
    pairs += [
        (run.estimates[name], build_tables, scale) for name, build_tables in estimates.items()
    ]
    for actual, expected, tolerance_scale in pairs:
        for actual_values, expected_values in zip(actual, expected, strict=True):
            actual_values = [actual_values] if game.is_matrix else actual_values
            np.testing.assert_allclose(
                np.hstack(list(actual_values)),
                np.hstack(list(expected_values)),
                rtol=0,
                atol=1e-10 * tolerance_scale,
            )


def build_random_matrix(rows, columns, scale=1.0, seed=0):
    payoffs = np.random.default_rng(seed).uniform(-scale, scale, (rows, columns))
    return {"kind": "matrix", "payoffs": payoffs}


def build_random_stochastic(shapes, scale=1.0, seed=0, terminal=False, discount=0.9):
    """Return a game with one state per entry of `shapes`, and rewards within `scale` of 0.

    If `terminal`, the last state is absorbing and has zero rewards.
    """
    rng = np.random.default_rng(seed)
    rewards = [rng.uniform(-scale, scale, shape) for shape in shapes]
    transitions = [rng.dirichlet(np.ones(len(shapes)), shape) for shape in shapes]
    if terminal:
        rewards[-1][...] = 0
        transitions[-1][...] = np.eye(len(shapes))[-1]
    return {
        "kind": "stochastic",
        "discount": discount,
        "rewards": [table.tolist() for table in rewards],
        "transitions": [table.tolist() for table in transitions],
    }
