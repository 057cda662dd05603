"""The ship dataset, and the training, evaluation and promotion of ship models."""

from collections.abc import Iterable

import dagster as dg
import pyarrow as pa
from pydantic import Field

from quaysight.assets.common import plots
from quaysight.assets.common.display import Events, define_table_asset
from quaysight.assets.common.evaluation import Comparison, evaluate_candidate, promote_candidate
from quaysight.assets.common.training import TrainingConfig, build_dataset_checks, materialize_dataset, train_candidate
from quaysight.assets.resources.mlflow import MlflowResource
from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.storage.home import Home
from quaysight.ml.ship3d.detection.predictor import ShipDetector
from quaysight.ml.ship3d.evaluation.metrics import evaluate_detectors, render_test_examples
from quaysight.ml.ship3d.evaluation.promotion import PROMOTION_POLICY
from quaysight.ml.ship3d.geometry.ground_truth import GroundTruth
from quaysight.ml.ship3d.training.dataset import MAX_VALIDATION_FRAMES, build_dataset, load_examples, load_site_samples


class ShipTrainingConfig(TrainingConfig):
    rendered_frames: int = Field(default=2000, ge=0, description="Mixed with the dataset, to keep the model general.")


class ShipEvaluationConfig(dg.Config):
    rendered_frames: int = Field(default=100, ge=0, description="Test frames, which detect regressions at other ports.")


@define_table_asset(
    "ship_dataset",
    "Every recording's labelled frames, split by recording so that no passage is in both training and validation.",
    check_specs=build_dataset_checks("ship_dataset", "recording"),
)
def build_ship_dataset(
    home: dg.ResourceParam[Home], pixel_distance_labels: pa.Table, camera_calibration: pa.Table
) -> Events:
    rows = build_dataset(pixel_distance_labels.to_pylist(), camera_calibration.to_pylist())
    yield from materialize_dataset(home, "ship_dataset", rows, "recording")


@define_table_asset(
    "ship_model", "A candidate, trained on the dataset and on rendered harbours. An interrupted run resumes."
)
def train_ship_model(
    context: dg.AssetExecutionContext,
    config: ShipTrainingConfig,
    home: dg.ResourceParam[Home],
    mlflow: MlflowResource,
    ship_dataset: pa.Table,
) -> dg.Output[pa.Table]:
    from quaysight.ml.ship3d.training.task import SHIP_TASK

    samples, tracking = load_site_samples(home, ship_dataset.to_pylist()), mlflow.open_experiment("ships")
    return train_candidate(context, tracking, SHIP_TASK, config, config.rendered_frames, ship_dataset, *samples)


@define_table_asset(
    "ship_evaluation",
    "The metrics of the candidate and the champion on the same frames. MLflow has overlays of the worst cases.",
)
def evaluate_ship_model(
    context: dg.AssetExecutionContext,
    config: ShipEvaluationConfig,
    home: dg.ResourceParam[Home],
    mlflow: MlflowResource,
    ship_model: pa.Table,
    ship_dataset: pa.Table,
) -> dg.Output[pa.Table]:
    image_sets = {
        "validation": load_examples(home, ship_dataset.to_pylist(), "validation", MAX_VALIDATION_FRAMES),
        "rendered": render_test_examples(range(config.rendered_frames)),
        "foul weather": render_test_examples(range(config.rendered_frames // 3), adverse=True),
    }
    tracking, load_detector = mlflow.open_experiment("ships"), ShipDetector.load
    return evaluate_candidate(context, tracking, ship_model, "subset", image_sets, load_detector, _compare_detectors)


@define_table_asset(
    "ship_champion", "The model that detects ships. A candidate replaces it only if it measures no worse."
)
def promote_ship_model(mlflow: MlflowResource, ship_evaluation: pa.Table) -> dg.Output[pa.Table]:
    return promote_candidate("ship_champion", mlflow.open_experiment("ships"), ship_evaluation, PROMOTION_POLICY)


def _compare_detectors(
    detectors: list[ShipDetector], image_set: Iterable[tuple[ImageArray, GroundTruth]]
) -> Comparison | None:
    results, worst_overlays = evaluate_detectors(detectors, image_set)
    if not worst_overlays:
        return None
    metrics = [result.compute_metrics() for result in results]
    return Comparison(metrics, plots.plot_range_errors(*results[0].compute_range_errors()), worst_overlays)
