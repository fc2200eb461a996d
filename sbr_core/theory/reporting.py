"""Builds a theory report. A quantity that cannot be computed becomes a note with the reason."""

import decimal
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.sampled.smoothed import SmoothedLearner, ViSbr
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.plan import Plan, build_plan
from sbr_core.games.markov import MarkovGame
from sbr_core.limits import Limits
from sbr_core.metrics.mixing import NotComputableError
from sbr_core.schema.parsing import parse
from sbr_core.theory import matrix_games, stochastic_games
from sbr_core.theory.exploration import ExplorationAnalysis
from sbr_core.theory.models import (
    DECIMAL_CONTEXT,
    Bound,
    Check,
    Prescription,
    Quantity,
    TheoryOptions,
    TheoryReport,
    format_magnitude,
)
from sbr_core.theory.problem import NormalizedProblem, list_departures, normalize_problem


def report(
    experiment: Experiment | Mapping[str, Any], *, limits: Limits | None = None, **options: float
) -> TheoryReport:
    """Check `experiment` against the paper's theorems, without running it.

    `options` are the fields of `TheoryOptions`. Raises `InvalidInput` if they are invalid, or if
    `run` would reject `experiment` under `limits`.
    """
    parsed_options = parse(TheoryOptions, options)
    return report_plan(
        build_plan(parse(Experiment, experiment), limits or Limits()), parsed_options
    )


def report_plan(plan: Plan, options: TheoryOptions | None = None) -> TheoryReport:
    """Return the report for `plan` with `options`. Compiles nothing, and takes seconds at most."""
    with decimal.localcontext(DECIMAL_CONTEXT):
        return _ReportBuilder(plan, options or TheoryOptions()).build()


class _ReportBuilder:
    def __init__(self, plan: Plan, options: TheoryOptions) -> None:
        self.name, self.options = plan.algorithm.name, options
        self.scope = f"sbr and vi_sbr, not {self.name}"
        self.theorem: str | None = None
        self.departures: list[str] = []
        self.exploration: ExplorationAnalysis | None = None
        self.mixing_bound: Quantity | None = None
        self.constants: dict[str, Decimal | int] = {}
        self.conditions: list[Check] = []
        self.bounds: list[Bound] = []
        self.steps_needed: list[Prescription] = []
        self.notes: list[str] = []

        if analyze := _ANALYZERS.get(plan.game.kind):
            analyze(self, plan.game, plan.algorithm)

    def add_markov_analysis(self, game: MarkovGame, algorithm: Algorithm) -> None:
        """Add the exploration analysis of `game`, and the theorem for `algorithm` if it has one."""
        if not game.is_matrix or isinstance(algorithm, ViSbr):
            self.exploration = ExplorationAnalysis(game, getattr(algorithm, "fixed_opponent", None))
        if not isinstance(algorithm, SmoothedLearner):
            return
        if game.payoff_sum is None or game.discount == 1:
            self.scope = "two-player zero-sum games with a discount below 1, not this game"
            return
        self.departures = list_departures(game, algorithm)
        problem = normalize_problem(game, algorithm)
        with self._handle_not_computable("The bounds"):
            self._add_constants(problem)
            if isinstance(algorithm, ViSbr):
                self._apply_theorem_3_1(problem, algorithm)
            else:
                self._apply_theorem_2_1(problem, algorithm.budget)

    def _add_constants(self, problem: NormalizedProblem) -> None:
        self.constants = {"A_max": problem.action_count, "tau": problem.temperature}
        if problem.scale > 1:
            self.constants["reward_scale"] = problem.scale
            self.notes.append(
                f"Rewards reach {format_magnitude(problem.scale)}, and the theorems need [-1, 1]. "
                "Dividing them and the temperature by that changes no policy, so constants and "
                "conditions are for the scaled game. Bounds and settings are in payoff units."
            )
        if problem.stepsizes:
            self.constants["c_alpha_beta"] = problem.stepsizes.ratio

    def _apply_theorem_2_1(self, problem: NormalizedProblem, step_count: int) -> None:
        self.theorem, target_gap = "Theorem 2.1", self.options.target_gap
        self.steps_needed = matrix_games.compute_sample_complexities(problem, target_gap)
        self.constants |= {
            "l_tau": problem.min_policy_entry,
            **matrix_games.compute_constants(problem),
        }
        if stepsizes := problem.stepsizes:
            self.conditions = matrix_games.check_conditions(problem, stepsizes)
            self.bounds = matrix_games.compute_bounds(problem, stepsizes, step_count)
            prescription = matrix_games.compute_required_steps(problem, stepsizes, target_gap)
            if prescription.steps and self._list_violations():
                reason = "no guarantee: the theorem does not cover this run"
                prescription = prescription.model_copy(update={"steps": None, "reason": reason})
            self.steps_needed.insert(0, prescription)

    def _apply_theorem_3_1(self, problem: NormalizedProblem, algorithm: ViSbr) -> None:
        assert self.exploration
        self.theorem, metric = "Theorem 3.1", "nash_gap"
        if algorithm.fixed_opponent:
            self.theorem, metric = "Corollary 3.1.1", "best_response_gap"
            self.notes.append(
                "Corollary 3.1.1 is Theorem 3.1 for a game that has the fixed opponent built in."
            )
        self.notes.append(
            "Theorem 3.1 holds up to a constant that the paper does not give, so it guarantees no "
            "gap after any stated number of steps. Its terms here take the constant as 1, though "
            "those in its proof run into the thousands."
        )
        exploration, accuracy = self.exploration, self.options.mixing_accuracy
        min_policy_entry = problem.min_policy_entry
        self.constants |= {
            "l_tau": min_policy_entry,
            "L_in": stochastic_games.compute_initial_error(problem),
        }
        min_stationary_probability = 1 / Decimal(problem.state_count)
        with self._handle_not_computable("The uniform mixing bound"):
            self.constants["mu_b_min"] = min_stationary_probability = (
                exploration.min_stationary_probability
            )
            self.constants["r_b"] = exploration.connecting_step_count
            with self._handle_not_computable("Equation (12)"):
                self.constants["equation_12"] = exploration.compute_equation_12(
                    min_policy_entry, accuracy
                )
            self.mixing_bound = Quantity.create(
                exploration.compute_mixing_upper_bound(min_policy_entry, accuracy)
            )
        if not (stepsizes := problem.stepsizes):
            return

        self.conditions = stochastic_games.check_conditions(
            problem, stepsizes, min_stationary_probability
        )
        self.notes.append(
            "L_p and mu_min range over all reachable policies and cannot be computed, so "
            "Condition 3.1 can be refuted, but never confirmed."
        )
        assert algorithm.outer_steps
        assert algorithm.inner_steps
        loop_lengths, z_range = (algorithm.outer_steps, algorithm.inner_steps), None
        if self.mixing_bound:
            # A stepsize may underflow float64.
            beta = max(float(stepsizes.compute_sizes(loop_lengths[1])[1]), math.ulp(0))
            z_range = (
                exploration.compute_mixing_lower_bound(beta),
                exploration.compute_mixing_upper_bound(min_policy_entry, beta),
            )
        self.conditions.append(stochastic_games.check_inner_steps(loop_lengths[1], z_range))
        self.bounds = stochastic_games.compute_bounds(
            problem, stepsizes, loop_lengths, z_range, metric
        )

    @contextmanager
    def _handle_not_computable(self, subject: str) -> Iterator[None]:
        try:
            yield
        except NotComputableError as error:
            self.notes.append(f"{subject} cannot be computed: {error}.")

    def build(self) -> TheoryReport:
        covered, verdict = self._determine_coverage()
        exploration, accuracy = self.exploration, self.options.mixing_accuracy
        return TheoryReport(
            algorithm=self.name,
            verdict=verdict,
            covered=covered,
            departures=self.departures,
            assumption=exploration.assumption if exploration else None,
            mixing_time=exploration.chain_analysis.compute_mixing_time(accuracy)
            if exploration
            else None,
            uniform_mixing_bound=self.mixing_bound,
            constants={name: Quantity.create(value) for name, value in self.constants.items()},
            conditions=self.conditions,
            bounds=self.bounds,
            steps_needed=self.steps_needed,
            notes=self.notes,
        )

    def _list_violations(self) -> list[str]:
        violations = []
        if self.departures:
            violations.append("it departs from the paper's setting")
        if self.exploration and not self.exploration.assumption.holds:
            violations.append("Assumption 3.1 fails")
        if failed_count := sum(check.holds is False for check in self.conditions):
            violations.append(f"it fails {failed_count} of the {len(self.conditions)} conditions")
        if "l_tau" not in self.constants:
            violations.append("the temperature is too low")
        return violations

    def _determine_coverage(self) -> tuple[bool | None, str]:
        if self.theorem is None:
            return False, f"The paper's theorems are about {self.scope}."
        covered: bool | None
        if violations := self._list_violations():
            covered = False
            verdict = f"{self.theorem} does not cover this run: {', and '.join(violations)}."
        elif all(check.holds for check in self.conditions):
            covered, verdict = True, f"{self.theorem} covers this run."
        else:
            covered, verdict = None, f"{self.theorem} may cover this run: no condition is refuted."
        if self.bounds and all(bound.vacuous for bound in self.bounds):
            verdict += f" Its bound {'would be' if violations else 'is'} vacuous."
        return covered, verdict


_ANALYZERS: dict[str, Callable[[_ReportBuilder, Any, Algorithm], None]] = {
    "markov": _ReportBuilder.add_markov_analysis,
}
"""By `game.kind`. For any other kind, the report states that no theorem applies."""
