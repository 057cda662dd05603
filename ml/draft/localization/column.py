"""Groups detected marks into columns by their even spacing, regardless of their classes."""

from dataclasses import dataclass

import numpy as np

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.draft.marks import Marks

_MIN_OBJECTNESS = 0.15  # Fainter detections do not join a column.
_MAX_MARKS = 300  # Bounds the quadratic cost of pairing.
_MAX_GAP_ROWS = 5  # Up to four consecutive marks may be missing.
_MIN_RISE, _MAX_RISE = 1.15, 3  # Between neighbouring rows, in numeral heights. The nominal value is 2.
_MAX_LEAN, _MAX_HEIGHT_RATIO = 1.3, 1.6  # Between neighbouring rows: |dx| over rise, and the taller over the shorter.
_ROW_TOLERANCE, _MAX_ROW_SLOPE, _MAX_ROW_GAP = 0.5, 0.15, 1.2  # In one row: rise (heights), dy/dx, gap (heights).
_MIN_NEIGHBOUR_OBJECTNESS = 0.3  # A mark with only fainter neighbours still counts as single.
_SINGLE_BONUS, _LEAN_PENALTY = 0.5, 0.3  # Chains start from single, vertically aligned pairs first.
_MIN_X_GATE, _X_GATE_FACTOR, _X_GATE_GROWTH = 0.45, 0.85, 0.25  # A floor in pitches, times factor + growth per row.
_Y_GATE, _Y_GATE_GROWTH = 0.25, 0.04  # In pitches. Both gates widen with each skipped row.
_MIN_HEIGHT, _MAX_HEIGHT = 0.25, 1.3  # Of a chained mark, in pitches. The nominal value is 0.5.


@dataclass(frozen=True)
class Column:
    marks: Marks
    """One for each row that has any, from the bottom up."""
    rows: IntArray
    """Counted in pitches from the lowest mark."""
    is_single: FloatArray
    """A mask of the marks that are single in their row. The others belong to longer numbers, and may be off centre."""

    @property
    def pitch(self) -> float:
        """The median vertical distance between rows, in pixels."""
        return float(np.median(-np.diff(self.marks.bottoms) / np.diff(self.rows)))

    @property
    def strength(self) -> float:
        """The summed objectness of the marks."""
        return float(self.marks.objectness.sum())


def find_columns(marks: Marks) -> list[Column]:
    """Return disjoint columns by descending strength. Each grows from a pair of vertically adjacent marks."""
    marks = marks[np.argsort(-marks.objectness, kind="stable")[:_MAX_MARKS]]
    marks = marks[marks.objectness > _MIN_OBJECTNESS]
    bottom_centres, heights, objectness = marks.bottom_centres, marks.heights, marks.objectness
    dx = bottom_centres[None, :, 0] - bottom_centres[:, None, 0]
    rise = bottom_centres[:, None, 1] - bottom_centres[None, :, 1]
    smaller, larger = np.minimum.outer(heights, heights), np.maximum.outer(heights, heights)
    gap = np.abs(dx) - np.add.outer(marks.widths, marks.widths) / 2
    is_level = np.abs(rise) < _ROW_TOLERANCE * smaller + _MAX_ROW_SLOPE * np.abs(dx)
    is_adjacent = is_level & (gap < _MAX_ROW_GAP * smaller)
    np.fill_diagonal(is_adjacent, False)
    is_single = ~(is_adjacent & (objectness > _MIN_NEIGHBOUR_OBJECTNESS)).any(1)
    mean_height = (smaller + larger) / 2
    is_stacked = (rise > _MIN_RISE * mean_height) & (rise < _MAX_RISE * mean_height) & (np.abs(dx) < _MAX_LEAN * rise)
    pairs = np.argwhere(is_stacked & (larger < _MAX_HEIGHT_RATIO * smaller))
    leans = np.abs(dx[*pairs.T]) / rise[*pairs.T]
    pair_scores = (objectness + _SINGLE_BONUS * is_single)[pairs].sum(1) - leans * _LEAN_PENALTY

    chains: list[dict[int, int]] = []
    visited = np.zeros(len(marks), bool)
    for lower, upper in pairs[np.argsort(-pair_scores, kind="stable")].tolist():
        if not (visited[lower] or visited[upper]):
            below = _extend_chain(marks, is_single, upper, lower)
            chain = {-row: mark for row, mark in below.items()}
            chain |= {row + 1: mark for row, mark in _extend_chain(marks, is_single, lower, upper).items()}
            visited[list(chain.values())] = True
            chains.append(dict(sorted(chain.items())))

    columns: list[Column] = []
    assigned = np.zeros(len(marks), bool)
    for chain in sorted(chains, key=lambda chain: -objectness[list(chain.values())].sum()):
        rows, members = np.array(list(chain)), np.array(list(chain.values()))
        if not assigned[members].any():
            assigned[members] = True
            assigned |= is_adjacent[members].any(0)
            columns.append(Column(marks[members], rows - rows[0], is_single[members]))
    return columns


def _extend_chain(marks: Marks, is_single: FloatArray, previous: int, start: int) -> dict[int, int]:
    """Extend a chain from mark `previous` through mark `start`. Return mark indices by rows from `start`."""
    chain, row, bottom_centres = {0: start}, 0, marks.bottom_centres
    position, stride = bottom_centres[start], bottom_centres[start] - bottom_centres[previous]
    heights, penalties = marks.heights, 0.5 * (1 - marks.objectness)
    width = float(marks.widths[[previous, start]].max())
    row_steps = np.arange(1, _MAX_GAP_ROWS + 1)[:, None]
    while len(chain) <= len(marks):
        pitch = abs(stride[1])
        x_tolerances = max(width, _MIN_X_GATE * pitch) * (_X_GATE_FACTOR + _X_GATE_GROWTH * row_steps)
        y_tolerances = pitch * (_Y_GATE + _Y_GATE_GROWTH * row_steps)
        x_residuals = np.abs(bottom_centres[:, 0] - position[0] - row_steps * stride[0]) / x_tolerances
        y_residuals = np.abs(bottom_centres[:, 1] - position[1] - row_steps * stride[1]) / y_tolerances
        in_gate = (
            (x_residuals < 1) & (y_residuals < 1) & (heights > _MIN_HEIGHT * pitch) & (heights < _MAX_HEIGHT * pitch)
        )
        if not in_gate.any():
            break
        skipped = int(in_gate.any(1).argmax())
        mark = int(np.where(in_gate[skipped], x_residuals[skipped] + y_residuals[skipped] + penalties, np.inf).argmin())
        expected = position + (skipped + 1) * stride
        x, y = bottom_centres[mark]
        observed = np.array([x if is_single[mark] else 0.7 * expected[0] + 0.3 * x, y])
        stride = 0.5 * stride + 0.5 * (observed - position) / (skipped + 1)
        position, row = observed, row + skipped + 1
        chain[row] = mark
    return chain


def smooth_by_row(
    rows: IntArray, values: FloatArray, weights: FloatArray, query_rows: FloatArray, bandwidth: float = 2.5
) -> FloatArray:
    """Return a local linear regression of `values` on `rows` at `query_rows`, extrapolated linearly at both ends."""
    centre = np.clip(query_rows, rows[0], rows[-1])
    offsets = rows[None] - centre[:, None]
    kernel = weights / (1 + (offsets / bandwidth) ** 2) ** 3
    kernel /= kernel.sum(1, keepdims=True)
    mean_offset, mean_value = (kernel * offsets).sum(1), kernel @ values
    deviations = offsets - mean_offset[:, None]
    slope = (kernel * deviations) @ values / (kernel * deviations**2).sum(1)
    return np.asarray(mean_value + slope * (query_rows - centre - mean_offset))
