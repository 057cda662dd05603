"""A calibration's observations: detected or drawn boxes, and the horizon."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from quaysight.ml.common.arrays import FloatArray, ImageArray, IntArray
from quaysight.ml.common.errors import BadInputError, QuaysightError
from quaysight.ml.common.io.files import escape_path
from quaysight.ml.common.io.text import find_table, parse_delimited_rows, read_text
from quaysight.ml.common.parallel import map_ordered
from quaysight.ml.ship3d.detection.proposals import ProposalDetector
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.geometry.horizon import find_horizon
from quaysight.ml.ship3d.io.box_rows import BOX_COLUMNS
from quaysight.ml.ship3d.io.clock import TIME_COLUMNS, Clock

MAX_FRAMES = 80
_MIN_SCORE = 0.45
_HORIZON_TOLERANCE = 1 / 300  # of the image's width, within which two frames' horizons agree
_BOX_COLUMNS = {"x1": "x1 xmin left", "y1": "y1 ymin top", "x2": "x2 xmax right", "y2": "y2 ymax bottom"}


@dataclass(frozen=True)
class ObservedBoxes:
    """Each box's epoch seconds, and its (x1, y1, x2, y2) in the pixels of the camera file."""

    seconds: FloatArray
    boxes: FloatArray
    mmsi: IntArray
    """0 where nobody has named the ship."""
    is_drawn: bool = False

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, indices: NDArray[Any]) -> Self:
        return type(self)(self.seconds[indices], self.boxes[indices], self.mmsi[indices], self.is_drawn)

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[float]], is_drawn: bool = False) -> Self:
        """Return the boxes of rows of (epoch seconds, x1, y1, x2, y2, mmsi)."""
        values = np.array(rows, float).reshape(-1, 6)
        return cls(values[:, 0], values[:, 1:5], values[:, 5].astype(int), is_drawn)


def observe_frames(
    frames: Iterable[tuple[datetime | None, ImageArray]], camera: Camera, detector: ProposalDetector | None
) -> tuple[ObservedBoxes, FloatArray | None]:
    """Return the frames' detected boxes, and the horizon's (2, 2) ends if over half of the frames agree on them."""

    def observe_frame(frame: tuple[datetime | None, ImageArray]) -> tuple[list[list[float]], FloatArray | None]:
        time, rgb = frame
        scale, ends = np.array([camera.width, camera.height]) / rgb.shape[1::-1], find_horizon(rgb)
        rows = []
        if detector and time:
            boxes, scores = detector.detect_boxes(rgb)
            rows = [[time.timestamp(), *box, 0] for box in boxes[scores > _MIN_SCORE] * np.tile(scale, 2)]
        return rows, None if ends is None else ends * scale

    observations = list(map_ordered(observe_frame, frames))
    horizons, horizon = np.array([ends for _, ends in observations if ends is not None]), None
    if len(horizons):
        deviations = np.abs(horizons - (median := np.median(horizons, 0))).max((1, 2))
        horizon = median if (deviations < _HORIZON_TOLERANCE * camera.width).sum() > len(observations) / 2 else None
    return ObservedBoxes.from_rows([row for rows, _ in observations for row in rows]), horizon


def read_boxes(path: Path, clock: Clock) -> ObservedBoxes:
    """Return the boxes of a table of time, x1, y1, x2, y2 and, optionally, mmsi."""
    try:
        rows = parse_delimited_rows(read_text(path))
        if (table := find_table(rows, TIME_COLUMNS | _BOX_COLUMNS | {"mmsi": "mmsi"}, BOX_COLUMNS)) is None:
            raise BadInputError("it has no header with the columns time, x1, y1, x2 and y2; add one")
        values, header = [], next(row for row in rows if len(row.cells) > max(table.columns.values()))
        for row, seconds in clock.parse_rows(table):
            if any(row.cells[len(header.cells) :]):
                raise BadInputError(f"line {row.line} has more cells than the header; write decimals with a point")
            x1, y1, x2, y2 = (table.get_quantity(row, name, "px") for name in BOX_COLUMNS)
            if x2 <= x1 or y2 <= y1:
                raise BadInputError(f"line {row.line} is no box; give its left, top, right and bottom in pixels")
            mmsi = row.get_number(table.columns["mmsi"], "mmsi") if table.get_text(row, "mmsi") else 0
            if not (0 <= mmsi < 1e9 and mmsi % 1 == 0):
                raise BadInputError(f"line {row.line}: mmsi must be a whole number of up to nine digits, got {mmsi:g}")
            values.append([seconds, x1, y1, x2, y2, mmsi])
        if not values:
            raise BadInputError("it has no boxes; add some, or delete the file")
        if np.max(np.array(values)[:, 1:5]) <= 1:
            raise BadInputError("its boxes are fractions of the image; give them in pixels")
    except BadInputError as error:
        raise QuaysightError(f"{escape_path(path)}: {error}") from error
    return ObservedBoxes.from_rows(values, is_drawn=True)
