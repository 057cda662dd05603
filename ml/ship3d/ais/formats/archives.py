"""Log files, plain, compressed or in a zip archive, as text in chunks of bounded size."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, cast

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.files import escape_path, read_file
from quaysight.ml.common.io.paths import is_system_file

CHUNK_SIZE = 4_000_000
"""In characters. No line of NMEA or of a table may be longer."""
MAX_COMPRESSION_RATIO = 500
"""Real logs stay under 50."""
READ_ERRORS = (OSError, EOFError, zlib.error, zipfile.BadZipFile, zstd.ZstdError, lzma.LZMAError, UnicodeError)

_READ_SIZE = 8192
"""For compressed logs. It is small because the text of a read that meets a decompression error is lost."""
_RATIO_MESSAGE = f"it unpacks to over {MAX_COMPRESSION_RATIO} times its size; unpack it first"
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[IO[bytes]], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): zstd.open,  # pzstd starts with a skippable frame
    (b"BZh",): bz2.open,
    (b"\xfd7zXZ",): lzma.open,
}


@dataclass(frozen=True)
class Log:
    """A file, or one member of a zip archive."""

    source: str
    opener: Callable[[], IO[bytes]]
    max_size: int
    """The limit on its decompressed length."""

    @contextmanager
    def open_stream(self) -> Iterator[IO[bytes]]:
        """Yield a stream of the decompressed bytes."""
        with ExitStack() as stack:
            try:
                stream = stack.enter_context(self.opener())
            except RuntimeError as error:
                raise BadInputError("it is encrypted, or its compression is unsupported; unpack it first") from error
            magic = stream.read(6)
            stream.seek(0)
            decompress = next((opener for prefix, opener in _DECOMPRESSORS.items() if magic.startswith(prefix)), None)
            yield stack.enter_context(decompress(stream)) if decompress else stream

    @cached_property
    def head(self) -> bytes:
        """Up to the first 64 KiB, decompressed."""
        with self.open_stream() as stream:
            return cast(io.BufferedIOBase, stream).read1(65_536)

    def read_chunks(self, encoding: str) -> Iterator[str]:
        """Yield the text in chunks that end at a line end. A read error is raised after the text that precedes it."""
        parts: list[str] = []
        total_size = 0
        with self.open_stream() as stream:
            text = io.TextIOWrapper(stream, encoding, errors="replace")
            read_size = max(CHUNK_SIZE // 64, _READ_SIZE) if isinstance(stream, io.BufferedReader) else _READ_SIZE
            try:
                while part := text.read(read_size):
                    parts.append(part if total_size else part.removeprefix("\ufeff"))
                    if (total_size := total_size + len(part)) > self.max_size:
                        raise BadInputError(_RATIO_MESSAGE)
                    if len(parts) * read_size > CHUNK_SIZE:
                        lines, newline, remainder = "".join(parts).rpartition("\n")
                        chunk, parts = (lines + newline, [remainder]) if newline else (remainder, [])
                        yield chunk
            except READ_ERRORS:
                yield "".join(parts).rpartition("\n")[0] + "\n"
                raise
            yield "".join([*parts, "\n"])


@contextmanager
def open_logs(path: Path, source: str) -> Iterator[list[Log]]:
    """Yield the members of the zip archive at `path`, or else the file itself."""
    is_zip = read_file(path, 4) == b"PK\x03\x04"
    max_size = MAX_COMPRESSION_RATIO * path.stat().st_size + CHUNK_SIZE
    if not is_zip:
        yield [Log(source, lambda: path.open("rb"), max_size)]
        return
    with zipfile.ZipFile(path) as archive:
        members = [
            member for member in archive.infolist() if not (member.is_dir() or is_system_file(Path(member.filename)))
        ]
        if "[Content_Types].xml" in archive.namelist():
            raise BadInputError("it is a workbook or another office file; save the sheet as CSV")
        if not members:
            raise BadInputError("the archive holds no files; copy it again")
        if sum(member.file_size for member in members) > max_size:
            raise BadInputError(_RATIO_MESSAGE)
        sources = [f"{source}/{escape_path(member.filename)}" for member in members] if len(members) > 1 else [source]
        yield [
            Log(name, partial(archive.open, member), max_size) for name, member in zip(sources, members, strict=True)
        ]
