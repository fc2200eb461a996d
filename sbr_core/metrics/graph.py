"""Exact metrics of policy profiles on graph games. Utilities are the logarithms of the rewards."""

from functools import cached_property

import numpy as np

from sbr_core.games.graph import GraphGame
from sbr_core.numerics import graph_passes
from sbr_core.schema.arrays import Floats


class GraphProfileMetrics:
    """Metrics of a batch of `policies` in `game`. Batch entries are independent, bit for bit."""

    def __init__(self, game: GraphGame, policies: list[Floats]) -> None:
        self.game = game
        self.profiles = game.join_policies(policies)
        self.terminal_probabilities = graph_passes.compute_terminal_distributions(
            game.arrays, self.profiles
        )
        """`[batch, terminal]`: the probability of terminating there."""
        self.utilities = compute_terminal_utilities(game, self.terminal_probabilities)

    @cached_property
    def values(self) -> Floats:
        """`[batch, player]`: the expected utility at the root."""
        return self.compute_action_values(is_greedy=False)[1]

    @cached_property
    def gains(self) -> Floats:
        """`[batch, player]`: the gain from a best response."""
        return np.maximum(self.compute_action_values(is_greedy=True)[1] - self.values, 0)

    def get_root_values(self) -> list[Floats]:
        """Return every player's value as `[batch, 1]`, the shape that results store."""
        return list(self.values.T[:, :, None])

    def compute_gaps(self) -> dict[str, Floats]:
        """Return the `[batch]` sum (`nash_gap`) and maximum (`exploitability`) of the gains."""
        return {"nash_gap": self.gains.sum(axis=1), "exploitability": self.gains.max(axis=1)}

    def compute_action_values(self, *, is_greedy: bool) -> tuple[Floats, Floats]:
        """Return the action values `[batch, slot]` and the root values `[batch, player]`.

        If `is_greedy`, a player continues with a best response instead of its policy.
        """
        return graph_passes.compute_action_values(
            self.game.arrays, self.profiles, self.utilities, is_greedy
        )

    def compute_residuals(self, temperature: float) -> Floats:
        """Return the `[batch]` fixed-point residual at `temperature`, max |Gamma(pi) - pi|."""
        scores = self.utilities / temperature
        responses = graph_passes.compute_soft_responses(self.game.arrays, self.profiles, scores)
        residuals: Floats = np.abs(responses - self.profiles).max(axis=1)
        return residuals

    def compute_distances_and_bounds(self, temperature: float) -> tuple[Floats, Floats]:
        """Return the total variation distances from the targets at `temperature`, and gain bounds.

        Both are `[batch, player]`.
        """
        distances, bounds = np.empty((2, len(self.terminal_probabilities), self.game.player_count))
        for player in range(self.game.player_count):
            terminals = self.game.get_terminal_slice(player)
            utility = self.utilities[:, self.game.get_action_axis(player), terminals]
            regret = utility.max(axis=1, keepdims=True) - utility
            weights = np.exp(-regret / temperature)
            target = weights / weights.sum(axis=1, keepdims=True)
            distances[:, player] = (
                np.abs(self.terminal_probabilities[:, terminals] - target).sum(axis=1) / 2
            )
            second_best_weight = np.where(regret > 0, weights, 0).max(axis=1)
            bounds[:, player] = (
                2 * utility.shape[1] * np.abs(utility).max(axis=1) * second_best_weight
                + regret.max(axis=1) * distances[:, player]
            )
        return distances, bounds


def compute_terminal_utilities(game: GraphGame, terminal_probabilities: Floats) -> Floats:
    """Return the `[batch, axis, terminal]` utilities of `game`.

    On private graphs they depend on the others' `terminal_probabilities[batch, terminal]`.
    """
    if game.is_private:
        return graph_passes.compute_private_utilities(
            game.one_move_arrays.layout, terminal_probabilities, game.utilities
        )[:, None]
    return np.tile(game.utilities, (len(terminal_probabilities), 1, 1))
