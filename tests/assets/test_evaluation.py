import dagster as dg
import pyarrow as pa

from quaysight.assets.draft import evaluation
from quaysight.assets.resources.mlflow import MlflowResource
from quaysight.assets.resources.store import HomeResource
from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.models.champion import ensure_local_champion
from quaysight.ml.common.storage.home import Home
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.data.example import Example


def test_draft_evaluation_treats_any_condition_as_text(tmp_path, scene, monkeypatch):
    home = Home(tmp_path / "a?b%25")
    tracking, version = MlflowExperiment(home, "draft"), ensure_local_champion(home, "draft").name
    run_id = tracking.client.create_run(tracking.experiment_id).info.run_id
    examples = [Example(name, MultispectralImage(scene.rgb), None, None, scene.draft_m, name) for name in ("/", "all")]
    monkeypatch.setattr(evaluation, "load_examples", lambda *_: examples)

    @dg.asset
    def draft_model():
        return pa.Table.from_pylist([{"model_version": version, "mlflow_run_id": run_id, "steps": 1}])

    @dg.asset
    def draft_dataset():
        return pa.table({})

    home_resource = HomeResource(path=str(home.root))
    result = dg.materialize_to_memory(
        [draft_model, draft_dataset, evaluation.evaluate_draft_model, evaluation.promote_draft_model],
        run_config={"ops": {"draft_evaluation": {"config": {"rendered_scenes": 0}}}},
        resources={"home": home_resource, "mlflow": MlflowResource(home=home_resource)},
    )
    rows = [row for row in result.output_for_node("draft_evaluation").to_pylist() if row["role"] == "candidate"]
    assert {row["condition"]: row["cases"] for row in rows} == {"all": 2, "/": 1, '"all"': 1}
    assert tracking.client.get_run(run_id).data.metrics["validation/all/cases"] == 2
    assert result.output_for_node("draft_champion")["model_version"].to_pylist() == [version]
