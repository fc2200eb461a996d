"""Decoding and number parsing for the text formats."""

import io
from array import array
from contextlib import suppress
from math import isfinite
from typing import Any

lazy import simdjson
lazy from bs4.dammit import UnicodeDammit

from sbr_core.errors import InvalidInput
from sbr_core.schema.messages import quote_text, truncate_text

DECIMAL = r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?"
"""The pattern of a number with no sign."""
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
"""The encodings to try, in order, for a file with no byte-order mark."""


def decode(data: bytes, encoding: str | None) -> str:
    """Decode `data` by `encoding`, else by its byte-order mark or `ENCODINGS`, with LF newlines."""
    if encoding is None:
        text = data and UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup
    else:
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, ValueError) as error:
            detail = f"cannot be decoded with the option encoding={quote_text(encoding)}"
            raise InvalidInput("", f"{detail}: {truncate_text(str(error), 100)}") from None
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text or "", final=True)


def parse_plain_numbers(text: str) -> array[float] | None:
    """Parse the comma-separated decimals in `text`; return None if any is not plain and finite.

    simdjson is several times as fast as `float`, and equally exact.
    """
    data = text.encode()
    if b"[" in data:
        return None  # simdjson would flatten nested lists.
    numbers = array("d")
    with suppress(TypeError, ValueError):
        document: Any = simdjson.Parser().parse(b"[%b]" % data)
        numbers.frombytes(document.as_buffer(of_type="d"))
        return numbers
    if not data.translate(None, b"0123456789+-.eE, "):
        with suppress(ValueError):
            numbers.extend(map(float, data.split(b",")))  # Such as +1, .5 and 5.
            return numbers if all(map(isfinite, numbers)) else None
    return None
