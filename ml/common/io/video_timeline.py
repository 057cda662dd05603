"""Checks a video's presentation timestamps for stray values, clock restarts and lost data."""

import math

import av

_MAX_GAP_S = {"mpegts": 60.0, "mpeg": 60.0}
"""In these formats the encoder's clock may restart or wrap, so a longer gap is a discontinuity, not a dropout."""
_DEFAULT_MAX_GAP_S = 30 * 86_400.0
"""Other formats store elapsed time, and motion-triggered and time-lapse recordings have long gaps."""
_MAX_AVI_CHUNK_GAP = 24
"""Bytes between the payloads of adjacent chunks: padding, a chunk header and a `rec` list header."""

_DISCONTINUITY = "the video's timestamps jump or restart, so the frames affected have no time; split it at the jump"
_AVI_LOSS = "the AVI is damaged and stores no timestamps, so the frames after the damage have no time; copy it again"


class Timeline:
    """Receives one video's frames in display order. `loss_time` is the stream time from which none can be timed."""

    def __init__(self, format_name: str, default_interval_s: float, loss_time: float = math.inf) -> None:
        self._max_gap_s = max(_MAX_GAP_S.get(format_name, _DEFAULT_MAX_GAP_S), 5 * default_interval_s)
        self._default_interval_s, self._loss_time = default_interval_s, loss_time
        self._uses_dts, self._origin = format_name == "avi", math.nan
        self._last_valid_s, self._invalid_count = 0.0, 0
        self._error: str | None = None
        self.is_continuous = True
        self.end_s = 0.0
        """Where the latest frame ends, and the next is expected."""

    def _get_stream_time(self, frame: av.VideoFrame | None) -> float:
        # AVI has no presentation timestamps: FFmpeg's are in decoding order, and its dts is in display order.
        ticks = frame and (frame.dts if self._uses_dts else frame.pts)
        return math.nan if frame is None or ticks is None else float(ticks * (frame.time_base or 0))

    def add_frame(self, frame: av.VideoFrame, next_frame: av.VideoFrame | None) -> tuple[float, str | None]:
        """Return the seconds from the first frame and None, or else an extrapolated value and the reason."""
        interval_s = float(frame.duration * (frame.time_base or 0))
        interval_s = interval_s if 0 < interval_s < self._max_gap_s else self._default_interval_s
        if math.isnan(self._origin):
            self._origin = self._get_stream_time(frame) - self.end_s
        seconds, next_seconds = (self._get_stream_time(item) - self._origin for item in (frame, next_frame))
        if math.isnan(seconds):  # MPEG-PS stamps only some frames, and a decoder's last frames have no dts
            seconds, self.end_s = self.end_s, self.end_s + interval_s
            return seconds, self._error
        if self._invalid_count > 1:  # a restarted clock may pass the last valid value, but not the expected one
            is_valid = abs(seconds - self.end_s) < interval_s / 2
        else:
            is_stray = self._last_valid_s < next_seconds < seconds
            is_valid = self._invalid_count * 1e-6 <= seconds - self._last_valid_s <= self._max_gap_s and not is_stray
        self._error = _AVI_LOSS if seconds + self._origin >= self._loss_time else None if is_valid else _DISCONTINUITY
        if self._error:
            seconds, self._invalid_count, self.is_continuous = self.end_s, self._invalid_count + 1, False
        else:
            self._last_valid_s, self._invalid_count = seconds, 0
        self.end_s = seconds + interval_s
        return seconds, self._error


def find_avi_loss_time(container: av.container.InputContainer, stream: av.VideoStream) -> float:
    """Return the stream time of the first frame after lost data, or infinity. This consumes `container`.

    AVI times frames by counting chunks, so every frame after a chunk that the demuxer skips would come too early.
    """
    loss_index, chunk_count, previous_end = math.inf, 0, None
    try:
        for packet in container.demux():
            if packet.pos is not None and packet.size:
                if previous_end is not None and packet.pos - previous_end > _MAX_AVI_CHUNK_GAP:
                    loss_index = min(loss_index, chunk_count)
                previous_end = packet.pos + packet.size
                if packet.stream_index == stream.index:
                    chunk_count = (chunk_count if packet.dts is None else packet.dts) + 1
    except av.FFmpegError:
        loss_index = min(loss_index, chunk_count)
    # With every chunk of the header's count present, the gaps are only index and padding chunks.
    return math.inf if 0 < stream.frames <= chunk_count else loss_index * float(stream.time_base or 1)
