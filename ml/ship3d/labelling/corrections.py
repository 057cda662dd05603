"""Applies corrections: each edited KITTI file replaces the generated labels of its frame."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quaysight.ml.common.boxes import compute_iou, compute_pairwise_iou
from quaysight.ml.common.errors import BadInputError, QuaysightError
from quaysight.ml.common.io.files import hash_file
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.ship3d.geometry.camera import Camera, wrap_angle
from quaysight.ml.ship3d.geometry.projection import compute_occlusion, project_boxes
from quaysight.ml.ship3d.io import kitti
from quaysight.ml.ship3d.io.box_rows import build_box3d_columns, build_box_columns, build_rows
from quaysight.ml.ship3d.io.frame_labels import (
    LABEL_ORDER,
    attach_frame,
    build_ground_truth,
    get_frame_key,
    group_by_frame,
)
from quaysight.ml.ship3d.io.recording import CORRECTIONS, list_files_under
from quaysight.ml.ship3d.rows import FrameRow, LabelColumns, LabelRow, RejectRow
from quaysight.ml.ship3d.schemas import TABLES

_SHIP_CLASSES = ("ship", "boat", "vessel")
_LABELS = TABLES["refined_labels"]
_NO_MATCHING_FRAME = "it is not the .txt file of one frame of a calibrated camera; name it as the export does"
_MAX_SIZE_M, _MAX_COORDINATE_M = 1000, 100_000
_ROUNDING_TOLERANCE, _HEADING_TOLERANCE_RAD = 0.02, 0.01
"""KITTI files hold two decimals, so a value within these was not edited."""
_MIN_EDITED_BOX_IOU = 0.2
"""An edited 2D box with less overlap with its projected 3D box is replaced by the projection."""
_MIN_MATCH_IOU = 0.1
"""A corrected ship inherits the MMSI of a generated label that it overlaps by more."""


def apply_corrections(
    recording: InboxPartition, generated: pa.Table, frames: list[FrameRow], camera: Camera | None
) -> tuple[pa.Table, list[RejectRow]]:
    """Return the `generated` labels with the corrections applied, and a row for each unusable correction file."""
    frames_by_name: dict[str, list[FrameRow]] = defaultdict(list)
    for frame in frames:
        for name in {frame["name"].casefold(), Path(frame["source"]).stem.casefold()}:
            frames_by_name[name].append(frame)
    files = list_files_under(recording, CORRECTIONS)
    corrected_keys = [
        _format_frame_key(frame) for file in files.values() for frame in frames_by_name[file.stem.casefold()][:2]
    ]
    keys = pc.binary_join_element_wise(generated["source"], generated["frame"].cast(pa.string()), "#")
    replaced: list[LabelRow] = generated.filter(pc.is_in(keys, pa.array(corrected_keys, pa.string()))).to_pylist()
    generated_by_frame = group_by_frame(replaced)
    rows: list[LabelRow] = []
    rejects: list[RejectRow] = []
    sources_by_key: dict[str, str] = {}
    for source, file in files.items():
        try:
            matches = frames_by_name[file.stem.casefold()]
            if file.suffix.lower() != ".txt" or len(matches) != 1 or camera is None:
                raise BadInputError(_NO_MATCHING_FRAME)
            [frame] = matches
            if (first_source := sources_by_key.setdefault(_format_frame_key(frame), source)) != source:
                raise BadInputError(f"{first_source} corrects the same frame; keep one of them")
            objects, frame_camera = kitti.read_objects([file]), camera.resize_image(frame["width"], frame["height"])
            labels = _build_labels(objects, generated_by_frame.get(get_frame_key(frame), []), frame_camera)
            rows += [attach_frame(label | {"corrected": True, "complete": True}, frame) for label in labels]
        except QuaysightError as error:
            reason, input_hash = str(error).removeprefix(f"{file}: "), hash_file(file) if file.is_file() else None
            rejects.append({"recording": recording.name, "source": source, "input_hash": input_hash, "reason": reason})
    uncorrected = generated.filter(pc.invert(pc.is_in(keys, pa.array(list(sources_by_key), pa.string()))))
    return pa.concat_tables([uncorrected, _LABELS.from_rows(rows)]).sort_by(LABEL_ORDER), rejects


def _format_frame_key(frame: FrameRow) -> str:
    return f"{frame['source']}#{frame['frame']}"


def _build_labels(objects: kitti.KittiObjects, generated: list[LabelRow], camera: Camera) -> list[LabelColumns]:
    """Return one frame's labels for a correction file's `objects`, with identities from `generated`."""
    if unknown := set(objects.classes.tolist()) - {*_SHIP_CLASSES, kitti.IGNORED}:
        raise BadInputError(f"there is no class {min(unknown)[:40]!r}; write Ship, or DontCare for a region to ignore")
    ships, regions = objects[objects.classes != kitti.IGNORED], objects[objects.classes == kitti.IGNORED]
    has_valid_sizes = ((ships.sizes_m > 0) & (ships.sizes_m <= _MAX_SIZE_M)).all()
    if not has_valid_sizes or (np.abs(ships.locations_m) > _MAX_COORDINATE_M).any():
        raise BadInputError("a ship's size or position is not possible; give them in metres, or write DontCare")
    generated = [row for row in generated if row["kind"] == "ship"]
    boxes3d, original = kitti.convert_to_boxes3d(ships, camera), build_ground_truth(generated, camera)
    projected, truncated = project_boxes(boxes3d, camera)
    if (truncated >= 1).any():
        raise BadInputError("a ship's 3D box lies outside the image; move it, or write DontCare")
    # A 2D box that was edited stays. An unedited one follows its 3D box.
    is_unedited = (np.abs(ships.boxes[:, None] - original.boxes).max(2, initial=0) < _ROUNDING_TOLERANCE).any(1)
    is_edited = ~is_unedited & (compute_iou(ships.boxes, projected) > _MIN_EDITED_BOX_IOU)
    boxes = np.where(is_edited[:, None], ships.boxes.clip(0, (camera.width, camera.height) * 2), projected)
    occlusion = compute_occlusion(np.zeros(len(boxes3d), int), boxes, boxes3d.ranges_m)
    columns = build_box3d_columns(boxes3d, camera) | build_box_columns(boxes.round(2))
    columns |= {"truncated": truncated.round(3), "hidden": occlusion.round(3)}
    template = LabelColumns(kind="ship", size_assumed=False, height_assumed=False, heading_assumed=False)
    rows = build_rows(columns, template)

    overlaps = np.maximum(*(compute_pairwise_iou(candidates, original.boxes) for candidates in (ships.boxes, boxes)))
    while overlaps.max(initial=0) > _MIN_MATCH_IOU:
        new, old = divmod(int(overlaps.argmax()), len(generated))
        overlaps[new], overlaps[:, old] = 0, 0
        is_same_size = np.abs(boxes3d.sizes_m[new] - original.boxes3d.sizes_m[old]) < _ROUNDING_TOLERANCE
        heading_change = abs(wrap_angle(boxes3d.headings[new] - original.boxes3d.headings[old]))
        rows[new] |= {
            "mmsi": generated[old]["mmsi"],
            "fix_age_s": generated[old]["fix_age_s"],
            "size_assumed": bool(is_same_size[:2].all() and generated[old]["size_assumed"]),
            "height_assumed": bool(is_same_size[2] and generated[old]["height_assumed"]),
            "heading_assumed": bool(heading_change < _HEADING_TOLERANCE_RAD and generated[old]["heading_assumed"]),
        }
    rows += build_rows(build_box_columns(regions.boxes), LabelColumns(kind="ignored"))
    return rows or [{"kind": "none"}]
