"""Detection of the payoffs, titles and labels in a table. Ambiguous tables are rejected."""

import re
from collections import Counter
from dataclasses import dataclass, replace

from sbr_core.errors import InvalidInput
from sbr_core.games.formats.cells import is_label, is_payoff, is_text, strip_brackets
from sbr_core.games.formats.options import ReadOptions
from sbr_core.games.formats.rows import TableRow
from sbr_core.schema.messages import quote_text

MAX_LABEL_COLUMNS = 3
MIN_UNLIKELY_SEQUENCE_LENGTH = 5
"""Payoffs 1, 2, 3 are common, but from this length a sequence is more likely an index."""
_NOTES_HEADER = re.compile(r"(?i)(notes?|comments?|remarks?|descriptions?|sources?)\b.*")
_CORNER = re.compile(r"(?i)actions?|strateg(y|ies)|rows?|index|id|names?|unnamed: 0|#|.*\\.*")
_FLOAT = re.compile(r"-?[0-9]+(?:[.,][0-9]+(?:e[+-][0-9]+)?|e[+-][0-9]+)")
# Endings typical of programmatic float output. People and spreadsheets do not write them in a
# column whose first payoff is a plain 0 or 1.
_FLOAT_REPR_SUFFIX = re.compile(r"[.,](?:0|[0-9]{16,})$")


@dataclass(frozen=True)
class TableLayout:
    top: int
    """The number of the first row of payoffs."""
    left: int
    """The index of the first column. Columns from it up to the payoffs hold labels."""
    columns: range
    """The indices of the payoff columns."""
    label_column: int | None
    """The index of the column of row labels."""
    text_columns: range
    """The indices of the columns of text after the payoffs."""
    header: TableRow | None
    """The row of column labels, aligned with the payoffs."""
    titles: list[TableRow]
    """The rows above the header, or above the payoffs if there is no header."""


def find_layout(head: list[TableRow], options: ReadOptions) -> TableLayout:
    """Infer the layout from `head`, the first rows of a table, or raise `InvalidInput`."""
    full_rows, end = _find_full_rows(head)
    left = min(row.start for row in full_rows)
    first_column = _find_label_columns_end(head[head.index(full_rows[0]) :], full_rows, left, end)
    if options.index is not None:
        first_column = max(first_column, left + 1) if options.index else left
    has_labels = first_column > left
    title_count = 0
    while _is_title(head[title_count], head[title_count + 1 :], full_rows[0], has_labels):
        title_count += 1

    top, *below = head[title_count:]
    header = None
    if options.header is not False:
        header = _find_header(head[:title_count], full_rows, left, first_column, end)
        is_numbered = _is_numbered_header(top, full_rows, left, has_labels)
        is_pandas = not has_labels and _has_pandas_header([r.cells[left:] for r in [top, *below]])
        if (header is None) if options.header else (is_numbered or is_pandas):
            header = top
            if is_numbered and options.index is None:
                first_column = max(first_column, left + 1)
    if header is top:
        full_rows = [row for row in full_rows if row is not top]
        if not full_rows:
            raise top.build_error(left, "is the header, but no row of payoffs follows it")
        has_numbered_header, top = True, below[0]
    else:
        has_numbered_header = False
        if header:
            top, *below = (row for row in head if row.number > header.number)
            if below and below[0].payoffs_end and _is_units_row(top, first_column):
                top = below[0]

    if options.index is None:
        if header and end > left + 1 and _is_corner(header.get_cell(left)):
            first_column = max(first_column, left + 1)
        elif first_column == left:
            first_column += not header and _has_pandas_index(full_rows, left, end)
        elif is_payoff(full_rows[0].get_cell(first_column - 1)) and not has_numbered_header:
            first_column = left  # Text lower in this column is an invalid payoff, not a label.
    if first_column >= end:
        raise top.build_error(left, "is the index, but no column of payoffs follows it")

    text_columns = _find_text_columns(header, full_rows, end)
    label_column = first_column - 1 if first_column > left else None
    if label_column is None and text_columns and options.index is None:
        cells = _get_column(full_rows, text_columns[-1])
        is_notes = header and _NOTES_HEADER.fullmatch(header.get_cell(text_columns[-1]))
        if all(cells) and len(set(cells)) == len(cells) and not is_notes:
            label_column = text_columns[-1]
    titles = [row for row in head if row.number < (header or top).number]
    layout = TableLayout(
        top.number, left, range(first_column, end), label_column, text_columns, header, titles
    )
    _reject_ambiguous_layout(layout, full_rows, options)
    return layout


def _find_text_columns(header: TableRow | None, full_rows: list[TableRow], end: int) -> range:
    """Return the columns from `end` that `header` labels, which must hold notes or labels."""
    columns = range(end, len(header.cells) if header else end)
    for column in columns:
        assert header is not None
        cells = _get_column(full_rows, column)
        label = header.get_cell(column)
        is_notes = any(map(is_label, cells)) or _NOTES_HEADER.fullmatch(label)
        if not is_notes and (label or any(cells)):
            detail = f"holds no payoff, but row {header.number} has a label for it"
            raise full_rows[0].build_error(column, detail)
    return columns


def _find_full_rows(head: list[TableRow]) -> tuple[list[TableRow], int]:
    """Return the rows with the most common `payoffs_end`, and that column index."""
    end_counts = Counter(row.payoffs_end for row in head if row.payoffs_end)
    if not end_counts:
        start = f"; row {head[-1].number} starts {quote_text(head[-1].line)}" if head else ""
        raise InvalidInput("", f"holds no table of payoffs{start}")
    end = max(end_counts, key=lambda end: (end_counts[end], end))
    return [row for row in head if row.payoffs_end == end], end


def _find_label_columns_end(
    rows: list[TableRow], full_rows: list[TableRow], left: int, end: int
) -> int:
    """Return the index after the last column that holds only text, or `left` if none does."""
    for column in reversed(range(left, min(left + MAX_LABEL_COLUMNS, end - 1))):
        # The first of `full_rows` may be a numbered header, whose corner says nothing.
        cells = _get_column(full_rows[1:] or full_rows, column)
        has_payoff = any(map(is_payoff, cells if column == left else _get_column(rows, column)))
        if any(map(is_label, cells)) and not has_payoff:
            return column + 1
    return left


def _is_title(
    row: TableRow, below: list[TableRow], first_full: TableRow, has_row_labels: bool
) -> bool:
    if row.number >= first_full.number:
        return False
    if not row.payoffs_end:
        return row.is_comment or is_text(row.cells[row.start + 1 :])
    # "Year,2024" could also be a labelled row with payoffs missing, unless a gap follows.
    is_separated = first_full.number > row.number + 1 and (
        below[0].number > row.number + 1 or sum(map(is_payoff, below[0].cells)) <= 1
    )
    is_key_value = is_label(row.cells[row.start]) and sum(map(is_payoff, row.cells)) == 1
    return is_key_value and (is_separated or not has_row_labels)


def _is_numbered_header(
    row: TableRow, full_rows: list[TableRow], left: int, has_row_labels: bool
) -> bool:
    """Return whether `row`, which contains numbers, holds the column labels."""
    corner, labels = row.get_cell(left), row.cells[left + 1 :]
    index = _get_column([other_row for other_row in full_rows if other_row is not row], left)
    if not index or is_payoff(corner) or not any(map(is_payoff, labels)):
        return False
    if _CORNER.fullmatch(corner) or (not corner and any(map(is_label, index))):
        return True
    if has_row_labels or len(labels) + len(index) < 3:
        return False
    # Labels such as (2, 1) look like pairs of payoffs, but then the cells under them do not.
    if all(cell.startswith("(") for cell in labels + index):
        return not full_rows[-1].get_cell(left + 1).startswith("(")
    is_same_scale = len(index) > 1 and labels[: len(index)] == index
    return is_same_scale or (_is_integer_sequence(labels) and _is_integer_sequence(index))


def _has_pandas_header(rows: list[list[str]]) -> bool:
    """Return whether `rows[0]` is pandas's default header (0, 1, 2) above float columns."""
    header, *body = rows
    if not body or header[:1] != ["0"] or not _is_integer_sequence(header):
        return False
    columns = list(zip(*body, strict=False))
    floats = [cells for cells in columns if all(map(_FLOAT.fullmatch, cells))]
    if any(_FLOAT_REPR_SUFFIX.search(cell) for cells in floats for cell in cells):
        return len(body) > 1 or len(header) > 2
    return len(body) > 1 and len(floats) == len(header) > 2


def _has_pandas_index(rows: list[TableRow], left: int, end: int) -> bool:
    """Return whether column `left` is pandas's default index (0, 1, 2) before float columns."""
    index = _get_column(rows, left)
    if len(rows) < 2 or index[0] != "0" or not _is_integer_sequence(index):
        return False
    cells = [cell for row in rows for cell in row.cells[left + 1 : end]]
    return all(map(_FLOAT.fullmatch, cells)) and any(map(_FLOAT_REPR_SUFFIX.search, cells))


def _find_header(
    titles: list[TableRow], full_rows: list[TableRow], left: int, first_column: int, end: int
) -> TableRow | None:
    """Return the last of `titles` that reaches the last column, aligned with the payoffs."""
    for above, row in reversed(list(zip([None, *titles], titles, strict=False))):
        is_separated = full_rows[0].number > row.number + 1
        width = max(end, len(full_rows[0].cells))
        if row.is_comment or row.payoffs_end or (is_separated and len(row.cells) > width):
            continue
        is_under_header = above and above.number + 1 == row.number and len(above.cells) == end
        if (
            above
            and is_under_header
            and _has_distinct_labels(above, first_column)
            and (row.get_cell(left) or _is_units_row(row, first_column))
        ):
            continue  # Under a full header, these are units or malformed payoffs.
        if len(row.cells) >= end:
            return row
        is_labelled = first_column > left or _is_integer_sequence(_get_column(full_rows, left))
        if is_labelled and row.start == left and len(row.cells) == end - 1 > left + 1:
            return replace(row, quoted=["", *row.cells])  # R omits the corner cell.
    return None


def _has_distinct_labels(row: TableRow, first_column: int) -> bool:
    labels = row.cells[first_column:]
    return all(labels) and len(set(labels)) == len(labels)


def _is_units_row(row: TableRow, first_column: int) -> bool:
    """Return whether `row` holds bracketed text, or no label and repeated text or dashes."""
    units = list(filter(None, row.cells[first_column:]))
    if not units or row.payoffs_end:
        return False
    is_repeated = len(set(units)) < len(units) or not is_text(units)
    is_unlabelled = first_column > 0 and not any(row.cells[:first_column])
    return (is_repeated and is_unlabelled) or all(strip_brackets(unit) != unit for unit in units)


def _reject_ambiguous_layout(
    layout: TableLayout, full_rows: list[TableRow], options: ReadOptions
) -> None:
    """Reject several columns of labels, and a first row or column that may be an index."""
    first_column, end = layout.columns.start, layout.columns.stop
    for outer in range(layout.left, first_column - 1):
        cells = _get_column(full_rows, outer)
        if len(set(cells)) > 1 and all(cells) and not _is_integer_sequence(cells):
            raise full_rows[0].build_error(
                first_column - 1,
                f"{quote_text(full_rows[0].get_cell(first_column - 1))} is not a number; "
                "a wide table has one column of labels. If each row is an action profile, "
                "set the option layout to long",
            )
    table = [row.cells[first_column:end] for row in full_rows]
    row, column = table[0], _get_column(full_rows, first_column)
    has_header, has_index = layout.header is not None, layout.label_column is not None
    is_two_column_header = row == ["0", "1"] and len(column) > 3 and not has_index
    is_two_row_index = column == ["0", "1"] and len(row) > 2 and not has_header
    if (
        options.header is None
        and not has_header
        and (is_two_column_header or _is_index_like(row, len(column), has_index))
    ):
        axis_name, option = "row", "header"
    elif (
        options.index is None
        and not has_index
        and (
            is_two_row_index
            or _is_index_like(column, len(row), has_header)
            or _is_index_before_floats(table)
        )
    ):
        axis_name, option = "column", "index"
    else:
        return
    detail = f"this {axis_name} is an integer sequence, so it could hold labels or payoffs; "
    detail += f"set the option {option} to true or false"
    raise full_rows[0].build_error(first_column, detail)


def _is_index_before_floats(table: list[list[str]]) -> bool:
    """Return whether the first column of `table` is a sequence, and no other holds an integer."""
    return (
        len(table) > 2
        and len(table[0]) > 2
        and _is_integer_sequence([row[0] for row in table])
        and all(_FLOAT.fullmatch(cell) for row in table for cell in row[1:])
    )


def _is_index_like(cells: list[str], line_count: int, is_labelled_across: bool) -> bool:
    """Return whether `cells`, the first of `line_count` rows or columns, looks like an index."""
    if line_count < 2 or len(cells) < 2 or not _is_integer_sequence(cells):
        return False
    is_remainder_square = line_count == len(cells) + 1
    if cells[0] == "0":
        return is_remainder_square or len(cells) > 2
    return len(cells) >= MIN_UNLIKELY_SEQUENCE_LENGTH or (
        is_remainder_square and len(cells) > 2 and is_labelled_across
    )


def _is_corner(cell: str) -> bool:
    """Return whether `cell`, the first in a header, indicates a label column below it."""
    return not cell or bool(_CORNER.fullmatch(cell))


def _is_integer_sequence(cells: list[str]) -> bool:
    """Return whether `cells` are consecutive integers from 0 or 1."""
    return all(cell == str(index) for index, cell in enumerate(cells, int(cells[0] == "1")))


def _get_column(rows: list[TableRow], column: int) -> list[str]:
    return [row.get_cell(column) for row in rows]
