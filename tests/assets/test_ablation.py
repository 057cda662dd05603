import pandas as pd
import pytest

from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.training.task import TrainingTask
from quaysight.pipelines.deploy.instance import run_job

pytestmark = pytest.mark.extended


def test_ship_ablation_resumes_with_remaining_variants(tmp_path, monkeypatch, offline):
    home, trained_presets, train_model = Home(tmp_path), [], TrainingTask.train_model
    settings = {"ship_ablation": {"steps": 2, "rendered": 2, "rendered_tests": 2}}

    def fail_second_call(self, spec, *arguments):
        trained_presets.append(spec.preset)
        if len(trained_presets) == 2:
            raise OSError("the disk is full")
        return train_model(self, spec, *arguments)

    monkeypatch.setattr(TrainingTask, "train_model", fail_second_call)
    with pytest.raises(QuaysightError, match="disk is full"):
        run_job(home, "compare_ships", settings=settings)
    run_job(home, "compare_ships", settings=settings)
    assert trained_presets == ["rtm3d-small", "paper-small", "paper-small", "paper-dy-small"]
    overall = pd.read_parquet(home.get_table_directory("ship_ablation")).query("subset == 'all'")
    assert list(overall.variant) == ["rtm3d", "paper", "paper-dy"] and overall.ap_3d.notna().all()
    assert [point["epoch"] for point in overall.curve.iloc[0]] == [1, 2]
    runs = [MlflowExperiment(home, "ships").client.get_run(run_id) for run_id in overall.mlflow_run_id]
    assert len({run.data.tags["mlflow.parentRunId"] for run in runs}) == 1
    assert not [path for path in home.checkpoints.iterdir() if path.is_dir()]


def test_draft_ablation_reports_paper_tables(tmp_path):
    home, variant = Home(tmp_path), "bif50-yolov8-upernet-resized"
    settings = {"steps": 1, "batch_size": 2, "rendered": 4, "rendered_tests": 1, "together": True}
    result = run_job(home, "compare_draft", settings={"draft_ablation": settings | {"variants": [variant]}})
    rows = pd.read_parquet(home.get_table_directory("draft_ablation"))
    assert set(zip(rows.variant, rows.nir, rows.method, rows.condition, strict=True)) == {
        (variant, "resized", method, condition) for method in ("scale", "paper") for condition in ("all", "normal")
    }
    metadata = result.asset_materializations_for_node("draft_ablation")[0].metadata
    assert rows.miou.notna().all() and sum("table" in key for key in metadata) == 3 and "rendered: errors" in metadata
