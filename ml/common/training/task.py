"""Builds, trains and saves a model, in the same way for both tasks."""

import math
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
from lightning import Callback
from torch import nn

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import hash_bytes, write_atomically
from quaysight.ml.common.models.model_card import ModelCard
from quaysight.ml.common.training.datamodule import TaskDataModule
from quaysight.ml.common.training.export import export_network, load_weights, serialize_weights
from quaysight.ml.common.training.hyperparameters import Hyperparameters
from quaysight.ml.common.training.lightning_module import TaskLightningModule, TrainingRun, fit_module

_RENDER_SEEDS_PER_RUN = 10_000_000
"""Keeps the scenes of runs with different seeds disjoint."""
_MAX_RENDERED_VALIDATION_COUNT = 480
_COMPACT_FINE_TUNING = Hyperparameters(steps=1000, batch_size=28, learning_rate=3e-4)


@dataclass(frozen=True)
class TrainingSpec:
    """Everything that determines a trained model."""

    preset: str
    hyperparameters: Hyperparameters
    rendered_count: int
    """Tiles or frames to render."""
    initial_model: Path | None = None
    """The model directory to fine-tune. None trains from scratch."""
    dataset_version: str = "rendered"

    @property
    def initial_version(self) -> str | None:
        return ModelCard.read(self.initial_model).version if self.initial_model else None

    @property
    def parameters(self) -> dict[str, object]:
        """The spec under its stored MLflow parameter names."""
        data = {"rendered": self.rendered_count, "dataset_version": self.dataset_version}
        return {"preset": self.preset, "started_from": self.initial_version} | asdict(self.hyperparameters) | data


@dataclass(frozen=True)
class PaperSettings:
    """The training settings that a paper states."""

    epochs: int
    batch_size: int
    learning_rate: float


@dataclass(frozen=True)
class TrainingTask[Network: nn.Module, Example]:
    """The parts of training that differ between drafts and ships, and the procedure that uses them."""

    name: str
    presets: Mapping[str, Any]
    preset_help: str
    network_class: Callable[[Any, bool], Network]
    """Takes a preset, and whether to load its ImageNet weights."""
    module_class: type[TaskLightningModule]
    datamodule_class: type[TaskDataModule[Example, Any]]
    paper_settings: PaperSettings
    input_channels: int
    output_names: Sequence[str]
    render_examples: Callable[[range], Iterator[Example]]
    save_examples: Callable[[Sequence[Example], Path], None]
    load_examples: Callable[[Path], list[Example]]

    def build_network(self, preset: str, pretrained: bool = False) -> Network:
        """Return an untrained network. With `pretrained`, a preset that has ImageNet weights downloads them."""
        if preset not in self.presets:
            raise QuaysightError(f"there is no preset {preset!r}; choose {self.preset_help}")
        return self.network_class(self.presets[preset], pretrained)

    def get_default_hyperparameters(self, preset: str, example_count: int, batch_size: int | None) -> Hyperparameters:
        """Return a short fine-tuning for the compact preset, and the paper's settings for every other."""
        if preset == "compact":
            compact = _COMPACT_FINE_TUNING
            return Hyperparameters(compact.steps, batch_size or compact.batch_size, compact.learning_rate)
        paper = self.paper_settings
        batch_size = batch_size or paper.batch_size
        steps_per_epoch = max(math.ceil(example_count / batch_size), 1)
        return Hyperparameters(paper.epochs * steps_per_epoch, batch_size, paper.learning_rate)

    def load_network(self, model_directory: Path) -> Network:
        """Return the stored network in evaluation mode."""
        network = self.build_network(ModelCard.read(model_directory, self.name).preset)
        load_weights(network, model_directory)
        return network.eval()

    def compute_version(self, network: Network, preset: str) -> str:
        """Return <task>-<preset>-<hash of the weights>."""
        return f"{self.name}-{preset}-{hash_bytes(serialize_weights(network))[:12]}"

    def save_model(self, network: Network, card: ModelCard, model_directory: Path) -> None:
        """Atomically write the weights, the card and an ONNX graph that takes any multiple of 32 pixels a side."""
        axes = {axis: 32 * torch.export.Dim(name, min=1, max=256) for axis, name in ((1, "rows"), (2, "columns"))}
        example_input = torch.zeros(1, 256, 160, self.input_channels, dtype=torch.uint8)
        with write_atomically(model_directory) as staged:
            export_network(network, staged, example_input, axes, self.output_names)
            card.write(staged)

    def fit_network(
        self,
        network: Network,
        training_set: Sequence[Example],
        validation_set: Sequence[Example],
        hyperparameters: Hyperparameters,
        run: TrainingRun,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        """Train `network` in place."""
        datamodule = self.datamodule_class(training_set, validation_set, network.preset, hyperparameters)
        fit_module(self.module_class(network, hyperparameters), datamodule, run, callbacks)

    def train_model(
        self,
        spec: TrainingSpec,
        site_examples: list[Example],
        validation_set: list[Example],
        run: TrainingRun,
        models_directory: Path,
        rendered: list[Example] | None = None,
        callbacks: Sequence[Callback] = (),
    ) -> Path:
        """Train on site and rendered examples, and return the new model's directory in `models_directory`.

        An interrupted run resumes from `run.directory`, which is deleted on success. Pass `rendered` to reuse examples.
        """
        torch.manual_seed(spec.hyperparameters.seed)
        network = self.load_network(spec.initial_model) if spec.initial_model else self.build_network(spec.preset, True)
        if rendered is None:
            rendered = self.get_rendered_examples(spec, run)
        split_index = 0 if validation_set else min(len(rendered) // 10, _MAX_RENDERED_VALIDATION_COUNT)
        # Rendered examples keep the model general. Site examples are repeated to make up at least half of the set.
        site_count = max(len(site_examples), len(rendered))
        training_set = rendered[split_index:] + list(islice(cycle(site_examples), site_count))
        if not training_set:
            raise QuaysightError("there is nothing to train on; label some images, or render some")
        validation_set = validation_set or rendered[:split_index]
        self.fit_network(network, training_set, validation_set, spec.hyperparameters, run, callbacks)

        version, steps = self.compute_version(network, spec.preset), spec.hyperparameters.steps
        card = ModelCard(version, spec.preset, spec.dataset_version, run.run_id, spec.initial_version, steps)
        if not (models_directory / version).exists():
            self.save_model(network, card, models_directory / version)
        shutil.rmtree(run.directory)
        return models_directory / version

    def get_rendered_examples(
        self, spec: TrainingSpec, run: TrainingRun, cache_name: str = "rendered.parquet"
    ) -> list[Example]:
        """Return `spec.rendered_count` examples, rendering them unless they are cached in `run.directory`."""
        if (cache_path := run.directory / cache_name).exists():
            return self.load_examples(cache_path)
        examples, first_seed = [], spec.hyperparameters.seed * _RENDER_SEEDS_PER_RUN
        for example in self.render_examples(range(first_seed, first_seed + spec.rendered_count)):
            examples.append(example)
            if len(examples) % 1000 == 0:
                run.log_message(f"rendered {len(examples)} of {spec.rendered_count}")
        self.save_examples(examples, cache_path)
        return examples
