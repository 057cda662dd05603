"""Land across the water, painted on the panorama."""

from dataclasses import dataclass

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.ship3d.rendering import colours
from quaysight.ml.ship3d.rendering.backdrop import Panorama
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

_TOWN_WALLS = (*colours.WALLS, *colours.CONTAINERS)


@dataclass(frozen=True)
class Shore:
    """A straight stretch of land between two bearings, with the range of each end."""

    bearings: tuple[float, float]
    """Of its two ends, in radians."""
    ranges_m: tuple[float, float]
    hills_m: float
    built_up: bool

    def get_range_m(self, bearings: FloatArray) -> FloatArray:
        """Return the range to the shore on each of `bearings`, or 1e12 where they miss it."""
        return np.asarray(1 / np.interp(bearings, self.bearings, 1 / np.array(self.ranges_m), 1e-12, 1e-12))


def paint_shore(panorama: Panorama, shore: Shore, light: Light, rng: RandomGenerator) -> None:
    """Paint land, its town and its reflection on `panorama`, in place."""
    columns = np.flatnonzero(shore.get_range_m(panorama.bearings) < 1e9)
    if len(columns) < 8:
        return
    ranges_m, width = shore.get_range_m(panorama.bearings[columns]), len(columns)
    px_per_m = panorama.px_per_radian / float(np.median(ranges_m))
    shoreline_rows = panorama.get_rows(panorama.camera.compute_water_drop_m(ranges_m) / ranges_m)
    shoreline_rows += 0.2 * px_per_m * sample_profile(rng, width, 60)
    # Land tapers to the water where it ends in view.
    end_distances_px = (
        np.minimum(*(np.abs(panorama.bearings[columns] - end) for end in shore.bearings)) * panorama.px_per_radian
    )
    taper = (end_distances_px / rng.log_uniform(15, 200)).clip(0, 1) ** 0.7
    hills = shore.hills_m * (1 + 0.4 * sample_profile(rng, width, rng.log_uniform(150, 700))).clip(0.1)
    tree_height_m, tree_width_px = rng.log_uniform(1, 10), max(px_per_m * rng.log_uniform(10, 40), 4)
    trees = tree_height_m * (1 + 0.3 * sample_profile(rng, width, tree_width_px, 2))
    inland = (shoreline_rows - panorama.horizon).clip(0) * rng.uniform(0.3, 1) * (shore.ranges_m[0] < 6000)
    crest_rows = shoreline_rows - taper * (inland + (hills + trees) * px_per_m)
    top = max(int(crest_rows.min() - shore.built_up * 70 * px_per_m) - 1, 0)
    strip = panorama.pixels[:, columns[0] : columns[-1] + 1]
    region = strip[top : max(int(shoreline_rows.max()) + 2, 0)]
    if len(region) < 2:
        return
    rows = np.arange(top, top + len(region), dtype=np.float32)[:, None] + 0.5
    height_px = (shoreline_rows - rows).astype(np.float32)
    grain = max(px_per_m * rng.log_uniform(5, 25), 3)
    field = 0.45 + 0.16 * sample_noise(rng, height_px.shape, grain, grain * 0.7, 2)
    field += 0.14 * sample_noise(rng, height_px.shape, grain * 9, grain * 3)
    plants, soil = sample_palette(rng, colours.PLANTS, 0.15), sample_palette(rng, (*colours.PLANTS, *colours.STONE))
    land = apply_colour_ramp(field, plants * 0.35, plants, plants * 1.3, soil)
    building_mask = np.zeros(height_px.shape, np.uint8)
    if shore.built_up:
        _paint_town(land, building_mask, shoreline_rows - top, crest_rows - top, px_per_m, rng)
    stone = sample_palette(rng, colours.STONE, 0.15)
    bank_px = px_per_m * rng.log_uniform(0.7, 5) * (1 + rng.uniform(0, 0.4) * sample_profile(rng, width, 40))
    bank = apply_colour_ramp(field + 0.4 * (height_px / px_per_m).clip(0, 1) - 0.3, stone * 0.3, stone * 1.4)
    blend_layer(land, bank, bank_px - height_px)
    alpha = np.maximum((rows - crest_rows + 0.5).clip(0, 1), building_mask / np.float32(255)) * (height_px + 0.5).clip(
        0, 1
    )
    haze_fraction = min(light.get_haze_fraction(float(np.median(ranges_m))) * rng.uniform(1, 1.3), 0.95)
    blend_layer(region, apply_lighting(land, light.mean_gain, light.haze * (0.88, 0.92, 1), haze_fraction), alpha)
    _paint_shore_reflection(strip, shoreline_rows, float((shoreline_rows - crest_rows).mean()), light, rng)


def _paint_town(
    land: ImageArray,
    building_mask: ImageArray,
    shoreline_rows: FloatArray,
    crest_rows: FloatArray,
    px_per_m: float,
    rng: RandomGenerator,
) -> None:
    """Paint buildings between the shoreline and the crest on `land` and `building_mask`, in place."""
    size = max(px_per_m * rng.log_uniform(6, 25), 1.5)
    aspect_ratio, white_probability = rng.log_uniform(0.3, 1.6), rng.uniform(0.2, 0.9)
    count = int(min(len(shoreline_rows) / size * rng.log_uniform(0.3, 4), 220))
    density = np.exp(sample_profile(rng, len(shoreline_rows), 150).astype(float))
    positions = rng.numpy.choice(len(shoreline_rows), count, p=density / density.sum()).tolist()
    # A generator, so that each palette is drawn just before its colour.
    palettes = (colours.WHITES if rng.bernoulli(white_probability) else _TOWN_WALLS for _ in range(9))
    walls = [to_cv_colour(sample_palette(rng, palette, 0.2)) for palette in palettes]
    for x, depth in zip(positions, np.sort(rng.numpy.random(count) ** 2)[::-1].tolist(), strict=True):
        base = round(shoreline_rows[x] + (crest_rows[x] - shoreline_rows[x]) * depth * 0.8)
        width = round(size * rng.log_uniform(0.4, 2.5) * (1 - depth / 2))
        height = round(size * aspect_ratio * rng.log_uniform(0.3, 2) * (1 - depth / 2))
        if rng.bernoulli(0.12):
            width, height = int(px_per_m * 0.5), round(px_per_m * rng.uniform(10, 45))
        wall = rng.choice(walls)
        shadow_colour = [level * 0.55 for level in wall]
        for canvas, colour in ((land, wall), (building_mask, [255.0])):
            cv2.rectangle(canvas, (x, base - height), (x + width, base), colour, -1)
        cv2.rectangle(land, (x + width - width // 4, base - height), (x + width, base), shadow_colour, -1)
        if width > 4:
            storeys = land[max(base - height, 0) : max(base, 0) : max(round(px_per_m * 3.3), 2)]
            storeys[:, x + 1 : x + width : rng.randint(1, 3)] = shadow_colour


def _paint_shore_reflection(
    pixels: ImageArray, shoreline_rows: FloatArray, height: float, light: Light, rng: RandomGenerator
) -> None:
    top = max(int(shoreline_rows.min()), 0)
    region = pixels[top : max(int(shoreline_rows.max() + min(height, 90)), 0)]
    if light.reflectivity < 0.2 or len(region) < 2:
        return
    x, y = np.meshgrid(np.arange(region.shape[1], dtype=np.float32), np.arange(len(region), dtype=np.float32) + top)
    depth_px, ripple = y + 0.5 - shoreline_rows.astype(np.float32), sample_noise(rng, x.shape, 25, 2.5)
    source_maps = x + 2 * ripple, y - depth_px * (2 + 0.25 * ripple)
    mirrored = cv2.remap(pixels, *source_maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    blend_layer(
        region, cv2.blur(mirrored, (3, 5)), light.reflectivity * (depth_px > 0) * (1 - depth_px / min(height, 90))
    )
