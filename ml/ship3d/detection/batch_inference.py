"""Turns frames into rows of detections, for the command, the Python call and the asset."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io import images
from quaysight.ml.common.io.drawing import get_overlay_path
from quaysight.ml.common.parallel import map_ordered
from quaysight.ml.ship3d.ais.track_store import TrackStore
from quaysight.ml.ship3d.detection.keyframes import KeyframeGroupDetector, count_pixels, split_keyframe_groups
from quaysight.ml.ship3d.detection.predictor import Detections, ShipDetector
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.io.box_rows import (
    BOX_COLUMNS,
    build_box3d_columns,
    build_box_columns,
    build_rows,
    stack_columns,
)
from quaysight.ml.ship3d.io.camera_pose import Mount
from quaysight.ml.ship3d.io.frame_labels import FrameKey
from quaysight.ml.ship3d.io.frame_source import Frame, InputProblem
from quaysight.ml.ship3d.overlay import draw_ships
from quaysight.ml.ship3d.rows import DetectionRow
from quaysight.ml.ship3d.schemas import DETECTIONS
from quaysight.ml.ship3d.tracking.ais_association import AisAssociator, FrameDetections
from quaysight.ml.ship3d.tracking.tracker import Tracker

_ROWS_PER_PART, _ROWS_PER_AIS_PART = 500, 10_000
_PIXELS_IN_FLIGHT = 60e6


@dataclass
class DetectionReport:
    """Counts of the processed frames and of their detections, and the inputs' errors and warnings."""

    frames: int = 0
    ships: int = 0
    ships_with_ais: int = 0
    """Detected while AIS was being received, whether or not they sent any."""
    faults: list[InputProblem] = field(default_factory=list)


def detect_frames(
    frames: Iterable[Frame | InputProblem],
    detector: ShipDetector,
    mount: Mount | None,
    ais_tracks: TrackStore | pa.Table | None,
    score_threshold: float,
    overlay_directory: Path | None,
    report: DetectionReport,
    progress: Callable[[int, int | None], None] = lambda done, total: None,
) -> Iterator[pa.Table]:
    """Yield parts of the detections table in frame order, and fill in `report`."""
    results = detect_untracked_ships(frames, detector, mount, score_threshold, overlay_directory, report)
    return track_detections((result for _, result in results), mount, ais_tracks, report, progress)


def detect_untracked_ships(
    frames: Iterable[Frame | InputProblem],
    detector: ShipDetector,
    mount: Mount | None,
    min_score: float,
    overlay_directory: Path | None,
    report: DetectionReport,
    overlay_keys: Container[FrameKey] | None = None,
) -> Iterator[tuple[FrameKey, FrameDetections]]:
    """Yield each decodable frame's untracked detections. Frames in `overlay_keys`, by default all, get an overlay."""

    def detect_group(
        group: list[Frame] | InputProblem,
    ) -> list[tuple[FrameKey, FrameDetections | None, InputProblem | None]]:
        if isinstance(group, InputProblem):
            return [((group.source, 0), None, group)]
        group_detector = KeyframeGroupDetector(detector, min_score)
        return [((frame.source, frame.index), *detect_frame(frame, group_detector)) for frame in group]

    def detect_frame(
        frame: Frame, group_detector: KeyframeGroupDetector
    ) -> tuple[FrameDetections | None, InputProblem | None]:
        try:
            rgb = frame.decode_rgb()
            camera, warning = mount.get_frame_camera(rgb, frame.time) if mount else (None, None)
            detections = group_detector.detect(rgb, camera)
        except BadInputError as error:
            return None, InputProblem(frame.source, frame.input_hash, str(error))
        except Exception as error:  # a bug on one frame must not lose the other frames' rows
            reason = f"the detector failed ({error!r:.200}); please report it"
            return None, InputProblem(frame.source, frame.input_hash, reason)
        if overlay_directory and (overlay_keys is None or (frame.source, frame.index) in overlay_keys):
            suffix = "" if frame.seconds is None else f"-{frame.index:06}"
            path = get_overlay_path(overlay_directory, frame.source, frame.input_hash, suffix)
            images.save_image(path, draw_detections(rgb, detections, camera))
        template = cast(DetectionRow, {**frame.columns, "model_version": detector.version})
        rows = build_rows(_build_columns(detections, camera), template)
        result = FrameDetections(frame.time.timestamp() if frame.time else frame.seconds, camera, rows)
        return result, InputProblem(frame.source, frame.input_hash, warning, lost_frames=False) if warning else None

    def estimate_memory_fraction(group: list[Frame] | InputProblem) -> float:
        return 0 if isinstance(group, InputProblem) else count_pixels(group) / _PIXELS_IN_FLIGHT

    groups = map_ordered(detect_group, split_keyframe_groups(frames), estimate_memory_fraction)
    for key, result, problem in chain.from_iterable(groups):
        if problem and problem not in report.faults[-1:]:
            report.faults.append(problem)
        if result:
            yield key, result


def track_detections(
    results: Iterable[FrameDetections],
    mount: Mount | None,
    ais_tracks: TrackStore | pa.Table | None,
    report: DetectionReport,
    progress: Callable[[int, int | None], None] = lambda done, total: None,
) -> Iterator[pa.Table]:
    """Yield parts of the detections table for the frames, with track IDs and MMSIs, and count them in `report`."""

    def build_part(results: list[FrameDetections]) -> pa.Table:
        if associator:
            associator.assign_mmsis(results)
            report.ships_with_ais += sum(row.get("no_ais") is not None for result in results for row in result.rows)
        return DETECTIONS.from_rows(row for result in results for row in result.rows)

    associator = AisAssociator(ais_tracks, mount.camera) if mount and ais_tracks is not None else None
    tracker, pending, row_count = Tracker(), list[FrameDetections](), 0
    for result in results:
        report.frames, report.ships = report.frames + 1, report.ships + len(result.rows)
        progress(report.frames, None)
        if result.seconds is not None:
            track_ids = tracker.assign_track_ids(result.seconds, stack_columns(result.rows, BOX_COLUMNS))
            for row, track_id in zip(result.rows, track_ids, strict=True):
                row["track_id"] = track_id
        if result.rows:
            pending.append(result)
        if (row_count := row_count + len(result.rows)) >= (_ROWS_PER_AIS_PART if associator else _ROWS_PER_PART):
            yield build_part(pending)
            pending, row_count = [], 0
    yield build_part(pending)


def draw_detections(rgb: ImageArray, detections: Detections, camera: Camera | None) -> ImageArray:
    """Return `rgb` with each detection's box and caption drawn on it."""
    captions = [f"{score:.2f}" for score in detections.scores]
    if (boxes3d := detections.boxes3d) is not None:
        values = zip(captions, boxes3d.ranges_m, boxes3d.sizes_m[:, 0], np.degrees(boxes3d.headings), strict=True)
        captions = [f"{r:.0f} m, L {length:.0f}, {heading:03.0f} deg ({score})" for score, r, length, heading in values]
    return draw_ships(rgb, detections.boxes, captions, boxes3d, camera)


def _build_columns(detections: Detections, camera: Camera | None) -> dict[str, FloatArray]:
    columns = {"score": detections.scores.round(4)} | build_box_columns(detections.boxes.round(2))
    if camera and detections.boxes3d is not None and detections.range_errors is not None:
        # Of errors with a Laplace distribution, 95 % are within three times their mean.
        uncertainty = 3 * detections.range_errors * detections.boxes3d.ranges_m
        columns |= build_box3d_columns(detections.boxes3d, camera) | {"range_uncertainty_m": uncertainty.round(1)}
    return columns
