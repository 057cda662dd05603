"""A recording's row of camera_calibration."""

from collections.abc import Callable
from dataclasses import asdict
from typing import cast

import pyarrow as pa

from quaysight.ml.common.io.files import combine_hashes, hash_file
from quaysight.ml.common.sampling import sample_evenly
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.common.storage.reviews import REVIEWS
from quaysight.ml.ship3d.ais.traffic import shift_to_camera_clock
from quaysight.ml.ship3d.calibration.correction import Calibration, calibrate
from quaysight.ml.ship3d.calibration.observations import MAX_FRAMES, observe_frames, read_boxes
from quaysight.ml.ship3d.detection.proposals import ProposalDetector
from quaysight.ml.ship3d.io.clock import Clock
from quaysight.ml.ship3d.io.recording import (
    CORRECTIONS,
    find_camera_file,
    find_named_table,
    list_files_under,
    read_frame_images,
)
from quaysight.ml.ship3d.labelling.export import rescue_edits
from quaysight.ml.ship3d.rows import CalibrationRow, FrameRow
from quaysight.ml.ship3d.schemas import TABLES


def calibrate_recording(
    recording: InboxPartition,
    frames: list[FrameRow],
    tracks: pa.Table,
    load_detector: Callable[[], ProposalDetector] | None,
) -> list[CalibrationRow]:
    """Return the recording's one row, or none without a camera file. Without `load_detector`, nothing is corrected."""
    if (camera_file := find_camera_file(recording)) is None:
        return []
    source, file = camera_file
    input_hash = hash_file(recording.get_file(source))
    stored = recording.home.get_table_file("camera_calibration", recording.name)
    stored_rows: list[CalibrationRow] = TABLES["camera_calibration"].read([stored] * stored.exists()).to_pylist()
    # People's corrections were made against one camera, and would not match their ships with another.
    pinned = rescue_edits(recording) or list_files_under(recording, CORRECTIONS) or list_files_under(recording, REVIEWS)
    if pinned and stored_rows and stored_rows[0]["input_hash"] == input_hash:
        return [stored_rows[0] | {"recording": recording.name, "source": source}]
    result, fit_columns = Calibration(file.camera), dict[str, object]()
    if load_detector and not (file.sways or find_named_table(recording, "poses")):
        boxes_path = find_named_table(recording, "boxes")
        detector = load_detector() if len(tracks) and not boxes_path else None
        matching_frames = [frame for frame in frames if file.camera.matches_shape(frame["width"], frame["height"])]
        images = read_frame_images(recording, sample_evenly(matching_frames, MAX_FRAMES))
        detected, horizon = observe_frames(((frame["time"], rgb) for frame, rgb in images), file.camera, detector)
        observed = read_boxes(boxes_path, Clock.from_options(file)) if boxes_path else detected
        result = calibrate(file.camera, observed, horizon, tracks)
        fit_columns = asdict(result) | {f"uncertainty_{name}": value for name, value in result.uncertainties.items()}
        fit_columns["corrected"] = ", ".join(result.corrected) or None
        fit_columns["found_by"] = recording.get_source(boxes_path) if boxes_path else detector and detector.name
    row = cast(CalibrationRow, fit_columns | asdict(result.camera))
    row |= {"recording": recording.name, "source": source, "input_hash": input_hash}
    # New footage moves every fit slightly, and a changed camera would have all frames detected again.
    if stored_rows and _confirms_fit(row, stored_rows[0], result.uncertainties):
        return stored_rows
    version = combine_hashes([repr(result.camera), repr(result.clock_correction_s)])[:12]
    return [row | {"calibration_version": version, "sways": file.sways, "weather": file.weather}]


def _confirms_fit(new: CalibrationRow, stored: CalibrationRow, uncertainties: dict[str, float]) -> bool:
    """Return True if the `new` fit makes the same corrections as the `stored` one, within its `uncertainties`."""
    keys = ("source", "input_hash", "found_by", "corrected", "moved_at")
    if not new.get("corrected") or any(new.get(key) != stored.get(key) for key in keys):
        return False
    if list(new["distortion"]) != stored["distortion"]:  # it may come from a separate lens file
        return False
    changes: dict[str, float] = {name: new[name] - stored[name] for name in ("pan_deg", "tilt_deg", "roll_deg")}
    changes |= {"focal": new["fx"] / stored["fx"] - 1, "height": new["height_m"] / stored["height_m"] - 1}
    changes["clock_s"] = (new["clock_correction_s"] or 0) - (stored["clock_correction_s"] or 0)
    return all(abs(change) <= uncertainties.get(name, 0) for name, change in changes.items())


def correct_track_times(tracks: pa.Table, calibration: pa.Table) -> pa.Table:
    """Return the AIS `tracks` with their times shifted to the camera's clock."""
    return shift_to_camera_clock(tracks, next(iter(calibration["clock_correction_s"].to_pylist()), None))
