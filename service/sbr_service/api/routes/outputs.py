"""Routes for a job's experiment, result, trajectory, samples and plots."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import NonNegativeInt

from sbr_core.errors import InvalidInput
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.result import Result
from sbr_core.execution.samples import Samples
from sbr_core.trajectory import AllRunCurves, RunTrajectory, Trajectory
from sbr_service.api.openapi import describe_file_response
from sbr_service.api.problems import describe_errors
from sbr_service.api.routes.common import (
    ServiceDependency,
)
from sbr_service.api.routes.responses import (
    MEDIA_TYPES,
    build_file_response,
    build_json_response,
)
from sbr_service.schemas import Labels
from sbr_service.use_cases import outputs, plots

router = APIRouter(prefix="/v1/jobs/{id}", tags=["results"])


@router.get("/experiment", operation_id="get_experiment", response_model=Experiment)
def get_experiment(service: ServiceDependency, id: str) -> Response:
    """Get the experiment of the job `id`, ready to resubmit. A stored game is included in full."""
    return build_file_response(outputs.export_experiment(service, id))


@router.get(
    "/result",
    operation_id="get_result",
    response_model=Result,
    responses=describe_errors(409) | describe_file_response(MEDIA_TYPES["npz"], MEDIA_TYPES["sbr"]),
)
def get_result(
    service: ServiceDependency,
    id: str,
    offset: Annotated[int, Query(ge=0, description="The index of the first run.")] = 0,
    limit: Annotated[int | None, Query(ge=0, description="The maximum number of runs.")] = None,
    format: Literal["json", "npz", "sbr"] = "json",
) -> Response:
    """Get the resolved parameters, summary and runs of the job `id`, once it has succeeded.

    `offset` and `limit` select a page of `runs`; `summary` is always that of the whole job.
    The `format` `npz` gives the runs as arrays, and `sbr` the file that `load_result` reads.
    """
    if format != "sbr":
        content = outputs.export_result(service, id, format, offset, limit)
    elif offset or limit is not None:
        raise InvalidInput("/format", "sbr holds every run, so offset and limit must be omitted")
    else:
        content = outputs.export_archive(service, id)
    return build_file_response(content, format, "result")


@router.get(
    "/trajectory",
    operation_id="get_trajectory",
    response_model=RunTrajectory | Trajectory | AllRunCurves,
    responses=describe_file_response(MEDIA_TYPES["csv"], MEDIA_TYPES["npz"]),
)
def get_trajectory(
    service: ServiceDependency,
    id: str,
    run: Annotated[
        NonNegativeInt | Literal["all"] | None,
        Query(description="One run's index, with its policies; or `all`, for each run's metrics."),
    ] = None,
    format: Literal["json", "csv", "npz"] = "json",
) -> Response:
    """Get the checkpoints so far of the job `id` in `format`, aggregated or by `run`.

    They are also available while the job is running and after it is cancelled.
    """
    if run == "all":
        content = outputs.export_run_curves(service, id, format)
    else:
        content = outputs.export_trajectory(service, id, run, format)
    return build_file_response(
        content, format, "trajectory" if run is None else f"trajectory-run-{run}"
    )


@router.get(
    "/samples", operation_id="get_samples", response_model=Samples, responses=describe_errors(409)
)
def get_samples(
    service: ServiceDependency, id: str, run: Annotated[int, Query(ge=0)] = 0
) -> Response:
    """Get the first `record_samples` steps of one `run`, once the job `id` has succeeded."""
    return build_file_response(outputs.export_samples(service, id, run))


@router.get("/labels", operation_id="get_labels", response_model=Labels)
def get_labels(service: ServiceDependency, id: str) -> Response:
    """Get the title, player, action and state names, and policy layout of the job `id`'s game."""
    return build_json_response(outputs.get_labels(service, id))


@router.get(
    "/plot.png",
    operation_id="plot_png",
    response_class=Response,
    responses=describe_file_response(MEDIA_TYPES["png"]),
)
def get_png_plot(
    service: ServiceDependency, id: str, options: Annotated[plots.PlotOptions, Query()]
) -> Response:
    """Plot the learning curve so far of the job `id`, or one run's path on the simplex."""
    return build_file_response(plots.render_plot(service, id, options, "png"), "png")


@router.get(
    "/plot.svg",
    operation_id="plot_svg",
    response_class=Response,
    responses=describe_file_response(MEDIA_TYPES["svg"]),
)
def get_svg_plot(
    service: ServiceDependency, id: str, options: Annotated[plots.PlotOptions, Query()]
) -> Response:
    """Get the same plot of the job `id` as `plot.png`, as SVG."""
    return build_file_response(plots.render_plot(service, id, options, "svg"), "svg")
