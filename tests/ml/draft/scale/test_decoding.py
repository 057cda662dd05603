"""Reading each kind of scale, and the options that resolve ambiguous ones."""

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io import images
from quaysight.ml.draft.marks import Marks
from quaysight.ml.draft.rendering import files
from quaysight.ml.draft.rendering.layers.adverse_conditions import AdverseCondition
from quaysight.ml.draft.rendering.layers.lettering import Numbering
from quaysight.ml.draft.rendering.scene import SceneCondition, render_photo, render_scene
from quaysight.ml.draft.rendering.view import View
from quaysight.ml.draft.scale.decoding import DECIMETRES, FEET, ROMAN, match_scale
from quaysight.pipelines import api


def write_scene(tmp_path, draft_m, numbering=Numbering.METRIC, height=400, seed=1):
    """Numerals are 40 px tall, and the water begins 120 px from the bottom."""
    scene = render_scene(
        np.random.default_rng(seed), View(640, height, 40, 320, height - 120), draft_m, SceneCondition.NORMAL, numbering
    )
    return files.write_photo(scene, tmp_path / "a.jpg")


@given(st.sampled_from([DECIMETRES, FEET, ROMAN]), st.integers(10, 70), st.integers(0, 5), st.integers(0, 5))
def test_match_scale_tolerates_missing_row_and_character(scale, start_row, missing_row, worn_row):
    texts = {row: scale.get_labels(start_row + row)[0] for row in range(6) if row != missing_row}
    texts = {row: text[:-1] or text if row == worn_row else text for row, text in texts.items()}
    match = match_scale({row: Marks.from_labels([(0, 0, 1, 1)] * len(text), text) for row, text in texts.items()})
    assert (match.scale, match.start_row) == (scale, start_row)


@pytest.mark.parametrize(
    "seed, adverse_condition", [(36742, None), (37100, AdverseCondition.SURF), (31993, AdverseCondition.LOW_DECK)]
)
def test_read_gives_no_wrong_metre_for_crowded_or_occluded_digits(seed, adverse_condition, tmp_path):
    scene = render_photo(seed, held_out=True, size=(640, 480), adverse_condition=adverse_condition)
    (tmp_path / "a.jpg").write_bytes(images.encode_image(scene.rgb))
    [reading], [with_near] = api.read(tmp_path), api.read(tmp_path, near=scene.draft_m + 0.2)
    assert reading.draft_m is None or reading.draft_m == pytest.approx(scene.draft_m, abs=0.03)
    assert with_near.draft_m == pytest.approx(scene.draft_m, abs=0.03)


@pytest.mark.parametrize("kind", [kind for kind in (*Numbering, *AdverseCondition) if "random" not in kind])
def test_read_handles_each_scale_and_adverse_condition(kind, tmp_path):
    option = {"numbering" if isinstance(kind, Numbering) else "adverse_condition": kind}
    scenes = [render_photo(seed, SceneCondition.NORMAL, True, (1024, 768), **option) for seed in range(4)]
    readings = api.read([files.write_photo(scene, tmp_path / f"{n}.jpg") for n, scene in enumerate(scenes)])
    errors = [abs(r.draft_m - scene.draft_m) for r, scene in zip(readings, scenes, strict=True) if r.status == "ok"]
    min_count = 2 if kind is AdverseCondition.WORN_DIGITS else 3  # a worn metre digit is rightly refused
    assert len(errors) >= min_count and max(errors) < 0.04 and np.median(errors) < 0.015
    if kind in ("decimetres", "feet", "roman"):
        assert {reading.scale for reading in readings} - {None} == {kind}


def test_near_option_resolves_only_the_metre(tmp_path):
    path = write_scene(tmp_path, 7.13)
    assert "--near" in api.read(path)[0].reason
    assert [api.read(path, near=near)[0].draft_m for near in (6.8, 7.4, 12)] == pytest.approx(
        [7.13, 7.13, 12.13], abs=0.01
    )
    assert api.read(path, near=7.63)[0].status == "refused"
    assert api.read(write_scene(tmp_path, 7.73, height=800), near=5.7)[0].draft_m == pytest.approx(7.73, abs=0.01)


def test_read_succeeds_with_two_marks(tmp_path):
    assert api.read(write_scene(tmp_path, 6.75, height=280))[0].draft_m == pytest.approx(6.75, abs=0.015)


def test_read_requires_units_for_small_numbers(tmp_path):
    path = write_scene(tmp_path, 1.3, Numbering.FEET, height=480)
    assert "--units" in api.read(path)[0].reason
    feet, near, metres = (
        api.read(path, **option)[0].draft_m for option in ({"units": "ft"}, {"near": 1.2}, {"units": "metres"})
    )
    assert (feet, near, metres) == pytest.approx((1.3, 1.3, 1.3 / 3.048), abs=0.015)
    for invalid in ({"units": "yards"}, {"near": -1}):
        with pytest.raises(QuaysightError):
            api.read(path, **invalid)


def test_read_supports_heic(scene, tmp_path):
    pillow_heif.from_bytes("RGB", scene.rgb.shape[1::-1], scene.rgb.tobytes()).save(
        tmp_path / "a.heic", quality=70, enc_params={"preset": "ultrafast"}
    )
    (tmp_path / "cut.heic").write_bytes((tmp_path / "a.heic").read_bytes()[:3000])
    intact, truncated = api.read(tmp_path)
    assert intact.draft_m == pytest.approx(scene.draft_m, abs=0.01) and "damaged" in truncated.reason


def test_read_refuses_numbers_cropped_by_image_edge(tmp_path):
    scene = render_scene(
        np.random.default_rng(1), View(640, 640, 40, 320, 520), 16.27, SceneCondition.NORMAL, Numbering.DECIMETRES
    )
    ones = scene.marks[scene.marks.classes == 1]
    images.save_image(tmp_path / "a.png", scene.rgb[:, int(ones.boxes[:, 2].max()) + 1 :])
    assert api.read(tmp_path / "a.png")[0].status == "refused"
