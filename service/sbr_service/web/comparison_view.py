"""The table and the chart that compare several jobs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from fastapi import Query

from sbr_service.presentation.summaries import format_metric, list_metric_names
from sbr_service.schemas import Job
from sbr_service.service import Service
from sbr_service.web import ranking
from sbr_service.web.chart import Chart, ChartOptions, build_chart
from sbr_service.web.job_settings import get_payoff_scale
from sbr_service.web.paging import Pager

ROWS_PER_PAGE = 100


@dataclass(frozen=True)
class TableOptions:
    """The query parameters that order a comparison and choose its page."""

    sort: str = ""
    descending: bool = False
    page: Annotated[int, Query(ge=1)] = 1


class Row(NamedTuple):
    label: str
    job: Job
    cells: list[tuple[str, bool]]
    """`(text, is_best)` for each metric."""


class ComparisonView(NamedTuple):
    metrics: dict[str, bool]
    """Whether a higher value is better, for each metric."""
    rows: list[Row]
    pager: Pager
    chart: Chart | None
    is_unfinished: bool


def build_comparison_view(
    service: Service, jobs: Mapping[str, Job], options: TableOptions, chart_options: ChartOptions
) -> ComparisonView:
    """Return one page of `jobs`, which are keyed by label. The best is that of all pages."""

    def get_sort_key(label: str) -> tuple[bool, float]:
        mean = ranking.get_mean(jobs[label], options.sort)
        return mean is None, (mean or 0) * (-1 if options.descending else 1)

    metrics = list_metric_names([job.summary for job in jobs.values()])
    best_texts = {name: ranking.find_best_text(service, jobs.values(), name) for name in metrics}
    pager = Pager.create(len(jobs), ROWS_PER_PAGE, options.page)
    rows = []
    for label in sorted(jobs, key=get_sort_key)[pager.selection]:
        job = jobs[label]
        cells = [
            (
                format_metric(job.summary, name, get_payoff_scale(service, job)),
                ranking.format_mean(service, job, name) == best_texts[name],
            )
            for name in metrics
        ]
        rows.append(Row(label, job, cells))
    return ComparisonView(
        metrics={name: ranking.is_maximized(name) for name in metrics},
        rows=rows,
        pager=pager,
        chart=build_chart(service, {row.label: row.job.id for row in rows}, chart_options),
        is_unfinished=not all(job.is_finished for job in jobs.values()),
    )
