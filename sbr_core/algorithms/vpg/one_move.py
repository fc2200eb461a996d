"""The plain update with exact models and fixed stepsizes, in a one-move game.

With no values to solve for, a step is one pass over the payoffs and a softmax in SIMD lanes.
"""

import numpy as np

from sbr_core.algorithms.process import Setup
from sbr_core.algorithms.vpg.ascent import is_stationary
from sbr_core.algorithms.vpg.process import VpgProcess
from sbr_core.compiler.arithmetic import LOG2_E, exp2, maximum
from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.compiler.lanes import Lanes, fma, reduce_any, where
from sbr_core.numerics.action_lanes import (
    ActionMemory,
    find_group_max,
    find_lane_max,
    sum_lanes,
)
from sbr_core.numerics.joint_actions import MIN_PROBABILITY
from sbr_core.numerics.payoff_field import (
    PayoffField,
    PayoffTables,
    build_payoff_tables,
    compute_payoffs,
    get_array,
    get_field,
    get_groups,
    is_small_game,
)
from sbr_core.schema.arrays import Arrays, Floats
lazy from sbr_core.algorithms.vpg.algorithm import Vpg

POLICY, PREVIOUS_POLICY, LOGITS, Q, ALPHAS, INVERSE_TEMPERATURES = range(ARRAY_COUNT := 6)


class OneMoveProcess(VpgProcess):
    """The run of `VpgProcess`, up to rounding, if `algorithm` is plain and not adaptive."""

    def __init__(self, algorithm: Vpg, setup: Setup, alpha_factors: Floats) -> None:
        super().__init__(algorithm, setup, alpha_factors)
        assert algorithm.alpha
        counts, alphas = self.game.max_action_counts, alpha_factors * algorithm.alpha
        profile = [policy[0, 0] for policy in self.split_profiles(self.vpg_state.played)]
        self.arrays = ActionMemory(counts, ARRAY_COUNT)
        self.arrays.write(POLICY, profile)
        self.arrays.write(LOGITS, list(map(np.log, profile)))
        self.arrays.write(ALPHAS, alphas)
        self.arrays.write(INVERSE_TEMPERATURES, 1 / self.objective.temperatures)
        self.state = {"memory": self.arrays.memory, "converged": self.vpg_state.converged}
        self._run_ascent = _run_ascent.bind(
            build_payoff_tables(self.game.rewards, counts),
            self.arrays.memory,
            algorithm.tolerance,
            float(alphas.max()),
            self.vpg_state.converged,
        )

    def copy_raw_state(self) -> Arrays:
        played, previous, q = map(self.arrays.read, (POLICY, PREVIOUS_POLICY, Q))
        values = [
            (policy * (payoffs - temperature * np.log(np.maximum(policy, MIN_PROBABILITY)))).sum()
            for policy, payoffs, temperature in zip(
                previous, q, self.objective.temperatures, strict=True
            )
        ]
        return {
            "played": np.concatenate(played)[None],
            "q": np.concatenate(q)[None],
            "values": np.array(values)[None, :, None],
        }


@kernel(allocates=False)
def _run_ascent(
    tables: PayoffTables,
    memory: Floats,
    tolerance: float,
    max_alpha: float,
    converged: Floats,
    max_steps: int,
) -> int:
    """Take up to `max_steps` steps and return their count. Sets `converged[0]` if it stops."""
    if is_small_game(tables):
        step_count, converged[0] = _run_steps(
            get_field(tables, memory, True), tolerance, max_alpha, max_steps
        )
    else:
        step_count, converged[0] = _run_steps(
            get_field(tables, memory, False), tolerance, max_alpha, max_steps
        )
    return step_count


@inline_function(allocates=False)
def _run_steps(
    field: PayoffField, tolerance: float, max_alpha: float, max_steps: int
) -> tuple[int, bool]:
    for step in range(max_steps):
        compute_payoffs(field, POLICY, Q, step & 1 == 1)
        distance = magnitude = change = field.lanes * 0.0
        for player in range(field.player_count):
            player_distance, player_magnitude = _update_logits(field, player)
            distance, magnitude = (
                maximum(distance, player_distance),
                maximum(magnitude, player_magnitude),
            )
            change = maximum(change, _update_policy(field, player))
        magnitude, change = find_lane_max(magnitude), find_lane_max(change)
        if reduce_any(is_stationary(tolerance, max_alpha, distance, magnitude, change)):
            return step + 1, True
    return max_steps, False


@inline_function(allocates=False)
def _update_logits(field: PayoffField, player: int) -> tuple[Lanes, Lanes]:
    """Move `LOGITS` toward q / tau. Return their difference's range, and `[lane]` max |q / tau|."""
    logits, q, alphas = get_array(field, LOGITS), get_array(field, Q), get_array(field, ALPHAS)
    inverse_temperatures = get_array(field, INVERSE_TEMPERATURES)
    max_ascent = max_descent = field.lanes - np.inf
    magnitude = field.lanes * 0.0
    for group in range(*get_groups(field, player)):
        target, is_action = (
            q[group] * inverse_temperatures[group],
            inverse_temperatures[group] > 0.0,
        )
        ascent = target - logits[group]
        logits[group] = where(is_action, fma(alphas[group], ascent, logits[group]), -np.inf)
        max_ascent = maximum(max_ascent, where(is_action, ascent, -np.inf))
        max_descent = maximum(max_descent, where(is_action, 0.0 - ascent, -np.inf))
        magnitude = maximum(magnitude, maximum(target, 0.0 - target))
    return find_lane_max(max_ascent) + find_lane_max(max_descent), magnitude


@inline_function(allocates=False)
def _update_policy(field: PayoffField, player: int) -> Lanes:
    """Set `POLICY` to the softmax of `LOGITS`, and return the largest `[lane]` changes."""
    policy, previous = get_array(field, POLICY), get_array(field, PREVIOUS_POLICY)
    logits, groups = get_array(field, LOGITS), get_groups(field, player)
    max_logit = find_group_max(logits, groups)
    total = change = field.lanes * -0.0
    for group in range(*groups):
        logits[group] -= max_logit
        previous[group] = policy[group]
        policy[group] = exp2(logits[group] * LOG2_E)
        total += policy[group]
    normalizer = 1 / sum_lanes(total)
    for group in range(*groups):
        policy[group] *= normalizer
        difference = policy[group] - previous[group]
        change = maximum(change, maximum(difference, 0.0 - difference))
    return change
