"""Tracks a column's marks through a clip, including those that water or spray hides."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray, IntArray
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.localization.column import Column, smooth_by_row
from quaysight.ml.draft.localization.column_crop import COLUMN_X, PITCH_PX, Strip
from quaysight.ml.draft.localization.waterline import cross_waterline
from quaysight.ml.draft.marks import Marks
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.scale.decoding import METRIC
from quaysight.ml.draft.scale.fitting import (
    MAX_EXTRAPOLATION_ROWS,
    MAX_GRADIENT,
    MIN_GRADIENT,
    ROWS_PER_METRE,
    WATER_CLEARANCE_ROWS,
    extrapolate_scale,
)
from quaysight.ml.draft.scale.measurement import MIN_WATER_PX, PATH_X_OFFSETS, Measurement

_FLOW_PX = 640  # The longer side for optical flow.
_CROP_ROWS = (1, 5)  # Above the previous level. The crop adds four on either side.
_SLOPE_GAIN = 0.3  # Of an exponential moving average, since one frame's waterline slope is noisy in waves.
_SUBMERGED_LOGIT = 3.0  # Added to the water logits over marks that have disappeared.
_MAX_MISSED_FRAMES = 45  # After more frames without a matched mark, the track is lost.
_MATCH_PX = 0.2 * PITCH_PX  # The largest vertical distance between a tracked mark and its detection.
_AGREEMENT_ROWS = 0.4  # Under half a pitch, so that trackers one row apart disagree.
_MIN_CORNERS, _MIN_ZOOM, _MAX_ZOOM = 4, 0.8, 1.25  # Outside these limits, the optical flow has failed.
_MIN_PITCH_PX = 2  # In image pixels. Closer rows make a degenerate crop.
_MIN_CONFIDENCE, _MAX_X_OFFSET_ROWS = 0.5, 0.8  # Only confident marks near the column update the track.
_MIN_SHARP_ROWS, _CLEARANCE_ROWS = 0.4, 0.1  # A shorter mark, or one closer to the water, may be refracted or hidden.
_START_ROWS, _EDGE_ROWS = 0.8, 0.8  # The search starts above the lowest sharp mark; the edge's sigma uses this radius.
_MARK_SIGMA, _BASE_SIGMA, _DRIFT_SIGMA = 0.015, 0.01, 0.02  # In rows. The drift is a random walk over missed frames.
_EDGE_WEIGHT = 0.6  # Converts the softness of the water's edge to a standard error.


@dataclass(frozen=True)
class ScaleTracker:
    rows: IntArray
    """Pitches above the keel, ascending."""
    points: FloatArray
    """(n, 2): each mark's bottom centre, in image pixels."""
    pitch_m: float
    slope: float
    """dy/dx of the hull's horizontals."""
    water_row: float
    missed_frames: int = 0

    @classmethod
    def from_measurement(cls, measurement: Measurement, slope: float) -> Self:
        """Start a track from a keyframe's marks above the water."""
        values, pitch_m = np.array(list(measurement.scale_points)), measurement.numbering.pitch_m
        points = np.array(list(measurement.scale_points.values()), np.float64)
        dry = values > measurement.draft_m + WATER_CLEARANCE_ROWS * pitch_m
        rows = np.rint(values[dry] / pitch_m).astype(int)
        # A metre mark's characters are offset from the column.
        weights = np.where((rows % ROWS_PER_METRE == 0) & (measurement.numbering is METRIC), 0.02, 1)
        points = np.stack([smooth_by_row(rows, points[dry, 0], weights, rows), points[dry, 1]], 1)
        return cls(rows, points, pitch_m, slope * _SLOPE_GAIN, measurement.draft_m / pitch_m)

    def interpolate_points(self, rows: FloatArray) -> FloatArray:
        """Return the (n, 2) image points of fractional `rows`."""
        weights = np.ones(len(self.rows))
        return np.stack([smooth_by_row(self.rows, axis, weights, rows, 1.5) for axis in self.points.T], 1)

    def agrees_with(self, other: Self) -> bool:
        """Return True if both have the same scale, and put the lowest mark of `other` at the same point."""
        position, above = self.interpolate_points(other.rows[0] + np.array([0.0, 1.0]))
        distance, pitch = np.hypot(*(other.points[0] - position)), np.hypot(*(above - position))
        return other.pitch_m == self.pitch_m and bool(distance < _AGREEMENT_ROWS * pitch)

    def merge_keyframe(self, other: Self) -> Self:
        """Return `other`, extended by this tracker's marks that it lacks."""
        rows, first = np.unique(np.append(other.rows, self.rows), return_index=True)
        shift = (other.interpolate_points(other.rows[:2]) - self.interpolate_points(other.rows[:2])).mean(0)
        points = np.vstack([other.points, self.points + shift])[first]
        return replace(other, rows=rows, points=points, slope=(1 - _SLOPE_GAIN) * self.slope + other.slope)

    def compensate_motion(self, before: MultispectralImage, after: MultispectralImage) -> Self:
        """Return the tracker moved by the hull's optical flow between two frames, or unchanged if the flow fails."""
        zoom = min(_FLOW_PX / max(after.width, after.height), 1)
        previous_grey, current_grey = (_resize_to_grey(image, after, zoom) for image in (before, after))
        hull_mask = np.zeros_like(previous_grey)
        low, high = self.interpolate_points(self.water_row + np.array([1.0, 2.0])) * zoom
        top = self.interpolate_points(np.array([self.water_row + 12]))[0] * zoom
        half_width = np.array([1, self.slope]) * 4 * (low[1] - high[1])
        polygon = np.array([low - half_width, low + half_width, top + half_width, top - half_width], np.int32)
        cv2.fillConvexPoly(hull_mask, polygon, 255)
        corners = cv2.goodFeaturesToTrack(previous_grey, 60, 0.03, 4, mask=hull_mask)
        if corners is None or len(corners) < _MIN_CORNERS:
            return self
        moved, status, _ = cv2.calcOpticalFlowPyrLK(
            previous_grey, current_grey, corners, corners.copy(), winSize=(17, 17), maxLevel=4
        )
        if (tracked := status.ravel() > 0).sum() < _MIN_CORNERS:
            return self
        transform, _ = cv2.estimateAffinePartial2D(corners[tracked], moved[tracked], ransacReprojThreshold=1.0)
        if transform is None or not _MIN_ZOOM < np.hypot(*transform[0, :2]) < _MAX_ZOOM:
            return self
        return replace(self, points=self.points @ transform[:, :2].T + transform[:, 2] / zoom)

    def measure_frame(
        self, detector: DraftPredictor, image: MultispectralImage
    ) -> tuple[Self | None, tuple[float, float] | None]:
        """Predict on one crop. Return the updated tracker (None if lost), and (level, uncertainty) in m or None."""
        rows = int(self.water_row) + np.arange(*_CROP_ROWS)
        points = self.interpolate_points(rows)
        is_degenerate = (np.diff(points[:, 1]) > -_MIN_PITCH_PX).any()
        if not image.contains_points(points).any() or self.missed_frames > _MAX_MISSED_FRAMES or is_degenerate:
            return None, None
        half = np.gradient(-points[:, 1])[:, None] * (0.18, 0.5)
        boxes = Marks.from_labels(np.hstack([points - half, points + half * (1, 0)]), "8" * len(rows))
        column = Column(boxes, rows - rows[0], np.ones(len(rows), bool))
        strip = Strip.from_column(column, None, image, slope=self.slope)
        prediction = detector.predict(strip.extract(image))
        marks = prediction.marks
        is_on_column = np.abs(marks.bottom_centres[:, 0] - COLUMN_X) < _MAX_X_OFFSET_ROWS * PITCH_PX
        marks = marks[(marks.confidence > _MIN_CONFIDENCE) & is_on_column]
        # The waterline is below every mark that is sharp and not displaced by refraction.
        y = np.arange(strip.height, dtype=np.float64)
        is_matched = self._match_marks(strip, self.points, marks).any(0)
        sharp_marks = marks[is_matched & (marks.heights > _MIN_SHARP_ROWS * PITCH_PX)]
        start_y = sharp_marks.bottoms.max(initial=0) - _START_ROWS * PITCH_PX
        y = y[image.contains_points(strip.centreline[:-1]) & (y > start_y)]
        logits = prediction.sample_water_logits(COLUMN_X + PATH_X_OFFSETS, y).mean(0) if len(y) else y
        # Where tracked marks have disappeared, uncertain pixels are more probably water than hull.
        missing_y = self._map_to_crop_y(strip, self.points)
        missing_y = missing_y[missing_y > marks.bottoms[is_matched].max(initial=0) + PITCH_PX / 2]
        logits = logits + _SUBMERGED_LOGIT * np.clip((y - missing_y.min(initial=np.inf)) / (PITCH_PX / 2) + 1, 0, 1)
        water = cross_waterline(np.append(-5, logits)) if len(y) else None
        water_y = y[0] - 1 + water.position if water else np.inf
        tracker = self._update_points(strip, marks[marks.bottoms < water_y - _CLEARANCE_ROWS * PITCH_PX])
        if water is None or water.water_length < MIN_WATER_PX:
            return replace(tracker, water_row=max(self.water_row - 0.3, self.rows[0] - 2)), None
        edge_logits = logits[np.abs(y - water_y) < _EDGE_ROWS * PITCH_PX]
        edge_sigma = (cross_waterline(np.r_[-5, edge_logits, 5]) or water).sigma
        nearest = np.sort(np.argsort(np.abs(tracker.rows - self.water_row))[:8])
        pitch = float(np.median(-np.diff(tracker.points[nearest, 1]) / np.diff(tracker.rows[nearest])))
        heights = (strip.map_rows_to_image(np.array([water_y]))[0] - tracker.points[nearest, 1]) / pitch
        row, gradient, sigma = extrapolate_scale(heights, tracker.rows[nearest], np.full(len(nearest), _MARK_SIGMA))
        if heights[0] > MAX_EXTRAPOLATION_ROWS or not MIN_GRADIENT < gradient < MAX_GRADIENT:
            return tracker, None
        drift_sigma = _DRIFT_SIGMA * tracker.missed_frames**0.5
        sigma = float(np.linalg.norm([sigma, _EDGE_WEIGHT * edge_sigma / PITCH_PX, _BASE_SIGMA, drift_sigma]))
        return replace(tracker, water_row=row), (row * self.pitch_m, 2 * sigma * self.pitch_m)

    @staticmethod
    def _match_marks(strip: Strip, points: FloatArray, marks: Marks) -> FloatArray:
        """Return a (points, marks) mask of the pairs that have the same height in the crop."""
        return np.asarray(np.abs(marks.bottoms - ScaleTracker._map_to_crop_y(strip, points)[:, None]) < _MATCH_PX)

    @staticmethod
    def _map_to_crop_y(strip: Strip, points: FloatArray) -> FloatArray:
        """Return the crop y of image `points`: -inf above the strip, and inf below it."""
        return np.interp(points[:, 1], strip.centreline[:, 1], np.arange(strip.height + 1), -np.inf, np.inf)

    def _update_points(self, strip: Strip, marks: Marks) -> Self:
        """Return the tracker corrected by the detected `marks` (crop pixels), which may add rows at either end."""
        rows = np.union1d(self.rows, np.arange(self.rows[0] - 2, self.rows[-1] + 2))
        expected = self.interpolate_points(rows)
        expected[np.isin(rows, self.rows)] = self.points
        near = self._match_marks(strip, expected, marks)
        if not (matched := near.any(1)).any():
            return replace(self, missed_frames=self.missed_frames + 1)
        observed = strip.map_to_image(near[matched] @ marks.bottom_centres / near[matched].sum(1, keepdims=True))
        residuals = observed - expected[matched]
        shift = np.median(residuals, 0)
        existing = np.isin(rows, self.rows)
        expected += shift * (0.3, 1)
        single = near[matched].sum(1) == 1
        gains = np.stack([single, np.ones(len(single))], 1) * np.where(existing[matched], 0.4, 1)[:, None]
        expected[matched] += (residuals - shift) * gains
        return replace(self, rows=rows[existing | matched], points=expected[existing | matched], missed_frames=0)


def _resize_to_grey(image: MultispectralImage, reference: MultispectralImage, zoom: float) -> ImageArray:
    """Return `image` in greyscale, at `zoom` times the size of `reference`."""
    rgb = image.rgb.resize(round(reference.width * zoom), round(reference.height * zoom))
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
