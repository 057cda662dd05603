"""The home's Dagster instance."""

import atexit
import logging
import re
import shutil
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from dagster._check import CheckError
from dagster._core.instance.ref import InstanceRef
from sqlalchemy.exc import DatabaseError

from quaysight.assets.partitions import RECORDINGS, VISITS
from quaysight.assets.schemas import TABLES
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import write_bytes
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.migrations import migrate_tables
from quaysight.ml.common.telemetry import disable_telemetry
from quaysight.pipelines.automation import cluster
from quaysight.pipelines.definitions import build_definitions

_MAX_RUNS, _MAX_CLUSTER_RUNS = 2, 8


def prepare_home(home: Home) -> Path:
    """Create what a new home needs, and return its DAGSTER_HOME. An existing dagster.yaml is not overwritten."""
    disable_telemetry()
    for partitions in (VISITS, RECORDINGS):
        home.get_inbox(partitions.task).mkdir(parents=True, exist_ok=True)
    migrate_tables(home, TABLES)
    cluster_settings = cluster.build_dagster_settings()
    directory = home.dagster / "cluster" if cluster_settings else home.dagster
    # One training at a time leaves a slot for new arrivals.
    runs = {
        "max_concurrent_runs": _MAX_CLUSTER_RUNS if cluster_settings else _MAX_RUNS,
        "tag_concurrency_limits": [{"key": cluster.QUEUE_TAG, "value": "training", "limit": 1}],
    }
    settings: dict[str, object] = {"telemetry": {"enabled": False}, "nux": {"enabled": False}, **cluster_settings}
    settings |= {"concurrency": {"runs": runs}, "python_logs": {"managed_python_loggers": ["quaysight"]}}
    with home.get_lock("dagster"):  # creating the databases is not safe in two processes at once
        if not (path := directory / "dagster.yaml").exists() or not path.stat().st_size:
            write_bytes(path, yaml.safe_dump(settings).encode())
        dagster_home = _link_directory(directory) if re.search(r"[?%*[]", str(directory)) else directory
        try:
            dg.DagsterInstance.from_config(str(dagster_home)).dispose()
        except (yaml.YAMLError, dg.DagsterInvalidConfigError, CheckError, UnicodeError) as error:
            raise QuaysightError(f"{path} is damaged; correct it, or delete it to get the defaults") from error
        except DatabaseError as error:
            raise QuaysightError(
                f"Dagster's database cannot be opened ({error.orig}); restore {directory}, or move it away, "
                "which loses only the run history"
            ) from error
    return dagster_home


@cache
def _link_directory(directory: Path) -> Path:
    """Return a symlink to `directory` that lasts until exit. Dagster puts paths into URLs and globs unescaped."""
    parent = tempfile.mkdtemp(prefix="quaysight-")
    atexit.register(shutil.rmtree, parent, ignore_errors=True)
    (link := Path(parent, "dagster")).symlink_to(directory)
    return link


@dg.logger
def _create_progress_logger(_: dg.InitLoggerContext) -> logging.Logger:
    """Return a logger that prints assets' messages, without Dagster's events and tracebacks."""
    logger, handler = logging.Logger("progress", logging.INFO), logging.StreamHandler()
    handler.addFilter(lambda record: not vars(record).get("dagster_event"))
    handler.setFormatter(logging.Formatter("  {dagster_meta[orig_message]}", style="{"))
    logger.addHandler(handler)
    return logger


def run_job(
    home: Home, job: str, partition_key: str | None = None, settings: Mapping[str, Any] | None = None
) -> dg.ExecuteInProcessResult:
    """Run `job` in this process, recorded in the home's instance. `settings` is op config by op name."""
    ops = {name: {"config": values} for name, values in (settings or {}).items()}
    config = {"ops": ops, "loggers": {"progress": {}}}
    # To copy a step's output Dagster starts two more processes, which answer Ctrl-C with a traceback.
    no_compute_logs = {"module": "dagster.core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
    reference = InstanceRef.from_dir(str(prepare_home(home)), overrides={"compute_logs": no_compute_logs})
    with dg.DagsterInstance.from_ref(reference) as instance:
        job_definition = build_definitions(str(home.root)).resolve_job_def(job)
        job_definition = job_definition.with_logger_defs({"progress": _create_progress_logger})
        if partition_key and isinstance(partitions := job_definition.partitions_def, dg.DynamicPartitionsDefinition):
            instance.add_dynamic_partitions(str(partitions.name), [partition_key])
        result = job_definition.execute_in_process(config, instance, partition_key, raise_on_error=False)
    if not result.success:
        failures = [event.step_failure_data.error for event in result.get_step_failure_events()]
        if any(error and "Interrupt" in str(error.cls_name) for error in failures):
            raise KeyboardInterrupt
        causes = [(error.cause or error).message.strip() for error in failures if error]
        failed_checks = [check for check in result.get_asset_check_evaluations() if check.blocking and not check.passed]
        causes = [check.description for check in failed_checks if check.description] or causes
        raise QuaysightError(f"{job} failed: {'; '.join(causes) or 'see its run in the Dagster UI'}")
    return result
