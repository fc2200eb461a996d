import json
import math
import subprocess
import sys

import numpy as np
import pytest

import sbr_core
from sbr_core import InvalidInput
from sbr_core.theory import TheoryReport, report

TABLE = np.array([[1, -0.5], [-1, 0.5]])
MATRIX = {"kind": "matrix", "payoffs": TABLE}
# At temperature 1, with two actions.
MIN_POLICY_ENTRY = 1 / (math.e**2 + 1)
SMOOTHNESS, INITIAL_ERROR = 1 / MIN_POLICY_ENTRY + 4, 8 + 2 * math.log(2)


def build_constant_stepsize(alpha, beta):
    return {"kind": "constant", "alpha": alpha, "beta": beta}


def build_diminishing_stepsize(alpha, beta, offset):
    return {"kind": "diminishing", "alpha": alpha, "beta": beta, "offset": offset}


def build_two_state_game(stay):
    """Player 1's first action stays with probability `stay`; its second always switches."""
    transitions = [[[[stay, 1 - stay]] * 2, [[0, 1]] * 2], [[[1 - stay, stay]] * 2, [[1, 0]] * 2]]
    return {
        "kind": "stochastic",
        "discount": 0.5,
        "rewards": [TABLE] * 2,
        "transitions": transitions,
    }


def build_experiment(game=MATRIX, **parameters):
    name = "sbr" if game["kind"] == "matrix" else "vi_sbr"
    defaults = {"name": name, "temperature": 1, "stepsize": build_constant_stepsize(1e-6, 1e-11)}
    return {"game": game, "algorithm": defaults | parameters}


def get_term_values(bound):
    return [term and term.value for term in bound.terms.values()]


def list_failed_conditions(theory):
    return [check.statement for check in theory.conditions if check.holds is False]


def test_theorem_2_1_with_constant_stepsizes():
    theory = report(build_experiment(steps=10**12))
    expected = [INITIAL_ERROR * math.exp(-2.5), 8 * SMOOTHNESS * 1e-11, 6.4]
    assert get_term_values(theory.bounds[0]) == pytest.approx(expected, rel=1e-9)
    assert theory.bounds[1].total.value == pytest.approx(sum(expected) + 2 * math.log(2))
    assert theory.verdict == "Theorem 2.1 covers this run. Its bound is vacuous."
    assert theory.covered


def test_theorem_2_1_with_diminishing_stepsizes():
    theory = report(
        build_experiment(steps=9 * 10**6, stepsize=build_diminishing_stepsize(8e5, 8, 1e6))
    )
    expected = [INITIAL_ERROR / 100, 64 * math.e * SMOOTHNESS * 8 / 1e7, 512 * math.e * 8e10 / 1e7]
    assert get_term_values(theory.bounds[0]) == pytest.approx(expected, rel=1e-9)
    assert theory.covered


@pytest.mark.parametrize(
    ("parameters", "statements"),
    [
        ({"temperature": 1.01}, ["tau <= 1"]),
        ({"stepsize": build_constant_stepsize(1, MIN_POLICY_ENTRY**3 / 32.01)}, []),
        (
            {"stepsize": build_constant_stepsize(1, MIN_POLICY_ENTRY**3 / 31.99)},
            ["beta / alpha <= tau l_tau^3 / 32"],
        ),
        ({"stepsize": build_diminishing_stepsize(4e5, 4, 1e6)}, ["beta > 4"]),
    ],
)
def test_each_failed_part_of_condition_2_1_is_named(parameters, statements):
    theory = report(build_experiment(**parameters))
    assert list_failed_conditions(theory) == statements
    assert theory.covered is (not statements)


@pytest.mark.parametrize("corollary_index", [0, 1])
def test_following_a_corollary_meets_the_conditions_and_the_target(corollary_index):
    game = {"kind": "matrix", "payoffs": 3 * TABLE}
    prescription = report(build_experiment(game, temperature=3), target_gap=8).steps_needed[
        1 + corollary_index
    ]
    temperature, alpha, beta = (setting.value for setting in prescription.settings.values())
    steps, stepsize = int(prescription.steps.value), build_constant_stepsize(alpha, beta)
    prescribed_experiment = build_experiment(
        game, temperature=temperature, stepsize=stepsize, steps=steps
    )
    theory = report(prescribed_experiment, limits=sbr_core.Limits(max_steps=steps))
    assert theory.covered
    assert 4 < theory.bounds[corollary_index].total.value <= 8


@pytest.mark.parametrize(
    "stepsize", [build_constant_stepsize(1e-8, 1e-13), build_diminishing_stepsize(8e5, 8, 1e6)]
)
def test_the_steps_for_given_stepsizes_reach_the_target(stepsize):
    steps = int(report(build_experiment(stepsize=stepsize)).steps_needed[0].steps.value)
    limits = sbr_core.Limits(max_steps=steps)
    bound = report(build_experiment(stepsize=stepsize, steps=steps), limits=limits).bounds[0]
    assert 0.049 < bound.total.value <= 0.1
    assert not bound.vacuous


def test_large_rewards_scale_the_bounds_but_not_the_conditions():
    unscaled = report(build_experiment())
    scaled = report(build_experiment({"kind": "matrix", "payoffs": 64 * TABLE}, temperature=64))
    assert scaled.conditions == unscaled.conditions
    assert get_term_values(scaled.bounds[1]) == pytest.approx(
        64 * np.array(get_term_values(unscaled.bounds[1]))
    )


@pytest.mark.parametrize(
    ("game", "parameters", "expected_text"),
    [
        (MATRIX, {"stepsize": None}, "self-scaling"),
        (MATRIX, {"normalize_q": True}, "normalize_q"),
        (MATRIX, {"exploration": 0.1}, "exploration"),
        (MATRIX, {"initial_policies": [[0.9, 0.1], [0.5, 0.5]]}, "uniform"),
        (MATRIX, {"reward_noise": {"values": [-1, 1]}}, "vi_sbr only"),
        (MATRIX | {"opponent_payoffs": 1 - TABLE}, {}, "sum to 1"),
        (build_two_state_game(1), {"restart_probability": 0.1}, "restarts"),
    ],
)
def test_departures_put_a_run_outside_the_theorems(game, parameters, expected_text):
    theory = report(build_experiment(game, **parameters))
    assert theory.covered is False
    assert expected_text in theory.departures[0]


def test_theorem_3_1_and_the_uniform_mixing_bound():
    loop_lengths = {"outer_steps": 10, "inner_steps": 1000}
    theory = report(
        build_experiment(
            build_two_state_game(0.5), stepsize=build_constant_stepsize(0.25, 0.01), **loop_lengths
        )
    )
    # Uniform play stays a quarter of the time, so its distance after k steps is 0.5 ** (k + 1).
    z, min_policy_entry, initial_error = 6, 1 / (1 + math.e**4), 8 + 2 * math.log(2) + 128
    assert theory.mixing_time.steps == z
    assert theory.constants["equation_12"].value == pytest.approx(z / (min_policy_entry**2 * 0.5))
    assert theory.uniform_mixing_bound.value == math.ceil(
        math.log(100) / (min_policy_entry**2 * 0.5)
    )
    expected = [
        4 * 10 * 8 * 0.75**9,
        4 * initial_error * 16 * (1000 - z) ** 0.5 * 0.995 ** ((1000 - z - 1) / 2),
        4 * 16 / 0.04 * z**2 * 0.5,
        4 * math.log(2),
    ]
    assert get_term_values(theory.bounds[0]) == pytest.approx(expected)
    assert theory.bounds[1].terms["optimization"] is None
    assert len(list_failed_conditions(theory)) == 3


def build_switching_game(first, second):
    """Return two states that player 1's actions leave with probabilities `first` and `second`."""
    transitions = [[[[1 - p, p]] for p in (first, second)], [[[p, 1 - p]] for p in (first, second)]]
    return build_two_state_game(0) | {
        "rewards": [[[1], [0]], [[0], [-1]]],
        "transitions": transitions,
    }


@pytest.mark.parametrize(("temperature", "accuracy"), [(2, 1e-20), (4, 1e-10), (20, 1e-12)])
def test_the_uniform_mixing_bound_holds_where_equation_12_is_too_low(temperature, accuracy):
    theory = report(
        build_experiment(build_switching_game(0, 1), temperature=temperature),
        mixing_accuracy=accuracy,
    )
    min_switch_probability = theory.constants["l_tau"].value
    max_mixing_time = math.ceil(math.log(2 * accuracy) / math.log(1 - 2 * min_switch_probability))
    assert (
        theory.constants["equation_12"].value < max_mixing_time <= theory.uniform_mixing_bound.value
    )


def test_a_mixing_time_past_the_search_limit_still_refutes_a_short_inner_loop():
    theory = report(
        build_experiment(build_switching_game(1e-12, 1e-12), outer_steps=1, inner_steps=10)
    )
    assert theory.mixing_time.steps is None
    assert list_failed_conditions(theory)[-1].startswith("inner_steps >= z")


def test_an_undefined_term_leaves_vacuity_undecided():
    loop_lengths = {"outer_steps": 200, "inner_steps": 1000}
    theory = report(build_experiment(build_two_state_game(0), temperature=0.1, **loop_lengths))
    assert theory.bounds[0].total is theory.bounds[0].vacuous is None


def test_a_game_of_one_state_keeps_its_statistical_error():
    game = build_two_state_game(0) | {"rewards": [TABLE], "transitions": [[[[1]] * 2] * 2]}
    theory = report(build_experiment(game, stepsize=build_constant_stepsize(0.25, 0.01)))
    assert theory.bounds[0].terms["statistical"].value == pytest.approx(2 * 16 / 0.04 * 0.5)


def test_stepsizes_outside_the_conditions_get_no_guarantee():
    theory = report(build_experiment(stepsize=build_diminishing_stepsize(16, 8, 1e6)))
    assert list_failed_conditions(theory)
    assert theory.steps_needed[0].steps is None
    assert "does not cover" in theory.steps_needed[0].reason


def test_theorem_3_1_with_diminishing_stepsizes():
    loop_lengths = {"outer_steps": 10, "inner_steps": 300}
    theory = report(
        build_experiment(
            build_two_state_game(0.5),
            stepsize=build_diminishing_stepsize(50, 4, 100),
            **loop_lengths,
        )
    )
    initial_error = 136 + 2 * math.log(2)
    assert get_term_values(theory.bounds[0])[1] == pytest.approx(
        initial_error * 4 * 16 * 6**2 * 0.5 / 0.08
    )
    assert "alpha > 1 / c_tau" in list_failed_conditions(theory)


def test_condition_3_1_is_never_confirmed():
    theory = report(
        build_experiment(build_two_state_game(0.5), stepsize=build_constant_stepsize(0.5, 1e-12))
    )
    assert theory.assumption.holds
    assert theory.covered is None


@pytest.mark.parametrize(
    ("game", "fixed", "expected_text"),
    [
        (build_two_state_game(0), None, "periodic"),
        (build_two_state_game(1), {"player": 1, "policy": [1, 0]}, "never leads"),
        ({"kind": "catalog", "name": "big_match"}, None, "never leads"),
    ],
)
def test_assumption_3_1_fails_with_a_reason(game, fixed, expected_text):
    theory = report(build_experiment(game, fixed_opponent=fixed))
    assert theory.covered is theory.assumption.holds is False
    assert expected_text in theory.assumption.detail
    assert theory.uniform_mixing_bound is None


def test_other_algorithms_get_no_theorem():
    theory = report({"game": MATRIX, "algorithm": {"name": "omwu"}})
    assert str(theory) == "The paper's theorems are about sbr and vi_sbr, not omwu."


def test_extreme_settings_give_strict_json():
    rng = np.random.default_rng(0)
    sizes, rates = [1e-300, 1e-8, 0.003, 1, 1e100], [5e-324, 1e-9, 0.5, 1]
    for _ in range(300):
        table = rng.choice([0, *sizes]) * TABLE[: rng.choice([1, 2]), : rng.choice([1, 2])]
        chain = build_two_state_game(rng.choice(rates)) | {
            "discount": rng.choice([0, 0.5, 0.999999])
        }
        alpha, beta = rng.choice(rates, 2)
        offset = rng.choice([1, 1e300])
        stepsize = rng.choice(
            [
                build_constant_stepsize(alpha, beta),
                build_diminishing_stepsize(alpha * offset, beta, offset),
            ]
        )
        experiment = build_experiment(
            rng.choice([{"kind": "matrix", "payoffs": table}, chain]),
            temperature=rng.choice(sizes),
            stepsize=stepsize,
            steps=rng.choice([1, 10**12]),
        )
        theory = report(experiment, target_gap=rng.choice(sizes), mixing_accuracy=rng.choice(rates))
        json.dumps(theory.model_dump(), allow_nan=False)
        assert TheoryReport.model_validate_json(theory.model_dump_json()) == theory
        assert len(str(theory)) < 6000


def test_a_bad_option_is_rejected():
    with pytest.raises(InvalidInput, match="target_gap"):
        report(build_experiment(), target_gap=0)


def test_a_report_loads_no_compiler():
    script = (
        "import sys, sbr_core.theory as theory;"
        "theory.report({'game': {'kind': 'catalog', 'name': 'garnet'}});"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
