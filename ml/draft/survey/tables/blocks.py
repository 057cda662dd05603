"""Finds look-up tables on a sheet: a header of one or more rows, and below it rows that are keyed by a number.

The caller says what a column title means, so nothing here is particular to hydrostatics.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.quantities import is_unit
from quaysight.ml.draft.survey.tables.sheets import Cell, Sheet, SheetRow, format_column_letters

type RoleGetter = Callable[[int, str], str | None]
"""Returns the meaning of a column from its index and title, or None if it is of no interest."""

MAX_HEADER_ROWS = 5
MAX_CAPTION_ROWS = 3
MAX_NOTE_ROWS = 15
MAX_BLOCK_COUNT = 2000
MIN_FULL_TABLE_ROWS = 6
"""A shorter table is an excerpt, such as the rows that a workbook looks up for one draft."""
_LEADING_NUMBER = re.compile(r"['(]?[-+\N{MINUS SIGN}]?\s*(\d+(?:[.,]\d+)?|[.,]\d+)")


class BlockColumn(NamedTuple):
    """`title` has one line for each header row."""

    sheet_index: int
    title: str
    role: str

    def __str__(self) -> str:
        return f"{' '.join(self.title.split())[:60]!r} (column {format_column_letters(self.sheet_index)})"


class BlockRow(NamedTuple):
    """`cells` follows the block's columns, with "" for an empty cell. `key` is approximate, for ordering only."""

    line: int
    key: float
    cells: tuple[Cell, ...]


@dataclass(frozen=True)
class Block:
    """One table, or one page of it. `caption` is the sheet's name and the text above the header."""

    sheet_name: str
    header_line: int
    caption: str
    columns: list[BlockColumn]
    rows: list[BlockRow]
    notes: list[str]
    """The sheet's name, and the text of each row within MAX_NOTE_ROWS of either end, without the column titles."""

    def __str__(self) -> str:
        return f"sheet {self.sheet_name!r}, row {self.header_line}" if self.sheet_name else f"row {self.header_line}"


def get_leading_number(cell: Cell) -> float | None:
    """Return the magnitude of the number that `cell` starts with, or None if it is text."""
    if isinstance(cell, float):
        return abs(cell)
    return float(match[1].replace(",", ".")) if (match := _LEADING_NUMBER.match(cell[:40])) else None


def find_blocks(sheet: Sheet, get_role: RoleGetter, key_role: str) -> Iterator[Block]:
    """Yield each table of `sheet` that has a `key_role` column, another column with a role, and filled rows."""

    def find_key_titles(row: SheetRow) -> dict[int, str]:
        cells = row.cells.items() if len(row.cells) > 1 else ()
        return {index: str(cell) for index, cell in cells if _is_text(cell) and get_role(index, str(cell)) == key_role}

    header_end = 0
    for start, row in enumerate(sheet.rows):
        if start < header_end or not (key_titles := find_key_titles(row)):
            continue
        header = [row]
        for lower in sheet.rows[start + 1 : start + MAX_HEADER_ROWS]:
            if any(get_leading_number(lower.cells.get(index, "")) is not None for index in key_titles):
                break
            header.append(lower)
        if any(not is_unit(title) for lower in header[1:] for title in find_key_titles(lower).values()):
            continue  # `row` is a caption that mentions the key; the header comes below it
        header_end, above = start + len(header), sheet.rows[max(start - MAX_CAPTION_ROWS, 0) : start]
        columns = _assign_roles(header, get_role)
        with_above = _assign_roles(above[-1:] + header, get_role)
        has_repeats = len({column.title for column in columns}) < len(columns)
        if _count_roles(with_above) >= _count_roles(columns) + (not has_repeats):
            columns = with_above
        caption = " ".join([sheet.name, *(str(cell) for upper in above for cell in upper.cells.values())])
        for group in _split_side_by_side(columns, key_role):
            if rows := list(_collect_rows(sheet, header_end, group, key_role)):
                end = bisect_right(sheet.rows, rows[-1].line, key=lambda row: row.line)
                titled = {column.sheet_index for column in columns}
                nearby = sheet.rows[max(start - MAX_NOTE_ROWS, 0) : start + MAX_NOTE_ROWS]
                nearby += sheet.rows[max(end - MAX_NOTE_ROWS, start) : end + MAX_NOTE_ROWS]
                notes = (_join_text(near, titled if near in header else ()) for near in nearby)
                yield Block(sheet.name, row.line, caption, group, rows, [sheet.name, *filter(None, notes)])


def join_pages(blocks: Iterable[Block]) -> list[Block]:
    """Return `blocks` with those joined that have the same titles and continue or repeat each other's rows."""
    pages = list(islice(blocks, MAX_BLOCK_COUNT + 1))
    if len(pages) > MAX_BLOCK_COUNT:
        raise BadInputError(f"the file is over the limit of {MAX_BLOCK_COUNT} table headers; save the table alone")
    tables: list[tuple[Block, set[tuple[Cell, ...]], list[tuple[float, float]]]] = []
    for page in sorted(pages, key=lambda page: -len(page.rows)):
        for table, known_cells, key_ranges in tables:
            if [column[1:] for column in table.columns] == [column[1:] for column in page.columns]:
                keys = [row.key for row in page.rows if row.cells not in known_cells]
                if not keys or not any(low < max(keys) and min(keys) < high for low, high in key_ranges):
                    break
        else:
            keys = [row.key for row in page.rows]
            tables.append((table := replace(page, rows=[], notes=[]), known_cells := set(), key_ranges := []))
        table.rows.extend(row for row in page.rows if row.cells not in known_cells)
        table.notes.extend(page.notes)
        known_cells.update(row.cells for row in page.rows)
        key_ranges += [(min(keys), max(keys))] if keys else []
    return [table for table, _, _ in tables]


def _is_text(cell: Cell) -> bool:
    return cell != "" and get_leading_number(cell) is None


def _join_text(row: SheetRow, skipped_indices: Container[int]) -> str:
    """Return the cells of `row` that hold words, and each number that follows a label, as one line."""
    cells = [cell for index, cell in row.cells.items() if index not in skipped_indices]
    return " ".join(
        f"{cell:.3f}" if isinstance(cell, float) else cell[:500]
        for previous, cell in zip(["", *cells], cells, strict=False)
        if _is_text(cell) or (_is_text(previous) and len(str(previous)) > 1) or re.search(r"[^\W\d]{4}|/", str(cell))
    )


def _count_roles(columns: list[BlockColumn]) -> int:
    return len({column.role for column in columns})


def _assign_roles(header: list[SheetRow], get_role: RoleGetter) -> list[BlockColumn]:
    """Return the columns that have a role. An empty cell above a title continues the merged cell to its left."""
    columns, previous = [], [""] * len(header)
    for index in sorted({index for row in header for index in row.cells}):
        lines = [str(row.cells.get(index, "")) for row in header]
        first = next(level for level, line in enumerate(lines) if line)
        lines[:first] = previous[:first] if previous[first] else lines[:first]
        title, previous = "\n".join(filter(None, lines)), lines
        if role := get_role(index, title):
            columns.append(BlockColumn(index, title, role))
    return columns


def _split_side_by_side(columns: list[BlockColumn], key_role: str) -> list[list[BlockColumn]]:
    """Return the columns of each table in one header row. A key column starts a table if other columns follow it."""
    groups: list[list[BlockColumn]] = [[]]
    for position, column in enumerate(columns):
        roles = {previous.role for previous in groups[-1]}
        if column.role == key_role and key_role in roles and len(roles) > 1 and _count_roles(columns[position:]) > 1:
            is_repeat = any(other.role in roles - {key_role} for other in columns[position:])
            # A key with its own title amid one table's columns, such as `Draft at LCF`, starts none.
            if is_repeat or len(roles) >= _count_roles(columns[position:]) or column.title == groups[-1][0].title:
                groups.append([])
        groups[-1].append(column)
    return [group for group in groups if _count_roles(group) > 1 and any(column.role == key_role for column in group)]


def _collect_rows(sheet: Sheet, start: int, columns: list[BlockColumn], key_role: str) -> Iterator[BlockRow]:
    """Yield the filled rows from index `start` to the next header, without notes and unfilled rows."""
    key_position = next(position for position, column in enumerate(columns) if column.role == key_role)
    value_positions = [position for position, column in enumerate(columns) if column.role != key_role]
    last_title_index = max(max(row.cells, default=0) for row in sheet.rows[max(start - MAX_HEADER_ROWS, 0) : start])
    column_numbers = tuple(float(column.sheet_index - columns[0].sheet_index + 1) for column in columns)
    previous_line = previous_count = 0
    for row in map(sheet.rows.__getitem__, range(start, len(sheet.rows))):
        cells = tuple(row.cells.get(column.sheet_index, "") for column in columns)
        numbers = tuple(map(get_leading_number, cells))
        if (key := numbers[key_position]) is None:
            if cells[key_position] and _is_text(cells[value_positions[0]]):
                return
        elif any(numbers[position] for position in value_positions) and numbers != column_numbers:
            if not sheet.name and get_leading_number(row.cells.get(last_title_index + 1, "")) is not None:
                raise BadInputError(f"row {row.line} has more cells than the header; quote numbers that hold a comma")
            # After a gap, a row with fewer numbers is a note or a calculation below the table.
            if (count := len(numbers) - numbers.count(None)) >= previous_count or row.line == previous_line + 1:
                previous_line, previous_count = row.line, count
                yield BlockRow(row.line, key, cells)
