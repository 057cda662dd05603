"""The real daemon, with Celery workers on Redis and PostgreSQL that .ci/servers starts."""

import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest

from quaysight.assets.resources.run_lock import get_run_lock
from quaysight.ml.common.storage.home import Home
from quaysight.ml.draft.rendering import label_files
from quaysight.ml.draft.rendering.files import write_photo
from quaysight.pipelines.deploy.instance import prepare_home

VARIABLES = ("BROKER", "DAGSTER_DB", "MLFLOW_DB")


def wait_until(condition, timeout_s=300):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


@pytest.mark.skipif(not os.environ.get("TEST_BROKER"), reason="needs the Redis and PostgreSQL of .ci/servers")
def test_cluster_retries_run_of_killed_worker_and_trains_nightly(tmp_path, monkeypatch, command, scene):
    for name in VARIABLES:
        monkeypatch.setenv(f"QUAYSIGHT_{name}", os.environ[f"TEST_{name}"])
    home = Home(tmp_path)
    (tmp_path / "settings.yaml").write_text(
        "settle_s: 0\nretrain_cron: '* * * * *'\nops:\n  draft_model: {config: {steps: 2, rendered_tiles: 8}}\n"
        "  draft_evaluation: {config: {rendered_scenes: 1}}"
    )
    directory = home.get_inbox("draft") / "a"
    label_files.write_labelme([label_files.GroundTruth.from_scene(scene, write_photo(scene, directory / "1.jpg"))])
    with ExitStack() as stack:
        instance = stack.enter_context(dg.DagsterInstance.from_config(str(prepare_home(home))))

        def start_command(*arguments):
            process = stack.enter_context(subprocess.Popen([command, "--home", tmp_path, *map(str, arguments)]))
            stack.callback(process.send_signal, signal.SIGTERM if arguments[0] == "up" else signal.SIGKILL)
            return process

        def get_runs(job):
            return instance.get_runs(dg.RunsFilter(job_name=job))

        with ExitStack() as sockets:
            ports = [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2)]
        start_command("up", "--dagster-port", ports[0], "--mlflow-port", ports[1])
        reader, _ = start_command("worker", "reading"), start_command("worker", "training")
        [first] = wait_until(lambda: get_runs("process_visit"))
        wait_until(Path(get_run_lock(home, first.run_id).lock_file).exists)
        reader.kill()
        start_command("worker", "reading")
        wait_until(lambda: get_runs("process_visit")[0].is_success)
        assert [run.is_failure for run in get_runs("process_visit")] == [False, True]
        assert list(pd.read_parquet(home.get_table_directory("draft_readings")).draft_m) == [
            pytest.approx(scene.draft_m, abs=0.01)
        ]
        wait_until(lambda: get_runs("train_draft") and get_runs("train_draft")[-1].is_finished)
        assert get_runs("train_draft")[-1].is_success and not (home.mlflow / "mlflow.db").exists()
        assert "only 0 known drafts" in pd.read_parquet(home.get_table_directory("draft_champion")).reason[0]
