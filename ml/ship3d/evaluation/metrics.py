"""Ship detection metrics on labelled frames: overall, and by size, range and condition."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray, IntArray
from quaysight.ml.common.boxes import compute_pairwise_iou
from quaysight.ml.common.io import images
from quaysight.ml.common.models.promotion import OVERALL, Metrics, escape_subset_name
from quaysight.ml.common.parallel import map_ordered
from quaysight.ml.ship3d.detection.batch_inference import draw_detections
from quaysight.ml.ship3d.detection.predictor import DEFAULT_MIN_SCORE, Detections, ShipDetector
from quaysight.ml.ship3d.evaluation.scoring import compute_scores
from quaysight.ml.ship3d.geometry.camera import Camera, wrap_angle
from quaysight.ml.ship3d.geometry.ground_truth import GroundTruth
from quaysight.ml.ship3d.io import kitti
from quaysight.ml.ship3d.io.kitti import KittiObjects
from quaysight.ml.ship3d.rendering.adverse_conditions import ADVERSE_CONDITIONS, render_adverse_condition
from quaysight.ml.ship3d.rendering.harbour import ScenePurpose, sample_harbour
from quaysight.ml.ship3d.rendering.scene import render_frame

IOU_THRESHOLD = 0.5
MIN_SIZE_FRACTION = 0.0125
"""A ship is evaluated if its box's longer side is this fraction of the frame width, and at least half is visible."""
SIZES = {"small": (0, 0.1), "medium": (0.1, 0.2), "large": (0.2, np.inf)}
"""The paper's classes, by box width as a fraction of the frame width."""
RANGES = {"under 0.5 km": (0, 500), "0.5 to 1 km": (500, 1000), "1 to 2 km": (1000, 2000), "over 2 km": (2000, np.inf)}
EVALUATION_SCORE_THRESHOLD = 0.2
"""The score threshold during evaluation. It is below the default, so that AP covers high recall."""
_RECALL_POINTS = 40
_SCORE_COLUMNS = {"2d": "ap_2d", "bev": "ap_bev", "3d": "ap_3d", "aos": "aos"}
_GROSS_RANGE_ERROR = 0.25
_MAX_WORST_OVERLAYS = 6


@dataclass(frozen=True)
class Subset:
    """The ships that one row of metrics covers, as a KITTI difficulty level."""

    name: str
    get_mask: Callable[[KittiObjects], FloatArray]

    def select_labels(self, labels: KittiObjects) -> FloatArray:
        """Return the mask of the labels that a detector must find."""
        return np.asarray(~self.select_ignored_detections(labels) & (labels.occluded <= 1) & (labels.truncated <= 0.5))

    def select_ignored_detections(self, detections: KittiObjects) -> FloatArray:
        """Return the mask of the detections that never count as false positives."""
        longer_sides = (detections.boxes[:, 2:] - detections.boxes[:, :2]).max(1)
        return np.asarray((longer_sides < MIN_SIZE_FRACTION) | ~self.get_mask(detections))


@dataclass
class EvaluationResult:
    """One detector's results, frame by frame. Boxes are in frame widths, so that frame sizes can be mixed."""

    labels: list[KittiObjects] = field(default_factory=list)
    detections: list[KittiObjects] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)

    def add_frame(self, ground_truth: GroundTruth, detections: Detections) -> None:
        """Append the labels and the `detections` of one frame."""
        assert detections.boxes3d is not None
        frame_index, camera = len(self.labels), ground_truth.camera
        detected = kitti.build_objects(detections.boxes3d, detections.boxes, camera, scores=detections.scores)
        for frames, objects in ((self.labels, kitti.build_labels(ground_truth)), (self.detections, detected)):
            frames.append(replace(objects, frames=objects.frames + frame_index, boxes=objects.boxes / camera.width))
        self.conditions.append(ground_truth.condition)

    def compute_metrics(self) -> dict[str, Metrics]:
        """Return the metrics of each subset that has ships, under the column names of ship_evaluation."""
        if not self.labels:
            return {}
        labels, detections = KittiObjects.concatenate(self.labels), KittiObjects.concatenate(self.detections)
        subsets, matches = self._list_subsets(), self._match_frames()
        scores = compute_scores(labels, detections, kitti.SHIP, IOU_THRESHOLD, subsets)
        scores = [score for score in scores if score.recall_points == _RECALL_POINTS]
        metrics: dict[str, Metrics] = {}
        for subset in subsets:
            if (expected := subset.select_labels(labels) & (labels.classes == kitti.SHIP)).any():
                matched = expected & (matches >= 0)
                values = {
                    _SCORE_COLUMNS[score.metric]: score.value for score in scores if score.difficulty == subset.name
                }
                metrics[subset.name] = {
                    "ships": int(expected.sum()),
                    "found_share": float(matched.sum() / expected.sum()),
                    **{column: value for column, value in values.items() if value is not None},
                    **_compute_pose_errors(labels[matched], detections[matches[matched]]),
                }
        return metrics

    def to_rows(self) -> list[Mapping[str, object]]:
        """Return the metrics as table rows with a `subset` column, the overall row first."""
        return [{"subset": subset, **metrics} for subset, metrics in self.compute_metrics().items()]

    def compute_range_errors(self) -> tuple[FloatArray, FloatArray]:
        """Return each detected ship's true range in metres, and its signed error as a fraction of that range."""
        labels, detections = KittiObjects.concatenate(self.labels), KittiObjects.concatenate(self.detections)
        matches = self._match_frames()
        true_ranges_m = _get_ranges(labels[matches >= 0])
        return true_ranges_m, _get_ranges(detections[matches[matches >= 0]]) / true_ranges_m - 1

    def _list_subsets(self) -> list[Subset]:
        conditions, built_in_names = np.array(self.conditions), (OVERALL, *SIZES, *RANGES)
        return [
            Subset(OVERALL, lambda objects: np.ones(len(objects), bool)),
            *(Subset(name, partial(_is_within, _get_widths, bounds)) for name, bounds in SIZES.items()),
            *(Subset(name, partial(_is_within, _get_ranges, bounds)) for name, bounds in RANGES.items()),
            *(
                Subset(escape_subset_name(name, built_in_names), partial(_is_in_frames, conditions == name))
                for name in sorted(set(self.conditions) - {""})
            ),
        ]

    def _match_frames(self) -> IntArray:
        """Return, for each label of every frame, the index of its detection among all frames, or -1."""
        offsets = np.cumsum([0, *map(len, self.detections)])
        by_frame = zip(map(_match_labels, self.labels, self.detections, strict=True), offsets, strict=False)
        return np.concatenate([np.where(matches >= 0, matches + offset, -1) for matches, offset in by_frame])


def evaluate_detectors(
    detectors: Sequence[ShipDetector], examples: Iterable[tuple[ImageArray, GroundTruth]]
) -> tuple[list[EvaluationResult], list[bytes]]:
    """Return each detector's results on `examples`, and JPEG overlays of the first detector's worst frames."""

    def detect_ships(example: tuple[ImageArray, GroundTruth]) -> tuple[ImageArray, GroundTruth, list[Detections]]:
        rgb, ground_truth = example
        return *example, [
            detector.detect(rgb, ground_truth.camera, EVALUATION_SCORE_THRESHOLD) for detector in detectors
        ]

    results = [EvaluationResult() for _ in detectors]
    worst: list[tuple[int, ImageArray, Camera]] = []
    for rgb, ground_truth, outputs in map_ordered(detect_ships, examples):
        for result, detections in zip(results, outputs, strict=True):
            result.add_frame(ground_truth, detections)
        match_count = int((_match_labels(results[0].labels[-1], results[0].detections[-1]) >= 0).sum())
        error_count = len(ground_truth.boxes) + int((outputs[0].scores >= DEFAULT_MIN_SCORE).sum()) - 2 * match_count
        worst.append((error_count, rgb, ground_truth.camera))
        worst = sorted(worst, key=lambda case: -case[0])[:_MAX_WORST_OVERLAYS]
    overlays = (draw_detections(rgb, detectors[0].detect(rgb, camera), camera) for _, rgb, camera in worst)
    return results, list(map(images.encode_image, overlays))


def render_test_examples(
    seeds: range, adverse: bool = False, purpose: ScenePurpose = ScenePurpose.TEST
) -> Iterator[tuple[ImageArray, GroundTruth]]:
    """Yield JPEG-compressed test frames with their ground truth. Training never uses their ships or cameras."""
    for seed in seeds:
        harbour, condition = sample_harbour(seed, purpose), ADVERSE_CONDITIONS[seed % len(ADVERSE_CONDITIONS)]
        rgb, ground_truth = render_adverse_condition(condition, harbour) if adverse else render_frame(harbour)
        yield images.inspect_image(images.encode_image(rgb)).decode(), ground_truth


def _match_labels(labels: KittiObjects, detections: KittiObjects) -> IntArray:
    """Return each label's detection index in one frame, or -1, by greedy 2D IoU at the default score threshold."""
    matches = np.full(len(labels), -1)
    ious = compute_pairwise_iou(detections.boxes, labels.boxes) * (labels.classes == kitti.SHIP)
    for index in np.flatnonzero(detections.scores >= DEFAULT_MIN_SCORE):
        if (unmatched_ious := ious[index] * (matches < 0)).max(initial=0) > IOU_THRESHOLD:
            matches[unmatched_ious.argmax()] = index
    return matches


def _compute_pose_errors(labels: KittiObjects, detections: KittiObjects) -> Metrics:
    """Return the range, heading and length errors over matched pairs."""
    if not len(labels):
        return {}
    range_errors = np.abs(_get_ranges(detections) / _get_ranges(labels) - 1)
    heading_errors = np.degrees(np.abs(wrap_angle(detections.rotation_y - labels.rotation_y)))
    return {
        "range_error": float(range_errors.mean()),
        "median_range_error": float(np.median(range_errors)),
        "gross_errors": int((range_errors > _GROSS_RANGE_ERROR).sum()),
        "heading_error_deg": float(heading_errors.mean()),
        "median_heading_error_deg": float(np.median(heading_errors)),
        "length_error": float(np.abs(detections.sizes_m[:, 2] / labels.sizes_m[:, 2] - 1).mean()),
    }


def _get_widths(objects: KittiObjects) -> FloatArray:
    return np.asarray(objects.boxes[:, 2] - objects.boxes[:, 0])


def _get_ranges(objects: KittiObjects) -> FloatArray:
    return np.asarray(np.hypot(*objects.locations_m[:, ::2].T))


def _is_within(
    get_values: Callable[[KittiObjects], FloatArray], bounds: tuple[float, float], objects: KittiObjects
) -> FloatArray:
    return (get_values(objects) >= bounds[0]) & (get_values(objects) < bounds[1])


def _is_in_frames(frame_mask: FloatArray, objects: KittiObjects) -> FloatArray:
    return frame_mask[objects.frames]
