"""Stores a home's tables with their history, so that no published result is lost."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.tables import HISTORY_COLUMNS, TableSpec, write_table

DATA_VERSION_KEY = b"quaysight.data_version"
"""In a table's or file's metadata: the hash of its current rows."""

_ARCHIVE_MEMBER = r"(?i)(\.zip)/.*"
"""The logs in one archive share its hash, and have the source <archive>/<member>."""

# A batch is one run's rows for one source. A new batch that equals an old one makes the old one current again.
_MERGE_QUERY = """
with batches as (
    select source, is_new, list(row_index) as row_indices, min(row_index) as first_row, sum(hash({columns})) as content
    from rows group by source, run_id, is_new
)
select
    unnest(row_indices) as row_index,
    bool_or(is_new) over equal as is_current,
    not is_new or first_row = min(first_row) over equal as is_stored
from batches window equal as (partition by source, content) order by row_index
"""


@dataclass(frozen=True)
class Provenance:
    """What produced a set of rows. `run_id` is None for a sensor's."""

    run_id: str | None
    code_version: str


def store_rows(
    home: Home, name: str, table: TableSpec, partition: str | None, rows: pa.Table, provenance: Provenance
) -> Path:
    """Make `rows` the partition's current rows, and return its file. Unchanged rows cause no write."""
    path, new_rows = home.get_table_file(name, partition), rows
    history = {"is_current": True, "written_at": datetime.now(UTC), **vars(provenance)}
    for column in HISTORY_COLUMNS:
        value = pa.scalar(history[column.name], column.type)
        new_rows = new_rows.append_column(column.name, pa.repeat(value, len(rows)))
    new_rows = new_rows.cast(table.stored.schema)
    with home.get_lock(name):
        old_rows = table.read_stored([path] if path.exists() else [])
        if path.exists() and old_rows.filter(old_rows["is_current"]).select(rows.column_names).equals(rows):
            return path
        if table.keeps_history and len(old_rows):
            new_rows = _merge_history(old_rows, new_rows, table)
        elif partition is not None and "source" in old_rows.column_names:
            new_rows = pa.concat_tables([_select_deleted_inputs(home, old_rows, new_rows), new_rows])
        write_table(new_rows.replace_schema_metadata((rows.schema.metadata or {}) | table.schema.metadata), path)
    return path


def retire_rows(home: Home, name: str, table: TableSpec, partition: str) -> None:
    """Mark all of the partition's rows as no longer current."""
    path = home.get_table_file(name, partition)
    with home.get_lock(name):
        if path.exists():
            write_table(_set_is_current(table.read_stored([path]), False), path)


def read_current_view(home: Home, name: str, table: TableSpec) -> pa.Table:
    """Return the current rows. A file that lies in the inbox under several names counts under the first."""
    if not (files := home.list_table_files(name)):
        raise QuaysightError(f"{home.root} has no table {name} yet; materialize it first")
    rows = table.read_stored(files)
    rows = rows.filter(rows["is_current"])
    # These rows describe a path or a recording, so two files with equal content are not duplicates.
    if "input_hash" not in rows.column_names or name == "camera_calibration" or name.endswith("_rejects"):
        return rows
    inputs = rows.group_by(["input_hash", "source"]).aggregate([])
    inputs = inputs.append_column("file", pc.replace_substring_regex(inputs["source"], _ARCHIVE_MEMBER, r"\1"))
    first_files = inputs.group_by("input_hash").aggregate([("file", "min")])["file_min"]
    sources = inputs["source"].filter(pc.is_in(inputs["file"], first_files.combine_chunks()))
    return rows.filter(pc.or_(pc.is_in(rows["source"], sources.combine_chunks()), rows["input_hash"].is_null()))


def _merge_history(old_rows: pa.Table, new_rows: pa.Table, table: TableSpec) -> pa.Table:
    """Return `old_rows` and the batches of `new_rows` that they lack, with `is_current` set for those of `new_rows`."""
    import duckdb

    rows = pa.concat_tables([old_rows, new_rows])
    indices = np.arange(len(rows))
    indexed_rows = rows.append_column("row_index", [indices]).append_column("is_new", [indices >= len(old_rows)])
    query = _MERGE_QUERY.format(columns=", ".join(f'"{name}"' for name in table.schema.names))
    with duckdb.connect(config={"enable_external_access": False}) as connection:
        flags = connection.register("rows", indexed_rows).sql(query).fetchnumpy()
    return _set_is_current(rows, flags["is_current"]).filter(flags["is_stored"])


def _select_deleted_inputs(home: Home, old_rows: pa.Table, new_rows: pa.Table) -> pa.Table:
    """Return the `old_rows` whose source has left the inbox, marked as no longer current."""
    missing = set(old_rows["source"].unique().to_pylist()) - set(new_rows["source"].unique().to_pylist())
    deleted = [source for source in missing if source.startswith("inbox/") and not (home.root / source).exists()]
    return _set_is_current(old_rows.filter(pc.is_in(old_rows["source"], pa.array(deleted, pa.string()))), False)


def _set_is_current(rows: pa.Table, is_current: ArrayLike) -> pa.Table:
    flags = pa.array(np.broadcast_to(is_current, len(rows)), pa.bool_())
    return rows.set_column(rows.column_names.index("is_current"), "is_current", flags)
