"""Validates a caller's data as a model, and reports errors with JSON pointers."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any, overload

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, from_json

from sbr_core.errors import InvalidInput, Problem
from sbr_core.schema.messages import build_pointer, quote_text, suggest_choice, truncate_text

Schema = Mapping[str, Any]

MAX_PROBLEMS = 20
MAX_LISTED_ERRORS = 100_000
"""pydantic lists all of its errors or none, and listing more than this takes seconds."""
MAX_DETAIL_LENGTH = 400
MAX_NESTING = 200
"""Set by pydantic's JSON parser."""


@overload
def parse[T](spec: type[T], data: Any) -> T: ...
@overload
def parse(spec: Any, data: Any) -> Any: ...
def parse(spec: Any, data: Any) -> Any:
    """Validate `data` (JSON bytes or Python data) as the type `spec`, or raise `InvalidInput`."""
    adapter = _get_adapter(spec)
    if isinstance(data, bytes | bytearray):
        data = read_json(data)
    try:
        return adapter.validate_python(data)
    except ValidationError as error:
        if (count := error.error_count()) > MAX_LISTED_ERRORS:
            raise InvalidInput("", f"has {count:,} unknown or wrong fields") from None
        errors = error.errors(include_url=False, include_input=False)
    problems = chain.from_iterable(_convert_error(adapter.core_schema, error) for error in errors)
    first, *more = dict.fromkeys(islice(problems, MAX_PROBLEMS))
    raise InvalidInput(*first, *more)


def read_json(data: bytes | bytearray) -> Any:
    """Decode JSON `data`. NaN and infinity are accepted, so that `parse` can point at them."""
    try:
        return from_json(data.removeprefix(BOM_UTF8), cache_strings="keys")
    except ValueError as error:
        reason = str(error).replace(
            "recursion limit exceeded", f"it is nested past the limit of {MAX_NESTING} levels"
        )
        raise InvalidInput("", f"cannot be read as JSON: {reason}") from None


@cache
def _get_adapter(spec: Any) -> TypeAdapter[Any]:
    return TypeAdapter(spec)


def _convert_error(root: Schema, error: ErrorDetails) -> Iterator[Problem]:
    path, fields, schema = _resolve_location(root, error["loc"])
    pointer, context = build_pointer(*path), error.get("ctx", {})
    match error["type"]:
        case "value_error" if isinstance(context["error"], InvalidInput):
            yield from (
                Problem(pointer + inner, detail) for inner, detail in context["error"].problems
            )
        case "value_error":
            yield Problem(pointer, truncate_text(str(context["error"]), MAX_DETAIL_LENGTH))
        case "missing":
            yield Problem(pointer, "is required")
        case "extra_forbidden":
            yield Problem(pointer, f"unknown field; {suggest_choice(str(path[-1]), fields)}")
        case "union_tag_invalid" if isinstance(key := schema.get("discriminator"), str):
            advice = suggest_choice(context["tag"], schema["choices"])
            yield Problem(
                f"{pointer}/{key}", f"unknown {key} {quote_text(context['tag'])}; {advice}"
            )
        case "union_tag_not_found" if isinstance(key := schema.get("discriminator"), str):
            yield Problem(
                f"{pointer}/{key}", f"is required; {suggest_choice('', schema['choices'])}"
            )
        case "model_type" | "model_attributes_type" | "dict_type":
            yield Problem(pointer, "should be an object")
        case "string_pattern_mismatch" if r"[^\x00" in context["pattern"]:
            yield Problem(pointer, "should hold no control characters")
        case _:
            yield Problem(
                pointer, truncate_text(error["msg"].removeprefix("Input "), MAX_DETAIL_LENGTH)
            )


def _resolve_location(
    root: Schema, location: Sequence[Any]
) -> tuple[list[Any], Sequence[str], Schema]:
    """Return the data path for `location`, its last model's fields, and the schema at its end.

    pydantic's locations also name the member of each union on the path. Only the schema
    distinguishes those names from keys.
    """
    definitions = {schema["ref"]: schema for schema in root.get("definitions", [])}

    def unwrap_schema(schema: Schema) -> Schema:
        while inner := definitions.get(schema.get("schema_ref")) or schema.get("schema"):
            schema = inner
        return schema

    path: list[Any] = []
    fields: Schema = {}
    schema = unwrap_schema(root)
    for part in location:
        if schema.get("type") == "tagged-union":
            schema = schema["choices"].get(part, {})
        elif schema.get("type") == "union" or part == "[key]":
            schema = {}
        elif "fields" in schema:
            path.append(part)
            fields = schema["fields"]
            schema = fields.get(part, {})
        else:
            path.append(part)
            items = schema.get("items_schema") or schema.get("values_schema")
            schema = items if isinstance(items, dict) else {}
        schema = unwrap_schema(schema)
    return path, list(fields), schema
