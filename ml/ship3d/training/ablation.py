"""The ship paper's comparison: training for one fixed camera, with metric curves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from lightning import Callback

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.models.promotion import OVERALL
from quaysight.ml.common.training.progress import is_report_step, log_step_metrics
from quaysight.ml.ship3d.detection.predictor import ShipDetector
from quaysight.ml.ship3d.evaluation.metrics import evaluate_detectors
from quaysight.ml.ship3d.geometry.ground_truth import GroundTruth
from quaysight.ml.ship3d.rendering.harbour import ScenePurpose
from quaysight.ml.ship3d.training.samples import render_samples
from quaysight.ml.ship3d.training.task import SHIP_TASK

FIXED_CAMERA_TASK = replace(SHIP_TASK, render_examples=partial(render_samples, purpose=ScenePurpose.PIER_TRAINING))


class MetricCurveLogger(Callback):
    """Logs `epoch`, and the overall metrics on `examples` as curve_<metric>, at each report interval."""

    def __init__(self, examples: Sequence[tuple[ImageArray, GroundTruth]]) -> None:
        self.examples = examples

    def on_train_batch_end(self, trainer: Any, pl_module: Any, *_: Any, **__: Any) -> None:
        if not is_report_step(trainer):
            return

        def run_network(pixels: ImageArray, *, recurs: bool = False) -> list[FloatArray]:
            with torch.no_grad():
                return [network(torch.from_numpy(pixels).to(pl_module.device)).cpu().numpy()]

        network = pl_module.network.eval()  # Each training step sets the mode again.
        [result], _overlays = evaluate_detectors([ShipDetector("", network.preset, run_network)], self.examples)
        metrics = result.compute_metrics().get(OVERALL, {})
        epoch = trainer.global_step * pl_module.hyperparameters.batch_size / len(trainer.datamodule.training_set)
        curves = {f"curve_{name}": value for name, value in metrics.items() if isinstance(value, float)}
        log_step_metrics(trainer, curves | {"epoch": epoch})
