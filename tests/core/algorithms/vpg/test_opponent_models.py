import numpy as np
import pytest

from sbr_core.algorithms.process import Setup
from sbr_core.algorithms.vpg.opponent_models import learn_rewards, solve_models
from tests.reference import exact
from tests.reference import variational as reference
from tests.reference.experiments import (
    build_catalog_spec,
    plan_experiment,
    run_vpg,
    run_with_restarts,
)

MODELS = ["empirical", "variational"]


def start_process(game, **settings):
    plan = plan_experiment(game, {"name": "vpg", "opponent_model": "variational", **settings})
    return plan.algorithm.start(Setup(plan.game, 0, range(1)))


def compute_models(process):
    solve_models(process.workspace, process.model, process.vpg_state.beliefs)
    return [model[0] for model in process.split_profiles(process.vpg_state.beliefs)]


def update_rewards(process, counts):
    """Apply one reward update from each player's `[state, action]` `counts`."""
    compute_models(process)
    profile = np.concatenate(counts, axis=None, dtype=float)[None]
    learn_rewards(process.workspace, process.model, process.vpg_state.beliefs, profile, 1.0)


def test_the_model_of_the_true_rewards_matches_known_values():
    process = start_process(build_catalog_spec("team"))
    process.model.rewards[0] = process.game.rewards
    assert compute_models(process)[1][:, 0] == pytest.approx(
        [0.418554, 0.402879, 0.554881], abs=1e-6
    )


def test_reward_learning_approaches_the_observed_frequencies():
    process, history = start_process(build_catalog_spec("team")), []
    for _ in range(1000):
        update_rewards(process, [[[30, 10], [5, 15], [20, 20]]] * 2)
        history.append(compute_models(process)[1][:, 0])
    assert history[9] == pytest.approx([0.657662, 0.399534, 0.501024], abs=1e-6)
    assert history[-1] == pytest.approx([0.75, 0.25, 0.5], abs=1e-6)


@pytest.mark.parametrize(
    ("state_count", "player_count", "discount", "absorbing"),
    [(1, 2, 0.0, 0), (4, 3, 0.8, 0), (150, 2, 0.5, 0), (150, 2, 0.95, 3)],
)
def test_the_reward_gradient_matches_finite_differences(
    state_count, player_count, discount, absorbing
):
    game = exact.build_random_game(
        1, state_count, discount, player_count, absorbing=absorbing, actions=(2, 2)
    )
    tables, rng = reference.DenseTables(game), np.random.default_rng(2)
    frequencies, prior = rng.dirichlet([3, 3], (2, player_count, state_count))
    rewards = rng.normal(size=tables.rewards.shape)
    counts = rng.integers(20, size=prior.shape)
    process = start_process(game, prior=list(prior))
    process.model.frequencies[0] = frequencies.ravel()
    process.model.rewards[0] = rewards.reshape(player_count, -1)
    before = compute_models(process)
    update_rewards(process, counts)
    gradient = process.model.rewards[0].reshape(rewards.shape) - rewards

    for player in range(player_count):
        direction = rng.normal(size=tables.shape)
        lower, middle, upper = (
            reference.solve_soft_model(
                tables, player, rewards[player] + size * direction, frequencies, prior[player]
            )
            for size in (-1e-5, 0, 1e-5)
        )
        assert before[player] == pytest.approx(middle, abs=1e-10)
        slope = np.average(np.log(upper / lower), weights=counts[player]) / 2e-5
        assert (gradient[player] * direction).sum() == pytest.approx(slope, abs=1e-8)


def compute_model_errors(process, played, beliefs):
    vpg_state = process.vpg_state
    vpg_state.played[0], vpg_state.beliefs[0] = np.ravel(played), np.ravel(beliefs)
    return {
        name: values[0] for name, values in process.compute_metrics(process.take_snapshot()).items()
    }


def test_errors_and_bound_match_known_values():
    uniform = np.full((3, 2), 0.5)
    errors = compute_model_errors(
        start_process(build_catalog_spec("team"), temperature=1),
        [uniform] * 2,
        [uniform, [[0.6, 0.4]] * 3],
    )
    actual = [errors[x] for x in ("model_kl", "value_error", "q_error", "value_error_bound")]
    assert actual == pytest.approx([0.020136, 0.360235, 0.311465, 34.178827], abs=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_errors_match_a_transcription_and_stay_within_their_bounds(seed):
    rng = np.random.default_rng(seed)
    player_count, tau = 2 + seed % 2, rng.uniform(0.05, 2)
    game = exact.build_random_game(seed, 3, rng.uniform(0, 0.95), player_count, actions=(3, 3))
    game.rewards[:] *= 10 ** rng.uniform(-1, 2)
    tables = reference.DenseTables(game)
    played, perturbed = rng.dirichlet(np.ones(3), (2, player_count, 3))
    beliefs = played + rng.random() ** 2 * (perturbed - played)
    process = start_process(game, temperature=tau, mode="conditioned")
    log_policies = [rng.normal(scale=2, size=tables.shape) for _ in range(player_count)]
    log_policies = [
        logits - reference.compute_log_sum_exp(logits, 1 + i)
        for i, logits in enumerate(log_policies)
    ]
    rows = np.ravel([np.moveaxis(logits, 1 + i, -1) for i, logits in enumerate(log_policies)])
    process.vpg_state.log_policy[0], process.vpg_state.policy[0] = rows, np.exp(rows)
    errors = compute_model_errors(process, played, beliefs)

    expected = []
    for i in range(player_count):
        truth, belief = tables.compute_belief(i, played), tables.compute_belief(i, beliefs)
        kl = (belief * np.log(belief / truth)).reshape(3, -1).sum(axis=1)
        v, q = tables.compute_soft_values(i, truth, log_policies[i], tau)
        believed_v, believed_q = tables.compute_soft_values(
            i, belief, log_policies[i], tau, -tau * kl
        )
        expected.append([kl.max(), np.abs(v - believed_v).max(), np.abs(q - believed_q).max()])
    actual = [errors[name] for name in ("model_kl", "value_error", "q_error")]
    assert actual == pytest.approx(np.max(expected, axis=0), abs=1e-9)
    assert errors["value_error"] <= errors["value_error_bound"]
    assert errors["q_error"] <= errors["q_error_bound"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("game", ["stag_hunt", "congestion", "team"])
def test_online_learning_ends_near_the_exact_models_limit(game, model):
    limit = run_vpg(build_catalog_spec(game), temperature=0.2).runs[0].policies
    result = run_vpg(
        build_catalog_spec(game), {"runs": 3}, temperature=0.2, steps=500, opponent_model=model
    )
    for run in result.runs:
        assert np.abs(np.subtract(run.policies, limit)).max() < 0.05
        assert run.metrics["worst_state_gap"] <= run.fixed_point_gap_bound
    curves = result.trajectory.metrics
    assert (curves["value_error"].max <= curves["value_error_bound"].max).all()


def test_the_empirical_model_is_the_smoothed_frequency_of_the_latest_episodes():
    replay = {"episodes": 3, "episode_steps": 5, "capacity": 7}
    process = start_process(build_catalog_spec("team"), opponent_model="empirical", replay=replay)
    process.advance(0, 9)
    assert process.buffer.episodes.shape == (1, 7, 5)
    visits = np.bincount(process.buffer.episodes.ravel(), minlength=12).reshape(3, 2, 2)
    for model, counts in zip(
        process.take_snapshot().estimates["model"], [visits.sum(2), visits.sum(1)], strict=True
    ):
        assert model[0] == pytest.approx((counts + 1) / (counts.sum(axis=1, keepdims=True) + 2))


def test_episodes_follow_the_policies_and_the_transitions():
    policies = [[0.8, 0.2], [0.35, 0.65]]
    replay = {"episodes": 1000, "episode_steps": 50}
    process = start_process(build_catalog_spec("team"), initial_policies=policies, replay=replay)
    process.advance(0, 1)
    cells = process.buffer.episodes[0]
    assert np.bincount(cells[:, 0] // 4) / 1000 == pytest.approx([1 / 3] * 3, abs=0.06)
    seen = np.zeros((12, 3))
    np.add.at(seen, (cells[:, :-1], cells[:, 1:] // 4), 1)
    seen = seen.reshape(3, 2, 2, 3)
    expected = np.outer(*policies)[..., None] * reference.DenseTables(process.game).transitions
    assert seen / seen.sum(axis=(1, 2, 3), keepdims=True) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("mode", ["plain", "conditioned"])
def test_a_run_depends_only_on_the_seed_and_its_index(model, mode):
    game = exact.build_random_game(3, 60, 0.6, players=3, actions=(1, 2))
    settings = {"opponent_model": model, "mode": mode, "steps": 12, "replay": {"capacity": 25}}
    batched = run_vpg(game, {"runs": 3, "seed": 5}, **settings).runs
    plan = plan_experiment(game, {"name": "vpg", **settings}, runs=3, seed=5, checkpoints=2)
    single = run_with_restarts(plan, range(2, 3))
    assert {name: values[0] for name, values in single.metrics.items()} == batched[2].metrics
    assert batched[1].metrics != batched[2].metrics
    assert run_vpg(game, {"seed": 6}, **settings).runs[0].metrics != batched[0].metrics
