"""The values of rewards on a large sparse Markov chain, by iterative refinement.

Transition rows are treated as summing to exactly 1, so that a discount near 1 does not amplify
their rounding error.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import reverse_cuthill_mckee
lazy from scipy.sparse.linalg import LinearOperator, bicgstab, spilu, splu

from sbr_core.errors import MethodFailed
from sbr_core.schema.arrays import Floats

type Chain = sparse.csr_array[np.float64, tuple[int, int]]
"""`[state, next state]`, with no stored zeros."""

ROUNDING_TOLERANCE = 2.0**-47
ILU_DROP_TOLERANCE = 0.1
MAX_KRYLOV_ITERATIONS = 200
KRYLOV_TOLERANCE = 1e-8
MAX_REFINEMENTS_PER_SOLVER = 5
# A Krylov method needs many iterations on a long narrow chain, whose exact factors are sparse.
MIN_NARROW_CHAIN_STATES = 1000
MAX_NARROW_CHAIN_WIDTH = 30


def solve_chain_values(
    chain: Chain,
    discount: float,
    is_terminal: Any,
    rewards: Floats,
    check_cancellation: Callable[[], None] = lambda: None,
) -> Floats:
    """Return the `[state]` values of `rewards[state]`, which are 0 where `is_terminal[state]`.

    The LU factors of a well-connected chain are dense, so a Krylov method preconditioned by
    incomplete factors is tried first. Raises `MethodFailed` if refinement does not converge.
    `check_cancellation` is called between iterations, and may raise.
    """
    state_count = len(rewards)
    matrix = discount * chain
    sources = np.repeat(np.arange(state_count), np.diff(matrix.indptr))
    matrix.data[is_terminal[sources]] = 0
    stop_probabilities = np.where(is_terminal, 1.0, 1 - discount)
    rewards = np.where(is_terminal, 0.0, rewards)
    system = (sparse.eye_array(state_count) - matrix).tocsc()
    factors = _factorize(splu, system) if _is_narrow(system) else None
    if factors is None:
        incomplete = _factorize(spilu, system, drop_tol=ILU_DROP_TOLERANCE, permc_spec="NATURAL")
        preconditioner = LinearOperator(system.shape, incomplete.solve, dtype=np.float64)
    values, residual = np.zeros(state_count), rewards
    for refinement in range(2 * MAX_REFINEMENTS_PER_SOLVER):
        check_cancellation()
        scale = np.abs(residual).max() or 1.0
        if factors is None:
            with np.errstate(all="ignore"):
                step, status = bicgstab(
                    system,
                    residual / scale,
                    rtol=KRYLOV_TOLERANCE,
                    maxiter=MAX_KRYLOV_ITERATIONS,
                    M=preconditioner,
                    callback=lambda _: check_cancellation(),
                )
            if (
                not np.isfinite(step).all()
                or status > 0
                or refinement == MAX_REFINEMENTS_PER_SOLVER
            ):
                factors = _factorize(splu, system)
        step = scale * (step if factors is None else factors.solve(residual / scale))
        values += step
        values[is_terminal] = 0
        expected_change = np.bincount(
            sources, matrix.data * (values[matrix.indices] - values[sources])
        )
        residual = rewards - stop_probabilities * values + expected_change
        max_magnitude = np.abs(values).max()
        is_step_small = np.abs(step).max() <= KRYLOV_TOLERANCE * max_magnitude
        if is_step_small and np.abs(residual).max() <= ROUNDING_TOLERANCE * max_magnitude:
            return values
    raise MethodFailed(
        f"policy evaluation did not converge in {2 * MAX_REFINEMENTS_PER_SOLVER} refinements "
        f"(residual {np.abs(residual).max():.3g}, discount={discount}); reduce discount"
    )


def _factorize(factorize: Any, system: Any, **options: Any) -> Any:
    try:
        return factorize(system, diag_pivot_thresh=0, **options)
    except RuntimeError as error:
        raise MethodFailed(
            f"policy evaluation could not factorize its linear system ({str(error).strip()}); "
            "reduce discount"
        ) from None


def _is_narrow(system: Any) -> bool:
    """Return whether `system` is large, and has a small root-mean-square band once reordered."""
    if (state_count := system.shape[0]) < MIN_NARROW_CHAIN_STATES:
        return False
    pattern = (system + system.T).tocsr()
    ranks = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    widths = ranks - np.minimum.reduceat(ranks[pattern.indices], pattern.indptr[:-1])
    return bool(np.square(widths, dtype=float).sum() <= MAX_NARROW_CHAIN_WIDTH**2 * state_count)
