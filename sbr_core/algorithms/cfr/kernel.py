"""The iteration that every variant of counterfactual regret minimization shares."""

from typing import NamedTuple

import numpy as np

from sbr_core.compiler.arithmetic import maximum
from sbr_core.compiler.decorators import kernel
from sbr_core.compiler.lanes import fma, where
from sbr_core.numerics.sequence_form import SequenceForm
from sbr_core.numerics.sequence_passes import (
    add_to_parents,
    compute_block_mean,
    compute_direct_payoffs,
    compute_realization,
    get_rows,
    normalize_block,
)
from sbr_core.schema.arrays import Floats


class RegretRule(NamedTuple):
    """With r the instantaneous regret of iteration t (from 1), and R the cumulative regret:

    R = max(R, 0) * d(t - 1) + min(R, 0) * negative_retention + r, where d(t) = t^a / (t^a + 1);
    the next policy is proportional to max(R + prediction * r, 0), R being floored at 0 first if
    `negative_retention` is 0; and the average weights iteration t by t^averaging_power.
    """

    discount_power: float
    """a. Infinity means no discounting."""
    negative_retention: float
    prediction: float
    averaging_power: float


class CfrState(NamedTuple):
    """Sequence vectors."""

    regrets: Floats
    profile: Floats
    plan: Floats
    """The realization plan of `profile`."""
    average: Floats
    """The weighted sum of the plans so far."""


@kernel(allocates=False)
def run_iterations(
    form: SequenceForm,
    rule: RegretRule,
    state: CfrState,
    scratch: Floats,
    start_step: int,
    stop_step: int,
) -> None:
    """Update `state` in place, one player after another. `scratch` is two sequence vectors."""
    profile, plan, values = state.profile, state.plan, scratch[0]
    regret_rows, profile_rows, value_rows = (
        get_rows(state.regrets),
        get_rows(profile),
        get_rows(values),
    )
    average_rows, plan_rows = get_rows(state.average), get_rows(plan)
    player_count, floor = len(form.roots) - 1, -np.inf if rule.negative_retention else 0.0
    for player in range(player_count if start_step == 0 else 0):
        compute_realization(form, player, profile, plan)
    for step in range(start_step, stop_step):
        is_discounted = rule.discount_power < np.inf
        retention = 1 - 1 / (float(step) ** rule.discount_power + 1) if is_discounted else 1.0
        weight = float(step + 1) ** rule.averaging_power
        for player in range(player_count):
            compute_direct_payoffs(form, player, plan, values)
            for block in range(
                form.block_starts[player + 1] - 1, form.block_starts[player] - 1, -1
            ):
                mean, total = compute_block_mean(form, block, profile, values), 0.0
                add_to_parents(form, block, mean, values, scratch[1])
                for row in range(form.block_rows[block, 0], form.block_rows[block, 1]):
                    regret, previous = value_rows[row] - mean, regret_rows[row]
                    factor = where(previous > 0.0, retention, rule.negative_retention)
                    regret_rows[row] = cumulative = maximum(fma(previous, factor, regret), floor)
                    profile_rows[row] = score = maximum(
                        fma(rule.prediction, regret, cumulative), 0.0
                    )
                    average_rows[row] = fma(weight, plan_rows[row], average_rows[row])
                    total += score
                normalize_block(form, block, total, profile)
            compute_realization(form, player, profile, plan)
