"""Reading, from file to draft."""

import shutil
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from measuring import Peer, compare_speed, find_real_data, time_cold_start, time_interfaces
from peers import build_paper_models, build_yolo11n_seg

from quaysight.ml.common.io import images
from quaysight.ml.common.parallel import map_ordered
from quaysight.ml.common.storage.home import Home
from quaysight.ml.draft.rendering import files
from quaysight.ml.draft.rendering.scene import render_photo
from quaysight.pipelines import api
from quaysight.pipelines.deploy.instance import run_job

FIRST_SEED, COUNT = 9200, 12


def write_inputs(inbox: Path) -> None:
    for index in range(2 * COUNT):
        scene = render_photo(FIRST_SEED + index, held_out=True, size=(1920, 1080))
        if index % 2:
            noise = np.random.default_rng(index).integers(0, 7, (2604, 4624, 1), np.uint8).repeat(3, 2)
            images.save_image(inbox / "12 MP" / f"{index}.jpg", cv2.add(cv2.resize(scene.rgb, (4624, 2604)), noise))
        else:
            files.write_photo(scene, inbox / "2 MP" / f"{index}.jpg")
        capture = render_photo(FIRST_SEED + 100 + index, held_out=True, size=(1640, 1232))
        files.write_ms400(capture, inbox / "MS400", f"MS400_{index:04}", files.make_ms400_homography(10 + index))
    for size in ("2 MP", "12 MP"):
        shutil.copytree(inbox / size, inbox / "mixed", dirs_exist_ok=True)
    if real := find_real_data():
        ignored = shutil.ignore_patterns("refuse-*", "*.csv", "*.md", "*.mp4")
        shutil.copytree(real / "draft-photos", inbox / "real", ignore=ignored, copy_function=shutil.copyfile)
        (inbox / "real").chmod(0o755)


def decode_photos(photos: list[Path]) -> None:
    list(map_ordered(lambda file: images.load_image(file).shape, photos))


def run(home: Home, scratch: Path) -> None:
    write_inputs(inbox := home.get_inbox("draft"))
    paper, yolo = build_paper_models(), build_yolo11n_seg(scratch)
    for directory in sorted(inbox.iterdir()):
        photos = sorted(directory.glob("*.jpg"))
        peers = {
            "YOLO11n-seg": Peer(partial(yolo, photos), len(photos), 2 if directory.name == "mixed" else None),
            "the paper's arrangement": Peer(partial(paper, photos[:1]), 1, 20),
            "decoding the JPEGs alone": Peer(partial(decode_photos, photos), len(photos)),
        }
        answered = sum(reading.status == "ok" for reading in api.read(directory))
        compare_speed(
            f"Reading {directory.name}, {answered} of {len(photos)} answered",
            len(photos),
            partial(api.read, directory),
            peers,
        )
    time_cold_start("--help")
    time_cold_start("read", inbox / "2 MP/0.jpg")
    time_cold_start(
        "register", *(inbox / f"MS400/MS400_0000{ending}" for ending in (".jpg", "_840nm.tif")), "--out", scratch
    )
    for copies in (1, 10):
        for copy in range(copies):
            shutil.copytree(inbox / "mixed", inbox / f"{copies}x" / str(copy))
        run_job(home, "ingest_visit", name := f"{copies}x")
        time_interfaces(
            f"{2 * COUNT * copies} mixed photos",
            partial(api.read, inbox / name, out=scratch / "out.parquet"),
            ("read", inbox / name, "--out", scratch / "out.parquet"),
            partial(run_job, home, "read_visit", name, {"draft_readings": {"overlays": False}}),
        )
