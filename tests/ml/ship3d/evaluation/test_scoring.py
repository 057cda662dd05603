import json
import math
import tarfile
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.ship3d.evaluation.iou import compute_bev_and_3d_iou
from quaysight.ml.ship3d.io.kitti import KittiObjects
from quaysight.pipelines import ships


def format_line(x=0.0, name="Ship", alpha=0.3, rotation=0.7, extra_fields=""):
    return f"{name} 0 0 {alpha} {100 + x} 100 {160 + x} 150 12 30 180 {4 * x} 20 900 {rotation} {extra_fields}\n"


def write_frames(tmp_path, labels, predictions):
    for name, frames in (("labels", labels), ("predictions", predictions)):
        (tmp_path / name).mkdir()
        for index, text in enumerate(frames):
            (tmp_path / name / f"{index:06}.txt").write_text(text)
    return tmp_path / "labels", tmp_path / "predictions"


def compute_scores(tmp_path, labels, predictions):
    return {
        row.metric: row.value
        for row in ships.score(*write_frames(tmp_path, labels, predictions))
        if (row.difficulty, row.recall_points) == ("hard", 40)
    }


def build_box(x, z, rotation, length=4.0, y=0.0):
    zero, sizes_m, locations_m = np.zeros(1), np.array([[2, 2, length]]), np.array([[x, y, z]])
    return KittiObjects(*[zero] * 5, np.zeros((1, 4)), sizes_m, locations_m, np.array([rotation]), zero)


@given(st.floats(-3000, 3000), st.floats(-math.pi, math.pi), st.floats(0, 4))
def test_overlap_is_exact_for_a_box_shifted_along_its_length(z, rotation, shift):
    moved = build_box(shift * math.cos(rotation), z - shift * math.sin(rotation), rotation + math.pi, y=1)
    bev_iou, iou_3d = compute_bev_and_3d_iou(build_box(0, z, rotation), moved)
    assert (bev_iou[0], iou_3d[0]) == pytest.approx(((4 - shift) / (4 + shift), (4 - shift) / (12 + shift)), abs=1e-5)


@pytest.mark.parametrize("count", [1, 7, 40, 41, 130])
def test_score_is_100_for_identical_boxes(tmp_path, count):
    frames = [format_line(rotation=0.1 * index, extra_fields="4.5 61.0") for index in range(count)]
    assert [row.value for row in ships.score(*write_frames(tmp_path, frames, frames))] == pytest.approx([100] * 24)


def test_score_counts_a_missing_file_as_false_negatives_and_a_reversed_ship_as_zero_aos(tmp_path):
    scores = compute_scores(
        tmp_path, [format_line(), format_line()], [format_line(alpha=0.3 + math.pi, extra_fields="0.9")]
    )
    assert scores == pytest.approx({"2d": 50, "bev": 50, "3d": 50, "aos": 0})


def test_score_counts_a_false_positive_unless_it_lies_in_a_dontcare_region(tmp_path):
    region = "DontCare -1 -1 -10 380 90 480 160 -1 -1 -1 -1000 -1000 -1000 -10\n"
    scores = compute_scores(
        tmp_path,
        [format_line() + region],
        [format_line(extra_fields="1 2 0.5") + format_line(300, extra_fields="1 2 0.9")],
    )
    assert scores == pytest.approx({"2d": 100, "bev": 50, "3d": 50, "aos": 100})


def test_score_names_a_bad_line(tmp_path):
    with pytest.raises(QuaysightError, match=r"000000.txt: line 2: alpha: 'x'"):
        ships.score(*write_frames(tmp_path, [format_line()], [format_line() + format_line(alpha="x")]))


def test_score_reads_decimal_commas(tmp_path):
    prediction = format_line(alpha="1.300", extra_fields="0.9").replace(".", ",")
    assert set(compute_scores(tmp_path, [format_line(alpha=1.3)], [prediction]).values()) == {100}


def test_score_takes_little_memory_for_a_crowded_frame(tmp_path):
    frame = "".join(format_line(100 * index, extra_fields=index / 2000) for index in range(2000))
    tracemalloc.start()
    scores, (_, peak_bytes) = compute_scores(tmp_path, [frame], [frame]), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert scores == pytest.approx(dict.fromkeys(scores, 100)) and peak_bytes < 150e6


def test_score_command_writes_its_table(tmp_path, quaysight):
    directories = write_frames(tmp_path, [format_line()], [format_line(name="SHIP", extra_fields="0.4")])
    assert (
        quaysight("score", *directories, "--class", "ship", "--iou", 0.25, "--out", tmp_path / "a.csv").returncode == 0
    )
    table = pd.read_csv(tmp_path / "a.csv")
    assert list(table.columns) == ["metric", "difficulty", "recall_points", "iou", "value"]
    assert set(table.iou) == {0.25} and set(table.value) == {100}
    result = quaysight("score", *directories, "--class", "Car")
    assert result.returncode == 2 and "the labels have: ship" in result.stderr


def test_score_agrees_with_the_devkit(real_data, tmp_path):
    for name in ("val_labels", "rts3d_predictions"):
        with tarfile.open(real_data / f"kitti/{name}.tar.gz") as archive:
            archive.extractall(tmp_path, filter="data")
    expected = json.loads((real_data / "kitti/expected.json").read_text())
    for iou in (0.5, 0.7):
        for row in ships.score(tmp_path / "label_2", tmp_path / "pred", iou=iou):
            by_difficulty = expected["devkit"][f"iou_{iou}"][row.metric][f"r{row.recall_points}"]
            assert row.value == pytest.approx(by_difficulty[expected["order"].index(row.difficulty)], abs=0.001), row
