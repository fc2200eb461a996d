"""Trains one agent for each player of a PettingZoo parallel environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from gymnasium import spaces
lazy from pettingzoo import AECEnv

from sbr_core.agents.agent import DEFAULT_MAX_AGENT_SIZE, Agent, AlgorithmArgument
from sbr_core.agents.extra import require_pettingzoo
from sbr_core.agents.spaces import MASK_KEY, build_indexer
from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.schema.fields import Count, Natural
from sbr_core.schema.messages import build_pointer
from sbr_core.schema.parsing import parse


class _Player:
    """The agent of the player `name`, with the conversions to and from its spaces."""

    def __init__(self, environment: Any, name: Any, algorithm: Any, **options: Any) -> None:
        action_space = environment.action_space(name)
        with prefix_error_pointers(build_pointer("environment", str(name))):
            self._indexer = build_indexer(environment.observation_space(name))
            if not isinstance(action_space, spaces.Discrete):
                raise InvalidInput("", f"the action space must be Discrete, not {action_space}")
        self._first_action = int(action_space.start)
        counts = int(action_space.n), self._indexer.size
        if not isinstance(algorithm, Agent):
            algorithm = Agent(algorithm, *counts, **options)
        elif (algorithm.action_count, algorithm.state_count) != counts:
            detail = f"must have action_count={counts[0]} and state_count={counts[1]}"
            raise InvalidInput(build_pointer("algorithm", str(name)), detail)
        self.agent: Agent = algorithm
        self._pending_reward: float | None = None

    def select_action(self, observation: Any, info: Mapping[str, Any]) -> int:
        mask = _get_action_mask(observation, info)
        if _is_waiting(mask):
            return self._first_action
        action = self.agent.select_action(self._indexer.get_index(observation), mask)
        self._pending_reward = 0.0
        return self._first_action + action

    def update(
        self,
        reward: float,
        observation: Any,
        info: Mapping[str, Any],
        terminated: bool,
        truncated: bool,
    ) -> None:
        """Add `reward` to the last action's, and learn from it unless the player must wait."""
        if self._pending_reward is None:
            return
        self._pending_reward += float(reward)
        if terminated:
            self.agent.update(self._pending_reward, terminated=True)
        elif truncated or not _is_waiting(_get_action_mask(observation, info)):
            self.agent.update(self._pending_reward, self._indexer.get_index(observation))
        else:
            return
        self._pending_reward = None


def _get_action_mask(observation: Any, info: Mapping[str, Any]) -> Any:
    has_mask = isinstance(observation, dict) and MASK_KEY in observation
    return (observation if has_mask else info).get(MASK_KEY)


def _is_waiting(action_mask: Any) -> bool:
    """A turn-based environment gives the players that wait no legal action."""
    return action_mask is not None and not any(action_mask)


def train_agents(
    environment: Any,
    algorithm: AlgorithmArgument | Mapping[Any, AlgorithmArgument | Agent],
    steps: int,
    discount: float = 0.0,
    seed: int = 0,
    *,
    max_agent_size: int = DEFAULT_MAX_AGENT_SIZE,
) -> dict[Any, Agent]:
    """Play `steps` steps of the PettingZoo parallel `environment`; return the agents by name.

    `algorithm` is every player's, or a mapping from each player's name to its algorithm or to an
    `Agent` that continues learning. `discount` and `max_agent_size` are those of the new agents.
    `seed` determines their random streams and the environment's.
    """
    require_pettingzoo("train_agents")
    if isinstance(environment, AECEnv) or not hasattr(environment, "possible_agents"):
        detail = f"must be a PettingZoo parallel environment, not {type(environment).__name__}"
        raise InvalidInput("/environment", detail)
    with prefix_error_pointers("/steps"):
        steps = parse(Count, steps)
    with prefix_error_pointers("/seed"):
        seed = parse(Natural, seed)
    names = environment.possible_agents
    algorithms = _assign_algorithms(algorithm, names)
    seeds = np.random.default_rng(seed).integers(2**63, size=len(names))
    options = {"discount": discount, "max_agent_size": max_agent_size}
    players = {
        name: _Player(environment, name, algorithms[name], seed=player_seed, **options)
        for name, player_seed in zip(names, seeds, strict=True)
    }
    try:
        _play_steps(environment, players, steps, seed)
    finally:
        for player in players.values():
            player.agent.discard_action()
    return {name: player.agent for name, player in players.items()}


def _play_steps(environment: Any, players: Mapping[Any, _Player], steps: int, seed: int) -> None:
    observations, infos = environment.reset(seed=seed)
    for _ in range(steps):
        if not environment.agents:
            observations, infos = environment.reset()
        actions = {
            name: players[name].select_action(observations[name], infos.get(name, {}))
            for name in environment.agents
        }
        observations, rewards, terminations, truncations, infos = environment.step(dict(actions))
        for name in actions:
            observation, info = observations.get(name), infos.get(name, {})
            players[name].update(
                rewards[name], observation, info, terminations[name], truncations[name]
            )


def _assign_algorithms(algorithm: Any, names: list[Any]) -> Mapping[Any, Any]:
    if isinstance(algorithm, Agent):
        raise InvalidInput("/algorithm", "an Agent plays for one player; pass agents by name")
    if not isinstance(algorithm, Mapping) or algorithm.keys().isdisjoint(names):
        return dict.fromkeys(names, algorithm)
    if algorithm.keys() != set(names):
        raise InvalidInput("/algorithm", f"has the keys {list(algorithm)}; expected {names}")
    return algorithm
