"""The draft task's table rows as Python types. `schemas.py` describes each column."""

from typing import NotRequired, TypedDict

from quaysight.ml.common.arrays import FloatArray


class FileRow(TypedDict):
    """The provenance columns that every table of a visit starts with."""

    visit: str
    source: str
    input_hash: str | None


class RejectRow(FileRow):
    reason: str


class CaptureRow(FileRow):
    kind: str
    width: int
    height: int
    nir_source: str | None
    nir_width: int | None
    nir_height: int | None
    other_bands: list[str]


class RegisteredCaptureRow(CaptureRow, total=False):
    """Without NIR, the registration's columns are absent until the row is stored, and null afterwards."""

    aligned: bool
    nir_to_rgb: FloatArray
    quality: float
    matches: int
    error_px: float | None
    used_prior: bool
    teaches: bool
    nir_note: str | None


class LabelRow(FileRow):
    """The columns that shapes and known drafts share."""

    image: str


class ShapeRow(LabelRow):
    """The columns of `draft_annotations` that the dataset uses."""

    role: str | None
    label: str
    shape_type: str
    points: list[list[float]]
    image_width: int | None
    image_height: int | None
    mask_png: bytes | None
    format: NotRequired[str]
    class_list: NotRequired[str | None]


class KnownDraftRow(LabelRow):
    draft_m: float
    condition: NotRequired[str | None]


class DatasetRow(FileRow):
    note: str | None
    nir_source: str | None
    nir_to_rgb: FloatArray | None
    shapes: list[ShapeRow]
    draft_m: float | None
    condition: str | None
    split: NotRequired[str]


class ReadingRow(TypedDict):
    """The columns of `draft_readings` that the review page uses."""

    visit: str
    source: str
    input_hash: str
    status: str
    reason: str | None
    draft_m: float | None
    uncertainty_m: float | None
    model_version: str


type SurveyRow = dict[str, str | float | None]
"""One condition's results by column name, as the Python call returns them. `Steps` names its numbers."""
