"""The ship paper's comparison, on the home's data."""

from collections.abc import Mapping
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
from quaysight.ml.ship3d.detection.predictor import ShipDetector
from quaysight.ml.ship3d.evaluation.metrics import evaluate_detectors, render_test_examples
from quaysight.ml.ship3d.rendering.harbour import ScenePurpose
from quaysight.ml.ship3d.training.dataset import MAX_VALIDATION_FRAMES, load_examples, load_site_samples
from quaysight.ml.ship3d.training.samples import Sample

VARIANTS = ("rtm3d", "paper", "paper-dy")
_MAX_CURVE_FRAMES = 40
_CURVE_METRICS = ("ap_3d", "aos", "range_error")


class ShipAblationConfig(AblationConfig):
    light: bool = Field(default=False, description="The small presets on the compact trunk, in a third of the time.")


class _Result(TypedDict):
    """The columns of ship_ablation that the report groups and plots by."""

    variant: str
    seed: int
    subset: str
    curve: list[dict[str, float]]
    """The epoch and the _CURVE_METRICS at each validation. Only the overall subset has it."""


@define_table_asset(
    "ship_ablation",
    "Plain RTM3D, the paper's added dx and dy head, and dy used for range, trained with equal budgets. "
    "It takes hours; an interrupted run resumes.",
)
def run_ship_ablation(
    context: dg.AssetExecutionContext,
    config: ShipAblationConfig,
    home: dg.ResourceParam[Home],
    mlflow: MlflowResource,
    ship_dataset: pa.Table,
) -> dg.Output[pa.Table]:
    from quaysight.ml.ship3d.training.ablation import FIXED_CAMERA_TASK, MetricCurveLogger

    dataset, test_seeds = ship_dataset.to_pylist(), range(config.rendered_tests)
    curve_examples = list(load_examples(home, dataset, "validation", _MAX_CURVE_FRAMES))
    rendered_examples = render_test_examples(test_seeds[:_MAX_CURVE_FRAMES], purpose=ScenePurpose.PIER_TEST)
    curve_examples = curve_examples or list(rendered_examples)
    task, samples, tracking = FIXED_CAMERA_TASK, load_site_samples(home, dataset), mlflow.open_experiment("ships")

    def train_and_evaluate(child: AblationRun[Sample]) -> list[dict[str, object]]:
        run, callbacks, models = child.run, [MetricCurveLogger(curve_examples)], home.get_model_directory("ships")
        directory = task.train_model(child.spec, *samples, run, models, child.rendered_examples, callbacks)
        detector = ShipDetector.load(directory)
        histories = {name: tracking.get_metric_history(run.run_id, f"curve_{name}") for name in _CURVE_METRICS}
        curve = [
            {"epoch": epoch} | {name: history.get(step) for name, history in histories.items()}
            for step, epoch in tracking.get_metric_history(run.run_id, "epoch").items()
        ]
        image_sets = {
            "validation": load_examples(home, dataset, "validation", MAX_VALIDATION_FRAMES),
            "rendered": render_test_examples(test_seeds, purpose=ScenePurpose.PIER_TEST),
        }
        rows: list[dict[str, object]] = []
        for set_name, image_set in image_sets.items():
            [result], _ = evaluate_detectors([detector], image_set)
            tracking.log_subset_metrics(run.run_id, config.steps, set_name, by_subset := result.compute_metrics())
            for subset, metrics in by_subset.items():
                keys = {"model_version": detector.version, "pictures": set_name, "subset": subset}
                rows.append({**keys, **metrics, "curve": curve if subset == OVERALL else None})
        return rows

    suffix = "" if config.full_size else "-light" if config.light else "-small"
    presets = {name: name + suffix for name in VARIANTS}
    return run_ablation(context, tracking, task, config, ship_dataset, presets, train_and_evaluate, _report_rows)


def _report_rows(rows: list[_Result], tracking: MlflowExperiment, run_id: str) -> Mapping[str, object]:
    """Log a plot of each metric curve, and return the plots with a summary table as metadata."""
    overall = [row for row in rows if row["subset"] == OVERALL]
    curves = {f"{row['variant']}, seed {row['seed']}": row["curve"] for row in overall}
    pngs = {
        name: plots.plot_curves("epoch", name, {run: {p["epoch"]: p[name] for p in c} for run, c in curves.items()})
        for name in _CURVE_METRICS
    }
    tracking.log_artifacts(run_id, {f"{name}.png": png for name, png in pngs.items()})
    scales = {"ap_2d": 1, "ap_3d": 1, "aos": 1, "range_error": 100, "found_share": 100}
    summary = summarize_seeds(overall, ("pictures", "variant"), scales)
    return {"in per cent": summary} | {name: build_image_metadata(png) for name, png in pngs.items()}
