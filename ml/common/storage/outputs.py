"""The check that runs before any command's work, so that no output replaces a user's file."""

import csv
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import escape_path, read_file
from quaysight.ml.common.io.paths import PathLike
from quaysight.ml.common.storage.home import Home

TABLE_SUFFIXES = (".parquet", ".csv")
VIDEO_COMMENT = "Quaysight tracks"
"""The `comment` tag of the videos that Quaysight writes."""

_URL = re.compile(r"[a-z][a-z0-9+.-]+:[/\\]", re.IGNORECASE)  # Path() reduces s3://bucket to s3:/bucket
_STORED_DIRECTORIES = ("inbox", "tables", "models", "reviews", "labels", "state")
_HEADER_BYTES = 4096


@dataclass(frozen=True)
class Output:
    """A path that a command will write, or None if the user did not ask for it."""

    option: str
    """The option's name, for messages."""
    path: PathLike | None
    suffixes: tuple[str, ...] = TABLE_SUFFIXES
    """Empty for a directory."""
    columns: Collection[str] = ()
    """Of a table. An existing table with only these columns is the same command's earlier output."""


def check_outputs(
    outputs: Iterable[Output], inputs: Iterable[PathLike | None] = (), home: PathLike | None = None
) -> list[Path]:
    """Return the paths of `outputs`, or raise QuaysightError if one is unusable or would replace a user's file.

    No output may replace one of `inputs`, or a file that a home stores. Any other table, video or camera file may
    be replaced only if it is an earlier output of the same kind.
    """
    input_paths, home_root = [Path(path) for path in inputs if path is not None], Home.from_path(home).root
    resolved = {path.resolve() for path in input_paths}
    options_by_path: dict[Path, str] = {}
    paths = []
    for output in outputs:
        if output.path is None:
            continue
        paths.append(path := Path(output.path))
        error = _find_path_error(output, path)
        if not error and (other := options_by_path.setdefault(path.resolve(), output.option)) != output.option:
            error = f"--{other} names it too"
        if not error and path.is_file():
            locations = {path.resolve(), path.parent.resolve() / path.name, Path(os.path.abspath(path))}  # noqa: PTH100
            if any(other.is_file() and path.samefile(other) for other in input_paths):
                error = "it is both an input and the output"
            elif any(_is_stored(location, home_root) for location in locations):
                error = "it would replace a file that a home stores, such as one in the inbox"
            elif _is_user_file(output, path, any(not resolved.isdisjoint(other.parents) for other in locations)):
                error = "it holds data that this command did not write; choose another name, or delete it first"
        if error:
            raise QuaysightError(f"cannot write --{output.option} to {escape_path(os.fspath(output.path))}: {error}")
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    return paths


def _find_path_error(output: Output, path: Path) -> str | None:
    if _URL.match(str(path)):
        return "the output must be a local path; write it locally, and upload it afterwards"
    if blocker := next((parent for parent in path.parents if parent.is_file()), None):
        return f"{escape_path(blocker)} is a file, not a directory"
    if not output.suffixes:
        return "it is a file; name a directory" if path.is_file() else None
    if path.suffix.lower() not in output.suffixes or path.is_dir():
        return f"name a file that ends in {' or '.join(output.suffixes)}"
    return None


def _is_stored(path: Path, home_root: Path) -> bool:
    """Return True if `path` lies in the inbox of any home, or in what the home at `home_root` stores."""
    return any(parent == "inbox" and task in ("draft", "ships") for parent, task in pairwise(path.parts)) or any(
        path.is_relative_to((home_root / name).resolve()) for name in _STORED_DIRECTORIES
    )


def _is_user_file(output: Output, path: Path, is_among_inputs: bool) -> bool:
    """Return True if the existing file at `path` holds data that the same command did not write."""
    header = read_file(path, _HEADER_BYTES).decode(errors="replace").replace("\0", "")
    match path.suffix.lower():
        case _ if not header:
            return False
        case ".csv":
            names = set(next(csv.reader(lines := header.splitlines()), []))
            is_earlier_output = header.startswith('"') and len(names) > 3 and names <= set(output.columns)
            return not is_earlier_output and (is_among_inputs or len(lines) > 1)
        case ".parquet":
            import pyarrow as pa
            import pyarrow.parquet as pq

            from quaysight.ml.common.storage.tables import get_format_version

            with suppress(pa.ArrowException, OSError):
                schema = pq.read_schema(path)
                return not (get_format_version(schema) and set(schema.names) <= set(output.columns))
        case ".geojson":
            with path.open("rb") as file:
                return not any(b'"no_ais"' in line or b'"features": []' in line for line in file)
        case ".mp4":
            import av

            with suppress(av.FFmpegError, UnicodeError), path.open("rb") as file, av.open(file, "r", "mp4") as video:
                return video.metadata.get("comment") != VIDEO_COMMENT
        case ".yaml" | ".yml":
            return not re.search(r"\bpan_deg\b", read_file(path).decode(errors="replace"))
        case _:  # a report or an image
            return False
    return is_among_inputs
