"""The possible readings of a hydrostatic column, each in one unit, and their conversion to metric values."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.quantities import get_conversion_factor, is_unit
from quaysight.ml.common.io.units import parse_unit
from quaysight.ml.draft.survey.inputs import Survey
from quaysight.ml.draft.survey.tables.columns import Column
from quaysight.ml.draft.survey.tables.titles import METRIC_UNITS, MOMENT_PER_DEGREE, Role, Water, is_convertible

WATER_DENSITIES = {"fresh": 1.0, "salt": 1.025}
# Two columns of a role are interchangeable within this (relative, absolute) rounding.
_ROUNDING = {Role.DRAFT: (0, 0.006), Role.DISPLACEMENT: (2e-4, 1), Role.LCF: (0, 0.02)}
_DEFAULT_ROUNDING = (0.005, 0.06)


@dataclass(frozen=True)
class Option:
    """A column read in one `unit`. `values` is metric, at the survey's `table_density`."""

    column: Column
    unit: str
    values: FloatArray

    @property
    def is_imperial(self) -> bool:
        return is_imperial_unit(self.unit)

    def __str__(self) -> str:
        return f"{self.column.label} in {self.unit}"


def list_options(
    columns: list[Column],
    role: Role,
    survey: Survey,
    list_units: Callable[[Column], Sequence[str]],
    default_water: Water | None = None,
) -> list[Option]:
    """Return each of `columns` converted from each of its possible units."""
    options = []
    for column in columns:
        for unit in list_units(column):
            water = column.title.water or default_water
            if is_convertible(unit, METRIC_UNITS[role]):
                factor = get_conversion_factor(unit, METRIC_UNITS[role])
                if water and water != survey.table_water and role not in (Role.DRAFT, Role.LCF):
                    factor *= survey.table_density / WATER_DENSITIES[water]
            elif role is Role.DISPLACEMENT and is_convertible(unit, "m3"):
                factor = get_conversion_factor(unit, "m3") * survey.table_density
            elif role is Role.MTC and is_convertible(unit, MOMENT_PER_DEGREE):
                trim_cm_per_degree = 100 * survey.lbp_m * math.tan(math.radians(1))
                factor = get_conversion_factor(unit, MOMENT_PER_DEGREE) / trim_cm_per_degree
            else:
                raise BadInputError(
                    f"{column.label} has the unit {column.unit!r}, which is unknown for the {role}; convert the column "
                    f"to {METRIC_UNITS[role]}, or spell its unit like that in `hydrostatics_units: {{{role}: UNIT}}`"
                )
            options.append(Option(column, unit, column.values * factor))
    return options


def expand_tons(unit: str, tons: Sequence[str]) -> list[str]:
    """Return `unit`, or if it holds a bare `ton`, one unit for each of `tons`."""
    if not is_unit(unit) or parse_unit(unit, "t") == parse_unit(unit, "lt"):
        return [unit]
    return [re.sub(r"tons?", ton, unit.casefold()) for ton in tons]


def list_tpc_units(column: Column, noted_tons: Sequence[str]) -> list[str]:
    """Return the possible units of a TPC or TPI. Tons per inch may be any; per centimetre, tonnes or `noted_tons`."""
    is_complete = column.unit and is_convertible(column.unit, "t/cm")
    unit = str(column.unit) if is_complete else f"{column.unit or 'ton'}/{column.title.per_length or 'cm'}"
    return expand_tons(unit, ("lt", "t", "st") if is_imperial_unit(unit) else ("t", *noted_tons))


def is_imperial_unit(unit: str) -> bool:
    return is_unit(unit) and any(symbol in ("ft", "inch", "cft") for symbol, _ in parse_unit(unit, "t"))


def require_single(role: Role, options: list[Option]) -> Option:
    """Return the first of `options`, which must all agree to within rounding."""
    relative, absolute = _ROUNDING.get(role, _DEFAULT_ROUNDING)
    first = options[0]
    if any((abs(other.values - first.values) > absolute + relative * abs(first.values)).any() for other in options):
        raise_unsettled(role, f"the {role} could be {' or '.join(map(str, options[:6]))}")
    return first


def raise_unsettled(role: Role, problem: str) -> NoReturn:
    raise BadInputError(
        f"{problem}; in the survey file, set `hydrostatics_units: {{{role}: UNIT}}` "
        f"or `hydrostatics_columns: {{{role}: TITLE}}`"
    )
