"""An experiment in the paper's terms: a zero-sum game with rewards in [-1, 1]."""

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from sbr_core.algorithms.sampled.smoothed import SmoothedLearner, ViSbr
from sbr_core.algorithms.stepsizes import Constant, Diminishing
from sbr_core.games.markov import CONSTANT_SUM_TOLERANCE, MarkovGame
from sbr_core.games.policies import read_profile
from sbr_core.metrics.mixing import NotComputableError
from sbr_core.theory.models import format_magnitude

# The bounds raise exp(this) to powers in the millions, which must stay within the range of Decimal.
MAX_EXPONENT = 10**9

_PAPER_PARAMETERS = {
    "name",
    "steps",
    "outer_steps",
    "inner_steps",
    "temperature",
    "stepsize",
    "curves",
}
_SEPARATELY_CHECKED_PARAMETERS = {"initial_policies", "fixed_opponent", "reward_noise"}
_EXTENSION_DESCRIPTIONS = {
    "normalize_q": "normalize_q moves the fixed point away from the Nash distribution",
    "exploration": "exploration mixes the uniform policy into each target",
    "initial_q": "q starts at initial_q, and the theorems start it at 0",
    "initial_estimates": "q or v starts at initial_estimates, and the theorems start them at 0",
    "restart_probability": "play restarts, and the theorem follows one unbroken trajectory",
}


class Stepsizes(NamedTuple):
    """Step k has the sizes `alpha / (k + offset)` and `beta / (k + offset)`, or constant ones."""

    alpha: Decimal
    beta: Decimal
    offset: Decimal | None

    @property
    def ratio(self) -> Decimal:
        return self.beta / self.alpha

    def compute_sizes(self, step: Decimal | int) -> tuple[Decimal, Decimal]:
        """Return `(alpha, beta)` at `step`."""
        divisor = 1 if self.offset is None else step + self.offset
        return self.alpha / divisor, self.beta / divisor


@dataclass(frozen=True)
class NormalizedProblem:
    scale: Decimal
    """Dividing the payoffs and the temperature by this changes no policy, and divides each gap."""
    reward_range: Decimal
    """In payoff units."""
    action_count: int
    state_count: int
    discount: Decimal
    temperature: Decimal
    """In the paper's units."""
    stepsizes: Stepsizes | None
    """None for a schedule that the paper does not analyse."""

    @property
    def log_action_count(self) -> Decimal:
        return Decimal(self.action_count).ln()

    @property
    def min_policy_entry(self) -> Decimal:
        """l_tau: a lower bound on every policy entry (Lemmas C.2 and D.1)."""
        exponent = 2 / ((1 - self.discount) * self.temperature)
        if exponent > MAX_EXPONENT:
            raise NotComputableError(
                f"the temperature is so low that l_tau is about "
                f"exp(-{format_magnitude(exponent)}); no float64 stepsizes meet the conditions"
            )
        return 1 / (1 + (self.action_count - 1) * exponent.exp())


def normalize_problem(game: MarkovGame, algorithm: SmoothedLearner) -> NormalizedProblem:
    """Return the parameters of `game` and the resolved `algorithm`, in the paper's units."""
    low, high = Decimal(game.rewards[0].min()), Decimal(game.rewards[0].max())
    shift = Decimal(_get_payoff_sum(game)) / 2
    noise = algorithm.reward_noise.read(game) if algorithm.reward_noise else []
    max_noise = max((np.abs(values).max() for values, _ in noise), default=0.0)
    scale = max(Decimal(1), max(high - shift, shift - low) + Decimal(max_noise))

    stepsizes = None
    if isinstance(schedule := algorithm.stepsize, Constant | Diminishing):
        offset = Decimal(schedule.offset) if isinstance(schedule, Diminishing) else None
        stepsizes = Stepsizes(Decimal(schedule.alpha), Decimal(schedule.beta), offset)
    fixed_opponent = algorithm.fixed_opponent
    return NormalizedProblem(
        scale=scale,
        reward_range=high - low,
        action_count=game.max_action_counts[2 - fixed_opponent.player]
        if fixed_opponent
        else max(game.max_action_counts),
        state_count=game.state_count,
        discount=Decimal(game.discount),
        temperature=Decimal(algorithm.compute_metric_temperature(game)) / scale,
        stepsizes=stepsizes,
    )


def list_departures(game: MarkovGame, algorithm: SmoothedLearner) -> list[str]:
    """Describe each difference between the paper's setting and `algorithm` on `game`."""
    departures = []
    if not isinstance(algorithm.stepsize, Constant | Diminishing):
        departures.append(
            "the stepsizes are self-scaling; give a constant or diminishing stepsize for bounds"
        )
    # A parameter that is not listed in this module is also a departure.
    for name, value in algorithm:
        if name not in _PAPER_PARAMETERS | _SEPARATELY_CHECKED_PARAMETERS and value not in (
            None,
            0,
            (0, 0),
            {},
        ):
            departures.append(
                _EXTENSION_DESCRIPTIONS.get(name, f"{name} is not in the paper's algorithm")
            )
    initial_policies = zip(read_profile(game, algorithm.initial_policies), range(2), strict=True)
    if not all(
        np.allclose(policy, game.get_uniform_policy(player)) for policy, player in initial_policies
    ):
        departures.append("the theorems start from uniform policies")
    if total := _get_payoff_sum(game):
        departures.append(
            f"the payoffs sum to {total:.6g}, not 0. The figures are for the game with "
            f"{total / 2:.6g} taken from every payoff, in which this run's q does not start at 0"
        )
    if isinstance(algorithm, ViSbr):
        if game.discount == 0:
            departures.append("Theorem 3.1 needs a discount above 0; Theorem 2.1 is about sbr")
    elif algorithm.fixed_opponent or algorithm.reward_noise:
        departures.append("the paper covers a fixed opponent and reward noise for vi_sbr only")
    return departures


def _get_payoff_sum(game: MarkovGame) -> float:
    total = game.require_constant_sum("the theory")
    return total if abs(total) > CONSTANT_SUM_TOLERANCE * np.abs(game.rewards).max() else 0.0
