"""Tracks boxes across frames and occlusions with a constant-velocity Kalman filter. It needs no camera file."""

from itertools import count

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.ship3d.geometry.assignment import solve_assignment

_MAX_GAP_S = 90.0  # How long an established track survives occlusion.
_MAX_COST = 14.0  # The gate on a squared Mahalanobis distance in four dimensions.
_UNCERTAINTY_PENALTY = 0.6  # Times the log of a track's excess covariance, so that precise tracks win close matches.
_POSITION_ERRORS, _MIN_ERROR_PX = (0.28, 0.168), 2.8  # Detection noise in x and y, as fractions of width and height.
_LOG_SIZE_ERROR, _LOG_SIZE_DIFFUSION = 0.42, 1e-3  # Detection noise, and the variance gained per second.
_SPEED_ERRORS = np.array([0.625, 0.1])  # A new track's unknown velocity in x and y, in box sizes per second.
_ACCELERATION_NOISE = np.array([0.005, 0.0008])  # The velocity's random walk in one second, in the same units.
_IDENTITY, _MOTION = np.eye(6), np.eye(6, k=4)


class _Track:
    """The state is a box's centre x, bottom y, log width and log height, and the velocity in x and y, in pixels."""

    def __init__(self, track_id: int, seconds: float, measurement: FloatArray) -> None:
        self.track_id, self.last_hit_s, self.hit_count = track_id, seconds, 1
        self.filter = cv2.KalmanFilter(6, 4, 0, cv2.CV_64F)
        self.filter.measurementMatrix, self.filter.statePost = np.eye(4, 6), np.r_[measurement, 0, 0][:, None]
        sides = np.exp(measurement[2:])
        self.filter.errorCovPost = np.diag(np.r_[_compute_detection_errors(sides), sides.mean() * _SPEED_ERRORS] ** 2)

    def predict_costs(self, step_s: float, measurements: FloatArray) -> FloatArray:
        """Advance the filter by `step_s`, and return the cost of matching each of the (n, 4) `measurements`."""
        sides = np.exp(self.filter.statePost[2:4, 0])
        noise, diffusion = _compute_detection_errors(sides) ** 2, (sides.mean() * _ACCELERATION_NOISE) ** 2 * step_s
        self.filter.transitionMatrix, self.filter.measurementNoiseCov = _IDENTITY + step_s * _MOTION, np.diag(noise)
        self.filter.processNoiseCov = np.diag(
            [*diffusion * step_s**2 / 3, *[_LOG_SIZE_DIFFUSION * step_s] * 2, *diffusion]
        )
        residuals = measurements - self.filter.predict()[:4, 0]
        variances = self.filter.errorCovPre.diagonal()[:4] + noise  # the four measured values are independent
        return np.asarray((residuals**2 / variances + _UNCERTAINTY_PENALTY * np.log(variances / noise)).sum(1))


class Tracker:
    """Holds the active tracks of one sequence of frames."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._track_ids, self._seconds = count(1), -np.inf

    def assign_track_ids(self, seconds: float, boxes: FloatArray) -> list[int]:
        """Return the track ID of each of the (n, 4) `boxes`. If `seconds` decreases, all tracks end."""
        step_s, self._seconds = seconds - self._seconds, seconds
        self._tracks = [
            track
            for track in self._tracks
            if step_s >= 0 and seconds - track.last_hit_s <= min(_MAX_GAP_S, 2 + 4 * track.hit_count * step_s)
        ]
        log_sides = np.log((boxes[:, 2:] - boxes[:, :2]).clip(1))
        measurements = np.column_stack([boxes[:, [0, 2]].mean(1), boxes[:, 3], log_sides])
        costs = [track.predict_costs(step_s, measurements) for track in self._tracks]
        matches, track_ids = dict(solve_assignment(_MAX_COST - np.transpose(costs))) if costs else {}, []
        for index, measurement in enumerate(measurements):
            if index in matches:
                (track := self._tracks[matches[index]]).filter.correct(measurement[:, None])
                track.last_hit_s, track.hit_count = seconds, track.hit_count + 1
            else:
                self._tracks.append(track := _Track(next(self._track_ids), seconds, measurement))
            track_ids.append(track.track_id)
        return track_ids


def _compute_detection_errors(sides: FloatArray) -> FloatArray:
    """Return the standard deviations of the four measured values, for a box of that width and height."""
    return np.append(sides * _POSITION_ERRORS + _MIN_ERROR_PX, (_LOG_SIZE_ERROR, _LOG_SIZE_ERROR))
