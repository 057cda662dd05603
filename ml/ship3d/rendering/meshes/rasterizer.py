"""Renders a mesh as the camera sees it, back to front and supersampled."""

from dataclasses import dataclass

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.ship3d.geometry.boxes3d import transform_to_world
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.rendering.compositing import sample_noise
from quaysight.ml.ship3d.rendering.light import Light
from quaysight.ml.ship3d.rendering.meshes.mesh import Mesh, Part, Pattern

_SUBPIXEL_BITS = 4
_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


@dataclass(frozen=True)
class Sprite:
    """A rendered object, with its top left corner in image pixels."""

    left: int
    top: int
    rgb: ImageArray
    alpha: FloatArray
    visible_fraction: float
    """The fraction of its full bounding box that lies inside the image."""

    @property
    def image_slices(self) -> tuple[slice, slice]:
        rows, columns = self.alpha.shape
        return slice(self.top, self.top + rows), slice(self.left, self.left + columns)

    @property
    def box(self) -> FloatArray:
        """The (x1, y1, x2, y2) bounding box of the visible pixels, with subpixel precision."""
        edges = []
        for coverage in (self.alpha.max(0), self.alpha.max(1)):
            first, last = np.flatnonzero(coverage >= min(0.2, coverage.max()))[[0, -1]]
            edges.append((first + 1 - coverage[first], last + coverage[last]))
        return np.asarray(np.array(edges).T.ravel() + (self.left, self.top) * 2)


def render_sprite(
    mesh: Mesh, position: FloatArray, heading: float, camera: Camera, light: Light, rng: RandomGenerator
) -> Sprite | None:
    """Return the sprite of `mesh` at `position` (east, north) and `heading`, or None if it is out of view."""
    parts = _sort_back_to_front(mesh.parts, position, heading, camera.height_m)
    face_counts = [len(part.faces) for part in parts]
    world_faces = transform_to_world(np.concatenate([part.faces for part in parts]), position, heading)
    pixels = camera.project_points(world_faces)
    bounds = pixels.reshape(-1, 2).min(0), pixels.reshape(-1, 2).max(0)
    origin = np.maximum(np.floor(bounds[0]) - 1, 0).astype(int)
    size = np.minimum(np.ceil(bounds[1]) + 1, (camera.width, camera.height)).astype(int) - origin
    if size.min() < 2:
        return None
    supersampling = int(np.clip(500 / np.sqrt(size.prod()), 2, 6))
    subpixels_per_m = camera.fy * supersampling / float(np.hypot(*position))
    corners = (pixels - origin) * supersampling - 0.5
    corners[..., 1] -= 0.5 * (
        world_faces[..., 2] == 0
    )  # OpenCV fills a polygon's border, which would lower the waterline

    normals = np.cross(world_faces[:, 2] - world_faces[:, 0], world_faces[:, 3] - world_faces[:, 1])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    is_visible = (normals * (world_faces[:, 0] - (0, 0, camera.height_m))).sum(1) < 0
    thickness = np.repeat([part.rod_m for part in parts], face_counts) * subpixels_per_m
    corners = _widen_rods(corners, thickness)
    is_visible = np.where(thickness > 0, thickness > 0.45, is_visible)
    gains = np.where(thickness[:, None] > 0, light.mean_gain * 0.9, light.compute_gains(normals))
    gains *= rng.numpy.normal(1, 0.025, (len(is_visible), 1))
    haze_fraction = light.get_haze_fraction(float(np.hypot(*position)))
    gains, haze_colour = gains * (1 - haze_fraction), light.haze * haze_fraction
    face_colours = np.concatenate([np.broadcast_to(part.colours, (len(part.faces), 3)) for part in parts])
    fill_colours = np.pad(face_colours * gains + haze_colour, ((0, 0), (0, 1)), constant_values=255).tolist()

    canvas = np.zeros((size[1] * supersampling, size[0] * supersampling, 4), np.uint8)
    fixed_point_corners, part_indices = _to_fixed_point(corners), np.repeat(np.arange(len(parts)), face_counts).tolist()
    for face in np.flatnonzero(is_visible).tolist():
        cv2.fillConvexPoly(canvas, fixed_point_corners[face], fill_colours[face], cv2.LINE_8, _SUBPIXEL_BITS)
        if (pattern := parts[part_indices[face]].pattern) and abs(normals[face, 2]) < 0.85 and subpixels_per_m > 0.7:
            patches = _compute_pattern_patches(pattern, world_faces[face], corners[face])
            colour_indices = rng.numpy.integers(len(pattern.colours), size=len(patches))
            for index, colour in enumerate(pattern.colours):
                fill_colour = [*(colour * gains[face] + haze_colour), 255]
                cv2.fillPoly(canvas, list(patches[colour_indices == index]), fill_colour, cv2.LINE_8, _SUBPIXEL_BITS)
    rgba = cv2.resize(canvas, size.tolist(), interpolation=cv2.INTER_AREA)
    alpha = rgba[..., 3].astype(np.float32)
    if alpha.max() < 25:
        return None
    px_per_m = max(subpixels_per_m / supersampling, 0.5)
    wear_size_px = px_per_m * rng.log_uniform(2, 12), px_per_m * rng.log_uniform(3, 12)
    wear = sample_noise(rng, alpha.shape, *wear_size_px, rng.randint(1, 2))
    gain = (1 + wear * rng.log_uniform(0.02, 0.14) * (1 - haze_fraction) ** 2) * 255 / np.maximum(alpha, 1)
    rgb = cv2.multiply(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), cv2.merge([gain] * 3), dtype=cv2.CV_8U)
    visible_size = np.minimum(bounds[1], (camera.width, camera.height)) - np.maximum(bounds[0], 0)
    return Sprite(
        int(origin[0]), int(origin[1]), rgb, alpha / 255, float((visible_size / (bounds[1] - bounds[0])).clip(0).prod())
    )


def _sort_back_to_front(parts: list[Part], position: FloatArray, heading: float, camera_height_m: float) -> list[Part]:
    """Return `parts` in the painter's order for a camera at the origin, with the hull's sides last."""
    forward = -float(position[0] * np.sin(heading) + position[1] * np.cos(heading))
    port = float(position[0] * np.cos(heading) - position[1] * np.sin(heading))
    viewpoint = forward, port, camera_height_m
    return sorted(parts, key=lambda p: (p.is_shell, *(-abs(a - b) for a, b in zip(p.anchor, viewpoint, strict=True))))


def _widen_rods(corners: FloatArray, thickness: FloatArray) -> FloatArray:
    """Return the (n, 4, 2) `corners` with each rod widened to its `thickness` in pixels."""
    along = corners[:, 1] - corners[:, 0]
    across = along[:, ::-1] * (1, -1) / (np.linalg.norm(along, axis=1, keepdims=True) + 1e-9)
    return np.asarray(corners + (across * (thickness[:, None] - 1).clip(0))[:, None] * _SQUARE[:, 1:])


def _compute_pattern_patches(pattern: Pattern, face: FloatArray, corners: FloatArray) -> FloatArray:
    """Return the (n, 4, 2) fixed-point corners of the patches on `face`, which projects to `corners`."""
    sides = np.linalg.norm(face[[1, 3]] - face[0], axis=1)
    # Patches finer than the canvas's pixels would merge into one, so they are thinned out.
    sides_px = np.linalg.norm(corners[[1, 3]] - corners[0], axis=1)
    max_counts = sides_px * (1.02 - np.array(pattern.filled)).clip(0.25) / 1.5
    grid = np.minimum(np.minimum(np.rint(sides / pattern.pitch_m), max_counts), (40, 14)).clip(1).astype(int)
    cells = np.indices(grid).reshape(2, -1).T[:, None] + (0.5, 0.55) + _SQUARE * pattern.filled
    u, v = (cells / grid).clip(0, 1).transpose(2, 0, 1)[..., None]
    lower, upper = corners[0] + u * (corners[1] - corners[0]), corners[3] + u * (corners[2] - corners[3])
    return _to_fixed_point(lower + v * (upper - lower))


def _to_fixed_point(points: FloatArray) -> FloatArray:
    return np.asarray(np.rint(points.clip(-1e5, 1e5) * 2**_SUBPIXEL_BITS).astype(np.int32))
