"""Checks AIS labels against the image: snaps them to detections, scores them, and marks regions to ignore."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.boxes import compute_iou, compute_pairwise_iou
from quaysight.ml.ship3d.detection.proposals import ProposalDetector
from quaysight.ml.ship3d.geometry.assignment import solve_assignment
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera, polar_to_cartesian
from quaysight.ml.ship3d.geometry.projection import project_unclipped_boxes
from quaysight.ml.ship3d.io.box_rows import (
    BOX_COLUMNS,
    build_box3d_columns,
    build_box_columns,
    build_rows,
    parse_boxes3d,
    set_columns,
    stack_columns,
)
from quaysight.ml.ship3d.io.frame_labels import FrameKey, attach_frame, get_frame_key, group_by_frame
from quaysight.ml.ship3d.rows import FrameRow, LabelColumns, LabelRow
from quaysight.ml.ship3d.schemas import TABLES

MIN_CONFIDENT_SCORE = 0.8
"""A label that scores less is doubtful."""

_MAX_OCCLUSION = 0.6  # an undetected ship that is more occluded becomes an ignored region
_SMOOTHING_WINDOW_S = 30  # a ship's offset from its AIS box is about constant for this long
_MIN_MATCH_SCORE = 0.2  # below this, a detection is taken for another object
_MIN_UNOCCLUDED_SIMILARITY = 0.75  # below this, the detection covers only part of the ship
_FULL_SIMILARITY, _FULL_CONFIDENCE = 0.85, 0.75  # correct matches reach these, so they score 1
_MIN_CONSISTENT_IOU, _MIN_NEIGHBOUR_COUNT = 0.8, 3  # for neighbouring frames to overrule a detection
_MIN_OVERLAP_IOU = 0.05  # below this, a label and a detection have no similarity
_CONTAINMENT_WEIGHT = 0.7  # the highest similarity of a label whose size or heading is assumed
_WATERLINE_ERROR, _ASSUMED_WATERLINE_ERROR, _MIN_WATERLINE_ERROR_PX = 0.3, 0.45, 3  # in box heights, plus pixels
_SUPPORTED_WEIGHT, _UNSUPPORTED_WEIGHT = 0.85, 0.5  # scale an undetected ship's score, by its neighbour count
_MIN_DETECTED_WEIGHT = 0.7  # a detected ship's score is scaled by its consistency, but by no less than this
_MAX_REFIT_TRUNCATION = 0.05  # a more truncated box does not show the ship's size


class _Matches(NamedTuple):
    """One ship's matches with detections, in time order."""

    seconds: FloatArray
    offsets: FloatArray
    """(n, 4): the detected box minus the AIS box, in widths and heights of the AIS box."""
    scores: FloatArray


def snap_labels(
    labels: pa.Table,
    detections: Iterable[tuple[FrameRow, tuple[FloatArray, FloatArray]]],
    sizes: dict[str, tuple[int, int]],
    camera: Camera,
    detector: ProposalDetector,
) -> pa.Table:
    """Return the `refined_labels` rows of `labels`, matched with the boxes and scores in `detections`.

    Other frames are corrected from their neighbours. `sizes` maps each source to (width, height).
    """
    frames: dict[FrameKey, list[LabelRow]] = group_by_frame(labels.to_pylist())
    observations: dict[int | None, list[tuple[float, FloatArray, float]]] = defaultdict(list)
    detected_boxes: dict[int, FloatArray] = {}  # by id(label)
    regions: list[LabelRow] = []
    for frame, (boxes, scores) in detections:
        group, is_unmatched = frames[get_frame_key(frame)], np.ones(len(boxes), bool)
        expected = stack_columns(group, BOX_COLUMNS)
        is_assumed = stack_columns(group, ("size_assumed", "heading_assumed")).sum(1) > 0
        similarity = _compute_similarity(expected, is_assumed, boxes)
        for index, box in solve_assignment(similarity * np.sqrt(scores) - _MIN_MATCH_SCORE):
            # A partly occluded ship is longer than its detection, so its width comes from AIS.
            if not is_assumed[index] and similarity[index, box] < _MIN_UNOCCLUDED_SIMILARITY:
                boxes[box, ::2] = expected[index, ::2]
            offset = (boxes[box] - expected[index]) / np.tile((expected[index, 2:] - expected[index, :2]).clip(1), 2)
            score = np.sqrt(min(similarity[index, box] / _FULL_SIMILARITY, 1) * min(scores[box] / _FULL_CONFIDENCE, 1))
            observations[group[index]["mmsi"]].append((_get_seconds(group[index]), offset, float(score)))
            detected_boxes[id(group[index])], is_unmatched[box] = boxes[box], False
        checked = LabelColumns(checked_by=detector.name, complete=detector.is_general)
        for label in group:
            label["checked_by"], label["complete"] = detector.name, detector.is_general
        columns = build_box_columns(boxes[is_unmatched].round(2)) | {"score": scores[is_unmatched].round(3)}
        regions += build_rows(columns, attach_frame(checked | {"kind": "ignored", "corrected": False}, frame))
    matches = {
        mmsi: _Matches(*map(np.array, zip(*sorted(items, key=lambda item: item[0]), strict=True)))
        for mmsi, items in observations.items()
    }
    for (source, _), group in frames.items():
        for label in group:
            _snap_label(label, detected_boxes.get(id(label)), matches.get(label["mmsi"]))
        _refit_assumed_sizes(group, frame_camera := camera.resize_image(*sizes[source]))
        limits = (frame_camera.width, frame_camera.height) * 2
        set_columns(group, build_box_columns(stack_columns(group, BOX_COLUMNS).clip(0, limits)))
    return TABLES["refined_labels"].from_rows([label for group in frames.values() for label in group] + regions)


def _get_seconds(label: LabelRow) -> float:
    assert label["time"], "only timed frames have AIS labels"
    return label["time"].timestamp()


def _compute_similarity(expected: FloatArray, is_assumed: FloatArray, boxes: FloatArray) -> FloatArray:
    """Return the (labels, boxes) similarity in [0, 1], from width and waterline only, since AIS has no height.

    For a label whose size or heading `is_assumed`, any horizontal containment counts.
    """
    a, b = expected[:, None], boxes[None]
    overlap = (np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])).clip(0)
    widths = np.broadcast_arrays(a[..., 2] - a[..., 0], b[..., 2] - b[..., 0])
    containment = _CONTAINMENT_WEIGHT * overlap / np.minimum(*widths).clip(1)
    horizontal = np.where(is_assumed[:, None], containment, overlap / (sum(widths) - overlap).clip(1))
    error_px = np.where(is_assumed[:, None], _ASSUMED_WATERLINE_ERROR, _WATERLINE_ERROR) * (b[..., 3] - b[..., 1])
    vertical = np.exp(-(((a[..., 3] - b[..., 3]) / (error_px + _MIN_WATERLINE_ERROR_PX)) ** 2) / 2)
    return np.asarray(horizontal * vertical * (compute_pairwise_iou(expected, boxes) > _MIN_OVERLAP_IOU))


def _snap_label(label: LabelRow, detected: FloatArray | None, matches: _Matches | None) -> None:
    """Set the box and score of `label` from its `detected` box and the ship's median offset in neighbouring frames."""
    expected, score = stack_columns([label], BOX_COLUMNS)[0], 0.0
    box, occlusion = expected if detected is None else detected, label["hidden"] or 0
    if occlusion > _MAX_OCCLUSION and detected is None:
        label["kind"] = "ignored"
        return
    if matches:
        near = slice(*np.searchsorted(matches.seconds, _get_seconds(label) + _SMOOTHING_WINDOW_S * np.array([-1, 1])))
        if len(offsets := matches.offsets[near]):
            predicted = expected + np.median(offsets, 0) * np.tile(expected[2:] - expected[:2], 2)
            is_supported = len(offsets) >= _MIN_NEIGHBOUR_COUNT
            if detected is None:
                box, weight = predicted, _SUPPORTED_WEIGHT if is_supported else _UNSUPPORTED_WEIGHT
            else:
                consistency = float(compute_iou(predicted, detected))
                box = predicted if is_supported and consistency < _MIN_CONSISTENT_IOU else detected
                weight = max(consistency, _MIN_DETECTED_WEIGHT)
            score = float(np.median(matches.scores[near])) * weight
    score *= 1 - occlusion / 2 - (label["truncated"] or 0) / 3
    label["score"], label["doubtful"] = round(score, 3), score < MIN_CONFIDENT_SCORE
    set_columns([label], build_box_columns(box[None].round(2)))


def _refit_assumed_sizes(labels: list[LabelRow], camera: Camera) -> None:
    """Fit the assumed sizes in `labels` to their 2D boxes. They stay flagged, and keep the AIS range."""
    ships = [row for row in labels if row.get("score") and (row["truncated"] or 0) < _MAX_REFIT_TRUNCATION]
    if not ships:
        return
    boxes3d, boxes = parse_boxes3d(ships), stack_columns(ships, BOX_COLUMNS)
    projected, is_unsized = project_unclipped_boxes(boxes3d, camera), stack_columns(ships, ("size_assumed",))[:, 0] > 0
    wider, taller = ((boxes[:, 2:] - boxes[:, :2]) / (projected[:, 2:] - projected[:, :2]).clip(1)).clip(0.2, 5).T
    bearing_shift = is_unsized * (boxes[:, [0, 2]].mean(1) - projected[:, [0, 2]].mean(1)) / camera.fx
    positions = polar_to_cartesian(boxes3d.ranges_m, boxes3d.bearings + bearing_shift)
    sizes = boxes3d.sizes_m * np.stack([wider**is_unsized, wider**is_unsized, taller], 1)
    set_columns(ships, build_box3d_columns(Boxes3D(positions, boxes3d.headings, sizes), camera))
