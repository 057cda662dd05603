"""Fog, rain and night, for measuring accuracy under adverse conditions."""

from dataclasses import replace

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.ship3d.geometry.ground_truth import GroundTruth
from quaysight.ml.ship3d.rendering.harbour import Harbour
from quaysight.ml.ship3d.rendering.scene import render_frame

ADVERSE_CONDITIONS = ("fog", "rain", "night")


def render_adverse_condition(condition: str, harbour: Harbour) -> tuple[ImageArray, GroundTruth]:
    """Return the RGB image and ground truth of `harbour` under `condition`, one of ADVERSE_CONDITIONS."""
    rng = np.random.default_rng([*harbour.seed, 9])
    if condition != "night":
        ranges_m = [float(np.hypot(*ship.position_m)) for ship in harbour.objects if ship.ship_type]
        visibility_m = min(harbour.light.visibility_m, max(ranges_m, default=1000) * (1.3 if condition == "fog" else 3))
        harbour = replace(harbour, light=replace(harbour.light, visibility_m=visibility_m))
    rgb, ground_truth = render_frame(harbour)
    image: FloatArray = rgb.astype(np.float32)
    if condition == "night":
        image = image * rng.uniform(0.08, 0.25) * np.array([0.85, 0.9, 1.1]) + rng.normal(0, 2.5, (*rgb.shape[:2], 1))
    else:
        image += (rng.uniform(150, 205) - image) * (rng.uniform(0.4, 0.65) if condition == "fog" else 0.25)
    if condition == "rain":
        slant_px = int(rng.integers(-5, 6))
        streak_kernel = cv2.line(np.zeros((25, 25), np.float32), (12 + slant_px, 0), (12 - slant_px, 24), 1)
        streaks = cv2.filter2D((rng.random(rgb.shape[:2]) < 0.004).astype(np.float32), -1, streak_kernel)
        image = cv2.GaussianBlur(image * 0.8 + 45 * streaks[..., None], (0, 0), 0.9)
    return image.clip(0, 255).astype(np.uint8), replace(ground_truth, condition=condition)
