"""Decides between a reading and a refusal. Crops are pooled, since accepting the first that passes admits errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quaysight.ml.draft.options import DEFAULT_OPTIONS, ReadOptions
from quaysight.ml.draft.refusal_reasons import RefusalReason
from quaysight.ml.draft.scale.decoding import ALTERNATE_UNITS, METRIC
from quaysight.ml.draft.scale.measurement import Measurement

Outcome = Measurement | RefusalReason

_MIN_METRE_MARGIN = 2.8  # Log odds of the best metre over the next.
_CONCLUSIVE_UNCERTAINTY_M = 0.018
_CONCLUSIVE_MARGIN = 5.0
"""It requires two metre marks. About 1 in 150 rendered marks is confidently misread in any one crop."""

_TENS_MARGIN = 3.5  # Log odds against a leading 1. With no detection of it they are 3.9 for each metre mark.
_NEAR_TOLERANCE_M = 0.45  # The largest error of a rough draft.
_MAX_COLUMN_DIFFERENCE_M = 0.1
_IMPOSSIBLE = -100.0
_MAX_TENS_DRAFT_M = 9  # From this draft up, the metre marks above the water were decoded with a tens digit.
_MAX_MEDIAN_RATIO = 1.5  # The crops' median uncertainty may exceed `max_uncertainty_m` by this factor.


def is_conclusive(outcome: Outcome) -> bool:
    """Return True if `outcome` needs no test-time augmentation."""
    # Where every row has the same thin leading 1, one crop can miss them all.
    if isinstance(outcome, RefusalReason) or outcome.numbering is not METRIC:
        return False
    _, margin = _find_best_offset(outcome.metre_log_odds)
    return outcome.uncertainty_m < _CONCLUSIVE_UNCERTAINTY_M and margin > _CONCLUSIVE_MARGIN


def may_lack_tens(outcome: Outcome, has_tall_digits: bool) -> bool:
    """Return True if a thin leading 1 may be missed in every metre mark: beside tall digits, or if weakly detected."""
    if isinstance(outcome, RefusalReason) or outcome.numbering is not METRIC or outcome.draft_m >= _MAX_TENS_DRAFT_M:
        return False
    log_odds = outcome.metre_log_odds
    return has_tall_digits or log_odds.get(10, _IMPOSSIBLE) > log_odds[0] - _TENS_MARGIN


def combine_crops(
    outcomes: Sequence[Outcome], options: ReadOptions = DEFAULT_OPTIONS, tens_checks: Sequence[Outcome] = ()
) -> Outcome:
    """Return one column's pooled outcome. A majority of `outcomes` must be measurements, all on one scale.

    `tens_checks` come from crops too distorted to measure from, and vote only on a leading 1.
    """
    measurements = [outcome for outcome in outcomes if isinstance(outcome, Measurement)]
    if 2 * len(measurements) <= len(outcomes):
        return max((outcome for outcome in outcomes if isinstance(outcome, RefusalReason)), key=rank_outcome)
    if len({item.numbering for item in measurements}) > 1:
        return RefusalReason.METRE_UNCLEAR
    reference = min(measurements, key=lambda item: item.uncertainty_m)
    offsets = [_compute_offset(reference, item) for item in measurements]
    if any(offsets) and reference.numbering is not METRIC:
        return RefusalReason.METRE_UNCLEAR
    # A crop whose metre is unreadable also votes, with uniform odds.
    abstentions = [item for item in outcomes if item is RefusalReason.NO_METRE or item is RefusalReason.METRE_UNCLEAR]
    voter_count = len(measurements) + len(abstentions)
    votes = [(item.metre_log_odds, offset) for item, offset in zip(measurements, offsets, strict=True)]
    log_odds = {
        candidate: sum(vote.get(candidate - offset, _IMPOSSIBLE) for vote, offset in votes) / voter_count
        for candidate in reference.metre_log_odds
    }
    # A leading 1 is missed far more often than it is spurious, so one crop that detects it forces a tie.
    best = _find_best_offset(log_odds)[0]
    for item in (*measurements, *tens_checks):
        if isinstance(item, Measurement) and _compute_offset(reference, item) == best + 10:
            log_odds[best + 10] = log_odds[best]
    if isinstance(candidate := _choose_offset(reference, log_odds, options.near_m), RefusalReason):
        return candidate
    correction_m = candidate * reference.offset_step_m
    drafts = np.array([item.draft_m for item in measurements]) - np.array(offsets) * reference.offset_step_m
    weights = np.array([item.uncertainty_m for item in measurements]) ** -2
    draft_m = float(np.average(drafts, weights=weights))
    # The crops' errors are correlated, so their count does not reduce the uncertainty. Their scatter adds to it.
    uncertainty_m = float(np.hypot(weights.mean() ** -0.5, 2 * drafts.std()))
    # One precise crop must not outvote two imprecise ones, as at a wet band that resembles water.
    if max(uncertainty_m, np.median(weights**-0.5) / _MAX_MEDIAN_RATIO) > options.max_uncertainty_m:
        return RefusalReason.WATER_UNCLEAR
    scale_points = {value + correction_m: point for value, point in reference.scale_points.items()}
    draft_m += correction_m
    return replace(
        reference, draft_m=draft_m, uncertainty_m=uncertainty_m, scale_points=scale_points, metre_log_odds={0: 0.0}
    )


def _compute_offset(reference: Measurement, item: Measurement) -> int:
    """Return how many whole offset steps `item` is above `reference`."""
    return round((item.draft_m - reference.draft_m) / reference.offset_step_m)


def _choose_offset(reference: Measurement, log_odds: dict[int, float], near_m: float | None) -> int | RefusalReason:
    """Return the offset to add to `reference`. Clear marks override `near_m`, which may be for the ship's other end."""
    best, margin = _find_best_offset(log_odds)
    if near_m is None or margin > _CONCLUSIVE_MARGIN:
        return best if margin >= _MIN_METRE_MARGIN else RefusalReason.METRE_UNCLEAR
    likely = [candidate for candidate in log_odds if log_odds[candidate] > log_odds[best] - _MIN_METRE_MARGIN]
    tolerance_m = _NEAR_TOLERANCE_M if len(likely) > 1 else 1 - _NEAR_TOLERANCE_M / 3
    drafts_m = {candidate: reference.draft_m + candidate * reference.offset_step_m for candidate in likely}
    near = [candidate for candidate in likely if abs(drafts_m[candidate] - near_m) <= tolerance_m]
    return near[0] if len(near) == 1 else RefusalReason.METRE_UNCLEAR if near else RefusalReason.NOT_NEAR


def combine_columns(outcomes: Sequence[Outcome]) -> Outcome:
    """Return the best outcome, unless columns disagree. A scale in default units overrides one in alternate units."""
    measurements = [outcome for outcome in outcomes if isinstance(outcome, Measurement)]
    measurements = [item for item in measurements if item.numbering not in ALTERNATE_UNITS.values()] or measurements
    if measurements and np.ptp([outcome.draft_m for outcome in measurements]) > _MAX_COLUMN_DIFFERENCE_M:
        return RefusalReason.COLUMNS_DISAGREE
    return max(measurements or outcomes, key=rank_outcome, default=RefusalReason.NO_MARKS)


def rank_outcome(outcome: Outcome) -> float:
    """Return a sort key: refusals by the stage that they reached, then readings by increasing precision."""
    if isinstance(outcome, RefusalReason):
        return outcome.stage_index
    return len(RefusalReason) + 1 / (1 + outcome.uncertainty_m)


def _find_best_offset(log_odds: dict[int, float]) -> tuple[int, float]:
    """Return the most likely offset, and its margin over the second."""
    ranked = sorted(log_odds, key=log_odds.__getitem__, reverse=True)
    return ranked[0], log_odds[ranked[0]] - (log_odds[ranked[1]] if len(ranked) > 1 else _IMPOSSIBLE)
