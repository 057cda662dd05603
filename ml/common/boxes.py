"""Overlap and non-maximum suppression (NMS) of 2D boxes. Boxes are (..., 4) as x1, y1, x2, y2, and broadcast."""

from collections.abc import Callable

import numpy as np

from quaysight.ml.common.arrays import FloatArray, IntArray


def compute_iou(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the intersection over union of corresponding boxes."""
    intersection = _compute_intersection(first, second)
    return divide_or_zero(intersection, compute_area(first) + compute_area(second) - intersection)


def compute_pairwise_iou(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the (len(first), len(second)) IoU matrix."""
    return compute_iou(first[:, None], second[None])


def compute_coverage(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the fraction of each box in `first` that the corresponding box in `second` covers."""
    return divide_or_zero(_compute_intersection(first, second), compute_area(first))


def compute_ios(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the intersection over the smaller area of corresponding boxes."""
    return divide_or_zero(_compute_intersection(first, second), np.minimum(compute_area(first), compute_area(second)))


def apply_nms(
    boxes: FloatArray, max_overlap: float, metric: Callable[[FloatArray, FloatArray], FloatArray] = compute_iou
) -> IntArray:
    """Run greedy NMS on (n, 4) `boxes`, which are sorted by descending score.

    Return, for each box, the index of the box that suppresses it. A box that survives gets its own index.
    """
    overlapping, suppressors = metric(boxes[:, None], boxes[None]) > max_overlap, np.full(len(boxes), -1)
    for index in range(len(boxes)):
        if suppressors[index] < 0:
            suppressors[overlapping[index] & (suppressors < 0)] = suppressors[index] = index
    return suppressors


def compute_area(boxes: FloatArray) -> FloatArray:
    """Return the areas of (..., 4) boxes given as x1, y1, x2, y2."""
    return np.asarray((boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]))


def divide_or_zero(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """Return the quotient, or 0 where `denominator` is not positive."""
    return np.asarray(np.divide(numerator, denominator, out=np.zeros(np.shape(numerator)), where=denominator > 0))


def _compute_intersection(first: FloatArray, second: FloatArray) -> FloatArray:
    width, height = (
        np.minimum(first[..., axis + 2], second[..., axis + 2]) - np.maximum(first[..., axis], second[..., axis])
        for axis in (0, 1)
    )
    return np.asarray(width.clip(0) * height.clip(0))
