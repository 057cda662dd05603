"""Labelling a busy port's frames from AIS."""

import math
from bisect import bisect
from functools import partial
from itertools import groupby, product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyproj
from measuring import Peer, compare_speed, time_call

from quaysight.ml.common.storage.home import Home
from quaysight.ml.ship3d.ais.interpolation import KNOT
from quaysight.ml.ship3d.ais.tracks import get_epoch_seconds
from quaysight.ml.ship3d.geometry.camera import Camera, polar_to_cartesian
from quaysight.ml.ship3d.geometry.geodesy import get_local_frame
from quaysight.ml.ship3d.io.camera_pose import Mount
from quaysight.ml.ship3d.labelling.from_ais import label_frames
from quaysight.ml.ship3d.rendering.harbour import ScenePurpose, sample_harbour
from quaysight.ml.ship3d.rendering.recording_writer import START, write_recording
from quaysight.ml.ship3d.schemas import MESSAGES, TABLES
from quaysight.pipelines.deploy.instance import run_job

CAMERA = Camera(35.07, 129.08, 30, 40, -1.5, 1920, 1080, 2400, 2400, 960, 540)
DAY_S, EVERY_S, PASSING, MOORED, RANGE_M = 86_400, 5, 400, 40, 6000
_CORNERS = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0, 1))))


def build_table(schema: pa.Schema, times: np.ndarray, **columns: np.ndarray) -> pa.Table:
    columns["time"] = ((times + START.timestamp()) * 1e6).astype(np.int64)
    return pa.table({f.name: pa.array(columns.get(f.name, [None] * len(times))).cast(f.type) for f in schema})


def generate_port_traffic() -> pa.Table:
    """Ships pass within 4 km, and are heard for an hour, every 10 s. Moored ones report every three minutes."""
    rng, ships = np.random.default_rng(0), []
    for index in range(PASSING + MOORED):
        speed, course, middle = rng.uniform(5, 14) * (index < PASSING), rng.uniform(0, 360), rng.uniform(0, DAY_S)
        times = middle + np.arange(-1800, 1800, 10) if speed else np.arange(0.0, DAY_S + 181, 180)
        positions = rng.uniform(-4000, 4000, 2) + polar_to_cartesian(
            speed * KNOT * (times - middle), np.radians(course)
        )
        lat, lon = get_local_frame(CAMERA.lat, CAMERA.lon).convert_to_lat_lon(positions)
        attributes = {"mmsi": 440_000_000 + index, "sog_kn": speed, "cog_deg": course, "heading_deg": course}
        attributes |= {"length_m": (length := rng.uniform(20, 250)), "beam_m": length / 6}
        ships.append(
            build_table(MESSAGES.schema, times, lat=lat, lon=lon, **{k: [v] * len(lat) for k, v in attributes.items()})
        )
    return pa.concat_tables(ships)


def label_with_plain_loop(ships: list[tuple[list[float], list[dict]]], timestamps: list[float]) -> int:
    """Each ship in each frame: interpolate, convert to UTM, and project eight corners. It ignores hidden ships."""
    utm = pyproj.Proj(proj="utm", zone=52, ellps="WGS84")
    origin, boxes = np.array([*utm(CAMERA.lon, CAMERA.lat), CAMERA.height_m]), []
    for timestamp in timestamps:
        for times, fixes in ships:
            if 0 < (after := bisect(times, timestamp)) < len(times):
                a, b = fixes[after - 1 : after + 1]
                fraction = (timestamp - times[after - 1]) / (times[after] - times[after - 1])
                position = (
                    np.array([*utm(*(a[key] + fraction * (b[key] - a[key]) for key in ("lon", "lat"))), 0]) - origin
                )
                sin, cos = math.sin(heading := math.radians(a["heading_deg"])), math.cos(heading)
                corners = _CORNERS * (a["length_m"], a["beam_m"], 20) @ [[sin, cos, 0], [-cos, sin, 0], [0, 0, 1]]
                camera_points = (corners + position) @ CAMERA.camera_from_world.T
                if camera_points[:, 2].min() > 1 and math.hypot(*position) < RANGE_M:
                    pixels = camera_points[:, :2] / camera_points[:, 2:] * CAMERA.fx + (CAMERA.cx, CAMERA.cy)
                    low, high = pixels.min(0), pixels.max(0)
                    if high.min() > 0 and low[0] < CAMERA.width and low[1] < CAMERA.height:
                        boxes.append((timestamp, a["mmsi"], *low, *high))
    return len(boxes)


def run(home: Home, scratch: Path) -> None:
    tracks, times = generate_port_traffic(), np.arange(0.0, DAY_S, EVERY_S)
    sizes = {"width": np.full(len(times), CAMERA.width), "height": np.full(len(times), CAMERA.height)}
    frames = build_table(TABLES["camera_frames"].schema, times, source=times.astype(str), **sizes)
    fixes = [list(ship_fixes) for _, ship_fixes in groupby(tracks.to_pylist(), lambda fix: fix["mmsi"])]
    ships, sample_times = (
        [([fix["time"].timestamp() for fix in ship_fixes], ship_fixes) for ship_fixes in fixes],
        get_epoch_seconds(frames)[::20].tolist(),
    )
    label = partial(label_frames, frames, tracks, Mount(CAMERA), 60, RANGE_M)
    peer_rate = label_with_plain_loop(ships, sample_times) / len(sample_times)
    summary = f"{len(label().labels) / len(frames):.1f} labels, and the loop {peer_rate:.1f}"
    peers = {"a plain loop": Peer(partial(label_with_plain_loop, ships, sample_times), len(sample_times), 20)}
    compare_speed(f"A day's {len(frames):,} frames with {summary}", len(frames), label, peers)
    for count in (12, 120):
        write_recording(home.get_inbox("ships") / (name := str(count)), sample_harbour(89, ScenePurpose.DEMO), count, 1)
        for job in ("ingest_recording", "label_recording"):
            print(f"{job}, {count} frames: {time_call(partial(run_job, home, job, name), 1):.1f} s", flush=True)
