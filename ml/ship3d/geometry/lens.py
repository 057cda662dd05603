"""OpenCV's polynomial and rational lens distortion, extended to points far outside the image."""

import numpy as np

from quaysight.ml.common.arrays import FloatArray

_MIN_SLOPE = 0.1
"""Where the distorted radius grows more slowly than this with the ideal one, the model is about to fold back."""


class Lens:
    """Maps (..., 2) normalized image coordinates, on the plane one unit in front of the camera.

    The polynomial folds back beyond the image's corners, and would put ships that are out of view into it.
    From `corner_radius` outwards the distortion is therefore held constant.
    """

    def __init__(self, coefficients: tuple[float, ...], corner_radius: float) -> None:
        k1, k2, self._p1, self._p2, k3, k4, k5, k6 = (*coefficients, 0, 0, 0)[:8]
        ideal = np.linspace(1e-6, 3 * corner_radius, 3000)
        distorted = ideal * (1 + k1 * ideal**2 + k2 * ideal**4 + k3 * ideal**6)
        distorted /= 1 + k4 * ideal**2 + k5 * ideal**4 + k6 * ideal**6
        is_outside = (distorted > 1.02 * corner_radius) | (np.gradient(distorted, ideal) < _MIN_SLOPE)
        end = max(int(is_outside.argmax()), 2) if is_outside.any() else len(ideal)
        self._ideal_radii, self._distorted_radii = ideal[:end], distorted[:end]

    def distort_points(self, points: FloatArray) -> FloatArray:
        """Return where the lens images the ideal `points`, both in normalized camera coordinates."""
        gain = np.interp(np.linalg.norm(points, axis=-1), self._ideal_radii, self._distorted_radii / self._ideal_radii)
        return np.asarray(points * gain[..., None] + self._compute_tangential_shift(points))

    def undistort_points(self, points: FloatArray) -> FloatArray:
        """Return the ideal points that the lens images at `points`, both in normalized camera coordinates."""
        ideal, gains = np.zeros_like(points), self._ideal_radii / self._distorted_radii
        for _ in range(8 if self._p1 or self._p2 else 1):
            radial = points - self._compute_tangential_shift(ideal)
            ideal = radial * np.interp(np.linalg.norm(radial, axis=-1), self._distorted_radii, gains)[..., None]
        return ideal

    def _compute_tangential_shift(self, points: FloatArray) -> FloatArray | float:
        if not (self._p1 or self._p2):
            return 0.0
        clipped = points / np.maximum(np.linalg.norm(points, axis=-1, keepdims=True) / self._ideal_radii[-1], 1)
        skew = np.array([self._p2, self._p1])
        return np.asarray(2 * clipped * (clipped @ skew)[..., None] + (clipped**2).sum(-1, keepdims=True) * skew)
