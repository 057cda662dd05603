"""Parsers of XML annotations: Pascal VOC, and CVAT for images."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.draft.data.annotations.shapes import (
    ImageSize,
    Shape,
    check_mask_size,
    get_ellipse_vertices,
    parse_image_size,
    rotate_points,
)

_CVAT_POINT_TYPES = {"polygon": "polygon", "polyline": "linestrip", "points": "points"}


def parse_xml(root: Element, default_image: str) -> tuple[str, list[Shape]]:
    """Return the format's name and the shapes of the XML document under `root`."""
    if root.tag == "annotation":
        return "voc", list(_parse_voc(root, default_image))
    if root.tag != "annotations":
        raise BadInputError(f"it is not a VOC or CVAT export (its root is <{root.tag[:40]}>); export it as one")
    if root.find("track") is not None:
        raise BadInputError("it is a CVAT for video export, which names no images; export as CVAT for images")
    return "cvat", [
        _parse_cvat_shape(element, image.attrib["name"], parse_image_size(image.get("width"), image.get("height")))
        for image in root.iterfind("image")
        for element in image
        if element.tag != "tag"  # a label of the whole image
    ]


def _parse_voc(root: Element, default_image: str) -> Iterator[Shape]:
    image = (root.findtext("filename") or default_image).strip()
    size = parse_image_size(root.findtext("size/width"), root.findtext("size/height"))
    for entry in root.iter("object"):
        label = entry.findtext("name", "").strip()
        if (entry.findtext("deleted") or "").strip() == "1":
            continue
        if (polygon := entry.find("polygon")) is not None:  # Roboflow writes <x1>, <y1>...; LabelMe <pt><x>, <y>
            axes = [[node.text for node in polygon.iter() if re.fullmatch(rf"{axis}\d*", node.tag)] for axis in "xy"]
            yield Shape(image, label, "polygon", np.array(axes, np.float64).T, size)
        elif entry.find("robndbox") is not None:  # roLabelImg
            x, y, width, height, angle = _parse_children(entry, "robndbox", "cx cy w h angle")
            box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
            yield Shape.from_box(image, label, box, size, np.degrees(angle))
        else:
            rotation_deg = float(entry.findtext("attributes/attribute[name='rotation']/value") or 0)  # CVAT
            box = _parse_children(entry, "bndbox", "xmin ymin xmax ymax")
            yield Shape.from_box(image, label, box, size, rotation_deg)


def _parse_children(entry: Element, parent: str, tags: str) -> list[float]:
    """Return the numbers in the space-separated `tags` under the child `parent` of `entry`."""
    return [float(entry.findtext(f"{parent}/{tag}") or f"no <{tag}>") for tag in tags.split()]


def _parse_cvat_shape(element: Element, image: str, size: ImageSize | None) -> Shape:
    def parse_attributes(names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names.split()]

    label, rotation_deg = element.attrib["label"], float(element.get("rotation", 0))
    if element.tag == "box":
        return Shape.from_box(image, label, parse_attributes("xtl ytl xbr ybr"), size, rotation_deg)
    if element.tag == "ellipse":
        x, y, x_radius, y_radius = parse_attributes("cx cy rx ry")
        vertices = get_ellipse_vertices([x - x_radius, y - y_radius, x + x_radius, y + y_radius])
        return Shape(image, label, "polygon", rotate_points(vertices, rotation_deg), size)
    if element.tag == "mask":  # runs alternate between 0 and 1, row by row within the mask's box
        left, top, width, height = map(int, parse_attributes("left top width height"))
        runs = [int(run) for run in element.attrib["rle"].split(",")]
        check_mask_size(width, height, sum(map(abs, runs)))
        mask = np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs).reshape(height, width)
        return Shape.from_mask(image, label, mask, size, (left, top))
    if element.tag not in _CVAT_POINT_TYPES:
        raise BadInputError(f"CVAT shape <{element.tag[:40]}> is not supported; draw boxes, polygons or masks")
    points = np.array([point.split(",") for point in element.attrib["points"].split(";")], np.float64)
    return Shape(image, label, _CVAT_POINT_TYPES[element.tag], points, size)
