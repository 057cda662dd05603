"""The one parser of numbers and quantities that users type or save: in headers, cells, YAML and options."""

import math
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from quaysight.ml.common.io.units import QuantityError, get_conversion_factor, is_unit, normalize_text

__all__ = [
    "DecimalMark",
    "Header",
    "QuantityError",
    "detect_decimal_mark",
    "get_conversion_factor",
    "is_unit",
    "parse_number",
    "parse_quantity",
    "split_header",
]

type DecimalMark = Literal[".", ","]
type Bounds = tuple[float, float]

MAX_QUANTITY_LENGTH = 100
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_GROUP_SEPARATORS: dict[DecimalMark, str] = {".": ",", ",": "."}
# The integer part is plain, grouped by thousands, or grouped by lakhs (1,23,456).
_NUMBER_BY_MARK: dict[DecimalMark, re.Pattern[str]] = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{group} '])\d{{3}}(\2\d{{3}})*|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}})"
        rf"(?:[{mark}]\d*)?(?<=[\d.,])(?:[eE][-+]?\d{{1,3}})?"
    )
    for mark, group in _GROUP_SEPARATORS.items()
}
_TERM = re.compile(
    r"(?:(?:(?P<whole>\d+)[ -]+)?(?P<numerator>\d+)/(?P<denominator>[1-9]\d*)"
    r"|(?P<number>[.,]?\d(?:[\d.,]|[ '](?=\d{3}(?!\d)))*(?:[eE][-+]?\d+)?))"
    r"\s*(?P<unit>(?:\D|(?<=[a-zA-Zм^])[23](?![\d.,]|\s*[\"']))*)"
)
# The unit of a last term that has none: 12' 6 is 12 ft 6 in.
_SUBUNITS = {0.3048: "in"}
_ANGLE_DIVISORS = {"'": 60, "min": 60, '"': 3600, "''": 3600}


class Header(NamedTuple):
    name: str
    unit: str | None


def parse_number(text: str, decimal_mark: DecimalMark | None = None, bounds: Bounds | None = None) -> float:
    """Return the finite number in `text`, such as `1 234,5`, `1,234.5` or the negative `(3.2)`.

    `1,234` is settled by `decimal_mark`, or else by which value lies within `bounds`. If neither settles it, it
    raises QuantityError. `1.234` has a decimal point unless `decimal_mark` is a comma.
    """
    return parse_quantity(text, None, decimal_mark=decimal_mark, bounds=bounds)


def parse_quantity(
    text: str,
    target: str | None,
    *,
    default_unit: str | None = None,
    decimal_mark: DecimalMark | None = None,
    bounds: Bounds | None = None,
    bare_ton: str | None = None,
) -> float:
    """Return the quantity in `text` in the unit `target`: `7,5 m`, `12' 6 1/2"`, `900 LT` or `35° 04.8' N`.

    A bare number is in `default_unit`, such as its column's, or else in `target`. With a `target` of None, `text`
    must have no unit. `bounds`, in `target`, only settles an ambiguous separator: the caller checks the range.
    """
    if decimal_mark != "," and not default_unit and _PLAIN_NUMBER.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    if len(text) > MAX_QUANTITY_LENGTH:
        raise QuantityError(f"{text[:40]!r}... is not a number")
    sign, unsigned = _split_sign(normalize_text(text), is_angle=target == "deg")
    marks: list[DecimalMark] = [".", ","]
    candidates = {
        mark: sign * value
        for mark in marks
        if (value := _sum_terms(unsigned, mark, target, default_unit, bare_ton)) is not None and math.isfinite(value)
    }
    if not candidates:
        raise QuantityError(f"{text[:40]!r} is not a number")
    if len(set(candidates.values())) == 1:
        return next(iter(candidates.values()))
    in_bounds = [value for value in candidates.values() if bounds and bounds[0] <= value <= bounds[1]]
    if len(in_bounds) == 1 and (decimal_mark is None or candidates[decimal_mark] not in in_bounds):
        return in_bounds[0]
    if decimal_mark or "," not in unsigned:
        return candidates[decimal_mark or "."]
    raise QuantityError(
        f"{text!r} may be {candidates[',']:.10g} or {candidates['.']:.10g}; write it without a thousands "
        "separator, and with a decimal point"
    )


def _split_sign(text: str, is_angle: bool) -> tuple[int, str]:
    """Return the sign (a minus at either end, accounting brackets, or a hemisphere) and the text without it."""
    text = text.removeprefix("'")  # a spreadsheet's marker of a text cell
    if is_angle and (match := re.fullmatch(r"([NSEW])\s*(\d.*)|([\d.,].*?[\d\s°'\"])([NSEW])", text)):
        return -1 if (match[1] or match[4]) in "SW" else 1, (match[2] or match[3]).strip()
    if match := re.fullmatch(r"\(\s*([^()]+?)\s*\)|-\s*(.+)|(.*\d)-", text):
        return -1, match[1] or match[2] or match[3]
    return 1, text.removeprefix("+").lstrip()


def _sum_terms(
    text: str, mark: DecimalMark, target: str | None, default_unit: str | None, bare_ton: str | None
) -> float | None:
    """Return the sum of the `number unit` terms of `text`, or None if it is malformed under the decimal `mark`."""
    total, position, previous_factor = 0.0, 0, math.inf
    while position < len(text):
        if not (term := _TERM.match(text, position)):
            return None
        if term["number"] is None:
            value = int(term["whole"] or 0) + int(term["numerator"]) / int(term["denominator"])
        elif _NUMBER_BY_MARK[mark].fullmatch(term["number"]):
            value = float(re.sub(rf"[^\d{mark}eE+-]", "", term["number"]).replace(",", "."))
        else:
            return None
        unit, is_first, position = term["unit"].strip(" -"), not position, term.end()
        if not unit and (position < len(text) or term["number"] is None or term["unit"]):
            return None
        if re.fullmatch("[OoIl]+", unit) and not is_unit(unit):  # letters typed for 0 and 1, as in 352OO
            return None
        if target is None:
            return None if unit else value
        if is_first:
            unit = unit or default_unit or target
        elif not (unit := unit or _SUBUNITS.get(round(previous_factor / get_conversion_factor("m", target), 6), "")):
            return None
        if target == "deg" and not is_first and unit in _ANGLE_DIVISORS:
            factor = 1 / _ANGLE_DIVISORS[unit]
        else:
            factor = get_conversion_factor(unit, target, bare_ton=bare_ton)
        if value * factor >= previous_factor * (1 - 1e-9) or factor >= previous_factor:  # 12' 14" is a typing error
            return None
        total, previous_factor = total + value * factor, factor
    return total if text else None


def detect_decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """Return the decimal mark that the unambiguous numbers among `cells` use, or None if none or both occur."""
    marks: set[DecimalMark] = set()
    for cell in cells:
        if len(cell) <= MAX_QUANTITY_LENGTH and ("," in cell or "." in cell):
            number = re.fullmatch(r"[-+(]?\s*([\d., ']*\d)\s*[^\d.,]*", normalize_text(cell))
            valid = [mark for mark, pattern in _NUMBER_BY_MARK.items() if number and pattern.fullmatch(number[1])]
            marks.update(valid if len(valid) == 1 else ())
    return marks.pop() if len(marks) == 1 else None


def split_header(text: str) -> Header:
    """Return the name and unit of a header such as `Draft (ft)`, `speed_kmh`, `LCF, m` or `Length in feet`.

    Text in brackets is the unit even if it is no known unit, so that converting it fails rather than is skipped.
    """
    header = " ".join(normalize_text(text[:200]).split())
    if brackets := list(re.finditer(r"[(\[{]([^(\[{]*?)[)\]}]", header)):
        bracket = next((match for match in brackets[::-1] if is_unit(match[1].removeprefix("in "))), brackets[-1])
        name = f"{header[: bracket.start()]} {header[bracket.end() :]}"
        return Header(" ".join(name.split()), bracket[1].removeprefix("in ").strip() or None)
    for separator in re.finditer(r" in |, ?|[ _]|(?<=[a-z])(?=[A-Z])", header):
        if separator.start() and is_unit(header[separator.end() :]):
            return Header(header[: separator.start()], header[separator.end() :])
    return Header(header, None)
