import numpy as np
import pytest

import sbr_core
from sbr_core import InvalidInput
from tests.reference.sampled import (
    ReferenceEnvironment,
    assert_matches,
    build_random_matrix,
    build_random_stochastic,
    compute_softmax,
)

CONSTANT = {"kind": "constant", "alpha": 0.5, "beta": 0.05}
DIMINISHING = {"kind": "diminishing", "alpha": 8, "beta": 4, "offset": 8}
BETA_ONE = {"kind": "constant", "alpha": 1, "beta": 1}
RAGGED_SHAPES = [(2, 3), (3, 1), (1, 2), (4, 4)]


def run_algorithm_2(environment):
    """The paper's Algorithm 2, line by line. With one state and no discount it is Algorithm 1."""
    game, algorithm, stepsize = (
        environment.game,
        environment.algorithm,
        environment.algorithm.stepsize,
    )
    q, policies = environment.build_tables(lambda n: 0.0), environment.build_tables(lambda n: 1 / n)
    if algorithm.initial_policies:
        policies = [
            [np.array(row, float) for row in np.atleast_2d(player_policies)]
            for player_policies in algorithm.initial_policies
        ]
    v = np.zeros((2, game.state_count))
    if algorithm.initial_estimates:
        q, v = (np.array(algorithm.initial_estimates[name], float) for name in "qv")
    fixed = algorithm.fixed_opponent
    learners = [2 - fixed.player] if fixed else [0, 1]
    if fixed:
        policies[fixed.player - 1] = np.broadcast_to(fixed.policy, np.shape(q[fixed.player - 1]))
    for _ in range(getattr(algorithm, "outer_steps", 1)):
        for k in range(getattr(algorithm, "inner_steps", algorithm.steps)):
            divisor = k + stepsize.offset if stepsize.kind == "diminishing" else 1
            for player in learners:
                for policy, row in zip(policies[player], q[player], strict=True):
                    scores = row / (np.linalg.norm(row) or 1) if algorithm.normalize_q else row
                    target = (1 - algorithm.exploration) * compute_softmax(
                        scores / algorithm.temperature
                    )
                    policy += (
                        stepsize.beta
                        / divisor
                        * (target + algorithm.exploration / len(scores) - policy)
                    )
            state, actions, rewards, next_state = environment.run_step(
                [player_policies[environment.state] for player_policies in policies]
            )
            for player in learners:
                error = (
                    rewards[player]
                    + game.discount * v[player, next_state]
                    - q[player][state][actions[player]]
                )
                q[player][state][actions[player]] += stepsize.alpha / divisor * error
        v = np.array(
            [list(map(np.dot, policies[player], q[player], strict=True)) for player in range(2)]
        )
    return policies, q, v


def assert_matches_reference(reference, game, algorithm, scale=1.0):
    experiment = {"game": game, "algorithm": algorithm, "runs": 9, "seed": 3, "checkpoints": 7}
    result = sbr_core.run(experiment | {"record_samples": 50})
    for run in (0, 8):
        environment = ReferenceEnvironment(experiment, run)
        policies, q, v = reference(environment)
        estimates = {"q": q, "v": v} if algorithm["name"] == "vi_sbr" else {"q": q}
        assert_matches(result.runs[run], environment.game, policies, scale, **estimates)
        samples = result.samples[run]
        recorded = zip(
            samples.states, samples.actions, samples.rewards, samples.next_states, strict=True
        )
        assert list(recorded) == environment.samples[:50]


VARIANTS = {
    "constant": {},
    "diminishing": {"stepsize": DIMINISHING},
    "beta of one": {"stepsize": BETA_ONE},
    "clock underflows": {"stepsize": CONSTANT | {"beta": 0.99}},
    "normalised": {"normalize_q": True},
    "exploring": {"exploration": 0.2},
    "noisy": {"reward_noise": {"values": [-1, 0, 3], "probabilities": [0.6, 0.2, 0.2]}},
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("shape", "scale"), [((3, 3), 1), ((1, 4), 1), ((5, 2), 300), ((1, 1), 1)])
def test_sbr_matches_algorithm_1(variant, shape, scale):
    algorithm = {"name": "sbr", "steps": 300, "temperature": 0.1, "stepsize": CONSTANT}
    assert_matches_reference(
        run_algorithm_2, build_random_matrix(*shape, scale), algorithm | VARIANTS[variant], scale
    )


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("scale", "terminal"), [(1, False), (300, True)])
def test_vi_sbr_matches_algorithm_2(variant, scale, terminal):
    algorithm = {"name": "vi_sbr", "outer_steps": 4, "inner_steps": 90, "temperature": 0.1}
    algorithm |= {"stepsize": CONSTANT} | VARIANTS[variant]
    assert_matches_reference(
        run_algorithm_2,
        build_random_stochastic(RAGGED_SHAPES, scale, terminal=terminal),
        algorithm,
        scale,
    )


@pytest.mark.parametrize("player", [1, 2])
@pytest.mark.parametrize("game", [build_random_matrix(3, 3), build_random_stochastic([(3, 3)] * 3)])
def test_a_fixed_opponent_does_not_learn(game, player):
    algorithm = {"name": "vi_sbr", "outer_steps": 3, "inner_steps": 100, "stepsize": CONSTANT}
    fixed = {"player": player, "policy": [0.7, 0, 0.3]}
    assert_matches_reference(run_algorithm_2, game, algorithm | {"fixed_opponent": fixed})


def test_initial_policies_constant_sums_and_noise_by_state():
    game = build_random_stochastic([(2, 2)] * 2)
    game["opponent_rewards"] = 5 - np.array(game["rewards"])
    algorithm = {
        "name": "vi_sbr",
        "steps": 300,
        "inner_steps": 60,
        "stepsize": DIMINISHING,
        "initial_policies": [[[1, 0], [0.2, 0.8]], [[0.5, 0.5], [0.9, 0.1]]],
        "reward_noise": {"values": [[-1, 1], [-0.1, 0.1]]},
    }
    assert_matches_reference(run_algorithm_2, game, algorithm)


@pytest.mark.parametrize("variant", ["constant", "normalised"])
def test_initial_estimates_replace_the_zero_start(variant):
    q = [[[0.3, -2], [1, 0.5]], [[0, 0.2], [-1, -1]]]
    algorithm = {"name": "vi_sbr", "outer_steps": 3, "inner_steps": 20, "stepsize": CONSTANT}
    algorithm |= {"initial_estimates": {"q": q, "v": [[1, 2], [0, -1]]}} | VARIANTS[variant]
    assert_matches_reference(run_algorithm_2, build_random_stochastic([(2, 2)] * 2), algorithm)


@pytest.mark.parametrize("scale", [1e-300, 1e290])
@pytest.mark.parametrize("temperature", [1e-320, 1.0, 1e300])
@pytest.mark.parametrize("normalize_q", [False, True])
def test_extreme_scales_and_temperatures_do_not_overflow(scale, temperature, normalize_q):
    algorithm = {"name": "vi_sbr", "steps": 2000, "temperature": temperature}
    for stepsize in (CONSTANT, None):
        options = {"stepsize": stepsize, "normalize_q": normalize_q}
        game = build_random_stochastic(RAGGED_SHAPES, scale)
        result = sbr_core.run({"game": game, "algorithm": algorithm | options, "runs": 5})
        assert 0 <= result.summary["nash_gap"].std < 40 * scale
        for policy in result.runs[0].policies:
            np.testing.assert_allclose([row.sum() for row in policy], 1, atol=1e-12)


def test_the_learner_finds_a_best_response_to_a_fixed_opponent():
    fixed = {"player": 2, "policy": [0.6, 0.3, 0.1]}
    algorithm = {"name": "vi_sbr", "steps": 10**6, "fixed_opponent": fixed}
    result = sbr_core.run({"game": build_random_stochastic([(3, 3)] * 5), "algorithm": algorithm})
    curve = result.trajectory.metrics["best_response_gap"].mean
    assert curve[-1] < 0.05 * curve[0]


def resolve_algorithm(game, **fields):
    algorithm = {"name": "vi_sbr", "stepsize": CONSTANT} | fields
    return ReferenceEnvironment({"game": game, "algorithm": algorithm}, 0).algorithm


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"steps": 1000}, (1000, 100, 10)),
        ({"steps": 1000, "outer_steps": 4}, (1000, 4, 250)),
        ({"steps": 1000, "inner_steps": 500}, (1000, 2, 500)),
        ({"outer_steps": 7, "inner_steps": 3}, (21, 7, 3)),
        ({"steps": 1009}, (1009, 92, 11)),
        ({"steps": 1009, "outer_steps": 92, "inner_steps": 11}, (1009, 92, 11)),
    ],
)
def test_omitted_loop_sizes_are_derived(fields, expected):
    algorithm = resolve_algorithm(build_random_stochastic(RAGGED_SHAPES), **fields)
    assert (algorithm.steps, algorithm.outer_steps, algorithm.inner_steps) == expected


def test_restarts_are_enabled_by_default_only_for_reducible_games():
    assert (
        resolve_algorithm(build_random_stochastic(RAGGED_SHAPES), steps=10).restart_probability == 0
    )
    reducible_game = build_random_stochastic(RAGGED_SHAPES, terminal=True)
    assert resolve_algorithm(reducible_game, steps=10).restart_probability == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"steps": 999, "outer_steps": 10, "inner_steps": 100}, "/steps"),
        ({"steps": 1000, "outer_steps": 3}, "/steps"),
        ({"stepsize": DIMINISHING | {"offset": 5}}, "/stepsize/alpha"),
        ({"reward_noise": {"values": [0, 1]}}, "/reward_noise/values"),
        ({"reward_noise": {"values": [[-1, 1]] * 3}}, "/reward_noise/values"),
        (
            {"reward_noise": {"values": [-1, 1], "probabilities": [1]}},
            "/reward_noise/probabilities",
        ),
        ({"fixed_opponent": {"player": 1, "policy": [0.5, 0.6]}}, "/fixed_opponent/policy"),
        ({"initial_policies": [[1, 0]]}, "/initial_policies"),
        ({"name": "sbr"}, "/name"),
    ],
)
def test_invalid_parameters_report_their_pointer(fields, pointer):
    with pytest.raises(InvalidInput) as error:
        resolve_algorithm(build_random_stochastic([(2, 2)] * 2), **fields)
    assert error.value.problems[0].pointer == "/algorithm" + pointer
