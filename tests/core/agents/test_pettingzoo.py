"""`train_agents` on PettingZoo environments, and table games as such environments."""

import itertools
import sys
import warnings

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv, make
from pettingzoo.utils import turn_based_aec_to_parallel

from sbr_core import Agent, InvalidInput, SbrError, create_environment, train_agents
from sbr_core.agents.spaces import build_indexer
from tests.reference.sampled import build_random_matrix, build_random_stochastic

# This module imports environments through PettingZoo's own deprecated API.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from pettingzoo.test import parallel_api_test, parallel_seed_test

GAMES = {
    "matrix": build_random_matrix(4, 3),
    "n_player": {"kind": "n_player", "payoffs": np.arange(36.0).reshape(3, 2, 3, 2)},
    "ragged": build_random_stochastic([(2, 3), (3, 1), (1, 2), (4, 4)]),
    "episodic": build_random_stochastic([(2, 3), (3, 2), (2, 2)], terminal=True, discount=1),
    "horizon": build_random_stochastic([(2, 3), (3, 2)]) | {"horizon": 4},
}


class ConstantRewards(ParallelEnv):
    """Every step pays 1. `terminating` ends after one step, and `truncated` is cut off after two.

    The actions are 5 to 7, and each observation masks 6.
    """

    possible_agents = ["terminating", "truncated"]

    def observation_space(self, agent):
        return spaces.Dict(
            observation=spaces.Discrete(1, start=3), action_mask=spaces.MultiBinary(3)
        )

    def action_space(self, agent):
        return spaces.Discrete(3, start=5)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return {name: {"observation": 3, "action_mask": [1, 0, 1]} for name in self.agents}, {}

    def step(self, actions):
        assert list(actions) == self.agents
        assert set(actions.values()) <= {5, 7}
        self.agents = self.agents[1:]
        return (
            {name: {"observation": 3, "action_mask": [1, 0, 1]} for name in actions},
            dict.fromkeys(actions, 1),
            {name: name == "terminating" for name in actions},
            dict.fromkeys(actions, not self.agents),
            {},
        )


@pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
def test_a_table_game_passes_the_api_test_and_trains(game):
    parallel_api_test(create_environment(game, max_cycles=30), num_cycles=100)
    parallel_seed_test(lambda: create_environment(game, max_cycles=30))
    environment = create_environment(game, max_cycles=30)
    first, second = (train_agents(environment, "bandit_mirror", 300, 0.9) for _ in range(2))
    assert list(first) == environment.possible_agents
    for name, agent in first.items():
        assert agent.get_reward_curve().steps[-1] == 300
        np.testing.assert_array_equal(agent.get_policy(), second[name].get_policy())


def test_an_environment_samples_the_games_tables():
    rewards = [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]
    transitions = np.random.default_rng(0).dirichlet([1, 1], (2, 2, 2))
    game = {"kind": "stochastic", "discount": 0.9, "rewards": rewards, "transitions": transitions}
    environment, counts = create_environment(game, max_cycles=20_000), np.zeros((2, 2, 2, 2))
    state = environment.reset(seed=0)[0]["player_0"]
    for row, column in np.random.default_rng(1).integers(2, size=(20_000, 2)):
        observations, paid, _, truncations, _ = environment.step(
            {"player_0": row, "player_1": column}
        )
        assert paid["player_0"] == -paid["player_1"] == rewards[state][row][column]
        counts[state, row, column, observations["player_1"]] += 1
        state = observations["player_0"]
    np.testing.assert_allclose(counts / counts.sum(axis=-1, keepdims=True), transitions, atol=0.04)
    assert all(truncations.values())
    with pytest.raises(SbrError, match="call reset"):
        environment.step({"player_0": 0, "player_1": 0})


def test_truncation_bootstraps_and_termination_does_not():
    agents = train_agents(ConstantRewards(), "independent_q", 20_000, discount=0.5)
    assert {name: agent.step for name, agent in agents.items()} == {
        "terminating": 10_000,
        "truncated": 20_000,
    }
    for name, expected in [("terminating", 1), ("truncated", 2)]:
        assert agents[name].get_estimates()["q"].max() == pytest.approx(expected, abs=0.02)
        assert agents[name].get_policy()[0, 1] == 0


def test_a_waiting_player_learns_the_reward_of_its_last_move():
    environment = turn_based_aec_to_parallel(make("aec", "classic/tictactoe-v3"))
    first, second = train_agents(environment, "independent_q", 500, discount=0.9).values()
    assert 498 <= first.step + second.step <= 500
    curves = [agent.get_reward_curve() for agent in (first, second)]
    totals = [np.diff(curve.steps, prepend=0) @ curve.mean_rewards for curve in curves]
    assert totals[0] == pytest.approx(-totals[1])
    assert totals[0] > 0


def test_players_can_differ_and_continue_on_rock_paper_scissors():
    environment = make("parallel", "classic/rps-v2")
    algorithms = {"player_0": "bandit_mirror", "player_1": {"name": "independent_q"}}
    agents = train_agents(environment, algorithms, 200, discount=0.5)
    assert train_agents(environment, agents, 100) == agents
    assert [agent.algorithm.name for agent in agents.values()] == ["bandit_mirror", "independent_q"]
    first, second = (agent.get_reward_curve() for agent in agents.values())
    assert first.steps[-1] == 300
    assert first.mean_rewards == [-reward for reward in second.mean_rewards]


@pytest.mark.parametrize(
    ("space", "elements"),
    [
        (spaces.MultiDiscrete([2, 3], start=[1, -1]), itertools.product([1, 2], [-1, 0, 1])),
        (spaces.MultiBinary(2), itertools.product([0, 1], [0, 1])),
        (spaces.Box(-128, 127, (1,), np.int8), np.arange(-128, 128, dtype=np.int8)[:, None]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), np.ndindex(2, 3)),
    ],
)
def test_observations_are_numbered_in_row_major_order(space, elements):
    indexer = build_indexer(space)
    assert list(map(indexer.get_index, elements)) == list(range(indexer.size))


def test_unsupported_input_is_explained():
    environment = ConstantRewards()
    with pytest.raises(InvalidInput, match="parallel environment"):
        train_agents(make("aec", "classic/rps-v2"), "sbr", 1)
    with pytest.raises(InvalidInput, match="/algorithm: has the keys"):
        train_agents(environment, {"truncated": "sbr"}, 1)
    with pytest.raises(InvalidInput, match="must have action_count=3"):
        train_agents(environment, {"truncated": Agent("sbr", 2), "terminating": "sbr"}, 1)
    environment.observation_space = lambda _: spaces.Box(0, 1, (2,))
    with pytest.raises(InvalidInput, match=r"/environment/terminating: Box.* is not discrete"):
        train_agents(environment, "sbr", 1)
    with pytest.raises(InvalidInput, match="/game: must be a matrix"):
        create_environment({"kind": "catalog", "name": "kuhn_poker"})


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    for call in [lambda: train_agents(None, "sbr", 1), lambda: create_environment(GAMES["matrix"])]:
        with pytest.raises(SbrError, match="scripts/setup --extra pettingzoo"):
            call()
