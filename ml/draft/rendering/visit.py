"""Writes a rendered ship visit in the layout of the inbox."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from quaysight.ml.common.io.files import write_bytes
from quaysight.ml.draft.rendering import files, label_files
from quaysight.ml.draft.rendering.label_files import GroundTruth
from quaysight.ml.draft.rendering.scene import render_photo
from quaysight.ml.draft.survey.inputs import POSITIONS

_FIRST_SEED = 1_000_000


def write_visit(directory: Path, number: int, captures: int) -> list[GroundTruth]:
    """Write labelled MS400 captures, photos and TIFF stacks; return their labels. `number` picks the format."""
    ground_truths = []
    for index in range(captures):
        seed = _FIRST_SEED + number * 1001 + index
        if index % 4 < 2:
            scene = render_photo(seed, size=(files.MS400_RGB[0] // 2, files.MS400_RGB[1] // 2))
            rig = files.make_ms400_homography(np.random.default_rng(seed).uniform(9, 40))
            ground_truths.append(
                GroundTruth.from_scene(
                    scene, files.write_ms400(scene, directory, f"MS400_{index:04}", rig), files.MS400_RGB
                )
            )
        else:
            scene = render_photo(seed, size=(1280, 960))
            write, name = (
                (files.write_photo, f"IMG_{index:04}.jpg")
                if index % 4 == 2
                else (files.write_stack, f"stack_{index:04}.tif")
            )
            ground_truths.append(GroundTruth.from_scene(scene, write(scene, directory / name)))
    label_files.write_labelme(ground_truths)
    label_files.BOX_WRITERS[number % len(label_files.BOX_WRITERS)](ground_truths)
    label_files.write_known_drafts(ground_truths)
    return ground_truths


def write_survey(directory: Path, image_name: str, draft_m: float) -> None:
    """Write the survey of a wall-sided ship that loads from half `draft_m`. `image_name` gives one final draft."""

    def make_condition(name: str, mean_m: float, ballast_t: float) -> dict[str, Any]:
        drafts = {position: round(mean_m + 0.2 * (index // 2 - 1), 2) for index, position in enumerate(POSITIONS)}
        return {"name": name, "drafts_m": drafts, "deductibles_t": {"ballast": ballast_t, "fuel": 300}}

    initial, final = make_condition("initial", draft_m / 2, 1500), make_condition("final", draft_m, 100)
    final["drafts_m"]["mid_port"] = image_name
    survey = {
        "ship": "a rendered one",
        "lbp_m": 180,
        "table_density": 1.025,
        "dock_density": 1.02,
        "lcf_reference": "midship_positive_aft",
        "mark_offset_m": {"fwd": -2, "mid": 0, "aft": 5},
        "hydrostatics": "hydrostatics.csv",
        "conditions": [initial, final],
    }
    write_bytes(directory / "survey.yaml", yaml.safe_dump(survey, sort_keys=False).encode())
    rows = (f"{m},{5000 * m},50,{500 + 5 * m},{m / 4 - 3}\n" for m in range(24))
    write_bytes(directory / "hydrostatics.csv", "".join(["draft_m,displacement_t,tpc,mtc,lcf_m\n", *rows]).encode())
