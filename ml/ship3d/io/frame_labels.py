"""Converts one frame's label rows to the ground truth that training, evaluation and export take."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.geometry.ground_truth import GroundTruth
from quaysight.ml.ship3d.io.box_rows import BOX_COLUMNS, parse_boxes3d, stack_columns
from quaysight.ml.ship3d.rows import FrameColumns, FrameRow, LabelColumns, LabelRow

FrameKey = tuple[str, int]
LABEL_ORDER = [(name, "ascending") for name in ("time", "source", "frame", "range_m")]


def get_frame_key(row: FrameColumns) -> FrameKey:
    """Return the (source, frame index) that identifies the frame of `row`."""
    return row["source"], row["frame"]


def group_by_frame[R: FrameColumns](rows: Iterable[R]) -> dict[FrameKey, list[R]]:
    """Return `rows` grouped by their frame key."""
    frames: dict[FrameKey, list[R]] = defaultdict(list)
    for row in rows:
        frames[get_frame_key(row)].append(row)
    return dict(frames)


def attach_frame(label: LabelColumns, frame: FrameRow) -> LabelRow:
    """Return `label` with the columns of its `frame`."""
    return cast(LabelRow, {**frame, **label})


def build_ground_truth(labels: Sequence[LabelColumns], camera: Camera) -> GroundTruth:
    """Return the ground truth of one frame's `labels`."""
    ships = [label for label in labels if label["kind"] == "ship"]
    truncated, hidden = stack_columns(ships, ("truncated", "hidden")).T
    return GroundTruth(
        camera,
        parse_boxes3d(ships),
        stack_columns(ships, BOX_COLUMNS),
        truncated,
        hidden,
        np.array([ship["mmsi"] or 0 for ship in ships], int),
        stack_columns(ships, ("size_assumed", "height_assumed", "heading_assumed")) > 0,
        condition="",
        complete=any(label["corrected"] if label.get("complete") is None else label["complete"] for label in labels),
        ignored=stack_columns([label for label in labels if label["kind"] == "ignored"], BOX_COLUMNS),
    )


def select_labels_for_split(labels: Sequence[LabelColumns], split: str) -> list[LabelColumns]:
    """Return one frame's `labels` as `split` uses them.

    Training ignores doubtful ships. Validation drops the ignored regions that only the champion proposed.
    """
    if split == "train":
        return [label | {"kind": "ignored"} if label["doubtful"] else label for label in labels]
    return [label for label in labels if label["kind"] != "ignored" or label["corrected"] or label["mmsi"]]
