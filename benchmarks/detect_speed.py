"""Detection at 1224 x 370, from file to rows."""

import shutil
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

import av
from measuring import Peer, compare_speed, time_cold_start, time_interfaces
from peers import build_rtm3d, build_yolo11n

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.storage.home import Home
from quaysight.ml.ship3d.rendering.harbour import ScenePurpose, sample_harbour
from quaysight.ml.ship3d.rendering.recording_writer import write_recording
from quaysight.ml.ship3d.rendering.scene import render_frame
from quaysight.pipelines import ships
from quaysight.pipelines.deploy.instance import run_job

FIRST_SEED, HARBOURS, PHOTOS, FRAMES = 9500, 6, 30, 200


def write_video(path: Path, frames_rgb: list[ImageArray], total: int) -> None:
    """Write `total` frames at 25 frames a second, playing `frames_rgb` forwards and backwards."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = frames_rgb[0].shape[:2]
        for image in islice(cycle(frames_rgb + frames_rgb[-2:0:-1]), total):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


def run(home: Home, scratch: Path) -> None:
    out, harbours = scratch / "ships.parquet", (sample_harbour(seed, ScenePurpose.TEST) for seed in count(FIRST_SEED))
    directories, photos = [scratch / f"harbour-{index}" for index in range(HARBOURS)], []
    for directory, site in zip(directories, (one for one in harbours if one.camera.height == 370), strict=False):
        photos += write_recording(directory, site, PHOTOS, 1)
        write_video(
            directory / "clip.mp4", frames_rgb := [render_frame(site, frame / 25)[0] for frame in range(40)], FRAMES
        )

    def count_detections(name: str) -> int:
        return sum(
            ships.detect(directory / name, out, camera=directory / "camera.yaml").ships for directory in directories
        )

    yolo, clips = build_yolo11n(scratch), [directory / "clip.mp4" for directory in directories]
    peers = {
        "YOLO11n": Peer(partial(yolo, photos), len(photos), 2),
        "the paper's network": Peer(partial(build_rtm3d(), photos[::45]), len(photos[::45])),
    }
    compare_speed(
        f"Photos with {count_detections('frames') / len(photos):.1f} ships",
        len(photos),
        partial(count_detections, "frames"),
        peers,
    )
    peers = {"YOLO11n": Peer(partial(yolo, clips[:1]), FRAMES, 2)}
    compare_speed("Frames of video", HARBOURS * FRAMES, partial(count_detections, "clip.mp4"), peers)
    time_cold_start("detect", photos[0], "--camera", directories[0] / "camera.yaml", "--out", out)
    for total in (FRAMES, 10 * FRAMES):
        (directory := home.get_inbox("ships") / str(total)).mkdir(parents=True)
        camera = shutil.copy(directories[-1] / "camera.yaml", directory)
        write_video(video := directory / "20260101T120000Z.mp4", frames_rgb, total)
        run_job(home, "ingest_recording", directory.name, {"frames": {"every_s": 0}})
        time_interfaces(
            f"A video of {total} frames",
            partial(ships.detect, video, out, camera=camera),
            ("detect", video, "--camera", camera, "--out", out),
            partial(run_job, home, "detect_recording", directory.name, {"ship_detections": {"overlays": False}}),
        )
