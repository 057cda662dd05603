"""Whole exports of annotation tools, ingested as a visit."""

import json

import numpy as np
import pytest
from faster_coco_eval.core import mask as coco_mask

from quaysight.ml.common.io import images
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.draft.capture.pairing import PAIR_RULE
from quaysight.ml.draft.data.annotations.ingestion import ingest_annotations, parse_shape_row
from quaysight.ml.draft.data.annotations.labels import rasterize_water
from quaysight.ml.draft.data.ingestion import ingest_captures
from quaysight.ml.draft.survey.inputs import find_survey_files

YOLO_BOX = "0.3 0.35 0.1 0.3"
VOC_BOX = "<name>8</name><bndbox><xmin>100</xmin><ymin>40</ymin><xmax>140</xmax><ymax>100</ymax></bndbox>"
WATER = np.arange(200)[:, None] + 0.5 > 100 + 0.1 * (np.arange(400) + 0.5)
WATER_POLYGON = [(0, 100), (400, 140), (400, 200), (0, 200)]
# A 600 x 200 box whose top edge, once rotated, is the waterline.
ANGLE = float(np.arctan(0.1))
X, Y, ROTATION_DEG = 200 - 100 * float(np.sin(ANGLE)), 120 + 100 * float(np.cos(ANGLE)), float(np.degrees(ANGLE))


def count_runs(pixels):
    return np.diff([0, *np.flatnonzero(np.diff(pixels.astype(int), prepend=0)), len(pixels)]).tolist()


def format_coco(label, **annotation):
    image = {"id": 1, "file_name": "a.jpg", "width": 400, "height": 200}
    annotations = [{"image_id": 1, "category_id": 7, **annotation}]
    return json.dumps({"images": [image], "categories": [{"id": 7, "name": label}], "annotations": annotations})


def format_cvat(shape):
    return f'<annotations><image name="a.jpg" width="400" height="200"><tag label="x"/>{shape}</image></annotations>'


def format_voc(entry, image="a.jpg"):
    return f"<annotation><filename>{image}</filename><object>{entry}</object></annotation>"


def ingest_files(root, files, image_names=("a.jpg",)):
    """Return the annotation rows of a visit, after asserting that every file has a row and none is a survey."""
    directory = root / "inbox/draft/v"
    for name in image_names:
        images.save_image(directory / name, np.zeros((200, 400, 3), np.uint8))
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    visit = InboxPartition(Home(root), "draft", "v")
    result, (captures, rejects) = ingest_annotations(visit), ingest_captures(visit, PAIR_RULE)
    sources = {row.get(key) for row in result.shapes + result.rejects + captures for key in ("source", "class_list")}
    assert sources - {None} == visit.files.keys() and not rejects and not find_survey_files(visit)
    return result


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "nc: 2\nnames: ['8', 'M']", "train/labels/a.txt": f"0 {YOLO_BOX}"},
        {"data.yaml": "names:\n  0: M\n  1: 8", "labels/train/a.txt": f"1 {YOLO_BOX}"},
        {"obj.names": "M\n8", "obj_train_data/a.txt": "1 .25 .2 .35 .2 .35 .5 .25 .5"},
        {"_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,400,200,8,100,40,140,100\n"},
        {"_annotations.csv": "b.jpg,,,,,\na.jpg,100,40,140,100,8"},
        {"annotations.xml": format_cvat('<box label="8" xtl="100" ytl="40" xbr="140" ybr="100"/>')},
        {"annotations.xml": format_cvat('<ellipse label="8" cx="120" cy="70" rx="30" ry="20" rotation="90"/>')},
        {"coco.json": format_coco("8", bbox=[100, 40, 40, 60], segmentation=[], attributes={"rotation": 0})},
        {
            "ml.json": '[{"image": "a.jpg", "annotations": [{"label": "8", "coordinates": '
            '{"x": 120, "y": 70, "width": 40, "height": 60}}]}]'
        },
    ],
)
def test_ingest_annotations_reads_mark_box(tmp_path, files):
    result = ingest_files(tmp_path, files)
    [row] = result.shapes
    assert (row["label"], row["role"], result.rejects) == ("8", "mark", []) and row["image"].endswith("a.jpg")
    assert [row[key] for key in ("x_min", "y_min", "x_max", "y_max")] == pytest.approx([100, 40, 140, 100], abs=0.1)


COMPRESSED_COUNTS = coco_mask.encode(np.asfortranarray(WATER, np.uint8))["counts"].decode()
CVAT_RUNS = str(count_runs(WATER[100:].ravel())).strip("[]")
VOC_VERTICES = "".join(f"<x{i}>{x}</x{i}><y{i}>{y}</y{i}>" for i, (x, y) in enumerate(WATER_POLYGON, 1))
VGG_REGION = {
    "shape_attributes": {"name": "polygon", "all_points_x": [0, 400, 400, 0], "all_points_y": [100, 140, 200, 200]},
    "region_attributes": {"label": "water"},
}
WATER_EXPORTS = {
    "rle.json": format_coco("water", segmentation={"size": [200, 400], "counts": count_runs(WATER.ravel("F"))}),
    "compressed.json": format_coco("water", segmentation={"size": [200, 400], "counts": COMPRESSED_COUNTS}),
    "polygon.json": format_coco("water", segmentation=[np.ravel(WATER_POLYGON).tolist()]),
    "rotated.json": format_coco("water", bbox=[X - 300, Y - 100, 600, 200], attributes={"rotation": ROTATION_DEG}),
    "vgg.json": json.dumps({"a.jpg": {"filename": "a.jpg", "regions": {"0": VGG_REGION}}}),
    "rotated.xml": format_cvat(
        f'<box label="water" xtl="{X - 300}" ytl="{Y - 100}" xbr="{X + 300}" ybr="{Y + 100}" '
        f'rotation="{ROTATION_DEG}"/>'
    ),
    "polygon.xml": format_cvat('<polygon label="Sea" points="0,100;400,140;400,200;0,200"/>'),
    "polyline.xml": format_cvat('<polyline label="waterline" points="390,139;200,120;10,101"/>'),
    "mask.xml": format_cvat(f'<mask label="water" rle="{CVAT_RUNS}" left="0" top="100" width="400" height="100"/>'),
    "voc.xml": format_voc(f"<name>water</name><polygon>{VOC_VERTICES}</polygon>"),
    "lines.csv": "water,10,101,390,139,a.jpg,400,200",
    "a.txt": "0 0 0.5 1 0.7 1 1 0 1",
}


@pytest.mark.parametrize("name", WATER_EXPORTS)
def test_ingest_annotations_preserves_sloping_waterline(tmp_path, name):
    result = ingest_files(tmp_path, {name: WATER_EXPORTS[name]} | ({"classes.txt": "water"} if name == "a.txt" else {}))
    mask = rasterize_water(list(map(parse_shape_row, result.shapes)), 400, 200) > 0
    assert not result.rejects and np.abs(mask.sum(0) - WATER.sum(0)).max() <= 1


@pytest.mark.parametrize("counts", [[5, 10**6], [-5, 80_005], "0o9", "PPPPPPPPPP1"])
def test_ingest_annotations_rejects_runs_that_do_not_fill_mask(tmp_path, counts):
    result = ingest_files(
        tmp_path, {"a.json": format_coco("water", segmentation={"size": [200, 400], "counts": counts})}
    )
    assert not result.shapes and "export" in result.rejects[0]["reason"]


def test_ingest_annotations_ignores_short_waterline(tmp_path):
    [row] = ingest_files(tmp_path, {"a.xml": format_cvat('<polyline label="water" points="0,100;50,105"/>')}).shapes
    assert row["role"] is None


@pytest.mark.parametrize("directory", ["makesense/", ""])
def test_class_list_applies_only_to_its_export(tmp_path, directory):
    files = {
        f"{directory}labels.txt": "0\n1\n2\n3",
        f"{directory}b.txt": f"3 {YOLO_BOX}",
        "roboflow/data.yaml": "names: ['2', '4', '6', '8']",
        "roboflow/train/labels/a.txt": f"3 {YOLO_BOX}",
        "unlisted/c.txt": f"3 {YOLO_BOX}",
    }
    result = ingest_files(tmp_path, files, [f"{directory}b.jpg", "roboflow/train/images/a.jpg", "unlisted/c.jpg"])
    assert {row["image"][-5:]: row["label"] for row in result.shapes} == {"a.jpg": "8", "b.jpg": "3"}
    [reject] = result.rejects
    assert reject["source"].endswith("c.txt") and "no class list" in reject["reason"]


def test_yolo_file_matches_image_of_its_split(tmp_path):
    files = {"data.yaml": "names: [M]", "labels/val/a.txt": f"0 {YOLO_BOX}"}
    [row] = ingest_files(tmp_path, files, ["images/train/a.jpg", "images/val/a.jpg"]).shapes
    assert row["image"].endswith("images/val/a.jpg")


def test_renamed_annotation_file_labels_image_of_its_stem(tmp_path):
    labelme = {"imagePath": "1.jpg", "shapes": [{"label": "8", "points": [[1, 1], [9, 1], [9, 9]]}]}
    files = {
        "2.json": json.dumps(labelme),
        "3.xml": format_voc(VOC_BOX, "1.jpg"),
        "x.xml": format_voc(VOC_BOX, "1.jpg"),
    }
    result = ingest_files(tmp_path, files, ["1.jpg", "2.jpg", "3.jpg"])
    assert [row["image"][-5:] for row in result.shapes] == ["2.jpg", "3.jpg", "1.jpg"]
