"""The sensor that processes each new or changed directory in the inbox, once its copying has finished."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import dagster as dg

from quaysight.assets.partitions import ARRIVAL_TAG, RECORDINGS, VISITS, InboxPartitions
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import LOOSE_FILES, InboxPartition, list_partitions
from quaysight.ml.common.storage.reviews import get_review_directory
from quaysight.ml.common.storage.snapshot import take_snapshot
from quaysight.pipelines.automation.ignored_files import is_ignored_name, store_ignored_files
from quaysight.pipelines.automation.jobs import JOBS, STEPS
from quaysight.pipelines.automation.ledger import Arrival, edit_ledger
from quaysight.pipelines.automation.settings import Settings, read_settings
from quaysight.pipelines.automation.watchdog import list_unfinished_runs

_JOB_BY_TASK = {VISITS.task: "process_visit", RECORDINGS.task: "process_recording"}
_MAX_UNFINISHED_RUNS = 20
"""Of both tasks together. A backlog of thousands enters the queue gradually."""

_UNFINISHED_TIMEOUT_S = 3600
"""After this, a partly copied file no longer delays its partition."""

_RESCAN_BUDGET_S = 1
"""Millions of old frames would make a tick too long, so each tick rescans a random sample of finished partitions."""

_FIRST_RETRY_S, _RETRY_BACKOFF, _MAX_RETRY_S = 10, 4, 86_400
"""A full disk or a killed worker is transient. A bad input is not, so the delay grows."""


@dg.sensor(
    name="watch_inbox",
    jobs=[JOBS[name] for name in _JOB_BY_TASK.values()],
    minimum_interval_seconds=10,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def watch_inbox(context: dg.SensorEvaluationContext, home: dg.ResourceParam[Home]) -> dg.SensorResult:
    """Processes new and changed directories, retries failed ones, and retires the rows of deleted ones."""
    tick, unfinished_runs = _Tick(context, home, read_settings(home)), list_unfinished_runs(context.instance)
    busy_keys = {record.dagster_run.tags.get("dagster/partition", "") for record in unfinished_runs}
    runs: list[dg.RunRequest] = []
    changes: list[dg.AddDynamicPartitionsRequest | dg.DeleteDynamicPartitionsRequest] = []
    # An inbox that is missing altogether is more likely unmounted than emptied.
    for partitions in (partitions for partitions in (VISITS, RECORDINGS) if home.get_inbox(partitions.task).is_dir()):
        entries = list_partitions(home, partitions.task)
        reviews = get_review_directory(InboxPartition(home, partitions.task, LOOSE_FILES))
        if LOOSE_FILES in entries and reviews.is_dir():
            entries[LOOSE_FILES].append(reviews)
        registered_keys = set(context.instance.get_dynamic_partitions(partitions.name))
        if deleted_keys := registered_keys - entries.keys() - busy_keys:
            changes.append(partitions.definition.build_delete_request(sorted(deleted_keys)))
        with tick.report_errors():
            ignored_directories = [entries.pop(key)[0] for key in list(entries) if is_ignored_name(key)]
            store_ignored_files(home, partitions, ignored_directories)
        if new_keys := entries.keys() - registered_keys:
            changes.append(partitions.definition.build_add_request(sorted(new_keys)))
        idle_entries = {key: entries.get(key, []) for key in sorted({*entries, *deleted_keys} - busy_keys)}
        runs += tick.request_runs(partitions, idle_entries, _MAX_UNFINISHED_RUNS - len(unfinished_runs) - len(runs))
    skip_reason = None if runs else "; ".join(tick.errors) or "nothing new has finished copying"
    return dg.SensorResult(runs, skip_reason, None, changes)


class _Tick:
    """One evaluation of the sensor."""

    def __init__(self, context: dg.SensorEvaluationContext, home: Home, settings: Settings) -> None:
        self.context, self.home, self.settings = context, home, settings
        self.now, self.errors = time.time(), list[str]()

    def log_error(self, message: str) -> None:
        self.context.log.error(message)
        self.errors.append(message)

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Log an error in the block and continue, so that one damaged file does not stop the other partitions."""
        try:
            yield
        except (QuaysightError, OSError) as error:
            self.log_error(str(error))

    def request_runs(
        self, partitions: InboxPartitions, entries: dict[str, list[Path]], max_count: int
    ) -> list[dg.RunRequest]:
        """Update the ledger from each partition's `entries`, and return up to `max_count` runs that are due."""
        job, runs = _JOB_BY_TASK[partitions.task], list[dg.RunRequest]()
        with edit_ledger(self.home.state / f"{partitions.name}.json", self.log_error) as ledger:
            for key in _order_scans(entries, ledger):
                snapshot, arrival = take_snapshot(entries[key]), ledger.get(key)
                is_changed = arrival is not None and arrival.fingerprint != snapshot.fingerprint
                old_hash = arrival and is_changed and arrival.content_hash
                if arrival and old_hash and old_hash == snapshot.hash_contents(self.home.root):
                    arrival.fingerprint = snapshot.fingerprint  # a chmod, a chown or a moved home
                elif arrival is None or is_changed:
                    if not snapshot.fingerprint:
                        with self.report_errors():
                            partitions.retire_partition(self.home, key)
                    result = self.home.get_table_file(partitions.result_table, key)
                    is_processed = not is_changed and result.exists() and result.stat().st_mtime > snapshot.changed_at
                    done = is_processed or not snapshot.fingerprint
                    ledger[key] = Arrival(fingerprint=snapshot.fingerprint, seen_at=self.now, done=done)
                elif arrival.done:
                    arrival.content_hash = arrival.content_hash or snapshot.hash_contents(self.home.root)
                elif len(runs) < max_count:
                    delay_s = _UNFINISHED_TIMEOUT_S if snapshot.has_unfinished else self.settings.settle_s
                    if self.now - arrival.seen_at >= delay_s and self._is_run_due(key, arrival):
                        arrival.content_hash, run_key = snapshot.hash_contents(self.home.root), arrival.get_run_key(key)
                        config, tags = self.settings.build_run_config(STEPS[job]), {ARRIVAL_TAG: run_key}
                        runs.append(dg.RunRequest(run_key, config, tags, job_name=job, partition_key=key))
        return runs

    def _is_run_due(self, partition_key: str, arrival: Arrival) -> bool:
        """Update `arrival` from its last run, and return True if it needs another now."""
        instance, arrival.attempts = self.context.instance, max(arrival.attempts, 1)
        run_filter = dg.RunsFilter(tags={ARRIVAL_TAG: arrival.get_run_key(partition_key)})
        records = instance.get_run_records(run_filter, limit=1)
        if not records or not records[0].dagster_run.is_finished:
            return not records
        [record] = records
        arrival.done = not record.dagster_run.is_failure or _was_blocked_by_checks(instance, record.dagster_run)
        delay_s = min(_FIRST_RETRY_S * _RETRY_BACKOFF ** (arrival.attempts - 1), _MAX_RETRY_S)
        if arrival.done or self.now < (record.end_time or 0) + delay_s:
            return False
        arrival.attempts += 1
        return True


def _order_scans(entries: dict[str, list[Path]], ledger: dict[str, Arrival]) -> Iterator[str]:
    """Yield every pending partition's key, and then finished ones in random order for `_RESCAN_BUDGET_S`."""
    finished_keys = {key for key, paths in entries.items() if paths and key in ledger and ledger[key].done}
    yield from (key for key in entries if key not in finished_keys)
    deadline = time.monotonic() + _RESCAN_BUDGET_S
    shuffled_keys = random.sample(sorted(finished_keys), len(finished_keys))
    yield from takewhile(lambda _: time.monotonic() < deadline, shuffled_keys)


def _was_blocked_by_checks(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Return True if only blocking checks failed `run`, as they would a retry."""
    failures = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE)
    errors = [entry.get_dagster_event().step_failure_data.error for entry in failures]
    return bool(errors) and all(error and error.cls_name == "DagsterAssetCheckFailedError" for error in errors)
