"""A batch's columns to numbers in knots, degrees and metres."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.quantities import QuantityError, get_conversion_factor, parse_number, parse_quantity
from quaysight.ml.ship3d.ais.formats.columns import OFFSET_KEYS, Column, format_names


class Quantity(NamedTuple):
    """A column key's unit, its valid range, and the values that stand for "not available"."""

    unit: str | None
    minimum: float
    maximum: float
    sentinels: tuple[float, ...] = ()


QUANTITIES = {
    "mmsi": Quantity(None, 0, 2**30),
    "lat": Quantity("deg", -90, 90),
    "lon": Quantity("deg", -180, 180),
    "sog": Quantity("kn", 0, 102.25, (102.3, 102.4, -1, -0.1)),
    "cog": Quantity("deg", 0, 359.99, (360, 511, -1)),
    "heading": Quantity("deg", 0, 359.99, (360, 511, -1)),
    # The longest vessel afloat is 488 m and the widest 124 m. An offset field at its limit holds no measurement.
    "length": Quantity("m", 0.1, 500, (0, -1)),
    "beam": Quantity("m", 0.1, 125, (0, -1)),
    **{key: Quantity("m", 0, limit, (-1,)) for key, limit in zip(OFFSET_KEYS, (500, 500, 62.5, 62.5), strict=True)},
}
CODE = Quantity(None, 0, np.inf)
PACKED_DEGREES = "ddmm"
"""The unit of NMEA's coordinates, in which 5530.5 is 55 degrees and 30.5 minutes."""

_UNITLESS_WORDS = re.compile(
    r"wgs ?-?84|epsg:? ?4326|decimal|\b(dd|true|float|double|numeric)\b|(?<![a-z])(north|east|[net])$", re.IGNORECASE
)
_SCALE = re.compile(
    r"^(?:1/(\d+)(?:th)?|(0\.0*1)|(tenth))s?(?: of(?: a)?)? ?| ?(?:[x*\N{MULTIPLICATION SIGN}/] ?(10+))$"
)
_DECIMAL = r"^[-+]?\d{1,18}(\.\d*|,(\d\d?|\d{4,}))?$"
"""Numbers that need no context to read. `1,234` does."""
_UNMARKED_ANGLE = re.compile(
    r"([NSEW-]?) ?(?:(\d{1,3})[ :-]+|(\d{2,3})(?=\d\d[.,]\d+ ?[NSEW]$)|(?<=[NSEW])(\d{2,3})(?=\d\d[.,]))"
    r"(\d\d?(?:[.,]\d+)?)(?:[ :-]+(\d\d?(?:[.,]\d+)?))? ?([NSEW]?)"
)
"""Degrees, minutes and perhaps seconds without their symbols: `N 55 30,000`, `55-30-00N` or `5530.000N`."""
_ROUNDED_MMSI = re.compile(r"\d([.,]\d{0,7})?[eE]\+0?8")
_MAX_LABEL_COUNT = 600
"""The time zone database has fewer names."""
_SHIP_TYPE_NAMES = {
    "wing|wig": 20,
    "fishing|trawler": 30,
    "towing": 31,
    "dredg": 33,
    "diving": 34,
    "military": 35,
    "sailing": 36,
    "pleasure|yacht|recreation": 37,
    "hsc|high.speed": 40,
    "pilot": 50,
    r"sar\b|search": 51,
    "tug": 52,
    "port.tender": 53,
    "anti.pollution": 54,
    "law.enforcement": 55,
    "medical": 58,
    "passenger|ferry|cruise": 60,
    "tanker": 80,
    "cargo|container|bulk": 70,
    "other": 90,
}


def get_unit_factor(unit: str, target: str) -> float:
    """Return the factor from `unit` to `target`. `unit` may be scaled, as in `0.1 kn`, `1/10000 min` or `kn x10`."""
    if target == "deg" and unit == PACKED_DEGREES:
        return 1.0
    text, scale = _UNITLESS_WORDS.sub("", unit.strip("()[] ")).strip(" ,_-"), 1.0
    if target == "deg" and (hemisphere := re.search(r"(?<![a-z])(south|west|[sw])$", text, re.IGNORECASE)):
        text, scale = text[: hemisphere.start()].strip(" ,_"), -1.0
    if match := _SCALE.search(text):
        divisor = int(match[1] or match[4] or 10) or 1
        text, scale = text[: match.start()] + text[match.end() :], scale * float(match[2] or 1 / divisor)
    if target == "deg" and text in ("min", "minute", "minutes", "'"):
        return scale / 60
    if target == "kn" and text.lower() == "ms":  # as in speed_ms
        text = "m/s"
    return scale * get_conversion_factor(text or target, target)


def parse_numbers(key: str, column: Column, unit: str | None, warnings: Counter[str]) -> FloatArray:
    """Return the values in the unit of `QUANTITIES[key]`, with NaN for empty cells and words.

    A bare number is in `unit`, if that is given. Cells that cannot be parsed are counted in `warnings`.
    """
    if unit == PACKED_DEGREES:
        minutes, degrees = np.modf(parse_numbers(key, column, None, warnings) / 100)
        return np.where(np.abs(minutes) < 0.6, (degrees + minutes / 0.6).round(9), np.nan)
    quantity, values = QUANTITIES.get(key, CODE), column.values
    try:
        factor = get_unit_factor(unit, quantity.unit) if unit and quantity.unit else 1.0
    except QuantityError as error:
        raise QuantityError(f"column {column.name!r}: {error}; give --unit {key}=UNIT") from error
    is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        numeric_type = pa.int64() if key == "mmsi" and is_text else pa.float64()
        values[:100].cast(numeric_type, safe=False)  # a cast that fails is slow for every value, so try a few first
        numbers = _to_numpy(values.cast(numeric_type, safe=False))
        if values.type == pa.float32() and key != "mmsi":
            numbers = _to_numpy(values.cast(pa.string()))  # 7.4, not 7.400000095
        if key == "mmsi" and values.type == pa.float32():
            raise QuantityError(f"column {column.name!r} is float32, which rounds an MMSI; export it as an integer")
        return _apply_factor(numbers, factor, quantity)
    encoded = pc.utf8_trim_whitespace(values.cast(pa.string())).dictionary_encode()
    texts = encoded.dictionary
    is_decimal = pc.match_substring_regex(texts, _DECIMAL)
    decimals = _to_numpy(pc.if_else(is_decimal, pc.replace_substring(texts, ",", "."), None))
    numbers, errors = np.append(_apply_factor(decimals, factor, quantity), np.nan), {}
    for index in np.flatnonzero(~is_decimal.to_numpy(zero_copy_only=False)).tolist():
        try:
            numbers[index] = _parse_cell(key, texts[index].as_py(), factor)
        except QuantityError as error:
            errors[index] = error
    indices = encoded.indices.fill_null(len(texts)).to_numpy()
    if errors and key in QUANTITIES:
        first_error = next(iter(errors.values()))
        if np.isnan(numbers).all():
            raise QuantityError(f"column {column.name!r}: {first_error}")
        warnings[f"unreadable {key} ({first_error})"] += int(np.isin(indices, list(errors)).sum())
    return np.asarray(numbers[indices])


def split_by_label(column: Column, labels: Column) -> Iterator[Column]:
    """Yield `column` once for each distinct text in `labels`, with that as its unit and null in the other rows."""
    texts = pc.utf8_trim_whitespace(labels.values.cast(pa.string()).fill_null(""))
    if len(distinct := texts.unique().to_pylist() or [""]) > _MAX_LABEL_COUNT:
        raise BadInputError(f"column {labels.name!r} has over {_MAX_LABEL_COUNT} units or zones; rename it")
    for text in distinct:
        yield replace(column, unit=text or None, values=pc.if_else(pc.equal(texts, text), column.values, None))


def _to_numpy(values: pa.Array) -> FloatArray:
    return np.asarray(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _apply_factor(numbers: FloatArray, factor: float, quantity: Quantity) -> FloatArray:
    """Scale `numbers`. An unscaled "not available" code, such as 102.3 in a km/h column, stays as it is."""
    if factor == 1:
        return numbers
    is_code = np.isin(numbers, [code for code in quantity.sentinels if abs(factor) > 0.2 and code > 0])
    return np.where(is_code, numbers, (numbers * factor).round(9))


def _parse_cell(key: str, text: str, factor: float) -> float:
    quantity = QUANTITIES.get(key, CODE)
    if key in ("ship_type", "type") and not text[:1].isdigit():
        return next(
            (code for name, code in _SHIP_TYPE_NAMES.items() if re.search(rf"\b(?:{name})", text, re.I)), np.nan
        )
    if key == "fix_second" or not any(map(str.isdigit, text)):
        return np.nan
    if key == "mmsi" and _ROUNDED_MMSI.fullmatch(text):
        raise QuantityError(
            f"a spreadsheet has rounded the MMSI to {text!r}; format the column as text and export again"
        )
    if quantity.unit is None:
        return parse_number(re.sub(r"^(\d+)\s*[-:(]?\s*[a-zA-Z]{2}.*", r"\1", text), bounds=quantity[1:3])  # 70 - Cargo
    if key in ("lat", "lon") and factor == 1 and (angle := _UNMARKED_ANGLE.fullmatch(text)):
        seconds = f'{angle[6]}"' if angle[6] else ""
        text = f"{angle[1]}{angle[2] or angle[3] or angle[4]}°{angle[5]}'{seconds}{angle[7]}"
    with suppress(QuantityError):
        low, high = sorted(bound / factor for bound in quantity[1:3])
        return float(_apply_factor(np.array(parse_number(text, bounds=(low, high))), factor, quantity))
    return round(parse_quantity(text, quantity.unit, bounds=quantity[1:3]), 9)


def merge_candidates(key: str, columns: list[Column], values: list[FloatArray], tolerance: float) -> FloatArray:
    """Return each row's first value that is not NaN. Raise BadInputError if two columns disagree in most rows."""
    merged = values[0]
    for other in values[1:]:
        differences = np.abs(merged - other)
        if (differences > tolerance).sum() > (differences <= tolerance).sum():
            names = format_names([column.name for column in columns])
            raise BadInputError(f"columns {names} could each be {key}, and they disagree; give --column {key}=NAME")
        merged = np.where(np.isnan(merged), other, merged)
    return merged


def decode_points(column: Column) -> tuple[FloatArray, FloatArray]:
    """Return the WGS-84 longitudes and latitudes of WKB, WKT or GeoArrow points. `column.unit` is their CRS."""
    import pyproj
    import shapely

    if pa.types.is_struct(column.values.type):
        x, y = (_to_numpy(pc.struct_field(column.values, axis)) for axis in "xy")
    else:
        cells = column.values.to_numpy(zero_copy_only=False)
        is_wkt = isinstance(sample := next(filter(None, cells), None), str) and "(" in sample
        points = (shapely.from_wkt if is_wkt else shapely.from_wkb)(cells, on_invalid="ignore")
        points[shapely.is_empty(points)] = None
        x, y = shapely.get_x(points), shapely.get_y(points)
    if not column.unit:
        return x, y
    try:
        return pyproj.Transformer.from_crs(column.unit, "OGC:CRS84", always_xy=True).transform(x, y)
    except pyproj.exceptions.ProjError as error:
        raise BadInputError(f"the CRS of column {column.name!r} is unknown; give --unit geometry=EPSG:CODE") from error
