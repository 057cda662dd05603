"""The second stage: predicts on a rectified crop of one column, in which numerals are upright and equally tall."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.localization.coarse_detection import CoarseDetection
from quaysight.ml.draft.localization.column import Column, find_columns, smooth_by_row
from quaysight.ml.draft.localization.text_lines import align_to_text_lines
from quaysight.ml.draft.localization.waterline import cross_waterline
from quaysight.ml.draft.marks import TALL_DIGIT_RATIO, Marks
from quaysight.ml.draft.model.predictor import SIDE_STEP, DraftPredictor, Prediction

WIDTH = 160
COLUMN_X = 100
"""The column's x in the crop. It is right of centre, because metre digits extend to the left."""

NUMERAL_PX = 20
PITCH_PX = 2 * NUMERAL_PX

_NUMERAL_ASPECT = 0.72  # Typical width over height.
_WATER_ROWS = 2.4  # Included below the waterline.
_MIN_ROWS = 11
_LOG_PITCH_TOLERANCE = 0.25  # Columns whose pitches differ more belong to different scales.
READ_ROWS, FULL_ROWS = 20, 100
"""Height limits, for reading and for listing every mark. A reading needs at most 12 marks and 3 metre marks."""
_MAX_PITCH_ERROR, _MAX_DRIFT_ROWS = 0.15, 0.6  # An aligned column's relative pitch error, and distance from COLUMN_X.
_BORDER_PX = 4  # A point closer to either side counts as outside the crop.
_MIN_TALL_CONFIDENCE = 0.5  # A low-confidence box is no evidence of tall digits.
_DRY_DEPTH, _MAX_DRY_LOGIT = 0.25, 1  # A mark is dry unless there is water at this fraction of its height from the top.
_MIN_OTHER_MARKS = 3  # Any pair of marks can form a column, so a second scale needs more.
_SAME_SIZE_BIAS, _OTHER_SIZE_BIAS = 1.5, 0.5  # Distance ratios that favour the column of similar mark height.


@dataclass(frozen=True)
class Strip:
    """The crop's geometry: a mapping from crop pixels to image pixels."""

    centreline: FloatArray
    """(height + 1, 2): the column's image coordinates at each integer y of the crop."""
    x_scales: FloatArray
    """(height + 1,): image pixels per crop pixel in x."""
    slope: float
    """dy/dx of the hull's horizontals in the image."""
    coarse_water_y: float | None
    """The first stage's waterline, as a y of the crop."""

    @classmethod
    def from_column(
        cls,
        column: Column,
        coarse: CoarseDetection | None,
        image: MultispectralImage,
        zoom: tuple[float, float] = (1, 1),
        slope: float = 0.0,
        max_rows: int = READ_ROWS,
    ) -> Self:
        """Fit a strip to `column` (image pixels). `zoom` is (1, 1) at training size; `coarse` overrides `slope`."""
        lowest, highest = -8.0, float(column.rows[-1])
        rows = np.arange(highest + _MIN_ROWS, lowest - _WATER_ROWS - 1, -0.125)
        objectness, bottom_centres = column.marks.objectness, column.marks.bottom_centres
        weights = objectness * np.where(column.is_single, 1, 0.1)
        x = smooth_by_row(column.rows, bottom_centres[:, 0], weights, rows)
        y = smooth_by_row(column.rows, bottom_centres[:, 1], objectness, rows, 3.5)
        pitch = np.maximum(np.gradient(y) * 8, 1.0)
        inside = image.contains_points(np.stack([x, y], 1))
        in_view = rows[inside] if inside.any() else rows

        searched = inside & (rows <= highest) & (rows >= lowest)
        logits = coarse.sample_water_logits(x[searched], y[searched])[0] if coarse and searched.any() else None
        crossing = None if logits is None else cross_waterline(logits)
        water_row = None if crossing is None else float(rows[searched][0]) - crossing.position / 8
        if coarse and water_row is not None:
            slope = coarse.estimate_waterline_slope(*(float(np.interp(-water_row, -rows, v)) for v in (x, y, pitch)))

        bottom = max((-2.0 if water_row is None else min(water_row, 1.0)) - _WATER_ROWS, in_view[-1] - 0.5)
        top = min(max(highest + 4, bottom + _MIN_ROWS), in_view[0] + 0.2, bottom + max_rows)
        pitch_px = PITCH_PX * zoom[1]
        height = max(4, int(np.ceil((top - bottom) * pitch_px / SIDE_STEP - 1e-6))) * SIDE_STEP
        output_rows = top - np.arange(height + 1) / pitch_px
        x, y, local_pitch = (np.interp(-output_rows, -rows, values) for values in (x, y, pitch))
        median_pitch = float(np.median(np.interp(-column.rows, -rows, pitch)))
        x_stretch = _estimate_x_stretch(column, median_pitch)
        x_scales = x_stretch * np.sqrt(local_pitch * median_pitch) / (PITCH_PX * zoom[0])
        return cls(np.stack([x, y], 1), x_scales, slope, None if water_row is None else (top - water_row) * pitch_px)

    @property
    def height(self) -> int:
        return len(self.centreline) - 1

    @property
    def is_truncated(self) -> bool:
        """True if the height limit applied, so the column may continue above the crop."""
        return self.height == READ_ROWS * PITCH_PX

    def extract(self, image: MultispectralImage) -> FloatArray:
        """Return the uint8 (height, WIDTH, 4) RGB + NIR crop."""
        centres = np.column_stack([self.centreline, self.x_scales]).astype(np.float32)
        x, y, x_scales = ((centres[1:] + centres[:-1]) / 2).T[:, :, None]
        dx = (np.arange(WIDTH, dtype=np.float32) + 0.5 - COLUMN_X) * x_scales
        return image.sample(x + dx, y + np.float32(self.slope) * dx, min(self.downscale, float(np.median(x_scales))))

    @property
    def downscale(self) -> float:
        """Image pixels per crop pixel in y."""
        return float(self.centreline[-1, 1] - self.centreline[0, 1]) / self.height

    def map_to_image(self, points: FloatArray) -> FloatArray:
        """Return the image coordinates of (n, 2) `points` in crop pixels."""
        crop_y = np.arange(self.height + 1)
        x, y, x_scales = (np.interp(points[:, 1], crop_y, values) for values in (*self.centreline.T, self.x_scales))
        dx = (points[:, 0] - COLUMN_X) * x_scales
        return np.stack([x + dx, y + self.slope * dx], 1)

    def map_rows_to_image(self, y: FloatArray) -> FloatArray:
        """Return the image y of points on the column at crop `y`."""
        return np.interp(y, np.arange(self.height + 1), self.centreline[:, 1])

    def contains_points(self, points: FloatArray) -> FloatArray:
        """Return a mask of the (n, 2) image `points` that lie inside the crop, clear of its borders."""
        levels = self.centreline[:, 1] - self.slope * self.centreline[:, 0]
        y = np.interp(points[:, 1] - self.slope * points[:, 0], levels, np.arange(self.height + 1))
        x, x_scales = (np.interp(y, np.arange(self.height + 1), v) for v in (self.centreline[:, 0], self.x_scales))
        within = np.abs((points[:, 0] - x) / x_scales + COLUMN_X - WIDTH / 2) < WIDTH / 2 - _BORDER_PX
        return np.asarray(within & (y > PITCH_PX * self.is_truncated) & (y < self.height))

    def map_marks_to_image(self, marks: Marks) -> Marks:
        """Return `marks`, which are in crop pixels, with their boxes in image pixels."""
        centres = marks.centres
        halves = [np.outer(marks.widths / 2, (1, 0)), np.outer(marks.heights / 2, (0, 1))]
        axes = np.abs([self.map_to_image(centres + half) - self.map_to_image(centres - half) for half in halves]) / 2
        # A slanted numeral's box lies between a slanted ellipse's (power 2) and a slanted rectangle's (power 1).
        radii = (axes**1.4).sum(0) ** (1 / 1.4)
        image_centres = self.map_to_image(centres)
        return Marks(np.concatenate([image_centres - radii, image_centres + radii], 1).astype(np.float32), marks.scores)


def _estimate_x_stretch(column: Column, pitch: float) -> float:
    """Return the numerals' width relative to a typical one, after removing the column's lean from their boxes."""
    bottom_centres = column.marks.bottom_centres
    lean = abs(bottom_centres[-1, 0] - bottom_centres[0, 0]) / max(bottom_centres[0, 1] - bottom_centres[-1, 1], 1.0)
    box_aspect = float(np.median(column.marks.widths)) / (pitch / 2)
    return float(np.clip((np.sqrt(max(box_aspect**2 - lean**2, 0)) / _NUMERAL_ASPECT) ** 0.8, 0.8, 2))


@dataclass(frozen=True)
class CropPrediction:
    """The prediction for one crop. Its fields are in crop pixels."""

    image: MultispectralImage
    coarse: CoarseDetection
    strip: Strip
    prediction: Prediction
    column: Column | None
    dry_marks: Marks
    column_marks: Marks
    """Both exclude any neighbouring scale. `dry_marks` also excludes marks in the water."""

    @cached_property
    def marks(self) -> Marks:
        """Every mark, in image pixels."""
        return self.strip.map_marks_to_image(self.prediction.marks)

    @cached_property
    def aligned_column(self) -> Column | None:
        """`column`, moved to the centres of its text lines."""
        return self.column and align_to_text_lines(self.column, self.dry_marks)

    @property
    def left_edges(self) -> FloatArray:
        """For each crop y, the x at which the image ends, or 0 if the crop ends first."""
        return np.asarray(np.maximum(COLUMN_X - self.strip.centreline[:, 0] / self.strip.x_scales, 0))

    @property
    def is_aligned(self) -> bool:
        """True if the column is centred in the crop, at about the expected pitch."""
        if (column := self.aligned_column) is None:
            return False
        bottom_centres, rows = column.marks.bottom_centres, column.rows
        pitch = (bottom_centres[0, 1] - bottom_centres[-1, 1]) / rows[-1]
        drift = np.abs(bottom_centres[column.is_single, 0] - COLUMN_X).max(initial=0)
        return bool(abs(pitch / PITCH_PX - 1) < _MAX_PITCH_ERROR and drift < _MAX_DRIFT_ROWS * PITCH_PX)

    @cached_property
    def has_tall_digits(self) -> bool:
        confident = self.column_marks[self.column_marks.confidence > _MIN_TALL_CONFIDENCE]
        tallest = confident.heights.max(initial=0)
        return bool(self.column and tallest > TALL_DIGIT_RATIO * np.median(self.column.marks.heights))

    @cached_property
    def image_column(self) -> Column | None:
        """`aligned_column` in image pixels."""
        column = self.aligned_column
        return column and replace(column, marks=self.strip.map_marks_to_image(column.marks))


def predict_crop(
    detector: DraftPredictor,
    image: MultispectralImage,
    coarse: CoarseDetection,
    column: Column,
    zoom: tuple[float, float] = (1, 1),
    max_rows: int = READ_ROWS,
) -> CropPrediction:
    """Crop `column` (image pixels), run the network, and find the column again among the dry marks."""
    strip = Strip.from_column(column, coarse, image, zoom, max_rows=max_rows)
    prediction = detector.predict(strip.extract(image))
    marks = all_marks = prediction.marks[image.contains_points(strip.map_to_image(prediction.marks.centres))]
    # Submerged marks are displaced by refraction, and reflected ones count in reverse.
    upper_y = marks.boxes[:, 1] + _DRY_DEPTH * marks.heights
    dry_marks = (
        marks[prediction.sample_water_logits(marks.centres[:, 0], upper_y)[0] < _MAX_DRY_LOGIT] if len(marks) else marks
    )
    columns = sorted(find_columns(dry_marks), key=_score_column, reverse=True)
    for other in columns[1:]:
        if len(other.rows) >= _MIN_OTHER_MARKS and abs(np.log(other.pitch / columns[0].pitch)) > _LOG_PITCH_TOLERANCE:
            marks, dry_marks = (_remove_other_column(subset, other, columns[0]) for subset in (marks, dry_marks))
    prediction = replace(prediction, marks=all_marks)
    return CropPrediction(image, coarse, strip, prediction, next(iter(columns), None), dry_marks, marks)


def _score_column(column: Column) -> float:
    """Return the column's strength, discounted for its deviation from the crop's centre line and pitch."""
    offset = (np.median(column.marks.bottom_centres[:, 0]) - COLUMN_X) / PITCH_PX
    return column.strength / float(1 + offset**2 + (np.log(column.pitch / PITCH_PX) / _LOG_PITCH_TOLERANCE) ** 2)


def _remove_other_column(marks: Marks, other: Column, target: Column) -> Marks:
    """Return `marks` without those that are closer to `other` than to `target`, by position and size."""

    def compute_offsets(column: Column) -> FloatArray:
        line = np.polyfit(column.marks.bottoms, column.marks.bottom_centres[:, 0], 1)
        return np.asarray(np.polyval(line, marks.bottoms) - marks.centres[:, 0])

    sizes = [np.abs(np.log(marks.heights / np.median(column.marks.heights))) for column in (other, target)]
    size_bias = np.where(sizes[0] < sizes[1], _SAME_SIZE_BIAS, _OTHER_SIZE_BIAS)
    in_other = np.abs(compute_offsets(other)) < np.abs(compute_offsets(target)) * size_bias
    return marks[~in_other]
