"""Runs an ablation: one MLflow child run for each variant and seed, with results saved as each one ends."""

import json
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean, stdev
from typing import TYPE_CHECKING, Any

import dagster as dg
import pyarrow as pa
from pydantic import Field

from quaysight.assets.common.display import build_output, build_preview, compute_data_version
from quaysight.assets.common.training import MUON_HELP
from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import write_bytes
from quaysight.ml.common.training.hyperparameters import Hyperparameters

if TYPE_CHECKING:
    from quaysight.ml.common.training.lightning_module import TrainingRun
    from quaysight.ml.common.training.task import TrainingSpec, TrainingTask


class AblationConfig(dg.Config):
    full_size: bool = Field(default=False, description="The paper's widths and image size, which need a GPU.")
    steps: int = Field(default=1000, ge=1, description="Training steps of each variant.")
    batch_size: int | None = Field(default=None, ge=2, description="Default: the paper's.")
    learning_rate: float | None = Field(default=None, gt=0, description="Default: the paper's.")
    muon: bool = Field(default=False, description=MUON_HELP)
    seeds: int = Field(default=1, ge=1, le=20, description="Runs of each variant.")
    rendered: int = Field(default=4000, ge=0, description="Rendered tiles or frames to mix with the home's dataset.")
    rendered_tests: int = Field(default=200, ge=0, description="Test scenes, besides the home's validation split.")
    variants: list[str] = Field(default=[], description="Default: all.")


@dataclass(frozen=True)
class AblationRun[Example]:
    """One variant with one seed."""

    variant: str
    spec: TrainingSpec
    rendered_examples: list[Example]
    run: TrainingRun


def run_ablation[Example, Result: Mapping[str, object]](
    context: dg.AssetExecutionContext,
    tracking: MlflowExperiment,
    task: TrainingTask[Any, Example],
    config: AblationConfig,
    dataset: pa.Table,
    presets_by_variant: Mapping[str, str],
    train_and_evaluate: Callable[[AblationRun[Example]], Sequence[Mapping[str, object]]],
    report_results: Callable[[list[Result], MlflowExperiment, str], Mapping[str, object]],
) -> dg.Output[pa.Table]:
    """Return the rows of every variant and seed. With the same dataset and config, it skips the finished ones.

    `report_results` takes the rows and the parent run's ID, and returns the asset's metadata.
    """
    from quaysight.ml.common.training.task import TrainingSpec

    if unknown := set(config.variants) - set(presets_by_variant):
        raise QuaysightError(f"there is no variant {min(unknown)!r}; choose from {', '.join(presets_by_variant)}")
    log_message, version, paper = context.log.info, compute_data_version(dataset), task.paper_settings
    batch_size, learning_rate = config.batch_size or paper.batch_size, config.learning_rate or paper.learning_rate
    rows: list[Result] = []
    with tracking.start_run(config.model_dump() | {"dataset_version": version}, log_message, "ablation") as parent:
        for seed in range(config.seeds):
            hyperparameters = Hyperparameters(config.steps, batch_size, learning_rate, seed, muon=config.muon)
            rendered = None
            for variant in config.variants or presets_by_variant:
                if not (result_path := parent.directory / f"{variant}-{seed}.json").exists():
                    spec = TrainingSpec(presets_by_variant[variant], hyperparameters, config.rendered, None, version)
                    if rendered is None:
                        rendered = task.get_rendered_examples(spec, parent, f"rendered-{seed}.parquet")
                    log_message(f"Training {variant} with seed {seed}")
                    parameters = spec.parameters | {"variant": variant, "ablation": parent.run_id}
                    with tracking.start_run(parameters, log_message, f"{variant}, seed {seed}", parent.run_id) as run:
                        keys = {"variant": variant, "seed": seed, "steps": config.steps, "mlflow_run_id": run.run_id}
                        results = train_and_evaluate(AblationRun(variant, spec, rendered, run))
                        write_bytes(result_path, json.dumps([{**keys, **row} for row in results]).encode())
                rows += json.loads(result_path.read_bytes())
        metadata = {"mlflow_run_id": parent.run_id, **report_results(rows, tracking, parent.run_id)}
        shutil.rmtree(parent.directory)
    return build_output(context.asset_key.path[-1], rows, metadata)


def summarize_seeds(
    rows: Iterable[Mapping[str, object]], keys: Sequence[str], scales: Mapping[str, float]
) -> dg.MetadataValue[Any]:
    """Return a table, grouped by `keys`, of the mean and standard deviation of each metric times its scale."""
    groups: dict[tuple[object, ...], list[Mapping[str, object]]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)

    def format_statistics(group: list[Mapping[str, object]], name: str) -> str | None:
        values = [value * scales[name] for row in group if isinstance(value := row.get(name), int | float)]
        return (f"{mean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")) if values else None

    summary = [
        dict(zip(keys, key_values, strict=True)) | {name: format_statistics(group, name) for name in scales}
        for key_values, group in groups.items()
    ]
    return build_preview(summary)
