"""Maximizes the entropy of a distribution `p` subject to `A p <= 0`, by an interior-point method.

It is Mehrotra's predictor-corrector method from an infeasible start, because sets of equilibria
usually have no interior.
"""

import math

import numpy as np
lazy from scipy.linalg import LinAlgError, cho_factor, cho_solve
lazy from scipy.sparse import csr_array
lazy from scipy.special import entr, logsumexp

from sbr_core.errors import MethodFailed
from sbr_core.schema.arrays import Arrays, Floats

MAX_ITERATIONS = 200
MAX_STALLED_ITERATIONS = 8
TARGET_ERROR = 1e-15
ACCEPTABLE_ERROR = 1e-11
ENTROPY_TOLERANCE = 1e-6
BOUNDARY_FRACTION = 0.995
# Dependent rows make the normal equations singular. A shift changes the steps, not their limit.
DIAGONAL_SHIFTS = (1e-14, 1e-11, 1e-8, 1e-5)
MAX_OPERATIONS_PER_ITERATION = 6_000_000_000
"""Callers refuse problems above this `count_operations`, whose iterations would be too long."""


def count_operations(row_count: int, product_cost: int) -> int:
    """Return the cost of an iteration with `row_count` rows, if `A @ A.T` costs `product_cost`."""
    return row_count**3 // 3 + product_cost


def create_state(row_count: int, variable_count: int) -> Arrays:
    """Return the state of a problem of at most `row_count` rows and `variable_count` variables."""
    return {
        "primal": np.zeros(variable_count + row_count),
        "dual": np.zeros(variable_count + row_count),
        "normalizer": np.zeros(()),
        "iteration": np.zeros((), np.int64),
        "best_error": np.ones(()),
        "stalled_count": np.zeros((), np.int64),
    }


class MaxEntropySolver:
    """Solves the problem with the dense or sparse `matrix`, whose entries are at most about 1.

    The entropy is relative to the positive weights `prior`. `state`, from `create_state`, holds
    every mutable array. A new problem starts if its `iteration` is 0.
    """

    def __init__(self, matrix: Floats | csr_array, prior: Floats, state: Arrays) -> None:
        self.matrix, self.state = matrix, state
        self.log_prior = np.log(prior / prior.sum())
        self.row_count, self.variable_count = matrix.shape
        size = self.variable_count + self.row_count
        # `primal` is p and then the slacks. `dual` holds the multipliers of their lower bounds.
        self.primal, self.dual = state["primal"][:size], state["dual"][:size]

    @property
    def progress(self) -> float:
        return math.log(max(float(self.state["best_error"]), TARGET_ERROR)) / math.log(TARGET_ERROR)

    def iterate(self) -> Floats | None:
        """Take one step. Return the solution after the last one, or raise `MethodFailed`."""
        state, count = self.state, self.variable_count
        if state["iteration"] == 0:
            prior: Floats = np.exp(self.log_prior)
            if (self.matrix @ prior <= TARGET_ERROR).all():
                return prior
            self.primal[:count], self.primal[count:] = prior, 1 / count
            self.dual[:] = 1.0
            state["normalizer"][...], state["best_error"][...], state["stalled_count"][...] = (
                0,
                1,
                0,
            )
        state["iteration"] += 1
        p, slacks = self.primal[:count], self.primal[count:]
        gradient = (
            np.log(p) - self.log_prior + self.matrix.T @ self.dual[count:] + state["normalizer"]
        )
        residual = np.append(self.matrix @ p + slacks, p.sum() - 1)
        error = max(
            np.abs(residual).max(),
            self.primal @ self.dual / len(self.primal),
            np.abs(p * (gradient - self.dual[:count])).max() / (1 + self.dual[count:].max()),
        )
        state["stalled_count"] += 1
        if error < state["best_error"] / 2:
            state["best_error"][...], state["stalled_count"][...] = error, 0
        has_stalled = error <= ACCEPTABLE_ERROR and state["stalled_count"] >= MAX_STALLED_ITERATIONS
        if error <= TARGET_ERROR or has_stalled or state["iteration"] >= MAX_ITERATIONS:
            return self._finish()
        self._take_step(gradient, residual)
        return None

    def _take_step(self, gradient: Floats, residual: Floats) -> None:
        """Take a Newton step for the Lagrangian's `gradient` and the rows' `residual`."""
        matrix, primal, dual, count = self.matrix, self.primal, self.dual, self.variable_count
        p, multipliers = primal[:count], dual[count:]
        weights = p / (1 + dual[:count])
        factorization = self._factorize(weights, primal[count:] / multipliers)

        def compute_direction(targets: Floats) -> tuple[Floats, Floats, float, float]:
            """Return the changes that move `primal * dual` to `targets`, and the step length."""
            free_change = weights * (targets[:count] / p - gradient)
            right_side = residual + np.append(
                matrix @ free_change + targets[count:] / multipliers - primal[count:],
                free_change.sum(),
            )
            solution = cho_solve(factorization, right_side, check_finite=False)
            p_change = free_change - weights * (matrix.T @ solution[:-1] + solution[-1])
            slack_change = (
                targets[count:] - primal[count:] * (multipliers + solution[:-1])
            ) / multipliers
            bound_change = (targets[:count] - dual[:count] * (p + p_change)) / p
            primal_change = np.concatenate([p_change, slack_change])
            dual_change = np.concatenate([bound_change, solution[:-1]])
            decrease = -min((primal_change / primal).min(), (dual_change / dual).min())
            return (
                primal_change,
                dual_change,
                solution[-1],
                BOUNDARY_FRACTION / max(decrease, BOUNDARY_FRACTION),
            )

        primal_change, dual_change, _, step = compute_direction(np.zeros(len(primal)))
        complementarity = primal @ dual
        predicted = (primal + step * primal_change) @ (dual + step * dual_change)
        target = min(predicted / complementarity, 1) ** 3 * complementarity / len(primal)
        primal_change, dual_change, normalizer_change, step = compute_direction(
            target - step * primal_change * dual_change
        )
        primal += step * primal_change
        dual += step * dual_change
        self.state["normalizer"] += step * normalizer_change

    def _factorize(self, weights: Floats, diagonal: Floats) -> tuple[Floats, bool]:
        """Factorize `B diag(weights) B' + diag(diagonal)`, for B = `matrix` above ones."""
        scaled = self.matrix * np.sqrt(weights)
        product = scaled @ scaled.T
        normal = np.empty((self.row_count + 1, self.row_count + 1))
        normal[:-1, :-1] = product if isinstance(product, np.ndarray) else product.toarray()
        normal[-1] = normal[:, -1] = np.append(self.matrix @ weights, weights.sum())
        diagonal = normal.diagonal() + np.append(diagonal, 0.0)
        for shift in DIAGONAL_SHIFTS:
            np.fill_diagonal(normal, diagonal * (1 + shift))
            try:
                return cho_factor(normal.T, lower=True, check_finite=False)[0], True
            except LinAlgError:
                continue
        raise MethodFailed("max_entropy failed: its normal equations are singular")

    def _finish(self) -> Floats:
        """Return `p` if weak duality shows that no feasible distribution has more entropy."""
        count = self.variable_count
        p: Floats = np.where(self.primal[:count] > TARGET_ERROR, self.primal[:count], 0.0)
        p /= p.sum()
        bound = logsumexp(self.log_prior - self.matrix.T @ self.dual[count:])
        shortfall = bound - entr(p).sum() - p @ self.log_prior
        if not shortfall <= ENTROPY_TOLERANCE:
            raise MethodFailed(
                f"max_entropy could not certify the solution in {self.state['iteration']} "
                f"iterations: its entropy may be {shortfall:.1e} below the maximum"
            )
        self.state["iteration"][...] = 0
        return p
