"""Labels as the review page edits them."""

from typing import Literal, cast

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.storage.reviews import Reviews, make_review_key
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera, polar_to_cartesian
from quaysight.ml.ship3d.geometry.projection import compute_occlusion, project_boxes
from quaysight.ml.ship3d.io.box_rows import (
    SIZE_COLUMNS,
    build_box3d_columns,
    build_box_columns,
    parse_boxes3d,
    set_columns,
    stack_columns,
)
from quaysight.ml.ship3d.io.frame_labels import LABEL_ORDER, attach_frame, get_frame_key
from quaysight.ml.ship3d.rows import FrameRow, LabelColumns, LabelRow
from quaysight.ml.ship3d.schemas import TABLES

BOX3D_COLUMNS = ("range_m", "bearing_deg", "heading_deg", *SIZE_COLUMNS)
_MAX_DRAGGED_RANGE_M = 50_000
_EDIT_TOLERANCE = 0.02  # in metres or degrees; the page's rounding changes a value by less


class Label(BaseModel):
    """A label as the page sends it."""

    model_config = ConfigDict(allow_inf_nan=False)

    kind: Literal["ship", "ignored"] = "ship"
    mmsi: int | None = Field(default=None, ge=0, lt=2**31)
    x1: float = 0
    y1: float = 0
    x2: float = 0
    y2: float = 0
    range_m: float | None = Field(default=None, gt=0, le=100_000)
    bearing_deg: float | None = None
    heading_deg: float | None = None
    length_m: float | None = Field(default=None, gt=0, le=6000)
    beam_m: float | None = Field(default=None, gt=0, le=6000)
    height_m: float | None = Field(default=None, gt=0, le=6000)
    size_assumed: bool | None = None
    height_assumed: bool | None = None
    heading_assumed: bool | None = None
    truncated: float | None = None
    hidden: float | None = None
    lat: float | None = None
    lon: float | None = None
    score: float | None = None
    doubtful: bool | None = None
    edited: bool = False
    """True if a person edited it in this frame. Its 2D box is then projected from its 3D box."""
    origin: int | None = None
    """Its index in the list that was sent to the page."""
    foot: tuple[float, float] | None = None
    """The pixel to which its bottom centre was dragged."""


class ReviewedLabel(LabelColumns, total=False):
    """A Label as JSON, in a stored review or a response."""

    edited: bool
    origin: int | None
    foot: tuple[float, float] | None
    carried: bool
    """True if an edit in another frame was propagated to it."""
    drawn: dict[str, object]
    """Its drawing geometry, in responses only."""


def derive_label_rows(labels: list[Label], camera: Camera) -> list[ReviewedLabel]:
    """Return `labels` as rows, with the columns that derive from their 3D boxes recomputed."""
    rows = [cast(ReviewedLabel, label.model_dump()) for label in labels]
    ships = [row for row in rows if row["kind"] == "ship"]
    for ship in ships:
        if bottom_pixel := ship.pop("foot"):
            bearing, slope = camera.unproject_pixels(np.array(bottom_pixel))
            ship["range_m"] = float(camera.compute_range(slope).clip(1, _MAX_DRAGGED_RANGE_M))
            ship["bearing_deg"] = float(np.degrees(bearing))
    if np.isnan(stack_columns(ships, BOX3D_COLUMNS)).any():
        raise QuaysightError("a ship needs range_m, bearing_deg, heading_deg, length_m, beam_m and height_m")
    boxes, truncated = project_boxes(boxes3d := parse_boxes3d(ships), camera)
    occlusion = compute_occlusion(np.zeros(len(ships), int), boxes, boxes3d.ranges_m)
    set_columns(ships, build_box3d_columns(boxes3d, camera) | {"truncated": truncated.round(3), "hidden": occlusion})
    edited = [index for index, ship in enumerate(ships) if ship["edited"]]
    set_columns([ships[index] for index in edited], build_box_columns(boxes[edited].round(2)))
    return rows


def clear_assumed_flags(new: ReviewedLabel, old: ReviewedLabel | None) -> ReviewedLabel:
    """Return `new` with the `*_assumed` flags cleared for the values that differ from `old`."""
    if new["kind"] != "ship":
        return new
    if not (old and old["range_m"]):
        return new | {"size_assumed": False, "height_assumed": False, "heading_assumed": False, "doubtful": False}
    is_unchanged = np.ptp(stack_columns([new, old], (*SIZE_COLUMNS, "heading_deg")), 0) < _EDIT_TOLERANCE
    return new | {
        "size_assumed": bool(old["size_assumed"] and is_unchanged[:2].all()),
        "height_assumed": bool(old["height_assumed"] and is_unchanged[2]),
        "heading_assumed": bool(old["heading_assumed"] and is_unchanged[3]),
        "doubtful": False,
    }


def propagate_edit(label: ReviewedLabel, old: ReviewedLabel, new: ReviewedLabel, camera: Camera) -> ReviewedLabel:
    """Return `label`, the same ship in another frame, with the edit from `old` to `new`, relative to its heading."""
    current, before, after = (parse_boxes3d([row]) for row in (label, old, new))
    step = (after.positions_m - before.positions_m)[0]
    offset = polar_to_cartesian(np.hypot(*step), np.arctan2(*step) + current.headings - before.headings)
    moved = Boxes3D(current.positions_m + offset, current.headings + after.headings - before.headings, after.sizes_m)
    box, truncated = project_boxes(moved, camera)
    row = label | {"edited": True, "carried": True}
    for flag in ("size_assumed", "height_assumed", "heading_assumed", "doubtful"):
        row[flag] = new[flag]
    set_columns([row], build_box3d_columns(moved, camera) | build_box_columns(box.round(2)) | {"truncated": truncated})
    return row


def apply_reviews(labels: pa.Table, frames: list[FrameRow], reviews: Reviews) -> pa.Table:
    """Return `labels` with each reviewed frame's labels replaced by those of its current revision."""
    rows: list[LabelRow] = []
    for frame in frames:
        if revision := reviews.get_active_revision(make_review_key(frame["input_hash"], frame["frame"])):
            is_complete = revision.state["looked"]
            signature = {"reviewed_by": revision.reviewer, "reviewed_at": revision.saved_at, "complete": is_complete}
            for label in revision.state["labels"] or [{"kind": "none"}]:
                is_corrected = is_complete or bool(label.get("carried"))
                rows.append(attach_frame(label | signature | {"corrected": is_corrected}, frame))
    if not (reviewed_keys := set(map(get_frame_key, rows))):
        return labels
    keys = zip(labels["source"].to_pylist(), labels["frame"].to_pylist(), strict=True)
    unreviewed = labels.filter(pa.array([key not in reviewed_keys for key in keys], pa.bool_()))
    return pa.concat_tables([unreviewed, TABLES["refined_labels"].from_rows(rows)]).sort_by(LABEL_ORDER)
