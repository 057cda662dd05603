"""The deductibles of a condition: named weights, whose names may state a unit."""

import re
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, PlainValidator

from quaysight.ml.common.io.quantities import is_unit, split_header
from quaysight.ml.draft.survey.fields import MAX_WEIGHT_T, attach_unit, parse_value, refuse_split_numbers
from quaysight.ml.draft.survey.tables.titles import is_convertible

_OTHER_QUANTITY = re.compile(
    r"(?i)(?<![a-z])(dens(ity)?|s\.?g|rho|gravity|api|[vw]cf|temp(erature)?|soundings?|ullages?|level|vol(umes?)?"
    r"|percent(age)?|pct)(?![a-z])|%"
)
_TANK_LABEL = re.compile(
    r"(?i)[psc]|p ?[&/+] ?s|port|stbd?|starboard|cent(re|er)|fwd|aft|(no\.? ?)?\d+ ?[psc]?|[a-z]{0,3}[fdgl]o|[fbd]w"
)
"""Text in brackets that is a side, a tank's number, or a grade of oil or water, such as HFO."""


class ThreeDecimalTonnes(float):
    """A weight typed like `11.600`, whose point may be a thousands separator."""


def _get_item_unit(item: str, items: Collection[str]) -> str | None:
    """Return the unit that the name `item` states, known or not, or None if it ends in a tank's label."""
    name, unit = split_header(item)
    if not unit or _TANK_LABEL.fullmatch(unit):
        return None
    if unit.casefold() == "l":  # left, if there is a right
        return None if any(re.fullmatch(rf"(?i){re.escape(name)}[\W_]*r\W*", other) for other in items) else unit
    is_starboard = unit.casefold() == "st" and re.search(r"\d", name)
    is_letter = unit.casefold() in ("g", "h", "m") and item.endswith(unit)
    return None if is_starboard or is_letter else unit


def _attach_item_units(value: Any) -> Any:
    """Return one total as an item, or the items with their names' units. Raise ValueError if one is no weight."""
    if not isinstance(value, dict):
        return {"all": value}
    refuse_split_numbers(value)
    items = {}
    for item, amount in value.items():
        unit = _get_item_unit(item, value)
        is_bare = isinstance(amount, str) and re.search("[1-9]", amount) and not re.search(r"[^\W\d]", amount)
        if is_bare and not (unit and is_convertible(unit, "t")):
            advice = f"If it is tonnes, write `{amount} t`"
            if _OTHER_QUANTITY.search(item):
                raise ValueError(f"{item} is no weight, but would be deducted; move it under `remarks:`. {advice}")
            if unit:
                problem = "cannot be converted to t" if is_unit(unit) else "is unknown"
                raise ValueError(f"{item}: unit {unit!r} {problem}; multiply a volume by its density. {advice}")
        items[item] = attach_unit(amount, unit, is_from_key=True) if unit and is_convertible(unit, "t") else amount
    return items


def _parse_weight(value: object) -> float:
    """Return `value` in tonnes, as ThreeDecimalTonnes if it is typed so."""
    if not 0 <= (tonnes := parse_value(value, "t")) <= MAX_WEIGHT_T:
        raise ValueError(f"a weight must be from 0 to {MAX_WEIGHT_T:.0f} t, got {tonnes:g}")
    return ThreeDecimalTonnes(tonnes) if re.fullmatch(r"\d+\.\d{3}\D*", str(value)) else tonnes


def _refuse_totals(items: dict[str, float]) -> dict[str, float]:
    for name, tonnes in items.items():
        if re.search("(?i)total|sum", name) and tonnes and abs(sum(items.values()) - 2 * tonnes) < 1:
            raise ValueError(f"{name} is the sum of the other items, which would count twice; remove it")
    return items


Deductibles = Annotated[
    dict[str, Annotated[float, PlainValidator(_parse_weight)]],
    BeforeValidator(_attach_item_units),
    AfterValidator(_refuse_totals),
]
