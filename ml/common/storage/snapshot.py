"""Detects whether an inbox partition has changed, and whether it is still being copied."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import combine_hashes, hash_file
from quaysight.ml.common.io.paths import SYSTEM_FILE_NAME, walk_file_names

UNFINISHED_NAME = re.compile(r".*\.(part|partial|filepart|crdownload|download|tmp)|\..+\.\w+\.\w{6}", re.IGNORECASE)
"""What browsers, WinSCP and rsync name a file or a directory until it is complete."""

_EDITABLE_SUFFIXES = (".csv", ".json", ".tsv", ".txt", ".xml", ".yaml", ".yml")
_MAX_HASHED_BYTES = 100_000
"""An edit to a small text file often keeps its size, and a copy may keep its modification time."""


@dataclass(frozen=True)
class Snapshot:
    stats: dict[str, os.stat_result]
    """By absolute path, without system files."""
    fingerprint: str
    """Changes with any write, move or chmod. Empty if there is no file."""

    @property
    def changed_at(self) -> float:
        return max((stat.st_ctime for stat in self.stats.values()), default=0.0)

    @property
    def has_unfinished(self) -> bool:
        return any(UNFINISHED_NAME.fullmatch(file.rpartition(os.sep)[2]) for file in self.stats)

    def hash_contents(self, root: Path) -> str:
        """Return a hash that ignores owners, the location of `root`, and permissions that do not affect reading."""
        parts = []
        for file, stat in self.stats.items():
            parts.append(f"{file.removeprefix(str(root))} {stat.st_size} {stat.st_mtime_ns} {os.access(file, os.R_OK)}")
            if 0 < stat.st_size <= _MAX_HASHED_BYTES and file.lower().endswith(_EDITABLE_SUFFIXES):
                with suppress(OSError):
                    parts.append(hash_file(Path(file)))
        return combine_hashes(parts or [self.fingerprint])[:16]


def take_snapshot(entries: list[Path]) -> Snapshot:
    """Return the state of the files in and under `entries`, without reading any."""
    try:
        files = [file for entry in entries for file in (walk_file_names(entry) if entry.is_dir() else [str(entry)])]
    except (QuaysightError, OSError) as error:  # the partition's run reports it
        return Snapshot({}, combine_hashes([str(error)]))
    stats = {}
    for file in files:
        if not SYSTEM_FILE_NAME.fullmatch(file.rpartition(os.sep)[2]):
            with suppress(OSError):
                stats[file] = os.stat(file)  # noqa: PTH116 - making a Path of each would double the time
    parts = [f"{file} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}" for file, stat in stats.items()]
    return Snapshot(stats, combine_hashes(parts)[:16] if parts else "")
