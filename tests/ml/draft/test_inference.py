"""`quaysight read` and `api.read` with the shipped weights."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from quaysight.ml.common.io import images
from quaysight.ml.common.io.files import hash_file
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.evaluation.metrics import compute_metrics
from quaysight.ml.draft.evaluation.runner import evaluate_detectors, render_test_examples
from quaysight.ml.draft.inference import read_image
from quaysight.ml.draft.refusal_reasons import RefusalReason
from quaysight.ml.draft.rendering import files
from quaysight.ml.draft.rendering.scene import SceneCondition, render_scene
from quaysight.ml.draft.rendering.view import View
from quaysight.pipelines import api


@pytest.fixture
def photo(tmp_path, scene):
    return files.write_photo(scene, tmp_path / "in" / "photo.jpg")


def test_read_meets_metric_thresholds_on_rendered_scenes(detector):
    metrics = compute_metrics(evaluate_detectors([detector], render_test_examples(range(2000, 2032))).cases[0])
    assert metrics["gross_errors"] == 0 and metrics["refused_share"] < 0.1
    assert metrics["mae_m"] < 0.005 and metrics["map50"] > 0.97 and metrics["miou"] > 0.98


def test_read_truncates_tall_column_but_returns_every_mark(detector):
    scene = render_scene(np.random.default_rng(2), View(640, 1600, 20, 320, 1500), 6.33, SceneCondition.NORMAL)
    result = read_image(detector, MultispectralImage(scene.rgb))
    assert result.crops[0].strip.is_truncated and result.outcome.draft_m == pytest.approx(6.33, abs=0.01)
    marks = scene.marks[scene.visible_fractions > 0.9]
    nearest = np.linalg.norm(marks.centres[:, None] - result.marks.centres, axis=2).argmin(1)
    assert len(marks) > 25 and np.mean(result.marks.classes[nearest] == marks.classes) > 0.95


def test_read_continues_after_bad_files(photo, scene, tmp_path, quaysight):
    directory = photo.parent
    (directory / "empty.jpg").touch()
    (directory / "cut.jpg").write_bytes(photo.read_bytes()[:20_000])
    (directory / "notes.txt").write_text("not an image")
    (directory / "gone.jpg").symlink_to("nowhere")
    os.mkfifo(directory / "pipe.jpg")
    images.save_image(directory / "blank.png", np.full((480, 640, 3), 90, np.uint8))
    images.save_image(directory / "lone_840nm.png", scene.nir)
    result = quaysight("read", directory, "--out", tmp_path / "out.parquet", "--overlays", tmp_path / "overlays")
    assert (result.returncode, result.stderr) == (0, "")
    table = pd.read_parquet(tmp_path / "out.parquet")
    rows = {Path(row.source).name: row for row in table.itertuples()}
    valid_row = rows.pop("photo.jpg")
    assert (valid_row.status, valid_row.used_nir, valid_row.input_hash) == ("ok", False, hash_file(photo))
    assert abs(valid_row.draft_m - scene.draft_m) < valid_row.uncertainty_m < 0.03
    assert images.load_image(tmp_path / valid_row.overlay).shape[1] == 1600
    reasons = {
        "empty.jpg": "empty",
        "cut.jpg": "cut short",
        "notes.txt": "not a JPEG",
        "gone.jpg": "link",
        "pipe.jpg": "regular file",
    }
    reasons |= {"blank.png": "no column", "lone_840nm.png": "is missing"}
    assert rows.keys() == reasons.keys()
    for name, reason in reasons.items():
        assert rows[name].status == "refused" and reason in rows[name].reason and pd.isna(rows[name].draft_m)


@pytest.mark.parametrize("shape", [(32, 32), (33, 4000), (3000, 40), (600, 800)])
def test_read_refuses_extreme_shapes_and_patterns_with_a_reason(shape, tmp_path):
    rng, (y, x) = np.random.default_rng(0), np.indices(shape)
    patterns = [rng.integers(0, 256, shape), (y // 9 % 2) * 255, (y // 14 % 2) * (x // 11 % 2) * 255, x * 0]
    for index, pattern in enumerate(patterns):
        images.save_image(tmp_path / f"{index}.png", pattern.astype(np.uint8))
        images.save_image(tmp_path / f"{index}_nir.png", patterns[index - index % 2].T.astype(np.uint16))
    readings = api.read(tmp_path, method="paper") + api.read(tmp_path, overlays=tmp_path / "overlays")
    assert len(readings) == 8 and {reading.reason for reading in readings} <= {reason.value for reason in RefusalReason}


def write_resaved_copies(source, directory):
    """Write ten copies of the photo in other formats, sizes and orientations, and return `directory`."""
    image = Image.open(source)
    directory.mkdir()
    for suffix in ("png", "tif", "webp"):
        image.save(directory / f"format.{suffix}")
    for zoom in (0.5, 0.75, 2):
        image.resize([round(side * zoom) for side in image.size], Image.LANCZOS).save(
            directory / f"size {zoom}.jpg", quality=90
        )
    for tag, rotation in ((6, Image.ROTATE_90), (3, Image.ROTATE_180), (8, Image.ROTATE_270)):
        exif = Image.Exif()
        exif[274] = tag
        image.transpose(rotation).save(directory / f"tagged {tag}.jpg", exif=exif, quality=90)
    image.transpose(Image.ROTATE_90).save(directory / "on its side.jpg", quality=90)
    return directory


def test_read_is_invariant_to_format_size_and_orientation(photo, tmp_path):
    [original] = api.read(photo)
    assert [r.draft_m for r in api.read(write_resaved_copies(photo, tmp_path / "copies"))] == pytest.approx(
        [original.draft_m] * 10, abs=0.01
    )


def test_read_uses_nir_only_if_registered(tmp_path):
    scene = render_scene(
        np.random.default_rng(4), View(820, 616, 26, 400, 430, slope=0.03), 9.47, SceneCondition.REFLECTION
    )
    for name in ("good", "swapped", "broken"):
        files.write_ms400(scene, tmp_path, name, files.make_ms400_homography(25))
    files.write_stack(scene, tmp_path / "stack.tif")
    noise = np.random.default_rng(0).integers(0, 4096, (108, 128), np.uint16)
    images.save_image(tmp_path / "swapped_840nm.tif", cv2.resize(noise, files.MS400_BAND))
    (tmp_path / "broken_840nm.tif").write_bytes(b"II*\0")
    broken, good, stack, swapped = readings = api.read(tmp_path)
    assert [r.draft_m for r in readings] == pytest.approx([9.47] * 4, abs=0.015)
    assert good.used_nir and stack.used_nir and good.nir_note is None
    assert not swapped.used_nir and "does not align" in swapped.nir_note
    assert not broken.used_nir and "NIR file" in broken.nir_note


def test_paper_method_reads_horizontal_waterline(tmp_path):
    scene = render_scene(np.random.default_rng(1), View(960, 720, 36, 480, 560), 6.35, SceneCondition.NORMAL)
    [reading] = api.read(files.write_photo(scene, tmp_path / "a.jpg"), method="paper")
    assert reading.method == "paper" and reading.draft_m == pytest.approx(6.35, abs=0.03)


def test_read_escapes_special_file_names(photo, tmp_path, quaysight, csv_rows):
    names = ["=1+1.jpg", "\x1b[31m [red]船.JPG", "no suffix", os.fsdecode(b"caf\xe9.jpg")]
    for name in names:
        (tmp_path / name).write_bytes(photo.read_bytes())
    stdout = quaysight("read", *names, "--overlays", "overlays", cwd=tmp_path).stdout
    assert stdout.count(" ok ") == 4 and "\x1b" not in stdout and "[red]船.JPG" in stdout
    quaysight("read", *names, "--out", "out.csv", cwd=tmp_path)
    assert [row["source"] for row in csv_rows(tmp_path / "out.csv")] == [
        "./=1+1.jpg",
        names[1],
        "no suffix",
        "caf\\xe9.jpg",
    ]


def test_read_skips_its_previous_outputs(photo):
    for _ in range(2):
        readings = api.read(photo.parent, out=photo.parent / "out.csv", overlays=photo.parent / "overlays")
    assert [reading.source for reading in readings] == [str(photo)]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["missing.jpg"], "no file or directory missing.jpg"),
        (["in", "--out", "a.xlsx"], ".parquet or .csv"),
        (["in", "--model", "in"], "model.json is missing or damaged"),
        ([], "Missing"),
    ],
)
def test_read_exits_2_on_invalid_arguments(photo, tmp_path, quaysight, arguments, message):
    result = quaysight("read", *arguments, cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr


def test_read_imports_no_heavy_libraries_or_telemetry(photo, tmp_path):
    code = "import sys; from quaysight.pipelines import api; api.read(sys.argv[1]); print(*sys.modules)"
    (user_directory := tmp_path / "user").mkdir()
    result = subprocess.run(
        [sys.executable, "-c", code, photo],
        capture_output=True,
        text=True,
        check=True,
        env=os.environ | {"HOME": str(user_directory)},
    )
    assert {"torch", "dagster", "mlflow", "pandas", "openvino_telemetry"}.isdisjoint(result.stdout.split())
    assert not list(user_directory.iterdir())


@pytest.fixture(scope="module")
def real_readings(real_data, csv_rows):
    labels = [row for row in csv_rows(real_data / "draft-photos/readings.csv") if not row["frame"]]
    return list(zip(labels, api.read(real_data / "draft-photos" / label["file"] for label in labels), strict=True))


def test_read_is_accurate_on_real_hull_photos(real_readings):
    hull_readings = [(label, reading) for label, reading in real_readings if label["file"].startswith("hull")]
    errors = [abs((reading.draft_m or np.inf) - float(label["draft_m"])) for label, reading in hull_readings]
    tolerances = [max(0.03, float(label["uncertainty_m"])) for label, _ in hull_readings]
    assert np.less_equal(errors, tolerances).sum() >= 10
    assert np.median(errors) <= 0.015


def test_read_uncertainty_covers_real_phone_photo_errors(real_readings):
    phone_readings = [
        (label, reading)
        for label, reading in real_readings
        if label["file"].startswith("phone") and reading.status == "ok"
    ]
    errors = np.array([abs(reading.draft_m - float(label["draft_m"])) for label, reading in phone_readings])
    tolerances = [np.hypot(reading.uncertainty_m, float(label["uncertainty_m"])) for label, reading in phone_readings]
    assert (errors <= 0.04).sum() >= 22 and (errors <= tolerances).mean() >= 0.9


def test_read_has_no_gross_errors_on_real_photos(real_readings):
    for label, reading in real_readings:
        if reading.status == "ok":
            assert label["draft_m"], label["file"]
            assert reading.draft_m == pytest.approx(float(label["draft_m"]), abs=0.1), label["file"]
        else:
            assert reading.reason


@pytest.mark.parametrize("name", ["hull-01.jpg", "hull-12.jpg", "hull-17.jpg"])
def test_read_is_invariant_to_resaving_real_photos(real_data, name, tmp_path):
    [original] = api.read(source := real_data / "draft-photos" / name)
    assert [r.draft_m for r in api.read(write_resaved_copies(source, tmp_path / "copies"))] == pytest.approx(
        [original.draft_m] * 10, abs=0.01
    )
