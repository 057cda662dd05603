"""The inbox's partitions: each directory in a task's inbox is one ship visit or one recording."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import combine_hashes, escape_path
from quaysight.ml.common.io.paths import is_system_file, walk_files
from quaysight.ml.common.storage.home import Home

LOOSE_FILES = "(loose files)"
"""The partition of the files that lie directly in a task's inbox."""

_LOOSE_SUBDIRECTORIES = {"ships": ("ais", "corrections")}
"""By task, the parts of a recording that belong to the loose files beside them and are no partitions."""

_MAX_NAME_BYTES = 255


@dataclass(frozen=True)
class InboxPartition:
    """One visit or recording in the inbox."""

    home: Home
    task: str
    name: str

    @cached_property
    def files(self) -> dict[str, Path]:
        """Every file at any depth, by its `source` in tables."""
        files = [file for entry in self._entries for file in (walk_files(entry) if entry.is_dir() else [entry])]
        return {self.get_source(file): file for file in files}

    def get_source(self, file: Path) -> str:
        """Return `file`'s path relative to the home, as tables store it."""
        return escape_path(file.relative_to(self.home.root).as_posix())

    def get_file(self, source: str) -> Path:
        """Return the path that a table's `source` refers to."""
        return self.files.get(source, self.home.root / source)

    @property
    def directory(self) -> Path:
        inbox = self.home.get_inbox(self.task)
        return inbox if self.name == LOOSE_FILES else next(iter(self._entries), inbox / self.name)

    @property
    def exists(self) -> bool:
        return bool(self._entries)

    def require_existing(self) -> None:
        """Raise QuaysightError if the partition is not in the inbox."""
        if not self.exists:
            raise QuaysightError(
                f"there is no directory {self.name!r} in {self.home.get_inbox(self.task)}; restore it or choose another"
            )

    def get_output_path(self, directory: Path, suffix: str = "") -> Path:
        """Return `directory`/<name><suffix>. A name too long for the file system is truncated and given a hash."""
        if len((self.name + suffix).encode()) <= _MAX_NAME_BYTES:
            return directory / (self.name + suffix)
        ending = f"-{combine_hashes([self.name])[:10]}{suffix}"
        return directory / (self.name.encode()[: _MAX_NAME_BYTES - len(ending)].decode(errors="ignore") + ending)

    @property
    def _entries(self) -> list[Path]:
        path = self.home.get_inbox(self.task) / self.name
        is_plain_name = path.name == self.name and self.name not in ("..", LOOSE_FILES)
        # This saves listing an inbox of thousands.
        if is_plain_name and not _is_loose_subdirectory(self.task, path) and path.is_dir():
            return [path]
        return list_partitions(self.home, self.task).get(self.name, [])


def list_partitions(home: Home, task: str) -> dict[str, list[Path]]:
    """Return each partition's top-level paths by its name: its directory, or the loose files."""
    entries = sorted(home.get_inbox(task).iterdir()) if home.get_inbox(task).is_dir() else []
    loose_entries = {entry for entry in entries if not entry.is_dir()}
    if not all(map(is_system_file, loose_entries)):
        loose_entries |= {entry for entry in entries if _is_loose_subdirectory(task, entry)}
    partitions: dict[str, list[Path]] = {}
    for entry in entries:
        partitions.setdefault(LOOSE_FILES if entry in loose_entries else escape_path(entry.name), []).append(entry)
    return partitions


def _is_loose_subdirectory(task: str, path: Path) -> bool:
    return path.name.casefold() in _LOOSE_SUBDIRECTORIES.get(task, ())
