"""Workbooks are read like tables, and oversized ones are rejected before calamine opens them."""

import datetime
import io

import pytest
import xlsxwriter

from sbr_core import InvalidInput, Limits
from sbr_core.games.formats import MEDIA_TYPES, ReadOptions, read_game_file

TABLE = [["", "l", "r"], ["u", 0.1 + 0.2, -1e-20], ["d", 1.234, 4]]
PAYOFFS = [[0.3, -1e-20], [1.234, 4]]
NOTES = [["Notes"], ["Version", 2], ["Exported", datetime.date(2024, 1, 2)]]


def write_workbook(sheets, origin=(0, 0), far_cell=None):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(origin[0] + index, origin[1], row)
            if far_cell:
                sheet.write(far_cell, 1)
    return file.getvalue()


def read_file(data, limits=None, **options):
    return read_game_file(data, MEDIA_TYPES[".xlsx"], limits or Limits(), ReadOptions(**options))


def test_only_table_is_found_among_sheets_of_notes():
    file = read_file(write_workbook({"About": NOTES, "Game": TABLE, "Empty": []}, origin=(2, 1)))
    assert (file.game.payoffs.tolist(), file.game.actions) == (PAYOFFS, [["u", "d"], ["l", "r"]])
    assert file.options.sheet == "Game"


def test_sheet_option_selects_among_several_tables():
    log = [["a", "b", "payoff"], ["u", "l", 1], ["u", "r", 2], ["d", "l", 3], ["d", "r", 5]]
    data = write_workbook({"Wide": TABLE, "Log": log})
    with pytest.raises(InvalidInput, match="'Wide', 'Log'; set the option sheet"):
        read_file(data)
    with pytest.raises(InvalidInput, match="has no sheet 'Logs'; choose from Wide, Log"):
        read_file(data, sheet="Logs")
    for sheet in ("Log", 2):
        assert read_file(data, sheet=sheet).game.payoffs.tolist() == [[1, 2], [3, 5]]


@pytest.mark.parametrize("cell", ["", "#DIV/0!", True, datetime.date(2024, 1, 2)])
def test_invalid_cell_error_names_the_sheet_row_and_column(cell):
    data = write_workbook({"Game": [*TABLE, ["m", cell, 9]]}, origin=(2, 1))
    with pytest.raises(InvalidInput, match=r"^sheet 'Game': row 6, column 3: "):
        read_file(data)


def test_numeric_cell_is_never_read_with_a_thousands_separator():
    data = write_workbook({"Game": [["0,5", 2], [1.234, 4]]})
    with pytest.raises(InvalidInput, match="one notation"):
        read_file(data)
    assert read_file(data, decimal=",").game.payoffs.tolist() == [[0.5, 2], [1.234, 4]]


@pytest.mark.parametrize(
    ("rows", "far_cell"),
    [([[1] * 100] * 1000, None), (TABLE, "ZZ1000"), ([["x" * 30_000] * 10] * 10, None)],
    ids=["many cells", "sparse sheet", "repeated string"],
)
def test_workbook_above_max_unpacked_bytes_is_rejected(rows, far_cell):
    data = write_workbook({"Game": rows}, far_cell=far_cell)
    with pytest.raises(InvalidInput, match="max_unpacked_bytes"):
        read_file(data, Limits(max_unpacked_bytes=1_000_000))


@pytest.mark.parametrize("data", [b"", b"1,2\n3,4\n", b"PK\x05\x06" + bytes(18)])
def test_other_files_are_not_workbooks(data):
    with pytest.raises(InvalidInput, match=r"is not a valid \.xlsx file"):
        read_file(data)
