"""NumPy `.npz` archives whose array names are the JSON fields of a game spec."""

import io
import zlib
from math import prod
from tokenize import TokenError
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from sbr_core.errors import InvalidInput
from sbr_core.games.builder import check_game_size
from sbr_core.limits import Limits
from sbr_core.schema.arrays import Arrays
from sbr_core.schema.messages import build_pointer, truncate_text

MAX_ARRAYS = 64
MAX_HEADER_BYTES = 10_000
ALIASES = {"arr_0": "payoffs", "entries": "transitions"}
_CORRUPT_FILE_ERRORS = (
    BadZipFile,
    EOFError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
    zlib.error,
)


def read_npz(data: bytes, limits: Limits) -> dict[str, Any]:
    """Return the game spec fields in the `.npz` file `data`, within `limits`."""
    try:
        arrays = _read_arrays(data, limits)
    except InvalidInput:
        raise
    except _CORRUPT_FILE_ERRORS as error:
        raise InvalidInput(
            "", f"is not a valid .npz file: {truncate_text(str(error), 100)}"
        ) from None

    fields: dict[str, Any] = {"kind": _infer_kind(arrays)}
    for name, array in arrays.items():
        fields[name] = array if array.ndim and array.dtype.kind != "U" else array.tolist()
    if "transitions" in arrays and arrays["transitions"].ndim == 2:
        fields["transitions"] = {"entries": arrays["transitions"]}
    # One array cannot hold lists of labels whose lengths differ.
    labels: list[Any] = []
    while "actions" not in fields and (name := f"actions_{len(labels) + 1}") in fields:
        labels.append(fields.pop(name))
    return fields | {"actions": labels} if labels else fields


def _read_arrays(data: bytes, limits: Limits) -> Arrays:
    with ZipFile(io.BytesIO(data)) as archive:
        if (array_count := len(archive.infolist())) > MAX_ARRAYS:
            raise InvalidInput("", f"holds {array_count:,} arrays, but the limit is {MAX_ARRAYS}")
        members: dict[str, ZipInfo] = {}
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            name = ALIASES.get(name, name)
            if members.setdefault(name, member) is not member:
                raise InvalidInput(build_pointer(name), "occurs twice in the archive")
        headers = {name: _read_header(archive, member, name) for name, member in members.items()}
        _check_sizes(headers, limits)
        arrays = {}
        for name, member in members.items():
            with archive.open(member) as file:
                arrays[name] = array = npy.read_array(file, allow_pickle=False)
            if array.dtype.kind == "U":
                # NumPy creates corrupt strings from invalid code points; decoding rejects them.
                array.astype(array.dtype.newbyteorder("<")).tobytes().decode("utf-32-le")
        return arrays


def _read_header(archive: ZipFile, member: ZipInfo, name: str) -> tuple[tuple[int, ...], int]:
    """Return the shape and item size of the array in `member` without decompressing its data."""
    # zipfile does not bound the output size of the other compression methods.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        detail = f"uses compression method {member.compress_type}, not 0 (stored) or 8 (deflate)"
        raise InvalidInput(build_pointer(name), detail)
    with archive.open(member) as file:
        header = io.BytesIO(file.read(MAX_HEADER_BYTES))
    is_version_1 = npy.read_magic(header) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0)(
        header
    )
    if dtype.kind not in "iufU":
        detail = f"should hold real numbers or text, not {dtype.name}; pickles are never read"
        raise InvalidInput(build_pointer(name), detail)
    if min(shape, default=1) < 1:
        raise InvalidInput(build_pointer(name), "should not be empty")
    return shape, dtype.itemsize


def _check_sizes(headers: dict[str, tuple[tuple[int, ...], int]], limits: Limits) -> None:
    # Narrower dtypes are converted to float64 after reading.
    min_item_bytes = np.dtype(np.float64).itemsize
    unpacked_bytes = sum(
        prod(shape) * max(itemsize, min_item_bytes) for shape, itemsize in headers.values()
    )
    limits.check("max_unpacked_bytes", unpacked_bytes, "", "bytes once unpacked")
    for name, (shape, _) in headers.items():
        is_sparse = name == "transitions" and len(shape) == 2
        # A table of one player's payoffs implies the other's.
        table_count = 2 if (name, len(shape)) in [("payoffs", 2), ("rewards", 3)] else 1
        check_game_size(
            limits, shape[0] if is_sparse else table_count * prod(shape), build_pointer(name)
        )


def _infer_kind(arrays: Arrays) -> str:
    """Infer the game kind from the axes of `arrays`. An array named `kind` overrides it."""
    if "rewards" in arrays:
        return "stochastic" if arrays["rewards"].ndim <= 3 else "n_player"
    return "n_player" if "payoffs" in arrays and arrays["payoffs"].ndim > 2 else "matrix"
