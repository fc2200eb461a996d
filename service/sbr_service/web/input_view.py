"""A job's game and settings, as its page shows them."""

from typing import NamedTuple

from sbr_core.games.catalog import CATALOG
from sbr_core.games.formats.preview import GamePreview
from sbr_core.schema.parsing import parse
from sbr_service.offload import sizing
from sbr_service.presentation.formatting import flatten_fields
from sbr_service.service import Service
from sbr_service.use_cases import outputs
from sbr_service.web.job_settings import select_game_parameters

PLAN_SETTINGS = {
    "runs",
    "seed",
    "checkpoints",
    "checkpoint_spacing",
    "keep_policies",
    "record_samples",
    "target_gap",
}


class InputView(NamedTuple):
    preview: GamePreview
    game_parameters: dict[str, str]
    settings: dict[str, str]
    """The algorithm's parameters and the experiment's other fields, defaults included."""


def build_input_view(service: Service, job_id: str) -> InputView:
    """Return the game and the settings of the job `job_id`."""
    artifacts = service.store.artifacts
    if service.pool and sizing.is_large_plan(artifacts.get_sizes(job_id)):
        return service.pool.call(build_input_view, job_id)
    plan, game = artifacts.get_plan(job_id), artifacts.get_experiment(job_id)["game"]
    parameters = select_game_parameters(game)
    if generator := CATALOG.get(game.get("name")):
        parameters = parse(generator, parameters).model_dump(mode="json")
    algorithm = plan.algorithm.model_dump(mode="json")
    settings = {"algorithm": algorithm.pop("name")} | algorithm
    settings |= plan.model_dump(mode="json", include=PLAN_SETTINGS)
    return InputView(
        outputs.get_game_preview(service, job_id),
        flatten_fields(parameters | {"title": None}),
        flatten_fields(
            {name: "not set" if value is None else value for name, value in settings.items()}
        ),
    )
