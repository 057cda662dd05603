"""Converts shapes to training targets: marks and a water mask."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io import images
from quaysight.ml.draft.data.annotations.shapes import Shape, get_box_corners, get_ellipse_vertices
from quaysight.ml.draft.marks import II, III, Marks

_AREA_TYPES = ("polygon", "rectangle", "circle", "mask")
_LINE_TYPES = ("line", "linestrip")
_MIN_WATERLINE_SPAN = 0.8
"""The fraction of the image's width that a waterline must cover, since it is extrapolated to both edges."""
_ASPECT_TOLERANCE = 0.02
_SUBPIXEL_BITS = 4


def parse_mark_label(label: str) -> str | None:
    """Return the detector classes that a label such as `8`, `12M`, `0.8` or `XIV` spells, or None for no mark."""
    text = unicodedata.normalize("NFKC", label).replace(" ", "").upper()
    match = re.fullmatch(r"0[.,]([2468])0?|([0-9]{1,2}M?|M|[IVXL]{1,8})", text)
    return None if match is None else match[1] or match[2].replace("III", III).replace("II", II)


def is_water_label(label: str) -> bool:
    return bool(re.fullmatch(r"sea|water([ _-]?line)?", label.strip(), re.IGNORECASE))


def get_role(shape: Shape) -> Literal["mark", "water"] | None:
    """Return what `shape` is a training target for, or None if training ignores it."""
    if shape.shape_type in _LINE_TYPES and shape.image_size and is_water_label(shape.label):
        steps = np.diff(shape.points[:, 0])
        is_monotonic = (steps >= 0).all() or (steps <= 0).all()
        return "water" if is_monotonic and abs(steps.sum()) >= _MIN_WATERLINE_SPAN * shape.image_size[0] else None
    if shape.shape_type not in _AREA_TYPES or "line" in shape.label.casefold():  # an area around a line is no water
        return None
    return "water" if is_water_label(shape.label) else "mark" if parse_mark_label(shape.label) else None


def build_marks(shapes: Sequence[Shape], width: int, height: int) -> Marks | None:
    """Return the marks in pixels of a `width` x `height` image. A box labelled `12M` is split into equal parts."""
    boxes: list[list[float]] = []
    characters = ""
    for shape in shapes:
        if get_role(shape) == "mark":
            text = parse_mark_label(shape.label) or ""
            x1, y1, x2, y2 = shape.box * np.tile(get_scale_factors(shape, width, height), 2)
            boxes += [[left, y1, right, y2] for left, right in pairwise(np.linspace(x1, x2, len(text) + 1))]
            characters += text
    marks = Marks.from_labels(boxes, characters)
    marks = marks[(marks.widths > 0) & (marks.heights > 0)]
    return marks if len(marks) else None


def rasterize_water(shapes: Sequence[Shape], width: int, height: int) -> ImageArray | None:
    """Return a (height, width) uint8 mask that is 255 on water, or None if no shape is water."""
    if not (water_shapes := [shape for shape in shapes if get_role(shape) == "water"]):
        return None
    mask: ImageArray = np.zeros((height, width), np.uint8)
    for shape in water_shapes:
        scale = get_scale_factors(shape, width, height)
        if shape.mask_png:
            patch = (images.inspect_image(shape.mask_png, 1).decode()[..., 0] > 0) * np.uint8(255)
            patch_to_image = np.column_stack([np.diag(scale), shape.box[:2] * scale + (scale - 1) / 2])
            mask = np.maximum(mask, cv2.warpAffine(patch, patch_to_image, (width, height)))
        else:
            vertices = np.rint((_get_outline(shape) * scale - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
            cv2.fillPoly(mask, [vertices], 255, shift=_SUBPIXEL_BITS)
    return mask


def _get_outline(shape: Shape) -> FloatArray:
    """Return the (n, 2) polygon of an area, or of everything below a waterline."""
    if shape.shape_type in _LINE_TYPES and shape.image_size:
        points, (width, height) = (
            shape.points[:: 1 if shape.points[0, 0] < shape.points[-1, 0] else -1],
            shape.image_size,
        )
        (x1, y1), (x2, y2) = points[0], points[-1]
        slope, left, right = (y2 - y1) / (x2 - x1), min(x1, 0), max(x2, width)
        ends = [
            (right, y2 + slope * (right - x2)),
            (right, 2 * height),
            (left, 2 * height),
            (left, y1 + slope * (left - x1)),
        ]
        return np.vstack([points, ends])
    if shape.shape_type == "polygon":
        return shape.points
    return (get_ellipse_vertices if shape.shape_type == "circle" else get_box_corners)(shape.box)


def get_scale_factors(shape: Shape, width: int, height: int) -> FloatArray:
    """Return the x and y factors from the labelled image to this one. A different aspect ratio raises BadInputError."""
    scale = np.array([width, height]) / (shape.image_size or (width, height))
    if abs(scale[0] / scale[1] - 1) > _ASPECT_TOLERANCE:
        raise BadInputError(
            f"it was labelled at size {shape.image_size}, but is {width} x {height} upright; label it again"
        )
    return np.asarray(scale)
