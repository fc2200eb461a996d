"""Follows the branch of logit equilibria that starts at uniform play, through its turning points.

A predictor steps along the tangent, and Newton's method corrects orthogonally to it. Lengths are
relative, because log-probabilities and the precision grow without bound. The Jacobian's
determinant orients the branch: a step that reverses it has jumped to another branch and is
shortened, unless it is already so short that it crosses a bifurcation.
"""

import math

import numpy as np

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.numerics.equilibrium_equations import EquilibriumEquations, Parameters
from sbr_core.schema.arrays import Arrays, Floats

CORRECTING, ACCEPTED, ARRIVED, FAILED = range(4)
STEP_SIZE, ITERATION, FIRST_ERROR, LAST_ERROR, ORIENTATION, IS_LANDING, POINT_COUNT = range(7)
INITIAL_STEP_SIZE, MIN_STEP_SIZE, MAX_STEP_SIZE = 0.5, 1e-10, 1.0
MAX_BIFURCATION_STEP_SIZE = 1e-4
MAX_PROBABILITY_INCREASE = 0.15
TARGET_ERROR, MAX_ERROR = 0.04, 0.2
MAX_CONTRACTION = 0.5
MIN_TANGENT_COSINE = 0.8
# The error after a Newton step is about the square of its length.
PATH_TOLERANCE, LANDING_TOLERANCE = 3e-4, 1e-10


class LogitPath:
    """A resumable trace of `equations`. Its vectors are a flat point and then the parameter."""

    def __init__(self, equations: EquilibriumEquations) -> None:
        self.equations = equations
        self.vectors = np.zeros((3, math.prod(equations.shape) + 1))
        """The accepted point, its tangent, and the point under correction."""
        self.control = np.zeros(7)
        self.prior = np.zeros(equations.shape)
        """A small constant added to each logit. A generic one removes bifurcations."""
        self.state: Arrays = {"vectors": self.vectors, "control": self.control, "prior": self.prior}
        self.point = self.vectors[0, :-1].reshape(equations.shape)
        self._trial_point = self.vectors[2, :-1].reshape(equations.shape)
        is_action = np.zeros(equations.shape)
        is_action[:, : equations.action_count] = equations.action_mask
        self._is_action = np.append(is_action, 0.0)
        self.reset()

    def reset(self) -> None:
        """Start a path at uniform play."""
        equations, game = self.equations, self.equations.game
        log_counts = np.repeat(np.log(game.action_counts), game.max_action_counts, axis=1)
        self.point[:, : equations.action_count] = -log_counts * equations.action_mask
        self.point[:, equations.action_count :] = np.log(game.action_counts) * game.is_matrix
        self.restart()

    @property
    def parameter(self) -> float:
        return float(self.vectors[0, -1])

    @property
    def point_count(self) -> int:
        return int(self.control[POINT_COUNT])

    def restart(self) -> None:
        """Start a path at the accepted point, which must solve the equations at parameter 0."""
        self.vectors[0, -1] = self.vectors[1] = self.control[:] = 0
        self.vectors[2] = self.vectors[0]
        self.vectors[1, -1], self.control[STEP_SIZE] = 1, INITIAL_STEP_SIZE

    def advance(self, parameters: Parameters, target: float) -> int:
        """Make one Newton iteration toward the path parameter `target`, and return a status.

        The path parameter replaces its field of `parameters`.
        """
        parameter = float(self.vectors[2, -1])
        if parameters.is_entropy_varied:
            parameters = Parameters(True, parameters.precision, parameter, True)
        else:
            parameters = Parameters(True, parameter, parameters.entropy_weight)
        self.equations.linearize(self._trial_point, parameters)
        self.equations.right_sides[..., 0] += self.prior
        try:
            solution, sign = self.equations.solve_system(2)
        except np.linalg.LinAlgError:
            solution, sign = np.full((*self.equations.shape, 2), np.nan), 0.0
        solution = np.ascontiguousarray(solution).reshape(-1, 2)
        return _update_path(self.vectors, self.control, self._is_action, solution, sign, target)

    def get_policies(self) -> list[Floats]:
        """Return each player's `[state, action]` policy at the accepted point."""
        return self.equations.split_profile(np.exp(self.point[:, : self.equations.action_count]))


@kernel
def _update_path(
    vectors: Floats,
    control: Floats,
    is_action: Floats,
    solution: Floats,
    sign: float,
    target: float,
) -> int:
    """Apply the Newton step `solution[:, 0]`; `solution[:, 1]` is the derivative of the point."""
    point, tangent, trial = vectors[0], vectors[1], vectors[2]
    size = len(solution)
    # Values follow from the policies, so they have no weight.
    weights, direction = np.empty(size + 1), np.empty(size + 1)
    for index in range(size):
        weights[index], direction[index] = (
            is_action[index] / (1 - min(point[index], 0)),
            solution[index, 1],
        )
    weights[size], direction[size] = 1 / (1 + abs(point[size])), 1.0
    squared_norm = old_squared_norm = overlap = projection = max_component = 0.0
    for index in range(size + 1):
        component = weights[index] * direction[index]
        squared_norm += component**2
        old_squared_norm += (weights[index] * tangent[index]) ** 2
        overlap += component * weights[index] * tangent[index]
        max_component = max(max_component, abs(component))
        if index < size:
            projection += component * weights[index] * solution[index, 0]
    shift = 0.0 if control[IS_LANDING] else -projection / squared_norm
    error = 0.0
    for index in range(size + 1):
        change = shift * direction[index] + (solution[index, 0] if index < size else 0.0)
        trial[index] += change
        error = max(error, abs(weights[index] * change)) if math.isfinite(change) else np.inf
    if control[ITERATION] == 0:
        control[FIRST_ERROR], control[LAST_ERROR] = error, MAX_ERROR / MAX_CONTRACTION
    control[ITERATION] += 1
    tolerance = min(PATH_TOLERANCE, control[STEP_SIZE] / 10)
    if control[IS_LANDING]:
        tolerance = LANDING_TOLERANCE
    if error > tolerance:
        if error > MAX_CONTRACTION * control[LAST_ERROR]:
            return _reject_step(vectors, control, is_action, target)
        control[LAST_ERROR] = error
        return CORRECTING

    heading = math.copysign(1.0, overlap)
    if control[POINT_COUNT] > 0:
        is_smooth = abs(overlap) >= MIN_TANGENT_COSINE * math.sqrt(squared_norm * old_squared_norm)
        is_reversed = sign * heading * control[ORIENTATION] < 0
        if (
            not is_smooth
            or (is_reversed and control[STEP_SIZE] > MAX_BIFURCATION_STEP_SIZE)
            or not 0 <= trial[size] <= target
        ):
            return _reject_step(vectors, control, is_action, target)
        growth = math.sqrt(TARGET_ERROR / max(control[FIRST_ERROR], TARGET_ERROR / 4))
        control[STEP_SIZE] = min(control[STEP_SIZE] * growth, MAX_STEP_SIZE)
    control[ORIENTATION] = sign * heading
    control[POINT_COUNT] += 1
    for index in range(size + 1):
        point[index], tangent[index] = trial[index], heading * direction[index] / max_component
    if control[IS_LANDING]:
        # A later call, with a larger target, first corrects this point again.
        control[IS_LANDING] = control[ITERATION] = 0
        return ARRIVED
    _predict_point(vectors, control, is_action, target)
    return ACCEPTED


@inline_function(allocates=False)
def _reject_step(vectors: Floats, control: Floats, is_action: Floats, target: float) -> int:
    control[STEP_SIZE] /= 2
    if control[IS_LANDING]:
        control[STEP_SIZE] = min(control[STEP_SIZE], (target - vectors[0, -1]) / vectors[1, -1] / 2)
    _predict_point(vectors, control, is_action, target)
    return CORRECTING if control[STEP_SIZE] >= MIN_STEP_SIZE else FAILED


@kernel(allocates=False)
def _predict_point(vectors: Floats, control: Floats, is_action: Floats, target: float) -> None:
    point, tangent, trial = vectors[0], vectors[1], vectors[2]
    step_size = control[STEP_SIZE]
    for index in range(len(point)):
        if is_action[index] and tangent[index] > 0:
            max_logit = math.log(math.exp(point[index]) + MAX_PROBABILITY_INCREASE)
            step_size = min(step_size, (max_logit - point[index]) / tangent[index])
    control[STEP_SIZE], control[ITERATION] = step_size, 0
    control[IS_LANDING] = point[-1] + 1.1 * step_size * tangent[-1] >= target and tangent[-1] > 0
    if control[IS_LANDING]:
        step_size = (target - point[-1]) / tangent[-1]
    for index in range(len(point)):
        trial[index] = point[index] + step_size * tangent[index]
    if control[IS_LANDING]:
        trial[-1] = target
