"""MLflow tracking, on SQLite in the home unless $QUAYSIGHT_MLFLOW_DB names a database."""

import logging
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from quaysight.assets.version import get_code_version
from quaysight.ml.common.io.files import combine_hashes, write_atomically, write_bytes
from quaysight.ml.common.models.promotion import Metrics
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.telemetry import disable_telemetry

if TYPE_CHECKING:
    from quaysight.ml.common.training.lightning_module import TrainingRun

DATABASE_VARIABLE = "QUAYSIGHT_MLFLOW_DB"
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
"""Makes MLflow's UI open the experiment in its model training view."""
_MAX_SUBSET_NAME_LENGTH = 200
"""MLflow limits a whole metric name to 250 characters."""


def get_database_url(variable: str) -> str:
    """Return the URL in the environment `variable`, or "", with the PostgreSQL driver of dagster-postgres."""
    return re.sub(r"^postgres(ql)?://", "postgresql+psycopg2://", os.environ.get(variable, ""))


def format_metric_name(prefix: str, subset: str, metric: str) -> str:
    """Return <prefix>/<subset>/<metric>, with `_` for the characters and empty path segments that MLflow rejects."""
    segments = f"{prefix}/{subset[:_MAX_SUBSET_NAME_LENGTH]}".split("/")
    path = "/".join(re.sub(r"[^\w-]+", "_", segment) or "_" for segment in segments)
    return f"{path[: 249 - len(metric)].rstrip('/')}/{metric}"


class MlflowExperiment:
    """A client for one task's MLflow experiment. It creates the database and the experiment if needed."""

    def __init__(self, home: Home, task: str) -> None:
        disable_telemetry()
        from mlflow import MlflowClient
        from sqlalchemy import URL

        def format_sqlite_url(path: Path) -> str:
            return URL.create("sqlite", database=str(path)).render_as_string()

        for logger_name in ("alembic", "mlflow.store"):
            logging.getLogger(logger_name).setLevel(logging.WARNING)
        database_path = home.mlflow / "mlflow.db"
        self.home, self.task = home, task
        self.uri = get_database_url(DATABASE_VARIABLE) or format_sqlite_url(database_path)
        self.artifact_uri = (home.mlflow / "artifacts").as_uri()
        home.mlflow.mkdir(parents=True, exist_ok=True)
        # Concurrent or interrupted creation would leave the database half migrated.
        with home.get_lock("mlflow"):
            if not (os.environ.get(DATABASE_VARIABLE) or database_path.exists()):
                with write_atomically(database_path) as staged:
                    MlflowClient(format_sqlite_url(staged)).search_experiments()
            self.client = MlflowClient(self.uri, self.uri)
            if experiment := self.client.get_experiment_by_name(task):
                self.experiment_id = experiment.experiment_id
            else:
                self.experiment_id = self.client.create_experiment(task, self.artifact_uri, _EXPERIMENT_TAGS)

    @contextmanager
    def start_run(
        self,
        parameters: Mapping[str, object],
        log_message: Callable[[str], None],
        run_name: str | None = None,
        parent_run_id: str | None = None,
    ) -> Iterator[TrainingRun]:
        """Yield a run with an MLFlowLogger and a checkpoint directory. Equal `parameters` resume an unfinished run."""
        from lightning.pytorch.loggers import MLFlowLogger

        from quaysight.ml.common.training.lightning_module import TrainingRun

        key = combine_hashes([self.experiment_id, *(f"{name}={value}" for name, value in sorted(parameters.items()))])
        directory = self.home.checkpoints / key[:16]
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_suffix(".lock")):
            if (run_id_path := directory / "mlflow_run_id").exists():
                log_message(f"resuming the unfinished run in {directory}")
            else:
                parent_tags = {"mlflow.parentRunId": parent_run_id} if parent_run_id else {}
                tags = {"code_version": get_code_version()} | parent_tags
                run = self.client.create_run(self.experiment_id, tags=tags, run_name=run_name)
                write_bytes(run_id_path, run.info.run_id.encode())
            run_id, status = run_id_path.read_text(), "FAILED"
            self.client.update_run(run_id, "RUNNING")
            logger = MLFlowLogger(self.task, tracking_uri=self.uri, run_id=run_id)
            logger.log_hyperparams(dict(parameters))
            try:
                yield TrainingRun(logger, directory, log_message)
                status = "FINISHED"
            finally:
                self.client.set_terminated(run_id, status)

    def log_subset_metrics(self, run_id: str, step: int, prefix: str, metrics_by_subset: Mapping[str, Metrics]) -> None:
        """Log each metric as <prefix>/<subset>/<metric>. A subset's name may be any text."""
        from mlflow.entities import Metric

        timestamp_ms = round(time.time() * 1000)
        for subset, metrics in metrics_by_subset.items():
            batch = [Metric(format_metric_name(prefix, subset, n), x, timestamp_ms, step) for n, x in metrics.items()]
            self.client.log_batch(run_id, batch)

    def get_metric_history(self, run_id: str, name: str) -> dict[int, float]:
        """Return the values of a metric by step, in step order."""
        return dict(sorted((metric.step, metric.value) for metric in self.client.get_metric_history(run_id, name)))

    def log_artifacts(self, run_id: str, files: Mapping[str, bytes]) -> None:
        """Store `files`, whose keys are relative paths, with the run."""
        with tempfile.TemporaryDirectory() as directory:
            for name, data in files.items():
                write_bytes(Path(directory, name), data)
            self.client.log_artifacts(run_id, directory)
