"""Finding input files."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import escape_path

PathLike = str | os.PathLike[str]

SYSTEM_FILE_NAME = re.compile(r"\.ds_store|thumbs\.db|desktop\.ini|\._.*", re.IGNORECASE | re.DOTALL)
"""Metadata files that file managers create."""


def walk_files(directory: Path) -> Iterator[Path]:
    """Yield the path of every file under `directory`, in the order of `walk_file_names`."""
    return map(Path, walk_file_names(directory))


def walk_file_names(directory: PathLike) -> Iterator[str]:
    """Yield the name of every file under `directory`, in a fixed order. Each linked directory is followed once.

    A directory that cannot be listed is yielded itself, so that it gets a refused row and the batch continues.
    """
    visited, errors = set(), list[OSError]()
    for root, subdirectories, names in os.walk(directory, onerror=errors.append, followlinks=True):
        status = os.stat(root)  # noqa: PTH116
        identity = status.st_dev, status.st_ino or root
        if identity in visited:
            subdirectories.clear()
            continue
        visited.add(identity)
        subdirectories.sort()
        yield from (f"{root}{os.sep}{name}" for name in sorted(names))
    yield from (os.fsdecode(error.filename) for error in errors)


def is_system_file(path: Path) -> bool:
    return bool(SYSTEM_FILE_NAME.fullmatch(path.name))


def to_path_list(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return one path, or several, as a list."""
    return [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def list_input_files(
    paths: Iterable[Path],
    excluded: Iterable[Path] = (),
    find_companions: Callable[[Path], Iterable[Path]] = lambda _: (),
) -> list[Path]:
    """Return the named files with their companion files, and the files under the named directories, once each.

    Within a directory, system files and the run's own outputs are left out.
    """
    excluded_paths = {path.absolute() for path in excluded}
    files: dict[Path, Path] = {}
    for path in paths:
        if path.is_dir():
            excluded_below = excluded_paths - {path.absolute(), *path.absolute().parents}
            candidates = [
                file
                for file in walk_files(path)
                if not is_system_file(file) and excluded_below.isdisjoint((file.absolute(), *file.absolute().parents))
            ]
        elif path.exists():
            candidates = [path, *find_companions(path)]
        else:
            raise QuaysightError(f"there is no file or directory {escape_path(path)}")
        for file in candidates:
            files.setdefault(file.absolute(), file)
    return list(files.values())
