import numpy as np
import pytest
import torch

from quaysight.ml.backbones.fusion import DeepFusion, ShallowFusion
from quaysight.ml.common.models.champion import SHIPPED_MODELS
from quaysight.ml.common.models.model_card import ModelCard
from quaysight.ml.common.training.hyperparameters import Hyperparameters
from quaysight.ml.common.training.optimizer import supports_bf16
from quaysight.ml.common.training.task import TrainingSpec
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.data.example import Example
from quaysight.ml.draft.model.network import DraftNetwork
from quaysight.ml.draft.model.predictor import BOX_PADDING, DraftPredictor, decode_marks
from quaysight.ml.draft.model.presets import PRESETS
from quaysight.ml.draft.rendering import files
from quaysight.ml.draft.training.cropped_tiles import crop_tiles
from quaysight.ml.draft.training.rendered_tiles import render_tile
from quaysight.ml.draft.training.task import DRAFT_TASK, DraftLightningModule, crop_site_tiles
from quaysight.ml.draft.training.transforms import BatchDataset
from quaysight.pipelines import api
from support.training import create_run


@pytest.fixture(scope="module")
def tiles():
    return [render_tile(seed) for seed in range(12)]


def test_bif_matches_paper_structure():
    backbone = DraftNetwork(PRESETS["compact"]).backbone
    assert [len(stage) for stage in backbone.rgb_stages] == [2 * len(stage) for stage in backbone.nir_stages] == [2] * 4
    assert [type(fusion) for fusion in backbone.fusions] == [ShallowFusion] * 2 + [DeepFusion] * 2
    features = backbone(torch.zeros(2, 3, 64, 128), torch.zeros(2, 1, 64, 128))
    assert [f.shape[2:] for f in features] == [(16, 32), (8, 16), (4, 8), (2, 4)]


def test_losses_reach_every_weight(tiles):
    torch.manual_seed(0)
    network = DraftNetwork(PRESETS["compact"])
    losses = DraftLightningModule(network, Hyperparameters(1)).compute_losses(BatchDataset(tiles, 8, range(1), 0)[0])
    sum(losses.values()).backward()
    assert [name for name, p in network.named_parameters() if p.requires_grad and p.ndim > 1 and not p.grad.any()] == []


def test_shipped_model_uses_nir(detector, scene):
    with_nir, without_nir = (
        detector.predict(MultispectralImage(scene.rgb, nir).resize(384, 288)) for nir in (scene.nir, None)
    )
    assert np.abs(with_nir.water - without_nir.water).mean() > 0.05


@pytest.mark.parametrize("size", [(384, 288), (160, 512)])
def test_exported_graph_matches_torch(scene, detector, size):
    pixels = MultispectralImage(scene.rgb, scene.nir).resize(*size)
    with torch.no_grad():
        expected = [
            output.numpy()
            for output in DRAFT_TASK.load_network(SHIPPED_MODELS["draft"])(torch.from_numpy(pixels)[None])
        ]
    for output, expected_output in zip(DraftPredictor(exact=True).runtime(pixels[None]), expected, strict=True):
        np.testing.assert_allclose(output, expected_output, atol=5e-3)
    # By default the runtime may use bf16.
    prediction, marks = detector.predict(pixels), decode_marks(expected[0][0], expected[1][0], *size[::-1])
    assert ((prediction.water > 0) == (expected[2][0] > 0)).mean() > 0.998
    for box in marks[marks.confidence > 0.6].boxes:
        assert np.abs(prediction.marks.boxes - box).max(1).min() < 0.4


def test_decode_marks_matches_ultralytics(scene):
    network = DRAFT_TASK.load_network(SHIPPED_MODELS["draft"])
    with torch.no_grad():
        raw, _ = network.run_heads(torch.from_numpy(MultispectralImage(scene.rgb).resize(512, 384))[None])
        decoded = network.detect._inference(raw)[0].numpy()
    x, y, width, height = decoded[:4, decoded[4:].max(0).argmax()]
    decoded_marks = decode_marks(raw["boxes"][0].numpy(), raw["scores"][0].numpy(), 384, 512)
    assert decoded_marks.boxes[0] + BOX_PADDING == pytest.approx(
        [x - width / 2, y - height / 2, x + width / 2, y + height / 2], abs=0.5
    )


def test_shipped_model_matches_its_card():
    card = ModelCard.read(SHIPPED_MODELS["draft"])
    assert card.version == DRAFT_TASK.compute_version(DRAFT_TASK.load_network(SHIPPED_MODELS["draft"]), card.preset)
    assert sum(file.stat().st_size for file in SHIPPED_MODELS["draft"].iterdir()) < 15e6
    assert b"site-packages" not in (SHIPPED_MODELS["draft"] / "graph.onnx").read_bytes()


def test_train_model_learns_and_exports(scene, tmp_path):
    image = MultispectralImage(scene.rgb, scene.nir)
    partly_labelled = [Example("boxes", image, marks=scene.marks), Example("water", image, water=scene.water)]
    spec = TrainingSpec("compact", Hyperparameters(30, batch_size=4), rendered_count=0)
    directory = DRAFT_TASK.train_model(
        spec, *crop_site_tiles(partly_labelled, [], 0), run := create_run(tmp_path / "work"), tmp_path / "models"
    )
    assert run.logger.metrics[30]["train_total_loss"] < 0.8 * run.logger.metrics[6]["train_total_loss"]
    assert DraftPredictor(directory).predict(image.resize(96, 64)).water.shape == (16, 24)
    assert ModelCard.read(directory).mlflow_run_id == "run" and not (tmp_path / "work").exists()


def test_crop_tiles_keeps_labels_aligned(detector, scene):
    example = Example("a", MultispectralImage(scene.rgb, scene.nir), scene.marks, scene.water)
    batch = BatchDataset(list(crop_tiles(example, 8, np.random.default_rng(0))), 6, range(1), 0, augment=False)[0]
    agreement = []
    for index, pixels in enumerate(batch.pixels.numpy()):
        prediction = detector.predict(pixels)
        labelled = batch.marks[batch.marks[:, 0] == index, 2:4].numpy() * pixels.shape[1::-1]
        assert np.median([np.abs(prediction.marks.centres - centre).max(1).min() for centre in labelled]) < 1.5
        agreement.append(((prediction.water > 0) == (batch.water[index, 0, ::2, ::2].numpy() > 0.5)).mean())
    assert batch.water.any() and np.median(agreement) > 0.95


def test_format_1_model_reads_and_loads_for_training(tmp_path, scene):
    old_network = DRAFT_TASK.load_network(SHIPPED_MODELS["draft"])
    class_head = old_network.detect.cv3[0][2]
    class_head.weight, class_head.bias = (
        torch.nn.Parameter(values[:11].detach()) for values in (class_head.weight, class_head.bias)
    )
    old_network.detect.nc = 11
    DRAFT_TASK.save_model(
        old_network, ModelCard("draft-compact-old", "compact", "rendered", None, None, 1, 1), tmp_path / "old"
    )
    [reading] = api.read(files.write_photo(scene, tmp_path / "a.jpg"), model=tmp_path / "old")
    assert reading.draft_m == pytest.approx(scene.draft_m, abs=0.01)
    extended_head = DRAFT_TASK.load_network(tmp_path / "old").detect.cv3[0][2]
    assert torch.equal(extended_head.weight[:11], class_head.weight) and (extended_head.bias[11:] == -10).all()


@pytest.mark.parametrize("size", [8, 12])
def test_backward_handles_odd_batch_sizes(size):
    batch = BatchDataset([render_tile(4)], size, range(1), 0)[0]
    module = DraftLightningModule(DraftNetwork(PRESETS["compact"]), Hyperparameters(1))
    with torch.autocast("cpu", enabled=supports_bf16("cpu")):
        sum(module.compute_losses(batch).values()).backward()
    shortcut = module.network.backbone.nir_stages[1][0].downsample
    assert len(batch.pixels) % 2 and shortcut[0].weight.grad.isfinite().all() and shortcut[0].weight.grad.any()
    planes = torch.rand(1, 8, 6, 6)
    torch.testing.assert_close(shortcut(planes), torch.nn.Sequential(*shortcut)(planes))
