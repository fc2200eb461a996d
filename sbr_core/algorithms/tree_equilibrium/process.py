"""The process of `minimax` and `nash` for game trees."""

import sys
from typing import Any

import numpy as np

from sbr_core.algorithms.nash.search import Profile, prefix_keys
from sbr_core.algorithms.process import Setup
from sbr_core.algorithms.tree_equilibrium.barrier_path import BarrierPathSearch
from sbr_core.algorithms.tree_equilibrium.interior_point import InteriorPointSearch
from sbr_core.algorithms.tree_equilibrium.selection import normalize_payoffs, select_method
from sbr_core.algorithms.tree_process import TreeProcess
from sbr_core.errors import MethodFailed
from sbr_core.games.policies import build_greedy_policy
from sbr_core.metrics.extensive import TreeProfileMetrics
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.barrier_equations import BarrierEquations
from sbr_core.numerics.sequence_form import allocate_vectors
from sbr_core.numerics.sequence_graph import SequenceGraph
from sbr_core.schema.arrays import Floats

MAX_STALLED_CANDIDATES = 10
"""How many candidates may fail to halve a certified gain before it is accepted."""
MAX_STALLED_MU_RATIO = 1e-3
"""A candidate counts as stalled only if mu is at most this times the lowest gain. At a larger mu,
the barrier still distorts the payoff differences that cause that gain."""
ROUNDING_ERROR = 16 * sys.float_info.epsilon


class TreeEquilibriumProcess(TreeProcess):
    """Runs a search, and keeps its candidate with the lowest gain, relative to the payoff range.

    A gain of at most `tolerance` is certified. The search continues while it improves, toward
    `tolerance` times the mean absolute deviation of the payoffs under the candidate, so that a
    large penalty that is never incurred does not hide the other payoffs.
    """

    max_steps_per_call = 16

    def __init__(self, algorithm_name: str, tolerance: float, setup: Setup) -> None:
        super().__init__(setup)
        game = self.game
        self.algorithm_name, self.tolerance = algorithm_name, tolerance
        self.graph = SequenceGraph(game)
        ranges = np.ptp(game.terminal_payoffs, axis=0)
        self.ranges = np.where(ranges > 0, ranges, np.inf)
        self.payoffs = normalize_payoffs(game)[self.graph.terminals]
        self.chance_reach = game.terminal_reach[self.graph.terminals]
        self.weights = np.ones(game.policy_size)
        """The best candidate: its probabilities are proportional to these in each set."""
        self.min_gain, self.progress = np.full((), np.inf), np.zeros(())
        self.stalled_count = np.zeros((), np.int64)
        self.state = {
            "weights": self.weights,
            "min_gain": self.min_gain,
            "progress": self.progress,
            "stalled_count": self.stalled_count,
        }
        self.search = self._build_search()
        if self.search:
            self.state |= prefix_keys("search", self.search.state)

    def advance(self, start_step: int, stop_step: int) -> int | None:
        for step in range(start_step, stop_step):
            try:
                if self._advance_one_step():
                    return step + 1
            except MethodFailed as error:
                if self.min_gain <= self.tolerance:
                    return step + 1
                raise self._build_failure(str(error)) from None
        return None

    def take_snapshot(self) -> Snapshot:
        return self._build_candidate_snapshot(self.weights[None])

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        if self.algorithm_name == "minimax":
            return [{"converged": True}]
        metrics = TreeProfileMetrics(self.form, snapshot.policies)
        equilibrium = {
            "policies": [
                [row.tolist() for row in self.game.format_run(player, policy[0])]
                for player, policy in enumerate(snapshot.policies)
            ],
            "values": metrics.values[0].tolist(),
            "nash_gap": float(metrics.gains[0].sum()),
        }
        return [{"converged": True, "equilibria": [equilibrium]}]

    def estimate_progress(self, budget_fraction: float) -> float:
        return float(self.progress)

    def _build_search(self) -> BarrierPathSearch | InteriorPointSearch | None:
        method = select_method(self.game, self.algorithm_name)
        if method == "best_response":
            return None
        payoffs = self.payoffs * self.chance_reach[:, None]
        if method == "barrier_path":
            return BarrierPathSearch(BarrierEquations(self.graph, payoffs, is_zero_sum=False))
        payoffs = payoffs[:, :1] * [1, -1]
        equations = BarrierEquations(self.graph, payoffs, is_zero_sum=True)
        return InteriorPointSearch(equations, int(self.game.set_starts[1]))

    def _advance_one_step(self) -> bool:
        """Return whether the result is complete and certified."""
        if self.search is None:
            self._record_best_candidate(self._compute_best_responses()[None])
            if self.min_gain > self.tolerance:
                raise MethodFailed("rounding error in backward induction is too large")
            return True
        plans = self.search.advance()
        self.progress[...] = np.clip(self.search.estimate_progress(), self.progress, 0.99)
        if plans is None:
            return False
        previous_gain = float(self.min_gain)
        if self._record_best_candidate(self._build_candidates(plans)):
            return True
        mu = self.search.equations.compute_mean_complementarity(self.search.point)
        is_stalled = (
            max(previous_gain / 2, mu / MAX_STALLED_MU_RATIO) <= self.min_gain <= self.tolerance
        )
        self.stalled_count[...] = (self.stalled_count + 1) * is_stalled
        return bool(self.stalled_count >= MAX_STALLED_CANDIDATES)

    def _compute_best_responses(self) -> Floats:
        """Return best responses to uniform play. A player with constant payoffs stays uniform."""
        metrics = TreeProfileMetrics(self.form, self.take_snapshot().policies)
        scores = np.concatenate([scores[0, 0] for scores in metrics.get_best_action_scores()])
        responses = build_greedy_policy(scores, self.graph.action_counts)[0]
        is_indifferent = np.repeat(np.isinf(self.ranges), np.diff(self.form.policy_starts))
        return np.where(is_indifferent, 1.0, responses)

    def _build_candidates(self, plans: Profile) -> Floats:
        """Return `[candidate, action]` weights. Unreached sets still deter deviations, so where the
        limit plan does not reach a set, the interior plan supplies its probabilities."""
        (limit_plan, plan), sets = plans, self.graph.action_sets
        return np.stack([np.where(np.bincount(sets, limit_plan)[sets] > 0, limit_plan, plan), plan])

    def _build_candidate_snapshot(self, candidates: Floats) -> Snapshot:
        weights = allocate_vectors(self.form, len(candidates))
        weights[:, self.form.action_sequences] = candidates
        return self.build_snapshot(weights)

    def _record_best_candidate(self, candidates: Floats) -> bool:
        """Keep the best of `candidates` if it is an improvement, and return whether it is final."""
        policies = self._build_candidate_snapshot(candidates).policies
        gains = TreeProfileMetrics(self.form, policies).gains / self.ranges
        # `minimax` bounds the NashConv, and `nash` each player's gain.
        scores = gains.sum(axis=1) if self.algorithm_name == "minimax" else gains.max(axis=1)
        for index in np.argsort(scores, stable=True).tolist():
            probabilities = np.concatenate([policy[index, 0] for policy in policies])
            is_final = scores[index] <= self.tolerance and bool(
                (gains[index] <= self._compute_target_gains(probabilities)).all()
            )
            # Targets differ by player, so a final candidate need not have the lowest score.
            if is_final or scores[index] < self.min_gain:
                self.weights[:], self.min_gain[...] = candidates[index], scores[index]
            if is_final:
                return True
        return False

    def _compute_target_gains(self, probabilities: Floats) -> Floats:
        """Return each player's target under the `[action]` `probabilities`, over its range."""
        graph = self.graph
        plan = np.append(probabilities, 1.0)
        ancestors = np.append(graph.parents[graph.action_sets], graph.action_count)
        while (ancestors < graph.action_count).any():
            plan, ancestors = plan * plan[ancestors], ancestors[ancestors]
        distribution = self.chance_reach * plan[graph.terminal_actions.T].prod(axis=0)
        values = distribution @ self.payoffs
        deviations = distribution @ np.abs(self.payoffs - values)
        targets: Floats = self.tolerance * deviations + ROUNDING_ERROR * np.abs(values)
        return targets

    def _build_failure(self, reason: str) -> MethodFailed:
        message = (
            f"{self.algorithm_name} could not certify an equilibrium to "
            f"tolerance={self.tolerance:g}: {reason}"
        )
        if self.min_gain < np.inf:
            message += f"; a tolerance of {self.min_gain:.1e} of the payoff range was reached"
        return MethodFailed(message)
