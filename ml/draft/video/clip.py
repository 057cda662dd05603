"""Reads one draft from a clip or a burst. Keyframes are read in full, and their marks are tracked in between."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.inference import InferenceResult, read_image
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.options import ReadOptions
from quaysight.ml.draft.refusal_reasons import RefusalError, RefusalReason
from quaysight.ml.draft.scale.decision import rank_outcome
from quaysight.ml.draft.scale.measurement import Measurement
from quaysight.ml.draft.video.scale_tracker import ScaleTracker
from quaysight.ml.draft.video.waves import MeanLevel, compute_mean_level

_MAX_DURATION_S, _MAX_FRAMES = 600, 36_000
_MAX_SIDE_PX = 1920
_KEYFRAME_S, _SEARCH_S = 1.0, 0.3  # The interval between keyframes, with a tracker and without.
_MAX_BACKLOG_PIXELS = 50e6  # Of unread frames, which are tracked backwards from the next readable keyframe.
_MAX_FRAME_UNCERTAINTY_M = 0.2
_METRE_OFFSET_M = 0.7  # Tracks whose medians differ by more disagree on the metre.
_MIN_TRACK_SUPPORT = 0.7  # The fraction of frames that must agree with a track.
_SPIKE_WINDOW_S, _SPIKE_M = 0.11, 0.06  # Water cannot move this far and back within this time.
_MIN_SPIKE_WINDOW_FRAMES = 5
_DRY_CLEARANCE_M = 0.04  # A mark closer to the water may be partly hidden.
_DEFAULT_FPS = 25
_MIN_DRY_MARKS = 2  # A tracker needs a pitch.
_BACKOFF_FAILURES = 6  # The search interval grows by _SEARCH_S after this many unreadable keyframes.


@dataclass
class FrameLevel:
    frame: int
    seconds: float
    draft_m: float | None = None
    uncertainty_m: float | None = None
    track_id: int = 0
    """The index of its tracker. Each tracker decodes the metre independently."""


@dataclass
class ClipResult:
    levels: list[FrameLevel] = field(default_factory=list)
    best: InferenceResult | None = None
    """The keyframe with the highest-ranked outcome."""

    def compute_mean(self) -> MeanLevel | RefusalReason:
        """Return the mean level, or the refusal reason."""
        outcome = self.best.outcome if self.best else RefusalReason.NO_MARKS
        if isinstance(outcome, RefusalReason):
            return outcome
        columns = np.array([(level.seconds, level.draft_m, level.uncertainty_m) for level in self.levels], float)
        try:
            return compute_mean_level(*columns.T)
        except RefusalError as error:
            return error.reason


def decode_clip_frames(path: Path) -> Iterator[tuple[int, float, MultispectralImage]]:
    """Yield each frame's index, time in seconds and image."""
    from quaysight.ml.common.io.video import decode_frames  # FFmpeg takes a while to load

    for frame in decode_frames(path):
        if frame.duration_s > _MAX_DURATION_S or frame.index >= _MAX_FRAMES:
            limit = f"{_MAX_DURATION_S} s or {_MAX_FRAMES} frames"
            raise BadInputError(f"the clip is over the limit of {limit}; cut it to a minute")
        seconds = frame.index / _DEFAULT_FPS if frame.seconds is None else frame.seconds
        yield frame.index, seconds, MultispectralImage(frame.convert_to_rgb(_MAX_SIDE_PX))


def read_clip(
    detector: DraftPredictor,
    frames: Iterable[tuple[int, float, MultispectralImage]],
    options: ReadOptions,
    is_burst: bool = False,
) -> ClipResult:
    """Return the level in each of `frames`: (index, seconds, image). In a burst, every photo is a keyframe."""
    result, backlog = ClipResult(), deque[tuple[FrameLevel, MultispectralImage]]()
    options = replace(options, max_uncertainty_m=_MAX_FRAME_UNCERTAINTY_M)
    tracker: ScaleTracker | None = None
    previous_image, next_keyframe_s, track_id, failure_count = None, -np.inf, 0, 0
    for index, seconds, image in frames:
        result.levels.append(level := FrameLevel(index, seconds))
        tracker = tracker.compensate_motion(previous_image, image) if tracker and previous_image else None
        measurement = None
        if is_burst or seconds >= next_keyframe_s:
            max_views = None if is_burst else 1 + failure_count % 2
            keyframe = read_image(detector, image, options=options, max_views=max_views)
            result.best = max(result.best or keyframe, keyframe, key=lambda item: rank_outcome(item.outcome))
            if isinstance(keyframe.outcome, Measurement):
                measurement = keyframe.outcome
            if measurement and keyframe.image is image and _count_dry_marks(measurement) >= _MIN_DRY_MARKS:
                new_tracker = ScaleTracker.from_measurement(measurement, keyframe.crops[0].strip.slope)
                if tracker and tracker.agrees_with(new_tracker):
                    tracker = tracker.merge_keyframe(new_tracker)
                else:
                    tracker, track_id = new_tracker, track_id + 1
                _track_backwards(detector, tracker, image, backlog, track_id)
            failure_count = 0 if measurement else failure_count + 1
            search_s = _SEARCH_S * (1 + failure_count // _BACKOFF_FAILURES)
            next_keyframe_s = seconds + (_KEYFRAME_S if tracker else search_s)
        if is_burst and measurement:
            level.draft_m, level.uncertainty_m = measurement.draft_m, measurement.uncertainty_m
            level.track_id = track_id
        elif tracker:
            tracker = _track_frame(detector, tracker, image, level, track_id, needs_marks=is_burst)
        if tracker:
            backlog.clear()
        else:
            backlog.append((level, image))
            if len(backlog) * image.width * image.height > _MAX_BACKLOG_PIXELS:
                backlog.popleft()
        previous_image = image
    _drop_metre_outliers(result.levels)
    _remove_spikes(result.levels)
    return result


def _count_dry_marks(measurement: Measurement) -> int:
    return sum(value > measurement.draft_m + _DRY_CLEARANCE_M for value in measurement.scale_points)


def _track_frame(
    detector: DraftPredictor,
    tracker: ScaleTracker,
    image: MultispectralImage,
    level: FrameLevel,
    track_id: int,
    needs_marks: bool = False,
) -> ScaleTracker | None:
    """Fill in `level` if the frame can be measured. Return the updated tracker, or None if it is lost."""
    updated, reading = tracker.measure_frame(detector, image)
    if updated and reading and reading[1] <= _MAX_FRAME_UNCERTAINTY_M and not (needs_marks and updated.missed_frames):
        level.draft_m, level.uncertainty_m, level.track_id = round(reading[0], 4), round(reading[1], 4), track_id
    return updated


def _track_backwards(
    detector: DraftPredictor,
    tracker: ScaleTracker | None,
    image: MultispectralImage,
    backlog: deque[tuple[FrameLevel, MultispectralImage]],
    track_id: int,
) -> None:
    """Measure and remove the frames in `backlog`, newest first, until the tracker is lost."""
    while backlog and tracker:
        level, earlier = backlog.pop()
        tracker = tracker.compensate_motion(image, earlier)
        tracker = _track_frame(detector, tracker, earlier, level, track_id, needs_marks=True)
        image = earlier


def _drop_metre_outliers(levels: list[FrameLevel]) -> None:
    """Clear the levels of each track that disagrees with the majority on the metre."""
    tracks: dict[int, list[FrameLevel]] = {}
    for level in (level for level in levels if level.draft_m is not None):
        tracks.setdefault(level.track_id, []).append(level)
    medians = {key: np.median(np.array([level.draft_m for level in track], float)) for key, track in tracks.items()}
    for track_id, median in medians.items():
        support = sum(len(tracks[other]) for other in tracks if abs(medians[other] - median) < _METRE_OFFSET_M)
        if support < _MIN_TRACK_SUPPORT * sum(map(len, tracks.values())):
            for level in tracks[track_id]:
                level.draft_m = level.uncertainty_m = None


def _remove_spikes(levels: list[FrameLevel]) -> None:
    """Replace each isolated outlier by its neighbours' median, and widen its uncertainty."""
    valid = [level for level in levels if level.draft_m is not None]
    seconds, drafts = np.array([(level.seconds, level.draft_m) for level in valid], float).reshape(-1, 2).T
    starts, ends = np.searchsorted(seconds, [seconds - _SPIKE_WINDOW_S, seconds + _SPIKE_WINDOW_S])
    for level, draft_m, start, end in zip(valid, drafts, starts, ends, strict=True):
        median_m = float(np.median(drafts[start:end]))
        if end - start >= _MIN_SPIKE_WINDOW_FRAMES and abs(median_m - draft_m) > _SPIKE_M:
            level.draft_m = round(median_m, 4)
            level.uncertainty_m = round(max(level.uncertainty_m or 0, abs(median_m - draft_m)), 4)
