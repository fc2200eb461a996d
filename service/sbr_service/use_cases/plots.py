"""Renders a job's plots."""

from typing import Literal

from pydantic import BaseModel, Field

from sbr_core.plots import learning_curves, render, simplex_path
from sbr_service.presentation.formatting import format_job_title
from sbr_service.service import Service
from sbr_service.use_cases import jobs, outputs


class PlotOptions(BaseModel, use_attribute_docstrings=True):
    """The query parameters of a plot."""

    kind: Literal["curve", "simplex"] = "curve"
    """A metric against steps, or the policies' path where a player has three actions."""
    metric: str | None = Field(default=None, max_length=100)
    """By default `nash_gap`, or else the first that the job records."""
    log_x: bool = False
    log_y: bool = False
    run: int | None = Field(default=None, ge=0)
    """By default, a curve shows all runs and a simplex shows run 0."""
    state: int = Field(default=0, ge=0)
    """The state whose policies a simplex shows."""


def render_plot(
    service: Service, job_id: str, options: PlotOptions, format: Literal["png", "svg"]
) -> bytes:
    """Return the plot of `job_id` that `options` selects, as an image in `format`."""
    job = jobs.get_job(service, job_id)
    if service.pool:  # Matplotlib is slow for a plot of any size.
        return service.pool.call(render_plot, job_id, options, format)
    if options.kind == "curve" and options.run is None:
        trajectory = outputs.load_trajectory(service, job_id)
    else:
        plan = service.store.artifacts.get_plan(job_id)
        trajectory = outputs.load_run_trajectory(service, job_id, plan, options.run or 0)
        if options.kind == "simplex":
            figure = simplex_path(trajectory, plan.game.action_labels, state=options.state)
            return render(figure, format)
    metrics = trajectory.metrics
    default_metric = "nash_gap" if "nash_gap" in metrics else next(iter(metrics), "nash_gap")
    figure = learning_curves(
        {"": trajectory},
        options.metric or default_metric,
        options.log_x,
        options.log_y,
        title=format_job_title(job),
    )
    return render(figure, format)
