"""The Python calls behind `quaysight models` and `rollback`."""

from quaysight.assets.resources.registry import Registry, Version
from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.paths import PathLike
from quaysight.ml.common.models import champion
from quaysight.ml.common.storage.home import Home

__all__ = ["Version", "models", "rollback"]


def models(line: str | None = None, *, home: PathLike | None = None) -> list[Version]:
    """Return the home's models, oldest first. `line` is draft or ships; the default is both."""
    versions = []
    for name in [line] if line else champion.SHIPPED_MODELS:
        with _open_registry(home, name).lock_and_sync() as registry:
            versions += registry.list_versions()
    return versions


def rollback(line: str, version: str | None = None, *, home: PathLike | None = None) -> str:
    """Make `version` the champion of `line`, and return the new champion's version.

    `version` is a name, a number in the registry, or `shipped`. The default is the previous champion.
    """
    with _open_registry(home, line).lock_and_sync() as registry:
        versions_by_number = {str(entry.number): entry.model_version for entry in registry.list_versions()}
        old_version = champion.get_champion_version(registry.home, line)
        new_version = champion.roll_back_champion(registry.home, line, versions_by_number.get(str(version), version))
        registry.set_verdict(old_version, f"rolled back, to {new_version}")
    return new_version


def _open_registry(home: PathLike | None, line: str) -> Registry:
    if line not in champion.SHIPPED_MODELS:
        raise QuaysightError(f"line must be one of {', '.join(champion.SHIPPED_MODELS)}, got {line!r}")
    return Registry(MlflowExperiment(Home.from_path(home).require_existing(), line))
