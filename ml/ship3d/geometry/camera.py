"""The camera model for labelling, rendering and detection.

World positions are metres east, north and up from the water under the camera, with north true and `up` following the
Earth's curve. Pixels run from the image's top-left corner, so that the first pixel's centre is (0.5, 0.5).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.ship3d.geometry.lens import Lens

EARTH_RADIUS_M = 6_371_000 / (1 - 0.13)
"""The effective radius, with the standard refraction coefficient of 0.13."""

_MIN_DEPTH_M = 1.0
_MAX_STRETCH = 1.6
"""Cameras stretch 16:9 to 4:3 or 704 x 576. A frame that differs more is rotated, cropped, or another camera's."""


@dataclass(frozen=True)
class Camera:
    """A pinhole camera `height_m` above the water. Pan is from true north, and tilt is positive upwards."""

    lat: float
    lon: float
    height_m: float
    pan_deg: float
    tilt_deg: float
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    roll_deg: float = 0.0
    """Clockwise as viewed from behind, which lifts the right end of the horizon."""
    distortion: tuple[float, ...] = (0.0,) * 5
    """OpenCV's k1, k2, p1, p2 and k3, followed by k4, k5 and k6 in the rational model."""
    earth_radius_m: float = EARTH_RADIUS_M
    """Infinite for flat water."""

    @lru_cache(maxsize=64)  # noqa: B019 - so that a video's frames share one horizon and lens
    def resize_image(self, width: int, height: int) -> Camera:
        """Return the camera for the same view at another image size."""
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y)

    @cached_property
    def level(self) -> Camera:
        """With the same pan, but no tilt or roll."""
        return replace(self, tilt_deg=0, roll_deg=0)

    def compute_stretch(self, width: int, height: int) -> float:
        """Return the factor by which that aspect ratio differs from the camera's, as stored or in square pixels."""
        ratio = width * self.height / (height * self.width)
        return math.exp(min(abs(math.log(ratio)), abs(math.log(ratio * self.fx / self.fy))))

    def matches_shape(self, width: int, height: int) -> bool:
        """Return True if a frame of that size can be this camera's view, possibly stretched."""
        return self.compute_stretch(width, height) <= _MAX_STRETCH

    @cached_property
    def camera_from_world(self) -> FloatArray:
        """The (3, 3) rotation whose rows are the camera's right, down and forward axes."""
        pan, tilt, roll = np.radians([self.pan_deg, self.tilt_deg, self.roll_deg])
        forward = np.array([np.sin(pan) * np.cos(tilt), np.cos(pan) * np.cos(tilt), np.sin(tilt)])
        right = np.array([np.cos(pan), -np.sin(pan), 0])
        down = np.cross(forward, right)
        cos, sin = np.cos(roll), np.sin(roll)
        return np.array([right * cos + down * sin, down * cos - right * sin, forward])

    def transform_to_camera(self, positions: FloatArray) -> FloatArray:
        """Return (..., 3) world positions as metres right, down and forward of the camera."""
        offsets = np.array(positions, float)
        offsets[..., 2] -= self.compute_water_drop_m(np.hypot(offsets[..., 0], offsets[..., 1]))
        return np.asarray(offsets @ self.camera_from_world.T)

    def project_points(self, positions: FloatArray) -> FloatArray:
        """Return the (..., 2) pixels of (..., 3) world positions. Those beside or behind land far off the image."""
        camera_points = self.transform_to_camera(positions)
        plane = camera_points[..., :2] / np.maximum(camera_points[..., 2:], _MIN_DEPTH_M)
        distorted = self._lens.distort_points(plane) if self._lens else plane
        return np.asarray(distorted * (self.fx, self.fy) + (self.cx, self.cy))

    def unproject_pixels(self, pixels: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each (..., 2) pixel's bearing in radians, within pi of the pan, and its descent per metre."""
        plane = (np.asarray(pixels, float) - (self.cx, self.cy)) / (self.fx, self.fy)
        rays = (self._lens.undistort_points(plane) if self._lens else plane) @ self.camera_from_world[:2]
        rays += self.camera_from_world[2]
        pan = math.radians(self.pan_deg)
        bearing = wrap_angle(np.arctan2(rays[..., 0], rays[..., 1]) - pan) + pan
        return bearing, -rays[..., 2] / np.hypot(rays[..., 0], rays[..., 1])

    def compute_water_drop_m(self, range_m: FloatArray) -> FloatArray:
        """Return the metres by which the water at `range_m` lies below the camera's horizontal plane."""
        return np.asarray(self.height_m + range_m**2 / (2 * self.earth_radius_m))

    @property
    def horizon_dip(self) -> float:
        """Radians by which the horizon lies below the horizontal."""
        return math.sqrt(2 * self.height_m / self.earth_radius_m)

    def compute_range(self, descent: FloatArray) -> FloatArray:
        """Return the range in metres at which a ray of that descent meets the water, at most the horizon's."""
        descent = np.maximum(descent, max(self.horizon_dip, 1e-9))
        return np.asarray(2 * self.height_m / (descent + np.sqrt((descent**2 - self.horizon_dip**2).clip(0))))

    def project_horizon(self, bearing: FloatArray) -> FloatArray:
        """Return the horizon's (..., 2) pixel on each `bearing`, in radians."""
        range_m = np.full(np.shape(bearing), min(float(self.compute_range(np.zeros(()))), 1e9))
        return self.project_points(np.insert(polar_to_cartesian(range_m, bearing), 2, 0, -1))

    def compute_horizon_rows(self, columns: FloatArray) -> FloatArray:
        """Return the horizon's y at each x in `columns`, in pixels."""
        return np.interp(columns, *self._horizon_line.T)

    @property
    def horizon_ends(self) -> FloatArray:
        """The (2, 2) pixels where the horizon meets the image's left and right edges."""
        columns = np.array([0.0, self.width])
        return np.column_stack([columns, self.compute_horizon_rows(columns)])

    def compute_pixel_distances(self, bottom_centres: FloatArray) -> FloatArray:
        """Return the paper's dx and dy of (n, 2) pixels: right of the image's centre, and below the horizon."""
        x, y = bottom_centres.T
        return np.stack([x - self.width / 2, y - self.compute_horizon_rows(x)], 1)

    @cached_property
    def view(self) -> tuple[float, float]:
        """The bearings of the image's left and right edges, in radians."""
        bearings, _ = self.unproject_pixels(np.array([(x, y) for x in (0, self.width) for y in (0, self.height)]))
        return float(bearings.min()), float(bearings.max())

    @cached_property
    def _horizon_line(self) -> FloatArray:
        line = self.project_horizon(np.radians(self.pan_deg + np.linspace(-80, 80, 321)))
        return line[np.argsort(line[:, 0])]

    @cached_property
    def _lens(self) -> Lens | None:
        half_extent = max(self.cx, self.width - self.cx) / self.fx, max(self.cy, self.height - self.cy) / self.fy
        return Lens(self.distortion, math.hypot(*half_extent)) if any(self.distortion) else None


def polar_to_cartesian(distance: FloatArray | float, radians: FloatArray | float) -> FloatArray:
    """Return (..., 2) east and north offsets, at `distance` on the bearing `radians`."""
    return np.stack([distance * np.sin(radians), distance * np.cos(radians)], -1)


def wrap_angle(radians: FloatArray) -> FloatArray:
    """Return the angles wrapped to [-pi, pi)."""
    return (radians + np.pi) % (2 * np.pi) - np.pi
