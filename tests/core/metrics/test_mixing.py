import math

import numpy as np
import pytest
from scipy.sparse import csr_array

from sbr_core.games.chains import build_induced_chain
from sbr_core.games.markov import MarkovGame
from sbr_core.metrics.mixing import MAX_STATES, MarkovChainAnalysis, compute_mixing_time


def build_game(action_counts, transitions):
    transitions = csr_array(transitions)
    return MarkovGame(
        action_counts=np.array(action_counts),
        rewards=np.zeros((len(action_counts[0]), transitions.shape[0])),
        discount=0.9,
        initial=np.full(len(action_counts), 1 / len(action_counts)),
        successor_start=transitions.indptr.astype(np.int64),
        successors=transitions.indices.astype(np.int64),
        probabilities=transitions.data.astype(float),
    )


def analyze_chain(table):
    return MarkovChainAnalysis(csr_array(np.array(table, float)))


def compute_two_state_mixing_time(stay, accuracy):
    game = build_game([[2, 1], [2, 1]], [[1, 0], [0, 1], [0, 1], [1, 0]])
    return compute_mixing_time(game, [np.array([[stay, 1 - stay]] * 2), np.ones((2, 1))], accuracy)


def test_the_chain_weights_joint_actions_of_three_unequal_players():
    rng = np.random.default_rng(0)
    counts = [[2, 3, 1], [1, 2, 4], [3, 1, 2]]
    transitions = rng.dirichlet(np.ones(3), 20)
    game = build_game(counts, transitions)
    policies = [
        rng.random((3, game.max_action_counts[i])) * game.get_action_mask(i) for i in range(3)
    ]
    policies = [policy / policy.sum(axis=1, keepdims=True) for policy in policies]
    expected, rows = np.zeros((3, 3)), iter(transitions)
    for state in range(3):
        for actions in np.ndindex(*counts[state]):
            probability = math.prod(policies[i][state, action] for i, action in enumerate(actions))
            expected[state] += probability * next(rows)
    np.testing.assert_allclose(build_induced_chain(game, policies).toarray(), expected, atol=1e-15)


@pytest.mark.parametrize(("stay", "steps"), [(0.6, 3), (0.9, 18), (0.99, 194)])
def test_mixing_times_match_appendix_e(stay, steps):
    assert compute_two_state_mixing_time(stay, 0.01).steps == steps


@pytest.mark.parametrize(("stay", "accuracy"), [(1 - 2**-20, 0.01), (0.9, 1e-200)])
def test_slow_chains_and_fine_accuracies_match_the_closed_form(stay, accuracy):
    expected = math.ceil(math.log(2 * accuracy) / math.log(2 * stay - 1))
    assert compute_two_state_mixing_time(stay, accuracy).steps == expected


@pytest.mark.parametrize("seed", range(20))
def test_random_chains_match_stepping_one_power_at_a_time(seed):
    rng = np.random.default_rng(seed)
    table = rng.random((8, 8)) * (rng.random((8, 8)) < 0.15) + np.roll(np.eye(8), 1, axis=1)
    table[0, 0] += 1
    table /= table.sum(axis=1, keepdims=True)
    powers = [np.linalg.matrix_power(table, k) for k in range(500)]
    limit = np.linalg.matrix_power(table, 2**14)
    distances = np.array([np.abs(power - limit).sum(axis=1).max() / 2 for power in powers])
    chain = analyze_chain(table)
    for accuracy in 0.999, 0.5, 0.01, 1e-6:
        assert chain.compute_mixing_time(accuracy).steps == np.flatnonzero(distances <= accuracy)[0]
    assert chain.count_connecting_steps() == [power.all() for power in powers].index(True)


def test_small_stationary_probabilities_have_small_relative_error():
    table = np.diag(np.full(39, 0.001), 1) + np.diag(np.full(39, 0.5), -1)
    table += np.diag(1 - table.sum(axis=1))
    weights = 0.002 ** np.arange(40)
    np.testing.assert_allclose(analyze_chain(table).stationary, weights / weights.sum(), rtol=1e-12)


def test_a_chain_with_one_absorbing_state_mixes_but_is_reducible():
    chain = analyze_chain([[0.5, 0.5], [0, 1]])
    assert chain.compute_mixing_time(0.01).steps == 7
    assert chain.structure.irreducibility_violation == "state 1 never leads to state 0"


@pytest.mark.parametrize(
    ("stay", "reason"),
    [(1.0, "more than one stationary"), (0.0, "multiples of 2"), (1 - 1e-13, "4,294,967,296")],
)
def test_an_undefined_mixing_time_has_a_reason(stay, reason):
    mixing_time = compute_two_state_mixing_time(stay, 0.01)
    assert mixing_time.steps is None
    assert reason in mixing_time.reason


def test_a_large_chain_is_not_made_dense():
    states = np.arange(100 * MAX_STATES)
    edges = np.r_[states, states], np.r_[states, np.roll(states, 1)]
    mixing_time = MarkovChainAnalysis(
        csr_array((np.full(2 * len(states), 0.5), edges))
    ).compute_mixing_time(0.01)
    assert mixing_time.steps is None
    assert "200,000 states" in mixing_time.reason
