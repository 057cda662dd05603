"""Joins captures with their labels."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import numpy as np

from quaysight.ml.common.errors import BadInputError, QuaysightError
from quaysight.ml.common.io.images import get_resize_matrix
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.common.storage.splits import exclude_demo_and_copies
from quaysight.ml.draft.capture.capture import Capture, CaptureFiles
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.data.annotations.ingestion import (
    REVIEW_FORMAT,
    get_proximity,
    normalize_file_name,
    parse_shape_row,
)
from quaysight.ml.draft.data.annotations.labels import build_marks, get_scale_factors, rasterize_water
from quaysight.ml.draft.data.example import Example
from quaysight.ml.draft.rows import DatasetRow, KnownDraftRow, LabelRow, RegisteredCaptureRow, ShapeRow

DEMO_PREFIX = "demo-visit-"


type _CaptureIndex = dict[tuple[str, str], list[RegisteredCaptureRow]]
"""Captures by their visit and normalized file stem."""


def build_dataset(
    captures: list[RegisteredCaptureRow], shapes: list[ShapeRow], known_drafts: list[KnownDraftRow]
) -> list[DatasetRow]:
    """Return a row for each labelled image, with a `note` if it is excluded. The caller assigns the split."""
    capture_index: _CaptureIndex = defaultdict(list)
    for capture in captures:
        capture_index[capture["visit"], Path(normalize_file_name(capture["source"])).stem].append(capture)
    rows: dict[str, DatasetRow] = {}

    def get_or_create_row(label: LabelRow) -> DatasetRow:
        capture = _find_labelled_capture(label, capture_index)
        key = capture["source"] if capture else f"{label['visit']}/{label['image']}"
        return rows.setdefault(key, _create_row(label, capture))

    for shape in shapes:
        if shape["role"]:
            get_or_create_row(shape)["shapes"].append(shape)
    for known_draft in known_drafts:
        row = get_or_create_row(known_draft)
        row["draft_m"], row["condition"] = known_draft["draft_m"], known_draft["condition"] or row["condition"]
    for row in rows.values():
        row["shapes"] = _remove_duplicate_exports(row["shapes"])
    for capture in captures:
        if capture["source"] in rows:
            rows[capture["source"]]["note"] = _find_exclusion_reason(capture, rows[capture["source"]]["shapes"])
    dataset = [rows[key] for key in sorted(rows)]
    exclude_demo_and_copies(dataset, "visit", DEMO_PREFIX)
    return dataset


def load_examples(home: Home, dataset: list[DatasetRow], split: str, registered: bool = True) -> Iterator[Example]:
    """Yield the decoded examples of `split`. Unless `registered`, NIR is only resized to RGB, as in the paper."""
    visits: dict[str, InboxPartition] = {}
    for row in (row for row in dataset if row["split"] == split):
        visit, source = visits.setdefault(row["visit"], InboxPartition(home, "draft", row["visit"])), row["source"]
        nir_file = visit.get_file(row["nir_source"]) if row["nir_source"] else None
        files = CaptureFiles(Capture(visit.get_file(source), nir_file))
        if files.input_hash != row["input_hash"]:
            raise QuaysightError(f"{source} changed or is gone; ingest its visit again, then rebuild draft_dataset")
        bands = files.decode()
        nir_to_rgb = None if row["nir_to_rgb"] is None else np.reshape(row["nir_to_rgb"], (3, 3))
        if bands.nir is not None and not registered:
            nir_to_rgb = get_resize_matrix(bands.nir.shape, bands.rgb.shape)
        image = MultispectralImage(bands.rgb, None if nir_to_rgb is None else bands.nir, nir_to_rgb)
        shapes, size = [parse_shape_row(shape) for shape in row["shapes"]], (image.width, image.height)
        marks, water = build_marks(shapes, *size), rasterize_water(shapes, *size)
        yield Example(source, image, marks, water, row["draft_m"], row["condition"])


def _create_row(label: LabelRow, capture: RegisteredCaptureRow | None) -> DatasetRow:
    """Return a row without labels for `capture`, or an excluded one if `label` names no capture."""
    return {
        "visit": label["visit"],
        "source": capture["source"] if capture else label["image"],
        "input_hash": capture["input_hash"] if capture else None,
        "note": None if capture else f"{label['source']} labels it, but the visit has no unique image of that name",
        "nir_source": capture["nir_source"] if capture else None,
        "nir_to_rgb": capture["nir_to_rgb"] if capture and capture["aligned"] else None,
        "shapes": [],
        "draft_m": None,
        "condition": None,
    }


def _find_labelled_capture(label: LabelRow, capture_index: _CaptureIndex) -> RegisteredCaptureRow | None:
    """Return the same-stem capture with the longest matching path suffix, then the nearest; None for a tie."""
    visit, path = label["visit"], PureWindowsPath(normalize_file_name(label["image"]))
    candidates = capture_index.get((visit, path.stem)) or capture_index.get((visit, path.name), [])

    def score_match(capture: RegisteredCaptureRow) -> tuple[int, tuple[int, int]]:
        parts = Path(normalize_file_name(capture["source"])).parts
        suffix_length = max(n for n in range(len(path.parts) + 1) if n == 0 or parts[-n:] == path.parts[-n:])
        return suffix_length, get_proximity(Path(label["source"]), Path(capture["source"]))

    ranked = sorted(candidates, key=score_match, reverse=True)
    return ranked[0] if len(ranked) == 1 or (ranked and score_match(ranked[0]) > score_match(ranked[1])) else None


def _remove_duplicate_exports(shapes: list[ShapeRow]) -> list[ShapeRow]:
    """Return each role's shapes from a review, or else from the file with the most. Boxes are often exported twice."""
    by_role: dict[str | None, dict[str, list[ShapeRow]]] = defaultdict(lambda: defaultdict(list))
    for shape in shapes:
        by_role[shape["role"]][shape["source"]].append(shape)
    return [
        shape
        for by_file in by_role.values()
        for shape in max(by_file.values(), key=lambda group: (group[0].get("format") == REVIEW_FORMAT, len(group)))
    ]


def _find_exclusion_reason(capture: RegisteredCaptureRow, shapes: list[ShapeRow]) -> str | None:
    """Return the note for an image that was labelled at another aspect ratio, or for a clip."""
    try:
        for shape in shapes:
            get_scale_factors(parse_shape_row(shape), capture["width"], capture["height"])
    except BadInputError as error:
        return str(error)
    return "it is a clip; save and label single frames of it" if capture["kind"] == "clip" else None
