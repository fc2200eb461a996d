"""The tokens that Gambit's `.nfg` and `.efg` files share."""

import re
from array import array
from collections.abc import Callable
from contextlib import suppress
from math import isfinite
from typing import Any

from sbr_core.errors import InvalidInput
from sbr_core.games.formats.preview import list_default_names
from sbr_core.games.formats.rows import MAX_LABEL_LENGTH
from sbr_core.games.formats.text import DECIMAL, parse_plain_numbers
from sbr_core.games.tables import MAX_PLAYERS
from sbr_core.schema.messages import quote_text

QUOTED = r'"((?:[^"\\]++|\\.)*+)"'
_STRING = re.compile(QUOTED, re.DOTALL)
_NUMBER = re.compile(rf"[+-]?(?:[0-9]++/[0-9]++|{DECIMAL})")
_COUNT = re.compile(r"0*[1-9][0-9]{0,17}(?![^\s,}])")
OPEN_BRACE, CLOSE_BRACE = re.compile(r"\{"), re.compile(r"\}")
_SEPARATORS, WORD = re.compile(r"[\s,]*+"), re.compile(r"[^\s,]+")
_NUMBER_TOKEN = re.compile(r'[^\s,{}"]+')
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_CHUNK = re.compile(r".{1,65536}[^\s,]*+", re.DOTALL)


class Scanner:
    """A tokenizer whose `offset` into `text` is always at the start of a token."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._skip_to(0)

    def is_next(self, token: str) -> bool:
        return self.text.startswith(token, self.offset)

    def consume(self, pattern: re.Pattern[str], expected: str) -> re.Match[str]:
        if match := pattern.match(self.text, self.offset):
            self._skip_to(match.end())
            return match
        word = WORD.match(self.text, self.offset)
        raise self.build_error(
            f"expected {expected}, found {quote_text(word[0]) if word else 'the end'}", self.offset
        )

    def read_string(self, expected: str = "a label in quotes") -> str:
        if self.is_next('"') and not _STRING.match(self.text, self.offset):
            raise self.build_error("unterminated quoted string", self.offset)
        return re.sub(r'\\(["\\])', r"\1", self.consume(_STRING, expected)[1])

    def read_number(self) -> float:
        return self._parse_number(self.consume(_NUMBER_TOKEN, "a number"))

    def read_count(self) -> int:
        return int(self.consume(_COUNT, "a number of strategies, from 1 up")[0])

    def read_braced_list[T](
        self, read_item: Callable[[], T], max_count: int, item_name: str
    ) -> list[T]:
        items: list[T] = []
        self.consume(OPEN_BRACE, f"{{ and the {item_name}")
        while not self.is_next("}"):
            if len(items) == max_count:
                raise self.build_error(
                    f"expected }} after {max_count:,} {item_name} (the maximum)", self.offset
                )
            items.append(read_item())
        self.consume(CLOSE_BRACE, "}")
        return items

    def read_numbers(self, start: int, end: int) -> array[float]:
        numbers = array("d")
        for chunk in _CHUNK.finditer(self.text, start, end):
            parsed = parse_plain_numbers(",".join(chunk[0].replace(",", " ").split()))
            numbers.extend(
                parsed or map(self._parse_number, WORD.finditer(self.text, *chunk.span()))
            )
        return numbers

    def build_error(self, detail: str, offset: int) -> InvalidInput:
        line, column = (
            self.text.count("\n", 0, offset) + 1,
            offset - self.text.rfind("\n", 0, offset),
        )
        return InvalidInput("", f"line {line}, column {column}: {detail}")

    def _skip_to(self, offset: int) -> None:
        separators = _SEPARATORS.match(self.text, offset)
        self.offset = separators.end() if separators else offset

    def _parse_number(self, word: re.Match[str]) -> float:
        if _NUMBER.fullmatch(word[0]):
            numerator, _, denominator = word[0].partition("/")
            with suppress(ArithmeticError, ValueError):
                value = int(numerator) / int(denominator) if denominator else float(numerator)
                if isfinite(value):
                    return value
        raise self.build_error(
            f"expected a finite number, found {quote_text(word[0])}", word.start()
        )


def read_names(scanner: Scanner, min_player_count: int) -> tuple[dict[str, Any], list[str]]:
    """Read the title and the players. Return the spec's `title` field, and the players' names."""
    title = scanner.read_string("a title in quotes").replace("\0", "")[:MAX_LABEL_LENGTH]
    names = scanner.read_braced_list(scanner.read_string, MAX_PLAYERS, "players")
    if len(names) < min_player_count:
        detail = f"a game needs at least {min_player_count} players, not {len(names)}"
        raise scanner.build_error(detail, scanner.offset)
    default_names = list_default_names(len(names))
    names = [name or default for name, default in zip(names, default_names, strict=True)]
    return {"title": title} if title else {}, names


def format_labels(labels: list[str]) -> str:
    """Return `labels` in quotes, between braces."""
    return "{ " + " ".join(map(quote_label, labels)) + " }"


def format_number(number: float) -> str:
    """Return `number` exactly, with no plus sign in an exponent, which older Gambit rejects."""
    return repr(number).replace("e+", "e")


def quote_label(label: str) -> str:
    """Quote `label` for Gambit, which rejects control characters and outer or repeated spaces."""
    label = " ".join(_CONTROL_CHARACTER.sub(" ", label).split())
    # Gambit has no escape for a backslash before a quote, and reads any other single one as it is.
    label = re.sub(r'\\++(?="|$)', lambda run: "/" * len(run[0]), label)
    return '"' + re.sub(r'\\(?=\\)|"', r"\\\g<0>", label) + '"'
