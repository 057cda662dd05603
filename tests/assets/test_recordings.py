"""Recordings that grow, have odd names, or are edited and interrupted."""

import shutil

import pytest

from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import LOOSE_FILES, InboxPartition, list_partitions
from quaysight.ml.ship3d.detection.predictor import ShipDetector
from quaysight.ml.ship3d.labelling.export import rescue_edits
from quaysight.ml.ship3d.rendering.recording_writer import write_recording
from quaysight.pipelines.deploy.instance import run_job
from quaysight.pipelines.tables import current

CONFIG = {"camera_calibration": {"self_calibrate": False}, "ship_detections": {"max_overlays": 2}}


@pytest.fixture(scope="module")
def recording(tmp_path_factory, port):
    write_recording(directory := tmp_path_factory.mktemp("recording"), port, 3, every_s=7)
    return directory


def test_process_recording_detects_only_new_files_under_a_long_name(tmp_path, recording, monkeypatch):
    home, name = Home(tmp_path), "港" * 84
    directory = shutil.copytree(recording, home.get_inbox("ships") / name)
    (directory / "receiver.nmea").write_text("misplaced")
    last_frame = max(directory.rglob("*.jpg"))
    last_frame.rename(tmp_path / "later.jpg")
    run_job(home, "process_recording", name, CONFIG)
    assert current("frame_rejects", home=tmp_path)["source"].to_pylist() == [f"inbox/ships/{name}/receiver.nmea"]

    calls, detect = [], ShipDetector.detect
    monkeypatch.setattr(ShipDetector, "detect", lambda *arguments: calls.append(1) or detect(*arguments))
    (tmp_path / "later.jpg").rename(last_frame)
    run_job(home, "process_recording", name, CONFIG)
    assert len(calls) == 2  # the new frame, for detection and for labelling
    assert len(list(home.overlays.glob("ships/*/*.jpg"))) == 2 and len(list(tmp_path.glob("tracks/*.geojson"))) == 1

    incremental = current("ship_detections", home=tmp_path)
    next(tmp_path.glob("cache/detections/*")).write_text("null")
    run_job(home, "detect_recording", name, {"ship_detections": {"max_overlays": 2}})
    assert len(calls) == 5 and incremental["mmsi"].null_count < len(incremental)
    assert current("ship_detections", home=tmp_path) == incremental


def test_label_recording_applies_only_real_edits_of_loose_files(tmp_path, recording):
    home = Home(tmp_path)
    shutil.copytree(recording / "ais", home.get_inbox("ships") / "ais")
    for file in (recording / "camera.yaml", *recording.rglob("*.jpg")):
        shutil.copy(file, home.get_inbox("ships"))
    run_job(home, "process_recording", LOOSE_FILES, CONFIG)
    labels = home.labels / LOOSE_FILES / "label_2"
    min(labels.glob("*.txt")).write_text("")
    (labels / ".generated.json").unlink()
    run_job(home, "label_recording", LOOSE_FILES)
    corrected = [row["kind"] for row in current("refined_labels", home=tmp_path).to_pylist() if row["corrected"]]
    assert corrected == ["none"] and list(list_partitions(home, "ships")) == [LOOSE_FILES]

    (labels / ".generated.json").write_text("")
    (labels.parent / ".generated.json").unlink()
    assert (
        rescue_edits(InboxPartition(home, "ships", LOOSE_FILES)) == []
        and len(list(labels.parent.glob("replaced/*"))) == 3
    )
    assert len(list(home.get_inbox("ships").glob("corrections/*"))) == 1
