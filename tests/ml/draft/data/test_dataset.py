import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.common.storage.splits import assign_splits
from quaysight.ml.draft.data import dataset
from quaysight.ml.draft.evaluation.promotion import PROMOTION_POLICY
from quaysight.ml.draft.schemas import TABLES


def build_dataset(*tables):
    return assign_splits(dataset.build_dataset(*tables), "visit", {})


def make_capture_row(visit, name, content=None):
    source = f"inbox/draft/{visit}/{name}"
    return {
        "visit": visit,
        "source": source,
        "input_hash": content or source,
        "width": 64,
        "height": 48,
        "nir_source": None,
        "aligned": None,
        "kind": "photo",
    }


def make_box_row(visit, image, file="labels.csv", size=(64, 48)):
    shape = {"image": image, "label": "8", "shape_type": "rectangle", "points": [[1, 1], [9, 9]], "mask_png": None}
    return shape | {
        "visit": visit,
        "source": f"inbox/draft/{visit}/{file}",
        "role": "mark",
        "image_width": size[0],
        "image_height": size[1],
    }


@given(st.sets(st.text("abc123", min_size=1, max_size=4), min_size=2, max_size=30))
def test_build_dataset_splits_by_visit(visits):
    image_keys = [(visit, name) for visit in visits for name in ("a.jpg", "b.jpg")]
    rows = build_dataset([make_capture_row(*p) for p in image_keys], [make_box_row(*p) for p in image_keys], [])
    train, validation = ({row["visit"] for row in rows if row["split"] == split} for split in ("train", "validation"))
    assert train and validation and train.isdisjoint(validation) and train | validation == visits


@pytest.mark.parametrize("stated_name", ["Bow.JPG", "..\\photos\\bow.jpg", "C:\\ships\\bow.png", "bow"])
def test_build_dataset_matches_label_to_image(stated_name):
    [row] = build_dataset(
        [make_capture_row("v", "bow.jpg"), make_capture_row("w", "bow.jpg")], [make_box_row("v", stated_name)], []
    )
    assert (row["source"], row["split"]) == ("inbox/draft/v/bow.jpg", "train")


def test_build_dataset_prefers_nearest_image_and_excludes_tie():
    captures = [make_capture_row("v", "port/1.jpg"), make_capture_row("v", "starboard/1.jpg")]
    assert build_dataset(captures, [make_box_row("v", "1.jpg", "starboard/labels.csv")], [])[0]["source"].endswith(
        "starboard/1.jpg"
    )
    assert "no unique image" in build_dataset(captures, [make_box_row("v", "1.jpg")], [])[0]["note"]


def test_build_dataset_stores_label_without_image():
    [row] = TABLES["draft_dataset"].from_rows(build_dataset([], [make_box_row("v", "absent.jpg")], [])).to_pylist()
    assert (row["source"], row["input_hash"], row["split"]) == ("absent.jpg", None, "excluded")


def test_build_dataset_counts_duplicate_export_once():
    [row] = build_dataset(
        [make_capture_row("v", "a.jpg")], [make_box_row("v", "a.jpg"), make_box_row("v", "a.jpg", "a.xml")], []
    )
    assert len(row["shapes"]) == 1


def test_build_dataset_excludes_copies_rotated_labels_and_demo():
    captures = [
        make_capture_row("a", "1.jpg", "same"),
        make_capture_row("b", "1.jpg", "same"),
        make_capture_row("c", "1.jpg"),
        make_capture_row("demo-visit-1", "1.jpg"),
    ]
    shapes = [
        make_box_row("a", "1.jpg"),
        make_box_row("b", "1.jpg"),
        make_box_row("c", "1.jpg", size=(48, 64)),
        make_box_row("demo-visit-1", "1.jpg"),
    ]
    original, copy, rotated, demo = build_dataset(captures, shapes, [])
    assert [row["split"] for row in (original, copy, rotated, demo)] == ["train"] + ["excluded"] * 3
    assert "copy of" in copy["note"] and "label it again" in rotated["note"] and "demo" in demo["note"]


@pytest.mark.parametrize(
    "change, reason",
    [
        ({}, None),
        ({"mae_m": 0.003}, None),
        ({"mae_m": 0.005}, "mae_m"),
        ({"gross_errors": 1}, "gross_errors"),
        ({"refused_share": 0.2}, "refused_share"),
        ({"known_drafts": 19}, "promotion needs 20"),
    ],
)
def test_promotion_requires_no_regression(change, reason):
    metrics = {
        "pictures": "validation",
        "condition": "all",
        "known_drafts": 20,
        "mae_m": 0.004,
        "gross_errors": 0,
        "refused_share": 0.1,
    }
    rows = [metrics | {"role": "champion", "model_version": "old"}, metrics | {"role": "candidate"} | change]
    actual = PROMOTION_POLICY.find_rejection_reason(rows)
    assert actual is None if reason is None else reason in actual
