"""The baseline learners in JAX for matrix games, and minimax-Q on QuantEcon's compiled solver."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numba
import numpy as np
from quantecon.optimize import minmax

from benchmarks.jax_forms import Form, get_rewards, sample_actions
from benchmarks.learner_peers import ALPHA, BETA

EXPLORATION = 0.1


class Learners(NamedTuple):
    """The `[action, player, run]` arrays of all runs."""

    scores: Any
    policy: Any
    average: Any


def _get_payoffs_against(payoffs: Any, actions: Any) -> Any:
    """Return each action's payoff against the opponent's entry of `actions[player, run]`."""
    tables = jnp.hstack([payoffs, -payoffs.T])
    columns = actions[::-1] + jnp.array([[0], [len(payoffs)]])
    return tables.at[:, columns].get(mode="promise_in_bounds")


def _count_actions(form: Form, learners: Learners, actions: Any) -> Learners:
    return learners._replace(average=form.update_entry(learners.average, actions, lambda n: n + 1))


def _update_q(form: Form, payoffs: Any, q: Any, actions: Any) -> Any:
    rewards = get_rewards(payoffs, actions)
    return form.update_entry(q, actions, lambda old: old + ALPHA * (rewards - old))


def step_fictitious_play(
    form: Form, payoffs: Any, learners: Learners, step: Any, samples: Any
) -> Learners:
    actions = form.find_best_action(learners.scores)
    scores = learners.scores + _get_payoffs_against(payoffs, actions)
    return _count_actions(form, learners._replace(scores=scores), actions)


def step_regret_matching(
    form: Form, payoffs: Any, learners: Learners, step: Any, samples: Any
) -> Learners:
    weights = jnp.maximum(learners.scores, 1e-300)
    actions = sample_actions(weights, samples * weights.sum(axis=0))
    regrets = _get_payoffs_against(payoffs, actions) - get_rewards(payoffs, actions)
    return _count_actions(form, learners._replace(scores=learners.scores + regrets), actions)


def step_independent_q(
    form: Form, payoffs: Any, learners: Learners, step: Any, samples: Any
) -> Learners:
    random_actions = (samples * (len(payoffs) / EXPLORATION)).astype(int)
    actions = jnp.where(
        samples < EXPLORATION, random_actions, form.find_best_action(learners.scores)
    )
    q = _update_q(form, payoffs, learners.scores, actions)
    return _count_actions(form, learners._replace(scores=q), actions)


def step_wolf_phc(
    form: Form, payoffs: Any, learners: Learners, step: Any, samples: Any
) -> Learners:
    q, policy, average = learners
    q = _update_q(form, payoffs, q, sample_actions(policy, samples))
    average += (policy - average) / (step + 1)
    delta = jnp.where(((policy - average) * q).sum(axis=0) > 0, BETA, 2 * BETA)
    decrements = jnp.minimum(policy, delta / (len(q) - 1))
    total = decrements.sum(axis=0)
    policy = form.update_entry(policy - decrements, form.find_best_action(q), lambda p: p + total)
    return Learners(q, policy, average)


STEP_FUNCTIONS = {
    step.__name__.removeprefix("step_"): step
    for step in (step_fictitious_play, step_regret_matching, step_independent_q, step_wolf_phc)
}


@partial(jax.jit, static_argnames=["take_step", "step_count", "form"])
def run_jax_learner(
    take_step: Any, payoffs: Any, step_count: int, form: Form, uniform_samples: Any
) -> Learners:
    """Run `take_step` on `uniform_samples[step, player, run]`. Fictitious play needs one step's."""
    shape = len(payoffs), *uniform_samples.shape[1:]
    first_actions = (uniform_samples[0] * len(payoffs)).astype(int)
    scores = 1e-9 * jax.nn.one_hot(first_actions, len(payoffs), axis=0)
    start = Learners(scores, jnp.full(shape, 1 / len(payoffs)), jnp.zeros(shape))
    return jax.lax.fori_loop(
        0,
        step_count,
        lambda step, learners: take_step(form, payoffs, learners, step, uniform_samples[step]),
        start,
    )


@numba.njit
def _run_minimax_q(game: Any, discount: float, step_count: int, generator: Any) -> Any:
    rewards, successors, cumulative = game
    state_count, row_count, column_count = rewards.shape
    q, v, state = np.zeros((2, state_count, row_count, column_count)), np.zeros((2, state_count)), 0
    for _ in range(step_count):
        cell = state, int(generator.random() * row_count), int(generator.random() * column_count)
        next_state = successors[cell][np.searchsorted(cumulative[cell][:-1], generator.random())]
        for player in range(2):  # both tables hold player 1's payoffs
            q[player][cell] += ALPHA * (
                rewards[cell] + discount * v[player, next_state] - q[player][cell]
            )
            v[player, state] = minmax(q[player, state])[0]
        state = next_state
    return v


def run_minimax_q(game: Any, discount: float, step_count: int) -> Any:
    return _run_minimax_q(game, discount, step_count, np.random.default_rng(0))
