"""Direct implementations of the paper's Algorithms 1 and 2, in JAX and in numba."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np

from benchmarks.jax_forms import SIGNS, Form, get_rewards, sample_actions
from sbr_core.games.markov import MarkovGame

ALPHA, BETA, TEMPERATURE = 0.1, 0.001, 0.1


def build_dense_arrays(game: MarkovGame) -> tuple[Any, Any, Any]:
    """Return `game`'s rewards, successors and transition CDFs, by `[state, row, column]`."""
    shape = game.state_count, *game.max_action_counts
    rewards = game.rewards[0].reshape(shape)
    if game.is_matrix:
        return rewards, np.zeros((*shape, 1), np.int64), np.ones((*shape, 1))
    cumulative = game.probabilities.reshape(*shape, -1).cumsum(axis=-1)
    return rewards, game.successors.reshape(*shape, -1), cumulative


def _update_policies(form: Form, policies: Any, q: Any) -> Any:
    weights = jnp.exp((q - form.find_max(q)) * (1 / TEMPERATURE))
    return (1 - BETA) * policies + weights * (BETA / weights.sum(axis=0))


@partial(jax.jit, static_argnames="form")
def run_jax_sbr(payoffs: Any, form: Form, uniform_samples: Any) -> Any:
    """Run Algorithm 1 on `uniform_samples[step, player, run]`. Return the policies and q."""

    def take_step(carry: Any, samples: Any) -> Any:
        policies, q = _update_policies(form, *carry), carry[1]
        actions = sample_actions(policies, samples)
        rewards = get_rewards(payoffs, actions)
        q = form.update_entry(q, actions, lambda old: old + ALPHA * (rewards - old))
        return (policies, q), None

    shape = len(payoffs), *uniform_samples.shape[1:]
    start = jnp.full(shape, 1 / len(payoffs)), jnp.zeros(shape)
    return jax.lax.scan(take_step, start, uniform_samples)[0]


@partial(jax.jit, static_argnames="form")
def run_jax_vi_sbr(game: Any, discount: float, form: Form, uniform_samples: Any) -> Any:
    """Run Algorithm 2 on `uniform_samples[outer step, inner step, 3, run]`."""
    rewards, successors, cumulative = game
    state_count, action_count, _ = rewards.shape
    runs, players = jnp.arange(uniform_samples.shape[-1]), jnp.arange(2)[:, None]

    def take_step(values: Any, carry: Any, samples: Any) -> Any:
        policies, q, states = _update_policies(form, *carry[:2]), *carry[1:]
        actions = sample_actions(policies[:, :, states, runs], samples[:2])
        cells = states, *actions
        next_states = successors[*cells, (cumulative[cells].T[:-1] <= samples[2]).sum(axis=0)]
        targets = SIGNS * rewards[cells] + discount * values[:, next_states, runs]
        if form.is_masked:
            masked_actions = jnp.where(
                jnp.arange(state_count)[:, None] == states, actions[:, None], -1
            )
            q = form.update_entry(
                q, masked_actions, lambda old: old + ALPHA * (targets[:, None] - old)
            )
        else:
            entries = actions, players, states, runs
            q = q.at[entries].add(ALPHA * (targets - q[entries]), unique_indices=True)
        return (policies, q, next_states), None

    def take_outer_step(carry: Any, samples: Any) -> Any:
        values = (carry[0] * carry[1]).sum(axis=0)
        return jax.lax.scan(partial(take_step, values), carry, samples)[0], None

    shape = action_count, 2, state_count, len(runs)
    start = jnp.full(shape, 1 / action_count), jnp.zeros(shape), jnp.zeros_like(runs)
    return jax.lax.scan(take_outer_step, start, uniform_samples)[0]


@numba.njit(inline="always")
def _update_policy_and_sample(policy: Any, q: Any, weights: Any, current_state: int) -> int:
    state_count, action_count = q.shape
    for state in range(state_count):
        max_q, total = -np.inf, 0.0
        for action in range(action_count):
            max_q = max(max_q, q[state, action])
        for action in range(action_count):
            weights[action] = np.exp((q[state, action] - max_q) / TEMPERATURE)
            total += weights[action]
        for action in range(action_count):
            policy[state, action] += BETA * (weights[action] / total - policy[state, action])
    uniform_sample, sampled_index = np.random.random(), 0  # noqa: NPY002
    while (
        sampled_index < action_count - 1 and uniform_sample >= policy[current_state, sampled_index]
    ):
        uniform_sample -= policy[current_state, sampled_index]
        sampled_index += 1
    return sampled_index


@numba.njit(error_model="numpy")
def run_numba_loop(game: Any, discount: float, outer_steps: int, inner_steps: int) -> Any:
    """Run Algorithm 2 on the dense arrays `game`. With one state, it reduces to Algorithm 1."""
    rewards, successors, cumulative = game
    state_count, row_count, column_count = rewards.shape
    row_policy = np.full((state_count, row_count), 1 / row_count)
    column_policy = np.full((state_count, column_count), 1 / column_count)
    row_q, column_q = np.zeros((state_count, row_count)), np.zeros((state_count, column_count))
    row_v = np.zeros(state_count)
    column_v = np.zeros(state_count)
    weights = np.zeros(max(row_count, column_count))
    state = next_state = 0
    for _ in range(outer_steps):
        for _ in range(inner_steps):
            row = _update_policy_and_sample(row_policy, row_q, weights, state)
            column = _update_policy_and_sample(column_policy, column_q, weights, state)
            if state_count > 1:
                uniform_sample, sampled_index = np.random.random(), 0  # noqa: NPY002
                while (
                    sampled_index < successors.shape[3] - 1
                    and uniform_sample >= cumulative[state, row, column, sampled_index]
                ):
                    sampled_index += 1
                next_state = successors[state, row, column, sampled_index]
            reward = rewards[state, row, column]
            row_q[state, row] += ALPHA * (reward + discount * row_v[next_state] - row_q[state, row])
            column_q[state, column] += ALPHA * (
                discount * column_v[next_state] - reward - column_q[state, column]
            )
            state = next_state
        row_v = (row_policy * row_q).sum(axis=1)
        column_v = (column_policy * column_q).sum(axis=1)
    return row_policy, column_policy
