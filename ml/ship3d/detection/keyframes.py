"""Splits video into short keyframe groups. Only the keyframe is searched in full; the rest reuse its proposals."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.ship3d.detection.predictor import Detections, Proposals, ShipDetector
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.io.frame_source import Frame, InputProblem

_MAX_GROUP_S = 0.4
_MAX_GROUP_PIXELS = 25e6
_MAX_THUMBNAIL_CHANGE = 12
"""In grey levels, at any thumbnail pixel. A larger change is a cut, a pan, or an object that enters the view."""


def split_keyframe_groups(frames: Iterable[Frame | InputProblem]) -> Iterator[list[Frame] | InputProblem]:
    """Yield the groups, and the frame errors between them, in order. Each photo is a separate group."""
    group: list[Frame] = []
    for frame in frames:
        if group and not (isinstance(frame, Frame) and _extends_group(group, frame)):
            yield group
            group = []
        if isinstance(frame, InputProblem):
            yield frame
        else:
            group.append(frame)
    if group:
        yield group


def _extends_group(group: list[Frame], frame: Frame) -> bool:
    keyframe = group[0]
    same_source = (keyframe.source, keyframe.size) == (frame.source, frame.size)
    if keyframe.seconds is None or frame.seconds is None or not same_source:
        return False
    elapsed_s = frame.seconds - keyframe.seconds
    return 0 <= elapsed_s < _MAX_GROUP_S - 1e-6 and count_pixels([*group, frame]) <= _MAX_GROUP_PIXELS


def count_pixels(group: list[Frame]) -> int:
    """Return the total pixel count of the frames in `group`."""
    return sum(frame.size[0] * frame.size[1] for frame in group)


@dataclass
class KeyframeGroupDetector:
    """Detects ships in one group's frames, which must arrive in order."""

    detector: ShipDetector
    min_score: float
    _proposals: Proposals | None = None
    _keyframe_thumbnail: ImageArray | None = None

    def detect(self, rgb: ImageArray, camera: Camera | None) -> Detections:
        """Reuse the keyframe's proposals, unless the view has changed; then `rgb` becomes the keyframe."""
        thumbnail = cv2.resize(cv2.resize(rgb, (256, 128)), (32, 16), interpolation=cv2.INTER_AREA)
        reference = self._keyframe_thumbnail
        if reference is not None and cv2.absdiff(thumbnail, reference).max() <= _MAX_THUMBNAIL_CHANGE:
            return self.detector.detect(rgb, camera, self.min_score, self._proposals)
        detections = self.detector.detect(rgb, camera, self.min_score)
        self._proposals, self._keyframe_thumbnail = detections.proposals, thumbnail
        return detections
