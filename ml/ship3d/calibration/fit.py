"""Alternates between matching boxes with ships and fitting the camera to the matches."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import approx_fprime, least_squares

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.ship3d.calibration.problem import MMSI_RANGE, NO_POSITION_PX, PRIOR, Problem

_MAX_COST = 16.0
"""Squared standard errors, beyond which a box and a ship are not matched."""
_DRIFT_FACTORS = np.array([[1, 1, 1], [3, 2, 10]])
"""Multiply the frame errors. Those of a ship whose shape is assumed drift as it is viewed from another side."""
_CORRELATED_FRAMES = 8
"""A ship's error persists over about this many frames, as its AIS fix does."""
_CAUCHY_SCALE, _MAX_EVALUATIONS = 2.5, 6
_ALL_FREE = np.ones(6, bool)
_COST_SCALE, _DEVIATION_SCALE = 12, 8
"""A match's support falls by e at this cost, and at this squared deviation from its ship's median residual."""
_ASSUMED_SHAPE_COST, _ASSUMED_SHAPE_SUPPORT = 3, 0.6
"""A ship whose shape is assumed fits almost any box, so it is matched later and counts less."""
_PRIOR_PENALTY = 0.01
"""Support lost for each squared standard error of change, so that the smaller of two equal corrections wins."""


@dataclass(frozen=True)
class Fit:
    """An estimate, its standard errors, and the matching under it."""

    estimate: FloatArray
    sigmas: FloatArray
    pairs: IntArray
    """Indices of the problem's matched pairs."""
    support: float
    """The mean count of well-fitting boxes in a frame."""


def fit_camera(
    problem: Problem, estimate: FloatArray, free: FloatArray = _ALL_FREE, tolerances: tuple[float, ...] = (12, 5, 2, 0)
) -> Fit:
    """Return the fit of the `free` values after one round for each of `tolerances`, in `Problem.unit_px`."""
    sigmas = PRIOR
    for tolerance in tolerances:
        matched = problem.select_pairs(match_pairs(problem, estimate, tolerance).pairs)
        estimate, sigmas = _solve_least_squares(matched, estimate, free, tolerance)
    return replace(match_pairs(problem, estimate), sigmas=sigmas)


def match_pairs(problem: Problem, estimate: FloatArray, tolerance: float = 0) -> Fit:
    """Return the greedy one-to-one matching of boxes and targets under `estimate`."""
    residuals, tolerance_px = problem.compute_residuals(estimate), tolerance * problem.unit_px
    costs = (residuals**2 / (problem.frame_errors**2 + problem.ship_errors**2 + tolerance_px**2)).sum(1)
    # A ship that a person named is matched however badly it fits.
    pairs = np.flatnonzero(costs < np.where(problem.observed.mmsi > 0, NO_POSITION_PX, _MAX_COST)[problem.box_index])
    pairs = pairs[np.argsort(costs[pairs] + _ASSUMED_SHAPE_COST * problem.shape_assumed[pairs])]
    frame_index = np.unique(problem.observed.seconds, return_inverse=True)[1][problem.box_index]
    for key in (problem.box_index, frame_index * MMSI_RANGE + problem.mmsi):
        pairs = pairs[np.sort(np.unique(key[pairs], return_index=True)[1])]
    # Where AIS leaves the antenna's position on the hull open, what counts is that the residual stays constant.
    residuals, (mmsis, ship_index) = residuals[pairs], np.unique(problem.mmsi[pairs], return_inverse=True)
    medians = np.array([np.median(residuals[ship_index == index], 0) for index in range(len(mmsis))]).reshape(-1, 3)
    deviations = (residuals - medians[ship_index]) / np.hypot(problem.frame_errors[pairs], tolerance_px)
    quality = np.exp(-costs[pairs] / _COST_SCALE - (deviations[:, :2] ** 2).sum(1) / _DEVIATION_SCALE)
    quality *= np.where(problem.shape_assumed[pairs], _ASSUMED_SHAPE_SUPPORT, 1)
    support = quality.sum() / max(np.count_nonzero(np.bincount(frame_index)), 1)
    return Fit(estimate, PRIOR, pairs, float(support - _PRIOR_PENALTY * ((estimate / PRIOR) ** 2).sum()))


def _solve_least_squares(
    problem: Problem, estimate: FloatArray, free: FloatArray, tolerance: float
) -> tuple[FloatArray, FloatArray]:
    """Return the robust estimate and its standard errors. A ship's mean residual counts once, over all its frames."""
    _, ship_index, counts = np.unique(problem.mmsi, return_inverse=True, return_counts=True)
    if not free.any() or not (len(counts) or problem.horizon is not None):
        return estimate, PRIOR
    averaging = (ship_index == np.arange(len(counts))[:, None]) / counts[:, None]
    frame_errors, ship_errors = problem.frame_errors * _DRIFT_FACTORS[problem.shape_assumed], problem.ship_errors
    mean_errors = np.sqrt(1 + averaging @ (frame_errors / ship_errors) ** 2 / counts[:, None])

    def expand_estimate(scaled: FloatArray) -> FloatArray:
        expanded = estimate.astype(float)
        expanded[free] = scaled * PRIOR[free]
        return expanded

    def compute_residuals(scaled: FloatArray) -> FloatArray:
        residuals = problem.compute_residuals(expand_estimate(scaled)).clip(-1e3, 1e3)
        means = averaging @ (residuals / ship_errors)
        deviations = (residuals - means[ship_index] * ship_errors) / frame_errors
        horizon = problem.compute_horizon_residuals(expand_estimate(scaled))
        return np.concatenate([deviations.ravel(), (means / mean_errors).ravel(), horizon, scaled])

    def compute_loss(squares: FloatArray) -> FloatArray:
        """Return a weighted Cauchy loss and its two derivatives. The prior's terms, which come last, stay quadratic."""
        weights, scales = np.ones(len(squares)), np.full(len(squares), (_CAUCHY_SCALE + tolerance) ** 2)
        weights[: frame_errors.size] = np.repeat(1 / (counts / _CORRELATED_FRAMES).clip(1)[ship_index], 3)
        scales[-free.sum() :] = 1e12
        return np.asarray(weights * [scales * np.log1p(squares / scales), 1 / (1 + squares / scales), 0 * squares])

    result = least_squares(
        compute_residuals,
        (estimate / PRIOR)[free],
        lambda scaled: approx_fprime(scaled, compute_residuals, 1e-3),
        loss=compute_loss,
        ftol=1e-4,
        max_nfev=_MAX_EVALUATIONS,
    )
    sigmas = PRIOR.copy()
    sigmas[free] *= np.sqrt(np.diag(np.linalg.inv(result.jac.T @ result.jac)))
    return expand_estimate(result.x), sigmas
