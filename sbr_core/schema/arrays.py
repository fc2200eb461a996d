"""Array type aliases, and conversions between arrays and JSON."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
)
from pydantic_core import to_json

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Arrays = dict[str, NDArray[Any]]


def to_arrays(value: Any) -> Any:
    """Convert the nested lists in `value` to one array, or to a list of arrays if ragged."""
    if isinstance(value, dict):
        return {key: to_arrays(item) for key, item in value.items()}
    try:
        array = np.asarray(value, dtype=np.float64)
    except ValueError:
        return [to_arrays(item) for item in value]
    return array if array.ndim else float(array)


def to_lists(value: Any) -> Any:
    """Convert every array in `value` to nested lists: the inverse of `to_arrays`."""
    if isinstance(value, dict):
        return {key: to_lists(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_lists(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def serialize_json(tree: Any) -> bytes:
    """Serialize `tree`, plain data that may contain arrays, as JSON."""
    return to_json(tree, fallback=lambda array: array.tolist())


Numbers = Annotated[
    Any,
    PlainValidator(to_arrays),
    PlainSerializer(to_lists, when_used="json"),
    WithJsonSchema({"description": "A number, or nested lists of numbers."}),
]
"""Numbers in a response: NumPy in Python, nested lists in JSON."""
