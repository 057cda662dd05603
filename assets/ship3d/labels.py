"""The labelling assets: boxes from AIS, their refinement, and the KITTI export."""

from collections.abc import Iterator

import dagster as dg
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from quaysight.assets.common.display import (
    Events,
    build_image_metadata,
    build_output,
    build_warning_check,
    define_outs,
    define_table_asset,
)
from quaysight.assets.partitions import ARRIVAL_TAG, RECORDINGS
from quaysight.assets.schemas import TABLES
from quaysight.assets.ship3d.camera import ProposerConfig
from quaysight.assets.version import get_code_version
from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.models.champion import ensure_local_champion
from quaysight.ml.common.parallel import map_ordered
from quaysight.ml.common.sampling import sample_evenly
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.common.storage.reviews import Reviews
from quaysight.ml.ship3d.calibration.recording_calibration import correct_track_times
from quaysight.ml.ship3d.detection.proposals import ProposalDetector, load_proposal_detector
from quaysight.ml.ship3d.io.frame_cache import map_frames_cached
from quaysight.ml.ship3d.io.frame_labels import FrameKey, get_frame_key
from quaysight.ml.ship3d.io.recording import AIS, build_camera, list_files_under, load_mount, read_frame_images
from quaysight.ml.ship3d.labelling.corrections import apply_corrections
from quaysight.ml.ship3d.labelling.export import export_kitti, get_export_directory, rescue_edits
from quaysight.ml.ship3d.labelling.from_ais import label_frames
from quaysight.ml.ship3d.labelling.pixel_distance import add_pixel_distances
from quaysight.ml.ship3d.labelling.reviewed import apply_reviews
from quaysight.ml.ship3d.labelling.snapping import snap_labels
from quaysight.ml.ship3d.rows import FrameRow


class LabellingConfig(dg.Config):
    max_gap_s: float = Field(default=60, gt=0, description="The longest gap between a moving ship's fixes to bridge.")
    max_range_m: float = Field(default=6000, gt=0, description="Ships farther away get no label.")


class RefiningConfig(ProposerConfig):
    snap: bool = Field(default=True, description="If false, the AIS labels are used unchanged.")
    proposer_frames: int = Field(default=300, ge=1, description="Frames for a proposer, at a second each.")


class ExportConfig(dg.Config):
    pictures: int = Field(default=200, ge=0, description="Frames, evenly spread, to write with an overlay each.")


@define_table_asset(
    "ais_labels",
    "A 3D box for each AIS ship in view. Values that AIS did not give are flagged as assumed.",
    partitions_def=RECORDINGS.definition,
    check_specs=[
        dg.AssetCheckSpec(
            "ais_overlaps_frames", asset="ais_labels", blocking=True, description="AIS overlaps in time and in view."
        )
    ],
)
def build_ais_labels(
    context: dg.AssetExecutionContext,
    config: LabellingConfig,
    home: dg.ResourceParam[Home],
    camera_frames: pa.Table,
    ais_tracks: pa.Table,
    camera_calibration: pa.Table,
) -> Events:
    recording = RECORDINGS.get_partition(context, home)
    mount = load_mount(recording, camera_calibration.to_pylist())
    tracks = correct_track_times(ais_tracks, camera_calibration)
    result = label_frames(camera_frames, tracks, mount, config.max_gap_s, config.max_range_m)
    assumed = {name: pc.sum(result.labels[name]).as_py() or 0 for name in ("size_assumed", "heading_assumed")}
    yield build_output("ais_labels", result.labels, {"ships": len(result.labels["mmsi"].unique())} | assumed)
    # Footage that arrives with no logs, or from a camera that moves, is there for detection, which is no failure.
    has_logs = bool(list_files_under(recording, AIS))
    is_blocking = ARRIVAL_TAG not in context.run.tags or (has_logs and not (mount and mount.moves))
    if result.error and is_blocking:
        RECORDINGS.retire_partition(home, context.partition_key, "refined_labels", "pixel_distance_labels")
    severity = dg.AssetCheckSeverity.ERROR if is_blocking else dg.AssetCheckSeverity.WARN
    yield dg.AssetCheckResult(passed=result.error is None, description=result.error, severity=severity)


@dg.multi_asset(
    name="corrections",
    outs=define_outs(
        refined_labels="The AIS labels, snapped to the ships in the image and scored, with corrections applied.",
        correction_rejects="The corrections that could not be used.",
    ),
    partitions_def=RECORDINGS.definition,
    check_specs=[dg.AssetCheckSpec("every_correction_used", asset="refined_labels", description="None was rejected.")],
)
def refine_labels(
    context: dg.AssetExecutionContext,
    config: RefiningConfig,
    home: dg.ResourceParam[Home],
    ais_labels: pa.Table,
    camera_frames: pa.Table,
    camera_calibration: pa.Table,
) -> Events:
    recording, camera = RECORDINGS.get_partition(context, home), build_camera(camera_calibration.to_pylist())
    for path in rescue_edits(recording):
        context.log.info(f"an edited label file is now {path}")
    frames, labels = camera_frames.to_pylist(), TABLES["refined_labels"].from_rows(ais_labels.to_pylist())
    if config.snap and camera and len(labels):
        labelled_keys = set(map(get_frame_key, labels.select(["source", "frame"]).to_pylist()))
        sample = [frame for frame in frames if get_frame_key(frame) in labelled_keys]
        sample = sample_evenly(sample, config.proposer_frames) if config.proposer else sample
        detector = load_proposal_detector(ensure_local_champion(home, "ships"), config.proposer)
        sizes = {frame["source"]: (frame["width"], frame["height"]) for frame in frames}
        labels = snap_labels(labels, _detect_boxes(recording, sample, detector), sizes, camera, detector)
    labels, rejects = apply_corrections(recording, labels, frames, camera)
    labels = apply_reviews(labels, frames, Reviews(recording))
    counts = {name: pc.sum(labels[name]).as_py() or 0 for name in ("corrected", "doubtful")}
    yield build_output("refined_labels", labels, counts, is_multi_asset=True)
    yield build_output("correction_rejects", rejects, is_multi_asset=True)
    yield build_warning_check(rejects, "Some corrections could not be used.")


@define_table_asset(
    "pixel_distance_labels",
    "The refined labels with their pixel distances dx and dy. It also writes KITTI files and overlays.",
    partitions_def=RECORDINGS.definition,
)
def export_labels(
    context: dg.AssetExecutionContext,
    config: ExportConfig,
    home: dg.ResourceParam[Home],
    refined_labels: pa.Table,
    camera_frames: pa.Table,
    camera_calibration: pa.Table,
) -> dg.Output[pa.Table]:
    recording, camera = RECORDINGS.get_partition(context, home), build_camera(camera_calibration.to_pylist())
    labels = add_pixel_distances(refined_labels, camera_frames, camera)
    metadata: dict[str, object] = {"kitti": dg.MetadataValue.path(get_export_directory(recording))}
    frames = camera_frames.to_pylist()
    if camera and (first_overlay := export_kitti(recording, labels.to_pylist(), frames, camera, config.pictures)):
        metadata["first_overlay"] = build_image_metadata(first_overlay.read_bytes())
    return build_output("pixel_distance_labels", labels, metadata)


def _detect_boxes(
    recording: InboxPartition, frames: list[FrameRow], detector: ProposalDetector
) -> list[tuple[FrameRow, tuple[FloatArray, FloatArray]]]:
    """Return each frame with its (n, 4) boxes in pixels and its (n,) scores. Cached frames are not decoded."""

    def detect_new_frames(rows: list[FrameRow]) -> Iterator[tuple[FrameKey, list[list[float]]]]:
        def detect_frame(item: tuple[FrameRow, ImageArray]) -> tuple[FrameKey, list[list[float]]]:
            return get_frame_key(item[0]), np.column_stack(detector.detect_boxes(item[1])).tolist()

        return map_ordered(detect_frame, read_frame_images(recording, rows))

    cache = recording.get_output_path(recording.home.root / "cache" / "proposals", ".json")
    settings = [get_code_version(), detector.name]
    results = map_frames_cached(detect_new_frames, frames, list[list[float]], cache, settings)
    arrays = ((frame, np.reshape(values, (-1, 5))) for frame, values in results)
    return [(frame, (array[:, :4], array[:, 4])) for frame, array in arrays]
