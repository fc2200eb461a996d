import numpy as np
import pytest
from scipy import sparse

from sbr_core import Limits
from sbr_core.games.catalog import CatalogGameSpec
from sbr_core.games.markov import MarkovGame
from sbr_core.metrics import gaps
from sbr_core.numerics.induced_mdp import InducedMdp
from tests.reference import exact


def build_matrix_game(*counts):
    rewards = np.random.default_rng(0).uniform(-1, 1, (len(counts), np.prod(counts)))
    return MarkovGame(action_counts=np.array([counts]), rewards=rewards)


GAMES = {
    "bimatrix": build_matrix_game(3, 11),
    "one row": build_matrix_game(1, 4),
    "three-player matrix": build_matrix_game(2, 3, 4),
    "zero-sum": exact.build_random_game(0, 12, 0.9, total=0),
    "constant-sum": exact.build_random_game(1, 12, 0.9, total=3),
    "zero discount": exact.build_random_game(2, 5, 0.0),
    "one player": exact.build_random_game(3, 6, 0.9, players=1),
    "three players": exact.build_random_game(4, 6, 0.95, players=3),
    "high discount": exact.build_random_game(5, 30, 0.9999, total=0),
    "absorbing": exact.build_random_game(6, 30, 0.9999, players=3, absorbing=3),
    "large and absorbing": exact.build_random_game(7, 220, 0.9999, total=0, absorbing=3),
}


@pytest.fixture(params=GAMES)
def game(request):
    return GAMES[request.param]


def test_values_and_gaps_match_dense_algebra(game):
    policies = exact.draw_random_policies(game, 2)
    profile = [policy[1] for policy in policies]
    policy_values = np.array(
        [exact.compute_policy_value(game, profile, i) for i in range(game.player_count)]
    )
    best_values = np.array(
        [exact.compute_best_response_value(game, profile, i) for i in range(game.player_count)]
    )
    tolerance = {"abs": 2e-10 * np.abs([policy_values, best_values]).max()}

    assert np.array(gaps.compute_values(game, policies))[:, 1] == pytest.approx(
        policy_values, **tolerance
    )
    for player, gain in enumerate((best_values - policy_values) @ game.initial):
        actual = InducedMdp(game, policies, player).compute_best_values(game.rewards[player])[1]
        assert actual == pytest.approx(best_values[player], **tolerance)
        assert gaps.compute_best_response_gap(game, policies, player)[1] == pytest.approx(
            gain, **tolerance
        )
    by_state = (best_values - policy_values).sum(axis=0)
    assert gaps.compute_nash_gap(game, policies)[1] == pytest.approx(
        by_state @ game.initial, **tolerance
    )
    assert gaps.compute_max_gain(gaps.compute_all_gains(game, policies))[1] == pytest.approx(
        (best_values - policy_values).max(), **tolerance
    )


def test_action_values_match_a_one_step_backup(game):
    policies = exact.draw_random_policies(game, 1)
    value = np.random.default_rng(1).normal(size=game.state_count)
    for player in range(game.player_count):
        q = gaps.compute_action_values(game, policies, player, value[None])[0]
        mdp = exact.build_induced_mdp(game, [policy[0] for policy in policies], player)
        expected = [reward + game.discount * transitions @ value for reward, transitions in mdp]
        assert q[game.get_action_mask(player)] == pytest.approx(np.concatenate(expected), abs=1e-13)
        assert not q[~game.get_action_mask(player)].any()


def test_batch_entries_are_independent(game):
    def compute_metrics(policies):
        return np.column_stack(
            [gaps.compute_nash_gap(game, policies), *gaps.compute_values(game, policies)]
        )

    policies = exact.draw_random_policies(game, 37 if game.state_count < 100 else 3)
    batched = compute_metrics(policies)
    for part in slice(0, 1), slice(-1, None), slice(1, 11):
        assert np.array_equal(compute_metrics([policy[part] for policy in policies]), batched[part])


@pytest.mark.parametrize("name", ["garnet", "soccer", "alesia", "pursuit_evasion"])
def test_skipping_suboptimal_actions_is_bit_identical(name):
    game = CatalogGameSpec(name=name).build(Limits())
    policies = exact.draw_random_policies(game, 4)
    for player in range(2):
        policies[player][0] = game.get_uniform_policy(player)  # Its best responses tie.
    single = [
        gaps.compute_nash_gap(game, [policy[[run]] for policy in policies])[0] for run in range(4)
    ]
    assert single == gaps.compute_nash_gap(game, policies).tolist()


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("name", ["bimatrix", "zero-sum", "absorbing", "large and absorbing"])
def test_gaps_scale_with_the_payoffs(name, scale):
    game = GAMES[name]
    scaled = MarkovGame(**game.model_dump() | {"rewards": game.rewards * scale})
    policies = exact.draw_random_policies(game, 1)
    assert gaps.compute_nash_gap(scaled, policies) / scale == pytest.approx(
        gaps.compute_nash_gap(game, policies), rel=1e-9
    )


def test_best_response_values_propagate_along_a_long_chain():
    state_count, discount = 2000, 0.9999
    targets = np.clip(np.arange(state_count)[:, None] + [-1, 1], 0, state_count - 1).ravel()
    transitions = sparse.coo_array(
        (np.ones(2 * state_count), (np.arange(2 * state_count), targets))
    )
    rewards = np.zeros(2 * state_count)
    rewards[-1] = 1
    game = exact.build_markov_game(
        [[2, 1]] * state_count, [rewards, -rewards], discount, transitions
    )
    best_values = InducedMdp(game, exact.draw_random_policies(game, 1), 0).compute_best_values(
        game.rewards[0]
    )[0]
    assert best_values == pytest.approx(
        discount ** np.arange(state_count)[::-1] / (1 - discount), rel=1e-10
    )
