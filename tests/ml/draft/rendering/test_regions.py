import cv2
import numpy as np
import pytest
import torch

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.draft.model.loss import compute_region_loss, compute_water_loss
from quaysight.ml.draft.model.network import DraftNetwork
from quaysight.ml.draft.model.presets import PRESETS
from quaysight.ml.draft.regions import Region
from quaysight.ml.draft.rendering.layers.lettering import Numbering
from quaysight.ml.draft.rendering.layers.occluders import Occluder, OccluderKind, OccluderTarget
from quaysight.ml.draft.rendering.river_scenes import render_gauge, render_river_frame
from quaysight.ml.draft.rendering.scene import SceneCondition, render_scene
from quaysight.ml.draft.rendering.textures import TextureLibrary
from quaysight.ml.draft.rendering.view import View
from quaysight.ml.draft.training.rendered_tiles import render_tile
from quaysight.ml.draft.training.transforms import BatchDataset

VIEW = View(240, 320, 20, 120.5, 250)


def render_occluded(seed, occluder):
    return render_scene(np.random.default_rng(seed), VIEW, 12.73, SceneCondition.NORMAL, occluder=occluder)


@pytest.fixture
def texture_directory(tmp_path):
    """Forty photos, each of one grey level."""
    names = [f"{index}.png" for index in range(40)]
    for index, name in enumerate(names):
        cv2.imwrite(str(tmp_path / name), np.full((120, 120, 3), 5 * index, np.uint8))
    rows = [f"{name},0,0,120,120" for name in names]
    patches = [f"{row},{kind}" for row in rows for kind in ("solid", "water")]
    (tmp_path / "patches.csv").write_text("\n".join(["file,x1,y1,x2,y2,kind", *patches]))
    (tmp_path / "boxes.csv").write_text("\n".join(["file,x1,y1,x2,y2", *rows]))
    return tmp_path


@pytest.mark.parametrize("kind", OccluderKind)
def test_occluder_hides_waterline_and_removes_labels(kind):
    for seed in range(3):
        scene = render_occluded(seed, Occluder(kind))
        is_covered = scene.regions[..., Region.OCCLUDER] == 255
        assert scene.is_waterline_hidden
        if kind is not OccluderKind.ROPE:
            assert scene.water[240:260, 120][is_covered[240:260, 120]].max() == 0
        for x1, y1, x2, y2 in scene.marks.boxes[scene.visible_fractions > 0.9].astype(int):
            assert is_covered[y1:y2, x1:x2].mean() < 0.15


def test_rope_over_leading_digit_lowers_its_visible_fraction():
    occluder = Occluder(OccluderKind.ROPE, OccluderTarget.LEADING_DIGIT)
    scenes = [render_occluded(seed, occluder) for seed in range(8)]
    assert np.mean([scene.visible_fractions[np.array(scene.marks.characters) == "1"].sum() for scene in scenes]) < 0.6


def test_river_marks_spell_metres_and_decimetres():
    scene = render_scene(np.random.default_rng(0), VIEW, 3.75, SceneCondition.NORMAL, Numbering.RIVER)
    for baseline, spellings in ((240, ["38"]), (200, ["4M", "40"]), (160, ["42"])):
        row = scene.marks[np.abs(scene.marks.bottoms - baseline) < 0.01]
        assert "".join(row.characters) in spellings
    assert scene.regions[210, 120, Region.COLUMN] == 255 and not scene.regions[..., Region.GAUGE].any()


def test_render_river_frame_has_requested_numeral_height():
    scene = render_river_frame(1, size=(480, 300), numeral_px=8)
    assert scene.rgb.shape == (300, 480, 3) and np.median(scene.marks.heights) == pytest.approx(8, abs=2)


def test_render_gauge_puts_digits_in_gauge_region():
    scene = render_gauge(np.random.default_rng(0), VIEW)
    x, y = scene.marks[scene.visible_fractions > 0.9].centres.astype(int).T
    assert len(x) and scene.regions[y, x, Region.GAUGE].min() > 127
    assert np.isnan(scene.draft_m) and not scene.regions[..., Region.COLUMN].any()


def test_texture_library_separates_held_out_photos(texture_directory):
    sampler = RandomGenerator(np.random.default_rng(0))
    training, held_out = (
        {round(float(library.draw_texture(sampler, "solid", (8, 8), 1).mean()) * 255) for _ in range(100)}
        for library in (TextureLibrary(texture_directory), TextureLibrary(texture_directory, held_out=True))
    )
    assert len(training) > len(held_out) > 0 and training.isdisjoint(held_out)


def test_texture_library_names_directory_without_tables(tmp_path):
    with pytest.raises(QuaysightError, match="not a texture directory"):
        TextureLibrary(tmp_path).draw_texture(RandomGenerator(np.random.default_rng(0)), "solid", (8, 8), 1)


def test_batch_regions_keep_channel_order(texture_directory):
    tiles = [render_tile(seed, texture_directory) for seed in (1, 2, 3, 5, 6, 7)]
    batch = BatchDataset(tiles, 12, range(1), 0)[0]
    assert batch.regions.shape == (12, len(Region), 64, 40) and batch.has_regions.all()
    assert batch.regions[:, Region.COLUMN].sum() > batch.regions[:, Region.GAUGE].sum()


def test_losses_ignore_occluded_water_and_unlabelled_tiles():
    regions, is_labelled = torch.zeros(2, len(Region), 8, 8), torch.tensor([True, False])
    regions[:, Region.OCCLUDER, 4:] = 1
    water_logits, region_logits = (torch.zeros(2, count, 8, 8, requires_grad=True) for count in (1, len(Region)))
    compute_water_loss(water_logits, torch.ones(2, 1, 16, 16), regions, is_labelled).backward()
    compute_region_loss(region_logits, regions, is_labelled, is_labelled).backward()
    assert water_logits.grad[0, 0, :4].all() and not water_logits.grad[0, 0, 5:].any()
    assert region_logits.grad[0].all() and not region_logits.grad[1].any() and not water_logits.grad[1].any()


def test_network_loads_weights_without_region_head():
    network = DraftNetwork(PRESETS["compact"]).eval()
    network.load_state_dict({name: value for name, value in network.state_dict().items() if "regions" not in name})
    regions = network(torch.zeros(1, 64, 64, 4, dtype=torch.uint8))[3]
    assert regions.shape == (1, len(Region), 16, 16) and regions.max() < -3
