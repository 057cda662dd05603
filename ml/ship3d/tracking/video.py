"""The overlay video: each frame with its ships' identities, beside the bird's-eye view."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.files import write_atomically
from quaysight.ml.common.storage.outputs import VIDEO_COMMENT
from quaysight.ml.ship3d.io.box_rows import BOX_COLUMNS, parse_boxes3d, stack_columns
from quaysight.ml.ship3d.io.camera_pose import Mount
from quaysight.ml.ship3d.io.frame_labels import FrameKey, group_by_frame
from quaysight.ml.ship3d.io.frame_source import Frame, InputProblem
from quaysight.ml.ship3d.overlay import draw_ships
from quaysight.ml.ship3d.rows import DetectionRow

_FPS = 10


def write_track_video(
    frames: Iterable[Frame | InputProblem], detections: pa.Table, mount: Mount | None, path: Path
) -> None:
    """Write an H.264 .mp4 of `frames`, overlaid with their rows of `detections`."""
    import av

    ranges = detections["range_m"].drop_null().to_numpy()
    rows_by_frame: dict[FrameKey, list[DetectionRow]] = group_by_frame(detections.to_pylist())
    max_range_m = float(np.quantile(ranges, 0.98)) if len(ranges) else None
    with write_atomically(path) as temporary_path, av.open(temporary_path, "w", "mp4") as container:
        container.metadata["comment"] = VIDEO_COMMENT
        stream, has_size = container.add_stream("libx264", _FPS, {"preset": "veryfast"}), False
        for frame in (frame for frame in frames if isinstance(frame, Frame)):
            try:
                rgb = frame.decode_rgb()
            except BadInputError:  # already reported during detection
                continue
            rows = rows_by_frame.get((frame.source, frame.index), [])
            camera = mount.get_frame_camera(rgb, frame.time)[0] if mount else None
            boxes3d = parse_boxes3d(rows) if camera else None
            captions, track_ids = list(map(_format_caption, rows)), [row["track_id"] for row in rows]
            image = draw_ships(rgb, stack_columns(rows, BOX_COLUMNS), captions, boxes3d, camera, max_range_m, track_ids)
            if not has_size:
                has_size, (stream.codec_context.height, stream.codec_context.width) = (
                    True,
                    (side + side % 2 for side in image.shape[:2]),
                )
            image = np.asarray(cv2.resize(image, (stream.codec_context.width, stream.codec_context.height)), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


def _format_caption(row: DetectionRow) -> str:
    parts = (row["mmsi"] or ("NO AIS" if row["no_ais"] else None), row["range_m"] and f"{row['range_m']:.0f} m")
    return ", ".join(str(part) for part in parts if part)
