"""Evaluation and promotion of draft models."""

from collections.abc import Iterable

import dagster as dg
import pyarrow as pa
from pydantic import Field

from quaysight.assets.common import plots
from quaysight.assets.common.display import Events, build_warning_check, define_table_asset
from quaysight.assets.common.evaluation import Comparison, evaluate_candidate, promote_candidate
from quaysight.assets.resources.mlflow import MlflowResource
from quaysight.ml.common.models.promotion import OVERALL
from quaysight.ml.common.storage.home import Home
from quaysight.ml.draft.data.dataset import load_examples
from quaysight.ml.draft.data.example import Example
from quaysight.ml.draft.evaluation.metrics import compute_condition_metrics
from quaysight.ml.draft.evaluation.promotion import PROMOTION_POLICY
from quaysight.ml.draft.evaluation.runner import evaluate_detectors, render_test_examples
from quaysight.ml.draft.model.predictor import DraftPredictor


class EvaluationConfig(dg.Config):
    rendered_scenes: int = Field(default=100, ge=0, description="Test scenes, which detect regressions on other hulls.")


@define_table_asset(
    "draft_evaluation",
    "The metrics of the candidate and the champion on the same images. MLflow has overlays of the worst cases.",
    check_specs=[
        dg.AssetCheckSpec("no_gross_errors", asset="draft_evaluation", description="No draft is off by over 10 cm.")
    ],
)
def evaluate_draft_model(
    context: dg.AssetExecutionContext,
    config: EvaluationConfig,
    home: dg.ResourceParam[Home],
    mlflow: MlflowResource,
    draft_model: pa.Table,
    draft_dataset: pa.Table,
) -> Events:
    image_sets = {
        "validation": load_examples(home, draft_dataset.to_pylist(), "validation"),
        "rendered": render_test_examples(range(config.rendered_scenes)),
    }
    tracking = mlflow.open_experiment("draft")
    result = evaluate_candidate(
        context, tracking, draft_model, "condition", image_sets, DraftPredictor, _compare_detectors
    )
    yield result
    failures = [
        {key: row[key] for key in ("pictures", "gross_errors")}
        for row in result.value.to_pylist()
        if (row["role"], row["condition"]) == ("candidate", OVERALL) and row["gross_errors"]
    ]
    yield build_warning_check(failures, "The candidate misread drafts. Check its worst overlays in MLflow, and labels.")


@define_table_asset(
    "draft_champion", "The model that reads drafts. A candidate replaces it only if it measures no worse."
)
def promote_draft_model(mlflow: MlflowResource, draft_evaluation: pa.Table) -> dg.Output[pa.Table]:
    return promote_candidate("draft_champion", mlflow.open_experiment("draft"), draft_evaluation, PROMOTION_POLICY)


def _compare_detectors(detectors: list[DraftPredictor], image_set: Iterable[Example]) -> Comparison | None:
    result = evaluate_detectors(detectors, image_set)
    if not result.worst_overlays:
        return None
    metrics = [compute_condition_metrics(cases) for cases in result.cases]
    return Comparison(metrics, plots.plot_errors_by_condition(result.cases[0]), result.worst_overlays)
