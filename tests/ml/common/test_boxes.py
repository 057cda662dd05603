"""Box overlap and NMS, against pixel counts and OpenCV."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.common.boxes import apply_nms, compute_coverage, compute_ios, compute_iou, compute_pairwise_iou

BOXES = st.tuples(*[st.integers(0, 10)] * 2, *[st.integers(1, 10)] * 2).map(
    lambda box: np.array([box[0], box[1], box[0] + box[2], box[1] + box[3]])
)


@given(BOXES, BOXES)
def test_overlap_metrics_match_pixel_counts(first, second):
    masks = np.zeros((2, 20, 20), bool)
    for mask, (x1, y1, x2, y2) in zip(masks, (first, second), strict=True):
        mask[y1:y2, x1:x2] = True
    expected = masks.all(0).sum() / np.array([masks.any(0).sum(), masks[0].sum(), masks.sum((1, 2)).min()])
    assert [metric(first, second) for metric in (compute_iou, compute_coverage, compute_ios)] == pytest.approx(expected)


def test_pairwise_iou_handles_zero_area_and_no_boxes():
    assert compute_pairwise_iou(np.zeros((1, 4)), np.zeros((2, 4))).tolist() == [[0, 0]]
    assert compute_pairwise_iou(np.zeros((0, 4)), np.zeros((2, 4))).shape == (0, 2)


@given(st.lists(BOXES, min_size=1, max_size=20).map(np.array))
def test_apply_nms_matches_opencv(boxes):
    suppressors, scores = apply_nms(boxes, 0.3001), np.linspace(1, 0.5, len(boxes))
    expected = cv2.dnn.NMSBoxes(np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist(), scores, 0, 0.3001)
    assert np.unique(suppressors).tolist() == list(expected)
    assert (compute_iou(boxes, boxes[suppressors]) > 0.3001).all()
