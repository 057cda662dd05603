"""Trains on rendered scenes only, which is how the shipped weights are made."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.models.model_card import ModelCard
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.training.hyperparameters import Hyperparameters
from quaysight.ml.common.training.task import TrainingSpec, TrainingTask
from quaysight.ml.draft.training.rendered_tiles import render_tiles
from quaysight.ml.draft.training.task import DRAFT_TASK
from quaysight.ml.ship3d.training.task import SHIP_TASK

_SHIPPED_SPECS: dict[str, tuple[TrainingTask[Any, Any], TrainingSpec]] = {
    "draft": (DRAFT_TASK, TrainingSpec("compact", Hyperparameters(21_000), 64_000)),
    "ships": (SHIP_TASK, TrainingSpec("compact", Hyperparameters(28_000, 40, 2e-3), 20_000)),
}


def run_pretraining(
    home: Home,
    task_name: str,
    steps: int | None,
    rendered_count: int | None,
    seed: int | None,
    initial_model: Path | None,
    log_message: Callable[[str], None],
    texture_directory: Path | None = None,
) -> Path:
    """Train a model and return its directory. An `initial_model` is refined on new scenes at a lower learning rate."""
    task, spec = _SHIPPED_SPECS[task_name]
    if texture_directory:
        if task_name != "draft":
            raise QuaysightError(f"--textures applies to the draft model only, not to {task_name}; leave it out")
        task = replace(task, render_examples=partial(render_tiles, texture_directory=texture_directory))
    defaults = spec.hyperparameters
    if initial_model:
        defaults = replace(defaults, steps=15_000, learning_rate=2e-3, seed=1)
        spec = replace(spec, preset=ModelCard.read(initial_model, task_name).preset, initial_model=initial_model)
    hyperparameters = replace(defaults, steps=steps or defaults.steps, seed=defaults.seed if seed is None else seed)
    spec = replace(spec, hyperparameters=hyperparameters, rendered_count=rendered_count or spec.rendered_count)
    with MlflowExperiment(home, task_name).start_run(spec.parameters, log_message) as run:
        return task.train_model(spec, [], [], run, home.get_model_directory(task_name))
