"""Renders a hand-held clip of marks in waves, with the true level in each frame."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.draft.marks import NUMERAL_M
from quaysight.ml.draft.rendering.canvas import Canvas
from quaysight.ml.draft.rendering.layers.adverse_conditions import AdverseCondition
from quaysight.ml.draft.rendering.layers.lettering import Numbering
from quaysight.ml.draft.rendering.scene import SceneCondition, finish_scene, paint_dry_hull
from quaysight.ml.draft.rendering.view import draw_camera_view

_MARGIN_PX = 40


@dataclass(frozen=True)
class ClipFrame:
    rgb: ImageArray
    level_m: float
    mean_m: float
    """The still-water level."""


def render_clip(
    seed: int, frames: int, fps: float = 10, wave_m: float = 0.3, size: tuple[int, int] = (400, 400)
) -> Iterator[ClipFrame]:
    """Yield frames with three superposed wave trains, `wave_m` from trough to crest. Odd seeds have surf."""
    sampler = RandomGenerator(rng := np.random.default_rng([seed, 7]))
    width, height = (side + 2 * _MARGIN_PX for side in size)
    view = draw_camera_view(
        rng, width, height, size[1] / sampler.uniform(24, 34), width * sampler.uniform(0.4, 0.6), height * 0.68
    )
    canvas, condition, mean_m = Canvas(view, rng), list(SceneCondition)[seed // 2 % 4], sampler.uniform(3, 18)
    dry = paint_dry_hull(canvas, mean_m, condition, Numbering.METRIC, True, AdverseCondition.SURF if seed % 2 else None)
    hull, periods_s = canvas.planes, sampler.uniform(1.8, 3) * np.array([1, 0.63, 1.37])
    phases, shake_phases = rng.uniform(0, 2 * np.pi, 3), rng.uniform(0, 2 * np.pi, (4, 3))
    for frame in range(frames):
        seconds = frame / fps
        rise_m = wave_m / 2 * float(np.sin(2 * np.pi * seconds / periods_s + phases) @ (0.85, 0.25, 0.2))
        # Reseeding in every frame keeps the water texture and the lighting constant, while the surface moves.
        canvas.planes, canvas.numpy = hull.copy(), np.random.default_rng([seed, 8])
        scene = finish_scene(canvas, replace(dry, height_above_water=dry.height_above_water - rise_m / NUMERAL_M))
        x, y, rotation, zoom = np.sin(seconds * np.array([0.9, 2.3, 7.1]) + shake_phases) @ (0.6, 0.3, 0.1)
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 2 * rotation, 1 + 0.03 * zoom)
        matrix[:, 2] += np.array([x, y]) * 20 - _MARGIN_PX
        yield ClipFrame(cv2.warpAffine(scene.rgb, matrix, size, borderMode=cv2.BORDER_REFLECT), mean_m + rise_m, mean_m)
