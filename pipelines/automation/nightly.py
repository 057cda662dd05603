"""The schedules that retrain each task's model when its data, labels or settings have changed."""

import json
from dataclasses import dataclass

import dagster as dg
import pyarrow.parquet as pq

from quaysight.assets.common.display import compute_data_version
from quaysight.assets.schemas import TABLES
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import combine_hashes
from quaysight.ml.common.storage.history import DATA_VERSION_KEY
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import list_partitions
from quaysight.pipelines.automation.jobs import JOBS, STEPS
from quaysight.pipelines.automation.settings import Settings, read_settings

_FINGERPRINT_TAG = "quaysight/trained_on"
_RECENT_RUN_COUNT = 50


@dataclass(frozen=True)
class _Task:
    name: str
    job: str
    label_tables: tuple[str, ...]
    input_table: str


_TASKS = (
    _Task("draft", "train_draft", ("draft_annotations", "known_drafts"), "registered_captures"),
    _Task("ships", "train_ships", ("pixel_distance_labels",), "camera_calibration"),
)


def build_nightly_schedules(settings: Settings) -> list[dg.ScheduleDefinition]:
    """Return each task's retraining schedule."""
    try:
        return [_build_schedule(task, settings) for task in _TASKS]
    except dg.DagsterInvalidDefinitionError as error:
        raise QuaysightError("settings.yaml: retrain_cron is not a cron expression; 02:00 is '0 2 * * *'") from error


def _build_schedule(task: _Task, settings: Settings) -> dg.ScheduleDefinition:
    @dg.schedule(
        settings.retrain_cron,
        name=f"nightly_{task.name}",
        job=JOBS[task.job],
        execution_timezone=settings.time_zone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Retrains from the champion, unless nothing has changed.",
    )
    def request_training(
        context: dg.ScheduleEvaluationContext, home: dg.ResourceParam[Home]
    ) -> dg.RunRequest | dg.SkipReason:
        if not (versions := _list_data_versions(home, task)):
            return dg.SkipReason("nothing is labelled yet")
        config = read_settings(home).build_run_config(STEPS[task.job])
        fingerprint = combine_hashes([json.dumps(config, sort_keys=True, default=str), *versions])[:16]
        runs = context.instance.get_runs(dg.RunsFilter(job_name=task.job), limit=_RECENT_RUN_COUNT)
        if any(not run.is_finished for run in runs):
            return dg.SkipReason("the last training has not finished")
        last_run = next((run for run in runs if run.is_success and _FINGERPRINT_TAG in run.tags), None)
        if last_run and last_run.tags[_FINGERPRINT_TAG] == fingerprint:
            return dg.SkipReason(f"data, labels and settings are unchanged since run {last_run.run_id[:8]}")
        return dg.RunRequest(run_config=config, tags={_FINGERPRINT_TAG: fingerprint})

    return request_training


def _list_data_versions(home: Home, task: _Task) -> list[str]:
    """Return the data versions of the training inputs of each labelled partition in the inbox."""
    versions = []
    for key in list_partitions(home, task.name):
        if any(label_versions := [_read_data_version(home, name, key) for name in task.label_tables]):
            versions += [*label_versions, _read_data_version(home, task.input_table, key)]
    return versions


def _read_data_version(home: Home, name: str, partition_key: str) -> str:
    """Return the data version of the partition's current rows, or "" if it has none."""
    if not (file := home.get_table_file(name, partition_key)).exists():
        return ""
    if error := TABLES[name].find_schema_error(file):
        raise QuaysightError(error)
    stored_version = pq.read_schema(file).metadata.get(DATA_VERSION_KEY, b"").decode()
    version = stored_version or compute_data_version(TABLES[name].read([file]))
    return "" if version == compute_data_version(TABLES[name].from_rows([])) else version
