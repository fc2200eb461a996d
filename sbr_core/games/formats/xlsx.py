"""Excel workbooks. A sheet is converted to delimited text, and read like any other table."""

import csv
import io
import re
import zlib
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

lazy import python_calamine as calamine

from sbr_core.errors import InvalidInput
from sbr_core.games.formats.cells import is_payoff
from sbr_core.games.formats.options import ParsedFile, ReadOptions
from sbr_core.games.formats.spreadsheet import read_table
from sbr_core.limits import Limits
from sbr_core.schema.messages import quote_text, suggest_choice, truncate_text

MAX_MEMBERS = 2000
BYTES_PER_CELL = 32
"""calamine allocates this for every cell in a sheet's bounding rectangle, even an empty one."""
_COLUMN_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)""")
_ROW_REFERENCE = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]*([0-9]+)""")
_ROW_TAG = re.compile(rb"<(?:\w+:)?row\b")
_UNREFERENCED_CELL = re.compile(rb"<(?:\w+:)?c\b(?![^<>]*\sr\s*=)")
_STRING_END = re.compile(rb"</(?:\w+:)?si\s*>|<(?:\w+:)?si\s*/>")
_STRING_REFERENCE = re.compile(rb"""\st\s*=\s*["']s["'][^<>]*>\s*<(?:\w+:)?v\b[^<>]*>\s*([0-9]+)""")
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]")


def read_xlsx(data: bytes, limits: Limits, options: ReadOptions) -> ParsedFile:
    """Return the game in the workbook `data`: on `options.sheet`, or on its only table's sheet."""
    try:
        file = _unpack(data, limits)
        with calamine.CalamineWorkbook.from_filelike(file) as workbook:
            sheets = {
                name: _format_sheet(
                    workbook.get_sheet_by_name(name, load_merged_cells=False), options
                )
                for name in _list_sheets(workbook, options.sheet)
            }
    except InvalidInput:
        raise
    except (
        BadZipFile,
        EOFError,
        OverflowError,
        RuntimeError,
        ValueError,
        calamine.CalamineError,
        zlib.error,
    ) as error:
        detail = f"is not a valid .xlsx file: {truncate_text(str(error), 100)}"
        raise InvalidInput("", detail) from None

    # A sheet of notes may hold a date or a version, but no block of numbers.
    names = [name for name, (_, is_table) in sheets.items() if is_table]
    names = names or [max(sheets, key=lambda name: sheets[name][0].count("\t"))]
    if len(names) > 1:
        listed = ", ".join(map(quote_text, names[:10]))
        raise InvalidInput("", f"has tables on the sheets {listed}; set the option sheet")
    try:
        parsed = read_table(sheets[names[0]][0], "\t", limits, options)
    except InvalidInput as error:
        raise InvalidInput("", f"sheet {quote_text(names[0])}: {error}") from None
    parsed.detected["sheet"] = names[0]
    return parsed


def _unpack(data: bytes, limits: Limits) -> io.BytesIO:
    """Return the XML members of `data` as an uncompressed archive, if they fit `limits`.

    `zipfile` stops at each member's declared size, so calamine reads only what was checked.
    """
    unpacked = io.BytesIO()
    with ZipFile(io.BytesIO(data)) as source, ZipFile(unpacked, "w") as target:
        members = {
            m.filename: m for m in source.infolist() if m.filename.endswith((".xml", ".rels"))
        }
        if len(members) > MAX_MEMBERS:
            raise InvalidInput("", f"has {len(members):,} parts, but the limit is {MAX_MEMBERS:,}")
        byte_count = sum(member.file_size for member in members.values())
        limits.check("max_unpacked_bytes", byte_count, "", "bytes once unpacked")
        string_sizes: list[int] = []
        for name in sorted(members, key=lambda name: "sharedstrings" not in name.lower()):
            if members[name].compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise BadZipFile(f"{name} is neither stored nor deflated")
            with source.open(members[name]) as file:
                xml = file.read(members[name].file_size)
            if "sharedstrings" in name.lower():
                string_sizes += map(len, _STRING_END.split(xml))
            byte_count += _estimate_sheet_bytes(xml, string_sizes)
            limits.check("max_unpacked_bytes", byte_count, "", "bytes once unpacked")
            target.writestr(name, xml)
    unpacked.seek(0)
    return unpacked


def _estimate_sheet_bytes(xml: bytes, string_sizes: list[int]) -> int:
    """Return the memory for the cells in `xml`, each with its own copy of a shared string."""
    _, *rows = _ROW_TAG.split(xml)
    row_count = max(map(int, set(_ROW_REFERENCE.findall(xml))), default=0)
    letters = max(_COLUMN_REFERENCE.findall(xml), key=lambda x: (len(x), x.upper()), default=b"")
    column_count = sum(
        (code - 64) * 26**power for power, code in enumerate(letters.upper()[:8][::-1])
    )
    column_count += max((len(_UNREFERENCED_CELL.findall(row)) for row in rows), default=0)
    indices = map(int, _STRING_REFERENCE.findall(xml))
    string_bytes = sum(string_sizes[index] for index in indices if index < len(string_sizes))
    return max(row_count, len(rows)) * column_count * BYTES_PER_CELL + string_bytes


def _list_sheets(workbook: calamine.CalamineWorkbook, sheet: str | None) -> list[str]:
    """Return the name that the option `sheet` selects, or else those of all visible sheets."""
    worksheets = [s for s in workbook.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    if not (names := [s.name for s in worksheets]):
        raise InvalidInput("", "has no worksheet")
    if sheet is None:
        return [
            s.name for s in worksheets if s.visible == calamine.SheetVisibleEnum.Visible
        ] or names
    if sheet in names:
        return [sheet]
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return [names[int(sheet) - 1]]
    raise InvalidInput("", f"has no sheet {quote_text(sheet)}; {suggest_choice(sheet, names)}")


def _format_sheet(sheet: calamine.CalamineSheet, options: ReadOptions) -> tuple[str, bool]:
    """Return `sheet` as tab-separated text, and whether it holds a block of numbers."""
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    has_commas = any(isinstance(x, str) and _DECIMAL_COMMA.search(x) for row in rows for x in row)

    def format_cell(cell: Any) -> str:
        if isinstance(cell, calamine.CellError):
            return cell.value
        if not isinstance(cell, float):
            return str(cell)
        text = repr(cell).removesuffix(".0")
        # Beside text with decimal commas, the number 1.234 must not pass for 1234.
        text += "0" * (has_commas and text[-4:-3] == ".")
        return text.replace(".", options.decimal or ".")

    cells = [list(map(format_cell, row)) for row in rows]
    file = io.StringIO()
    csv.writer(file, delimiter="\t", lineterminator="\n").writerows(cells)
    counts = [sum(map(is_payoff, row[:40])) for row in cells[:40]]
    return file.getvalue(), sum(count > 1 for count in counts) > 1 or sum(map(bool, counts)) > 3
