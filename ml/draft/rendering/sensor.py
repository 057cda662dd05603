"""From light to stored pixels: exposure, optics, noise and sharpening."""

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.draft.rendering.canvas import Canvas, blur_plane, clip_unit, shift_plane


def expose_sensor(canvas: Canvas) -> tuple[ImageArray, ImageArray]:
    """Return 8-bit RGB and 12-bit NIR images of `canvas`, aligned but for a residual registration error."""
    numeral_px = canvas.view.numeral_px
    blur_px = max(numeral_px * canvas.log_uniform(0.008, 0.07), 0.35)
    anisotropy = canvas.log_uniform(1, 1.8) ** canvas.numpy.choice([-1, 1]) if canvas.bernoulli(0.25) else 1.0
    rgb: FloatArray = cv2.merge(list(canvas.planes[:3] * canvas.log_uniform(0.75, 1.2)))
    rgb = clip_unit(blur_plane(rgb, blur_px * anisotropy, blur_px / anisotropy))
    rgb += _draw_grain(canvas, rgb.shape[:2])[..., None] * canvas.log_uniform(0.002, 0.02)
    if canvas.bernoulli(0.45):
        rgb += (rgb - blur_plane(rgb, max(blur_px * 1.5, canvas.uniform(0.7, 1.5)))) * canvas.uniform(0.3, 1.3)
    registration_error = canvas.numpy.normal(0, min(0.5, numeral_px * 0.02), 2)
    nir = shift_plane(
        blur_plane(canvas.planes[3], blur_px * canvas.uniform(1, 2)), *registration_error
    ) * canvas.log_uniform(0.55, 1.1)
    nir += _draw_grain(canvas, nir.shape) * canvas.log_uniform(0.003, 0.02)
    return (clip_unit(rgb) * 255 + 0.5).astype(np.uint8), (clip_unit(nir) * 4095 + 0.5).astype(np.uint16)


def compress_video(rgb: ImageArray, sampler: RandomGenerator) -> ImageArray:
    """Return `rgb` as a surveillance camera stores it: smeared by motion, sharpened, and compressed twice."""
    image = rgb.astype(np.float32)
    if sampler.bernoulli(0.5):
        image = blur_plane(image, sampler.log_uniform(0.4, 1.1), 0.3)
    if sampler.bernoulli(0.2):
        # Temporal noise reduction leaves a ghost behind a moving ship.
        image += (np.roll(image, sampler.choice([-3, -2, 2, 3]), 1) - image) * sampler.uniform(0.1, 0.35)
    luma = image.mean(2)
    image += ((luma - blur_plane(luma, sampler.uniform(0.8, 1.8))) * sampler.uniform(0, 1.8))[..., None]
    stored = np.clip(image[..., ::-1] + 0.5, 0, 255).astype(np.uint8)
    # WebP is a video codec's key frame, with the same block prediction and deblocking as H.264.
    for suffix, option, quality in (
        (".webp", cv2.IMWRITE_WEBP_QUALITY, sampler.randint(12, 85)),
        (".jpg", cv2.IMWRITE_JPEG_QUALITY, sampler.randint(60, 95)),
    ):
        stored = np.asarray(cv2.imdecode(cv2.imencode(suffix, stored, (option, quality))[1], cv2.IMREAD_COLOR))
    return np.ascontiguousarray(stored[..., ::-1])


def misalign_nir(nir: ImageArray, numeral_px: float, seed: int) -> ImageArray:
    """Return `nir` shifted by about a numeral, as real pairs are before registration (9 to 68 pixels)."""
    rng = np.random.default_rng([seed, 6])
    angle = rng.uniform(0, 2 * np.pi)
    return shift_plane(nir, *(numeral_px * rng.uniform(0.2, 1.4) * np.array([np.cos(angle), np.sin(angle)])))


def _draw_grain(canvas: Canvas, shape: tuple[int, ...]) -> FloatArray:
    return (canvas.numpy.random(shape, np.float32) - 0.5) * 3.46
