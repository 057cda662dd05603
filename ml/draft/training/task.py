"""The draft training task: its data, losses and optimizer."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from quaysight.ml.common.training.datamodule import TaskDataModule
from quaysight.ml.common.training.lightning_module import TaskLightningModule
from quaysight.ml.common.training.optimizer import CombinedOptimizer
from quaysight.ml.common.training.task import PaperSettings, TrainingTask
from quaysight.ml.draft.data.example import Example
from quaysight.ml.draft.data.tiles import Tile, load_tiles, save_tiles
from quaysight.ml.draft.model.heads import build_detection_loss
from quaysight.ml.draft.model.loss import WATER_LOSS_GAIN, compute_region_loss, compute_water_loss
from quaysight.ml.draft.model.network import DraftNetwork
from quaysight.ml.draft.model.presets import PRESET_HELP, PRESETS, SGD_LEARNING_RATES, Preset
from quaysight.ml.draft.training.cropped_tiles import crop_tiles
from quaysight.ml.draft.training.rendered_tiles import render_tiles
from quaysight.ml.draft.training.transforms import Batch, BatchDataset

_TRAINING_TILES_PER_CAPTURE, _VALIDATION_TILES_PER_CAPTURE = 16, 4
_MAX_VALIDATION_BATCHES = 20


class DraftDataModule(TaskDataModule[Tile, Preset]):
    def create_training_batches(self, steps: range, seed: int) -> BatchDataset:
        batch_size = self.hyperparameters.batch_size
        return BatchDataset(self.training_set, batch_size, steps, seed, True, self.preset.nir_probability)

    def create_validation_batches(self) -> BatchDataset:
        batch_size = self.hyperparameters.batch_size
        batch_count = min(math.ceil(len(self.validation_set) / batch_size), _MAX_VALIDATION_BATCHES)
        return BatchDataset(self.validation_set, batch_size, range(batch_count), 0, False, self.preset.nir_probability)


class DraftLightningModule(TaskLightningModule):
    network: DraftNetwork

    @cached_property
    def mark_criterion(self) -> Any:
        return build_detection_loss(self.network.detect)

    def create_optimizer(self) -> torch.optim.Optimizer:
        """Return Muon, or for the paper's presets its table 2: Adam for detection and SGD for the water branch."""
        network = self.network
        if self.hyperparameters.muon or network.preset.decoder not in SGD_LEARNING_RATES:
            return super().create_optimizer()
        water_modules = (network.water_backbone, network.decoder, network.water)
        water_parameters = [p for module in water_modules if module for p in module.parameters()]
        water_ids = set(map(id, water_parameters))
        other_parameters = [p for p in network.parameters() if p.requires_grad and id(p) not in water_ids]
        learning_rate = self.hyperparameters.sgd_learning_rate or SGD_LEARNING_RATES[network.preset.decoder]
        # The water loss is scaled by WATER_LOSS_GAIN. Adam is invariant to that scale, but SGD is not.
        sgd = torch.optim.SGD(
            water_parameters, learning_rate / WATER_LOSS_GAIN, momentum=0.9, weight_decay=1e-4 * WATER_LOSS_GAIN
        )
        return CombinedOptimizer(torch.optim.Adam(other_parameters, self.hyperparameters.learning_rate), sgd)

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the box, class, water and region losses. Each is 0 if no tile in `batch` has its labels."""
        raw, water_logits = self.network.run_heads(batch.pixels)
        losses = dict.fromkeys(("box", "class"), torch.zeros((), device=self.device))
        # In bf16, a box edge has a precision of one pixel at best.
        with torch.autocast(self.device.type, enabled=False):
            if batch.has_marks.any():
                labelled = {name: raw[name][batch.has_marks].float() for name in ("boxes", "scores")}
                targets = {"batch_idx": batch.marks[:, 0], "cls": batch.marks[:, 1], "bboxes": batch.marks[:, 2:]}
                box_loss, class_loss, dfl_loss = self.mark_criterion(raw | labelled, targets)[0] / batch.has_marks.sum()
                losses |= {"box": box_loss + dfl_loss, "class": class_loss}
            losses["water"] = compute_water_loss(water_logits, batch.water, batch.regions, batch.has_water)
            losses["region"] = compute_region_loss(raw["regions"], batch.regions, batch.has_regions, batch.has_water)
        return losses


DRAFT_TASK: TrainingTask[DraftNetwork, Tile] = TrainingTask(
    name="draft",
    presets=PRESETS,
    preset_help=PRESET_HELP,
    network_class=DraftNetwork,
    module_class=DraftLightningModule,
    datamodule_class=DraftDataModule,
    # The paper states 0.1 for YOLOv8, which is 100 times its rate for YOLOv5 and very likely a typo.
    paper_settings=PaperSettings(epochs=100, batch_size=8, learning_rate=0.001),
    input_channels=4,
    output_names=("boxes", "scores", "water", "regions"),
    render_examples=render_tiles,
    save_examples=save_tiles,
    load_examples=load_tiles,
)


def crop_site_tiles(
    training_examples: Iterable[Example], validation_examples: Iterable[Example], seed: int
) -> tuple[list[Tile], list[Tile]]:
    """Return training tiles and validation tiles, cut at random from a site's labelled captures."""
    rng = np.random.default_rng(seed)
    return (
        [tile for example in training_examples for tile in crop_tiles(example, _TRAINING_TILES_PER_CAPTURE, rng)],
        [tile for example in validation_examples for tile in crop_tiles(example, _VALIDATION_TILES_PER_CAPTURE, rng)],
    )
