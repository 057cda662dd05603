import json

import cv2
import numpy as np
import pytest

from quaysight.ml.common.io import images
from quaysight.ml.draft.capture.registration import RigPriors, register_band
from quaysight.ml.draft.rendering.scene import render_clutter, render_photo
from quaysight.ml.draft.rendering.view import View
from quaysight.pipelines import api

NIR_SIZE = (640, 540)


def build_rig_transform(scale=1.7, rotation_deg=0.5, shift=(14, -9)):
    matrix = cv2.getRotationMatrix2D((319.5, 269.5), rotation_deg, scale)
    matrix[:, 2] += np.array((639.5 - 319.5, 479.5 - 269.5)) + shift
    return np.vstack([matrix, (0, 0, 1)])


def warp_to_nir(scene, nir_to_rgb):
    blurred = cv2.GaussianBlur(scene.nir, (0, 0), 0.7)
    return cv2.warpPerspective(
        blurred, nir_to_rgb, NIR_SIZE, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )


def get_max_error_px(actual, expected, rgb_points):
    points = np.array([rgb_points], float)
    round_trip = cv2.perspectiveTransform(points, actual @ np.linalg.inv(expected))
    return np.linalg.norm(round_trip - points, axis=2).max()


@pytest.fixture(scope="module")
def quayside():
    return render_clutter(np.random.default_rng(3), View(1280, 960, 20, 640, 600))


@pytest.mark.parametrize(
    "expected",
    [build_rig_transform(), build_rig_transform(1.2, -1.5, (60, 40)), build_rig_transform(2.6, 1, (-50, 20))],
)
def test_register_band_handles_other_sizes_and_fields_of_view(quayside, expected):
    fit = register_band(quayside.rgb, 4095 - warp_to_nir(quayside, expected))
    assert fit.aligned
    assert get_max_error_px(fit.nir_to_rgb, expected, [(300, 200), (980, 200), (300, 760), (980, 760)]) < 2


def test_rig_prior_aligns_low_texture_hulls(quayside):
    fit = RigPriors().register_nir(quayside.rgb, band := warp_to_nir(quayside, build_rig_transform()))
    priors = RigPriors().add_registration(quayside.rgb, band, fit)
    assert fit.teaches
    aligned_count = 0
    for seed in range(8):
        hull, expected = render_photo(seed, size=(1280, 960)), build_rig_transform(shift=(14 + 6 * seed, -9 + 4 * seed))
        fit = priors.register_nir(hull.rgb, warp_to_nir(hull, expected))
        if fit.aligned and fit.used_prior:
            aligned_count += 1
            assert get_max_error_px(fit.nir_to_rgb, expected, [(hull.view.x, hull.view.y)]) < 2
    assert aligned_count >= 7


@pytest.mark.parametrize("prior", [None, build_rig_transform()])
def test_register_band_rejects_other_scene_and_blank_band(quayside, scene, prior):
    assert not register_band(quayside.rgb, warp_to_nir(scene, build_rig_transform()), prior).aligned
    assert not register_band(scene.rgb, np.zeros(NIR_SIZE[::-1], np.uint16), prior).aligned


def test_register_command_writes_three_files(quayside, tmp_path, quaysight):
    images.save_image(tmp_path / "rgb.png", quayside.rgb)
    images.save_image(tmp_path / "nir.png", warp_to_nir(quayside, build_rig_transform()))
    result = quaysight("register", tmp_path / "rgb.png", tmp_path / "nir.png", "--out", tmp_path / "out")
    assert result.returncode == 0 and result.stdout.startswith("Good fit")
    transform = json.loads((tmp_path / "out/transform.json").read_text())
    assert get_max_error_px(np.array(transform["nir_to_rgb"]), build_rig_transform(), [(640, 480)]) < 1
    aligned = images.load_image(tmp_path / "out/nir_aligned.png")[200:760, 200:1080, 0]
    assert np.corrcoef(aligned.ravel(), quayside.nir[200:760, 200:1080].ravel())[0, 1] > 0.9
    assert images.load_image(tmp_path / "out/check.jpg").shape == (960, 1280, 3)


def test_register_aligns_real_pairs(real_data, csv_rows, tmp_path):
    directory = real_data / "rgb-nir-pairs"
    for pair in csv_rows(directory / "pairs.csv"):
        fit = api.register(directory / pair["rgb_file"], directory / pair["nir_file"], tmp_path)
        rows = [row for row in csv_rows(directory / "checkpoints.csv") if row["pair"] == pair["pair"]]
        rgb, nir = (np.array([[(float(row[f"{b}_x"]), float(row[f"{b}_y"])) for row in rows]]) for b in ("rgb", "nir"))
        error_px = np.median(np.linalg.norm(cv2.perspectiveTransform(nir, fit.nir_to_rgb) - rgb, axis=2))
        if pair["pair"] == "sequoia":
            assert not fit.aligned
            assert error_px < 200, "both are upright, so even a poor fit is near"
        else:
            assert fit.aligned and error_px <= 2
