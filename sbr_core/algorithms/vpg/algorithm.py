"""The parameters of variational policy gradient."""

import math
import sys
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidatorFunctionWrapHandler, field_validator

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.per_player import (
    PerPlayer,
    collapse_per_player,
    compute_payoff_units,
    expand_per_player,
)
from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.vpg.ascent import DEFAULT_ALPHA
from sbr_core.algorithms.vpg.bounds import compute_smoothness
from sbr_core.algorithms.vpg.process import LearnedModelProcess, VpgProcess
from sbr_core.algorithms.vpg.replay import Replay
from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.base import Game
from sbr_core.games.builder import MAX_VALUE
from sbr_core.games.markov import MarkovGame
from sbr_core.games.policies import Policy, require_no_zeros
from sbr_core.games.tables import MAX_PLAYERS
from sbr_core.schema.arrays import Floats
from sbr_core.schema.fields import Count, Positive, PositiveFraction

Profile = Annotated[list[Policy], Field(max_length=MAX_PLAYERS)]

# Default temperatures, as fractions of a player's payoff range. Learned models are noisy and lag,
# and their stepsize cannot adapt, so they need more smoothing.
RELATIVE_TEMPERATURE, LEARNED_MODEL_RELATIVE_TEMPERATURE = 0.01, 0.1
# At the default temperature, one step changes a logit by at most 2.
DEFAULT_TEMPERATURE_ALPHA = 0.02
DEFAULT_STEPS = 5000
# A small alpha needs many steps, so small games get a higher step limit.
MAX_SCALED_STEPS = 200_000
OPERATION_BUDGET = 200_000_000


class Vpg(Algorithm):
    """Variational policy gradient, for any number of players and any payoffs.

    Each player takes natural gradient steps on its entropy-regularized value, against a model of
    the others. In plain mode its fixed points are logit quantal response equilibria.
    """

    name: Literal["vpg"] = "vpg"
    steps: Count | None = None
    """The maximum step count: by default 5,000, and up to 200,000 on small games if `adaptive`."""
    temperature: PerPlayer | None = None
    """In payoff units. By default 1% of each player's payoff range; 10% with learned models."""
    mode: Literal["plain", "conditioned"] = "plain"
    """`conditioned` policies depend on the others' actions, and their limit is no equilibrium."""
    alpha: PositiveFraction | None = None
    """The weight of the soft best response in each update. By default 0.1, or 0.02 if there is
    no `temperature` either."""
    eta: Positive | Literal["1/L"] | None = None
    """The stepsize, `alpha * (1 - discount) / temperature`; `1/L` is the inverse smoothness."""
    adaptive: Annotated[bool, Field(strict=True)] | None = None
    """Whether to halve `alpha` on oscillation. By default, if neither `alpha` nor `eta` is set and
    the opponent model is exact."""
    joint_entropy: Annotated[bool, Field(strict=True)] = False
    """Whether a player's objective includes the entropy of the others' actions."""
    tolerance: Positive = 1e-12
    """A run has converged when a step changes no probability or log-probability by more."""
    initial_policies: Profile | None = None
    """One for each player, with no zeros. Uniform by default."""
    opponent_model: Literal["exact", "empirical", "variational"] = "exact"
    replay: Replay | None = None
    """For the empirical and variational models."""
    reward_learning_rate: Positive | None = None
    """For the variational model. By default 1."""
    prior: Profile | None = None
    """For the variational model: a policy for each player, with no zeros. Uniform by default."""

    observes = "the game"
    state_version = 2

    @field_validator("eta", mode="wrap")
    @classmethod
    def _validate_eta(cls, eta: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(eta)
        except ValueError:
            raise ValueError("should be a number above 0, or '1/L'") from None

    def resolve(self, game: Game) -> Self:
        markov = self.require_markov(game)
        for field in ("initial_policies", "prior"):
            with prefix_error_pointers(f"/{field}"):
                require_no_zeros(markov, getattr(self, field))
        is_adaptive = self._resolve_adaptive()
        temperature = self._resolve_temperature(markov)
        steps = self.steps or (choose_step_limit(markov) if is_adaptive else DEFAULT_STEPS)
        return self.model_copy(
            update={"steps": steps, "temperature": temperature, "adaptive": is_adaptive}
            | self._resolve_stepsizes(markov, temperature)
            | self._resolve_model_settings()
        )

    @property
    def budget(self) -> int:
        assert self.steps
        return self.steps

    @property
    def is_random(self) -> bool:
        return self.opponent_model != "exact"

    @property
    def may_end_early(self) -> bool:
        return not self.is_random

    def estimate_step_cost(self, game: Game) -> int:
        sample_count = self.replay.episodes * self.replay.episode_steps if self.replay else 0
        return game.player_count * (game.size + sample_count)

    def count_state_entries(self, game: Game) -> int:
        table = self.require_markov(game).rewards
        size = 2 * table.size * (self.mode == "conditioned")
        if self.replay:
            size += (
                self.replay.count_stored_episodes(self.budget) * self.replay.episode_steps
                + 2 * table.shape[1]
            )
        return size + table.size * (self.opponent_model == "variational")

    def start(self, setup: Setup) -> Process:
        return (LearnedModelProcess if self.is_random else VpgProcess)(self, setup)

    def _resolve_adaptive(self) -> bool:
        if self.adaptive is None:
            return self.alpha is None and self.eta is None and not self.is_random
        if self.adaptive and self.is_random:
            detail = f"must be false with the {self.opponent_model} opponent_model"
            raise InvalidInput("/adaptive", detail)
        return self.adaptive

    def _resolve_temperature(self, game: MarkovGame) -> float | list[float]:
        temperature = self.temperature
        if temperature is None:
            fraction = (
                LEARNED_MODEL_RELATIVE_TEMPERATURE if self.is_random else RELATIVE_TEMPERATURE
            )
            defaults = fraction * compute_payoff_units(game)
            # `eta` is in one payoff unit for all players.
            temperature = float(defaults.max()) if self.eta else collapse_per_player(defaults)
        check_temperatures(game, expand_per_player(temperature, game, "temperature"))
        return temperature

    def _resolve_stepsizes(
        self, game: MarkovGame, temperature: float | list[float]
    ) -> dict[str, Any]:
        is_low_temperature = self.temperature is None and not self.is_random
        alpha = self.alpha or (DEFAULT_TEMPERATURE_ALPHA if is_low_temperature else DEFAULT_ALPHA)
        if isinstance(temperature, list):
            if self.eta is not None:
                raise InvalidInput(
                    "/eta", "needs one temperature for all players; set alpha instead"
                )
            return {"alpha": alpha}
        max_eta = game.stop_probability / temperature
        if self.eta is None:
            eta = alpha * max_eta
            # A subnormal eta would not give this alpha back when it is resubmitted.
            return {"alpha": alpha, "eta": eta if eta >= sys.float_info.min else None}
        eta = 1 / compute_smoothness(game, temperature) if self.eta == "1/L" else self.eta
        alpha = eta / max_eta
        if self.alpha and not math.isclose(self.alpha, alpha):
            detail = f"{eta} implies alpha={alpha:.12g}, not {self.alpha}; give only one of the two"
            raise InvalidInput("/eta", detail)
        if not alpha or (alpha > 1 and not math.isclose(alpha, 1)):
            detail = (
                f"{eta} must be above 0 and at most (1 - discount) / temperature = {max_eta:.12g}"
            )
            raise InvalidInput("/eta", detail)
        return {"alpha": self.alpha or min(alpha, 1.0), "eta": eta}

    def _resolve_model_settings(self) -> dict[str, Any]:
        defaults: dict[str, Any] = {}
        if self.is_random:
            defaults["replay"] = Replay()
        if self.opponent_model == "variational":
            defaults |= {"reward_learning_rate": 1.0, "prior": None}
        for field in ("replay", "reward_learning_rate", "prior"):
            if field not in defaults and getattr(self, field) is not None:
                detail = f"is not used by the {self.opponent_model} opponent_model"
                raise InvalidInput(f"/{field}", detail)
        return {field: getattr(self, field) or default for field, default in defaults.items()}


def choose_step_limit(game: MarkovGame) -> int:
    """Return a default step limit that allows a small `alpha` to converge if `game` is small."""
    affordable_steps = OPERATION_BUDGET // (game.player_count * game.size) // 1000 * 1000
    return min(max(affordable_steps, DEFAULT_STEPS), MAX_SCALED_STEPS)


def check_temperatures(game: MarkovGame, temperatures: Floats) -> None:
    """Raise `InvalidInput` if `temperatures[player]` would make logits or soft values overflow."""
    max_values = np.abs(game.rewards).max(axis=1) / game.stop_probability
    maximum = game.stop_probability * MAX_VALUE
    for temperature, max_value in zip(temperatures.tolist(), max_values.tolist(), strict=True):
        minimum = max(max_value / MAX_VALUE, sys.float_info.min)
        if not minimum <= temperature <= maximum:
            detail = (
                f"{temperature} must be between {minimum:.3g} and {maximum:.3g} "
                "for these rewards and this discount"
            )
            raise InvalidInput("/temperature", detail)
