"""A model directory: an exported graph, its weights, and a card that records its lineage."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, cast

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.models.device import Device, get_device

FORMAT_VERSION = 3
"""Draft models of format 1 have only the first 11 classes, and those of formats 1 and 2 no region head."""

GRAPH_FILE, WEIGHTS_FILE, CARD_FILE = "graph.onnx", "weights.safetensors", "model.json"
DAMAGED_RECORD_ERRORS = (OSError, ValueError, TypeError, RecursionError)


def read_record(path: Path, max_format_version: int) -> dict[str, Any]:
    """Return the JSON object in `path`. Damage raises one of DAMAGED_RECORD_ERRORS."""
    if not isinstance(record := json.loads(path.read_bytes()), dict):
        raise TypeError("it is not a JSON object")
    if record.get("format_version", 1) > max_format_version:
        raise QuaysightError(f"{path} was written by a newer Quaysight; upgrade to use it")
    return record


def validate_version(version: object) -> None:
    """Raise ValueError unless `version` can name a directory inside the home's models directory."""
    if not (isinstance(version, str) and re.fullmatch(r"\w[^/\\\x00]{0,200}", version) and version.isprintable()):
        raise ValueError(f"{version!r:.80} is not a model version")


@dataclass(frozen=True)
class ModelCard:
    """The content of model.json."""

    version: str
    """<task>-<preset>-<hash of the weights>."""
    preset: str
    dataset_version: str
    mlflow_run_id: str | None
    started_from: str | None
    """The version of the model that was fine-tuned."""
    steps: int
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        validate_version(self.version)
        for field in fields(self):
            if not isinstance(value := getattr(self, field.name), cast(type, field.type)):
                raise TypeError(f"{field.name} is {value!r:.80}")

    @classmethod
    def read(cls, directory: Path, task: str = "") -> Self:
        """Return the card of the model in `directory`. With `task`, another task's model is an error."""
        path = directory / CARD_FILE
        try:
            card = cls(**read_record(path, FORMAT_VERSION))
        except DAMAGED_RECORD_ERRORS as error:
            raise QuaysightError(f"{path} is missing or damaged; restore it, or use another model") from error
        if not card.version.startswith(task):
            raise QuaysightError(f"{directory} holds {card.version}, which is no model for {task}; name one that is")
        return card

    def write(self, directory: Path) -> None:
        """Write the card to model.json in `directory`."""
        (directory / CARD_FILE).write_text(json.dumps(asdict(self), indent=2) + "\n")


def load_cached_model[Model](load: Callable[[Path], Model], directory: Path) -> Model:
    """Return `load(directory)`, cached by model version and device, so that per-image calls compile only once."""
    return cast(Model, _load_cached(load, directory.absolute(), ModelCard.read(directory).version, get_device()))


@lru_cache(maxsize=3)
def _load_cached(load: Callable[[Path], object], directory: Path, version: str, device: Device) -> object:
    return load(directory)
