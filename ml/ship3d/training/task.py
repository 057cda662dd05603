"""The ship training task: its data, losses and optimizer."""

import torch
from torch import Tensor

from quaysight.ml.common.training.datamodule import TaskDataModule
from quaysight.ml.common.training.lightning_module import TaskLightningModule
from quaysight.ml.common.training.task import PaperSettings, TrainingTask
from quaysight.ml.ship3d.model.network import ShipNetwork
from quaysight.ml.ship3d.model.presets import PRESET_HELP, PRESETS, Preset
from quaysight.ml.ship3d.training.batches import Batch, BatchDataset
from quaysight.ml.ship3d.training.loss import compute_ship_losses
from quaysight.ml.ship3d.training.samples import Sample, load_samples, render_samples, save_samples

_MAX_VALIDATION_BATCHES = 10


class ShipDataModule(TaskDataModule[Sample, Preset]):
    def create_training_batches(self, steps: range, seed: int) -> BatchDataset:
        return BatchDataset(self.training_set, self.hyperparameters.batch_size, steps, seed, self.preset)

    def create_validation_batches(self) -> BatchDataset:
        batch_count = min(len(self.validation_set) // 10 + 2, _MAX_VALIDATION_BATCHES)
        return BatchDataset(self.validation_set, self.hyperparameters.batch_size, range(batch_count), 0, self.preset)


class ShipLightningModule(TaskLightningModule):
    network: ShipNetwork
    freeze_batch_norm_at = 0.85

    def create_optimizer(self) -> torch.optim.Optimizer:
        if self.network.preset.optimizer == "adam" and not self.hyperparameters.muon:
            return torch.optim.Adam(self.network.parameters(), self.hyperparameters.learning_rate, fused=True)
        return super().create_optimizer()

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        maps = self.network(batch.pixels)
        with torch.autocast(self.device.type, enabled=False):
            return compute_ship_losses(maps, batch, use_paper_loss=self.network.preset.loss == "paper")


SHIP_TASK: TrainingTask[ShipNetwork, Sample] = TrainingTask(
    name="ships",
    presets=PRESETS,
    preset_help=PRESET_HELP,
    network_class=ShipNetwork,
    module_class=ShipLightningModule,
    datamodule_class=ShipDataModule,
    paper_settings=PaperSettings(epochs=150, batch_size=2, learning_rate=0.000125),
    input_channels=3,
    output_names=("maps",),
    render_examples=render_samples,
    save_examples=save_samples,
    load_examples=load_samples,
)
