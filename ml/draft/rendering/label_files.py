"""Writes ground truth in the export formats of LabelMe and MakeSense."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.io.files import write_bytes
from quaysight.ml.draft.data.annotations.drafts import FILE_NAME
from quaysight.ml.draft.data.tiles import MIN_VISIBLE_FRACTION
from quaysight.ml.draft.marks import CHARACTERS, Marks
from quaysight.ml.draft.rendering.scene import Scene


@dataclass(frozen=True)
class GroundTruth:
    """The labels of a saved image, in its pixel coordinates."""

    image_path: Path
    width: int
    height: int
    marks: Marks
    water: list[FloatArray]
    draft_m: float
    condition: str

    @classmethod
    def from_scene(cls, scene: Scene, image_path: Path, size: tuple[int, int] | None = None) -> Self:
        """Return the labels of `scene`, scaled to the saved image's `size` (width, height)."""
        width, height = size or (scene.view.width, scene.view.height)
        marks = scene.marks[scene.visible_fractions >= MIN_VISIBLE_FRACTION].scale_boxes(
            width / scene.view.width, height / scene.view.height
        )
        mask = (cv2.resize(scene.water, (width, height)) > 127).astype(np.uint8)
        contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        water = [cv2.approxPolyDP(c, 0.8, True).reshape(-1, 2) + 0.5 for c in contours if cv2.contourArea(c) > 100]
        return cls(image_path, width, height, marks, water, scene.draft_m, scene.condition.value)

    @property
    def boxes(self) -> list[tuple[str, list[float]]]:
        """Each character with x, y, width and height."""
        boxes = np.column_stack([self.marks.boxes[:, :2], self.marks.widths, self.marks.heights]).astype(float).round(2)
        return list(zip(self.marks.characters, boxes.tolist(), strict=True))


def write_labelme(ground_truths: Sequence[GroundTruth]) -> None:
    """Write a LabelMe file beside each image."""
    for ground_truth in ground_truths:
        shapes = [
            {"label": "water", "points": ring.tolist(), "group_id": None, "shape_type": "polygon", "flags": {}}
            for ring in ground_truth.water
        ]
        image_fields = {
            "imagePath": ground_truth.image_path.name,
            "imageData": None,
            "imageHeight": ground_truth.height,
            "imageWidth": ground_truth.width,
        }
        write_bytes(
            ground_truth.image_path.with_suffix(".json"),
            json.dumps({"version": "5.4.1", "flags": {}, "shapes": shapes} | image_fields).encode(),
        )


def write_makesense_csv(ground_truths: Sequence[GroundTruth]) -> None:
    header = [
        "label_name",
        "bbox_x",
        "bbox_y",
        "bbox_width",
        "bbox_height",
        "image_name",
        "image_width",
        "image_height",
    ]
    rows = [
        [label, *map(round, box), t.image_path.name, t.width, t.height] for t in ground_truths for label, box in t.boxes
    ]
    _write_csv(ground_truths[0].image_path.with_name("labels.csv"), [header, *rows])


def write_yolo(ground_truths: Sequence[GroundTruth]) -> None:
    """Write a YOLO file beside each image, and the class list `labels.txt`."""
    write_bytes(ground_truths[0].image_path.with_name("labels.txt"), "\n".join(CHARACTERS).encode())
    for ground_truth in ground_truths:
        marks = ground_truth.marks.scale_boxes(1 / ground_truth.width, 1 / ground_truth.height)
        boxes = np.column_stack([marks.classes, marks.centres, marks.widths, marks.heights])
        lines = ["{:.0f} {:.6f} {:.6f} {:.6f} {:.6f}".format(*box) for box in boxes]
        write_bytes(ground_truth.image_path.with_suffix(".txt"), "\n".join(lines).encode())


def write_voc(ground_truths: Sequence[GroundTruth]) -> None:
    def add_children(parent: ElementTree.Element, **texts: object) -> ElementTree.Element:
        for tag, text in texts.items():
            ElementTree.SubElement(parent, tag).text = str(text)
        return parent

    for ground_truth in ground_truths:
        root = add_children(ElementTree.Element("annotation"), filename=ground_truth.image_path.name)
        add_children(
            ElementTree.SubElement(root, "size"), width=ground_truth.width, height=ground_truth.height, depth=3
        )
        for label, (x, y, w, h) in ground_truth.boxes:
            entry = add_children(ElementTree.SubElement(root, "object"), name=label)
            add_children(
                ElementTree.SubElement(entry, "bndbox"),
                xmin=round(x),
                ymin=round(y),
                xmax=round(x + w),
                ymax=round(y + h),
            )
        write_bytes(ground_truth.image_path.with_suffix(".xml"), ElementTree.tostring(root))


def write_coco(ground_truths: Sequence[GroundTruth]) -> None:
    boxes = [
        (image, label, box) for image, ground_truth in enumerate(ground_truths, 1) for label, box in ground_truth.boxes
    ]
    document = {
        "images": [
            {"id": i, "width": t.width, "height": t.height, "file_name": t.image_path.name}
            for i, t in enumerate(ground_truths, 1)
        ],
        "annotations": [
            {"id": i, "iscrowd": 0, "image_id": image, "category_id": CHARACTERS.index(label) + 1, "bbox": box}
            for i, (image, label, box) in enumerate(boxes)
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(CHARACTERS, 1)],
    }
    write_bytes(ground_truths[0].image_path.with_name("labels.json"), json.dumps(document).encode())


def write_known_drafts(ground_truths: Sequence[GroundTruth]) -> None:
    """Write the images' drafts to `drafts.csv` in their directory."""
    rows = [
        [ground_truth.image_path.name, f"{ground_truth.draft_m:.4f}", ground_truth.condition]
        for ground_truth in ground_truths
    ]
    _write_csv(ground_truths[0].image_path.with_name(FILE_NAME), [["file", "draft_m", "condition"], *rows])


BOX_WRITERS = (write_makesense_csv, write_yolo, write_voc, write_coco)


def _write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    write_bytes(path, text.getvalue().encode())
