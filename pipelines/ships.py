"""The Python calls behind `quaysight ais`, `detect` and `score`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import escape_path
from quaysight.ml.common.io.paths import PathLike, list_input_files, to_path_list
from quaysight.ml.common.models.champion import get_champion_directory
from quaysight.ml.common.models.model_card import load_cached_model
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.outputs import TABLE_SUFFIXES, Output, check_outputs
from quaysight.ml.common.storage.tables import write_parts, write_table
from quaysight.ml.ship3d.ais.ingestion import parse_ais_options, read_messages
from quaysight.ml.ship3d.ais.reader import LogReport, describe_reports, read_logs
from quaysight.ml.ship3d.ais.track_store import open_track_store
from quaysight.ml.ship3d.detection.batch_inference import DetectionReport, detect_frames
from quaysight.ml.ship3d.detection.predictor import DEFAULT_MIN_SCORE, ShipDetector
from quaysight.ml.ship3d.evaluation import scoring
from quaysight.ml.ship3d.evaluation.scoring import Score
from quaysight.ml.ship3d.io import kitti
from quaysight.ml.ship3d.io.camera_file import read_camera_file
from quaysight.ml.ship3d.io.camera_pose import Mount, read_poses
from quaysight.ml.ship3d.io.clock import Clock
from quaysight.ml.ship3d.io.frame_source import InputProblem, list_footage, read_frames
from quaysight.ml.ship3d.schemas import DETECTIONS, POSITIONS, SCORES, TRACKS
from quaysight.ml.ship3d.tracking.smoothing import smooth_tracks, write_geojson
from quaysight.ml.ship3d.tracking.video import write_track_video

__all__ = ["DetectionReport", "LogReport", "Score", "ais", "detect", "score"]

type Out = PathLike | Callable[[pa.Table], object]

_NO_OVERLAP_MESSAGE = (
    "no AIS falls at the frames' times, so no ship has an MMSI; check their names, --start and time_zone"
)


def ais(
    paths: PathLike | Iterable[PathLike],
    out: Out,
    *,
    date_order: str | None = None,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    ais_time_zone: str | None = None,
    encoding: str | None = None,
    progress: Callable[[int, int | None], None] = lambda done, total: None,
) -> list[LogReport]:
    """Write the position reports in the AIS logs under `paths` to `out`, and return a report on each log.

    `out` is a .parquet or .csv file, or a function that receives the table part by part. `columns` and `units` map
    keys such as `lat` and `sog` to a column's name and unit. `ais_time_zone` is the zone of times that name none.
    """
    input_paths = to_path_list(paths)
    output = Output("out", None if callable(out) else out, columns=POSITIONS.schema.names)
    files = list_input_files(input_paths, excluded=check_outputs([output], input_paths))
    reports: list[LogReport] = []
    options = parse_ais_options(date_order, columns, units, ais_time_zone, encoding)
    messages = read_logs([(escape_path(file), file) for file in files], options, reports)

    def select_positions() -> Iterator[pa.Table]:
        row_count = 0
        for part in (part.select(POSITIONS.schema.names) for part in messages):
            yield (positions := part.filter(part["lat"].is_valid()) if part["lat"].null_count else part)
            progress(row_count := row_count + len(positions), None)
        progress(row_count, row_count)

    _write_output(select_positions(), POSITIONS.schema, out)
    return reports


def detect(
    paths: PathLike | Iterable[PathLike],
    out: Out,
    *,
    camera: PathLike | None = None,
    ais: PathLike | Iterable[PathLike] | None = None,
    date_order: str | None = None,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    ais_time_zone: str | None = None,
    encoding: str | None = None,
    poses: PathLike | None = None,
    tracks: PathLike | None = None,
    video: PathLike | None = None,
    overlays: PathLike | None = None,
    start: str | datetime | None = None,
    fps: float | None = None,
    min_score: float | None = None,
    model: PathLike | None = None,
    home: PathLike | None = None,
    progress: Callable[[int, int | None], None] = lambda done, total: None,
) -> DetectionReport:
    """Detect the ships in the photos and videos under `paths`. `out` and the AIS options are as for `ais`.

    A file that cannot be read is listed in the report. A missing path or a wrong setting raises QuaysightError.
    """
    score_threshold = DEFAULT_MIN_SCORE if min_score is None else min_score
    if not 0 <= score_threshold <= 1:
        raise QuaysightError(f"min_score must be in [0, 1], got {min_score}")
    camera_file = None if camera is None else read_camera_file(Path(camera))
    options, log_reports = parse_ais_options(date_order, columns, units, ais_time_zone, encoding), list[LogReport]()
    clock = Clock.from_options(camera_file, start, fps, options.date_order)
    overlay_directory = None if overlays is None else Path(overlays)
    if camera_file is None and (ais is not None or poses or tracks):
        raise QuaysightError("AIS, poses and tracks need a camera file; give one with --camera")
    input_paths, logs = to_path_list(paths), [] if ais is None else to_path_list(ais)
    outputs = [
        Output("out", None if callable(out) else out, columns=DETECTIONS.schema.names),
        Output("tracks", tracks, (".geojson", *TABLE_SUFFIXES), TRACKS.schema.names),
        Output("video", video, (".mp4",)),
        Output("overlays", overlays, ()),
    ]
    output_paths = check_outputs(outputs, [*input_paths, *logs, poses, camera], home)
    files = list_footage(input_paths, excluded_paths=output_paths + logs)
    report, pose_clock = DetectionReport(), Clock(clock.zone, date_order=options.date_order)
    vessel_poses = read_poses(Path(poses), pose_clock) if poses else None
    mount = Mount(camera_file.camera, camera_file.sways, vessel_poses) if camera_file else None
    model_directory = get_champion_directory(Home.from_path(home), "ships") if model is None else Path(model)
    detector = load_cached_model(ShipDetector.load, model_directory)
    with open_track_store(read_messages(logs, options, log_reports)) as store:
        report.faults += [
            InputProblem(log.source, log.input_hash, message, lost_frames=log.fault is not None)
            for log, message in describe_reports(log_reports)
        ]
        ais_tracks = store if logs else None
        parts: Iterable[pa.Table] = detect_frames(
            read_frames(files, clock), detector, mount, ais_tracks, score_threshold, overlay_directory, report, progress
        )
        _write_output(parts := list(parts) if tracks or video else parts, DETECTIONS.schema, out)
    if tracks:
        write = write_geojson if Path(tracks).suffix.lower() == ".geojson" else write_table
        write(smooth_tracks(pa.concat_tables(parts)), Path(tracks))
    if video and report.frames:
        write_track_video(read_frames(files, clock), pa.concat_tables(parts), mount, Path(video))
    if logs and report.ships and not report.ships_with_ais:
        report.faults.append(InputProblem(escape_path(logs[0]), None, _NO_OVERLAP_MESSAGE, lost_frames=False))
    progress(report.frames, report.frames)
    return report


def _write_output(parts: Iterable[pa.Table], schema: pa.Schema, out: Out) -> None:
    if callable(out):
        for part in parts:
            out(part)
    else:
        write_parts(parts, schema, Path(out))


def score(
    labels: PathLike,
    predictions: PathLike,
    *,
    class_name: str | None = None,
    iou: float | None = None,
    out: PathLike | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> list[Score]:
    """Return the scores for two directories of KITTI files. The default class is the most common label."""
    if iou is not None and not 0 <= iou < 1:
        raise QuaysightError(f"iou must be in [0, 1), got {iou}")
    check_outputs([Output("out", out, columns=SCORES.schema.names)])
    label_files, prediction_files = kitti.list_label_files(Path(labels)), kitti.list_label_files(Path(predictions))
    if not label_files:
        raise QuaysightError(f"{labels} holds no .txt files; name the directory that holds the label files")
    if prediction_files and prediction_files.keys().isdisjoint(label_files):
        raise QuaysightError(f"no file in {predictions} has the name of one in {labels}; frames are matched by name")
    ground_truth = kitti.read_objects(list(label_files.values()))
    detections = kitti.read_objects([prediction_files.get(frame) for frame in label_files])
    classes = Counter(name for name in ground_truth.classes.tolist() if name != kitti.IGNORED)
    name = (class_name or max(classes, key=classes.__getitem__, default="")).casefold()
    if name not in classes:
        raise QuaysightError(f"no label is of class {name!r}; the labels have: {', '.join(classes) or 'none'}")
    iou = (0.7 if name == "car" else 0.5) if iou is None else iou
    say(f"Class {name}, IoU {iou:g}, {len(label_files)} frames.")
    if missing_count := len(label_files.keys() - prediction_files.keys()):
        say(f"{missing_count} frames have no prediction file, and count as having no detections.")
    if extra_count := len(prediction_files.keys() - label_files.keys()):
        say(f"{extra_count} prediction files have no label file, and are left out.")
    scores = scoring.compute_scores(ground_truth, detections, name, iou)
    if out is not None:
        write_table(SCORES.from_rows(scores), Path(out))
    return scores
