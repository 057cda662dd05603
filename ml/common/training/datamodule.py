"""A LightningDataModule whose batches depend only on the seed, the rank and the step."""

from collections.abc import Iterator, Sequence
from typing import Any

from lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader, Dataset, Sampler

from quaysight.ml.common.training.hyperparameters import Hyperparameters

_GPU_WORKER_COUNT = 6
"""Each receives a pickled copy of the examples. On a CPU, workers would only take cores from the network."""
_RANK_SEED_STRIDE = 1_000_003


class StepSampler(Sampler[int]):
    """Yields step numbers from `trainer.global_step` on. Its length is the whole run, as Lightning expects."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def __len__(self) -> int:
        return self.trainer.max_steps

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.trainer.global_step, len(self)))


class StepDataLoader(DataLoader[Any]):
    """Declares itself resumable to Lightning. Its only state is `global_step`, which every checkpoint holds."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        pass


class TaskDataModule[Example, Preset](LightningDataModule):
    """Serves the batches that a subclass creates. A resumed run gets the same batches as an uninterrupted one."""

    def __init__(
        self,
        training_set: Sequence[Example],
        validation_set: Sequence[Example],
        preset: Preset,
        hyperparameters: Hyperparameters,
    ) -> None:
        super().__init__()
        self.training_set, self.validation_set = training_set, validation_set
        self.preset, self.hyperparameters = preset, hyperparameters

    def create_training_batches(self, steps: range, seed: int) -> Dataset[Any]:
        """Return a picklable dataset with one whole batch for each of `steps`."""
        raise NotImplementedError

    def create_validation_batches(self) -> Dataset[Any]:
        """Return a dataset of whole batches that is the same at every validation."""
        raise NotImplementedError

    def train_dataloader(self) -> DataLoader[Any]:
        assert self.trainer is not None
        seed = self.hyperparameters.seed + _RANK_SEED_STRIDE * self.trainer.global_rank
        return StepDataLoader(
            self.create_training_batches(range(self.hyperparameters.steps), seed),
            batch_size=None,
            sampler=StepSampler(self.trainer),
            num_workers=_GPU_WORKER_COUNT if self.trainer.strategy.root_device.type == "cuda" else 0,
        )

    def val_dataloader(self) -> DataLoader[Any]:
        return DataLoader(self.create_validation_batches(), batch_size=None)
