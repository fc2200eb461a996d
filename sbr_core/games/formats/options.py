"""The options that override what a reader detects in a game file."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from sbr_core.games.tables import MAX_PLAYERS
from sbr_core.schema.base import Spec

Name = Annotated[str, Field(min_length=1, max_length=100, coerce_numbers_to_str=True)]


class ReadOptions(Spec):
    """How to read a game file. Each option is detected if it is not set.

    Values may be strings, as in a query or a form. An option for another format is ignored.
    """

    header: bool | None = None
    """Whether the table's first row holds column labels."""
    index: bool | None = None
    """Whether the table's first column holds row labels."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark: a point or a comma."""
    pairs: bool | None = None
    """Whether each cell holds both players' payoffs, as in 3,1."""
    margins: bool | None = None
    """Whether last rows and columns that summarize the others, such as totals, are skipped."""
    layout: Literal["wide", "long"] | None = None
    """wide: a row for each action of player 1. long: a row for each action profile or match."""
    player_count: Annotated[int, Field(ge=2, le=MAX_PLAYERS)] | None = None
    """The number of action columns in a long table."""
    sheet: Name | None = None
    """The workbook's sheet: its name, or its position from 1."""
    encoding: Name | None = None
    """The text encoding, such as cp1251 or shift_jis."""
    discount: Annotated[float, Field(ge=0, le=1)] | None = None
    """The discount factor of a stochastic game. It overrides the file's."""
    horizon: Annotated[int, Field(ge=1, lt=2**63)] | None = None
    """The number of steps after which a stochastic game ends. It overrides the file's."""


class ParsedFile(NamedTuple):
    """The output of a format's reader."""

    fields: Any
    """The game spec's fields, under their JSON names."""
    detected: dict[str, Any]
    """The `ReadOptions` fields that reproduce this reading."""
    notes: list[str]
