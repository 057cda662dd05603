"""Reads one annotation file of any supported format, and parses YOLO text."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
from defusedxml import ElementTree

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.text import TextRow, parse_delimited_rows, read_text
from quaysight.ml.draft.class_lists import is_class_list
from quaysight.ml.draft.data.annotations.csv_formats import parse_csv
from quaysight.ml.draft.data.annotations.json_formats import parse_json
from quaysight.ml.draft.data.annotations.shapes import ImageSize, Shape
from quaysight.ml.draft.data.annotations.xml_formats import parse_xml

_SUFFIXES = frozenset({".json", ".csv", ".tsv", ".xml", ".txt"})
_YOLO_BOX_RANGE = (0, 1.001)
_YOLO_VERTEX_RANGE = (-0.5, 1.5)
"""The corners of a rotated box may lie outside the image."""


@dataclass(frozen=True)
class Annotations:
    format: str
    shapes: list[Shape]


def is_annotation_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES or is_class_list(path)


def read_annotations(
    path: Path, image: str | None = None, image_size: ImageSize | None = None, classes: Mapping[int, str] | None = None
) -> Annotations:
    """Return the file's shapes in pixels. `image`, `image_size` and `classes` are for YOLO, which stores none."""
    text, suffix = read_text(path), path.suffix.lower()
    try:
        if suffix == ".json":
            return Annotations(*parse_json(json.loads(text), path.stem))
        if suffix == ".xml":
            return Annotations(*parse_xml(ElementTree.fromstring(text.strip()), path.stem))
    except (json.JSONDecodeError, ParseError) as error:
        raise BadInputError(f"it is damaged or cut short ({error}); export it again") from error
    except KeyError as error:
        raise BadInputError(f"required key or id {error!s:.80} is missing; export it again") from error
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError, RuntimeError) as error:
        raise BadInputError(f"it holds an invalid value ({error!s:.100}); export it again") from error
    if suffix == ".txt":
        return Annotations("yolo", list(_parse_yolo(text, image or path.stem, image_size, classes)))
    return Annotations(*parse_csv(parse_delimited_rows(text)))


def _parse_yolo(text: str, image: str, size: ImageSize | None, classes: Mapping[int, str] | None) -> Iterator[Shape]:
    """Yield a box for each `class x y width height` line, and a polygon for each `class x1 y1 x2 y2 ...` line."""
    for line_number, line in enumerate(text.splitlines(), 1):
        row = TextRow(line_number, line.split())
        if not row.cells or row.cells[0].startswith("#"):
            continue
        if len(row.cells) < 5 or len(row.cells) % 2 == 0 or not row.cells[0][0].isdigit():
            raise BadInputError(
                f"line {line_number} is not a YOLO box or polygon: expected a class index, then x, y, width and "
                "height, or three or more x, y pairs"
            )
        index, *values = (row.get_number(i, f"value {i + 1}", bounds=(-1, 2)) for i in range(len(row.cells)))
        low, high = _YOLO_BOX_RANGE if len(values) == 4 else _YOLO_VERTEX_RANGE
        if not low <= min(values) <= max(values) <= high:
            raise BadInputError(f"line {line_number}: YOLO coordinates must be fractions of the image, from 0 to 1")
        if not index.is_integer() or (classes is not None and int(index) not in classes):
            raise BadInputError(f"line {line_number}: class {index:g} is not in the class list; add every label to it")
        if size is None:
            raise BadInputError("a YOLO file holds no image size, and no image of the same name was found; add it")
        label, points = str(int(index)) if classes is None else classes[int(index)], np.reshape(values, (-1, 2)) * size
        if len(points) == 2:
            yield Shape(image, label, "rectangle", points[0] + points[1] * [[-0.5], [0.5]], size)
        else:
            yield Shape(image, label, "polygon", points, size)
