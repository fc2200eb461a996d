"""The rules of the self-scaling learners, and the invariants that hold at any budget."""

import numpy as np
import pytest

import sbr_core
import sbr_core.theory
from benchmarks.harness import build_catalog_spec
from benchmarks.penalized_games import PENALIZED_GAMES
from sbr_core import Experiment, InvalidInput, Limits
from sbr_core.algorithms.process import Setup
from sbr_core.algorithms.sampled import tuning
from sbr_core.algorithms.sampled.tuning import PowerLaw
from sbr_core.execution.plan import build_plan
from sbr_core.schema.parsing import parse
from tests.reference import self_scaling as reference
from tests.reference.sampled import (
    ReferenceEnvironment,
    build_random_matrix,
    build_random_stochastic,
)

parametrize_learners = pytest.mark.parametrize("learner", ["vi_sbr", "bandit_mirror"])

RAGGED_SHAPES = [(2, 3), (3, 1), (1, 2), (4, 4)]
PENALTY_MATRIX = {"kind": "matrix", "payoffs": [[2, -1, 0], [-1, 1, 0.5], [0, 0, 1], [-1e3] * 3]}
GAMES = {
    "matrix": build_random_matrix(5, 4, 300),
    "dominated": PENALTY_MATRIX,
    "continuing": build_random_stochastic(RAGGED_SHAPES, 300),
    "episodic": build_random_stochastic(RAGGED_SHAPES, terminal=True),
    "horizon": build_catalog_spec("garnet", states=3, horizon=3),
    "big_match": build_catalog_spec("big_match"),
    "general-sum": build_catalog_spec("battle_of_the_sexes"),
    "three players": {
        "kind": "n_player",
        "payoffs": np.random.default_rng(0).random((3, 2, 3, 2)),
    },
}
STEP_COUNT = 600
SAMPLE_CHUNK_LENGTH = 1000


def start_process(game, algorithm, run_count=9, record_samples=0):
    plan = build_plan(parse(Experiment, {"game": game, "algorithm": algorithm}), Limits())
    return plan.algorithm.start(Setup(plan.game, 3, range(run_count), record_samples))


def run_learner(game, learner, steps, runs=1, checkpoints=1, **fields):
    algorithm = {"name": learner, "steps": steps} | fields
    experiment = {"game": game, "algorithm": algorithm, "runs": runs, "checkpoints": checkpoints}
    return sbr_core.run(experiment)


def get_gaps(result):
    return result.trajectory.metrics["nash_gap"].mean


def assert_matches_transcription(
    game, learner, fields=None, law_overrides=None, step_count=STEP_COUNT, **attributes
):
    """Replay each player's own observations through the transcription, and compare the results.

    Return the last player's transcription.
    """
    fields = fields or {}
    algorithm = {"name": learner, "steps": step_count} | fields
    process = start_process(game, algorithm, record_samples=step_count)
    chunks = []
    for start in range(0, step_count, SAMPLE_CHUNK_LENGTH):
        stop = min(start + SAMPLE_CHUNK_LENGTH, step_count)
        process.advance(start, stop)
        chunks.append(process.read_samples(start, stop))
    samples = {name: np.concatenate([chunk[name] for chunk in chunks], 1) for name in chunks[0]}
    run = 8
    environment = ReferenceEnvironment({"game": game, "algorithm": algorithm, "seed": 3}, run)
    snapshot, game = process.take_snapshot(), process.game
    table, agent_class = (
        (tuning.SMOOTHED, reference.AnchoredResponse)
        if learner == "vi_sbr"
        else (tuning.MIRROR, reference.BanditMirror)
    )
    laws = table.select_laws(game.discount) | (law_overrides or {})
    stage_length = fields.get("inner_steps")
    for player in range(game.player_count):
        agent = agent_class(
            laws,
            game.action_counts[:, player],
            game.discount,
            has_stages=bool(stage_length),
            suppresses="exploration" not in fields,
        )
        vars(agent).update(attributes)
        for step in range(step_count):
            state = agent.states[samples["states"][run, step]]
            action = samples["actions"][run, step, player]
            policy = agent.get_sampling_policy(state)
            uniform_sample = environment.get_action_samples(step)[player]
            assert action == np.searchsorted(policy.cumsum(), uniform_sample, "right")
            reward = samples["player_rewards"][run, step, player]
            successor = agent.states[samples["next_states"][run, step]]
            agent.update(state, action, reward, successor, samples["terminated"][run, step])
            if stage_length and (step + 1) % stage_length == 0:
                agent.finish_stage()
        actual = {"policy": snapshot.policies, **snapshot.estimates}
        for name, rows in ({"policy": agent.get_policy()} | agent.get_estimates()).items():
            for index, row in enumerate(rows):
                if agent.states[index].visit_count:
                    actual_row = np.atleast_1d(actual[name][player][run, index])[: np.size(row)]
                    np.testing.assert_allclose(actual_row, row, rtol=1e-7, atol=1e-7, err_msg=name)
    return agent


@parametrize_learners
@pytest.mark.parametrize("game", GAMES)
def test_default_rule_matches_its_transcription(learner, game):
    assert_matches_transcription(GAMES[game], learner)


@parametrize_learners
@pytest.mark.parametrize("kind", ["matrix", "every state", "one of two actions", "pit", "rounds"])
def test_a_new_epoch_matches_the_transcription(learner, kind):
    agent = assert_matches_transcription(PENALIZED_GAMES[kind](1e4), learner, step_count=6000)
    assert agent.epoch_count >= 1


def test_late_windows_match_the_transcription():
    game = PENALIZED_GAMES["unequal costs"](1e30)
    agent = assert_matches_transcription(game, "bandit_mirror", step_count=34_000)
    assert agent.window_count > 128


@parametrize_learners
def test_explicit_loops_hold_values_fixed(learner):
    assert_matches_transcription(GAMES["continuing"], learner, {"inner_steps": 50})


@pytest.mark.parametrize("normalize_q", [False, True])
@pytest.mark.parametrize("temperature", [0.05, 500])
def test_explicit_temperature_and_exploration_match_the_transcription(temperature, normalize_q):
    fields = {"temperature": temperature, "normalize_q": normalize_q}
    laws = {"exploration": PowerLaw(0.2)}
    assert_matches_transcription(
        GAMES["continuing"], "vi_sbr", fields | {"exploration": 0.2}, laws, **fields
    )


def test_explicit_mirror_parameters_are_constant_and_in_payoff_units():
    fields = {"alpha": 0.1, "eta": 1e-4, "damping": 20, "exploration": 5, "averaging_power": 2}
    laws = {name: PowerLaw(value) for name, value in fields.items()}
    assert_matches_transcription(
        GAMES["matrix"], "bandit_mirror", fields, laws, absolute_names=fields
    )


def test_a_mirror_parameter_with_a_power_is_the_value_at_the_last_step():
    fields = {"eta": 1e-4, "eta_power": 0.5, "offset": 25}
    # 600 visits plus the offset are 1/16 of the reference visit count.
    laws = {"eta": PowerLaw(1e-4 / 4, -0.5), "offset": PowerLaw(25), "policy_offset": PowerLaw(25)}
    assert_matches_transcription(
        GAMES["matrix"], "bandit_mirror", fields, laws, absolute_names=["eta"]
    )
    assert not run_learner(GAMES["matrix"], "bandit_mirror", 1, **fields).algorithm.is_anytime


def test_an_explicit_temperature_leads_to_the_logit_equilibrium():
    game = build_random_matrix(4, 4)
    expected = sbr_core.run({"game": game, "algorithm": {"name": "qre", "temperature": 0.1}})
    actual = run_learner(game, "sbr", 10**6, temperature=0.1)
    np.testing.assert_allclose(actual.runs[0].policies, expected.runs[0].policies, atol=0.02)


@parametrize_learners
@pytest.mark.parametrize("game", ["matrix", "continuing", "episodic"])
@pytest.mark.parametrize("fields", [{}, {"inner_steps": 100}])
def test_the_state_at_a_step_is_independent_of_the_budget(learner, game, fields):
    short, long = (
        start_process(GAMES[game], {"name": learner, "steps": steps} | fields)
        for steps in (1300, 10**7)
    )
    short.advance(0, 1300)
    long.advance(0, 777)
    long.advance(777, 1300)
    for name, array in short.state.items():
        np.testing.assert_array_equal(array, long.state[name])


@parametrize_learners
@pytest.mark.parametrize("game", ["matrix", "continuing", "episodic"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-290, 0), (1e290, 0), (1, 1e4), (50, -75)])
def test_policies_are_invariant_to_the_payoff_unit_and_origin(learner, game, scale, shift):
    game, field = GAMES[game], "payoffs" if game == "matrix" else "rewards"
    transformed = game | {field: [(scale * np.array(row) + shift).tolist() for row in game[field]]}
    expected, actual = (run_learner(spec, learner, 3000).runs[0] for spec in (game, transformed))
    for actual_policy, expected_policy in zip(actual.policies, expected.policies, strict=True):
        np.testing.assert_allclose(np.hstack(actual_policy), np.hstack(expected_policy), atol=1e-5)


@parametrize_learners
@pytest.mark.parametrize("payoff", [0, 1e-300, 0.1, -1e299])
@pytest.mark.parametrize("shape", [(1, 1), (3, 2)])
def test_constant_payoffs_keep_the_uniform_policy(learner, payoff, shape):
    matrix = {"kind": "matrix", "payoffs": np.full(shape, 10 * payoff)}
    stochastic = build_random_stochastic([shape] * 3, discount=0.75)
    stochastic["rewards"] = np.full((3, *shape), payoff)
    for game, value in (matrix, 10 * payoff), (stochastic, 4 * payoff):
        run = run_learner(game, learner, 30_000).runs[0]
        # An average of sampled actions has sampling error.
        tolerance = 1e-12 if learner == "vi_sbr" else 0.03
        np.testing.assert_allclose(run.policies[0], 1 / shape[0], atol=tolerance)
        np.testing.assert_allclose(run.estimates["q"][0], value, rtol=1e-12)


@parametrize_learners
def test_a_worse_action_is_dropped_when_the_others_tie_without_noise(learner):
    game = {"kind": "matrix", "payoffs": [[0], [0], [0], [-1]]}
    assert get_gaps(run_learner(game, learner, 10**5))[1] < 0.005


@parametrize_learners
def test_payoffs_of_1e_minus_300_are_learned(learner):
    initial_gap, final_gap = get_gaps(
        run_learner(build_random_matrix(4, 4, 1e-300), learner, 10**5)
    )
    assert final_gap < 0.15 * initial_gap


@parametrize_learners
@pytest.mark.parametrize("game", ["matrix", "continuing", "episodic", "horizon"])
def test_a_result_warm_starts_another_run(learner, game):
    first = run_learner(GAMES[game], learner, 300_000)
    fields = {"initial_policies": first.runs[0].policies}
    fields["initial_estimates"] = first.runs[0].estimates
    second = run_learner(GAMES[game], learner, 3000, checkpoints=20, **fields)
    uniform_gap, final_gap = get_gaps(first)
    assert get_gaps(second)[0] == pytest.approx(final_gap)
    assert get_gaps(second).max() < final_gap + 0.03 * uniform_gap
    added_visits = np.subtract(
        second.runs[0].estimates["visits"], first.runs[0].estimates["visits"]
    )
    assert added_visits[0].sum() == 3000


@parametrize_learners
def test_a_wrong_pure_warm_start_is_corrected(learner):
    game = {"kind": "matrix", "payoffs": [[2, -1], [-1, 1]]}
    gaps = get_gaps(run_learner(game, learner, 10**6, initial_policies=[[1, 0], [1, 0]]))
    assert gaps[0] == 3
    assert gaps[1] < 0.1


@parametrize_learners
@pytest.mark.parametrize("name", ["coordination", "stag_hunt", "congestion"])
def test_potential_games_reach_an_equilibrium(learner, name):
    result = run_learner(build_catalog_spec(name), learner, 300_000)
    assert get_gaps(result)[1] < 0.02
    assert "average_reward_2" in result.trajectory.metrics


@pytest.mark.parametrize(
    ("game", "curve"), [("general-sum", "lyapunov_q"), ("three players", "regularized_nash_gap")]
)
def test_curves_that_do_not_apply_are_rejected(game, curve):
    with pytest.raises(InvalidInput, match=f"/curves/0: {curve} needs"):
        run_learner(GAMES[game], "sbr", 10, curves=[curve])


@pytest.mark.parametrize("game", ["general-sum", "three players", "horizon"])
def test_the_theory_covers_no_general_sum_or_undiscounted_game(game):
    report = sbr_core.theory.report({"game": GAMES[game], "algorithm": {"name": "vi_sbr"}})
    assert report.covered is False
    assert "zero-sum games with a discount below 1" in report.verdict
