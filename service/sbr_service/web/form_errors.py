"""Assigns validation errors to the form's fields, and words them with the fields' labels."""

import re

from sbr_core.games.formats import ReadOptions
from sbr_service.schemas import Cause, ProblemDocument
from sbr_service.web.form_fields import NUMBER_LABELS, JobForm

FIELD_LABELS = NUMBER_LABELS | {"name": "Name", "tags": "Tags"}
WHOLE_FORM = ""


def locate_errors(form: JobForm, problem: ProblemDocument) -> dict[str, list[str]]:
    """Return the messages of `problem` by the name of their field in `form`, or `WHOLE_FORM`."""
    errors: dict[str, list[str]] = {}
    for cause in problem.errors or [Cause(pointer="", detail=problem.detail)]:
        name, subject = _locate_field(form, _convert_to_path(form, cause.pointer))
        errors.setdefault(name, []).append(format_field_error(subject, cause.detail))
    return errors


def format_field_error(subject: str, detail: str) -> str:
    """Return `detail` as a sentence about `subject`, a label or a path that may be empty."""
    detail = re.sub(r", unable to parse string as an? \w+", "", detail)
    detail = detail.replace("valid integer", "whole number").replace("valid number", "number")
    if not subject:
        # An algorithm's or a field's name keeps its case.
        is_name = re.match(r"\S+ (does|needs|is|has)\b|\w+[_=]", detail)
        return detail if is_name else detail[:1].upper() + detail[1:]
    if subject in FIELD_LABELS.values() and detail.startswith("unknown field"):
        return f"{subject} does not apply to this algorithm; leave it empty"
    is_predicate = re.match(r"(should|must|is|has|needs)\b", detail)
    return f"{subject}{'' if is_predicate else ':'} {detail}"


def _convert_to_path(form: JobForm, pointer: str) -> str:
    """Return the dotted path in the experiment of `pointer`, which may point into a sweep."""
    if match := re.fullmatch(r"/grid(?:/([^/]+)(?:/[0-9]+)?(.*))?", pointer):
        path = (match[1] or "") + (match[2] or "").replace("/", ".")
        # Selecting several algorithms adds an axis that the user did not write.
        is_selection = len(form.algorithms) > 1 and match[1] in ("algorithm", "algorithm.name")
        return path if is_selection else f"axes.{path}"
    return pointer.removeprefix("/experiment").removeprefix("/").replace("/", ".")


def _locate_field(form: JobForm, path: str) -> tuple[str, str]:
    """Return the name of the field that set `path`, and the subject of its error message."""
    head, _, tail = path.partition(".")
    if head in ("assignments", "axes"):
        return head, tail
    for name in "axes", "assignments":
        for line in form.get_lines(name):
            if _is_within(path, line.partition("=")[0].strip()):
                return name, path
    for name, label in FIELD_LABELS.items():
        if _is_within(path, name):
            return name, label
    if head == "options" and tail in ReadOptions.model_fields:
        return path, tail
    if head == "algorithm":
        return head, "" if tail == "name" else tail
    if head == "game" and form.source == "catalog":
        parameter = tail.removeprefix("params.").partition(".")[0]
        name = f"params.{form.values.get('game')}.{parameter}"
        return (
            (name, parameter) if name in form.values else ("game", re.sub(r"^params\.?", "", tail))
        )
    if head == "game" and form.source in ("table", "file"):
        return form.source, tail
    return WHOLE_FORM, path


def _is_within(path: str, ancestor: str) -> bool:
    return f"{path}.".startswith(f"{ancestor}.")
