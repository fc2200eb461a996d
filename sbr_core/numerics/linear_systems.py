"""Dense and sparse linear solves that raise `LinAlgError` if the matrix is singular."""

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse
lazy from scipy.linalg import lapack
lazy from scipy.sparse.linalg import gmres, splu

from sbr_core.compiler.decorators import kernel
from sbr_core.schema.arrays import Floats

MAX_KRYLOV_ITERATIONS = 80
KRYLOV_TOLERANCE = 1e-9


def solve_dense_system(matrix: Floats, right_sides: Floats) -> tuple[Floats, float]:
    """Return the solution for `right_sides`, and the sign of the determinant of `matrix`."""
    factors, pivots, solution, status = lapack.dgesv(matrix, right_sides)
    if status:
        raise np.linalg.LinAlgError("singular matrix")
    return solution, _get_determinant_sign(factors, pivots)


def solve_sparse_system(matrix: sparse.csr_array, right_sides: Floats) -> Floats:
    """Use GMRES where play mixes quickly. Where it does not, the LU factors tend to be sparse."""
    if not (np.isfinite(matrix.data).all() and np.isfinite(right_sides).all()):
        raise np.linalg.LinAlgError("non-finite system")
    solutions = []
    for side in right_sides.T:
        solution, status = gmres(
            matrix, side, rtol=KRYLOV_TOLERANCE, restart=MAX_KRYLOV_ITERATIONS, maxiter=1
        )
        if status:
            try:
                return splu(matrix.tocsc()).solve(right_sides)
            except RuntimeError as error:
                raise np.linalg.LinAlgError(str(error)) from None
        solutions.append(solution)
    return np.stack(solutions, axis=1)


@kernel(allocates=False)
def _get_determinant_sign(factors: Floats, pivots: NDArray[np.int32]) -> float:
    sign = 1.0
    for row in range(len(pivots)):
        if (factors[row, row] < 0) != (pivots[row] != row):
            sign = -sign
    return sign
