"""The draft paper's tables 3, 4 and 5, on the home's data."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TypedDict

import dagster as dg
import pyarrow as pa
from pydantic import Field

from quaysight.assets.common import plots
from quaysight.assets.common.ablation import AblationConfig, AblationRun, run_ablation, summarize_seeds
from quaysight.assets.common.display import build_image_metadata, define_table_asset
from quaysight.assets.resources.mlflow import MlflowResource
from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.models.promotion import OVERALL
from quaysight.ml.common.storage.home import Home
from quaysight.ml.draft.data.dataset import load_examples
from quaysight.ml.draft.data.tiles import Tile
from quaysight.ml.draft.evaluation.ablation import VARIANTS, evaluate_methods, misalign_tile
from quaysight.ml.draft.evaluation.metrics import compute_condition_metrics, group_by_condition
from quaysight.ml.draft.evaluation.runner import render_test_examples
from quaysight.ml.draft.model.predictor import DraftPredictor


class DraftAblationConfig(AblationConfig):
    together: bool = Field(default=False, description="One backbone for both heads, which nearly halves the time.")


class _Result(TypedDict):
    """The columns of draft_ablation that the report groups and plots by."""

    variant: str
    pictures: str
    method: str
    condition: str
    errors_m: list[float]


@define_table_asset(
    "draft_ablation",
    "The paper's backbones and heads, trained with equal budgets. It also compares registered with resized NIR, the "
    "scale fit with eq. 3 and 4, and CFM with concatenation. It takes hours; an interrupted run resumes.",
)
def run_draft_ablation(
    context: dg.AssetExecutionContext,
    config: DraftAblationConfig,
    home: dg.ResourceParam[Home],
    mlflow: MlflowResource,
    draft_dataset: pa.Table,
) -> dg.Output[pa.Table]:
    from quaysight.ml.draft.training.task import DRAFT_TASK, crop_site_tiles

    variants, dataset = {variant.name: variant for variant in VARIANTS}, draft_dataset.to_pylist()
    annotated, tracking = [row for row in dataset if row["shapes"]], mlflow.open_experiment("draft")

    def train_and_evaluate(child: AblationRun[Tile]) -> list[dict[str, object]]:
        variant, rendered = variants[child.variant], child.rendered_examples
        if not (registered := variant.nir != "resized"):
            rendered = [misalign_tile(tile, seed) for seed, tile in enumerate(rendered)]
        training, validation = (load_examples(home, annotated, split, registered) for split in ("train", "validation"))
        tiles = crop_site_tiles(training, validation, child.spec.hyperparameters.seed)
        directory = DRAFT_TASK.train_model(child.spec, *tiles, child.run, home.get_model_directory("draft"), rendered)
        detector = DraftPredictor(directory)
        image_sets = {
            "validation": load_examples(home, dataset, "validation", registered),
            "rendered": render_test_examples(range(config.rendered_tests), registered),
        }
        rows = []
        for set_name, image_set in image_sets.items():
            for method, cases in evaluate_methods(detector, image_set).items():
                metrics = compute_condition_metrics(cases)
                tracking.log_subset_metrics(child.run.run_id, config.steps, f"{set_name}/{method.value}", metrics)
                keys = {"model_version": detector.version, "pictures": set_name, "method": method.value}
                for condition, group in group_by_condition(cases).items():
                    errors_m = [abs(case.error_m) for case in group if case.error_m is not None]
                    row = {"condition": condition, "errors_m": errors_m, **metrics[condition]}
                    rows.append(asdict(variant) | keys | row)
        return rows

    presets = {name: variant.get_preset(config.together, not config.full_size) for name, variant in variants.items()}
    return run_ablation(context, tracking, DRAFT_TASK, config, draft_dataset, presets, train_and_evaluate, _report_rows)


def _report_rows(rows: list[_Result], tracking: MlflowExperiment, run_id: str) -> Mapping[str, object]:
    """Log a box plot for each image set, and return it with the paper's tables as metadata."""
    metadata: dict[str, object] = {}
    for name in sorted({row["pictures"] for row in rows}):
        set_rows = [row for row in rows if row["pictures"] == name]
        overall = [row for row in set_rows if (row["condition"], row["method"]) == (OVERALL, "scale")]
        errors_m: dict[str, list[float]] = {}
        for row in (row for row in set_rows if row["condition"] == OVERALL):
            errors_m.setdefault(f"{row['variant']}, {row['method']}", []).extend(row["errors_m"])
        tracking.log_artifacts(run_id, {f"{name}/errors.png": (box_plot := plots.plot_errors_by_variant(errors_m))})
        metadata |= {
            f"{name}: table 3, in per cent": summarize_seeds(overall, ("detector", "backbone", "nir"), {"map50": 100}),
            f"{name}: table 4, in per cent": summarize_seeds(overall, ("decoder", "backbone", "nir"), {"miou": 100}),
            f"{name}: table 5, in mm and per cent": summarize_seeds(
                set_rows, ("condition", "variant", "method"), {"mae_m": 1000, "refused_share": 100}
            ),
            f"{name}: errors": build_image_metadata(box_plot),
        }
    return metadata
