"""Training from scratch to a mean error of 1 cm on rendered scenes. The paper's setup gets five times as long."""

import time
from dataclasses import replace
from pathlib import Path

import torch

from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.models.model_card import ModelCard
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.training.hyperparameters import Hyperparameters
from quaysight.ml.common.training.task import TrainingSpec
from quaysight.ml.draft.evaluation.metrics import GROSS_ERROR_M, compute_metrics
from quaysight.ml.draft.evaluation.runner import evaluate_detectors, render_test_examples
from quaysight.ml.draft.model.network import DraftNetwork
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.training.rendered_tiles import render_tiles
from quaysight.ml.draft.training.task import DRAFT_TASK

TILE_COUNT, TEST_SEEDS, PAPER_TIME_FACTOR = 4000, range(30_000, 30_030), 5
COMPACT_SPEC = TrainingSpec("compact", Hyperparameters(1000, 8, 5e-3), TILE_COUNT)
PAPER_SPEC = TrainingSpec("bif50-yolov8-upernet-narrow", Hyperparameters(50, 8, 1e-3), TILE_COUNT)
METRICS = ("mae_m", "median_error_m", "refused_share", "gross_errors")


def run(home: Home, scratch: Path) -> None:
    tiles, tracking = list(render_tiles(range(TILE_COUNT))), MlflowExperiment(home, "draft")

    def time_training(spec: TrainingSpec) -> tuple[float, DraftNetwork]:
        torch.manual_seed(0)
        network = DRAFT_TASK.build_network(spec.preset, pretrained=True)
        with tracking.start_run(spec.parameters, lambda _: None) as training_run:
            start = time.perf_counter()
            DRAFT_TASK.fit_network(network, tiles, [], spec.hyperparameters, training_run)
        return time.perf_counter() - start, network

    compact_run = time_training(COMPACT_SPEC)
    steps = round(PAPER_SPEC.hyperparameters.steps * PAPER_TIME_FACTOR * compact_run[0] / time_training(PAPER_SPEC)[0])
    paper = replace(PAPER_SPEC, hyperparameters=replace(PAPER_SPEC.hyperparameters, steps=steps))
    runs = {COMPACT_SPEC: compact_run, paper: time_training(paper)}
    for spec, (_, network) in runs.items():
        card = ModelCard(f"draft-{spec.preset}", spec.preset, "rendered", None, None, spec.hyperparameters.steps)
        DRAFT_TASK.save_model(network, card, scratch / spec.preset)
    result = evaluate_detectors(
        [DraftPredictor(scratch / spec.preset) for spec in runs], render_test_examples(TEST_SEEDS)
    )
    for (spec, (duration_s, _)), cases in zip(runs.items(), result.cases, strict=True):
        metrics = ", ".join(f"{name} {value:.4g}" for name, value in compute_metrics(cases).items() if name in METRICS)
        inlier_mae_m = compute_metrics([case for case in cases if abs(case.error_m or 0) <= GROSS_ERROR_M]).get("mae_m")
        label = f"{spec.preset}, {spec.hyperparameters.steps} steps in {duration_s:.0f} s"
        print(f"{label}: {metrics}; MAE without gross errors {inlier_mae_m}")
