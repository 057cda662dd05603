"""Writes one small input for each of `read`, `detect`, `ais` and `survey` into the working directory."""

import json
from pathlib import Path

from quaysight.ml.draft.rendering.files import write_photo
from quaysight.ml.draft.rendering.scene import SceneCondition, render_photo
from quaysight.ml.ship3d.rendering.harbour import ScenePurpose, sample_harbour
from quaysight.ml.ship3d.rendering.recording_writer import write_recording


def write_sample_inputs(directory):
    write_photo(render_photo(12, SceneCondition.NORMAL, held_out=True, size=(1280, 960)), directory / "photo.jpg")
    write_recording(directory / "recording", sample_harbour(89, ScenePurpose.DEMO), 3)
    rows = [f"{draft},{4500 * draft},45,0,500" for draft in range(3, 12)]
    (directory / "table.csv").write_text("\n".join(["Draft (m),Displacement (t),TPC,LCF (m),MTC", *rows]))
    positions = [f"{end}_{side}" for end in ("fwd", "mid", "aft") for side in ("port", "stbd")]
    survey = {
        "lbp_m": 180,
        "table_density": 1.025,
        "dock_density": 1.025,
        "lcf_reference": "midship_positive_forward",
        "hydrostatics": "table.csv",
        "mark_offset_m": {"fwd": 0, "mid": 0, "aft": 0},
        "conditions": [{"deductibles_t": 0, "drafts_m": dict.fromkeys(positions, draft)} for draft in ("15 ft", 9)],
    }
    (directory / "survey.yaml").write_text(json.dumps(survey))


if __name__ == "__main__":
    write_sample_inputs(Path())
