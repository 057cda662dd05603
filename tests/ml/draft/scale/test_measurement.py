import numpy as np
import pytest

from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.inference import read_image
from quaysight.ml.draft.refusal_reasons import RefusalReason
from quaysight.ml.draft.rendering.layers.occluders import Occluder, OccluderKind
from quaysight.ml.draft.rendering.river_scenes import render_gauge
from quaysight.ml.draft.rendering.scene import SceneCondition, render_scene
from quaysight.ml.draft.rendering.view import View

VIEW = View(640, 640, 30, 320, 480)


def read_outcome(detector, rgb):
    return read_image(detector, MultispectralImage(rgb), max_views=1).outcome


@pytest.mark.parametrize("grey_level", [0, 255])
def test_read_refuses_a_margin_above_the_waterline(detector, grey_level):
    rgb = render_scene(np.random.default_rng(1), VIEW, 9.37, SceneCondition.NORMAL).rgb.copy()
    assert read_outcome(detector, rgb).draft_m == pytest.approx(9.37, abs=0.02)
    rgb[400:] = grey_level
    assert read_outcome(detector, rgb) in (RefusalReason.WATER_COVERED, RefusalReason.NO_WATER)


def test_read_refuses_nearly_all_covered_waterlines(detector):
    scenes = [
        render_scene(np.random.default_rng(seed), VIEW, 9.37, SceneCondition.NORMAL, occluder=Occluder(kind))
        for kind in (OccluderKind.QUAY, OccluderKind.ROCK, OccluderKind.FENDER)
        for seed in range(700, 704)
    ]
    outcomes = [read_outcome(detector, scene.rgb) for scene in scenes]
    assert RefusalReason.WATER_COVERED in outcomes
    errors_m = [abs(outcome.draft_m - 9.37) for outcome in outcomes if not isinstance(outcome, RefusalReason)]
    assert sum(error_m > 0.1 for error_m in errors_m) <= 1


def test_read_refuses_staff_gauges(detector):
    outcomes = [read_outcome(detector, render_gauge(np.random.default_rng(seed), VIEW).rgb) for seed in range(700, 705)]
    assert RefusalReason.STAFF_GAUGE in outcomes and all(isinstance(outcome, RefusalReason) for outcome in outcomes)
