"""Workbooks and delimited text as sheets of sparse rows."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from bs4.dammit import UnicodeDammit

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.files import read_file
from quaysight.ml.common.io.text import DELIMITERS, LEGACY_ENCODINGS, parse_delimited_rows

type Cell = float | str

MAX_FILE_BYTES = 20_000_000
MAX_UNPACKED_BYTES = 200_000_000
MAX_LINE_COUNT = 300_000
"""Ten times a table in steps of 1 mm."""
MAX_GRID_CELLS = 20_000_000
"""Of a sheet's bounding rectangle, which calamine allocates in full."""
MAX_ROW_GAP, MAX_COLUMN_GAP = 2000, 200
"""A cell beyond this many empty rows or columns is a stray one."""

_HEAD_BYTES = 8000
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ODS_GAP = re.compile(rb'(number-rows-repeated=(?="\d{4})|number-columns-repeated=(?="\d{3}))"\d+"')
_XLSX_CELL = re.compile(rb'<((?:\w+:)?c) (?=[^<>]*?\br="([A-Z]{1,3})(\d{1,7})")[^<>]*(?<!/)>.*?</\1>', re.DOTALL)


@dataclass(frozen=True)
class SheetRow:
    """`line` counts from 1. `cells` holds the non-empty cells by column index, from 0."""

    line: int
    cells: dict[int, Cell]


@dataclass(frozen=True)
class Sheet:
    """The non-empty rows of a worksheet, or of a text file, whose `name` is empty."""

    name: str
    rows: list[SheetRow]

    def transpose(self) -> Sheet:
        """Return the sheet with rows and columns exchanged."""
        columns: dict[int, dict[int, Cell]] = {}
        for row in self.rows:
            for index, cell in row.cells.items():
                columns.setdefault(index, {})[row.line - 1] = cell
        return Sheet(self.name, [SheetRow(index + 1, cells) for index, cells in sorted(columns.items())])


def make_row(line: int, cells: Iterable[object], first_index: int = 0) -> SheetRow:
    """Return the sparse row of `cells`, with numbers as floats and all else as stripped text."""
    values = (float(cell) if type(cell) in (int, float) else str(cell).strip() for cell in cells)  # type: ignore[arg-type]
    return SheetRow(line, {index: value for index, value in enumerate(values, first_index) if value != ""})


def parse_column_letters(letters: str) -> int:
    """Return the index, from 0, of a spreadsheet column such as `AB`."""
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(letters.upper()[::-1])) - 1


def format_column_letters(index: int) -> str:
    """Return the spreadsheet letters of the column at `index`, from 0."""
    return (format_column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def read_sheets(path: Path, sheet_name: str | None, detect_role: Callable[[str], object]) -> Iterator[Sheet]:
    """Yield every sheet of the file, hidden ones too, or only the one called `sheet_name`.

    Text that is not Unicode is read in the encoding in which `detect_role` recognizes the most titles.
    """
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise BadInputError(f"the file is over the limit of {MAX_FILE_BYTES // 10**6} MB; save the table alone")
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        yield from _read_workbook(read_file(path), sheet_name)
        return
    data = read_file(path) or b"\n"

    def count_titles(encoding: str) -> int:
        cells = re.split(f"[{DELIMITERS}\r\n]", data[:_HEAD_BYTES].decode(encoding, "replace"))
        return sum(bool(detect_role(cell)) for cell in cells if not cell.isascii())

    text = UnicodeDammit(data, user_encodings=["utf-8", max(LEGACY_ENCODINGS, key=count_titles)]).unicode_markup or ""
    if max(text.count("\n"), text.count("\r")) > MAX_LINE_COUNT:
        raise BadInputError(f"the file is over the limit of {MAX_LINE_COUNT} lines; save the table alone")
    yield Sheet("", [make_row(row.line, row.cells) for row in parse_delimited_rows(text)])


def _read_workbook(data: bytes, sheet_name: str | None) -> Iterator[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(_remove_stray_cells(data)))
        names = [
            name
            for name in workbook.sheet_names
            if sheet_name is None or name.strip().casefold() == sheet_name.strip().casefold()
        ]
        if not names:
            raise BadInputError(f"there is no sheet {sheet_name!r}; the sheets are {workbook.sheet_names[:30]}")
        for name in names:
            worksheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            _check_grid_size(worksheet.height * worksheet.width)
            top, left = worksheet.start or (0, 0)
            rows = enumerate(worksheet.to_python(), top + 1)
            yield Sheet(name, [make_row(line, cells, left) for line, cells in rows if cells.count("") < len(cells)])
    except (CalamineError, zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError) as error:
        raise BadInputError(f"the workbook cannot be opened ({error}); save it again as .xlsx") from error


def _check_grid_size(cell_count: int) -> None:
    if cell_count > MAX_GRID_CELLS:
        raise BadInputError(f"a sheet spans over {MAX_GRID_CELLS} cells; copy the table to a new workbook")


def _remove_stray_cells(data: bytes) -> bytes:
    """Return the workbook `data` without stray cells, one of which can make calamine allocate gigabytes."""
    if not data.startswith(b"PK"):
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise BadInputError(f"the workbook unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB; save the table alone")
        names = archive.namelist()
        cropped = {name: xml for name in names if "worksheets/" in name and (xml := _crop_sheet(archive.read(name)))}
        if "content.xml" in names:  # .ods states a gap as a repeat count
            xml, gap_count = _ODS_GAP.subn(rb'\1"1"', archive.read("content.xml"))
            cropped |= {"content.xml": xml} if gap_count else {}
        if not cropped:
            return data
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as repacked:
            for name in dict.fromkeys(names):
                repacked.writestr(name, cropped.get(name) or archive.read(name))
    return buffer.getvalue()


def _crop_sheet(xml: bytes) -> bytes | None:
    """Return the worksheet `xml` without its stray cells, or None if it has none."""
    letters, lines = set(), set()
    for cell in _XLSX_CELL.finditer(xml):
        letters.add(cell[2])
        lines.add(int(cell[3]))
    if not lines:
        return None
    columns = {letter: parse_column_letters(letter.decode()) for letter in letters}
    last_line, last_column = _find_end(lines, MAX_ROW_GAP), _find_end(columns.values(), MAX_COLUMN_GAP)
    _check_grid_size((last_line - min(lines) + 1) * (last_column - min(columns.values()) + 1))
    if (last_line, last_column) == (max(lines), max(columns.values())):
        return None
    return _XLSX_CELL.sub(lambda cell: cell[0] * (int(cell[3]) <= last_line and columns[cell[2]] <= last_column), xml)


def _find_end(indices: Iterable[int], max_gap: int) -> int:
    """Return the last of the sorted `indices` before the first gap over `max_gap`."""
    ordered = sorted(indices)
    return next((low for low, high in pairwise(ordered) if high - low > max_gap), ordered[-1])
