"""IoU of corresponding 3D boxes, in the bird's-eye view and by volume."""

import numpy as np
import shapely

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.boxes import divide_or_zero
from quaysight.ml.ship3d.io.kitti import KittiObjects


def compute_bev_and_3d_iou(a: KittiObjects, b: KittiObjects) -> tuple[FloatArray, FloatArray]:
    """Return the bird's-eye IoU and the 3D IoU of corresponding boxes, each as (n,)."""
    radius_sum = sum(np.linalg.norm(boxes.sizes_m[:, 1:], axis=1) for boxes in (a, b)) / 2
    is_near = np.linalg.norm((a.locations_m - b.locations_m)[:, ::2], axis=1) < radius_sum
    is_near &= (a.sizes_m > 0).all(1) & (b.sizes_m > 0).all(1)
    area = np.zeros(len(a))
    # Snapping to a micrometre keeps boxes that are equal but for rounding from being treated as disjoint.
    area[is_near] = shapely.area(
        shapely.intersection(_build_footprints(a[is_near]), _build_footprints(b[is_near]), grid_size=1e-6)
    )
    top = np.maximum(a.locations_m[:, 1] - a.sizes_m[:, 0], b.locations_m[:, 1] - b.sizes_m[:, 0])
    volume = area * (np.minimum(a.locations_m[:, 1], b.locations_m[:, 1]) - top).clip(0)
    return (
        divide_or_zero(area, a.sizes_m[:, 1:].prod(1) + b.sizes_m[:, 1:].prod(1) - area),
        divide_or_zero(volume, a.sizes_m.prod(1) + b.sizes_m.prod(1) - volume),
    )


def _build_footprints(boxes: KittiObjects) -> FloatArray:
    """Return the boxes' polygons in the x-z plane."""
    along, across = boxes.sizes_m[:, 2:] * (0.5, 0.5, -0.5, -0.5), boxes.sizes_m[:, 1:2] * (0.5, -0.5, -0.5, 0.5)
    cos, sin = np.cos(boxes.rotation_y)[:, None], np.sin(boxes.rotation_y)[:, None]
    corners = np.stack([cos * along + sin * across, cos * across - sin * along], 2) + boxes.locations_m[:, None, ::2]
    return np.asarray(shapely.polygons(corners))
