"""A run's policies in one state, under the game's labels."""

from typing import NamedTuple

import numpy as np

from sbr_core.execution.result import Run
from sbr_service.schemas import Labels


class Strategy(NamedTuple):
    """One player's action distribution and value in one state."""

    player: int
    """Numbered from 1."""
    value: float | None
    """None at every node of a graph except the root."""
    actions: list[tuple[str, float]]
    """`(label, probability)` in action order, or by descending probability if truncated."""
    omitted_count: int
    """The number of actions that `actions` leaves out."""
    player_name: str
    ratings: list[float]
    """For each of `actions`, its payoff against the other's policy. Empty if the run has none."""


def list_state_names(run: Run, labels: Labels) -> list[str]:
    """Return the names of the states or nodes that the policies of `run` cover.

    The list is empty unless `labels.policy_layout` has states or nodes.
    """
    match labels.policy_layout:
        case "by_node":
            return list(dict.fromkeys(node for policy in run.policies for node in policy))
        case "by_state":
            return labels.states or [str(index) for index in range(len(run.policies[0]))]
        case _:
            return []


def list_strategies(
    run: Run, labels: Labels, state_index: int, max_action_count: int
) -> list[Strategy]:
    """Return the strategy in `run` of each player who acts in one state.

    `state_index` indexes `list_state_names(run, labels)`. Each strategy lists at most
    `max_action_count` actions. The list is empty for a tree, or an unknown `policy_layout`.
    """
    if labels.policy_layout not in ("by_action", "by_state", "by_node"):
        return []
    state_names = list_state_names(run, labels)
    ratings = (run.model_extra or {}).get("ratings") if not state_names else None
    strategies = []
    for player, (policy, value) in enumerate(zip(run.policies, run.values, strict=True)):
        if labels.policy_layout == "by_state":
            policy, value = policy[state_index], value[state_index]
        elif labels.policy_layout == "by_node":
            node = state_names[state_index]
            if node not in policy:
                continue
            is_root = node == next(iter(policy))
            policy, value = policy[node], value if is_root else None
        is_truncated = len(policy) > max_action_count
        order = np.argsort(-policy, stable=True) if is_truncated else np.arange(len(policy))
        indices = order[:max_action_count].tolist()
        strategies.append(
            Strategy(
                player=player + 1,
                value=value,
                actions=[(get_action_name(labels, player, i), float(policy[i])) for i in indices],
                omitted_count=len(policy) - len(indices),
                player_name=get_player_name(labels, player),
                ratings=[ratings[player][index] for index in indices] if ratings else [],
            )
        )
    return strategies


def get_player_name(labels: Labels, player: int) -> str:
    """Return the name in `labels` of the index `player`."""
    return labels.players[player] if labels.players else f"Player {player + 1}"


def get_action_name(labels: Labels, player: int, action: int) -> str:
    """Return the name in `labels` of the index `action` of the index `player`."""
    return labels.actions[player][action] if labels.actions else f"action {action}"
