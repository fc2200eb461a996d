"""The process of `evaluate` for game trees."""

from typing import Any

from sbr_core.algorithms.process import Setup
from sbr_core.algorithms.tree_process import TreeProcess
from sbr_core.games.policies import build_greedy_policy
from sbr_core.metrics.extensive import TreeProfileMetrics
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.schema.arrays import Floats


class TreeEvaluation(TreeProcess):
    """Computes all results in a few passes over the tree, so it needs only one step."""

    def __init__(self, profile: list[Floats], setup: Setup) -> None:
        super().__init__(setup)
        self.policies = [policy[None] for policy in profile]
        self.state = {}

    def advance(self, start_step: int, stop_step: int) -> int:
        return 1

    def take_snapshot(self) -> Snapshot:
        return Snapshot(self.policies)

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        game, metrics = self.game, TreeProfileMetrics(self.form, self.policies)
        responses = [
            game.format_run(
                player, build_greedy_policy(scores[0, 0], game.get_action_counts(player))
            )
            for player, scores in enumerate(metrics.get_best_action_scores())
        ]
        best_values, gains = metrics.values[0] + metrics.gains[0], metrics.gains[0]
        return [{"best_responses": responses, "best_response_values": best_values, "gains": gains}]
