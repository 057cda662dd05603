"""The one type that every annotation format is parsed into, and its constructors."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io import images

type ImageSize = tuple[int, int]
"""Width and height in pixels."""

_MAX_COORDINATE_PX = 1e6
_ELLIPSE_VERTEX_COUNT = 90


@dataclass(frozen=True)
class Shape:
    image: str
    """The image's name or path, as the annotation file states it."""
    label: str
    shape_type: str
    """LabelMe's names: rectangle, polygon, circle, mask, line, linestrip, point and so on."""
    points: FloatArray
    """(n, 2), in pixels of the upright image. A circle is its centre and a point on its circumference."""
    image_size: ImageSize | None = None
    mask_png: bytes | None = None
    """The pixels of a mask, whose top-left corner is that of `box`."""
    stated_box: FloatArray | None = None
    """The bounding box that COCO stores beside a polygon."""

    def __post_init__(self) -> None:
        min_point_count = 2 if self.shape_type in ("rectangle", "circle", "mask") else 1
        is_valid = self.points.ndim == 2 and self.points.shape[1] == 2 and len(self.points) >= min_point_count
        if not is_valid or not (np.abs(self.points) < _MAX_COORDINATE_PX).all():
            raise BadInputError(
                f"the {self.shape_type[:20]} labelled {self.label[:40]!r} has no usable points; draw it again"
            )
        if self.image_size and not all(0 < side < _MAX_COORDINATE_PX for side in self.image_size):
            raise BadInputError(f"image size {self.image_size} is invalid; export the file again")

    @classmethod
    def from_box(
        cls, image: str, label: str, box: FloatArray | list[float], size: ImageSize | None, rotation_deg: float = 0
    ) -> Self:
        """Return the rectangle `box` (x1, y1, x2, y2), or a polygon if it is rotated clockwise about its centre."""
        x1, y1, x2, y2 = box
        if not rotation_deg % 180:
            return cls(image, label, "rectangle", np.array([(x1, y1), (x2, y2)], np.float64), size)
        return cls(image, label, "polygon", rotate_points(get_box_corners(box), rotation_deg), size)

    @classmethod
    def from_mask(
        cls, image: str, label: str, mask: ImageArray, size: ImageSize | None, origin: tuple[int, int] = (0, 0)
    ) -> Self:
        """Return the nonzero pixels of `mask`, whose top-left corner is at `origin`, cropped to their bounding box."""
        mask = np.ascontiguousarray(mask, np.uint8)
        x, y, width, height = cv2.boundingRect(mask)
        if not width:
            raise BadInputError(f"the mask labelled {label[:40]!r} is empty; draw it again or delete it")
        points = np.array([(x, y), (x + width, y + height)], np.float64) + origin
        return cls(image, label, "mask", points, size, images.encode_image(mask[y : y + height, x : x + width], ".png"))

    @property
    def box(self) -> FloatArray:
        """The bounding box as x1, y1, x2, y2."""
        if self.stated_box is not None:
            return self.stated_box
        if self.shape_type == "circle":
            radius = np.linalg.norm(self.points[1] - self.points[0])
            return np.concatenate([self.points[0] - radius, self.points[0] + radius])
        return np.concatenate([self.points.min(0), self.points.max(0)])


def parse_image_size(width: str | float | None, height: str | float | None) -> ImageSize | None:
    """Return the size, or None if a side is missing or 0."""
    size = (round(float(width or 0)), round(float(height or 0)))
    return size if all(size) else None


def check_mask_size(width: int, height: int, run_total: int) -> None:
    """Raise BadInputError unless a run-length mask is within the pixel limit and its runs fill it."""
    if not 0 < width * height <= images.MAX_PIXELS or min(width, height) < 0 or run_total != width * height:
        raise BadInputError(
            f"a run-length mask of {width} x {height} pixels has runs that sum to {run_total}, or is over "
            f"{images.MAX_PIXELS // 10**6} megapixels; export the file again"
        )


def get_box_corners(box: FloatArray | list[float]) -> FloatArray:
    """Return the (4, 2) corners of `box` (x1, y1, x2, y2), clockwise from the top left."""
    x1, y1, x2, y2 = box
    return np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)], np.float64)


def get_ellipse_vertices(box: FloatArray | list[float]) -> FloatArray:
    """Return (n, 2) evenly spaced vertices of the ellipse inscribed in `box` (x1, y1, x2, y2)."""
    x1, y1, x2, y2 = box
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTEX_COUNT, endpoint=False)
    return np.stack([x1 + x2 + (x2 - x1) * np.cos(angles), y1 + y2 + (y2 - y1) * np.sin(angles)], 1) / 2


def rotate_points(points: FloatArray, rotation_deg: float) -> FloatArray:
    """Return (n, 2) `points` rotated about their mean, clockwise in image coordinates (y down)."""
    cos, sin = np.cos(np.radians(rotation_deg)), np.sin(np.radians(rotation_deg))
    return np.asarray((points - points.mean(0)) @ np.array([[cos, sin], [-sin, cos]]) + points.mean(0))
