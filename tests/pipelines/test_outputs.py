"""No output replaces an input, a file among the inputs, or a file that a home stores."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from quaysight.ml.common.errors import QuaysightError
from quaysight.pipelines import api, calibration, ships

LOG = "mmsi,time,lat,lon\n211000001,2022-06-04T04:05:00Z,35.08,129.09\n"
CAMERA = "lat: 35\nlon: 129\nheight_m: 20\npan_deg: 90\ntilt_deg: -2\nwidth: 320\nheight: 192\nhfov_deg: 50\n"


@pytest.fixture(autouse=True)
def user_files(tmp_path, monkeypatch, write_video):
    monkeypatch.chdir(tmp_path)
    for name in ("logs/day1.csv", "logs/day2.csv", "logs/day3.geojson", "visit/drafts.csv", "site/inbox/ships/a.csv"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(LOG)
    Path("camera.yaml").write_text(CAMERA)
    for name in ("visit/bow.jpg", "visit/check.jpg"):
        Image.new("RGB", (320, 192), "grey").save(name)
    Path("footage").mkdir()
    write_video(Path("footage/20220604T040500Z.mp4"), [np.zeros((192, 320, 3), np.uint8)] * 2)
    Path("link.csv").symlink_to("logs/day1.csv")
    Path("hard.csv").hardlink_to("logs/day2.csv")


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ships.ais("logs", "logs/day1.csv"), "did not write"),
        (lambda: ships.ais("logs", "visit/../logs/day1.csv"), "did not write"),
        (lambda: ships.ais("link.csv", "logs/day1.csv"), "both an input and the output"),
        (lambda: ships.ais("logs/day2.csv", "hard.csv"), "both an input and the output"),
        (lambda: ships.ais("logs", "site/inbox/ships/a.csv"), "inbox"),
        (lambda: ships.ais("logs", "s3://bucket/a.parquet"), "local path"),
        (lambda: ships.ais("logs", Path("gs://bucket/a.parquet")), "local path"),
        (lambda: ships.ais("logs/day2.csv", "logs/day1.csv"), "did not write"),
        (lambda: ships.ais("logs", "camera.yaml/a.csv"), "is a file, not a directory"),
        (lambda: ships.ais("logs", "a.xlsx"), r"ends in \.parquet or \.csv"),
        (lambda: api.read("visit", out="visit/drafts.csv"), "did not write"),
        (lambda: api.read("visit/bow.jpg", out="visit/drafts.csv"), "did not write"),
        (lambda: api.read(["visit/bow.jpg", "hard.csv"], out="hard.csv"), "both an input and the output"),
        (lambda: api.read("visit", out="a.csv", frames="./a.csv"), "--out names it too"),
        (lambda: api.read("visit", overlays="s3://bucket/overlays"), "local path"),
        (lambda: api.read("visit", overlays="camera.yaml"), "name a directory"),
        (lambda: api.register("visit/check.jpg", "visit/bow.jpg", "visit"), "both an input and the output"),
        (lambda: ships.detect("footage", print, video="footage/20220604T040500Z.mp4"), "did not write"),
        (lambda: ships.detect("footage", "logs/day1.csv", camera="camera.yaml", ais="logs"), "did not write"),
        (
            lambda: ships.detect("footage", print, camera="camera.yaml", ais="logs", tracks="logs/day3.geojson"),
            "did not write",
        ),
        (lambda: calibration.calibrate("footage", "camera.yaml", out="camera.yaml"), "both an input and the output"),
    ],
)
def test_check_outputs_refuses_and_changes_nothing(call, message):
    before = read_all_files()
    with pytest.raises(QuaysightError, match=message):
        call()
    assert read_all_files() == before
    assert not list(Path().glob("*:"))


@pytest.mark.parametrize("name", ["logs/positions.csv", "logs/positions.parquet"])
def test_ais_replaces_and_does_not_read_its_earlier_output(name):
    Path("logs/day3.geojson").unlink()
    assert [sum(report.positions for report in ships.ais("logs", name)) for _ in range(2)] == [2, 2]


def test_read_refuses_to_replace_another_commands_table():
    ships.ais("logs/day1.csv", "visit/positions.parquet")
    with pytest.raises(QuaysightError, match="did not write"):
        api.read("visit", out="visit/positions.parquet")


def test_detect_replaces_its_earlier_outputs_among_the_footage():
    options = {"camera": "camera.yaml", "tracks": "footage/tracks.geojson", "video": "footage/tracks.mp4"}
    assert [ships.detect("footage", "footage/ships.csv", **options).frames for _ in range(2)] == [2, 2]


def test_read_gives_an_unlistable_directory_a_row_and_continues(monkeypatch):
    Path("visit/locked").mkdir()
    scandir = os.scandir

    def scan_unless_locked(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_unless_locked)
    reasons = {Path(reading.source).name: reading.reason for reading in api.read("visit")}
    assert "cannot be listed" in reasons["locked"] and "bow.jpg" in reasons
