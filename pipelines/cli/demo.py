"""Renders a few ship visits and harbour recordings into the inbox, and materializes the whole graph."""

import shlex
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from quaysight.assets.schemas import TABLES
from quaysight.ml.common.storage.home import Home
from quaysight.ml.draft.data import dataset as draft
from quaysight.ml.draft.rendering.visit import write_survey, write_visit
from quaysight.ml.ship3d.rendering.harbour import ScenePurpose, sample_harbour
from quaysight.ml.ship3d.rendering.recording_writer import write_recording
from quaysight.ml.ship3d.training import dataset as ships
from quaysight.pipelines.deploy.instance import run_job

_CAPTURES_PER_VISIT = 4
_HARBOUR_SEEDS = (140, 89)
_FRAMES_PER_VISIT = 3


def run_demo(home: Home, visit_count: int, steps: int, log_message: Callable[[str], None]) -> None:
    """Fill `home` from rendered data, training each model for `steps`, and print a summary."""
    results = [
        *_run_draft_demo(home, visit_count, steps, log_message),
        *_run_ship_demo(home, visit_count * _FRAMES_PER_VISIT, steps, log_message),
    ]
    log_message("\n".join(["", *results]))
    log_message(f"  Readings    {home.get_table_directory('draft_readings')}")
    log_message(f"  Survey      {home.root / 'reports'}")
    log_message(f"  Detections  {home.get_table_directory('ship_detections')}")
    log_message(f"  Overlays    {home.overlays}")
    log_message(f"  UIs         quaysight up --home {shlex.quote(str(home.root))}")


def _run_draft_demo(home: Home, visit_count: int, steps: int, log_message: Callable[[str], None]) -> list[str]:
    names = [f"{draft.DEMO_PREFIX}{index + 1}" for index in range(visit_count)]
    ground_truths: dict[Path, float] = {}
    for index, name in enumerate(names):
        log_message(f"Rendering and ingesting {name}")
        captures = write_visit(home.get_inbox("draft") / name, index, _CAPTURES_PER_VISIT)
        ground_truths |= {ground_truth.image_path: ground_truth.draft_m for ground_truth in captures}
        if index == 0:
            write_survey(home.get_inbox("draft") / name, captures[0].image_path.name, captures[0].draft_m)
        run_job(home, "ingest_visit", name)
    log_message(f"Training the draft model for {steps} steps from the champion, then evaluating")
    training = {
        "draft_model": {"steps": steps, "rendered_tiles": 4 * steps},
        "draft_evaluation": {"rendered_scenes": 4 * visit_count},
    }
    run_job(home, "train_draft", settings=training)
    for name in names:
        log_message(f"Reading {name}")
        run_job(home, "read_visit", name)
    errors = [
        abs(row["draft_m"] - ground_truths[path])
        for row in _read_table(home, "draft_readings").to_pylist()
        if (path := home.root / row["source"]) in ground_truths and row["draft_m"]
    ]
    mean_error = f", with a mean error of {1000 * sum(errors) / len(errors):.1f} mm" if errors else ""
    return [
        f"Read {len(errors)} of {len(ground_truths)} rendered captures{mean_error}.",
        f"The demo's draft model was {_read_table(home, 'draft_champion')['reason'][0]}.",
    ]


def _run_ship_demo(home: Home, frame_count: int, steps: int, log_message: Callable[[str], None]) -> list[str]:
    names = [f"{ships.DEMO_PREFIX}{index + 1}" for index in range(len(_HARBOUR_SEEDS))]
    ship_count = 0
    for seed, name in zip(_HARBOUR_SEEDS, names, strict=True):
        log_message(f"Rendering, ingesting and labelling {name}")
        harbour = sample_harbour(seed, ScenePurpose.DEMO)
        ground_truths = write_recording(home.get_inbox("ships") / name, harbour, frame_count)
        ship_count += sum(len(ground_truth.boxes) for ground_truth in ground_truths.values())
        for job in ("ingest_recording", "label_recording"):
            run_job(home, job, name)
    log_message(f"Training the ship model for {steps} steps from the champion, then evaluating")
    training = {
        "ship_model": {"steps": steps, "rendered_frames": steps},
        "ship_evaluation": {"rendered_frames": frame_count},
    }
    run_job(home, "train_ships", settings=training)
    for name in names:
        log_message(f"Detecting ships in {name}")
        run_job(home, "detect_recording", name)
    labelled_count, detected_count = (
        sum(name in names for name in _read_table(home, table)["recording"].to_pylist())
        for table in ("ais_labels", "ship_detections")
    )
    return [
        f"{len(names) * frame_count} rendered frames show {ship_count} ships: "
        f"{labelled_count} labelled, {detected_count} detected.",
        f"The demo's ship model was {_read_table(home, 'ship_champion')['reason'][0]}.",
    ]


def _read_table(home: Home, name: str) -> pa.Table:
    return TABLES[name].read(home.list_table_files(name))
