import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.draft.data.tiles import load_tiles, save_tiles
from quaysight.ml.draft.marks import CHARACTERS
from quaysight.ml.draft.rendering.layers.typefaces import draw_numeral_typeface, list_font_files
from quaysight.ml.draft.rendering.scene import SceneCondition, render_photo, render_scene
from quaysight.ml.draft.rendering.view import View, draw_camera_view
from quaysight.ml.draft.training.rendered_tiles import render_tile

SEEDS = st.integers(0, 10**6)


def test_photo_is_deterministic_per_seed():
    first, repeated, other = (render_photo(seed, size=(320, 240)) for seed in (5, 5, 6))
    assert np.array_equal(first.rgb, repeated.rgb) and np.array_equal(first.nir, repeated.nir)
    assert not np.array_equal(first.rgb, other.rgb)


def test_list_font_files_separates_held_out_families():
    training, held_out = ({file.name.split("-")[0] for file in list_font_files(flag)} for flag in (False, True))
    assert held_out and training.isdisjoint(held_out)


@given(SEEDS, st.floats(-8, 8), st.floats(-3, 20))
def test_view_mappings_are_inverse(seed, along, up):
    view = draw_camera_view(np.random.default_rng(seed), 640, 480, 15, 300, 380)
    x, y = view.map_to_image(np.array([[along, up]])).T
    assert np.ravel(view.map_to_hull(x, y)) == pytest.approx((along, up), abs=1e-3)


@given(SEEDS, st.sampled_from([c for c in CHARACTERS if c.isascii()]))
def test_glyph_fills_its_unit_box(seed, character):
    glyph = draw_numeral_typeface(np.random.default_rng(seed), False)(character)
    points = np.concatenate(glyph.rings)
    assert (*points.min(0), *points.max(0)) == pytest.approx((0, 0, glyph.width, 1))


@pytest.mark.parametrize("seed", range(8))
def test_scene_boxes_and_water_mask_match_draft(seed):
    view = View(320, 480, 20, 160.5, 400)
    scene = render_scene(np.random.default_rng(seed), view, 7.13, list(SceneCondition)[seed % 4])
    # A numeral is 10 cm and 20 px, so the 2 of 7.2 m stands 14 px above the water.
    column = scene.marks[np.abs(scene.marks.centres[:, 0] - 160.5) < 3]
    assert column.bottoms[np.array(column.characters) == "2"].max() == pytest.approx(386, abs=0.01)
    assert 410 - scene.water[390:410, 160].sum() / 255 == pytest.approx(400, abs=0.1)
    assert scene.nir.dtype == np.uint16 and scene.nir.max() <= 4095


def test_scene_water_is_mostly_darker_than_hull_in_nir():
    scenes = [render_photo(seed, size=(320, 240)) for seed in range(20)]
    assert sum(s.nir[s.water > 127].mean() < s.nir[s.water < 128].mean() for s in scenes) >= 15


def test_save_tiles_round_trips(tmp_path):
    tiles = [render_tile(seed) for seed in range(5)]
    save_tiles(tiles, tmp_path / "tiles.parquet")
    for tile, loaded in zip(tiles, load_tiles(tmp_path / "tiles.parquet"), strict=True):
        assert (loaded.kind, loaded.rgb, loaded.nir, loaded.water) == (tile.kind, tile.rgb, tile.nir, tile.water)
        assert np.array_equal(loaded.marks.boxes, tile.marks.boxes) and loaded.marks.characters == tile.marks.characters
