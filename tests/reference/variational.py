"""Variational policy gradient and flow equilibrium, transcribed in plain NumPy."""

from collections import Counter
from functools import reduce
from graphlib import TopologicalSorter
from string import ascii_lowercase

import numpy as np
from scipy import sparse


class DenseTables:
    """A Markov game with the same action counts in every state, as `[state, *actions]` arrays."""

    def __init__(self, game):
        self.shape = (game.state_count, *game.action_counts[0])
        self.rewards = game.rewards.reshape(-1, *self.shape)
        self.discount = game.discount
        self.player_count, self.state_count = game.player_count, game.state_count
        if game.is_matrix:
            self.transitions = np.ones((*self.shape, 1))
        else:
            arrays = game.probabilities, game.successors, game.successor_start
            chain = sparse.csr_array(arrays, shape=(game.rewards.shape[1], game.state_count))
            self.transitions = chain.toarray().reshape(*self.shape, -1)

    def expand_policy(self, player, policy):
        """Reshape the `[state, action]` `policy` of `player` to broadcast over joint actions."""
        return np.expand_dims(policy, self.get_other_axes(player))

    def get_other_axes(self, player):
        return tuple(1 + other for other in range(self.player_count) if other != player)

    def compute_belief(self, player, models):
        others = [self.expand_policy(j, model) for j, model in enumerate(models) if j != player]
        return reduce(np.multiply, others)

    def solve(self, joint, stage):
        """Return the discounted sum of `stage[state]` under the joint policy `joint`."""
        if not self.discount:
            return stage
        flat = self.transitions.reshape(self.state_count, -1, self.state_count)
        chain = (joint.reshape(self.state_count, 1, -1) @ flat)[:, 0]
        return np.linalg.solve(np.eye(self.state_count) - self.discount * chain, stage)

    def compute_cell_values(self, rewards, values):
        next_values = self.transitions.reshape(-1, self.state_count) @ values
        return rewards + self.discount * next_values.reshape(self.shape)

    def compute_soft_values(self, player, belief, log_policy, tau, bonus=0):
        joint = np.broadcast_to(belief * np.exp(log_policy), self.shape)
        stage = (
            (joint * (self.rewards[player] - tau * log_policy)).reshape(self.state_count, -1).sum(1)
        )
        values = self.solve(joint, stage + bonus)
        return values, self.compute_cell_values(self.rewards[player], values)


def compute_log_sum_exp(x, axis):
    maximum = x.max(axis=axis, keepdims=True)
    return maximum + np.log(np.exp(x - maximum).sum(axis=axis, keepdims=True))


def compute_entropy(policy):
    return -(policy * np.log(policy)).sum(axis=-1)


def run_vpg(tables, tau, mode, steps=5000, alpha=0.1, joint_entropy=False):
    """Return the played policies and the step count."""
    played = [np.full((tables.state_count, count), 1 / count) for count in tables.shape[1:]]
    log_policies = [
        np.log(tables.expand_policy(player, policy)) for player, policy in enumerate(played)
    ]
    for step in range(1, steps + 1):
        models, max_change = played.copy(), 0
        for i in range(tables.player_count):
            belief, others, bonus = tables.compute_belief(i, models), tables.get_other_axes(i), 0
            if joint_entropy:
                bonus = tau * sum(
                    compute_entropy(model) for j, model in enumerate(models) if j != i
                )
            q = tables.compute_soft_values(i, belief, log_policies[i], tau, bonus)[1]
            if mode == "plain":
                q = (belief * q).sum(axis=others, keepdims=True)
            new = (1 - alpha) * log_policies[i] + alpha * q / tau
            new -= compute_log_sum_exp(new, 1 + i)
            marginal = (belief * np.exp(new)).sum(axis=others)
            marginal /= marginal.sum(axis=1, keepdims=True)
            played[i] = marginal if mode == "plain" else 0.5 * played[i] + 0.5 * marginal
            max_change = max(
                max_change, np.abs(new - log_policies[i]).max(), np.abs(played[i] - models[i]).max()
            )
            log_policies[i] = new
        if max_change < 1e-12:
            return played, step
    return played, steps


def solve_soft_model(tables, player, rewards, frequencies, prior):
    """Return the variational model of `player` at temperature 1, by value iteration."""
    belief, values = tables.compute_belief(player, frequencies), np.zeros(tables.state_count)
    while True:
        u = (belief * tables.compute_cell_values(rewards, values)).sum(
            axis=tables.get_other_axes(player)
        )
        new = compute_log_sum_exp(u + np.log(prior), 1)
        if np.abs(new[:, 0] - values).max() < 1e-13:
            return prior * np.exp(u - new)
        values = new[:, 0]


class Graph:
    """A `graph` game spec. Policies are `{node: [one distribution per action axis]}`."""

    def __init__(self, spec):
        nodes, self.root = spec["nodes"], spec["root"]
        self.next = {name: np.array(node["next"]) for name, node in nodes.items() if "next" in node}
        self.utilities = {
            name: np.log(node["rewards"]) for name, node in nodes.items() if "rewards" in node
        }
        self.player_count = len(next(iter(self.utilities.values())))
        self.chance = {name: [np.array(x["chance"])] for name, x in nodes.items() if "chance" in x}
        edges = {name: table.ravel().tolist() for name, table in self.next.items()}
        self.reverse_order = [x for x in TopologicalSorter(edges).static_order() if x in edges]
        self.in_degrees = Counter(successor for targets in edges.values() for successor in targets)

    def build_uniform_policies(self):
        return {
            name: [np.full(count, 1 / count) for count in table.shape[: self.player_count]]
            + self.chance.get(name, [])
            for name, table in self.next.items()
        }

    def average_successor_values(self, name, rows, player, values):
        table = np.array([values[x] for x in self.next[name].flat]).reshape(self.next[name].shape)
        axes = ascii_lowercase[: table.ndim]
        inputs = ",".join([axes, *axes.replace(axes[player], "")])
        return np.einsum(f"{inputs}->{axes[player]}", table, *rows[:player], *rows[player + 1 :])

    def compute_response(self, policies, tau):
        response = {name: rows.copy() for name, rows in policies.items()}
        for i in range(self.player_count):
            values = {x: u[i] / tau - np.log(self.in_degrees[x]) for x, u in self.utilities.items()}
            for name in self.reverse_order:
                rows = policies[name]
                q = self.average_successor_values(name, rows, i, values)
                q = q + sum(compute_entropy(row) for j, row in enumerate(rows) if j != i)
                total = compute_log_sum_exp(q, 0)
                response[name][i] = np.exp(q - total)
                values[name] = total[0] - np.log(max(self.in_degrees[name], 1))
        return response

    def iterate_fixed_point(self, tau, damping=0.5, steps=5000):
        policies = self.build_uniform_policies()
        for _ in range(steps):
            response, residual = self.compute_response(policies, tau), 0
            for name, rows in policies.items():
                for i in range(self.player_count):
                    residual = max(residual, np.abs(response[name][i] - rows[i]).max())
                    rows[i] = (1 - damping) * rows[i] + damping * response[name][i]
            if residual < 1e-12:
                break
        return policies

    def compute_terminal_distribution(self, policies):
        reach_probabilities = Counter({self.root: 1.0})
        for name in reversed(self.reverse_order):
            joint = reduce(np.multiply.outer, policies[name])
            for successor, probability in zip(self.next[name].flat, joint.flat, strict=True):
                reach_probabilities[successor] += reach_probabilities[name] * probability
        return {name: reach_probabilities[name] for name in self.utilities}

    def compute_best_value(self, policies, player):
        values = {name: utility[player] for name, utility in self.utilities.items()}
        for name in self.reverse_order:
            values[name] = self.average_successor_values(name, policies[name], player, values).max()
        return values[self.root]


def build_random_graph(
    seed, player_count=2, inner_count=8, terminal_count=5, chance_probability=0.3
):
    """Return a graph spec with varying action counts, layer-skipping edges and parallel edges."""
    rng = np.random.default_rng(seed)
    nodes, reached = {}, {0}
    for index in range(inner_count + terminal_count):
        if index not in reached:
            continue
        if index >= inner_count:
            nodes[f"n{index}"] = {"rewards": np.exp(rng.normal(size=player_count)).tolist()}
            continue
        shape, node = rng.integers(1 + (index == 0), 4, player_count).tolist(), {}
        if rng.random() < chance_probability:
            shape, node = [*shape, 2], {"chance": rng.dirichlet([2, 2]).tolist()}
        successors = rng.integers(index + 1, inner_count + terminal_count, shape)
        reached.update(successors.flat)
        nodes[f"n{index}"] = node | {"next": np.char.add("n", successors.astype(str)).tolist()}
    return {"kind": "graph", "root": "n0", "nodes": dict(reversed(nodes.items()))}


def build_one_move_graph(utilities):
    """Return the graph spec of a matrix game with payoffs `utilities[player]`."""
    utilities = np.asarray(utilities)
    terminal_rewards = np.exp(utilities.reshape(len(utilities), -1).T)
    nodes = {
        f"end{index}": {"rewards": rewards.tolist()}
        for index, rewards in enumerate(terminal_rewards)
    }
    table = np.reshape(list(nodes), utilities.shape[1:]).tolist()
    return {"kind": "graph", "root": "start", "nodes": {"start": {"next": table}, **nodes}}


def build_grid_graph(move_count, rewards):
    """Return a grid where each player adds 0 or 1 per move, with terminal `rewards(x, y)`."""
    nodes = {
        f"{t},{x},{y}": {"next": [[f"{t + 1},{x + a},{y + b}" for b in (0, 1)] for a in (0, 1)]}
        if t < move_count
        else {"rewards": rewards(x, y)}
        for t in range(move_count + 1)
        for x in range(t + 1)
        for y in range(t + 1)
    }
    return {"kind": "graph", "root": "0,0,0", "nodes": nodes}
