"""Exports labels as a KITTI directory, with overlays. Label files that a user has edited there are never lost."""

import json
import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.io import images
from quaysight.ml.common.io.files import hash_bytes, write_atomically, write_bytes
from quaysight.ml.common.io.paths import is_system_file
from quaysight.ml.common.parallel import map_ordered
from quaysight.ml.common.sampling import sample_evenly
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.io import kitti
from quaysight.ml.ship3d.io.box_rows import stack_columns
from quaysight.ml.ship3d.io.frame_labels import build_ground_truth, get_frame_key, group_by_frame
from quaysight.ml.ship3d.io.recording import CORRECTIONS, read_frame_images
from quaysight.ml.ship3d.overlay import draw_ships
from quaysight.ml.ship3d.rows import FrameRow, LabelRow

_MANIFEST = ".generated.json"
"""Each label file's hash as exported. It lies in label_2/, with a backup beside that directory."""

_logger = logging.getLogger(__name__)


def get_export_directory(recording: InboxPartition) -> Path:
    """Return the directory of the recording's KITTI files."""
    return recording.get_output_path(recording.home.labels)


def rescue_edits(recording: InboxPartition) -> list[Path]:
    """Move label files that were edited or added in the export to `corrections/`, and return their new paths.

    Without a manifest, an edit cannot be told from a generated file, so all files go to `replaced/` instead.
    """
    directory = get_export_directory(recording)
    files = [file for file in sorted(directory.glob("label_2/*")) if file.is_file() and file.name != _MANIFEST]
    if (hashes := _read_manifest(directory)) is None:
        for file in files:
            _archive_file(file, directory)
        if files:
            message = "%s is missing or damaged, so the label files are now in %s; copy any that you edited to %s"
            _logger.warning(
                message, directory / "label_2" / _MANIFEST, directory / "replaced", recording.directory / CORRECTIONS
            )
        return []
    corrections = []
    for file in files:
        if not is_system_file(file) and hash_bytes(data := file.read_bytes()) != hashes.get(file.name):
            correction = recording.directory / CORRECTIONS / file.name
            if correction.is_file() and correction.read_bytes() != data:
                _archive_file(correction, directory)
            write_bytes(correction, data)
            file.unlink()
            corrections.append(correction)
    return corrections


def export_kitti(
    recording: InboxPartition, labels: list[LabelRow], frames: list[FrameRow], camera: Camera, max_images: int
) -> Path | None:
    """Write label and calib files for every timed or corrected frame, and return the first overlay, if any."""
    directory, labels_by_frame = get_export_directory(recording), group_by_frame(labels)
    frames = [frame for frame in frames if frame["time"] or get_frame_key(frame) in labels_by_frame]
    label_texts, calibration_texts = {}, {}
    for frame in frames:
        rows = labels_by_frame.get(get_frame_key(frame), [])
        frame_camera = camera.resize_image(frame["width"], frame["height"])
        objects = kitti.build_labels(build_ground_truth(rows, frame_camera))
        distances = stack_columns([row for row in rows if row["kind"] == "ship"], ("dx_px", "dy_px"))
        name, distances = f"{frame['name']}.txt", np.pad(distances, ((0, len(objects) - len(distances)), (0, 0)))
        label_texts[name] = kitti.format_labels(objects, distances)
        calibration_texts[name] = kitti.format_calibration(frame_camera)
    manifest = json.dumps({name: hash_bytes(text.encode()) for name, text in label_texts.items()})
    _replace_directory(directory / "label_2", label_texts | {_MANIFEST: manifest}, lambda: rescue_edits(recording))
    write_bytes(directory / _MANIFEST, manifest.encode())
    _replace_directory(directory / "calib", calibration_texts)

    def write_images(frame_and_image: tuple[FrameRow, ImageArray]) -> Path:
        frame, rgb = frame_and_image
        ships = [row for row in labels_by_frame.get(get_frame_key(frame), []) if row["kind"] == "ship"]
        ground_truth, path = build_ground_truth(ships, camera), overlay_directory / f"{frame['name']}.jpg"
        captions = list(map(_format_caption, ships))
        images.save_image(directory / "image_2" / path.name, rgb)
        images.save_image(path, draw_ships(rgb, ground_truth.boxes, captions, ground_truth.boxes3d, camera))
        return path

    overlay_directory = recording.get_output_path(recording.home.overlays / "labels")
    shutil.rmtree(overlay_directory, ignore_errors=True)
    for image in directory.glob("image_2/*.jpg"):  # a growing recording gets another sample of frames each time
        if f"{image.stem}.txt" in label_texts:
            image.unlink()
    return min(map_ordered(write_images, read_frame_images(recording, sample_evenly(frames, max_images))), default=None)


def _read_manifest(export_directory: Path) -> dict[str, str] | None:
    for path in (export_directory / "label_2" / _MANIFEST, export_directory / _MANIFEST):
        with suppress(FileNotFoundError, ValidationError):
            return TypeAdapter(dict[str, str]).validate_json(path.read_bytes())
    return None


def _archive_file(file: Path, export_directory: Path) -> None:
    """Move `file` to `replaced/`, under a name that includes its hash."""
    data = file.read_bytes()
    write_bytes(export_directory / "replaced" / f"{file.stem}-{hash_bytes(data)[:8]}.txt", data)
    file.unlink()


def _replace_directory(
    directory: Path, texts: dict[str, str], before_swap: Callable[[], object] = lambda: None
) -> None:
    """Replace `directory` with the files in `texts` by renaming, so that a kill never leaves a partial one."""
    with write_atomically(directory) as staged:
        staged.mkdir()
        for name, text in texts.items():
            (staged / name).write_bytes(text.encode())
        before_swap()
        obsolete = staged.with_suffix(".old.partial")
        if directory.is_dir():
            directory.rename(obsolete)
    shutil.rmtree(obsolete, ignore_errors=True)


def _format_caption(ship: LabelRow) -> str:
    flags = {"size?": ship["size_assumed"], "heading?": ship["heading_assumed"], "doubtful": ship["doubtful"]}
    values = str(ship["mmsi"] or "no AIS"), f"{ship['range_m']:.0f} m", f"dy {ship['dy_px']:.1f}"
    return ", ".join([*values, *(flag for flag, is_set in flags.items() if is_set)])
