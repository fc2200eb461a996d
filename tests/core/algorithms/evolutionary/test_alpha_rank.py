import numpy as np
import pytest
from scipy.special import softmax

from sbr_core import InvalidInput
from tests.reference import general_sum as reference
from tests.reference.general_sum import draw_payoffs, run_algorithm


@pytest.mark.parametrize("level_count", [None, 2])
@pytest.mark.parametrize("shape", [(2, 2), (1, 4), (7, 9), (3, 4, 5)])
def test_the_distribution_matches_a_transcription(shape, level_count):
    payoffs = draw_payoffs(shape, 0, level_count)
    run = run_algorithm(payoffs, "alpha_rank", alpha=0.7, population_size=10).runs[0]
    expected = reference.solve_stationary_distribution(
        reference.build_alpha_rank_chain(payoffs, 0.7, 10)
    )
    assert np.ravel(run.joint_distribution) == pytest.approx(expected, abs=1e-11)
    assert run.values == pytest.approx(payoffs.reshape(len(shape), -1) @ expected)


@pytest.mark.parametrize("alpha", [1, 100, 1e6])
def test_a_team_game_has_the_gibbs_distribution_even_if_rates_underflow(alpha):
    # Leaving the diagonal has a probability near exp(-49 alpha), but its cells differ little.
    table = np.diag(1 + np.arange(6) / (49 * alpha))
    run = run_algorithm([table, table], "alpha_rank", alpha=alpha).runs[0]
    np.testing.assert_allclose(
        run.joint_distribution, softmax(49 * alpha * table), rtol=1e-6, atol=1e-300
    )


@pytest.mark.parametrize("alpha", [0.1, 5, 10, 100])
@pytest.mark.parametrize("shape", [(9, 13), (4, 5, 6)])
def test_small_probabilities_of_a_larger_team_game_are_accurate(shape, alpha):
    table = draw_payoffs(shape, 0)[0]
    run = run_algorithm([table] * len(shape), "alpha_rank", alpha=alpha).runs[0]
    np.testing.assert_allclose(
        run.joint_distribution, softmax(49 * alpha * table), rtol=1e-9, atol=1e-300
    )


def test_a_best_response_cycle_shares_the_mass():
    cycle = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])
    run = run_algorithm([cycle, -cycle], "alpha_rank").runs[0]
    assert np.hstack(run.policies) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("size", "parameters", "message"),
    [
        (51, {}, "/name: .*at most 2,500 joint actions"),
        (2, {"alpha": 1e20}, "/alpha: .*must be at most"),
    ],
)
def test_unsolvable_input_is_refused(size, parameters, message):
    with pytest.raises(InvalidInput, match=message):
        run_algorithm(draw_payoffs((size, size), 0), "alpha_rank", **parameters)
