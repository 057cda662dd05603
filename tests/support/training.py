"""An in-memory Lightning logger for training tests."""

from lightning.pytorch.loggers import Logger

from quaysight.ml.common.training.lightning_module import TrainingRun


class MemoryLogger(Logger):
    """Records metrics by step. It raises InterruptedError when the losses of `interrupt_step` are logged."""

    name, version = "memory", "run"

    def __init__(self, interrupt_step=None):
        super().__init__()
        self.metrics, self.interrupt_step = {}, interrupt_step

    def log_hyperparams(self, params):
        pass

    def log_metrics(self, metrics, step=None):
        if any(name.startswith("lr-") for name in metrics):
            return
        if step == self.interrupt_step:
            raise InterruptedError
        self.metrics.setdefault(step, {}).update(metrics)


def create_run(directory, interrupt_step=None):
    return TrainingRun(MemoryLogger(interrupt_step), directory, print)
