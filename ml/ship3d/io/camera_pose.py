"""The camera's pose in each frame: on a steady mast, a swaying one, or a vessel."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.errors import BadInputError, QuaysightError
from quaysight.ml.common.io.files import escape_path
from quaysight.ml.common.io.text import find_table, parse_delimited_rows, read_text
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.geometry.horizon import find_horizon, level_camera
from quaysight.ml.ship3d.io.clock import TIME_COLUMNS, Clock

_MAX_POSE_AGE_S = 30
_WRONG_SHAPE = "its shape is not the camera file's, so its ships get pixel boxes only; give a file for this view"
_POSE_COLUMNS = {"lat": "lat latitude", "lon": "lon lng long longitude", "heading": "heading hdg trueheading"}
_POSE_BOUNDS = {"lat": (-84, 84), "lon": (-360, 360), "heading": (0, 360)}


@dataclass(frozen=True)
class Mount:
    """A camera with its motion, which together give the pose of each frame."""

    camera: Camera
    sways: bool = False
    poses: FloatArray | None = None
    """A vessel's (n, 4) poses, as `read_poses` returns them. The camera's pan then counts from the bow."""

    @property
    def moves(self) -> bool:
        return self.sways or self.poses is not None

    def get_frame_camera(self, rgb: ImageArray, time: datetime | None) -> tuple[Camera | None, str | None]:
        """Return the frame's camera, at the size of `rgb`, and None; or else None and the reason."""
        if not self.camera.matches_shape(rgb.shape[1], len(rgb)):
            return None, _WRONG_SHAPE
        camera = self.camera.resize_image(rgb.shape[1], len(rgb))
        if self.poses is not None:
            seconds = self.poses[:, 0]
            if time is None or np.abs(seconds - time.timestamp()).min() > _MAX_POSE_AGE_S:
                return None, "some frames have no pose near their time, so their ships get pixel boxes only"
            lat, lon, heading = (float(np.interp(time.timestamp(), seconds, column)) for column in self.poses.T[1:])
            camera = replace(camera, lat=lat, lon=(lon + 180) % 360 - 180, pan_deg=(camera.pan_deg + heading) % 360)
        if self.sways:
            if (ends := find_horizon(rgb)) is None:
                return None, "some frames show no horizon to level them by, so their ships get pixel boxes only"
            camera = level_camera(camera, ends)
        return camera, None


def read_poses(path: Path, clock: Clock) -> FloatArray:
    """Return (n, 4) rows in time order: epoch seconds, and lat, lon and heading in unwrapped degrees."""
    try:
        table = find_table(parse_delimited_rows(read_text(path)), TIME_COLUMNS | _POSE_COLUMNS, _POSE_COLUMNS)
        if table is None or not any(row.has_digits for row in table.rows):
            raise BadInputError("it needs a header with time, lat, lon and heading_deg, and rows under it")
        rows = []
        for row, seconds in clock.parse_rows(table):
            rows.append([seconds])
            for key, (low, high) in _POSE_BOUNDS.items():
                rows[-1].append(value := table.get_quantity(row, key, "deg", (low, high)))
                if not low <= value <= high:
                    raise BadInputError(f"line {row.line}: {key} must be from {low} to {high}, got {value:g}")
    except BadInputError as error:
        raise QuaysightError(f"{escape_path(path)}: {error}") from error
    poses = np.array(sorted(rows))
    poses[:, 2:] = np.unwrap(poses[:, 2:], axis=0, period=360)
    return poses
