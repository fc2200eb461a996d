"""Follows the logit equilibria toward temperature 0, and finishes with Newton's method."""

import math

import numpy as np

from sbr_core.algorithms.nash.newton_finish import NewtonFinish
from sbr_core.algorithms.nash.search import Profile, Search, prefix_keys
from sbr_core.errors import MethodFailed
from sbr_core.games.markov import MarkovGame
from sbr_core.numerics import logit_path
from sbr_core.numerics.equilibrium_equations import EquilibriumEquations, Parameters
from sbr_core.schema.arrays import Floats

FIRST_FINISH_PRECISION, FINISH_PRECISION_FACTOR, MAX_PRECISION = 100.0, 3.0, 1e13
# A finish that moves a probability further may have found another branch's equilibrium.
MAX_FINISH_DISTANCE = 0.05
# Degenerate games, where Newton's method can fail, are certified on the path itself from here on.
MIN_CANDIDATE_PRECISION = 1e6
MAX_ATTEMPTS = 12
MAX_PRIOR_LOGIT = 0.1
POINTS_PER_ATTEMPT = 2000


class LogitSearch(Search):
    """The first attempt follows the principal branch; later ones add a random prior to the logits.

    Attempt k may take `POINTS_PER_ATTEMPT * 2**k` points, in case it is on a closed loop.
    """

    def __init__(self, game: MarkovGame) -> None:
        self.equations = EquilibriumEquations(game)
        self.path = logit_path.LogitPath(self.equations)
        self.finish = NewtonFinish(self.equations)
        self.attempt = np.zeros((), np.int64)
        self.finish_precision = np.full((), FIRST_FINISH_PRECISION)
        self.state = {
            "attempt": self.attempt,
            "finish_precision": self.finish_precision,
            **prefix_keys("path", self.path.state),
            **prefix_keys("finish", self.finish.state),
        }

    def advance(self) -> Profile | None:
        for _ in range(self.equations.iterations_per_step):
            profile = self._advance_finish() if self.finish.is_running else self._advance_path()
            if profile is not None:
                return profile
        return None

    def estimate_progress(self) -> float:
        return math.log1p(self.path.parameter) / math.log(MAX_PRECISION)

    def _advance_finish(self) -> Profile | None:
        profile = self.finish.advance()
        if profile is None:
            return None
        distance = np.abs(np.hstack(profile) - np.hstack(self.path.get_policies())).max()
        is_late = self.path.parameter >= MIN_CANDIDATE_PRECISION
        return profile if distance <= MAX_FINISH_DISTANCE or is_late else None

    def _advance_path(self) -> Profile | None:
        path = self.path
        status = path.advance(Parameters(is_logit=True), MAX_PRECISION)
        if status == logit_path.CORRECTING:
            return None
        if status != logit_path.ACCEPTED or path.point_count > POINTS_PER_ATTEMPT << self.attempt:
            self._start_next_attempt()
        elif path.parameter >= self.finish_precision:
            self.finish_precision[...] = FINISH_PRECISION_FACTOR * path.parameter
            self.finish.start(self._estimate_limit())
            if path.parameter >= MIN_CANDIDATE_PRECISION:
                return path.get_policies()
        return None

    def _estimate_limit(self) -> Floats:
        """Return the Nash point whose support is where probability exceeds disadvantage."""
        point, action_count = self.path.point / self.path.parameter, self.equations.action_count
        probabilities = np.exp(self.path.point[:, :action_count]) * self.equations.action_mask
        advantages = point[:, :action_count]
        np.copyto(advantages, probabilities, where=probabilities > -advantages)
        return point

    def _start_next_attempt(self) -> None:
        self.attempt += 1
        if self.attempt == MAX_ATTEMPTS:
            raise MethodFailed(f"none of {MAX_ATTEMPTS} paths reached an equilibrium")
        mask, generator = self.equations.action_mask, np.random.default_rng(int(self.attempt))
        self.path.prior[:, : mask.shape[1]] = MAX_PRIOR_LOGIT * generator.random(mask.shape) * mask
        self.path.reset()
        self.finish_precision[...] = FIRST_FINISH_PRECISION
