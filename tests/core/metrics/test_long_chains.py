from concurrent.futures import CancelledError
from threading import Event

import numpy as np
import pytest
from scipy import sparse

from sbr_core.errors import MethodFailed
from sbr_core.metrics import gaps
from sbr_core.numerics import induced_mdp
from sbr_core.numerics.cancellation import (
    call_interruptibly,
    check_cancellation,
    use_cancellation_check,
)
from tests.reference import episodes, exact

DISCOUNT = 0.999999


def cancel():
    raise TimeoutError


def build_uniform_mdp(game):
    return induced_mdp.InducedMdp(game, [game.get_uniform_policy(i)[None] for i in range(2)], 0)


def test_a_corridor_matches_its_closed_form_in_a_few_improvements(monkeypatch):
    monkeypatch.setattr(induced_mdp, "MAX_POLICY_IMPROVEMENTS", 6)
    positions = np.arange(30_000)
    rewards = 0.99 * (positions == 0) + (positions == positions[-1])
    game = exact.build_game(episodes.build_corridor_spec(rewards, 0, DISCOUNT, positions))
    expected = np.maximum(0.99 * DISCOUNT**positions, DISCOUNT ** positions[::-1]) / (1 - DISCOUNT)
    with use_cancellation_check(lambda: None):
        values = build_uniform_mdp(game).compute_best_values(game.rewards[0])[0]
    np.testing.assert_allclose(values, expected, rtol=1e-9)


def test_a_noisy_shuffled_corridor_satisfies_the_bellman_equation(monkeypatch):
    monkeypatch.setattr(induced_mdp, "MAX_POLICY_IMPROVEMENTS", 12)
    rng = np.random.default_rng(0)
    rewards, order = rng.random(20_000), rng.permutation(20_000)
    game = exact.build_game(episodes.build_corridor_spec(rewards, 0.2, DISCOUNT, order))
    values = build_uniform_mdp(game).compute_best_values(game.rewards[0])[0][order]
    padded = np.pad(values, 1, mode="edge")
    left, right = padded[:-2], padded[2:]
    backup = rewards + DISCOUNT * (0.8 * np.maximum(left, right) + 0.2 * np.minimum(left, right))
    np.testing.assert_allclose(values, backup, rtol=1e-13)


def evaluate_walk_away_from_the_exit(state_count):
    """Return the values of drifting left, where only entering the last state pays, once."""
    positions = np.arange(state_count)
    spec = episodes.build_corridor_spec(1.0 * (positions == state_count - 2), 0.1, 1, positions)
    entries = spec["transitions"]["entries"]
    entries[entries[:, 0] >= state_count - 2, 3] = state_count - 1
    game = exact.build_game(spec)
    return gaps.compute_values(game, [p[None] for p in game.read_profile([[1, 0], [1]])])[0][0]


def test_an_astronomically_long_episode_has_exact_values_or_an_error():
    assert evaluate_walk_away_from_the_exit(100) == pytest.approx([1] * 99 + [0])
    with pytest.raises(MethodFailed, match="reduce discount"):
        evaluate_walk_away_from_the_exit(300)


@pytest.mark.parametrize("batch_size", [1, 20])
def test_splitting_the_work_between_checks_changes_no_bit(monkeypatch, batch_size):
    game = exact.build_random_game(0, 12, 0.9, total=0)
    policies, checks = exact.draw_random_policies(game, batch_size), []
    expected = gaps.compute_all_gains(game, policies)
    monkeypatch.setattr(induced_mdp, "MAX_ENTRIES_PER_CALL", 3 * game.size)
    with use_cancellation_check(lambda: checks.append(None)):
        assert np.array_equal(gaps.compute_all_gains(game, policies), expected)
    assert len(checks) > 20


def test_a_check_cancels_only_within_its_block():
    game = exact.build_random_game(0, 12, 0.9, total=0)
    with pytest.raises(TimeoutError), use_cancellation_check(cancel):
        gaps.compute_nash_gap(game, exact.draw_random_policies(game, 1))
    assert check_cancellation() is None


def test_a_blocking_call_is_abandoned_and_stops_at_its_next_check():
    is_released, is_stopped = Event(), Event()

    def block():
        is_released.wait(60)
        try:
            check_cancellation()
        except CancelledError:
            is_stopped.set()

    with pytest.raises(TimeoutError), use_cancellation_check(cancel):
        call_interruptibly(block)
    is_released.set()
    assert is_stopped.wait(60)


@pytest.mark.parametrize("penalty", [1e6, 1e9, 1e12, 1e100])
@pytest.mark.parametrize("is_absorbing", [False, True])
@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_penalty_that_is_never_reached_changes_no_other_value(penalty, is_absorbing, batch_size):
    game = exact.build_random_game(0, 12, 0.9)
    transitions = np.pad(game.transition_matrix.toarray(), (0, 1))
    transitions[-1, -1 if is_absorbing else 0] = 1
    rewards = np.pad(game.rewards, [(0, 0), (0, 1)], constant_values=-penalty)
    counts = [*game.action_counts.tolist(), [1, 1]]
    extended = exact.build_markov_game(counts, rewards, 0.9, sparse.coo_array(transitions))
    policies = exact.draw_random_policies(extended, batch_size)
    mdp = induced_mdp.InducedMdp(extended, policies, 0)
    profile = [policy[0, :-1] for policy in policies]
    for compute_values, expected in (
        (mdp.compute_policy_values, exact.compute_policy_value(game, profile, 0)),
        (mdp.compute_best_values, exact.compute_best_response_value(game, profile, 0)),
    ):
        assert compute_values(rewards[0])[0, :-1] == pytest.approx(expected, abs=1e-6)
