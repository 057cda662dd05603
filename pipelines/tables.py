"""The Python calls for analysts: a table's current view, and the lineage of its rows."""

import logging
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from quaysight.assets.schemas import TABLES
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.paths import PathLike
from quaysight.ml.common.models.champion import SHIPPED_MODELS
from quaysight.ml.common.models.model_card import ModelCard
from quaysight.ml.common.storage.history import read_current_view
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.tables import HISTORY_COLUMNS, TableSpec
from quaysight.ml.ship3d.schemas import CAMERA

__all__ = ["current", "lineage"]

_KEY_COLUMNS = ("source", "input_hash", "model_version", "mlflow_run_id", "run_id")
_VALUE_COLUMNS = ("draft_m", "cargo_t", "nir_to_rgb", "calibration_version", *(field.name for field in HISTORY_COLUMNS))
_MIN_PREFIX_LENGTH = 6
"""A shorter key would match hashes by chance."""

_logger = logging.getLogger(__name__)


def current(table: str, *, home: PathLike | None = None) -> pa.Table:
    """Return `table` without replaced rows, deleted inputs, or second copies of a file."""
    return read_current_view(Home.from_path(home), table, _get_table(table))


def lineage(key: str, *, table: str | None = None, home: PathLike | None = None) -> list[dict[str, object]]:
    """Return one entry for each run that stored rows for `key`: a source's suffix, or a hash's or version's prefix.

    It searches `table`, or by default the tables of results. Unreadable files are logged and skipped.
    """
    resolved_home = Home.from_path(home).require_existing()
    if (path := Path(key).absolute()).is_relative_to(resolved_home.root / "inbox"):
        key = path.relative_to(resolved_home.root).as_posix()
    names = [table] if table else [name for name, declared in TABLES.items() if declared.keeps_history]
    errors: list[str] = []
    batches = [(name, row) for name in names for row in _find_batches(resolved_home, name, key, errors)]
    if not batches:
        no_match = f"no row of {', '.join(names)} matches {key!r}; give its source or its input_hash"
        raise QuaysightError("; ".join(errors) or no_match)
    for error in errors:
        _logger.warning("%s", error)
    return [_build_entry(resolved_home, name, row) for name, row in batches]


def _get_table(name: str) -> TableSpec:
    if name not in TABLES:
        raise QuaysightError(f"there is no table {name!r}; choose from {', '.join(TABLES)}")
    return TABLES[name]


def _select_rows(home: Home, name: str, condition: pc.Expression, errors: list[str]) -> pa.Table:
    """Return the stored rows that meet `condition`, and append a message to `errors` for each unreadable file."""
    parts = [TABLES[name].read_stored([])]
    for file in home.list_table_files(name):
        try:
            parts.append(TABLES[name].read_stored([file]).filter(condition))
        except QuaysightError as error:
            errors.append(str(error))
    return pa.concat_tables(parts)


def _find_batches(home: Home, name: str, key: str, errors: list[str]) -> list[dict[str, object]]:
    """Return the last row that each run stored for each input that matches `key`, with their count as `rows`."""
    columns = _get_table(name).stored.schema.names
    key_columns, condition = [column for column in _KEY_COLUMNS if column in columns], pc.scalar(False)
    for column in key_columns:
        if column == "source":
            condition |= pc.ends_with(pc.field(column), f"/{key}") | (pc.field(column) == key)
        elif len(key) >= _MIN_PREFIX_LENGTH:
            condition |= pc.starts_with(pc.field(column), key)
    value_columns = [column for column in _VALUE_COLUMNS if column in columns and column not in key_columns]
    rows = _select_rows(home, name, condition, errors).select(key_columns + value_columns)
    indexed_rows = rows.append_column("row", pa.arange(0, len(rows)))
    batches = indexed_rows.group_by(key_columns, use_threads=False).aggregate([("row", "max"), ("row", "count")])
    return rows.take(batches["row_max"]).append_column("rows", batches["row_count"]).to_pylist()  # type: ignore[no-any-return]


def _build_entry(home: Home, name: str, row: dict[str, object]) -> dict[str, object]:
    """Return `row` with its model's training run and its calibration."""
    matrix, version = row.pop("nir_to_rgb", None), row.pop("calibration_version", None)
    calibration = f"nir_to_rgb {[round(value, 6) for value in matrix]}" if isinstance(matrix, list) else "none"
    if version:
        cameras = _select_rows(home, "camera_calibration", pc.field("calibration_version") == version, [])
        settings = (f"{column.name}={camera[column.name]}" for camera in cameras[:1].to_pylist() for column in CAMERA)
        calibration = " ".join([str(version), *settings])
    card = _find_model_card(home, row.get("model_version"))
    model = {key: card and getattr(card, key) for key in ("mlflow_run_id", "dataset_version", "started_from")}
    return {"table": name, **model, **row, "calibration": calibration}


def _find_model_card(home: Home, version: object) -> ModelCard | None:
    for task, shipped_directory in SHIPPED_MODELS.items():
        for directory in (home.get_model_directory(task) / str(version), shipped_directory):
            if directory.is_dir() and (card := ModelCard.read(directory)).version == version:
                return card
    return None
