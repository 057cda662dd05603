"""Whole scenes on a river: a shore camera's frame of a ship, and a staff gauge."""

from dataclasses import replace

import numpy as np

from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.draft.rendering import sensor
from quaysight.ml.draft.rendering.canvas import Canvas
from quaysight.ml.draft.rendering.layers import gauges, hull, water
from quaysight.ml.draft.rendering.layers.adverse_conditions import AdverseCondition
from quaysight.ml.draft.rendering.layers.lettering import Numbering
from quaysight.ml.draft.rendering.layers.typefaces import draw_font_typeface, draw_numeral_typeface
from quaysight.ml.draft.rendering.scene import DryHull, Scene, SceneCondition, finish_scene, render_scene
from quaysight.ml.draft.rendering.textures import TextureLibrary
from quaysight.ml.draft.rendering.view import View, draw_camera_view

RIVER_NUMERAL_RANGE_PX = (5.0, 17.0)


def render_river_frame(
    seed: int,
    held_out: bool = False,
    size: tuple[int, int] = (1920, 900),
    numeral_px: float | None = None,
    textures: TextureLibrary | None = None,
) -> Scene:
    """Return a shore camera's compressed frame of a river ship. A quarter of the seeds have fog."""
    sampler = RandomGenerator(rng := np.random.default_rng([seed, held_out, 9]))
    numeral_px = numeral_px or sampler.log_uniform(*RIVER_NUMERAL_RANGE_PX)
    view = draw_camera_view(rng, *size, numeral_px, size[0] * rng.uniform(0.2, 0.8), size[1] * rng.uniform(0.6, 0.9))
    view = replace(view, aspect=view.aspect**0.3, slope=view.slope / 4)
    condition, fog = (
        sampler.choice([SceneCondition.NORMAL, *SceneCondition]),
        None if seed % 4 else AdverseCondition.FOG,
    )
    scene = render_scene(rng, view, rng.uniform(0.6, 5.5), condition, Numbering.RIVER, held_out, fog, textures=textures)
    return replace(scene, rgb=sensor.compress_video(scene.rgb, sampler))


def render_gauge(
    rng: np.random.Generator, view: View, held_out: bool = False, textures: TextureLibrary | None = None
) -> Scene:
    """Return a scene of a staff gauge where `view` has its column. Its `draft_m` is NaN."""
    canvas = Canvas(view, rng, textures)
    typeface, height_above_water = draw_numeral_typeface(rng, held_out), water.draw_height_above_water(canvas)
    digits, board_mask, structure_mask = gauges.paint_gauge(canvas, typeface)
    hull.paint_bands(canvas, height_above_water)
    condition, sign_typeface = canvas.choice(list(SceneCondition)), draw_font_typeface(rng, held_out)
    dry = DryHull(np.nan, condition, None, digits, sign_typeface, height_above_water, structure_mask, None, board_mask)
    return finish_scene(canvas, dry)
