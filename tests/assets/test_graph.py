"""The asset graph, on a home that `quaysight demo` has filled."""

import shutil
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

import duckdb
import pandas as pd
import psutil
import pytest

from quaysight.assets.common.evaluation import promote_candidate
from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.assets.schemas import TABLES
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.models.champion import promote_version
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import LOOSE_FILES
from quaysight.ml.draft.rendering import files
from quaysight.ml.ship3d.evaluation.promotion import PROMOTION_POLICY
from quaysight.ml.ship3d.schemas import DETECTIONS
from quaysight.pipelines import api, ships
from quaysight.pipelines.definitions import defs
from quaysight.pipelines.deploy.instance import run_job


@pytest.fixture
def home(demo_home):
    return demo_home


def read_table(home, name):
    return pd.read_parquet(home.get_table_directory(name))


def test_graph_has_designed_dependencies():
    graph = defs.resolve_asset_graph()
    parents = {
        key.path[-1]: {parent.path[-1] for parent in graph.get(key).parent_keys} for key in graph.get_all_asset_keys()
    }
    assert parents.keys() == TABLES.keys()
    assert {name: sources for name, sources in parents.items() if sources} == {
        "registered_captures": {"ms400_captures"},
        **{name: {"ms400_captures"} for name in ("draft_annotations", "known_drafts", "annotation_rejects")},
        "draft_dataset": {"registered_captures", "draft_annotations", "known_drafts"},
        "draft_model": {"draft_dataset"},
        "draft_evaluation": {"draft_model", "draft_dataset"},
        "draft_champion": {"draft_evaluation"},
        "ais_tracks": {"ais_messages"},
        "camera_calibration": {"ais_tracks", "camera_frames"},
        "ais_labels": {"ais_tracks", "camera_frames", "camera_calibration"},
        "refined_labels": {"ais_labels", "camera_frames", "camera_calibration"},
        "correction_rejects": {"ais_labels", "camera_frames", "camera_calibration"},
        "pixel_distance_labels": {"refined_labels", "camera_frames", "camera_calibration"},
        "ship_dataset": {"pixel_distance_labels", "camera_calibration"},
        "ship_model": {"ship_dataset"},
        "ship_evaluation": {"ship_model", "ship_dataset"},
        "draft_ablation": {"draft_dataset"},
        "ship_ablation": {"ship_dataset"},
        "ship_champion": {"ship_evaluation"},
        "ship_detections": {"camera_frames", "camera_calibration", "ais_tracks", "ship_champion"},
        "ship_tracks": {"ship_detections", "camera_frames", "camera_calibration"},
        "draft_surveys": {"draft_readings"},
        "draft_readings": {"registered_captures", "draft_champion"},
    }


def test_tables_have_declared_columns(home):
    for name, declared in TABLES.items():
        if name.endswith("_ablation"):  # they take hours, so the demo leaves them out
            continue
        assert (
            list(read_table(home, name).columns)
            == duckdb.read_parquet(f"{home.get_table_directory(name)}/*.parquet").columns
            == declared.stored.schema.names
        )


def test_demo_readings_match_read_command(home):
    readings, known_drafts = read_table(home, "draft_readings"), read_table(home, "known_drafts")
    images = readings.source.str.rsplit("/", n=1).str[1]
    joined = readings.assign(image=images).merge(known_drafts, on=["visit", "image"])
    errors = (joined.draft_m_x - joined.draft_m_y).abs().dropna()
    assert len(joined) == 8 and len(errors) >= 7 and errors.max() < 0.03
    assert readings.used_nir.sum() >= 5 and all((home.root / path).is_file() for path in readings.overlay)
    direct = api.read([home.root / source for source in readings.source], home=home.root)
    assert [r.input_hash for r in direct] == list(readings.input_hash)
    assert [r.draft_m or 0 for r in direct] == pytest.approx(list(readings.draft_m.fillna(0)), abs=0.005)


def test_demo_detections_match_detect_command_and_ais(home, tmp_path):
    directory, stored = home.get_inbox("ships") / "demo-harbour-2", read_table(home, "ship_detections")
    ships.detect(
        directory, tmp_path / "a.parquet", camera=directory / "camera.yaml", ais=directory / "ais", home=home.root
    )
    rows = stored[stored.recording == directory.name][DETECTIONS.schema.names[1:]].reset_index(drop=True)
    pd.testing.assert_frame_equal(rows, pd.read_parquet(tmp_path / "a.parquet").drop(columns="source"))
    pairs = read_table(home, "ais_labels").query("truncated < 0.1 and hidden < 0.1").merge(stored, on="source")
    pairs["distance"] = (pairs.range_m_y / pairs.range_m_x - 1).abs() + (
        pairs.bearing_deg_x - pairs.bearing_deg_y
    ).abs() / 57
    assert pairs.groupby(["source", "mmsi_x"]).distance.min().median() < 0.03
    assert len(list((home.overlays / "ships" / directory.name).iterdir())) == 6


def test_mlflow_records_ship_run(home):
    [model] = read_table(home, "ship_model").itertuples()
    metrics = MlflowExperiment(home, "ships").client.get_run(model.mlflow_run_id).data.metrics
    assert {
        "validation/all/ap_2d",
        "rendered/small/ap_3d",
        "rendered/1_to_2_km/range_error",
        "val_pixel_distance_loss",
    } <= metrics.keys()
    assert (
        set(read_table(home, "ship_dataset").split) == {"train", "validation"}
        and not read_table(home, "ship_champion").promoted[0]
    )


@pytest.mark.parametrize(
    ("change", "is_stale", "reason"),
    [
        ({}, False, "promoted: it"),
        ({}, True, "champion changed"),
        ({"range_error": 0.03}, False, "range_error"),
        ({"ap_2d": 80}, False, "ap_2d"),
        ({"ships": 9}, False, "only 9"),
    ],
)
def test_ship_promotion_requires_no_regression_against_current_champion(home, tmp_path, change, is_stale, reason):
    [champion] = read_table(home, "ship_champion").itertuples()
    shutil.copytree(home.root / "models", tmp_path / "models")
    metrics = {
        "pictures": "validation",
        "subset": "all",
        "ships": 500,
        "ap_2d": 90,
        "aos": 85,
        "range_error": 0.02,
        "gross_errors": 0,
    }
    rows = [
        metrics | {"role": "champion", "model_version": "older" if is_stale else champion.model_version},
        metrics | {"role": "candidate", "model_version": champion.candidate_version} | change,
    ]
    [row] = promote_candidate(
        "ship_champion",
        MlflowExperiment(Home(tmp_path), "ships"),
        TABLES["ship_evaluation"].from_rows(rows),
        PROMOTION_POLICY,
    ).value.to_pylist()
    assert reason in row["reason"] and row["promoted"] == reason.startswith("promoted")
    parts = []
    ships.detect(next(home.get_inbox("ships").rglob("*.jpg")), parts.append, home=tmp_path)
    assert parts[0]["model_version"][0].as_py() == (
        champion.candidate_version if row["promoted"] else champion.model_version
    )


def test_mlflow_records_draft_run(home):
    [model] = read_table(home, "draft_model").itertuples()
    client = MlflowExperiment(home, "draft").client
    run = client.get_run(model.mlflow_run_id)
    assert run.info.status == "FINISHED" and run.data.params["dataset_version"] == model.dataset_version
    assert {"validation/all/map50", "validation/all/miou", "rendered/reflection/mae_m"} <= run.data.metrics.keys()
    assert len(client.get_metric_history(run.info.run_id, "val_total_loss")) == 5
    assert "validation/worst-1.jpg" in [file.path for file in client.list_artifacts(run.info.run_id, "validation")]


def test_read_uses_champion_only_after_promotion(home, tmp_path):
    [champion], photo = read_table(home, "draft_champion").itertuples(), next(home.get_inbox("draft").rglob("IMG*.jpg"))
    assert not champion.promoted and champion.model_version != champion.candidate_version
    assert api.read(photo, home=home.root)[0].model_version == champion.model_version
    shutil.copytree(home.root / "models", tmp_path / "models")
    promote_version(Home(tmp_path), "draft", champion.candidate_version)
    assert api.read(photo, home=tmp_path)[0].model_version == champion.candidate_version


def test_ingest_visit_lists_every_file_and_versions_by_content(tmp_path, scene):
    home = Home(tmp_path)
    directory = home.get_inbox("draft") / "_M V 'Ñ'"
    files.write_ms400(scene, directory, "good", files.make_ms400_homography(10))
    for name in ("cut.jpg", "cut_840nm.tif", "report.pdf", ".DS_Store", "deep/er/notes.txt", "a.json"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("?")

    def ingest_and_get_version():
        result = run_job(home, "ingest_visit", directory.name)
        assert {check.check_name for check in result.get_asset_check_evaluations() if not check.passed} >= {
            "no_rejected_files",
            "all_labels_used",
        }
        return next(
            m for m in result.asset_materializations_for_node("captures") if m.asset_key.path == ["ms400_captures"]
        ).tags["dagster/data_version"]

    first_version = ingest_and_get_version()
    [capture] = read_table(home, "ms400_captures").itertuples()
    rejects = pd.concat([read_table(home, "capture_rejects"), read_table(home, "annotation_rejects")])
    sources = [capture.source, capture.nir_source, *capture.other_bands, *rejects.source]
    assert sorted(home.root / name for name in sources) == sorted(
        file for file in directory.rglob("*") if file.is_file()
    )
    assert rejects.reason.notna().all() and ingest_and_get_version() == first_version
    files.write_photo(scene, directory / "good.jpg")
    assert ingest_and_get_version() != first_version

    shutil.rmtree(directory)
    with pytest.raises(QuaysightError, match="there is no directory"):
        run_job(home, "ingest_visit", directory.name)
    assert len(read_table(home, "ms400_captures")) == 1


def test_read_visit_works_before_training(tmp_path, scene):
    home = Home(tmp_path)
    files.write_photo(scene, home.get_inbox("draft") / "loose.jpg")
    with pytest.raises(QuaysightError, match="materialize it first"):
        run_job(home, "read_visit", LOOSE_FILES)
    run_job(home, "ingest_visit", LOOSE_FILES)
    run_job(home, "read_visit", LOOSE_FILES)
    assert read_table(home, "draft_readings").draft_m[0] == pytest.approx(scene.draft_m, abs=0.01)


@pytest.mark.extended
def test_up_serves_on_loopback_and_leaves_no_process(home, command, quaysight):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [server.getsockname()[1] for server in (first, second)]
        arguments = ["up", "--home", str(home.root), "--dagster-port", str(ports[0]), "--mlflow-port", str(ports[1])]
        assert "is in use" in quaysight(*arguments).stderr
    with subprocess.Popen([command, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as up:
        try:
            assert sum("http://127.0.0.1" in up.stdout.readline() for _ in range(4)) == 3
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assets = opener.open(
                f"http://127.0.0.1:{ports[0]}/graphql?query={{assetNodes{{assetKey{{path}}}}}}", timeout=60
            ).read()
            runs = opener.open(
                f"http://127.0.0.1:{ports[1]}/api/2.0/mlflow/experiments/get-by-name?experiment_name=draft", timeout=60
            )
            assert b"draft_readings" in assets and runs.status == 200
            tree = psutil.Process(up.pid).children(recursive=True)
            addresses = {c.laddr.ip for process in tree for c in list_connections(process) if c.status == "LISTEN"}
            assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}
        finally:
            up.send_signal(signal.SIGINT)
        assert (up.stdout.read(), up.wait(60)) == ("", 0)
    assert not [process for process in tree if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]
    assert "enabled: false" in Path(home.dagster, "dagster.yaml").read_text()


def list_connections(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []
