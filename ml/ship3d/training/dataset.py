"""The ship dataset: every labelled frame, joined with the camera of its recording."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NotRequired

import numpy as np

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.io.images import Pyramid
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.common.storage.splits import exclude_demo_and_copies
from quaysight.ml.ship3d.geometry.ground_truth import GroundTruth
from quaysight.ml.ship3d.io.frame_labels import build_ground_truth, group_by_frame, select_labels_for_split
from quaysight.ml.ship3d.io.recording import build_camera, read_frame_images
from quaysight.ml.ship3d.rows import CalibrationRow, CameraColumns, FrameColumns, LabelColumns, LabelRow
from quaysight.ml.ship3d.training.samples import Sample

DEMO_PREFIX = "demo-harbour-"
MAX_TRAINING_FRAMES, MAX_VALIDATION_FRAMES = 10_000, 1000
_MAX_VALIDATION_LOSS_FRAMES = 100
_NIGHT_MEAN_LEVEL = 45
"""A darker frame has the condition night, unless its camera file states the weather."""
_GOLDEN_RATIO_FRACTION = 0.6180339887
"""Its multiples, modulo 1, order frames so that every prefix is evenly spread."""
_MAX_WIDTH_PX = 1280
"""Training frames are downscaled to this width, so that thousands fit in memory."""


class DatasetRow(FrameColumns):
    """A row of ship_dataset. `split` is absent until it is assigned."""

    recording: str
    labels: Sequence[LabelColumns]
    camera: CameraColumns | None
    weather: str | None
    note: str | None
    split: NotRequired[str]


def build_dataset(labels: list[LabelRow], calibrations: list[CalibrationRow]) -> list[DatasetRow]:
    """Return one ship_dataset row for each labelled frame, before a split is assigned."""
    cameras = {row["recording"]: row for row in calibrations}
    rows = [_build_row(group, cameras.get(group[0]["recording"])) for group in group_by_frame(labels).values()]
    # Of two copies of a frame, the one that a person corrected counts.
    by_priority = sorted(rows, key=lambda row: (not _is_corrected(row), row["source"]))
    exclude_demo_and_copies(by_priority, "recording", DEMO_PREFIX)
    return sorted(rows, key=lambda row: (row["source"], row["frame"]))


def load_examples(
    home: Home, dataset: list[DatasetRow], split: str, max_count: int
) -> Iterator[tuple[ImageArray, GroundTruth]]:
    """Yield up to `max_count` RGB frames of `split` with labels, preferring those that a person corrected."""
    rows = [row for row in dataset if row["split"] == split]
    is_corrected = list(map(_is_corrected, rows))
    priorities = np.arange(len(rows)) * _GOLDEN_RATIO_FRACTION % 1 - is_corrected
    selected = [rows[index] for index in np.sort(np.argsort(priorities)[:max_count])]
    for name, group in groupby(selected, lambda row: row["recording"]):
        for row, rgb in read_frame_images(InboxPartition(home, "ships", name), group):
            camera = build_camera([row["camera"]]) if row["camera"] else None
            assert camera is not None
            labels = select_labels_for_split(row["labels"], split)
            ground_truth = build_ground_truth(labels, camera.resize_image(rgb.shape[1], len(rgb)))
            condition = row["weather"] or ("night" if rgb[::8, ::8].mean() < _NIGHT_MEAN_LEVEL else "")
            yield rgb, replace(ground_truth, condition=condition)


def load_site_samples(home: Home, dataset: list[DatasetRow]) -> tuple[list[Sample], list[Sample]]:
    """Return the site's training samples and validation samples."""
    training_set, validation_set = (
        [_build_sample(*example) for example in load_examples(home, dataset, split, max_count)]
        for split, max_count in (("train", MAX_TRAINING_FRAMES), ("validation", _MAX_VALIDATION_LOSS_FRAMES))
    )
    return training_set, validation_set


def _build_row(labels: list[LabelRow], calibration: CalibrationRow | None) -> DatasetRow:
    first = labels[0]
    return DatasetRow(
        recording=first["recording"],
        source=first["source"],
        input_hash=first["input_hash"],
        frame=first["frame"],
        time=first["time"],
        labels=labels,
        camera=calibration,
        weather=calibration.get("weather") if calibration else None,
        note=None if calibration else "its recording no longer has a camera file",
    )


def _is_corrected(row: DatasetRow) -> bool:
    return any(label["corrected"] for label in row["labels"])


def _build_sample(rgb: ImageArray, ground_truth: GroundTruth) -> Sample:
    zoom = min(_MAX_WIDTH_PX / rgb.shape[1], 1)
    width, height = round(rgb.shape[1] * zoom), round(len(rgb) * zoom)
    return Sample.from_frame(Pyramid(rgb).resize(width, height), ground_truth.resize(width, height))
