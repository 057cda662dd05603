"""Writes small videos with chosen timestamps, geometry and tags."""

import struct
from fractions import Fraction

import av
import numpy as np

NOISE_FRAMES = np.random.default_rng(0).integers(0, 255, (60, 96, 128, 3), np.uint8)


def write_clip(path, frames=NOISE_FRAMES[:3], *, codec="libx264", stamps=None, tags=None, **codec_settings):
    """Write 10 frames a second, or at `stamps` in tenths of a second. `codec_settings` are codec context attributes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"movflags": "faststart+use_metadata_tags"} if path.suffix.lower() in (".mp4", ".mov") else {}
    with av.open(path, "w", options=options) as container:
        container.metadata.update(tags or {})
        x264_options = {"crf": "16", "preset": "veryfast", "g": "10"} | ({"bf": "0"} if stamps else {})
        stream = container.add_stream(codec, 10, x264_options if codec == "libx264" else {})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for name, value in codec_settings.items():
            setattr(stream.codec_context, name, value)
        packets = [packet for rgb in frames for packet in stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24"))]
        for index, packet in enumerate(packets + stream.encode()):
            if stamps:
                packet.time_base, packet.pts, packet.dts = Fraction(1, 10), stamps[index], index
            container.mux(packet)
    return path


def set_display_matrix(path, a, b, c, d):
    """Replace the track matrix of an MP4, which maps a stored pixel (x, y) to (a x + c y, b x + d y)."""
    identity, matrix = (
        struct.pack(">9i", *(value << 16 for value in values), 0, 0, 1 << 30)
        for values in ((1, 0, 0, 0, 1, 0), (a, b, 0, c, d, 0))
    )
    before, _, after = path.read_bytes().rpartition(identity)
    path.write_bytes(before + matrix + after)
