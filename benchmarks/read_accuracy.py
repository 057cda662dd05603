"""Scores a model on the rendered test scenes and on real photos: python benchmarks/read_accuracy.py"""

import argparse
import csv
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from measuring import find_real_data

from quaysight.ml.common.io import images
from quaysight.ml.common.models.champion import SHIPPED_MODELS
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.data.example import Example
from quaysight.ml.draft.evaluation.metrics import (
    GROSS_ERROR_M,
    Case,
    compute_condition_metrics,
    compute_metrics,
    score_example,
)
from quaysight.ml.draft.evaluation.runner import render_test_examples
from quaysight.ml.draft.inference import read_image
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.options import DEFAULT_OPTIONS, Method
from quaysight.ml.draft.refusal_reasons import RefusalReason
from quaysight.ml.draft.rendering.clip import render_clip
from quaysight.ml.draft.rendering.layers.adverse_conditions import AdverseCondition
from quaysight.ml.draft.rendering.layers.lettering import Numbering
from quaysight.ml.draft.rendering.scene import render_photo
from quaysight.ml.draft.scale.measurement import Measurement
from quaysight.ml.draft.video.clip import read_clip
from quaysight.pipelines import api

FIRST_SEED = 20_000
"""The reader's thresholds were set on lower seeds."""

METRICS = ("map50", "ap50_area", "miou", "mae_m", "median_error_m", "refused_share", "gross_errors", "covered_share")


def score_scenes(model: Path, seeds: range) -> list[tuple[Case, Case, Case | None]]:
    """Each with NIR and without it, and every fifth by the paper's method too."""
    detector, scored = DraftPredictor(model), []

    def evaluate_example(example: Example, method: Method = Method.SCALE) -> Case:
        return score_example(example, read_image(detector, example.image, method))

    for seed, example in zip(seeds, render_test_examples(seeds), strict=True):
        plain = replace(example, image=MultispectralImage(example.image.rgb.get_level(1)[0]))
        scored.append(
            (
                evaluate_example(example),
                evaluate_example(plain),
                None if seed % 5 else evaluate_example(example, Method.PAPER),
            )
        )
    return scored


def report_rendered(model: Path, count: int) -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + count)
    with ProcessPoolExecutor() as pool:
        parts = pool.map(partial(score_scenes, model), [seeds[start : start + 50] for start in range(0, count, 50)])
        with_nir, without, paper = map(list, zip(*(cases for part in parts for cases in part), strict=True))
    rows = compute_condition_metrics(with_nir) | {
        "without gross errors": compute_metrics([case for case in with_nir if abs(case.error_m or 0) <= GROSS_ERROR_M]),
        "RGB alone": compute_metrics(without),
        "paper's method": compute_metrics([case for case in paper if case]),
    }
    print(f"{f'{count} rendered scenes':22}" + "".join(f"{name:>16}" for name in METRICS))
    for name, metrics in rows.items():
        print(f"{name:22}" + "".join(f"{metrics.get(metric, np.nan):16.4f}" for metric in METRICS))
    for case in with_nir:
        if abs(case.error_m or 0) > 0.05:
            print(f"{case.name} ({case.condition}) is off by {case.error_m:+.3f} m")


def score_kind(model: Path, count: int, kind: Numbering | AdverseCondition) -> str:
    detector, errors = DraftPredictor(model), []
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        scene = render_photo(
            seed, held_out=True, **{"numbering" if isinstance(kind, Numbering) else "adverse_condition": kind}
        )
        image = MultispectralImage(images.inspect_image(images.encode_image(scene.rgb)).decode())
        if isinstance(outcome := read_image(detector, image).outcome, Measurement):
            errors.append((abs(outcome.draft_m - scene.draft_m), outcome.uncertainty_m))
    errors_m, uncertainties = np.array(errors).T
    return (
        f"{kind:18} MAE {1000 * errors_m.mean():.1f} mm, refused {1 - len(errors_m) / count:.1%}, "
        f"{(errors_m > GROSS_ERROR_M).sum()} over 10 cm, {(errors_m <= uncertainties).mean():.0%} within uncertainty"
    )


def score_clip(model: Path, seed: int) -> str:
    frames = list(render_clip(seed, 120, fps=6))
    frames_rgb = ((number, number / 6, MultispectralImage(frame.rgb)) for number, frame in enumerate(frames))
    mean = read_clip(DraftPredictor(model), frames_rgb, DEFAULT_OPTIONS).compute_mean()
    if isinstance(mean, RefusalReason):
        return f"clip {seed}: {mean.name}"
    return f"clip {seed}: off by {mean.draft_m - frames[0].mean_m:+.4f} m, uncertainty {mean.uncertainty_m:.4f} m"


def report_kinds(model: Path, count: int, clips: int) -> None:
    """From RGB alone."""
    kinds = [kind for kind in (*Numbering, *AdverseCondition) if "random" not in kind and kind is not Numbering.METRIC]
    with ProcessPoolExecutor() as pool:
        print(*pool.map(partial(score_kind, model, count), kinds if count else []), sep="\n")
        print(*pool.map(partial(score_clip, model), range(FIRST_SEED, FIRST_SEED + clips)), sep="\n")


def report_real(model: Path, directory: Path) -> None:
    labels = [row for row in csv.DictReader((directory / "readings.csv").read_text().splitlines()) if not row["frame"]]
    for kind in ("hull", "phone", "refuse"):
        selected = [label for label in labels if label["file"].startswith(kind)]
        pairs = zip(selected, api.read([directory / label["file"] for label in selected], model=model), strict=True)
        read = [(label, reading) for label, reading in pairs if reading.status == "ok"]
        print(f"real {kind}: {len(read)} of {len(selected)} answered", end="")
        if read and kind != "refuse":
            errors = np.array([abs(reading.draft_m - float(label["draft_m"])) for label, reading in read])
            close = (errors <= [max(0.03, float(label["uncertainty_m"])) for label, _ in read]).sum()
            print(f", {close} within 3 cm or the label's uncertainty, median {np.median(errors):.4f} m,", end=" ")
            limits = np.hypot(*np.array([(r.uncertainty_m, float(label["uncertainty_m"])) for label, r in read]).T)
            print(
                f"{(errors <= 0.04).sum()} within 4 cm, {(errors <= limits).sum()} within both uncertainties,", end=" "
            )
            print(
                f"worst {errors.max():.4f} m, median uncertainty {np.median([r.uncertainty_m for _, r in read]):.4f} m",
                end="",
            )
        print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=SHIPPED_MODELS["draft"])
    parser.add_argument("--scenes", type=int, default=1000)
    parser.add_argument("--each", type=int, default=1000, help="scenes of each other scale and each adverse condition")
    parser.add_argument("--clips", type=int, default=12)
    options = parser.parse_args()
    if options.scenes:
        report_rendered(options.model, options.scenes)
    report_kinds(options.model, options.each, options.clips)
    if real := find_real_data():
        report_real(options.model, real / "draft-photos")
