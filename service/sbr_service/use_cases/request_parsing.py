"""Parses JSON request bodies within the service's limits."""

import re
from pathlib import Path

import numpy as np

from sbr_core.errors import InvalidInput
from sbr_core.schema.base import Spec
from sbr_core.schema.parsing import parse
from sbr_service.settings import ServiceSettings

_NON_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},'))


type RequestBody = bytes | Path
"""A large body is a temporary file, which only a pool process reads."""


def load_body(body: RequestBody) -> bytes:
    """Return the content of `body`."""
    return body.read_bytes() if isinstance(body, Path) else body


def parse_body[S: Spec](spec_type: type[S], body: RequestBody, settings: ServiceSettings) -> S:
    """Parse the JSON `body` as `spec_type`, after checking the JSON limits in `settings`."""
    content = load_body(body)
    check_json_limits(content, settings)
    return parse(spec_type, content)


def check_json_limits(body: bytes, settings: ServiceSettings) -> None:
    """Raise `InvalidInput` if `body` exceeds `max_json_values` or `max_nesting` in `settings`.

    This costs a fraction of what parsing does.
    """
    unescaped = re.sub(rb'\\[\\"]', b"", body) if b"\\" in body else body
    punctuation = unescaped.translate(None, _NON_PUNCTUATION)
    if len(punctuation) > settings.max_json_values:
        raise InvalidInput(
            "",
            f"has {len(punctuation):,} commas, brackets and quotes, but the limit max_json_values "
            f"is {settings.max_json_values:,}; store a game this large as .npz",
        )
    if punctuation.count(b"[") + punctuation.count(b"{") <= settings.max_nesting:
        return
    tokens = np.frombuffer(punctuation.translate(None, b","), np.uint8)
    tokens = tokens[~np.logical_xor.accumulate(tokens == ord('"'))]
    is_opening = (tokens == ord("[")) | (tokens == ord("{"))
    is_closing = (tokens == ord("]")) | (tokens == ord("}"))
    depth_changes = is_opening.view(np.int8) - is_closing.view(np.int8)
    depth = depth_changes.cumsum(dtype=np.int32).max(initial=0)
    if depth > settings.max_nesting:
        detail = f"is nested {depth:,} deep, but the limit max_nesting is {settings.max_nesting}"
        raise InvalidInput("", detail)
