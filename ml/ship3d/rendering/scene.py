"""Renders one frame of a harbour, with its exact ground truth."""

import numpy as np

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.ground_truth import GroundTruth
from quaysight.ml.ship3d.rendering import backdrop, foreground, water_effects
from quaysight.ml.ship3d.rendering.compositing import blend_layer
from quaysight.ml.ship3d.rendering.harbour import Harbour
from quaysight.ml.ship3d.rendering.meshes.rasterizer import Sprite, render_sprite
from quaysight.ml.ship3d.rendering.shore import paint_shore

_MIN_SPRAY_SPEED_KN = 6


def render_frame(harbour: Harbour, seconds: float = 0) -> tuple[ImageArray, GroundTruth]:
    """Return the RGB image and ground truth of `harbour`. Only ships and waves move with `seconds`."""

    def create_rng(*layer: int) -> RandomGenerator:
        return RandomGenerator(np.random.default_rng([*harbour.seed, 4, *layer]))

    camera, light = harbour.camera, harbour.light
    panorama = backdrop.Panorama(camera)
    backdrop.paint_sky(panorama, light, create_rng(0))
    backdrop.paint_water(panorama, light, create_rng(1), seconds)
    for index, shore in enumerate(harbour.shores):
        paint_shore(panorama, shore, light, create_rng(2, index))
    image = panorama.project_to_image()
    foreground.paint_distractors(image, light, create_rng(9))

    boxes3d = [scene_object.get_box_at(seconds) for scene_object in harbour.objects]
    sprites: dict[int, Sprite] = {}
    for index in np.argsort([-box3d.ranges_m[0] for box3d in boxes3d]).tolist():
        scene_object, box3d, object_rng = harbour.objects[index], boxes3d[index], create_rng(3, index)
        if camera.transform_to_camera(box3d.bottom_centres)[0, 2] < scene_object.sizes_m[0] / 2:
            continue
        if scene_object.speed_kn:
            water_effects.paint_wake(image, box3d, scene_object.speed_kn, camera, light, create_rng(4, index))
        sprite = render_sprite(scene_object.mesh, box3d.positions_m[0], scene_object.heading, camera, light, object_rng)
        if sprite:
            water_effects.paint_reflection(image, sprite, light, object_rng)
            blend_layer(image[sprite.image_slices], sprite.rgb, sprite.alpha)
            if scene_object.speed_kn > _MIN_SPRAY_SPEED_KN:
                spray_height_px = 0.05 * scene_object.speed_kn * camera.fy / box3d.ranges_m[0]
                water_effects.paint_spray(image, sprite, spray_height_px, light, object_rng)
            sprites[index] = sprite

    occlusion = foreground.paint_foreground(image, light, create_rng(5))
    visibility = {}
    for index, sprite in reversed(sprites.items()):
        if harbour.objects[index].ship_type:
            visibility[index] = float((sprite.alpha * (1 - occlusion[sprite.image_slices])).sum() / sprite.alpha.sum())
        np.maximum(occlusion[sprite.image_slices], sprite.alpha, out=occlusion[sprite.image_slices])
    image = foreground.apply_camera_effects(image, create_rng(6), create_rng(7, round(abs(seconds) * 1000)))
    foreground.draw_caption(image, create_rng(8))
    ground_truth = GroundTruth(
        camera,
        Boxes3D(
            np.array([boxes3d[i].positions_m[0] for i in visibility]).reshape(-1, 2),
            np.array([harbour.objects[i].heading for i in visibility]),
            np.array([harbour.objects[i].sizes_m for i in visibility]).reshape(-1, 3),
        ),
        boxes=np.array([sprites[i].box for i in visibility]).reshape(-1, 4),
        truncated=np.array([1 - sprites[i].visible_fraction for i in visibility]),
        occluded=1 - np.array(list(visibility.values())),
        ship_ids=np.array(list(visibility), int),
        assumed=np.zeros((len(visibility), 3), bool),
        condition=light.weather.value,
    )
    return image, ground_truth
