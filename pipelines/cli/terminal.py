"""Tables and progress on a terminal."""

import sys
from collections.abc import Sequence
from typing import Any


def print_table(header: Sequence[str] | None, rows: Sequence[Sequence[str]]) -> None:
    """Print one line per row, never truncated or wrapped, so that the output can be piped."""
    lines = [[escape_text(cell) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


class PartPrinter:
    """Prints an Arrow table that comes in parts, under one header."""

    def __init__(self, hidden_column: str) -> None:
        self.hidden_column, self.has_printed_header = hidden_column, False

    def __call__(self, part: Any) -> None:
        if len(part):
            part = part.drop_columns(self.hidden_column)
            columns = [column.cast("string").fill_null("").to_pylist() for column in part.columns]
            print_table(None if self.has_printed_header else part.column_names, list(zip(*columns, strict=True)))
            self.has_printed_header = True


def log_warning(text: str) -> None:
    print(escape_text(text), file=sys.stderr)


def escape_text(text: str) -> str:
    """Return `text` with control characters escaped, since a file name may hold terminal escape codes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def log_message(text: str) -> None:
    print(text, flush=True)


def show_progress(done: int, total: int | None) -> None:
    """Show `done` of `total` on stderr if it is a terminal. `total` is None until a video or log ends."""
    if sys.stderr.isatty():
        print("\r\033[K" + ("" if done == total else f"{done} of {total or '?'}"), end="", file=sys.stderr, flush=True)
