"""Semismooth Newton iterations that turn an approximate equilibrium into an exact one."""

import numpy as np

from sbr_core.algorithms.nash.search import Profile
from sbr_core.numerics.equilibrium_equations import EquilibriumEquations, Parameters
from sbr_core.schema.arrays import Arrays, Floats

NASH = Parameters(is_logit=False)
MAX_ITERATIONS = 10
# Relative to the values. Below the second, a residual that stops falling is rounding error.
EXACT_RESIDUAL, SMALL_RESIDUAL = 1e-15, 1e-11
MAX_PROBABILITY = 3.0
MIN_PROBABILITY = 1e-14


class NewtonFinish:
    def __init__(self, equations: EquilibriumEquations) -> None:
        self.equations = equations
        self.point = np.zeros(equations.shape)
        self.remaining_iterations = np.zeros((), np.int64)
        self.residual = np.zeros(())
        self.state: Arrays = {
            "point": self.point,
            "remaining_iterations": self.remaining_iterations,
            "residual": self.residual,
        }

    @property
    def is_running(self) -> bool:
        return bool(self.remaining_iterations)

    def start(self, point: Floats) -> None:
        """Start from `point`, in the variables of the Nash equations."""
        self.point[:], self.residual[...] = point, np.inf
        self.remaining_iterations[...] = MAX_ITERATIONS

    def advance(self) -> Profile | None:
        """Make one iteration, and return the profile if it has converged."""
        equations, variables = self.equations, self.point[:, : self.equations.action_count]
        equations.linearize(self.point, NASH)
        residual = equations.get_residuals().max() / max(1.0, np.abs(self.point).max())
        self.remaining_iterations -= 1
        if residual <= EXACT_RESIDUAL or self.residual / 2 < residual <= SMALL_RESIDUAL:
            self.remaining_iterations[...] = 0
            return equations.split_profile(np.where(variables > MIN_PROBABILITY, variables, 0))
        self.residual[...] = residual
        try:
            self.point += equations.solve_system(1)[0][..., 0]
        except np.linalg.LinAlgError:
            self.remaining_iterations[...] = 0
        if not (variables.max() <= MAX_PROBABILITY and np.isfinite(self.point).all()):
            self.remaining_iterations[...] = 0
        return None
