from dataclasses import replace

import numpy as np

from quaysight.ml.ship3d.detection.predictor import Detections
from quaysight.ml.ship3d.evaluation.metrics import EvaluationResult, render_test_examples


def test_metrics_keep_weather_apart_from_built_in_subsets():
    [(_, ground_truth)] = render_test_examples(range(1))
    detections = Detections(np.ones(len(ground_truth.boxes)), ground_truth.boxes, ground_truth.boxes3d, None)
    result = EvaluationResult()
    for weather in ("all", "small", "/"):
        result.add_frame(replace(ground_truth, condition=weather), detections)
    counts = {subset: metrics["ships"] for subset, metrics in result.compute_metrics().items()}
    assert counts["all"] == 3 * counts['"all"'] == 3 * counts['"small"'] == 3 * counts["/"]
