import numpy as np
import pytest

from sbr_core import InvalidInput, MethodFailed, run
from sbr_core.algorithms.exact import minimax
from sbr_core.algorithms.exact.shapley import run_solver
from sbr_core.algorithms.process import Setup
from sbr_core.metrics import gaps
from tests.reference import exact


def run_minimax(game, **options):
    return run({"game": game, "algorithm": {"name": "minimax", **options}}).runs[0]


def build_matrix_spec(payoffs):
    return {"kind": "matrix", "payoffs": payoffs}


def build_catalog_spec(name, **params):
    return {"kind": "catalog", "name": name, "params": params}


def flatten_policy(policy):
    return np.hstack([np.ravel(part) for part in policy])


@pytest.mark.parametrize("name", exact.HARD_GAMES)
def test_hard_games_match_their_known_values(name):
    case = exact.HARD_GAMES[name]
    result = run_minimax(case["game"])
    absolute_tolerance = 0 if np.any(case["value"]) else 1e-15
    assert result.values[0] == pytest.approx(case["value"], rel=1e-9, abs=absolute_tolerance)
    for actual, expected in zip(result.policies, case.get("policies", []), strict=False):
        assert flatten_policy(actual) == pytest.approx(
            flatten_policy(expected), rel=1e-6, abs=1e-15
        )


@pytest.mark.parametrize("seed", range(60))
def test_matrix_values_match_highs(seed):
    payoffs = exact.build_ill_conditioned_matrix(seed)
    result = run_minimax(build_matrix_spec(payoffs))
    x, y = result.policies
    assert result.values[0] == pytest.approx(exact.solve_with_highs(payoffs), abs=1e-6)
    assert (payoffs @ y).max() - (x @ payoffs).min() <= 1e-9 * np.abs(payoffs).max()
    assert min(x.min(), y.min()) >= 0
    assert [x.sum(), y.sum()] == pytest.approx([1, 1], abs=1e-14)


@pytest.mark.parametrize(("scale", "shift"), [(1e-300, 0), (1e290, 0), (3, 1e6), (1e-9, -1e-3)])
def test_the_solution_is_invariant_to_scaling_shifting_and_permuting(scale, shift):
    rng = np.random.default_rng(0)
    payoffs, row_order, column_order = (
        rng.uniform(-1, 1, (7, 9)),
        rng.permutation(7),
        rng.permutation(9),
    )
    original = run_minimax(build_matrix_spec(payoffs))
    transformed = run_minimax(
        build_matrix_spec(scale * payoffs[row_order][:, column_order] + shift)
    )
    assert (transformed.values[0] - shift) / scale == pytest.approx(original.values[0], abs=1e-8)
    assert transformed.policies[0] == pytest.approx(original.policies[0][row_order], abs=1e-8)
    assert transformed.policies[1] == pytest.approx(original.policies[1][column_order], abs=1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_huge_penalties_do_not_reduce_precision(seed):
    rng = np.random.default_rng(seed)
    payoffs = rng.uniform(-1, 1, (15, 15))
    payoffs[rng.integers(15, size=6), rng.integers(15, size=6)] = -1e12
    x, y = run_minimax(build_matrix_spec(payoffs)).policies
    # A row with a penalty is never played, since the other player can trigger it at no cost.
    allowed = payoffs[payoffs.min(axis=1) > -2]
    assert (x @ payoffs).min() == pytest.approx(exact.solve_with_highs(allowed), abs=1e-8)
    assert (payoffs @ y).max() == pytest.approx(exact.solve_with_highs(allowed), abs=1e-8)


@pytest.mark.parametrize("method", ["newton", "value_iteration"])
@pytest.mark.parametrize("seed", range(3))
def test_stochastic_values_are_their_stage_games_values(seed, method):
    game = exact.build_random_game(seed, 8, 0.95, total=1.5, absorbing=seed)
    process = run_solver(minimax.Minimax(method=method), game)
    first, second = (value[0] for value in process.compute_values(process.take_snapshot()))
    stages = exact.compute_stage_tables(game, 0, first)
    assert first == pytest.approx([exact.solve_with_highs(table) for table in stages], abs=1e-7)
    assert first + second == pytest.approx(np.full(8, 30))


@pytest.mark.parametrize("seed", range(12))
def test_a_discount_near_one_takes_few_iterations(seed):
    game = exact.build_random_game(seed, 20, 0.9999, total=0, absorbing=seed % 4)
    process = minimax.Minimax().start(Setup(game, 0, range(1)))
    assert process.advance(0, 100)
    assert (
        gaps.compute_max_gain(gaps.compute_all_gains(game, process.take_snapshot().policies)) < 1e-5
    )


@pytest.mark.parametrize(
    ("game", "value"),
    [
        (build_catalog_spec("matching_pennies"), 0),
        (build_catalog_spec("biased_rock_paper_scissors", n=5), 1 / 3),
        (build_catalog_spec("colonel_blotto"), 14 / 9),
        (build_catalog_spec("big_match", discount=0.9999), 5000),
        (build_catalog_spec("alesia"), 0.1000133186),
        (build_catalog_spec("pursuit_evasion"), 0.3181092284),
        (build_catalog_spec("pursuit_evasion", n=5), 0.1730296547),
        (build_catalog_spec("pursuit_evasion", slip=0), 0),
    ],
)
def test_known_values(game, value):
    actual = np.atleast_1d(run_minimax(game).values[0]) @ exact.build_game(game).initial
    assert actual == pytest.approx(value, rel=1e-9, abs=1e-10)


def test_soccer_initial_states_match_their_known_values():
    soccer = build_catalog_spec("soccer")
    initial_values = run_minimax(soccer).values[0][exact.build_game(soccer).initial > 0]
    assert sorted(initial_values) == pytest.approx([-0.2184844404, 0.2184844404], abs=1e-9)


def build_stochastic_spec(discount, rewards, transitions):
    return {
        "kind": "stochastic",
        "discount": discount,
        "rewards": rewards,
        "transitions": transitions,
    }


def test_it_converges_where_plain_newton_steps_cycle():
    stay, end = [1, 0], [0, 1]
    transitions = [[[stay, [1 / 3, 2 / 3]], [stay, stay]], [[end]]]
    result = run_minimax(build_stochastic_spec(0.75, [[[3, 6], [2, 1]], [[0]]], transitions))
    assert result.values[0] == pytest.approx([8, 0], rel=1e-9, abs=0)


def test_it_converges_where_a_line_search_stalls():
    low, high = [0, 1, 0], [0, 0, 1]
    rewards = [[[-(0.5**0.5)] * 2], [[-0.5]], [[0.5]]]
    result = run_minimax(build_stochastic_spec(0.6, rewards, [[[high, low]], [[low]], [[high]]]))
    assert result.values[0] == pytest.approx([-1.4571067812, -1.25, 1.25], rel=1e-9)


def test_a_general_sum_game_is_rejected():
    with pytest.raises(InvalidInput, match=r"sum to 5 at \(0, 0\) and to 0 at \(0, 1\)"):
        run_minimax(build_matrix_spec([[4, 0], [1, 2]]) | {"opponent_payoffs": [[1, 0], [0, 3]]})


def test_a_failed_linear_program_gives_no_value(monkeypatch):
    def report_large_gap(
        action_counts, cell_start, stage_payoffs, tolerances, cursor, outputs, workspace
    ):
        cursor[0], outputs[3][0] = 1, 0.25

    monkeypatch.setattr(minimax, "_solve_stage_games", report_large_gap)
    with pytest.raises(MethodFailed, match="could not certify"):
        run_minimax(build_catalog_spec("matching_pennies"))


def test_a_tolerance_below_rounding_error_fails_with_the_reason():
    with pytest.raises(MethodFailed, match="tolerance=1e-15"):
        run_minimax(build_catalog_spec("big_match", discount=0.999999), tolerance=1e-15)
