"""Covers the waterline of real photos, and counts wrong readings: python benchmarks/cover_accuracy.py [MODEL]

The covers are patches of the real photos that training leaves out, and flat margins.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from measuring import find_real_data

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.io import images
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.evaluation.metrics import GROSS_ERROR_M
from quaysight.ml.draft.inference import read_image
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.rendering.textures import TextureLibrary
from quaysight.ml.draft.scale.measurement import Measurement

SEEDS = (7, 1000)
"""The refusal threshold was chosen on other covers."""

COVER_KINDS = ("quay", "rock", "fender", "margin")
MAX_SIDE_PX = 1600


def add_cover(rgb: ImageArray, clear: Measurement, kind: str, textures: TextureLibrary, rng: RandomGenerator):
    """Return `rgb` with a cover that reaches 0.7 to 2 mark pitches above the crossing of the `clear` reading."""
    (x, y), points = clear.crossing, np.array(list(clear.scale_points.values()))
    pitch = float(np.median(np.abs(np.diff(points[:4, 1]))))
    rows, columns = np.mgrid[: len(rgb), : rgb.shape[1]].astype(np.float32)
    slope = 0 if kind == "margin" else np.polyfit(*clear.waterline.T, 1)[0]
    dx, depth = (columns - x) / pitch, (rows - y - (columns - x) * slope) / pitch + rng.uniform(0.7, 2)
    outlines = {"rock": 0.3 * np.sin(dx * 2) + 0.03 * dx**2, "fender": (dx / rng.uniform(2, 4)) ** 6}
    if kind == "margin":
        fill = np.array(rng.choice([(0, 0, 0), (255, 255, 255), tuple(rng.numpy.integers(0, 255, 3))]))
    else:
        zoom = float(np.clip(pitch / 40 * rng.log_uniform(0.7, 3), 0.7, 8))
        fill = np.dstack(list(textures.draw_texture(rng, "solid", rgb.shape[:2], zoom))) * 255
    return np.where((depth > outlines.get(kind, 0))[..., None], fill, rgb).astype(np.uint8)


def report_covers(real_data: Path, model: DraftPredictor, seed: int) -> None:
    textures = TextureLibrary(real_data / "ship-training", held_out=True)
    rng, counts = RandomGenerator(np.random.default_rng(seed)), {kind: Counter[str]() for kind in COVER_KINDS}
    for label in csv.DictReader((real_data / "draft-photos/readings.csv").read_text().splitlines()):
        if label["frame"] or not label["draft_m"]:
            continue
        rgb = images.Pyramid(images.load_image(real_data / "draft-photos" / label["file"])).resize_to_fit(MAX_SIDE_PX)
        if isinstance(clear := read_image(model, MultispectralImage(rgb)).outcome, Measurement):
            for kind in COVER_KINDS:
                outcome = read_image(model, MultispectralImage(add_cover(rgb, clear, kind, textures, rng))).outcome
                if not isinstance(outcome, Measurement):
                    counts[kind]["refused"] += 1
                else:
                    counts[kind]["wrong" if abs(outcome.draft_m - clear.draft_m) > GROSS_ERROR_M else "right"] += 1
    for kind, outcomes in counts.items():
        print(f"{seed} {kind:8} {outcomes['wrong']} of {outcomes.total()} wrong, {outcomes['refused']} refused")


if __name__ == "__main__":
    if directory := find_real_data():
        for seed in SEEDS:
            report_covers(directory, DraftPredictor(*map(Path, sys.argv[1:])), seed)
