"""The first stage: one downscaled pass over the image, which locates the columns and the water."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.localization.waterline import cross_waterline
from quaysight.ml.draft.marks import Marks
from quaysight.ml.draft.model.predictor import SIDE_STEP, WATER_STRIDE, DraftPredictor, Prediction

INPUT_AREAS = (448 * 256, 896 * 512, 1280 * 736)
"""Network input areas in pixels. A larger one is tried only if the previous gave no reading."""
_MAX_SLOPE = 1.2  # A steeper waterline, over 50 degrees, is a segmentation error.


@dataclass(frozen=True)
class CoarseDetection:
    """The first-stage prediction, accessed in full-image pixel coordinates."""

    prediction: Prediction
    scale: tuple[float, float]
    """Image pixels per network input pixel, in x and y."""

    @property
    def marks(self) -> Marks:
        return self.prediction.marks.scale_boxes(*self.scale)

    @property
    def input_shape(self) -> tuple[int, int]:
        return self.prediction.water.shape[0] * WATER_STRIDE, self.prediction.water.shape[1] * WATER_STRIDE

    def sample_water_logits(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """Return the water logits at those image coordinates."""
        return self.prediction.sample_water_logits(x / self.scale[0], y / self.scale[1])

    def compute_water_mask(self, width: int, height: int) -> FloatArray:
        """Return the boolean water mask of the whole image, resized to (height, width)."""
        return cv2.resize(self.prediction.open_water, (width, height), interpolation=cv2.INTER_LINEAR) > 0

    def estimate_waterline_slope(self, x: float, y: float, pitch: float) -> float:
        """Return the waterline's median dy/dx around (x, y), over six pitches so that small waves cancel."""
        x_offsets = np.linspace(-3, 3, 9) * pitch
        y_offsets = np.linspace(-3.5, 3.5, 57) * pitch
        crossings = map(cross_waterline, self.sample_water_logits(x + x_offsets[:, None], y + y_offsets[None]))
        points = [(offset, c.position * pitch / 8) for offset, c in zip(x_offsets, crossings, strict=True) if c]
        slopes = [(b[1] - a[1]) / (b[0] - a[0]) for i, a in enumerate(points) for b in points[i + 2 :]]
        return float(np.clip(np.median(slopes), -_MAX_SLOPE, _MAX_SLOPE)) if slopes else 0.0


def run_coarse_detection(detector: DraftPredictor, image: MultispectralImage, input_area: int) -> CoarseDetection:
    """Predict on `image`, resized to about `input_area` pixels."""
    zoom = math.sqrt(input_area / (image.width * image.height))
    width, height = (max(2, round(side * zoom / SIDE_STEP)) * SIDE_STEP for side in (image.width, image.height))
    prediction = detector.predict(image.resize(width, height))
    return CoarseDetection(prediction, (image.width / width, image.height / height))
