"""2D box detectors for calibration and labelling: the champion, or a general pretrained model."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.images import Pyramid
from quaysight.ml.common.models.model_card import load_cached_model
from quaysight.ml.ship3d.detection.predictor import ShipDetector

_BOAT_LABELS = ("boat", "ship", "vessel")
_MAX_SIDE_PX = 1333  # DETR's input limit


@dataclass(frozen=True)
class ProposalDetector:
    name: str
    detect_boxes: Callable[[ImageArray], tuple[FloatArray, FloatArray]]
    """Returns (n, 4) boxes in image pixels, and their scores."""
    is_general: bool = False
    """True for a general pretrained detector."""


def load_proposal_detector(
    champion_directory: Path, proposer: str | None, score_threshold: float = 0.3
) -> ProposalDetector:
    """Return the champion, or `proposer`: a directory, or a Hugging Face name such as facebook/detr-resnet-50."""
    if proposer:
        return _load_pretrained_detector(proposer, score_threshold)
    detector = load_cached_model(ShipDetector.load, champion_directory)

    def detect_boxes(rgb: ImageArray) -> tuple[FloatArray, FloatArray]:
        detections = detector.detect(rgb, None, score_threshold)
        return detections.boxes, detections.scores

    return ProposalDetector(detector.version, detect_boxes)


def _load_pretrained_detector(name: str, score_threshold: float) -> ProposalDetector:
    """Return a Hugging Face object detector, restricted to its boat classes."""
    if not find_spec("transformers"):
        raise QuaysightError("a proposer needs an extra; install quaysight[proposals]")
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    try:
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model = AutoModelForObjectDetection.from_pretrained(name, trust_remote_code=False).eval()
    except (OSError, ValueError) as error:
        raise QuaysightError(f"the proposer {name!r} cannot be loaded: {str(error).splitlines()[0]}") from error
    boat_classes = [index for index, label in model.config.id2label.items() if label.casefold() in _BOAT_LABELS]
    if not boat_classes:
        raise QuaysightError(f"the proposer {name!r} has no class for boats; try facebook/detr-resnet-50")

    def detect_boxes(rgb: ImageArray) -> tuple[FloatArray, FloatArray]:
        with torch.inference_mode():
            outputs = model(**processor(images=Pyramid(rgb).resize_to_fit(_MAX_SIDE_PX), return_tensors="pt"))
        [detections] = processor.post_process_object_detection(outputs, score_threshold, [rgb.shape[:2]])
        is_boat = np.isin(detections["labels"].numpy(), boat_classes)
        return detections["boxes"].numpy()[is_boat].clip(0, rgb.shape[1::-1] * 2), detections["scores"].numpy()[is_boat]

    return ProposalDetector(name, detect_boxes, is_general=True)
