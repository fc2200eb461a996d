"""Backward induction on dense tables, and games that end."""

import numpy as np

from tests.reference.exact import solve_with_highs


def build_horizon_spec(horizon, seed=0, payoff_sum=0.0, **fields):
    """Return a random constant-sum game with 3 states of 2x3 actions."""
    rng = np.random.default_rng(seed)
    rewards = rng.uniform(-1, 1, (3, 2, 3))
    return {
        "kind": "stochastic",
        "horizon": horizon,
        "rewards": rewards,
        "opponent_rewards": payoff_sum - rewards,
        "transitions": rng.dirichlet(np.ones(3), rewards.shape),
        **fields,
    }


def build_stopping_spec(spec, stop_probability):
    """Return `spec` with a discount of 1 and a last, terminal state, reached at a constant rate.

    Its other states have the values that `spec` has with a discount of `1 - stop_probability`.
    """
    transitions = np.pad(
        (1 - stop_probability) * spec["transitions"], [(0, 1), (0, 0), (0, 0), (0, 1)]
    )
    transitions[:-1, ..., -1], transitions[-1, ..., -1] = stop_probability, 1
    rewards = np.pad(spec["rewards"], [(0, 1), (0, 0), (0, 0)])
    return {"kind": "stochastic", "discount": 1, "rewards": rewards, "transitions": transitions}


def build_corridor_spec(rewards, slip, discount, order):
    """Return player 1's left-right walk. Position i pays `rewards[i]` and is state `order[i]`."""
    positions, zeros = np.arange(len(rewards)), np.zeros(len(rewards))
    entries = [
        [
            order,
            zeros + action,
            zeros,
            order[np.clip(positions + move, 0, len(order) - 1)],
            zeros + p,
        ]
        for action, direction in enumerate([-1, 1])
        for move, p in [(direction, 1 - slip), (-direction, slip)]
    ]
    return {
        "kind": "stochastic",
        "discount": discount,
        "rewards": np.tile(rewards[np.argsort(order), None, None], (1, 2, 1)),
        "transitions": {"entries": np.hstack(entries).T},
    }


def induct_backward(spec, solve_stage, rewards="rewards"):
    """Return `[time * states + state]` values, where `solve_stage(index, table)` gives each."""
    state_count = len(spec[rewards])
    values = np.zeros((spec["horizon"] + 1, state_count))
    for time in reversed(range(spec["horizon"])):
        tables = spec[rewards] + spec.get("discount", 1) * spec["transitions"] @ values[time + 1]
        values[time] = [
            solve_stage(time * state_count + s, table) for s, table in enumerate(tables)
        ]
    return values[:-1].ravel()


def compute_minimax_values(spec):
    return induct_backward(spec, lambda _, table: solve_with_highs(table))


def compute_nash_gap(spec, policies):
    """Return the Nash gap of `policies[player][time * states + state]`, from a uniform start."""
    x, y = policies
    row = induct_backward(spec, lambda index, table: (table @ y[index]).max())
    column = induct_backward(spec, lambda index, table: (x[index] @ table).min())
    return (row - column)[: len(spec["rewards"])].mean()
