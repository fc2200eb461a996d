"""Parsing of payoff cells in spreadsheet and handwritten notations."""

import re
from math import isfinite

from sbr_core.games.formats.text import DECIMAL

THOUSANDS_SEPARATORS = {".": ",", ",": "."}
"""Maps each decimal mark to the corresponding thousands separator."""
MISSING = re.compile(
    r"(?i)|[+-]?(nan|inf|infinity)|n/?a|<na>|null|#[a-z/0]+[!?]?|[-\u2013\u2014?.]+"
)

# NFKC normalization would misread a superscript, or an integer followed by a fraction character.
_CHARACTER_REPLACEMENTS: dict[int, int | str] = {
    **str.maketrans("\u2212\u2013\u2019\u2044\xa0\u2009\u202f", "--'/   "),
    **str.maketrans({"¼": " 1/4", "⅓": " 1/3", "½": " 1/2", "⅔": " 2/3", "¾": " 3/4"}),
    **{code + 0xFEE0: code for code in range(ord("!"), ord("9") + 1)},  # full-width forms
}
_NUMERAL = re.compile(r"[\d¼⅓½⅔¾]")
_LETTER = re.compile(r"[a-df-zA-DF-Z]")
_CURRENCY = re.compile(r" ?[$€£¥₹] ?")
_FRACTION = re.compile(r"(?:([0-9]{1,300}) +)?([0-9]{1,300}) ?/ ?(0{0,300}[1-9][0-9]{0,300})")
_UNSIGNED = re.compile(DECIMAL)
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,' ])(?:[0-9]{2,3}\1)*[0-9]{3}(?:\.[0-9]*)?")
_SWAP_MARKS = str.maketrans(".,", ",.")
_BRACKETS = ("()", "[]")


def parse_number(cell: str, mark: str = ".") -> float | None:
    """Return the number in `cell` with the decimal `mark`, or None if it is not a number."""
    text = _CURRENCY.sub("", cell.translate(_CHARACTER_REPLACEMENTS), count=1).strip()
    if mark == ",":
        text = text.translate(_SWAP_MARKS)
    sign = 1
    if text.startswith("(") and text.endswith(")"):
        sign, text = -1, text[1:-1]  # accounting notation for a negative number
    elif text.startswith(("-", "+")):
        sign, text = -1 if text[0] == "-" else 1, text[1:].lstrip()
    elif text.endswith("-"):
        sign, text = -1, text[:-1]
    if fraction := _FRACTION.fullmatch(text):
        integer_part, numerator, denominator = (int(part or 0) for part in fraction.groups())
        return sign * (integer_part * denominator + numerator) / denominator
    text, percent = text.removesuffix("%").rstrip(), "e-2" * text.endswith("%")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    if _UNSIGNED.fullmatch(text := text + percent) and isfinite(value := float(text)):
        return sign * value
    return None


def strip_brackets(cell: str) -> str:
    """Return `cell` without its enclosing round or square brackets, if it has them."""
    return cell[1:-1] if cell[:1] + cell[-1:] in _BRACKETS else cell


def parse_pair(cell: str, mark: str = ".") -> tuple[float, float] | None:
    """Return both players' payoffs from a `cell` such as `(3, 1)` or `(0,5; 1)`, or None."""
    text = strip_brackets(cell)
    parts = text.split(";" if ";" in text else ", " if mark == "," else ",", 2)
    if len(parts) == 2:
        first, second = (parse_number(part.strip(), mark) for part in parts)
        if first is not None and second is not None:
            return first, second
    return None


def is_payoff(cell: str) -> bool:
    """Return whether `cell` parses as a payoff in any notation."""
    if _LETTER.search(cell) or not _NUMERAL.search(cell):
        return False
    return any(
        parse_number(cell, mark) is not None or parse_pair(cell, mark)
        for mark in THOUSANDS_SEPARATORS
    )


def is_text(cells: list[str]) -> bool:
    """Return whether every non-empty item of `cells` is a label."""
    return all(map(is_label, filter(None, cells)))


def is_label(cell: str) -> bool:
    """Return whether `cell` is neither a payoff nor a missing-value marker."""
    return not (is_payoff(cell) or MISSING.fullmatch(cell))
