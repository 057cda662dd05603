"""Declared tables, and writing them as Parquet or CSV."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import write_atomically

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


_MIN_ROW_GROUP_SIZE = 50_000
_DAMAGED_MESSAGE = "{} is damaged; restore it, or move it away and materialize it again"
_VERSION_KEY = b"quaysight.format_version"


@dataclass(frozen=True)
class ColumnSpec:
    """One column: its name, its Arrow type, and the description that the docs and the Dagster UI show."""

    name: str
    type: pa.DataType
    description: str
    backfill: object = None
    """Its value in rows that were stored before it existed."""
    required: bool = False
    """Whether a row without this key is an error. Its value may still be null."""


SOURCE = ColumnSpec("source", pa.string(), "The input's path. In a home it is relative to the home.", required=True)
HASH = ColumnSpec(
    "input_hash", pa.string(), "SHA-256 of the file; for a pair, of the two files' hashes.", required=True
)
REASON = ColumnSpec("reason", pa.string(), "What is wrong, and what to do.")


HISTORY_COLUMNS = (
    ColumnSpec("is_current", pa.bool_(), "False once the input is deleted, or a later run has replaced the row.", True),
    ColumnSpec("written_at", pa.timestamp("us", "UTC"), "When the row was first stored."),
    ColumnSpec("run_id", pa.string(), "The Dagster run that stored it."),
    ColumnSpec("code_version", pa.string(), "The release, and a hash of its source."),
)
"""The columns that a home adds to every table."""


@dataclass(frozen=True)
class TableSpec:
    """The declaration of a table: its columns and its stored format."""

    description: str
    """What one row is."""
    columns: tuple[ColumnSpec, ...]
    version: int = 2
    """The stored format. Every version so far has only added columns."""
    keeps_history: bool = False
    """Whether rows that a later run replaces stay stored."""

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(field.name, field.type) for field in self.columns], {_VERSION_KEY: str(self.version)})

    @cached_property
    def stored(self) -> TableSpec:
        """The declaration with the columns that a home adds."""
        return replace(self, columns=self.columns + HISTORY_COLUMNS)

    def from_rows(self, rows: Iterable[Mapping[str, object] | DataclassInstance]) -> pa.Table:
        """Return `rows` as an Arrow table, without their keys that are not columns.

        A dataclass must have a field for every column, and a mapping a key for every required one. Otherwise it raises
        KeyError, so that a renamed field cannot become a column of nulls.
        """
        all_names, records = set(self.schema.names), []
        required_names = {field.name for field in self.columns if field.required}
        for row in rows:
            record, names = (row, required_names) if isinstance(row, Mapping) else (vars(row), all_names)
            if not record.keys() >= names:
                raise KeyError(f"a row lacks the required columns {sorted(names - record.keys())}: {row!r:.300}")
            records.append(record)
        return pa.Table.from_pylist(records, self.schema)

    def read(self, files: Iterable[Path]) -> pa.Table:
        """Return the current rows of `files`."""
        rows = self.read_stored(files)
        return rows.filter(rows["is_current"]).select(self.schema.names)

    def read_stored(self, files: Iterable[Path]) -> pa.Table:
        """Return every row of `files`, replaced ones included, migrated to the current format."""
        parts = [self.stored.from_rows([])]
        for file in files:
            if error := self.find_schema_error(file):
                raise QuaysightError(error)
            try:
                with pq.ParquetFile(file) as stored:
                    rows = stored.read()
                rows.validate(full=True)
            except (pa.ArrowException, OSError) as cause:
                raise QuaysightError(_DAMAGED_MESSAGE.format(file)) from cause
            columns = [
                rows[f.name] if f.name in rows.schema.names else pa.repeat(pa.scalar(f.backfill, f.type), len(rows))
                for f in self.stored.columns
            ]
            parts.append(pa.table(columns, self.stored.schema.names).cast(self.stored.schema))
        return pa.concat_tables(parts)

    def find_schema_error(self, file: Path) -> str | None:
        """Return why the stored `file` does not fit this declaration, or None if it does."""
        try:
            file_schema = pq.read_schema(file)
        except pa.ArrowException, OSError:
            return _DAMAGED_MESSAGE.format(file)
        if (version := get_format_version(file_schema)) > self.version:
            return f"{file} was written by a newer Quaysight; upgrade to use it"
        declared, actual = ({f.name: f.type for f in schema} for schema in (self.stored.schema, file_schema))
        mismatched = actual.keys() - declared.keys()
        if version not in range(1, self.version):
            mismatched |= {name for name in {*actual, *self.schema.names} if actual.get(name) != declared.get(name)}
        if mismatched:
            return f"{file} breaks its schema at {', '.join(sorted(mismatched))}; move it away and materialize it again"
        return None


def get_format_version(schema: pa.Schema) -> int:
    """Return the format version in a stored file's `schema`, or 0 if Quaysight did not write it."""
    return int((schema.metadata or {}).get(_VERSION_KEY, 0))


def write_table(table: pa.Table, path: Path) -> None:
    """Write `table` atomically as Parquet or CSV, by the suffix of `path`."""
    write_parts([table], table.schema, path)


def write_parts(parts: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    """Write `parts` atomically as one Parquet or CSV file. Each part is written while the next is produced."""
    is_csv = path.suffix.lower() == ".csv"
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("wb") as file,
        pyarrow.csv.CSVWriter(file, schema) if is_csv else _open_parquet_writer(file, schema) as writer,
        ThreadPoolExecutor(1) as pool,
    ):
        pending_write = None
        for part in _merge_small_parts(parts):
            if pending_write:
                pending_write.result()
            pending_write = pool.submit(writer.write_table, _escape_formulas(part) if is_csv else part)
        if pending_write:
            pending_write.result()


def _open_parquet_writer(file: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    """Return a writer without dictionary encoding for coordinates, which seldom repeat."""
    repeating = [name for name in schema.names if name not in ("lat", "lon")]
    return pq.ParquetWriter(file, schema, use_dictionary=repeating)


def _merge_small_parts(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Yield `parts` merged to at least _MIN_ROW_GROUP_SIZE rows, since small row groups are slow to query."""
    pending: list[pa.Table] = []
    row_count = 0
    for part in parts:
        pending.append(part)
        if (row_count := row_count + len(part)) >= _MIN_ROW_GROUP_SIZE:
            yield pa.concat_tables(pending)
            pending, row_count = [], 0
    if pending:
        yield pa.concat_tables(pending)


def _escape_formulas(table: pa.Table) -> pa.Table:
    """Prefix text that a spreadsheet would run as a formula. A path gets `./`, so that it stays valid."""
    for index, field in enumerate(table.schema):
        if field.type == pa.string():
            prefix = "./" if field.name in ("source", "overlay") else "'"
            escaped = pc.replace_substring_regex(table[index], r"^([-=+@\t\r])", prefix + r"\1", max_replacements=1)
            table = table.set_column(index, field, escaped)
    return table
