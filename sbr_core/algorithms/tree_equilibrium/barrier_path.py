"""Follows the barrier equations of any tree from a large mu toward 0, through turning points.

At a large mu the solution is unique. For almost all weights, the branch that starts there is smooth
and ends at an equilibrium. A predictor steps along the tangent, and Newton's method corrects
orthogonally to it. Lengths are relative to x, s and mu, which keeps them positive.
"""

import math

import numpy as np

from sbr_core.algorithms.nash.search import Profile, Search
from sbr_core.errors import MethodFailed
from sbr_core.numerics.barrier_equations import BarrierEquations, NewtonSystem
from sbr_core.schema.arrays import Floats

INITIAL_MU, MAX_CANDIDATE_MU, MIN_MU = 10.0, 1e-2, 1e-40
INITIAL_STEP_SIZE, MIN_STEP_SIZE, MAX_STEP_SIZE = 0.5, 1e-7, 0.9
TARGET_ERROR, MAX_ERROR, PATH_TOLERANCE = 0.1, 0.4, 3e-3
MAX_CONTRACTION, MIN_TANGENT_COSINE = 0.5, 0.8
MAX_ATTEMPTS, MAX_ITERATIONS_PER_ATTEMPT = 4, 25_000
PROGRESS_DIGITS = 9
STEP_SIZE, FIRST_ERROR, LAST_ERROR, ORIENTATION, ITERATION_COUNT, ATTEMPT_COUNT = range(6)


class BarrierPathSearch(Search):
    """Its vectors are a point and then mu. Candidates are as in `InteriorPointSearch`."""

    def __init__(self, equations: BarrierEquations) -> None:
        self.equations, count = equations, equations.action_count
        vectors = np.zeros((3, equations.size + count + 1))
        self.point, self.tangent, self.trial = vectors
        self.weights, self.control = np.zeros(count), np.zeros(6)
        self.state = {"vectors": vectors, "weights": self.weights, "control": self.control}
        self._positives = np.append(np.arange(2 * count), -1)
        self._start_attempt()

    def advance(self) -> Profile | None:
        """Make one Newton iteration."""
        control = self.control
        if control[STEP_SIZE] < MIN_STEP_SIZE or not MIN_MU < self.point[-1] < 10 * INITIAL_MU:
            self._restart("the path was lost to rounding error")
        elif control[ITERATION_COUNT] == MAX_ITERATIONS_PER_ATTEMPT:
            self._restart(f"the path took over {MAX_ITERATIONS_PER_ATTEMPT:,} iterations")
        control[ITERATION_COUNT] += 1
        result = self.equations.call_with_system(self.trial[:-1], self._correct)
        if result is None:
            self._predict(0.5)
            return None
        error, correction, derivative, sign, limit_plan = result
        if not error <= MAX_CONTRACTION * control[LAST_ERROR]:
            self._predict(0.5)
            return None
        self.trial += correction
        control[FIRST_ERROR], control[LAST_ERROR] = max(control[FIRST_ERROR], error), error
        if not sign or not self._accept_trial(derivative, sign):
            return None
        plan = self.equations.split_point(self.point)[0]
        return [limit_plan, plan] if self.point[-1] <= MAX_CANDIDATE_MU else None

    def estimate_progress(self) -> float:
        return math.log10(INITIAL_MU / self.point[-1]) / PROGRESS_DIGITS

    def _restart(self, reason: str) -> None:
        if self.control[ATTEMPT_COUNT] == MAX_ATTEMPTS:
            raise MethodFailed(f"{reason}, in the last of {MAX_ATTEMPTS} attempts")
        self._start_attempt()

    def _start_attempt(self) -> None:
        attempt_count, count = int(self.control[ATTEMPT_COUNT]), len(self.weights)
        # Equal weights would make the path of a symmetric game bifurcate.
        self.weights[:] = np.random.default_rng(attempt_count).uniform(1, 2, count)
        self.point[:] = np.append(self.equations.compute_center(self.weights), 1.0)
        self.point[count:] *= INITIAL_MU
        self.tangent[:] = self.control[:] = 0
        self.control[STEP_SIZE], self.control[ATTEMPT_COUNT] = INITIAL_STEP_SIZE, attempt_count + 1
        self._predict(1.0)

    def _correct(self, system: NewtonSystem) -> tuple[float, Floats, Floats, float, Floats]:
        """Return the correction's relative size, the correction, the derivative in log mu, the
        determinant's sign (0 until the correction is small), and the extrapolated plan."""
        mu, scales = self.trial[-1], self.trial[self._positives]
        correction = np.append(system.solve(mu * self.weights - system.plan * system.slacks), 0.0)
        derivative = np.append(system.solve(mu * self.weights, is_tangent=True), mu)
        limit_plan = system.extrapolate_plan(correction - derivative)
        direction = derivative[self._positives] / scales
        overlap = direction @ (correction[self._positives] / scales)
        correction -= overlap / (direction @ direction) * derivative
        error = float(np.abs(correction[self._positives] / scales).max())
        is_converged = error <= min(PATH_TOLERANCE, self.control[STEP_SIZE] / 10)
        sign = system.compute_determinant_sign() if is_converged else 0.0
        return error, correction, derivative, sign, limit_plan

    def _accept_trial(self, derivative: Floats, sign: float) -> bool:
        """Move to the trial point unless it is on another branch, and predict the next one."""
        control, scales = self.control, self.trial[self._positives]
        # Along one branch, mu reverses exactly where the determinant changes sign.
        control[ORIENTATION] = control[ORIENTATION] or -sign
        direction = derivative[self._positives] / scales
        heading = sign * control[ORIENTATION]
        previous = self.tangent[self._positives] / self.point[self._positives]
        norms = np.linalg.norm(direction) * np.linalg.norm(previous)
        if heading * (direction @ previous) < MIN_TANGENT_COSINE * norms:
            self._predict(0.5)
            return False
        self.point[:], self.tangent[:] = self.trial, heading * derivative / np.abs(direction).max()
        self._predict(math.sqrt(TARGET_ERROR / max(control[FIRST_ERROR], TARGET_ERROR / 4)))
        return True

    def _predict(self, step_size_factor: float) -> None:
        control = self.control
        control[STEP_SIZE] = min(control[STEP_SIZE] * step_size_factor, MAX_STEP_SIZE)
        control[FIRST_ERROR], control[LAST_ERROR] = 0.0, MAX_ERROR / MAX_CONTRACTION
        self.trial[:] = self.point + control[STEP_SIZE] * self.tangent
