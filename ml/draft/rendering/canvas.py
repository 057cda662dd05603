"""The floating-point image being rendered, with the painting and noise primitives that all layers use."""

from collections.abc import Sequence

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.training.rng import FEATURE_PX, TEXTURE_PX, RandomGenerator, make_noise_texture
from quaysight.ml.draft.rendering.textures import TextureLibrary
from quaysight.ml.draft.rendering.view import View


class Canvas(RandomGenerator):
    """Holds each pixel centre in image coordinates (`x`, `y`) and in hull coordinates (`along`, `up`)."""

    def __init__(self, view: View, rng: np.random.Generator, textures: TextureLibrary | None = None) -> None:
        super().__init__(rng)
        self.view, self.textures = view, textures
        self.x, self.y = np.meshgrid(*(np.arange(n, dtype=np.float32) + 0.5 for n in (view.width, view.height)))
        self.along, self.up = view.map_to_hull(self.x, self.y)
        self.pixel_size = 1 / view.numeral_px
        """One pixel, in numeral heights."""
        self.planes: FloatArray = np.zeros((4, view.height, view.width), np.float32)
        """Red, green, blue and NIR, nominally 0 to 1."""

    def draw_colour(
        self, palette: Sequence[tuple[int, int, int]], nir: tuple[float, float], spread: float = 0.08
    ) -> FloatArray:
        """Return a random (R, G, B, NIR) colour near a `palette` entry, with NIR uniform in the range `nir`."""
        rgb = np.array(palette[int(self.numpy.integers(len(palette)))]) / 255
        rgb = rgb * np.exp(self.numpy.normal(0, spread, 3) + self.numpy.normal(0, 1.5 * spread))
        return np.array([*np.clip(rgb, 0, 1.1), self.uniform(*nir)], np.float32)

    def draw_any_colour(self) -> FloatArray:
        return np.asarray(self.numpy.uniform(0.03, 0.95, 4), np.float32)

    def paint_layer(self, colour: FloatArray, coverage: FloatArray) -> None:
        """Alpha-blend `colour`, of shape (4,) or (4, height, width), over the planes with opacity `coverage`."""
        for plane, value in zip(self.planes, colour, strict=True):
            plane += coverage * (value - plane)

    def draw_noise(
        self,
        feature_width: float,
        feature_height: float,
        roughness: int = 1,
        coordinates: tuple[FloatArray, FloatArray] | None = None,
    ) -> FloatArray:
        """Return unit-variance noise with feature sizes in numeral heights. `roughness` is 0 (smooth) to 2 (gritty)."""
        along, up = coordinates or (self.along, self.up)
        # Features under two pixels would alias, so both sizes are scaled up.
        growth = max(1.0, 2 * self.pixel_size / min(feature_width, feature_height))
        u, v = (axis * (FEATURE_PX / (size * growth)) for axis, size in ((along, feature_width), (up, feature_height)))
        return self.sample_noise(u, v, roughness)

    def draw_profile(self, feature_width: float, roughness: int = 0) -> FloatArray:
        """Return noise that varies only with `along`, and is zero at the column."""
        row = make_noise_texture(roughness)[self.numpy.integers(TEXTURE_PX), :TEXTURE_PX]
        row = np.roll(row, self.numpy.integers(TEXTURE_PX))
        middle = TEXTURE_PX // 2
        u = self.along * (FEATURE_PX / max(feature_width, 2 * self.pixel_size)) + middle
        u -= np.floor(u * (1 / TEXTURE_PX)) * TEXTURE_PX
        curve = np.append(row, row[0])[None] - row[middle]
        return cv2.remap(curve, u, np.zeros_like(u), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def make_mask(self, distance: FloatArray, softness: float = 0.0) -> FloatArray:
        """Return an antialiased mask that is 1 where the signed `distance`, in numeral heights, is positive."""
        return clip_unit(distance / max(softness, self.pixel_size) + 0.5)

    def make_plane(self) -> FloatArray:
        return np.zeros(self.x.shape, np.float32)


def clip_unit(values: FloatArray) -> FloatArray:
    return np.clip(values, 0, 1)


def blur_plane(plane: FloatArray, sigma_x: float, sigma_y: float | None = None) -> FloatArray:
    return cv2.GaussianBlur(plane, (0, 0), max(sigma_x, 0.01), sigmaY=max(sigma_y or sigma_x, 0.01))


def shift_plane(plane: FloatArray, dx: float, dy: float) -> FloatArray:
    matrix = np.array([[1, 0, dx], [0, 1, dy]], np.float32)
    return cv2.warpAffine(plane, matrix, plane.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


def fill_polygons(plane: FloatArray, rings: list[FloatArray], value: float = 1.0) -> None:
    """Fill even-odd `rings`, in pixels, into `plane`. Supersampled, as OpenCV's antialiasing widens thin shapes."""
    points = np.concatenate(rings)
    x1, y1 = np.maximum(np.floor(points.min(0)).astype(int) - 1, 0)
    x2, y2 = np.minimum(np.ceil(points.max(0)).astype(int) + 1, plane.shape[::-1])
    if x2 <= x1 or y2 <= y1:
        return
    supersampling = int(np.clip(160 // max(x2 - x1, y2 - y1), 2, 10))
    patch = np.zeros(((y2 - y1) * supersampling, (x2 - x1) * supersampling), np.uint8)
    cv2.fillPoly(
        patch,
        [np.rint(((ring - (x1, y1)) * supersampling - 0.5) * 16).astype(np.int32) for ring in rings],
        255,
        shift=4,
    )
    coverage = cv2.resize(patch, (x2 - x1, y2 - y1), interpolation=cv2.INTER_AREA) * np.float32(value / 255)
    np.maximum(plane[y1:y2, x1:x2], coverage, out=plane[y1:y2, x1:x2])
