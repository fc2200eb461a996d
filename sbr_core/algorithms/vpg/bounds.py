"""The theoretical bounds for `vpg`, and the errors that they bound.

The source states them for rewards in [0, 1]. A wider reward range scales their reward terms.
"""

import math

import numpy as np

from sbr_core.algorithms.vpg.ascent import Objective, VpgState, evaluate_soft_values
from sbr_core.compiler.decorators import kernel
from sbr_core.games.markov import MarkovGame
from sbr_core.numerics.joint_actions import compute_safe_log
from sbr_core.numerics.markov_chain import PolicyEvaluationWorkspace, compute_cell_values
from sbr_core.schema.arrays import Floats


def compute_smoothness(game: MarkovGame, temperature: float) -> float:
    """Return L, the smoothness in the logits of the potential of `game` at `temperature`.

    This is the bound of Lemma 5.4.
    """
    n, horizon = game.player_count, game.effective_horizon
    reward_term = 2 * (n + 1) ** 2 * float(_compute_reward_ranges(game).max()) * horizon**3
    entropy_term = 2 * (n * n + n + 1) * (1 + math.log(max(game.max_action_counts))) * horizon**2
    return reward_term + temperature * (entropy_term + (3 * n + 2) * horizon)


def compute_fixed_point_gap_bound(game: MarkovGame, temperatures: Floats) -> float:
    """Return the bound on any player's gain in `game` at a fixed point at `temperatures[player]`.

    It holds for plain mode with exact models.
    """
    return float((temperatures * np.log(game.max_action_counts)).max()) * game.effective_horizon


def compute_model_metrics(
    game: MarkovGame,
    workspace: PolicyEvaluationWorkspace,
    objective: Objective,
    vpg_state: VpgState,
) -> dict[str, Floats]:
    """Return the `[run]` opponent model errors of `vpg_state`, and their bounds.

    Each is the maximum over the players of `game`, for the soft values that `objective` defines
    (Proposition 4.6). Overwrites the scratch arrays of `workspace`.
    """
    kl, value_error, q_error = _compute_model_errors(
        workspace, objective, vpg_state._replace(q=np.empty_like(vpg_state.q))
    )
    tau, horizon = objective.temperatures, game.effective_horizon
    stage_range = _compute_reward_ranges(game) + tau * np.log(game.max_action_counts)
    bound = (2 * stage_range * np.sqrt(kl / 2) * horizon**2 + tau * kl * horizon).max(axis=1)
    return {
        "model_kl": kl.max(axis=1),
        "value_error": value_error.max(axis=1),
        "value_error_bound": bound,
        "q_error": q_error.max(axis=1),
        "q_error_bound": game.discount * bound,
    }


def _compute_reward_ranges(game: MarkovGame) -> Floats:
    ranges: Floats = np.maximum(np.ptp(game.rewards, axis=1), 1)
    return ranges


@kernel
def _compute_model_errors(
    workspace: PolicyEvaluationWorkspace, objective: Objective, vpg_state: VpgState
) -> Floats:
    """Return `[3, run, player]`: a belief's maximum KL divergence, V error and Q error.

    Overwrites `vpg_state.q` and the scratch arrays of `workspace`.
    """
    layout, (run_count, player_count, state_count) = workspace.layout, vpg_state.values.shape
    errors, zero_rewards = np.zeros((3, run_count, player_count)), np.zeros(len(workspace.table))
    true_values, model_values = np.empty(state_count), np.empty(state_count)
    for run in range(run_count):
        played, beliefs = vpg_state.played[run], vpg_state.beliefs[run]
        for player in range(player_count):
            for others, values in ((played, true_values), (beliefs, model_values)):
                for state in range(state_count):
                    kl = 0.0
                    for other in range(player_count):
                        slot = layout.slots[state, other]
                        for action in range(slot, slot + layout.counts[state, other]):
                            if other != player:
                                kl += others[action] * (
                                    compute_safe_log(others[action])
                                    - compute_safe_log(played[action])
                                )
                    errors[0, run, player] = max(errors[0, run, player], kl)
                    workspace.right_hand_side[state] = -objective.temperatures[player] * kl
                    values[state] = vpg_state.values[run, player, state]
                evaluate_soft_values(workspace, objective, vpg_state, run, player, others, values)
            for state in range(state_count):
                true_values[state] -= model_values[state]
                errors[1, run, player] = max(errors[1, run, player], abs(true_values[state]))
            compute_cell_values(workspace, zero_rewards, true_values)
            for difference in workspace.table:
                errors[2, run, player] = max(errors[2, run, player], abs(difference))
    return errors
