"""Fits 3D boxes to the network's outputs by least squares, with each observation weighted by its expected error.

Three observations constrain range: dy with the camera's height, the regressed depth, and the keypoints' extent.
"""

import math

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.ship3d.geometry.boxes3d import KEYPOINTS, Boxes3D, transform_to_world
from quaysight.ml.ship3d.geometry.camera import Camera, polar_to_cartesian, wrap_angle
from quaysight.ml.ship3d.model import heads
from quaysight.ml.ship3d.model.decoding import RawDetections

_KEYPOINT_INFLATION, _SIZE_INFLATION = 1.5, 1.6  # These errors are correlated, so each is inflated.
_RATIO_ERRORS = (0.07, 0.15)  # Of beam and height over length. Proportions are known far better than size.
_MAX_DY_DISAGREEMENT = 6.0  # In expected errors. Beyond it the camera file is probably wrong, and dy is ignored.
_CAUCHY_SCALE = 3  # Of the robust loss, in expected errors.
_DY_RESIDUAL = 18  # Its index, after the nine keypoints' x and y. It is exempt from the robust loss.
_ITERATIONS, _DAMPING, _MAX_UPDATE = 3, 0.01, 0.5  # Gauss-Newton
_PERTURBATIONS = 1e-4 * np.eye(6, 5, -1)[:, None]  # For finite differences: none, then one for each parameter.


def fit_boxes3d(raw: RawDetections, camera: Camera, use_dy: bool = True) -> tuple[Boxes3D, FloatArray]:
    """Return the 3D boxes, and the expected error of each range as a fraction of it.

    Each ship's five parameters are log range, alpha, log length, log(beam / length) and log(height / length).
    """
    if not len(raw):
        return Boxes3D(np.zeros((0, 2)), np.zeros(0), np.zeros((0, 3))), np.zeros(0)
    values, errors, ship_indices = raw.values, raw.errors, np.arange(len(raw))
    point_channels = slice(heads.KEYPOINTS.start, heads.BOTTOM_CENTRE.stop)
    angles = np.stack(camera.unproject_pixels(values[:, point_channels].reshape(-1, 10, 2)), 2)
    angle_errors = errors[:, point_channels].reshape(-1, 10, 2) / (camera.fx, camera.fy)
    bearing, depression = angles[:, 9].T
    keypoint_angles, keypoint_errors = angles[:, :9] - angles[:, 9:], angle_errors[:, :9] * _KEYPOINT_INFLATION

    off_axis_cosine = np.cos(bearing - math.radians(camera.pan_deg)).clip(0.2)
    log_depth = values[:, heads.LOG_DEPTH.start] + np.log(math.sqrt(camera.fx * camera.fy) / off_axis_cosine)
    depth_error = errors[:, heads.LOG_DEPTH.start] * _SIZE_INFLATION
    log_dy_range, dy_error = _estimate_dy_range(depression, angle_errors[:, 9, 1], camera)
    disagrees = np.abs(log_dy_range - log_depth) > _MAX_DY_DISAGREEMENT * np.hypot(dy_error, depth_error.clip(0.3))
    dy_error[disagrees | (not use_dy)] = np.inf

    bins = raw.bin_log_odds.argmax(1)
    cos_sin, cos_sin_errors = (a[:, heads.ORIENTATIONS].reshape(-1, 2, 2)[ship_indices, bins] for a in (values, errors))
    alpha, alpha_error = np.arctan2(cos_sin[:, 1], cos_sin[:, 0]) + np.pi * bins, np.hypot(*cos_sin_errors.T)
    log_sizes, length_error = values[:, heads.LOG_SIZES], errors[:, heads.LOG_SIZES.start] * _SIZE_INFLATION
    priors = np.column_stack([log_dy_range, log_depth, alpha, log_sizes[:, 0], log_sizes[:, 1:] - log_sizes[:, :1]])
    ratio_errors = np.tile(_RATIO_ERRORS, (len(raw), 1))
    prior_errors = np.column_stack([dy_error, depth_error, alpha_error, length_error, ratio_errors])

    def compute_residuals(parameters: FloatArray) -> FloatArray:
        """Return the (..., n, 24) residuals, in expected errors, of (..., n, 5) `parameters`."""
        range_m, heading = np.exp(parameters[..., :1]), parameters[..., 1:2] + np.pi / 2
        position = np.stack([np.zeros_like(range_m), range_m], -1)
        points = transform_to_world(KEYPOINTS * _decode_sizes(parameters)[..., None, :], position, heading)
        east, north, up = np.moveaxis(points, -1, 0)
        distance = np.hypot(east, north)
        centre_depression = camera.compute_water_drop_m(range_m) / range_m
        depressions = (camera.compute_water_drop_m(distance) - up) / distance - centre_depression
        keypoint_terms = (np.stack([np.arctan2(east, north), depressions], -1) - keypoint_angles) / keypoint_errors
        prior_terms = parameters[..., [0, 0, 1, 2, 3, 4]] - priors
        prior_terms[..., 2] = wrap_angle(2 * prior_terms[..., 2]) / 2
        return np.concatenate([keypoint_terms.reshape(*parameters.shape[:-1], -1), prior_terms / prior_errors], -1)

    log_range = (log_dy_range / dy_error**2 + log_depth / depth_error**2) / (dy_error**-2 + depth_error**-2)
    estimate = np.column_stack([log_range, alpha, priors[:, 3] + log_range - log_depth, priors[:, 4:]])
    # Keypoints are numbered as if the bow pointed right, which is ambiguous for a ship viewed end on.
    candidates = np.stack([estimate, estimate + np.array([0, np.pi, 0, 0, 0])])
    estimate = candidates[np.abs(compute_residuals(candidates)).sum(2).argmin(0), ship_indices]
    for _ in range(_ITERATIONS):
        residuals = compute_residuals(estimate + _PERTURBATIONS)
        jacobian = (residuals[1:] - residuals[0]).transpose(1, 0, 2) / _PERTURBATIONS.max()
        weights = 1 / (1 + (residuals[0] / _CAUCHY_SCALE) ** 2)
        weights[:, _DY_RESIDUAL] = 1
        weighted = jacobian * weights[:, None]
        covariance = np.linalg.inv(weighted @ jacobian.transpose(0, 2, 1) + _DAMPING * np.eye(5))
        estimate = estimate - (covariance @ weighted @ residuals[0][..., None])[..., 0].clip(-_MAX_UPDATE, _MAX_UPDATE)
    alpha += wrap_angle(2 * (estimate[:, 1] - alpha)) / 2
    positions = polar_to_cartesian(np.exp(estimate[:, 0]), bearing)
    headings = (alpha + bearing + np.pi / 2) % (2 * np.pi)
    return Boxes3D(positions, headings, _decode_sizes(estimate)), np.sqrt(covariance[:, 0, 0])


def _estimate_dy_range(depression: FloatArray, error: FloatArray, camera: Camera) -> tuple[FloatArray, FloatArray]:
    """Return log range and its error, which is infinite for a ship on or above the horizon."""
    near, middle, far = np.log(camera.compute_range(depression + np.outer([1, 0, -1], error)))
    return middle, np.where(depression > camera.horizon_dip, (far - near) / 2 + 1e-4, np.inf)


def _decode_sizes(parameters: FloatArray) -> FloatArray:
    """Return (..., 3) length, beam and height in metres."""
    return np.asarray(np.exp(parameters[..., 2:3] + parameters[..., 2:] * (0, 1, 1)))
