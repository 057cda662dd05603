"""Reads photos and videos as timed frames, for the commands and the assets."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io import images
from quaysight.ml.common.io.files import escape_path, hash_bytes, hash_file, read_file
from quaysight.ml.common.io.paths import list_input_files
from quaysight.ml.ship3d.io.clock import Clock
from quaysight.ml.ship3d.io.path_times import has_frame_counter
from quaysight.ml.ship3d.io.time_resolver import TimeResolver, TimeSource
from quaysight.ml.ship3d.rows import FrameColumns, RejectRow

_SIDECAR = re.compile(r"\.(csv|geojson|gz|jsonl?|log|md|nmea|parquet|srt|tsv|txt|xml|xmp|ya?ml|zip)", re.IGNORECASE)
_DEFAULT_FPS = 25
"""Spaces a bare stream's frames for sampling and tracking. It never gives them a time."""
_NO_FRAME_RATE = "it is a bare stream without timestamps, so its frames have no time; give fps"


@dataclass(frozen=True)
class Frame:
    """One photo or video frame, not yet decoded to RGB."""

    source: str
    input_hash: str
    index: int
    """From 0 in a video, and 0 for a photo."""
    time: datetime | None
    size: tuple[int, int]
    """Width and height. A photo's are as stored, so its EXIF orientation may swap them."""
    decode_rgb: Callable[[], ImageArray]
    """Returns the (height, width, 3) uint8 image, or raises BadInputError."""
    seconds: float | None = None
    """From the start of its video, and None for a photo."""
    time_source: str | None = None

    @property
    def columns(self) -> FrameColumns:
        return FrameColumns(
            source=self.source,
            input_hash=self.input_hash,
            frame=self.index,
            time=self.time,
            time_source=self.time_source,
        )


@dataclass(frozen=True)
class InputProblem:
    """An error or a warning about one input file."""

    source: str
    input_hash: str | None
    reason: str
    lost_frames: bool = True
    """False for a warning: the frames were used, but their times or ranges are missing or uncertain."""

    def to_row(self, recording: str) -> RejectRow:
        row = RejectRow(recording=recording, source=self.source, input_hash=self.input_hash, reason=self.reason)
        return row | {"lost_frames": self.lost_frames}


def is_sidecar(path: Path) -> bool:
    """Return True for logs, labels and notes, which often lie in a directory of footage."""
    return bool(_SIDECAR.fullmatch(path.suffix))


def sort_naturally(files: Iterable[tuple[str, Path]]) -> list[tuple[str, Path]]:
    """Return (source, path) pairs sorted by source, with frame 10 after frame 9."""
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file[0]))


def list_footage(paths: Iterable[Path], excluded_paths: Sequence[Path] = ()) -> list[tuple[str, Path]]:
    """Return (source, path) of each file in `paths`, and of the photos and videos in its directories."""
    files: dict[Path, tuple[str, Path]] = {}
    for path in paths:
        candidates = list_input_files([path], excluded_paths)
        footage = [(escape_path(file), file) for file in candidates if file == path or not is_sidecar(file)]
        files |= {file[1].absolute(): file for file in sort_naturally(footage)}
    return list(files.values())


def read_frames(files: Sequence[tuple[str, Path]], clock: Clock) -> Iterator[Frame | InputProblem]:
    """Yield the frames and errors of (source, path) pairs in order, then one warning for each kind of time problem."""
    resolver = TimeResolver(clock, {path.parent for _, path in files if has_frame_counter(path)})
    for source, path in files:
        input_hash = None
        try:
            # A Motion JPEG stream begins as a photo does.
            suffix, is_image = path.suffix.lower(), images.is_image(read_file(path, max_bytes=16))
            if suffix in images.SUFFIXES or (is_image and suffix not in (".mjpg", ".mjpeg")):
                data = read_file(path)
                yield _read_photo(source, path, input_hash := hash_bytes(data), data, resolver)
            else:
                yield from _read_video(source, path, input_hash := hash_file(path), resolver)
        except BadInputError as error:
            yield InputProblem(source, input_hash, str(error))
    for source, message in resolver.summarize_warnings():
        yield InputProblem(source, None, message, lost_frames=False)


def _read_photo(source: str, path: Path, input_hash: str, data: bytes, resolver: TimeResolver) -> Frame:
    clock, (time, time_source) = resolver.clock, resolver.resolve_photo(source, path, images.read_exif_time(data))
    if time and time_source == TimeSource.START:  # before decoding, so that a damaged photo still takes its turn
        resolver.next_start = time + timedelta(seconds=1 / clock.fps) if clock.fps else None
    try:
        image = images.inspect_image(data)
    except BadInputError:
        resolver.discard_warnings(source)
        raise
    time = time and clock.correct_time(time)
    return Frame(
        source, input_hash, 0, time, image.size, lambda: images.convert_to_rgb(image.decode()), None, time_source
    )


def _read_video(source: str, path: Path, input_hash: str, resolver: TimeResolver) -> Iterator[Frame]:
    from quaysight.ml.common.io.video import decode_frames  # FFmpeg is slow to import

    frames, clock, previous_s = decode_frames(path), resolver.clock, 0.0
    first = next(frames)
    start, time_source = resolver.resolve_video(source, path, first.header.tags, first.duration_s)
    for frame in chain([first], frames):
        seconds = frame.index / (clock.fps or _DEFAULT_FPS) if frame.seconds is None else frame.seconds
        error = _NO_FRAME_RATE if frame.seconds is None and not clock.fps else frame.timing_error
        time = start.astimezone(UTC) + timedelta(seconds=seconds) if start and not error else None
        if error and start:
            resolver.add_warning(source, error)
        if time_source == TimeSource.START:  # the next file follows only if this one's last frame has a time
            resolver.next_start = time and time + timedelta(seconds=seconds - previous_s or frame.duration_s)
        previous_s, time = seconds, time and clock.correct_time(time)
        frame_time_source = time_source if time else None
        yield Frame(source, input_hash, frame.index, time, frame.size, frame.convert_to_rgb, seconds, frame_time_source)
