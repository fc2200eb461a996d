"""A learner that a caller steps runs the same updates as a job, and respects action masks."""

import numpy as np
import pytest

import sbr_core
from examples.plugin.sbr_optimistic_q import OptimisticQ
from sbr_core import InvalidInput
from sbr_core.algorithms.registry import parse_algorithm
from sbr_core.algorithms.sampled.stepping import SteppedLearner
from tests.reference.sampled import (
    ReferenceEnvironment,
    build_random_matrix,
    build_random_stochastic,
)

PAPER = {
    "stepsize": {"kind": "diminishing", "alpha": 20, "beta": 9, "offset": 20},
    "temperature": 1,
}
ALGORITHMS = [
    {"name": "independent_q"},
    {"name": "wolf_phc"},
    {"name": "vi_sbr"},
    {"name": "bandit_mirror"},
    {"name": "vi_sbr", "inner_steps": 100} | PAPER,
    OptimisticQ(),
]
GAMES = {
    "matrix": build_random_matrix(4, 3),
    "ragged": build_random_stochastic([(2, 3), (3, 1), (1, 2), (4, 4)]),
    "episodic": build_random_stochastic([(2, 3), (3, 2), (2, 2)], terminal=True, discount=1),
}
every_algorithm = pytest.mark.parametrize(
    "algorithm",
    list(map(parse_algorithm, ALGORITHMS)),
    ids=["independent_q", "wolf_phc", "vi_sbr", "bandit_mirror", "paper", "plugin"],
)


def create_stepper(algorithm, action_count, state_count=1, discount=0.0):
    """Return a stepper on all rows, and a function that returns its estimates."""
    learner = SteppedLearner(algorithm, action_count, state_count, discount)
    shared, rows = learner.create_shared(0), learner.initial_rows.copy()
    return learner.bind(shared, rows), lambda: learner.extract_estimates(shared, rows)


@every_algorithm
@pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
def test_a_jobs_samples_give_its_actions_and_estimates(algorithm, game):
    algorithm = algorithm.model_copy(update={"steps": 1000})
    experiment = {"game": game, "algorithm": algorithm, "record_samples": 1000}
    result, environment = sbr_core.run(experiment), ReferenceEnvironment(experiment, 0)
    samples, game = result.samples[0], environment.game
    states = sorted(set(samples.states))
    for player in range(2):
        masks = game.get_action_mask(player)
        stepper, get_estimates = create_stepper(algorithm, *masks.shape[::-1], game.discount)
        for step, state in enumerate(samples.states):
            uniform_sample = environment.get_action_samples(step)[player]
            action = stepper.select_action(state, masks[state], uniform_sample)
            assert action == samples.actions[step][player]
            reward, next_state = samples.player_rewards[step][player], samples.next_states[step]
            stepper.update(state, action, reward, next_state, samples.terminated[step])
        run = result.runs[0]
        for name, actual in get_estimates().items():
            expected = (run.policies if name == "policy" else run.estimates[name])[player]
            for state in states:
                row = actual[state][masks[state]] if actual.ndim == 2 else actual[state]
                np.testing.assert_array_equal(row, expected if game.is_matrix else expected[state])


@every_algorithm
def test_two_rows_at_a_time_give_the_same_bits(algorithm):
    learner, generator = SteppedLearner(algorithm, 3, 5, 0.9), np.random.default_rng(0)
    if learner.needs_all_rows:
        with pytest.raises(ValueError, match="stages need 5"):
            learner.bind(learner.create_shared(0), learner.initial_rows[:2].copy())
        return
    shared, rows = learner.create_shared(1), learner.initial_rows.copy()
    stored_shared, stored_rows = shared.copy(), rows.copy()
    stepper = learner.bind(shared, rows)
    for _ in range(500):
        states, reward = generator.permutation(5)[:2], generator.random()
        pair = stored_rows[states]
        pair_stepper = learner.bind(stored_shared, pair)
        action = stepper.select_action(states[0])
        assert pair_stepper.select_action(0) == action
        stepper.update(states[0], action, reward, states[1])
        pair_stepper.update(0, action, reward, 1)
        stored_rows[states[0]] = pair[0]
    np.testing.assert_array_equal(stored_rows, rows)


def play_bandit(stepper, masks, payoffs):
    actions = []
    for mask in masks:
        actions.append(action := stepper.select_action(0, mask))
        assert mask is None or mask[action]
        stepper.update(0, action, payoffs[action], 0)
    return np.array(actions)


@every_algorithm
def test_a_fixed_mask_is_a_smaller_game(algorithm):
    masked, get_masked_estimates = create_stepper(algorithm, 5)
    small, get_small_estimates = create_stepper(algorithm, 3)
    legal_actions, payoffs = np.array([1, 2, 4]), np.array([9, -3, -1, 9, -2])
    actions = play_bandit(masked, [[0, 1, 1, 0, 1]] * 2000, payoffs)
    small_actions = play_bandit(small, [None] * 2000, payoffs[legal_actions])
    np.testing.assert_array_equal(actions, legal_actions[small_actions])
    policy = get_masked_estimates()["policy"][0]
    np.testing.assert_array_equal(policy[legal_actions], get_small_estimates()["policy"][0])
    assert policy.argmax() == 2
    assert policy[0] == policy[3] == 0


@every_algorithm
def test_varying_masks_are_respected_and_the_best_action_is_found(algorithm):
    stepper, get_estimates = create_stepper(algorithm, 4)
    masks = np.random.default_rng(0).random((20_000, 4)) < 0.6
    masks = np.vstack([[1, 0, 0, 0], masks[masks.any(axis=1)]])
    actions = play_bandit(stepper, masks, [-1, -2, 2, -1])
    assert np.mean(actions[-2000:][masks[-2000:, 2] == 1] == 2) > 0.75
    assert get_estimates()["policy"][0].sum() == pytest.approx(1)


@every_algorithm
def test_a_newly_legal_action_keeps_what_was_learned(algorithm):
    stepper, get_estimates = create_stepper(algorithm, 3)
    play_bandit(stepper, [[1, 0, 1]] * 5000, [5, 0, 7])
    before = get_estimates()
    stepper.select_action(0)
    after = get_estimates()
    np.testing.assert_allclose(after["q"][0, ::2], before["q"][0, ::2], atol=1e-9)
    assert after["policy"][0].argmax() == 2


def test_a_warm_start_is_restricted_to_the_mask():
    algorithm = parse_algorithm({"name": "wolf_phc", "initial_policies": [[0.5, 0.1, 0.4]]})
    stepper, get_estimates = create_stepper(algorithm, 3)
    stepper.select_action(0, [0, 1, 1])
    np.testing.assert_allclose(get_estimates()["policy"], [[0, 0.2, 0.8]])


@pytest.mark.parametrize(
    ("method", "arguments", "pointer"),
    [
        ("select_action", (2,), "/state"),
        ("select_action", (-1,), "/state"),
        ("select_action", (0, [1, 1]), "/action_mask"),
        ("select_action", (0, [0, 0, 0]), "/action_mask"),
        ("update", (0, 3, 0.0, 0), "/action"),
        ("update", (0, 0, np.nan, 0), "/reward"),
        ("update", (0, 0, 0.0, 2), "/next_state"),
    ],
)
def test_invalid_steps_are_rejected(method, arguments, pointer):
    stepper, _ = create_stepper(parse_algorithm({"name": "independent_q"}), 3, 2, 0.5)
    with pytest.raises(InvalidInput) as caught:
        getattr(stepper, method)(*arguments)
    assert caught.value.problems[0].pointer == pointer


@pytest.mark.parametrize("name", ["minimax_q", "fictitious_play", "omwu"])
def test_a_learner_that_needs_more_than_its_payoffs_is_rejected(name):
    with pytest.raises(InvalidInput, match="payoffs alone"):
        SteppedLearner(parse_algorithm({"name": name}), 3)
