import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from quaysight.ml.common.io import images
from quaysight.ml.ship3d.ais.ingestion import read_messages
from quaysight.ml.ship3d.ais.track_store import open_track_store, select_tracks
from quaysight.ml.ship3d.ais.traffic import compute_traffic
from quaysight.ml.ship3d.calibration.fit import fit_camera
from quaysight.ml.ship3d.calibration.observations import ObservedBoxes
from quaysight.ml.ship3d.calibration.problem import MAX_PAIRS, NO_CHANGE, Problem
from quaysight.ml.ship3d.geometry.camera import Camera, polar_to_cartesian
from quaysight.ml.ship3d.geometry.geodesy import get_local_frame
from quaysight.ml.ship3d.geometry.projection import project_boxes
from quaysight.ml.ship3d.io.camera_file import read_camera_file, write_camera_file
from quaysight.ml.ship3d.options import AisOptions
from quaysight.pipelines.calibration import calibrate

CAMERA = Camera(35.0, 129.0, 40, 40, -2.16, 1920, 1080, 2000, 2000, 960, 540, roll_deg=1.22)
START_S = 1_654_315_512


@pytest.mark.parametrize("sways", [False, True])
def test_calibrate_keeps_user_settings_and_a_swaying_pose(tmp_path, sways):
    sea = np.random.default_rng(0).integers(50, 70, (540, 8, 3), np.uint8).repeat(240, 1)
    images.save_image(photo := tmp_path / "20260101T120000Z.png", np.vstack([np.full_like(sea, 200), sea]))
    write_camera_file(CAMERA, rough := tmp_path / "rough.yaml", sways=sways, name="mast", notes="East: 동쪽.")
    calibrate(photo, rough, out=tmp_path / "out.yaml")
    before, after = read_camera_file(rough), read_camera_file(tmp_path / "out.yaml")
    assert replace(after, camera=CAMERA) == before and (after.name, after.notes) == ("mast", "East: 동쪽.")
    assert (after.camera.tilt_deg, after.camera.roll_deg) == pytest.approx((-2.16, 1.22) if sways else (0, 0), abs=0.25)


def build_busy_port(directory, ship_count, box_count, frame_count):
    """Return the AIS tracks, and the exact boxes of the nearest ships."""
    rng, lines = np.random.default_rng(0), ["mmsi,time,lat,lon,sog,cog,heading,length,width"]
    positions = polar_to_cartesian(np.linspace(700, 8000, ship_count), np.radians(rng.uniform(18, 62, ship_count)))
    courses, lengths = rng.integers(0, 360, ship_count), rng.integers(30, 120, ship_count)
    for second in range(-80, 2 * frame_count + 90, 20):
        lats, lons = get_local_frame(CAMERA.lat, CAMERA.lon).convert_to_lat_lon(
            positions + polar_to_cartesian(2.0 * second, np.radians(courses))
        )
        for index, (lat, lon, course, length) in enumerate(zip(lats, lons, courses, lengths, strict=True)):
            lines.append(f"{440000000 + index},{START_S + second},{lat},{lon},3.9,{course},{course},{length},12")
    (directory / "log.csv").write_text("\n".join(lines))
    seconds = START_S + 2.0 * np.arange(frame_count)
    with open_track_store(read_messages([directory / "log.csv"], AisOptions(), [])) as store:
        traffic = compute_traffic(tracks := select_tracks(store, seconds), seconds, CAMERA)
    traffic = traffic[traffic.mmsi < 440000000 + box_count]
    boxes, truncation = project_boxes(traffic.boxes, CAMERA)
    return tracks, ObservedBoxes(seconds[traffic.time_indices], boxes, 0 * traffic.mmsi)[truncation == 0]


def test_calibration_problem_bounds_memory_in_a_busy_port(tmp_path):
    tracks, boxes = build_busy_port(tmp_path, ship_count=200, box_count=40, frame_count=80)
    tracemalloc.start()
    try:
        problem = Problem.from_tracks(replace(CAMERA, pan_deg=40.2), boxes, None, tracks)
        fit = fit_camera(problem, NO_CHANGE, tolerances=(12, 0))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert fit.estimate[0] == pytest.approx(-0.2, abs=0.05) and peak_bytes < 400e6
    assert 0.9 * MAX_PAIRS < len(problem.box_index) < 1.1 * MAX_PAIRS
