"""The assets for a recording's frames and its camera."""

from collections.abc import Iterator
from functools import partial

import dagster as dg
import numpy as np
import pyarrow as pa
from pydantic import Field

from quaysight.assets.common.display import Events, build_output, build_warning_check, define_outs, define_table_asset
from quaysight.assets.common.health import check_ais_freshness
from quaysight.assets.partitions import RECORDINGS
from quaysight.ml.common.models.champion import ensure_local_champion
from quaysight.ml.common.storage.home import Home
from quaysight.ml.ship3d.calibration.recording_calibration import calibrate_recording
from quaysight.ml.ship3d.detection.proposals import load_proposal_detector
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.geometry.geodesy import get_local_frame
from quaysight.ml.ship3d.io.recording import build_camera, ingest_frames

_MAX_AIS_RANGE_M = 50_000
_MAX_STRETCH = 1.02
"""Encoders round frame sizes, as 1080 to 1088, by less than this."""


class FramesConfig(dg.Config):
    every_s: float = Field(default=1, ge=0, description="Seconds between the sampled frames of a video. 0 keeps all.")
    start: str | None = Field(default=None, description="The first frame's time, where the files have none.")
    fps: float | None = Field(default=None, gt=0, description="Frames a second, where the files do not say.")


class ProposerConfig(dg.Config):
    proposer: str | None = Field(
        default=None, description="A general detector, such as facebook/detr-resnet-50, in place of the champion."
    )


class CalibrationConfig(ProposerConfig):
    self_calibrate: bool = Field(default=True, description="If false, the camera file is used unchanged.")


@dg.multi_asset(
    name="frames",
    outs=define_outs(
        camera_frames="The photos and video frames in a recording, with their times.",
        frame_rejects="The recording's files that are damaged or no footage, and warnings about times.",
    ),
    partitions_def=RECORDINGS.definition,
    check_specs=[
        dg.AssetCheckSpec("every_file_read", asset="camera_frames", description="No footage was rejected."),
        dg.AssetCheckSpec("every_frame_timed", asset="camera_frames", description="AIS can label every frame."),
    ],
)
def ingest_footage(context: dg.AssetExecutionContext, config: FramesConfig, home: dg.ResourceParam[Home]) -> Events:
    rows, rejects = ingest_frames(RECORDINGS.get_partition(context, home), config.start, config.fps, config.every_s)
    yield build_output("camera_frames", rows, is_multi_asset=True)
    yield build_output("frame_rejects", rejects, is_multi_asset=True)
    for check_name, message, lost_frames in (
        ("every_file_read", "Some footage could not be used in full.", True),
        ("every_frame_timed", "Some frames have no time, or an uncertain one.", False),
    ):
        yield build_warning_check([row for row in rejects if row["lost_frames"] == lost_frames], message, check_name)


@define_table_asset(
    "camera_calibration",
    "The camera file, corrected where AIS and the horizon clearly say otherwise.",
    partitions_def=RECORDINGS.definition,
    check_specs=[
        dg.AssetCheckSpec("plausible", asset="camera_calibration", description="It fits frames and AIS."),
        dg.AssetCheckSpec("stands_still", asset="camera_calibration", description="One orientation fits all frames."),
        dg.AssetCheckSpec("ais_fresh", asset="camera_calibration", description="AIS runs as late as the frames do."),
    ],
)
def calibrate_camera(
    context: dg.AssetExecutionContext,
    config: CalibrationConfig,
    home: dg.ResourceParam[Home],
    camera_frames: pa.Table,
    ais_tracks: pa.Table,
) -> Events:
    recording, load_detector = RECORDINGS.get_partition(context, home), None
    if config.self_calibrate:
        load_detector = partial(load_proposal_detector, ensure_local_champion(home, "ships"), config.proposer)
    rows = calibrate_recording(recording, camera_frames.to_pylist(), ais_tracks, load_detector)
    yield build_output("camera_calibration", rows, {"note": "".join(row.get("note") or "" for row in rows)})
    moved = [{"note": row["note"]} for row in rows if row.get("moved_at")]
    yield build_warning_check(moved, "The camera has been moved.", "stands_still")
    problems = [{"problem": problem} for problem in _find_problems(build_camera(rows), camera_frames, ais_tracks)]
    yield build_warning_check(problems, "Check the camera file.", "plausible")
    yield check_ais_freshness(camera_frames, ais_tracks)


def _find_problems(camera: Camera | None, frames: pa.Table, tracks: pa.Table) -> Iterator[str]:
    """Yield a message for each way in which `camera` does not fit the `frames` or the AIS `tracks`."""
    if camera is None:
        yield "There is no camera.yaml, so ships get pixel boxes only, and AIS gives no labels."
        return
    sizes = frames.group_by(["width", "height"]).aggregate([]).to_pylist()
    if any(camera.compute_stretch(**size) > _MAX_STRETCH for size in sizes):
        yield "Some frames have another aspect ratio than the camera file's. They count as stretched, not cropped."
    local_frame = get_local_frame(camera.lat, camera.lon)
    positions = local_frame.convert_to_local(tracks["lat"].to_numpy(), tracks["lon"].to_numpy())
    if len(positions) and not (np.hypot(*positions.T) < _MAX_AIS_RANGE_M).any():
        yield f"No ship comes within {_MAX_AIS_RANGE_M // 1000} km of the camera. Are lat and lon swapped?"
