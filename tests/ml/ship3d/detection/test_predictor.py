"""`quaysight detect` with the shipped model."""

import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pyproj
import pytest

from quaysight.ml.common.boxes import compute_pairwise_iou
from quaysight.ml.common.io import images
from quaysight.ml.common.io.images import Pyramid
from quaysight.ml.common.models.champion import SHIPPED_MODELS
from quaysight.ml.ship3d.detection.batch_inference import DetectionReport, detect_frames
from quaysight.ml.ship3d.detection.predictor import Detections, ShipDetector
from quaysight.ml.ship3d.evaluation.metrics import EvaluationResult, evaluate_detectors, render_test_examples
from quaysight.ml.ship3d.geometry.camera import wrap_angle
from quaysight.ml.ship3d.io.camera_pose import Mount
from quaysight.ml.ship3d.io.clock import Clock
from quaysight.ml.ship3d.io.frame_source import read_frames
from quaysight.ml.ship3d.model.roi import compute_sea_top
from quaysight.ml.ship3d.rendering.recording_writer import START, write_recording
from quaysight.ml.ship3d.rendering.scene import render_frame
from quaysight.pipelines import ships

BOX = ["x1", "y1", "x2", "y2"]
COLUMNS_3D = ["range_m", "bearing_deg", "heading_deg", "length_m", "beam_m", "height_m", "lat", "lon"]


@pytest.fixture(scope="module")
def ship_detector():
    return ShipDetector.load()


@pytest.fixture(scope="module")
def recording(tmp_path_factory, port):
    directory = tmp_path_factory.mktemp("recording")
    return directory, write_recording(directory, port, 2)


def test_detect_returns_position_size_and_heading(quaysight, recording, tmp_path):
    directory, ground_truths = recording
    options = ["--camera", directory / "camera.yaml", "--out", tmp_path / "a.parquet", "--overlays", tmp_path / "o"]
    result = quaysight("detect", directory, *options)
    assert (result.returncode, result.stderr) == (0, "") and len(list((tmp_path / "o").iterdir())) == 2
    detections = pd.read_parquet(tmp_path / "a.parquet")
    for second, (path, ground_truth) in zip((0, 3), ground_truths.items(), strict=True):
        rows = detections[detections.source == str(path)]
        ious = compute_pairwise_iou(ground_truth.boxes, rows[BOX].to_numpy())
        assert len(rows) == len(ground_truth.boxes) and ious.max(1).min() > 0.6
        rows, camera = rows.iloc[ious.argmax(1)], ground_truth.camera
        assert set(rows.time) == {START + timedelta(seconds=second)} and set(rows.frame) == {0}
        assert rows.range_m.to_numpy() == pytest.approx(ground_truth.boxes3d.ranges_m, rel=0.05)
        assert np.median(np.abs(rows.length_m / ground_truth.boxes3d.sizes_m[:, 0] - 1)) < 0.15
        assert np.median(np.abs(wrap_angle(np.radians(rows.heading_deg) - ground_truth.boxes3d.headings))) < 0.25
        ones = np.ones(len(rows))
        bearing, _, range_m = pyproj.Geod(ellps="WGS84").inv(camera.lon * ones, camera.lat * ones, rows.lon, rows.lat)
        assert np.array(bearing) % 360 == pytest.approx(rows.bearing_deg, abs=0.01)
        assert np.array(range_m) == pytest.approx(rows.range_m, abs=0.1)


def test_detect_without_camera_returns_2d_boxes_and_skips_bad_files(quaysight, recording, tmp_path):
    valid_path = next(iter(recording[1]))
    for name, data in {"cut.jpg": valid_path.read_bytes()[:9000], "empty.mp4": b"", "text.png": b"hello"}.items():
        (tmp_path / name).write_bytes(data)
    images.save_image(tmp_path / "blank.png", np.full((32, 4000, 3), 128, np.uint8))
    result = quaysight("detect", tmp_path, valid_path, "--out", tmp_path / "a.csv")
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 4 and "Traceback" not in result.stderr
    detections = pd.read_csv(tmp_path / "a.csv")
    assert set(detections.source) == {str(valid_path)}
    assert detections[COLUMNS_3D].isna().all(axis=None)
    assert detections[BOX].notna().all(axis=None)
    assert "model_version" in quaysight("detect", valid_path).stdout


def test_detect_omits_range_for_mismatched_aspect_ratio(recording, port, tmp_path):
    images.save_image(tmp_path / "crop.jpg", render_frame(port)[0][250:550])
    report = ships.detect(tmp_path, tmp_path / "a.csv", camera=recording[0] / "camera.yaml")
    assert report.ships and pd.read_csv(tmp_path / "a.csv").range_m.isna().all() and "shape" in report.faults[0].reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["missing.jpg"], "no file or directory"),
        (["--camera", "missing.yaml"], "no camera file"),
        (["--fps", "0"], "fps must be above 0"),
        (["--start", "01/06/2022 10:00"], "date order"),
        (["--out", "a.xlsx"], ".parquet or .csv"),
        (["--model", SHIPPED_MODELS["draft"]], "no model for ships"),
    ],
)
def test_detect_exits_2_on_invalid_arguments(quaysight, recording, options, message):
    result = quaysight("detect", recording[0], *options)
    assert result.returncode == 2 and message in result.stderr


def test_detect_returns_decodable_frames_of_truncated_video(quaysight, recording, port, write_video, tmp_path):
    rgb, ground_truth = render_frame(port)
    write_video(video := tmp_path / "clip.mp4", [rgb] * 30)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    out, camera = tmp_path / "a.parquet", recording[0] / "camera.yaml"
    result = quaysight("detect", video, "--camera", camera, "--start", "2026-01-01T12:00:00Z", "--out", out)
    assert result.returncode == 1 and "clip.mp4: the video is damaged or cut short" in result.stderr
    detections = pd.read_parquet(out)
    assert detections.frame.nunique() == detections.frame.max() + 1 >= 9
    assert (detections.time - START).dt.total_seconds().to_numpy() == pytest.approx(detections.frame / 10)
    assert sorted(detections[detections.frame == 5].range_m) == pytest.approx(
        sorted(ground_truth.boxes3d.ranges_m), rel=0.05
    )


def test_detect_frames_searches_only_keyframes_and_scene_cuts(ship_detector, port, write_video, tmp_path):
    (rgb, ground_truth), is_full_search = render_frame(port), []
    empty = render_frame(replace(port, objects=[]))[0]
    write_video(video := tmp_path / "clip.mp4", [empty] * 6 + [rgb] * 6)

    def record_call(pixels, recurs):
        is_full_search.append(pixels.shape[2] == 1280)
        return ship_detector.runtime(pixels, recurs=recurs)

    frames, recording_detector = read_frames([("clip", video)], Clock()), replace(ship_detector, runtime=record_call)
    [detections] = detect_frames(frames, recording_detector, Mount(port.camera), None, 0.5, None, DetectionReport())
    assert sum(is_full_search) == 4, "frames 0, 4 and 8 are keyframes, and frame 6 follows the cut"
    detections = detections.to_pandas()
    assert list(detections.frame) == sorted([*range(6, 12)] * 3) and detections.track_id.nunique() == 3
    assert sorted(detections[detections.frame == 11].range_m) == pytest.approx(
        sorted(ground_truth.boxes3d.ranges_m), rel=0.05
    )


@pytest.mark.parametrize(
    "change", [{"height_m": 45}, {"height_m": 12}, {"fx": 1300, "fy": 1300}, {"tilt_deg": 2, "roll_deg": -3}, {}]
)
def test_detector_range_is_accurate_across_cameras_and_frame_sizes(ship_detector, port, change):
    camera = replace(port.camera, **change)
    rgb, ground_truth = render_frame(replace(port, camera=camera))
    zoom = 1 if change else 1.5
    detections = ship_detector.detect(Pyramid(rgb).resize(round(1280 * zoom), round(720 * zoom)), camera)
    ious = compute_pairwise_iou(ground_truth.boxes * zoom, detections.boxes)
    matched = ious.max(1) > 0.5
    errors = detections.boxes3d.ranges_m[ious.argmax(1)] / ground_truth.boxes3d.ranges_m - 1
    assert matched.sum() >= max(len(matched) - 1, 2) and np.abs(errors[matched]).mean() < 0.03


def test_sea_area_top_is_above_horizon(port):
    camera = replace(port.camera, tilt_deg=1)
    assert 0 < compute_sea_top(camera.horizon_ends, 720) < camera.compute_horizon_rows(np.array([0, 1280])).min() - 40
    assert compute_sea_top(replace(camera, tilt_deg=-30).horizon_ends, 720) == 0


def test_shipped_model_meets_metric_thresholds(ship_detector):
    [evaluation], worst_cases = evaluate_detectors([ship_detector], render_test_examples(range(60)))
    overall = evaluation.to_rows()[0]
    assert overall["ap_2d"] > 90
    assert overall["aos"] > 80
    assert overall["found_share"] > 0.9
    assert overall["range_error"] < 0.027
    assert len(worst_cases) == 6


def test_evaluation_scores_ground_truth_100_and_measures_known_error():
    exact, displaced = EvaluationResult(), EvaluationResult()
    for _, ground_truth in render_test_examples(range(8)):
        detections = Detections(np.ones(len(ground_truth.boxes)), ground_truth.boxes, ground_truth.boxes3d, None)
        exact.add_frame(ground_truth, detections)
        boxes3d = ground_truth.boxes3d
        moved = replace(boxes3d, positions_m=boxes3d.positions_m * 1.5, headings=boxes3d.headings + np.pi / 2)
        displaced.add_frame(ground_truth, replace(detections, boxes3d=moved))
    assert {round(row[name], 6) for row in exact.to_rows() for name in ("ap_2d", "ap_bev", "ap_3d", "aos")} == {100}
    metrics = {
        name: displaced.to_rows()[0][name] for name in ("ap_2d", "ap_3d", "aos", "range_error", "heading_error_deg")
    }
    assert list(metrics.values()) == pytest.approx([100, 0, 50, 0.5, 90])


def test_detect_finds_merchant_ships_in_real_photos(real_data):
    directory, parts = real_data / "ship-photos", []
    boxes = pd.read_csv(directory / "boxes.csv").merge(pd.read_csv(directory / "images.csv")[["file", "width"]])
    boxes = boxes[boxes.scene.str.match("smd|seaships|portrait") & (boxes.x2 - boxes.x1 > 0.15 * boxes.width)]
    ships.detect([directory / file for file in boxes.file.unique()], parts.append)
    detections = pd.concat(part.to_pandas() for part in parts)
    best_ious = [
        compute_pairwise_iou(
            np.array([[b.x1, b.y1, b.x2, b.y2]]), detections[detections.source.str.endswith(b.file)][BOX].to_numpy()
        ).max(initial=0)
        for b in boxes.itertuples()
    ]
    assert np.mean(np.array(best_ious) > 0.5) > 0.8


def test_detect_imports_no_torch_dagster_or_mlflow(recording):
    call = f"ships.detect({str(recording[0])!r}, len)"
    code = f"import sys; from quaysight.pipelines import ships; {call}; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "openvino" in modules and not {"torch", "dagster", "mlflow"} & set(modules)
