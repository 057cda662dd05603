"""Decodes video files frame by frame. Every failure is raised as BadInputError."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

import av
import numpy as np

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.images import MAX_PIXELS
from quaysight.ml.common.io.video_timeline import Timeline, find_avi_loss_time

_BARE_FORMATS = ("h264", "hevc", "m4v", "jpeg_pipe", "mjpeg")
"""Elementary streams, which store no timestamps. FFmpeg invents them at 25 frames a second."""
# Playlists and other formats that name further files or addresses are excluded.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,mxf,ogg,dhav,gif," + ",".join(_BARE_FORMATS),
    "protocol_whitelist": "",
    "max_pixels": str(MAX_PIXELS),
}
_AV_ERRORS = (av.FFmpegError, OSError, ValueError)
_MAX_PIXEL_ASPECT = 4
"""The largest predefined ratio in H.264 is 32:11. Beyond this limit the tag is damaged, and is ignored."""
_MAX_MISSING_FRAMES = 2.5
"""A complete video may end this many frame intervals before its header's duration."""
_RESERVED_COLORSPACE, _UNSPECIFIED_COLORSPACE = 3, 2


@dataclass(frozen=True)
class VideoHeader:
    tags: Mapping[str, str]
    """The metadata of the stream and the container, with lower-case keys."""
    duration_s: float
    """0 if the header states none."""
    pixel_aspect: float
    is_transposed: bool
    steps: tuple[int, int]
    """For rows and columns after the transposition: -1 reverses that axis, and 1 keeps it."""


@dataclass(frozen=True)
class VideoFrame:
    index: int
    seconds: float | None
    """From the first frame. None in a bare stream."""
    header: VideoHeader
    _frame: av.VideoFrame
    timing_error: str | None = None
    """If set, why `seconds` is only extrapolated from the previous frames."""

    @property
    def duration_s(self) -> float:
        return self.header.duration_s

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as displayed: upright, and enlarged on one axis to square pixels."""
        aspect = self.header.pixel_aspect
        size = round(self._frame.width * max(aspect, 1)), round(self._frame.height / min(aspect, 1))
        return size[::-1] if self.header.is_transposed else size

    def convert_to_rgb(self, longest_side: int | None = None) -> ImageArray:
        """Return the (height, width, 3) uint8 image as displayed, reduced if it exceeds `longest_side` pixels."""
        scale = min((longest_side or math.inf) / max(self.size), 1)
        size = [max(round(side * scale), 1) for side in self.size]
        width, height = size[::-1] if self.header.is_transposed else size
        if width * height > MAX_PIXELS:
            raise BadInputError(f"the video is over the limit of {MAX_PIXELS // 10**6} megapixels; export it smaller")
        if self._frame.colorspace == _RESERVED_COLORSPACE:
            self._frame.colorspace = _UNSPECIFIED_COLORSPACE
        try:
            pixels = self._frame.to_ndarray(width=width, height=height, format="rgb24")
        except _AV_ERRORS as error:
            raise BadInputError(
                f"the video's colours ({self._frame.format.name}, matrix {self._frame.colorspace}) cannot be converted "
                "to RGB; export it again as H.264 with BT.709 colours"
            ) from error
        pixels = pixels.swapaxes(0, 1) if self.header.is_transposed else pixels
        return np.ascontiguousarray(pixels[:: self.header.steps[0], :: self.header.steps[1]])


@contextmanager
def _open_video(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    try:
        with path.open("rb") as file, av.open(file, "r", options=_OPTIONS) as container:
            stream = container.streams.best("video")
            if container.metadata.get("major_brand") == "avif":
                raise BadInputError("it is an AVIF photo; save it as a JPEG")
            if not isinstance(stream, av.VideoStream) or not stream.codec_context:
                raise BadInputError("it has no video that can be played; export it again as H.264 in MP4")
            stream.codec_context.options["max_pixels"] = str(MAX_PIXELS)
            yield container, stream
    except _AV_ERRORS as error:
        raise BadInputError("it is no photo or video that can be opened, or it is cut short; copy it again") from error


def decode_frames(path: Path) -> Iterator[VideoFrame]:
    """Yield the frames in display order. A damaged file yields every decodable frame, then raises BadInputError."""
    is_damaged, frame_count, index, header = False, 0, -1, None

    def decode_packets() -> Iterator[av.VideoFrame]:
        nonlocal is_damaged
        try:
            for packet in container.demux(stream):
                is_damaged |= packet.is_corrupt
                try:
                    yield from stream.decode(packet)
                except av.FFmpegError:
                    is_damaged = True
        except _AV_ERRORS:
            is_damaged = True

    with _open_video(path) as (container, stream):
        frame_rate, loss_time = float(stream.average_rate or 1), math.inf
        if container.format.name == "avi":
            with _open_video(path) as second_reader:
                loss_time = find_avi_loss_time(*second_reader)
        timeline = Timeline(container.format.name, 1 / frame_rate, loss_time)
        for frame, next_frame in pairwise(chain(decode_packets(), [None])):
            assert frame is not None
            if header is None:
                header = _read_header(container, stream, frame)
                VideoFrame(0, None, header, frame).convert_to_rgb(64)  # refuses unsupported colours only once
            is_bare = container.format.name in _BARE_FORMATS
            seconds, error = (None, None) if is_bare else timeline.add_frame(frame, next_frame)
            is_damaged, frame_count, index = is_damaged or frame.is_corrupt, frame_count + 1, index + 1
            if is_damaged and seconds and not error:  # lost frames keep their indices
                index = max(index, round(seconds * frame_rate))
            yield VideoFrame(index, seconds, header, frame, error)
    if header and timeline.end_s and timeline.is_continuous:
        is_damaged |= header.duration_s - timeline.end_s > _MAX_MISSING_FRAMES * timeline.end_s / frame_count
    if is_damaged or loss_time < math.inf or not frame_count:
        raise BadInputError(f"the video is damaged or cut short; the {frame_count} frames that it has were used")


def seek_frame(path: Path, index: int, seconds: float | None) -> VideoFrame:
    """Return frame `index`. With its `seconds` from the first frame, seek to it rather than decode all before it."""
    with suppress(BadInputError, StopIteration), _open_video(path) as (container, stream):
        if seconds and stream.time_base and container.format.name not in _BARE_FORMATS:
            first = next(container.decode(stream))
            header, target = _read_header(container, stream, first), (first.time or 0) + seconds
            container.seek(int(target / stream.time_base), stream=stream)
            frame = next(frame for frame in container.decode(stream) if (frame.time or 0) > target - 1e-3)
            if math.isclose(frame.time or 0, target, abs_tol=1e-3):
                return VideoFrame(index, seconds, header, frame)
    for decoded in decode_frames(path):
        if decoded.index == index:
            return decoded
    raise BadInputError("the video has changed; ingest its recording again")


def _read_header(container: av.container.InputContainer, stream: av.VideoStream, first: av.VideoFrame) -> VideoHeader:
    # FFmpeg's display matrix maps a stored pixel (x, y) to (a x + c y, b x + d y).
    matrix = first.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    is_transposed = abs(b) > abs(a)
    row_step, column_step = (-1 if factor < 0 else 1 for factor in ((b, c) if is_transposed else (d, a)))
    aspect = float(stream.sample_aspect_ratio or 1)
    tags = {key.lower(): value for key, value in (stream.metadata | container.metadata).items()}
    duration_s = float((stream.duration or 0) * (stream.time_base or 0))  # the container's may be the audio's
    if container.format.name == "avi" and stream.average_rate:
        duration_s = float(stream.frames / stream.average_rate)
    elif not duration_s:
        with suppress(KeyError, ValueError):  # Matroska's tag holds the end time
            hours, minutes, seconds = map(float, tags["duration"].split(":"))
            duration_s = 3600 * hours + 60 * minutes + seconds - (first.time or 0)
    aspect = aspect if 1 / _MAX_PIXEL_ASPECT <= aspect <= _MAX_PIXEL_ASPECT else 1
    return VideoHeader(tags, duration_s, aspect, is_transposed, (row_step, column_step))
