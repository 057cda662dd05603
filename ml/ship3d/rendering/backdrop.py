"""Sky and water, painted on a panorama whose columns are bearings and whose rows are depression slopes."""

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.training.rng import FEATURE_PX, RandomGenerator
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.rendering.colours import mix_colours, sample_palette
from quaysight.ml.ship3d.rendering.compositing import apply_colour_ramp, blend_layer, sample_noise
from quaysight.ml.ship3d.rendering.light import Light, Weather

_WATERS = (
    (40, 80, 125),
    (55, 125, 140),
    (70, 100, 120),
    (85, 110, 105),
    (95, 100, 105),
    (135, 120, 90),
    (115, 115, 95),
    (30, 50, 75),
    (75, 130, 185),
    (150, 155, 160),
)
_GRID_PX = 8


class Panorama:
    """An RGB canvas that covers the camera's view without its roll or lens distortion."""

    def __init__(self, camera: Camera) -> None:
        self.camera, self.px_per_radian = camera, camera.fy
        x, y = ((np.arange(side // _GRID_PX + 3) - 0.5) * _GRID_PX for side in (camera.width, camera.height))
        bearings, slopes = camera.unproject_pixels(np.stack(np.meshgrid(x, y), -1))
        # A row's border lies exactly on the horizon, if that is in view.
        self.horizon = int(np.ceil((camera.horizon_dip - slopes.min()) * self.px_per_radian)) + 1
        self._maps = (bearings - bearings.min()) * self.px_per_radian, self.get_rows(slopes) - 0.5
        width, height = (int(axis.max()) + 2 for axis in self._maps)
        self.bearings = bearings.min() + np.arange(width) / self.px_per_radian
        self.pixels = np.zeros((height, width, 3), np.uint8)

    def get_rows(self, slopes: FloatArray) -> FloatArray:
        """Return the panorama rows of sight lines with the depression `slopes` (drop over range)."""
        return (slopes - self.camera.horizon_dip) * self.px_per_radian + self.horizon

    def project_to_image(self) -> ImageArray:
        """Return the (height, width, 3) image that the camera sees of the panorama."""
        view_slices = slice(_GRID_PX, _GRID_PX + self.camera.height), slice(_GRID_PX, _GRID_PX + self.camera.width)
        x, y = (cv2.resize(axis.astype(np.float32), None, fx=_GRID_PX, fy=_GRID_PX)[view_slices] for axis in self._maps)
        return cv2.remap(self.pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def paint_sky(panorama: Panorama, light: Light, rng: RandomGenerator) -> None:
    """Paint the gradient and clouds above the horizon, in place."""
    sky = panorama.pixels[: max(panorama.horizon, 0)]
    if len(sky) < 1:
        return
    shape = (len(sky) // 2 + 1, sky.shape[1] // 2)
    x, y = np.meshgrid(np.arange(shape[1], dtype=np.float32), np.arange(shape[0], 0, -1, dtype=np.float32))
    gradient = (y / rng.log_uniform(50, 300)) ** 0.7 + 0.04 * sample_noise(rng, shape, 200, 50, 0)
    half_size = apply_colour_ramp(gradient, light.haze, light.sky)
    if rng.bernoulli(0.65):
        # Clouds flatten and shrink towards the horizon.
        size, elevation = rng.log_uniform(25, 140), y + rng.log_uniform(30, 200)
        u = (x - shape[1] / 2) * (elevation.mean() / elevation) ** 0.6 * (FEATURE_PX / size)
        v = np.log(elevation) * (elevation.mean() * FEATURE_PX * rng.log_uniform(1.6, 5) / size)
        density = rng.sample_noise(u, v, 1) + rng.uniform(-1.3, 1)
        illumination = np.roll(density, 3, 0) - density
        white = mix_colours(light.haze, np.full(3, 255.0) * light.mean_gain.clip(0, 1), rng.uniform(0.3, 1))
        brightness = 0.85 - 0.2 * density - 0.4 * illumination
        clouds = apply_colour_ramp(brightness, white * rng.uniform(0.45, 0.9), white * 1.05)
        alpha = (density * rng.log_uniform(0.3, 3)).clip(0, 1) * (y / rng.log_uniform(5, 50)).clip(0, 1)
        blend_layer(half_size, clouds, alpha)
    sky[:] = cv2.resize(half_size, sky.shape[1::-1])


def paint_water(panorama: Panorama, light: Light, rng: RandomGenerator, seconds: float) -> None:
    """Paint the water below the horizon, in place. `seconds` moves the waves."""
    first_row = max(panorama.horizon, 0)
    water, camera = panorama.pixels[first_row:], panorama.camera
    if len(water) < 1:
        return
    shape = water.shape[:2]
    rows_below_horizon = np.arange(len(water), dtype=np.float32)[:, None] + first_row - panorama.horizon + 0.5
    column_offsets = np.arange(shape[1], dtype=np.float32) - shape[1] / 2
    # Waves have height, so their size in pixels is inversely proportional to range along both axes.
    wave_px = (rows_below_horizon + 12) * (rng.log_uniform(0.3, 3.5) / (camera.height_m + 4) ** 0.75 / 2)
    wave_px, foreshortening = np.hypot(wave_px, 3).astype(np.float32), rng.uniform(3, 7)
    v = np.cumsum(foreshortening * FEATURE_PX / np.maximum(wave_px, 1.4 * foreshortening), 0) + np.float32(seconds * 5)
    u = column_offsets * (FEATURE_PX / wave_px) + 0.37 * v
    waves = rng.sample_noise(u, v + 0.013 * u, rng.randint(1, 2)) * (wave_px / 12).clip(0.3, 1)
    slicks = sample_noise(rng, (shape[0], shape[1] // 8), rng.log_uniform(15, 120), rng.log_uniform(5, 40))
    field = waves * rng.log_uniform(0.025, 0.17) * (1.15 - light.reflectivity)
    field += cv2.resize(slicks, shape[::-1]) * rng.log_uniform(0.01, 0.05)
    field += 0.36 + rng.uniform(-0.1, 0.28) * np.exp(-rows_below_horizon / rng.log_uniform(20, 250))
    if light.weather is Weather.GLARE:
        glare_centre, glare_width = shape[1] * rng.uniform(-0.4, 0.4), shape[1] * rng.log_uniform(0.08, 0.5)
        glare_path = np.exp(-(((column_offsets - glare_centre) / glare_width) ** 2))
        field += glare_path * (rng.uniform(0.15, 0.4) + 0.22 * sample_noise(rng, shape, 4, 1.6, 2))
    elif light.reflectivity < 0.2:
        field += (waves - rng.uniform(1.7, 2.6)).clip(0, 0.5)
    sky_colour, body_colour = (light.sky + light.haze) / 2, sample_palette(rng, _WATERS, 0.15) * light.mean_gain
    colour = mix_colours(body_colour, sky_colour, rng.uniform(0, 0.3) + 0.45 * light.reflectivity)
    highlights = mix_colours(colour, sky_colour * 1.1, 0.7), np.maximum(light.haze * 1.15, colour)
    water[:] = apply_colour_ramp(field, colour * 0.4, colour, *highlights)
    ranges_m = camera.compute_range(rows_below_horizon / panorama.px_per_radian + camera.horizon_dip)
    haze_gain = 1 if light.weather is Weather.HAZE else rng.uniform(0.2, 1)
    haze_fraction = (1 - np.exp(-ranges_m / light.visibility_m)) * haze_gain
    hazy_rows = water[: int((haze_fraction > 0.02).sum())]
    blend_layer(hazy_rows, light.haze, np.broadcast_to(haze_fraction[: len(hazy_rows)], hazy_rows.shape[:2]))
