"""Formats numbers and fields as text, for the command line and the dashboard."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from sbr_core.schema.arrays import serialize_json
from sbr_core.schema.messages import truncate_text
from sbr_service.schemas import Job

MAX_VALUE_LENGTH = 60
# Below this fraction of a game's payoff scale, a number is rounding error.
MIN_RELATIVE_MAGNITUDE = 1e-12
MIN_POSITIONAL_MAGNITUDE = 1e-6
MAX_POSITIONAL_MAGNITUDE = 1e15


def format_number(value: float | None, scale: float = 0.0, digit_count: int = 4) -> str:
    """Format `value` with `digit_count` significant digits, or None as an empty string.

    The integer part is never rounded: 113,812. If `value` is in payoff units, `scale` is the
    game's `compute_payoff_scale`, and rounding error relative to it is formatted as 0.
    """
    if value is None:
        return ""
    magnitude = abs(value)
    if magnitude <= scale * MIN_RELATIVE_MAGNITUDE:
        return "0"
    if not MIN_POSITIONAL_MAGNITUDE <= magnitude < MAX_POSITIONAL_MAGNITUDE:
        return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.{digit_count}g}")
    decimal_count = max(0, digit_count - 1 - math.floor(math.log10(magnitude)))
    text = f"{value:,.{decimal_count}f}"
    return text.rstrip("0").removesuffix(".") if decimal_count else text


def format_compact_number(value: float) -> str:
    """Format `value` with an SI suffix if one applies, such as 2.5M."""
    for scale, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if scale <= abs(value) < scale * 1000:
            return format_number(value / scale) + suffix
    return format_number(value)


def format_count(count: int, noun: str) -> str:
    """Format `count` and `noun`, which is pluralized unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def flatten_fields(tree: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Map `prefix` plus the dotted path of each non-null leaf of `tree` to its truncated text."""
    leaves: dict[str, str] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            leaves |= flatten_fields(value, f"{prefix}{key}.")
        elif value is not None:
            leaves[prefix + key] = truncate_text(
                _format_value(value, is_grouped=key != "seed"), MAX_VALUE_LENGTH
            )
    return leaves


def format_job_title(job: Job) -> str:
    """Return the name of `job`, or its algorithm and game if it has no name."""
    return job.name or f"{job.algorithm} on {job.game}"


def _format_value(value: Any, is_grouped: bool = True) -> str:
    if isinstance(value, np.ndarray):
        value = value[:MAX_VALUE_LENGTH].tolist()
    if isinstance(value, int | float) and not isinstance(value, bool):
        text = f"{value:,}" if isinstance(value, int) else format_number(value, digit_count=6)
        return text if is_grouped else text.replace(",", "")
    if isinstance(value, list):
        items = (_format_value(item, is_grouped=False) for item in value[:MAX_VALUE_LENGTH])
        return f"[{', '.join(items)}]"
    return value if isinstance(value, str) else serialize_json(value).decode()
