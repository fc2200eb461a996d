"""The catalogs of built-in games and algorithms, for the API, dashboard and command line."""

import inspect
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.registry import ALGORITHMS
from sbr_core.games.catalog import CATALOG
from sbr_core.games.formats import ReadOptions
from sbr_service.presentation.formatting import flatten_fields
from sbr_service.schemas import AlgorithmCatalog, CatalogAlgorithm, CatalogGameInfo, GameCatalog


@cache
def get_game_catalog() -> GameCatalog:
    """Return the name, description and parameter schema of each built-in game."""
    return GameCatalog(
        items=[
            CatalogGameInfo(
                name=name,
                description=generator.get_description(),
                parameters=generator.model_json_schema(),
            )
            for name, generator in CATALOG.items()
        ]
    )


def get_algorithm_catalog() -> AlgorithmCatalog:
    """Return the name, description, observations and parameter schema of each algorithm."""
    return AlgorithmCatalog(
        items=[_describe_algorithm(name, algorithm) for name, algorithm in ALGORITHMS.items()]
    )


class ReadOption(NamedTuple):
    """A field of `ReadOptions`."""

    name: str
    description: str
    choices: list[str]
    """Empty if it takes any text."""


@cache
def list_read_options() -> list[ReadOption]:
    """Return the options for reading a game file."""
    options = []
    for name, field in ReadOptions.model_json_schema()["properties"].items():
        type_schema = field["anyOf"][0]
        is_boolean = type_schema.get("type") == "boolean"
        choices = ["true", "false"] if is_boolean else type_schema.get("enum", [])
        options.append(ReadOption(name, field["description"], choices))
    return options


# Cached per algorithm, because the registry can grow after the first call.
@cache
def _describe_algorithm(name: str, algorithm: type[Algorithm]) -> CatalogAlgorithm:
    return CatalogAlgorithm(
        name=name,
        description=inspect.getdoc(algorithm) or "",
        observes=algorithm.observes,
        parameters=algorithm.model_json_schema(),
    )


class Parameter(NamedTuple):
    """A parameter of a built-in game or an algorithm."""

    name: str
    default: str
    """Empty if the default is derived from the game, or the parameter is required."""
    description: str


def list_parameters(schema: Mapping[str, Any]) -> list[Parameter]:
    """Return the parameters in a catalog entry's JSON `schema`."""
    fields = {name: field for name, field in schema["properties"].items() if name != "name"}
    defaults = flatten_fields({name: field.get("default") for name, field in fields.items()})
    return [
        Parameter(name, defaults.get(name, ""), _describe_parameter(name, field, schema))
        for name, field in fields.items()
    ]


def get_summary_sentence(description: str) -> str:
    """Return the leading sentences of `description`, as few as exceed 30 characters."""
    text = " ".join(description.split())
    match = re.match(r".{30,}?\.(?= [A-Z`])", text)
    return match[0] if match else text


def _describe_parameter(name: str, field: Mapping[str, Any], schema: Mapping[str, Any]) -> str:
    type_schema = field.get("anyOf", [field])[0]
    if "$ref" in type_schema:
        type_schema = schema["$defs"][type_schema["$ref"].rpartition("/")[2]]
    sentences = [
        "Required." if name in schema.get("required", []) else "",
        field.get("description") or type_schema.get("description", ""),
        f"One of {', '.join(map(str, type_schema['enum']))}." if "enum" in type_schema else "",
        f"Its fields are {', '.join(type_schema['properties'])}."
        if "properties" in type_schema
        else "",
    ]
    return " ".join(" ".join(sentences).split())
