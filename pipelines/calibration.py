"""The Python call behind `quaysight calibrate`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.errors import BadInputError, QuaysightError
from quaysight.ml.common.io.paths import PathLike, to_path_list
from quaysight.ml.common.models.champion import get_champion_directory
from quaysight.ml.common.sampling import sample_evenly
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.outputs import Output, check_outputs
from quaysight.ml.ship3d.ais.ingestion import parse_ais_options, read_messages
from quaysight.ml.ship3d.ais.reader import LogReport, describe_reports
from quaysight.ml.ship3d.ais.track_store import open_track_store, select_tracks
from quaysight.ml.ship3d.calibration import correction
from quaysight.ml.ship3d.calibration.correction import Calibration
from quaysight.ml.ship3d.calibration.observations import MAX_FRAMES, observe_frames, read_boxes
from quaysight.ml.ship3d.detection.proposals import load_proposal_detector
from quaysight.ml.ship3d.io.camera_file import CameraFile, read_camera_file, write_camera_file
from quaysight.ml.ship3d.io.clock import Clock
from quaysight.ml.ship3d.io.frame_source import Frame, InputProblem, list_footage, read_frames

__all__ = ["Calibration", "calibrate"]

_SWAYS_NOTE = "nothing is corrected, since sways is true and each frame is levelled by its horizon"


def calibrate(
    paths: PathLike | Iterable[PathLike],
    camera: PathLike,
    *,
    ais: PathLike | Iterable[PathLike] = (),
    boxes: PathLike | None = None,
    out: PathLike | None = None,
    proposer: str | None = None,
    date_order: str | None = None,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    ais_time_zone: str | None = None,
    encoding: str | None = None,
    start: str | datetime | None = None,
    fps: float | None = None,
    home: PathLike | None = None,
    say: Callable[[str], None] = lambda _: None,
    progress: Callable[[int, int | None], None] = lambda done, total: None,
) -> Calibration:
    """Return the camera fitted to the footage under `paths`, drawn `boxes`, or both. `say` receives warnings."""
    file, logs, reports = read_camera_file(Path(camera)), to_path_list(ais), list[LogReport]()
    options = parse_ais_options(date_order, columns, units, ais_time_zone, encoding)
    clock = Clock.from_options(file, start, fps, options.date_order)
    files = list_footage(to_path_list(paths), excluded_paths=logs)
    if not (files or boxes):
        raise QuaysightError("there is nothing to calibrate from; give footage, or --boxes")
    check_outputs([Output("out", out, (".yaml", ".yml"))], [*to_path_list(paths), camera, boxes, *logs], home)
    if file.sways:
        return _save_result(Calibration(file.camera, note=_SWAYS_NOTE), file, out)
    # A video's length is known only at its end. Counting first decodes it twice, but holds no frames in memory.
    total = 0
    for total, _ in enumerate((frame for frame in read_frames(files, clock) if isinstance(frame, Frame)), 1):
        progress(total, None)
    sampled_indices = set(sample_evenly(range(total), MAX_FRAMES))

    def read_images() -> Iterator[tuple[datetime | None, ImageArray]]:
        count = 0
        for frame in read_frames(files, clock):
            try:
                if isinstance(frame, InputProblem):
                    raise BadInputError(frame.reason)
                progress(count := count + 1, total)
                if count - 1 in sampled_indices:
                    if not file.camera.matches_shape(*(rgb := frame.decode_rgb()).shape[1::-1]):
                        raise BadInputError("its shape is not the camera file's, so it is skipped")
                    yield frame.time, rgb
            except BadInputError as error:
                say(f"{frame.source}: {error}")

    with open_track_store(read_messages(logs, options, reports)) as store:
        for log, message in describe_reports(reports):
            say(f"{log.source}: {message}")
        detector = None
        if len(store) and not boxes:
            detector = load_proposal_detector(get_champion_directory(Home.from_path(home), "ships"), proposer)
        detected, horizon = observe_frames(read_images(), file.camera, detector)
        observed = read_boxes(Path(boxes), clock) if boxes else detected
        tracks = select_tracks(store, observed.seconds)
    return _save_result(correction.calibrate(file.camera, observed, horizon, tracks), file, out)


def _save_result(result: Calibration, file: CameraFile, out: PathLike | None) -> Calibration:
    """Write the corrected camera to `out`, if any, with the other settings of `file`. Return `result`."""
    if out is not None:
        offset_s = round(file.clock_offset_s + result.clock_correction_s, 3)
        settings = {name: getattr(file, name) for name in ("sways", "weather", "name", "notes")}
        zone = file.zone and str(file.zone)
        write_camera_file(result.camera, Path(out), result.note, clock_offset_s=offset_s, time_zone=zone, **settings)
    return result
