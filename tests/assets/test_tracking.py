from dataclasses import asdict

import pytest

from quaysight.assets.common.training import TrainingConfig
from quaysight.assets.draft.training import DraftTrainingConfig
from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.models.champion import promote_version
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.training.hyperparameters import Hyperparameters
from quaysight.ml.common.training.task import TrainingSpec
from quaysight.pipelines.models import models, rollback


@pytest.fixture(scope="module")
def tracking(tmp_path_factory):
    return MlflowExperiment(Home(tmp_path_factory.mktemp("parent") / "a?b=%25 #c"), "draft")


def test_tracking_stays_inside_home_with_url_characters(tracking):
    with tracking.start_run({"steps": 1}, print) as run:
        tracking.log_artifacts(run.run_id, {"plots/a.png": b"png"})
    root = tracking.home.root
    assert list(root.parent.iterdir()) == [root] and (root / "mlflow" / "mlflow.db").is_file()
    assert [path.read_bytes() for path in root.rglob("a.png")] == [b"png"]
    assert tracking.client.get_run(run.run_id).info.status == "FINISHED"


def test_log_subset_metrics_accepts_any_subset_name(tracking):
    subsets = ["all", '"all"', "all/", "/", "../x", "rain/fog", "under 0.5 km", "녹", "/" * 300, "x" * 300]
    with tracking.start_run({"steps": 2}, print) as run:
        metrics = {subset: {"mae_m": index} for index, subset in enumerate(subsets)}
        tracking.log_subset_metrics(run.run_id, 1, "validation", metrics)
    stored = tracking.client.get_run(run.run_id).data.metrics
    assert sorted(stored.values()) == list(range(len(subsets))) and stored["validation/all/mae_m"] == 0
    assert {"validation/rain/fog/mae_m", "validation/under_0_5_km/mae_m"} <= stored.keys()


def test_rollback_works_with_damaged_champion_card(tracking):
    (directory := tracking.home.get_model_directory("draft") / "draft-compact-damaged").mkdir(parents=True)
    (directory / "model.json").write_text("null")
    promote_version(tracking.home, "draft", directory.name)
    version = rollback("draft", home=tracking.home.root)
    assert [(m.model_version, m.is_champion) for m in models("draft", home=tracking.home.root)] == [(version, True)]


def test_spec_keeps_stored_parameter_names():
    expected = "preset started_from steps batch_size learning_rate seed devices sgd_learning_rate muon rendered"
    assert list(TrainingSpec("compact", Hyperparameters(1), 0).parameters) == [*expected.split(), "dataset_version"]


def test_config_overrides_every_hyperparameter():
    values = asdict(Hyperparameters(7, 3, 0.5, 9, 2, 0.25, True))
    assert asdict(DraftTrainingConfig(**values).override_hyperparameters(Hyperparameters(1))) == values
    assert TrainingConfig().override_hyperparameters(Hyperparameters(5)) == Hyperparameters(5, seed=1)


def test_config_key_without_hyperparameter_is_error():
    class RenamedConfig(TrainingConfig):
        step_count: int | None = None

    with pytest.raises(TypeError, match="step_count"):
        RenamedConfig().override_hyperparameters(Hyperparameters(1))
