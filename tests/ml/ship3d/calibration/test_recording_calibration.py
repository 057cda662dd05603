from dataclasses import asdict, replace
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from quaysight.ml.common.storage.history import Provenance, store_rows
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.ship3d.calibration import recording_calibration
from quaysight.ml.ship3d.calibration.correction import Calibration
from quaysight.ml.ship3d.calibration.recording_calibration import _confirms_fit, calibrate_recording
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.io.camera_file import write_camera_file
from quaysight.ml.ship3d.schemas import TABLES

CAMERA = Camera(35.0, 129.0, 40, 40, -2, 1920, 1080, 2000, 2000, 960, 540)
UNCERTAINTIES = {"pan_deg": 0.1, "tilt_deg": 0.1, "focal": 0.01, "height": 0.05, "clock_s": 0.5}
FIT = asdict(CAMERA) | {"recording": "pier", "source": "camera.yaml", "input_hash": "a"}
FIT |= {"found_by": "v1", "corrected": "pan_deg", "clock_correction_s": 3}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, True),
        ({"pan_deg": 40.09, "tilt_deg": -2.09, "fx": 2019, "height_m": 41.9, "clock_correction_s": 2.6}, True),
        ({"pan_deg": 39.89}, False),
        ({"tilt_deg": -2.11}, False),
        ({"roll_deg": 0.001}, False),  # it has no uncertainty
        ({"fx": 2021}, False),
        ({"height_m": 42.1}, False),
        ({"clock_correction_s": 3.6}, False),
        ({"distortion": (0.1, 0, 0, 0, 0)}, False),
        ({"corrected": "pan_deg, focal"}, False),
        ({"found_by": "v2"}, False),
        ({"input_hash": "edited"}, False),
        ({"moved_at": datetime(2026, 1, 1, tzinfo=UTC)}, False),
    ],
)
def test_confirms_fit_accepts_only_changes_within_the_uncertainties(change, expected):
    [stored] = TABLES["camera_calibration"].from_rows([FIT]).to_pylist()
    assert _confirms_fit(FIT | change, stored, UNCERTAINTIES) is expected


@pytest.mark.parametrize(("pan_deg", "expected_pan_deg"), [(42.05, 42), (42.5, 42.5)])
def test_calibrate_recording_reuses_a_confirmed_row(tmp_path, monkeypatch, pan_deg, expected_pan_deg):
    home, table = Home(tmp_path), TABLES["camera_calibration"]
    write_camera_file(CAMERA, home.get_inbox("ships") / "pier/camera.yaml")
    fits = (Calibration(replace(CAMERA, pan_deg=pan), 0, UNCERTAINTIES, ("pan_deg",)) for pan in (42, pan_deg))
    monkeypatch.setattr(recording_calibration, "calibrate", lambda *_: next(fits))
    arguments = InboxPartition(home, "ships", "pier"), [], pa.table({}), lambda: None
    [first] = calibrate_recording(*arguments)
    store_rows(home, "camera_calibration", table, "pier", table.from_rows([first]), Provenance("run", "version"))
    [second] = calibrate_recording(*arguments)
    assert (second["pan_deg"], second["uncertainty_pan_deg"]) == (expected_pan_deg, 0.1)
    assert (second["calibration_version"] == first["calibration_version"]) == (expected_pan_deg == 42)
