from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.draft.capture.capture import Capture, CaptureFiles
from quaysight.ml.draft.capture.pairing import find_captures, pair_files


def get_pairs(*names, **options):
    return [(str(c.source), c.nir and str(c.nir)) for c in pair_files(map(Path, names), **options)]


@pytest.mark.parametrize(
    "rgb, nir",
    [
        ("v/MS400_0004.jpg", "v/MS400_0004_840nm.tif"),
        ("v/MS400_0004_RGB.JPG", "v/MS400_0004_840NM.TIF"),
        ("v/bow rgb.png", "v/bow nir.png"),
        ("v/rgb/0001.jpg", "v/nir/0001.tif"),
        ("v/0001.jpg", "v/NIR/0001.tif"),
        ("v/rgb.jpg", "v/nir.tif"),
        ("v/DJI_20240101120059_0001_D.JPG", "v/DJI_20240101120100_0001_MS_NIR.TIF"),
    ],
)
def test_pair_files_pairs_default_names(rgb, nir):
    assert get_pairs(nir, rgb) == [(rgb, nir)]


def test_pair_files_groups_bands_within_directory():
    [first, second] = pair_files(map(Path, ["a/x.jpg", "a/x_450nm.tif", "a/x_840nm.tif", "b/x.jpg"]))
    assert first == Capture(Path("a/x.jpg"), Path("a/x_840nm.tif"), (Path("a/x_450nm.tif"),))
    assert second == Capture(Path("b/x.jpg"))


def test_pair_files_ignores_band_name_inside_word():
    assert get_pairs("v/souvenir.jpg", "v/souve.jpg") == [("v/souve.jpg", None), ("v/souvenir.jpg", None)]


def test_pair_files_accepts_custom_rule():
    rule = r"_(?:(?P<rgb>0)|(?P<nir>5)|\d)$"
    assert get_pairs("v/IMG_12_0.jpg", "v/IMG_12_3.tif", "v/IMG_12_5.tif", rule=rule) == [
        ("v/IMG_12_0.jpg", "v/IMG_12_5.tif")
    ]


@pytest.mark.parametrize("rule, message", [("(", "not a regular expression"), ("_5$", "needs a group")])
def test_pair_files_rejects_invalid_rule(rule, message):
    with pytest.raises(QuaysightError, match=message):
        pair_files([], rule)


NAME_PARTS = (["a/", "a/nir/", "b/"], ["x", "y"], ["", "_nir", "_rgb", "_450nm", "_840nm"], [".jpg", ".tif", ".doc"])


@given(st.sets(st.tuples(*map(st.sampled_from, NAME_PARTS))))
def test_pair_files_keeps_every_file(parts):
    files = {Path("".join(part)) for part in parts}
    assert {file for capture in pair_files(sorted(files)) for file in capture.files} == files


def test_find_captures_adds_bands_and_removes_duplicates(tmp_path):
    for name in ("a.jpg", "a_840nm.tif", "b.jpg", ".DS_Store"):
        (tmp_path / name).touch()
    pair = Capture(tmp_path / "a.jpg", tmp_path / "a_840nm.tif")
    assert find_captures([tmp_path / "a.jpg"]) == [pair]
    assert find_captures([tmp_path / "b.jpg", tmp_path]) == [Capture(tmp_path / "b.jpg"), pair]


def test_find_captures_follows_symlink_cycle_once(tmp_path):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "again").symlink_to(tmp_path)
    assert find_captures([tmp_path]) == [Capture(tmp_path / "a.jpg")]


def test_decode_treats_opaque_fourth_channel_as_alpha(tmp_path, scene):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([scene.rgb, np.full_like(scene.water, 255)]), photometric="rgb")
    assert CaptureFiles(Capture(tmp_path / "a.tif")).decode().nir is None


def write_band(path, xmp=None):
    tags = [(700, "B", len(xmp), xmp.encode())] if xmp else []
    tifffile.imwrite(path, np.zeros((40, 40), np.uint16), extratags=tags)


@pytest.mark.parametrize(
    "source, nir, others",
    [
        (
            "DJI_20240101120000_0001_D.JPG",
            "DJI_20240101120000_0001_MS_NIR.TIF",
            [f"DJI_20240101120000_0001_MS_{band}.TIF" for band in ("G", "R", "RE")],
        ),
        (
            "IMG_220604_040513_0001_RGB.JPG",
            "IMG_220604_040512_0001_NIR.TIF",
            [f"IMG_220604_040512_0001_{band}.TIF" for band in ("GRE", "RED", "REG")],
        ),
        ("DJI_0010.JPG", "DJI_0015.TIF", [f"DJI_001{number}.TIF" for number in "1234"]),
        ("IMG_0007_2.tif", "IMG_0007_4.tif", [f"IMG_0007_{number}.tif" for number in "1356"]),
    ],
    ids=["mavic-3m", "sequoia", "p4m", "micasense"],
)
def test_find_captures_groups_camera_band_names(tmp_path, source, nir, others):
    for name in (source, nir, *others):
        write_band(tmp_path / name)
    expected = [Capture(tmp_path / source, tmp_path / nir, tuple(tmp_path / name for name in others))]
    assert find_captures([tmp_path]) == find_captures([tmp_path / source]) == expected


@pytest.mark.parametrize("template", ['<a drone-dji:BandName="{}"/>', "<Camera:BandName>{}</Camera:BandName>"])
@pytest.mark.parametrize("prefix", ["IMG_0007", "bow"])
def test_find_captures_prefers_xmp_band_to_file_name(tmp_path, template, prefix):
    for number, band in enumerate(("Green", "NIR", "Red", "Red edge"), 1):
        write_band(tmp_path / f"{prefix}_{number}.tif", template.format(band))
    [capture] = find_captures([tmp_path])
    assert (capture.source.stem, capture.nir.stem, len(capture.other_bands)) == (f"{prefix}_1", f"{prefix}_2", 2)


def test_find_captures_keeps_lookalike_photos_separate(tmp_path):
    names = ["hull.jpg", "hull_red.jpg", "scan_1.tif", "scan_2.tif", "IMG_0001_1.tif", "DJI_0010.JPG"]
    names += ["DJI_20240101120000_0001_D.JPG", "DJI_20240101130000_0001_MS_NIR.TIF"]
    for name in names:
        write_band(tmp_path / name)
    tifffile.imwrite(tmp_path / "DJI_0015.TIF", np.zeros((40, 40, 3), np.uint8))
    assert [len(capture.files) for capture in find_captures([tmp_path])] == [1] * (len(names) + 1)
