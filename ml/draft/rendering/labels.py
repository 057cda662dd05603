"""The ground-truth boxes and region masks of a rendered scene."""

import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.draft.marks import Marks
from quaysight.ml.draft.rendering.layers.lettering import Shape
from quaysight.ml.draft.rendering.view import View

_MIN_COLUMN_PADDING_PX = 2
"""Keeps the column mask of distant marks as wide as a cell of the region head."""


def label_marks(
    view: View, shapes: list[Shape], visible: ImageArray, occluder_mask: FloatArray
) -> tuple[Marks, FloatArray]:
    """Return the boxes of the characters in `shapes`, and the visible fraction of each.

    A box ends where `visible` does, and above the rows that `occluder_mask` hides entirely.
    """
    boxes, characters, fractions = [], [], []
    for shape in shapes:
        if shape.character is None:
            continue
        points = view.map_to_image(np.concatenate(shape.rings))
        full_box = np.concatenate([points.min(0), points.max(0)])
        box = np.clip(full_box, 0, (view.width, view.height) * 2)
        if (box[2:] - box[:2]).min() < 0.5:
            continue
        top = int(box[1])
        visible_rows = visible[top : int(np.ceil(box[3])), int((box[0] + box[2]) / 2)]
        if not visible_rows[0]:
            continue
        if not visible_rows.all():
            box[3] = min(box[3], top + int(visible_rows.argmin()))
        covered = occluder_mask[top : int(np.ceil(box[3])), int(box[0]) : int(np.ceil(box[2]))].mean(1)
        if not len(open_rows := np.flatnonzero(covered < 0.8)):
            continue
        box[3] = min(box[3], top + open_rows[-1] + 1)
        boxes.append(box.tolist())
        characters.append(shape.character)
        uncovered = 1 - covered[: open_rows[-1] + 1].mean()
        fractions.append(uncovered * np.prod(box[2:] - box[:2]) / np.prod(full_box[2:] - full_box[:2]))
    return Marks.from_labels(boxes, characters), np.array(fractions)


def make_column_mask(view: View, shapes: list[Shape]) -> FloatArray:
    """Return a mask over the characters of the draft scales in `shapes`, and over the gaps between their rows."""
    mask = np.zeros((view.height, view.width), np.float32)
    padding = np.maximum(np.array([0.2, 0.6]) * view.numeral_px, _MIN_COLUMN_PADDING_PX)
    for shape in shapes:
        if shape.character and shape.is_in_column:
            points = view.map_to_image(shape.rings[0])
            x1, y1, x2, y2 = np.rint([*points.min(0) - padding, *points.max(0) + padding]).clip(0).astype(int)
            mask[y1:y2, x1:x2] = 1
    return mask
