import base64
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io import images
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.draft.data.annotations.drafts import KnownDraft, read_known_drafts
from quaysight.ml.draft.data.annotations.formats import read_annotations
from quaysight.ml.draft.data.annotations.ingestion import ingest_annotations, parse_shape_row
from quaysight.ml.draft.data.annotations.labels import build_marks, rasterize_water
from quaysight.ml.draft.data.annotations.shapes import Shape
from quaysight.ml.draft.rendering import files, label_files

HEADER = "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
BOXES = "8,10,20,30,40,proa ñ.jpg,640,480\n12M,5.5,60,45,40,proa ñ.jpg,640,480\n"


@pytest.fixture
def visit(tmp_path):
    (tmp_path / "inbox/draft/v").mkdir(parents=True)
    return InboxPartition(Home(tmp_path), "draft", "v")


@pytest.mark.parametrize("write_boxes", label_files.BOX_WRITERS)
def test_ingest_annotations_reads_rendered_labels(visit, scene, write_boxes):
    ground_truth = label_files.GroundTruth.from_scene(
        scene, files.write_photo(scene, visit.home.get_inbox("draft") / "v/a.jpg")
    )
    for write in (write_boxes, label_files.write_labelme, label_files.write_known_drafts):
        write([ground_truth])
    ingested = ingest_annotations(visit)
    shapes = [parse_shape_row(row) for row in ingested.shapes]
    marks = build_marks(shapes, 1280, 960)
    assert not ingested.rejects
    assert marks.characters == ground_truth.marks.characters
    assert np.abs(marks.boxes - ground_truth.marks.boxes).max() <= 1
    assert ((rasterize_water(shapes, 1280, 960) > 0) == (scene.water > 127)).mean() > 0.995
    assert ingested.known_drafts[0]["draft_m"] == pytest.approx(scene.draft_m, abs=1e-4)


@pytest.mark.parametrize(
    "data",
    [
        (HEADER + BOXES).encode(),
        BOXES.encode(),
        BOXES.encode("cp1252"),
        ("Boxes, bow\n\n" + BOXES).encode(),
        ("Boxes, bow\n,,,\n" + HEADER.upper() + BOXES + ",,,,,,,\n").encode(),
        (HEADER + BOXES).replace(",", ";").replace("5.5", "5,5").replace("\n", "\r\n").encode("utf-8-sig"),
        ("sep=;\n" + (HEADER + BOXES).replace(",", ";")).encode(),
        (HEADER + BOXES).replace(",", "\t").encode("utf-16"),
        (HEADER + BOXES).replace(",", ", ").replace("\n", "\r").encode(),
    ],
)
def test_read_annotations_accepts_csv_dialects(tmp_path, data):
    (tmp_path / "a.csv").write_bytes(data)
    shapes = read_annotations(tmp_path / "a.csv").shapes
    assert [(s.image, s.label, s.box.tolist(), s.image_size) for s in shapes] == [
        ("proa ñ.jpg", "8", [10, 20, 40, 60], (640, 480)),
        ("proa ñ.jpg", "12M", [5.5, 60, 50.5, 100], (640, 480)),
    ]


@pytest.mark.parametrize(
    "name, text, reason",
    [
        ("a.csv", HEADER + "8,ten,20,30,40,a.jpg,640,480", "line 2: bbox_x: 'ten' is not a number"),
        ("a.csv", HEADER + '8,"1,076",20,30,40,a.jpg,1920,1080', "may be 1.076 or 1076"),
        ("a.csv", HEADER + "8,1.076,20,30,40,a.jpg,1920,1080", "may be thousands or a fraction"),
        ("a.csv", "water,10,10,50,14,a.jpg,64,48", "may be boxes or lines"),
        ("a.csv", "a.jpg,0.1,0.2,0.3,0.4,8", "fractions of the image"),
        ("a.csv", "image,x,y,w,h,label\na.jpg,10,20,30,40,8", "not a MakeSense"),
        ("a.csv", "a.jpg,30,20,10,10,8", "give corners"),
        ("a.csv", "a.jpg,10,,30,40,8\na.jpg,10,20,30,40,8", "line 1 has no ymin"),
        ("a.xml", "<annotations><track/></annotations>", "CVAT for video"),
        ("a.txt", "0 0.5 0.5 0.1 0.1 0.9", "not a YOLO box or polygon"),
        ("README.roboflow.txt", "Exported via roboflow.com", "holds no labels"),
        ("data.yaml", "names: [M]", "no YOLO file"),
        ("drafts.csv", "file,draft\na.jpg,9.37", "no unit"),
        ("drafts.csv", "file,Draft (cubits)\na.jpg,9.37", "'cubits' is unknown"),
        ("drafts.csv", "file,draft_m\na.jpg,9\na.jpg,8", "different draft"),
        ("drafts.csv", "file,draft_m,condition\na.jpg,9,37", "more cells than the header"),
        ("a.csv", "name,price\nrope,4", "not a MakeSense, TensorFlow or RetinaNet CSV"),
        ("a.json", '{"shapes": [', "damaged or cut short"),
        ("a.json", "[1, 2]", "not a LabelMe, COCO"),
        ("a.json", "[" * 100_000, "invalid value"),
        ("a.json", '{"shapes": []}', "holds no labels"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "invalid value"),
        ("a.txt", "0 0.5 0.5 0.1 0.1", "add labels.txt"),
        ("b.txt", "0 0.5 0.5 0.1 0.1", "no image of the same name"),
        ("notes.txt", "call the agent", "not a YOLO box"),
        ("labels.txt", "0\n1", "no YOLO file"),
        ("drafts.csv", "file,draft_m\na.jpg,937", "check its unit"),
        ("drafts.csv", "file,draft_m\na.jpg,9,37", "more cells than the header"),
    ],
)
def test_ingest_annotations_rejects_only_the_bad_file(visit, name, text, reason):
    directory = visit.home.get_inbox("draft") / "v"
    images.save_image(directory / "a.jpg", np.zeros((48, 64, 3), np.uint8))
    (directory / name).write_text(text)
    (directory / "good.csv").write_text(BOXES)
    ingested = ingest_annotations(visit)
    [reject] = ingested.rejects
    assert reject["source"].endswith(name) and reason in reject["reason"]
    assert len(ingested.shapes) == 2


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["shapes", "label", "points", "images", "annotations", "id", "imageWidth"]), inner
        )
    ),
)


@given(
    st.sampled_from([".json", ".csv", ".xml", ".txt"]),
    st.text('0123456789.,;"\n <>/M-', max_size=80) | JSON.map(json.dumps),
)
def test_read_annotations_loads_or_rejects_any_text(suffix, text):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, f"a{suffix}")).write_text(text)
        try:
            assert all(np.isfinite(shape.box).all() for shape in read_annotations(path, image_size=(64, 48)).shapes)
        except BadInputError as error:
            assert str(error)


def test_build_marks_splits_words_and_rescales():
    marks = build_marks(
        [
            Shape.from_box("a", "12 m", [0, 10, 30, 20], (100, 50)),
            Shape.from_box("a", "0.8", [20, 30, 30, 40], (100, 50)),
        ],
        200,
        100,
    )
    assert marks.characters == ["1", "2", "M", "8"]
    assert marks.boxes[1].tolist() == [20, 20, 40, 40]


def test_build_marks_rejects_other_aspect_ratio():
    with pytest.raises(BadInputError, match="label it again"):
        build_marks([Shape.from_box("a", "8", [0, 10, 30, 20], (100, 50))], 50, 100)


def test_rasterize_water_places_labelme_mask(tmp_path):
    patch = base64.b64encode(images.encode_image(np.triu(np.ones((10, 10), np.uint8)), ".png")).decode()
    shape = {"label": "Water", "shape_type": "mask", "points": [[20, 30], [29, 39]], "mask": patch}
    (tmp_path / "a.json").write_text(json.dumps({"shapes": [shape]}))
    water = rasterize_water(read_annotations(tmp_path / "a.json").shapes, 64, 48)
    assert np.array_equal(water[30:40, 20:30] > 0, np.triu(np.ones((10, 10), bool))) and np.count_nonzero(water) == 55


def test_read_known_drafts_accepts_typed_table(tmp_path):
    (tmp_path / "drafts.csv").write_text(
        "MV Example\n\nFile;Draft (m);Condition\na.jpg;9,37;Rusted\nb.jpg;;\nc.jpg;10 m\n"
    )
    assert read_known_drafts(tmp_path / "drafts.csv") == [
        KnownDraft("a.jpg", 9.37, "rusted"),
        KnownDraft("c.jpg", 10, None),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "file,draft_ft\na.jpg,30.5",
        "Photo;Draught (cm)\na.jpg;929,64",
        "file,draft\n,ft\na.jpg,30.5",
        "file,draft,unit\na.jpg,30.5,feet",
        "file,draft\na.jpg,30' 6\"",
        "file,draft_m\na.jpg,30 ft 6 in",
        "file,draft_ft,inches\na.jpg,30,6",
        "file,draft_m,cm\na.jpg,9,29.64",
        "file;draft_mm\na.jpg;9.296,4",
    ],
)
def test_read_known_drafts_converts_units(tmp_path, text):
    (path := tmp_path / "drafts.csv").write_text(text)
    assert [known.draft_m for known in read_known_drafts(path)] == pytest.approx([9.2964])


@pytest.mark.parametrize("row", ["8;1.010;20;14;20;a.jpg;1.920;1.080", "8;1,010;20;14;20;a.jpg;1,920;1,080"])
def test_read_annotations_infers_thousands_separator_from_image_size(tmp_path, row):
    (path := tmp_path / "marks.csv").write_text(f"{HEADER.replace(',', ';')}{row}")
    [shape] = read_annotations(path).shapes
    assert shape.box.tolist() == [1010, 20, 1024, 40] and shape.image_size == (1920, 1080)


def test_read_annotations_matches_real_exports(real_data, csv_rows):
    for row in csv_rows(real_data / "annotations/expected.csv"):
        size = (int(row["image_width"]), int(row["image_height"])) if row["image_width"] else None
        image_arguments = (row["first_image"], size) if row["format"] == "yolo" else ()
        annotations = read_annotations(real_data / "annotations" / row["file"], *image_arguments)
        first = annotations.shapes[0]
        assert (annotations.format, len(annotations.shapes)) == (row["format"], int(row["shapes"]))
        assert (first.label, first.shape_type, first.image, first.image_size) == (
            row["first_label"],
            row["first_shape_type"],
            row["first_image"],
            size,
        )
        assert first.box == pytest.approx(
            [float(row[side]) for side in ("x_min", "y_min", "x_max", "y_max")], abs=0.011
        )


def test_readers_accept_unit_row_and_number_spellings(tmp_path):
    (path := tmp_path / "drafts.csv").write_text("file;draft_m\n-;[m]\na.jpg;\uff19\uff0e\uff13\uff17\n", "utf-8")
    assert [(known.image, known.draft_m) for known in read_known_drafts(path)] == [("a.jpg", 9.37)]
    (path := tmp_path / "marks.csv").write_text("8;1\u00a0010;20;14;20;a.jpg;1 920;1 080\n", "utf-8")
    [shape] = read_annotations(path).shapes
    assert shape.points.ravel().tolist() == [1010, 20, 1024, 40] and shape.image_size == (1920, 1080)
