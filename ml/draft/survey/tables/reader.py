"""Reads a ship's hydrostatics from a file or from rows: finds its tables, selects one and interprets it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.quantities import split_header
from quaysight.ml.common.io.text import normalize_name
from quaysight.ml.draft.survey.hydrostatics import Hydrostatics
from quaysight.ml.draft.survey.inputs import Condition, Survey
from quaysight.ml.draft.survey.tables.blocks import (
    MIN_FULL_TABLE_ROWS,
    Block,
    RoleGetter,
    find_blocks,
    get_leading_number,
    join_pages,
)
from quaysight.ml.draft.survey.tables.columns import LCF_SIDE
from quaysight.ml.draft.survey.tables.interpretation import interpret_mtc_table, interpret_table
from quaysight.ml.draft.survey.tables.sheets import Sheet, SheetRow, make_row, parse_column_letters, read_sheets
from quaysight.ml.draft.survey.tables.titles import Role, detect_role, is_trimmed

type TableSource = Path | list[dict[str, str]]

MIN_RIVAL_FRACTION = 0.25
"""Of the longest table's rows. A table that long must agree with it."""
AGREEMENT_TOLERANCE = 5e-4
"""Of the displacement or MTC, between two tables of one ship, whose draft steps may differ."""
_TRIM_ROLE = "trim"
"""Of a column by which a table lists every draft at several trims."""


def read_hydrostatics(
    source: TableSource, survey: Survey, condition: Condition, main: Hydrostatics | None = None
) -> Hydrostatics:
    """Return the curves in `source`, or with a `main` table, that table with the MTC from `source`."""
    columns, units, sheet_name = condition.hydrostatics_columns, condition.hydrostatics_units, None
    if main:
        role, units = Role.MTC, {role: unit for role, unit in units.items() if role is Role.MTC}
        columns = {role: title for role, title in columns.items() if role in (Role.DRAFT, Role.MTC)}
        interpret = partial(interpret_mtc_table, survey=survey, units=units, main=main)
    else:
        role, sheet_name = Role.DISPLACEMENT, condition.hydrostatics_sheet
        interpret = partial(interpret_table, survey=survey, units=units, with_mtc=not condition.mtc_rows)
    if isinstance(source, Path):
        sheets: Iterable[Sheet] = read_sheets(source, sheet_name, detect_role)
    else:
        header = list({key: None for row in source for key in row})
        body = (make_row(line, [row.get(key, "") for key in header]) for line, row in enumerate(source, 1))
        sheets = [Sheet("", [make_row(0, header), *body])]
        columns = {role: title for role, title in columns.items() if title in header}

    candidates = _select_blocks(join_pages(_find_tables(sheets, columns, role)), role)
    try:
        table = interpret(candidates[0])
    except BadInputError as error:
        raise BadInputError(f"sheet {name!r}: {error}" if (name := candidates[0].sheet_name) else str(error)) from error
    for rival in candidates[1:]:
        with suppress(BadInputError):
            if _compare_tables(table, interpret(rival), role):
                continue
        raise BadInputError(
            f"the tables at {'; '.join(map(str, candidates[:6]))} differ; name the one for even keel with "
            "`hydrostatics_sheet: NAME`, or save it alone"
        )
    if main is None:
        return table
    flags, provenance = list(dict.fromkeys(main.flags + table.flags)), f"{main.provenance}. MTC from {table.provenance}"
    return replace(main, curves=main.curves | table.curves, flags=flags, provenance=provenance)


def _parse_column_position(name: str) -> int | None:
    """Return the index, from 0, that `column C` or `3` names, or None if `name` is a title."""
    if not (match := re.fullmatch(r"(?:column|col)\s+([a-z]{1,3})|(?:column\s+)?(\d{1,4})", name.strip().casefold())):
        return None
    return parse_column_letters(match[1]) if match[1] else int(match[2]) - 1


def _make_role_getter(mapping: dict[Role, str]) -> RoleGetter:
    """Return a function that gives a column its role from the user's `mapping`, or else from its title."""
    by_position = {_parse_column_position(name): role for role, name in mapping.items()}
    by_name = {normalize_name(name) or name: role for role, name in mapping.items()}

    @lru_cache(maxsize=4096)
    def match_title(title: str) -> str | None:
        lines = [title, *title.split("\n")] if mapping else []
        for name in (*lines, *(split_header(line).name for line in lines)):
            if role := by_name.get(normalize_name(name) or name):
                return role
        if (role := detect_role(title)) is None and re.match(r"(?i)trim(?![a-z])", title):
            return _TRIM_ROLE
        return None if role in mapping else role

    return lambda index, title: by_position.get(index) or match_title(title)


def _find_tables(sheets: Iterable[Sheet], mapping: dict[Role, str], required_role: Role) -> Iterator[Block]:
    """Yield the blocks that have a draft and a `required_role` column. A table may run across its sheet."""
    get_role, first_rows, is_empty = _make_role_getter(mapping), [], True
    for sheet in sheets:
        first_rows += [row for row in sheet.rows[:20] if len(row.cells) > 2][:1]
        if sheet.rows and all(get_leading_number(cell) is not None for cell in sheet.rows[0].cells.values()):
            sheet.rows.insert(0, SheetRow(0, dict.fromkeys(sheet.rows[0].cells, "untitled")))
        _attach_lcf_sides(sheet)
        for is_transposed in (False, True):
            blocks = find_blocks(sheet.transpose() if is_transposed else sheet, get_role, Role.DRAFT)
            if tables := [block for block in blocks if any(column.role == required_role for column in block.columns)]:
                is_empty = False
                yield from map(_select_even_keel, tables)
                break
    if is_empty:
        titles = [str(cell)[:30] for row in first_rows[:1] for cell in row.cells.values()][:12]
        raise BadInputError(
            f"there is no header with a draft and a {required_role} above rows of numbers"
            f"{f' (the first titles are {titles})' if titles else ''}; name the columns in the survey file, as "
            f"`hydrostatics_columns: {{draft: TITLE, {required_role}: column B}}`"
            + ("" if "".join(titles).isascii() else ". If the titles are garbled, save the file in the UTF-8 encoding")
        )


def _attach_lcf_sides(sheet: Sheet) -> None:
    """Join each `A` or `F` in a separate cell to the number on its left."""
    for cells in (row.cells for row in sheet.rows):
        for index in [index for index, cell in cells.items() if isinstance(cell, str) and LCF_SIDE.fullmatch(cell)]:
            if get_leading_number(cells.get(index - 1, "")) is not None:
                cells[index - 1] = f"{cells[index - 1]} {cells.pop(index)}"


def _select_even_keel(block: Block) -> Block:
    """Return `block` with only its rows for zero trim, if it has a trim column. Without such rows it is trimmed."""
    if not (positions := [position for position, column in enumerate(block.columns) if column.role == _TRIM_ROLE]):
        return block
    rows, trim = [], None
    for row in block.rows:
        cell = row.cells[positions[0]]
        trim = trim if cell == "" else get_leading_number(cell)  # a trim may stand in the first of its rows only
        rows += [] if trim else [row]
    return replace(block, rows=rows) if rows else replace(block, caption=f"{block.caption} trim {trim}")


def _select_blocks(blocks: list[Block], role: Role) -> list[Block]:
    """Return the fullest table for even keel, followed by the others that could as well be meant."""

    def rank_block(block: Block) -> tuple[bool, bool, int]:
        role_count = len({column.role for column in block.columns} - {_TRIM_ROLE}) if role is Role.DISPLACEMENT else 0
        return len(block.rows) >= MIN_FULL_TABLE_ROWS, not is_trimmed(block.caption), role_count

    best = max(blocks, key=lambda block: (rank_block(block), len(block.rows)))
    rivals = [block for block in blocks if block is not best and rank_block(block) == rank_block(best)]
    return [best, *(block for block in rivals if len(block.rows) >= MIN_RIVAL_FRACTION * len(best.rows))]


def _compare_tables(table: Hydrostatics, rival: Hydrostatics, role: Role) -> bool:
    """Return True if `rival` gives the same `role` as `table` wherever both have rows."""
    curve, other = table[role], rival[role]
    values = np.interp(other.drafts_m, curve.drafts_m, curve.values, left=np.nan, right=np.nan)
    return not (abs(values - other.values) > AGREEMENT_TOLERANCE * abs(values)).any()
