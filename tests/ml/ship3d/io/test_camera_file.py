from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import cv2
import numpy as np
import pytest
import yaml

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.ship3d.calibration.observations import read_boxes
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.io.camera_file import read_camera_file, write_camera_file
from quaysight.ml.ship3d.io.camera_pose import Mount, read_poses
from quaysight.ml.ship3d.io.clock import Clock
from quaysight.ml.ship3d.io.frame_source import read_frames
from support.videos import write_clip

BASE_SETTINGS = "lat: -33.5\nlon: 151.25\nheight_m: 20\npan_deg: 10\ntilt_deg: -2.5\nwidth: 1280\nheight: 720\n"
LENS = "fx: 640\nfy: 640\ncx: 640\ncy: 360\n"


@pytest.mark.parametrize(
    "text",
    [
        BASE_SETTINGS + "hfov_deg: 90",
        f"```yaml\n{BASE_SETTINGS}{LENS}```",
        BASE_SETTINGS + "FOV: 90°\nroll_deg:\nname: Pier 4",
        (BASE_SETTINGS + LENS).upper().replace("\n", "\r\n\r\n").replace(".", ","),
        "# Pier 4\ncamera:\n" + "".join(f"\t{line}\n" for line in (BASE_SETTINGS + LENS).splitlines()),
        BASE_SETTINGS.replace("lat: -33.5", "Latitude: 33.5 S").replace("pan_deg: 10", "pan_deg: 010") + "fx: '640'",
        BASE_SETTINGS.replace("151.25", "151.25° E").replace("20\npan", "20 m\npan")
        + LENS
        + "distortion: [0, 0, 0, 0]",
        BASE_SETTINGS.replace("height_m: 20", "height_m: 2000 cm").replace("-33.5", "33° 30' s") + LENS,
        BASE_SETTINGS.replace("height_m: 20", "Height (cm): 2000").replace("1280", "1,280 px") + LENS,
    ],
)
def test_read_camera_file_accepts_typed_variants(tmp_path, text):
    (tmp_path / "camera.yaml").write_text(text, encoding="utf-8-sig")
    camera = read_camera_file(tmp_path / "camera.yaml").camera
    assert replace(camera, fx=round(camera.fx, 6), fy=round(camera.fy, 6)) == Camera(
        -33.5, 151.25, 20, 10, -2.5, 1280, 720, 640, 640, 640, 360
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE_SETTINGS, "no lens"),
        (LENS, "lacks lat, lon"),
        (BASE_SETTINGS + LENS + "rol_deg: 2", "use roll_deg"),
        (BASE_SETTINGS + LENS + "pan: 5", "given twice"),
        (BASE_SETTINGS.replace("-33.5", "151") + LENS, "lat is 151"),
        (BASE_SETTINGS.replace("20\npan", ".nan\npan") + LENS, "not a number"),
        (BASE_SETTINGS + LENS + "time_zone: Mars/Base", "no time zone"),
        ("[" * 600, "not valid YAML"),
        ("a: &a {b: *a}", "no setting"),
        (BASE_SETTINGS.replace("height_m: 20", "height_m: 20 cubits") + LENS, "unit 'cubits' is unknown"),
        (BASE_SETTINGS.replace("-33.5", "33.5 E") + LENS, "N and S belong to lat"),
        (BASE_SETTINGS + LENS + "distortion: [-0,05, 0,01]", "implausible"),
        (BASE_SETTINGS + LENS + "distortion_model: double_sphere", "'double_sphere' is not supported"),
        (BASE_SETTINGS + LENS + "camera_model: omni", "'omni' is not supported"),
        (BASE_SETTINGS + LENS + f"distortion: {[0.01] * 12}", "at most k1"),
        (BASE_SETTINGS + "fx: 300\ndistortion_model: equidistant", "too wide"),
        (BASE_SETTINGS + "camera_matrix: [640, 0, 0, 0, 640, 0, 640, 360, 1]", "camera_matrix must be"),
        (BASE_SETTINGS + LENS + "camera_matrix: [640, 0, 640, 0, 640, 360, 0, 0, 1]", "fx is given twice"),
        (BASE_SETTINGS + "fx: 900\ncx: 0.5\ncy: 0.5", "fractions of the image"),
        (BASE_SETTINGS + "hfov_deg: 0.61", "may be in radians"),
        ("", "no `key: value`"),
    ],
)
def test_read_camera_file_names_the_cause_of_an_error(tmp_path, text, message):
    (tmp_path / "camera.yaml").write_text(text)
    with pytest.raises(QuaysightError, match=message):
        read_camera_file(tmp_path / "camera.yaml")


POSE = BASE_SETTINGS.partition("width")[0]
MATRIX = np.array([[900.0, 0, 650], [0, 910, 355], [0, 0, 1]])
CAMERA = Camera(-33.5, 151.25, 20, 10, -2.5, 1280, 720, 900, 910, 650, 355, distortion=(-0.05, 0.01, 0, 0, 0))
TIME = datetime(2022, 6, 14, 4, 5, 12, tzinfo=UTC)


def write_ros_file(path, model, coefficients):
    matrices = {
        "camera_matrix": MATRIX,
        "distortion_coefficients": np.array([coefficients]),
        "rectification_matrix": np.eye(3),
        "projection_matrix": np.eye(3, 4),
    }
    settings = {"image_width": 1280, "image_height": 720, "camera_name": "quay", "distortion_model": model}
    settings |= {k: {"rows": len(v), "cols": v.shape[1], "data": v.ravel().tolist()} for k, v in matrices.items()}
    path.write_text(yaml.safe_dump(settings) + POSE)
    return path


@pytest.mark.parametrize("header", ["%YAML:1.0", "%YAML 1.2"])
def test_read_camera_file_accepts_opencv_storage(tmp_path, header):
    storage = cv2.FileStorage(str(path := tmp_path / "a.yaml"), cv2.FILE_STORAGE_WRITE)
    settings = {"calibration_time": "Sat Jun 4", "image_width": 1280, "image_height": 720, "camera_matrix": MATRIX}
    for key, value in (settings | {"distortion_coefficients": np.array([CAMERA.distortion]), "flags": 0}).items():
        storage.write(key, value)
    storage.release()
    path.write_text("\n".join([header, *path.read_text().splitlines()[1:], POSE]))
    assert read_camera_file(path).camera == CAMERA


def test_read_camera_file_accepts_kalibr(tmp_path):
    lens = {"camera_model": "pinhole", "intrinsics": [900, 910, 650, 355], "resolution": [1280, 720]}
    lens |= {"distortion_model": "radtan", "distortion_coeffs": [-0.05, 0.01, 0, 0], "rostopic": "/cam0"}
    (path := tmp_path / "a.yaml").write_text(yaml.safe_dump({"cam0": lens}) + POSE)
    assert read_camera_file(path).camera == CAMERA


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        ("plumb_bob", [-0.2, 0.05, 0.001, -0.002, 0.01]),
        ("rational_polynomial", [0.5, -0.1, 0.001, -0.002, 0.01, 0.8, 0.05, 0.02]),
        ("equidistant", [-0.03, 0.01, -0.004, 0.001]),
    ],
)
def test_read_camera_file_projects_ros_models_as_opencv_does(tmp_path, model, coefficients):
    camera = read_camera_file(write_ros_file(tmp_path / "a.yaml", model, coefficients)).camera
    positions = np.array([[east, north, 0] for east in (-30, 0, 30, 60) for north in (80, 150)], float)
    points, zero = camera.transform_to_camera(positions)[:, None], np.zeros((3, 1))
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    expected = project(points, zero, zero, MATRIX, np.array(coefficients))[0][:, 0]
    assert camera.project_points(positions) == pytest.approx(expected, abs=0.1)
    write_camera_file(camera, tmp_path / "b.yaml")
    assert read_camera_file(tmp_path / "b.yaml").camera == camera


@pytest.mark.parametrize(("zone", "hours"), [("+08:00", 8), ("UTC-3:30", -3.5), ("9", 9), ("utc", 0)])
def test_write_camera_file_round_trips(tmp_path, zone, hours):
    write_camera_file(CAMERA, path := tmp_path / "camera.yaml")
    assert read_camera_file(path).zone is None
    path.write_text(f"{path.read_text()}time_zone: {zone}\n")
    file = read_camera_file(path)
    assert (file.camera, file.zone) == (CAMERA, timezone(timedelta(hours=hours)))


@pytest.mark.parametrize("stored_size", [False, True])
def test_mount_accepts_half_width_video(tmp_path, stored_size):
    path = write_clip(tmp_path / "a.mp4", [np.zeros((72, 64, 3), np.uint8)], sample_aspect_ratio=2)
    mount = Mount(CAMERA.resize_image(640, 720) if stored_size else CAMERA)
    assert mount.get_frame_camera(next(read_frames([("a", path)], Clock())).decode_rgb(), None) == (
        CAMERA.resize_image(128, 72),
        None,
    )


@pytest.mark.parametrize(
    "text",
    [
        "time,lat,lon,heading_deg\n2022-06-14 13:05:12,-33.5,151.25,90\nTotal,-33.5,151.25,90",
        "Log\nTime (UTC);Latitude;Longitude;Heading [rad]\n14/06/2022 04:05:12;33,5 S;151,25;1,5707963",
        "date,time,lat,lon,hdg\n,,deg,deg,rad\n2022-06-14,13:05:12,33° 30' S,151.25,1.5707963",
    ],
)
def test_read_poses_converts_units_and_zones(tmp_path, text):
    (path := tmp_path / "poses.csv").write_text(text, encoding="utf-8")
    [pose] = read_poses(path, Clock(timezone(timedelta(hours=9))))
    assert pose == pytest.approx([TIME.timestamp(), -33.5, 151.25, 90], abs=1e-4, rel=0)


@pytest.mark.parametrize(
    ("columns", "values", "message"),
    [
        ("x1 (%),y1,x2,y2", "1,2,3,4", "unit '%' is unknown"),
        ("x1,y1,x2,y2", "0.1,0.2,0.3,0.4", "fractions"),
        ("x1,y1,x2,y2", "1,5,2,5,30,5,40,5", "more cells"),
        ("x1,y1,x2,y2,mmsi", "1,2,3,4,1e30", "nine digits"),
    ],
)
def test_read_boxes_names_the_cause_of_an_error(tmp_path, columns, values, message):
    (path := tmp_path / "boxes.csv").write_text(f"time,{columns}\n{TIME},{values}")
    with pytest.raises(QuaysightError, match=message):
        read_boxes(path, Clock())
