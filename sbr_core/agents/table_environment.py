"""A matrix or stochastic game as a PettingZoo parallel environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

from sbr_core.errors import InvalidInput, SbrError
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Floats

type ByAgent = dict[str, Any]


class TableEnvironment(ParallelEnv[str, Any, int]):  # type: ignore[misc]
    """Every player observes the state's index, and its `info` has that state's `action_mask`."""

    metadata = {"name": "sbr_table_game", "render_modes": []}
    render_mode = None

    def __init__(self, game: MarkovGame, max_cycles: int) -> None:
        self.game, self.max_cycles = game, max_cycles
        self.possible_agents = names = [f"player_{index}" for index in range(game.player_count)]
        self.agents: list[str] = []
        self.observation_spaces = {name: Discrete(game.state_count) for name in names}
        self.action_spaces = dict(zip(names, map(Discrete, game.max_action_counts), strict=True))
        self._masks = {
            name: game.get_action_mask(player).astype(np.int8) for player, name in enumerate(names)
        }
        self._generator = np.random.default_rng()
        self._state = self._cycle_count = 0

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        self.agents, self._cycle_count = list(self.possible_agents), 0
        self._state = self._sample_index(self.game.initial)
        return self._observe_state()

    def step(
        self, actions: Mapping[str, int]
    ) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """Play `actions`. One that the state's mask excludes counts as its last legal action."""
        if not self.agents:
            raise SbrError("no episode is in progress; call reset before step")
        game, names, joint_action = self.game, self.agents, 0
        for name, action_count, max_count in zip(
            names, game.action_counts[self._state].tolist(), game.max_action_counts, strict=True
        ):
            if (action := actions.get(name)) is None or not 0 <= action < max_count:
                detail = f"must be from 0 to {max_count - 1}, not {action}"
                raise InvalidInput(f"/actions/{name}", detail)
            joint_action = joint_action * action_count + min(int(action), action_count - 1)
        cell = game.cell_start[self._state] + joint_action
        if not game.is_matrix:
            start, stop = game.successor_start[cell : cell + 2]
            offset = self._sample_index(game.probabilities[start:stop])
            self._state = int(game.successors[start + offset])
        self._cycle_count += 1
        is_terminated = bool(game.is_terminal[self._state])
        is_truncated = not is_terminated and self._cycle_count >= self.max_cycles
        observations, infos = self._observe_state()
        if is_terminated or is_truncated:
            self.agents = []
        return (
            observations,
            dict(zip(names, game.rewards[:, cell].tolist(), strict=True)),
            dict.fromkeys(names, is_terminated),
            dict.fromkeys(names, is_truncated),
            infos,
        )

    def _observe_state(self) -> tuple[ByAgent, ByAgent]:
        infos = {
            name: {"action_mask": self._masks[name][self._state].copy()} for name in self.agents
        }
        return dict.fromkeys(self.agents, np.int64(self._state)), infos

    def _sample_index(self, probabilities: Floats) -> int:
        cumulative = probabilities.cumsum()
        return int(cumulative.searchsorted(self._generator.random() * cumulative[-1], "right"))
