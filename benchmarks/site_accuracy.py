"""Measures calibration, labels and tracks on rendered sites: python benchmarks/site_accuracy.py"""

import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from itertools import count, islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from quaysight.ml.common.boxes import compute_iou, compute_pairwise_iou
from quaysight.ml.common.storage.home import Home
from quaysight.ml.ship3d.calibration.problem import apply_estimate
from quaysight.ml.ship3d.geometry.assignment import solve_assignment
from quaysight.ml.ship3d.geometry.ground_truth import GroundTruth
from quaysight.ml.ship3d.io.box_rows import BOX_COLUMNS
from quaysight.ml.ship3d.io.camera_file import write_camera_file
from quaysight.ml.ship3d.rendering.ais_log import FIRST_MMSI
from quaysight.ml.ship3d.rendering.harbour import Harbour, ScenePurpose, sample_harbour
from quaysight.ml.ship3d.rendering.recording_writer import write_recording
from quaysight.pipelines.deploy.instance import run_job
from quaysight.pipelines.tables import current

FIRST_SEED, SITES, FRAMES = 9000, 10, 40
INITIAL_ERROR = np.array([3, 3, 1, np.log(1.5), np.log(2), 30])


def generate_busy_sites() -> Iterator[Harbour]:
    """Up to nine ships, of which five or more send AIS and three of those are under way."""
    for seed in count(FIRST_SEED):
        site = sample_harbour(seed, ScenePurpose.DEMO, ship_count=9)
        ais_ships = [
            scene_object for scene_object in site.objects if scene_object.ship_type and scene_object.ship_type.ais_type
        ]
        if len(ais_ships) >= 5 and sum(scene_object.speed_kn > 0 for scene_object in ais_ships) >= 3:
            yield site


def compute_label_ious(labels: pd.DataFrame, ground_truths: dict[str, GroundTruth]) -> Iterator[float]:
    for label in labels.itertuples():
        ground_truth = ground_truths[label.source]
        actual = ground_truth.boxes[ground_truth.ship_ids == label.mmsi - FIRST_MMSI]
        yield float(compute_iou(actual, np.array([label.x1, label.y1, label.x2, label.y2])).max(initial=0))


def count_identity_matches(
    detections: pd.DataFrame, ground_truths: dict[str, GroundTruth], site: Harbour
) -> Counter[str]:
    """Ships that are under half visible, or under 1.25 % of the frame's width, count neither way."""
    counts, pairs = Counter[str](), []
    for source, ground_truth in ground_truths.items():
        frame_rows, sides = (
            detections[detections.source == source],
            ground_truth.boxes[:, 2:] - ground_truth.boxes[:, :2],
        )
        is_expected = (
            (ground_truth.occluded <= 0.5)
            & (ground_truth.truncated <= 0.5)
            & (sides.max(1) >= ground_truth.camera.width / 80)
        )
        counts.update(true=int(is_expected.sum()), found=len(frame_rows))
        for row, ship in solve_assignment(
            compute_pairwise_iou(frame_rows[list(BOX_COLUMNS)].to_numpy(), ground_truth.boxes) - 0.5
        ):
            scene_object, mmsi = site.objects[number := ground_truth.ship_ids[ship]], frame_rows.mmsi.iloc[row]
            if is_expected[ship]:
                is_correct = (
                    mmsi == FIRST_MMSI + number
                    if scene_object.ship_type and scene_object.ship_type.ais_type
                    else pd.isna(mmsi)
                )
                counts.update(matched=1, named=int(is_correct))
                pairs.append((number, frame_rows.track_id.iloc[row]))
            else:
                counts["found"] -= 1
    shared = pd.crosstab(*np.array(pairs).T).to_numpy()
    counts["kept"] = int(shared[linear_sum_assignment(shared, maximize=True)].sum())
    return counts


def main() -> None:
    rng, errors, overlaps, counts = np.random.default_rng(0), [], [], Counter[str]()
    for site in islice(generate_busy_sites(), SITES):
        with tempfile.TemporaryDirectory() as directory:
            home, offsets, actual = Home.from_path(directory), INITIAL_ERROR * rng.choice([-1, 1], 6), site.camera
            written = write_recording(home.get_inbox("ships") / "a", site, FRAMES)
            ground_truths = {
                Path(path).relative_to(home.root).as_posix(): ground_truth for path, ground_truth in written.items()
            }
            write_camera_file(
                apply_estimate(actual, offsets),
                home.get_inbox("ships") / "a/camera.yaml",
                clock_offset_s=float(offsets[5]),
            )
            settings = {"ship_detections": {"overlays": False}, "pixel_distance_labels": {"pictures": 0}}
            run_job(home, "process_recording", "a", settings)
            [fit], labels, detections = (
                table.to_pylist() if name == "camera_calibration" else table.to_pandas()
                for name in ("camera_calibration", "refined_labels", "ship_detections")
                for table in [current(name, home=directory)]
            )
        errors.append(
            {
                name: (fit[name] - getattr(actual, name) + 180) % 360 - 180
                for name in ("pan_deg", "tilt_deg", "roll_deg")
            }
            | {"focal": fit["fx"] / actual.fx - 1, "height": fit["height_m"] / actual.height_m - 1}
            | {"clock_s": fit["clock_correction_s"] + offsets[5], "ships": fit["ships"]}
        )
        overlaps += compute_label_ious(labels.query("kind == 'ship' and doubtful == False"), ground_truths)
        counts += count_identity_matches(detections, ground_truths, site) + Counter(
            labels=int((labels.kind == "ship").sum())
        )
    print(pd.DataFrame(errors).round(3).to_string(), f"Each site ran for {timedelta(seconds=3 * FRAMES)}", sep="\n")
    print(
        f"{len(overlaps)} of {counts['labels']} labels accepted, {np.mean(np.array(overlaps) >= 0.7):.1%} with IoU 0.7"
    )
    print(f"Right MMSI {counts['named'] / counts['matched']:.1%} of {counts['matched']} ships found")
    print(f"IDF1 {2 * counts['kept'] / (counts['true'] + counts['found']):.1%}", end=", ")
    print(f"and {2 * counts['matched'] / (counts['true'] + counts['found']):.1%} if no identity were ever lost")


if __name__ == "__main__":
    main()
