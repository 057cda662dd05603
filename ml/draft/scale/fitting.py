"""Assigns a value to each row of a column, and extrapolates the scale to the waterline."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.draft.localization.column import Column, smooth_by_row
from quaysight.ml.draft.marks import CHARACTERS, PITCH_M, M, Marks
from quaysight.ml.draft.refusal_reasons import RefusalError, RefusalReason
from quaysight.ml.draft.scale.metre_decoding import decode_metre, group_metre_mark

ROWS_PER_METRE = 5
MAX_EXTRAPOLATION_ROWS = 3.2
"""How far below the lowest mark the scale may be extrapolated."""
WATER_CLEARANCE_ROWS = 0.06
"""A mark closer to the water than this has no visible bottom edge."""

_CYCLE = np.array([CHARACTERS.index(character) for character in "M2468"])
_MIN_PHASE_MARGIN = 4.0  # Log odds of the best phase over the second.
_MIN_AGREEMENT = 0.6  # The fraction of legible marks that must fit the phase.
_MAX_SIGMA_ROWS = 0.2  # A larger extrapolation error is refused as an uneven scale.
_MAX_FIT_ROWS = 12
_MIN_INTACT_HEIGHT = 0.95
"""Of the other numerals' height. The network restores most of a hidden top, so an occluded box is barely shorter."""

_CURVATURES = np.array([1.0, 4.0, 12.0])
"""From a flat side to the flare of a bow, as multiples of the two standard deviations below."""

_BEND, _PERSPECTIVE = 0.03, 0.003
_BEND_ROWS = 4.0
_OUTLIER_PRIOR, _OUTLIER_ROWS = 0.02, 0.12
"""The probability that a mark is mislocated or misplaced on the hull, and its typical displacement."""
_FAINT, _LEGIBLE, _CONFIDENT, _CLEAR = 0.3, 0.4, 0.5, 0.6  # Confidence levels. Three faint marks equal two clear ones.
_SINGLE_METRE, _MULTIPLE_METRE = 0.15, 0.7  # Likelihoods of a metre mark in a row of one character, and of several.
_MISREAD = 0.02  # A floor on the likelihood, so that one mark cannot veto a phase.
_MIN_LEGIBLE_MARKS = 3  # With fewer, a mismatch means too few marks rather than no scale.
_MAX_SUBMERGED_ROWS, _MIN_DIGIT_OBJECTNESS = 0.12, 0.3  # A metre digit must be nearly whole, and faint boxes are noise.
_BASE_SIGMA, _FAINT_SIGMA = 0.002, 0.035  # A mark's position error in rows grows as its confidence falls.
_SIZE_ERROR_GAIN, _METRE_SIZE_ERROR = 0.6, 0.02  # It also grows with its height error, which is fixed for metre marks.
_REFRACTED_HEIGHT, _REFRACTED_STEP = 0.75, 0.92  # Refraction compresses a mark's height and pitch below these ratios.
_REFRACTED_CLEARANCE_ROWS = 0.15  # Closer to the waterline, a short mark may only be partly hidden.
MIN_GRADIENT, MAX_GRADIENT = 0.5, 2  # Rows per median pitch at the waterline. An even scale has 1.


@dataclass(frozen=True)
class WaterLevel:
    row: float
    """Counted like the column's rows."""
    sigma_rows: float
    pitch: float
    """In pixels, at that level."""


def find_phase(column: Column) -> int:
    """Return row 0's index in the cycle M, 2, 4, 6, 8. Every mark votes, so one misread mark is outvoted."""
    marks = column.marks
    if (marks.confidence > _FAINT).sum() < 3 and (marks.confidence > _CLEAR).sum() < 2:
        raise RefusalError(RefusalReason.FEW_MARKS)
    positions = (column.rows[None] + np.arange(ROWS_PER_METRE)[:, None]) % ROWS_PER_METRE
    class_scores = marks.scores[np.arange(len(marks)), _CYCLE[positions]]
    # The mark that represents a metre's row may be any digit of its number.
    metre_likelihoods = np.where(column.is_single, _SINGLE_METRE, _MULTIPLE_METRE)
    metre_scores = np.maximum(marks.scores[:, M], marks.objectness * metre_likelihoods)
    votes = np.log(np.where(positions == 0, metre_scores, class_scores) + _MISREAD).sum(1)
    second, phase = np.argsort(votes)[-2:]
    is_legible = (positions[phase] != 0) & (marks.confidence > _LEGIBLE)
    agrees = is_legible & (marks.classes == _CYCLE[positions[phase]]) & column.is_single
    min_count = 2 - (len(marks) <= 3 and not column.is_single[positions[phase] == 0].all())
    if agrees.sum() < max(min_count, _MIN_AGREEMENT * is_legible.sum()):
        has_enough_marks = is_legible.sum() >= _MIN_LEGIBLE_MARKS
        raise RefusalError(RefusalReason.NO_SCALE if has_enough_marks else RefusalReason.FEW_MARKS)
    if votes[phase] - votes[second] < _MIN_PHASE_MARGIN:
        raise RefusalError(RefusalReason.FEW_MARKS)
    return int(phase)


def decode_lowest_value(
    column: Column, phase: int, marks: Marks, left_edges: FloatArray, water_y: float
) -> tuple[float, dict[int, float]]:
    """Return row 0's value in metres, and the log likelihood of each metre offset from it.

    `left_edges` holds the x at which the image ends, for each y of the crop.
    """
    rows = np.arange(-phase - ROWS_PER_METRE, column.rows[-1] + ROWS_PER_METRE, ROWS_PER_METRE)
    rows = rows[(rows >= -1) & (rows <= column.rows[-1] + 1)]
    bottom_centres, weights = column.marks.bottom_centres, column.marks.objectness
    x = smooth_by_row(column.rows, bottom_centres[:, 0], weights * np.where(column.is_single, 1, 0.05), rows)
    y, above = (smooth_by_row(column.rows, bottom_centres[:, 1], weights, rows + step) for step in (0, 1))
    metre_marks = {}
    for row, bottom_centre, pitch in zip(rows.tolist(), np.stack([x, y], 1), y - above, strict=True):
        # The top half of a digit is ambiguous: 8 resembles 9, and 2 resembles 3.
        if pitch / 2 < bottom_centre[1] < water_y + _MAX_SUBMERGED_ROWS * pitch:
            edge = float(left_edges[min(int(bottom_centre[1]), len(left_edges) - 1)])
            mark = group_metre_mark(marks, bottom_centre, float(pitch), edge)
            if not _is_top_occluded(mark.digits, row, column):
                metre_marks[(row + phase) // ROWS_PER_METRE] = mark
    metre, log_odds = decode_metre(metre_marks)
    single_rows = set((column.rows[column.is_single] + phase).tolist())
    # 6, 8, 10 with no M is as likely decimetres or feet, unless the count starts again above it.
    if not any(mark.has_m or offset * ROWS_PER_METRE + 1 in single_rows for offset, mark in metre_marks.items()):
        raise RefusalError(RefusalReason.METRE_UNCLEAR)
    return metre + phase * PITCH_M, log_odds


def _is_top_occluded(digits: Marks, row: int, column: Column) -> bool:
    """Return True if the top mark is too short. A deck's edge or a fender can turn a 6 or an 8 into a 0."""
    digit_heights = digits.heights[digits.objectness > _MIN_DIGIT_OBJECTNESS]
    heights_below = column.marks.heights[column.rows < row][-3:]
    is_top_mark = row >= column.rows[-1] and len(digit_heights) and len(heights_below)
    return bool(is_top_mark and digit_heights.mean() < _MIN_INTACT_HEIGHT * np.median(heights_below))


def fit_water_level(
    column: Column, phase: int | None, y: float, map_to_image: Callable[[FloatArray], FloatArray] = np.asarray
) -> WaterLevel:
    """Return the fractional row of the waterline at `y`. `phase` is None unless the scale is metric.

    The fit uses image rows, whose spacing is smooth; rectification stretches the crop's rows unevenly.
    """
    marks, pitch = column.marks, column.pitch
    is_intact = marks.bottoms < y - WATER_CLEARANCE_ROWS * pitch
    if is_intact.sum() < 2:
        raise RefusalError(RefusalReason.FEW_MARKS)
    median_height = float(np.median(marks.heights))
    is_metre = _is_metre_row(column.rows, phase)
    size_errors = np.where(is_metre, _METRE_SIZE_ERROR, (marks.heights - median_height) / pitch)
    detection_sigmas = _BASE_SIGMA + _FAINT_SIGMA * (1 - marks.confidence)
    sigmas = np.hypot(detection_sigmas, _SIZE_ERROR_GAIN * size_errors)[is_intact][:_MAX_FIT_ROWS]
    rows, bottoms = column.rows[is_intact][:_MAX_FIT_ROWS], map_to_image(marks.bottoms[is_intact][:_MAX_FIT_ROWS])
    water, just_above = map_to_image(np.array([y, y - 1]))
    image_pitch = float(np.median((-np.diff(bottoms) / np.diff(rows))[:5]))
    heights = (water - bottoms) / image_pitch
    if heights[0] > MAX_EXTRAPOLATION_ROWS:
        raise RefusalError(RefusalReason.WATER_TOO_FAR)
    row, gradient, sigma = extrapolate_scale(heights, rows, sigmas)
    if not MIN_GRADIENT < gradient < MAX_GRADIENT or sigma > _MAX_SIGMA_ROWS:
        raise RefusalError(RefusalReason.UNEVEN)
    return WaterLevel(row, sigma, image_pitch / gradient / float(water - just_above))


def estimate_submerged_px(column: Column, phase: int | None, y: float) -> float:
    """Return how far above `y` the true waterline may be, if the lowest marks appear refracted or reflected."""
    marks, pitch, submerged_px = column.marks, column.pitch, 0.0
    median_height = float(np.median(marks.heights))
    for index in range(min(2, len(marks) - 2)):
        step = (marks.bottoms[index] - marks.bottoms[index + 1]) / (column.rows[index + 1] - column.rows[index])
        compressed = marks.heights[index] < _REFRACTED_HEIGHT * median_height and step < _REFRACTED_STEP * pitch
        refracted = compressed and marks.bottoms[index] < y - _REFRACTED_CLEARANCE_ROWS * pitch
        # The 8 below a metre mark is single. Several characters there are that mark's reflection.
        below_metre = _is_metre_row(column.rows + 1, phase)[index]
        mirrored = below_metre and not column.is_single[index] and marks.classes[index] != CHARACTERS.index("8")
        if refracted or (mirrored and marks.confidence[index] > _CONFIDENT):
            submerged_px = y - float(marks.boxes[index, 1])
    return submerged_px


def _is_metre_row(rows: IntArray, phase: int | None) -> FloatArray:
    """Return a mask of the `rows` that hold a metre mark. It is all False without a `phase`."""
    return np.asarray(((rows + (phase or 0)) % ROWS_PER_METRE == 0) & (phase is not None))


def extrapolate_scale(heights: FloatArray, rows: IntArray, sigmas: FloatArray) -> tuple[float, float, float]:
    """Return the row at height 0, its gradient and its standard error. `heights` are in pitches above the water.

    It is Gaussian-process regression, with a prior of a straight line plus the hull's bend. Every curvature and
    choice of one outlier is averaged by its evidence, since the best alone would jump when a photo is re-encoded.
    """
    mark_count = len(rows)
    x = np.append(heights, (0, 0.5)).astype(np.float64)
    targets = rows - x[:mark_count]
    rbf_kernel = np.exp(-(np.subtract.outer(x, x) ** 2) / (2 * _BEND_ROWS**2))
    bend = _BEND**2 * rbf_kernel + (_PERSPECTIVE * np.outer(x, x)) ** 2
    prior = 25 + np.outer(x, x) + _CURVATURES[:, None, None, None] ** 2 * bend
    noise = sigmas**2 + np.vstack([np.zeros(mark_count), np.eye(mark_count) * _OUTLIER_ROWS**2])
    covariance = prior[..., :mark_count, :mark_count] + noise[..., None] * np.eye(mark_count)
    inverse, cross = np.linalg.inv(covariance), prior[..., mark_count:, :mark_count]
    weighted = inverse @ targets
    evidence = -(weighted @ targets + np.linalg.slogdet(covariance)[1]) / 2
    posterior = np.exp(evidence - evidence.max()) * np.append(1, np.full(mark_count, _OUTLIER_PRIOR))
    posterior /= posterior.sum()
    zeros, halves = np.moveaxis((cross * weighted[..., None, :]).sum(-1), -1, 0)
    variances = prior[..., mark_count, mark_count] - (cross @ inverse @ cross.swapaxes(-1, -2))[..., 0, 0]
    row = float((posterior * zeros).sum())
    variance = float((posterior * (variances + (zeros - row) ** 2)).sum())
    return row, 1 + 2 * float((posterior * (halves - zeros)).sum()), max(variance, 0) ** 0.5
