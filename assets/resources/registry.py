"""MLflow's model registry, synchronized with the home's models and its champion."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.models.champion import SHIPPED_MODELS, get_champion_version
from quaysight.ml.common.models.model_card import CARD_FILE, ModelCard

CHAMPION_ALIAS = "champion"


@dataclass(frozen=True)
class Version:
    """One registered model, as `quaysight models` lists it."""

    line: str
    number: int
    """The version number in the registry."""
    model_version: str
    is_champion: bool
    registered_at: datetime
    dataset_version: str
    verdict: str


class Registry:
    """One task's registered models. champion.json is authoritative, since reading does not import MLflow."""

    def __init__(self, tracking: MlflowExperiment) -> None:
        self.home, self.task, self.client = tracking.home, tracking.task, tracking.client

    @contextmanager
    def lock_and_sync(self) -> Iterator[Self]:
        """Serialize changes, and sync before and after. The first sync repairs what a killed process left."""
        with self.home.get_lock(f"champion-{self.task}"):
            self._sync_versions()
            yield self
            self._sync_versions()

    def list_versions(self) -> list[Version]:
        """Return the registered models, oldest first."""
        champion = get_champion_version(self.home, self.task)
        return [
            Version(
                self.task,
                int(entry.version),
                entry.tags["model_version"],
                entry.tags["model_version"] == champion,
                datetime.fromtimestamp(entry.creation_timestamp / 1000, UTC),
                entry.tags.get("dataset_version", ""),
                entry.description or "",
            )
            for entry in self.client.search_model_versions(f"name = '{self.task}'", order_by=["version_number ASC"])
            if "model_version" in entry.tags
        ]

    def set_verdict(self, model_version: str, verdict: str) -> None:
        """Store the reason for a promotion, rejection or rollback as the version's description."""
        for version in self.list_versions():
            if version.model_version == model_version:
                self.client.update_model_version(self.task, str(version.number), verdict)

    def _sync_versions(self) -> None:
        """Register the home's new model directories, and point the alias at the champion."""
        if not self.client.search_registered_models(f"name = '{self.task}'"):
            self.client.create_registered_model(self.task)
        registered = {version.model_version for version in self.list_versions()}
        shipped = ModelCard.read(SHIPPED_MODELS[self.task]).version
        card_paths = self.home.get_model_directory(self.task).glob(f"{self.task}-*/{CARD_FILE}")
        for path in sorted(card_paths, key=lambda path: (path.parent.name != shipped, path.stat().st_mtime)):
            if path.parent.name not in registered:
                try:
                    card, is_shipped = ModelCard.read(path.parent), path.parent.name == shipped
                except QuaysightError as error:  # One damaged model must not block promotion or rollback.
                    logging.getLogger(__name__).warning("%s", error)
                    continue
                self.client.create_model_version(
                    self.task,
                    path.parent.as_uri(),
                    None if is_shipped else card.mlflow_run_id,
                    {"model_version": card.version, "dataset_version": card.dataset_version},
                    description="shipped" if is_shipped else "not judged",
                    await_creation_for=0,
                )
        for version in self.list_versions():
            if version.is_champion:
                self.client.set_registered_model_alias(self.task, CHAMPION_ALIAS, str(version.number))
