import numpy as np
import pytest
from scipy.special import softmax

import sbr_core
from sbr_core import InvalidInput

SHAPES = [(1, 1), (1, 4), (5, 1), (3, 3), (8, 8), (9, 17), (21, 6)]
PENNIES = np.array([[1.0, -1], [-1, 1]])


def run_algorithm(name, table, opponent=None, checkpoints=4, **parameters):
    game = {"kind": "matrix", "payoffs": table, "opponent_payoffs": opponent}
    algorithm = {"name": name, **parameters}
    return sbr_core.run({"game": game, "algorithm": algorithm, "checkpoints": checkpoints})


def build_random_case(shape):
    rng = np.random.default_rng(shape)
    return rng.uniform(-1, 1, shape), [rng.dirichlet(np.ones(count)) for count in shape]


def get_gaps(result):
    return result.trajectory.metrics["nash_gap"].mean


def assert_matches_iterates(result, table, iterates):
    expected = [(table @ column).max() - (row @ table).min() for row, column in iterates]
    np.testing.assert_allclose(get_gaps(result), expected, atol=1e-10 * np.abs(table).max())
    for actual_policy, expected_policy in zip(result.runs[0].policies, iterates[-1], strict=True):
        np.testing.assert_allclose(actual_policy, expected_policy, rtol=0, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("scale", "stepsize"),
    [
        (1, {"kind": "constant", "beta": 0.02}),
        (1, {"kind": "diminishing", "beta": 2, "offset": 30}),
        (500, {"kind": "constant", "beta": 1}),
    ],
)
def test_dsbr_matches_reference_at_every_step(shape, scale, stepsize):
    table, initial_policies = build_random_case(shape)
    table *= scale
    iterates = [initial_policies]
    for step in range(60):
        beta = stepsize["beta"] / (step + stepsize["offset"] if "offset" in stepsize else 1)
        row, column = iterates[-1]
        targets = softmax(table @ column / 0.1), softmax(-table.T @ row / 0.1)
        iterates.append(
            [
                (1 - beta) * policy + beta * target
                for policy, target in zip(iterates[-1], targets, strict=True)
            ]
        )
    parameters = {"temperature": 0.1, "stepsize": stepsize, "initial_policies": initial_policies}
    assert_matches_iterates(
        run_algorithm("dsbr", table, 7 - table, 60, steps=60, **parameters), table, iterates
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_omwu_matches_reference_at_every_step(shape):
    table, initial_policies = build_random_case(shape)
    iterates = [initial_policies, initial_policies]
    for _ in range(60):
        (old_row, old_column), (row, column) = iterates[-2:]
        row_weights = row * np.exp(0.6 * table @ column - 0.3 * table @ old_column)
        column_weights = column * np.exp(-0.6 * table.T @ row + 0.3 * table.T @ old_row)
        iterates.append([row_weights / row_weights.sum(), column_weights / column_weights.sum()])
    result = run_algorithm(
        "omwu", table, 7 - table, 60, steps=60, eta=0.3, initial_policies=initial_policies
    )
    assert_matches_iterates(result, table, iterates[1:])


@pytest.mark.parametrize("name", ["dsbr", "omwu"])
@pytest.mark.parametrize("shape", [(2, 2), (4, 7), (30, 30)])
def test_defaults_learn_equally_well_in_any_payoff_unit(name, shape):
    table, _ = build_random_case(shape)
    for scale, shift in (1, 0), (1e-200, 0), (1e200, 0), (3, 1e6):
        curve = get_gaps(run_algorithm(name, table * scale + shift))
        assert curve[-1] < 0.02 * curve[0]


def test_dsbr_converges_to_the_nash_distribution_at_its_temperature():
    table, _ = build_random_case((4, 7))
    row, column = run_algorithm("dsbr", table, temperature=0.05).runs[0].policies
    np.testing.assert_allclose(row, softmax(table @ column / 0.05), atol=1e-9)
    np.testing.assert_allclose(column, softmax(-table.T @ row / 0.05), atol=1e-9)


def test_dsbr_still_learns_at_a_temperature_too_low_for_a_stable_step():
    curve = get_gaps(run_algorithm("dsbr", build_random_case((4, 7))[0], temperature=1e-12))
    assert curve[-1] < 0.02 * curve[0]


@pytest.mark.parametrize("scale", [0, 1e-300, 1, 1e200])
@pytest.mark.parametrize("setting", [5e-324, 1e308])
@pytest.mark.parametrize(("name", "field"), [("dsbr", "temperature"), ("omwu", "eta")])
def test_extreme_settings_produce_valid_policies(name, field, setting, scale):
    table, initial_policies = build_random_case((3, 5))
    result = run_algorithm(
        name, table * scale, steps=100, initial_policies=initial_policies, **{field: setting}
    )
    for policy in result.runs[0].policies:
        assert policy.min() >= 0
        assert policy.sum() == pytest.approx(1)


def test_omwu_recovers_an_action_from_the_smallest_probability():
    initial_policies = [[1, 5e-324], [1]]
    result = run_algorithm(
        "omwu", np.array([[0.0], [1]]), steps=1000, initial_policies=initial_policies
    )
    assert result.runs[0].policies[0][1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "parameters", "pointer"),
    [
        ("omwu", {"initial_policies": [[0.5, 0.5], [1, 0]]}, "/initial_policies/1"),
        ("dsbr", {"initial_policies": [[1], [1, 0]]}, "/initial_policies/0"),
        ("dsbr", {"stepsize": {"kind": "diminishing", "beta": 2, "offset": 1}}, "/stepsize/beta"),
        ("dsbr", {"stepsize": {"kind": "constant", "alpha": 1, "beta": 1}}, "/stepsize/alpha"),
        ("omwu", {"opponent": PENNIES}, "/name"),
    ],
)
def test_invalid_parameters_report_their_pointer(name, parameters, pointer):
    with pytest.raises(InvalidInput) as error:
        run_algorithm(name, PENNIES, **parameters)
    assert error.value.problems[0].pointer == "/algorithm" + pointer


def test_error_for_a_stochastic_game_suggests_vi_sbr():
    with pytest.raises(InvalidInput, match="vi_sbr"):
        sbr_core.run({"game": {"kind": "catalog", "name": "garnet"}, "algorithm": {"name": "dsbr"}})
