"""The process of `evaluate` for graph games."""

from typing import Any

from sbr_core.algorithms.process import Process, Setup
from sbr_core.games.graph import GraphGame
from sbr_core.games.policies import build_greedy_policy
from sbr_core.metrics.graph import GraphProfileMetrics
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.schema.arrays import Floats


class GraphEvaluation(Process):
    """Computes all results in a few passes over the graph, so `advance` is a no-op."""

    game: GraphGame

    def __init__(self, profile: list[Floats], setup: Setup) -> None:
        super().__init__(setup)
        self.policies = [policy[None] for policy in profile]
        self.profile_metrics = GraphProfileMetrics(self.game, self.policies)
        self.state = {}

    def advance(self, start_step: int, stop_step: int) -> int | None:
        last_step = 2 * self.game.player_count
        return last_step if stop_step >= last_step else None

    def take_snapshot(self) -> Snapshot:
        return Snapshot(self.policies)

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        return self.profile_metrics.compute_gaps()

    def compute_values(self, snapshot: Snapshot) -> list[Floats]:
        return self.profile_metrics.get_root_values()

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        game, profile_metrics = self.game, self.profile_metrics
        q = game.split_profiles(profile_metrics.compute_action_values(is_greedy=False)[0])
        best_q, best_values = profile_metrics.compute_action_values(is_greedy=True)
        responses = [
            build_greedy_policy(player_q[0, 0], game.get_action_counts(player))
            for player, player_q in enumerate(game.split_profiles(best_q))
        ]
        return [
            {
                "q": [game.format_run(player, player_q[0]) for player, player_q in enumerate(q)],
                "best_responses": [
                    game.format_run(player, response) for player, response in enumerate(responses)
                ],
                "best_response_values": best_values[0],
                "gains": profile_metrics.gains[0],
                "terminal_distribution": game.format_terminals(
                    profile_metrics.terminal_probabilities[0]
                ),
            }
        ]
