"""Noise, colour ramps and layer blending on 8-bit images."""

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.training.rng import FEATURE_PX, TEXTURE_PX, RandomGenerator, make_noise_texture


def sample_noise(
    rng: RandomGenerator, shape: tuple[int, ...], width: float, height: float, roughness: int = 1
) -> FloatArray:
    """Return unit-variance noise of `shape`, whose features measure `width` by `height` pixels."""
    x, y = (rng.uniform(0, TEXTURE_PX) for _ in range(2))
    # The slight shear keeps the texture from repeating along a row.
    matrix = np.array([[FEATURE_PX / width, 0, x], [0.02 * FEATURE_PX / max(width, height), FEATURE_PX / height, y]])
    texture, flags = make_noise_texture(roughness), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(texture, matrix, (shape[1], shape[0]), flags=flags, borderMode=cv2.BORDER_WRAP)


def sample_profile(rng: RandomGenerator, length: int, width: float, roughness: int = 1) -> FloatArray:
    """Return (length,) unit-variance noise whose features are `width` pixels long."""
    return np.asarray(sample_noise(rng, (1, length), width, width, roughness)[0])


def apply_colour_ramp(field: FloatArray, *colours: FloatArray) -> ImageArray:
    """Return the RGB image that maps `field` from 0 to 1 onto the evenly spaced `colours`."""
    stops, levels = np.linspace(0, 255, len(colours)), np.arange(256)
    table = np.stack([np.interp(levels, stops, channel) for channel in np.array(colours).T], 1)
    index = cv2.convertScaleAbs(np.maximum(field, 0), alpha=255)
    return cv2.LUT(cv2.merge([index] * 3), table.clip(0, 255).astype(np.uint8)[None])


def blend_layer(image: ImageArray, layer: ImageArray | FloatArray, alpha: FloatArray) -> None:
    """Alpha-blend `layer`, an image or one colour, onto `image` in place."""
    if not alpha.size:
        return
    if layer.ndim == 1:
        layer = cv2.add(np.zeros_like(image), np.append(layer, 0.0))
    alpha = alpha.astype(np.float32, copy=False).clip(0, 1)
    image[:] = cv2.blendLinear(layer, image, alpha, 1 - alpha)


def apply_lighting(layer: ImageArray, gain: FloatArray, haze_colour: FloatArray, fraction: float) -> ImageArray:
    """Return `layer` multiplied by the RGB `gain`, then mixed with `fraction` of `haze_colour`."""
    return cv2.transform(layer, np.column_stack([np.diag(gain * (1 - fraction)), haze_colour * fraction]))


def to_cv_colour(colour: FloatArray) -> list[float]:
    """Return `colour` as the clipped list of floats that OpenCV's drawing functions take."""
    return list(map(float, colour.clip(0, 255)))
