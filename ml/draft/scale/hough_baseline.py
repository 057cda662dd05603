"""The paper's baseline: a Hough line for the water, and its eq. 3 and 4 on the three lowest marks."""

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.localization.coarse_detection import CoarseDetection
from quaysight.ml.draft.localization.column_crop import PITCH_PX, CropPrediction
from quaysight.ml.draft.marks import PITCH_M, M
from quaysight.ml.draft.refusal_reasons import RefusalError, RefusalReason
from quaysight.ml.draft.scale.fitting import WATER_CLEARANCE_ROWS, find_phase
from quaysight.ml.draft.scale.measurement import Measurement
from quaysight.ml.draft.scale.metre_decoding import decode_metre, group_metre_mark

_MIN_VOTES_DIVISOR, _INLIER_PX = 10, 4  # A line needs width / divisor votes, and edge pixels this close belong to it.


def measure_with_hough(crop: CropPrediction) -> Measurement:
    """Return the draft in `crop`, or raise RefusalError. Short variable names are the paper's symbols."""
    column, strip = crop.column, crop.strip
    if column is None:
        raise RefusalError(RefusalReason.NO_MARKS)
    find_phase(column)  # the paper assumes draft marks; without this check a grating would get a draft
    waterline = _find_hough_waterline(crop.coarse)
    p0 = float(waterline[:, 1].mean())
    bottom_centres = strip.map_to_image(column.marks.bottom_centres)
    above = np.flatnonzero(bottom_centres[:, 1] < p0 - WATER_CLEARANCE_ROWS * PITCH_PX * strip.downscale)
    if len(above) < 3 or column.rows[above[2]] - column.rows[above[0]] != 2:
        raise RefusalError(RefusalReason.FEW_MARKS)
    lowest = above[0]
    metre_marks = np.flatnonzero(column.is_single == 0)
    if not len(metre_marks):
        raise RefusalError(RefusalReason.NO_METRE)
    nearest = min(metre_marks, key=lambda mark: (mark < lowest, abs(bottom_centres[mark, 1] - p0)))
    metre_mark = group_metre_mark(crop.prediction.marks, column.marks.bottom_centres[nearest], PITCH_PX, 0)
    v1, log_odds = decode_metre({0: metre_mark})
    character = int(column.marks.classes[lowest])
    if nearest != lowest and character not in (2, 4, 6, 8, M):
        raise RefusalError(RefusalReason.NO_SCALE)
    v0 = 0.0 if nearest == lowest or character == M else character / 10
    p1, p2, p3 = bottom_centres[above[:3], 1].tolist()
    draft_m = apply_equation_4(p0, p1, p2, p3, v0, v1, metre_is_above=bool(nearest > lowest))
    # The paper gives no uncertainty. Its main error is the line's deviation from its mean row.
    uncertainty_m = 2 * float(np.hypot(waterline[:, 1].std() / (p1 - p2) * PITCH_M, 0.005))
    return Measurement(draft_m, uncertainty_m, np.array([bottom_centres[lowest, 0], p0]), waterline[[0, -1]], log_odds)


def apply_equation_4(p0: float, p1: float, p2: float, p3: float, v0: float, v1: int, metre_is_above: bool) -> float:
    """Return the draft in metres. The paper assumes that `metre_is_above` the lowest mark.

    `p0` to `p3` are the image rows of the water and three marks. `v0` is the lowest mark's value, `v1` the metre's.
    """
    d0, d1, d2 = p0 - p1, p1 - p2, p2 - p3
    r = d1 / d2
    return v1 - metre_is_above + v0 - r * d0 / d1 * PITCH_M


def _find_hough_waterline(coarse: CoarseDetection) -> FloatArray:
    """Return the (n, 2) image points of the water's upper edge on its strongest straight line, left to right."""
    height, width = coarse.input_shape
    water = coarse.compute_water_mask(width, height)
    edge = np.pad(water[1:] & ~water[:-1], ((1, 0), (0, 0))).astype(np.uint8)
    min_votes = width // _MIN_VOTES_DIVISOR
    lines = cv2.HoughLines(edge, 2, np.pi / 360, min_votes, min_theta=np.pi / 4, max_theta=3 * np.pi / 4)
    if lines is None or not lines.size:
        raise RefusalError(RefusalReason.NO_WATER)
    distance, angle = lines.reshape(-1, 2)[0]
    x, y = np.nonzero(edge.T)
    inliers = np.abs(x * np.cos(angle) + y * np.sin(angle) - distance) < _INLIER_PX
    return np.asarray(np.stack([x[inliers] + 0.5, y[inliers]], 1) * coarse.scale)
