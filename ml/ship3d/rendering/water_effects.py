"""A ship's reflection, wake and bow wave."""

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.rendering.compositing import blend_layer, sample_noise, sample_profile
from quaysight.ml.ship3d.rendering.light import Light
from quaysight.ml.ship3d.rendering.meshes.rasterizer import Sprite


def paint_reflection(image: ImageArray, sprite: Sprite, light: Light, rng: RandomGenerator) -> None:
    """Paint the rippled reflection below `sprite`, in place."""
    row_count, column_count = sprite.alpha.shape
    extent = row_count * (0.15 + light.reflectivity * rng.uniform(0.6, 1.4))
    region = image[sprite.top : sprite.top + row_count + int(extent), sprite.image_slices[1]]
    x, y = np.meshgrid(np.arange(column_count, dtype=np.float32), np.arange(len(region), dtype=np.float32))
    depth_px, ripple = (
        y + 0.5 - _find_waterline(sprite),
        sample_noise(rng, x.shape, 6 + row_count / 5, 2 + row_count / 60),
    )
    source_maps = x + ripple * (0.5 + row_count / 70), y - depth_px * (2 + 0.15 * ripple)
    rgb, alpha = (cv2.remap(layer, *source_maps, cv2.INTER_LINEAR) for layer in (sprite.rgb, sprite.alpha))
    falloff = (1 - depth_px / extent).clip(0, 1)
    strength = (0.15 + 0.65 * light.reflectivity) * falloff * (depth_px > -0.5) * (1 + 0.25 * ripple)
    blend_layer(region, cv2.convertScaleAbs(rgb, alpha=0.8), alpha**2 * strength)


def paint_wake(
    image: ImageArray, box3d: Boxes3D, speed_kn: float, camera: Camera, light: Light, rng: RandomGenerator
) -> None:
    """Paint the foam trail behind `box3d`, in place."""
    relative_length = min(speed_kn * rng.uniform(5, 15), 0.4 * float(box3d.ranges_m[0])) / box3d.sizes_m[0, 0]
    port_side = np.array([(0.48, 0.1, 0), (0.2, 0.62, 0), (-0.5, 0.7, 0), (-0.5 - relative_length, 0.9, 0)])
    outline = camera.project_points(box3d.transform_points(np.vstack([port_side, port_side[::-1] * (1, -1, 1)])))[0]
    origin = np.maximum(outline.min(0) - 1, 0).astype(int)
    region = image[origin[1] : max(int(outline[:, 1].max()) + 2, 0), origin[0] : max(int(outline[:, 0].max()) + 2, 0)]
    if min(region.shape[:2]) < 1:
        return
    alpha = np.zeros((len(region) * 3, region.shape[1]), np.uint8)
    for fade in (1, 0.6, 0.25):
        trail = outline.copy()
        trail[3:5] += (outline[[2, 5]] - outline[3:5]) * (1 - fade)
        cv2.fillPoly(alpha, [((trail - origin) * (16, 48)).clip(-1e6, 1e6).astype(np.int32)], 255 - 190 * fade, shift=4)
    foam = cv2.resize(alpha, region.shape[1::-1], interpolation=cv2.INTER_AREA) / np.float32(255)
    opacity = foam * min(speed_kn / 18, 1) * (0.7 + 0.5 * sample_noise(rng, foam.shape, 14, 2.5, 2))
    blend_layer(region, _get_foam_colour(light), opacity)


def paint_spray(image: ImageArray, sprite: Sprite, height_px: float, light: Light, rng: RandomGenerator) -> None:
    """Paint white water along the hull, which partly occludes the waterline, in place."""
    region = image[sprite.image_slices]
    height_above_px = _find_waterline(sprite) - np.arange(len(region), dtype=np.float32)[:, None] - 0.5
    crest = height_px * (sample_profile(rng, region.shape[1], max(height_px * 20, 6), 2) - 0.2).clip(0)
    alpha = (crest - np.abs(height_above_px) + 0.5).clip(0, 1) * crest.clip(0, 1) * (sprite.alpha.max(0) > 0.5)
    blend_layer(region, _get_foam_colour(light), alpha * 0.85)


def _find_waterline(sprite: Sprite) -> FloatArray:
    """Return each column's lowest opaque row, extended horizontally under an overhanging bow."""
    bottom_rows = len(sprite.alpha) - (sprite.alpha[::-1] > 0.5).argmax(0).astype(np.float32)
    bottom_rows[sprite.alpha.max(0) <= 0.5] = 0
    return np.asarray(cv2.dilate(bottom_rows[None], np.ones((1, 2 * (len(bottom_rows) // 14) + 1)))[0])


def _get_foam_colour(light: Light) -> FloatArray:
    return np.asarray((light.mean_gain * 250).clip(0, 250))
