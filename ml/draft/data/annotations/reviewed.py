"""Marks, waterlines and drafts as the review page edits them, and as labels for training."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.data.annotations.shapes import Shape
from quaysight.ml.draft.inference import InferenceResult
from quaysight.ml.draft.localization.column import find_columns, smooth_by_row
from quaysight.ml.draft.localization.text_lines import align_to_text_lines, group_text_lines
from quaysight.ml.draft.localization.waterline import cross_waterline
from quaysight.ml.draft.marks import CHARACTERS, Marks
from quaysight.ml.draft.refusal_reasons import RefusalError, RefusalReason
from quaysight.ml.draft.scale.decoding import match_scale
from quaysight.ml.draft.scale.fitting import fit_water_level
from quaysight.ml.draft.scale.measurement import Measurement

Pixel = Annotated[float, Field(ge=-1e5, le=1e5)]

_MAX_MARKS = 500
_MIN_MARK_CONFIDENCE = 0.4
_DEFAULT_WATERLINE_FRACTION = 0.7
"""Of the image's height: where the editable waterline starts if the model found none."""


class Mark(BaseModel):
    character: str = Field(pattern=f"^[{CHARACTERS}]$")
    x1: Pixel
    y1: Pixel
    x2: Pixel
    y2: Pixel


class Drawing(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    marks: list[Mark] = Field(default=[], max_length=_MAX_MARKS)
    waterline: list[tuple[Pixel, Pixel]] = Field(default=[], max_length=100)
    """In pixels, from the image's left edge to its right."""


class Review(Drawing):
    draft_m: float | None = Field(default=None, gt=0, le=35)
    """None means that the reviewer could not read it."""
    teaches: bool = False
    """Whether the reviewer confirms the marks and the waterline as training labels."""


def build_initial_drawing(result: InferenceResult, image: MultispectralImage) -> Drawing:
    """Return the model's marks and waterline, in image pixels, as the initial state of a review."""
    x, y = np.linspace(0, image.width, 9), np.linspace(0, image.height, 400)
    default_y = _DEFAULT_WATERLINE_FRACTION * image.height
    if result.image is not image:  # it was read rotated
        return Drawing(waterline=[(point_x, default_y) for point_x in x.tolist()])
    crossings = map(cross_waterline, result.coarse.sample_water_logits(x[:, None], y[None]))
    points = [(point_x, c.position * y[1]) for point_x, c in zip(x, crossings, strict=True) if c] or [(x[0], default_y)]
    line = list(zip(x.tolist(), np.interp(x, *np.array(points).T).tolist(), strict=True))
    if isinstance(result.outcome, Measurement):
        line = sorted([*line, tuple(result.outcome.crossing.tolist())])
    marks = result.marks[result.marks.confidence > _MIN_MARK_CONFIDENCE][:_MAX_MARKS]
    boxes = (dict(zip(("x1", "y1", "x2", "y2"), box, strict=True)) for box in marks.boxes.round(1).tolist())
    return Drawing(
        marks=[Mark(character=c, **box) for c, box in zip(marks.characters, boxes, strict=True)], waterline=line
    )


def measure_drawing(drawing: Drawing) -> float:
    """Return the draft in metres at which the drawn waterline crosses the drawn marks."""
    marks = Marks.from_labels([(m.x1, m.y1, m.x2, m.y2) for m in drawing.marks], [m.character for m in drawing.marks])
    marks = marks[(marks.widths > 0) & (marks.heights > 0)]
    if not drawing.waterline or not (columns := find_columns(marks)):
        raise RefusalError(RefusalReason.NO_MARKS if drawing.waterline else RefusalReason.NO_WATER)
    column = align_to_text_lines(columns[0], marks)
    count = match_scale(group_text_lines(column, marks))
    if sorted(count.log_odds.values())[-2] > count.log_odds[0] - 1:
        raise RefusalError(RefusalReason.NO_METRE)
    rows = np.arange(3, -6, -0.1)
    x, y = (
        smooth_by_row(column.rows, axis, np.where(column.is_single, 1, 0.05), rows)
        for axis in column.marks.bottom_centres.T
    )
    water_y = float(np.interp(0, y - np.interp(x, *np.array(sorted(drawing.waterline)).T), y))
    phase = count.start_row % 5 if count.scale.name == "metric" else None
    return (count.start_row + fit_water_level(column, phase, water_y).row) * count.scale.pitch_m


def get_review_shapes(review: Review, image: str, width: int, height: int) -> Iterator[Shape]:
    """Yield a confirmed review's training shapes. Everything below the waterline is water."""
    if review.teaches and review.waterline:
        outline = np.array([*sorted(review.waterline), (width, height), (0, height)])
        yield Shape(image, "water", "polygon", outline, (width, height))
        for mark in review.marks:
            corners = np.array([(mark.x1, mark.y1), (mark.x2, mark.y2)])
            yield Shape(image, mark.character, "rectangle", corners, (width, height))
