"""Surfaces of objects that are neither hull nor water. Each function returns (4, height, width) planes."""

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.rendering.canvas import Canvas, blur_plane, clip_unit
from quaysight.ml.draft.rendering.textures import PatchKind

STONES = [(200, 198, 195), (150, 145, 140), (225, 210, 190), (80, 78, 75), (120, 95, 70), (110, 112, 105), (50, 48, 46)]
RUBBERS = [(22, 22, 24), (22, 22, 24), (45, 45, 48), (235, 110, 30), (230, 200, 40), (230, 230, 225), (30, 60, 140)]
FABRICS = [(30, 80, 180), (40, 110, 70), (225, 120, 40), (130, 135, 130), (230, 230, 225), (190, 165, 110)]
ICES = [(235, 240, 245), (205, 218, 228), (180, 190, 192)]


def draw_surface(canvas: Canvas, palette: list[tuple[int, int, int]], grain: float) -> FloatArray:
    """Return a colour from `palette`, or at times any colour, with stains and a fine grain of that amplitude."""
    colour = canvas.draw_colour(palette, (0.15, 0.8), 0.04) if canvas.bernoulli(0.85) else canvas.draw_any_colour()
    size = canvas.log_uniform(0.08, 0.6)
    shade = (
        1 + canvas.draw_noise(size, size, 2) * grain + canvas.draw_noise(3, 2) * grain * canvas.log_uniform(0.2, 1.2)
    )
    return np.asarray(colour[:, None, None] * np.maximum(shade, 0.1))


def draw_masonry(canvas: Canvas) -> FloatArray:
    """Return concrete, planks or paving."""
    planes = draw_surface(canvas, STONES, canvas.log_uniform(0.015, 0.22))
    for axis, other in ((canvas.up, canvas.along), (canvas.along, canvas.up)):
        if canvas.bernoulli(0.35):
            spacing = canvas.log_uniform(0.8, 7)
            phase = (axis + other * canvas.uniform(-0.3, 0.3)) / spacing + canvas.uniform(0, 1)
            joints = canvas.make_mask(canvas.log_uniform(0.03, 0.15) - np.abs(phase - np.rint(phase)) * spacing)
            planes *= 1 - joints * canvas.uniform(0.2, 0.8) + np.sin(np.rint(phase) * 97) * canvas.uniform(0, 0.12)
    return planes


def draw_rubble(canvas: Canvas, palette: list[tuple[int, int, int]]) -> FloatArray:
    """Return shaded blocks with dark gaps between them: the cells of a Voronoi diagram."""
    cell_px = max(canvas.log_uniform(0.5, 5) * canvas.view.numeral_px, 5)
    seeds = np.ones(canvas.x.shape, np.uint8)
    seeds.flat[canvas.numpy.integers(seeds.size, size=int(seeds.size / cell_px**2) + 3)] = 0
    labels = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 3)[1].astype(np.int32)
    tones = canvas.numpy.normal(1, canvas.uniform(0.05, 0.3), int(labels.max()) + 1).astype(np.float32)[labels]
    borders = (cv2.morphologyEx(tones, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0).astype(np.float32)
    gaps = clip_unit(blur_plane(borders, min(cell_px * 0.05, 4)) * (1.5 + canvas.draw_noise(2, 2)))
    shade = np.maximum(tones, 0.2) * (1 - gaps * canvas.uniform(0.2, 0.9))
    return np.asarray(draw_surface(canvas, palette, canvas.log_uniform(0.02, 0.25)) * shade)


def draw_fabric(canvas: Canvas) -> FloatArray:
    """Return a tarpaulin with folds."""
    slanted = canvas.along + canvas.up * canvas.uniform(-1, 1), canvas.up
    folds = np.abs(
        canvas.draw_noise(canvas.log_uniform(1, 4), canvas.log_uniform(4, 20), canvas.randint(0, 1), slanted)
    )
    return np.asarray(
        draw_surface(canvas, FABRICS, canvas.log_uniform(0.005, 0.04)) * (0.7 + folds * canvas.log_uniform(0.1, 0.4))
    )


def draw_real_solid(canvas: Canvas) -> FloatArray | None:
    """Return a real texture of land, a structure or a boat, or None if `canvas` has no texture library."""
    if canvas.textures is None:
        return None
    kind: PatchKind = "solid" if canvas.bernoulli(0.88) else "ship"
    return add_nir(canvas, canvas.textures.draw_texture(canvas, kind, canvas.x.shape, canvas.log_uniform(0.5, 3.5)))


def add_nir(canvas: Canvas, rgb: FloatArray) -> FloatArray:
    """Return the (3, height, width) planes `rgb` with a fourth, NIR plane that follows their brightness."""
    return np.concatenate([rgb, rgb.mean(0, keepdims=True) * canvas.uniform(0.4, 1) + canvas.uniform(0.03, 0.35)])
