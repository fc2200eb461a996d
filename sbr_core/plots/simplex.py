"""The path of a three-action policy on the probability simplex."""

from collections.abc import Sequence

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from sbr_core.errors import InvalidInput
from sbr_core.plots.figures import (
    COLORS,
    GRID_COLOR,
    LITERAL_TEXT,
    MUTED_COLOR,
    TEXT_COLOR,
    create_figure,
    format_label,
)
from sbr_core.schema.arrays import Floats
from sbr_core.trajectory import RunTrajectory

CORNERS = np.array([[0, 0], [1, 0], [0.5, 3**0.5 / 2]])
PANEL_INCHES = 3.6
GRID_PROBABILITIES = [0.25, 0.5, 0.75]


def simplex_path(
    trajectory: RunTrajectory, labels: Sequence[Sequence[str]] | None = None, *, state: int = 0
) -> Figure:
    """Plot the policies of `trajectory` in `state`, in one triangle per three-action player.

    `labels` holds the action names as `[player][action]`. Raises `InvalidInput` if the run recorded
    no policies, `state` is out of range, or no player has three actions.
    """
    paths = _extract_paths(trajectory, state)
    figure = create_figure(PANEL_INCHES * len(paths), PANEL_INCHES + 0.3)
    for panel, (player, path) in enumerate(paths.items()):
        axes = figure.add_axes((panel / len(paths), 0.08, 1 / len(paths), 0.83))
        names = labels[player][:3] if labels else [f"action {action}" for action in range(3)]
        _draw_triangle(axes, names)
        axes.set_title(f"Player {player + 1}", fontsize=11, y=1, color=TEXT_COLOR)
        color = COLORS[player % len(COLORS)]
        x, y = (path @ CORNERS).T
        axes.plot(x, y, color=color, linewidth=1.2)
        axes.plot(x[0], y[0], "o", color=color, markerfacecolor="white")
        axes.plot(x[-1], y[-1], "o", color=color, markeredgecolor=TEXT_COLOR)
    legend = f"○ step {trajectory.steps[0]:,}      ● step {trajectory.steps[-1]:,}"
    figure.text(0.5, 0.035, legend, ha="center", fontsize=9, color=MUTED_COLOR)
    return figure


def _extract_paths(trajectory: RunTrajectory, state: int) -> dict[int, Floats]:
    """Return the `[checkpoint, action]` policies in `state` of each three-action player."""
    if not trajectory.policies:
        raise InvalidInput(
            "", "this run has no recorded policies; it needs a checkpoint and keep_policies"
        )
    if trajectory.policy_layout == "by_node":
        raise InvalidInput(
            "", "a simplex plot needs a matrix or stochastic game, and a player with three actions"
        )
    is_by_state = trajectory.policy_layout == "by_state"
    paths = {}
    for player, history in enumerate(zip(*trajectory.policies, strict=True)):
        by_state = [policy if is_by_state else [policy] for policy in history]
        if not 0 <= state < len(by_state[0]):
            raise InvalidInput("/state", f"state={state} must be from 0 to {len(by_state[0]) - 1}")
        if len(by_state[0][state]) == 3:
            paths[player] = np.array([policy[state] for policy in by_state])
    if not paths:
        raise InvalidInput("", "a simplex plot needs a player with exactly three actions")
    return paths


def _draw_triangle(axes: Axes, names: Sequence[str]) -> None:
    axes.set(xlim=(-0.1, 1.1), ylim=(-0.12, 0.98), aspect="equal")
    axes.set_axis_off()
    for corner in range(3):
        other_corners = np.delete(CORNERS, corner, axis=0)
        for probability in GRID_PROBABILITIES:
            endpoints = probability * CORNERS[corner] + (1 - probability) * other_corners
            axes.plot(*endpoints.T, color=GRID_COLOR, linewidth=0.7)
    axes.plot(*CORNERS[[0, 1, 2, 0]].T, color=MUTED_COLOR, linewidth=1)
    label_positions = [(-0.04, -0.08, "left"), (1.04, -0.08, "right"), (0.5, 0.9, "center")]
    for (x, y, align), name in zip(label_positions, names, strict=True):
        axes.text(x, y, format_label(name, 20), ha=align, fontsize=9, **LITERAL_TEXT)
