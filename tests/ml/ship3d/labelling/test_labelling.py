import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.common.boxes import compute_iou
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.storage.home import Home
from quaysight.ml.ship3d.ais.interpolation import KNOT, Track, interpolate_poses
from quaysight.ml.ship3d.ais.size_priors import estimate_dimensions
from quaysight.ml.ship3d.geometry.camera import wrap_angle
from quaysight.ml.ship3d.io import kitti
from quaysight.ml.ship3d.io.box_rows import parse_boxes3d
from quaysight.ml.ship3d.io.camera_file import write_camera_file
from quaysight.ml.ship3d.rendering.ais_log import FIRST_MMSI
from quaysight.ml.ship3d.rendering.recording_writer import write_recording
from quaysight.pipelines import ships
from quaysight.pipelines.deploy.instance import run_job

NAN = np.nan
FIRST_FRAME = "frames-20260101T120000Z"


def read_table(home, name):
    return pd.read_parquet(home.get_table_directory(name))


def run_labelling(home):
    run_job(home, "ingest_recording", "pier")
    run_job(home, "label_recording", "pier", {"corrections": {"snap": False}})
    return read_table(home, "pixel_distance_labels")


@pytest.fixture(scope="module")
def labelled_recording(tmp_path_factory, port):
    home = Home(tmp_path_factory.mktemp("labelled"))
    ground_truths = write_recording(home.get_inbox("ships") / "pier", port, 3, every_s=7)
    return home, ground_truths, run_labelling(home)


@pytest.fixture
def home(labelled_recording, tmp_path):
    shutil.copytree(labelled_recording[0].root, tmp_path / "home")
    return Home(tmp_path / "home")


def make_track(seconds, east, sog, course=NAN, heading=NAN):
    columns = np.broadcast_arrays(*(np.array(values, float) for values in (seconds, east, sog, course, heading)))
    return Track(columns[0], np.outer(columns[1], (1, 0)), columns[2], *np.radians(columns[3:]))


@given(st.floats(2, 30), st.floats(1, 59), st.floats(-29, 88))
def test_pose_interpolation_is_exact_at_constant_velocity(knots, gap, second):
    poses = interpolate_poses(make_track([0, gap], [0, knots * KNOT * gap], knots, 90), np.array([second]), 60)
    if second > gap + 30:
        assert not len(poses.indices)
    else:
        assert poses.positions_m[0] == pytest.approx([knots * KNOT * second, 0], abs=1e-6)
        assert np.degrees(poses.headings) == pytest.approx([90])


def test_pose_interpolation_handles_gaps_headings_and_anchored_ships():
    times = np.array([20.0, 90, 170])
    assert interpolate_poses(make_track([0, 180], [0, 900], 10, 90), times, 60).indices.tolist() == [0, 2]
    anchored = interpolate_poses(make_track([0, 180], [0, 5], 0.1, 123), times, 60)
    assert len(anchored.indices) == 3 and np.isnan(anchored.headings).all()
    assert wrap_angle(
        interpolate_poses(make_track([0, 40], [0, 0], 0, NAN, [350, 10]), times, 60).headings
    ) == pytest.approx([0])
    assert np.degrees(interpolate_poses(make_track([0, 40], [0, 200], 10, 90, 0), times, 60).headings) == pytest.approx(
        [90]
    )
    assert np.degrees(interpolate_poses(make_track([0, 40], [0, 200], NAN), times, 60).headings) == pytest.approx([90])


def test_estimate_dimensions_uses_ais_then_the_ship_type():
    ship = {
        "ship_type": 70,
        "length_m": 200,
        "beam_m": 30,
        "to_bow_m": 170,
        "to_stern_m": 30,
        "to_port_m": 10,
        "to_starboard_m": 20,
    }
    assert estimate_dimensions(ship) == ((200, 30, 38), (70, -5))
    assert (
        estimate_dimensions(dict.fromkeys(ship) | {"ship_type": 30})[0][0]
        < estimate_dimensions(dict.fromkeys(ship))[0][0]
    )


def test_labelling_matches_ground_truth_despite_log_errors(labelled_recording, port):
    home, ground_truths, labels = labelled_recording
    assert read_table(home, "ais_rejects").lines.sum() > 0
    assert labels.height_assumed.all()
    assert not labels.size_assumed.any()
    for path, ground_truth in ground_truths.items():
        rows = labels[labels.source.str.endswith(path.name)]
        assert set(rows.mmsi - FIRST_MMSI) == {i for i in ground_truth.ship_ids if port.objects[i].ship_type.ais_type}
        selected = np.array([ground_truth.ship_ids.tolist().index(mmsi - FIRST_MMSI) for mmsi in rows.mmsi])
        predicted, expected = parse_boxes3d(rows.to_dict("records")), ground_truth.boxes3d[selected]
        assert np.abs(predicted.positions_m - expected.positions_m).max() < 5
        assert np.abs(wrap_angle(predicted.headings - expected.headings)).max() < 0.02
        assert predicted.sizes_m[:, :2] == pytest.approx(expected.sizes_m[:, :2], abs=0.51)
        assert np.median(compute_iou(rows[["x1", "y1", "x2", "y2"]].to_numpy(), ground_truth.boxes[selected])) > 0.7
        bottom_centres = ground_truth.camera.project_points(expected.bottom_centres)
        assert rows.dx_px.to_numpy() == pytest.approx(bottom_centres[:, 0] - 640, abs=15)
        assert rows.dy_px.to_numpy() == pytest.approx(
            bottom_centres[:, 1] - ground_truth.camera.compute_horizon_rows(bottom_centres[:, 0]), rel=0.02
        )


def test_kitti_export_projects_with_its_calibration(labelled_recording, port):
    home, _, labels = labelled_recording
    directory, camera = home.labels / "pier", replace(port.camera, distortion=(0,) * 5)
    lines = [line.split() for line in (directory / f"label_2/{FIRST_FRAME}.txt").read_text().splitlines()]
    first = labels[labels.time == labels.time.min()]
    assert np.array(lines)[:, 15:].astype(float) == pytest.approx(first[["dx_px", "dy_px"]].to_numpy(), abs=0.001)
    objects, boxes3d = (
        kitti.read_objects([directory / f"label_2/{FIRST_FRAME}.txt"]),
        parse_boxes3d(first.to_dict("records")),
    )
    p2 = np.array((directory / f"calib/{FIRST_FRAME}.txt").read_text().splitlines()[2].split()[1:], float).reshape(3, 4)
    # KITTI's bow lies along x, turned by rotation_y about y.
    bows = objects.locations_m + objects.sizes_m[:, 2:] / 2 * np.stack(
        [np.cos(objects.rotation_y), 0 * objects.alpha, -np.sin(objects.rotation_y)], 1
    )
    projected = bows @ p2[:, :3].T
    assert projected[:, :2] / projected[:, 2:] == pytest.approx(
        camera.project_points(boxes3d.transform_points(np.array([(0.5, 0, 0)])))[:, 0], abs=0.3
    )
    assert wrap_angle(objects.alpha - objects.rotation_y + np.arctan2(*objects.locations_m[:, ::2].T)) == pytest.approx(
        0, abs=0.002
    )
    assert {s.value for s in ships.score(directory / "label_2", directory / "label_2")} - {None} == {100}
    assert (directory / f"image_2/{FIRST_FRAME}.jpg").is_file()
    assert len(list((home.overlays / "labels/pier").iterdir())) == 3


def test_corrections_in_the_export_survive_relabelling(home, labelled_recording):
    before, export = labelled_recording[2], home.labels / "pier/label_2"
    moved, *others = (export / f"{FIRST_FRAME}.txt").read_text().splitlines()
    cells = moved.split()
    cells[8], cells[11] = "44", str(float(cells[11]) + 10)
    region = "DontCare -1 -1 -10 10 20 30 40 -1 -1 -1 -1000 -1000 -1000 -10"
    (export / f"{FIRST_FRAME}.txt").write_text("\r\n".join([" ".join(cells), *others[1:], region]))
    corrections = home.get_inbox("ships") / "pier/corrections"
    corrections.mkdir()
    (corrections / "20260101T120007Z.TXT").write_text("")
    (corrections / "stray.txt").write_text(moved)
    for _ in range(2):
        labels = run_labelling(home)
        selected = labels[labels.time == labels.time.min()]
        assert selected.corrected.all() and selected.kind.tolist() == ["ship"] * len(others) + ["ignored"]
        ship, original = selected.iloc[0], before.iloc[0]
        assert (ship.mmsi, ship.height_m, ship.height_assumed) == (original.mmsi, 44, False)
        assert selected.iloc[1].height_assumed
        assert ship.dx_px > original.dx_px + 3 and ship.y1 != original.y1
        assert labels[labels.source.str.contains("120007")].kind.tolist() == ["none"]
        assert not labels[labels.source.str.contains("120014")].corrected.any()
        assert read_table(home, "correction_rejects").source.str.endswith("stray.txt").tolist() == [True]
        assert (corrections / f"{FIRST_FRAME}.txt").is_file()
        assert "DontCare" in (export / f"{FIRST_FRAME}.txt").read_text()


@pytest.mark.parametrize(
    ("error_kind", "message"),
    [("clock", "in time: the frames run from 2026-01-01 04:00"), ("pan", "no ship is in view")],
)
def test_overlap_check_names_time_or_view_as_the_cause(home, port, error_kind, message):
    path = home.get_inbox("ships") / "pier/camera.yaml"
    if error_kind == "pan":
        write_camera_file(replace(port.camera, pan_deg=(port.camera.pan_deg + 180) % 360), path)
    else:
        path.write_text(path.read_text() + "clock_offset_s: -28800\n")
    with pytest.raises(QuaysightError, match=message):
        run_labelling(home)


def test_labelling_matches_the_real_site(real_data, tmp_path):
    home, clip = Home(tmp_path), real_data / "camera-ais/clip-01"
    for name in ("ais", "frames"):
        shutil.copytree(clip / name, home.get_inbox("ships") / "pier" / name)
    (home.get_inbox("ships") / "pier/camera.yaml").write_text(
        "{lat: 30.60027778, lon: 114.32722222, height_m: 20, pan_deg: 352, tilt_deg: -4, width: 2560, height: 1440,"
        " fx: 2391.26, fy: 2446.89, cx: 1305.04, cy: 855.214, time_zone: Asia/Shanghai}"
    )
    run_job(home, "ingest_recording", "pier", {"frames": {"start": "2022-06-04 12:05:12", "fps": 1}})
    run_job(home, "label_recording", "pier", {"corrections": {"snap": False}})
    labels = read_table(home, "pixel_distance_labels").assign(
        epoch=lambda t: t.time.map(lambda time: int(time.timestamp()))
    )
    matched = labels.merge(pd.read_csv(real_data / "camera-ais/expected.csv"), on=["epoch", "mmsi"])
    assert len(matched) == 40 and matched.size_assumed.all()
    assert np.abs(matched.dx_px + 444 - matched.u * 888 / 2560).max() < 8
