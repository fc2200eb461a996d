"""Game files. Every interface reads them through `read_game_file`."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path, PurePath
from typing import Any

from sbr_core.errors import InvalidInput
from sbr_core.games.formats.efg import read_efg, write_efg
from sbr_core.games.formats.nfg import read_nfg, write_nfg
from sbr_core.games.formats.npz import read_npz
from sbr_core.games.formats.options import ParsedFile, ReadOptions
from sbr_core.games.formats.preview import GamePreview, build_preview
from sbr_core.games.formats.spreadsheet import read_csv
from sbr_core.games.formats.xlsx import read_xlsx
from sbr_core.games.specs import GameSpec
from sbr_core.limits import Limits
from sbr_core.schema.messages import quote_text
from sbr_core.schema.parsing import parse, read_json

__all__ = [
    "MEDIA_TYPES",
    "READERS",
    "GameFile",
    "GamePreview",
    "ReadOptions",
    "get_media_type",
    "load_game",
    "preview_game",
    "read_game",
    "read_game_file",
    "write_efg",
    "write_nfg",
]

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

READERS: dict[str, Callable[[bytes, Limits, ReadOptions], ParsedFile]] = {
    "application/json": lambda data, *_: ParsedFile(read_json(data), {}, []),
    "text/csv": read_csv,
    "text/tab-separated-values": read_csv,
    XLSX: read_xlsx,
    "application/x-nfg": read_nfg,
    "application/x-efg": read_efg,
    "application/x-npz": lambda data, limits, _: ParsedFile(read_npz(data, limits), {}, []),
}
"""The reader of each media type."""

MEDIA_TYPES = {
    ".json": "application/json",
    ".csv": "text/csv",
    ".tsv": "text/csv",
    ".txt": "text/csv",
    ".xlsx": XLSX,
    ".nfg": "application/x-nfg",
    ".efg": "application/x-efg",
    ".npz": "application/x-npz",
}


@dataclass(frozen=True)
class GameFile:
    """A game, and how its file was read."""

    game: GameSpec
    options: ReadOptions
    """As set or detected."""
    notes: list[str]


def read_game_file(
    data: bytes, media_type: str, limits: Limits, options: ReadOptions | None = None
) -> GameFile:
    """Parse `data` of `media_type` with `options` and within `limits`, or raise `InvalidInput`.

    The tables are checked against each other later, by the spec's `build`.
    """
    reader = READERS.get(media_type.partition(";")[0].strip().lower())
    if reader is None:
        detail = f"{quote_text(media_type)} is not a type of game file; use {', '.join(READERS)}"
        raise InvalidInput("", detail)
    options = options or ReadOptions()
    fields, detected, notes = reader(data, limits, options)
    for name, value in options.model_dump(include={"discount", "horizon"}).items():
        if value is not None and isinstance(fields, dict):
            if not fields.keys() & {"transitions", "discount"}:
                detail = f"the option {name} is set, but this file holds no stochastic game"
                raise InvalidInput("", detail)
            fields[name] = detected[name] = value
    return GameFile(parse(GameSpec, fields), ReadOptions.model_construct(**detected), notes)


def read_game(
    data: bytes, media_type: str, limits: Limits, options: ReadOptions | None = None
) -> GameSpec:
    """Return only the game of `read_game_file`."""
    return read_game_file(data, media_type, limits, options).game


def get_media_type(filename: str | PathLike[str]) -> str:
    """Return the media type for the extension of `filename`, or raise `InvalidInput`."""
    path = PurePath(filename)
    if (media_type := MEDIA_TYPES.get(path.suffix.lower())) is None:
        detail = f"{quote_text(path.name)} is not a game file; save it as {', '.join(MEDIA_TYPES)}"
        raise InvalidInput("", detail)
    return media_type


def load_game(path: str | PathLike[str], limits: Limits | None = None, **options: Any) -> GameSpec:
    """Read the game file at `path`, for use as an experiment's `game`.

    `options` are the fields of `ReadOptions`. `limits` defaults to `Limits()`.
    """
    return _load_game_file(path, limits or Limits(), options).game


def preview_game(
    source: str | PathLike[str] | GameFile | GameSpec | dict[str, Any],
    limits: Limits | None = None,
    **options: Any,
) -> GamePreview:
    """Build and summarize `source`: a path (read with `options`), a parsed file or a game."""
    limits = limits or Limits()
    if isinstance(source, str | PathLike):
        source = _load_game_file(source, limits, options)
    elif options:
        raise InvalidInput("", f"the options {', '.join(options)} apply only to a path")
    elif not isinstance(source, GameFile):
        source = GameFile(parse(GameSpec, source), ReadOptions(), [])
    preview = build_preview(source.game, source.game.build(limits))
    detected = source.options.model_dump(exclude_none=True)
    return preview.model_copy(update={"options": detected, "notes": source.notes})


def _load_game_file(path: str | PathLike[str], limits: Limits, options: dict[str, Any]) -> GameFile:
    media_type = get_media_type(path)
    return read_game_file(Path(path).read_bytes(), media_type, limits, parse(ReadOptions, options))
