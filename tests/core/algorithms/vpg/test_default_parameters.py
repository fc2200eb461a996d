import numpy as np
import pytest

from sbr_core import InvalidInput
from tests.reference.experiments import (
    build_catalog_spec,
    plan_experiment,
    run_vpg,
    run_with_restarts,
)
from tests.reference.general_sum import build_spec, draw_payoffs, run_algorithm

CYCLING = build_spec([[[0, 50], [30, 20]], [[10, -40], [-10, 20]]])


@pytest.mark.parametrize("unit", [0.01, 1, 1e6])
def test_the_prisoners_dilemma_ends_in_defection(unit):
    table = unit * np.array([[3, 0], [5, 1]])
    result = run_algorithm([table, table.T], "vpg")
    assert result.algorithm.temperature == pytest.approx(0.05 * unit)
    assert np.hstack(result.runs[0].policies) == pytest.approx([0, 1, 0, 1], abs=1e-8)
    assert result.runs[0].converged is result.runs[0].smoothed is True


def test_most_random_games_end_under_a_tenth_of_the_uniform_gap():
    results = [run_algorithm(draw_payoffs((5, 5), seed), "vpg") for seed in range(20)]
    gaps = np.array([result.trajectory.metrics["nash_gap"].mean[[0, -1]] for result in results])
    assert np.mean(gaps[:, 1] < gaps[:, 0] / 10) >= 0.8


def test_alpha_adapts_to_oscillation_unless_it_is_given():
    adaptive = run_vpg(CYCLING, temperature=1).runs[0]
    assert adaptive.converged
    assert adaptive.final_alpha < 0.01
    assert not run_vpg(CYCLING, temperature=1, alpha=0.1).runs[0].converged
    small_steps = run_vpg(CYCLING, temperature=1, alpha=0.001, steps=100_000).runs[0]
    np.testing.assert_allclose(adaptive.policies, small_steps.policies, atol=1e-9)


def test_an_adaptive_run_repeats_from_its_echo_and_resumes():
    result = run_vpg(CYCLING, steps=450)
    assert result.algorithm.temperature == pytest.approx([0.5, 0.6])
    assert result.runs[0].final_alpha < result.algorithm.alpha
    resumed = run_with_restarts(
        plan_experiment(CYCLING, result.algorithm.model_dump(mode="json")), range(1)
    )
    assert resumed.steps == result.steps
    assert np.array_equal(np.ravel(resumed.policies), np.ravel(result.runs[0].policies))


@pytest.mark.parametrize(
    "game",
    [build_catalog_spec("garnet", states=3, horizon=5), build_catalog_spec("alesia", discount=1)],
)
def test_episodic_games(game):
    result = run_vpg(game)
    run = result.runs[0]
    assert run.metrics["nash_gap"] < result.trajectory.metrics["nash_gap"].mean[0] / 10
    learned = run_vpg(game, opponent_model="variational", steps=20).runs[0].metrics
    assert learned["value_error"] <= learned["value_error_bound"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"temperature": [1, 2, 3]}, "/temperature: .*each of 2 players, not 3"),
        ({"temperature": [1, 0]}, "/temperature: .*above 0"),
        ({"temperature": [1, 2], "eta": 0.01}, "/eta: .*one temperature"),
        ({"adaptive": True, "opponent_model": "empirical"}, "/adaptive: must be false"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InvalidInput, match=message):
        run_vpg(CYCLING, **settings)
