"""A sweep's summary table, and its curves as CSV."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from sbr_core.execution.result import Summary
from sbr_core.execution.streams import stream_curve_rows
from sbr_core.exports import format_csv
from sbr_core.sweeps.parameters import format_parameters
from sbr_core.trajectory import CURVE_COLUMNS, Segment


class PointRecord(Protocol):
    """A point of a sweep, run locally or on a server."""

    @property
    def parameters(self) -> dict[str, Any]: ...
    @property
    def status(self) -> str: ...
    @property
    def summary(self) -> Summary | None: ...
    @property
    def error(self) -> str | None: ...


def table(points: Sequence[PointRecord]) -> list[dict[str, Any]]:
    """Return a flat record for each of `points`, with equal keys, as `pandas.DataFrame` takes."""
    statistics = [dict(_flatten_summary(point.summary or {})) for point in points]
    columns = dict.fromkeys(name for row in statistics for name in row)
    parameters = format_parameters([point.parameters for point in points])
    return [
        {
            **cells,
            "status": point.status,
            **(columns | row),
            "error": point.error,
        }
        for point, cells, row in zip(points, parameters, statistics, strict=True)
    ]


def table_csv(points: Sequence[PointRecord]) -> str:
    """Return the table of `points` as CSV."""
    records = table(points)
    return format_csv(records[0] if records else [], (record.values() for record in records))


def stream_sweep_csv(
    parameters: Sequence[Mapping[str, Any]], curves: Iterable[Iterable[Segment]]
) -> Iterator[bytes]:
    """Yield CSV with a column for each axis, and a row for each point, run, step and metric.

    `parameters` and `curves` have an entry for each point. Segments are ordered by run and step.
    """
    rows = format_parameters(parameters)
    yield format_csv([*(rows[0] if rows else ()), *CURVE_COLUMNS], []).encode()
    for cells, segments in zip(rows, curves, strict=True):
        yield from stream_curve_rows(segments, list(cells.values()))


def _flatten_summary(summary: Summary) -> Iterator[tuple[str, float | bool]]:
    for metric, value in summary.items():
        if isinstance(value, bool):
            yield metric, value
        else:
            for statistic, number in value.model_dump().items():
                yield ("count" if statistic == "count" else f"{metric}_{statistic}"), number
