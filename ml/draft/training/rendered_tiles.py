"""Training tiles rendered directly, which is much cheaper than cropping them from whole scenes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.parallel import map_in_processes
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.draft.capture.nir import normalize_nir
from quaysight.ml.draft.data.tiles import MARGIN, MIN_VISIBLE_FRACTION, OVERVIEW_NUMERAL_PX, Tile, TileKind, crop_marks
from quaysight.ml.draft.localization import column_crop
from quaysight.ml.draft.marks import Marks
from quaysight.ml.draft.regions import Region
from quaysight.ml.draft.rendering.layers.adverse_conditions import AdverseCondition
from quaysight.ml.draft.rendering.layers.lettering import Numbering
from quaysight.ml.draft.rendering.layers.occluders import Occluder, OccluderKind, OccluderTarget
from quaysight.ml.draft.rendering.river_scenes import render_gauge
from quaysight.ml.draft.rendering.scene import Scene, SceneCondition, render_clutter, render_scene
from quaysight.ml.draft.rendering.sensor import compress_video
from quaysight.ml.draft.rendering.textures import TextureLibrary
from quaysight.ml.draft.rendering.view import View, draw_camera_view, draw_steep_view, draw_straightened_view

# The tables below give relative frequencies.
_CLOSE_UP_NUMBERINGS = {
    Numbering.METRIC: 29,
    Numbering.BARE: 2,
    Numbering.TICKED: 4,
    Numbering.DECIMETRES: 5,
    Numbering.FEET: 3,
    Numbering.ROMAN: 4,
    Numbering.TWO: 3,
    Numbering.RIVER: 5,
    Numbering.RANDOM: 25,
    Numbering.RANDOM_ROMAN: 4,
    Numbering.RANDOM_RIVER: 14,
    None: 2,
}
_OVERVIEW_NUMBERINGS = _CLOSE_UP_NUMBERINGS | {
    Numbering.METRIC: 42,
    Numbering.DECIMETRES: 9,
    Numbering.ROMAN: 6,
    Numbering.RIVER: 13,
    Numbering.RANDOM: 6,
    Numbering.RANDOM_ROMAN: 1,
    Numbering.RANDOM_RIVER: 5,
    None: 5,
}
_CONDITIONS = dict(zip(SceneCondition, (10, 22, 28, 40), strict=True))
_RIVER_CONDITIONS = dict(zip(SceneCondition, (45, 25, 5, 25), strict=True))
_ADVERSE_CONDITIONS = dict.fromkeys(AdverseCondition, 5) | {
    None: 50,
    AdverseCondition.SURF: 10,
    AdverseCondition.CROWDED: 12,
    AdverseCondition.FOG: 2,
}
_RIVER_ADVERSE_CONDITIONS = {
    None: 65,
    AdverseCondition.FOG: 25,
    AdverseCondition.SURF: 6,
    AdverseCondition.NIGHT: 2,
    AdverseCondition.CORRODED: 2,
}
_OCCLUDER_KINDS = dict(zip(OccluderKind, (22, 18, 6, 10, 13, 7, 24), strict=True))
_OCCLUDER_TARGETS = dict(zip(OccluderTarget, (60, 22, 18), strict=True))
_OCCLUDER_PROBABILITY = 0.3
_GAUGE_PROBABILITY = 0.04


def render_tiles(seeds: range, texture_directory: Path | None = None) -> Iterator[Tile]:
    """Yield one tile for each seed, in order. Large ranges are rendered in parallel processes."""
    render_seed = partial(render_tile, texture_directory=texture_directory)
    return map_in_processes(render_seed, seeds) if len(seeds) >= 2000 else map(render_seed, seeds)


def render_tile(seed: int, texture_directory: Path | None = None) -> Tile:
    """Return the tile of `seed`. Every fourth is an overview. Without `texture_directory`, all textures are drawn."""
    sampler = RandomGenerator(np.random.default_rng([seed, 2]))
    tile_kind = TileKind.OVERVIEW if seed % 4 == 0 else TileKind.CLOSE_UP
    textures = TextureLibrary(texture_directory) if texture_directory else None
    if textures and sampler.bernoulli(0.07 if tile_kind is TileKind.OVERVIEW else 0.015):
        return _crop_negative(sampler, tile_kind, textures)
    numbering = _draw_weighted(
        sampler, _OVERVIEW_NUMBERINGS if tile_kind is TileKind.OVERVIEW else _CLOSE_UP_NUMBERINGS
    )
    is_river = numbering in (Numbering.RIVER, Numbering.RANDOM_RIVER)
    scene = _render_tile_scene(sampler, _draw_view(sampler, tile_kind, is_river), numbering, is_river, textures)
    rgb = scene.rgb
    if sampler.bernoulli(0.9 if is_river else 0.04):
        scale = sampler.log_uniform(0.3, 0.85) if tile_kind is TileKind.CLOSE_UP else 1.0
        if tile_kind is TileKind.CLOSE_UP or sampler.bernoulli(0.5):
            rgb = cv2.resize(
                compress_video(_downscale(rgb, scale if is_river else scale**0.5), sampler), tile_kind.stored_size
            )
    elif tile_kind is TileKind.CLOSE_UP and sampler.bernoulli(0.25):
        # Small marks reach the close-up enlarged, and their compression artefacts with them.
        quality = (cv2.IMWRITE_JPEG_QUALITY, sampler.randint(65, 97))
        jpeg = cv2.imencode(".jpg", _downscale(rgb, sampler.uniform(0.45, 0.85)), quality)[1]
        rgb = cv2.resize(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)), tile_kind.stored_size)
    images = [rgb, normalize_nir(scene.nir), scene.water, scene.regions]
    marks = scene.marks[scene.visible_fractions >= MIN_VISIBLE_FRACTION]
    if tile_kind is TileKind.CLOSE_UP and sampler.bernoulli(0.06):
        # Where a column crop runs past the bottom of the photo, the photo's last row is repeated.
        row_count = min(int(scene.view.y) + sampler.randint(-30, 50), len(rgb))
        for image in images:
            image[row_count:] = image[row_count - 1]
        marks = crop_marks(marks, 0, 0, tile_kind.stored_size[0], row_count)
    return Tile.from_arrays(tile_kind, images[0], images[1], images[2], marks, sampler.randint(72, 98), images[3])


def _draw_weighted[Option](sampler: RandomGenerator, weights: Mapping[Option, int]) -> Option:
    frequencies = np.array(list(weights.values()))
    return list(weights)[sampler.numpy.choice(len(weights), p=frequencies / frequencies.sum())]


def _downscale(rgb: ImageArray, scale: float) -> ImageArray:
    return cv2.resize(rgb, [round(side * scale) for side in rgb.shape[1::-1]], interpolation=cv2.INTER_AREA)


def _crop_negative(sampler: RandomGenerator, tile_kind: TileKind, textures: TextureLibrary) -> Tile:
    """Return a crop of a real photo, labelled as having no marks, gauge or column. Its water is unlabelled."""
    zoom = sampler.log_uniform(0.6, 1.6) if tile_kind is TileKind.OVERVIEW else sampler.log_uniform(1, 4)
    planes = textures.draw_texture(sampler, "photo", tile_kind.stored_size[::-1], zoom)
    rgb = (np.dstack(list(planes)) * 255 + 0.5).astype(np.uint8)
    return Tile.from_arrays(
        tile_kind, rgb, None, None, Marks.from_labels([], []), regions=np.zeros((*rgb.shape[:2], len(Region)), np.uint8)
    )


def _draw_view(sampler: RandomGenerator, tile_kind: TileKind, is_river: bool) -> View:
    rng, (width, height) = sampler.numpy, tile_kind.stored_size
    if tile_kind is TileKind.CLOSE_UP:
        view = draw_straightened_view(rng, width, height, column_crop.NUMERAL_PX, column_crop.COLUMN_X + MARGIN / 2)
        return replace(view, shear=rng.normal(0, 0.3)) if is_river and sampler.bernoulli(0.3) else view
    x, y = (rng.uniform(0.15, 0.85), rng.uniform(0.35, 0.95)) if sampler.bernoulli(0.8) else rng.uniform(-0.2, 1.2, 2)
    if is_river:
        view = draw_camera_view(rng, width, height, sampler.log_uniform(2, 14), float(x) * width, float(y) * height)
        return replace(view, aspect=view.aspect**0.3, slope=view.slope / 4)
    numeral_px = sampler.log_uniform(*OVERVIEW_NUMERAL_PX) if sampler.bernoulli(0.6) else sampler.log_uniform(3, 20)
    draw_view = draw_steep_view if sampler.bernoulli(0.2) else draw_camera_view
    return draw_view(rng, width, height, numeral_px, float(x) * width, float(y) * height)


def _render_tile_scene(
    sampler: RandomGenerator, view: View, numbering: Numbering | None, is_river: bool, textures: TextureLibrary | None
) -> Scene:
    if sampler.bernoulli(0.012):
        return render_clutter(sampler.numpy, view, textures)
    if sampler.bernoulli(_GAUGE_PROBABILITY):
        return render_gauge(sampler.numpy, view, textures=textures)
    condition = _draw_weighted(sampler, _RIVER_CONDITIONS if is_river else _CONDITIONS)
    adverse_condition = _draw_weighted(sampler, _RIVER_ADVERSE_CONDITIONS if is_river else _ADVERSE_CONDITIONS)
    draft_m = sampler.uniform(0.5, 6) if is_river else sampler.uniform(1, 22 if sampler.bernoulli(0.7) else 11)
    occluder = None
    if sampler.bernoulli(_OCCLUDER_PROBABILITY / (3 if is_river else 1)):
        occluder = Occluder(_draw_weighted(sampler, _OCCLUDER_KINDS), _draw_weighted(sampler, _OCCLUDER_TARGETS))
    return render_scene(
        sampler.numpy, view, draft_m, condition, numbering, False, adverse_condition, occluder, textures
    )
