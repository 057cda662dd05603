import numpy as np
import pytest
import tifffile

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io import images
from quaysight.ml.draft import batch_inference
from quaysight.ml.draft.capture.capture import CaptureFiles
from quaysight.ml.draft.capture.registration import RigPriors
from quaysight.ml.draft.options import ReadOptions, Units
from quaysight.ml.draft.refusal_reasons import RefusalReason
from quaysight.pipelines import api


@pytest.mark.parametrize("units", ["mm", "fathoms", "miles", ""])
def test_read_rejects_other_units(tmp_path, units):
    with pytest.raises(QuaysightError, match="units must be metres or feet"):
        api.read(tmp_path, units=units)


def test_read_command_exits_2_for_other_units(tmp_path, quaysight):
    result = quaysight("read", tmp_path, "--units", "mm")
    assert result.returncode == 2 and "metres or feet" in result.stderr


@pytest.mark.parametrize("near", [7.62, "7.62", "7,62 m", "7,620", "762cm", "25 ft", "25' 0\""])
def test_options_parse_near_with_units(near):
    options = ReadOptions.from_user_input(near, "Meters")
    assert (options.near_m, options.units) == (pytest.approx(7.62), Units.METRES)


@pytest.mark.parametrize("near", ["7 cubits", "7 t", "nan", "762", -1])
def test_options_reject_invalid_near(near):
    with pytest.raises(QuaysightError, match="near"):
        ReadOptions.from_user_input(near, None)


def test_refusal_reason_never_advises_option_already_set():
    for reason in RefusalReason:
        text = reason.adapt_to_options(ReadOptions(7, Units.METRES)).value
        assert "--units" not in text and "give a rough draft" not in text
        assert reason.adapt_to_options(ReadOptions()) is reason


@pytest.mark.parametrize("layout", ["stack", "micasense"])
def test_read_uses_nir_of_five_bands(tmp_path, scene, layout):
    blue, green, red = (scene.rgb[..., channel].astype(np.uint16) * 16 for channel in (2, 1, 0))
    if layout == "stack":
        stack = np.stack([blue, green, red, red, scene.nir])
        tifffile.imwrite(tmp_path / "stack.tif", stack, photometric="minisblack", planarconfig="separate")
    else:
        for number, band in enumerate((blue, green, red, scene.nir, red), 1):
            tifffile.imwrite(tmp_path / f"IMG_0001_{number}.tif", band)
    [reading] = api.read(tmp_path)
    assert reading.used_nir and reading.draft_m == pytest.approx(scene.draft_m, abs=0.02)


def test_read_forwards_priors_past_clips_and_bad_files(tmp_path, scene, write_video):
    write_video(tmp_path / "a.mp4", [np.zeros((64, 64, 3), np.uint8)] * 2)
    (tmp_path / "b.jpg").touch()
    images.save_image(tmp_path / "c.jpg", scene.rgb)
    images.save_image(tmp_path / "c_nir.tif", scene.nir)
    assert [reading.used_nir for reading in api.read(tmp_path)] == [False, False, True]
    assert api.read(tmp_path, burst=True)[0].reason == "a.mp4: it is a clip; read it by itself"


@pytest.mark.parametrize(
    "owner, name, field",
    [
        (CaptureFiles, "decode", "reason"),
        (RigPriors, "register_nir", "nir_note"),
        (batch_inference.BatchReader, "_read_photo", "reason"),
    ],
)
def test_read_continues_after_any_exception(tmp_path, monkeypatch, owner, name, field):
    def raise_error(*_):
        raise OSError(95, "Operation not supported")

    for file_name in ("a.png", "a_nir.png", "b.png", "b_nir.png"):
        images.save_image(tmp_path / file_name, np.zeros((48, 64, 3), np.uint8))
    monkeypatch.setattr(owner, name, raise_error)
    assert ["not supported" in getattr(reading, field) for reading in api.read(tmp_path)] == [True, True]
