"""The draft dataset and the candidate model."""

import dagster as dg
import pyarrow as pa
from pydantic import Field

from quaysight.assets.common.display import Events, define_table_asset
from quaysight.assets.common.training import TrainingConfig, build_dataset_checks, materialize_dataset, train_candidate
from quaysight.assets.resources.mlflow import MlflowResource
from quaysight.ml.common.storage.home import Home
from quaysight.ml.draft.data.dataset import build_dataset, load_examples


class DraftTrainingConfig(TrainingConfig):
    rendered_tiles: int = Field(default=4000, ge=0, description="Mixed with the dataset, to keep the model general.")
    sgd_learning_rate: float | None = Field(default=None, gt=0, description="For the paper's water decoders.")


@define_table_asset(
    "draft_dataset",
    "Every visit's labelled images, split by visit so that no ship is in both training and validation.",
    check_specs=build_dataset_checks("draft_dataset", "visit"),
)
def build_draft_dataset(
    home: dg.ResourceParam[Home], registered_captures: pa.Table, draft_annotations: pa.Table, known_drafts: pa.Table
) -> Events:
    rows = build_dataset(registered_captures.to_pylist(), draft_annotations.to_pylist(), known_drafts.to_pylist())
    yield from materialize_dataset(home, "draft_dataset", rows, "visit")


@define_table_asset(
    "draft_model", "A candidate, trained on the dataset and on rendered scenes. An interrupted run resumes."
)
def train_draft_model(
    context: dg.AssetExecutionContext,
    config: DraftTrainingConfig,
    home: dg.ResourceParam[Home],
    mlflow: MlflowResource,
    draft_dataset: pa.Table,
) -> dg.Output[pa.Table]:
    # torch takes seconds to import, and only training needs it.
    from quaysight.ml.draft.training.task import DRAFT_TASK, crop_site_tiles

    annotated = [row for row in draft_dataset.to_pylist() if row["shapes"]]
    training_set, validation_set = (load_examples(home, annotated, split) for split in ("train", "validation"))
    tiles = crop_site_tiles(training_set, validation_set, config.seed)
    tracking = mlflow.open_experiment("draft")
    return train_candidate(context, tracking, DRAFT_TASK, config, config.rendered_tiles, draft_dataset, *tiles)
