"""Foreground occluders, distractors, and the camera's own effects on the image."""

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.ship3d.rendering import colours
from quaysight.ml.ship3d.rendering.colours import sample_palette
from quaysight.ml.ship3d.rendering.compositing import (
    apply_colour_ramp,
    apply_lighting,
    blend_layer,
    sample_noise,
    sample_profile,
    to_cv_colour,
)
from quaysight.ml.ship3d.rendering.light import Light


def paint_foreground(image: ImageArray, light: Light, rng: RandomGenerator) -> FloatArray:
    """Paint the near bank with its trees, roofs and poles, and return its (height, width) alpha."""
    height, width = image.shape[:2]
    occlusion = np.zeros((height, width), np.float32)
    if not rng.bernoulli(0.4):
        return occlusion
    is_vegetation, grain = rng.bernoulli(0.55), rng.log_uniform(5, 30)
    outline = height * (rng.uniform(0.65, 1) + np.linspace(-1, 1, width) * rng.uniform(-0.3, 0.3))
    profile = sample_profile(rng, width, rng.log_uniform(80, 400))
    outline += profile * height * (0.07 if is_vegetation else rng.uniform(0, 0.02))
    top = int(np.clip(outline.min() - 70, 0, height - 2))
    shape = (height - top, width)
    texture = sample_noise(rng, shape, grain, grain * (1 if is_vegetation else 0.4), 2)
    ground = sample_palette(rng, colours.PLANTS if is_vegetation else colours.STONE, 0.2)
    field = 0.45 + texture * (0.2 if is_vegetation else rng.log_uniform(0.03, 0.2))
    field += 0.13 * sample_noise(rng, shape, grain * 8, grain * 4)
    layer = apply_colour_ramp(field, ground * 0.2, ground, ground * 1.6)
    rows = np.arange(top, height, dtype=np.float32)[:, None]
    depth = rows - outline.astype(np.float32) + texture * grain * 0.4 * is_vegetation
    alpha = (depth.clip(0, 1) * 255).astype(np.uint8)
    for _ in range(rng.randint(0, 40) * rng.bernoulli(0.65)):
        x, size = rng.randint(0, width - 1), rng.log_uniform(4, 60)
        base = np.array([x, rng.uniform(outline[x], max(outline[x], height) + 10) - top])
        if rng.bernoulli(0.25):  # A pole.
            block_width, block_height = rng.log_uniform(1, 4), size * 2
        else:
            block_width, block_height = size * rng.log_uniform(0.7, 3), size * rng.log_uniform(0.3, 1)
        shear, slope, inset = rng.uniform(-0.1, 0.1), rng.uniform(-0.3, 0.3), rng.uniform(0, 0.4) * rng.bernoulli(0.5)
        for low, high, top_inset in ((0, 0.6, 0.0), (0.6, 1, inset)):
            unit = np.array([(0, low), (1, low), (1 - top_inset, high), (top_inset, high)]) * (
                block_width,
                -block_height,
            )
            corners = ((unit @ np.array([[1, slope], [shear, 1]]) + base) * 16).astype(np.int32)
            colour = to_cv_colour(sample_palette(rng, (*colours.WALLS, *colours.DECKS, *colours.CONTAINERS[2:]), 0.2))
            for canvas, fill in ((layer, colour), (alpha, [255.0])):
                cv2.fillConvexPoly(canvas, corners, fill, cv2.LINE_AA, 4)
    occlusion[top:] = alpha / np.float32(255)
    blend_layer(image[top:], apply_lighting(layer, light.mean_gain, light.haze, 0.03), occlusion[top:])
    return occlusion


def paint_distractors(image: ImageArray, light: Light, rng: RandomGenerator) -> None:
    """Paint breakers, birds, wires and drops on the lens, in place."""
    height, width = image.shape[:2]
    for _ in range(rng.randint(1, 25) * rng.bernoulli(0.35)):
        start = np.array([rng.uniform(0, width), rng.uniform(0, height)])
        offsets = rng.numpy.normal(0, rng.log_uniform(1.5, 14), (rng.randint(2, 5), 2)).cumsum(0)
        stroke = start + offsets * (1, rng.log_uniform(0.08, 1))
        background, tint = image[int(start[1]), int(start[0])].astype(float), light.mean_gain * rng.choice((10, 255))
        colour = to_cv_colour(colours.mix_colours(background, tint, rng.uniform(0.2, 1)))
        cv2.polylines(image, [(stroke * 16).astype(np.int32)], False, colour, rng.choice((1, 1, 2)), cv2.LINE_AA, 4)


def draw_caption(image: ImageArray, rng: RandomGenerator) -> None:
    """Draw random text as a security camera overlays its clock and name, in place."""
    for _ in range(rng.randint(1, 2) * rng.bernoulli(0.25)):
        text = "".join(rng.choice("0123456789-: ABCEHMPRSW#") for _ in range(rng.randint(5, 22)))
        position = int(image.shape[1] * rng.uniform(0, 0.7)), int(len(image) * rng.choice((0.08, 0.96)))
        scale, grey_level = rng.log_uniform(0.4, 1.3), rng.choice((255, 255, 10))
        for colour, thickness in ((255 - grey_level, 3), (grey_level, rng.randint(1, 2)))[rng.randint(0, 1) :]:
            cv2.putText(image, text, position, cv2.FONT_HERSHEY_SIMPLEX, scale, [colour] * 3, thickness, cv2.LINE_AA)


def apply_camera_effects(image: ImageArray, rng: RandomGenerator, noise_rng: RandomGenerator) -> ImageArray:
    """Return `image` with blur, noise and sharpening. `noise_rng` differs from frame to frame."""
    image = cv2.GaussianBlur(image, (5, 5), rng.log_uniform(0.35, 1.0))
    noise = noise_rng.numpy.integers(0, 256, image.shape[:2], np.uint8)
    strength = rng.log_uniform(0.006, 0.06)
    image = cv2.addWeighted(image, 1, cv2.merge([noise] * 3), strength, -127.5 * strength)
    if rng.bernoulli(0.5):
        amount = rng.uniform(0.3, 1.3)
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (5, 5), 1.2), -amount, 0)
    return image
