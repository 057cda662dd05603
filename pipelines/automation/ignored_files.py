"""Reject rows for the files in the inbox that belong to no partition."""

from itertools import islice
from pathlib import Path

from quaysight.assets.partitions import RECORDINGS, VISITS, InboxPartitions
from quaysight.assets.version import get_code_version
from quaysight.ml.common.io.files import escape_path
from quaysight.ml.common.io.paths import is_system_file, walk_files
from quaysight.ml.common.storage.history import Provenance, store_rows
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.snapshot import UNFINISHED_NAME

_PARTITION_KEY = "/"
"""No directory can have this name."""

_MAX_FILES = 1000
"""A directory with more gets one row, because the sensor lists it on every tick."""


def is_ignored_name(name: str) -> bool:
    """Return True if a directory called `name` is hidden, or is still being copied."""
    return name.startswith(".") or bool(UNFINISHED_NAME.fullmatch(name))


def store_ignored_files(home: Home, partitions: InboxPartitions, ignored_directories: list[Path]) -> None:
    """Store a reject row for each file in `ignored_directories`, and for each outside both tasks' inboxes."""
    reasons = dict.fromkeys(ignored_directories, "its directory's name marks it as hidden or unfinished; rename that")
    inboxes = [inbox for task in (VISITS.task, RECORDINGS.task) if (inbox := home.get_inbox(task)).exists()]
    for path in sorted(home.root.glob("inbox/*")):
        if path.exists() and not any(map(path.samefile, inboxes)):
            reasons[path] = "it is in neither inbox/draft/ nor inbox/ships/; move it into one of them"
    rows = [
        {"source": escape_path(file.relative_to(home.root).as_posix()), "reason": reason}
        for path, reason in reasons.items()
        for file in _list_files(path)
        if not is_system_file(file)
    ]
    name, table = partitions.rejects_table, partitions.tables[partitions.rejects_table]
    if rows or home.get_table_file(name, _PARTITION_KEY).exists():
        rejects = table.from_rows(dict.fromkeys(table.schema.names) | row for row in rows)
        store_rows(home, name, table, _PARTITION_KEY, rejects, Provenance(None, get_code_version()))


def _list_files(path: Path) -> list[Path]:
    files = list(islice(walk_files(path), _MAX_FILES + 1)) if path.is_dir() else [path]
    return files if len(files) <= _MAX_FILES else [path]
