"""Associates tracks with MMSIs: each frame matches boxes to AIS ships, and each track takes the majority vote."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import pyarrow as pa

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.ship3d.ais.track_store import TrackStore, select_tracks
from quaysight.ml.ship3d.ais.tracks import get_epoch_seconds
from quaysight.ml.ship3d.ais.traffic import compute_traffic
from quaysight.ml.ship3d.geometry.assignment import solve_assignment
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera, polar_to_cartesian
from quaysight.ml.ship3d.geometry.geodesy import get_local_frame
from quaysight.ml.ship3d.geometry.projection import project_unclipped_boxes
from quaysight.ml.ship3d.io.box_rows import BOX_COLUMNS, stack_columns
from quaysight.ml.ship3d.rows import DetectionRow

_TOLERANCES_DEG = (0.1, 1.0)
"""Hypotheses for the camera file's angular error. The one with the higher total log odds is used."""

_MAX_GAP_S = 180.0
_SPLIT_ID_OFFSET = 10**10  # Above every MMSI, since MMSIs can serve as track IDs.
_VOTE_RADIUS = 7  # Votes counted on either side of a detection.
_MIN_VOTE_FRACTION = 0.35  # A track with fewer matched detections gets no MMSI.
_FIXED_SEARCH, _MOVING_SEARCH = (15_000, 5), (30_000, 180)  # Range in m, margin in degrees. A moved camera needs more.
_FIX_ERROR_M, _DRIFT_M_PER_S = 2, 0.3  # An AIS position's error grows with the age of its fix.
_X_ERROR, _Y_ERROR, _LOG_WIDTH_ERROR = 0.1, 0.1, 0.25  # Relative to the box's size.
_ASSUMED_X_ERROR, _ASSUMED_Y_ERROR, _ASSUMED_LOG_WIDTH_ERROR = 0.3, 0.2, 0.9  # Where AIS lacks the size or heading.


@dataclass(frozen=True)
class FrameDetections:
    """One frame's detections."""

    seconds: float | None
    """On any clock that is continuous with the previous frame."""
    camera: Camera | None
    """Scaled to the frame's size."""
    rows: list[DetectionRow]


@dataclass
class AisAssociator:
    """Assigns MMSIs to the detections of consecutive batches of frames."""

    tracks: TrackStore | pa.Table
    camera: Camera
    track_id_by_mmsi: dict[int, int] = field(default_factory=dict)
    """Each MMSI keeps its first track ID."""

    def assign_mmsis(self, frames: Sequence[FrameDetections]) -> None:
        """Set `mmsi` and `no_ais` in the frames' rows, and merge the tracks that have the same MMSI."""
        timed = [(time, frame) for frame in frames if frame.camera and frame.rows and (time := frame.rows[0]["time"])]
        if not timed or not len(self.tracks):
            return
        timed.sort(key=lambda item: item[0])
        seconds, frames = np.array([time.timestamp() for time, _ in timed]), [frame for _, frame in timed]
        tracks = select_tracks(self.tracks, seconds)
        self._apply_votes(frames, self._match_frames(frames, seconds, tracks))
        # While the receiver is silent, `no_ais` is unknown.
        starts, ends = np.searchsorted(np.sort(get_epoch_seconds(tracks)), [seconds - _MAX_GAP_S, seconds + _MAX_GAP_S])
        for frame, is_ais_active in zip(frames, ends > starts, strict=True):
            for row in frame.rows:
                row["no_ais"] = False if row.get("mmsi") else True if is_ais_active else None

    def _match_frames(self, frames: Sequence[FrameDetections], seconds: FloatArray, tracks: pa.Table) -> dict[int, int]:
        """Return the MMSI that each detection matches in its frame, by id(row)."""
        poses = {(frame.camera.lat, frame.camera.pan_deg) for frame in frames if frame.camera}
        max_range_m, margin_deg = _FIXED_SEARCH if poses == {(self.camera.lat, self.camera.pan_deg)} else _MOVING_SEARCH
        reference_camera = frames[len(frames) // 2].camera or self.camera
        traffic = compute_traffic(tracks, seconds, reference_camera, _MAX_GAP_S, max_range_m, margin_deg)
        traffic = traffic[np.argsort(traffic.time_indices, kind="stable")]
        bounds = np.searchsorted(traffic.time_indices, np.arange(len(frames) + 1))
        hypotheses: list[list[tuple[DetectionRow, int, float]]] = [[] for _ in _TOLERANCES_DEG]
        for frame, start, end in zip(frames, bounds, bounds[1:], strict=False):
            assert frame.camera
            ships, boxes = traffic[np.arange(start, end)], stack_columns(frame.rows, BOX_COLUMNS)
            boxes3d = _shift_origin(ships.boxes, reference_camera, frame.camera)
            is_assumed = ships.size_assumed | ships.heading_assumed
            log_odds = _compute_match_log_odds(boxes, boxes3d, is_assumed, ships.fix_age_s, frame.camera)
            for gains, matches in zip(log_odds, hypotheses, strict=True):
                matches += [(frame.rows[i], int(ships.mmsi[j]), gains[i, j]) for i, j in solve_assignment(gains)]
        best = max(hypotheses, key=lambda matches: sum(gain for *_, gain in matches))
        return {id(row): mmsi for row, mmsi, _ in best}

    def _apply_votes(self, frames: Sequence[FrameDetections], votes: dict[int, int]) -> None:
        """Set each row's MMSI from its track's nearby `votes` (MMSIs by id(row)), at most once in each frame."""
        by_track: dict[int, list[DetectionRow]] = defaultdict(list)
        for row in (row for frame in frames for row in frame.rows):
            by_track[row["track_id"]].append(row)
        for rows in by_track.values():
            voted = [(index, votes[id(row)]) for index, row in enumerate(rows) if id(row) in votes]
            voted_indices = [index for index, _ in voted]
            for index, row in enumerate(rows if len(voted) >= _MIN_VOTE_FRACTION * len(rows) else ()):
                middle = int(np.searchsorted(voted_indices, index))
                nearby_votes = voted[max(middle - _VOTE_RADIUS, 0) : middle + _VOTE_RADIUS + 1]
                row["mmsi"] = Counter(mmsi for _, mmsi in nearby_votes).most_common(1)[0][0]
        assigned_ids = set(self.track_id_by_mmsi.values())
        for frame in frames:
            identified = [(mmsi, row) for row in frame.rows if (mmsi := row.get("mmsi"))]
            identified.sort(key=lambda item: (item[0], votes.get(id(item[1])) != item[0]))
            for mmsi, ((_, first), *others) in groupby(identified, lambda item: item[0]):
                for _, row in others:
                    row["mmsi"] = None
                if mmsi not in self.track_id_by_mmsi:
                    self.track_id_by_mmsi[mmsi] = mmsi if first["track_id"] in assigned_ids else first["track_id"]
                    assigned_ids.add(self.track_id_by_mmsi[mmsi])
                first["track_id"] = self.track_id_by_mmsi[mmsi]
            identified_ids = {row["track_id"] for row in frame.rows if row.get("mmsi")}
            for row in frame.rows:
                # An unidentified detection must not retain an ID that now belongs to an identified ship.
                if not row.get("mmsi") and row["track_id"] in identified_ids:
                    row["track_id"] += _SPLIT_ID_OFFSET


def _shift_origin(boxes3d: Boxes3D, reference_camera: Camera, camera: Camera) -> Boxes3D:
    """Return the boxes, given relative to `reference_camera`, relative to `camera`."""
    if (reference_camera.lat, reference_camera.lon) == (camera.lat, camera.lon):
        return boxes3d
    site = get_local_frame(reference_camera.lat, reference_camera.lon)
    offset_m = site.convert_to_local(np.array([camera.lat]), np.array([camera.lon]))
    return Boxes3D(boxes3d.positions_m - offset_m, boxes3d.headings, boxes3d.sizes_m)


def _compute_match_log_odds(
    boxes: FloatArray, boxes3d: Boxes3D, is_assumed: FloatArray, ages_s: FloatArray, camera: Camera
) -> FloatArray:
    """Return (tolerances, boxes, ships) log odds that a box is that AIS ship's, against a boat without AIS."""
    full_boxes = project_unclipped_boxes(boxes3d, camera)
    in_front = boxes3d.positions_m @ polar_to_cartesian(1, np.radians(camera.pan_deg)) > 0
    expected = np.where(is_assumed[:, None], full_boxes, full_boxes.clip(0, (camera.width, camera.height) * 2))
    x1, y1, x2, y2 = boxes.T[:, :, None]
    width, tolerance_px = x2 - x1, np.radians(_TOLERANCES_DEG)[:, None, None] * camera.fx
    drift_px = (_FIX_ERROR_M + _DRIFT_M_PER_S * ages_s) * camera.fx / boxes3d.ranges_m.clip(1)
    x_error_px = np.where(is_assumed, _ASSUMED_X_ERROR, _X_ERROR) * width
    errors = [
        np.sqrt(x_error_px**2 + tolerance_px**2 + np.minimum(drift_px, width / 3) ** 2),
        np.hypot(np.where(is_assumed, _ASSUMED_Y_ERROR, _Y_ERROR) * (y2 - y1), 0.5 * tolerance_px),
        np.where(is_assumed, _ASSUMED_LOG_WIDTH_ERROR, _LOG_WIDTH_ERROR),
    ]
    residuals = [
        (x1 + x2 - expected[:, 0] - expected[:, 2]) / 2,
        y2 - expected[:, 3],
        np.log(width / (expected[:, 2] - expected[:, 0]).clip(0.1)),
    ]
    clutter_scales = (camera.width / 3, camera.height / 10, 1.0)
    # Student's t with five degrees of freedom, against clutter that is spread over the frame.
    terms = zip(residuals, errors, clutter_scales, strict=True)
    log_odds = sum(np.log(scale / error) - 3 * np.log1p((value / error) ** 2 / 5) for value, error, scale in terms)
    return np.where(in_front, log_odds, -1)
