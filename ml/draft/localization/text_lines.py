"""Groups marks into text lines: numbers of several characters, such as 24 or XXIV."""

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.localization.column import Column, smooth_by_row
from quaysight.ml.draft.marks import Marks

_MAX_CHARACTER_GAP = 0.5  # Between the characters of one number, in pitches.
_MIN_OBJECTNESS = 0.1  # Lower than for a column's marks, since a faint character still belongs to its number.
_MIN_SINGLE_FRACTION = 0.6  # A column with this fraction of single marks needs no alignment.
_LINE_TOLERANCE, _MAX_SLOPE, _MAX_TOLERANCE = 0.22, 0.15, 0.45  # In pitches. The cap keeps adjacent lines disjoint.
_MAX_HEIGHT, _MAX_COLUMN_DISTANCE = 0.8, 1.1  # In pitches: of any character, and of a line's nearest one.
_MIN_LINES = 3  # Any edge of two lines is straight.


def group_text_lines(column: Column, marks: Marks, extra_rows: int = 0) -> dict[int, Marks]:
    """Return each row's marks from left to right, searching `extra_rows` beyond both ends of `column`."""
    marks = marks[marks.objectness > _MIN_OBJECTNESS]
    marks = marks[np.argsort(marks.centres[:, 0])]
    rows = np.arange(-extra_rows, column.rows[-1] + extra_rows + 1)
    bottom_centres, weights = column.marks.bottom_centres, column.marks.objectness
    x, y = (smooth_by_row(column.rows, axis, weights, rows) for axis in bottom_centres.T)
    above = smooth_by_row(column.rows, bottom_centres[:, 1], weights, rows + 1)
    text_lines = {}
    for row, column_x, bottom, pitch in zip(rows.tolist(), x, y, y - above, strict=True):
        dx = marks.centres[:, 0] - column_x
        tolerances = np.minimum(_LINE_TOLERANCE * pitch + _MAX_SLOPE * np.abs(dx), _MAX_TOLERANCE * pitch)
        on_line = np.abs(marks.bottoms - bottom) < tolerances
        text_line = marks[on_line & (marks.heights < _MAX_HEIGHT * pitch)]
        if len(text_line):
            gaps = text_line.boxes[1:, 0] - np.maximum.accumulate(text_line.boxes[:-1, 2])
            runs = np.append(0, np.cumsum(gaps > _MAX_CHARACTER_GAP * pitch))
            distances = np.abs(text_line.centres[:, 0] - column_x)
            if distances.min() < _MAX_COLUMN_DISTANCE * pitch:
                text_lines[row] = text_line[runs == runs[distances.argmin()]]
    return text_lines


def align_to_text_lines(column: Column, marks: Marks) -> Column:
    """Return `column` moved to the centres of its text lines, with one mark for each; or unchanged if it has none."""
    is_mostly_single = column.is_single.mean() >= _MIN_SINGLE_FRACTION
    if is_mostly_single or len(text_lines := group_text_lines(column, marks, 2)) < _MIN_LINES:
        return column
    rows, line_marks = np.array(list(text_lines)), list(text_lines.values())
    anchors = Marks.concatenate([text_line[[int(text_line.objectness.argmax())]] for text_line in line_marks])
    lefts, rights = np.array([(text_line.boxes[0, 0], text_line.boxes[-1, 2]) for text_line in line_marks]).T
    centres = (lefts + rights) / 2
    # Numbers are flush left, centred or flush right. The straightest of the three edges defines the column.
    weights = anchors.objectness
    edge = min((centres, lefts, rights), key=lambda x: np.abs(x - _fit_robust_curve(rows, x, weights)).mean())
    x = _fit_robust_curve(rows, edge, weights) + np.median((centres - edge)[:8])
    slope, bottoms = _estimate_baseline_slope(line_marks), []
    for text_line, column_x in zip(line_marks, x, strict=True):
        baseline_y = text_line.bottoms + slope * (column_x - text_line.centres[:, 0])
        bottoms.append(np.average(baseline_y, weights=text_line.confidence**2))
    half_width = float(np.median(anchors.widths)) / 2
    boxes = np.stack([x - half_width, bottoms - anchors.heights, x + half_width, bottoms], 1).astype(np.float32)
    return Column(Marks(boxes, anchors.scores), rows - rows[0], np.ones(len(rows), bool))


def _fit_robust_curve(rows: FloatArray, x: FloatArray, weights: FloatArray) -> FloatArray:
    """Return `x` smoothed with outliers reweighted, so that a missed character does not bend the column."""
    first = smooth_by_row(rows, x, weights, rows, 5)
    residuals = np.abs(x - first)
    return smooth_by_row(rows, x, weights / (1 + (residuals / (np.median(residuals) + 1e-3)) ** 2), rows, 5)


def _estimate_baseline_slope(line_marks: list[Marks]) -> float:
    """Return the lines' common dy/dx, by ridge regression."""
    offsets = [
        (marks.bottom_centres - np.average(marks.bottom_centres, 0, marks.confidence)) * marks.confidence[:, None]
        for marks in line_marks
    ]
    dx, dy = np.concatenate(offsets).T
    return float(dx @ dy / (dx @ dx + np.median(line_marks[0].heights) ** 2))
