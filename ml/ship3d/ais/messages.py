"""Batches of any format to ship reports in fixed units, with "not available" as null."""

from collections import Counter
from functools import reduce

import numpy as np
import pyarrow as pa

from quaysight.ml.common.arrays import BoolMask, FloatArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.ship3d.ais.formats.columns import OFFSET_KEYS, Batch
from quaysight.ml.ship3d.ais.formats.value_reader import LONG_RANGE_NO_SPEED, ValueReader, match_text
from quaysight.ml.ship3d.ais.formats.values import QUANTITIES
from quaysight.ml.ship3d.schemas import FIX, FIX_QUALITY, PARTICULARS

POSITION_TYPES = (1, 2, 3, 18, 19, 27)
STATIC_TYPES = (5, 19, 24)
LONG_RANGE_TYPE = 27

_MAX_MESSAGE_TYPE, _MAX_SHIP_TYPE = 28, 99
_MMSI_RANGES = {
    "base_station": (2e6, 8e6),
    "aircraft": (111_200e3, 111_800e3),
    "beacon": (970e6, 980e6),
    "auxiliary_craft": (982e6, 988e6),
    "aid": (992e6, 998e6),
}
"""Half-open ranges, from ITU-R M.585."""
_FIX_QUALITIES = (None, "manual", "estimated", "inoperative", "coarse")
"""The middle three are the codes 61 to 63 of a report's time stamp field."""
_INOPERATIVE = "positioning system inoperative; flagged in fix_quality, and left out of tracks"
_SCHEMA = pa.schema([(field.name, field.type) for field in (*FIX, *PARTICULARS, FIX_QUALITY)])
_NON_SHIP_STATION = (
    r"base|aton|aids?.?to|navigation.?aid|air(craft|borne)|sart|rescue.?transponder|overboard|pirb|^mob$"
)
_NOAA_SHIP_TYPES = {1001: 30, 1002: 30, 1003: 70, 1004: 70, 1016: 70, 1017: 80, 1019: 37, 1021: 35, 1023: 31, 1024: 80}
_NOAA_SHIP_TYPES |= {1025: 31} | dict.fromkeys(range(1012, 1016), 60)


class ReportBuilder:
    """Converts one log's batches, and counts the rows that it skips or flags."""

    def __init__(self, skipped: Counter[str], warnings: Counter[str]) -> None:
        self._skipped, self._warnings, self._reader = skipped, warnings, ValueReader(warnings)

    def build_reports(self, batch: Batch, times: pa.Array) -> pa.Table:
        """Return the rows of `batch` that are a ship's position or particulars, with the messages table's columns."""
        mmsi = self._reader.read_values(batch, "mmsi")
        message_type, ship_type = self._read_types(batch)
        is_untyped = np.isnan(message_type)
        is_ship = ~_is_other_station(batch, mmsi, is_untyped)
        is_fix, is_static = (is_ship & (is_untyped | np.isin(message_type, t)) for t in (POSITION_TYPES, STATIC_TYPES))
        self._reader.infer_units(batch, is_fix)
        lon, lat = self._reader.read_position(batch)
        has_position = is_fix & ~np.isnan(lat + lon)
        fix = {"lat": lat, "lon": lon} | {
            name: self._reader.read_values(batch, name.split("_")[0], has_position)
            for name in ("sog_kn", "cog_deg", "heading_deg")
        }
        is_long_range = message_type == LONG_RANGE_TYPE
        if is_long_range.any():
            fix["sog_kn"] = np.where(is_long_range & (fix["sog_kn"] == LONG_RANGE_NO_SPEED), np.nan, fix["sog_kn"])
        # In type 24, the size field of a craft that belongs to a parent ship holds that ship's MMSI.
        has_size_field = is_static & ~(_mask_mmsi(mmsi, "auxiliary_craft") & (message_type != 5) & (message_type != 19))
        particulars = {"ship_type": ship_type} | self._read_sizes(batch, has_size_field)
        has_particulars = is_static & ~np.isnan(reduce(np.fmax, particulars.values()))

        has_mmsi = mmsi == np.floor(mmsi)
        self._skipped["no valid MMSI"] += int(((is_fix | is_static) & ~has_mmsi).sum())
        self._skipped["no valid position"] += int((is_fix & has_mmsi & ~has_position).sum()) * batch.has_positions
        keep = has_mmsi & (has_position | has_particulars)
        arrays = {"mmsi": np.where(keep, mmsi, 0).astype(np.int64), "time": times}
        for group, is_valid in ((fix, has_position), (particulars, has_particulars)):
            arrays |= {name: _build_nullable(values, is_valid) for name, values in group.items()}
        arrays["fix_quality"] = self._read_quality(batch, is_long_range, has_position)
        table = pa.table(arrays, _SCHEMA)
        table = table if keep.all() else table.filter(keep)
        self._reader.check_speed_unit(batch, table)
        return table

    def _read_quality(self, batch: Batch, is_long_range: BoolMask, has_position: BoolMask) -> pa.Array:
        """Return the `fix_quality` column."""
        if "fix_second" not in batch.columns and not is_long_range.any():
            return pa.nulls(len(has_position), pa.string())
        second = self._reader.read_values(batch, "fix_second")
        codes = np.where((second > 60) & (second < 64), second - 60, 0)
        indices = np.where(is_long_range, _FIX_QUALITIES.index("coarse"), codes) * has_position
        self._warnings[_INOPERATIVE] += int((indices == _FIX_QUALITIES.index("inoperative")).sum())
        return pa.array(_FIX_QUALITIES).take(indices.astype(np.int8))

    def _read_types(self, batch: Batch) -> tuple[FloatArray, FloatArray]:
        """Return the message types and ship types. A column named just `type` may hold either."""
        keys = ("message_type", "ship_type", "type")
        message_type, ship_type, either = (self._reader.read_values(batch, key) for key in keys)
        if (message_type > _MAX_MESSAGE_TYPE).sum() > len(message_type) / 2:
            name = batch.columns["message_type"][0].name
            raise BadInputError(
                f"column {name!r} holds no AIS message types (1 to {_MAX_MESSAGE_TYPE}); give "
                f"--column 'ship_type={name}', or --column message_type= to ignore it"
            )
        if "type" in batch.columns:
            exceeds_message_types = batch.provider != "gpsd" and (either > _MAX_MESSAGE_TYPE).any()
            if batch.provider == "aishub" or exceeds_message_types:
                ship_type = np.where(ship_type > 0, ship_type, either)
            elif "message_type" not in batch.columns:
                message_type = either
        if batch.provider == "noaa" and (ship_type > _MAX_SHIP_TYPE).any():
            masks = [ship_type == code for code in _NOAA_SHIP_TYPES]
            ship_type = np.select(masks, list(_NOAA_SHIP_TYPES.values()), ship_type)
        is_ship_code = (ship_type > 0) & (ship_type <= _MAX_SHIP_TYPE)
        return np.where(message_type > 0, message_type, np.nan), np.where(is_ship_code, ship_type, np.nan)

    def _read_sizes(self, batch: Batch, has_size_field: BoolMask) -> dict[str, FloatArray]:
        """Return the length, the beam and the antenna's four offsets, in metres."""
        sizes: dict[str, FloatArray] = {}
        for key, offset_keys in (("length", OFFSET_KEYS[:2]), ("beam", OFFSET_KEYS[2:])):
            size = self._reader.read_values(batch, key, has_size_field)
            first, second = (self._reader.read_values(batch, offset_key) for offset_key in offset_keys)
            if offset_keys[0] in batch.columns:
                # A zero first offset means that only the size is known, and two zeros that nothing is.
                is_valid = has_size_field & (first + second > 0) & (first + second <= QUANTITIES[key].maximum)
                size = np.where(is_valid, first + second, np.where(has_size_field | np.isnan(first), size, np.nan))
                first, second = (np.where(is_valid & (first > 0), offset, np.nan) for offset in (first, second))
            sizes |= {f"{key}_m": size, f"{offset_keys[0]}_m": first, f"{offset_keys[1]}_m": second}
        return sizes


def _is_other_station(batch: Batch, mmsi: FloatArray, is_untyped: BoolMask) -> BoolMask:
    """Return a mask of the distress beacons, base stations, aids to navigation and aircraft.

    Ships do transmit misconfigured MMSIs, so a message type prevails over the MMSI, except for a beacon's.
    """
    is_base_station = _mask_mmsi(mmsi, "base_station") & ("station" not in batch.columns)
    has_station_mmsi = _mask_mmsi(mmsi, "aid") | _mask_mmsi(mmsi, "aircraft") | is_base_station
    is_other = _mask_mmsi(mmsi, "beacon") | (is_untyped & has_station_mmsi)
    for key in batch.columns.keys() & {"station", "type", "message_type"} if is_untyped.any() else ():
        is_other |= match_text(batch, key, _NON_SHIP_STATION)
    return np.asarray(is_other)


def _mask_mmsi(mmsi: FloatArray, station: str) -> BoolMask:
    start, end = _MMSI_RANGES[station]
    return (mmsi >= start) & (mmsi < end)


def _build_nullable(values: FloatArray, is_valid: BoolMask) -> pa.Array:
    """Return `values` with null for NaN and outside `is_valid`. Several times as fast as `pa.array` with a mask."""
    bitmap = np.packbits(is_valid & ~np.isnan(values), bitorder="little")
    buffers = [pa.py_buffer(bitmap), pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.float64(), len(values), buffers)
