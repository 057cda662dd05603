"""A visit's `drafts.csv`: the drafts that a person read, which are the ground truth of evaluation."""

import re
from dataclasses import dataclass
from pathlib import Path

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.text import TextRow, TextTable, find_table, parse_delimited_rows, read_text

FILE_NAME = "drafts.csv"
_DRAFT_RANGE_M = (0.1, 30)
_REQUIRED_KEYS = ("file", "draft")
_SPELLINGS = {
    "file": "file filename image imagename photo picture",
    "draft": "draft draught draftm",
    "inches": "in inch inches",
    "centimetres": "cm",
    "unit": "unit units",
    "condition": "condition",
}


@dataclass(frozen=True)
class KnownDraft:
    image: str
    draft_m: float
    condition: str | None


def read_known_drafts(path: Path) -> list[KnownDraft]:
    """Return the file's drafts in metres. A row with an empty draft is an image that nobody has read yet."""
    rows = parse_delimited_rows(read_text(path))
    if (table := find_table(rows, _SPELLINGS, _REQUIRED_KEYS)) is None:
        raise BadInputError("it has no header with the columns file and draft_m (or draft_ft); add one")
    header = next(row for row in rows if find_table([row], _SPELLINGS, _REQUIRED_KEYS))
    column_count = max(index for index, cell in enumerate(header.cells, 1) if cell)
    drafts: list[KnownDraft] = []
    draft_by_image: dict[str, float] = {}
    for row in table.rows:
        text, condition = table.get_text(row, "draft"), table.get_text(row, "condition").casefold()
        if any(row.cells[column_count:]) or (text.isdigit() and condition.isdigit()):
            raise BadInputError(f"line {row.line} has more cells than the header; write drafts as 9.37, not 9,37")
        if text:
            image, draft_m = row.get_text(table.columns["file"], "file"), _parse_draft(table, row)
            if draft_by_image.setdefault(image, draft_m) != draft_m:
                raise BadInputError(f"line {row.line}: {image[:80]} has a different draft on an earlier line; keep one")
            drafts.append(KnownDraft(image, draft_m, condition or None))
    return drafts


def _parse_draft(table: TextTable, row: TextRow) -> float:
    """Return the row's draft in metres. Its unit comes from the cell, a `unit` column, or the header or unit row."""
    unit = table.get_text(row, "unit") or table.units.get("draft")
    if not unit and re.fullmatch(r"[\d\s.,+-]+", table.get_text(row, "draft")):
        raise BadInputError(f"line {row.line}: the draft has no unit; name its column draft_m or draft_ft")
    draft_m = row.get_number(table.columns["draft"], "draft", "m", unit, _DRAFT_RANGE_M)
    for key, subunit in (("inches", "in"), ("centimetres", "cm")):
        if table.get_text(row, key):
            draft_m += row.get_number(table.columns[key], key, "m", subunit)
    if not _DRAFT_RANGE_M[0] <= draft_m <= _DRAFT_RANGE_M[1]:
        raise BadInputError(f"line {row.line}: draft must be in {_DRAFT_RANGE_M} m, got {draft_m:g}; check its unit")
    return draft_m
