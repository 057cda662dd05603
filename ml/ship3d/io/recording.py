"""A recording in the inbox: its camera file, its frames, and the directories for its logs and corrections."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.errors import BadInputError, QuaysightError
from quaysight.ml.common.io.files import combine_hashes
from quaysight.ml.common.io.paths import is_system_file
from quaysight.ml.common.parallel import map_ordered
from quaysight.ml.common.storage.inbox import LOOSE_FILES, InboxPartition
from quaysight.ml.common.storage.reviews import is_review
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.io.camera_file import CameraFile, read_camera_file
from quaysight.ml.ship3d.io.camera_pose import Mount, read_poses
from quaysight.ml.ship3d.io.clock import Clock
from quaysight.ml.ship3d.io.frame_source import Frame, InputProblem, is_sidecar, read_frames, sort_naturally
from quaysight.ml.ship3d.rows import CalibrationRow, CameraColumns, FrameColumns, FrameRow, RejectRow
from quaysight.ml.ship3d.schemas import CAMERA

AIS, CORRECTIONS = "ais", "corrections"
_NOT_FOOTAGE = f"it is not footage, so it gives no frames; if it is an AIS log, move it into {AIS}/"


def list_files_under(recording: InboxPartition, name: str) -> dict[str, Path]:
    """Return the recording's files under a directory called `name`, by source."""
    inbox = recording.home.get_inbox(recording.task)
    return {
        source: file
        for source, file in recording.files.items()
        if name in (part.casefold() for part in file.relative_to(inbox).parent.parts) and not is_system_file(file)
    }


def find_camera_file(recording: InboxPartition) -> tuple[str, CameraFile] | None:
    """Return the source and settings of the recording's camera file, if it has one."""
    sources = [
        source
        for source, file in recording.files.items()
        if file.suffix.lower() in (".yaml", ".yml") and not is_system_file(file)
    ]
    if len(sources) > 1:
        sources = [source for source in sources if Path(source).stem.casefold() == "camera"] or sources
    if len(sources) > 1:
        raise QuaysightError(
            f"{' and '.join(sources[:2])} could both be the camera file; keep one camera to a recording"
        )
    return (sources[0], read_camera_file(recording.get_file(sources[0]))) if sources else None


def find_named_table(recording: InboxPartition, name: str) -> Path | None:
    """Return the recording's `name`.csv or `name`.tsv, if it has one."""
    return next(
        (file for file in recording.files.values() if file.name.casefold() in (f"{name}.csv", f"{name}.tsv")), None
    )


def load_mount(recording: InboxPartition, calibration: list[CalibrationRow]) -> Mount | None:
    """Return the mount of a row of camera_calibration, with the recording's poses. None without a row."""
    if (camera := build_camera(calibration)) is None:
        return None
    poses, file = find_named_table(recording, "poses"), find_camera_file(recording)
    clock = Clock(file[1].zone) if file else Clock()
    return Mount(camera, bool(calibration[0]["sways"]), read_poses(poses, clock) if poses else None)


def build_camera(rows: Iterable[CameraColumns]) -> Camera | None:
    """Return the camera of the first row of camera_calibration, if there is one."""
    for row in rows:
        arguments: dict[str, Any] = {**row, "distortion": tuple(row["distortion"])}
        return Camera(**{column.name: arguments[column.name] for column in CAMERA})
    return None


def ingest_frames(
    recording: InboxPartition, start: str | None, fps: float | None, every_s: float
) -> tuple[list[FrameRow], list[RejectRow]]:
    """Return the rows of camera_frames, one in `every_s` seconds of video, and those of frame_rejects."""
    camera_file = find_camera_file(recording)
    other_files = list_files_under(recording, AIS) | list_files_under(recording, CORRECTIONS)
    files = [
        (source, file)
        for source, file in recording.files.items()
        if source not in other_files and not (is_system_file(file) or is_sidecar(file))
    ]

    def sample_frames(frames: Iterable[Frame | InputProblem]) -> Iterator[Frame | InputProblem]:
        previous_slot = 0
        for frame in frames:
            if isinstance(frame, Frame) and frame.seconds is not None and every_s:
                if (slot := int(frame.seconds / every_s + 1e-6)) == previous_slot and frame.index:
                    continue
                previous_slot = slot
            yield frame

    def build_row(frame: Frame | InputProblem) -> FrameRow | InputProblem:
        if isinstance(frame, InputProblem):
            return frame
        try:
            width, height = frame.decode_rgb().shape[1::-1] if frame.seconds is None else frame.size
        except BadInputError as error:
            return InputProblem(frame.source, frame.input_hash, str(error))
        name = _build_frame_name(recording, frame)
        return {"recording": recording.name, **frame.columns, "width": width, "height": height, "name": name}

    clock = Clock.from_options(camera_file[1] if camera_file else None, start, fps)
    frames: dict[str, FrameRow] = {}
    used_files = {find_named_table(recording, name) for name in ("boxes", "poses")}
    problems = [
        InputProblem(source, None, _NOT_FOOTAGE)
        for source, file in recording.files.items()
        if is_sidecar(file)
        and not (source in other_files or file in used_files or is_system_file(file) or is_review(file))
        and not (camera_file and source == camera_file[0])
    ]
    for row in map_ordered(build_row, sample_frames(read_frames(sort_naturally(files), clock))):
        if isinstance(row, InputProblem):
            problems.append(row)
        elif frames.setdefault(row["name"].casefold(), row) is not row:
            row["name"] += f"-{combine_hashes([row['source']])[:6]}"
            frames[row["name"].casefold()] = row
    return list(frames.values()), [problem.to_row(recording.name) for problem in problems]


def read_stored_frames[R: FrameColumns](recording: InboxPartition, rows: Iterable[R]) -> Iterator[tuple[R, Frame]]:
    """Yield each of `rows` with its frame, which has the row's time, file by file."""
    rows_by_source: dict[str, dict[int, R]] = defaultdict(dict)
    for row in rows:
        rows_by_source[row["source"]][row["frame"]] = row
    for source, pending_rows in rows_by_source.items():
        items = read_frames([(source, recording.get_file(source))], Clock())
        for frame in (item for item in items if isinstance(item, Frame) and item.index in pending_rows):
            columns: FrameColumns = pending_rows[frame.index]
            if frame.input_hash == columns["input_hash"]:
                timed_frame = replace(frame, time=columns["time"], time_source=columns.get("time_source"))
                yield pending_rows.pop(frame.index), timed_frame
            if not pending_rows:
                break
        if pending_rows:
            raise QuaysightError(f"{source} changed or is gone; ingest its recording again")


def read_frame_images[R: FrameColumns](recording: InboxPartition, rows: Iterable[R]) -> Iterator[tuple[R, ImageArray]]:
    """Yield each of `rows` with its decoded RGB image."""
    return ((row, frame.decode_rgb()) for row, frame in read_stored_frames(recording, rows))


def _build_frame_name(recording: InboxPartition, frame: Frame) -> str:
    """Return a file stem from the frame's path in the recording, so that other files never change it."""
    parts = Path(frame.source).with_suffix("").parts[2 if recording.name == LOOSE_FILES else 3 :]
    name = re.sub(r"[^\w.+-]", "_", "-".join(parts)).lstrip(".")
    short = name if len(name.encode()) <= 150 else f"{name[-35:]}-{combine_hashes([name])[:8]}"
    return short if frame.seconds is None else f"{short}-{frame.index:06}"
