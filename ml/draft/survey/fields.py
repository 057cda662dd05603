"""The keys and values of a survey file, as people type them."""

import difflib
import re
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.quantities import is_unit, parse_quantity, split_header
from quaysight.ml.draft.options import Units
from quaysight.ml.draft.survey.tables.titles import is_convertible

MAX_DRAFT_M = 35
MAX_WEIGHT_T = 1e6
LENGTH_BOUNDS_M = (-500, 500)
_SPELLINGS = {
    "forward|fore": "fwd",
    "midships?|middle": "mid",
    "starboard|stb": "stbd",
    "draught": "draft",
    "draughts": "drafts",
    "hydrostatics?_(rows|table|file|csv)|hydrostatic": "hydrostatics",
    "photos?|clip|video|burst|file": "files",
    "override": "draft",
    "keel(_plate)?(_thickness)?": "keel_thickness",
    "^(ships?_)?constant": "declared_constant",
    "source_rounds_each_step_to_3_decimals": "round_steps",
}
_REMARK_KEY = re.compile(
    r"(published|recomputed|unrounded|summer|shore|bill_of_lading)(_.*)?"
    r"|source|imo|id|date|time|notes?|remarks?|comments?|voyage|cargo|weather|sea(_state)?|swell|waves?|tide|dwt|loa"
)
"""Keys that may hold numbers and still play no part in the calculation, such as another program's results."""
_SETTING_WORD = re.compile(
    r"(?<![a-z])(units?|keel|lcf|sheet|columns?|mou?lded|density|offsets?|corrections?|tonn?e?s?)(?![a-z])"
)
"""An unknown key with one of these words is meant to change the result, even if it holds only text."""


class UnitText(str):
    """A typed value, with the `unit` that its key or an enclosing key gives to a bare number."""

    unit: str
    is_from_key: bool

    def __new__(cls, text: str, unit: str = "", is_from_key: bool = False) -> Self:
        instance = super().__new__(cls, text)
        instance.unit, instance.is_from_key = unit, is_from_key
        return instance


def attach_unit(value: Any, unit: str, is_from_key: bool) -> Any:
    """Return `value` with `unit` as the default of all text within it."""
    if isinstance(value, dict):
        return {key: attach_unit(item, unit, is_from_key) for key, item in value.items()}
    if isinstance(value, list):
        return [attach_unit(item, unit, is_from_key) for item in value]
    return UnitText(value, unit, is_from_key) if isinstance(value, str) else value


def insert_foot_mark(text: str, unit: str | None) -> str:
    """Return `12-06` or `12 6` as `12' 6` if `unit` is feet, and any other `text` unchanged."""
    return re.sub(r"^(\d{1,2}) ?[- ] ?(?=\d{1,2}(?![\d/]))", r"\1' ", text) if unit in ("ft", "feet", "'") else text


def parse_value(value: object, target: str, bounds: tuple[float, float] | None = None) -> float:
    """Return the typed `value` in `target`. `bounds` settles whether the comma in `7,125` is decimal."""
    if isinstance(value, dict | list):
        raise ValueError("expected one number, got nested items; write their total, or each under its own key")
    text, unit = str(value).strip(), getattr(value, "unit", None)
    try:
        if unit and not getattr(value, "is_from_key", True) and target != "m":  # `units` is about lengths
            if target == "t" and unit == "ft" and not re.search(r"[^\W\d]|^0$", text):
                raise ValueError(f"units is feet, so {text} may be tonnes or long tons; write {text} t or {text} LT")
            unit = None
        default_unit = None if unit == target else unit
        return parse_quantity(insert_foot_mark(text, unit), target, default_unit=default_unit, bounds=bounds)
    except BadInputError as error:
        raise ValueError(str(error)) from error


def parse_offset(value: object) -> float:
    """Return a distance in metres, positive forward. Its side may be a word or a letter: `2.0 m aft`, `6F`."""
    side = r"(?i)(.*\d.*?)(?<![a-z])(?:(a|aft|abaft)|f|fwd|fore|forward)(?: of [a-z. ]+)?"
    if not isinstance(value, str) or not (match := re.fullmatch(side, value.strip()[:100])):
        return parse_value(value, "m", LENGTH_BOUNDS_M)
    distance = UnitText(match[1], getattr(value, "unit", ""), getattr(value, "is_from_key", False))
    if (distance_m := parse_value(distance, "m", LENGTH_BOUNDS_M)) < 0:
        raise ValueError(f"{value!r} has both a sign and a side; write one. A negative offset is aft")
    return -distance_m if match[2] else distance_m


def refuse_split_numbers(mapping: dict[str, Any]) -> None:
    """Raise ValueError if a comma within `{...}` has split a number, whose rest YAML then reads as a key."""
    for (name, value), (rest, empty) in pairwise(mapping.items()):
        if not empty and re.match(r"\d[\d.]*( |$)", str(rest)) and isinstance(value, str):
            raise ValueError(
                f"the comma in `{name}: {value},{rest}` separates two items; write the number with a decimal point "
                "and no thousands separator"
            )


def parse_density(value: object) -> float:
    """Return a density in t/m³. A bare number may also be in kg/m³."""
    density = parse_value(value, "t/m3", (0, 2))
    return density / 1000 if density > 900 else density


def parse_units(value: object) -> Units:
    """Return the system of `units: feet`, `ft`, `imperial`, `metres`, `m` or `metric`."""
    if re.fullmatch(r"imperial|(feet|foot|ft)(\W*(and )?(in|inch|inches))?", text := str(value).strip().casefold()):
        return Units.FEET
    if re.fullmatch(r"m|met(re|er)s?|metric|si", text):
        return Units.METRES
    raise ValueError(f"units must be metres or feet, got {text[:40]!r}")


Length = Annotated[float, BeforeValidator(partial(parse_value, target="m", bounds=LENGTH_BOUNDS_M))]
Offset = Annotated[float, BeforeValidator(parse_offset)]
Draft = Annotated[Length, Field(gt=0, le=MAX_DRAFT_M)]
Tonnes = Annotated[float, BeforeValidator(partial(parse_value, target="t")), Field(ge=0, le=MAX_WEIGHT_T)]
Tpc = Annotated[float, BeforeValidator(partial(parse_value, target="t/cm", bounds=(0, 500)))]
Density = Annotated[float, BeforeValidator(parse_density), Field(ge=0.95, le=1.3)]
DensityUncertainty = Annotated[float, BeforeValidator(partial(parse_value, target="t/m3")), Field(ge=0, le=0.05)]


def normalize_key(name: object) -> str:
    """Return `name` in lower case, with underscores between words and the canonical spelling of each."""
    key = re.sub(r"[\W_]+", "_", str(name)[:200].casefold()).strip("_")
    for spelling, canonical in _SPELLINGS.items():
        key = re.sub(rf"(?<![a-z])({spelling})(?![a-z_]*rows)(?![a-z])", canonical, key)
    return key


class Section(BaseModel):
    """A mapping whose keys may be in any letter case and end in any unit: `LBP (ft)` sets `lbp_m`.

    An unknown key is a remark if it cannot be meant to change a result, and otherwise an error.
    """

    remarks: dict[str, str] = {}

    @classmethod
    def _match_field(cls, name: str) -> tuple[str | None, str | None]:
        """Return the field that the key `name` sets, and the unit that the key states."""
        stems = {re.sub("_[mt]$", "", field): field for field in cls.model_fields if field != "remarks"}
        stem, unit = split_header(name)
        if normalize_key(name) in stems:
            return stems[normalize_key(name)], None
        if unit and is_unit(unit := re.sub(r"(?i)(?<=[gt])_(?=[mlc])", "/", unit)) and normalize_key(stem) in stems:
            return stems[normalize_key(stem)], unit
        return None, None

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, mapping: Any) -> Any:
        if not isinstance(mapping, dict):
            raise ValueError(f"expected `key: value` lines for {', '.join(list(cls.model_fields)[1:])}")
        refuse_split_numbers(mapping)
        values: dict[str, Any] = {}
        remarks: dict[str, str] = {}
        matches = {name: cls._match_field(str(name)) for name in mapping}
        units = next((mapping[name] for name, (field, _) in matches.items() if field == "units"), None)
        for name, value in mapping.items():
            field, unit = matches[name]
            if field is None:
                remarks |= cls._parse_remarks(str(name), value)
            elif field in values:
                raise ValueError(f"{field} is given twice; keep one")
            elif unit and (field, unit.casefold()) != ("drafts_m", "m"):  # `units: feet` applies under `drafts_m` too
                values[field] = attach_unit(value, unit, is_from_key=True)
            elif units:
                values[field] = attach_unit(value, "ft" if parse_units(units) is Units.FEET else "m", is_from_key=False)
            else:
                values[field] = value
        values = {field: value for field, value in values.items() if value not in ("", "null", "~", None)}
        return values | {"remarks": remarks}

    @classmethod
    def _parse_remarks(cls, name: str, value: Any) -> dict[str, str]:
        """Return the remarks for the report that an unknown key holds. Raise ValueError if it may be a setting."""
        key = normalize_key(name)
        if key == "remarks" and isinstance(value, dict):
            return {label: text for label, text in value.items() if isinstance(text, str)}
        if not _REMARK_KEY.fullmatch(key):
            fields = list(cls.model_fields)[1:]
            similar = difflib.get_close_matches(key, fields, 1, 0.8)
            if similar or _SETTING_WORD.search(key) or not _is_plain_text(value):
                raise ValueError(
                    f"there is no setting {name[:40]!r}; use {', '.join(similar or fields)}, "
                    "or put it under `remarks:` if it is only for the report"
                )
        return {name: value} if isinstance(value, str) and not re.match("published|recomputed|unrounded", key) else {}


def _is_plain_text(value: object) -> bool:
    """Return True if `value` is text that neither is a unit nor holds a length, a weight, a volume or a density."""
    if not isinstance(value, str) or not re.search(r"[^\W\d]{2}|^$", value):
        return False
    units = re.findall(r"(?<![\w.,:/-])\d[\d.,]* ?((?:long |short |metric )?[^\W\d][\w/]*)", value[:2000])
    units = [unit for unit in units if unit.casefold() not in ("st", "in")]  # as in `1st` and `berth 4 in Santos`
    units += [value] if len(value) > 3 else []
    return not any(is_convertible(unit, target) for unit in units for target in ("m", "t", "m3", "t/m3"))
