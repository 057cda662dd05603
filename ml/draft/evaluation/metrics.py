"""Draft metrics on labelled images: mark AP, water IoU and draft error."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.models.promotion import OVERALL, Metrics, escape_subset_name
from quaysight.ml.draft.data.example import Example
from quaysight.ml.draft.inference import InferenceResult
from quaysight.ml.draft.marks import CHARACTERS, Marks
from quaysight.ml.draft.scale.measurement import Measurement

GROSS_ERROR_M = 0.1
_MIN_VISIBLE_FRACTION = 0.9
"""A mark with less of its box visible counts neither as a false negative nor as a false positive."""

_MIN_SCORE = 0.002


@dataclass(frozen=True)
class Case:
    """One example's prediction and ground truth, without its pixels."""

    name: str
    condition: str | None
    true_draft_m: float | None
    draft_m: float | None
    uncertainty_m: float | None
    reason: str | None
    predicted_marks: Marks = field(repr=False)
    true_marks: Marks | None = field(repr=False)
    visible_fractions: FloatArray | None = field(repr=False)
    confusion: FloatArray = field(repr=False)
    """(2, 2) pixel fractions, indexed as [is water][is predicted as water]."""

    @property
    def error_m(self) -> float | None:
        """The predicted draft minus the true one."""
        return None if self.draft_m is None or self.true_draft_m is None else self.draft_m - self.true_draft_m


def score_example(example: Example, result: InferenceResult) -> Case:
    """Return the comparison of `result` with the labels of `example`."""
    confusion = np.zeros((2, 2))
    if example.water is not None:
        height, width = example.water.shape
        true_mask, predicted_mask = example.water > 127, result.coarse.compute_water_mask(width, height)
        masks = true_mask & predicted_mask, true_mask, predicted_mask
        intersection, true_fraction, predicted_fraction = (np.count_nonzero(mask) / mask.size for mask in masks)
        confusion = np.array(
            [
                [1 - true_fraction - predicted_fraction + intersection, predicted_fraction - intersection],
                [true_fraction - intersection, intersection],
            ]
        )
    outcome = result.outcome
    return Case(
        example.name,
        example.condition,
        example.draft_m,
        outcome.draft_m if isinstance(outcome, Measurement) else None,
        outcome.uncertainty_m if isinstance(outcome, Measurement) else None,
        None if isinstance(outcome, Measurement) else outcome.value,
        result.marks,
        example.marks,
        example.visible_fractions,
        confusion,
    )


def compute_metrics(cases: list[Case]) -> Metrics:
    """Return the metrics under the column names of draft_evaluation, omitting those that have no ground truth."""
    metrics = {"cases": float(len(cases))} | _compute_draft_metrics(cases)
    metrics |= _compute_mark_metrics(case for case in cases if case.true_marks is not None)
    confusion = sum((case.confusion for case in cases), np.zeros((2, 2)))
    if confusion.any():
        unions = confusion.sum(0) + confusion.sum(1) - np.diag(confusion)
        metrics["miou"] = float((np.diag(confusion)[unions > 0] / unions[unions > 0]).mean())
    return metrics


def compute_condition_metrics(cases: list[Case]) -> dict[str, Metrics]:
    """Return the overall metrics as `all`, then those of each condition."""
    return {name: compute_metrics(group) for name, group in group_by_condition(cases).items()}


def group_by_condition(cases: list[Case]) -> dict[str, list[Case]]:
    """Return every case as `all`, then the cases of each condition. A condition that is named all gets quotes."""
    conditions = sorted({case.condition for case in cases if case.condition})
    return {OVERALL: cases} | {escape_subset_name(n): [c for c in cases if c.condition == n] for n in conditions}


def _compute_draft_metrics(cases: list[Case]) -> Metrics:
    labelled = [case for case in cases if case.true_draft_m is not None]
    if not labelled:
        return {}
    readings = np.array([(abs(c.error_m), c.uncertainty_m) for c in labelled if c.error_m is not None]).reshape(-1, 2)
    errors, uncertainties = readings.T
    metrics = {
        "known_drafts": len(labelled),
        "refused_share": 1 - len(errors) / len(labelled),
        "gross_errors": (errors > GROSS_ERROR_M).sum(),
    }
    if len(errors):
        metrics |= {
            "mae_m": errors.mean(),
            "median_error_m": np.median(errors),
            "covered_share": (errors <= uncertainties).mean(),
        }
    return {name: float(value) for name, value in metrics.items()}


def _compute_mark_metrics(cases: Iterable[Case]) -> Metrics:
    """Return COCO's average precision of the marks, from 0 to 1."""
    from faster_coco_eval import COCO, COCOeval_faster

    def build_annotations(marks: Marks, image_id: int) -> list[dict[str, Any]]:
        """Return one COCO annotation for each candidate character of each mark."""
        boxes = np.column_stack([marks.boxes[:, :2], marks.widths, marks.heights]).tolist()
        return [
            {
                "image_id": image_id,
                "category_id": character + 1,
                "bbox": boxes[mark],
                "area": boxes[mark][2] * boxes[mark][3],
                "score": float(marks.scores[mark, character]),
            }
            for mark, character in np.argwhere(marks.scores > _MIN_SCORE).tolist()
        ]

    labels: list[dict[str, Any]] = []
    predictions: list[dict[str, Any]] = []
    images = []
    for image_id, case in enumerate(cases, 1):
        assert case.true_marks is not None
        fractions = np.ones(len(case.true_marks)) if case.visible_fractions is None else case.visible_fractions
        labels += [
            entry | {"iscrowd": int(fraction < _MIN_VISIBLE_FRACTION)}
            for entry, fraction in zip(build_annotations(case.true_marks, image_id), fractions, strict=True)
        ]
        predictions += build_annotations(case.predicted_marks, image_id)
        images.append({"id": image_id})
    if not (labels and predictions):
        return {"map50": 0.0, "map50_95": 0.0} if labels else {}
    categories = [{"id": index, "name": name} for index, name in enumerate(CHARACTERS, 1)]
    annotations = [label | {"id": index} for index, label in enumerate(labels, 1)]
    coco_labels = COCO({"images": images, "categories": categories, "annotations": annotations})
    evaluator = COCOeval_faster(coco_labels, coco_labels.loadRes(predictions), "bbox", print_function=lambda *_: None)
    evaluator.params.recThrs = np.linspace(0, 1, 1001)
    evaluator.evaluate()
    evaluator.accumulate()
    precision = evaluator.eval["precision"][..., 0, -1]  # by IoU, recall and class
    precision = precision[..., precision[0, 0] >= 0]
    if not precision.size:
        return {}
    # On COCO's 101 points, one false negative among thousands costs its class a whole point. The area has no such step.
    coco = precision[:, ::10]
    return {"map50": float(coco[0].mean()), "map50_95": float(coco.mean()), "ap50_area": float(precision[0].mean())}
