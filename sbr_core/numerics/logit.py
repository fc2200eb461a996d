"""The Nash distribution of one matrix game: Newton's method on both players' log-probabilities.

With x = exp(u) and y = exp(w), the equations are A y = tau u and -A'x = tau w, up to constants. A
continuation method lowers the temperature from one at which the solution is nearly uniform.
"""

import math

import numpy as np

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.numerics.tableau import multiply_add
from sbr_core.schema.arrays import Floats

UNFINISHED, SOLVED, FAILED = range(3)
TEMPERATURE, ITERATION_COUNT, IS_WARM_START = range(3)
"""Indices into `continuation`. A temperature of 0 means that no solve is in progress."""

TEMPERATURE_DIVISOR = 4.0
MAX_ITERATIONS, MAX_WARM_START_ITERATIONS = 3000, 8
STEP_TOLERANCE = 1e-11
_ROUNDING_ERROR = 2.0**-50
_MIN_STEP_LENGTH = 1e-6
_MAX_DAMPING = 0.2
# Smaller probabilities do not affect a step, and their products would be slow subnormal numbers.
_MIN_LOG_PROBABILITY = math.log(1e-60)
_MIN_ROOT = 1e-60


@kernel
def advance_solver(
    payoffs: Floats,
    u: Floats,
    w: Floats,
    tau: float,
    is_warm_start: bool,
    continuation: Floats,
    max_iterations: int,
) -> int:
    """Take up to `max_iterations` Newton steps toward the solution at temperature `tau`.

    `payoffs` is `[row, column]`. Mutates the log-probabilities `u` (`[row]`) and `w` (`[column]`),
    which are the starting point if `is_warm_start`, and `continuation` (`[3]`). Returns
    `UNFINISHED`, `SOLVED` or `FAILED`.
    """
    column_payoffs, max_magnitude = np.empty((len(w), len(u))), 0.0
    for i in range(len(u)):
        for j in range(len(w)):
            column_payoffs[j, i] = -payoffs[i, j]
            max_magnitude = max(max_magnitude, abs(payoffs[i, j]))
    # The linear systems are as large as the second player's action set.
    if len(u) < len(w):
        payoffs, column_payoffs, u, w = column_payoffs, payoffs, w, u
    if continuation[TEMPERATURE] == 0:
        continuation[TEMPERATURE], continuation[IS_WARM_START] = tau, True
        continuation[ITERATION_COUNT] = 0 if is_warm_start else MAX_WARM_START_ITERATIONS

    for _ in range(max_iterations):
        if (
            continuation[IS_WARM_START]
            and continuation[ITERATION_COUNT] == MAX_WARM_START_ITERATIONS
        ):
            (
                continuation[TEMPERATURE],
                continuation[ITERATION_COUNT],
                continuation[IS_WARM_START],
            ) = max(tau, max_magnitude / 2), 0, 0
            u.fill(-math.log(len(u)))
            w.fill(-math.log(len(w)))
        current_tau = continuation[TEMPERATURE]
        error, full_step_change = _take_newton_step(payoffs, column_payoffs, u, w, current_tau)
        continuation[ITERATION_COUNT] += 1
        if error <= current_tau and current_tau > tau:
            continuation[TEMPERATURE], continuation[ITERATION_COUNT] = (
                max(tau, current_tau / TEMPERATURE_DIVISOR),
                0,
            )
        elif error <= current_tau and full_step_change <= STEP_TOLERANCE:
            continuation[TEMPERATURE] = 0
            return SOLVED
        elif continuation[ITERATION_COUNT] == MAX_ITERATIONS:
            return FAILED
    return UNFINISHED


@inline_function
def _take_newton_step(
    payoffs: Floats, column_payoffs: Floats, u: Floats, w: Floats, tau: float
) -> tuple[float, float]:
    """Apply a damped Newton step to `u` (`[row]`) and `w` (`[column]`), in place.

    `column_payoffs` is `-payoffs.T`. Returns the remaining error, and the maximum change of a
    probability under an undamped step.
    """
    row_count, column_count = payoffs.shape
    du, dw, f, g = (
        np.zeros(row_count),
        np.zeros(column_count),
        np.empty(row_count),
        np.empty(column_count),
    )
    new_u, new_w, x, y = (
        np.empty(row_count),
        np.empty(column_count),
        np.zeros(row_count),
        np.zeros(column_count),
    )
    step_length, initial_error, full_step_change = 0.0, 0.0, 0.0
    # The first pass, of length 0, evaluates the starting point.
    while True:
        change = max(
            _update_logits(u, du, step_length, new_u, x),
            _update_logits(w, dw, step_length, new_w, y),
        )
        error = _compute_residual(column_payoffs, y, new_u, tau, f) + _compute_residual(
            payoffs, x, new_w, tau, g
        )
        if step_length == 1:
            full_step_change = max(full_step_change, change)
        if step_length == 0 or error <= (1 - step_length / 4) * initial_error:
            for old, new in (u, new_u), (w, new_w):
                for i in range(len(old)):
                    old[i] = new[i]
            if step_length > 0:
                return error, full_step_change
            step_length, initial_error = 2.0, error
            full_step_change = (
                0.0 if _compute_direction(payoffs, x, y, f, g, tau, du, dw) else np.inf
            )
        step_length /= 2
        if step_length < _MIN_STEP_LENGTH:
            return initial_error, full_step_change


@inline_function(allocates=False)
def _update_logits(
    logits: Floats, direction: Floats, step_length: float, out: Floats, probabilities: Floats
) -> float:
    """Write the normalized `logits + step_length * direction` to `out`; all are `[action]`.

    Overwrites `probabilities` with `exp(out)`, and returns their maximum change.
    """
    max_logit, total, change = -np.inf, 0.0, 0.0
    for i in range(len(out)):
        out[i] = logits[i] + step_length * direction[i]
        max_logit = max(max_logit, out[i])
    for i in range(len(out)):
        total += math.exp(out[i] - max_logit)
    for i in range(len(out)):
        out[i] = (out[i] - max_logit) - math.log(total)
        probability = 0.0 if out[i] < _MIN_LOG_PROBABILITY else math.exp(out[i])
        change, probabilities[i] = max(change, abs(probability - probabilities[i])), probability
    return change


@inline_function
def _compute_residual(
    losses: Floats, opponent_policy: Floats, logits: Floats, tau: float, out: Floats
) -> float:
    """Write `payoff - tau * logits`, up to a constant, to `out` (`[action]`); return its range.

    `losses` is `[opponent action, action]`. Payoffs are summed in double-double precision, because
    tiny differences determine the solution when equilibria are tied. For an action of negligible
    probability, the entry of `logits` is set to its exact solution.
    """
    low_parts, magnitudes, mode = np.zeros(len(out)), np.zeros(len(out)), 0
    for i in range(len(out)):
        out[i], mode = 0.0, i if logits[i] > logits[mode] else mode
    for j in range(len(opponent_policy)):
        for i in range(len(out)):
            out[i], low_parts[i] = multiply_add(
                losses[j, i], 0.0, -opponent_policy[j], 0.0, out[i], low_parts[i]
            )
            magnitudes[i] += abs(losses[j, i]) * opponent_policy[j]
    baseline, baseline_low = out[mode], low_parts[mode] - tau * logits[mode]
    low = high = 0.0
    for i in range(len(out)):
        out[i] = (out[i] - baseline) + (low_parts[i] - baseline_low) - tau * logits[i]
        if max(logits[i], logits[i] + out[i] / tau) < _MIN_LOG_PROBABILITY:
            logits[i], out[i] = logits[i] + out[i] / tau, 0.0
        noise = _ROUNDING_ERROR * (magnitudes[i] + magnitudes[mode] + tau * (1 - logits[i]))
        low, high = min(low, out[i] + noise), max(high, out[i] - noise)
    return high - low if math.isfinite(baseline) else np.inf


@inline_function
def _compute_direction(
    payoffs: Floats, x: Floats, y: Floats, f: Floats, g: Floats, tau: float, du: Floats, dw: Floats
) -> bool:
    """Solve tau du - C Y dw = f and tau dw + C'X du = g, where C is the centered `payoffs`.

    `x`, `f` and `du` are `[row]`; `y`, `g` and `dw` are `[column]`. Overwrites `du` and `dw`.
    Returns False if the system is so nearly singular that the step may understate the error.
    """
    row_count, column_count = payoffs.shape
    centered, means, roots = (
        np.empty((row_count, column_count)),
        np.zeros(column_count),
        np.empty(column_count),
    )
    for i in range(row_count):
        mean = 0.0
        for j in range(column_count):
            mean += payoffs[i, j] * y[j]
        for j in range(column_count):
            centered[i, j] = payoffs[i, j] - mean
            means[j] += x[i] * centered[i, j]
    for j in range(column_count):
        roots[j] = math.sqrt(y[j]) + _MIN_ROOT
        dw[j] = tau * roots[j] * g[j]
    weighted = np.empty((row_count, column_count))
    for i in range(row_count):
        for j in range(column_count):
            centered[i, j] = (centered[i, j] - means[j]) * roots[j]
            weighted[i, j] = x[i] * centered[i, j]
            dw[j] -= weighted[i, j] * f[i]
    is_well_conditioned = _solve_regularized_system(np.dot(weighted.T, centered), roots, tau, dw)
    for i in range(row_count):
        total = f[i]
        for j in range(column_count):
            total += centered[i, j] * dw[j]
        du[i] = total / tau
    for j in range(column_count):
        dw[j] /= roots[j]
    return is_well_conditioned


@inline_function
def _solve_regularized_system(
    gram: Floats, null_vector: Floats, tau: float, right_side: Floats
) -> bool:
    """Overwrite `right_side` (`[n]`) with the z that solves (gram + tau^2 I) z = right_side.

    The component along `null_vector` is arbitrary. Mutates `gram` (`[n, n]`), and returns whether
    the system is well conditioned.
    """
    size, scale = len(right_side), 0.0
    for j in range(size):
        scale += gram[j, j] * null_vector[j] ** 2
    probe = np.empty(size)
    for j in range(size):
        for k in range(size):
            gram[j, k] += scale * null_vector[j] * null_vector[k]
        gram[j, j] += tau * tau + _ROUNDING_ERROR * gram[j, j]
        probe[j] = math.sin(j * j + 1.0) * math.sqrt(gram[j, j])
    factor = np.linalg.cholesky(gram)
    for vector in right_side, probe:
        for j in range(size):
            for k in range(j):
                vector[j] -= factor[j, k] * vector[k]
            vector[j] /= factor[j, j]
        for j in range(size - 1, -1, -1):
            vector[j] /= factor[j, j]
            for k in range(j):
                vector[k] -= factor[j, k] * vector[j]
    # The probe's growth estimates the inverse of the smallest eigenvalue.
    square = product = 0.0
    for j in range(size):
        square += gram[j, j] * probe[j] ** 2
        product += math.sqrt(gram[j, j]) * probe[j] * math.sin(j * j + 1.0)
    return _ROUNDING_ERROR * square <= _MAX_DAMPING * product
