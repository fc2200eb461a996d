"""Operations that the JAX baselines share, in each form that is fastest at some size.

Arrays are `[action, player, ..., run]`, so games must be square. With the runs on the last axis,
XLA vectorizes across them, which is faster than `vmap`'s default layout.
"""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)

# The actions in one iteration of a scan over actions. A small game then has no inner loop.
UNROLLED_ACTION_COUNT = 11
SIGNS = np.array([[1.0], [-1.0]])


class Form(NamedTuple):
    """One way to write a baseline's operations on the action axis."""

    is_masked: bool
    """Whether one action's entry is accessed through a one-hot mask, or by gather and scatter."""
    is_scanned: bool
    """Whether a maximum is an unrolled scan over the actions, or XLA's reduction."""

    def read_entry(self, array: Any, actions: Any) -> Any:
        if self.is_masked:
            return jnp.where(_build_mask(array, actions), array, 0).sum(axis=0)
        return jnp.take_along_axis(array, actions[None], 0, mode="promise_in_bounds")[0]

    def update_entry(self, array: Any, actions: Any, update: Callable[[Any], Any]) -> Any:
        """Return `array`, with the elementwise `update` applied to the entries of `actions`."""
        if self.is_masked:
            return jnp.where(_build_mask(array, actions), update(array), array)
        entries = array.at[actions, *jnp.indices(actions.shape, sparse=True)]
        values = update(self.read_entry(array, actions))
        return entries.set(values, mode="promise_in_bounds", unique_indices=True)

    def find_max(self, scores: Any) -> Any:
        if self.is_scanned:
            return _fold_actions(jnp.maximum, scores[0], scores[1:])
        return scores.max(axis=0)

    def find_best_action(self, scores: Any) -> Any:
        if not self.is_scanned:
            return scores.argmax(axis=0)

        def compare_action(best: Any, candidate: Any) -> Any:
            return jnp.maximum(best[0], candidate[0]), jnp.where(
                candidate[0] > best[0], candidate[1], best[1]
            )

        start = scores[0], jnp.zeros(scores.shape[1:], int)
        return _fold_actions(compare_action, start, (scores[1:], jnp.arange(1, len(scores))))[1]


FORMS = [Form(*flags) for flags in product((True, False), repeat=2)]


def _build_mask(array: Any, actions: Any) -> Any:
    return jnp.arange(len(array)).reshape(-1, *[1] * actions.ndim) == actions


def _fold_actions(combine: Any, start: Any, arrays: Any) -> Any:
    return jax.lax.scan(
        lambda carry, item: (combine(carry, item), None),
        start,
        arrays,
        unroll=UNROLLED_ACTION_COUNT,
    )[0]


def sample_actions(weights: Any, thresholds: Any) -> Any:
    """Return the first action whose cumulative `weights` exceed `thresholds`, or else the last.

    This scan is faster than `cumsum`, `associative_scan` and a triangular matrix product.
    """

    def add_weight(carry: Any, weight: Any) -> Any:
        total = carry[0] + weight
        return total, carry[1] + (total <= thresholds)

    start = jnp.zeros(thresholds.shape), jnp.zeros(thresholds.shape, int)
    return _fold_actions(add_weight, start, weights[:-1])[1]


def get_rewards(payoffs: Any, actions: Any) -> Any:
    """Return the `[player, run]` rewards of `actions[player, run]` in the zero-sum `payoffs`."""
    cells = actions[0] * len(payoffs) + actions[1]
    return SIGNS * payoffs.ravel().at[cells].get(mode="promise_in_bounds")


def draw_uniform_samples(*shape: int) -> Any:
    """Return samples for a whole job. NumPy's generator is faster than JAX's on a processor."""
    return np.random.Generator(np.random.SFC64(0)).random(shape)
