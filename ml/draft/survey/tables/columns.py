"""The candidate columns for each role of a hydrostatic table, and the numbers in their cells."""

import re
from dataclasses import dataclass, replace

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.quantities import (
    DecimalMark,
    QuantityError,
    detect_decimal_mark,
    get_conversion_factor,
    parse_number,
    parse_quantity,
)
from quaysight.ml.common.io.units import normalize_text
from quaysight.ml.draft.survey.fields import insert_foot_mark
from quaysight.ml.draft.survey.inputs import LcfReference, Survey
from quaysight.ml.draft.survey.tables.blocks import Block, get_leading_number
from quaysight.ml.draft.survey.tables.sheets import Cell
from quaysight.ml.draft.survey.tables.titles import FEET_AND_INCHES, Role, Title, is_convertible, parse_title

_EMPTY_CELL = re.compile(r"[-–—.]*|n/?a|nan|null|none|#.*", re.IGNORECASE)
LCF_SIDE = re.compile(r"\(?(?<![a-z])(?:(a|aft)|f|fwd|fore?|forward)(?![a-z])\.?\)?", re.IGNORECASE)
_CELL_UNIT = re.compile(r"[-+]?[\d.,' ]*\d\s*([^\W\d][^\d]*3?|'(?!\d{3}))")
_SAMPLE_ROW_COUNT = 200
_AFT, _FORWARD = r"\b(?:a|aft|abaft)\b", r"\b(?:f|fwd|fore|forward)\b"
_PLUS, _MINUS = r"(?:\+|\bpos|\bplus)", r"(?:-|\bneg|\bminus)"
_LCF_ORIGINS = {
    LcfReference.FORWARD_OF_AFT_PERPENDICULAR: r"\bap\b|aft perp",
    LcfReference.AFT_OF_FORWARD_PERPENDICULAR: r"\bfp\b|(?:fwd|fore|forward) perp",
}
# A side is positive if it stands beside a plus, if the other stands beside a minus, or if there is no sign.
_LCF_DIRECTIONS = {
    reference: rf"{_PLUS}\w*[ =:)]*{side}|{side}[ =:(]*(?:is )?{_PLUS}|^(?!.*(?:{_PLUS}|{_MINUS})).*{side}"
    rf"|{_MINUS}\w*[ =:)]*{other}(?! of)|{other}[ =:(]*(?:is )?{_MINUS}"
    for reference, side, other in (
        (LcfReference.MIDSHIP_POSITIVE_AFT, _AFT, _FORWARD),
        (LcfReference.MIDSHIP_POSITIVE_FORWARD, _FORWARD, _AFT),
    )
}


@dataclass(frozen=True)
class Column:
    """`values` has one number per row of the block, in `unit` if that is stated, and NaN for an empty cell."""

    label: str
    title: Title
    unit: str | None
    values: FloatArray


def read_candidates(block: Block, role: Role, survey: Survey, mapped_unit: str | None) -> list[Column]:
    """Return the columns of `block` whose titles suit a survey best for `role`; several if the titles do not decide."""
    titles = {
        position: parse_title(column.title, role)
        for position, column in enumerate(block.columns)
        if column.role == role and any(row.cells[position] != "" for row in block.rows)
    }
    if not titles:
        raise BadInputError(
            f"there is no {role} column; add it{' or mtc_rows' * (role is Role.MTC)}, "
            f"or name it with `hydrostatics_columns: {{{role}: TITLE}}`"
        )
    ranks = {position: _rank_title(title, role, survey) for position, title in titles.items()}
    columns = [
        _read_column(block, position, title, mapped_unit, survey)
        for position, title in titles.items()
        if ranks[position] == min(ranks.values())
    ]
    if role is Role.LCF and (stated := _get_conflicting_lcf_reference(columns[0].title, survey)):
        raise BadInputError(f"{columns[0].label} is {stated}, but lcf_reference is {survey.lcf_reference}; correct one")
    if role is Role.DRAFT and len(columns) == 2 and (combined := _combine_feet_and_inches(*columns)):
        return [combined]
    return columns


def _rank_title(title: Title, role: Role, survey: Survey) -> tuple[bool, ...]:
    """Return a sort key, lowest for a column at even keel that includes the plating and is in the table's water."""
    if role is Role.LCF:
        return title.is_trimmed, bool(_get_conflicting_lcf_reference(title, survey))
    return (
        title.is_trimmed,
        title.datum == "moulded" or (title.is_volume and not title.datum),
        title.is_volume,
        title.water not in (None, survey.table_water),
        title.datum is None,
        title.water is None,
    )


def _get_conflicting_lcf_reference(title: Title, survey: Survey) -> LcfReference | None:
    """Return the reference that an LCF `title` states, if it is not the survey's."""
    stated = [reference for reference, pattern in _LCF_ORIGINS.items() if re.search(pattern, title.text)]
    if not stated and survey.lcf_reference.aft_sign:
        stated = [reference for reference, pattern in _LCF_DIRECTIONS.items() if re.search(pattern, title.text)]
    return stated[0] if stated and survey.lcf_reference not in stated else None


def _combine_feet_and_inches(feet: Column, inches: Column) -> Column | None:
    """Return one draft column for a pair that holds whole feet and the remaining inches."""
    units = [column.unit and is_convertible(column.unit, "in") and column.unit for column in (feet, inches)]
    if [unit and round(get_conversion_factor(unit, "in"), 6) for unit in units] != [12, 1] or any(inches.values >= 12):
        return None
    return replace(feet, values=feet.values + np.nan_to_num(inches.values) / 12)


def _read_column(block: Block, position: int, title: Title, mapped_unit: str | None, survey: Survey) -> Column:
    column, sample = block.columns[position], block.rows[:_SAMPLE_ROW_COUNT]
    texts = [text for row in sample if isinstance(text := row.cells[position], str)]
    cell_units = (_CELL_UNIT.match(LCF_SIDE.sub("", normalize_text(text))) for text in texts[:1])
    unit = mapped_unit or title.unit or next((match[1].strip(" -") for match in cell_units if match), None)
    if unit and not mapped_unit and column.role == Role.TPC and re.search(r"(?<![\w.])T(?![\w.])", column.title):
        unit = re.sub(r"^t\b", "ton", unit)  # a capital T is any ton
    decimal_mark = detect_decimal_mark(texts) or _detect_block_decimal_mark(block)
    aft_sign = survey.lcf_reference.aft_sign if column.role == Role.LCF else 0
    values = np.empty(len(block.rows))
    for index, row in enumerate(block.rows):
        try:
            values[index] = _parse_cell(row.cells[position], unit, decimal_mark, aft_sign)
        except QuantityError as error:
            raise BadInputError(f"row {row.line}, {column.role}: {error}; correct it or delete the row") from error
    if column.role == Role.TPC:
        values[values <= 0] = np.nan  # a formula's result in an unfilled cell
    if np.isnan(values).all():
        raise BadInputError(f"{column} has no numbers; fill it in")
    return Column(str(column), title, "ft" if unit == FEET_AND_INCHES else unit, values)


def _detect_block_decimal_mark(block: Block) -> DecimalMark:
    """Return the block's decimal mark. A TPC or an LCF never reaches 1000, so a comma in one is decimal."""
    cells = [
        (column.role, cell)
        for row in block.rows[:_SAMPLE_ROW_COUNT]
        for column, cell in zip(block.columns, row.cells, strict=True)
        if isinstance(cell, str)
    ]
    has_comma = any("," in cell for role, cell in cells if role in (Role.TPC, Role.LCF))
    return detect_decimal_mark(cell for _, cell in cells) or ("," if has_comma else ".")


def _parse_cell(cell: Cell, unit: str | None, decimal_mark: DecimalMark, aft_sign: int) -> float:
    """Return `cell` in `unit`. `aft_sign` is the sign of an LCF written `2.3 A`, or 0 where a side is not allowed."""
    if unit == FEET_AND_INCHES and re.fullmatch(r"\d+[.,]\d*[1-9]\d*", str(cell)):
        raise QuantityError(f"{cell} may be decimal feet, or feet and inches; write it as 12' 6\"")
    if isinstance(cell, float):
        return cell
    if _EMPTY_CELL.fullmatch(cell):
        return np.nan
    if (
        aft_sign
        and (side := LCF_SIDE.search(cell))
        and get_leading_number(text := LCF_SIDE.sub("", cell).strip()) is not None
    ):
        return abs(_parse_cell(text, unit, decimal_mark, 0)) * (aft_sign if side[1] else -aft_sign)
    try:
        return parse_number(cell.removesuffix(unit or "").strip(), decimal_mark)
    except QuantityError:
        if unit is None:
            raise
    unit = "ft" if unit == FEET_AND_INCHES else unit
    return parse_quantity(insert_foot_mark(cell, unit), unit, decimal_mark=decimal_mark)
