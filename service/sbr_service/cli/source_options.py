"""The SOURCE argument, and a flag for each field of `ReadOptions`."""

from typing import Annotated, Literal

from typer import Argument, Option

lazy from sbr_service.cli.sources import read_source
lazy from sbr_service.presentation.experiment_builder import ExperimentBuilder

type Source = ExperimentBuilder
"""A type alias is evaluated lazily, so inspecting a command's signature imports nothing."""


# Generating the flags from `ReadOptions` would make `--help` import pydantic and NumPy.
def load_source(
    source: Annotated[
        str,
        Argument(
            help="A game file (.csv, .xlsx, .nfg, .efg, .npz, .json), an experiment or sweep file, "
            "a catalog game's name, or - for JSON or a table on standard input."
        ),
    ],
    header: Annotated[bool | None, Option(help="The table's first row holds labels.")] = None,
    index: Annotated[bool | None, Option(help="The table's first column holds labels.")] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark: . or ,")] = None,
    pairs: Annotated[bool | None, Option(help="Each cell holds both payoffs, as in 3,1.")] = None,
    margins: Annotated[
        bool | None, Option(help="Skip last rows and columns that summarize the others.")
    ] = None,
    layout: Annotated[
        Literal["wide", "long"] | None,
        Option(help="A row for each action of player 1, or for each action profile."),
    ] = None,
    player_count: Annotated[
        int | None, Option(metavar="N", help="The action columns in a long table.")
    ] = None,
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="The workbook's sheet, or its position from 1.")
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Such as cp1251.")] = None,
    discount: Annotated[
        float | None, Option(metavar="FACTOR", help="The discount of a stochastic game file.")
    ] = None,
    horizon: Annotated[
        int | None, Option(metavar="N", help="The steps after which a stochastic game file ends.")
    ] = None,
) -> Source:
    options = {
        "header": header,
        "index": index,
        "decimal": decimal,
        "pairs": pairs,
        "margins": margins,
        "layout": layout,
        "player_count": player_count,
        "sheet": sheet,
        "encoding": encoding,
        "discount": discount,
        "horizon": horizon,
    }
    return read_source(source, {key: value for key, value in options.items() if value is not None})
