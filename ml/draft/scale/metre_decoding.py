"""Decodes the whole metres of a metric scale. An error here is 1 m or 10 m, so every visible metre mark votes."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.marks import FULL_OBJECTNESS, TALL_DIGIT_RATIO, M, Marks
from quaysight.ml.draft.refusal_reasons import RefusalError, RefusalReason

MAX_METRE = 34
"""Above the top mark of the deepest ships."""

_MISREAD, _MISSED = 0.01, 0.02  # Likelihoods of a misclassified digit, and of an undetected one.
_AGREES, _CONTRADICTS, _LEGIBLE = np.log(0.1), np.log(0.03), np.log(0.7)  # Limits on one mark's log likelihood.

_NUMBERS = np.arange(MAX_METRE + 1)
_FAINT_MISREAD, _MISSED_IN_GAP = 0.02, 0.5  # A faint digit is misread more often, and a gap suggests a missed one.
_SHALLOW_PENALTY, _DEEP_PENALTY, _DEEP_M = 2.0, 4.0, 25  # Log prior odds against rare drafts.
_MIN_OBJECTNESS, _MIN_M_SCORE = 0.07, 0.15  # Low, since a missed character can change the metre.
_READABLE, _CONFIDENT = 0.3, 0.5  # Confidences: for decoding a digit, and for using a mark as a geometric reference.
_BASELINE_TOLERANCE, _CENTRE_TOLERANCE, _MAX_SLOPE = 0.45, 0.5, 0.2  # In numeral heights, and dy/dx for a slanted line.
_MAX_M_LEFT, _MAX_M_RIGHT = 2.6, 4.4  # From the column, in numeral heights. The M follows the digits.
_DIGITS_RIGHT, _GAP_LEFT = 2.2, 0.45  # Without an M: where the digits and the gap end, in numeral heights.
_LOG_HEIGHT_TOLERANCE, _ANY_HEIGHT_OBJECTNESS = 0.35, 0.4  # A faint digit must be as tall as the strongest one.
_MIN_GAP_WIDTHS, _MIN_DIGIT_ASPECT, _LEADING_ASPECT = 0.5, 0.5, 0.55  # The space that an undetected digit needs.
_MERGED_ASPECT_RATIO = 1.25  # Over the numerals' median aspect. A wider box may hold two digits.


@dataclass(frozen=True)
class MetreMark:
    digits: Marks
    """Left to right."""
    has_m: bool
    has_right_gap: bool
    """Another digit would fit between the last one and the M."""
    is_left_visible: bool
    """The position of a further leading digit is inside the image, and outside the first digit's box."""

    def score_numbers(self) -> FloatArray:
        """Return the log likelihood of each number from 0 to MAX_METRE, by its best alignment with `digits`."""
        objectness = self.digits.objectness
        confidence = (objectness / FULL_OBJECTNESS).clip(max=1)
        digit_scores = self.digits.scores[:, :10] * (confidence / objectness)[:, None]
        digit_scores = digit_scores + _MISREAD + _FAINT_MISREAD * (1 - confidence[:, None])
        spurious = np.maximum((1 - confidence) ** 2, _MISREAD)
        as_units = digit_scores[:, _NUMBERS % 10] / spurious[:, None]
        as_tens = digit_scores[:, _NUMBERS // 10] / spurious[:, None]
        has_tens = _NUMBERS >= 10
        no_units = _MISSED_IN_GAP if self.has_right_gap else _MISSED
        no_tens = np.where(has_tens, _MISSED if self.is_left_visible else 1, 1)
        alignments = [
            no_units * no_tens,
            *(as_units * no_tens),
            *(as_tens * no_units * has_tens),
            *(as_tens[left] * as_units[right] * has_tens for left, right in combinations(range(len(digit_scores)), 2)),
        ]
        return np.asarray(np.log(np.max(alignments, 0) * spurious.prod()))


def group_metre_mark(marks: Marks, bottom_centre: FloatArray, pitch: float, left_edge: float) -> MetreMark:
    """Return the metre mark on the baseline through `bottom_centre`. The image ends at x = `left_edge`."""
    numeral_px = pitch / 2
    dx = marks.centres[:, 0] - bottom_centre[0]
    on_line = np.abs(marks.bottoms - bottom_centre[1]) < _BASELINE_TOLERANCE * numeral_px + _MAX_SLOPE * np.abs(dx)
    # In a steep view the baseline slants, and the M gives its slope.
    is_m = (marks.classes == M) & (marks.confidence > _CONFIDENT)
    m_indices = np.flatnonzero(on_line & is_m & (np.abs(dx - 2 * numeral_px) < numeral_px))
    for slant in (marks.bottoms[m_indices] - bottom_centre[1]) / dx[m_indices]:
        on_line |= np.abs(marks.bottoms - bottom_centre[1] - slant * dx) < _BASELINE_TOLERANCE * numeral_px
    # Some shipyards centre a tall digit on its M, so that it hangs below the baseline.
    is_centred = np.abs(marks.centres[:, 1] - bottom_centre[1] + numeral_px / 2) < _CENTRE_TOLERANCE * numeral_px
    on_line |= (marks.heights > TALL_DIGIT_RATIO * numeral_px) & is_centred
    row = marks[on_line & (marks.objectness > _MIN_OBJECTNESS)]
    row = row[np.argsort(row.centres[:, 0])]
    row_dx = row.centres[:, 0] - bottom_centre[0]
    is_near = np.abs(row_dx) < np.where(row_dx > 0, _MAX_M_RIGHT, _MAX_M_LEFT) * numeral_px
    m_scores = row.scores[:, M] * is_near * (row.classes == M)
    has_m = bool(m_scores.max(initial=0) > _MIN_M_SCORE)
    right_limit = float(row.boxes[m_scores.argmax(), 0]) if has_m else bottom_centre[0] + _DIGITS_RIGHT * numeral_px
    digits = row[(row.centres[:, 0] < right_limit) & (row.classes != M)]
    if not len(digits):
        return MetreMark(digits, has_m, True, False)
    # The digits of one number are equally tall. A speck of rust or a painted line beside them seldom is.
    digit_height = float(digits.heights[digits.objectness.argmax()])
    has_same_height = np.abs(np.log(digits.heights / digit_height)) < _LOG_HEIGHT_TOLERANCE
    digits = digits[has_same_height | (digits.objectness > _ANY_HEIGHT_OBJECTNESS)]
    digits = digits[np.sort(np.argsort(-digits.objectness)[:3])]
    gap = (right_limit if has_m else bottom_centre[0] - _GAP_LEFT * numeral_px) - float(digits.boxes[-1, 2])
    has_right_gap = gap > _MIN_GAP_WIDTHS * max(float(digits.widths[-1]), _MIN_DIGIT_ASPECT * digit_height)
    is_left_visible = float(digits.boxes[0, 0]) - max(gap, 0) - _LEADING_ASPECT * digit_height > left_edge
    # Two digits that touch can be boxed as one, which is then wider than the column's other numerals.
    numerals = marks[(marks.classes != M) & (marks.confidence > _CONFIDENT)]
    max_aspect = _MERGED_ASPECT_RATIO * np.median(numerals.widths / numerals.heights) if len(numerals) else np.inf
    is_merged = len(digits) == 1 and digits.widths[0] / digit_height > max_aspect
    return MetreMark(digits, has_m, has_right_gap, is_left_visible and not is_merged)


def decode_metre(marks: dict[int, MetreMark]) -> tuple[int, dict[int, float]]:
    """Return the most likely base metre, and the log likelihood of each offset from it.

    The keys of `marks` are each mark's height above that base, in metres.
    """
    readable = {offset: mark for offset, mark in marks.items() if len(mark.digits)}
    if not any(mark.digits.confidence.max() > _READABLE for mark in readable.values()):
        raise RefusalError(RefusalReason.NO_METRE)
    # No ship has a mark for 0 m.
    bases = np.arange(max(1 - min(readable), 0), MAX_METRE + 1 - max(readable))
    if len(bases) < 2:
        raise RefusalError(RefusalReason.METRE_UNCLEAR)
    number_scores = [mark.score_numbers() for mark in readable.values()]
    base_scores = np.array([scores[bases + offset] for offset, scores in zip(readable, number_scores, strict=True)])
    # Few ships draw under a metre or over _DEEP_M, so a single 1 is more probably part of a longer number.
    is_shallow, is_zero, is_deep = bases + max(readable) <= 1, bases == 0, bases > _DEEP_M
    total = base_scores.sum(0) - _SHALLOW_PENALTY * is_shallow - _SHALLOW_PENALTY * is_zero - _DEEP_PENALTY * is_deep
    best = int(total.argmax())
    # The best base may still fit poorly, so more marks must agree with it than clearly contradict it.
    agrees = base_scores[:, best] > _AGREES
    contradicts = (base_scores[:, best] < _CONTRADICTS) & (np.max(number_scores, 1) > _LEGIBLE)
    if agrees.sum() <= contradicts.sum():
        raise RefusalError(RefusalReason.METRE_UNCLEAR)
    return int(bases[best]), dict(zip((bases - bases[best]).tolist(), total.tolist(), strict=True))
