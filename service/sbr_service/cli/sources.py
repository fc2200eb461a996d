"""Reads a command's SOURCE argument: a file, a catalog game, or standard input."""

import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sbr_core.errors import InvalidInput
from sbr_core.games.catalog import CATALOG
from sbr_core.games.formats import GameFile, ReadOptions, get_media_type, preview_game
from sbr_core.limits import Limits
from sbr_core.schema.messages import suggest_choice, truncate_text
from sbr_core.schema.parsing import parse
from sbr_service.cli.terminal import print_status
from sbr_service.presentation.experiment_builder import ExperimentBuilder
lazy from sbr_worker.settings import Settings

_OPTION_NAME = rf"\b(?:{'|'.join(ReadOptions.model_fields)})\b"
_OPTION_LIST = rf"\boptions? \(?{_OPTION_NAME}(?:(?:,|,? or) {_OPTION_NAME})*"
_BOOLEAN_HINT = rf"set the option ({_OPTION_NAME}) to true(.*)"


def load_limits() -> Limits:
    """Return the limits that the `SBR_MAX_*` variables configure, as for a server."""
    # The settings module is slow to import, and these variables are rarely set.
    if not any(name.upper().startswith("SBR_MAX_") for name in os.environ):
        return Limits()
    return Settings.from_environment().limits


def read_source(source: str, options: Mapping[str, Any]) -> ExperimentBuilder:
    """Load `source`: `-` for standard input, else a file path, else a catalog game's name.

    `options` are fields of `ReadOptions`. An error names them by their flags.
    """
    try:
        read_options = parse(ReadOptions, options)
    except InvalidInput as error:
        pointer, detail = error.problems[0]
        raise InvalidInput("", f"{_format_flag(pointer.lstrip('/'))}: {detail}") from None
    try:
        return _read_source(source, read_options)
    except InvalidInput as error:
        error.problems = [
            problem._replace(detail=_replace_option_names(problem.detail))
            for problem in error.problems
        ]
        raise


def show_reading(game_file: GameFile) -> None:
    """Print how `game_file` was read, to standard error."""
    # An override may still repair the game. Otherwise the run reports the same error.
    with suppress(InvalidInput):
        for line in [*str(preview_game(game_file, load_limits())).split("\n"), ""]:
            print_status(line)


def _format_flag(option_name: str) -> str:
    return "--" + option_name.replace("_", "-")


def _replace_option_names(detail: str) -> str:
    def replace_hint(match: re.Match[str]) -> str:
        return f"pass --{match[1]}" + re.sub("or (to )?false", f"or --no-{match[1]}", match[2])

    def replace_list(match: re.Match[str]) -> str:
        return re.sub(_OPTION_NAME, lambda name: _format_flag(name[0]), match[0])

    return re.sub(_OPTION_LIST, replace_list, re.sub(_BOOLEAN_HINT, replace_hint, detail))


def _read_source(source: str, options: ReadOptions) -> ExperimentBuilder:
    if source == "-":
        return ExperimentBuilder.read(sys.stdin.buffer.read(), None, load_limits(), options)
    if (path := Path(source)).exists() and not path.is_dir():
        # Without a suffix, as for a shell's `<(...)`, the content determines the format.
        media_type = get_media_type(path) if path.suffix else None
        return ExperimentBuilder.read(path.read_bytes(), media_type, load_limits(), options)
    if source in CATALOG:
        if name := next(iter(options.model_dump(exclude_none=True)), None):
            detail = f"{_format_flag(name)} applies only to a game file; "
            raise InvalidInput("", f"{detail}for {source}, use --set game.params.NAME=VALUE")
        return ExperimentBuilder({"game": {"kind": "catalog", "name": source}})
    message = f"there is no file '{truncate_text(source, 200)}'"
    suggestion = (
        ""
        if path.suffix
        else f", and no built-in game has that name; {suggest_choice(source, CATALOG)}"
    )
    raise InvalidInput("", message + suggestion)
