"""Measures the shipped ship model on rendered and real images: python benchmarks/detect_accuracy.py"""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import find_real_data

from quaysight.ml.common.boxes import compute_pairwise_iou
from quaysight.ml.common.io import images
from quaysight.ml.common.models.champion import SHIPPED_MODELS
from quaysight.ml.common.parallel import map_ordered
from quaysight.ml.ship3d.detection.predictor import ShipDetector
from quaysight.ml.ship3d.detection.proposals import ProposalDetector, load_proposal_detector
from quaysight.ml.ship3d.evaluation.metrics import EVALUATION_SCORE_THRESHOLD, evaluate_detectors, render_test_examples
from quaysight.ml.ship3d.io.box_rows import BOX_COLUMNS
from quaysight.ml.ship3d.rendering.adverse_conditions import ADVERSE_CONDITIONS

SEEDS = range(100_000, 101_000)
"""Used neither for training nor for setting thresholds."""

MIN_WIDTH_FRACTION = 0.03


def score_real_photos(detector: ProposalDetector, directory: Path, scenes: str = "") -> float:
    """Print AP50 by scene, and return the seconds per photo. Boxes under MIN_WIDTH_FRACTION are ignored."""
    photos, boxes = pd.read_csv(directory / "images.csv"), pd.read_csv(directory / "boxes.csv").query("label != 'buoy'")
    photos, started = photos[photos.scene.str.match(scenes)], time.perf_counter()
    results = list(map_ordered(lambda file: detector.detect_boxes(images.load_image(directory / file)), photos.file))
    seconds = (time.perf_counter() - started) / len(photos)
    predictions, expected = [], []
    for photo, (detected, scores) in zip(photos.itertuples(), results, strict=True):
        labelled = boxes[boxes.file == photo.file][list(BOX_COLUMNS)].to_numpy(float)
        is_wide, is_unmatched = (
            labelled[:, 2] - labelled[:, 0] >= MIN_WIDTH_FRACTION * photo.width,
            np.ones(len(labelled), bool),
        )
        expected += [photo.scene] * int(is_wide.sum())
        for score, box, overlaps in zip(scores, detected, compute_pairwise_iou(detected, labelled), strict=True):
            if hit := (overlaps * is_unmatched).max(initial=0) > 0.5:
                is_unmatched[best := (overlaps * is_unmatched).argmax()] = False
            if is_wide[best] if hit else box[2] - box[0] >= MIN_WIDTH_FRACTION * photo.width:
                predictions.append((photo.scene, score, hit))
    ranked = pd.DataFrame(predictions, columns=["scene", "score", "hit"]).sort_values("score", ascending=False)
    print(f"\n{detector.name}, {1000 * seconds:.0f} ms a photo\nscene                ships  AP50")
    for scene in sorted({*expected, *(name.split("_")[0] for name in expected)}):
        hits, ships = (
            ranked[ranked.scene.str.startswith(scene)].hit.to_numpy(),
            sum(s.startswith(scene) for s in expected),
        )
        precision = np.maximum.accumulate((hits.cumsum() / np.arange(1, len(hits) + 1))[::-1])[::-1]
        print(f"{scene:20} {ships:5} {100 * (precision * hits).sum() / ships:5.1f}")
    return seconds


def compare_with_detr(directory: Path) -> None:
    ours, detr = (
        load_proposal_detector(SHIPPED_MODELS["ships"], name, EVALUATION_SCORE_THRESHOLD)
        for name in (None, "facebook/detr-resnet-50")
    )
    score_real_photos(ours, directory)
    our_seconds, peer_seconds = (
        score_real_photos(detector, directory, "seaships|smd|portrait") for detector in (ours, detr)
    )
    print(f"{peer_seconds / our_seconds:.0f}x as fast as DETR")


def main() -> None:
    detector = ShipDetector.load()
    without_dy = replace(detector, preset=replace(detector.preset, pixel_distance=None))
    trials, _ = evaluate_detectors([detector, without_dy], render_test_examples(SEEDS))
    rows = [*trials[0].to_rows(), trials[1].to_rows()[0] | {"subset": "all, without dy"}]
    print(detector.version, pd.DataFrame(rows).round(4).to_string(index=False), sep="\n")
    [adverse], _ = evaluate_detectors([detector], render_test_examples(SEEDS[:150], adverse=True))
    print(
        pd.DataFrame(adverse.to_rows())
        .set_index("subset")
        .loc[list(ADVERSE_CONDITIONS)]
        .reset_index()
        .round(4)
        .to_string(index=False)
    )
    if real := find_real_data():
        compare_with_detr(real / "ship-photos")


if __name__ == "__main__":
    main()
