"""Lays out a sweep over two axes as a table whose cells are shaded by a final metric."""

from typing import NamedTuple

import numpy as np

from sbr_core.execution.result import Statistics
from sbr_core.sweeps import format_parameters
from sbr_service.presentation import formatting
from sbr_service.presentation.summaries import list_metric_names
from sbr_service.schemas import SweepJob, SweepState
from sbr_service.service import Service
from sbr_service.web import ranking

MAX_CELLS = 2500
LEVEL_COUNT = 10
# Values that span a larger ratio are shaded by their logarithm.
MAX_LINEAR_RATIO = 20


class Cell(NamedTuple):
    job: SweepJob
    text: str
    level: int | None
    """From 0 for the lowest value to `LEVEL_COUNT - 1`. None if the job has no value."""
    is_best: bool


class HeatMap(NamedTuple):
    metric: str
    metrics: list[str]
    row_axis: str
    column_axis: str
    columns: list[str]
    rows: dict[str, list[Cell | None]]
    """A cell is None if its job was deleted."""
    is_log: bool


def build_heat_map(service: Service, sweep: SweepState, metric: str) -> HeatMap | None:
    """Return the heat map of `metric`, or of the first metric if no job of `sweep` has it.

    Return None unless exactly two axes vary, a job has a summary and the cells fit `MAX_CELLS`.
    """
    jobs = sweep.jobs
    metrics = [
        name
        for name in list_metric_names([job.summary for job in jobs])
        if any(isinstance((job.summary or {}).get(name), Statistics) for job in jobs)
    ]
    if not metrics or len(jobs) > MAX_CELLS:
        return None
    # These include the points of deleted jobs, which keep the axes in the grid's order.
    parameters = service.store.sweeps.get(sweep.id).parameters
    points = format_parameters(list(parameters.values()))
    texts = {path: _format_axis([point[path] for point in points]) for path in points[0]}
    axes = [path for path in texts if len(set(texts[path])) > 1]
    if len(axes) != 2:
        return None
    rows, columns = (list(dict.fromkeys(texts[path])) for path in axes)
    if len(rows) * len(columns) > MAX_CELLS:
        return None
    metric = metric if metric in metrics else metrics[0]
    best_text = ranking.find_best_text(service, jobs, metric)
    cell_texts = [ranking.format_mean(service, job, metric) for job in jobs]
    # Shade what is displayed, and not its rounding error.
    levels, is_log = _compute_levels({text for text in cell_texts if text})
    positions = dict(zip(parameters, zip(texts[axes[0]], texts[axes[1]], strict=True), strict=True))
    cells = {
        positions[job.id]: Cell(job, text, levels.get(text), text == best_text)
        for job, text in zip(jobs, cell_texts, strict=True)
    }
    table = {row: [cells.get((row, column)) for column in columns] for row in rows}
    return HeatMap(metric, metrics, axes[0], axes[1], columns, table, is_log)


def _format_axis(values: list[object]) -> list[str]:
    """Format `values` as settings, or in full if that would merge different values."""
    texts = [formatting.flatten_fields({"": value}).get("", "default") for value in values]
    full_texts = list(map(str, values))
    return texts if len(set(texts)) == len(set(full_texts)) else full_texts


def _compute_levels(texts: set[str]) -> tuple[dict[str, int], bool]:
    """Return the level of each number in `texts`, and whether the levels are logarithmic."""
    values = np.array([float(text.replace(",", "")) for text in texts])
    positive = values[values > 0]
    is_log = bool(
        values.min() >= 0 and positive.size and positive.max() / MAX_LINEAR_RATIO > positive.min()
    )
    if is_log:
        values = np.log(np.maximum(values, positive.min() / 10 if 0 in values else 0))
    fractions = (values - values.min()) / (np.ptp(values) or 1)
    levels = (fractions * (LEVEL_COUNT - 1)).round().astype(int).tolist()
    return dict(zip(texts, levels, strict=True)), is_log
