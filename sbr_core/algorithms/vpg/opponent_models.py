"""Models of each player's policy, learned from action counts.

The variational model is a soft best response, relative to a prior, to a reward table fitted by
maximum likelihood. The table is stored in units of the temperature, which therefore cancels.
"""

from typing import NamedTuple

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.games.chain_solver import ROUNDING_TOLERANCE
from sbr_core.numerics.joint_actions import (
    apply_softmax,
    compute_dot_product,
    compute_joint_probabilities,
    marginalize_table,
)
from sbr_core.numerics.markov_chain import (
    PolicyEvaluationWorkspace,
    compute_cell_values,
    solve_values,
    solve_visits,
)
from sbr_core.schema.arrays import Floats

TOLERANCE = 1e-12
MAX_NEWTON_STEPS = 50


class VariationalModel(NamedTuple):
    rewards: Floats
    """`[run, player, cell]`."""
    values: Floats
    """`[run, player, state]`: the soft values W."""
    frequencies: Floats
    """`[run, slot]`: the policies that each modeled player is assumed to respond to."""
    log_prior: Floats
    """`[slot]`."""
    logits: Floats
    """`[slot]`: scratch."""
    visits: Floats
    """`[state]`: scratch."""


@kernel(allocates=False)
def count_actions(
    workspace: PolicyEvaluationWorkspace, visits: Floats, ones: Floats, smooth: bool, out: Floats
) -> None:
    """Marginalize `visits[run, cell]` into the action counts `out[run, slot]`.

    If `smooth`, write add-one smoothed frequencies instead. `ones` is a profile of ones. Overwrites
    `workspace.scratch`.
    """
    layout = workspace.layout
    for run in range(len(visits)):
        row = out[run]
        for state in range(len(layout.counts)):
            for player in range(layout.counts.shape[1]):
                start = layout.cell_start[state]
                marginalize_table(
                    layout, state, ones, player, visits[run], start, row, workspace.scratch
                )
                if smooth:
                    slot, count = layout.slots[state, player], layout.counts[state, player]
                    total = compute_dot_product(row, slot, ones, slot, count) + count
                    for action in range(slot, slot + count):
                        row[action] = (row[action] + 1) / total


@kernel(allocates=False)
def solve_models(
    workspace: PolicyEvaluationWorkspace, model: VariationalModel, beliefs: Floats
) -> None:
    """Set `beliefs[run, slot]` to the soft responses to `model.rewards`, by Newton's method.

    Also mutates `model.values`, and the scratch arrays of `model` and `workspace`.
    """
    layout = workspace.layout
    for run in range(len(beliefs)):
        others, belief, logits = model.frequencies[run], beliefs[run], model.logits
        for player in range(layout.counts.shape[1]):
            rewards, values = model.rewards[run, player], model.values[run, player]
            is_solvable = workspace.discount > 0
            for _ in range(MAX_NEWTON_STEPS):
                compute_cell_values(workspace, rewards, values)
                table, residual, magnitude = workspace.table, 0.0, 0.0
                for state in range(len(values)):
                    start, end = layout.cell_start[state], layout.cell_start[state + 1]
                    slot, count = layout.slots[state, player], layout.counts[state, player]
                    marginalize_table(
                        layout, state, others, player, table, start, logits, workspace.scratch
                    )
                    for action in range(slot, slot + count):
                        logits[action] += model.log_prior[action]
                    value = apply_softmax(logits, belief, slot, count)
                    if workspace.is_episodic and workspace.is_terminal[state]:
                        value = 0.0
                    residual = max(residual, abs(value - values[state]))
                    magnitude = max(magnitude, abs(value))
                    compute_joint_probabilities(
                        layout, state, others, player, belief, workspace.occupancy, start
                    )
                    for cell in range(start, end):
                        value -= workspace.occupancy[cell] * (table[cell] - rewards[cell])
                    workspace.right_hand_side[state] = value
                if not is_solvable or residual <= TOLERANCE + 4 * ROUNDING_TOLERANCE * magnitude:
                    break
                is_solvable = solve_values(workspace, values)


@kernel(allocates=False)
def learn_rewards(
    workspace: PolicyEvaluationWorkspace,
    model: VariationalModel,
    beliefs: Floats,
    counts: Floats,
    learning_rate: float,
) -> None:
    """Add `learning_rate` times the mean log-likelihood gradient to `model.rewards`.

    `counts[run, slot]` holds the observed actions and `beliefs[run, slot]` the solved models.
    Overwrites `counts`, and the scratch arrays of `model` and `workspace`.
    """
    layout = workspace.layout
    state_count, player_count = layout.counts.shape
    for run in range(len(beliefs)):
        others, belief, gradient = model.frequencies[run], beliefs[run], counts[run]
        for player in range(player_count):
            sample_count = 0.0
            for state in range(state_count):
                slot, count = layout.slots[state, player], layout.counts[state, player]
                visits = 0.0
                for action in range(slot, slot + count):
                    visits += gradient[action]
                for action in range(slot, slot + count):
                    gradient[action] -= visits * belief[action]
                sample_count += visits
            if workspace.discount > 0:
                _add_propagated_gradient(workspace, player, others, belief, gradient, model.visits)
            for state in range(state_count):
                compute_joint_probabilities(
                    layout,
                    state,
                    others,
                    player,
                    gradient,
                    workspace.table,
                    layout.cell_start[state],
                )
            for cell in range(len(workspace.table)):
                model.rewards[run, player, cell] += (
                    learning_rate / sample_count * workspace.table[cell]
                )


@inline_function(allocates=False)
def _add_propagated_gradient(
    workspace: PolicyEvaluationWorkspace,
    player: int,
    others: Floats,
    belief: Floats,
    gradient: Floats,
    visits: Floats,
) -> None:
    """Add to `gradient[slot]` the effect of a reward on the action choices that lead to it.

    Each choice's error propagates forward through the chain. Overwrites `visits[state]`.
    """
    layout = workspace.layout
    for state in range(len(visits)):
        start = layout.cell_start[state]
        compute_joint_probabilities(layout, state, others, player, gradient, workspace.table, start)
        compute_joint_probabilities(
            layout, state, others, player, belief, workspace.occupancy, start
        )
        workspace.right_hand_side[state] = 0.0
    for cell in range(len(workspace.table)):
        for entry in range(workspace.successor_start[cell], workspace.successor_start[cell + 1]):
            workspace.right_hand_side[workspace.successors[entry]] += (
                workspace.table[cell] * workspace.probabilities[entry]
            )
    solve_visits(workspace, visits)
    for state in range(len(visits)):
        slot = layout.slots[state, player]
        for action in range(slot, slot + layout.counts[state, player]):
            gradient[action] += workspace.discount * belief[action] * visits[state]
