"""One ship's position and heading at times between its reports."""

from dataclasses import dataclass

import numpy as np

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.ship3d.geometry.camera import polar_to_cartesian, wrap_angle

KNOT = 1852 / 3600
"""In metres per second."""
AT_REST_GAP_S = 400.0
"""A ship at anchor reports every three minutes, and one report may be lost."""

_AT_REST_RADIUS_M = 40.0
_MIN_UNDER_WAY_KN = 1.0
_MAX_ZERO_HEADING_DRIFT = np.radians(20)
"""Some transponders send 0 for no heading. It is accepted only if the course is this close to north."""


@dataclass(frozen=True)
class Track:
    """One ship's fixes in time order. Angles are radians clockwise from north, and an unreported value is NaN."""

    seconds: FloatArray
    positions_m: FloatArray
    """(n, 2): east and north of the camera."""
    sog_kn: FloatArray
    courses: FloatArray
    headings: FloatArray


@dataclass(frozen=True)
class Poses:
    """A ship's poses at those of the requested times that its track covers."""

    indices: IntArray
    """Indices into the requested times."""
    positions_m: FloatArray
    """(n, 2): the antenna, east and north of the camera."""
    headings: FloatArray
    """In radians, and NaN where unknown."""
    ages_s: FloatArray
    """The time to the nearest fix."""


def interpolate_poses(track: Track, seconds: FloatArray, max_gap_s: float) -> Poses:
    """Return poses interpolated between fixes up to `max_gap_s` apart, and dead-reckoned for half of that otherwise."""
    insertion = np.searchsorted(track.seconds, seconds)
    before, after = (insertion - 1).clip(0), insertion.clip(max=len(track.seconds) - 1)
    gap, step = track.seconds[after] - track.seconds[before], track.positions_m[after] - track.positions_m[before]
    fraction = np.divide(seconds - track.seconds[before], gap, out=np.zeros(len(gap)), where=gap > 0)
    nearest = np.where(fraction > 0.5, after, before)
    age = seconds - track.seconds[nearest]
    is_slow = ~(track.sog_kn >= _MIN_UNDER_WAY_KN)
    is_at_rest = is_slow[before] & is_slow[after] & (np.hypot(*step.T) < _AT_REST_RADIUS_M)
    is_interpolated = (gap > 0) & ((gap <= max_gap_s) | (is_at_rest & (gap <= AT_REST_GAP_S)))

    velocities = polar_to_cartesian(track.sog_kn * KNOT, track.courses)
    velocities[track.sog_kn < _MIN_UNDER_WAY_KN / 2] = 0
    velocity = np.where(np.abs(age)[:, None] < 1, np.nan_to_num(velocities[nearest]), velocities[nearest])
    positions = np.where(
        is_interpolated[:, None],
        track.positions_m[before] + fraction[:, None] * step,
        track.positions_m[nearest] + velocity * age[:, None],
    )

    fix_headings = _estimate_headings(track)
    first, second = fix_headings[before], fix_headings[after]
    blended = first + fraction * wrap_angle(second - first)
    blended = np.where(np.isnan(blended), np.fmax(first, second), blended)
    headings = np.where(is_interpolated, blended, fix_headings[nearest])
    has_moved = ~is_at_rest & (np.hypot(*step.T) > _MIN_UNDER_WAY_KN * KNOT * gap)
    uses_step = is_interpolated & np.isnan(headings) & has_moved
    headings[uses_step] = np.arctan2(*step[uses_step].T)
    indices = np.flatnonzero((is_interpolated | (np.abs(age) <= max_gap_s / 2)) & np.isfinite(positions).all(1))
    return Poses(indices, positions[indices], headings[indices], np.abs(age[indices]))


def _estimate_headings(track: Track) -> FloatArray:
    """Return each fix's heading. The course substitutes for a missing one only under way."""
    is_false_zero = (track.headings == 0) & ~(np.abs(wrap_angle(track.courses)) < _MAX_ZERO_HEADING_DRIFT)
    courses = np.where(track.sog_kn >= _MIN_UNDER_WAY_KN, track.courses, np.nan)
    return np.where(np.isnan(track.headings) | is_false_zero, courses, track.headings)
