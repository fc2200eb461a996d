"""Fragments of error messages, bounded in length and printable for any input."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_QUOTE_LENGTH = 40
MAX_LISTED_CHOICES = 30


def truncate_text(text: str, length: int = MAX_QUOTE_LENGTH) -> str:
    """Return the first `length` characters of `text`, with unprintable ones escaped."""
    escaped = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: length + 1])
    return escaped if len(escaped) <= length else escaped[:length] + "..."


def quote_text(text: str) -> str:
    return f"'{truncate_text(text)}'"


def suggest_choice(word: str, choices: Iterable[str]) -> str:
    """Return advice for an unknown `word`: the closest of `choices`, or the list of them."""
    candidates = list(choices)
    word = word[:MAX_QUOTE_LENGTH].lower()
    if matches := get_close_matches(word, candidates, n=1):
        return f"did you mean {quote_text(matches[0])}?"
    if not candidates:
        return "none is expected here"
    return "choose from " + ", ".join(map(truncate_text, candidates[:MAX_LISTED_CHOICES]))


def format_metric_title(metric: str) -> str:
    words = truncate_text(metric).replace("_", " ").replace("nash", "Nash")
    return words[:1].upper() + words[1:]


def format_shape(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))


def build_pointer(*path: object) -> str:
    """Return the JSON pointer for `path`, a sequence of keys and indices."""
    parts = (truncate_text(str(part)).replace("~", "~0").replace("/", "~1") for part in path)
    return "".join(f"/{part}" for part in parts)
