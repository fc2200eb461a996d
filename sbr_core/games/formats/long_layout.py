"""Detection of a long table: its header, its rows, and whether it could be a wide one."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice, zip_longest

from sbr_core.errors import InvalidInput
from sbr_core.games.formats.cells import is_payoff, strip_brackets
from sbr_core.games.formats.long_columns import (
    SAMPLE_ROW_COUNT,
    Column,
    LongTable,
    assign_roles,
    count_grid_columns,
)
from sbr_core.games.formats.margins import MARGIN_NAME
from sbr_core.games.formats.options import ReadOptions
from sbr_core.games.formats.regular_rows import RegularRows
from sbr_core.games.formats.rows import SAMPLE_LINES, TableRow, filter_table_rows, split_rows
from sbr_core.games.tables import MAX_PLAYERS
from sbr_core.schema.messages import quote_text

MAX_COLUMNS = 2 * MAX_PLAYERS + 20
HEAD_ROW_COUNT = SAMPLE_ROW_COUNT + 2 * SAMPLE_LINES
_NUMBERED_PAYOFF = re.compile(r"(?i)(payoff|reward|utility)[ _]?[12]")


def find_long_table(rows: list[TableRow], options: ReadOptions) -> LongTable | None:
    """Return the long table in `rows`, or None if they are a wide one."""
    is_forced = options.layout == "long"
    if (table := _split_header(rows, options)) is None:
        if is_forced:
            raise InvalidInput("", f"a long table has rows of 2 to {MAX_COLUMNS} columns")
        return None
    columns = _list_columns(table, options)
    if not is_forced and not _is_long(table, columns):
        return None
    total_row = table.rows[-1]
    if len(table.rows) > 1 and _is_total_row(total_row, columns) and options.margins is not False:
        table.rows = table.rows[:-1]
        table.notes.append(f"Skipped the margin in row {total_row.number}.")
        columns = [replace(column, cells=column.cells[: len(table.rows)]) for column in columns]
    _reject_extra_cells(table)
    assign_roles(table, columns, options)
    return table


def find_regular_table(text: str, delimiter: str, options: ReadOptions) -> LongTable | None:
    """Return the long table in `text`, if it has many rows and they are `RegularRows`.

    Its layout comes from the first and last rows, which are the only ones to be split.
    """
    line_count = text.count("\n") + 1
    if line_count < HEAD_ROW_COUNT + SAMPLE_LINES:
        return None
    head = list(islice(split_rows(text, delimiter), HEAD_ROW_COUNT))
    tail_start, tail_number = len(text), line_count - SAMPLE_LINES + 1
    for _ in range(SAMPLE_LINES):
        tail_start = text.rindex("\n", 0, tail_start)
    if not head or head[-1].number >= tail_number:
        return None
    tail = split_rows(text[tail_start + 1 :], delimiter, tail_number)
    table = find_long_table([*head, *tail], options)
    if not table or table.rows[0].origins or table.rows[-1].number < tail_number:
        return None
    rows = RegularRows.from_text(text, table.rows[0], table.rows[-1], table.width)
    columns = [*table.actions, *table.payoffs, *table.roles.values()]
    if rows and all(column.index < rows.width for column in columns):
        return replace(table, rows=rows)
    return None


def _split_header(rows: list[TableRow], options: ReadOptions) -> LongTable | None:
    """Separate the titles, the header and the data in `rows`, if they are narrow enough."""
    head = [row for row in rows[:SAMPLE_LINES] if not row.is_comment]
    if not head or head[-1].width > MAX_COLUMNS:
        return None
    # Metadata rows have fewer cells than the data, and an optional last column may be blank.
    widths = Counter(len(row.cells) for row in head)
    width = max(widths, key=lambda width: widths[width] * width**2)
    min_filled_count = min(3, width - min(row.start for row in head))
    full_rows = [row for row in head if sum(map(bool, row.cells)) >= min_filled_count]
    if not 2 <= width <= MAX_COLUMNS or not full_rows:
        return None
    first_data = next((row for row in full_rows if row.payoffs_end), None)
    text_rows = [row for row in full_rows if not first_data or row.number < first_data.number]
    candidates = [row for row in text_rows if len(row.cells) >= width - 1]

    def score_header(row: TableRow) -> tuple[int, int, int]:
        role_count = sum(Column(0, cell, []).role is not None for cell in set(row.cells))
        return len(set(row.cells) - {""}), role_count, row.number if first_data else -row.number

    header = max(candidates, key=score_header, default=None)
    if options.header is not None:
        header = (header or full_rows[0]) if options.header else None
    top = header.number + 1 if header else full_rows[0].number
    if first_data:
        data = list(filter_table_rows(rows, top))
        if (
            header
            and len(data) > 1
            and not data[0].payoffs_end
            and not data[0].get_cell(header.start)
        ):
            del data[0]  # units
    else:
        data = [row for row in rows if row.number >= top and len(row.cells) > 1]
    titles = [row for row in head if row.number < (header.number if header else top)]
    return LongTable(data, titles, header) if data else None


def _list_columns(table: LongTable, options: ReadOptions) -> list[Column]:
    """Return the non-empty columns, after splitting those of tuples such as `(0, 1)`."""

    def sample_columns(names: list[str]) -> list[Column]:
        sample = table.rows[:SAMPLE_ROW_COUNT]
        width = min(max(len(names), *(len(row.cells) for row in sample)), MAX_COLUMNS)
        names = names + [""] * width
        cells = zip_longest(names[:width], *(row.cells[:width] for row in sample), fillvalue="")
        return [Column(index, name, column) for index, (name, *column) in enumerate(cells)]

    names = table.header.cells if table.header else []
    if names and all(len(row.cells) == len(names) + 1 for row in table.rows[:SAMPLE_LINES]):
        names = ["", *names]  # R omits the name of its index.
    columns = sample_columns(names)
    if options.layout == "long" or any(column.role == "payoff" for column in columns):
        lengths = [_get_tuple_length(column) for column in columns]
        if max(lengths) > 1:
            table.rows = [_split_tuples(row, lengths) for row in table.rows]
            columns = sample_columns(
                [
                    f"{column.name} {part + 1}" if length > 1 else column.name
                    for column, length in zip(columns, lengths, strict=True)
                    for part in range(length)
                ]
            )
    # An unnamed column under a header is pandas's index.
    columns = [c for c in columns if any(c.cells) and (c.name or not names or c.is_text)]
    return columns[1:] if options.index and columns[0].index == table.rows[0].start else columns


def _get_tuple_length(column: Column) -> int:
    """Return the length of the tuples in `column` if they have an item for each player, or 1."""
    is_profile = column.role == "action" and column.player_number is None
    cell = column.cells[0]
    if (is_profile or column.role == "payoff") and strip_brackets(cell) != cell:
        return min(cell.count(",") + 1, MAX_PLAYERS)
    return 1


def _split_tuples(row: TableRow, lengths: list[int]) -> TableRow:
    cells = []
    for index, length in enumerate(lengths):
        cell = row.get_cell(index)
        parts = [part.strip(" '\"") for part in strip_brackets(cell).split(",")]
        if length > 1 and len(parts) != length:
            raise row.build_error(index, f"{quote_text(cell)} should have {length} items")
        cells += parts if length > 1 else [cell]
    origins = [index for index, length in enumerate(lengths) for _ in range(length)]
    return replace(row, quoted=cells, origins=origins)


def _is_long(table: LongTable, columns: list[Column]) -> bool:
    """Return whether `columns` are a long table's, or raise `InvalidInput` if they may be."""
    roles = Counter(column.role for column in columns)
    if roles["next_state"] and roles["state"]:
        return True
    labels = [column for column in columns if column.role in (None, "action", "state")]
    repeating = [column for column in labels if column.distinct_count < len(column.cells)]
    texts = [column for column in labels if column.is_text and all(column.cells[:-1])]
    if (roles["payoff"] or roles["winner"]) and len(labels) > 1:
        # A wide table's label column has no repeats.
        has_unique_labels = len(texts) == 1 and texts[0] not in repeating and len(table.rows) > 2
        if len(texts) > 1 or (
            not has_unique_labels and (len(repeating) > 1 or roles["action"] > 1)
        ):
            return True
    player_numbers = [column.player_number for column in labels]
    if len(labels) > 3 and player_numbers == [*range(1, len(labels) // 2 + 1)] * 2:
        return all(column in repeating for column in labels[: len(labels) // 2])  # q1, q2, y1, y2
    numbered_payoffs = [column for column in columns if _NUMBERED_PAYOFF.fullmatch(column.name)]
    if len(numbered_payoffs) > 1 and len(labels) < 2:
        raise table.build_error(
            numbered_payoffs[0],
            f"{quote_text(numbered_payoffs[0].name)} names a player's payoffs, but a long table "
            "has an action column for each player; add them, or set the option layout to wide",
        )
    varying_texts = [column for column in texts if column.distinct_count > 1]
    if len(varying_texts) > 1 and varying_texts[0] in repeating:
        return True
    if not (player_count := count_grid_columns(labels, len(table.rows))):
        return False
    if any(column.is_text for column in labels[:player_count]) or (
        [column.role == "action" for column in labels]
        == [index < player_count for index in range(len(labels))]
    ):
        return True
    raise table.rows[0].build_error(
        labels[0].index,
        f"the first {player_count} columns list every combination of their values, so they could "
        "hold actions or payoffs; set the option layout to long or wide",
    )


def _is_total_row(row: TableRow, columns: list[Column]) -> bool:
    labels = [cell for cell in row.cells if cell and not is_payoff(cell)]
    has_blank = not all(
        row.get_cell(column.index) for column in columns if column.role != "ignored"
    )
    return has_blank and len(labels) == 1 and bool(MARGIN_NAME.fullmatch(labels[0]))


def _reject_extra_cells(table: LongTable) -> None:
    """Reject a row that is longer than the header and the first row, as with an unquoted 2,5."""
    width = table.width
    for row in table.rows:
        if len(row.cells) > width:
            detail = f"{quote_text(row.cells[-1])} is outside the table, which has {width} columns"
            raise row.build_error(len(row.cells) - 1, detail)
