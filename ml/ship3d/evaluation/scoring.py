"""KITTI's 2D, bird's-eye and 3D average precision and its orientation similarity, by its devkit's rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.common.boxes import compute_coverage, compute_iou
from quaysight.ml.ship3d.evaluation.iou import compute_bev_and_3d_iou
from quaysight.ml.ship3d.io.kitti import IGNORED, KittiObjects

_RECALL_POINT_COUNT = 41
_METRICS = ("2d", "bev", "3d")
_NEIGHBOUR_CLASSES = {"car": "van", "pedestrian": "person_sitting"}
"""A detection that matches a label of the neighbouring class is neither a true nor a false positive."""
_NO_ALPHA = -10
_MAX_PAIRS_PER_BATCH = 100_000


class DifficultyLevel(Protocol):
    """The subset of boxes that one score covers."""

    @property
    def name(self) -> str: ...

    def select_labels(self, labels: KittiObjects) -> FloatArray:
        """Return a mask of the labels that count towards recall."""

    def select_ignored_detections(self, detections: KittiObjects) -> FloatArray:
        """Return a mask of the detections that are never false positives."""


@dataclass(frozen=True)
class Difficulty:
    """One of KITTI's three levels."""

    name: str
    min_height_px: int
    max_occluded: int
    max_truncated: float

    def select_labels(self, labels: KittiObjects) -> FloatArray:
        is_tall = labels.boxes[:, 3] - labels.boxes[:, 1] > self.min_height_px
        return np.asarray(is_tall & (labels.occluded <= self.max_occluded) & (labels.truncated <= self.max_truncated))

    def select_ignored_detections(self, detections: KittiObjects) -> FloatArray:
        return np.asarray(np.abs(detections.boxes[:, 3] - detections.boxes[:, 1]) < self.min_height_px)


DIFFICULTIES = (Difficulty("easy", 40, 0, 0.15), Difficulty("moderate", 25, 1, 0.3), Difficulty("hard", 25, 2, 0.5))


@dataclass(frozen=True)
class Score:
    """One row of the scores table."""

    metric: str
    difficulty: str
    recall_points: int
    iou: float
    value: float | None
    """Per cent. None where no label has that difficulty."""


class _Candidates(NamedTuple):
    """The pairs of a label and a detection whose overlap exceeds the threshold, as indices."""

    labels: IntArray
    detections: IntArray
    overlaps: FloatArray


def compute_scores(
    labels: KittiObjects,
    detections: KittiObjects,
    class_name: str,
    iou: float,
    levels: Sequence[DifficultyLevel] = DIFFICULTIES,
) -> list[Score]:
    """Return the scores of `class_name` for each metric and level, at 11 and at 40 recall points."""
    class_name = class_name.casefold()
    regions, in_region = labels[labels.classes == IGNORED], np.zeros(len(detections), bool)
    for region, detection in _iterate_pairs(regions, detections):
        in_region[detection[compute_coverage(detections.boxes[detection], regions.boxes[region]) > iou]] = True
    labels = labels[np.isin(labels.classes, [class_name, _NEIGHBOUR_CLASSES.get(class_name, class_name)])]
    curves = {}
    for metric, candidates in zip(_METRICS, _find_candidates(labels, detections, iou), strict=True):
        for level in levels:
            # A DontCare region has no 3D box, so it absorbs false positives in the image only.
            matcher = _Matcher(labels, detections, candidates, class_name, level)
            curves[metric, level.name], similarity = matcher.compute_curves(in_region & (metric == "2d"))
            if metric == "2d":
                curves["aos", level.name] = similarity * np.nan if (detections.alpha == _NO_ALPHA).any() else similarity
    return [
        Score(metric, level.name, point_count, iou, None if np.isnan(value) else value)
        for metric in (*_METRICS, "aos")
        for level in levels
        for point_count, samples in ((11, slice(None, None, 4)), (40, slice(1, None)))
        for value in [100 * float(curves[metric, level.name][samples].mean())]
    ]


class _Matcher:
    """Matches labels to detections greedily, for all frames and score thresholds at once."""

    def __init__(
        self, labels: KittiObjects, detections: KittiObjects, candidates: _Candidates, name: str, level: DifficultyLevel
    ) -> None:
        self.labels, self.detections, self.candidates = labels, detections, candidates
        self.is_required = (labels.classes == name) & level.select_labels(labels)
        is_ignored = level.select_ignored_detections(detections)
        self.is_counted = (detections.classes == name) & ~is_ignored
        self.is_eligible = self.is_counted | is_ignored

    def compute_curves(self, in_region: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the precision and the orientation similarity at each of the 41 recall points."""
        curves = np.zeros((2, _RECALL_POINT_COUNT))
        if not self.is_required.any():
            return curves[0] * np.nan, curves[1] * np.nan
        scores, candidates = self.detections.scores, self.candidates
        matches = self._match_labels(np.array([-np.inf]), scores[candidates.detections])
        true_scores = [scores[detection[is_true_positive]] for _, detection, is_true_positive, _ in matches]
        thresholds = _select_thresholds(np.concatenate([np.zeros(0), *true_scores]), int(self.is_required.sum()))
        is_penalized = self.is_counted & ~in_region
        false_positives = (scores[is_penalized, None] >= thresholds).sum(0)
        true_positives, similarity = np.zeros((2, len(thresholds)))
        priorities = np.where(self.is_counted[candidates.detections], candidates.overlaps, -1)
        for label, detection, is_true_positive, is_matched in self._match_labels(thresholds, priorities):
            true_positives += is_true_positive.sum(0)
            alpha_errors = self.labels.alpha[label] - self.detections.alpha[detection]
            similarity += (is_true_positive * (1 + np.cos(alpha_errors)) / 2).sum(0)
            false_positives -= (is_matched & is_penalized[detection]).sum(0)
        positives = np.maximum(true_positives + false_positives, 1)
        curves[:, : len(thresholds)] = np.array([true_positives, similarity]) / positives
        precision, similarity = np.maximum.accumulate(curves[:, ::-1], 1)[:, ::-1]
        return precision, similarity

    def _match_labels(
        self, thresholds: FloatArray, priorities: FloatArray
    ) -> Iterator[tuple[IntArray, IntArray, FloatArray, FloatArray]]:
        """Give each label, in file order, its free candidate of the highest priority.

        Yields, as (frames, thresholds): label and detection indices, a true-positive mask and a matched mask.
        """
        frames = self.labels.frames
        ranks = (np.arange(len(frames)) - np.searchsorted(frames, frames))[self.candidates.labels]
        order = np.lexsort((-priorities, self.candidates.labels, ranks))
        is_free = self.is_eligible[:, None] & (self.detections.scores[:, None] >= thresholds)
        for pairs in filter(len, np.split(order, np.flatnonzero(np.diff(ranks[order])) + 1)):
            labels, detections = self.candidates.labels[pairs], self.candidates.detections[pairs]
            starts = np.flatnonzero(np.diff(labels, prepend=-1))
            free_indices = np.where(is_free[detections], np.arange(len(pairs))[:, None], len(pairs))
            first_free = np.minimum.reduceat(free_indices, starts)
            is_matched, label = first_free < len(pairs), labels[starts, None]
            detection = detections[first_free % len(pairs)]
            is_free[detection[is_matched], np.nonzero(is_matched)[1]] = False
            yield label, detection, is_matched & self.is_required[label] & self.is_counted[detection], is_matched


def _select_thresholds(scores: FloatArray, label_count: int) -> FloatArray:
    """Return the score at which recall comes nearest to each of the 41 points.

    The devkit uses a score once at most, so with 40 labels or fewer a perfect result stays under 100.
    Here a score serves every point that its recall reaches, which is the same for larger sets.
    """
    thresholds: list[float] = []
    target = 0.0
    for rank, value in enumerate(np.sort(scores)[::-1].tolist(), 1):
        recall, next_recall = rank / label_count, (rank + 1) / label_count
        is_nearest = rank == len(scores) or next_recall - target >= target - recall
        is_nearest &= label_count >= _RECALL_POINT_COUNT
        while len(thresholds) < _RECALL_POINT_COUNT and (is_nearest or target <= recall + 1e-9):
            thresholds.append(value)
            target, is_nearest = target + 1 / (_RECALL_POINT_COUNT - 1), False
    return np.array(thresholds)


def _iterate_pairs(first: KittiObjects, second: KittiObjects) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield the indices of all pairs of objects that share a frame, in batches of bounded size."""
    starts, ends = (np.searchsorted(second.frames, first.frames, side) for side in ("left", "right"))
    batch_starts = np.flatnonzero(np.diff(np.cumsum(ends - starts) // _MAX_PAIRS_PER_BATCH)) + 1
    for indices in np.split(np.arange(len(first)), batch_starts):
        counts = (ends - starts)[indices]
        yield np.repeat(indices, counts), np.repeat(ends[indices] - np.cumsum(counts), counts) + np.arange(counts.sum())


def _get_x_spans(objects: KittiObjects) -> FloatArray:
    """Return (4, n): the boxes' minimum x in the image and in 3D, then their maximum x in both."""
    x, radius = objects.locations_m[:, 0], np.linalg.norm(objects.sizes_m[:, 1:], axis=1) / 2
    return np.stack([objects.boxes[:, 0], x - radius, objects.boxes[:, 2], x + radius])


def _find_candidates(labels: KittiObjects, detections: KittiObjects, iou: float) -> list[_Candidates]:
    """Return the candidates for each of `_METRICS`."""
    batches: list[list[tuple[IntArray, IntArray, FloatArray]]] = [[] for _ in _METRICS]
    label_spans, detection_spans = _get_x_spans(labels), _get_x_spans(detections)
    for pairs in _iterate_pairs(labels, detections):
        first, second = label_spans.take(pairs[0], 1), detection_spans.take(pairs[1], 1)
        may_overlap = ((first[:2] < second[2:]) & (second[:2] < first[2:])).any(0)
        label, detection = (indices[may_overlap] for indices in pairs)
        paired_labels, paired_detections = labels[label], detections[detection]
        overlaps_by_metric = (
            compute_iou(paired_labels.boxes, paired_detections.boxes),
            *compute_bev_and_3d_iou(paired_labels, paired_detections),
        )
        for parts, overlaps in zip(batches, overlaps_by_metric, strict=True):
            parts.append((label[overlaps > iou], detection[overlaps > iou], overlaps[overlaps > iou]))
    return [_Candidates(*map(np.concatenate, zip(*parts, strict=True))) for parts in batches]
