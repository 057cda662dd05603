"""The ship task's table rows as Python types. schemas.py describes each column. An absent key is stored as null."""

from datetime import datetime
from typing import Literal, NotRequired, TypedDict


class FrameColumns(TypedDict):
    """The columns that identify a frame."""

    source: str
    input_hash: str
    frame: int
    time: datetime | None
    time_source: NotRequired[str | None]


class FrameRow(FrameColumns):
    """A row of camera_frames."""

    recording: str
    width: int
    height: int
    name: str


class RejectRow(TypedDict):
    """A row of frame_rejects or correction_rejects. `lost_frames` selects a check, and is not stored."""

    recording: str
    source: str
    input_hash: str | None
    reason: str
    lost_frames: NotRequired[bool]


class ShipColumns(TypedDict, total=False):
    """The columns that labels and detections have in common: identity, score, 2D box and 3D box."""

    mmsi: int | None
    score: float | None
    x1: float | None
    y1: float | None
    x2: float | None
    y2: float | None
    range_m: float | None
    bearing_deg: float | None
    heading_deg: float | None
    length_m: float | None
    beam_m: float | None
    height_m: float | None
    lat: float | None
    lon: float | None


class LabelColumns(ShipColumns, total=False):
    """A label without its frame, as in the `labels` column of ship_dataset."""

    kind: Literal["ship", "ignored", "none"]
    corrected: bool
    truncated: float | None
    hidden: float | None
    size_assumed: bool | None
    height_assumed: bool | None
    heading_assumed: bool | None
    fix_age_s: float | None
    doubtful: bool | None
    checked_by: str | None
    complete: bool | None
    reviewed_by: str | None
    reviewed_at: datetime | None


class LabelRow(FrameColumns, LabelColumns):
    """A row of ais_labels, refined_labels or pixel_distance_labels."""

    recording: str
    dx_px: NotRequired[float | None]
    dy_px: NotRequired[float | None]


class DetectionRow(FrameColumns, ShipColumns, total=False):
    """A row of ship_detections, or of the output of `detect`."""

    model_version: str
    range_uncertainty_m: float | None
    track_id: int
    """Absent, or null once stored, for a photo without a time."""
    no_ais: bool | None


class CameraColumns(TypedDict):
    """The fields of a Camera, as in the `camera` column of ship_dataset."""

    lat: float
    lon: float
    height_m: float
    pan_deg: float
    tilt_deg: float
    roll_deg: float
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: list[float]


class CalibrationRow(CameraColumns, total=False):
    """A row of camera_calibration. The columns from `found_by` on are absent if the camera was not fitted."""

    recording: str
    source: str
    input_hash: str
    calibration_version: str
    sways: bool
    weather: str | None
    found_by: str | None
    clock_correction_s: float | None
    uncertainty_pan_deg: float | None
    uncertainty_tilt_deg: float | None
    uncertainty_roll_deg: float | None
    uncertainty_clock_s: float | None
    uncertainty_focal: float | None
    uncertainty_height: float | None
    corrected: str | None
    ships: int | None
    boxes: int | None
    used_horizon: bool | None
    moved_at: datetime | None
    note: str | None
