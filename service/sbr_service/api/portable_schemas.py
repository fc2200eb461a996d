"""Rewrites pydantic's JSON schemas into forms that client generators read correctly."""

import json
from collections.abc import Iterator
from typing import Any

type Schema = dict[str, Any]

_INT64_LIMIT = 2**63
_TAG_NAMES = "kind", "name"


def rewrite_component(schema: Schema) -> None:
    """Rewrite the named `schema`, and every schema nested in it, in place."""
    title = schema.get("title")
    for nested_schema in list(_iterate_schemas(schema)):
        # Generators name a class after its title, and many properties share one.
        nested_schema.pop("title", None)
        _require_tags(nested_schema)
        _rewrite_collection(nested_schema)
        if nested_schema.get("exclusiveMaximum") == _INT64_LIMIT:
            del nested_schema["exclusiveMaximum"]
            nested_schema["format"] = "int64"
        # openapi-typescript makes a property with a default required.
        if (
            "const" not in nested_schema
            and (value := nested_schema.pop("default", None)) is not None
        ):
            sentences = nested_schema.get("description"), f"Default: `{json.dumps(value)}`."
            nested_schema["description"] = " ".join(filter(None, sentences))
    if title:
        schema["title"] = title


def _iterate_schemas(schema: Any) -> Iterator[Schema]:
    if not isinstance(schema, dict):
        return
    yield schema
    children = [schema.get("items"), schema.get("additionalProperties")]
    for keyword in "anyOf", "oneOf", "allOf", "prefixItems":
        children += schema.get(keyword, [])
    for keyword in "properties", "patternProperties":
        children += schema.get(keyword, {}).values()
    for child in children:
        yield from _iterate_schemas(child)


def _require_tags(schema: Schema) -> None:
    """A tag has a default in Python, but in JSON it is what selects the member of a union."""
    for name in _TAG_NAMES:
        if "const" in schema.get("properties", {}).get(name, {}):
            schema["required"] = list(dict.fromkeys([name, *schema.get("required", [])]))


def _rewrite_collection(schema: Schema) -> None:
    if item_schemas := schema.pop("prefixItems", None):
        is_uniform = all(item == item_schemas[0] for item in item_schemas)
        schema["items"] = item_schemas[0] if is_uniform else {"anyOf": item_schemas}
    if schema.get("type") == "array":
        members = schema.setdefault("items", {}).get("anyOf", [])
        # openapi-generator writes invalid code for nested lists of a union.
        if {member.get("type") for member in members} == {"number", "array"}:
            schema["items"] = {"description": "A number, or nested lists of numbers."}
    if len(schema.get("patternProperties", {})) == 1:
        pattern, schema["additionalProperties"] = schema.pop("patternProperties").popitem()
        schema.setdefault("propertyNames", {})["pattern"] = pattern
