"""Smooths tracked detections into positions, speeds and courses."""

import json
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.io.files import write_bytes
from quaysight.ml.ship3d.ais.interpolation import KNOT
from quaysight.ml.ship3d.ais.tracks import get_epoch_seconds
from quaysight.ml.ship3d.geometry.geodesy import get_local_frame
from quaysight.ml.ship3d.schemas import TRACKS

_HALF_WINDOW_S = 30.0
_MIN_SPAN_S = 5.0  # Speed is null for a shorter window.
_MIN_SPEED_KN = 0.5  # Course is null at a lower speed.


def smooth_tracks(detections: pa.Table) -> pa.Table:
    """Return the tracks table: one row for each detection that has a track ID, a time and a position."""
    for name in ("track_id", "time", "lat"):
        detections = detections.filter(detections[name].is_valid())
    if not len(rows := detections.sort_by([("track_id", "ascending"), ("time", "ascending")])):
        return TRACKS.from_rows([])
    lat, lon, errors_m, track_ids = (rows[n].to_numpy() for n in ("lat", "lon", "range_uncertainty_m", "track_id"))
    site, seconds = get_local_frame(float(lat[0]), float(lon[0])), get_epoch_seconds(rows)
    positions, velocities = site.convert_to_local(lat, lon), np.zeros((len(rows), 2))
    for start, end in pairwise(np.flatnonzero(np.diff(track_ids, prepend=-1, append=-1))):
        group = slice(start, end)
        elapsed_s, weights = seconds[group] - seconds[start], errors_m[group].clip(1) ** -2
        positions[group], velocities[group] = _fit_local_lines(elapsed_s, positions[group], weights)
    lat, lon = site.convert_to_lat_lon(positions)
    speed = np.hypot(*velocities.T) / KNOT
    course = np.where(speed > _MIN_SPEED_KN, np.degrees(np.arctan2(*velocities.T)) % 360, np.nan)
    smoothed_columns = {"lat": lat.round(7), "lon": lon.round(7), "sog_kn": speed.round(2), "cog_deg": course.round(1)}
    columns = [
        pa.array(smoothed_columns[name], from_pandas=True) if name in smoothed_columns else rows[name]
        for name in TRACKS.schema.names
    ]
    return pa.table(columns, schema=TRACKS.schema)


def write_geojson(tracks: pa.Table, path: Path) -> None:
    """Write the rows of `tracks`, sorted by track ID, as one feature for each track."""
    features = list(_build_features(tracks))
    write_bytes(path, json.dumps({"type": "FeatureCollection", "features": features}).encode())


def _build_features(tracks: pa.Table) -> Iterator[dict[str, object]]:
    """Yield one GeoJSON feature for each track."""
    for track_id, group in groupby(tracks.to_pylist(), lambda row: row["track_id"]):
        rows = list(group)
        points = [[row["lon"], row["lat"]] for row in rows]
        mmsi = next((row["mmsi"] for row in rows if row["mmsi"]), None)
        geometry = {"type": "LineString" if points[1:] else "Point", "coordinates": points if points[1:] else points[0]}
        properties = {"track_id": track_id, "mmsi": mmsi, "no_ais": False if mmsi else rows[0]["no_ais"]}
        series = {"times": [row["time"].isoformat() for row in rows]}
        series |= {name: [row[name] for row in rows] for name in ("sog_kn", "cog_deg")}
        yield {"type": "Feature", "geometry": geometry, "properties": properties | series}


def _fit_local_lines(seconds: FloatArray, positions: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return (n, 2) positions in m and velocities in m/s, by windowed linear regression with outliers reweighted."""
    low = np.searchsorted(seconds, seconds - _HALF_WINDOW_S)
    high = np.searchsorted(seconds, seconds + _HALF_WINDOW_S, "right")
    times = seconds[:, None]
    origin = positions[0]
    robust_weights = (weights / np.median(weights)).clip(0.05, 3)[:, None]

    def compute_window_mean(values: FloatArray) -> FloatArray:
        sums, totals = (np.pad(np.cumsum(a, 0), ((1, 0), (0, 0))) for a in (values * robust_weights, robust_weights))
        return np.asarray((sums[high] - sums[low]) / (totals[high] - totals[low]))

    for _ in range(2):
        mean_time, mean_position = compute_window_mean(times), compute_window_mean(positions - origin)
        covariance = compute_window_mean(times * (positions - origin)) - mean_time * mean_position
        velocity = covariance / (compute_window_mean(times**2) - mean_time**2 + 1e-3)
        fitted = origin + mean_position + velocity * (times - mean_time)
        residuals = np.hypot(*(positions - fitted).T)[:, None]
        robust_weights = robust_weights / (1 + (residuals / (2 * np.median(residuals) + 0.1)) ** 2)
    return fitted, np.where((seconds[high - 1] - seconds[low] >= _MIN_SPAN_S)[:, None], velocity, np.nan)
