"""Exact values, best responses and gaps of user-supplied policies."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, Tag

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.exact.graph_evaluation import GraphEvaluation
from sbr_core.algorithms.exact.tree_evaluation import TreeEvaluation
from sbr_core.algorithms.process import Process, Setup
from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.base import Game
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.games.graph_policies import NodePolicy
from sbr_core.games.policies import Policy
from sbr_core.games.tables import MAX_PLAYERS
from sbr_core.metrics import gaps
from sbr_core.metrics.mixing import compute_mixing_time
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.induced_mdp import InducedMdp
from sbr_core.schema.arrays import Floats


def _classify_policy(policy: Any) -> str:
    if isinstance(policy, dict):
        return "by node"
    return "empty" if isinstance(policy, list) and not policy else "by state"


AnyPolicy = Annotated[
    Annotated[Policy, Tag("by state")]
    | Annotated[NodePolicy, Tag("by node")]
    | Annotated[list[float], Field(max_length=0), Tag("empty")],
    Discriminator(_classify_policy),
]
Profile = Annotated[
    Annotated[list[AnyPolicy], Tag("policies")] | Annotated[Literal["uniform"], Tag("name")],
    Discriminator(lambda profile: "name" if isinstance(profile, str) else "policies"),
]


class Evaluate(Algorithm):
    """The values, q-functions, best responses and Nash gap of given policies, in any game."""

    name: Literal["evaluate"] = "evaluate"
    policies: Profile
    """One policy per player, shaped as in a result, or `uniform`."""
    mixing_accuracy: Annotated[float, Field(strict=True, gt=0, lt=1)] | None = None
    """If set, also compute the mixing time to within this total variation distance."""

    observes = "the game"
    has_curve = False
    game_kinds = ("markov", "graph", "extensive")

    def resolve(self, game: Game) -> Self:
        self.check_game_kind(game)
        if self.mixing_accuracy is not None and game.kind != "markov":
            raise InvalidInput(
                "/mixing_accuracy",
                f"mixing_accuracy={self.mixing_accuracy:g} applies only to matrix and stochastic "
                f"games; omit it for a {game.kind} game, in which play terminates",
            )
        with prefix_error_pointers("/policies"):
            self.read_profile(game)
        if game.kind == "extensive":
            self.require_game(game, ExtensiveGame).require_perfect_recall(self.name)
        return self

    def read_profile(self, game: Game) -> list[Floats]:
        """Return each player's policy on `game`, as an unformatted array."""
        if isinstance(self.policies, str):
            return [game.get_uniform_policy(player) for player in range(game.player_count)]
        return game.read_profile(self.policies)

    @property
    def budget(self) -> int:
        return 2 * (MAX_PLAYERS if isinstance(self.policies, str) else len(self.policies))

    def start(self, setup: Setup) -> Process:
        return _PROCESS_FACTORIES[setup.game.kind](self, setup)


class MarkovEvaluation(Process):
    """Takes two steps per player: policy evaluation, then the best response's values."""

    max_steps_per_call = 1

    def __init__(self, algorithm: Evaluate, setup: Setup) -> None:
        super().__init__(setup)
        self.accuracy = algorithm.mixing_accuracy
        self.policies = [policy[None] for policy in algorithm.read_profile(self.game)]
        self.induced_mdps = [
            InducedMdp(self.game, self.policies, player) for player in range(self.game.player_count)
        ]
        self.rewards = list(
            map(InducedMdp.compute_rewards, self.induced_mdps, self.game.rewards, strict=True)
        )
        shape = self.game.player_count, 1, self.game.state_count
        self.policy_values, self.best_values = np.zeros(shape), np.zeros(shape)
        # The keys are part of the storage format.
        self.state = {"own": self.policy_values, "best": self.best_values}

    def advance(self, start_step: int, stop_step: int) -> int | None:
        last_step = 2 * self.game.player_count
        policy_values, best_values = self.policy_values, self.best_values
        for step in range(start_step, min(stop_step, last_step)):
            player, is_best_response_step = divmod(step, 2)
            mdp, rewards = self.induced_mdps[player], self.rewards[player]
            if is_best_response_step:
                guess = mdp.estimate_values(rewards, policy_values[player])
                best_values[player] = np.maximum(
                    mdp.compute_best_values(rewards, guess), policy_values[player]
                )
            elif player and np.array_equal(self.game.rewards[player], -self.game.rewards[0]):
                policy_values[player] = 0.0 - policy_values[0]
            else:
                policy_values[player] = mdp.compute_policy_values(
                    rewards, mdp.estimate_values(rewards)
                )
        return last_step if stop_step >= last_step else None

    def take_snapshot(self) -> Snapshot:
        return Snapshot([policy.copy() for policy in self.policies])

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        return gaps.compute_gap_metrics(self.game, list(self.best_values - self.policy_values))

    def compute_values(self, snapshot: Snapshot) -> list[Floats]:
        return list(self.policy_values)

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        game = self.game
        player_fields = [self._get_player_fields(player) for player in range(game.player_count)]
        extra_fields: dict[str, Any] = {
            name: [fields[name] for fields in player_fields] for name in player_fields[0]
        }
        if self.accuracy is not None:
            profile = [policy[0] for policy in self.policies]
            extra_fields["mixing_time"] = compute_mixing_time(
                game, profile, self.accuracy
            ).model_dump()
        return [extra_fields]

    def _get_player_fields(self, player: int) -> dict[str, Any]:
        game, policy_values, best_values = (
            self.game,
            self.policy_values[player],
            self.best_values[player],
        )
        mdp, rewards = self.induced_mdps[player], self.rewards[player]
        response = mdp.get_greedy_policy(mdp.compute_action_values(rewards, best_values))
        return {
            "q": game.format_run(player, mdp.compute_action_values(rewards, policy_values)[0]),
            "best_responses": game.format_run(player, response[0]),
            "best_response_values": game.format_run(player, best_values[0]),
            "gains": float(gaps.compute_initial_mean(game, best_values - policy_values)[0]),
        }


_PROCESS_FACTORIES: dict[str, Callable[[Evaluate, Setup], Process]] = {
    "markov": MarkovEvaluation,
    "graph": lambda algorithm, setup: GraphEvaluation(algorithm.read_profile(setup.game), setup),
    "extensive": lambda algorithm, setup: TreeEvaluation(algorithm.read_profile(setup.game), setup),
}
"""One entry for each of `Evaluate.game_kinds`."""
