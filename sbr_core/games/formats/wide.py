"""Wide tables: a row for each action of player 1, and a column for each action of player 2."""

import re
from typing import Any

import numpy as np

from sbr_core.errors import InvalidInput
from sbr_core.games.builder import check_game_size
from sbr_core.games.formats.cells import is_payoff
from sbr_core.games.formats.layout import TableLayout, find_layout
from sbr_core.games.formats.margins import find_margins
from sbr_core.games.formats.options import ParsedFile, ReadOptions
from sbr_core.games.formats.payoffs import read_payoffs, require_payoffs
from sbr_core.games.formats.rows import SAMPLE_LINES, TableRow, filter_table_rows, read_title
from sbr_core.limits import Limits
from sbr_core.schema.arrays import Floats
from sbr_core.schema.messages import quote_text

WIN_RATE_TOLERANCE = 0.0201
"""Two rates that are rounded to whole percents, or sampled separately, need not sum to 1."""
MAX_LISTED_MARGINS = 8
_PLAYER_SEPARATOR = re.compile(r"\\| / | vs\.? ")


def read_wide_table(rows: list[TableRow], limits: Limits, options: ReadOptions) -> ParsedFile:
    """Return the matrix game in `rows`, which include any titles and notes."""
    layout = find_layout(rows[:SAMPLE_LINES], options)
    rows, columns, header = list(filter_table_rows(rows, layout.top)), layout.columns, layout.header
    check_game_size(limits, 2 * len(rows) * len(columns))
    _reject_outside_cells(rows, layout)
    payoffs, notation = read_payoffs(rows, columns, options)
    label_column = layout.label_column
    labels = [
        ["" if label_column is None else row.read_label(label_column) for row in rows],
        [header.read_label(column) if header else "" for column in columns],
    ]

    def build_error(axis: int, index: int, detail: str) -> InvalidInput:
        if axis == 0:
            return rows[index].build_error(layout.left, detail)
        return (header or rows[0]).build_error(columns[index], detail)

    notes = [
        f"Skipped the text in column {column + 1}."
        for column in layout.text_columns[:MAX_LISTED_MARGINS]
        if column != label_column
    ]
    margins = find_margins(payoffs, labels, options.margins, build_error)
    kept_columns = np.delete(columns, margins[1]).tolist()
    for axis, indices in enumerate(margins):
        for index in indices[:MAX_LISTED_MARGINS]:
            position = f"column {columns[index] + 1}" if axis else f"row {rows[index].number}"
            name = f" {quote_text(labels[axis][index])}" if labels[axis][index] else ""
            notes.append(f"Skipped the margin{name} in {position}.")
        if indices:
            payoffs = np.delete(payoffs, indices, axis)
            labels[axis] = [labels[axis][i] for i in np.delete(range(len(labels[axis])), indices)]
    rows = [rows[index] for index in np.delete(range(len(rows)), margins[0])]
    notes += _fill_diagonal(payoffs, labels, rows[0], kept_columns[0])
    require_payoffs(payoffs, rows, kept_columns)
    if options.layout is None and label_column is not None:
        _reject_repeated_labels(labels[0], rows, label_column)

    fields: dict[str, Any] = {"kind": "matrix", **read_title(layout.titles, layout.left)}
    fields |= zip(["payoffs", "opponent_payoffs"], payoffs.transpose(2, 0, 1), strict=False)
    if header or label_column is not None:
        fields["actions"] = [
            names if any(names) else list(map(str, range(len(names)))) for names in labels
        ]
    if header and label_column is not None:
        players = [
            name.strip() for name in _PLAYER_SEPARATOR.split(header.read_label(label_column))
        ]
        if len(players) == 2 and all(players) and not players[0].lower().startswith("row"):
            fields["players"] = players
    detected = {
        "layout": "wide",
        "header": header is not None,
        "index": label_column is not None and label_column < columns.start,
        "margins": any(margins),
        **notation._asdict(),
    }
    return ParsedFile(fields, detected, notes)


def _reject_outside_cells(rows: list[TableRow], layout: TableLayout) -> None:
    end = max(layout.columns.stop, layout.text_columns.stop)
    for row in rows:
        columns = [*range(layout.left), *range(layout.columns.stop, row.width)]
        for column in columns:
            if (cell := row.get_cell(column)) and not (
                layout.columns.stop <= column < end and not is_payoff(cell)
            ):
                detail = f"is outside the table, whose payoffs end at column {layout.columns.stop}"
                raise row.build_error(column, f"{quote_text(cell)} {detail}")


def _reject_repeated_labels(labels: list[str], rows: list[TableRow], column: int) -> None:
    first_rows: dict[str, TableRow] = {}
    for label, row in zip(labels, rows, strict=True):
        if label and (first_row := first_rows.setdefault(label, row)) is not row:
            raise row.build_error(
                column,
                f"{quote_text(label)} also labels row {first_row.number}, so rows could be "
                "actions or action profiles; set the option layout to wide or long",
            )


def _fill_diagonal(
    payoffs: Floats, labels: list[list[str]], first_row: TableRow, first_column: int
) -> list[str]:
    """If exactly the self-play cells of `payoffs` are NaN, fill them in place; return a note."""
    size = len(payoffs)
    if size < 2 or payoffs.shape[1] != size or not np.isnan(payoffs[0]).any():
        return []
    order = np.arange(size)
    if set(labels[0]) == set(labels[1]) and len(set(labels[0])) == size:
        order = np.argsort(labels[1])[np.argsort(np.argsort(labels[0]))]
    table, is_diagonal = payoffs[:, order], np.eye(size, dtype=bool)
    if not np.array_equal(np.isnan(table[..., 0]), is_diagonal):
        return []
    if (total := find_constant_sum((table + table.swapaxes(0, 1))[~is_diagonal])) is None:
        raise first_row.build_error(
            first_column,
            "the diagonal has no payoffs, and mirrored cells have no constant sum to infer them "
            "from; fill it, with 50% for win rates",
        )
    payoffs[np.arange(size), order] = total / 2
    return [f"Filled the diagonal with {total / 2:.12g}, half the sum of mirrored cells."]


def find_constant_sum(sums: Floats) -> float | None:
    """Return the constant in `sums`, the payoffs of each pairing added over both orders."""
    for total in (1.0, 100.0, 0.0):
        if (np.abs(sums - total) <= WIN_RATE_TOLERANCE * total).all():
            return total
    # One pairing, seen from both sides, always has a constant sum.
    is_constant = len(sums) > 2 and np.ptp(sums) <= 1e-9 * np.abs(sums).max()
    return float(sums.flat[0]) if is_constant else None
