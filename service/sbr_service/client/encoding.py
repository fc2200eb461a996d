"""Encodes request bodies as JSON, or as `.npz` for a game with large arrays."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic_core import PydanticSerializationError, to_json

from sbr_core.errors import InvalidInput
from sbr_core.schema.base import Spec

# For smaller arrays, JSON costs less than the extra upload and delete requests.
MIN_NPZ_ARRAY_SIZE = 20_000


def get_fields(spec: Any) -> dict[str, Any]:
    """Return the top-level fields of `spec`, an experiment or a sweep, or raise `InvalidInput`."""
    if not isinstance(spec, Mapping | Spec):
        raise InvalidInput("", f"should be an object, not {type(spec).__name__}")
    return dict(spec)


def encode_json(tree: Any) -> bytes:
    """Encode `tree`, which may hold arrays and ranges, or raise `InvalidInput`."""
    try:
        return to_json(tree, fallback=_convert_to_list)
    except PydanticSerializationError as error:
        raise InvalidInput("", f"cannot be sent as JSON: {error}") from None


def encode_npz(game: Any) -> bytes | None:
    """Encode `game` as `.npz`, or return None if no array is large or a field is not an array."""
    if not isinstance(game, Mapping | Spec):
        return None
    fields = {name: value for name, value in dict(game).items() if value is not None}
    if isinstance(transitions := fields.get("transitions"), Mapping | Spec):
        entries = dict(transitions)
        fields["transitions"] = entries["entries"] if entries.keys() == {"entries"} else transitions
    if all(getattr(value, "size", 0) < MIN_NPZ_ARRAY_SIZE for value in fields.values()):
        return None
    if isinstance(fields.get("actions"), list):
        labels = enumerate(fields.pop("actions"), 1)
        fields |= {f"actions_{player}": names for player, names in labels}
    buffer = io.BytesIO()
    try:
        np.savez(buffer, allow_pickle=False, **fields)
    except ValueError:  # a ragged or nested field
        return None
    return buffer.getvalue()


def _convert_to_list(value: Any) -> Any:
    if not (hasattr(value, "__array__") or isinstance(value, range)):
        raise PydanticSerializationError(f"unsupported type {type(value).__name__}")
    return np.asarray(value).tolist()
