"""The Q-learning baselines: against plain transcriptions, and their defaults and warm starts."""

import json

import numpy as np
import pytest
from scipy.optimize import linprog

import sbr_core
from sbr_core import InvalidInput
from tests.reference.sampled import (
    ReferenceEnvironment,
    assert_matches,
    build_random_matrix,
    build_random_stochastic,
)

MATRIX = build_random_matrix(4, 3, scale=300)
STOCHASTIC = build_random_stochastic([(2, 3), (3, 1), (1, 2), (4, 4)], scale=300)
PAID_ENDING = build_random_stochastic([(2, 3), (3, 2), (2, 2)], scale=300, terminal=True)
PAID_ENDING["rewards"][-1] = [[70, 70], [70, 70]]
HORIZON = STOCHASTIC | {"horizon": 3, "discount": 1}
GENERAL_SUM = {"kind": "catalog", "name": "pricing_duopoly", "params": {"prices": 3}}
THREE_PLAYERS = {"kind": "catalog", "name": "congestion"}
FOUR_PLAYER_MATRIX = {
    "kind": "n_player",
    "payoffs": np.random.default_rng(0).random((4, 2, 3, 1, 2)),
}
NOISE = {"reward_noise": {"values": [-1, 3], "probabilities": [0.75, 0.25]}}
INVERSE_RATES = {"alpha_decay": 0.1, "exploration_decay": 0.01, "initial_q": [5, -5]}
EXPONENTIAL_RATES = {"exploration_schedule": "exponential", "exploration_decay": 0.002}

every_baseline = pytest.mark.parametrize("name", ["independent_q", "wolf_phc", "minimax_q"])


def compute_rate(algorithm, name, count, step):
    rate, decay = getattr(algorithm, name), getattr(algorithm, f"{name}_decay")
    return {
        "inverse": rate / (1 + decay * count),
        "inverse_sqrt": rate * max((1 + decay * count) ** -0.5, 1 / (1 + count)),
        "exponential": rate * np.exp(-decay * step),
    }[getattr(algorithm, f"{name}_schedule")]


class ReferencePlayer:
    """One player of `independent_q`, `wolf_phc` or `minimax_q`, as the manual describes them."""

    def __init__(self, environment, player):
        self.environment, self.algorithm = environment, environment.algorithm
        self.player, self.is_joint = player, self.algorithm.name == "minimax_q"
        shapes = environment.game.action_counts
        self.action_counts = shapes[:, player]
        shapes = shapes if self.is_joint else self.action_counts
        initial_q = self.algorithm.initial_q[player] if self.algorithm.initial_q else 0.0
        self.q = [np.full(shape, initial_q, float) for shape in shapes]
        self.v = np.full(len(shapes), initial_q, float)
        self.counts = [np.zeros(shape) for shape in shapes]
        self.policies = [np.full(count, 1 / count) for count in self.action_counts]
        self.averages = [policy.copy() for policy in self.policies]
        self.refresh_counts = np.zeros(len(shapes))
        self.early_rewards = []

    def compute_state_rate(self, name, state, step):
        return compute_rate(self.algorithm, name, self.refresh_counts[state], step)

    def compute_behavior(self, state, uniform_sample):
        visit_count, action_count = self.counts[state].sum(), self.action_counts[state]
        is_stepped = self.algorithm.exploration_schedule == "inverse_sqrt"
        if visit_count >= self.refresh_counts[state] * 1.01 or not is_stepped:
            self.refresh_counts[state] = visit_count
        epsilon = self.compute_state_rate("exploration", state, self.environment.step)
        if self.algorithm.name != "independent_q":
            return (1 - epsilon) * self.policies[state] + epsilon / action_count
        if uniform_sample < epsilon:
            return np.eye(action_count)[int(uniform_sample / epsilon * action_count)]
        return np.eye(action_count)[self.q[state].argmax()]

    def compute_target(self, reward, next_state):
        discount, value = self.environment.continuation, self.v[next_state]
        is_young = self.counts[next_state].sum() < 30 * self.action_counts[next_state]
        if discount and is_young and not self.algorithm.initial_q:
            self.early_rewards.append(reward)
            value = np.mean(self.early_rewards) / (1 - discount) if discount < 1 else 0
        return reward + discount * value

    def update(self, state, actions, reward, next_state):
        step, q, counts = self.environment.step - 1, self.q[state], self.counts[state]
        cell = tuple(actions) if self.is_joint else actions[self.player]
        target = self.compute_target(reward, next_state)
        if not counts.any() and not self.algorithm.initial_q:
            q[...] = target
        q[cell] += compute_rate(self.algorithm, "alpha", counts[cell], step) * (target - q[cell])
        counts[cell] += 1
        self.v[state] = solve_maximin(q.T if self.player else q) if self.is_joint else q.max()
        if self.algorithm.name == "wolf_phc":
            policy, average = self.policies[state], self.averages[state]
            average += (policy - average) / counts.sum()
            delta = self.compute_state_rate("delta", state, step)
            delta *= 1 if (policy - average) @ (q - q.max()) > 0 else self.algorithm.losing_ratio
            for action in set(range(len(policy))) - {q.argmax()}:
                decrement = min(policy[action], delta / (len(policy) - 1))
                policy[action] -= decrement
                policy[q.argmax()] += decrement

    def get_recommendation(self):
        if self.algorithm.name == "wolf_phc":
            return self.averages
        return [(row + (not row.any())) / (row.sum() or len(row)) for row in self.counts]


def solve_maximin(table):
    row_count, column_count = table.shape
    solution = linprog(
        [0] * row_count + [-1],
        A_ub=np.column_stack([-table.T, np.ones(column_count)]),
        b_ub=np.zeros(column_count),
        A_eq=[[1] * row_count + [0]],
        b_eq=[1],
        bounds=[(0, None)] * row_count + [(None, None)],
    )
    return -solution.fun


def run_reference(experiment, run_index):
    """Return the environment, the players and the `[step, player]` rewards of one run."""
    environment = ReferenceEnvironment(experiment, run_index, ends_episodes=True)
    players = [ReferencePlayer(environment, i) for i in range(environment.game.player_count)]
    all_rewards = []
    for step in range(environment.algorithm.steps):
        behaviors = [
            player.compute_behavior(environment.state, uniform_sample)
            for player, uniform_sample in zip(
                players, environment.get_action_samples(step), strict=True
            )
        ]
        state, actions, rewards, next_state = environment.run_step(behaviors)
        all_rewards.append(rewards)
        for player, reward in zip(players, rewards, strict=True):
            player.update(state, actions, reward, next_state)
    return environment, players, np.array(all_rewards)


@pytest.mark.parametrize("name", ["independent_q", "wolf_phc"])
@pytest.mark.parametrize(
    ("game", "fields"),
    [
        (MATRIX, {}),
        (STOCHASTIC, NOISE),
        (STOCHASTIC, INVERSE_RATES),
        (STOCHASTIC, EXPONENTIAL_RATES),
        (PAID_ENDING, {}),
        (HORIZON, {}),
        (GENERAL_SUM, NOISE),
        (THREE_PLAYERS, NOISE),
        (FOUR_PLAYER_MATRIX, {}),
    ],
)
def test_kernel_matches_reference(name, game, fields):
    algorithm = {"name": name, "steps": 1200} | fields
    experiment = {"game": game, "algorithm": algorithm, "runs": 3, "record_samples": 1200}
    environment, players, rewards = run_reference(experiment, 2)
    result = sbr_core.run(experiment)
    run, state_count = result.runs[2], environment.game.reported_state_count
    policies = [player.get_recommendation()[:state_count] for player in players]
    q = [player.q[:state_count] for player in players]
    assert_matches(run, environment.game, policies, 300, q=q)
    np.testing.assert_allclose(result.samples[2].player_rewards, rewards, rtol=1e-12)
    assert result.samples[2].actions == [sample[1] for sample in environment.samples]
    if environment.game.payoff_sum is None:
        averages = [run.metrics[f"average_reward_{i + 1}"] for i in range(len(players))]
        np.testing.assert_allclose(averages, rewards.mean(axis=0), rtol=1e-12)


@pytest.mark.parametrize(
    ("game", "fields"), [(PAID_ENDING, {}), (STOCHASTIC, {"initial_q": [5, -5]}), (GENERAL_SUM, {})]
)
def test_minimax_q_matches_reference(game, fields):
    experiment = {"game": game, "algorithm": {"name": "minimax_q", "steps": 220} | fields}
    _, players, _ = run_reference(experiment, 0)
    run = sbr_core.run(experiment).runs[0]
    for index, player in enumerate(players):
        for state, q in enumerate(player.q):
            np.testing.assert_allclose(run.estimates["q"][index][state], q, rtol=0, atol=3e-7)
            worst_payoff = (run.policies[index][state] @ (q.T if index else q)).min()
            values = [run.estimates["v"][index][state], worst_payoff]
            assert values == pytest.approx([player.v[state]] * 2, abs=3e-7)


def test_minimax_q_allocates_no_square_table_for_a_2_by_200000_game():
    game = {"kind": "catalog", "name": "random_matrix", "params": {"rows": 2, "columns": 200_000}}
    result = sbr_core.run({"game": game, "algorithm": {"name": "minimax_q", "steps": 2}})
    assert result.runs[0].estimates["q"][0].shape == (2, 200_000)


def run_baseline(game, name, steps, run_count=8, **fields):
    algorithm = {"name": name, "steps": steps} | fields
    return sbr_core.run({"game": game, "algorithm": algorithm, "runs": run_count, "checkpoints": 2})


def transform_rewards(game, scale, shift):
    rewards = [(np.array(table) * scale + shift).tolist() for table in game["rewards"]]
    return game | {"rewards": rewards}


@every_baseline
@pytest.mark.parametrize("game", [STOCHASTIC, PAID_ENDING])
@pytest.mark.parametrize(("scale", "shift"), [(2.0**-200, 0), (2.0**200, 0), (1, 1e6), (1e-3, -50)])
def test_defaults_learn_alike_in_any_unit_and_shift(name, game, scale, shift):
    original = run_baseline(game, name, 20_000)
    transformed = run_baseline(transform_rewards(game, scale, shift), name, 20_000)
    assert transformed.algorithm == original.algorithm
    gap = transformed.summary["nash_gap"].mean / scale
    assert gap == pytest.approx(original.summary["nash_gap"].mean, rel=0.2 if shift else 1e-9)


@every_baseline
@pytest.mark.parametrize("game", [STOCHASTIC, HORIZON, GENERAL_SUM])
def test_a_run_at_a_step_is_independent_of_its_budget(name, game):
    short, long = (run_baseline(game, name, steps, 3) for steps in (1501, 3002))
    for metric, statistics in short.trajectory.metrics.items():
        assert statistics.mean[-1] == long.trajectory.metrics[metric].mean[1]


@every_baseline
@pytest.mark.parametrize("game", [MATRIX, STOCHASTIC, HORIZON])
def test_a_warm_start_from_a_result_is_kept(name, game):
    first = run_baseline(game, name, 300_000, 1)
    run = json.loads(first.model_dump_json())["runs"][0]
    warm_start = {"initial_policies": run["policies"], "initial_estimates": run["estimates"]}
    second = run_baseline(game, name, 300, 1, **warm_start)
    uniform_gap, _, gap = first.trajectory.metrics["nash_gap"].mean
    gaps = second.trajectory.metrics["nash_gap"].mean
    assert gaps[0] == pytest.approx(gap, abs=1e-9)
    assert max(gaps) < gap + 0.1 * uniform_gap
    for before, after in zip(run["estimates"]["v"], second.runs[0].estimates["v"], strict=True):
        np.testing.assert_allclose(after, before, atol=100)


@every_baseline
def test_initial_policies_alone_are_kept(name):
    solution = sbr_core.run({"game": MATRIX, "algorithm": {"name": "minimax"}}).runs[0]
    uniform_gap = run_baseline(MATRIX, name, 10).trajectory.metrics["nash_gap"].mean[0]
    result = run_baseline(MATRIX, name, 200, initial_policies=solution.policies)
    assert result.summary["nash_gap"].max < 0.05 * uniform_gap


@pytest.mark.parametrize(
    ("fields", "pointer", "detail"),
    [
        ({"initial_q": [0, 0, 0]}, "/initial_q", "each of 2 players"),
        ({"initial_estimates": {"w": [0, 0]}}, "/initial_estimates/w", "which has q, v"),
        ({"initial_estimates": {"v": [0]}}, "/initial_estimates/v", "each of 2 players"),
        ({"initial_estimates": {"v": [[1, 2], 0]}}, "/initial_estimates/v/0", "4 states"),
        ({"initial_estimates": {"q": [[1, 2], [1, 2]]}}, "/initial_estimates/q/0", "in state 1"),
        ({"initial_estimates": {"visits": [0, -1]}}, "/initial_estimates/visits/1", "at least 0"),
        ({"alpha_schedule": "exponential"}, "/alpha_decay", "is required"),
        ({"fixed_opponent": {"player": 3, "policy": [1]}}, "/fixed_opponent/player", "at most 2"),
    ],
)
def test_invalid_fields_are_located(fields, pointer, detail):
    with pytest.raises(InvalidInput, match=detail) as caught:
        run_baseline(STOCHASTIC, "independent_q", 10, **fields)
    assert caught.value.problems[0].pointer == f"/algorithm{pointer}"


def test_a_fixed_third_player_keeps_its_policy():
    fixed_opponent = {"player": 3, "policy": [0.25, 0.75]}
    run = run_baseline(THREE_PLAYERS, "wolf_phc", 2000, fixed_opponent=fixed_opponent).runs[0]
    assert (run.policies[2] == [0.25, 0.75]).all()
    assert not run.estimates["visits"][2].any()
    assert 0 <= run.metrics["best_response_gap"] < run.metrics["nash_gap"]
