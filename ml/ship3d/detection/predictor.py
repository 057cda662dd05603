"""Two-stage ship detection in one frame: two downscaled passes propose boxes, and a crop of each measures its ship."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from quaysight.ml.common.arrays import FloatArray, ImageArray, IntArray
from quaysight.ml.common.boxes import apply_nms, compute_area, compute_coverage, compute_iou
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.images import Pyramid
from quaysight.ml.common.models.champion import SHIPPED_MODELS
from quaysight.ml.common.models.model_card import GRAPH_FILE, ModelCard
from quaysight.ml.common.models.runtime import Runtime, open_runtime
from quaysight.ml.ship3d.detection.pose_fitting import fit_boxes3d
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.model import heads
from quaysight.ml.ship3d.model.decoding import RawDetection, RawDetections, RoiPrediction
from quaysight.ml.ship3d.model.presets import PRESETS, Preset
from quaysight.ml.ship3d.model.roi import Roi, build_proposal_rois, compute_sea_top

DEFAULT_MIN_SCORE = 0.5
MAX_DETECTIONS = 100  # per frame
_NMS_IOU = 0.55
_CROP_SCORE_THRESHOLD = 0.04
_MAX_CROP_SCORE = 0.8  # A crop seldom scores higher, which bounds the proposal score that can reach min_score.
_MAX_REFINEMENTS, _CONVERGED_IOU = 3, 0.62  # Converged means this IoU between the boxes of two iterations.
_DUPLICATE_IOU = 0.7  # A refinement that moves onto an already detected ship stops early.
_NO_FLIP_SCORE, _NO_FLIP_BIN_MARGIN = 0.7, 6.0  # Above both, test-time flipping is skipped.
_PART_COVERAGE, _PART_PENALTY = 0.6, 0.7  # A box covered so far by a larger one may be a part; its score is scaled.


@dataclass(frozen=True)
class Proposals:
    """(n, 4) boxes in frame pixels, with their first-stage scores."""

    boxes: FloatArray
    scores: FloatArray
    bin_log_odds: FloatArray | None = None
    """(n, 2) orientation evidence, if crops of an earlier frame have measured it."""


@dataclass(frozen=True)
class Detections:
    """One frame's ships by descending score. `boxes` are in frame pixels; the 3D fields are None without a camera."""

    scores: FloatArray
    boxes: FloatArray
    boxes3d: Boxes3D | None
    range_errors: FloatArray | None
    """Expected errors, as fractions of the range."""
    proposals: Proposals | None = None
    """For reuse in the next frames of a video."""


@dataclass(frozen=True)
class ShipDetector:
    """An exported model, ready for inference."""

    version: str
    preset: Preset
    runtime: Runtime

    @classmethod
    def load(cls, model_directory: Path = SHIPPED_MODELS["ships"], exact: bool = False) -> Self:
        """Open an exported model. `exact` forces fp32 where the processor would use bf16."""
        card = ModelCard.read(model_directory, "ships")
        if card.preset not in PRESETS:
            raise QuaysightError(f"{model_directory} holds a model from a newer Quaysight; upgrade to use it")
        return cls(card.version, PRESETS[card.preset], open_runtime(model_directory / GRAPH_FILE, exact))

    def detect(
        self,
        rgb: ImageArray,
        camera: Camera | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
        proposals: Proposals | None = None,
    ) -> Detections:
        """Return the ships in the (height, width, 3) frame `rgb`: propose, refine, filter, and fit 3D boxes.

        `proposals` from a preceding frame of the same view replace the first stage.
        """
        frame = Pyramid(rgb)
        camera = camera and camera.resize_image(frame.width, frame.height)
        if size := self.preset.sea_area_px:
            raw = self._detect_single_stage(frame, Roi.from_sea_area(frame, _get_sea_top(camera), size), min_score)
        else:
            proposals = proposals or self._propose_boxes(frame, camera, min_score)
            raw, proposals = self._refine_proposals(frame, proposals, min_score)
        raw = _filter_detections(raw, frame, min_score)
        use_dy = self.preset.pixel_distance == "relative"
        boxes3d, range_errors = fit_boxes3d(raw, camera, use_dy) if camera else (None, None)
        return Detections(raw.scores, _clip_boxes(raw.boxes, frame), boxes3d, range_errors, proposals)

    def _detect_single_stage(self, frame: Pyramid, roi: Roi, min_score: float) -> RawDetections:
        """Decode one pass over `roi`, as the paper's presets do."""
        output = RoiPrediction(self._predict_maps(roi.extract(frame)), roi, min(max(min_score, 0.02), 0.99))
        has_bottom_centre, scores = self.preset.pixel_distance == "relative", output.scores[:MAX_DETECTIONS]
        return RawDetections.from_rows(
            [(score, *output.decode_centre_cell(i, has_bottom_centre)) for i, score in enumerate(scores)]
        )

    def _propose_boxes(self, frame: Pyramid, camera: Camera | None, min_score: float) -> Proposals:
        """Return the boxes of a fine and a coarse pass, after NMS and without those in the sky."""
        threshold = float(np.clip(max(min_score / 2, min_score**2 / _MAX_CROP_SCORE), 0.02, 0.5))
        # Photos without a camera file have arbitrary shapes, so the runtime should not compile for each.
        outputs = [
            RoiPrediction(self._predict_maps(roi.extract(frame), camera is not None), roi, threshold)
            for roi in build_proposal_rois(frame, _get_sea_top(camera) if camera else None)
        ]
        scores = np.concatenate([output.scores for output in outputs])
        boxes = _clip_boxes(np.concatenate([output.boxes for output in outputs]), frame)
        keep_indices = _select_boxes(boxes, scores * (boxes[:, 3] > _get_sea_top(camera)))[:MAX_DETECTIONS]
        return Proposals(boxes[keep_indices], scores[keep_indices])

    def _refine_proposals(
        self, frame: Pyramid, proposals: Proposals, min_score: float
    ) -> tuple[RawDetections, Proposals]:
        """Return the confirmed ships, and their refined boxes as proposals for the next frame."""
        rows, boxes, scores, prior = [], np.zeros((0, 4)), [], proposals.bin_log_odds
        for index, (box, score) in enumerate(zip(proposals.boxes, proposals.scores, strict=True)):
            if row := self._refine_box(frame, box, score, min_score, boxes, flip=prior is None):
                rows.append(row if prior is None else (*row[:3], row[3] + prior[index]))
                scores.append(score)
                boxes = np.vstack([boxes, heads.decode_boxes(row[1])])
        raw = RawDetections.from_rows(rows)
        return raw, Proposals(_clip_boxes(boxes, frame), np.array(scores), raw.bin_log_odds)

    def _refine_box(
        self,
        frame: Pyramid,
        box: FloatArray,
        box_score: float,
        min_score: float,
        detected_boxes: FloatArray,
        flip: bool,
    ) -> RawDetection | None:
        """Crop and predict until `box` converges. Return None if it holds no ship, or one of `detected_boxes`."""
        for _ in range(_MAX_REFINEMENTS):
            crop = (roi := Roi.from_box(box)).extract(frame)
            output = RoiPrediction(self._predict_maps(crop), roi, _CROP_SCORE_THRESHOLD)
            if (peak := output.find_peak(box)) is None:
                return None
            converged, box = compute_iou(box, output.boxes[peak]) > _CONVERGED_IOU, output.boxes[peak]
            if (compute_iou(box, detected_boxes) > _DUPLICATE_IOU).any():
                return None
            if converged:
                break
        assert peak is not None
        if (score := math.sqrt(box_score * output.scores[peak])) < 0.9 * min_score:  # flipping may still raise it
            return None
        values, errors, bin_log_odds = output.decode_pooled(peak)
        if not flip or (score > _NO_FLIP_SCORE and abs(bin_log_odds[0] - bin_log_odds[1]) > _NO_FLIP_BIN_MARGIN):
            return score, values, errors, bin_log_odds
        # The flipped crop's errors are partly independent, so averaging confuses bow and stern a third less often.
        flipped_maps = heads.flip_maps(self._predict_maps(cv2.flip(crop, 1)))
        output = RoiPrediction((output.maps + flipped_maps) / 2, roi, _CROP_SCORE_THRESHOLD)
        peak = output.find_peak(box)
        return None if peak is None else (math.sqrt(box_score * output.scores[peak]), *output.decode_pooled(peak))

    def _predict_maps(self, image: ImageArray, static_shape: bool = True) -> FloatArray:
        """Return the network's (rows, columns, channels) output."""
        return np.asarray(self.runtime(image[None], recurs=static_shape)[0][0])


def _filter_detections(raw: RawDetections, frame: Pyramid, min_score: float) -> RawDetections:
    """Apply NMS, penalize ship parts, and return the detections that reach `min_score`, by descending score."""
    raw = raw[_select_boxes(_clip_boxes(raw.boxes, frame), raw.scores)]
    scores = raw.scores * np.where(_find_ship_parts(_clip_boxes(raw.boxes, frame), raw.scores), _PART_PENALTY, 1)
    order = np.argsort(-scores, kind="stable")
    return replace(raw, scores=scores)[order[scores[order] >= min_score]]


def _select_boxes(boxes: FloatArray, scores: FloatArray) -> IntArray:
    """Return the indices of the non-empty boxes that have a positive score and survive NMS, by descending score."""
    order = np.argsort(-scores, kind="stable")
    order = order[((scores > 0) & ((boxes[:, 2:] - boxes[:, :2]).min(1) > 1))[order]]
    return np.asarray(order[np.unique(apply_nms(boxes[order], _NMS_IOU))])


def _find_ship_parts(boxes: FloatArray, scores: FloatArray) -> NDArray[np.bool_]:
    """Return a mask of the boxes that are probably a larger ship's bridge or container stack."""
    areas = compute_area(boxes)
    contained = (compute_coverage(boxes[:, None], boxes[None]) > _PART_COVERAGE) & (areas[:, None] < areas)
    # A separate ship in front has a lower waterline.
    aboard = boxes[:, 3:] < boxes[:, 3] + 0.1 * (boxes[:, 3] - boxes[:, 1])
    return np.asarray((contained & aboard & (_PART_PENALTY * scores[:, None] < scores)).any(1))


def _get_sea_top(camera: Camera | None) -> float:
    return compute_sea_top(camera.horizon_ends, camera.height) if camera else 0


def _clip_boxes(boxes: FloatArray, frame: Pyramid) -> FloatArray:
    return boxes.clip(0, (frame.width, frame.height) * 2)
