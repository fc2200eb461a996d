"""The equilibrium conditions of a tree in sequence form, smoothed by a logarithmic barrier.

With realization plans x > 0, slacks s > 0, a value v for each set, and a barrier parameter mu:

    E'v - g(x) - s = 0,    Ex = e,    x * s = mu * weights.

Ex = e says that each set's actions sum to its parent, and g(x) is what each action earns before its
player's next move. No player can gain more than the sum of its x * s, so mu = 0 is an equilibrium.
A *point* is x, s and v, end to end.
"""

from collections.abc import Callable

import numpy as np
lazy from scipy.sparse import csc_array
lazy from scipy.sparse.linalg import splu

from sbr_core.numerics.cancellation import call_interruptibly
from sbr_core.numerics.sequence_graph import SequenceGraph
from sbr_core.schema.arrays import Floats, Ints

# Smaller systems are factorized in milliseconds, so a thread would only add overhead.
MIN_INTERRUPTIBLE_SIZE = 500
REFINEMENT_COUNT = 1
PIVOT_THRESHOLD = 0.01
REGULARIZATION = 1e-7


class BarrierEquations:
    """`payoffs` is `[terminal of the graph, player]`, times chance's reach.

    If they are zero-sum, the Jacobian is a positive diagonal plus a skew-symmetric matrix. It is
    then factorized without row exchanges, which keeps it sparse. That is stable only while the
    diagonal is not too small, so `REGULARIZATION` times the payoffs at stake is added to it.
    """

    def __init__(self, graph: SequenceGraph, payoffs: Floats, is_zero_sum: bool) -> None:
        self.graph, self.payoffs, self.is_zero_sum = graph, payoffs, is_zero_sum
        self.action_count = count = graph.action_count
        self.size = count + graph.set_count
        # Each set's value follows its actions, so that in a zero-sum game no pivot is 0.
        ranks = graph.rank_sets()
        self.order = np.argsort(np.append(ranks[graph.action_sets], ranks), stable=True)
        self.positions = np.argsort(self.order)

        terminals, players, others = graph.list_interactions()
        self._pair_terminals, self._pair_payoffs = terminals, payoffs[terminals, players]
        self._pair_rows = graph.terminal_actions[terminals, players]
        self._pair_columns = graph.terminal_actions[terminals, others]
        actions, children = np.arange(count), np.flatnonzero(graph.parents < count)
        flow_rows = count + np.append(graph.action_sets, children)
        flow_columns = np.append(actions, graph.parents[children])
        signs = np.append(np.ones(count), -np.ones(len(children)))
        self._flow_entries = np.append(signs, -signs)
        rows = self.positions[np.concatenate([actions, self._pair_rows, flow_columns, flow_rows])]
        columns = np.concatenate([actions, self._pair_columns, flow_rows, flow_columns])
        keys, self._slots = np.unique(
            self.positions[columns] * self.size + rows, return_inverse=True
        )
        self._row_indices = (keys % self.size).astype(np.int32)
        self._column_starts = np.searchsorted(keys // self.size, np.arange(self.size + 1)).astype(
            np.int32
        )

    def split_point(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """Return views of x, s and v."""
        count = self.action_count
        return point[:count], point[count : 2 * count], point[2 * count :]

    def compute_mean_complementarity(self, point: Floats) -> float:
        """Return the mean of x * s."""
        plan, slacks, _ = self.split_point(point)
        return float((plan * slacks).mean())

    def compute_center(self, weights: Floats) -> Floats:
        """Return the solution for zero payoffs at mu = 1. Its s and v are proportional to mu."""
        graph = self.graph
        parents, stops = graph.parents.tolist(), np.cumsum(graph.action_counts).tolist()
        starts, subtree_weights = [0, *stops], [*weights.tolist(), 0.0]
        totals, reaches = [0.0] * graph.set_count, [0.0] * graph.set_count
        for index in reversed(range(graph.set_count)):
            totals[index] = sum(subtree_weights[starts[index] : stops[index]])
            subtree_weights[parents[index]] += totals[index]
        plan = [1.0] * (self.action_count + 1)
        for index, parent in enumerate(parents):
            reaches[index] = plan[parent]
            for action in range(starts[index], stops[index]):
                plan[action] = plan[parent] * subtree_weights[action] / totals[index]
        return np.concatenate([plan[:-1], weights / plan[:-1], np.divide(totals, reaches)])

    def compute_terminal_reach(self, plan: Floats) -> Floats:
        """Return the product of the players' probabilities on the path to each terminal."""
        reach: Floats = np.append(plan, 1.0)[self.graph.terminal_actions.T].prod(axis=0)
        return reach

    def compute_action_earnings(self, reach: Floats) -> Floats:
        """Return x * g(x), given the terminals' `reach` under x."""
        return self._sum_by_action(self.graph.terminal_actions, self.payoffs * reach[:, None])

    def call_with_system[T](self, point: Floats, function: Callable[[NewtonSystem], T]) -> T | None:
        """Return `function` of the system at `point`, or None if that is singular.

        `function` may be abandoned on cancellation, so it must not mutate anything.
        """

        def factorize_and_call() -> T | None:
            with np.errstate(all="ignore"):
                try:
                    system = NewtonSystem(self, point)
                except RuntimeError:
                    return None
                return function(system)

        if self.size < MIN_INTERRUPTIBLE_SIZE:
            return factorize_and_call()
        return call_interruptibly(factorize_and_call)

    def linearize(self, point: Floats) -> tuple[csc_array, Floats]:
        """Return the Jacobian in x and v, in elimination order, and the negated residuals."""
        graph, (plan, slacks, values) = self.graph, self.split_point(point)
        reach = self.compute_terminal_reach(plan)
        derivatives = self._pair_payoffs * reach[self._pair_terminals] / plan[self._pair_rows]
        derivatives /= plan[self._pair_columns]
        diagonal = slacks / plan
        if self.is_zero_sum:
            stakes = np.abs(derivatives) * plan[self._pair_columns]
            diagonal += REGULARIZATION * self._sum_by_action(self._pair_rows, stakes) / plan
        entries = np.concatenate([diagonal, -derivatives, self._flow_entries])
        matrix = csc_array(
            (np.bincount(self._slots, entries), self._row_indices, self._column_starts),
            shape=(self.size, self.size),
        )
        action_values = self.compute_action_earnings(reach) / plan
        action_values += self._sum_by_action(graph.parents, values)
        excess_flow = np.bincount(graph.action_sets, plan) - np.append(plan, 1.0)[graph.parents]
        return matrix, np.append(action_values - values[graph.action_sets] + slacks, excess_flow)

    def _sum_by_action(self, actions: Ints, amounts: Floats) -> Floats:
        return np.bincount(actions.ravel(), amounts.ravel(), self.action_count + 1)[:-1]


class NewtonSystem:
    """The factorized linearization of `equations` at `point`."""

    def __init__(self, equations: BarrierEquations, point: Floats) -> None:
        self._equations = equations
        self.plan, self.slacks, _ = equations.split_point(point)
        self._matrix, self._residuals = equations.linearize(point)
        self._factors = splu(
            self._matrix,
            permc_spec="NATURAL",
            diag_pivot_thresh=0.0 if equations.is_zero_sum else PIVOT_THRESHOLD,
            relax=1,
            panel_size=4,
            options={"SymmetricMode": True},
        )

    def solve(self, product_changes: Floats, is_tangent: bool = False) -> Floats:
        """Return the step that changes x * s by `product_changes`, to first order.

        It also removes the other equations' residuals, unless `is_tangent`.
        """
        equations, count = self._equations, len(self.plan)
        right_side = np.zeros(equations.size) if is_tangent else self._residuals.copy()
        right_side[:count] += product_changes / self.plan
        right_side = right_side[equations.order]
        solution = self._factors.solve(right_side)
        for _ in range(REFINEMENT_COUNT):
            solution += self._factors.solve(right_side - self._matrix @ solution)
        solution = solution[equations.positions]
        slack_changes = (product_changes - self.slacks * solution[:count]) / self.plan
        return np.concatenate([solution[:count], slack_changes, solution[count:]])

    def extrapolate_plan(self, step: Floats) -> Floats:
        """Return x after `step`, a step to mu = 0, with 0 for the actions that are vanishing."""
        plan = self.plan + step[: len(self.plan)]
        return np.where(plan > self.plan / 2, plan, 0.0)

    def compute_determinant_sign(self) -> float:
        """Return the sign of the Jacobian's determinant."""
        sign = float(np.sign(self._factors.U.diagonal()).prod())
        rows = self._factors.perm_r[np.argsort(self._factors.perm_c)].tolist()
        for index in range(len(rows)):
            while (target := rows[index]) != index:
                rows[index], rows[target], sign = rows[target], target, -sign
        return sign
