"""Runs the exported draft network on one image, and decodes its marks and water logits."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.boxes import apply_nms, compute_ios, compute_iou
from quaysight.ml.common.models.champion import SHIPPED_MODELS
from quaysight.ml.common.models.model_card import GRAPH_FILE, ModelCard
from quaysight.ml.common.models.runtime import open_runtime
from quaysight.ml.draft.marks import CHARACTERS, Marks
from quaysight.ml.draft.regions import Region

SIDE_STEP = 32
MARK_STRIDE = 8
WATER_STRIDE = 4
BOX_PADDING = np.array([-2.5, -1.5, 2.5, 1.5], np.float32)
"""The head learns boxes this much larger. A cell can only predict a box around its own centre, and a bare 1 or a
distant numeral is narrower than the stride."""

_SCORE_THRESHOLD = 0.04
_MAX_CELLS = 1500  # Bounds the quadratic cost of NMS.
_NMS_OVERLAP = 0.55
_ABSENT_LOGIT = np.float32(-10)


@dataclass(frozen=True)
class Prediction:
    """The network's output, in the pixel coordinates of its input."""

    marks: Marks
    water: FloatArray
    """Logits, at WATER_STRIDE."""
    regions: FloatArray | None = None
    """(len(Region), *water.shape) logits. None for models of formats 1 and 2, which have no region head."""

    @property
    def open_water(self) -> FloatArray:
        """The water logits with occluders removed. Under an occluder, `water` alone is arbitrary."""
        return self.water if self.regions is None else np.minimum(self.water, -self.regions[Region.OCCLUDER])

    def sample_water_logits(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """Return the water logits at broadcast `x` and `y`, bilinearly interpolated, with at least two dimensions."""
        return _sample_logits(self.water, x, y)

    def sample_region(self, region: Region, x: FloatArray, y: FloatArray) -> FloatArray:
        """Return the logits of `region` at input pixels (`x`, `y`), as a 2D array. Without the head they are low."""
        return _sample_logits(np.full((1, 1), _ABSENT_LOGIT) if self.regions is None else self.regions[region], x, y)


def _sample_logits(logits: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
    u, v = (np.atleast_2d(axis / WATER_STRIDE - 0.5).astype(np.float32) for axis in np.broadcast_arrays(x, y))
    return cv2.remap(logits, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


class DraftPredictor:
    def __init__(self, model_directory: Path = SHIPPED_MODELS["draft"], exact: bool = False) -> None:
        self.version = ModelCard.read(model_directory, "draft").version
        self.runtime = open_runtime(model_directory / GRAPH_FILE, exact)

    def predict(self, image: ImageArray) -> Prediction:
        """Predict on a uint8 (height, width, 4) RGB + NIR `image` whose sides are multiples of SIDE_STEP."""
        box_logits, class_logits, water, *regions = self.runtime(image[None])
        marks = decode_marks(box_logits[0], class_logits[0], *image.shape[:2])
        return Prediction(marks, water[0], regions[0][0] if regions else None)


def decode_marks(box_logits: FloatArray, class_logits: FloatArray, height: int, width: int) -> Marks:
    """Decode the YOLO head's (channels, cells) outputs. Each NMS cluster is averaged, which reduces box noise."""
    max_logits = class_logits.max(0)
    cells = np.flatnonzero(max_logits > np.log(_SCORE_THRESHOLD / (1 - _SCORE_THRESHOLD)))
    cells = cells[np.argsort(-max_logits[cells], kind="stable")[:_MAX_CELLS]]
    if not len(cells):
        return Marks.from_labels([], [])
    scores = 1 / (1 + np.exp(-class_logits[:, cells].T.clip(-30)))
    bins = box_logits[:, cells].T.reshape(len(cells), 4, -1)
    bins = np.exp(bins - bins.max(2, keepdims=True))
    distances = bins @ np.arange(bins.shape[2], dtype=np.float32) / bins.sum(2)
    # Cells are ordered by pyramid level, finest first, and then by row.
    starts = np.cumsum([0, *(height * width // (MARK_STRIDE << level) ** 2 for level in range(2))])
    levels = np.searchsorted(starts, cells, "right") - 1
    strides = MARK_STRIDE << levels
    anchors = np.stack(np.divmod(cells - starts[levels], width // strides)[::-1], 1).astype(np.float32) + 0.5
    boxes = np.concatenate([anchors - distances[:, :2], anchors + distances[:, 2:]], 1)
    boxes *= strides[:, None].astype(np.float32)

    nms_boxes = boxes - BOX_PADDING / 2
    suppressors = apply_nms(nms_boxes, _NMS_OVERLAP, compute_ios)
    leaders = np.unique(suppressors)
    members = (suppressors == leaders[:, None]) & (compute_iou(nms_boxes, nms_boxes[suppressors]) > _NMS_OVERLAP)
    members[np.arange(len(leaders)), leaders] = True
    weights = members * scores.max(1) ** 3
    weights /= weights.sum(1, keepdims=True)
    boxes = weights @ boxes - BOX_PADDING
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1)
    # Models of format 1 have no classes for Roman numerals.
    return Marks(boxes, np.pad(weights @ scores, ((0, 0), (0, len(CHARACTERS) - len(class_logits)))))
