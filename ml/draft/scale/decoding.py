"""Decodes scales that label each row with its full value: decimetres, and feet in Arabic or Roman numerals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.draft.marks import CHARACTERS, FOOT_M, FULL_OBJECTNESS, PITCH_M, Marks, format_roman
from quaysight.ml.draft.options import ReadOptions, Units
from quaysight.ml.draft.refusal_reasons import RefusalError, RefusalReason

_MAX_DRAFT_M = 27
_LOG_MISSED, _MISREAD, _SPURIOUS = np.log(0.06), 0.015, 0.03  # Likelihoods of a deletion, substitution and insertion.
_MIN_SCALE_MARGIN = 4.0  # Log odds of the best scale over the second.
_MIN_LEGIBLE_SCORE, _AGREEMENT_MARGIN = -2.5, 1.5  # A row's best log likelihood, and a label's distance from it.
_MAX_DECODED_ROWS = 16
_NEAR_LOG_TOLERANCE = 0.3  # A rough draft selects the units whose draft is within about 30 % of it.
_MIN_ROW_CONFIDENCE = 0.3  # A row needs one such mark to be decoded.
_MIN_ROW_SCORE = -9  # A floor on the log likelihood, so that one row cannot veto a scale.
_MIN_AGREEMENT, _LOWEST_ROWS = 0.5, 4  # This fraction must agree, of all legible rows and of the lowest ones.
_MIN_LEGIBLE_ROWS = 3  # With fewer, a mismatch means too few marks rather than no scale.
_MAX_AMBIGUOUS_ROW, _MIN_DECIMETRE_ROW = 10, 6  # Top row and water row. Small numbers fit both unit systems.
_FAINT_MISREAD = 0.05  # Added to _MISREAD in proportion to a mark's lack of confidence.


@dataclass(frozen=True)
class Scale:
    name: str
    pitch_m: float
    get_labels: Callable[[int], tuple[str, ...]]
    """Returns the valid texts for a row, counted in pitches from the keel."""


def _get_metric_labels(row: int) -> tuple[str, ...]:
    return (str(2 * row % 10),) if row % 5 else (f"{row // 5}M", str(row // 5))


METRIC = Scale("metric", PITCH_M, _get_metric_labels)
DECIMETRES = Scale(
    "decimetres", PITCH_M, lambda row: (str(2 * row), *(_get_metric_labels(row)[:1] if row % 5 == 0 else ()))
)
FEET = Scale("feet", FOOT_M, lambda row: (str(row),))
ROMAN = Scale("roman", FOOT_M, lambda row: (format_roman(min(row, 89)),))
_SCALES = (METRIC, DECIMETRES, FEET, ROMAN)

ALTERNATE_UNITS = {
    DECIMETRES: Scale("even feet", 2 * FOOT_M, DECIMETRES.get_labels),
    FEET: Scale("every decimetre", PITCH_M / 2, FEET.get_labels),
}
"""The less common scale that has the same labels in the other unit system."""


@dataclass(frozen=True)
class ScaleMatch:
    scale: Scale
    start_row: int
    """The height of the column's row 0, in pitches above the keel."""
    log_odds: dict[int, float]
    """The log likelihood of each offset from that height."""


def match_scale(text_lines: dict[int, Marks]) -> ScaleMatch:
    """Return the scale and start height that best explain `text_lines` (by row), or raise RefusalError."""
    confident_rows = sorted(row for row, marks in text_lines.items() if marks.confidence.max() > _MIN_ROW_CONFIDENCE)
    rows = confident_rows[:_MAX_DECODED_ROWS]
    if len(rows) < 2:
        raise RefusalError(RefusalReason.FEW_MARKS)
    log_likelihoods = np.array([_score_vocabulary(text_lines[row]) for row in rows])
    by_row = {scale: _score_start_rows(scale, log_likelihoods, np.array(rows)) for scale in _SCALES}
    totals = {scale: row_scores.clip(min=_MIN_ROW_SCORE).sum(0) for scale, row_scores in by_row.items()}
    best, second = sorted(_SCALES, key=lambda scale: -totals[scale].max())[:2]
    start_row = int(totals[best].argmax())
    # The best of all scales may still be a poor match, as for a tank's name or a staff gauge.
    is_legible = log_likelihoods.max(1) > _MIN_LEGIBLE_SCORE
    agrees = (by_row[best][:, start_row] > log_likelihoods.max(1) - _AGREEMENT_MARGIN) & is_legible
    if best is not METRIC:
        # Rows may be miscounted across a gap, so the lowest rows, which determine the draft, must agree.
        min_count = max(2 + (len(rows) > 2), _MIN_AGREEMENT * is_legible.sum())
        if agrees.sum() < min_count or agrees[is_legible][:_LOWEST_ROWS].mean() < _MIN_AGREEMENT:
            has_enough_rows = is_legible.sum() >= _MIN_LEGIBLE_ROWS
            raise RefusalError(RefusalReason.NO_SCALE if has_enough_rows else RefusalReason.FEW_MARKS)
        if totals[best].max() - totals[second].max() < _MIN_SCALE_MARGIN:
            has_same_units = best.pitch_m == second.pitch_m
            raise RefusalError(RefusalReason.METRE_UNCLEAR if has_same_units else RefusalReason.UNITS_UNCLEAR)
    # Rows repeat their tens digit in one typeface, so their errors are correlated.
    log_odds = totals[best] / max(len(rows) / 3, 1) ** 0.5
    return ScaleMatch(best, start_row, {height - start_row: value for height, value in enumerate(log_odds.tolist())})


def resolve_units(match: ScaleMatch, water_row: float, top_row: int, options: ReadOptions) -> Scale:
    """Return the scale in its actual units. By default 24, 26, 28 are decimetres and 24, 25, 26 are feet.

    Small numbers are ambiguous, and are refused unless `options` gives the units or a rough draft.
    """
    default, other = match.scale, ALTERNATE_UNITS.get(match.scale)
    if other is None:
        return default
    if options.units:
        return default if (options.units is Units.FEET) == (default is FEET) else other
    if options.near_m:
        draft_rows = max(match.start_row + water_row, 0.1)
        ratios = [abs(np.log(draft_rows * scale.pitch_m / options.near_m)) for scale in (default, other)]
        if min(ratios) < _NEAR_LOG_TOLERANCE:
            return (default, other)[int(np.argmin(ratios))]
    has_small_numbers = match.start_row + top_row <= _MAX_AMBIGUOUS_ROW
    if has_small_numbers or (default is DECIMETRES and match.start_row + water_row < _MIN_DECIMETRE_ROW):
        raise RefusalError(RefusalReason.UNITS_UNCLEAR)
    return default


def _score_start_rows(scale: Scale, log_likelihoods: FloatArray, rows: IntArray) -> FloatArray:
    """Return (rows, start heights): each row's log likelihood for each height of row 0 on `scale`."""
    label_indices = _build_vocabulary()[2][scale]
    heights = np.arange(len(label_indices)) + rows[:, None]
    labels = label_indices[heights.clip(0, len(label_indices) - 1)]
    row_scores = log_likelihoods[np.arange(len(rows))[:, None, None], labels].max(2)
    return np.where((heights > 0) & (heights < len(label_indices)), row_scores, -np.inf)


def _score_vocabulary(text_line: Marks) -> FloatArray:
    """Return each vocabulary text's log likelihood, by its best edit alignment with the marks in `text_line`."""
    texts, lengths, _ = _build_vocabulary()
    confidence = (text_line.objectness / FULL_OBJECTNESS).clip(max=1)
    scores = text_line.scores * (confidence / text_line.objectness)[:, None]
    # A bare stroke is a 1 or an I, depending on its neighbours.
    strokes = [CHARACTERS.index("1"), CHARACTERS.index("I")]
    scores[:, strokes] = scores[:, strokes].sum(1, keepdims=True)
    skipped = _LOG_MISSED * np.arange(texts.shape[1] + 1)
    best = np.tile(skipped, (len(texts), 1))
    match_scores = np.log(scores + _MISREAD + _FAINT_MISREAD * (1 - confidence[:, None]))
    for class_scores, spurious in zip(match_scores, np.log((1 - confidence) ** 2 + _SPURIOUS), strict=True):
        matched, best = best[:, :-1] + class_scores[texts], best + spurious
        best[:, 1:] = np.maximum(best[:, 1:], matched)
        best = np.maximum.accumulate(best - skipped, 1) + skipped
    return np.asarray(best[np.arange(len(texts)), lengths])


@cache
def _build_vocabulary() -> tuple[IntArray, IntArray, dict[Scale, IntArray]]:
    """Return the texts as padded class indices, their lengths, and each scale's (rows, 2) text indices."""
    text_indices: dict[str, int] = {}
    label_indices = {}
    for scale in _SCALES:
        rows = range(round(_MAX_DRAFT_M / scale.pitch_m))
        labels = (scale.get_labels(row)[variant] for row in rows for variant in (0, -1))
        indices = [text_indices.setdefault(text, len(text_indices)) for text in labels]
        label_indices[scale] = np.reshape(indices, (-1, 2))
    longest = max(map(len, text_indices))
    texts = np.array([[CHARACTERS.index(c) for c in text.ljust(longest, "0")] for text in text_indices])
    return texts, np.array(list(map(len, text_indices))), label_indices
