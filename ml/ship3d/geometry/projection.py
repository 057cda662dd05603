"""Projects 3D boxes to 2D boxes, with their truncation and occlusion."""

import numpy as np

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.common.boxes import compute_coverage
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera

# A hull comes to a point at the bow and narrows at the stern, so its outline is tighter than its box's.
_SILHOUETTE = np.array(
    [
        (0.5, 0, 0),
        (0, 0, 1),
        *((x, side * y, 0) for x, y in ((0.3, 0.5), (-0.35, 0.5), (-0.5, 0.38)) for side in (-1, 1)),
    ]
)


def project_unclipped_boxes(boxes3d: Boxes3D, camera: Camera) -> FloatArray:
    """Return the (n, 4) pixel boxes around the ships' silhouettes, not clipped to the frame."""
    outline = camera.project_points(boxes3d.transform_points(_SILHOUETTE))
    return np.hstack([outline.min(1), outline.max(1)])


def project_boxes(boxes3d: Boxes3D, camera: Camera) -> tuple[FloatArray, FloatArray]:
    """Return the (n, 4) boxes clipped to the frame, and the (n,) fraction of each outside it (1 if out of view)."""
    full_boxes, frame = project_unclipped_boxes(boxes3d, camera), np.array([0, 0, camera.width, camera.height])
    is_in_front = (camera.transform_to_camera(boxes3d.transform_points(_SILHOUETTE))[..., 2] > 1).all(1)
    truncated = np.where(is_in_front, 1 - compute_coverage(full_boxes, frame), 1)
    return full_boxes.clip(0, (camera.width, camera.height) * 2), truncated


def compute_occlusion(frame_indices: IntArray, boxes: FloatArray, ranges_m: FloatArray) -> FloatArray:
    """Return the largest fraction of each box that one nearer box covers. `frame_indices` must be sorted."""
    occlusion = np.zeros(len(boxes))
    for offset in range(1, int(np.bincount(frame_indices).max(initial=0))):
        first = np.flatnonzero(frame_indices[:-offset] == frame_indices[offset:])
        nearer = ranges_m[first] < ranges_m[first + offset]
        far, near = first + offset * nearer, first + offset * ~nearer
        np.maximum.at(occlusion, far, compute_coverage(boxes[far], boxes[near]))
    return occlusion
