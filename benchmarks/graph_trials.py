"""Tests the graph under kills, wrong labels and load: python benchmarks/graph_trials.py [kills|spoiled|scale|page]"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import dagster as dg
import duckdb
import pandas as pd
import psutil
from measuring import time_call
from starlette.testclient import TestClient

from quaysight.assets.schemas import TABLES
from quaysight.ml.common.io import images
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.tables import write_table
from quaysight.ml.draft.rendering.scene import render_photo
from quaysight.ml.draft.rendering.visit import write_visit
from quaysight.ml.ship3d.rendering.harbour import ScenePurpose, sample_harbour
from quaysight.ml.ship3d.rendering.recording_writer import write_recording
from quaysight.pipelines import api
from quaysight.pipelines.automation.arrivals import watch_inbox
from quaysight.pipelines.deploy.instance import prepare_home, run_job
from quaysight.pipelines.models import models
from quaysight.pipelines.tables import current
from quaysight.pipelines.web.app import create_app

_TRAINING = {"draft_model": {"steps": 10, "rendered_tiles": 20}, "draft_evaluation": {"rendered_scenes": 1}}
_KILL_WINDOWS_S = {
    "captures": 0.3,
    "registered_captures": 0.8,
    "draft_readings": 1.0,
    "draft_model": 25.0,
    "draft_champion": 0.3,
}
"""Steps, and for how many seconds after its start each may be killed."""

_CHILD = """import sys; from quaysight.ml.common.home import Home; from quaysight.pipelines.instance import run_job
import dagster as dg
report = dg.DagsterInstance.handle_new_event
def report_event(self, event, **more):
    if event.dagster_event and event.dagster_event.is_step_start and event.step_key == sys.argv[2]: print(flush=True)
    report(self, event, **more)
dg.DagsterInstance.handle_new_event = report_event
run_job(Home.find(sys.argv[1]), *eval(sys.argv[3]))"""


def run_kill_trial(home: Home, count: int = 20) -> None:
    rng, kill_count = random.Random(0), 0
    for number in range(2):
        write_visit(home.get_inbox("draft") / f"v{number}", number, 4)
    run_job(home, "process_visit", "v1")
    for index in range(count):
        step, window = list(_KILL_WINDOWS_S.items())[index % len(_KILL_WINDOWS_S)]
        job = ("train_draft", None, _TRAINING) if step in ("draft_model", "draft_champion") else ("process_visit", "v0")
        images.save_image(
            home.get_inbox("draft") / "v0" / f"more-{index}.jpg", render_photo(index, size=(640, 480)).rgb
        )
        command = [sys.executable, "-c", _CHILD, str(home.root), step, repr(job)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            assert child.stdout and child.stdout.readline()
            time.sleep(rng.uniform(0, window))
            kill_count += child.poll() is None
            child.kill()
        for name in (name for name in TABLES if home.list_table_files(name)):
            pd.read_parquet(home.get_table_directory(name))
        if job[0] == "process_visit" or step == "draft_model" or index == count - 1:
            run_job(home, *job)
    run_job(home, "process_visit", "v0")
    rows = pd.read_parquet(home.get_table_directory("draft_readings"))
    assert (
        len(rows) == rows.source.nunique() == 8 + count
        and sum(v.is_champion for v in models("draft", home=home.root)) == 1
    )
    print(f"{kill_count} of {count} kills landed. Every table opened, each next run finished, and no row was lost.")


def run_wrong_label_trial(home: Home) -> None:
    """Every water mask lies a twentieth of the image too high."""
    for number in range(2):
        directory = home.get_inbox("draft") / f"v{number}"
        write_visit(directory, number, 20)
        for file in directory.glob("*.json"):
            labels = json.loads(file.read_text())
            for shape in labels.get("shapes", []):
                shape["points"] = [[x, y - labels["imageHeight"] / 20] for x, y in shape["points"]]
            file.write_text(json.dumps(labels))
        run_job(home, "ingest_visit", directory.name)
    training = {"draft_model": {"steps": 100, "rendered_tiles": 100}, "draft_evaluation": {"rendered_scenes": 10}}
    run_job(home, "train_draft", settings=training)
    print("Spoiled labels:", current("draft_champion", home=home.root)["reason"][0])


def run_scale_trial(home: Home, captures: int = int(os.environ.get("CAPTURES", 10_000))) -> None:
    jpegs = [images.encode_image(render_photo(seed, size=(1600, 1200)).rgb) for seed in range(20)]

    def write_photos(name: str, count: int) -> Path:
        (directory := home.get_inbox("draft") / name).mkdir(parents=True)
        for number in range(count):
            (directory / f"{number}.jpg").write_bytes(jpegs[number % 20] + f"{name}{number}".encode())
        return directory

    def time_visit(name: str) -> float:
        write_photos(name, 6)
        return time_call(lambda: run_job(home, "process_visit", name), 1)

    time_visit("warm")
    print(f"one visit in an empty home: {time_visit('first'):.1f} s")
    stored = {
        name: home.get_table_file(name, "first").read_bytes()
        for name in TABLES
        if home.get_table_file(name, "first").exists()
    }
    for number in range(1000):
        (directory := home.get_inbox("draft") / str(number)).mkdir()
        for name in range(6):
            (directory / f"{name}.jpg").touch()
        for name, data in stored.items():
            home.get_table_file(name, str(number)).write_bytes(data)
    with dg.DagsterInstance.from_config(str(prepare_home(home))) as instance:
        instance.add_dynamic_partitions("visits", list(map(str, range(1000))))
        with dg.build_sensor_context(instance, resources={"home": home}) as context:
            print(f"a sensor tick over 1,000 visits: {time_call(lambda: watch_inbox(context)):.2f} s")
    print(f"one visit added to 1,000: {time_visit('later'):.1f} s")

    directory, process = write_photos("many", captures), psutil.Process()
    for overlays in (False, True):
        direct = time_call(lambda: api.read(directory, overlays=home.root / "direct" if overlays else None), 1)  # noqa: B023
        before = process.memory_info().rss
        graph = time_call(lambda: run_job(home, "process_visit", "many", {"draft_readings": {"overlays": overlays}}), 1)  # noqa: B023
        growth_mb = (process.memory_info().rss - before) / 1e6
        print(
            f"{captures} captures, overlays {overlays}: {direct / graph:.0%} of read's throughput, {growth_mb:+.0f} MB"
        )

    for number in range(1000, 10_000):
        home.get_table_file("draft_readings", str(number)).write_bytes(stored["draft_readings"])
    table_directory = home.get_table_directory("draft_readings")
    query = f"select visit, avg(draft_m) from '{table_directory}/*.parquet' where is_current group by 1"
    for name, work in (
        ("DuckDB", lambda: duckdb.sql(query).fetchall()),
        ("pandas", lambda: pd.read_parquet(home.get_table_directory("draft_readings"))),
        ("current", lambda: current("draft_readings", home=home.root)),
    ):
        print(f"10,000 partitions by {name}: {time_call(work, 1):.1f} s")


def run_page_trial(home: Home, count: int = 10_000) -> None:
    """Print the server's response times, with one labelled frame repeated."""
    write_recording(home.get_inbox("ships") / "a", sample_harbour(89, ScenePurpose.DEMO), 1)
    run_job(home, "process_recording", "a")
    for name in ("camera_frames", "refined_labels"):
        rows = current(name, home=home.root).to_pylist()
        repeated = (
            row
            | {"source": f"{row['source']}{n or ''}", "input_hash": str(n), "time": row["time"] + timedelta(seconds=n)}
            for n in range(count)
            for row in rows
        )
        write_table(TABLES[name].stored.from_rows(repeated), home.get_table_file(name, "a"))
    client, frame_key = TestClient(create_app(home.root), "http://127.0.0.1"), {"folder": "a", "index": count // 2}

    def save_frame(carry: bool) -> None:
        frame = client.get("/api/ships/frame", params=frame_key).json()
        frame["labels"][0]["height_m"] += 1
        client.post("/api/ships/save", json=frame | frame_key | {"by": "benchmark", "carry": carry}).raise_for_status()

    for name, work, repeats in (
        ("opening", lambda: client.get("/api/ships/frame", params=frame_key), 1),
        ("next frame", lambda: client.get("/api/ships/frame", params=frame_key), 5),
        ("its image", lambda: client.get("/api/ships/image", params=frame_key | {"index": 0}), 5),
        ("saving", lambda: save_frame(False), 5),
        ("saving, carried to 600 frames", lambda: save_frame(True), 5),
    ):
        print(f"{name}, with {count} frames: {time_call(work, repeats):.3f} s")


if __name__ == "__main__":
    trials = {
        "kills": run_kill_trial,
        "spoiled": run_wrong_label_trial,
        "scale": run_scale_trial,
        "page": run_page_trial,
    }
    for trial_name, trial in trials.items():
        if trial_name in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as root:
                trial(Home.from_path(root))
