"""Renders one hull scene with its exact ground truth."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.draft.marks import Marks
from quaysight.ml.draft.regions import Region
from quaysight.ml.draft.rendering import labels, sensor
from quaysight.ml.draft.rendering.canvas import Canvas
from quaysight.ml.draft.rendering.layers import (
    adverse_conditions,
    hull,
    lettering,
    occluders,
    river,
    surroundings,
    water,
)
from quaysight.ml.draft.rendering.layers.adverse_conditions import AdverseCondition
from quaysight.ml.draft.rendering.layers.lettering import Numbering, Shape
from quaysight.ml.draft.rendering.layers.occluders import Occluder, OccluderKind
from quaysight.ml.draft.rendering.layers.typefaces import Typeface, draw_font_typeface, draw_numeral_typeface
from quaysight.ml.draft.rendering.textures import TextureLibrary
from quaysight.ml.draft.rendering.view import View, draw_camera_view

PHOTO_SIZES = ((1024, 768), (1280, 720), (1280, 960), (1600, 1200), (1920, 1080), (960, 1280), (1440, 1920))
NUMERAL_RANGE_PX = (10.0, 200.0)


class SceneCondition(StrEnum):
    """The paper's four image categories."""

    NORMAL = "normal"
    REFLECTION = "reflection"
    SUBMERGED = "submerged"
    RUSTED = "rusted"


@dataclass(frozen=True)
class Scene:
    rgb: ImageArray
    nir: ImageArray
    """12-bit, in the RGB image's geometry."""
    water: ImageArray
    """The fraction of each pixel that is water, 0 to 255."""
    marks: Marks
    """Every character of which any part is in the image and above the water, boxed as far as it is."""
    visible_fractions: FloatArray
    """The fraction of each mark's full box that its box covers."""
    draft_m: float
    condition: SceneCondition
    view: View
    regions: ImageArray
    """(height, width, len(Region)): the fraction of each pixel in each region, 0 to 255."""

    @property
    def is_waterline_hidden(self) -> bool:
        """Whether an occluder covers the point where the column meets the water, which must be in the image."""
        return bool(self.regions[int(self.view.y), int(self.view.x), Region.OCCLUDER] > 127)


def render_photo(
    seed: int,
    condition: SceneCondition | None = None,
    held_out: bool = False,
    size: tuple[int, int] | None = None,
    numbering: Numbering = Numbering.METRIC,
    adverse_condition: AdverseCondition | None = None,
    occluder: Occluder | None = None,
    textures: TextureLibrary | None = None,
) -> Scene:
    """Return a photo whose column reaches the water and, but for the `occluder`, shows a whole metre mark."""
    rng = np.random.default_rng([seed, held_out])
    condition = condition or list(SceneCondition)[seed % len(SceneCondition)]
    min_px, max_px = NUMERAL_RANGE_PX
    numeral_px = RandomGenerator(rng).log_uniform(min_px, max_px) if size is None else size[1] / rng.uniform(14, 40)
    sizes = [size] if size else [s for s in PHOTO_SIZES if 9.5 * numeral_px <= s[1] and numeral_px >= max(s) / 130]
    width, height = sizes[rng.integers(len(sizes))]
    while True:
        y = height * rng.uniform(max(0.5, min(0.84, 11 * numeral_px / height)), 0.86)
        view = draw_camera_view(rng, width, height, numeral_px, width * rng.uniform(0.3, 0.7), y)
        draft_m = rng.uniform(1, 6) if numbering is Numbering.RIVER else rng.uniform(2, 20)
        if _contains_metre_mark(view, draft_m):
            return render_scene(
                rng, view, draft_m, condition, numbering, held_out, adverse_condition, occluder, textures
            )


def render_scene(
    rng: np.random.Generator,
    view: View,
    draft_m: float,
    condition: SceneCondition,
    numbering: Numbering | None = Numbering.METRIC,
    held_out: bool = False,
    adverse_condition: AdverseCondition | None = None,
    occluder: Occluder | None = None,
    textures: TextureLibrary | None = None,
) -> Scene:
    """Return the scene seen in `view`, whose column of marks meets the water at `draft_m`."""
    canvas = Canvas(view, rng, textures)
    return finish_scene(
        canvas, paint_dry_hull(canvas, draft_m, condition, numbering, held_out, adverse_condition), occluder
    )


@dataclass(frozen=True)
class DryHull:
    """The scene parameters and masks that are fixed before the water is painted."""

    draft_m: float
    condition: SceneCondition
    adverse_condition: AdverseCondition | None
    shapes: list[Shape]
    sign_typeface: Typeface
    height_above_water: FloatArray
    hull_mask: FloatArray
    deck_height: float | None = None
    """Of a river ship, in numeral heights."""
    gauge_mask: FloatArray | float = 0.0


def paint_dry_hull(
    canvas: Canvas,
    draft_m: float,
    condition: SceneCondition,
    numbering: Numbering | None,
    held_out: bool,
    adverse_condition: AdverseCondition | None,
) -> DryHull:
    """Paint the hull and its marks on `canvas`, and return the state that `finish_scene` needs."""
    rng = canvas.numpy
    typeface, sign_typeface = draw_numeral_typeface(rng, held_out), draw_font_typeface(rng, held_out)
    shapes: list[Shape] = []
    deck_height = None
    if numbering in (Numbering.RIVER, Numbering.RANDOM_RIVER):
        deck_height = canvas.log_uniform(12, 50)
        top = min(max(deck_height * canvas.uniform(0.5, 1), 9), float(canvas.up[0].max()) + 4)
        shapes = river.make_river_column(canvas, typeface, draft_m, top, numbering is Numbering.RANDOM_RIVER)
        shapes += river.make_ship_name(canvas, sign_typeface, deck_height) if canvas.bernoulli(0.6) else []
    elif numbering:
        shapes = lettering.make_columns(
            canvas, typeface, draft_m, numbering, adverse_condition is AdverseCondition.CROWDED
        )
    if numbering and not deck_height and numbering is not Numbering.TWO and canvas.bernoulli(0.06):
        offset = rng.choice([-1, 1]) * canvas.uniform(9, 25)
        shapes += lettering.make_column(canvas, typeface, draft_m, numbering, offset, lowest=canvas.uniform(5, 12))
    elif numbering is not Numbering.TWO and canvas.bernoulli(0.4 if numbering else 0.8):
        shapes += lettering.make_signage(canvas, sign_typeface)

    height_above_water, hull_mask = water.draw_height_above_water(canvas), surroundings.make_hull_mask(canvas)
    if adverse_condition is AdverseCondition.SURF:
        height_above_water = height_above_water - adverse_conditions.draw_breakers(canvas)
    is_pale = hull.paint_hull(canvas, river.PAINTS if deck_height else None)
    if adverse_condition is AdverseCondition.PAINTED_STRIP:
        adverse_conditions.paint_strip(canvas, is_pale)
    has_worn_digits = adverse_condition is AdverseCondition.WORN_DIGITS or (
        adverse_condition is AdverseCondition.CROWDED and canvas.bernoulli(0.25)
    )
    bare_hull = canvas.planes.copy() if has_worn_digits else None
    hull.paint_marks(canvas, shapes, is_pale, _draw_trait(canvas, condition, SceneCondition.RUSTED, 0.1))
    if bare_hull is not None:
        adverse_conditions.wear_leading_digits(canvas, shapes, bare_hull)
    if adverse_condition is AdverseCondition.CORRODED:
        adverse_conditions.paint_corrosion(canvas)
    hull.paint_bands(canvas, height_above_water)
    return DryHull(
        draft_m, condition, adverse_condition, shapes, sign_typeface, height_above_water, hull_mask, deck_height
    )


def finish_scene(canvas: Canvas, dry: DryHull, occluder: Occluder | None = None) -> Scene:
    """Paint the water, surroundings and lighting, back to front, and return the exposed scene."""
    is_reflective, is_clear = (
        _draw_trait(canvas, dry.condition, SceneCondition.REFLECTION, 0.35),
        _draw_trait(canvas, dry.condition, SceneCondition.SUBMERGED, 0.1),
    )
    water_mask = water.paint_water(canvas, dry.height_above_water, dry.hull_mask, is_reflective, is_clear)
    hidden_mask = adverse_conditions.paint_condition(canvas, dry.adverse_condition, dry.height_above_water, water_mask)
    if dry.deck_height:
        hidden_mask = np.maximum(hidden_mask, adverse_conditions.paint_deck(canvas, dry.deck_height))
    hidden_mask = np.maximum(hidden_mask, surroundings.paint_distance(canvas, dry.hull_mask))
    foreground_mask, rope_mask = surroundings.paint_foreground(canvas, dry.sign_typeface)
    hidden_mask = np.maximum(hidden_mask, foreground_mask)
    rgb, nir, occluder_mask = _expose_with_occluder(canvas, dry, occluder)

    visible = (water_mask < 0.5) & (hidden_mask < 0.5)
    marks, fractions = labels.label_marks(canvas.view, dry.shapes, visible, occluder_mask)
    regions = [
        np.maximum(occluder_mask, np.maximum(foreground_mask, rope_mask)),
        dry.gauge_mask * visible * (1 - occluder_mask),
        labels.make_column_mask(canvas.view, dry.shapes) * visible * (1 - occluder_mask),
    ]
    water_bytes = (water_mask * (1 - hidden_mask) * (1 - occluder_mask) * 255 + 0.5).astype(np.uint8)
    region_bytes = np.dstack([(mask * 255 + 0.5).astype(np.uint8) for mask in regions])
    return Scene(rgb, nir, water_bytes, marks, fractions, dry.draft_m, dry.condition, canvas.view, region_bytes)


def _expose_with_occluder(
    canvas: Canvas, dry: DryHull, occluder: Occluder | None
) -> tuple[ImageArray, ImageArray, FloatArray]:
    """Add the `occluder`, the lighting and any fog. Return the RGB and NIR images and the occluder's mask."""
    planes, mask = occluders.draw_occluder(canvas, occluder, dry.shapes) if occluder else (None, canvas.make_plane())
    # What an image editor pastes has none of the scene's lighting, blur or noise.
    is_pasted = occluder is not None and (occluder.kind is OccluderKind.MARGIN or canvas.bernoulli(0.3))
    if planes is not None and not is_pasted:
        occluders.paint_shadow(canvas, mask)
        canvas.paint_layer(planes, mask)
    surroundings.apply_lighting(canvas)
    if dry.adverse_condition is AdverseCondition.FOG:
        adverse_conditions.paint_fog(canvas)
    rgb, nir = sensor.expose_sensor(canvas)
    if planes is not None and is_pasted:
        rgb = (rgb + mask[..., None] * (np.dstack(list(planes[:3])).clip(0, 1) * 255 - rgb) + 0.5).astype(np.uint8)
        nir = (nir + mask * (planes[3].clip(0, 1) * 4095 - nir) + 0.5).astype(np.uint16)
    return rgb, nir, mask


def _draw_trait(canvas: Canvas, condition: SceneCondition, trait: SceneCondition, probability: float) -> bool:
    """Return True if `condition` is `trait`, and otherwise with `probability` unless `condition` is NORMAL."""
    return condition is trait or (condition is not SceneCondition.NORMAL and canvas.bernoulli(probability))


def render_clutter(rng: np.random.Generator, view: View, textures: TextureLibrary | None = None) -> Scene:
    """Return a negative scene without hull, marks or water."""
    canvas = Canvas(view, rng, textures)
    surroundings.paint_clutter(canvas)
    empty, no_marks = np.zeros((*canvas.x.shape, len(Region)), np.uint8), Marks.from_labels([], [])
    rgb, nir = sensor.expose_sensor(canvas)
    return Scene(rgb, nir, empty[..., 0].copy(), no_marks, np.zeros(0), np.nan, SceneCondition.NORMAL, view, empty)


def _contains_metre_mark(view: View, draft_m: float) -> bool:
    """Return True if a whole metre mark and at least three rows lie inside `view`, above the water."""
    up = (np.ceil(draft_m + 0.04) - draft_m) * 10
    corners = view.map_to_image(np.array([(x, y) for x in (-4.5, 1.5) for y in (up, up + 2.1)] + [(0, 7.2), (0, -1)]))
    return bool(((corners > 0) & (corners < (view.width, view.height))).all())
