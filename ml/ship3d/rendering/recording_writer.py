"""Writes a rendered recording as a user would bring one: timed frames, a camera file and an NMEA log."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from quaysight.ml.common.io import images
from quaysight.ml.common.io.files import write_bytes
from quaysight.ml.ship3d.geometry.ground_truth import GroundTruth
from quaysight.ml.ship3d.io.camera_file import write_camera_file
from quaysight.ml.ship3d.io.recording import AIS
from quaysight.ml.ship3d.rendering.ais_log import generate_nmea_log
from quaysight.ml.ship3d.rendering.harbour import Harbour
from quaysight.ml.ship3d.rendering.scene import render_frame

START = datetime(2026, 1, 1, 12, tzinfo=UTC)


def write_recording(directory: Path, harbour: Harbour, frames: int, every_s: int = 3) -> dict[Path, GroundTruth]:
    """Write `frames` images, `every_s` seconds apart, and return the ground truth of each by its path."""
    ground_truths = {}
    for second in range(0, frames * every_s, every_s):
        path = directory / "frames" / f"{START + timedelta(seconds=second):%Y%m%dT%H%M%SZ}.jpg"
        rgb, ground_truths[path] = render_frame(harbour, second)
        images.save_image(path, rgb)
    write_camera_file(harbour.camera, directory / "camera.yaml")
    nmea_log = generate_nmea_log(harbour, int(START.timestamp()), frames * every_s)
    write_bytes(directory / AIS / "receiver.nmea", nmea_log.encode())
    return ground_truths
