"""Default parameters give the same policies in any payoff unit."""

import numpy as np
import pytest

from tests.reference.experiments import run_flow_equilibrium
from tests.reference.general_sum import draw_payoffs, run_algorithm
from tests.reference.variational import build_one_move_graph


@pytest.mark.parametrize("units", [(0.01, 1e6), (1e-300, 1e299)])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("vpg", {}),
        ("vpg", {"mode": "conditioned"}),
        ("vpg", {"opponent_model": "empirical", "steps": 50}),
        ("magnetic_mirror_descent", {}),
        ("replicator", {"steps": 100}),
        ("alpha_rank", {}),
        ("correlated", {"objective": "max_entropy"}),
    ],
)
def test_each_player_may_have_its_own_unit(name, parameters, units):
    payoffs = draw_payoffs((3, 4), 2)
    expected, actual = (
        run_algorithm(table, name, **parameters).runs[0].policies
        for table in (payoffs, (payoffs + 5) * np.reshape(units, (2, 1, 1)))
    )
    assert np.hstack(actual) == pytest.approx(np.hstack(expected), abs=1e-9)


@pytest.mark.parametrize("unit", [1e-300, 0.01, 1e299])
@pytest.mark.parametrize("name", ["dsbr", "omwu"])
def test_constant_sum_dynamics(name, unit):
    table = draw_payoffs((3, 4), 2)[0]
    expected, actual = (
        run_algorithm([scaled, -scaled], name).runs[0] for scaled in (table, unit * table)
    )
    assert np.hstack(actual.policies) == pytest.approx(np.hstack(expected.policies), abs=1e-9)
    assert actual.metrics["nash_gap"] < 0.01 * unit
    assert getattr(actual, "smoothed", False) is (name == "dsbr")


def test_flow_equilibrium_depends_only_on_ratios_of_rewards():
    log_rewards = draw_payoffs((3, 4), 2)
    expected, actual = (
        run_flow_equilibrium(build_one_move_graph(table)).runs[0]
        for table in (log_rewards, log_rewards + np.log([[[0.01]], [[1e6]]]))
    )
    assert actual.smoothed is True
    assert actual.gains == pytest.approx(expected.gains, abs=1e-9)
