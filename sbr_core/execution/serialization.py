"""The container of all stored data: a versioned JSON tree with arrays, and never pickle.

A blob is a safetensors file. Its tensor `tree` is the UTF-8 JSON of `[format version, tree]`, in
which `{"\\u0000": NAME}` refers to the tensor `NAME`. A small array is inline instead, as
`{"\\u0000inline": [dtype, shape, base64 of its bytes]}`, which is faster than a tensor.
"""

import hashlib
import json
from binascii import a2b_base64, b2a_base64
from typing import Any

import numpy as np
import safetensors.numpy

from sbr_core.execution.storage_schemas import FORMAT_VERSION, RecordKind, upgrade_record
from sbr_core.schema.arrays import Arrays

# No user-supplied key can collide with these, because validation rejects NUL in text.
_ARRAY_KEY = "\0"
_INLINE_ARRAY_KEY = "\0inline"
MAX_INLINE_ARRAY_BYTES = 1024


def serialize_tree(tree: Any) -> bytes:
    """Serialize `tree`, any nesting of dicts, lists, scalars and arrays."""
    arrays: Arrays = {}

    def encode_array(value: Any) -> dict[str, Any]:
        array = np.asarray(value, order="C")
        if (
            array.nbytes <= MAX_INLINE_ARRAY_BYTES
            and array.dtype.kind in "biuf"
            and array.dtype.isnative
        ):
            text = b2a_base64(array.tobytes(), newline=False).decode()
            return {_INLINE_ARRAY_KEY: [array.dtype.str, array.shape, text]}
        name = str(len(arrays))
        arrays[name] = array
        return {_ARRAY_KEY: name}

    text = json.dumps([FORMAT_VERSION, tree], default=encode_array, check_circular=False)
    return safetensors.numpy.save(arrays | {"tree": np.frombuffer(text.encode(), np.uint8)})


def deserialize_tree(blob: bytes, kind: RecordKind = "request") -> Any:
    """Return the tree in `blob`, upgraded to the current format as a record of this `kind`."""
    arrays = safetensors.numpy.load(blob)

    def decode_array(node: dict[str, Any]) -> Any:
        if _INLINE_ARRAY_KEY not in node:
            return arrays[node[_ARRAY_KEY]] if _ARRAY_KEY in node else node
        dtype, shape, text = node[_INLINE_ARRAY_KEY]
        # `frombuffer` refuses object types, and a `bytearray` makes the array writable.
        return np.frombuffer(bytearray(a2b_base64(text)), dtype).reshape(shape)

    format_version, tree = json.loads(arrays["tree"].tobytes().decode(), object_hook=decode_array)
    return upgrade_record(tree, kind, format_version)


def hash_tree(tree: Any) -> str:
    """Return the SHA-256 of `tree` in hexadecimal, independent of key order and storage format."""

    def hash_array(array: Any) -> dict[str, Any]:
        values = np.asarray(array, "<f8", order="C")
        return {_ARRAY_KEY: [values.shape, hashlib.sha256(values).hexdigest()]}

    return hashlib.sha256(json.dumps(tree, sort_keys=True, default=hash_array).encode()).hexdigest()
