"""The steps that the dataset and model assets of both tasks share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import dagster as dg
import pyarrow as pa
from pydantic import Field

from quaysight.assets.common import plots
from quaysight.assets.common.display import (
    Events,
    build_image_metadata,
    build_output,
    build_warning_check,
    compute_data_version,
)
from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.assets.schemas import TABLES
from quaysight.ml.common.models.champion import get_champion_directory
from quaysight.ml.common.models.model_card import ModelCard
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.schemas import TRAINED_MODEL
from quaysight.ml.common.storage.splits import assign_persistent_splits
from quaysight.ml.common.training.hyperparameters import Hyperparameters

if TYPE_CHECKING:
    from quaysight.ml.common.training.task import TrainingTask

MUON_HELP = "Train a paper's network with compact's optimizer, which needs fewer steps. Use a learning rate near 3e-3."


class TrainingConfig(dg.Config):
    preset: str = Field(default="compact", description="compact, paper, or another of the papers' networks.")
    steps: int | None = Field(default=None, ge=1, description="Default: 1000 for compact, else the paper's epochs.")
    batch_size: int | None = Field(default=None, ge=2, description="Default: 28 for compact, else the paper's.")
    learning_rate: float | None = Field(
        default=None, gt=0, description="Default: 3e-4 for compact (use 3e-3 from scratch), else the paper's."
    )
    muon: bool = Field(default=False, description=MUON_HELP)
    from_champion: bool = Field(default=True, description="Start from the champion's weights, if it has this preset.")
    devices: int = Field(default=1, ge=1, le=64, description="GPUs. Each takes a separate batch at each step.")
    seed: int = Field(default=1, ge=0, description="Seeds the rendered examples and the batches.")

    def override_hyperparameters(self, defaults: Hyperparameters) -> Hyperparameters:
        """Return `defaults` with this config's values. A key that is neither spec nor hyperparameter is a TypeError."""
        spec_keys = {"preset", "from_champion", "rendered_tiles", "rendered_frames"}
        values = self.model_dump(exclude=spec_keys)
        values |= {name: getattr(defaults, name, None) for name, value in values.items() if value is None}
        return replace(defaults, **values)


def build_dataset_checks(asset_name: str, group_column: str) -> list[dg.AssetCheckSpec]:
    """Return the specs of the checks that `materialize_dataset` evaluates."""
    no_leak = f"No {group_column} or image is in both splits. If one is, remove the duplicate from the inbox."
    return [
        dg.AssetCheckSpec("no_leak", asset=asset_name, blocking=True, description=no_leak),
        dg.AssetCheckSpec("nothing_excluded", asset=asset_name, description="Every labelled image is used."),
    ]


def materialize_dataset(
    home: Home, asset_name: str, unsplit_rows: Sequence[Mapping[str, object]], group_column: str
) -> Events:
    """Assign persistent splits by `group_column`, and yield the table and its check results."""
    rows = assign_persistent_splits(home, asset_name, TABLES[asset_name], unsplit_rows, group_column)
    yield build_output(asset_name, rows, Counter(str(row["split"]) for row in rows))
    training_keys, validation_keys = (
        {key for row in rows if row["split"] == split for key in (row[group_column], row["input_hash"])}
        for split in ("train", "validation")
    )
    yield dg.AssetCheckResult(check_name="no_leak", passed=training_keys.isdisjoint(validation_keys))
    excluded = [{"source": row["source"], "note": row["note"]} for row in rows if row["split"] == "excluded"]
    yield build_warning_check(excluded, "Some labelled images are excluded; `note` has the cause.", "nothing_excluded")


def train_candidate[Example](
    context: dg.AssetExecutionContext,
    tracking: MlflowExperiment,
    task: TrainingTask[Any, Example],
    config: TrainingConfig,
    rendered_count: int,
    dataset: pa.Table,
    site_examples: list[Example],
    validation_set: list[Example],
) -> dg.Output[pa.Table]:
    """Train a model in an MLflow run, and return its card as the asset's one-row table."""
    from quaysight.ml.common.training.task import TrainingSpec

    example_count = rendered_count + (max(len(site_examples), rendered_count) if site_examples else 0)
    defaults = task.get_default_hyperparameters(config.preset, example_count, config.batch_size)
    champion = get_champion_directory(tracking.home, task.name)
    initial_model = champion if config.from_champion and ModelCard.read(champion).preset == config.preset else None
    hyperparameters = config.override_hyperparameters(defaults)
    spec = TrainingSpec(config.preset, hyperparameters, rendered_count, initial_model, compute_data_version(dataset))
    models_directory = tracking.home.get_model_directory(task.name)
    with tracking.start_run(spec.parameters, context.log.info) as run:
        directory = task.train_model(spec, site_examples, validation_set, run, models_directory)
    card = ModelCard.read(directory)
    curves = {name: tracking.get_metric_history(run.run_id, name) for name in ("train_total_loss", "val_total_loss")}
    loss_plot = build_image_metadata(plots.plot_curves("step", "loss", curves))
    metadata = {"directory": dg.MetadataValue.path(directory), "loss": loss_plot}
    row = {name: getattr(card, "version" if name == "model_version" else name) for name in TRAINED_MODEL.schema.names}
    return build_output(context.asset_key.path[-1], [row], metadata)
