"""The projection of the hull into the image.

Hull coordinates are in numeral heights (10 cm): `along` the hull from the column of marks, and `up` from the water.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.training.rng import RandomGenerator


@dataclass(frozen=True)
class View:
    """The mapping between hull coordinates and the pixels of a `width` by `height` image."""

    width: int
    height: int
    numeral_px: float
    """Height of a numeral at the waterline."""
    x: float
    y: float
    """The pixel where the column meets the water."""
    aspect: float = 1.0
    """Width of a square on the hull over its height."""
    slope: float = 0.0
    """The slope of the hull's horizontals, in rows per column."""
    shear: float = 0.0
    bend: float = 0.0
    """The column's lean at the waterline, and the lean that it gains by the top of the image."""
    stretch: float = 0.0
    bulge: float = 0.0
    """Linear and quadratic terms of the log of the pitch, between the waterline and the top of the image."""

    def map_to_image(self, points: FloatArray) -> FloatArray:
        """Return (n, 2) pixel coordinates for (n, 2) hull coordinates."""
        rise = np.interp(points[:, 1], self._heights[1], self._heights[0])
        dx = (points[:, 0] * self.aspect + self._compute_drift(rise)) * self.numeral_px
        return np.stack([self.x + dx, self.y - rise * self.numeral_px + self.slope * dx], 1)

    def map_to_hull(self, x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the hull coordinates (along, up) of the pixel coordinates `x` and `y`."""
        dx = (x - self.x) / self.numeral_px
        rise = (self.y - y) / self.numeral_px + self.slope * dx
        return ((dx - self._compute_drift(rise)) / self.aspect).astype(x.dtype), np.interp(rise, *self._heights).astype(
            x.dtype
        )

    @property
    def _span(self) -> float:
        return max(self.y / self.numeral_px, 10.0)

    def _compute_drift(self, rise: FloatArray) -> FloatArray:
        return np.asarray(self.shear * rise + self.bend * np.maximum(rise, 0) ** 2 / (2 * self._span))

    @cached_property
    def _heights(self) -> tuple[FloatArray, FloatArray]:
        """A lookup table of (height in the image, height on the hull), both in numeral heights."""
        extent = 2 * (self.width + self.height) / self.numeral_px + 20
        rise = np.linspace(-extent, extent, 2001)
        fraction = np.clip(rise / self._span, -0.3, 1.2)
        density = np.exp(-self.stretch * fraction - self.bulge * fraction**2)
        up = (np.cumsum(density) - density / 2) * (rise[1] - rise[0])
        return rise, up - up[1000]


def draw_camera_view(rng: np.random.Generator, width: int, height: int, numeral_px: float, x: float, y: float) -> View:
    """Return a random frontal, oblique or flared view whose column meets the water at pixel (`x`, `y`)."""
    flared, oblique = rng.random() < 0.35, rng.random() < 0.3
    shear = float(np.clip(rng.normal(0, 0.3 if flared else 0.06), -0.6, 0.6))
    bend = rng.uniform(-0.3, 1.1) * np.sign(shear) if flared else 0.0
    slope = rng.uniform(-0.55, 0.55) if oblique else rng.normal(0, 0.05)
    return View(
        width,
        height,
        numeral_px,
        x,
        y,
        aspect=RandomGenerator(rng).log_uniform(0.7, 2.5)
        if flared or oblique
        else RandomGenerator(rng).log_uniform(0.85, 1.2),
        slope=float(slope / (1 + 2 * abs(shear + bend))),
        shear=shear,
        bend=float(bend),
        stretch=rng.normal(0, 0.2 if flared or oblique else 0.05),
        bulge=rng.uniform(-0.35, 0.1) if flared else 0.0,
    )


def draw_steep_view(rng: np.random.Generator, width: int, height: int, numeral_px: float, x: float, y: float) -> View:
    """Return a random view down from a quay, in which column and waterline meet at an acute angle."""
    slope = rng.uniform(-1.1, 1.1)
    lean = -np.sign(slope) * rng.uniform(-0.3, min(0.8, 0.6 / abs(slope)))
    flattening = float(1 + slope * lean)
    aspect, stretch = RandomGenerator(rng).log_uniform(0.55, 1.7) / flattening, rng.uniform(0, 0.6)
    return View(width, height, numeral_px * flattening, x, y, aspect, slope, lean / flattening, stretch=stretch)


def draw_straightened_view(rng: np.random.Generator, width: int, height: int, numeral_px: float, x: float) -> View:
    """Return a random view like the reader's column crop: rectified, with residual errors."""
    return View(
        width,
        height,
        numeral_px * float(np.exp(rng.normal(0, 0.11))),
        x + rng.normal(0, 12),
        height * (rng.uniform(0.45, 0.85) if rng.random() < 0.88 else rng.uniform(1, 1.4)),
        aspect=float(np.exp(rng.normal(0, 0.14))) if rng.random() < 0.85 else RandomGenerator(rng).log_uniform(0.7, 2),
        slope=rng.normal(0, 0.07),
        shear=rng.normal(0, 0.07),
        bend=rng.normal(0, 0.08 if rng.random() < 0.9 else 0.4),
        stretch=rng.normal(0, 0.08),
    )
