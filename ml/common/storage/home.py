"""The home: the directory that holds the inbox, tables, models and stores."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import combine_hashes

if TYPE_CHECKING:
    from filelock import BaseFileLock

HOME_VARIABLE = "QUAYSIGHT_HOME"

_MAX_SLUG_LENGTH = 80
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def from_path(cls, path: str | os.PathLike[str] | None = None) -> Self:
        """Return the home at `path`, else at $QUAYSIGHT_HOME, else at ./data. Nothing is created."""
        return cls(Path(path or os.environ.get(HOME_VARIABLE) or "data").expanduser().resolve())

    def require_existing(self) -> Self:
        """Return this home, or raise QuaysightError if its directory does not exist."""
        if not self.root.is_dir():
            raise QuaysightError(f"there is no home at {self.root}; name yours with --home")
        return self

    def get_inbox(self, task: str) -> Path:
        return self.root / "inbox" / task

    def get_table_directory(self, asset: str) -> Path:
        return self.root / "tables" / asset

    def list_table_files(self, asset: str) -> list[Path]:
        return sorted(self.get_table_directory(asset).glob("*.parquet"))

    def get_table_file(self, asset: str, partition: str | None = None) -> Path:
        """Return the partition's Parquet file. Its name is unique ignoring case, and never starts with `.` or `_`."""
        if partition is None:
            return self.get_table_directory(asset) / "all.parquet"
        slug = re.sub(r"[^A-Za-z0-9-]+", "_", partition)[:_MAX_SLUG_LENGTH]
        return self.get_table_directory(asset) / f"part-{slug}-{combine_hashes([partition])[:10]}.parquet"

    def list_latest_table_files(self, asset: str, count: int) -> list[Path]:
        """Return up to `count` of the newest files, oldest first. Damaged ones are logged and left out."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        intact_files = []
        for file in sorted(self.list_table_files(asset), key=os.path.getmtime)[-count:]:
            try:
                with pq.ParquetFile(file) as parquet_file:
                    parquet_file.read().validate(full=True)
                intact_files.append(file)
            except pa.ArrowException, OSError:
                _logger.warning("%s is damaged and was skipped; restore it, or move it away", file)
        return intact_files

    def get_lock(self, name: str) -> BaseFileLock:
        """Return a lock shared between processes and machines. The OS releases it when its holder dies."""
        from filelock import FileLock

        (self.state / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.state / "locks" / name)

    def get_model_directory(self, task: str) -> Path:
        return self.root / "models" / task

    @property
    def overlays(self) -> Path:
        return self.root / "overlays"

    @property
    def labels(self) -> Path:
        return self.root / "labels"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    @property
    def state(self) -> Path:
        return self.root / "state"

    @property
    def dagster(self) -> Path:
        return self.root / "dagster"

    @property
    def mlflow(self) -> Path:
        return self.root / "mlflow"
