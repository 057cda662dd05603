"""Background, foreground objects and lighting."""

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.rendering.canvas import Canvas, blur_plane, clip_unit, fill_polygons
from quaysight.ml.draft.rendering.layers.lettering import make_word
from quaysight.ml.draft.rendering.layers.materials import add_nir
from quaysight.ml.draft.rendering.layers.typefaces import Typeface
from quaysight.ml.draft.rendering.textures import PatchKind

_CLEARANCE = 5.5
"""Numeral heights on either side of the column that nothing covers."""


def make_hull_mask(canvas: Canvas) -> FloatArray:
    """Return a mask that is 1 on the ship's side of its stem or stern, above and below the water."""
    if not canvas.bernoulli(0.25):
        return canvas.make_plane() + 1
    side, rise = float(canvas.numpy.choice([-1, 1])), np.abs(canvas.up)
    end = _CLEARANCE + canvas.log_uniform(0.3, 25) + rise * canvas.uniform(0, 1) + rise**2 * canvas.uniform(0, 0.05)
    below = canvas.draw_noise(3, 0.4) * clip_unit(-canvas.up) * canvas.uniform(0.3, 2)
    return canvas.make_mask(end + below - side * canvas.along)


def paint_distance(canvas: Canvas, hull_mask: FloatArray) -> FloatArray:
    """Paint sky and shore beyond the ship, and return their mask."""
    if hull_mask.min() == 1 or canvas.bernoulli(0.5):
        return canvas.make_plane()
    horizon = canvas.view.y - canvas.view.numeral_px * canvas.log_uniform(3, 30)
    above = (horizon - canvas.y) * canvas.pixel_size
    coverage: FloatArray = canvas.make_mask(above) * (1 - hull_mask)
    canvas.paint_layer(canvas.draw_colour([(225, 230, 240), (150, 185, 230), (60, 55, 70)], (0.3, 0.8), 0.04), coverage)
    shore = canvas.make_mask(canvas.log_uniform(0.5, 4) * (1 + canvas.draw_profile(1.5, 1) * 0.4) - above)
    canvas.paint_layer(make_clutter_planes(canvas), coverage * shore)
    return coverage


def paint_foreground(canvas: Canvas, typeface: Typeface) -> tuple[FloatArray, FloatArray]:
    """Paint a quay, plants, a rope and a date clear of the column. Return the masks of the first two and the rope."""
    rng, view = canvas.numpy, canvas.view
    covered = rope = canvas.make_plane()
    if canvas.bernoulli(0.12):
        edge = (
            -canvas.up
            - canvas.log_uniform(3, 14)
            + canvas.along * canvas.uniform(-0.15, 0.15)
            + canvas.draw_profile(4, 1) * 0.2
        )
        quay = canvas.make_mask(edge)
        stone = canvas.draw_colour([(200, 198, 195), (150, 145, 140), (215, 195, 175), (80, 78, 75)], (0.4, 0.8), 0.03)
        canvas.paint_layer(stone[:, None, None] * (1 + canvas.draw_noise(1, 1, 2) * canvas.uniform(0.03, 0.15)), quay)
        covered = quay
    if canvas.bernoulli(0.1):
        root = view.map_to_image(
            np.array([[rng.choice([-1, 1]) * (_CLEARANCE + canvas.uniform(5, 14)), -canvas.uniform(0, 4)]])
        )[0]
        green = canvas.draw_colour([(130, 175, 70), (70, 110, 50), (180, 200, 110), (150, 130, 80)], (0.7, 1))
        for shade in (0.4, 0.8, 1.3):
            leaves = canvas.make_plane()
            for _ in range(20):
                base = root + rng.normal(0, (1.2, 0.3)) * view.numeral_px
                tip = base + rng.normal((0, -3.5), (0.8, 1.2)) * view.numeral_px
                widest, half = base * 0.3 + tip * 0.7, np.array([canvas.uniform(0.05, 0.3) * view.numeral_px, 0])
                fill_polygons(leaves, [np.array([base, widest - half, tip, widest + half])])
            canvas.paint_layer(green * shade, leaves)
            covered = np.maximum(covered, leaves)
    if canvas.bernoulli(0.1):
        side = float(rng.choice([-1, 1]))
        offset = (
            side * canvas.along - _CLEARANCE - canvas.log_uniform(1, 15) - np.abs(canvas.up) * canvas.uniform(0, 0.3)
        )
        rope = canvas.make_mask(canvas.log_uniform(0.08, 0.7) - np.abs(offset)) * canvas.make_mask(canvas.up)
        canvas.paint_layer(
            canvas.draw_any_colour()[:, None, None] * (1 + canvas.draw_noise(0.3, 0.3, 0) * canvas.uniform(0, 0.35)),
            rope,
        )
    if canvas.bernoulli(0.06):
        stamp, size = canvas.make_plane(), canvas.log_uniform(6, 16) * max(1, view.width / 512)
        corner = (view.width * canvas.uniform(0.55, 0.8), view.height - size * canvas.uniform(0.5, 3))
        for shape in make_word(typeface, "{:02}/{:02}/20{:02}".format(*rng.integers(1, 29, 3)), 0, 0, size):
            fill_polygons(stamp, [ring * (1, -1) + corner for ring in shape.rings])
        canvas.paint_layer(np.ones(4, np.float32), stamp * canvas.make_mask(-canvas.up - 3))
    return covered, rope


def paint_clutter(canvas: Canvas) -> None:
    """Fill `canvas` with clutter that stands for cranes, cargo, rock and buildings."""
    canvas.planes[:] = make_clutter_planes(canvas)


def apply_lighting(canvas: Canvas) -> None:
    """Apply a brightness gradient and, at random, a shadow, a spotlight and haze."""
    view = canvas.view
    x, y = canvas.x / view.width - 0.5, canvas.y / view.height - 0.5
    canvas.planes *= np.exp(x * canvas.uniform(-0.35, 0.35) + y * canvas.uniform(-0.4, 0.4))
    if canvas.bernoulli(0.15):
        angle = canvas.uniform(0, 2 * np.pi)
        across = canvas.along * float(np.cos(angle)) + (canvas.up - canvas.uniform(0, 10)) * float(np.sin(angle))
        shadow = canvas.make_mask(
            across + canvas.draw_noise(6, 6, 0) * canvas.uniform(0, 1.5), canvas.log_uniform(0.05, 2)
        )
        canvas.planes *= 1 - shadow * canvas.uniform(0.2, 0.6)
    if canvas.bernoulli(0.08):
        beam = np.exp(-(canvas.along**2 + (canvas.up - canvas.uniform(0, 6)) ** 2) / canvas.log_uniform(6, 30) ** 2)
        ambient = canvas.uniform(0.25, 0.5)
        canvas.planes *= ambient + beam * canvas.uniform(0.5, 0.9)
        canvas.planes[2] *= canvas.uniform(0.6, 1)
    if canvas.bernoulli(0.4):
        haze = canvas.uniform(0, 0.22)
        canvas.planes[:3] += haze * (canvas.uniform(0.6, 0.95) - canvas.planes[:3])


def make_clutter_planes(canvas: Canvas) -> FloatArray:
    """Return (4, height, width) planes of a real texture, or of overlapping shapes at all scales."""
    if canvas.textures and canvas.bernoulli(0.7):
        patch_kind: PatchKind = "ship" if canvas.bernoulli(0.7) else "solid"
        return add_nir(
            canvas, canvas.textures.draw_texture(canvas, patch_kind, canvas.x.shape, canvas.log_uniform(0.6, 2.5))
        )
    rng, (height, width) = canvas.numpy, canvas.x.shape
    image = np.full((height, width, 4), 128, np.uint8)
    tone, variety = canvas.draw_any_colour() * 0.4 + 0.3, canvas.uniform(0.02, 0.25)
    max_size = max(width, height) / 2
    for size in np.sort(np.exp(rng.uniform(np.log(2), np.log(max_size), rng.integers(30, 160))))[::-1]:
        colour = (np.clip(tone + rng.normal(0, variety, 4) + rng.normal(0, 0.22), 0, 1) * 255).tolist()
        centre, half_size, kind = rng.uniform(0, (width, height)), rng.uniform(0.2, 1, 2) * size, rng.random()
        start, end = (centre - half_size).astype(int).tolist(), (centre + half_size).astype(int).tolist()
        if kind < 0.4:
            cv2.rectangle(image, start, end, colour, -1 if kind < 0.3 else 2)
        elif kind < 0.7:
            cv2.ellipse(
                image, (centre.tolist(), (half_size * 2).tolist(), kind * 900), colour, -1 if kind < 0.62 else 2
            )
        else:
            cv2.line(
                image, start, (centre + rng.normal(0, size, 2)).astype(int).tolist(), colour, int(rng.integers(1, 5))
            )
    grain = 1 + canvas.draw_noise(canvas.log_uniform(0.3, 3), canvas.log_uniform(0.3, 3), 2) * canvas.uniform(
        0.02, 0.25
    )
    return np.stack([blur_plane(plane.astype(np.float32) / 255, 0.6) * grain for plane in cv2.split(image)])
