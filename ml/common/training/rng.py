"""Seeded random sampling and noise textures, for the renderers and for augmentation."""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray

TEXTURE_PX = 512
FEATURE_PX = 12
"""The size of a feature in the texture."""


class RandomGenerator:
    """Fast scalar sampling from a NumPy generator."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.numpy = rng

    def bernoulli(self, probability: float) -> bool:
        return self.numpy.random() < probability

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.numpy.random()

    def log_uniform(self, low: float, high: float) -> float:
        """Return a log-uniform sample between `low` and `high`."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def randint(self, low: int, high: int) -> int:
        """Return a uniform integer from `low` to `high`, both included."""
        return low + int(self.numpy.random() * (high - low + 1))

    def choice[Option](self, options: Sequence[Option]) -> Option:
        return options[self.randint(0, len(options) - 1)]

    def sample_noise(self, u: FloatArray, v: FloatArray, roughness: int) -> FloatArray:
        """Return unit-variance noise at texture coordinates (`u`, `v`) from a random origin. Overwrites both."""
        for axis in (u, v):
            axis += self.uniform(0, TEXTURE_PX)
            axis -= np.floor(axis * (1 / TEXTURE_PX)) * TEXTURE_PX
        return cv2.remap(make_noise_texture(roughness), u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@cache
def make_noise_texture(roughness: int) -> FloatArray:
    """Return tileable noise of `roughness` 0 (smooth) to 2 (gritty), with its first row and column repeated."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(TEXTURE_PX), np.fft.fftfreq(TEXTURE_PX))) * FEATURE_PX
    if roughness == 0:
        amplitude = np.exp(-((frequency / 0.4) ** 2))
    else:
        amplitude = (0.03 + frequency**2) ** (-0.9 if roughness == 1 else -0.55)
    white = np.fft.rfft2(np.random.default_rng(roughness).normal(size=(TEXTURE_PX, TEXTURE_PX)))
    noise = np.fft.irfft2(white * amplitude)
    return np.pad((noise - noise.mean()) / noise.std(), (0, 1), mode="wrap").astype(np.float32)
