"""The LightningModule base class and the Trainer setup that both tasks share."""

import logging
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import Logger
from torch import Tensor, nn

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.training.datamodule import TaskDataModule
from quaysight.ml.common.training.distributed import LocalDdpStrategy
from quaysight.ml.common.training.hyperparameters import Hyperparameters
from quaysight.ml.common.training.optimizer import ConvMuon, supports_bf16
from quaysight.ml.common.training.progress import ProgressLogger


@dataclass(frozen=True)
class TrainingRun:
    """Where one run writes its metrics, its checkpoints and its progress messages."""

    logger: Logger
    """Its `version` is the run ID that the model card records."""
    directory: Path
    log_message: Callable[[str], None]

    @property
    def run_id(self) -> str:
        return str(self.logger.version)


class TaskLightningModule(lightning.LightningModule):
    """Trains `network` on the sum of the losses that a subclass computes."""

    freeze_batch_norm_at = 0.92
    """Fraction of the run. Batch kinds differ in their statistics, so the remaining steps fit the weights to the
    running statistics, which inference uses."""

    def __init__(self, network: nn.Module, hyperparameters: Hyperparameters) -> None:
        super().__init__()
        self.network = network.train().to(memory_format=torch.channels_last)
        self.hyperparameters = hyperparameters

    def compute_losses(self, batch: Any) -> dict[str, Tensor]:
        """Return the weighted scalar loss terms of `batch`, by name."""
        raise NotImplementedError

    def create_optimizer(self) -> torch.optim.Optimizer:
        """Return the network's optimizer, which is ConvMuon unless a subclass overrides this."""
        return ConvMuon(self.network, self.hyperparameters.learning_rate)

    def training_step(self, batch: Any) -> dict[str, Any]:
        self.network.train(self.global_step < self.freeze_batch_norm_at * self.hyperparameters.steps)
        return self._run_step("train", batch)

    def validation_step(self, batch: Any) -> None:
        self.log_dict(self._run_step("val", batch)["metrics"], logger=False, batch_size=1, sync_dist=True)

    def configure_optimizers(self) -> Any:
        optimizer, hyperparameters = self.create_optimizer(), self.hyperparameters
        # A lambda keeps the hyperparameters out of the scheduler's state_dict.
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: hyperparameters.get_lr_factor(step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def _run_step(self, stage: str, batch: Any) -> dict[str, Any]:
        """Return the total as `loss`, and as `metrics` every term under its stored name, <stage>_<term>_loss."""
        losses = self.compute_losses(batch)
        losses["total"] = torch.stack(list(losses.values())).sum()
        return {"loss": losses["total"], "metrics": {f"{stage}_{name}_loss": x.detach() for name, x in losses.items()}}


def fit_module(
    module: TaskLightningModule,
    datamodule: TaskDataModule[Any, Any],
    run: TrainingRun,
    callbacks: Sequence[lightning.Callback] = (),
) -> None:
    """Train `module.network` in place to the last step, resuming from `run.directory`/last.ckpt if it exists."""
    devices, interval = module.hyperparameters.devices, module.hyperparameters.report_interval
    if 0 < torch.cuda.device_count() < devices:
        raise QuaysightError(f"devices is {devices}, but this machine has only {torch.cuda.device_count()} GPUs")
    accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    checkpoint = run.directory / "last.ckpt"
    trainer = lightning.Trainer(
        accelerator=accelerator,
        devices=devices,
        strategy=LocalDdpStrategy(run.directory) if devices > 1 else "auto",
        use_distributed_sampler=False,
        precision="bf16-mixed" if supports_bf16(accelerator) else "32-true",
        max_steps=module.hyperparameters.steps,
        val_check_interval=interval,
        check_val_every_n_epoch=None,
        limit_val_batches=None if datamodule.validation_set else 0,
        num_sanity_val_steps=0,
        logger=run.logger,
        log_every_n_steps=interval,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=[
            # DDP pickles callbacks into its processes, and Dagster's logger cannot be pickled.
            ProgressLogger(run.log_message if devices == 1 else partial(print, flush=True)),
            LearningRateMonitor("step"),
            *callbacks,
            ModelCheckpoint(run.directory, checkpoint.stem, every_n_train_steps=interval, enable_version_counter=False),
        ],
    )
    with warnings.catch_warnings():
        # Both are intended: no loader workers on a CPU, and a directory that already holds the run's ID.
        warnings.filterwarnings("ignore", r".*(does not have many workers|exists and is not empty)")
        warnings.filterwarnings("ignore", r".*LeafSpec")  # Lightning 2.6 calls a deprecated torch function.
        try:
            trainer.fit(module, datamodule=datamodule, ckpt_path=checkpoint if checkpoint.exists() else None)
        except SystemExit as error:
            # Lightning turns KeyboardInterrupt into exit status 1, which callers would report as a failure.
            raise error.__context__ if isinstance(error.__context__, KeyboardInterrupt) else error from None
