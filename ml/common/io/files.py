"""Bounded reads, content hashes and atomic writes."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from quaysight.ml.common.errors import BadInputError

MAX_BYTES = 260_000_000
"""The size limit of a file that is read whole, and of a decoded image."""


def read_file(path: Path, max_bytes: int | None = None) -> bytes:
    """Return the file's bytes, or only its leading bytes. Raise BadInputError if it cannot be read."""
    try:
        if path.is_dir():
            raise BadInputError("it is a directory that cannot be listed; check its permissions")
        if not path.is_file():
            raise BadInputError("it is not a regular file; if it is a link, check what it points to")
        if max_bytes is None and path.stat().st_size > MAX_BYTES:
            raise BadInputError(f"the file is over the limit of {MAX_BYTES // 10**6} MB; save it smaller")
        with path.open("rb") as file:
            return file.read(max_bytes)
    except OSError as error:
        raise BadInputError(f"the file cannot be read: {error.strerror}") from error


def hash_bytes(data: bytes) -> str:
    """Return the SHA-256 of `data` in hexadecimal."""
    return hashlib.sha256(data).hexdigest()


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the file in hexadecimal, without holding the file in memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def combine_hashes(parts: Iterable[str]) -> str:
    """Return one SHA-256 of the ordered `parts`."""
    return hash_bytes("\0".join(parts).encode(errors="surrogateescape"))


def escape_path(path: Path | str) -> str:
    """Return `path` as text that any table can store, with bytes that are not UTF-8 escaped."""
    return os.fsencode(path).decode(errors="backslashreplace")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path for a file or a new directory, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary_path
        if temporary_path.is_file():
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path)
        temporary_path.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    """Write `data` to `path` atomically, creating its directory."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)
