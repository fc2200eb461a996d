"""Converts between the form's text fields and an experiment."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.formats import ReadOptions, get_media_type
from sbr_core.schema.arrays import serialize_json
from sbr_core.schema.parsing import parse
from sbr_service.offload import sizing
from sbr_service.presentation.experiment_builder import (
    JSON,
    ExperimentBuilder,
    parse_field,
    parse_value,
)
from sbr_service.service import Service
from sbr_service.use_cases import jobs
from sbr_service.use_cases.request_parsing import check_json_limits

NUMBER_LABELS = {
    "algorithm.steps": "Steps",
    "runs": "Runs",
    "algorithm.temperature": "Temperature",
    "target_gap": "Target gap",
    "seed": "Seed",
}


@dataclass(frozen=True)
class JobForm:
    """The form's content. A field that sets part of an experiment is named by its dotted path."""

    fields: dict[str, str]
    algorithms: list[str] = field(default_factory=list)
    content: bytes = b""
    """The pasted table or the uploaded file."""

    @property
    def source(self) -> str:
        return self.values.get("source", "catalog")

    @cached_property
    def values(self) -> dict[str, str]:
        """The stripped text of each field that is not blank."""
        return {name: text.strip() for name, text in self.fields.items() if text.strip()}

    def get_lines(self, name: str) -> list[str]:
        """Return the lines of the field `name` that are not blank."""
        return list(filter(str.strip, self.values.get(name, "").splitlines()))

    def select_values(self, prefix: str) -> dict[str, str]:
        """Return the `values` whose names start with `prefix`, with `prefix` removed."""
        names = [name for name in self.values if name.startswith(prefix)]
        return {name.removeprefix(prefix): self.values[name] for name in names}


def read_game_source(service: Service, form: JobForm) -> ExperimentBuilder:
    """Return a builder with the game of `form`, or with the experiment in its file."""
    if form.source == "catalog":
        name = form.values.get("game", "")
        texts = form.select_values(f"params.{name}.")
        params = {key: parse_field(key, text) for key, text in texts.items()}
        return ExperimentBuilder({"game": {"kind": "catalog", "name": name, "params": params}})
    if form.source == "job":
        experiment = service.store.artifacts.get_experiment(form.values.get("job", ""))
        return ExperimentBuilder({"game": experiment["game"]})
    with prefix_error_pointers("/options"):
        options = parse(ReadOptions, form.select_values("options."))
    with prefix_error_pointers("/game"):
        is_file = form.source == "file"
        if not form.content.strip():
            raise InvalidInput("", "choose a file" if is_file else "paste a table")
        media_type = get_media_type(form.values.get("filename", "")) if is_file else None
        if media_type in (JSON, None):
            check_json_limits(form.content, service.settings)
        return ExperimentBuilder.read(form.content, media_type, service.limits, options)


def apply_settings(builder: ExperimentBuilder, form: JobForm) -> None:
    """Set the algorithms, settings and sweep axes of `form` on `builder`."""
    values = form.values
    settings = {path: parse_field(path, values[path]) for path in NUMBER_LABELS if path in values}
    tags = [tag.strip() for tag in values.get("tags", "").split(",") if tag.strip()]
    settings |= {"name": values.get("name"), "tags": tags or None}
    with prefix_error_pointers("/assignments"):
        assignments = form.get_lines("assignments")
        builder.apply_overrides(
            settings, algorithms=form.algorithms, assignments=assignments, axes=[]
        )
    with prefix_error_pointers("/axes"):
        builder.apply_overrides({}, algorithms=[], assignments=[], axes=form.get_lines("axes"))


def build_game_form(service: Service, job_id: str) -> JobForm:
    """Return a form that offers the game of the job `job_id`, to avoid a second upload."""
    job = jobs.get_job(service, job_id)
    return JobForm({"source": "job", "job": job.id, "job_game": job.game})


def build_repeat_form(service: Service, job_id: str) -> JobForm:
    """Return the form that submits the experiment of the job `job_id` again."""
    artifacts = service.store.artifacts
    if service.pool and sizing.is_large_experiment(artifacts.get_sizes(job_id)):
        return service.pool.call(build_repeat_form, job_id)
    experiment = artifacts.get_experiment(job_id)
    game, algorithm = experiment.pop("game"), experiment.pop("algorithm", None)
    if game["kind"] == "catalog":
        fields = {"source": "catalog", "game": game["name"]}
        fields |= _format_values(game.get("params", {}), f"params.{game['name']}.")
    else:
        fields = build_game_form(service, job_id).fields
    fields["name"] = experiment.pop("name", None) or ""
    if all(tag and tag == tag.strip() and "," not in tag for tag in experiment.get("tags", [])):
        fields["tags"] = ", ".join(experiment.pop("tags", []))
    texts = _format_values(algorithm or {}, "algorithm.") | _format_values(experiment, "")
    texts.pop("algorithm.name", None)
    fields |= {path: texts.pop(path) for path in NUMBER_LABELS if path in texts}
    fields["assignments"] = "\n".join(f"{path}={text}" for path, text in texts.items())
    return JobForm(fields, [] if algorithm is None else [jobs.get_job(service, job_id).algorithm])


def _format_values(values: Mapping[str, Any], prefix: str) -> dict[str, str]:
    """Map `prefix` plus each key of `values` to one line of text that `parse_value` inverts."""
    return {
        prefix + key: value
        if isinstance(value, str) and value.isidentifier() and parse_value(value) == value
        else json.dumps(value)
        for key, value in json.loads(serialize_json(dict(values))).items()
    }
