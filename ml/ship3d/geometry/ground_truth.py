"""Ground truth for one frame, from the renderer or from labels."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera


@dataclass(frozen=True)
class GroundTruth:
    camera: Camera
    """Scaled to the frame's size."""
    boxes3d: Boxes3D
    boxes: FloatArray
    """(n, 4) as x1, y1, x2, y2, clipped to the frame."""
    truncated: FloatArray
    """The fraction of each box that lies outside the frame."""
    occluded: FloatArray
    """The fraction of each ship that is occluded."""
    ship_ids: IntArray
    assumed: NDArray[np.bool_]
    """(n, 3): whether length and beam, height, and heading are only assumed."""
    condition: str
    complete: bool = True
    """Whether every visible ship is labelled. AIS alone misses small craft."""
    ignored: FloatArray = field(default_factory=lambda: np.zeros((0, 4)))
    """Boxes that count neither as ships nor as background."""

    def resize(self, width: int, height: int) -> Self:
        """Return the ground truth for the frame resized to `width` and `height`."""
        zoom = (width / self.camera.width, height / self.camera.height) * 2
        camera = self.camera.resize_image(width, height)
        return replace(self, camera=camera, boxes=self.boxes * zoom, ignored=self.ignored * zoom)
