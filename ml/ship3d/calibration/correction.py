"""Decides which values of a camera file to correct."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.sampling import sample_evenly
from quaysight.ml.ship3d.calibration.fit import fit_camera, match_pairs
from quaysight.ml.ship3d.calibration.observations import MAX_FRAMES, ObservedBoxes
from quaysight.ml.ship3d.calibration.problem import NAMES, NO_CHANGE, PRIOR, Problem, apply_estimate
from quaysight.ml.ship3d.calibration.search import fit_tilt_and_height
from quaysight.ml.ship3d.calibration.validation import find_best_fit
from quaysight.ml.ship3d.geometry.camera import Camera

_MAX_SIGMA_RATIO = 0.7
"""Of the prior's standard error. A value that the data narrow less than this stays as the file has it."""

_MIN_SIGNIFICANCE = 5.0
"""In standard errors. A correct file must stay unchanged, and a detector's bias reaches three or four."""

_MIN_MOVE_DEG = 0.4  # A smaller change of pan or tilt is not reported as a move.
_MAX_HORIZON_RESIDUAL = 4  # In standard errors. Within it, the fit agrees with the horizon.
_MOVE_QUANTILE = 0.8  # The first and the last fifth of the pairs are tested for another pan and tilt.
_MIN_MOVE_SHIPS = 2  # One ship's AIS error can resemble a camera move.
_MIN_SUPPORT_RATIO, _SUPPORT_FLOOR = 2, 0.5  # A move must fit far better, even where the estimate matches nothing.


@dataclass(frozen=True)
class Calibration:
    """A corrected camera, with the evidence for its corrections."""

    camera: Camera
    clock_correction_s: float = 0.0
    uncertainties: dict[str, float] = field(default_factory=dict)
    """Half the width of a 95 % interval, for each value that the data determine. Fractions for focal and height."""
    corrected: tuple[str, ...] = ()
    ships: int = 0
    boxes: int = 0
    used_horizon: bool = False
    moved_at: datetime | None = None
    note: str = ""


def calibrate(camera: Camera, observed: ObservedBoxes, horizon: FloatArray | None, tracks: pa.Table) -> Calibration:
    """Return `camera` with those values corrected that the boxes, AIS `tracks` and horizon clearly contradict."""
    observed = observed[np.isin(observed.seconds, sample_evenly(np.unique(observed.seconds).tolist(), MAX_FRAMES))]
    full_problem = Problem.from_tracks(camera, observed, horizon, tracks)
    best, rejection = find_best_fit(full_problem)
    problem = full_problem.select_pairs(best.pairs[: 0 if rejection else None])
    fit = fit_camera(problem, NO_CHANGE if rejection else best.estimate, tolerances=(50, 0) if rejection else (0,))
    sigmas, free = fit.sigmas, fit.sigmas < _MAX_SIGMA_RATIO * PRIOR
    determined = free.copy()
    # Two errors can hide each other, so the weakest change is reverted until one is significant or none remains.
    while free.any():
        # A wide tolerance recovers the matches after a value is reverted, but also admits wrong ones.
        refits = (fit_camera(problem, fit.estimate * free, free, tolerances) for tolerances in ((30, 5, 0), (0,)))
        fit = max(refits, key=lambda refit: refit.support)
        significance = np.where(free, np.abs(fit.estimate) / fit.sigmas, np.inf)
        if significance[free].max() > _MIN_SIGNIFICANCE:
            break
        free[significance.argmin()] = False
    estimate = fit.estimate * free
    corrected, undetermined = (tuple(np.array(NAMES)[mask].tolist()) for mask in (free, ~determined))
    moved_at = None if rejection else _detect_move(full_problem, estimate)
    notes = [
        rejection,
        f"corrected {', '.join(corrected)}" if corrected else "the camera file fits" * bool(determined.any()),
        undetermined and f"the data cannot determine {', '.join(undetermined)}, so the file's value is used",
        moved_at and f"the camera seems to have moved by {moved_at:%Y-%m-%d %H:%M:%S} UTC; split the recording there",
    ]
    intervals = {name: round(2 * float(sigmas[index]), 4) for index, name in enumerate(NAMES) if determined[index]}
    return Calibration(
        apply_estimate(camera, estimate),
        round(float(estimate[5]), 3),
        intervals,
        corrected,
        len(set(problem.mmsi)),
        len(problem.box_index),
        bool(horizon is not None and np.abs(problem.compute_horizon_residuals(estimate)).max() < _MAX_HORIZON_RESIDUAL),
        moved_at,
        "; ".join(note for note in notes if isinstance(note, str) and note),
    )


def _detect_move(problem: Problem, estimate: FloatArray) -> datetime | None:
    """Return the time from which, or until which, another pan and tilt fit far better, if there is one."""
    times, pan_and_tilt = problem.observed.seconds[problem.box_index], np.array([1, 1, 0, 0, 0, 0], bool)
    for side in (-1, 1):
        part = problem.select_pairs(np.flatnonzero(side * times >= np.quantile(side * times, _MOVE_QUANTILE)))
        pans = [estimate + np.eye(6)[0] * pan_change for pan_change in np.arange(-10, 10.1, 0.5)]
        start = max(
            (fit_tilt_and_height(part, candidate, np.zeros(1)) for candidate in pans),
            key=lambda candidate: match_pairs(part, candidate, 10).support,
        )
        other = fit_camera(part, start, pan_and_tilt, (10, 3, 0))
        differs = np.abs(other.estimate - estimate)[:2].max() > _MIN_MOVE_DEG
        is_move = differs and len(set(part.mmsi[other.pairs])) >= _MIN_MOVE_SHIPS
        if is_move and other.support > _MIN_SUPPORT_RATIO * max(match_pairs(part, estimate).support, _SUPPORT_FLOOR):
            moments = np.unique(times)
            match_counts = [
                np.bincount(np.searchsorted(moments, times[p]), minlength=len(moments))
                for p in (match_pairs(problem, candidate).pairs for candidate in (other.estimate, estimate))
            ]
            change = min(int(np.cumsum(side * (match_counts[1] - match_counts[0])).argmax()) + 1, len(moments) - 1)
            return datetime.fromtimestamp(moments[change], UTC)
    return None
