"""Learning curves: a metric against steps, for one or more jobs."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.lines import Line2D

from sbr_core.errors import InvalidInput
from sbr_core.plots.axes import configure_axis
from sbr_core.plots.figures import (
    COLORS,
    GRID_COLOR,
    LITERAL_TEXT,
    MUTED_COLOR,
    create_figure,
    format_label,
)
from sbr_core.schema.arrays import Floats
from sbr_core.schema.messages import format_metric_title
from sbr_core.trajectory import Trajectory

# Inches.
WIDTH, AXES_HEIGHT, LEFT, RIGHT, TOP, BOTTOM, LEGEND_ROW_HEIGHT = 7.2, 3.4, 0.9, 0.3, 0.4, 0.6, 0.21
PANEL_WIDTH, PANEL_HEIGHT, HEADER_HEIGHT = 4.2, 2.7, 0.25
MAX_PANEL_COLUMNS, MAX_PANELS = 3, 36
CHARACTERS_PER_INCH = 12.8
MAX_LABEL_LENGTH = 72
LINE_STYLES = ["-", "--", ":", "-."]
MAX_LEGEND_ENTRIES = len(COLORS) * len(LINE_STYLES)
MAX_BAND_POINTS = 1000
# matplotlib's own arithmetic overflows near the limits of float64.
MAX_UNSCALED_EXPONENT = 100

type BandKind = Literal["std", "ci", "quantiles", "none"]
BAND_NOTES = {
    "std": "mean ± one standard deviation",
    "ci": "mean and 95% confidence interval",
    "quantiles": "median and 5% to 95% quantiles",
    "none": "",
}


class Curve(NamedTuple):
    steps: Floats
    center: Floats
    low: Floats
    high: Floats


def learning_curves(
    trajectories: Mapping[str, Trajectory],
    metric: str = "nash_gap",
    log_x: bool = False,
    log_y: bool = False,
    *,
    title: str = "",
    band: BandKind = "std",
) -> Figure:
    """Plot the mean of `metric` against steps for `trajectories`, which are keyed by label.

    `band` is one standard deviation on each side, clipped to the range of the runs (`std`), the 95%
    confidence interval of the mean (`ci`), or the 5% to 95% `quantiles` around the median. `log_x`
    and `log_y` select logarithmic axes; an axis with no positive value stays linear. `title` is
    drawn literally.

    A trajectory without `metric` appears only in the legend. Raises `InvalidInput` if every
    trajectory that has checkpoints lacks it.
    """
    return learning_curve_panels({"": trajectories}, metric, log_x, log_y, title=title, band=band)


def learning_curve_panels(
    panels: Mapping[str, Mapping[str, Trajectory]],
    metric: str = "nash_gap",
    log_x: bool = False,
    log_y: bool = False,
    *,
    title: str = "",
    band: BandKind = "std",
) -> Figure:
    """Plot each of `panels`, keyed by title, as `learning_curves` does, with one legend."""
    _check_options(panels, metric, band)
    has_data: dict[str, bool] = {}
    for trajectories in panels.values():
        for label, trajectory in trajectories.items():
            has_data[label] = has_data.get(label, False) or metric in trajectory.metrics
    labels = [
        format_label(label, MAX_LABEL_LENGTH) + ("" if is_drawn else " (no data)")
        for label, is_drawn in has_data.items()
    ]
    if len(labels) > MAX_LEGEND_ENTRIES:
        labels[MAX_LEGEND_ENTRIES - 1 :] = [f"and {len(labels) - MAX_LEGEND_ENTRIES + 1} more"]
    is_single = len(panels) == 1
    width = WIDTH if is_single else PANEL_WIDTH * min(len(panels), MAX_PANEL_COLUMNS)
    entry_length = max(map(len, labels), default=0) + 6
    column_count = max(1, int(width * CHARACTERS_PER_INCH) // entry_length)
    legend_row_count = math.ceil(len(labels) / column_count) if any(labels) else 0
    figure, all_axes = _create_axes(len(panels), width, legend_row_count)

    styles = {label: index for index, label in enumerate(has_data)}
    lines: dict[int, Line2D] = {}
    for axes, (panel_title, trajectories) in zip(all_axes, panels.items(), strict=True):
        by_style = {styles[label]: trajectory for label, trajectory in trajectories.items()}
        lines |= _draw_panel(axes, by_style, metric, log_x, log_y, band)
        text = ": ".join(filter(None, [title, panel_title])) if is_single else panel_title
        text = format_label(text, 48 if is_single else 36)
        axes.set_title(text, loc="left", fontsize=11, y=1, **LITERAL_TEXT)
    note = BAND_NOTES[band] if any(axes.collections for axes in all_axes) else ""
    if is_single:
        all_axes[0].set_title(note, loc="right", fontsize=8, y=1, color=MUTED_COLOR)
    else:
        y = 1 - HEADER_HEIGHT / figure.get_figheight()
        figure.text(LEFT / width, y, format_label(title, 60), fontsize=12, **LITERAL_TEXT)
        figure.text(1 - RIGHT / width, y, note, ha="right", fontsize=8, color=MUTED_COLOR)
    if any(labels):
        _add_legend(figure, [lines[index] for index in sorted(lines)], labels, column_count)
    return figure


def _check_options(panels: Mapping[str, Mapping[str, Trajectory]], metric: str, band: str) -> None:
    if band not in BAND_NOTES:
        raise InvalidInput("/band", f"is {band!r}; choose from {', '.join(BAND_NOTES)}")
    if not 1 <= len(panels) <= MAX_PANELS:
        raise InvalidInput("/panels", f"gives {len(panels)} panels; the range is 1 to {MAX_PANELS}")
    trajectories = [trajectory for panel in panels.values() for trajectory in panel.values()]
    recorded_metrics = {name for trajectory in trajectories for name in trajectory.metrics}
    if recorded_metrics and metric not in recorded_metrics:
        raise InvalidInput(
            "/metric",
            f"there is no curve of {format_label(metric, 60)}; "
            f"choose from {', '.join(sorted(recorded_metrics))}",
        )


def _draw_panel(
    axes: Axes,
    trajectories: Mapping[int, Trajectory],
    metric: str,
    log_x: bool,
    log_y: bool,
    band_kind: BandKind,
) -> dict[int, Line2D]:
    """Draw `trajectories`, which are keyed by style index, and return their lines."""
    bands = [item.metrics[metric] for item in trajectories.values() if metric in item.metrics]
    max_magnitude = max((np.abs([band.min, band.max]).max() for band in bands), default=0.0)
    exponent = max(math.floor(math.log10(max_magnitude or 1)), -300)
    unit = 10.0**exponent if abs(exponent) > MAX_UNSCALED_EXPONENT else 1.0
    log_x = log_x and any(any(trajectory.steps) for trajectory in trajectories.values())
    curves = {
        index: _build_curve(trajectory, metric, unit, log_x, band_kind)
        for index, trajectory in trajectories.items()
    }
    log_y = log_y and any((curve.center > 0).any() for curve in curves.values())
    configure_axis(axes, "x", "Steps", log_x)
    configure_axis(
        axes, "y", format_metric_title(metric) + ("" if unit == 1 else f" / {unit:.0e}"), log_y
    )
    lines = {index: _draw_center(axes, curve, index) for index, curve in curves.items()}
    if log_y:
        # A band that reaches nearly 0 would compress the lines.
        axes.set_ylim(axes.get_ylim()[0] / 2, None, auto=False)
        axes.set_ylim(top=1.3 * max(curve.high.max(initial=0) for curve in curves.values()))
    has_width = any((curve.low < curve.high).any() for curve in curves.values())
    if has_width and len(curves) <= len(COLORS):
        for index, curve in curves.items():
            _draw_band(axes, curve, COLORS[index % len(COLORS)], log_x)
    if not log_y and all((band.min >= 0).all() for band in bands):
        axes.set_ylim(bottom=0)
    if not bands:
        axes.text(0.5, 0.5, "No checkpoints yet", ha="center", color=MUTED_COLOR)
        axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[])
    return lines


def _build_curve(
    trajectory: Trajectory, metric: str, unit: float, log_x: bool, band_kind: BandKind
) -> Curve:
    if metric not in trajectory.metrics:
        return Curve(*np.zeros((4, 0)))
    band = {name: values / unit for name, values in trajectory.metrics[metric].model_dump().items()}
    center = low = high = band["mean"]
    if band_kind == "std":
        low = np.maximum(center - band["std"], band["min"])
        high = np.minimum(center + band["std"], band["max"])
    elif band_kind == "ci" and "ci_low" in band:
        low, high = band["ci_low"], band["ci_high"]
    elif band_kind == "quantiles" and "median" in band:
        center, low, high = band["median"], band["q05"], band["q95"]
    rows = np.array([trajectory.steps, center, low, high])
    rows[np.abs(rows) < 10.0 ** (-2 * MAX_UNSCALED_EXPONENT)] = 0
    return Curve(*(rows[:, rows[0] > 0] if log_x else rows))


def _create_axes(
    panel_count: int, width: float, legend_row_count: int
) -> tuple[Figure, list[Axes]]:
    column_count = min(panel_count, MAX_PANEL_COLUMNS)
    row_count = math.ceil(panel_count / column_count)
    axes_height = AXES_HEIGHT if panel_count == 1 else PANEL_HEIGHT
    cell_width, cell_height = width / column_count, BOTTOM + axes_height + TOP
    legend_height = LEGEND_ROW_HEIGHT * legend_row_count + 0.1 * bool(legend_row_count)
    height = legend_height + row_count * cell_height + HEADER_HEIGHT * (panel_count > 1)
    figure, all_axes = create_figure(width, height), []
    for index in range(panel_count):
        row, column = divmod(index, column_count)
        left = column * cell_width + LEFT
        bottom = legend_height + (row_count - 1 - row) * cell_height + BOTTOM
        axes_width = cell_width - LEFT - RIGHT
        axes = figure.add_axes(
            (left / width, bottom / height, axes_width / width, axes_height / height)
        )
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(MUTED_COLOR)
        axes.grid(color=GRID_COLOR, linewidth=0.7)
        axes.set_axisbelow(True)
        axes.set_xmargin(0)
        all_axes.append(axes)
    return figure, all_axes


def _draw_center(axes: Axes, curve: Curve, index: int) -> Line2D:
    is_point = len(curve.steps) == 1
    (line,) = axes.plot(
        curve.steps,
        curve.center,
        color=COLORS[index % len(COLORS)],
        linestyle=LINE_STYLES[index // len(COLORS) % len(LINE_STYLES)],
        linewidth=1.6,
        marker="o" if is_point else "",
        clip_on=not is_point,
    )
    return line


def _draw_band(axes: Axes, curve: Curve, color: str, log_x: bool) -> None:
    steps, _, low, high = curve
    if len(steps) > MAX_BAND_POINTS:
        grid = (np.geomspace if log_x else np.linspace)(steps[0], steps[-1], MAX_BAND_POINTS)
        steps, low, high = grid, np.interp(grid, steps, low), np.interp(grid, steps, high)
    axes.fill_between(steps, low, high, color=color, alpha=0.15, linewidth=0)


def _add_legend(figure: Figure, lines: list[Line2D], labels: list[str], column_count: int) -> None:
    # Set the labels afterwards, because matplotlib omits labels that start with an underscore.
    legend = figure.legend(
        lines[: len(labels)],
        [""] * len(labels),
        loc="lower center",
        ncols=column_count,
        frameon=False,
        fontsize=9,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL_TEXT)
