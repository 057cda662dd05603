"""One log's numeric columns in fixed units, where a name, a provider or the values determine the unit."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quaysight.ml.common.arrays import BoolMask, FloatArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.ship3d.ais.formats.columns import OFFSET_KEYS, Batch, Column
from quaysight.ml.ship3d.ais.formats.values import (
    PACKED_DEGREES,
    QUANTITIES,
    decode_points,
    merge_candidates,
    parse_numbers,
    split_by_label,
)
from quaysight.ml.ship3d.ais.interpolation import KNOT
from quaysight.ml.ship3d.ais.tracks import measure_speed_ratio

LONG_RANGE_NO_SPEED = 63

_NOAA_FIELD_RANGES = {"cog": 409.6, "sog": 102.4}
"""Until 2017 NOAA decoded these unsigned fields as signed."""
_RAW_UNITS = {"lat": "1/600000 deg", "lon": "1/600000 deg", "sog": "0.1 kn", "cog": "0.1 deg"}
_MAX_PLAUSIBLE = {"lat": 91, "lon": 360, "sog": 60, "cog": 360}
_MAX_IMPLAUSIBLE_FRACTION = 0.05
_MAX_PACKED_DEGREES = 18_100
_NOT_AVAILABLE_CODES = (LONG_RANGE_NO_SPEED, 102, 511)
_SPEED_UNITS = {"km/h": 1.852, "m/s": KNOT, "0.1 kn": 10}
"""One knot in each unit that a speed column may turn out to be in."""
_SPEED_UNIT_START = r"^\s*(\w+/[hs]|kmh|[km]ph|mps|kn|kt)"
_SPEED_SAMPLE_SIZE, _SPEED_RATIO_TOLERANCE = 10_000, 0.04
_TOLERANCES = {"mmsi": 0.5, "lat": 0.01, "lon": 0.01}
"""For two columns of one key. Other keys may differ by 1, as rounded copies do."""


class ValueReader:
    """Reads one log's batches. The first values of a column determine its unit where its name does not."""

    def __init__(self, warnings: Counter[str]) -> None:
        self._warnings, self._is_speed_checked = warnings, False
        self._implied_units: dict[str, str | None] = {}

    def read_values(self, batch: Batch, key: str, checked_rows: BoolMask | None = None) -> FloatArray:
        """Return the values of `key`, with NaN for those out of range. Those in `checked_rows` get a warning."""
        if not (columns := batch.columns.get(key)):
            return _get_nans(len(batch.columns["mmsi"][0].values))
        candidates, unit_column = [], _get_unit_column(batch, key)
        for column in columns:
            groups = split_by_label(column, unit_column) if unit_column and not column.unit else [column]
            numbers = (parse_numbers(key, c, c.unit or self._implied_units.get(key), self._warnings) for c in groups)
            candidates.append(reduce(np.fmax, numbers))
        values = merge_candidates(key, columns, candidates, _TOLERANCES.get(key, 1))
        if (quantity := QUANTITIES.get(key)) is None:
            return values
        if batch.provider == "noaa" and key in _NOAA_FIELD_RANGES and (values < 0).any():
            values = np.where(values < 0, (values + _NOAA_FIELD_RANGES[key]).round(1), values)
        is_invalid = (values < quantity.minimum) | (values > quantity.maximum)
        if not is_invalid.any():
            return values
        if checked_rows is not None:
            count = (~np.isin(values[is_invalid & checked_rows], quantity.sentinels)).sum()
            self._warnings[f"{key} out of range, set to null; check its unit"] += int(count)
        return np.where(is_invalid, np.nan, values)

    def infer_units(self, batch: Batch, is_fix: BoolMask) -> None:
        """Give a unitless column of integers its provider's unit. Raise BadInputError if it may be scaled."""
        for key, limit in _MAX_PLAUSIBLE.items():
            column = batch.columns.get(key, [None])[0]
            if column is None or column.unit or key in self._implied_units or _get_unit_column(batch, key):
                continue
            values = parse_numbers(key, column, None, Counter())[is_fix]
            if not len(values := values[np.isfinite(values)]):
                continue
            self._implied_units[key] = None
            if key in ("lat", "lon") and limit < np.median(np.abs(values)) < _MAX_PACKED_DEGREES:
                raise BadInputError(
                    f"column {column.name!r} has no unit, and {values[0]:g} is not in degrees; for degrees and minutes "
                    f"run together, give --unit lat={PACKED_DEGREES} --unit lon={PACKED_DEGREES}"
                )
            if (values != np.floor(values)).any():
                continue
            is_suspect = (np.abs(values) > limit) & ~np.isin(values, _NOT_AVAILABLE_CODES)
            is_implausible = is_suspect.mean() > _MAX_IMPLAUSIBLE_FRACTION
            is_raw = batch.provider == "aishub" and (is_implausible if key == "lat" else self._implied_units.get("lat"))
            if is_raw or (batch.provider, key) == ("marinetraffic", "sog"):
                self._implied_units[key] = _RAW_UNITS[key]
            elif is_implausible or ((batch.provider, key) == ("possibly_marinetraffic", "sog") and values.any()):
                raise BadInputError(
                    f"column {column.name!r} has no unit, and its integers (up to {np.abs(values).max():.0f}) may be "
                    f"scaled; give --unit '{key}={_RAW_UNITS[key]}', {key}={QUANTITIES[key].unit} or another unit"
                )

    def check_speed_unit(self, batch: Batch, table: pa.Table) -> None:
        """Raise BadInputError if the first `table` of messages shows that a unitless speed is not in knots."""
        if self._implied_units.get("sog", "") is None and not self._is_speed_checked:
            self._is_speed_checked = True
            ratio = measure_speed_ratio(table[:_SPEED_SAMPLE_SIZE])
            for unit in (unit for unit, knot in _SPEED_UNITS.items() if abs(ratio / knot - 1) < _SPEED_RATIO_TOLERANCE):
                raise BadInputError(
                    f"column {batch.columns['sog'][0].name!r} has no unit, and the positions suggest {unit}; "
                    f"give --unit 'sog={unit}' or --unit sog=kn"
                )

    def read_position(self, batch: Batch) -> tuple[FloatArray, FloatArray]:
        """Return the longitudes and latitudes in degrees."""
        if "geometry" in batch.columns and "lat" not in batch.columns:
            lon, lat = decode_points(batch.columns["geometry"][0])
            return np.where(np.abs(lon) <= 180, lon, np.nan), np.where(np.abs(lat) <= 90, lat, np.nan)
        return self._read_coordinate(batch, "lon", "w"), self._read_coordinate(batch, "lat", "s")

    def _read_coordinate(self, batch: Batch, key: str, negative_letter: str) -> FloatArray:
        """Return `key` in degrees, signed by its hemisphere column if the batch has one."""
        degrees, hemisphere_key = self.read_values(batch, key), f"{key}_hemisphere"
        if hemisphere_key not in batch.columns:
            return degrees
        if match_text(batch, hemisphere_key, r"^\s*o\s*$").any():
            raise BadInputError(f"the hemisphere O of {key} may be east (Ost) or west (oeste); replace it by E or W")
        return np.where(match_text(batch, hemisphere_key, rf"^\s*{negative_letter}"), -np.abs(degrees), degrees)


def _get_unit_column(batch: Batch, key: str) -> Column | None:
    """Return the column that holds each row's unit of `key`. One named just `unit` must hold a unit of speed."""
    is_size = key in ("beam", *OFFSET_KEYS)
    columns = batch.columns.get(f"{key}_unit") or (batch.columns.get("length_unit") if is_size else None)
    if not columns:
        return None
    if columns[0].name.lower() in ("unit", "units") and not match_text(batch, "sog_unit", _SPEED_UNIT_START).any():
        return None
    return replace(columns[0], values=pc.fill_null_forward(columns[0].values))  # it may be stated only once


@lru_cache(maxsize=4)
def _get_nans(count: int) -> FloatArray:
    return np.broadcast_to(np.nan, count)


def match_text(batch: Batch, key: str, pattern: str) -> BoolMask:
    """Return a mask of the rows whose cell in column `key` contains `pattern`, in any letter case."""
    encoded = batch.columns[key][0].values.cast(pa.string()).dictionary_encode()
    matches = pc.match_substring_regex(encoded.dictionary, pattern, ignore_case=True).take(encoded.indices)
    return np.asarray(matches.fill_null(False).to_numpy(zero_copy_only=False))
