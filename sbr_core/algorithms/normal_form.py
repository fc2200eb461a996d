"""Base classes of the algorithms for one-move games with any payoffs and any number of players."""

from abc import ABC
from typing import Any

import numpy as np

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.process import Process, Setup
from sbr_core.errors import InvalidInput
from sbr_core.games.base import Game
from sbr_core.games.markov import MarkovGame
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.schema.arrays import Floats


class NormalFormAlgorithm(Algorithm, ABC):
    """An algorithm for one-move games."""

    def require_normal_form(self, game: Game) -> MarkovGame:
        """Return `game` if it has one move, or raise `InvalidInput`."""
        markov = self.require_markov(game)
        if not markov.is_matrix:
            detail = f"{self.name} supports only one-move games; nash and vpg take stochastic games"
            raise InvalidInput("/name", detail)
        return markov


class JointDistributionProcess(Process, ABC):
    """A solver that returns a distribution over joint actions, and its marginals as policies."""

    game: MarkovGame
    max_steps_per_call = 1

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.distribution = np.zeros(self.game.rewards.shape[1])
        """`[cell]`: the answer, once the run has ended."""
        self.state = {"distribution": self.distribution}

    @property
    def joint_table(self) -> Floats:
        """A view of `distribution` with one axis for each player."""
        return self.distribution.reshape(self.game.max_action_counts)

    def take_snapshot(self) -> Snapshot:
        table = self.joint_table
        marginals = [
            np.moveaxis(table, player, 0).reshape(count, -1).sum(axis=1)
            for player, count in enumerate(table.shape)
        ]
        return Snapshot([marginal[None, None] for marginal in marginals])

    def compute_values(self, snapshot: Snapshot) -> list[Floats]:
        return list((self.game.rewards @ self.distribution)[:, None, None])

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        return [{"converged": True, "joint_distribution": self.joint_table.copy()}]
