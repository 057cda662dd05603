"""The 3D boxes that AIS gives around one camera at the requested times."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from quaysight.ml.common.arrays import BoolMask, FloatArray, IntArray
from quaysight.ml.ship3d.ais.interpolation import Poses, Track, interpolate_poses
from quaysight.ml.ship3d.ais.size_priors import estimate_dimensions
from quaysight.ml.ship3d.ais.tracks import WINDOW_MARGIN_S, get_epoch_seconds, iterate_ships, mask_window
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D, transform_to_world
from quaysight.ml.ship3d.geometry.camera import Camera, wrap_angle
from quaysight.ml.ship3d.geometry.geodesy import get_local_frame

MAX_GAP_S = 60.0


@dataclass(frozen=True)
class Traffic:
    """One entry for each ship at each time."""

    time_indices: IntArray
    """Indices into the requested times."""
    boxes: Boxes3D
    mmsi: IntArray
    size_assumed: BoolMask
    heading_assumed: BoolMask
    fix_age_s: FloatArray

    def __len__(self) -> int:
        return len(self.time_indices)

    def __getitem__(self, index: NDArray[Any]) -> Self:
        return type(self)(**{name: values[index] for name, values in vars(self).items()})


def compute_traffic(
    tracks: pa.Table,
    seconds: FloatArray,
    camera: Camera,
    max_gap_s: float = MAX_GAP_S,
    max_range_m: float = 15_000,
    view_margin_deg: float = 0,
) -> Traffic:
    """Return the ships' boxes at the ascending epoch `seconds`.

    A ship is included while it may be within `view_margin_deg` of the view, and at its closest approach.
    """
    integers, flags = np.zeros(0, int), np.zeros(0, bool)
    empty = (integers, np.zeros((0, 2)), integers, np.zeros((0, 3)), integers, flags, flags, integers)
    tracks = tracks.filter(mask_window(get_epoch_seconds(tracks), seconds, max(max_gap_s, WINDOW_MARGIN_S)))
    ships = _locate_ships(tracks, seconds, camera, max_gap_s, max_range_m, np.radians(view_margin_deg))
    indices, positions, headings, sizes, *attributes = map(np.concatenate, zip(empty, *ships, strict=True))
    return Traffic(indices, Boxes3D(positions, headings, sizes), *attributes)


def shift_to_camera_clock(tracks: pa.Table, correction_s: float | None) -> pa.Table:
    """Return `tracks` with their times on the clock of frames that need `correction_s` added."""
    shifted = pc.subtract(tracks["time"], timedelta(seconds=correction_s or 0))
    return tracks.set_column(tracks.column_names.index("time"), "time", shifted)


def _locate_ships(
    tracks: pa.Table, seconds: FloatArray, camera: Camera, max_gap_s: float, max_range_m: float, view_margin: float
) -> Iterator[tuple[NDArray[Any], ...]]:
    """Yield, for each ship, its time indices, centres, headings and sizes, and then the other fields of Traffic."""
    names = ("lat", "lon", "sog_kn", "cog_deg", "heading_deg")
    lat, lon, sog, cog, heading = (tracks[name].to_numpy() for name in names)
    fix_seconds = get_epoch_seconds(tracks)
    positions = get_local_frame(camera.lat, camera.lon).convert_to_local(lat, lon).clip(-1e8, 1e8)
    for start, end in iterate_ships(tracks["mmsi"].to_numpy()):
        rows = slice(start, end)
        first, last = np.searchsorted(seconds, [fix_seconds[start] - max_gap_s, fix_seconds[end - 1] + max_gap_s])
        track = Track(fix_seconds[rows], positions[rows], sog[rows], np.radians(cog[rows]), np.radians(heading[rows]))
        poses = interpolate_poses(track, seconds[first:last], max_gap_s)
        if not len(poses.indices):
            continue
        [ship] = tracks.slice(start, 1).to_pylist()
        sizes, offset = estimate_dimensions(ship)
        range_m, (left, right) = np.hypot(*poses.positions_m.T), camera.view
        off_axis = np.abs(wrap_angle(np.arctan2(*poses.positions_m.T) - (left + right) / 2))
        angle_outside = (off_axis - (right - left) / 2 - view_margin).clip(0, np.pi / 2)
        keep = (range_m < max_range_m + sizes[0]) & (range_m * np.sin(angle_outside) < 2 * sizes[0])
        keep[range_m.argmin()] = True
        poses, count = Poses(*(values[keep] for values in vars(poses).values())), int(keep.sum())
        lacks_heading = np.isnan(poses.headings)
        # Without a heading, the box is broadside to the camera and centred on the antenna.
        headings = np.where(lacks_heading, np.arctan2(*poses.positions_m.T) + np.pi / 2, poses.headings)
        yield (
            poses.indices + first,
            transform_to_world(np.outer(~lacks_heading, (*offset, 0)), poses.positions_m, headings)[:, :2],
            headings,
            np.tile(sizes, (count, 1)),
            np.full(count, ship["mmsi"]),
            np.full(count, not (ship["length_m"] and ship["beam_m"])),
            lacks_heading,
            poses.ages_s.round(2),
        )
