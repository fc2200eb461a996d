"""Optional curves for learners with a temperature: the quantities in the paper's analysis."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from sbr_core.algorithms.exact.minimax import Minimax
from sbr_core.algorithms.exact.qre import Qre
from sbr_core.algorithms.exact.shapley import run_solver
from sbr_core.errors import InvalidInput
from sbr_core.games.markov import MarkovGame
from sbr_core.metrics.regularized import compute_action_payoffs, compute_regularized_nash_gap
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.schema.arrays import Floats

type Curve = Literal[
    "regularized_nash_gap",
    "distance_to_nash_distribution",
    "min_policy_entry",
    "lyapunov_v",
    "lyapunov_sum",
    "lyapunov_pi",
    "lyapunov_q",
]

_GENERAL_SUM_CURVES = {"regularized_nash_gap", "min_policy_entry"}
_REQUIRED_ESTIMATES = {"lyapunov_v": "v", "lyapunov_sum": "v", "lyapunov_q": "q"}
_ALGORITHMS_BY_ESTIMATE = {"v": "vi_sbr", "q": "sbr and vi_sbr"}


def check_curves(
    game: MarkovGame,
    curves: Sequence[Curve],
    estimates: Collection[str],
    has_two_learners: bool = True,
) -> None:
    """Raise `InvalidInput` if one of `curves` does not apply to `game` or to the learner.

    `estimates` names the learner's estimates. `has_two_learners` is False with a fixed opponent.
    """
    for index, curve in enumerate(curves):
        pointer, required = f"/curves/{index}", _REQUIRED_ESTIMATES.get(curve)
        if required and required not in estimates:
            detail = f"{curve} needs the {required} estimate of {_ALGORITHMS_BY_ESTIMATE[required]}"
            raise InvalidInput(pointer, detail)
        if curve == "regularized_nash_gap" and game.player_count != 2:
            raise InvalidInput(pointer, f"{curve} needs 2 players, not {game.player_count}")
        if curve not in _GENERAL_SUM_CURVES and game.payoff_sum is None:
            raise InvalidInput(pointer, f"{curve} needs a two-player constant-sum game")
        if curve.startswith("lyapunov") and not has_two_learners:
            detail = f"{curve} needs two learners; with fixed_opponent, use best_response_gap"
            raise InvalidInput(pointer, detail)
        if curve == "regularized_nash_gap" and not game.is_matrix:
            detail = f"{curve} needs a matrix game; use lyapunov_pi, its maximum over the states"
            raise InvalidInput(pointer, detail)


class CurveEvaluator:
    """Computes curve `name` by `compute_<name>`. Exact solutions are cached on first use."""

    def __init__(self, game: MarkovGame, temperature: float, curves: Sequence[Curve]) -> None:
        self.game = game
        self.temperature = temperature
        self.curves = curves

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        """Return the `[batch]` values of each requested curve for `snapshot`."""
        return {curve: getattr(self, f"compute_{curve}")(snapshot) for curve in self.curves}

    def compute_final_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        """Return the metrics of `snapshot` that a result includes even if no curve is requested."""
        if not self.game.is_matrix or self.game.player_count != 2:
            return {}
        return {"regularized_nash_gap": self.compute_regularized_nash_gap(snapshot)}

    def compute_regularized_nash_gap(self, snapshot: Snapshot) -> Floats:
        return compute_regularized_nash_gap(self.game, snapshot, self.temperature)

    compute_lyapunov_pi = compute_regularized_nash_gap

    def compute_distance_to_nash_distribution(self, snapshot: Snapshot) -> Floats:
        """Return the Euclidean distance over both policies, maximized over the states."""
        squares = _compute_squared_distance(snapshot.policies, self._nash_distribution)
        return np.sqrt(_reduce_max(squares))

    def compute_min_policy_entry(self, snapshot: Snapshot) -> Floats:
        entries = [
            policy[:, self.game.get_action_mask(i)] for i, policy in enumerate(snapshot.policies)
        ]
        return -_reduce_max(-np.hstack(entries))

    def compute_lyapunov_v(self, snapshot: Snapshot) -> Floats:
        (first, second), minimax_values = snapshot.estimates["v"], self._minimax_values
        return _reduce_max(np.abs(first - minimax_values[0])) + _reduce_max(
            np.abs(second - minimax_values[1])
        )

    def compute_lyapunov_sum(self, snapshot: Snapshot) -> Floats:
        first, second = snapshot.estimates["v"]
        return _reduce_max(np.abs(first + second - self.game.value_sums))

    def compute_lyapunov_q(self, snapshot: Snapshot) -> Floats:
        q = [
            player_q * self.game.get_action_mask(player)
            for player, player_q in enumerate(snapshot.estimates["q"])
        ]
        with np.errstate(over="ignore"):
            total: Floats = _compute_squared_distance(
                q, compute_action_payoffs(self.game, snapshot)
            ).sum(axis=1)
        return total

    @cached_property
    def _nash_distribution(self) -> list[Floats]:
        return run_solver(Qre(temperature=self.temperature), self.game).take_snapshot().policies

    @cached_property
    def _minimax_values(self) -> list[Floats]:
        process = run_solver(Minimax(), self.game)
        return process.compute_values(process.take_snapshot())


def _compute_squared_distance(left: list[Floats], right: list[Floats]) -> Floats:
    """Return the `[batch, state]` squared distance, summed over both players' actions."""
    first, second = (((a - b) ** 2).sum(axis=2) for a, b in zip(left, right, strict=True))
    total: Floats = first + second
    return total


def _reduce_max(by_state: Floats) -> Floats:
    maxima: Floats = by_state.max(axis=1)
    return maxima
