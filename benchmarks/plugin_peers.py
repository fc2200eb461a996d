"""`optimistic_q` written directly on lanes, with no checks, and in JAX for matrix games."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.jax_forms import Form, get_rewards
from examples.plugin.sbr_optimistic_q import OptimisticQ
from sbr_core.algorithms.sampled.player_state import VALUE
from sbr_core.algorithms.sampled.process import SampledProcess, normalize_counts
from sbr_core.algorithms.sampled.rule import UpdateRule
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import is_below, reduce_max, sqrt, where

BONUS, MEMORY = OptimisticQ().bonus, OptimisticQ().memory
Q, COUNT, WIDTH, ACTION_STRIDE = 1, 2, 3, 3
INITIAL_WIDTH = OptimisticQ.variables["width"].initial


@inline_function(allocates=False)
def _select_action(parameters: Any, step: int, state: Any, uniform_sample: Any) -> Any:
    scale, best_action, best_score = 2 * parameters[0] * uniform_sample, 0, -math.inf
    for action in range(reduce_max(state.action_count)):
        entry = state.entries + ACTION_STRIDE * action
        score = entry[Q] + scale * entry[WIDTH]
        is_better = (score > best_score) & is_below(action, state.action_count)
        best_action = where(is_better, action, best_action)
        best_score = where(is_better, score, best_score)
    return best_action


@inline_function(allocates=False)
def _update_estimates(parameters: Any, step: int, state: Any, action: Any, transition: Any) -> None:
    q, counts, offset = state.entries + Q, state.entries + COUNT, ACTION_STRIDE * action
    count, old_q = counts[offset] + 1.0, q[offset]
    target = transition.reward + transition.continuation * transition.successor_value
    q[offset] = old_q + (parameters[1] + 1) / (parameters[1] + count) * (target - old_q)
    counts[offset], (state.entries + WIDTH)[offset] = count, 1.0 / sqrt(count)
    value = q[0]
    for other in range(1, reduce_max(state.action_count)):
        other_q = q[ACTION_STRIDE * other]
        value = where((other_q > value) & is_below(other, state.action_count), other_q, value)
    state.entries[VALUE] = value


class BuiltInProcess(SampledProcess):
    header_size, action_stride = Q, ACTION_STRIDE
    rule = UpdateRule(_select_action, _update_estimates)

    def initialize_player_state(self, player: int, view: Any) -> None:
        view[WIDTH] = INITIAL_WIDTH

    def extract_estimates(self, player: int, view: Any, clocks: Any) -> dict[str, Any]:
        return {"policy": normalize_counts(view[COUNT], self.game.get_uniform_policy(player))}


class BuiltInOptimisticQ(OptimisticQ):
    def start(self, setup: Any) -> BuiltInProcess:
        return BuiltInProcess(self, setup, (self.bonus, self.memory))


@partial(jax.jit, static_argnames="form")
def run_jax_optimistic_q(payoffs: Any, form: Form, uniform_samples: Any) -> Any:
    """Run `optimistic_q` on `uniform_samples[step, player, run]`. Return q, counts and widths."""

    def take_step(carry: Any, samples: Any) -> Any:
        q, counts, widths = carry
        actions = form.find_best_action(q + 2 * BONUS * samples * widths)
        rewards, count = get_rewards(payoffs, actions), form.read_entry(counts, actions) + 1
        stepsize, width = (MEMORY + 1) / (MEMORY + count), 1 / jnp.sqrt(count)
        return (
            form.update_entry(q, actions, lambda old: old + stepsize * (rewards - old)),
            form.update_entry(counts, actions, lambda _: count),
            form.update_entry(widths, actions, lambda _: width),
        ), None

    shape = len(payoffs), *uniform_samples.shape[1:]
    start = jnp.zeros(shape), jnp.zeros(shape), jnp.full(shape, INITIAL_WIDTH, float)
    return jax.lax.scan(take_step, start, uniform_samples)[0]
