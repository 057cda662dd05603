"""Measures the draft in one crop: decodes the scale, crosses the waterline, and estimates the uncertainty."""

from dataclasses import dataclass, field

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.localization.column import Column, smooth_by_row
from quaysight.ml.draft.localization.column_crop import PITCH_PX, WIDTH, CropPrediction
from quaysight.ml.draft.localization.text_lines import group_text_lines
from quaysight.ml.draft.localization.waterline import Crossing, cross_waterline
from quaysight.ml.draft.marks import PITCH_M, M
from quaysight.ml.draft.model.predictor import Prediction
from quaysight.ml.draft.options import DEFAULT_OPTIONS, ReadOptions
from quaysight.ml.draft.refusal_reasons import RefusalError, RefusalReason
from quaysight.ml.draft.regions import Region
from quaysight.ml.draft.scale.decoding import METRIC, Scale, ScaleMatch, match_scale, resolve_units
from quaysight.ml.draft.scale.fitting import decode_lowest_value, estimate_submerged_px, find_phase, fit_water_level
from quaysight.ml.draft.scale.metre_decoding import MAX_METRE

MIN_WATER_PX = 0.3 * PITCH_PX  # A shorter run of water in the crop is noise.
PATH_X_OFFSETS = np.array([[-3], [0], [3]])  # The water logits of three parallel paths are averaged.
_MIN_LEFT_MARGIN_PX = 0.35 * PITCH_PX  # With less, a leading digit may be outside the image.
_MAX_OCCLUDER_LOGIT = 1.0  # Open water at real hulls stays under 0.6.
_MAX_GAUGE_LOGIT = 0.0  # Real hulls stay under -7, and staff gauges reach 2 or more.
_MIN_M_CONFIDENCE, _MIN_SINGLE_FRACTION = 0.5, 0.7  # An M among mostly single marks identifies a metric scale.
_START_CONFIDENCE, _START_ROWS = 0.55, 1.2  # The waterline search starts this far above the lowest such mark.
_EDGE_WEIGHT, _STAGE_WEIGHT, _SUBMERGED_WEIGHT = 0.6, 0.15, 0.7  # Convert each error source to a standard error.
_IMAGE_SIGMA_PX, _CROP_SIGMA_PX = 0.25, 0.3  # Floors on the standard error, in image pixels and in crop pixels.


@dataclass(frozen=True)
class Measurement:
    """A draft. Its points are in image pixels."""

    draft_m: float
    uncertainty_m: float
    """Half the width of a 95 % interval."""
    crossing: FloatArray
    waterline: FloatArray
    """(n, 2), near the column."""
    metre_log_odds: dict[int, float]
    """The log likelihood of the draft being higher by each multiple of `offset_step_m`."""
    scale_points: dict[float, FloatArray] = field(default_factory=dict)
    """Each mark's position, by its value in metres."""
    numbering: Scale = METRIC

    @property
    def offset_step_m(self) -> float:
        """The error that a number misread by one causes."""
        return 1 if self.numbering is METRIC else self.numbering.pitch_m


def measure_draft(crop: CropPrediction, options: ReadOptions = DEFAULT_OPTIONS) -> Measurement:
    """Return the draft in `crop`, or raise RefusalError."""
    strip, column = crop.strip, crop.column
    if column is None:
        raise RefusalError(RefusalReason.NO_MARKS)
    if np.median(crop.prediction.sample_region(Region.GAUGE, *column.marks.centres.T)) > _MAX_GAUGE_LOGIT:
        raise RefusalError(RefusalReason.STAFF_GAUGE)
    column, scale_match = _identify_scale(crop, column)
    phase = None if scale_match else find_phase(column)
    x, water = _locate_waterline(crop, column)
    level = fit_water_level(column, phase, water.position, strip.map_rows_to_image)
    if scale_match:
        numbering = resolve_units(scale_match, level.row, int(column.rows[-1]), options)
        lowest_m, log_odds = scale_match.start_row * numbering.pitch_m, scale_match.log_odds
    else:
        assert phase is not None
        numbering, (lowest_m, log_odds) = METRIC, _decode_metric_value(crop, column, phase, water.position, options)

    # The two stages see the waterline at different resolutions and with different context.
    stage_difference_px = 0.0 if strip.coarse_water_y is None else strip.coarse_water_y - water.position
    sigma_px = np.linalg.norm(
        [
            level.sigma_rows * level.pitch,  # the extrapolation
            _EDGE_WEIGHT * water.sigma,  # the softness of the edge
            _STAGE_WEIGHT * stage_difference_px,
            _SUBMERGED_WEIGHT * estimate_submerged_px(column, phase, water.position),
            _IMAGE_SIGMA_PX / strip.downscale,
            _CROP_SIGMA_PX,
        ]
    )
    values_m = (lowest_m + column.rows * numbering.pitch_m).tolist()
    measurement = Measurement(
        lowest_m + level.row * numbering.pitch_m,
        2 * float(sigma_px) / level.pitch * numbering.pitch_m,
        strip.map_to_image(np.array([[x, water.position]]))[0],
        strip.map_to_image(_trace_waterline(crop.prediction, water.position)),
        log_odds,
        dict(zip(values_m, strip.map_to_image(column.marks.bottom_centres), strict=True)),
        numbering,
    )
    if measurement.draft_m <= 0:
        raise RefusalError(RefusalReason.METRE_UNCLEAR)
    # Checked last, because the region head means nothing in a view whose marks do not decode, such as a rotated one.
    if compute_occluder_logit(crop, x, water.position) > _MAX_OCCLUDER_LOGIT:
        raise RefusalError(RefusalReason.WATER_COVERED)
    return measurement


def _identify_scale(crop: CropPrediction, column: Column) -> tuple[Column, ScaleMatch | None]:
    """Return the column to measure along, and its scale match, which is None for a metric scale."""
    is_m = (crop.dry_marks.classes == M) & (crop.dry_marks.confidence > _MIN_M_CONFIDENCE)
    if is_m.any() and column.is_single.mean() >= _MIN_SINGLE_FRACTION:
        return column, None
    aligned = crop.aligned_column or column
    scale_match = match_scale(text_lines := group_text_lines(aligned, crop.dry_marks))
    if scale_match.scale is METRIC:
        return column, None
    first_boxes = np.array([text_line.boxes[0] for text_line in text_lines.values()])
    left_margins = first_boxes[:, 0] - crop.left_edges[first_boxes[:, 3].astype(int).clip(0, crop.strip.height)]
    if np.median(left_margins) < _MIN_LEFT_MARGIN_PX:
        raise RefusalError(RefusalReason.CUT_OFF)
    return aligned, scale_match


def _decode_metric_value(
    crop: CropPrediction, column: Column, phase: int, water_y: float, options: ReadOptions
) -> tuple[float, dict[int, float]]:
    """As `decode_lowest_value`. With `options.near_m`, an unreadable metre gets uniform odds instead of an error."""
    try:
        return decode_lowest_value(column, phase, crop.column_marks, crop.left_edges, water_y)
    except RefusalError:
        if options.near_m is None:
            raise
        return round(options.near_m) + 1 + phase * PITCH_M, dict.fromkeys(range(-MAX_METRE, MAX_METRE), 0.0)


def _locate_waterline(crop: CropPrediction, column: Column) -> tuple[float, Crossing]:
    """Follow the column down from above its lowest confident mark. Return the crop x, and the crossing in crop y."""
    bottom_centres, weights = column.marks.bottom_centres, column.marks.objectness * np.where(column.is_single, 1, 0.05)
    rows = np.arange(3.0, -10, -1)
    confident_index = int((column.marks.confidence > _START_CONFIDENCE).argmax())
    start_y = int(max(bottom_centres[confident_index, 1] - _START_ROWS * PITCH_PX, 0))
    y = np.arange(start_y, crop.strip.height, dtype=np.float64)
    path_y = smooth_by_row(column.rows, bottom_centres[:, 1], column.marks.objectness, rows)
    x = np.interp(y, path_y, smooth_by_row(column.rows, bottom_centres[:, 0], weights, rows))
    in_view = crop.image.contains_points(crop.strip.map_to_image(np.stack([x, y], 1)))
    x, y = x[in_view], y[in_view]
    water = cross_waterline(crop.prediction.sample_water_logits(x + PATH_X_OFFSETS, y).mean(0)) if len(y) else None
    if water is None or water.water_length < MIN_WATER_PX:
        raise RefusalError(RefusalReason.NO_WATER)
    return float(x[int(water.position)]), Crossing(float(y[0]) + water.position, water.sigma, water.water_length)


def compute_occluder_logit(crop: CropPrediction, x: float, y: float) -> float:
    """Return the highest occluder logit of both stages at the crossing (`x`, `y`) in crop pixels, and just below it.

    The water head takes an occluder for water, so a false crossing lies on the occluder's upper edge.
    """
    crop_logits = crop.prediction.sample_region(Region.OCCLUDER, np.array(x), y + np.arange(-4.0, 13, 4))
    coarse_x, coarse_y = crop.strip.map_to_image(np.array([[x, y]]))[0] / crop.coarse.scale
    coarse_logits = crop.coarse.prediction.sample_region(Region.OCCLUDER, coarse_x, coarse_y + np.arange(0.0, 5, 2))
    return float(max(crop_logits.max(), coarse_logits.max()))


def _trace_waterline(prediction: Prediction, near_y: float) -> FloatArray:
    """Return (n, 2) waterline points across the crop, within one pitch of `near_y`."""
    x, y_offsets = np.arange(2.0, WIDTH, 12), np.arange(-PITCH_PX, PITCH_PX, 2.0)
    crossings = map(cross_waterline, prediction.sample_water_logits(x[:, None], near_y + y_offsets[None]))
    points = [(u, near_y - PITCH_PX + 2 * water.position) for u, water in zip(x, crossings, strict=True) if water]
    return np.array(points).reshape(-1, 2)
