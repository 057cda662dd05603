"""The network's input image: RGB, with NIR sampled through the registration."""

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.io.images import Pyramid
from quaysight.ml.draft.capture.nir import NIR_ABSENT, normalize_nir


class MultispectralImage:
    """RGB with optional NIR. Coordinates are pixels of the upright RGB image, from its top-left corner."""

    def __init__(self, rgb: ImageArray, nir: ImageArray | None = None, nir_to_rgb: FloatArray | None = None) -> None:
        self.rgb = Pyramid(rgb)
        self.width, self.height = self.rgb.width, self.rgb.height
        self._nir = None if nir is None else Pyramid(normalize_nir(nir))
        self._rgb_to_nir = np.eye(3) if nir_to_rgb is None else np.linalg.inv(nir_to_rgb)

    @property
    def has_nir(self) -> bool:
        return self._nir is not None

    def rotate(self, quarter_turns: int) -> MultispectralImage:
        """Return the image rotated anticlockwise, without NIR: multispectral cameras record their orientation."""
        return MultispectralImage(cv2.rotate(self.rgb.get_level(1)[0], (3 - quarter_turns) % 4))

    def resize(self, width: int, height: int) -> ImageArray:
        """Return the full image resized to (height, width, 4) uint8 RGB + NIR."""
        rgb = self.rgb.resize(width, height)
        if self._nir is None:
            return _stack_channels(rgb, NIR_ABSENT)
        columns, rows = (np.arange(count, dtype=np.float32) + 0.5 for count in (width, height))
        x, y = np.meshgrid(columns * (self.width / width), rows * (self.height / height))
        return _stack_channels(rgb, self._sample_nir(self._nir, x, y, self.width / width))

    def sample(self, x: FloatArray, y: FloatArray, spacing: float) -> ImageArray:
        """Return (*x.shape, 4) uint8 RGB + NIR at points that lie about `spacing` pixels apart."""
        rgb = self.rgb.sample(x, y, spacing)
        return _stack_channels(rgb, NIR_ABSENT if self._nir is None else self._sample_nir(self._nir, x, y, spacing))

    def contains_points(self, points: FloatArray) -> FloatArray:
        """Return a boolean mask of the (..., 2) `points` that lie inside the image."""
        return np.asarray(((points >= 0) & (points <= (self.width, self.height))).all(-1))

    def _sample_nir(self, nir: Pyramid, x: FloatArray, y: FloatArray, spacing: float) -> ImageArray:
        u, v = cv2.split(cv2.perspectiveTransform(cv2.merge([x - 0.5, y - 0.5]), self._rgb_to_nir) + np.float32(0.5))
        scale = np.sqrt(abs(np.linalg.det(self._rgb_to_nir[:2, :2] / self._rgb_to_nir[2, 2])))
        band = nir.sample(u, v, spacing * scale)
        band[(u < 0) | (v < 0) | (u > nir.width) | (v > nir.height)] = NIR_ABSENT
        return band


def _stack_channels(rgb: ImageArray, nir: ImageArray | int) -> ImageArray:
    pixels = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)
    pixels[..., 3] = nir
    return pixels
