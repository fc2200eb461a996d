"""The mixing time of the Markov chain that a policy profile induces: the paper's equation (11)."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sbr_core.games.chain_solver import Chain
from sbr_core.games.chains import build_induced_chain
from sbr_core.games.markov import MarkovGame
from sbr_core.numerics.cancellation import check_cancellation
from sbr_core.numerics.ergodicity import analyze_structure
from sbr_core.schema.arrays import Floats
from sbr_core.schema.base import OutputModel

MAX_STATES = 2000
# Above 2**32 steps, rounding in the transition probabilities dominates the result.
MAX_SQUARINGS = 32
# The multiplication limit of one search: a few seconds, and at most 300 MB of matrix powers.
MAX_MULTIPLICATIONS = 8e10


class MixingTime(OutputModel):
    accuracy: float
    """The total variation distance to the stationary distribution, from the worst start."""
    steps: int | None
    """The minimum step count that reaches `accuracy`."""
    reason: str | None = None
    """Why `steps` is null: the chain does not mix, or the computation exceeds its limit."""


class NotComputableError(Exception):
    """A quantity does not exist, or exceeds a computation limit. The message says which."""


def compute_mixing_time(game: MarkovGame, policies: list[Floats], accuracy: float) -> MixingTime:
    """Return the steps until `game` is within `accuracy` of its stationary distribution.

    `policies` holds one padded `[state, action]` array per player.
    """
    return MarkovChainAnalysis(build_induced_chain(game, policies)).compute_mixing_time(accuracy)


class MarkovChainAnalysis:
    """The limiting behavior of `chain`. Members that need it dense raise `NotComputableError`.

    They do so if the chain does not mix, or has more than `MAX_STATES` states.
    """

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.structure = analyze_structure(chain)
        self._mixing_times: dict[float, MixingTime] = {}

    def compute_mixing_time(self, accuracy: float) -> MixingTime:
        """Return the cached mixing time to the total variation distance `accuracy`."""
        if accuracy not in self._mixing_times:
            self._mixing_times[accuracy] = self._search_mixing_time(accuracy)
        return self._mixing_times[accuracy]

    def _search_mixing_time(self, accuracy: float) -> MixingTime:
        def has_mixed(deviation: Floats) -> bool:
            return bool(np.abs(deviation).sum(axis=1).max() / 2 <= accuracy)

        try:
            if 1 - self.stationary.min() <= accuracy:
                return MixingTime(accuracy=accuracy, steps=0)
            # (P - 1 mu)^k = P^k - 1 mu, and the left side keeps its precision as it decays.
            steps = _find_first_power(self._dense - self.stationary, np.matmul, has_mixed)
        except NotComputableError as error:
            return MixingTime(accuracy=accuracy, steps=None, reason=str(error))
        return MixingTime(accuracy=accuracy, steps=steps)

    def count_connecting_steps(self) -> int:
        """Return the paper's r_b: the minimum k for which every entry of P^k is positive."""
        edges = (self._dense > 0).astype(np.float32)
        if len(edges) == 1:
            return 0
        return _find_first_power(edges, lambda left, right: np.sign(left @ right), np.all)

    def compute_doeblin_constant(self, steps: int) -> float:
        """Return Doeblin's constant: the sum of the column minima of P to the power `steps`."""
        return float(np.linalg.matrix_power(self._dense, steps).min(axis=0).sum())

    @property
    def search_limit(self) -> int:
        """The largest mixing time that the search can find."""
        return 1 << _compute_max_squarings(len(self._dense))

    @cached_property
    def stationary(self) -> Floats:
        recurrent = self.structure.recurrent
        distribution = np.zeros(self.chain.shape[0])
        distribution[recurrent] = _compute_stationary(self._dense[np.ix_(recurrent, recurrent)])
        return distribution

    @cached_property
    def _dense(self) -> Floats:
        if self.structure.mixing_violation:
            raise NotComputableError(self.structure.mixing_violation)
        if (state_count := self.chain.shape[0]) > MAX_STATES:
            raise NotComputableError(
                f"the chain mixes, but it has {state_count:,} states, "
                f"and its powers are computed for at most {MAX_STATES:,}"
            )
        return self.chain.toarray()


def _compute_stationary(table: Floats) -> Floats:
    """Return the stationary distribution of the irreducible `table`, which is overwritten.

    State reduction (Grassmann, Taksar and Heyman) never subtracts, so even the smallest probability
    has a small relative error.
    """
    state_count = len(table)
    outflow = np.ones(state_count)
    for pivot in range(state_count - 1, 0, -1):
        check_cancellation()
        removed = slice(pivot + 1, None)
        table[pivot, :pivot] += table[pivot, removed] @ table[removed, :pivot]
        table[:pivot, pivot] += table[:pivot, removed] @ table[removed, pivot]
        outflow[pivot] = table[pivot, :pivot].sum()
        if outflow[pivot] == 0:
            raise NotComputableError("the chain's probabilities span too many orders of magnitude")
        table[pivot, :pivot] /= outflow[pivot]
    distribution = np.ones(state_count)
    for state in range(1, state_count):
        inflow = distribution[:state] @ table[:state, state]
        distribution[:state] *= outflow[state] / (inflow + outflow[state])
        distribution[state] = inflow / (inflow + outflow[state])
    return distribution


def _compute_max_squarings(state_count: int) -> int:
    return min(MAX_SQUARINGS, int(MAX_MULTIPLICATIONS / (2 * state_count**3)))


def _find_first_power(
    matrix: NDArray[Any], multiply: Callable[[Any, Any], Any], predicate: Callable[[Any], Any]
) -> int:
    """Return the minimum k >= 1 such that `predicate` holds for the k-th power of `matrix`.

    `predicate` must then hold for all higher powers. `multiply` is the matrix product.
    """
    max_squarings = _compute_max_squarings(len(matrix))
    squares = [matrix]
    while not predicate(squares[-1]):
        if len(squares) > max_squarings:
            raise NotComputableError(
                f"the chain mixes, but needs more than {2**max_squarings:,} steps, "
                f"where the search stops for {len(matrix):,} states"
            )
        check_cancellation()
        squares.append(multiply(squares[-1], squares[-1]))
    if len(squares) == 1:
        return 1
    lower_bound, power = 2 ** (len(squares) - 2), squares[-2]
    for exponent in reversed(range(len(squares) - 2)):
        check_cancellation()
        if not predicate(candidate := multiply(power, squares[exponent])):
            lower_bound, power = lower_bound + 2**exponent, candidate
    return int(lower_bound + 1)
