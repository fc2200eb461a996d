"""`Agent` learns as a job does, rejects misuse without changing, and survives a save."""

import copy

import numpy as np
import pytest

import sbr_core
from examples.plugin.sbr_optimistic_q import OptimisticQ
from sbr_core import Agent, InvalidInput, SbrError
from sbr_core.agents.rewards import RewardHistory
from sbr_core.algorithms.sampled.independent_q import IndependentQ
from tests.reference.sampled import build_random_stochastic

PAYOFFS = np.array([[0, -1, 2], [1, 0, -1], [-3, 1, 0.5]])


def play_steps(agent, step_count):
    """Play a fixed sequence of states, masks and rewards; return the actions."""
    actions = []
    for step in range(agent.step, agent.step + step_count):
        state = step % agent.state_count
        actions.append(action := agent.select_action(state, [1, step % 5 > 0, 1]))
        agent.update(PAYOFFS[action, step % 3], (step + 1) % agent.state_count, step % 7 == 0)
    return actions


@pytest.mark.parametrize(
    "algorithm",
    [{"name": "bandit_mirror", "steps": 500}, OptimisticQ(steps=500)],
    ids=["built-in", "plugin"],
)
def test_a_jobs_samples_give_its_estimates(algorithm):
    game = build_random_stochastic([(3, 3)] * 4)
    result = sbr_core.run({"game": game, "algorithm": algorithm, "record_samples": 500})
    samples, run = result.samples[0], result.runs[0]
    for player in range(2):
        agent = Agent(algorithm, 3, 4, game["discount"])
        for step, state in enumerate(samples.states):
            agent.select_action(state)
            reward, action = samples.player_rewards[step][player], samples.actions[step][player]
            agent.update(reward, samples.next_states[step], samples.terminated[step], action=action)
        np.testing.assert_array_equal(agent.get_policy(), run.policies[player])
        assert agent.get_estimates().keys() == run.estimates.keys()
        for name, values in agent.get_estimates().items():
            np.testing.assert_array_equal(values, run.estimates[name][player])


@pytest.mark.parametrize("name", ["bandit_mirror", "sbr"])
def test_two_agents_reach_the_gap_of_a_job(name):
    step_count, run_count, gaps, table = 10_000, 48, [], PAYOFFS.tolist()
    for seed in range(run_count):
        row, column = Agent(name, 3, seed=2 * seed), Agent(name, 3, seed=2 * seed + 1)
        for _ in range(step_count):
            reward = float(table[row.select_action()][column.select_action()])
            row.update(reward)
            column.update(-reward)
        gaps.append((PAYOFFS @ column.get_policy()[0]).max() - (row.get_policy() @ PAYOFFS).min())
    game, algorithm = {"kind": "matrix", "payoffs": PAYOFFS}, {"name": name, "steps": step_count}
    result = sbr_core.run({"game": game, "algorithm": algorithm, "runs": 256, "checkpoints": 1})
    assert 1 / 1.5 < np.mean(gaps) / result.summary["nash_gap"].mean < 1.5


@pytest.mark.parametrize("name", ["bandit_mirror", "sbr"])
@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_it_finds_the_best_response_to_a_fixed_opponent(name, unit):
    agent, opponent = Agent(name, 3), [0.2, 0.2, 0.6]
    for column in np.random.default_rng(0).choice(3, 20_000, p=opponent):
        agent.update(unit * PAYOFFS[agent.select_action(), column])
    assert agent.get_policy()[0, (PAYOFFS @ opponent).argmax()] > 0.9


@pytest.mark.parametrize("has_pending_action", [False, True])
def test_a_loaded_or_copied_agent_continues_identically(tmp_path, has_pending_action):
    agent = Agent({"name": "bandit_mirror", "initial_policies": [[[0.5, 0.3, 0.2]] * 2]}, 3, 2, 0.9)
    play_steps(agent, 301)
    if has_pending_action:
        agent.select_action(1)
    agent.save(tmp_path / "agent")
    agents = [agent, sbr_core.load_agent(tmp_path / "agent"), copy.deepcopy(agent)]
    outcomes = []
    for agent in agents:
        if has_pending_action:
            agent.update(1.0, 0)
        actions = play_steps(agent, 300)
        outcomes.append((actions, agent.get_policy().tolist(), agent.get_reward_curve()))
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_other_files_and_other_versions_are_rejected(tmp_path, monkeypatch):
    path = tmp_path / "agent"
    Agent("independent_q", 3).save(path)
    content = path.read_bytes()
    monkeypatch.setattr(IndependentQ, "state_version", 999)
    with pytest.raises(SbrError, match="another version of independent_q"):
        sbr_core.load_agent(path)
    for damaged in [b"", b"text", content[:-9]]:
        path.write_bytes(damaged)
        with pytest.raises(InvalidInput, match="damaged"):
            sbr_core.load_agent(path)


@pytest.mark.parametrize(
    ("arguments", "pointer"),
    [
        (("bandit_miror", 3), "/algorithm/name"),
        (("minimax_q", 3), "/algorithm/name"),
        (("sbr", 3, 2, 0.9), "/algorithm/name"),
        (("sbr", 0), "/action_count"),
        (("vi_sbr", 3, 10**12), "/state_count"),
        (("vi_sbr", 3, 2, 1.5), "/discount"),
        (("vi_sbr", 3, 2, 0.5, -1), "/seed"),
    ],
)
def test_invalid_parameters_are_located(arguments, pointer):
    with pytest.raises(InvalidInput) as caught:
        Agent(*arguments)
    assert caught.value.problems[0].pointer == pointer


def test_a_rejected_call_changes_nothing():
    agent, expected = Agent("bandit_mirror", 3, 2, 0.9), Agent("bandit_mirror", 3, 2, 0.9)
    with pytest.raises(SbrError, match="call select_action first"):
        agent.update(1.0, 0)
    for state in [-1, 2, 0.5, "0", None]:
        with pytest.raises(InvalidInput, match="/state: must be an integer from 0 to 1"):
            agent.select_action(state)
    for mask in [[1, 1], [0, 0, 0], [0, 1, 2], [1, np.nan, 1], "111", [[1, 1, 1]], 1]:
        with pytest.raises(InvalidInput, match="/action_mask"):
            agent.select_action(0, mask)
    assert agent.select_action(np.int32(1)) == expected.select_action(1)
    with pytest.raises(SbrError, match="call update"):
        agent.select_action(0)
    for reward in [np.nan, -np.inf, 1e300, 10**400, "1", None, [1.0], np.ones(2), 1j]:
        with pytest.raises(InvalidInput, match="/reward"):
            agent.update(reward, 0)
    for state in [None, 2, -1]:
        with pytest.raises(InvalidInput, match="/next_state"):
            agent.update(1.0, state)
    with pytest.raises(InvalidInput, match="/terminated"):
        agent.update(1.0, 0, "no")
    agent.update(np.float32(1), 0)
    expected.update(1, 0)
    assert play_steps(agent, 200) == play_steps(expected, 200)
    np.testing.assert_array_equal(agent.get_estimates()["q"], expected.get_estimates()["q"])


@pytest.mark.parametrize("reward_count", [0, 1, 127, 128, 129, 256, 1001])
def test_the_reward_curve_has_each_intervals_mean(reward_count):
    rewards, history = np.random.default_rng(0).random(reward_count), RewardHistory()
    for reward in rewards:
        history = RewardHistory(history.means, history.reward_count)
        history.add(reward)
    curve = history.build_curve()
    *intervals, rest = np.split(rewards, curve.steps)
    assert len(rest) == 0
    assert min(reward_count, 64) <= len(intervals) <= 128
    np.testing.assert_allclose(curve.mean_rewards, [interval.mean() for interval in intervals])
