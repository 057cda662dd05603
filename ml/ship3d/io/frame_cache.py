"""Caches a network's result for each frame of a recording, so that a growing recording is not processed twice."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, ValidationError

from quaysight.ml.common.io.files import combine_hashes, write_bytes
from quaysight.ml.ship3d.io.frame_labels import FrameKey, get_frame_key
from quaysight.ml.ship3d.rows import FrameRow


def map_frames_cached[Result](
    compute: Callable[[list[FrameRow]], Iterable[tuple[FrameKey, Result]]],
    frames: list[FrameRow],
    result_type: type[Result],
    path: Path,
    settings: Iterable[str],
) -> list[tuple[FrameRow, Result]]:
    """Return each of `frames` with its result, in order.

    `compute` gets only the frames that the cache at `path` lacks for these `settings`, and may omit some.
    The cache then holds exactly the returned results. A damaged cache counts as empty.
    """
    adapter = TypeAdapter(dict[str, result_type], config=ConfigDict(ser_json_inf_nan="constants"))  # type: ignore[valid-type]
    results: dict[str, Result] = {}
    with suppress(FileNotFoundError, ValidationError):
        results = adapter.validate_json(path.read_bytes())
    # A video frame's result depends on its keyframe, and so on how many of the file's frames are sampled.
    settings_hash, frame_counts = combine_hashes(settings), Counter(frame["source"] for frame in frames)
    hashes = {
        get_frame_key(frame): combine_hashes([settings_hash, repr(frame), str(frame_counts[frame["source"]])])[:24]
        for frame in frames
    }
    if missing_frames := [frame for frame in frames if hashes[get_frame_key(frame)] not in results]:
        results |= {hashes[key]: result for key, result in compute(missing_frames)}
        write_bytes(path, adapter.dump_json({key: results[key] for key in hashes.values() if key in results}))
    return [(frame, results[key]) for frame in frames if (key := hashes[get_frame_key(frame)]) in results]
