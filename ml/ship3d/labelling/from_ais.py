"""Labels from AIS: a 3D box at the centre of each AIS ship's hull, in each frame that shows it."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.ship3d.ais.tracks import get_epoch_seconds
from quaysight.ml.ship3d.ais.traffic import compute_traffic
from quaysight.ml.ship3d.geometry.projection import compute_occlusion, project_boxes
from quaysight.ml.ship3d.io.box_rows import build_box3d_columns, build_box_columns
from quaysight.ml.ship3d.io.camera_pose import Mount
from quaysight.ml.ship3d.schemas import TABLES

_MIN_BOX_PX = 6  # the detector cannot resolve a smaller ship
_MAX_TRUNCATION = 0.98  # a ship with more of its box outside the frame is out of view
_LABELS = TABLES["ais_labels"]


@dataclass(frozen=True)
class LabellingResult:
    labels: pa.Table
    error: str | None = None
    """Why `labels` is empty, if it is."""


def label_frames(
    frames: pa.Table, tracks: pa.Table, mount: Mount | None, max_gap_s: float, max_range_m: float
) -> LabellingResult:
    """Return the `ais_labels` rows of `frames`, for the ships of `tracks` within `max_range_m`.

    A ship's position is interpolated across gaps of up to `max_gap_s` between its reports.
    """

    def build_empty_result(problem: str) -> LabellingResult:
        return LabellingResult(_LABELS.from_rows([]), problem)

    timed = frames.filter(frames["time"].is_valid()).sort_by("time")
    if mount is None:
        return build_empty_result("The recording has no camera file; add camera.yaml and ingest it again.")
    if mount.moves:
        return build_empty_result("Labels need a fixed camera, and this one sways or has poses.")
    camera = mount.camera
    if not len(timed):
        return build_empty_result("No frame has a time; put times in the file names, or set start and fps.")
    if not len(tracks):
        return build_empty_result(
            "There is no timed AIS position; put logs in the recording's ais directory, and see ais_rejects."
        )
    seconds = get_epoch_seconds(timed)
    if not len(traffic := compute_traffic(tracks, seconds, camera, max_gap_s, max_range_m)):
        return build_empty_result(
            f"No AIS overlaps the frames in time: the frames run {_format_time_span(seconds)} "
            f"and AIS {_format_time_span(get_epoch_seconds(tracks))}. "
            "Check time_zone and clock_offset_s in the camera file."
        )
    boxes3d = traffic.boxes
    is_in_front = camera.transform_to_camera(boxes3d.bottom_centres)[:, 2] > 0
    in_range = np.flatnonzero(is_in_front & (boxes3d.ranges_m <= max_range_m))
    in_range = in_range[np.lexsort((boxes3d.ranges_m[in_range], traffic.time_indices[in_range]))]
    boxes, truncated = project_boxes(boxes3d[in_range], camera)
    sizes = np.stack([timed[side].to_numpy() for side in ("width", "height")], 1)[traffic.time_indices[in_range]]
    boxes *= np.tile(sizes / (camera.width, camera.height), 2)
    is_visible = (truncated < _MAX_TRUNCATION) & ((boxes[:, 2:] - boxes[:, :2]).max(1) >= _MIN_BOX_PX)
    if not is_visible.any():
        closest = int(boxes3d.ranges_m.argmin())
        left, right, bearing = np.degrees([*camera.view, boxes3d.bearings[closest]]) % 360
        return build_empty_result(
            f"AIS overlaps the frames in time, but no ship is in view: the camera sees from {left:.0f} to {right:.0f} "
            f"degrees, and the nearest ship is {boxes3d.ranges_m[closest]:.0f} m away on {bearing:.0f}. "
            "Check lat, lon, pan_deg and tilt_deg in the camera file."
        )
    traffic, boxes = traffic[in_range[is_visible]], boxes[is_visible]
    boxes3d, frame_indices = traffic.boxes, traffic.time_indices
    columns = {name: getattr(traffic, name) for name in ("mmsi", "size_assumed", "heading_assumed", "fix_age_s")}
    columns |= build_box3d_columns(boxes3d, camera) | build_box_columns(boxes.round(2))
    occlusion = compute_occlusion(frame_indices, boxes, boxes3d.ranges_m)
    columns |= {"truncated": truncated[is_visible].round(3), "hidden": occlusion.round(3)}
    constants = {"kind": "ship", "corrected": False, "height_assumed": True}
    columns |= {name: pa.repeat(value, len(frame_indices)) for name, value in constants.items()}
    for name in ("recording", "source", "input_hash", "frame", "time"):
        columns[name] = timed[name].take(frame_indices)
    return LabellingResult(pa.table(columns, _LABELS.schema))


def _format_time_span(seconds: FloatArray) -> str:
    first, last = (datetime.fromtimestamp(end, UTC) for end in (seconds.min(), seconds.max()))
    return f"from {first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} UTC"
