"""Damaged files, odd names and backlogs must not stop the rest of a home."""

import json
import os
import shutil
import zipfile

import dagster as dg
import pytest

from quaysight.assets.resources.run_lock import get_run_lock
from quaysight.assets.schemas import TABLES
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.common.storage.reviews import Reviews
from quaysight.ml.common.storage.splits import assign_persistent_splits
from quaysight.ml.draft.rendering.files import write_photo
from quaysight.pipelines.deploy.instance import prepare_home, run_job
from quaysight.pipelines.deploy.servers import serve_home
from quaysight.pipelines.tables import current, lineage
from support.daemon import open_daemon
from support.storage import make_reading, store_visit_rows

DAMAGED_JSON = [b"", b"null", b"[]", b"{}", b'{"folders": {"a": 1}, "sides": [], "changes"', b"\xff\x00"]
CAMERA = "{lat: 35, lon: 129, height_m: 24, pan_deg: 40, tilt_deg: -1, width: 1920, height: 1080, hfov_deg: 35}"


@pytest.fixture
def daemon(tmp_path):
    with open_daemon(tmp_path / "home") as daemon:
        yield daemon


def write_file(path, data=b"x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def test_watch_inbox_reports_damaged_ledger_and_continues(daemon):
    write_file(daemon.home.get_inbox("draft") / "a" / "1.jpg")
    for data in DAMAGED_JSON:
        ledger = write_file(daemon.home.state / "visits.json", data)
        assert f"{ledger} is damaged" in daemon.evaluate_sensor().skip_reason.skip_message
        assert [request.partition_key for request in daemon.evaluate_sensor().run_requests] == ["a"]


@pytest.mark.parametrize("data", DAMAGED_JSON)
def test_damaged_splits_and_reviews_are_named(tmp_path, data):
    home = Home(tmp_path)
    write_file(home.state / "draft_dataset-splits.json", data)
    with pytest.raises(QuaysightError, match=r"splits\.json is damaged"):
        assign_persistent_splits(home, "draft_dataset", TABLES["draft_dataset"], [], "visit")
    write_file(home.get_inbox("draft") / "a/reviews/review-000001.json", data)
    with pytest.raises(QuaysightError, match=r"000001\.json is damaged"):
        Reviews(InboxPartition(home, "draft", "a"))


@pytest.mark.parametrize("name", ["dagster.yaml", "history/runs.db"])
def test_prepare_names_damaged_dagster_file(tmp_path, name):
    write_file((home := Home(tmp_path)).dagster / name, b"{ not valid" * 100)
    write_file(home.state / "table-formats", b"\xff")
    with pytest.raises(QuaysightError, match=str(home.dagster)):
        prepare_home(home)


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: bytes(300) + data[300:]])
def test_damaged_table_file_is_named_and_other_visits_continue(daemon, scene, caplog, damage):
    home = daemon.home
    for name in ("registered_captures", "draft_readings"):
        path = store_visit_rows(home, "1", [make_reading("p")], "old", name)
        path.write_bytes(damage(path.read_bytes()))
    daemon.instance.add_dynamic_partitions("visits", ["old"])
    write_photo(scene, home.get_inbox("draft") / "new" / "1.jpg")
    assert path.name in daemon.evaluate_sensor().skip_reason.skip_message
    assert daemon.process_inbox() == ["new"] and daemon.last_result.success
    assert any(path.name in entry.user_message for entry in daemon.instance.all_logs(daemon.last_result.run_id))
    caplog.clear()
    assert len(lineage("new/1.jpg", home=home.root)) == 1 and path.name in caplog.text
    for call in (lambda: lineage("p.jpg", home=home.root), lambda: current("draft_readings", home=home.root)):
        with pytest.raises(QuaysightError, match=path.name):
            call()


def test_watch_inbox_ignores_chmod_but_not_edit_with_same_size_and_mtime(daemon, scene):
    directory = daemon.home.get_inbox("draft") / "a"
    write_photo(scene, directory / "1.jpg")
    drafts = write_file(directory / "drafts.csv", b"file,draft_m\n1.jpg,5")
    assert daemon.process_inbox() == ["a"]
    for file in directory.iterdir():
        file.chmod(0o600)
    assert daemon.process_inbox() == []
    stat = drafts.stat()
    drafts.write_bytes(b"file,draft_m\n1.jpg,6")
    os.utime(drafts, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert daemon.process_inbox() == ["a"]


def test_watch_inbox_limits_runs_of_both_tasks_to_20(daemon):
    for index in range(30):
        for task in ("draft", "ships"):
            write_file(daemon.home.get_inbox(task) / str(index) / "1.jpg")
    daemon.evaluate_sensor()
    assert len(daemon.evaluate_sensor().run_requests) == 20
    daemon.instance.create_run_for_job(daemon.defs.resolve_job_def("train_draft"))
    assert len(daemon.evaluate_sensor().run_requests) == 19


def test_watch_inbox_stores_row_for_each_file_outside_partitions(daemon):
    sources = ["inbox/draft/.hidden/1.jpg", "inbox/draft/a.tmp/1.jpg", "inbox/drafts/a/1.jpg", "inbox/stray.jpg"]
    files = [write_file(daemon.home.root / source) for source in sources]
    assert daemon.process_inbox() == []
    assert sorted(current("capture_rejects", home=daemon.home.root)["source"].to_pylist()) == sources
    for file in files:
        file.unlink()
    daemon.evaluate_sensor()
    assert len(current("capture_rejects", home=daemon.home.root)) == 0


def test_current_keeps_each_log_of_archive_and_each_recordings_camera(tmp_path):
    home = Home(tmp_path)
    write_file(home.get_inbox("ships") / "a/camera.yaml", CAMERA.encode())
    with zipfile.ZipFile(write_file(home.get_inbox("ships") / "a/ais/logs.zip"), "w") as archive:
        for hour in (1, 2, 3):
            archive.writestr(f"{hour}.csv", f"mmsi,time,lat,lon\n440123456,2024-01-01T0{hour}:00:00Z,35,129\n")
    for name in "bc":
        shutil.copytree(home.get_inbox("ships") / "a", home.get_inbox("ships") / name)
    for name in "abc":
        run_job(home, "ingest_recording", name)
    assert current("ais_messages", home=tmp_path)["recording"].to_pylist() == ["a"] * 3
    assert current("camera_calibration", home=tmp_path)["recording"].to_pylist() == ["a", "b", "c"]


def test_up_refuses_home_in_use_and_keeps_its_log(tmp_path):
    log = write_file((home := Home(tmp_path)).dagster / "up.log")
    with home.get_lock("up"), pytest.raises(QuaysightError, match="is in use by another"):
        serve_home(home, 1, 2, 3, print)
    assert log.read_bytes() == b"x"


def test_run_holds_its_lock_until_it_ends(daemon, monkeypatch):
    lock_files = []

    def record_lock_files():
        lock_files.extend(daemon.home.state.glob("locks/run-*"))
        return "version"

    monkeypatch.setattr("quaysight.assets.resources.store.get_code_version", record_lock_files)
    write_file(daemon.home.get_inbox("draft") / "a" / "1.jpg")
    daemon.instance.add_dynamic_partitions("visits", ["a"])
    run_id = daemon.launch_run("ingest_visit", dg.RunRequest(partition_key="a")).run_id
    assert set(map(str, lock_files)) == {get_run_lock(daemon.home, run_id).lock_file} and not lock_files[0].exists()


def test_home_path_may_hold_url_and_glob_characters(tmp_path, scene):
    home = Home(tmp_path / "a?b%25c*[d]")
    for name in ("1.jpg", "2.jpg"):
        write_photo(scene, home.get_inbox("draft") / "a" / name)
        run_job(home, "process_visit", "a")
    assert len(current("draft_readings", home=home.root)) == len(lineage("a/2.jpg", home=home.root)) == 1
    assert list(tmp_path.iterdir()) == [home.root] and (home.dagster / "history/runs.db").is_file()


def test_newer_ledger_is_refused_and_not_replaced(daemon):
    ledger = write_file(daemon.home.state / "visits.json", b'{"format_version": 99}')
    with pytest.raises(QuaysightError, match="newer Quaysight"):
        daemon.evaluate_sensor()
    assert json.loads(ledger.read_text()) == {"format_version": 99}
