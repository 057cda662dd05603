"""Estimates the mean water level in waves."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.refusal_reasons import RefusalError, RefusalReason

_MAX_UNCERTAINTY_M = 0.25
_CALM_M = 0.012  # The standard deviation of a level that needs no whole waves.
_NORMAL_MODE_FRACTION, _MAX_MODE_FRACTION = 0.15, 0.36
"""Fractions of frames at one level. A sine spends 0.17 of its time at its crest, a steep wave 0.3 in its trough."""

_MIN_VALID_FRACTION = 0.3
_SYSTEMATIC_FRACTION = 0.7  # Of one frame's uncertainty. Errors in marks and waterline largely repeat across frames.
_MAX_BURST_FRAMES, _MAX_AUTOCORRELATION = 60, 0.3  # Below both, the levels count as independent samples.
_SEGMENT_S, _MODE_RADIUS = 4, 0.04  # Levels within this fraction of their segment's range count as one level.
_MIN_MODE_FRAMES = 40  # The smallest denominator, since a few photos of a short burst agree by chance.
_HYSTERESIS = 0.3  # In standard deviations of the level. Smaller excursions are ripples.
_MIN_WAVES, _FEW_WAVES_ERROR = 3, 0.7  # With fewer waves, the error is this many standard deviations over their count.


@dataclass(frozen=True)
class MeanLevel:
    draft_m: float
    uncertainty_m: float
    wave_count: int
    """The count of whole waves. 0 in calm water, and for photos too far apart to follow a wave."""
    span_s: tuple[float, float]


def compute_mean_level(seconds: FloatArray, levels_m: FloatArray, uncertainties_m: FloatArray) -> MeanLevel:
    """Return the mean of `levels_m`, which are in time order with NaN for unread frames, or raise RefusalError."""
    is_valid = ~np.isnan(levels_m)
    if is_valid.sum() < max(2, _MIN_VALID_FRACTION * len(is_valid)):
        raise RefusalError(RefusalReason.FEW_FRAMES)
    span = slice(int(is_valid.argmax()), len(is_valid) - int(is_valid[::-1].argmax()))
    times, levels = seconds[is_valid], levels_m[is_valid]
    deviations = levels - levels.mean()
    systematic_m = _SYSTEMATIC_FRACTION * float(np.median(uncertainties_m[is_valid]))
    # Photos that are far apart in time have little autocorrelation.
    is_uncorrelated = deviations[1:] @ deviations[:-1] < _MAX_AUTOCORRELATION * (deviations @ deviations)
    is_independent = len(levels) < _MAX_BURST_FRAMES and is_uncorrelated
    if levels.std() < _CALM_M or is_independent:
        scatter = _compute_margin(levels) if is_independent else levels.std()
        result = MeanLevel(float(levels.mean()), float(np.hypot(systematic_m, scatter)), 0, (times[0], times[-1]))
    else:
        filled = np.interp(seconds[span], times, levels)
        mode_fraction = _compute_mode_fraction(times, levels)
        missing_fraction = 1 - float(is_valid[span].mean()) + 2 * max(mode_fraction - _NORMAL_MODE_FRACTION, 0)
        result = _average_whole_waves(seconds[span], filled, systematic_m, missing_fraction)
        if mode_fraction > _MAX_MODE_FRACTION:
            raise RefusalError(RefusalReason.LEVEL_STICKS)
    if result.uncertainty_m > _MAX_UNCERTAINTY_M:
        raise RefusalError(RefusalReason.FEW_WAVES)
    return result


def _compute_mode_fraction(seconds: FloatArray, levels: FloatArray) -> float:
    """Return the largest fraction of frames at one level. It is high if a hull edge is mistaken for the waterline.

    The tolerance follows the amplitude of each segment, so that calm water between wakes does not count.
    """
    segments = np.array_split(levels, np.clip(round(np.ptp(seconds) / _SEGMENT_S), 1, len(levels)))
    radii = np.concatenate(
        [np.full(len(part), _MODE_RADIUS * np.ptp(np.quantile(part, (0.1, 0.9)))) for part in segments]
    )
    lows, highs = np.sort(levels - radii), np.sort(levels + radii)
    counts = np.arange(1, len(levels) + 1) - np.searchsorted(highs, lows, "right")
    return float(counts.max() / max(len(levels), _MIN_MODE_FRAMES))


def _average_whole_waves(
    seconds: FloatArray, levels: FloatArray, systematic_m: float, missing_fraction: float
) -> MeanLevel:
    """Return the time-weighted mean between the first and last crossings that bound whole waves."""
    deviations = levels - np.trapezoid(levels, seconds) / np.ptp(seconds)
    # A wave spans two crossings of the mean.
    significant = np.flatnonzero(np.abs(deviations) > _HYSTERESIS * deviations.std())
    sign_changes = np.flatnonzero(np.diff(np.sign(deviations[significant])))
    before, after = significant[sign_changes], significant[sign_changes + 1]
    steps_s = seconds[after] - seconds[before]
    crossings = seconds[before] + steps_s * deviations[before] / (deviations[before] - deviations[after])
    if len(ends := crossings[::2]) < 2:
        raise RefusalError(RefusalReason.FEW_WAVES)
    wave_count, grid = len(ends) - 1, np.linspace(ends[0], ends[-1], 4 * len(seconds))
    # A Hann window keeps uneven first and last waves from biasing the mean.
    weights = np.hanning(len(grid)) if wave_count >= _MIN_WAVES else None
    mean = float(np.average(np.interp(grid, seconds, levels), weights=weights))
    wave_means = np.array([np.interp(np.linspace(a, b, 50), seconds, levels).mean() for a, b in pairwise(ends)])
    scatter = (
        _compute_margin(wave_means) if wave_count >= _MIN_WAVES else _FEW_WAVES_ERROR * deviations.std() / wave_count
    )
    # Frames are lost more often at crests than in troughs.
    uncertainty = np.linalg.norm([systematic_m, scatter, missing_fraction * deviations.std()])
    return MeanLevel(mean, float(uncertainty), wave_count, (float(ends[0]), float(ends[-1])))


def _compute_margin(samples: FloatArray) -> float:
    """Return the half width of the 95 % Student's t interval for the mean of `samples`."""
    from scipy.special import stdtrit

    return float(stdtrit(len(samples) - 1, 0.975) * samples.std(ddof=1) / len(samples) ** 0.5)
