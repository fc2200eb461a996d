"""A finished sweep, as tables and figures."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

from pydantic import Field
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from sbr_core.errors import InvalidInput
from sbr_core.execution.notebook import format_summary_html
from sbr_core.execution.result import Result, Summary
from sbr_core.plots.curves import learning_curve_panels
from sbr_core.schema.base import OutputModel
from sbr_core.sweeps.parameters import format_parameters, format_point_label
from sbr_core.sweeps.summary import stream_sweep_csv, table
from sbr_core.trajectory import CURVE_COLUMNS, Trajectory

MAX_PREVIEW_CURVES = 32
_PREVIEW_STATISTICS = ("_mean", "_ci_low", "_ci_high")


class PointResult(OutputModel):
    parameters: dict[str, Any]
    status: str
    summary: Summary | None = None
    error: str | None = None
    result: Result | None = Field(default=None, exclude=True, repr=False)
    """In Python only."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PointResult) and dict(self) == dict(other)


class SweepResult(OutputModel):
    """The outcome of each point, with the same field names as the service's sweep."""

    status: str
    jobs: list[PointResult]

    def to_table(self) -> pd.DataFrame:
        """Return a row for each point: its axes, and the statistics of its final metrics."""
        return pd.DataFrame(table(self.jobs))

    def to_dataframe(self) -> pd.DataFrame:
        """Return the rows of each point's `Result.to_dataframe`, with a column for each axis."""
        columns = [*self._get_axes(), *CURVE_COLUMNS]
        frames = [
            result.to_dataframe().assign(**cells)[columns] for cells, result in self._list_results()
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the rows of `to_dataframe` to `path`."""
        curves = [job.result.get_output().segments if job.result else [] for job in self.jobs]
        with Path(path).open("wb") as file:
            file.writelines(stream_sweep_csv([job.parameters for job in self.jobs], curves))

    def plot(
        self, metric: str = "nash_gap", *, panels: str | None = None, **options: Any
    ) -> Figure:
        """Plot `metric` for each point, in a panel for each value of the axis `panels`.

        `options` are those of `learning_curves`.
        """
        if panels is not None and panels not in self._get_axes():
            detail = f"{panels!r} is not an axis; choose from {', '.join(self._get_axes())}"
            raise InvalidInput("/panels", detail)
        groups: dict[str, dict[str, Trajectory]] = {}
        for cells, result in self._list_results():
            title = format_point_label({panels: cells.pop(panels)}) if panels else ""
            group, label = groups.setdefault(title, {}), format_point_label(cells)
            if result.trajectory:
                group[f"{label} #{len(group) + 1}" if label in group else label] = result.trajectory
        return learning_curve_panels(groups or {"": {}}, metric, **options)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SweepResult) and dict(self) == dict(other)

    def __repr__(self) -> str:
        return f"<SweepResult: {self._describe()}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        frame, axes = self.to_table().dropna(axis=1, how="all"), self._get_axes()
        names = {*axes, "status", "count", "converged", "error"}
        columns = [name for name in frame if name in names or name.endswith(_PREVIEW_STATISTICS)]  # type: ignore[attr-defined]
        has_curves = len(self.jobs) <= MAX_PREVIEW_CURVES and any(
            result.trajectory and len(result.trajectory.steps) > 1
            for _, result in self._list_results()
        )
        panels = "game" if "game" in axes and len(axes) > 1 else None
        figure = self.plot(panels=panels, band="ci") if has_curves else None
        return format_summary_html(self._describe(), frame[columns], figure)

    def _describe(self) -> str:
        counts = Counter(job.status for job in self.jobs)
        statuses = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        return f"{statuses}, over {' and '.join(self._get_axes())}"

    def _get_axes(self) -> list[str]:
        return list(self.jobs[0].parameters) if self.jobs else []

    def _list_results(self) -> list[tuple[dict[str, Any], Result]]:
        """Return the formatted parameters and the result of each point that has one."""
        rows = format_parameters([job.parameters for job in self.jobs])
        return [(row, job.result) for row, job in zip(rows, self.jobs, strict=True) if job.result]
