"""Reports losses and throughput during training."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer


def is_report_step(trainer: Trainer) -> bool:
    """Return True if the step that has just ended completes a report interval or the run."""
    interval = int(trainer.val_check_interval or 1)
    return trainer.global_step % interval == 0 or trainer.global_step == trainer.max_steps


def log_step_metrics(trainer: Trainer, metrics: dict[str, float]) -> None:
    """Log `metrics` at the number of completed steps. `LightningModule.log` would use that number minus one."""
    for logger in trainer.loggers:
        logger.log_metrics(metrics, trainer.global_step)


class ProgressLogger(Callback):
    """Logs the mean losses of each report interval, the throughput, and a progress message."""

    def __init__(self, log_message: Callable[[str], None]) -> None:
        self.log_message = log_message
        self.step_losses: list[dict[str, torch.Tensor]] = []
        self.data_wait_s = self.compute_s = 0.0
        self.remaining_time = timedelta()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.first_step = trainer.global_step
        self.start_time = self.last_event_time = time.monotonic()

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        self.data_wait_s += self._restart_timer()

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        self.compute_s += self._restart_timer()
        self.step_losses.append(outputs["metrics"])
        if not is_report_step(trainer):
            return
        # should_stop makes Lightning validate after the last step, even if that is not a multiple of the interval.
        trainer.should_stop |= trainer.global_step == trainer.max_steps
        means = {name: float(torch.stack([x[name] for x in self.step_losses]).mean()) for name in outputs["metrics"]}
        steps_per_second = (trainer.global_step - self.first_step) / (time.monotonic() - self.start_time)
        self.remaining_time = timedelta(seconds=round((trainer.max_steps - trainer.global_step) / steps_per_second))
        metrics = means | {
            "data_wait_share": self.data_wait_s / max(self.data_wait_s + self.compute_s, 1e-9),
            "steps_per_second": steps_per_second,
            "learning_rate": trainer.optimizers[0].param_groups[0]["lr"],
        }
        self._report_metrics(trainer, metrics, "train_total_loss")
        self.step_losses, self.data_wait_s, self.compute_s = [], 0.0, 0.0

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        losses = {name: float(value) for name, value in trainer.callback_metrics.items() if name.startswith("val_")}
        if trainer.global_step > self.first_step:  # Lightning may validate again on resuming.
            self._report_metrics(trainer, losses, "val_total_loss")
        self._restart_timer()

    def _report_metrics(self, trainer: Trainer, metrics: dict[str, float], loss_name: str) -> None:
        if trainer.is_global_zero:
            log_step_metrics(trainer, metrics)
            progress = f"step {trainer.global_step} of {trainer.max_steps}, {self.remaining_time} left"
            self.log_message(f"{progress}: {loss_name} {metrics[loss_name]:.3f}")

    def _restart_timer(self) -> float:
        """Return the seconds since the previous call."""
        previous, self.last_event_time = self.last_event_time, time.monotonic()
        return self.last_event_time - previous
