"""Mehrotra's predictor-corrector method on the sequence form of a zero-sum tree."""

import numpy as np

from sbr_core.algorithms.nash.search import Profile, Search
from sbr_core.algorithms.tree_equilibrium.linear_program import solve_linear_program
from sbr_core.errors import MethodFailed
from sbr_core.numerics.barrier_equations import BarrierEquations, NewtonSystem
from sbr_core.schema.arrays import Floats

MAX_ITERATIONS = 300
BOUNDARY_FRACTION = 0.99
INITIAL_MU_FACTOR = 10.0
PROGRESS_DIGITS = 10
MIN_SIMPLEX_ACTIONS = 20_000
"""From this action count, the first step tries the simplex method."""


class InteriorPointSearch(Search):
    """Solves both players' linear programs at once. Candidates are two `[action]` plans: the
    extrapolation to mu = 0, and the iterate."""

    def __init__(self, equations: BarrierEquations, first_set_count: int) -> None:
        self.first_set_count = first_set_count
        self.equations, count = equations, equations.action_count
        self.point = equations.compute_center(np.ones(count))
        earnings = equations.compute_action_earnings(
            equations.compute_terminal_reach(self.point[:count])
        )
        self.initial_mu = INITIAL_MU_FACTOR * float(np.abs(earnings).max()) or 1.0
        self.point[count:] *= self.initial_mu
        self.iteration_count = np.zeros((), np.int64)
        self.state = {"point": self.point, "iteration_count": self.iteration_count}

    def advance(self) -> Profile:
        if self.iteration_count >= MAX_ITERATIONS:
            raise MethodFailed(f"the interior-point method took {MAX_ITERATIONS} iterations")
        equations = self.equations
        if self.iteration_count == 0 and equations.action_count >= MIN_SIMPLEX_ACTIONS:
            self.iteration_count += 1
            payoffs = equations.payoffs[:, 0]
            plan = solve_linear_program(equations.graph, payoffs, self.first_set_count)
            if plan is not None:
                return [plan, equations.split_point(self.point)[0]]
        result = self.equations.call_with_system(self.point, _compute_step)
        if result is None or not np.isfinite(result[0]).all():
            raise MethodFailed("rounding error made the interior-point system singular")
        step, limit_plan = result
        self.point += step
        self.iteration_count += 1
        return [limit_plan, self.equations.split_point(self.point)[0]]

    def estimate_progress(self) -> float:
        mu = self.equations.compute_mean_complementarity(self.point)
        return float(np.log10(np.divide(self.initial_mu, mu))) / PROGRESS_DIGITS


def _compute_step(system: NewtonSystem) -> tuple[Floats, Floats]:
    """Return the change of the point, and the plan extrapolated to mu = 0."""
    count, products = len(system.plan), system.plan * system.slacks
    positives = np.append(system.plan, system.slacks)

    def find_step_length(step: Floats) -> float:
        max_decrease = float((-step[: 2 * count] / positives).max())
        return BOUNDARY_FRACTION / max(max_decrease, BOUNDARY_FRACTION)

    predictor = system.solve(-products)
    predicted = positives + find_step_length(predictor) * predictor[: 2 * count]
    centering = ((predicted[:count] * predicted[count:]).mean() / products.mean()) ** 3
    second_order = predictor[:count] * predictor[count : 2 * count]
    step = system.solve(centering * products.mean() - products - second_order)
    return find_step_length(step) * step, system.extrapolate_plan(predictor)
