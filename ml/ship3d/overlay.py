"""Draws ships on their frame, with the bird's-eye view beside it."""

from collections.abc import Sequence

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.io.drawing import draw_text
from quaysight.ml.common.io.images import Pyramid
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera

_MAX_SIDE_PX = 1600
_BOX, _BOW, _HORIZON, _GRID, _TEXT = (0, 230, 120), (255, 170, 0), (0, 200, 255), (80, 95, 110), (255, 255, 255)
EDGES = [(0, 3), (1, 2), (4, 7), (5, 6), (2, 3), (6, 7), (2, 6), (3, 7)]
BOW_FACE = [0, 1, 5, 4]
_CHARACTER_PX, _LINE_PX = 8, 15  # of captions
OUTLINE = np.array([(0.5, 0, 0), (0.3, 0.5, 0), (-0.5, 0.5, 0), (-0.5, -0.5, 0), (0.3, -0.5, 0)])


def draw_ships(
    rgb: ImageArray,
    boxes: FloatArray,
    captions: Sequence[str],
    boxes3d: Boxes3D | None,
    camera: Camera | None,
    max_range_m: float | None = None,
    ship_ids: Sequence[int | None] = (),
) -> ImageArray:
    """Return the frame with 3D boxes (bows in orange), dy lines and a bird's-eye view; or 2D boxes without a camera."""
    ship_ids = [ship_id or index for index, ship_id in enumerate(ship_ids or [None] * len(boxes), 1)]
    zoom = min(_MAX_SIDE_PX / max(rgb.shape), 2)
    width, height = max(round(rgb.shape[1] * zoom), 1), max(round(rgb.shape[0] * zoom), 1)
    canvas = Pyramid(rgb).resize(width, height)
    if boxes3d is None or camera is None:
        _draw_polylines(canvas, boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] * zoom, _BOX, closed=True)
    else:
        camera, columns = camera.resize_image(width, height), np.linspace(0, width, 33)
        corners = camera.project_points(boxes3d.transform_points())
        bottom_centres = camera.project_points(boxes3d.bottom_centres)
        _draw_polylines(canvas, np.stack([columns, camera.compute_horizon_rows(columns)], 1)[None], _HORIZON)
        horizon_points = bottom_centres - camera.compute_pixel_distances(bottom_centres) * (0, 1)
        _draw_polylines(canvas, np.stack([bottom_centres, horizon_points], 1), _HORIZON)
        _draw_polylines(canvas, corners[:, EDGES].reshape(-1, 2, 2), _BOX)
        _draw_polylines(canvas, corners[:, BOW_FACE], _BOW, closed=True)
    caption_spans: list[tuple[int, int, int]] = []
    for ship_id, box, caption in zip(ship_ids, boxes * zoom, captions, strict=True):
        text = f"{ship_id}: {caption}"
        text_px = _CHARACTER_PX * len(text)
        x, y = int(np.clip(box[0], 0, max(width - text_px, 0))), int(box[3]) + 18
        while any(abs(y - row) < _LINE_PX and x < right and left < x + text_px for left, right, row in caption_spans):
            y += _LINE_PX
        caption_spans.append((x, x + text_px, y))
        draw_text(canvas, text, [x, min(y, height - 5)], 0.5, _TEXT)
    if boxes3d is None or camera is None:
        return canvas
    return np.hstack([canvas, _draw_birds_eye_view(boxes3d, camera, max_range_m, ship_ids)])


def _draw_birds_eye_view(
    boxes3d: Boxes3D, camera: Camera, max_range_m: float | None, ship_ids: Sequence[int | None]
) -> ImageArray:
    """Return a plan view with range rings. The camera is at the bottom and points up."""
    pan, height = np.radians(camera.pan_deg), camera.height
    view_angles = np.array(camera.view) - pan
    radius_m = 1.05 * float(max_range_m or (boxes3d.ranges_m + boxes3d.sizes_m[:, 0] / 2).max(initial=450))
    ring_step_m = next(step for step in (100, 250, 500, 1000, 2500, 5000, 25_000, radius_m) if 5 * step >= radius_m)
    rings = np.arange(1, np.ceil(radius_m / ring_step_m) + 1) * ring_step_m
    width = int(np.clip(2 * height * np.abs(np.sin(view_angles)).max(), 280, 720))
    scale = min(max(height - 40, 1), (width / 2 - 10) / np.abs(np.sin(view_angles)).max()) / rings[-1]
    panel, origin = np.full((height, width, 3), (20, 28, 38), np.uint8), np.array([width / 2, height - 14])

    def project_polar(ranges: FloatArray, angles: FloatArray) -> FloatArray:
        return np.asarray(origin + scale * np.stack([ranges * np.sin(angles), -ranges * np.cos(angles)], -1))

    _draw_polylines(panel, project_polar(rings[:, None], np.linspace(view_angles[0], view_angles[1], 24)), _GRID)
    _draw_polylines(panel, project_polar(np.array([0, rings[-1]]), view_angles[:, None]), _HORIZON)
    for range_m in rings:
        anchor = (project_polar(range_m, view_angles[0]) + np.array([4, 14])).astype(int).tolist()
        draw_text(panel, f"{range_m:g} m", anchor, 0.4, (150, 165, 180))
    east, north, _ = boxes3d.transform_points(OUTLINE).transpose(2, 0, 1)
    outlines = project_polar(np.hypot(east, north), np.arctan2(east, north) - pan)
    _draw_polylines(panel, outlines, _BOX, closed=True)
    for ship_id, outline in zip(ship_ids, outlines, strict=True):
        cv2.circle(panel, outline[0].round().astype(int).tolist(), 2, _BOW, -1, cv2.LINE_AA)
        draw_text(panel, str(ship_id), (outline.max(0) + 3).astype(int).tolist(), 0.45, _TEXT)
    draw_text(panel, f"up is {camera.pan_deg:.0f} deg", [8, height - 8], 0.45, _TEXT)
    return panel


def _draw_polylines(canvas: ImageArray, lines: FloatArray, colour: tuple[int, int, int], closed: bool = False) -> None:
    fixed_point = np.rint((lines.clip(-1e5, 1e5) - 0.5) * 16).astype(np.int32, order="C")
    cv2.polylines(canvas, list(fixed_point), closed, colour, 1, cv2.LINE_AA, 4)
