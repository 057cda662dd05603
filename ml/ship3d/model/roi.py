"""Regions of interest (ROIs): the part of a frame that the network receives, and its scale."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.io.images import Pyramid
from quaysight.ml.ship3d.model import heads

CROP_SIZE = (192, 96)
"""Width and height of a second-stage crop, in which one ship fills _SHIP_PX."""

_SHIP_PX = (146, 60)
_MAX_STRETCH = 2.5
_MAX_ZOOM = 5.0
_PAD_COLOUR = (114, 114, 114)
_SKY_FRACTION = 0.04
"""The margin above the horizon, over frame width. A taller ship is large enough for the coarse pass."""

_FINE_PX, _FINE_NO_CAMERA_PX = 1280, 1024  # The longer side. Without a camera, sky and land are searched too.
_COARSE_PX = (352, 224)  # The frame is fitted into this width and height.


def compute_sea_top(horizon_ends: FloatArray, height: int) -> float:
    """Return the frame row above which there is only sky."""
    return float(np.clip(horizon_ends[:, 1].min() - _SKY_FRACTION * horizon_ends[1, 0], 0, 0.75 * height))


@dataclass(frozen=True)
class Roi:
    """`size` is in network input pixels, `zoom` is input pixels per frame pixel, `origin` is the top left corner."""

    size: tuple[int, int]
    zoom: tuple[float, float]
    origin: tuple[float, float]

    @classmethod
    def from_centre(cls, centre: FloatArray, zoom: FloatArray, size: tuple[int, int]) -> Self:
        """Return the ROI of `size` input pixels at the (x, y) `zoom`, centred on `centre` in frame pixels."""
        left, top = centre - np.array(size) / 2 / zoom
        return cls(size, (float(zoom[0]), float(zoom[1])), (float(left), float(top)))

    @classmethod
    def from_box(cls, box: FloatArray) -> Self:
        """Return the second-stage ROI. A long, low ship is stretched vertically, since range depends on its row."""
        zoom = np.minimum(_SHIP_PX / (box[2:] - box[:2]).clip(1), _MAX_ZOOM)
        return cls.from_centre((box[:2] + box[2:]) / 2, np.minimum(zoom, zoom.min() * _MAX_STRETCH), CROP_SIZE)

    @classmethod
    def from_sea_area(cls, frame: Pyramid, top: float, size: tuple[int, int]) -> Self:
        """Return the paper's input: the frame below row `top`, resized to `size` and padded to multiples of 32."""
        width, height = (-(-side // 32) * 32 for side in size)
        return cls((width, height), (size[0] / frame.width, size[1] / (frame.height - top)), (0, top))

    def extract(self, frame: Pyramid) -> ImageArray:
        """Return the ROI's image, padded where it extends beyond `frame`."""
        level, factor = frame.get_level(1 / math.sqrt(math.prod(self.zoom)))
        (x, y), (left, top) = 1 / (np.array(self.zoom) * factor), np.array(self.origin) / factor
        matrix = np.array([[x, 0, left + x / 2 - 0.5], [0, y, top + y / 2 - 0.5]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(level, matrix, self.size, flags=flags, borderValue=_PAD_COLOUR)

    @cached_property
    def frame_to_roi(self) -> tuple[FloatArray, FloatArray]:
        """The (32,) gain and shift that map heads.VALUES from frame to ROI coordinates."""
        gain, shift = np.ones(heads.VALUES.stop), np.zeros(heads.VALUES.stop)
        gain[heads.POINTS].reshape(-1, 2)[:] = self.zoom
        shift[heads.POINTS].reshape(-1, 2)[:] = -self.origin[0] * self.zoom[0], -self.origin[1] * self.zoom[1]
        shift[heads.LOG_BOX] = log_zoom = np.log(self.zoom)
        shift[heads.LOG_DEPTH] = -log_zoom.sum() / 2
        return gain, shift

    def map_to_frame(self, values: FloatArray) -> FloatArray:
        """Return heads.VALUES, given in ROI coordinates, in frame coordinates."""
        gain, shift = self.frame_to_roi
        return np.asarray((values - shift) / gain)


def build_proposal_rois(frame: Pyramid, sea_top: float | None) -> list[Roi]:
    """Return the fine ROI, below row `sea_top` (None without a camera), and the coarse ROI of the whole frame."""
    fine_zoom = min((_FINE_NO_CAMERA_PX if sea_top is None else _FINE_PX) / max(frame.width, frame.height), 1)
    rois, coarse_zoom = [], min(_COARSE_PX[0] / frame.width, _COARSE_PX[1] / frame.height)
    for zoom, top in ((fine_zoom, sea_top or 0), (coarse_zoom, 0)):
        width, height = (32 * max(math.ceil(side * zoom / 32 - 0.01), 2) for side in (frame.width, frame.height - top))
        rois.append(Roi((width, height), (zoom, zoom), (0, max(frame.height - height / zoom, 0))))
    return rois
