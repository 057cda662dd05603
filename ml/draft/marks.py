"""Painted characters with their boxes, for both labels and detections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from quaysight.ml.common.arrays import FloatArray, IntArray

II, III = "\N{ROMAN NUMERAL TWO}", "\N{ROMAN NUMERAL THREE}"
CHARACTERS = f"0123456789MI{II}{III}VXL"
"""The detector's classes. "12M" is three marks. A run of I is one, since its strokes are closer than the grid cells."""

M = CHARACTERS.index("M")
PITCH_M = 0.2
"""Distance between the bottom edges of neighbouring numerals."""

NUMERAL_M = 0.1
"""Height of a numeral."""

TALL_DIGIT_RATIO = 1.3
"""A metre digit this much taller than the other numerals counts as tall. Some are painted twice as tall."""

FULL_OBJECTNESS = 0.7
"""This objectness counts as certain. Scores also estimate IoU, so a clear but narrow 1 scores only 0.6."""

FOOT_M = 0.3048


def format_roman(number: int) -> str:
    """Return `number` (1 to 89) as a Roman numeral in the detector's classes."""
    units = ("", "I", II, III, "IV", "V", "VI", f"V{II}", f"V{III}", "IX")
    return ("", "X", "XX", "XXX", "XL", "L", "LX", "LXX", "LXXX")[number // 10] + units[number % 10]


@dataclass(frozen=True)
class Marks:
    boxes: FloatArray
    """(n, 4) as x1, y1, x2, y2. The top-left corner of the image is (0, 0)."""
    scores: FloatArray
    """(n, classes): each mark's score in [0, 1] for each of CHARACTERS."""

    @classmethod
    def from_labels(cls, boxes: FloatArray | Sequence[Sequence[float]], characters: Sequence[str]) -> Self:
        """Return ground-truth marks, with one-hot scores."""
        classes = [CHARACTERS.index(character) for character in characters]
        return cls(np.array(boxes, np.float32).reshape(-1, 4), np.eye(len(CHARACTERS), dtype=np.float32)[classes])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.boxes for part in parts]), np.concatenate([part.scores for part in parts]))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: NDArray[Any] | list[int] | slice) -> Self:
        return type(self)(self.boxes[index], self.scores[index])

    def scale_boxes(self, x: float, y: float) -> Self:
        """Return the marks with their boxes' coordinates multiplied by the factors `x` and `y`."""
        return type(self)(self.boxes * np.array([x, y, x, y], np.float32), self.scores)

    @property
    def classes(self) -> IntArray:
        return np.asarray(self.scores.argmax(1))

    @property
    def characters(self) -> list[str]:
        return [CHARACTERS[index] for index in self.classes]

    @property
    def confidence(self) -> FloatArray:
        return np.asarray(self.scores.max(1))

    @property
    def objectness(self) -> FloatArray:
        """The score for being any character. A small or worn mark spreads its score over several classes."""
        return np.asarray(self.scores.sum(1).clip(max=1))

    @property
    def bottom_centres(self) -> FloatArray:
        """(n, 2): the centre of each bottom edge, which is the height that a numeral denotes."""
        return np.stack([self.centres[:, 0], self.bottoms], 1)

    @property
    def centres(self) -> FloatArray:
        return np.asarray((self.boxes[:, :2] + self.boxes[:, 2:]) / 2)

    @property
    def bottoms(self) -> FloatArray:
        return self.boxes[:, 3]

    @property
    def widths(self) -> FloatArray:
        return self.boxes[:, 2] - self.boxes[:, 0]

    @property
    def heights(self) -> FloatArray:
        return self.boxes[:, 3] - self.boxes[:, 1]
