"""Position reports to tracks: in time order, without duplicates or outliers, and with each ship's particulars."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyproj import Geod

from quaysight.ml.common.arrays import BoolMask, FloatArray, IntArray
from quaysight.ml.ship3d.ais.interpolation import AT_REST_GAP_S, KNOT
from quaysight.ml.ship3d.schemas import PARTICULARS

MAX_SPEED_KN = 70
WINDOW_MARGIN_S = 900.0
"""Fixes further than this from a time do not affect it. It covers the longest interpolation and an outlier's run."""
PARTICULAR_NAMES = [field.name for field in PARTICULARS]

_POSITION_TOLERANCE_M, _DELAY_TOLERANCE_S = 150, 10
_DUPLICATE_INTERVAL_S = 2
"""Several receivers log one report within this time."""
_MAX_OUTLIER_RUN, _MAX_OUTLIER_PASSES = 3, 5
_MIN_MEASURABLE_KN, _MIN_SPEED_PAIRS, _MAX_RATIO_SPREAD = 2, 10, 1.2
_MIN_PAIR_INTERVAL_S = 5
"""Over a shorter interval, times rounded to seconds distort the speed."""
_GEOD = Geod(ellps="WGS84")


def build_tracks(messages: pa.Table) -> pa.Table:
    """Return the usable timed fixes of `messages` in order of MMSI and time, each with its ship's latest particulars.

    MMSI 0, which many ships share, is left out.
    """
    is_operative = pc.not_equal(messages["fix_quality"].fill_null(""), "inoperative")
    mmsi, seconds = messages["mmsi"].to_numpy(), get_epoch_seconds(messages)
    lat, lon = messages["lat"].to_numpy(), messages["lon"].to_numpy()
    is_coarse = pc.equal(messages["fix_quality"].fill_null(""), "coarse").to_numpy()
    indices = np.flatnonzero((mmsi != 0) & ~np.isnan(seconds + lat) & is_operative.to_numpy())
    indices = indices[np.lexsort((seconds[indices], mmsi[indices]))]
    selected = [indices[:0]]
    for start, end in iterate_ships(mmsi[indices]):
        ship = indices[start:end]
        if is_coarse[ship].any():
            ship = ship[~(is_coarse[ship] & mask_window(seconds[ship], seconds[ship[~is_coarse[ship]]], AT_REST_GAP_S))]
        selected.append(ship[_select_consistent_fixes(seconds[ship], lat[ship], lon[ship])])
    tracks, particulars = messages.take(np.concatenate(selected)), get_latest_particulars(messages)
    rows = pc.index_in(tracks["mmsi"], particulars["mmsi"].combine_chunks())
    for name in PARTICULAR_NAMES:
        tracks = tracks.set_column(tracks.column_names.index(name), name, particulars[name].take(rows))
    return tracks


def get_latest_particulars(messages: pa.Table) -> pa.Table:
    """Return `mmsi`, `time` and the last non-null value of each particular, for each ship that has any."""
    names = ["time", *PARTICULAR_NAMES]
    has_any = pc.coalesce(*(messages[name] for name in PARTICULAR_NAMES)).is_valid()
    rows = messages.select(["mmsi", *names]).filter(has_any).sort_by("time")
    latest = rows.group_by("mmsi", use_threads=False).aggregate([(name, "last") for name in names])
    return latest.rename_columns({f"{name}_last": name for name in names})


def measure_speed_ratio(messages: pa.Table) -> float:
    """Return the median ratio of reported speed to that between consecutive fixes, or 1 if no ratio is consistent."""
    if len(messages) - len(messages["mmsi"].unique()) < _MIN_SPEED_PAIRS:
        return 1.0
    fixes = messages.select(["mmsi", "time", "lat", "lon", "sog_kn"]).drop_null()
    fixes = fixes.sort_by([("mmsi", "ascending"), ("time", "ascending")])
    mmsi, lat, lon, sog = (fixes[name].to_numpy() for name in ("mmsi", "lat", "lon", "sog_kn"))
    durations, distances = np.diff(get_epoch_seconds(fixes)), _measure_steps(lat, lon)
    is_usable = (
        (np.diff(mmsi) == 0) & (durations >= _MIN_PAIR_INTERVAL_S) & (durations <= AT_REST_GAP_S) & (sog[1:] > 0)
    )
    is_usable &= distances > _MIN_MEASURABLE_KN * KNOT * durations
    if is_usable.sum() < _MIN_SPEED_PAIRS:
        return 1.0
    low, median, high = np.quantile((sog[1:] * KNOT * durations)[is_usable] / distances[is_usable], (0.25, 0.5, 0.75))
    return float(median) if high < _MAX_RATIO_SPREAD * low else 1.0


def mask_window(seconds: FloatArray, centres: FloatArray, margin_s: float = WINDOW_MARGIN_S) -> BoolMask:
    """Return a mask of the `seconds` that lie within `margin_s` of any of the ascending `centres`."""
    first_indices = np.searchsorted(centres, seconds - margin_s)
    return np.asarray(first_indices < np.searchsorted(centres, seconds + margin_s, "right"))


def iterate_ships(mmsi: IntArray) -> Iterator[tuple[int, int]]:
    """Yield the start and end index of each ship's run in the sorted `mmsi`."""
    return pairwise(np.flatnonzero(np.diff(mmsi, prepend=-1, append=-1)).tolist())


def get_epoch_seconds(table: pa.Table) -> FloatArray:
    """Return the `time` column in seconds since 1970, with NaN for null."""
    return np.asarray(table["time"].cast(pa.int64()).to_numpy() / 1e6)


def _measure_steps(lat: FloatArray, lon: FloatArray) -> FloatArray:
    """Return the distances in metres between consecutive positions."""
    return np.asarray(_GEOD.inv(*(values.tolist() for values in (lon[:-1], lat[:-1], lon[1:], lat[1:])))[2])


def _select_consistent_fixes(seconds: FloatArray, lat: FloatArray, lon: FloatArray) -> IntArray:
    """Return the indices of one ship's fixes that are neither duplicates nor outliers."""
    is_duplicate = (np.diff(seconds) < _DUPLICATE_INTERVAL_S) & (np.diff(lat) == 0) & (np.diff(lon) == 0)
    indices = np.flatnonzero(np.append(True, ~is_duplicate))
    for _ in range(_MAX_OUTLIER_PASSES):
        distances, durations = _measure_steps(lat[indices], lon[indices]), np.diff(seconds[indices])
        max_distances = _POSITION_TOLERANCE_M + MAX_SPEED_KN * KNOT * (durations + _DELAY_TOLERANCE_S)
        # Impossible jumps divide the fixes into runs. A short run beside a longer one is the outlier.
        runs = np.append(0, np.cumsum(distances > max_distances))
        sizes = np.bincount(runs)
        neighbour_sizes = np.maximum(np.append(0, sizes[:-1]), np.append(sizes[1:], 0))
        is_outlier = (sizes <= _MAX_OUTLIER_RUN) & (sizes < neighbour_sizes)
        if not is_outlier.any():
            break
        indices = indices[~(is_outlier & (sizes == sizes[is_outlier].min()))[runs]]
    return np.asarray(indices[np.append(True, np.diff(seconds[indices]) > 0)])
