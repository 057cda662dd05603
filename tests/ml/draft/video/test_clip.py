"""Clips and bursts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.common.io import images
from quaysight.ml.common.storage.home import Home
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.options import DEFAULT_OPTIONS
from quaysight.ml.draft.refusal_reasons import RefusalError, RefusalReason
from quaysight.ml.draft.rendering.clip import render_clip
from quaysight.ml.draft.video.clip import read_clip
from quaysight.ml.draft.video.waves import compute_mean_level
from quaysight.pipelines import api
from quaysight.pipelines.deploy.instance import run_job
from quaysight.pipelines.tables import current


@pytest.fixture(scope="module")
def frames():
    return list(render_clip(0, 110))


@given(st.floats(1.5, 6), st.floats(0, 6.3), st.floats(2.6, 12))
def test_mean_level_is_independent_of_start_phase_and_duration(period_s, phase, wave_count):
    seconds = np.arange(0, period_s * wave_count, 1 / 30)
    mean = compute_mean_level(
        seconds, 8 + 0.2 * np.sin(2 * np.pi * seconds / period_s + phase), np.full(len(seconds), 0.01)
    )
    assert mean.draft_m == pytest.approx(8, abs=0.003) and wave_count - 2 <= mean.wave_count <= wave_count


def test_mean_level_refuses_partial_wave_but_accepts_calm_water():
    seconds, uncertainties_m = np.arange(0, 3, 0.1), np.full(30, 0.01)
    with pytest.raises(RefusalError, match="too few whole waves"):
        compute_mean_level(seconds, 8 + 0.2 * np.sin(seconds), uncertainties_m)
    assert compute_mean_level(seconds, 8 + 0.005 * np.sin(seconds), uncertainties_m).uncertainty_m < 0.01


def simulate_levels(seconds):
    return 8 + 0.15 * np.sin(2 * np.pi * seconds[:, None] / [2.4, 1.5, 3.3] + [0, 1, 2]) @ [0.85, 0.25, 0.2]


@given(st.floats(7.85, 8.02), st.booleans(), st.sampled_from([6, 30]))
def test_mean_level_refuses_or_covers_false_waterline_edge(edge_m, hides_crests, fps):
    seconds = np.arange(0, 20, 1 / fps)
    levels = np.maximum(simulate_levels(seconds), edge_m)
    try:
        mean = compute_mean_level(seconds, 16 - levels if hides_crests else levels, np.full(len(seconds), 0.01))
    except RefusalError as error:
        assert "sticks at one height" in str(error) and edge_m > 7.94
    else:
        assert abs(mean.draft_m - 8) < min(mean.uncertainty_m, 0.03)


def test_mean_level_accepts_calm_between_wakes():
    seconds = np.arange(0, 40, 0.1)
    levels = (
        8
        + (simulate_levels(seconds) - 8) * np.exp(-(((seconds - 20) / 5) ** 2))
        + np.random.default_rng(0).normal(0, 0.002, 400)
    )
    assert compute_mean_level(seconds, levels, np.full(400, 0.01)).draft_m == pytest.approx(8, abs=0.005)


def test_read_clip_is_not_misled_by_water_coloured_paint(detector):
    rendered = list(render_clip(20_005, 60, fps=6))
    mean = read_clip(
        detector, ((i, i / 6, MultispectralImage(frame.rgb)) for i, frame in enumerate(rendered)), DEFAULT_OPTIONS
    ).compute_mean()
    is_refused = mean in (RefusalReason.LEVEL_STICKS, RefusalReason.FEW_FRAMES)
    assert is_refused or abs(mean.draft_m - rendered[0].mean_m) < min(mean.uncertainty_m, 0.03)


def test_read_tracks_handheld_clip_through_spray(frames, tmp_path, write_video, quaysight):
    rgb_frames = [frame.rgb.copy() for frame in frames]
    for rgb in rgb_frames[40:46]:
        rgb[:170] = 235
    Home(tmp_path).get_inbox("draft").mkdir(parents=True)
    write_video(path := Home(tmp_path).get_inbox("draft") / "a.mp4", rgb_frames)
    outputs = ["--out", tmp_path / "a.csv", "--frames", tmp_path / "f.csv", "--overlays", tmp_path / "o"]
    assert quaysight("read", path, *outputs).returncode == 0
    [reading], levels = pd.read_csv(tmp_path / "a.csv").itertuples(), pd.read_csv(tmp_path / "f.csv")
    assert abs(reading.draft_m - frames[0].mean_m) < min(reading.uncertainty_m, 0.01) and reading.waves >= 3
    errors = (levels.draft_m - [frame.level_m for frame in frames]).abs()
    assert levels.frame.tolist() == list(range(110)) and errors.median() < 0.01 and (errors[40:46] < 0.04).all()
    run_job(Home(tmp_path), "process_visit", "(loose files)")
    assert current("draft_readings", home=tmp_path)["draft_m"].to_pylist() == [reading.draft_m]


def test_read_returns_one_reading_for_burst(frames, tmp_path):
    for index, frame in enumerate(frames[::7]):
        images.save_image(tmp_path / f"{index:02}.jpg", frame.rgb)
    [reading] = api.read(tmp_path, burst=True)
    assert abs(reading.draft_m - frames[0].mean_m) < min(reading.uncertainty_m, 0.03) and len(api.read(tmp_path)) == 16


def test_read_refuses_truncated_or_blank_clip(frames, tmp_path, write_video):
    write_video(tmp_path / "blank.mp4", [np.zeros((64, 64, 3), np.uint8)] * 5)
    write_video(truncated := tmp_path / "cut.mp4", [frame.rgb for frame in frames[:20]])
    truncated.write_bytes(truncated.read_bytes()[: truncated.stat().st_size // 2])
    blank, truncated = api.read(tmp_path)
    assert "no column" in blank.reason and "cut short" in truncated.reason


def test_read_matches_frame_labels_of_real_clip(real_data, tmp_path):
    [reading] = api.read(real_data / "draft-photos/waves.mp4", frames=tmp_path / "f.parquet")
    labels = pd.read_csv(real_data / "draft-photos/readings.csv").dropna(subset="frame")
    levels = pd.read_parquet(tmp_path / "f.parquet").draft_m[labels.frame.astype(int)]
    assert levels.tolist() == pytest.approx(labels.draft_m.tolist(), abs=0.06) and reading.status == "ok"
