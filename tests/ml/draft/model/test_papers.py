"""The draft paper's networks and training settings."""

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.backbones.bif import Bif
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.training.hyperparameters import Hyperparameters
from quaysight.ml.common.training.task import TrainingSpec
from quaysight.ml.draft.model.decoders import AdaptivePool
from quaysight.ml.draft.model.network import DraftNetwork
from quaysight.ml.draft.model.predictor import BOX_PADDING, DraftPredictor, decode_marks
from quaysight.ml.draft.model.presets import PRESETS
from quaysight.ml.draft.training.rendered_tiles import render_tile
from quaysight.ml.draft.training.task import DRAFT_TASK, DraftLightningModule
from quaysight.ml.draft.training.transforms import BatchDataset
from quaysight.ml.ship3d.training.task import SHIP_TASK
from support.training import create_run

PIXELS = np.random.default_rng(0).integers(0, 255, (1, 96, 224, 4), np.uint8)


@pytest.fixture(scope="module")
def tiles():
    return [render_tile(seed) for seed in (1, 2, 3, 5)]


@pytest.mark.extended
@pytest.mark.parametrize(
    "preset",
    [
        "resnet50-yolov5-deeplabv3+-together-narrow",
        "resnet50nir-yolov8-deeplabv3+-together-narrow",
        "bif18-yolov5-upernet-narrow",
        "bif50-yolov8-upernet-together-narrow",
        "concat18-yolov8-upernet-together-narrow",
        "compact-concat",
    ],
)
def test_preset_trains_exports_and_runs(preset, tiles, tmp_path):
    spec = TrainingSpec(preset, Hyperparameters(1, batch_size=2, learning_rate=1e-3), rendered_count=0)
    directory = DRAFT_TASK.train_model(spec, tiles, [], run := create_run(tmp_path / "work"), tmp_path / "models")
    assert np.isfinite(run.logger.metrics[1]["train_total_loss"]) and 0 < run.logger.metrics[1]["data_wait_share"] < 1
    with torch.no_grad():
        expected = DRAFT_TASK.load_network(directory)(torch.from_numpy(PIXELS))
    detector = DraftPredictor(directory, exact=True)
    for output, expected_output in zip(detector.runtime(PIXELS), expected, strict=True):
        np.testing.assert_allclose(output, expected_output.numpy(), atol=5e-3, rtol=1e-3)
    assert detector.predict(PIXELS[0]).water.shape == (24, 56)


def test_paper_preset_matches_paper_shapes_and_settings():
    with torch.device("meta"):
        bif = Bif(PRESETS["paper"].backbone)
        features = bif(torch.zeros(2, 3, 480, 640), torch.zeros(2, 1, 480, 640))
    assert [[len(stage) for stage in branch] for branch in (bif.rgb_stages, bif.nir_stages)] == [
        [2, 4, 6, 2],
        [1, 2, 3, 1],
    ]
    assert [f.shape[1:] for f in features] == [(256, 120, 160), (512, 60, 80), (1024, 30, 40), (2048, 15, 20)]
    assert DRAFT_TASK.get_default_hyperparameters("paper", 419, None) == Hyperparameters(100 * 53, 8, 0.001)
    assert SHIP_TASK.get_default_hyperparameters("paper", 2500, None) == Hyperparameters(150 * 1250, 2, 0.000125)
    with pytest.raises(QuaysightError, match="BACKBONE is resnet50"):
        DRAFT_TASK.build_network("bif")


@pytest.mark.parametrize(
    ("backbone", "uses_nir"), [("resnet50", False), ("resnet50nir", True), ("bif50", True), ("concat50", True)]
)
def test_backbone_uses_nir_and_gets_gradients(backbone, uses_nir, tiles):
    torch.manual_seed(0)
    network = DraftNetwork(PRESETS[f"{backbone}-yolov8-upernet-narrow"])
    losses = DraftLightningModule(network, Hyperparameters(1)).compute_losses(BatchDataset(tiles, 2, range(1), 0)[0])
    losses["water"].backward(retain_graph=True)
    assert all(p.grad is None for p in network.backbone.parameters()), "the water loss reached the detection backbone"
    (losses["box"] + losses["class"]).backward()
    branches = [*network.backbone.parameters(), *network.water_backbone.parameters()]
    assert all(p.grad.any() for p in branches if p.ndim > 1)
    with torch.no_grad():
        outputs = [network.eval()(torch.from_numpy(PIXELS * np.array([1, 1, 1, keep], np.uint8)))[2] for keep in (1, 0)]
    assert torch.equal(*outputs) != uses_nir


def test_bif_loads_imagenet_weights(monkeypatch):
    resnet = timm.create_model("resnet18")
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: resnet)
    bif = Bif(PRESETS["bif18-yolov8-upernet"].backbone, imagenet=True)
    assert torch.equal(bif.rgb_stages[3][1].conv2.weight, resnet.layer4[1].conv2.weight)
    assert torch.equal(bif.nir_stages[1][0].downsample[0].weight, resnet.layer2[0].downsample[0].weight)
    assert torch.equal(bif.nir_stem[0].weight[:, 0], resnet.conv1.weight.sum(1))


@given(st.integers(1, 6), st.integers(1, 20), st.integers(1, 20))
def test_adaptive_pool_matches_torch(size, rows, columns):
    planes = torch.arange(2.0 * rows * columns).sin().reshape(1, 2, rows, columns)
    torch.testing.assert_close(AdaptivePool(size)(planes), torch.nn.AdaptiveAvgPool2d(size)(planes))


@pytest.mark.parametrize("cell", [5, 12 * 28 + 17, 12 * 28 + 6 * 14 + 9])
def test_decode_marks_matches_ultralytics_on_every_level(cell):
    network = DraftNetwork(PRESETS["bif18-yolov5-upernet-together-narrow"]).eval()
    with torch.no_grad():
        raw, _ = network.run_heads(torch.from_numpy(PIXELS))
        raw["scores"][:], raw["scores"][0, 3, cell] = -9, 9
        x, y, width, height = network.detect._inference(raw)[0, :4, cell].tolist()
    [box] = decode_marks(raw["boxes"][0].numpy(), raw["scores"][0].numpy(), 96, 224).boxes + BOX_PADDING
    assert box == pytest.approx([x - width / 2, y - height / 2, x + width / 2, y + height / 2], abs=0.01)
