"""Normalizes a NIR band to the network's input range."""

import cv2
import numpy as np

from quaysight.ml.common.arrays import ImageArray

NIR_ABSENT = 0
"""The value of pixels outside the NIR lens's field of view, and of every pixel of an RGB-only image."""

_BLACK_LEVEL = 32
_STRETCH_PERCENTILES = (0.5, 99.8)
_PERCENTILE_SAMPLES_PER_SIDE = 160


def normalize_nir(band: ImageArray) -> ImageArray:
    """Return a band of any bit depth and exposure as uint8, stretched to 32..255 to be distinct from NIR_ABSENT."""
    stride = max(1, max(band.shape) // _PERCENTILE_SAMPLES_PER_SIDE)
    low, high = np.percentile(band[::stride, ::stride], _STRETCH_PERCENTILES)
    gain = (255 - _BLACK_LEVEL) / max(float(high - low), 1e-9)
    clipped = np.maximum(band, band.dtype.type(low))
    stretched = cv2.convertScaleAbs(clipped, alpha=gain, beta=_BLACK_LEVEL - float(low) * gain)
    return np.asarray(stretched.clip(_BLACK_LEVEL))
