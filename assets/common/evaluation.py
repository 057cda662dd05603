"""The steps that the evaluation and champion assets of both tasks share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
import pyarrow as pa

from quaysight.assets.common.display import build_image_metadata, build_output
from quaysight.assets.resources.registry import Registry
from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.models.champion import (
    ensure_local_champion,
    get_champion_directory,
    promote_version,
    read_champion_record,
)
from quaysight.ml.common.models.model_card import ModelCard
from quaysight.ml.common.models.promotion import Metrics, PromotionPolicy


@dataclass(frozen=True)
class Comparison:
    """The results of several models on one image set. The plot and the overlays are the first model's."""

    metrics: list[dict[str, Metrics]]
    """For each model, by subset."""
    error_plot: bytes
    worst_overlays: list[bytes]


def evaluate_candidate[Detector, Example](
    context: dg.AssetExecutionContext,
    tracking: MlflowExperiment,
    model_table: pa.Table,
    subset_column: str,
    image_sets: Mapping[str, Iterable[Example]],
    load_detector: Callable[[Path], Detector],
    compare_detectors: Callable[[list[Detector], Iterable[Example]], Comparison | None],
) -> dg.Output[pa.Table]:
    """Return the metrics of the candidate and the champion on each image set, and log the candidate's to MLflow.

    `compare_detectors` returns None for an empty image set.
    """
    [model] = model_table.to_pylist()
    directories = {
        "candidate": tracking.home.get_model_directory(tracking.task) / model["model_version"],
        "champion": get_champion_directory(tracking.home, tracking.task),
    }
    detectors, run_id = [load_detector(directory) for directory in directories.values()], model["mlflow_run_id"]
    rows, metadata = [], {"mlflow_run_id": run_id}
    for set_name, examples in image_sets.items():
        if (comparison := compare_detectors(detectors, examples)) is None:
            continue
        for (role, directory), by_subset in zip(directories.items(), comparison.metrics, strict=True):
            keys = {"model_version": ModelCard.read(directory).version, "role": role, "pictures": set_name}
            rows += [{**keys, subset_column: subset, **metrics} for subset, metrics in by_subset.items()]
        tracking.log_subset_metrics(run_id, model["steps"], set_name, comparison.metrics[0])
        overlays = {f"{set_name}/worst-{rank}.jpg": jpeg for rank, jpeg in enumerate(comparison.worst_overlays, 1)}
        tracking.log_artifacts(run_id, {f"{set_name}/errors.png": comparison.error_plot} | overlays)
        metadata[f"{set_name}_errors"] = build_image_metadata(comparison.error_plot)
        metadata[f"{set_name}_worst"] = build_image_metadata(comparison.worst_overlays[0])
    return build_output(context.asset_key.path[-1], rows, metadata)


def promote_candidate(
    asset_name: str, tracking: MlflowExperiment, evaluation: pa.Table, policy: PromotionPolicy
) -> dg.Output[pa.Table]:
    """Promote the evaluated candidate if it passes `policy`, and return the decision as the asset's one-row table."""
    home, task, rows = tracking.home, tracking.task, evaluation.to_pylist()
    versions = {row["role"]: row["model_version"] for row in rows}
    with Registry(tracking).lock_and_sync() as registry:
        candidate, champion = versions.get("candidate"), ensure_local_champion(home, task).name
        rejection = None if candidate == champion else policy.find_rejection_reason(rows)
        if not rejection and champion not in versions.values():
            rejection = "the champion changed after the evaluation; materialize that again"
        if (record := read_champion_record(home, task)) and candidate in record.rolled_back:
            rejection = "it was rolled back; `quaysight rollback` with its version makes it the champion again"
        reason = f"not promoted: {rejection}" if rejection else "promoted: it is no worse than the champion before it"
        if candidate:
            registry.set_verdict(candidate, reason)
        if candidate and not rejection:
            promote_version(home, task, champion := candidate)
    row = {"model_version": champion, "candidate_version": candidate, "promoted": not rejection, "reason": reason}
    return build_output(asset_name, [row], {"reason": reason})
