"""The OpenAPI document. Routes parse their own bodies, so their schemas are added here."""

import json
import re
from copy import deepcopy
from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from sbr_core.agents.progress import StepRequest
from sbr_core.execution.experiment import Experiment
from sbr_core.games import specs
from sbr_core.sweeps import Sweep
from sbr_service import schemas
from sbr_service.agent_schemas import AgentRequest
from sbr_service.api.access import PUBLIC_PATHS
from sbr_service.api.portable_schemas import rewrite_component
from sbr_service.api.problems import describe_errors

DESCRIPTION = """Submit an experiment (a game and an algorithm) to `POST /v1/jobs`, wait for the
job, and read its result and its learning curve. Every error is an RFC 9457 problem document."""

PUBLISHED_SCHEMA_NAMES: dict[type, str] = {
    specs.CatalogGameSpec: "CatalogGame",
    specs.ExtensiveGameSpec: "ExtensiveGame",
    specs.MatrixGameSpec: "MatrixGame",
    specs.NPlayerGameSpec: "NPlayerGame",
    specs.PrivateGraphsSpec: "PrivateGraphs",
    specs.SharedGraphSpec: "SharedGraph",
    specs.StochasticGameSpec: "StochasticGame",
    specs.StoredGameSpec: "StoredGame",
}
"""Schema names that do not follow the class name. Generated clients depend on every name.

The tests list all published names, so renaming any other model fails until it has an entry here.
"""

_ROCK_PAPER_SCISSORS = {"kind": "matrix", "payoffs": [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]}
_TWO_STATES = {
    "kind": "stochastic",
    "discount": 0.9,
    "rewards": [[[1, -1], [-1, 1]], [[0.5, 0], [-1, 1]]],
    "transitions": [
        [[[1, 0], [0, 1]], [[0, 1], [0.5, 0.5]]],
        [[[0.5, 0.5], [1, 0]], [[1, 0], [0, 1]]],
    ],
}
_BIASED_ROCK_PAPER_SCISSORS = {"kind": "catalog", "name": "biased_rock_paper_scissors"}

EXAMPLES: dict[str, dict[str, Any]] = {
    "Experiment": {
        "A built-in game, with every default": {"game": _BIASED_ROCK_PAPER_SCISSORS},
        "A payoff table, many runs": {"game": _ROCK_PAPER_SCISSORS, "runs": 8, "seed": 1},
        "A stochastic game": {"game": _TWO_STATES, "name": "two states", "tags": ["example"]},
    },
    "Sweep": {
        "Temperatures and budgets": {
            "experiment": {"game": _BIASED_ROCK_PAPER_SCISSORS, "runs": 4},
            "grid": {"algorithm.temperature": [0.1, 0.2], "algorithm.steps": [1000, 10000]},
        },
    },
    "AgentRequest": {"Three actions": {"algorithm": {"name": "bandit_mirror"}, "action_count": 3}},
    "StepRequest": {"The first step": {"step": 0}, "The second step": {"step": 1, "reward": 0.5}},
    "ExtensionRequest": {"A million steps in all": {"steps": 1_000_000}},
    "Game": {"A matrix game": _ROCK_PAPER_SCISSORS, "A stochastic game": _TWO_STATES},
}
_SPECS: dict[str, Any] = {
    "Experiment": Experiment,
    "ExtensionRequest": schemas.ExtensionRequest,
    "Sweep": Sweep,
    "AgentRequest": AgentRequest,
    "StepRequest": StepRequest,
    "GameSpec": specs.GameSpec,
    "ProblemDocument": schemas.ProblemDocument,
}
_SCHEMA_REFERENCE = re.compile(r'(?<="#/components/schemas/)[^"]+')
_EVENTS = "text/event-stream"
_BINARY = {"schema": {"type": "string", "format": "binary"}}


def describe_json_body(name: str, *other_media_types: str) -> dict[str, Any]:
    """Return a route's `openapi_extra`, for JSON of the schema `name` or `other_media_types`."""
    examples = {title: {"value": value} for title, value in EXAMPLES[name].items()}
    json_content = {"schema": {"$ref": f"#/components/schemas/{name}"}, "examples": examples}
    content = dict.fromkeys(["application/json", *other_media_types], _BINARY)
    return {
        "requestBody": {"required": True, "content": content | {"application/json": json_content}}
    }


def describe_file_response(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """Return a route's `responses`, for a response that may be a file in one of `media_types`."""
    return {200: {"content": dict.fromkeys(media_types, _BINARY)}}


def install_openapi(app: FastAPI, needs_key: bool) -> None:
    """Make `app` serve the completed document, with bearer authentication if `needs_key`."""
    describe_routes = app.openapi

    def get_document() -> dict[str, Any]:
        if app.openapi_schema is None:
            app.openapi_schema = _complete_document(describe_routes(), needs_key)
        return app.openapi_schema

    app.openapi = get_document  # type: ignore[method-assign]


def _complete_document(document: dict[str, Any], needs_key: bool) -> dict[str, Any]:
    _, definitions = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(spec)) for name, spec in _SPECS.items()],
        ref_template="#/components/schemas/{model}",
    )
    components = document["components"]["schemas"]
    components |= definitions["$defs"]
    # A copy, because generators reject a component that is only a reference.
    components["Game"] = deepcopy(components["GameSpec"])
    for schema in components.values():
        rewrite_component(schema)
    del components["HTTPValidationError"], components["ValidationError"]
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if events := operation["responses"].get("200", {}).get("content", {}).get(_EVENTS):
                # `itemSchema` is OpenAPI 3.2. In 3.1, validators apply `schema` to each event.
                events["schema"] = events.pop("itemSchema")
            error_statuses = [403, 503]
            if "{" in path:
                error_statuses += [404, 422]
            if "parameters" in operation:
                error_statuses += [422]
            if "requestBody" in operation:
                error_statuses += [408, 413, 415, 422]
            if needs_key and path not in PUBLIC_PATHS:
                error_statuses += [401]
                operation["security"] = [{"key": []}]
            for status, entry in describe_errors(*sorted(error_statuses)).items():
                operation["responses"][str(status)] = entry
    return _rename_schemas(document)


def _rename_schemas(document: dict[str, Any]) -> dict[str, Any]:
    new_names = {}
    for model, published_name in PUBLISHED_SCHEMA_NAMES.items():
        # pydantic adds the module to a class name that two models share.
        qualified_name = f"{model.__module__}.{model.__name__}".replace(".", "__")
        is_qualified = qualified_name in document["components"]["schemas"]
        new_names[qualified_name if is_qualified else model.__name__] = published_name
    text = _SCHEMA_REFERENCE.sub(
        lambda match: new_names.get(match[0], match[0]), json.dumps(document)
    )
    renamed: dict[str, Any] = json.loads(text)
    renamed["components"]["schemas"] = {
        new_names.get(name, name): schema | {"title": new_names[name]}
        if name in new_names
        else schema
        for name, schema in renamed["components"]["schemas"].items()
    }
    return renamed
