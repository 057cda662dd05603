"""Calibration, the horizon, snapping and tracks."""

import json
from dataclasses import replace
from datetime import timedelta

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from quaysight.ml.common.boxes import compute_iou
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io import images
from quaysight.ml.common.storage.home import Home
from quaysight.ml.ship3d.ais.ingestion import parse_ais_options, read_messages
from quaysight.ml.ship3d.ais.tracks import build_tracks
from quaysight.ml.ship3d.ais.traffic import compute_traffic
from quaysight.ml.ship3d.calibration import correction
from quaysight.ml.ship3d.calibration.observations import ObservedBoxes
from quaysight.ml.ship3d.calibration.problem import apply_estimate
from quaysight.ml.ship3d.detection.proposals import ProposalDetector, load_proposal_detector
from quaysight.ml.ship3d.geometry.horizon import find_horizon
from quaysight.ml.ship3d.geometry.projection import project_boxes
from quaysight.ml.ship3d.io.box_rows import BOX_COLUMNS
from quaysight.ml.ship3d.io.camera_file import read_camera_file, write_camera_file
from quaysight.ml.ship3d.io.camera_pose import Mount
from quaysight.ml.ship3d.io.frame_labels import select_labels_for_split
from quaysight.ml.ship3d.labelling.snapping import snap_labels
from quaysight.ml.ship3d.rendering.ais_log import FIRST_MMSI
from quaysight.ml.ship3d.rendering.harbour import ScenePurpose, sample_harbour
from quaysight.ml.ship3d.rendering.recording_writer import START, write_recording
from quaysight.ml.ship3d.rendering.scene import render_frame
from quaysight.ml.ship3d.tracking.tracker import Tracker
from quaysight.pipelines import ships
from quaysight.pipelines.calibration import calibrate
from quaysight.pipelines.deploy.instance import run_job
from quaysight.pipelines.tables import current

CAMERA_ERROR = np.array([3, -3, 1, np.log(1.5), np.log(2), 30])
REAL_CAMERA = (
    "{lat: 30.60027778, lon: 114.32722222, height_m: 20, pan_deg: 352, tilt_deg: -4, width: 2560, height: 1440,"
    " fx: 2391.26, fy: 2446.89, cx: 1305.04, cy: 855.214}"
)


@pytest.fixture(scope="module")
def site():
    return sample_harbour(5001, ScenePurpose.DEMO, ship_count=9)


@pytest.fixture(scope="module")
def processed_site(tmp_path_factory, site):
    """A home processed with a rough camera file, and each frame's ground truth."""
    home = Home(tmp_path_factory.mktemp("site"))
    ground_truths = write_recording(directory := home.get_inbox("ships") / "a", site, 24, every_s=4)
    write_camera_file(apply_estimate(site.camera, CAMERA_ERROR), directory / "camera.yaml", clock_offset_s=30)
    run_job(
        home,
        "process_recording",
        "a",
        {"pixel_distance_labels": {"pictures": 1}, "ship_detections": {"overlays": False}},
    )
    return home, {path.relative_to(home.root).as_posix(): ground_truth for path, ground_truth in ground_truths.items()}


def read_table(processed_site, name):
    return current(name, home=processed_site[0].root).to_pandas()


def test_calibration_corrects_a_rough_file_and_aligns_labels(processed_site, site):
    [fit] = read_table(processed_site, "camera_calibration").itertuples()
    assert (fit.pan_deg, fit.tilt_deg) == pytest.approx((site.camera.pan_deg, site.camera.tilt_deg), abs=0.1)
    assert fit.clock_correction_s == pytest.approx(-30, abs=0.5) and fit.fx == pytest.approx(site.camera.fx, rel=0.02)
    labels, overlaps = read_table(processed_site, "refined_labels").query("kind == 'ship' and doubtful == False"), []
    for label in labels.itertuples():
        ground_truth = processed_site[1][label.source]
        [box] = ground_truth.boxes[ground_truth.ship_ids == label.mmsi - FIRST_MMSI]
        overlaps.append(compute_iou(box, np.array([getattr(label, name) for name in BOX_COLUMNS])))
    assert len(overlaps) > 50 and np.median(overlaps) > 0.88 and min(overlaps) > 0.6


def test_tracks_have_mmsi_and_speed(processed_site, site):
    tracks = (
        read_table(processed_site, "ship_tracks")
        .dropna(subset="mmsi")
        .groupby("mmsi")
        .filter(lambda group: len(group) >= 20)
    )
    assert tracks.mmsi.nunique() >= 4 and (tracks.groupby("mmsi").track_id.nunique() == 1).all()
    speed_errors = [
        abs(group.sog_kn.median() - site.objects[int(mmsi) - FIRST_MMSI].speed_kn)
        for mmsi, group in tracks.groupby("mmsi")
    ]
    assert np.median(speed_errors) < 1
    features = json.loads((processed_site[0].root / "tracks/a.geojson").read_text())["features"]
    assert set(tracks.mmsi) <= {feature["properties"]["mmsi"] for feature in features}


def project_exact_boxes(site, tracks, get_camera):
    rows = []
    for second in range(0, 96, 3):
        epoch_s = START.timestamp() + second
        boxes, truncation = project_boxes(
            compute_traffic(tracks, np.array([epoch_s]), site.camera).boxes, get_camera(second)
        )
        rows += [[epoch_s, *box, 0] for box in boxes[truncation == 0]]
    return ObservedBoxes.from_rows(rows)


def test_calibrate_keeps_a_correct_file_rejects_one_ship_and_detects_a_move(processed_site, site):
    tracks, camera = current("ais_tracks", home=processed_site[0].root), site.camera
    observed = project_exact_boxes(site, tracks, lambda _: camera)
    unchanged = correction.calibrate(camera, observed, None, tracks)
    assert unchanged.camera == camera and not unchanged.moved_at and unchanged.uncertainties["pan_deg"] < 0.1
    single_ship = correction.calibrate(
        rough := apply_estimate(camera, CAMERA_ERROR), observed[np.zeros(5, int)], None, tracks
    )
    assert single_ship.camera == rough and "too few ships" in single_ship.note
    levelled = correction.calibrate(
        replace(camera, tilt_deg=camera.tilt_deg + 2), observed[np.arange(0)], camera.horizon_ends, tracks
    )
    assert levelled.camera.tilt_deg == pytest.approx(camera.tilt_deg, abs=0.03)
    assert "cannot determine pan_deg" in levelled.note
    moved = project_exact_boxes(
        site, tracks, lambda second: replace(camera, pan_deg=camera.pan_deg + 2 * (second >= 66))
    )
    assert correction.calibrate(camera, moved, None, tracks).moved_at == START + timedelta(seconds=66)


def test_calibrate_rejects_false_alarms_against_ships_of_unknown_size(processed_site, site):
    tracks, rough = current("ais_tracks", home=processed_site[0].root), apply_estimate(site.camera, CAMERA_ERROR)
    for name in (name for name in tracks.column_names if name.startswith("to_") or name in ("length_m", "beam_m")):
        tracks = tracks.drop_columns(name).append_column(name, pa.nulls(len(tracks), tracks[name].type))
    for seed in range(4):
        rng, shore = np.random.default_rng(seed), site.camera.horizon_ends[:, 1].mean()
        corners = rng.uniform((20, shore - 30), (1150, shore + 15), (10, 2))
        false_alarms = np.hstack([corners, corners + rng.uniform((20, 10), (120, 30), (10, 2))])
        observed = ObservedBoxes.from_rows(
            [[START.timestamp() + second, *box, 0] for second in range(0, 24, 3) for box in false_alarms]
        )
        assert correction.calibrate(rough, observed, None, tracks).camera == rough


def test_snap_labels_ignores_undetected_labels_and_craft_without_ais(processed_site, site):
    labels = current("ais_labels", home=processed_site[0].root)
    [frame] = labels.slice(0, 1).to_pylist()
    labels = labels.filter(pa.compute.equal(labels["source"], frame["source"]))
    detector = ProposalDetector("test", lambda _: (np.array([[5.0, 700, 25, 710]]), np.array([0.9])), is_general=True)
    sizes = {frame["source"]: (1280, 720)}
    frame = {name: frame[name] for name in ("recording", "source", "input_hash", "frame")}
    rows = snap_labels(labels, [(frame, detector.detect_boxes(None))], sizes, site.camera, detector).to_pylist()
    assert rows[-1]["kind"] == "ignored" and rows[-1]["x1"] == 5 and all(row["complete"] for row in rows)
    assert {row["kind"] for row in select_labels_for_split(rows, "train")} == {"ignored"}
    assert len(select_labels_for_split(rows, "validation")) == len(labels)


def test_proposer_supplies_boxes_for_calibration_and_labels(site, tmp_path):
    """A tiny DETR, set to detect a boat at one position in the sky."""
    import torch
    from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 1}
    model = DetrForObjectDetection(DetrConfig(backbone_config=backbone, id2label={0: "car", 1: "boat"}, **sizes))
    outputs = {model.class_labels_classifier: [0.01, 0.99, 0.01], model.bbox_predictor.layers[-1]: [0.5, 0.1, 0.2, 0.1]}
    for layer, output in outputs.items():
        layer.weight.data[:], layer.bias.data[:] = 0, torch.tensor(output).logit()
    for part in (model, DetrImageProcessor(size={"shortest_edge": 64, "longest_edge": 128})):
        part.save_pretrained(proposer := str(tmp_path / "detr"))
    write_recording((home := Home(tmp_path / "home")).get_inbox("ships") / "a", site, 2)
    run_job(
        home, "process_recording", "a", {name: {"proposer": proposer} for name in ("camera_calibration", "corrections")}
    )
    labels = current("refined_labels", home=home.root).to_pandas()
    assert current("camera_calibration", home=home.root)["found_by"].to_pylist() == [proposer] and labels.complete.all()
    assert labels[labels.mmsi.isna()][list(BOX_COLUMNS)].to_numpy().tolist() == [[512, 36, 768, 108]] * 2
    with pytest.raises(QuaysightError, match="cannot be loaded"):
        load_proposal_detector(tmp_path, str(tmp_path))


def test_tracker_keeps_identities_through_occlusion():
    tracker, observed = Tracker(), []
    for second in range(60):
        near, far = [900 - 10 * second, 280, 1100 - 10 * second, 340], [400 + 6 * second, 270, 460 + 6 * second, 290]
        is_occluded = near[0] < far[2] and far[0] < near[2]
        observed.append(tracker.assign_track_ids(second, np.array([near] if is_occluded else [far, near], float)))
    assert [2] in observed and observed[-1] == observed[0] == [1, 2]


def test_mount_levels_and_positions_each_frame_on_a_vessel(tmp_path, quaysight):
    sea = sample_harbour(19, ScenePurpose.TEST)
    actual_camera = replace(sea.camera, tilt_deg=sea.camera.tilt_deg + 1.5, roll_deg=3)
    rgb, ground_truth = render_frame(replace(sea, camera=actual_camera))
    camera, _ = Mount(sea.camera, sways=True).get_frame_camera(rgb, None)
    assert (camera.tilt_deg, camera.roll_deg) == pytest.approx(
        (actual_camera.tilt_deg, actual_camera.roll_deg), abs=0.1
    )
    images.save_image(tmp_path / "in/20260101T120000Z.jpg", rgb)
    write_camera_file(replace(sea.camera, lat=0, lon=0, pan_deg=90), tmp_path / "camera.yaml", sways=True)
    rows = (
        f"2026-01-01 {time};{actual_camera.lat};{actual_camera.lon};{(actual_camera.pan_deg - 90 + turn) % 360}"
        for time, turn in (("11:59:55", -4), ("12:00:05", 4))
    )
    (tmp_path / "poses.csv").write_text("\n".join(["Time;Latitude;Longitude;Heading", *rows]))
    options = ["--camera", "camera.yaml", "--poses", "poses.csv", "--out", "a.csv", "--video", "a.mp4"]
    assert quaysight("detect", "in", *options, cwd=tmp_path).returncode == 0
    result, nearest = pd.read_csv(tmp_path / "a.csv"), ground_truth.boxes3d[[ground_truth.boxes3d.ranges_m.argmin()]]
    ship = result.loc[(result.bearing_deg - np.degrees(nearest.bearings[0]) % 360).abs().idxmin()]
    assert ship.range_m == pytest.approx(nearest.ranges_m[0], rel=0.1) and abs(ship.lat - actual_camera.lat) < 0.05
    with av.open(tmp_path / "a.mp4") as video:
        assert [frame.width > frame.height for frame in video.decode()] == [True]


def test_detect_with_ais_needs_a_camera_and_times(processed_site):
    directory = processed_site[0].get_inbox("ships") / "a"
    photo = next(directory.rglob("*.jpg"))
    with pytest.raises(QuaysightError, match="need a camera file"):
        ships.detect(photo, print, ais=directory / "ais")
    (directory.parent.parent / "untimed.jpg").write_bytes(photo.read_bytes())
    report = ships.detect(
        directory.parent.parent / "untimed.jpg", len, ais=directory / "ais", camera=directory / "camera.yaml"
    )
    assert "it has no time" in report.faults[0].reason
    assert "no AIS falls at the frames' times" in report.faults[1].reason


@pytest.mark.parametrize("columns", [["mmsi"], []])
def test_calibrate_on_half_the_real_boxes_predicts_the_rest(real_data, tmp_path, columns):
    boxes, logs = pd.read_csv(real_data / "camera-ais/expected.csv"), real_data / "camera-ais/clip-01/ais"
    boxes[boxes.second <= 56].rename(columns={"epoch": "time"})[["time", *BOX_COLUMNS, *columns]].to_csv(
        tmp_path / "boxes.csv", index=False
    )
    (tmp_path / "rough.yaml").write_text(REAL_CAMERA)
    calibrate([], tmp_path / "rough.yaml", ais=logs, boxes=tmp_path / "boxes.csv", out=tmp_path / "camera.yaml")
    file = read_camera_file(tmp_path / "camera.yaml")
    tracks = build_tracks(pa.concat_tables(read_messages([logs], parse_ais_options(), [])))
    for mmsi, held_out in boxes[boxes.second > 56].groupby("mmsi"):
        traffic = compute_traffic(tracks, held_out.epoch.to_numpy() + file.clock_offset_s, file.camera, 180)
        u, v = file.camera.project_points(traffic[traffic.mmsi == mmsi].boxes.bottom_centres).T
        assert ((u > held_out.x1) & (u < held_out.x2) & (v > held_out.y1) & (v < held_out.y2)).mean() >= 0.95


@pytest.mark.parametrize("frames", [3, 10, 22])
@pytest.mark.parametrize("lens", ["fx: 2391.26, fy: 2446.89, cx: 1305.04, cy: 855.214", "hfov_deg: 55"])
def test_calibrate_takes_no_roll_from_real_river_banks(real_data, tmp_path, frames, lens):
    (rough := tmp_path / "rough.yaml").write_text(f"{REAL_CAMERA.partition('fx')[0]}{lens}}}")
    clip = real_data / "camera-ais/clip-01"
    photos = sorted((clip / "frames").iterdir())[:frames]
    result = calibrate(photos, rough, ais=clip / "ais", start="2022-06-04T04:05:12Z", fps=1)
    assert abs(result.camera.roll_deg) < 1.5


def test_detect_associates_the_real_near_ship_with_a_rough_file(real_data, tmp_path):
    clip, parts = real_data / "camera-ais/clip-01", []
    (tmp_path / "rough.yaml").write_text(REAL_CAMERA)
    frames = sorted((clip / "frames").iterdir())[:3]
    ships.detect(
        frames, parts.append, camera=tmp_path / "rough.yaml", ais=clip / "ais", start="2022-06-04T04:05:12Z", fps=1
    )
    result = pa.concat_tables(parts).to_pandas()
    near = result[result.x2 - result.x1 > 100]
    assert near.mmsi.tolist() == [380000000] * 3 and near.track_id.nunique() == 1 and result.no_ais.any()


def test_find_horizon_detects_real_horizons_and_no_river_bank(real_data):
    errors = {"visible": [], "infrared": []}
    for row in pd.read_csv(real_data / "ship-photos/horizon.csv").itertuples():
        ends = find_horizon(images.convert_to_rgb(images.load_image(real_data / "ship-photos" / row.file)))
        errors[row.band].append(
            99 if ends is None else np.abs(np.interp([row.x1, row.x2], *ends.T) - [row.y1, row.y2]).mean()
        )
    assert np.median(errors["visible"]) <= 2 and np.median(errors["visible"] + errors["infrared"]) <= 2
    assert all(
        find_horizon(images.load_image(file)) is None for file in (real_data / "camera-ais/clip-01/frames").iterdir()
    )
