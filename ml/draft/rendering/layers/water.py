"""The water: body colour, reflection and refraction of the hull, glint, foam and flotsam."""

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.rendering.canvas import Canvas, blur_plane, clip_unit

_WATERS = [
    (140, 120, 100),
    (75, 58, 45),
    (125, 105, 100),
    (135, 135, 115),
    (120, 125, 120),
    (105, 85, 75),
    (90, 80, 80),
]
_WATERS += [(30, 110, 100), (70, 150, 140), (20, 45, 42), (18, 20, 22), (60, 75, 80), (50, 85, 120), (100, 125, 135)]
_SKIES = [(240, 242, 250), (190, 205, 225), (170, 170, 175), (130, 165, 210), (235, 220, 200)]


def draw_height_above_water(canvas: Canvas) -> FloatArray:
    """Return each pixel's height above the waves, in numeral heights. At the column they are at the true draft."""
    length = canvas.log_uniform(4, 25)
    waves = canvas.draw_profile(length) * length * canvas.log_uniform(0.002, 0.035)
    if canvas.bernoulli(0.5):
        waves += canvas.draw_profile(canvas.log_uniform(0.8, 3)) * canvas.log_uniform(0.008, 0.05)
    return canvas.up - waves


def paint_water(
    canvas: Canvas, height_above_water: FloatArray, hull_mask: FloatArray, is_reflective: bool, is_clear: bool
) -> FloatArray:
    """Paint the water and return each pixel's water fraction. `hull_mask` is 0 beyond the ends of the ship."""
    numeral_px = canvas.view.numeral_px
    depth = np.maximum(-height_above_water, 0)
    # Ripples lie level in the image or along the hull, and grow towards the camera.
    rows = (canvas.y - canvas.view.y) * canvas.pixel_size if canvas.bernoulli(0.5) else -canvas.up
    plane = (
        (canvas.x - canvas.view.x) * canvas.pixel_size + rows * canvas.uniform(-0.6, 0.6),
        rows / (1 + 0.012 * np.abs(rows)),
    )
    size, flatness, roughness = canvas.log_uniform(0.25, 2.5), canvas.log_uniform(2, 10), canvas.log_uniform(0.12, 1.3)
    # Beside a quay the water can be glassy. Then only a slight step in tone, and the squashed marks, distinguish it.
    is_glassy = is_clear and canvas.bernoulli(0.45)
    roughness *= 0.25 if is_glassy else 1
    swell = canvas.draw_noise(size * flatness, size, 0, plane)
    ripple = canvas.draw_noise(size * flatness * 0.4, size * 0.3, int(canvas.numpy.integers(2)), plane)

    colour = canvas.draw_colour(_WATERS, (0.02, 0.12) if canvas.bernoulli(0.8) else (0.1, 0.35))
    if canvas.bernoulli(0.15):
        colour[:3] += (
            canvas.planes[:3, ::8, ::8].mean((1, 2)) * canvas.uniform(0.6, 1.1) - colour[:3]
        ) * canvas.uniform(0.4, 0.85)
    water = colour[:, None, None] * (
        1
        + canvas.draw_noise(canvas.log_uniform(6, 30), canvas.log_uniform(2, 8), 1, plane)
        * canvas.log_uniform(0.01, 0.1)
    )
    if canvas.textures and canvas.bernoulli(0.45):
        real = canvas.textures.draw_texture(canvas, "water", canvas.x.shape, canvas.log_uniform(0.6, 3.5))
        if canvas.bernoulli(0.5):
            real *= (colour[:3] / (real.mean((1, 2)) + 0.03))[:, None, None]
        water[:3] += (real - water[:3]) * min(canvas.uniform(0.4, 1.5), 1)
        # The photo brings its own ripples.
        roughness *= canvas.uniform(0.2, 1)

    clarity = canvas.log_uniform(2.5 if is_glassy else 0.8, 8) if is_clear else canvas.log_uniform(0.02, 0.35)
    wobble = clip_unit(depth * 2 + 0.2) * numeral_px * roughness * canvas.uniform(0.05, 0.3)
    refracted_y = canvas.y + depth * numeral_px * canvas.uniform(0.3 if is_glassy else 0.1, 0.9 if is_clear else 0.7)
    transmission = (
        np.exp(-depth / clarity)
        * (canvas.uniform(0.7 if is_glassy else 0.45, 0.94) if is_clear else canvas.uniform(0.2, 0.7))
        * hull_mask
    )
    if is_clear:
        transmission = clip_unit(transmission * (1 + ripple * roughness * canvas.uniform(0, 0.35)))
    tint = (colour[:3] / colour[:3].max()) ** canvas.uniform(0, 0.5) * canvas.uniform(0.65, 1)
    for channel in range(3):
        below = _sample_plane(canvas.planes[channel], canvas.x + ripple * wobble, refracted_y + swell * wobble * 0.6)
        water[channel] += transmission * (
            blur_plane(below, min(numeral_px * (0.015 if is_glassy else 0.03), 3)) * tint[channel] - water[channel]
        )

    wobble = np.sqrt(depth + 0.05) * numeral_px * roughness * canvas.uniform(0.08, 0.35)
    lean = canvas.uniform(-0.3, 0.3) if canvas.bernoulli(0.3) else 0.0
    source_x = canvas.x + (ripple + swell * 0.7) * wobble + depth * numeral_px * lean
    source_y = (
        canvas.y
        - depth * numeral_px * canvas.uniform(1.5, 2.1)
        + (swell + ripple * 0.6) * wobble * canvas.uniform(0.5, 2.5)
    )
    source_y = np.minimum(source_y, canvas.y - depth * numeral_px)
    gloss = (canvas.uniform(0.2, 0.65) if is_reflective else canvas.uniform(0, 0.18)) * (
        0.3 if is_glassy else 0.6 if is_clear else 1
    )
    gloss_map = (
        clip_unit(
            gloss
            * (1 + swell * roughness * 0.3)
            * clip_unit(depth / canvas.log_uniform(0.05, 2) + canvas.uniform(0.2, 1))
        )
        * hull_mask
    )
    if is_reflective and not is_glassy and canvas.bernoulli(0.25):
        # Still water right at the hull is a near-perfect mirror, which doubles the lowest band of weed or paint.
        still = (
            canvas.make_mask(canvas.log_uniform(0.3, 2.5) - depth + swell * 0.15, canvas.log_uniform(0.1, 1.5))
            * hull_mask
        )
        gloss_map += still * (canvas.uniform(0.55, 0.85) - gloss_map)
        source_x += still * 0.7 * (canvas.x - source_x)
        source_y += still * 0.8 * (canvas.y - 2 * depth * numeral_px - source_y)
    smear = min(numeral_px * canvas.log_uniform(0.02, 0.4), 12)
    for channel in range(4):
        mirrored = _sample_plane(blur_plane(canvas.planes[channel], 0.4, smear), source_x, source_y)
        water[channel] += gloss_map * (0.45 if channel == 3 else 1) * (mirrored - water[channel])

    water *= 1 + (swell + ripple * 0.6) * canvas.log_uniform(0.01, 0.13) * roughness**0.5
    water *= 1 - np.exp(-depth / canvas.log_uniform(0.2, 6)) * canvas.uniform(-0.1, 0.4) * hull_mask
    if not is_glassy or canvas.bernoulli(0.4):
        _paint_glint_and_foam(canvas, water, depth, hull_mask, swell * 0.75 + ripple * 0.65, plane)

    coverage = np.maximum(canvas.make_mask(-height_above_water, canvas.log_uniform(0.01, 0.12)), 1 - hull_mask)
    canvas.paint_layer(water, coverage)
    _paint_meniscus(canvas, height_above_water, hull_mask)
    return np.asarray(np.maximum(canvas.make_mask(-height_above_water), 1 - hull_mask))


def _paint_glint_and_foam(
    canvas: Canvas,
    water: FloatArray,
    depth: FloatArray,
    hull_mask: FloatArray,
    tilt: FloatArray,
    plane: tuple[FloatArray, FloatArray],
) -> None:
    def blend_colour(colour: FloatArray, coverage: FloatArray) -> None:
        water[:] += coverage * (colour[:, None, None] - water)

    sky = canvas.draw_colour(_SKIES, (0.15, 0.7), 0.04) * canvas.uniform(0.9, 1.3)
    # Beside the hull and far from it, the water mirrors the sky.
    openness = (1 - hull_mask) * canvas.uniform(1, 4)
    if canvas.bernoulli(0.45):
        openness += np.minimum(depth / canvas.log_uniform(2, 15), canvas.uniform(0.5, 3))
    if openness.any():
        strength = canvas.log_uniform(0.1, 1) * hull_mask + (1 - hull_mask) * canvas.uniform(0.5, 1)
        blend_colour(sky, clip_unit((tilt - 2.2 + openness) * canvas.log_uniform(0.5, 5)) * strength)
    if canvas.bernoulli(0.25):
        size = canvas.log_uniform(0.15, 0.8)
        density = canvas.draw_noise(canvas.log_uniform(3, 12), canvas.log_uniform(1, 3), 0, plane) * 0.8
        density += np.exp(-depth / canvas.log_uniform(0.1, 1)) * canvas.uniform(0, 2.5) * hull_mask
        foam = clip_unit(
            (canvas.draw_noise(size * 2, size, 2, plane) * 0.7 + density - canvas.uniform(1, 2.3))
            * canvas.log_uniform(0.4, 2)
        )
        blend_colour(canvas.draw_colour([(225, 225, 220)], (0.4, 0.8), 0.03), foam * canvas.uniform(0.3, 0.9))
    if canvas.bernoulli(0.2):
        # Wavelets thrown back by the hull chop the water nearest to it into dark and sparkling facets.
        size = canvas.log_uniform(0.08, 0.3)
        facets = canvas.draw_noise(size * canvas.log_uniform(1.5, 5), size, 2, plane) * np.exp(
            -depth / canvas.log_uniform(0.6, 3)
        )
        water *= np.maximum(1 + facets * canvas.uniform(0.08, 0.35), 0.2)
        blend_colour(sky, clip_unit(facets - canvas.uniform(1, 2.2)))
    if canvas.bernoulli(0.25):
        size = canvas.log_uniform(0.08, 0.4)
        specks = (
            canvas.draw_noise(size * canvas.log_uniform(1, 6), size, 0, plane)
            + canvas.draw_noise(8, 1.5, 0, plane) * 0.7
        )
        blend_colour(
            canvas.draw_colour([(235, 235, 230), (180, 185, 140), (60, 55, 40)], (0.3, 0.9)),
            clip_unit((specks - canvas.uniform(2.3, 3.3)) * 4),
        )


def _paint_meniscus(canvas: Canvas, height_above_water: FloatArray, hull_mask: FloatArray) -> None:
    for probability, colour in ((0.45, (0.03, 0.02, 0.02, 0.03)), (0.35, (0.95, 0.92, 0.92, 0.5))):
        if canvas.bernoulli(probability):
            line = clip_unit(1 - np.abs(height_above_water) / max(canvas.log_uniform(0.02, 0.12), canvas.pixel_size))
            broken = clip_unit(
                canvas.draw_noise(canvas.log_uniform(0.3, 4), 1) * canvas.uniform(0.1, 0.5) + canvas.uniform(0.1, 0.6)
            )
            canvas.paint_layer(np.array(colour, np.float32), line * broken * hull_mask * canvas.uniform(0.3, 1))


def _sample_plane(plane: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
    return cv2.remap(plane, x - 0.5, y - 0.5, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
