"""A grid search for initial estimates, for a camera file so rough that no box overlaps its ship."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.sampling import sample_evenly
from quaysight.ml.ship3d.calibration.problem import DELAYS_S, MIN_FRAMES, PRIOR, Problem, apply_estimate
from quaysight.ml.ship3d.geometry.camera import wrap_angle

_FOCALS = np.arange(-0.72, 0.73, 0.03)
_PAN_STEP_DEG = 0.2
_PANS_DEG = np.arange(-12, 12.01, _PAN_STEP_DEG)
_HEIGHTS = np.arange(-1.1, 1.11, 0.1)
_MAX_VOTING_PAIRS = 30_000
"""Each pair votes in every cell of delay and focal length, so a busy port votes with fewer frames."""
_WIDTH_SCALE = 0.08  # twice the variance of the log ratio of a ship's predicted width to its box's
_ASSUMED_SHAPE_VOTE = 0.5  # the vote of a ship whose width AIS does not predict
_PRIOR_WEIGHT = 0.03  # weak, so that the camera file only breaks ties
_PEAK_CELLS = (9, 7, 9)  # a peak is the maximum over this many delays, focal lengths and pans
_BEARING_TOLERANCE_RAD = 0.012  # for the coarseness of the grid
_MAX_TILT_PAIRS = 150  # their agreement takes quadratic time
_TILT_TOLERANCE_DEG, _MAX_TILT_CHANGE_DEG = 0.25, 15


def search_initial_estimates(problem: Problem, count: int) -> list[FloatArray]:
    """Return up to `count` estimates at the peaks of a Hough vote on clock delay, focal length and pan."""
    times = np.unique(seconds := problem.observed.seconds[problem.box_index]).tolist()
    voting_times = sample_evenly(times, max(len(times) * _MAX_VOTING_PAIRS // len(seconds), MIN_FRAMES))
    problem = problem.select_pairs(np.flatnonzero(np.isin(seconds, voting_times)))
    votes = np.zeros((len(DELAYS_S), len(_FOCALS), len(_PANS_DEG)))
    corners = np.stack([problem.boxes[:, [0, 3]], problem.boxes[:, [2, 3]]])
    left, right = np.stack(
        [apply_estimate(problem.camera, np.eye(6)[3] * f).unproject_pixels(corners)[0] for f in _FOCALS], 1
    )
    for index, delay in enumerate(DELAYS_S):
        ships = problem.interpolate_targets(delay)[problem.target_index]
        span = (np.abs([np.cos(ships.alphas), np.sin(ships.alphas)]).T * ships.sizes_m[:, :2]).max(1) / ships.ranges_m
        width_agreement = np.exp(-(np.log(span / (right - left)) ** 2) / _WIDTH_SCALE)
        weights = np.where(problem.shape_assumed, _ASSUMED_SHAPE_VOTE, width_agreement)
        pan_bins = np.rint((np.degrees(wrap_angle(ships.bearings - (left + right) / 2)) - _PANS_DEG[0]) / _PAN_STEP_DEG)
        is_in_grid = (pan_bins >= 0) & (pan_bins < len(_PANS_DEG))
        cells = np.nonzero(is_in_grid)[0] * len(_PANS_DEG) + pan_bins[is_in_grid].astype(int)
        votes[index] = np.bincount(cells, weights[is_in_grid], votes[0].size).reshape(votes.shape[1:])
    grid = np.stack(np.meshgrid(DELAYS_S, _FOCALS, _PANS_DEG, indexing="ij"), -1)
    votes = gaussian_filter1d(votes, 2) * np.exp(-_PRIOR_WEIGHT * ((grid / PRIOR[[5, 3, 0]]) ** 2).sum(-1))
    peaks = np.flatnonzero((votes == maximum_filter(votes, _PEAK_CELLS)) & (votes > 0))
    best = grid.reshape(-1, 3)[peaks[np.argsort(-votes.ravel()[peaks])[:count]]]
    return [fit_tilt_and_height(problem, np.array([pan, 0, 0, focal, 0, delay])) for delay, focal, pan in best]


def fit_tilt_and_height(problem: Problem, estimate: FloatArray, heights: FloatArray = _HEIGHTS) -> FloatArray:
    """Return `estimate` with the tilt and height that the most pairs agree on, of those whose bearings match."""
    camera, errors = apply_estimate(problem.camera, estimate), np.hypot(problem.frame_errors, problem.ship_errors)
    tolerance_px = 2 * errors[:, 0] + _BEARING_TOLERANCE_RAD * camera.fx
    pairs = np.flatnonzero(np.abs(problem.compute_residuals(estimate)[:, 0]) < tolerance_px)
    aligned = problem.select_pairs(pairs[:: len(pairs) // _MAX_TILT_PAIRS + 1])
    if not len(aligned.box_index):
        return estimate
    candidates = [estimate + np.eye(6)[4] * height for height in heights]
    tilts = -np.degrees(np.array([aligned.compute_residuals(candidate)[:, 1] for candidate in candidates]) / camera.fy)
    agreement = np.exp(-(((tilts[:, :, None] - tilts[:, None]) / _TILT_TOLERANCE_DEG) ** 2)).sum(2)
    agreement *= np.exp(-_PRIOR_WEIGHT * ((heights[:, None] / PRIOR[4]) ** 2 + (tilts / PRIOR[1]) ** 2))
    height, pair = np.unravel_index(agreement.argmax(), agreement.shape)
    tilt = tilts[height, pair].clip(-_MAX_TILT_CHANGE_DEG, _MAX_TILT_CHANGE_DEG)
    return np.asarray(candidates[height] + np.eye(6)[1] * tilt)
