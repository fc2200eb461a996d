"""The form that starts a job, a comparison or a sweep."""

import hashlib
from pathlib import PurePath
from secrets import token_hex

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from sbr_core.errors import SbrError, prefix_error_pointers
from sbr_core.games.formats import MEDIA_TYPES, GameFile, GamePreview, ReadOptions, preview_game
from sbr_core.games.specs import GameSpec
from sbr_core.schema.parsing import parse
from sbr_core.sweeps import Sweep
from sbr_service.api.routes.common import ServiceDependency
from sbr_service.offload import sizing
from sbr_service.presentation import catalog
from sbr_service.schemas import ProblemDocument
from sbr_service.service import Service
from sbr_service.use_cases import games, submissions
from sbr_service.web import form_fields
from sbr_service.web.form_errors import FIELD_LABELS, locate_errors
from sbr_service.web.form_fields import JobForm
from sbr_service.web.rendering import PageRoute, build_problem_document, redirect_to, render_page

router = APIRouter(route_class=PageRoute)


@router.get("/new")
def show_form(
    request: Request, service: ServiceDependency, job: str | None = None, repeat: str | None = None
) -> Response:
    """Show the form: empty, with the game of the id `job`, or with all of the id `repeat`."""
    if repeat is not None:
        return _render_form(request, form_fields.build_repeat_form(service, repeat))
    if job is not None:
        return _render_form(request, form_fields.build_game_form(service, job))
    return _render_form(request, JobForm({"source": "catalog"}))


@router.post("/new")
async def submit_form(request: Request, service: ServiceDependency) -> Response:
    """Queue the form in `request` and redirect to its page, or show the form with the errors.

    If it has the field `preview`, only show how its game is read.
    """
    async with request.form(max_files=1, max_part_size=service.settings.max_body_bytes) as data:
        fields = {name: value for name, value in data.items() if isinstance(value, str)}
        algorithms = [name for name in data.getlist("algorithm") if isinstance(name, str)]
        content = fields.get("table", "").encode(errors="replace")
        if fields.get("source") == "file":
            upload = data.get("file")
            content = await upload.read() if isinstance(upload, UploadFile) else b""
            fields["filename"] = getattr(upload, "filename", None) or ""
    form = JobForm(fields, algorithms, content)
    try:
        if "preview" in fields:
            preview = await run_in_threadpool(_build_preview, service, form)
            return _render_form(request, form, preview=preview)
        return redirect_to(request, await run_in_threadpool(_enqueue_form, service, form))
    except SbrError as error:
        return _render_form(request, form, await build_problem_document(request, error))


def _render_form(
    request: Request,
    form: JobForm,
    problem: ProblemDocument | None = None,
    preview: GamePreview | None = None,
) -> Response:
    return render_page(
        request,
        "form.html",
        problem.status if problem else 200,
        fields=form.fields,
        labels=FIELD_LABELS,
        selected_algorithms=form.algorithms,
        errors=locate_errors(form, problem) if problem else {},
        preview=preview,
        token=form.fields.get("token") or token_hex(16),
        games=catalog.get_game_catalog().items,
        algorithms=catalog.get_algorithm_catalog().items,
        read_options=catalog.list_read_options(),
        suffixes=list(MEDIA_TYPES),
    )


def _build_preview(service: Service, form: JobForm) -> GamePreview | None:
    """Return how the game of `form` is read, or None if its file is a sweep."""
    if service.pool and _is_large_form(service, form):
        return service.pool.call(_build_preview, form)
    builder = form_fields.read_game_source(service, form)
    if service.pool and sizing.is_large_grid(service.store, builder.experiment, {}):
        return service.pool.call(_build_preview, form)
    if "game" not in builder.experiment or builder.grid:
        return None
    with prefix_error_pointers("/game"):
        spec = games.resolve_stored_game(service, parse(GameSpec, builder.experiment["game"]))
        return preview_game(builder.game_file or GameFile(spec, ReadOptions(), []), service.limits)


def _enqueue_form(service: Service, form: JobForm) -> str:
    """Queue the job or sweep that `form` describes, and return the path of its page."""
    if service.pool and _is_large_form(service, form):
        return service.pool.call(_enqueue_form, form)
    builder = form_fields.read_game_source(service, form)
    form_fields.apply_settings(builder, form)
    if service.pool and sizing.is_large_grid(service.store, builder.experiment, builder.grid):
        return service.pool.call(_enqueue_form, form)
    spec, key = builder.build(service.limits), _build_idempotency_key(form)
    if isinstance(spec, Sweep):
        return f"/sweeps/{submissions.enqueue_sweep(service, spec, key)}"
    return f"/jobs/{submissions.enqueue_job(service, spec, key)}"


def _build_idempotency_key(form: JobForm) -> str | None:
    """Return a key that a double click repeats, and that any edit or a reload changes."""
    if "token" not in form.values:
        return None
    digest = hashlib.sha256(ascii((form.fields, form.algorithms)).encode())
    digest.update(form.content)
    return f"dashboard {digest.hexdigest()}"


def _is_large_form(service: Service, form: JobForm) -> bool:
    """Return whether `form`, or the earlier job's game that it names, is costly to read."""
    if sum(map(len, form.fields.values())) > sizing.MAX_INLINE_TEXT_BYTES:
        return True
    if form.source == "job":
        sizes = service.store.artifacts.get_sizes(form.values.get("job", ""))
        return sizing.is_large_experiment(sizes)
    suffix = PurePath(form.values.get("filename", "")).suffix.lower()
    media_type = MEDIA_TYPES.get(suffix) if form.source == "file" else None
    return sizing.is_large_body(form.content, media_type)
