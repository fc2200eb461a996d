"""The process of `nash` for matrix, N-player and stochastic games."""

from typing import Any

import numpy as np

from sbr_core.algorithms.nash import certificate, enumeration
from sbr_core.algorithms.nash.policy_iteration import PolicyIterationSearch
from sbr_core.algorithms.nash.search import Search, prefix_keys
from sbr_core.algorithms.nash.tracing import LogitSearch
from sbr_core.algorithms.nash.two_player import (
    LemkeHowsonSearch,
    MinimaxSearch,
    is_strictly_competitive,
)
from sbr_core.algorithms.process import Process, Setup
from sbr_core.errors import MethodFailed
from sbr_core.games.markov import MarkovGame
from sbr_core.metrics import gaps
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.equilibrium_equations import describe_size_violation
from sbr_core.schema.arrays import Floats

MAX_STEPS = 10**6
# Up to this many actions in all, logit tracing takes over from a slow Lemke-Howson search.
MAX_FALLBACK_ACTIONS, PIVOTING_STEPS_BEFORE_FALLBACK = 100, 50
# Logit tracing is the better fallback for few states, so policy iteration gives up sooner there.
MAX_SMALL_STATE_COUNT, SMALL_GAME_ITERATIONS, MAX_POLICY_ITERATIONS = 30, 7, 20_000


class NashProcess(Process):
    """Lists equilibria if asked to, and otherwise runs searches in turn until one is certified."""

    game: MarkovGame
    max_steps_per_call = 4

    def __init__(self, find: str, method: str, tolerance: float, setup: Setup) -> None:
        super().__init__(setup)
        game = self.game
        self.find, self.tolerance = find, tolerance
        self.normalized_game, self.ranges = certificate.normalize_rewards(game)
        self.extreme_enumeration = enumeration.ExtremeEnumeration(game) if find == "all" else None
        self.searches = {} if find == "all" else self._build_searches(method)
        self.pure_cells = np.zeros(0, np.int64)
        if find == "pure" or (find == "one" and not self.searches):
            cells = enumeration.find_pure_equilibria(game, tolerance)
            self.pure_cells = cells if find == "pure" else cells[:1]
        self.profile = [np.zeros((game.state_count, count)) for count in game.max_action_counts]
        self.search_index = np.zeros((), np.int64)
        self.progress, self.min_gain = np.zeros(()), np.full((), np.inf)
        self.state = {
            "search_index": self.search_index,
            "progress": self.progress,
            "min_gain": self.min_gain,
            **{f"policy_{player}": policy for player, policy in enumerate(self.profile)},
        }
        for name, search in self.searches.items():
            self.state |= prefix_keys(name, search.state)
        if self.extreme_enumeration:
            self.state |= prefix_keys("enumeration", self.extreme_enumeration.solver.state)
        self._result: tuple[list[Floats], Floats] | None = None
        self._values: Floats | None = None

    def advance(self, start_step: int, stop_step: int) -> int | None:
        for step in range(start_step, stop_step):
            if self._advance_one_step():
                return step + 1
        if stop_step == MAX_STEPS:
            raise self._build_failure(f"it did not finish in {MAX_STEPS:,} steps")
        return None

    def take_snapshot(self) -> Snapshot:
        return Snapshot([policy[:1].copy() for policy in self._get_result()[0]])

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        return gaps.compute_gap_metrics(self.game, list(self._get_gains()[:, :1]))

    def compute_values(self, snapshot: Snapshot) -> list[Floats]:
        return list(self._get_values()[:, :1])

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        if self.find == "pure" and not len(self.pure_cells):
            return [{"converged": True, "equilibria": []}]
        game = self.game
        nash_gaps = gaps.compute_gap_metrics(game, list(self._get_gains()))["nash_gap"].tolist()
        policies, values = (
            zip(
                *map(game.format_batch, range(game.player_count), batches, strict=True), strict=True
            )
            for batches in (self._get_result()[0], self._get_values())
        )
        equilibria = [
            {
                "policies": list(profile),
                "values": [value.tolist() for value in own],
                "nash_gap": gap,
            }
            for profile, own, gap in zip(policies, values, nash_gaps, strict=True)
        ]
        return [{"converged": True, "equilibria": equilibria}]

    def estimate_progress(self, budget_fraction: float) -> float:
        return float(self.progress)

    def _build_searches(self, method: str) -> dict[str, Search]:
        """Return the searches to try, by name. There are none if only a pure search fits."""
        game, is_auto = self.normalized_game, method == "auto"
        is_traceable = not describe_size_violation(game)
        searches: dict[str, Search] = {}
        if is_auto and is_strictly_competitive(game):
            searches["minimax"] = MinimaxSearch(game, self.tolerance)
        if game.is_matrix and game.player_count == 2 and method != "logit":
            is_traceable = is_auto and game.policy_size <= MAX_FALLBACK_ACTIONS
            step_limit = [PIVOTING_STEPS_BEFORE_FALLBACK] if is_traceable else []
            searches["lemke_howson"] = LemkeHowsonSearch(game, *step_limit)
        if is_traceable and not game.is_matrix and method != "logit":
            is_small = is_auto and game.state_count <= MAX_SMALL_STATE_COUNT
            searches["policy_iteration"] = PolicyIterationSearch(
                game, SMALL_GAME_ITERATIONS if is_small else MAX_POLICY_ITERATIONS
            )
        if is_traceable and method in ("auto", "logit"):
            searches["logit"] = LogitSearch(game)
        return searches

    def _advance_one_step(self) -> bool:
        """Return whether the result is complete and certified."""
        if self.extreme_enumeration:
            policies = self.extreme_enumeration.advance()
            self._update_progress(self.extreme_enumeration.solver.estimate_progress())
            if policies and not self._certify(policies):
                raise self._build_failure("rounding error in vertex enumeration is too large")
            return policies is not None
        if len(self.pure_cells):
            return True
        name, search = list(self.searches.items())[self.search_index]
        try:
            profile = search.advance()
        except MethodFailed as error:
            self.search_index += 1
            if self.search_index == len(self.searches):
                raise self._build_failure(f"in {name}, {error}") from None
            return False
        self._update_progress(search.estimate_progress())
        if profile is None:
            return False
        for policy, candidate in zip(self.profile, profile, strict=True):
            policy[:] = candidate
        return self._certify([policy[None] for policy in self.profile])

    def _certify(self, policies: list[Floats]) -> bool:
        gains = certificate.compute_gains(self.normalized_game, policies)
        max_gain = gains.max() if gains.size else np.inf
        self.min_gain[...] = np.fmin(self.min_gain, max_gain)
        self._result = policies, gains
        return bool(max_gain <= self.tolerance)

    def _get_result(self) -> tuple[list[Floats], Floats]:
        """Return the `[equilibrium, state, action]` policies, and their normalized gains."""
        if self._result is None:
            policies = [policy[None] for policy in self.profile]
            if len(self.pure_cells):
                cells = self.pure_cells
                policies = enumeration.build_pure_policies(self.game, cells)
                gains = enumeration.compute_pure_gains(self.normalized_game, cells)
                self._result = policies, gains
            else:
                extreme_policies = self.extreme_enumeration and self.extreme_enumeration.advance()
                self._certify(extreme_policies or policies)
        assert self._result is not None
        return self._result

    def _get_gains(self) -> Floats:
        """Return the `[player, equilibrium, state]` gains, in payoff units."""
        return self._get_result()[1] * self.ranges[:, None, None]

    def _get_values(self) -> Floats:
        if len(self.pure_cells):
            return self.game.rewards[:, self.pure_cells, None]
        if self._values is None:
            self._values = certificate.compute_values(self.game, self._get_result()[0])
        return self._values

    def _update_progress(self, progress: float) -> None:
        self.progress[...] = min(max(progress, float(self.progress)), 0.99)

    def _build_failure(self, reason: str) -> MethodFailed:
        message = f"nash could not certify an equilibrium to tolerance={self.tolerance:g}: {reason}"
        if self.min_gain < np.inf:
            message += f"; a tolerance of {self.min_gain:.1e} of the payoff range was reached"
        return MethodFailed(message)
