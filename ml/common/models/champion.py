"""The champion: the model that a home uses for a task, as recorded in champion.json."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from pathlib import Path

from quaysight import ml
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import write_atomically, write_bytes
from quaysight.ml.common.models.model_card import DAMAGED_RECORD_ERRORS, ModelCard, read_record, validate_version
from quaysight.ml.common.storage.home import Home

SHIPPED_MODELS = {"draft": Path(ml.__path__[0], "draft", "weights"), "ships": Path(ml.__path__[0], "ship3d", "weights")}
"""The directory of each task's bundled model."""
_RECORD_FILE = "champion.json"


@dataclass(frozen=True)
class ChampionRecord:
    """The content of champion.json."""

    model_version: str
    earlier: list[str] = field(default_factory=list)
    """The previous champions, oldest first."""
    rolled_back: list[str] = field(default_factory=list)
    format_version: int = 1

    def __post_init__(self) -> None:
        for version in [self.model_version] + self.earlier + self.rolled_back:  # noqa: RUF005 (+ accepts only lists)
            validate_version(version)


def get_champion_directory(home: Home, task: str) -> Path:
    """Return the champion's directory, which is the shipped model's until the home promotes a model."""
    if (record := read_champion_record(home, task)) is None:
        return SHIPPED_MODELS[task]
    if not (directory := home.get_model_directory(task) / record.model_version).is_dir():
        raise QuaysightError(
            f"{home.get_model_directory(task) / _RECORD_FILE} names {record.model_version}, which is missing; "
            f"restore that directory, or run `quaysight rollback {task}`"
        )
    return directory


def ensure_local_champion(home: Home, task: str) -> Path:
    """Return the champion's directory in the home. The shipped model is copied there, so lineage survives upgrades."""
    return _copy_into_home(home, task, get_champion_directory(home, task))


def get_champion_version(home: Home, task: str) -> str:
    """Return the champion's version. It works even if that model is damaged, so that a rollback remains possible."""
    record = read_champion_record(home, task)
    return record.model_version if record else ensure_local_champion(home, task).name


def read_champion_record(home: Home, task: str) -> ChampionRecord | None:
    """Return the content of champion.json, or None if the home has never promoted a model."""
    path = home.get_model_directory(task) / _RECORD_FILE
    if not path.exists(follow_symlinks=False):
        return None
    try:
        return ChampionRecord(**read_record(path, ChampionRecord.format_version))
    except DAMAGED_RECORD_ERRORS as error:
        raise QuaysightError(f"{path} is damaged; delete it to go back to the shipped model") from error


def promote_version(home: Home, task: str, version: str) -> None:
    """Make `version` the champion."""
    record = read_champion_record(home, task) or ChampionRecord(get_champion_version(home, task))
    if version != record.model_version:
        _write_record(home, task, ChampionRecord(version, [*record.earlier, record.model_version], record.rolled_back))


def roll_back_champion(home: Home, task: str, version: str | None = None) -> str:
    """Make `version` (by default the previous champion) the champion, and return its version."""
    shipped_version = ModelCard.read(SHIPPED_MODELS[task]).version
    record = read_champion_record(home, task) or ChampionRecord(shipped_version)
    version = shipped_version if version == "shipped" else version or [shipped_version, *record.earlier][-1]
    if version == record.model_version:
        raise QuaysightError(f"{version} is the champion already; `quaysight models` lists the others")
    if version == shipped_version:
        _copy_into_home(home, task, SHIPPED_MODELS[task])
    elif version not in {directory.name for directory in home.get_model_directory(task).glob("*")}:
        raise QuaysightError(f"there is no {task} model {version!r} in this home; `quaysight models` lists them")
    ModelCard.read(home.get_model_directory(task) / version, task)
    earlier = list(takewhile(version.__ne__, [*record.earlier, record.model_version]))
    rolled_back = [name for name in (*record.rolled_back, record.model_version) if name != version]
    _write_record(home, task, ChampionRecord(version, earlier, rolled_back))
    return version


def _copy_into_home(home: Home, task: str, source: Path) -> Path:
    destination = home.get_model_directory(task) / ModelCard.read(source, task).version
    with home.get_lock(f"shipped-{task}"):
        if not destination.exists():
            with write_atomically(destination) as staged:
                shutil.copytree(source, staged, copy_function=shutil.copyfile)
    return destination


def _write_record(home: Home, task: str, record: ChampionRecord) -> None:
    write_bytes(home.get_model_directory(task) / _RECORD_FILE, json.dumps(asdict(record)).encode())
