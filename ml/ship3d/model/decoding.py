"""Decodes the network's output maps into detections."""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.common.boxes import compute_iou
from quaysight.ml.ship3d.model import heads
from quaysight.ml.ship3d.model.roi import Roi

_MAX_PEAKS = 200
_PEAK_KERNEL = np.ones((3, 3), np.uint8)
_MIN_PEAK_IOU = 0.15  # Low, since a proposal may cover only part of its ship.
_MAX_CELL_DEVIATION = 0.3  # In centre and log size. A cell that deviates more describes another ship.
_MIN_VERTEX_LOGIT = float(np.log(0.1 / 0.9))

type RawDetection = tuple[float, FloatArray, FloatArray, FloatArray]  # score, values, errors, bin_log_odds


@dataclass(frozen=True)
class RawDetections:
    """Decoded network outputs for n ships, in frame pixels."""

    scores: FloatArray
    values: FloatArray
    """(n, 32) as heads.VALUES."""
    errors: FloatArray
    """(n, 32): the expected error of each value."""
    bin_log_odds: FloatArray
    """(n, 2): one for each orientation bin."""

    @classmethod
    def from_rows(cls, rows: list[RawDetection]) -> Self:
        shapes = ((-1,), (-1, heads.VALUES.stop), (-1, heads.VALUES.stop), (-1, 2))
        return cls(*(np.array([row[i] for row in rows], float).reshape(shape) for i, shape in enumerate(shapes)))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: NDArray[Any]) -> Self:
        return type(self)(self.scores[index], self.values[index], self.errors[index], self.bin_log_odds[index])

    @property
    def boxes(self) -> FloatArray:
        return heads.decode_boxes(self.values)


class RoiPrediction:
    """The output maps for one ROI, with the `scores` and `boxes` (frame pixels) of their heatmap peaks, best first."""

    def __init__(self, maps: FloatArray, roi: Roi, score_threshold: float) -> None:
        self.maps, self.stride = maps, roi.size[0] // maps.shape[1]
        self._roi, self._gain = roi, roi.frame_to_roi[0]
        heatmap = np.ascontiguousarray(maps[..., heads.HEATMAPS.start])
        min_logit = np.log(score_threshold / (1 - score_threshold))
        rows, columns = np.nonzero((heatmap >= cv2.dilate(heatmap, _PEAK_KERNEL)) & (heatmap > min_logit))
        order = np.argsort(-heatmap[rows, columns])[:_MAX_PEAKS]
        self._peak_cells = rows[order], columns[order]
        self._peak_values = self._decode_cells(*self._peak_cells)
        self.scores: FloatArray = 1 / (1 + np.exp(-heatmap[self._peak_cells]))
        self.boxes = heads.decode_boxes(roi.map_to_frame(self._peak_values))

    def find_peak(self, box: FloatArray) -> int | None:
        """Return the index of the peak that best matches `box` (frame pixels), or None if none overlaps it."""
        ious = compute_iou(box, self.boxes)
        return int((ious * self.scores).argmax()) if ious.max(initial=0) > _MIN_PEAK_IOU else None

    def decode_pooled(self, peak: int) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return one peak's values, errors and bin log odds, as an error-weighted mean over the cells on its ship."""
        reference, last_cell = self._peak_values[peak], np.array(self.maps.shape[:2]) - 0.01
        low, high = (heads.decode_boxes(reference).reshape(2, 2)[:, ::-1] / self.stride).clip(0, last_cell).astype(int)
        rows, columns = np.mgrid[low[0] : high[0] + 1, low[1] : high[1] + 1].reshape(2, -1)
        values = self._decode_cells(rows, columns)
        offsets = np.abs(values[:, heads.CENTRE] - reference[heads.CENTRE]) / (np.exp(reference[heads.LOG_BOX]) + 8)
        deviations = np.hstack([2 * offsets, np.abs(values[:, heads.LOG_BOX] - reference[heads.LOG_BOX])]).max(1)
        inliers = deviations <= max(deviations.min(), _MAX_CELL_DEVIATION)
        values, cells = values[inliers], self.maps[rows[inliers], columns[inliers]]
        errors = _decode_errors(cells)
        weights = errors**-4
        weights /= weights.sum(0)
        logits = weights[:, heads.ORIENTATIONS].mean(1) @ cells[:, heads.BINS]
        # The cells' errors are correlated, so their count does not reduce the mean error.
        mean_errors = (weights * errors).sum(0) / self._gain
        return self._roi.map_to_frame((weights * values).sum(0)), mean_errors, logits[1::2] - logits[::2]

    def decode_centre_cell(self, peak: int, has_bottom_centre: bool) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the same from the centre cell alone, as RTM3D does, with keypoints snapped to their heatmap peaks."""
        values, cell = self._peak_values[peak].copy(), self.maps[self._peak_cells[0][peak], self._peak_cells[1][peak]]
        errors, keypoints = _decode_errors(cell), values[heads.KEYPOINTS].reshape(9, 2)
        radii = 2 * errors[heads.KEYPOINTS].reshape(9, 2) + self.stride
        for index, (point, radius) in enumerate(zip(keypoints, radii, strict=True)):
            bounds = np.array([point - radius, point + radius + self.stride]) / self.stride
            (left, top), (right, bottom) = bounds.clip(0).astype(int)
            patch = self.maps[top:bottom, left:right]
            if (heatmap := patch[..., heads.HEATMAPS.start + 1 + index]).max(initial=-np.inf) > _MIN_VERTEX_LOGIT:
                row, column = np.unravel_index(heatmap.argmax(), heatmap.shape)
                cell_centre = left + column + 0.5, top + row + 0.5
                point[:] = (patch[row, column, heads.VERTEX_OFFSET] + cell_centre) * self.stride
        if not has_bottom_centre:
            values[heads.BOTTOM_CENTRE] = keypoints[8] + (keypoints[:4] - keypoints[4:8]).mean(0) / 2
        return self._roi.map_to_frame(values), errors / self._gain, cell[heads.BINS][1::2] - cell[heads.BINS][::2]

    def _decode_cells(self, rows: IntArray, columns: IntArray) -> FloatArray:
        """Return those cells' (n, 32) values in ROI pixels."""
        values = self.maps[rows, columns, heads.VALUES] * heads.VALUE_SCALES + heads.VALUE_OFFSETS
        values[:, heads.LOG_BOX] = values[:, heads.LOG_BOX].clip(0, 8)
        return np.asarray(values + heads.compute_cell_offsets(rows, columns, self.stride))


def _decode_errors(cells: FloatArray) -> FloatArray:
    return np.asarray(np.exp(cells[..., heads.LOG_ERRORS].clip(-4, 5)) * heads.TYPICAL_ERRORS)
