from dataclasses import replace

import cv2
import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.geometry.geodesy import LocalFrame

GEOD = pyproj.Geod(ellps="WGS84")
LEVEL = Camera(35.07, 129.08, 20, 0, 0, 1280, 720, 2000, 2000, 640, 360)
cameras = st.builds(
    lambda k1, p1, **pose: replace(LEVEL, distortion=(k1, 0.02, p1, -p1 / 2, 0), **pose),
    st.floats(-0.4, 0.2),
    st.floats(-0.003, 0.003),
    height_m=st.floats(3, 100),
    pan_deg=st.floats(0, 360),
    tilt_deg=st.floats(-8, 3),
    roll_deg=st.floats(-10, 10),
    fx=st.floats(1100, 5000),
)


def get_water_position(range_m, bearing):
    return np.array([range_m * np.sin(bearing), range_m * np.cos(bearing), 0])


def test_camera_projects_the_real_site(real_data, csv_rows):
    rows = csv_rows(real_data / "camera-ais/expected.csv")
    columns = {name: np.array([float(row[name]) for row in rows]) for name in ("lat", "lon", "range_m", "u", "v")}
    camera = Camera(30.60027777777778, 114.32722222222222, 20, 352, -4, 2560, 1440, 2391.26, 2446.89, 1305.04, 855.214)
    positions = LocalFrame(camera.lat, camera.lon).convert_to_local(columns["lat"], columns["lon"])
    pixels = replace(camera, earth_radius_m=np.inf).project_points(np.pad(positions, ((0, 0), (0, 1))))
    assert np.abs(pixels - np.stack([columns["u"], columns["v"]], 1)).max() < 0.2
    assert np.hypot(*positions.T) == pytest.approx(columns["range_m"], abs=0.1)


@given(
    st.sampled_from([(35.1, 125.9999), (-33.86, 151.2), (-34.6, -59.9999), (0.001, 6), (-16.8, 179.999), (78.2, 12)])
    | st.tuples(st.floats(-79, 83), st.floats(-180, 180)),
    st.floats(0, 360),
    st.floats(50, 8000),
)
def test_local_frame_agrees_with_geodesics_across_zones_and_the_equator(camera, bearing, range_m):
    lon, lat, _ = GEOD.fwd(camera[1], camera[0], bearing, range_m)
    site = LocalFrame(*camera)
    [position] = positions = site.convert_to_local(np.array([lat]), np.array([lon]))
    assert position == pytest.approx(get_water_position(range_m, np.radians(bearing))[:2], abs=1e-4 * range_m)
    round_trip = site.convert_to_lat_lon(positions)
    assert GEOD.inv(lon, lat, round_trip[1][0], round_trip[0][0])[2] < 0.001


@given(cameras, st.floats(0, 1280), st.floats(0, 720))
def test_camera_round_trips_a_pixel_on_the_water(camera, x, y):
    bearing, descent = camera.unproject_pixels(np.array([x, y]))
    if descent > camera.horizon_dip * 1.01:
        assert camera.project_points(get_water_position(camera.compute_range(descent), bearing)) == pytest.approx(
            [x, y], abs=0.01
        )
    else:
        assert y < camera.compute_horizon_rows(x) + 0.5


@given(cameras, st.floats(-0.1, 0.1), st.floats(800, 5000))
def test_lens_distortion_matches_opencv(camera, off_axis, range_m):
    position = get_water_position(range_m, np.radians(camera.pan_deg) + off_axis)
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    expected = cv2.projectPoints(
        camera.transform_to_camera(position), np.zeros(3), np.zeros(3), matrix, np.array(camera.distortion)
    )
    assert camera.project_points(position) == pytest.approx(expected[0].ravel(), abs=0.01)


@given(cameras, st.floats(0.9, 2 * np.pi - 0.9))
def test_lens_folds_nothing_out_of_view_into_the_image(camera, off_axis):
    x, y = camera.project_points(get_water_position(1000, np.radians(camera.pan_deg) + off_axis))
    assert not (0 <= x <= camera.width and 0 <= y <= camera.height)


def test_camera_sign_conventions_and_horizon_dip():
    assert LEVEL.project_points(np.array([100, 1000, 0])) == pytest.approx([840, 400.14], abs=0.01)
    assert replace(LEVEL, pan_deg=90).project_points(np.array([1000, 100, 0]))[0] == pytest.approx(440)
    # Navigators' tables give a dip of 1.76 minutes times the root of the height in metres.
    assert LEVEL.compute_horizon_rows(640) - 360 == pytest.approx(2000 * np.radians(1.76 * 20**0.5 / 60), rel=0.03)
    assert replace(LEVEL, tilt_deg=2).compute_horizon_rows(640) > LEVEL.compute_horizon_rows(640) + 69
    left, right = replace(LEVEL, roll_deg=2).compute_horizon_rows(np.array([0, 1280]))
    assert left - right == pytest.approx(1280 * np.tan(np.radians(2)), abs=0.1)
    assert LEVEL.resize_image(640, 360).project_points(np.array([100, 1000, 0])) == pytest.approx(
        [420, 200.07], abs=0.01
    )
