"""Computes a chart's geometry in percent of its area, so that it scales to any screen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from sbr_core.plots.ticks import compute_log_ticks
from sbr_core.schema.arrays import Floats
from sbr_core.trajectory import Band
from sbr_service.offload import sizing
from sbr_service.presentation.formatting import format_compact_number
from sbr_service.service import Service
from sbr_service.use_cases import outputs

MAX_LINES = 20
MAX_POINTS = 400
MAX_TICK_INTERVALS = 5
MIN_AXIS_SPAN = 1e-300
# Below this fraction of the largest value, a log axis would show only rounding error.
MIN_LOG_AXIS_RATIO = 1e-16


class ChartOptions(BaseModel):
    """The query parameters that choose a chart."""

    metric: str = "nash_gap"
    log_x: bool = False
    log_y: bool = True


class Line(NamedTuple):
    label: str
    job_index: int
    """The job's index, so that a line keeps its colour when other lines appear."""
    curve: str
    band: str
    """Polygon points: the mean plus or minus one standard deviation, within the runs' range."""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    is_log: bool
    ticks: list[float]

    def to_percent(self, values: Floats) -> Floats:
        """Return the position of each of `values` along the axis, clipped to 0 to 100."""
        low, high = self.low, self.high
        values = np.clip(values, low, high)
        if self.is_log:
            values, low, high = np.log(values), math.log(low), math.log(high)
        return (values - low) / (high - low) * 100

    @property
    def labels(self) -> list[tuple[float, str]]:
        positions = self.to_percent(np.array(self.ticks)).round(2).tolist()
        return list(zip(positions, map(format_compact_number, self.ticks), strict=True))


class Chart(NamedTuple):
    metric: str
    metrics: list[str]
    """Every metric that the jobs record."""
    x: Axis
    y: Axis
    lines: list[Line]
    omitted_count: int


def build_chart(service: Service, jobs: Mapping[str, str], options: ChartOptions) -> Chart | None:
    """Return the chart that `options` selects for `jobs`, which maps labels to job ids.

    Jobs with no curve are left out. Return None if no job has one.
    """
    charted_jobs = list(jobs.items())[:MAX_LINES]
    if service.pool and any(
        sizing.is_large_trajectory(service.store.artifacts.get_sizes(id)) for _, id in charted_jobs
    ):
        return service.pool.call(build_chart, jobs, options)
    all_trajectories = {label: outputs.load_trajectory(service, id) for label, id in charted_jobs}
    trajectories = {label: data for label, data in all_trajectories.items() if len(data.steps) > 1}
    metrics = list(dict.fromkeys(name for data in trajectories.values() for name in data.metrics))
    if not metrics:
        return None
    metric = options.metric if options.metric in metrics else metrics[0]
    curves = {
        label: (np.array(trajectory.steps, float), trajectory.metrics[metric])
        for label, trajectory in trajectories.items()
        if metric in trajectory.metrics
    }
    x = build_axis(np.concatenate([steps for steps, _ in curves.values()]), options.log_x)
    y = build_axis(
        np.concatenate([_compute_band_bounds(band) for _, band in curves.values()], axis=None),
        options.log_y,
    )

    lines = []
    for label, (steps, band) in curves.items():
        low, high = _compute_band_bounds(band)
        outline = (
            format_points(x, y, steps, high) + format_points(x, y, steps, low)[::-1]
            if band.std.any()
            else []
        )
        curve = " ".join(format_points(x, y, steps, band.mean))
        lines.append(Line(label, list(all_trajectories).index(label), curve, " ".join(outline)))
    return Chart(metric, metrics, x, y, lines, len(jobs) - len(charted_jobs))


def format_points(x: Axis, y: Axis, steps: Floats, values: Floats) -> list[str]:
    """Return up to `MAX_POINTS` SVG points for `steps` on the axis `x` and `values` on `y`."""
    start_index = int(x.is_log and steps[0] == 0)
    point_count = min(len(steps) - start_index, MAX_POINTS)
    indices = np.linspace(start_index, len(steps) - 1, point_count, dtype=int)
    positions = zip(x.to_percent(steps[indices]), 100 - y.to_percent(values[indices]), strict=True)
    return [f"{left:.2f},{top:.2f}" for left, top in positions]


def _compute_band_bounds(band: Band) -> tuple[Floats, Floats]:
    return np.maximum(band.mean - band.std, band.min), np.minimum(band.mean + band.std, band.max)


def build_axis(values: Floats, is_log: bool) -> Axis:
    """Return an axis that encloses `values`, logarithmic if `is_log` and any is positive."""
    maximum = float(values.max())
    if is_log and maximum > 0:
        ticks = compute_log_ticks(
            max(values[values > 0].min(), maximum * MIN_LOG_AXIS_RATIO), maximum
        )
        return Axis(ticks[0], ticks[-1], True, ticks)
    low = min(0.0, float(values.min()))
    span = max(max(maximum, 0.0) - low or 1.0, MIN_AXIS_SPAN)
    unit = 10.0 ** math.floor(math.log10(span / MAX_TICK_INTERVALS))
    step = next(
        unit * multiple
        for multiple in (1, 2, 5, 10)
        if unit * multiple * MAX_TICK_INTERVALS >= span
    )
    indices = range(math.floor(low / step), math.ceil((low + span) / step) + 1)
    ticks = [step * index for index in indices]
    return Axis(ticks[0], ticks[-1], False, ticks)
