"""What the captions and footnotes of a hydrostatic table state about its water, its tons and its trim."""

import re
from collections.abc import Iterable, Iterator

from quaysight.ml.common.io.quantities import get_conversion_factor
from quaysight.ml.common.io.units import normalize_text
from quaysight.ml.draft.survey.inputs import Survey
from quaysight.ml.draft.survey.tables.blocks import Block
from quaysight.ml.draft.survey.tables.candidates import WATER_DENSITIES
from quaysight.ml.draft.survey.tables.columns import Column
from quaysight.ml.draft.survey.tables.titles import detect_water, is_trimmed

DENSITY_TOLERANCE = 0.0006
"""In t/m³. It covers the rounding of 64 lb/ft³ or 35 ft³/ton for 1.025."""
_DENSITY_RANGE = (0.98, 1.06)
_DENSITY_LABEL = r"dens|dicht|gravity|\bs\.? ?g\b|\bsp\.? ?gr|\brho|[\u03c1\u03b3]|water|wasser|плотн|比重|密度|비중"
_NUMBER = re.compile(
    r"(?<![\d.,/-])(?P<number>\d{1,4}(?:[.,](?P<decimals>\d+))?)(?![.,]?\d) ?"
    r"(?:(?P<pounds>lbs?\b)|(?P<cubic_feet>(?:cu\.? ?ft|ft\^?3)\.? ?(?:/|per))"
    r"|(?P<metric>(?:m?t|tonn?e?s?|kg|g|т|кг) ?(?:/|per ))|(?P<other>(?:[cm]?m|ft|met\w+|m?t|tonn?e?s?)\b|%))?"
)
_WATER = r"(?:fresh|salt|sea) ?water(?! allow)|eau douce|agua dulce|(?:frisch|süss)wasser|пресн\w+|淡水"
_TONS = {"lt": r"long[ -]?tons?|2,?240 ?lb|(?<=in )l[./]?t\b", "st": r"short[ -]?tons?|2,?000 ?lb"}


def find_noted_tons(block: Block) -> list[str]:
    """Return the tons that `block` may be in: one if a note declares it, tonnes too if it is only named, or none."""
    text = " ".join(block.notes).casefold()
    tons = [ton for ton, pattern in _TONS.items() if re.search(pattern, text)]
    is_declared = len(tons) == 1 and re.search(rf"(weight|displacement)s? (are |is )?in ({_TONS[tons[0]]})", text)
    return tons if not tons or (is_declared and not re.search("tonne|metric", text)) else ["t", *tons]


def check_applicability(block: Block, displacement: Column, survey: Survey) -> Iterator[str]:
    """Yield a flag for each sign that `displacement` is not of the whole hull, at even keel, at `table_density`."""
    title = displacement.title
    if title.datum == "moulded":
        yield f"{displacement.label} is moulded, so it omits the shell plating, about 0.5 %"
    if title.is_trimmed or is_trimmed(block.caption):
        yield "the table is for a trimmed ship, so the trim would be corrected twice; use the one for even keel"
    is_converted = title.water or title.is_volume
    expected = [survey.table_density, *(WATER_DENSITIES.values() if is_converted else ())]
    stated = [
        f"a density of {density:.3f}"
        for density in _find_densities({*block.notes, f"displacement {title.text}"})
        if all(abs(density - other) > DENSITY_TOLERANCE for other in expected)
    ]
    # Outside the caption, `fresh water` alone may be a tank's contents.
    waters = re.findall(_WATER, block.caption.casefold())
    waters += re.findall(rf"\b(?:in|for) ({_WATER})", " ".join(block.notes).casefold())
    if not is_converted and (water := detect_water(" ".join(waters))) not in (None, survey.table_water):
        stated.append(f"{water} water")
    if stated:
        yield f"the table's text names {min(stated)}, but table_density is {survey.table_density:g}; check it"


def _find_densities(lines: Iterable[str]) -> Iterator[float]:
    """Yield in t/m³ each number in the range of water that has a density's unit or label, or three decimals."""
    for line in (normalize_text(line).casefold() for line in lines):
        for match in _NUMBER.finditer(line):
            value, label = float(match["number"].replace(",", ".")), line[max(match.start() - 30, 0) : match.start()]
            if match["other"] or not value or re.search(r"dock|harbou?r|observed|trim\W*$", label):
                continue
            if match["pounds"]:
                value *= get_conversion_factor("lb/ft3", "t/m3")
            elif match["cubic_feet"]:
                value = get_conversion_factor("lt/ft3", "t/m3") / value
            elif match["metric"] or re.search(rf"(?:{_DENSITY_LABEL})\D*$", label):
                value /= 1000 if value > 900 else 1
            elif len(match["decimals"] or "") < 3 or not re.search(r"[^\W\d]{4}", line):  # such as an LCF of `F 1.010`
                continue
            if _DENSITY_RANGE[0] < value < _DENSITY_RANGE[1]:
                yield value
