import math

import numpy as np
import pytest

from sbr_core.games.catalog.pricing_duopoly import PricingDuopoly


def test_defaults_give_the_papers_prices_and_profits():
    generator = PricingDuopoly()
    prices = np.array([generator.nash_price, generator.monopoly_price])
    assert prices == pytest.approx([1.4729, 1.92498], abs=5e-5)
    assert generator.compute_profit(prices, prices) == pytest.approx([0.2229, 0.3375], abs=5e-5)


def test_a_cell_pays_logit_profits_and_leads_to_its_pair_of_prices():
    game = PricingDuopoly().build()
    prices = [float(game.action_labels[0][action]) for action in (3, 11)]
    weights = [math.exp((2 - price) / 0.25) for price in prices]
    profits = [(p - 1) * w / (sum(weights) + 1) for p, w in zip(prices, weights, strict=True)]
    cell = game.cell_start[77] + 3 * 15 + 11
    assert game.rewards[:, cell] == pytest.approx(profits, abs=1e-5)
    assert game.state_labels[game.successors[cell]] == f"{prices[0]} v {prices[1]}"
    assert (game.state_count, game.discount, len(game.successors)) == (225, 0.95, 225**2)
    assert float(game.action_labels[0][0]) == pytest.approx(1.4729 - 0.04521, abs=1e-4)


@pytest.mark.parametrize(
    "params", [{"differentiation": 0.01}, {"quality": -3.0}, {"cost": 0.0, "outside_quality": 1.0}]
)
def test_reference_prices_are_local_maxima(params):
    generator, offsets = PricingDuopoly(**params), np.array([0, -1e-4, 1e-4])
    nash_price, monopoly_prices = generator.nash_price, generator.monopoly_price + offsets
    assert generator.compute_profit(nash_price + offsets, nash_price).argmax() == 0
    assert generator.compute_profit(monopoly_prices, monopoly_prices).argmax() == 0
