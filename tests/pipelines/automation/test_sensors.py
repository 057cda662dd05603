"""Sensors, schedules, promotion and lineage, tick by tick."""

import json
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pandas as pd
import pytest

from quaysight.assets.common.evaluation import promote_candidate
from quaysight.assets.resources.run_lock import get_run_lock
from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.assets.schemas import TABLES
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.storage.home import Home
from quaysight.ml.draft.evaluation.promotion import PROMOTION_POLICY
from quaysight.ml.draft.rendering import files
from quaysight.pipelines import api
from quaysight.pipelines.automation.jobs import STEPS
from quaysight.pipelines.automation.watchdog import report_failures, watch_runs
from quaysight.pipelines.definitions import build_definitions, check_settings
from quaysight.pipelines.deploy.instance import run_job
from quaysight.pipelines.models import models, rollback
from quaysight.pipelines.tables import current, lineage
from support.daemon import open_daemon


@pytest.fixture
def daemon(tmp_path):
    with open_daemon(tmp_path / "home") as daemon:
        yield daemon


def test_watch_inbox_processes_copied_changed_and_renamed_directories(daemon, scene):
    home, inbox = daemon.home, daemon.home.get_inbox("draft")
    files.write_photo(scene, inbox / "a" / "1.jpg")
    (inbox / "a" / "2.jpg.part").write_text("half")
    assert daemon.process_inbox() == []
    (inbox / "a" / "2.jpg.part").unlink()
    assert daemon.process_inbox() == ["a"] and daemon.process_inbox() == []
    assert current("draft_readings", home=home.root)["draft_m"][0].as_py() == pytest.approx(scene.draft_m, abs=0.01)

    shutil.copytree(inbox / "a", inbox / "b")
    assert daemon.process_inbox() == ["b"] and current("draft_readings", home=home.root)["visit"].to_pylist() == ["a"]
    (inbox / "b" / "drafts.csv").write_text("file,draft_m\n1.jpg,5")
    shutil.rmtree(inbox / "a")
    assert daemon.process_inbox() == ["b"] and current("draft_readings", home=home.root)["visit"].to_pylist() == ["b"]
    assert (
        len(pd.read_parquet(home.get_table_directory("draft_readings"))) == 2
        and len(current("known_drafts", home=home.root)) == 1
    )

    (inbox / "b" / "1.jpg").write_text("corrupt")
    assert daemon.process_inbox() == ["b"] and not daemon.last_result.success
    assert daemon.process_inbox() == [] and not len(current("draft_readings", home=home.root))
    assert json.loads((home.state / "visits.json").read_text())["folders"]["b"]["done"]


def test_watch_inbox_skips_unsettled_and_manually_processed_directories(daemon, scene):
    files.write_photo(scene, daemon.home.get_inbox("draft") / "by hand" / "1.jpg")
    run_job(daemon.home, "process_visit", "by hand")
    assert daemon.process_inbox() == []
    (daemon.home.root / "settings.yaml").write_text("settle_s: 600")
    files.write_photo(scene, daemon.home.get_inbox("draft") / "growing" / "1.jpg")
    assert daemon.process_inbox() == []


def test_watch_runs_fails_only_killed_runs(daemon):
    job = daemon.defs.resolve_job_def("train_draft")
    run = daemon.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)
    lock = get_run_lock(daemon.home, run.run_id).lock_file
    code = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code, lock], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        daemon.evaluate_sensor(watch_runs)
        assert not daemon.instance.get_run_by_id(run.run_id).is_finished
        holder.kill()
    daemon.evaluate_sensor(watch_runs)
    assert daemon.instance.get_run_by_id(run.run_id).is_failure


def test_report_failures_calls_webhook(daemon):
    posted = []

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    result = daemon.launch_run("train_draft", dg.RunRequest())
    with HTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        (daemon.home.root / "settings.yaml").write_text(f"webhook_url: http://127.0.0.1:{server.server_port}/x")
        threading.Thread(target=server.handle_request, daemon=True).start()
        context = dg.build_run_status_sensor_context(
            "report_failures",
            result.get_run_failure_event(),
            daemon.instance,
            result.dagster_run,
            resources={"home": daemon.home},
        )
        report_failures(context.for_run_failure())
    assert posted[0]["job"] == "train_draft" and "not_empty" in posted[0]["error"]


def test_nightly_skips_until_labels_or_settings_change(daemon, scene):
    assert "nothing is labelled" in daemon.evaluate_schedule().skip_message
    directory = daemon.home.get_inbox("draft") / "a"
    files.write_photo(scene, directory / "1.jpg")

    def record_training():
        request = daemon.evaluate_schedule()
        job = daemon.defs.resolve_job_def("train_draft")
        daemon.instance.create_run_for_job(job, tags=request.tags, status=dg.DagsterRunStatus.SUCCESS)
        assert "unchanged" in daemon.evaluate_schedule().skip_message
        return request

    for draft in (5, 6):
        (directory / "drafts.csv").write_text(f"file,draft_m\n1.jpg,{draft}")
        daemon.process_inbox()
        record_training()
    run_job(daemon.home, "process_visit", "a")
    for file in daemon.home.root.glob("tables/*/*.parquet"):
        file.touch()
    assert "unchanged" in daemon.evaluate_schedule().skip_message
    (daemon.home.root / "settings.yaml").write_text("time_zone: asia/seoul\nops: {draft_model: {config: {steps: 7}}}")
    assert record_training().run_config == {"ops": {"draft_model": {"config": {"steps": 7}}}}
    schedule = build_definitions(str(daemon.home.root)).resolve_schedule_def("nightly_ships")
    assert (schedule.execution_timezone, schedule.default_status) == ("Asia/Seoul", dg.DefaultScheduleStatus.RUNNING)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time_zone: Mars", "time zone"),
        ("retrain_cron: at night", "cron"),
        ("webhook_url: file:///tmp/x", "scheme"),
        ("setle_s: 3", "setle_s"),
        ("ops: {model: {}}", "no step"),
        ("ops: {draft_model: {config: {stepz: 1}}}", "stepz"),
    ],
)
def test_check_settings_names_the_error(tmp_path, text, cause):
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(QuaysightError, match=cause):
        check_settings(Home(tmp_path))


def test_check_settings_accepts_documented_op_names(tmp_path):
    ops = {name: {} for name in ("captures", "annotations", "frames", "ais_logs", "corrections", "draft_readings")}
    (tmp_path / "settings.yaml").write_text(json.dumps({"ops": ops}))
    check_settings(Home(tmp_path))
    assert ops.keys() <= {*STEPS["process_visit"], *STEPS["process_recording"]}


def make_evaluation(champion, candidate, **regressions):
    metrics = {"known_drafts": 40, "mae_m": 0.01, "refused_share": 0.1, "gross_errors": 0}
    return [
        metrics
        | {"role": role, "model_version": version, "pictures": pictures, "condition": condition}
        | (regressions.get(f"{pictures}_{condition}", {}) if role == "candidate" else {})
        for role, version in (("champion", champion), ("candidate", candidate))
        for pictures, condition in (("validation", "all"), ("validation", "rusted"), ("rendered", "all"))
    ]


@pytest.mark.parametrize(
    ("regressions", "cause"),
    [
        ({"validation_all": {"gross_errors": 1}}, "gross_errors on validation"),
        ({"validation_all": {"mae_m": 0.005}, "validation_rusted": {"mae_m": 0.011}}, "mae_m on rusted"),
        ({"rendered_all": {"refused_share": 0.5}}, "refused_share on rendered"),
        ({"validation_all": {"known_drafts": 19}}, "only 19"),
    ],
)
def test_promotion_rejects_any_regression(regressions, cause):
    assert PROMOTION_POLICY.find_rejection_reason(make_evaluation("a", "b")) is None
    assert cause in PROMOTION_POLICY.find_rejection_reason(make_evaluation("a", "b", **regressions))


def test_promotion_rollback_and_lineage_agree(demo_home, tmp_path, scene, quaysight):
    [decision], [trained] = (
        current(name, home=demo_home.root).to_pylist() for name in ("draft_champion", "draft_model")
    )
    shipped, candidate, home = decision["model_version"], decision["candidate_version"], Home(tmp_path)
    shutil.copytree(demo_home.root / "models", tmp_path / "models")
    photo = files.write_photo(scene, home.get_inbox("draft") / "a" / "1.jpg")
    run_job(home, "process_visit", "a")

    def run_promotion():
        table = TABLES["draft_evaluation"].from_rows(make_evaluation(shipped, candidate))
        return promote_candidate(
            "draft_champion", MlflowExperiment(home, "draft"), table, PROMOTION_POLICY
        ).value.to_pylist()[0]

    def get_champion_versions():
        alias = MlflowExperiment(home, "draft").client.get_model_version_by_alias("draft", "champion")
        listed = [version.model_version for version in models("draft", home=tmp_path) if version.is_champion]
        return {alias.tags["model_version"], *listed, api.read(photo, home=tmp_path)[0].model_version}

    assert run_promotion()["promoted"] and get_champion_versions() == {candidate}
    run_job(home, "read_visit", "a")
    old, new = lineage("a/1.jpg", home=tmp_path)
    assert [(e["model_version"], e["is_current"]) for e in (old, new)] == [(shipped, False), (candidate, True)]
    assert (new["mlflow_run_id"], new["dataset_version"]) == (trained["mlflow_run_id"], trained["dataset_version"])
    output = quaysight("lineage", old["input_hash"][:8], "--home", tmp_path).stdout
    assert old["code_version"] in output and old["model_version"] in output

    assert rollback("draft", home=tmp_path) == shipped and get_champion_versions() == {shipped}
    assert "rolled back" in run_promotion()["reason"]
    for version, cause in ((None, "already"), ("../x", "there is no")):
        with pytest.raises(QuaysightError, match=cause):
            rollback("draft", version, home=tmp_path)
    assert rollback("draft", "2", home=tmp_path) == candidate


def test_lineage_of_detection_names_camera(demo_home):
    source = current("ship_detections", home=demo_home.root)["source"][0].as_py()
    entry = lineage(source, table="ship_detections", home=demo_home.root)[0]
    assert "pan_deg=" in entry["calibration"] and entry["dataset_version"] == "rendered"


def test_watch_inbox_skips_1000_processed_directories(daemon):
    for index in range(1000):
        (directory := daemon.home.get_inbox("draft") / str(index)).mkdir()
        (directory / "1.jpg").touch()
    time.sleep(0.02)
    daemon.home.get_table_directory("draft_readings").mkdir(parents=True)
    for index in range(1, 1000):
        daemon.home.get_table_file("draft_readings", str(index)).touch()
    daemon.evaluate_sensor()
    assert [request.partition_key for request in daemon.evaluate_sensor().run_requests] == ["0"]
