"""Random general-sum games, and plain NumPy checks of their equilibria."""

from fractions import Fraction
from itertools import combinations, product

import numpy as np


def build_random_game(seed, action_counts, state_count=0, *, discount=0.9, levels=0, branching=3):
    """Return an `n_player` spec, of one move if `state_count` is 0. Few `levels` make ties."""
    rng = np.random.default_rng(seed)
    shape = len(action_counts), *[state_count][: bool(state_count)], *action_counts
    tables = list(rng.integers(levels, size=shape).astype(float) if levels else rng.random(shape))
    if not state_count:
        return {"kind": "n_player", "payoffs": tables}
    transitions = np.zeros((*shape[1:], state_count))
    branching = min(branching, state_count)
    for row in transitions.reshape(-1, state_count):
        row[rng.choice(state_count, branching, replace=False)] = rng.dirichlet(np.ones(branching))
    return {"kind": "n_player", "rewards": tables, "transitions": transitions, "discount": discount}


def average_over_others(table, profile, player):
    """Return `table[action 1, ..., action N, ...]` averaged over all actions but `player`'s."""
    for other in reversed(range(len(profile))):
        if other != player:
            table = np.tensordot(table, profile[other], (other, 0))
    return table


def compute_max_relative_gain(spec, policies):
    """Return the most that any player gains from any state, over that player's payoff range."""
    if "payoffs" in spec:
        tables, policies = np.array(spec["payoffs"])[:, None], [[policy] for policy in policies]
        transitions = np.zeros((*tables.shape[1:], 1))
    else:
        tables, transitions = np.array(spec["rewards"]), spec["discount"] * spec["transitions"]
    states, gains = np.arange(len(transitions)), []
    profiles = [[np.asarray(policy[state]) for policy in policies] for state in states]
    for player, table in enumerate(tables):
        table = (table - table.min()) / (np.ptp(table) or 1)
        rewards, chain = (
            np.array([average_over_others(data[s], profiles[s], player) for s in states])
            for data in (table, transitions)
        )
        policy, values = np.array(policies[player]), []
        assert policy.min() >= 0
        np.testing.assert_allclose(policy.sum(axis=1), 1, atol=1e-12)
        for _ in range(20):
            system = np.eye(len(states)) - np.einsum("sa,sat->st", policy, chain)
            values.append(np.linalg.solve(system, (policy * rewards).sum(axis=1)))
            policy = np.eye(policy.shape[1])[(rewards + chain @ values[-1]).argmax(axis=1)]
        gains.append((values[-1] - values[0]).max())
    return max(gains)


def list_extreme_equilibria(row_payoffs, column_payoffs):
    """Return the sorted `(x, y)` concatenations for small integer payoffs, by trying all bases."""
    row_count = len(row_payoffs)
    pairs = product(_list_vertices(column_payoffs.T), _list_vertices(row_payoffs))
    return sorted(
        tuple(map(float, x + y))
        for (x, x_slack), (y, y_slack) in pairs
        if not any(x[i] and y_slack[i] for i in range(row_count))
        and not any(weight and slack for weight, slack in zip(y, x_slack, strict=True))
    )


def _list_vertices(payoffs):
    """Return `(policy, slacks)` at each nonzero vertex of `{z >= 0: payoffs @ z <= 1}`."""
    matrix, size, vertices = payoffs - payoffs.min() + 1, payoffs.shape[1], set()
    constraints = np.vstack([matrix, -np.eye(size)])
    bounds = np.append(np.ones(len(matrix)), np.zeros(size))
    for rows in map(list, combinations(range(len(bounds)), size)):
        if determinant := abs(round(np.linalg.det(constraints[rows]))):
            # By Cramer's rule, these are integers.
            vertex = np.round(determinant * np.linalg.solve(constraints[rows], bounds[rows]))
            slacks = determinant * bounds - constraints @ vertex
            if slacks.min() >= 0 and vertex.any():
                policy = tuple(Fraction(int(weight), int(vertex.sum())) for weight in vertex)
                vertices.add((policy, tuple(slacks[: len(matrix)] > 0)))
    return vertices
