"""Colour augmentation."""

import cv2
import numpy as np

from quaysight.ml.common.arrays import ImageArray


def jitter_colours(rgb: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Return (height, width, 3) uint8 `rgb` with random saturation, channel mixing, gamma, gain and offset."""
    saturation = 0 if rng.random() < 0.02 else rng.uniform(0.55, 1.3)
    colour_matrix = np.eye(3) * saturation + (1 - saturation) / 3 + rng.normal(0, 0.025, (3, 3))
    if rng.random() < 0.1:
        colour_matrix = colour_matrix[rng.permutation(3)]
    gamma, gain, offset = np.exp(rng.normal(0, 0.2)), np.exp(rng.normal(0, 0.14)), rng.normal(0.01, 0.03)
    tone_curve = np.linspace(0, 1, 256) ** gamma * gain + offset
    return cv2.LUT(cv2.transform(rgb, colour_matrix), np.clip(tone_curve * 255 + 0.5, 0, 255).astype(np.uint8))
