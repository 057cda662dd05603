"""Sensors that clean up after killed runs, and report failed ones."""

import json
import shutil
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import dagster as dg

from quaysight.assets.resources.run_lock import get_run_lock
from quaysight.assets.schemas import TABLES
from quaysight.ml.common.storage.home import Home
from quaysight.pipelines.automation.jobs import JOBS
from quaysight.pipelines.automation.settings import read_settings

_Status = dg.DagsterRunStatus
_STARTUP_TIMEOUT_S = 600
"""A run that has held no lock and logged nothing for this long never started."""

_STALE_WRITE_S = 86_400
_MAX_ERROR_LENGTH, _WEBHOOK_TIMEOUT_S = 2000, 10


def list_unfinished_runs(instance: dg.DagsterInstance) -> list[dg.RunRecord]:
    """Return Quaysight's queued and active runs. The instance may also hold other projects' runs."""
    statuses = [_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]
    return [
        record
        for record in instance.get_run_records(dg.RunsFilter(statuses=statuses))
        if record.dagster_run.job_name in JOBS
        or any(key.path[-1] in TABLES for key in record.dagster_run.asset_selection or ())
    ]


@dg.sensor(name="watch_runs", minimum_interval_seconds=10, default_status=dg.DefaultSensorStatus.RUNNING)
def watch_runs(context: dg.SensorEvaluationContext, home: dg.ResourceParam[Home]) -> dg.SkipReason:
    """Fails runs whose process has died, which would otherwise occupy their slots in the queue forever."""
    instance, now, killed_count = context.instance, time.time(), 0
    for record in list_unfinished_runs(instance):
        run, lock = record.dagster_run, get_run_lock(home, record.dagster_run.run_id)
        if Path(lock.lock_file).exists():
            try:
                lock.acquire(timeout=0)
            except TimeoutError:
                continue
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)
        else:
            last_events = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
            last_active_at = last_events[0].timestamp if last_events else record.update_timestamp.timestamp()
            if run.status is _Status.QUEUED or now - last_active_at < _STARTUP_TIMEOUT_S:
                continue
        if (refreshed_run := instance.get_run_by_id(run.run_id)) and not refreshed_run.is_finished:
            instance.report_run_failed(refreshed_run, "Its process was killed, or no worker took it.")
            killed_count += 1
    if now - float(context.cursor or 0) > _STALE_WRITE_S:
        _delete_stale_writes(home, now)
        context.update_cursor(str(now))
    return dg.SkipReason(f"{killed_count} runs had died")


def _delete_stale_writes(home: Home, now: float) -> None:
    """Delete the staging files that killed writes left behind."""
    for directory in ("tables", "models", "labels", "overlays", "checkpoints", "state", "cache", "tracks"):
        for staged in list((home.root / directory).rglob(".*.partial")):
            with suppress(FileNotFoundError):
                if now - staged.stat().st_mtime > _STALE_WRITE_S:
                    shutil.rmtree(staged) if staged.is_dir() else staged.unlink()


@dg.run_failure_sensor(
    name="report_failures", default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=10
)
def report_failures(context: dg.RunFailureSensorContext, home: dg.ResourceParam[Home]) -> None:
    """Posts each failed run to the webhook in settings.yaml, if there is one."""
    if (url := read_settings(home).webhook_url) is None:
        return
    run, errors = context.dagster_run, [event.step_failure_data.error for event in context.get_step_failure_events()]
    cause = "; ".join((e.cause or e).message.strip() for e in errors if e) or context.failure_event.message or ""
    run_fields = {"job": run.job_name, "partition": run.tags.get("dagster/partition"), "run_id": run.run_id}
    # Chat services show `text` as markup, so directory names and errors stay out of it.
    text = f"Quaysight run {run.run_id[:8]} of {run.job_name} failed."
    body = run_fields | {"error": cause[:_MAX_ERROR_LENGTH], "text": text}
    request = urllib.request.Request(str(url), json.dumps(body).encode(), {"Content-Type": "application/json"})
    urllib.request.urlopen(request, timeout=_WEBHOOK_TIMEOUT_S).close()
