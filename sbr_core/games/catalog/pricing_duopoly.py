"""Repeated price competition, from Calvano, Calzolari, Denicolò and Pastorello (2020)."""

from typing import Annotated

import numpy as np
from pydantic import Field
lazy from scipy.optimize import brentq
lazy from scipy.special import expit, softmax, wrightomega

from sbr_core.games.catalog.generator import StochasticGameGenerator
from sbr_core.games.episodes import Discount
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Floats
from sbr_core.schema.fields import INTEGRAL

Money = Annotated[float, Field(strict=True, ge=-1e6, le=1e6)]


class PricingDuopoly(StochasticGameGenerator):
    """Two firms repeatedly set prices under logit demand, and each earns its profit. The state is
    the last pair of prices. The defaults are those of Calvano, Calzolari, Denicolò and Pastorello
    (2020), in which independent Q-learners learn to collude.
    """

    name = "pricing_duopoly"

    prices: Annotated[int, Field(strict=True, ge=2, le=1000), INTEGRAL] = 15
    """The number of evenly spaced prices."""
    cost: Money = 1.0
    """The cost of one unit."""
    quality: Money = 2.0
    """The quality index of both products."""
    outside_quality: Money = 0.0
    """The quality index of the outside good, whose price is 0."""
    differentiation: Annotated[float, Field(strict=True, ge=1e-6, le=1e6)] = 0.25
    """The scale of the logit demand. Near 0, the products are perfect substitutes."""
    price_margin: Annotated[float, Field(strict=True, ge=0, le=100)] = 0.1
    """The prices span the one-shot Nash price to the monopoly price, extended at each end by this
    fraction of their difference."""
    discount: Discount = 0.95
    """By default 1 if `horizon` is set."""

    @property
    def size(self) -> int:
        return 3 * self.prices**4

    @property
    def nash_price(self) -> float:
        """The symmetric equilibrium price of one round, with continuous prices."""

        # The markup, in units of `differentiation`, is 1 / (1 - demand), and demand is below 1/2.
        def compute_residual(markup: float) -> float:
            return float(markup * (1 - expit(self._log_demand_at_cost - markup) / 2) - 1)

        return self.cost + self.differentiation * float(brentq(compute_residual, 1, 2, xtol=1e-15))

    @property
    def monopoly_price(self) -> float:
        """The common price that maximizes the sum of both profits."""
        markup = 1 + float(wrightomega(self._log_demand_at_cost - 1))
        return self.cost + self.differentiation * markup

    def compute_profit(self, price: Floats | float, rival_price: Floats | float) -> Floats:
        """Return the profit of a firm that sets `price` against `rival_price`, elementwise."""
        utilities = np.broadcast_arrays(
            self.quality - price, self.quality - rival_price, self.outside_quality
        )
        demand = softmax(np.stack(utilities) / self.differentiation, axis=0)[0]
        return np.asarray((price - self.cost) * demand)

    def build(self) -> MarkovGame:
        low, high = self.nash_price, self.monopoly_price
        margin = self.price_margin * (high - low)
        prices = np.linspace(low - margin, high + margin, self.prices)
        profits = self.compute_profit(prices[:, None], prices)
        labels, state_count = [f"{price:.6g}" for price in prices], self.prices**2
        return MarkovGame(
            action_counts=np.full((state_count, 2), self.prices),
            rewards=np.tile([profits.ravel(), profits.T.ravel()], state_count),
            discount=self.effective_discount,
            initial=np.full(state_count, 1 / state_count),
            successor_start=np.arange(state_count**2 + 1),
            successors=np.tile(np.arange(state_count), state_count),
            probabilities=np.ones(state_count**2),
            action_labels=[labels, labels],
            state_labels=[f"{first} v {second}" for first in labels for second in labels],
        )

    @property
    def _log_demand_at_cost(self) -> float:
        """The log odds that a consumer buys from either firm, if both price at `cost`."""
        surplus = self.quality - self.cost - self.outside_quality
        return surplus / self.differentiation + float(np.log(2))
