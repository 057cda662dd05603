"""Text files and delimited tables as people save them."""

import csv
import io
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from bs4.dammit import UnicodeDammit

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.files import read_file
from quaysight.ml.common.io.quantities import (
    Bounds,
    DecimalMark,
    QuantityError,
    detect_decimal_mark,
    parse_quantity,
    split_header,
)

DELIMITERS = "\t;|,"
LEGACY_ENCODINGS = ("cp1252", "cp1251", "cp949", "gb18030", "cp932", "cp950")
"""Windows code pages. Their bytes overlap, so only the column titles that a reader knows can tell them apart."""
MAX_TITLE_ROWS = 50
_SAMPLE_ROW_COUNT = 200
"""How many leading rows decide a table's delimiter and decimal mark."""
_NO_UNIT = re.compile(r"[\[(]?(-*|n/?a|text|none|id|#)[\])]?", re.IGNORECASE)


@dataclass(frozen=True)
class TextRow:
    """One line of a delimited table. `line` counts from 1, and `decimal_mark` is the table's, if it shows one."""

    line: int
    cells: list[str]
    decimal_mark: DecimalMark | None = None

    @property
    def has_digits(self) -> bool:
        return any(character.isdigit() for cell in self.cells for character in cell)

    def get_text(self, index: int, name: str) -> str:
        """Return the cell at `index`, which must not be empty. `name` is the column's, for the error."""
        if index >= len(self.cells) or not self.cells[index]:
            raise BadInputError(f"line {self.line} has no {name}; fill it in or delete the line")
        return self.cells[index]

    def get_number(
        self, index: int, name: str, unit: str = "", default_unit: str | None = None, bounds: Bounds | None = None
    ) -> float:
        """Return the cell at `index` in `unit`, or as a plain number. See `parse_quantity` for the rest."""
        text = self.get_text(index, name)
        try:
            return parse_quantity(
                text, unit or None, default_unit=default_unit, decimal_mark=self.decimal_mark, bounds=bounds
            )
        except QuantityError as error:
            raise QuantityError(f"line {self.line}: {name}: {error}") from error


@dataclass(frozen=True)
class TextTable:
    """The data rows of a table, with each recognized column's index and its unit from the header or a unit row."""

    columns: dict[str, int]
    units: dict[str, str]
    rows: list[TextRow]

    def get_text(self, row: TextRow, key: str) -> str:
        """Return the cell of column `key`, or "" if the column or the cell is absent."""
        index = self.columns.get(key, len(row.cells))
        return row.cells[index] if index < len(row.cells) else ""

    def get_quantity(self, row: TextRow, key: str, unit: str, bounds: Bounds | None = None) -> float:
        """Return the cell of column `key` in `unit`. The cell's unit comes first, then the column's, then `unit`."""
        return row.get_number(self.columns[key], key, unit, self.units.get(key), bounds)


def read_text(path: Path) -> str:
    """Return the file's text, in whichever encoding it was saved."""
    data = read_file(path) or b"\n"  # UnicodeDammit takes an empty result for a failure, and logs it
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def parse_delimited_rows(text: str, delimiter: str | None = None) -> list[TextRow]:
    """Return the rows that are not blank. `delimiter` defaults to the one that occurs in the most lines."""
    lines = list(islice(io.StringIO(text, newline=None), _SAMPLE_ROW_COUNT))
    delimiter = delimiter or max(DELIMITERS, key=lambda candidate: sum(candidate in line for line in lines))
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        records = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise BadInputError(f"line {reader.line_num} is not valid CSV ({error}); export the file again") from error
    decimal_mark = detect_decimal_mark(chain.from_iterable(cells for _, cells in records[:_SAMPLE_ROW_COUNT]))
    return [TextRow(line, cells, decimal_mark) for line, cells in records if any(cells)]


def normalize_name(name: str) -> str:
    """Return `name` in lower case, with letters and digits only."""
    return re.sub(r"[\W_]", "", name.casefold())


def find_table(rows: list[TextRow], spellings: Mapping[str, str], required: Collection[str]) -> TextTable | None:
    """Return the table below the first row that names every `required` key, or None if no row does.

    `spellings` maps each column's key to its space-separated normalized names, without units. Repeats of the header
    are dropped. Two columns for one key, or a header and a unit row that disagree, raise BadInputError.
    """
    key_by_name = {name: key for key, names in spellings.items() for name in names.split()}
    for header_index, header in enumerate(rows[:MAX_TITLE_ROWS]):
        matches = []
        for index, cell in enumerate(header.cells):
            name, unit = split_header(cell) if cell else ("", None)
            if key := key_by_name.get(normalize_name(name)):
                matches.append((key, index, unit))
            elif key := key_by_name.get(normalize_name(cell)):
                matches.append((key, index, None))
        columns = {key: index for key, index, _ in matches}
        if not columns.keys() >= set(required):
            continue
        for key, index, _ in matches:
            if columns[key] != index:
                candidates = f"{header.cells[index]!r} and {header.cells[columns[key]]!r}"
                raise BadInputError(f"line {header.line}: {candidates} could both be {key}; merge them into one")
        body = [row for row in rows[header_index + 1 :] if row.cells != header.cells]
        table = TextTable(columns, {key: unit for key, _, unit in matches if unit}, body)
        if body and not body[0].has_digits:
            _apply_unit_row(table)
        return table
    return None


def _apply_unit_row(table: TextTable) -> None:
    """Move the first row of `table`, which has no digits, into its units, unless it is a data row of text."""
    row = table.rows[0]
    cells = {key: cell for key in table.columns if not _NO_UNIT.fullmatch(cell := table.get_text(row, key))}
    if any(re.search(r"\w\.\w{3}", cell) for cell in cells.values()):  # a file name
        return
    for key, cell in cells.items():
        if normalize_name(table.units.setdefault(key, cell)) != normalize_name(cell):
            raise BadInputError(f"line {row.line}: {key} is in {cell}, but its header says {table.units[key]}")
    del table.rows[0]
