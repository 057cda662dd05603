"""Ships as 3D boxes on the water surface."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.ship3d.geometry.camera import wrap_angle

KEYPOINTS = np.array(
    [(x, y, z) for z in (0, 1) for x, y in ((0.5, 0.5), (0.5, -0.5), (-0.5, -0.5), (-0.5, 0.5))] + [(0, 0, 0.5)]
)
"""The eight corners and the centre, in lengths forward, beams to port and heights up."""


@dataclass(frozen=True)
class Boxes3D:
    """The 3D boxes of n ships, relative to a camera."""

    positions_m: FloatArray
    """(n, 2): the centre of the footprint, in metres east and north of the camera."""
    headings: FloatArray
    """Radians clockwise from true north."""
    sizes_m: FloatArray
    """(n, 3) as length, beam and height above the water."""

    def __len__(self) -> int:
        return len(self.headings)

    def __getitem__(self, index: NDArray[Any] | slice) -> Self:
        return type(self)(self.positions_m[index], self.headings[index], self.sizes_m[index])

    @property
    def ranges_m(self) -> FloatArray:
        return np.asarray(np.hypot(*self.positions_m.T))

    @property
    def bearings(self) -> FloatArray:
        return np.asarray(np.arctan2(*self.positions_m.T))

    @property
    def alphas(self) -> FloatArray:
        """KITTI's observation angle: 0 with the bow to the right, and a quarter turn with the bow to the camera."""
        return wrap_angle(self.headings - self.bearings - np.pi / 2)

    @property
    def bottom_centres(self) -> FloatArray:
        """(n, 3): the centres of the footprints, in metres east, north and up."""
        return np.pad(self.positions_m, ((0, 0), (0, 1)))

    def transform_points(self, box_points: FloatArray = KEYPOINTS) -> FloatArray:
        """Return (n, k, 3) metres east, north and up for (k, 3) `box_points`, which are normalized as KEYPOINTS are."""
        return transform_to_world(box_points * self.sizes_m[:, None], self.positions_m[:, None], self.headings[:, None])

    def orient_bows_right(self) -> Self:
        """Return the same boxes with each bow to the right, so that corner order needs no bow direction."""
        return type(self)(self.positions_m, self.headings + np.pi * (np.cos(self.alphas) < 0), self.sizes_m)


def transform_to_world(points: FloatArray, position: FloatArray, heading: FloatArray | float) -> FloatArray:
    """Transform (..., 3) `points` from metres forward, to port and up into metres east, north and up."""
    sin, cos = np.sin(heading), np.cos(heading)
    forward, port = points[..., 0], points[..., 1]
    east, north = position[..., 0] + forward * sin - port * cos, position[..., 1] + forward * cos + port * sin
    return np.stack([east, north, points[..., 2]], -1)
