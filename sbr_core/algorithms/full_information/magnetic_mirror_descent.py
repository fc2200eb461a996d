"""Magnetic mirror descent (Sokota et al., 2023), with the uniform policy as its magnet."""

from typing import Literal, Self

import numpy as np

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.per_player import (
    PerPlayer,
    collapse_per_player,
    compute_payoff_units,
    expand_per_player,
)
from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.vpg.algorithm import Vpg, check_temperatures, choose_step_limit
from sbr_core.algorithms.vpg.one_move import OneMoveProcess
from sbr_core.algorithms.vpg.process import VpgProcess
from sbr_core.games.base import Game
from sbr_core.schema.fields import Count

RELATIVE_TEMPERATURE = 0.02
MIN_ETA, MAX_ETA = 1e-307, 1e307


class MagneticMirrorDescent(Algorithm):
    """Multiplicative weights that are pulled toward the uniform policy, for any payoffs.

    In a constant-sum matrix game, its last iterate converges to the quantal response equilibrium.
    """

    name: Literal["magnetic_mirror_descent"] = "magnetic_mirror_descent"
    steps: Count | None = None
    """The maximum step count: by default from 5,000 on large games to 200,000 on small ones."""
    temperature: PerPlayer | None = None
    """The weight of the magnet, in payoff units. By default 2% of each player's payoff range."""
    eta: PerPlayer | None = None
    """The stepsize, per payoff unit. By default `temperature / (half the payoff range)^2`."""

    observes = "the game"

    def resolve(self, game: Game) -> Self:
        markov = self.require_markov(game)
        units = compute_payoff_units(markov)
        default_temperature = collapse_per_player(RELATIVE_TEMPERATURE * units)
        temperature = default_temperature if self.temperature is None else self.temperature
        temperatures = expand_per_player(temperature, markov, "temperature")
        check_temperatures(markov, temperatures)
        with np.errstate(over="ignore"):
            stable_etas = np.clip(4 * (temperatures / units) / units, MIN_ETA, MAX_ETA)
        eta = collapse_per_player(stable_etas) if self.eta is None else self.eta
        expand_per_player(eta, markov, "eta")
        steps = self.steps or choose_step_limit(markov)
        return self.model_copy(update={"steps": steps, "temperature": temperature, "eta": eta})

    @property
    def budget(self) -> int:
        assert self.steps
        return self.steps

    @property
    def may_end_early(self) -> bool:
        return True

    def estimate_step_cost(self, game: Game) -> int:
        return game.player_count * game.size

    def start(self, setup: Setup) -> Process:
        # The update is vpg's, with alpha = eta * temperature / (1 + eta * temperature).
        temperatures = expand_per_player(self.temperature, setup.game, "temperature")
        alphas = temperatures / (temperatures + 1 / expand_per_player(self.eta, setup.game, "eta"))
        process_class = OneMoveProcess if setup.game.is_matrix else VpgProcess
        return process_class(Vpg(temperature=self.temperature, alpha=1.0), setup, alphas)
