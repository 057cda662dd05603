"""Parsers of CSV annotations: MakeSense's boxes, lines and points, and Roboflow's TensorFlow and RetinaNet CSV."""

import re
from dataclasses import replace
from pathlib import PureWindowsPath

import numpy as np

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io import images
from quaysight.ml.common.io.text import MAX_TITLE_ROWS, TextRow, TextTable, find_table
from quaysight.ml.draft.data.annotations.labels import is_water_label, parse_mark_label
from quaysight.ml.draft.data.annotations.shapes import ImageSize, Shape, parse_image_size

_SIZE_KEYS = ("image_width", "image_height")
_BOX_KEYS = ("bbox_x", "bbox_y", "bbox_width", "bbox_height")
_CORNER_KEYS = ("xmin", "ymin", "xmax", "ymax")
_LINE_KEYS = ("start_x", "start_y", "end_x", "end_y")
_POINT_KEYS = ("point_x", "point_y")
_SPELLINGS = {key: key.replace("_", "") for key in (*_BOX_KEYS, *_LINE_KEYS, *_POINT_KEYS)} | {
    "image": "imagename filename file image imagepath",
    "label": "labelname label class classname",
    "xmin": "xmin x1",
    "ymin": "ymin y1",
    "xmax": "xmax x2",
    "ymax": "ymax y2",
    "image_width": "imagewidth width",
    "image_height": "imageheight height",
}
_FORMAT_BY_KEYS = {
    _BOX_KEYS: "makesense_csv",
    _CORNER_KEYS: "tensorflow_csv",
    _LINE_KEYS: "makesense_csv",
    _POINT_KEYS: "makesense_csv",
}
# Layouts without a header, by the index of the cell that holds the image's name.
_HEADERLESS = {
    5: ("makesense_csv", _BOX_KEYS, ("label", *_BOX_KEYS, "image", *_SIZE_KEYS)),
    3: ("makesense_csv", _POINT_KEYS, ("label", *_POINT_KEYS, "image", *_SIZE_KEYS)),
    0: ("retinanet_csv", _CORNER_KEYS, ("image", *_CORNER_KEYS, "label")),
}
_EDGE_TOLERANCE_PX = 2
"""MakeSense clips shapes to the image, then rounds their position and size separately."""


def parse_csv(rows: list[TextRow]) -> tuple[str, list[Shape]]:
    """Return the format's name and the shapes of a delimited table."""
    for keys, format_name in _FORMAT_BY_KEYS.items():
        if table := find_table(rows, _SPELLINGS, ("image", "label", *keys)):
            return format_name, _parse_rows(table, keys)
    # The first full row must be data. An unknown header may order the same columns differently.
    start = next(
        (index for index, row in enumerate(rows[:MAX_TITLE_ROWS]) if all(row.cells[:6]) and row.cells[5:]), None
    )
    for image_index, (format_name, keys, columns) in _HEADERLESS.items():
        if start is None or any(rows[start].cells[len(columns) :]):
            continue
        if _has_image_name(rows[start], image_index):
            # An incomplete row above it is a title, unless it names an image too.
            above = [row for row in rows[:start] if _has_image_name(row, image_index)]
            table = TextTable({key: index for index, key in enumerate(columns)}, {}, above + rows[start:])
            shapes = _parse_rows(table, keys)
            return format_name, _resolve_boxes_or_lines(shapes) if keys == _BOX_KEYS else shapes
    raise BadInputError(
        "it is not a MakeSense, TensorFlow or RetinaNet CSV; give it the columns filename, class, xmin, ymin, xmax "
        "and ymax, or name it drafts.csv if it holds known drafts"
    )


def _has_image_name(row: TextRow, index: int) -> bool:
    return index < len(row.cells) and PureWindowsPath(row.cells[index]).suffix.lower() in images.SUFFIXES


def _parse_rows(table: TextTable, keys: tuple[str, ...]) -> list[Shape]:
    """Return a shape for each row, from the coordinate columns `keys`. A row with only an image name has none."""
    shapes = []
    for row in (row for row in table.rows if any(table.get_text(row, key) for key in ("label", *keys))):
        size = None
        if all(sides := [table.get_text(row, key) for key in _SIZE_KEYS]):
            if grouped := re.search(r"\b[1-9]([.,])\d{3}\b", " ".join(sides)):  # an image is not 1.920 pixels wide
                row = replace(row, decimal_mark="," if grouped[1] == "." else ".")
            size = parse_image_size(*(table.get_quantity(row, key, "px") for key in _SIZE_KEYS))
        points = np.reshape([_parse_coordinate(table, row, key, size) for key in keys], (-1, 2))
        if keys == _CORNER_KEYS and (points[1] < points[0]).any():
            raise BadInputError(f"line {row.line}: xmax or ymax is below xmin or ymin; give corners, not sizes")
        image, label = (row.get_text(table.columns[key], key) for key in ("image", "label"))
        shape_type = {_LINE_KEYS: "line", _POINT_KEYS: "point"}.get(keys, "rectangle")
        shapes.append(Shape(image, label, shape_type, points.cumsum(0) if keys == _BOX_KEYS else points, size))
    if shapes and all(shape.points.max() <= 1 for shape in shapes):
        raise BadInputError("its coordinates are fractions of the image; export them in pixels")
    return shapes


def _parse_coordinate(table: TextTable, row: TextRow, key: str, size: ImageSize | None) -> float:
    limit, text = max(size or (images.MAX_SIDE,)), table.get_text(row, key)
    if row.decimal_mark is None and re.fullmatch(r"[1-9]\d?\.\d{3}", text) and int(text.replace(".", "")) <= limit:
        raise BadInputError(f"line {row.line}: {key}: {text} may be thousands or a fraction; remove the separator")
    return table.get_quantity(row, key, "px", (-limit, limit))


def _resolve_boxes_or_lines(boxes: list[Shape]) -> list[Shape]:
    """Return `boxes`, or the lines that their rows describe: MakeSense writes both in one layout, with no header."""

    def is_inside_image(shape: Shape) -> bool:
        return shape.image_size is None or bool((shape.points <= np.add(shape.image_size, _EDGE_TOLERANCE_PX)).all())

    lines = [replace(box, shape_type="line", points=np.diff(box.points, axis=0, prepend=0)) for box in boxes]
    if not all(map(is_inside_image, lines)) or any(parse_mark_label(b.label) and is_inside_image(b) for b in boxes):
        return boxes
    if not all(map(is_inside_image, boxes)) or any(
        "line" in box.label.casefold() for box in boxes if is_water_label(box.label)
    ):
        return lines
    if any(is_water_label(box.label) for box in boxes):
        raise BadInputError(
            f"its rows may be boxes or lines; add the header label_name,{','.join(_BOX_KEYS)},image_name,image_width,"
            f"image_height for boxes, or with {','.join(_LINE_KEYS)} for lines"
        )
    return boxes
