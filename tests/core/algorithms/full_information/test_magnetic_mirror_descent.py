import numpy as np
import pytest

import sbr_core
from tests.reference.experiments import build_catalog_spec
from tests.reference.general_sum import draw_payoffs, run_algorithm, take_magnetic_step

NAME = "magnetic_mirror_descent"


@pytest.mark.parametrize("shape", [(2, 2), (9, 6), (37, 18), (3, 1, 5), (2, 17, 3)])
def test_steps_match_a_transcription(shape):
    payoffs, policies = draw_payoffs(shape, 0), [np.full(count, 1 / count) for count in shape]
    run = run_algorithm(payoffs, NAME, steps=30, temperature=0.2, eta=0.7).runs[0]
    for _ in range(30):
        policies = take_magnetic_step(payoffs, policies, 0.2, 0.7)
    assert np.hstack(run.policies) == pytest.approx(np.hstack(policies), abs=1e-12)


@pytest.mark.parametrize(
    ("game", "solver"),
    [
        (build_catalog_spec("skewed_pennies"), "qre"),
        (build_catalog_spec("random_matrix"), "qre"),
        # The values of qre omit the entropy of later states.
        (build_catalog_spec("garnet", states=3), "vpg"),
        (build_catalog_spec("garnet", states=3, horizon=4), "vpg"),
    ],
)
def test_the_defaults_converge_to_the_logit_equilibrium(game, solver):
    result = sbr_core.run({"game": game, "algorithm": {"name": NAME}})
    assert result.runs[0].converged is result.runs[0].smoothed is True
    algorithm = {"name": solver, "temperature": result.algorithm.temperature}
    expected = sbr_core.run({"game": game, "algorithm": algorithm}).runs[0].policies
    for policy, expected_policy in zip(result.runs[0].policies, expected, strict=True):
        assert policy == pytest.approx(expected_policy, abs=1e-8)


@pytest.mark.parametrize("shape", [(2, 3), (9, 6), (3, 2, 5)])
def test_estimates_and_stopping_step_match_vpg(shape):
    payoffs = draw_payoffs(shape, 1)
    result = run_algorithm(payoffs, NAME, temperature=0.25, eta=1.0)
    expected_result = run_algorithm(payoffs, "vpg", temperature=0.25, alpha=0.2)
    actual, expected = result.runs[0], expected_result.runs[0]
    assert actual.converged
    assert result.steps == expected_result.steps
    for name in "q", "v":
        assert np.hstack(actual.estimates[name]) == pytest.approx(
            np.hstack(expected.estimates[name]), abs=1e-12
        )
