import itertools

import numpy as np
import pytest

from sbr_core import InvalidInput, Limits, load_game
from sbr_core.execution.records import decode_game, encode_game
from sbr_core.games.specs import GameSpec
from sbr_core.games.termination import MAX_EPISODE_LENGTH
from sbr_core.schema.parsing import parse
from tests.reference import episodes
from tests.reference.exact import build_game
from tests.reference.experiments import build_catalog_spec

SPEC = episodes.build_horizon_spec(4, states=["a", "b", "c"])


def test_a_horizon_lists_its_states_time_first():
    game = build_game(SPEC)
    assert (game.discount, game.reported_state_count, game.effective_horizon) == (1, 12, 4)
    assert game.state_labels[2:5] == ["t=0: c", "t=1: a", "t=1: b"]
    assert len(game.state_labels) == len(game.format_run(0, game.get_uniform_policy(0))) == 12
    assert game.describe() == "3 states of 2x3, horizon 4"


def test_a_policy_for_one_step_applies_at_every_time():
    game, rows = build_game(SPEC), [[1, 0], [0.5, 0.5], [0, 1]]
    for policy in rows, rows * 4:
        first, second = game.read_profile([policy, [0, 0, 1]])
        assert game.format_run(0, first).tolist() == rows * 4
        assert game.format_run(1, second).tolist() == [[0, 0, 1]] * 12
    with pytest.raises(InvalidInput, match="each of 12 states, or for each of the 3 states"):
        game.read_profile([rows * 2, [0, 0, 1]])


@pytest.mark.parametrize(
    "name",
    [
        "garnet",
        "big_match",
        "soccer",
        "alesia",
        "pursuit_evasion",
        "congestion",
        "team",
        "pricing_duopoly",
    ],
)
def test_catalog_games_take_a_horizon(name):
    spec = parse(GameSpec, build_catalog_spec(name, horizon=3))
    game = spec.build(Limits())
    assert game.discount == 1
    assert game.reported_state_count == 3 * build_game(build_catalog_spec(name)).state_count
    assert game.size <= spec.estimate_size()
    assert build_game(build_catalog_spec(name, horizon=3, discount=0.5)).effective_horizon == 1.75


@pytest.mark.parametrize(
    ("spec", "pointer"),
    [
        (SPEC | {"horizon": 2**62}, "/horizon"),
        (build_catalog_spec("soccer", horizon=2**62), "/params"),
    ],
)
def test_size_is_checked_before_unrolling(spec, pointer):
    assert parse(GameSpec, spec).estimate_size() > 2**62
    with pytest.raises(InvalidInput, match=f"^{pointer}: .*max_game_size"):
        build_game(spec)


def test_discount_is_required_without_a_horizon():
    with pytest.raises(InvalidInput, match="/discount: is required, unless horizon is set"):
        build_game(SPEC | {"horizon": None})


def test_a_game_that_need_not_end_names_a_state():
    with pytest.raises(InvalidInput, match=r"/params/discount: is 1, but from state 0 \(.playing"):
        build_game(build_catalog_spec("big_match", discount=1))


@pytest.mark.parametrize("seed", range(40))
def test_termination_and_episode_length_match_enumeration_of_policies(seed):
    rng = np.random.default_rng(seed)
    weights = rng.random((5, 2, 1, 5)) * (rng.random((5, 2, 1, 5)) < 0.3)
    weights += np.eye(5)[rng.integers(5, size=(5, 2, 1))]
    weights[4] = np.eye(5)[4]
    transitions = weights / weights.sum(axis=3, keepdims=True)
    rewards = np.ones((5, 2, 1)) * [[[1]], [[1]], [[1]], [[1]], [[0]]]
    spec = {"kind": "stochastic", "discount": 1, "rewards": rewards, "transitions": transitions}
    chains = np.array(
        [transitions[range(5), actions, 0] for actions in itertools.product(range(2), repeat=5)]
    )
    trapped_states = np.flatnonzero((np.linalg.matrix_power(chains, 5)[..., 4] == 0).any(axis=0))
    if len(trapped_states):
        with pytest.raises(InvalidInput, match=f"from state {trapped_states[0]} "):
            build_game(spec)
    else:
        length = np.linalg.inv(np.eye(4) - chains[:, :4, :4]).sum(axis=2).max()
        assert length * (1 - 1e-9) <= build_game(spec).effective_horizon <= 1.06 * length


def test_an_astronomically_long_episode_is_accepted():
    spec = episodes.build_corridor_spec(np.zeros(100), 0.1, 1, np.arange(100))
    entries = spec["transitions"]["entries"]
    entries[entries[:, 0] == 99, 3] = 99
    assert build_game(spec).effective_horizon == MAX_EPISODE_LENGTH


def test_title_players_and_horizon_survive_storage():
    game = build_game(SPEC | {"title": "Duel", "players": ["Row", "Column"]})
    stored = decode_game(encode_game(game))
    assert (stored.title, stored.player_labels, stored.horizon) == ("Duel", ["Row", "Column"], 4)
    with pytest.raises(InvalidInput, match="/players: has 1 names, but there are 2 players"):
        build_game(SPEC | {"players": ["Row"]})


def test_an_npz_file_may_have_a_horizon(tmp_path):
    np.savez(
        tmp_path / "game.npz", rewards=SPEC["rewards"], transitions=SPEC["transitions"], horizon=4
    )
    assert load_game(tmp_path / "game.npz").build(Limits()).reported_state_count == 12


def test_single_agent_arrays_report_their_shapes_and_the_expected_axes():
    spec = {"kind": "stochastic", "discount": 0.9, "rewards": [[1, 6, 0], [1, -2, 0]]}
    with pytest.raises(InvalidInput) as error:
        build_game(spec | {"transitions": np.ones((3, 2, 2)) / 2})
    assert str(error.value) == (
        "/game/rewards: has shape 2x3 (2 axes), but should have 3 axes: "
        "[state][row action][column action]; /game/transitions: has shape 3x2x2 (3 axes), "
        "but should have 4 axes: [state][row action][column action][next state]"
    )
