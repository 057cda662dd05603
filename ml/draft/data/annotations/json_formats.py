"""Parsers of JSON annotations: LabelMe, COCO, VGG (MakeSense's polygons) and CreateML (Roboflow)."""

import base64
from collections.abc import Iterator
from typing import Any

import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.draft.data.annotations.shapes import Shape, check_mask_size, parse_image_size

_POLYGON_TYPES = ("rotation", "oriented_rectangle")
"""Rotated boxes of X-AnyLabeling and LabelMe, which are stored as their four corners."""


def parse_json(document: Any, default_image: str) -> tuple[str, list[Shape]]:
    """Return the format's name and the shapes of a decoded JSON `document`."""
    match document:
        case {"shapes": _}:
            return "labelme", list(_parse_labelme(document, default_image))
        case {"annotations": _, "images": _}:
            return "coco", list(_parse_coco(document))
        case [{"image": _, "annotations": _}, *_]:
            return "createml", list(_parse_createml(document))
        case dict() if document and all(isinstance(entry, dict) and "regions" in entry for entry in document.values()):
            return "vgg", list(_parse_vgg(document))
    raise BadInputError("it is not a LabelMe, COCO, VGG or CreateML export; export the labels in one of those formats")


def _parse_labelme(document: Any, default_image: str) -> Iterator[Shape]:
    image = str(document.get("imagePath") or default_image)
    size = parse_image_size(document.get("imageWidth"), document.get("imageHeight"))
    for entry in document["shapes"]:
        shape_type = str(entry.get("shape_type") or "polygon")
        shape_type = "polygon" if shape_type in _POLYGON_TYPES else shape_type
        mask_png = base64.b64decode(entry["mask"]) if entry.get("mask") else None
        yield Shape(image, str(entry["label"]), shape_type, np.array(entry["points"], np.float64), size, mask_png)


def _parse_coco(document: Any) -> Iterator[Shape]:
    image_by_id = {str(image["id"]): image for image in document["images"]}
    label_by_id = {str(category["id"]): str(category["name"]) for category in document.get("categories") or []}
    for entry in document["annotations"]:
        record, label = image_by_id[str(entry["image_id"])], label_by_id.get(str(entry.get("category_id")), "")
        image, size = str(record["file_name"]), parse_image_size(record.get("width"), record.get("height"))
        segmentation, box = entry.get("segmentation"), None
        if entry.get("bbox"):
            x, y, width, height = map(float, entry["bbox"])
            box = np.array([x, y, x + width, y + height])
        if isinstance(segmentation, dict):
            mask = _decode_rle(segmentation)
            yield Shape.from_mask(image, label, mask, (mask.shape[1], mask.shape[0]))
        elif segmentation and segmentation != [[]]:
            yield Shape(image, label, "polygon", _join_rings(segmentation), size, stated_box=box)
        elif box is None:
            raise BadInputError(f"annotation {entry.get('id')} has neither bbox nor segmentation; export it again")
        else:  # CVAT stores a rotated box unrotated, with its angle as an attribute
            attributes = entry.get("attributes")
            rotation_deg = float(attributes.get("rotation", 0)) if isinstance(attributes, dict) else 0
            yield Shape.from_box(image, label, box, size, rotation_deg)


def _decode_rle(rle: Any) -> ImageArray:
    """Return the (height, width) mask of a COCO run-length encoding, compressed or not."""
    from faster_coco_eval import mask as coco_mask

    (height, width), counts = map(int, rle["size"]), rle["counts"]
    is_compressed = isinstance(counts, str)
    check_mask_size(width, height, width * height if is_compressed else sum(map(abs, counts)))
    encoded = {"size": [height, width], "counts": counts}
    return np.asarray(coco_mask.decode(encoded if is_compressed else coco_mask.frPyObjects(encoded, height, width)))


def _join_rings(rings: list[Any]) -> FloatArray:
    """Return COCO's polygon parts as one (n, 2) polygon. The edges that link them are retraced, and add no area."""
    parts = rings if isinstance(rings[0], list) else [rings]
    first, *others = (np.array(ring, np.float64).reshape(-1, 2) for ring in parts)
    return np.concatenate([first, *(part for ring in others for part in (first[:1], ring, ring[:1], first[:1]))])


def _parse_createml(document: Any) -> Iterator[Shape]:
    for record in document:
        for entry in record["annotations"]:
            x, y, width, height = (float(entry["coordinates"][key]) for key in ("x", "y", "width", "height"))
            box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
            yield Shape.from_box(str(record["image"]), str(entry["label"]), box, None)


def _parse_vgg(document: Any) -> Iterator[Shape]:
    for record in document.values():
        image, regions = str(record["filename"]), record["regions"]
        for region in regions.values() if isinstance(regions, dict) else regions:
            geometry, attributes = region["shape_attributes"], region["region_attributes"]
            label = str(attributes.get("label", next(iter(attributes.values()), "")))
            if geometry["name"] == "rect":
                x, y, width, height = (float(geometry[key]) for key in ("x", "y", "width", "height"))
                yield Shape.from_box(image, label, [x, y, x + width, y + height], None)
            else:
                points = np.array([geometry["all_points_x"], geometry["all_points_y"]], np.float64).T
                yield Shape(image, label, "polygon" if geometry["name"] == "polygon" else "linestrip", points)
