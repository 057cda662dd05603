"""The assets that detect and track ships in a recording's frames."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import dagster as dg
import pyarrow as pa
from pydantic import Field

from quaysight.assets.common.display import (
    Events,
    build_image_metadata,
    build_output,
    build_warning_check,
    define_table_asset,
)
from quaysight.assets.partitions import RECORDINGS
from quaysight.assets.version import get_code_version
from quaysight.ml.common.models.champion import ensure_local_champion
from quaysight.ml.common.models.model_card import load_cached_model
from quaysight.ml.common.sampling import sample_evenly
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.ship3d.calibration.recording_calibration import correct_track_times
from quaysight.ml.ship3d.detection.batch_inference import DetectionReport, detect_untracked_ships, track_detections
from quaysight.ml.ship3d.detection.predictor import DEFAULT_MIN_SCORE, ShipDetector
from quaysight.ml.ship3d.io.frame_cache import map_frames_cached
from quaysight.ml.ship3d.io.frame_labels import FrameKey, get_frame_key
from quaysight.ml.ship3d.io.frame_source import Frame
from quaysight.ml.ship3d.io.recording import load_mount, read_stored_frames
from quaysight.ml.ship3d.rows import FrameRow
from quaysight.ml.ship3d.tracking.ais_association import FrameDetections
from quaysight.ml.ship3d.tracking.smoothing import smooth_tracks, write_geojson
from quaysight.ml.ship3d.tracking.video import write_track_video


class DetectionConfig(dg.Config):
    min_score: float = Field(
        default=DEFAULT_MIN_SCORE, ge=0, le=1, description="Lower finds more ships, and false ones."
    )
    overlays: bool = Field(default=True, description="Write overlays to <home>/overlays.")
    max_overlays: int = Field(default=200, ge=1, description="Per recording, evenly spread. Others are deleted.")


class TracksConfig(dg.Config):
    video: bool = Field(default=False, description="Also write an overlay video to <home>/tracks.")


@define_table_asset(
    "ship_detections",
    "A recording's ships, detected by the champion, or by the shipped model until there is one.",
    partitions_def=RECORDINGS.definition,
    deps=["ship_champion"],
)
def detect_ships(
    context: dg.AssetExecutionContext,
    config: DetectionConfig,
    home: dg.ResourceParam[Home],
    camera_frames: pa.Table,
    camera_calibration: pa.Table,
    ais_tracks: pa.Table,
) -> dg.Output[pa.Table]:
    recording, frames = RECORDINGS.get_partition(context, home), camera_frames.sort_by("time").to_pylist()
    mount, report = load_mount(recording, camera_calibration.to_pylist()), DetectionReport()
    detector = load_cached_model(ShipDetector.load, ensure_local_champion(home, "ships"))
    overlays = recording.get_output_path(home.overlays / "ships") if config.overlays else None
    overlay_keys = set(map(get_frame_key, sample_evenly(frames, config.max_overlays)))

    def detect_new_frames(rows: list[FrameRow]) -> Iterator[tuple[FrameKey, FrameDetections]]:
        context.log.info(f"detecting ships in {len(rows)} of {len(frames)} frames")
        decoded = _decode_frames(recording, rows)
        return detect_untracked_ships(decoded, detector, mount, config.min_score, overlays, report, overlay_keys)

    mount_state = mount and (mount.camera, mount.sways, None if mount.poses is None else mount.poses.tobytes())
    settings = [get_code_version(), detector.version, repr(config), repr(mount_state)]
    cache = recording.get_output_path(home.root / "cache" / "detections", ".json")
    frame_detections = (
        replace(result, rows=[row | {"time": frame["time"]} for row in result.rows])  # JSON has no type for times
        for frame, result in map_frames_cached(detect_new_frames, frames, FrameDetections, cache, settings)
    )
    corrected_tracks = correct_track_times(ais_tracks, camera_calibration)
    detections = pa.concat_tables(track_detections(frame_detections, mount, corrected_tracks, report))
    for error in report.faults:
        context.log.warning(f"{error.source}: {error.reason}")
    overlay_files = _prune_overlays(overlays, config.max_overlays) if overlays else []
    metadata = {"first_overlay": build_image_metadata(overlay_files[0].read_bytes())} if overlay_files else None
    return build_output("ship_detections", _add_recording_columns(detections, recording, camera_calibration), metadata)


@define_table_asset(
    "ship_tracks",
    "Each ship's smoothed track. It also writes them as GeoJSON to <home>/tracks.",
    partitions_def=RECORDINGS.definition,
    check_specs=[dg.AssetCheckSpec("all_send_ais", asset="ship_tracks", description="Every ship matches one in AIS.")],
)
def smooth_ship_tracks(
    context: dg.AssetExecutionContext,
    config: TracksConfig,
    home: dg.ResourceParam[Home],
    ship_detections: pa.Table,
    camera_frames: pa.Table,
    camera_calibration: pa.Table,
) -> Events:
    recording, tracks = RECORDINGS.get_partition(context, home), smooth_tracks(ship_detections)
    write_geojson(tracks, geojson := recording.get_output_path(home.root / "tracks", ".geojson"))
    if config.video and len(camera_frames):
        mount = load_mount(recording, camera_calibration.to_pylist())
        frames = _decode_frames(recording, camera_frames.sort_by("time").to_pylist())
        write_track_video(frames, ship_detections, mount, geojson.with_suffix(".mp4"))
    metadata = {"geojson": dg.MetadataValue.path(geojson), "tracks": len(tracks["track_id"].unique())}
    yield build_output("ship_tracks", _add_recording_columns(tracks, recording, camera_calibration), metadata)
    unmatched = tracks.filter(tracks["no_ais"]).group_by("track_id").aggregate([("time", "min"), ("time", "count")])
    yield build_warning_check(unmatched.to_pylist(), "Some detected ships send no AIS.")


def _decode_frames(recording: InboxPartition, rows: list[FrameRow]) -> Iterator[Frame]:
    return (frame for _, frame in read_stored_frames(recording, rows))


def _prune_overlays(directory: Path, max_count: int) -> list[Path]:
    """Delete all but `max_count` evenly spread overlays in `directory`, and return those that remain."""
    files = sorted(directory.glob("*.jpg"))
    remaining_files = sample_evenly(files, max_count)
    for file in set(files).difference(remaining_files):
        file.unlink(missing_ok=True)
    return remaining_files


def _add_recording_columns(rows: pa.Table, recording: InboxPartition, calibration: pa.Table) -> pa.Table:
    """Return `rows` with the columns `recording` and `calibration_version`."""
    version = next(iter(calibration["calibration_version"].to_pylist()), None)
    rows = rows.add_column(0, "recording", pa.repeat(recording.name, len(rows)))
    return rows.append_column("calibration_version", pa.repeat(version, len(rows)))
