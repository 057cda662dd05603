"""Checks that span partitions or tables."""

from datetime import timedelta
from statistics import mean

import dagster as dg
import pyarrow as pa
import pyarrow.compute as pc

from quaysight.assets.common.display import build_warning_check
from quaysight.assets.partitions import RECORDINGS, VISITS, InboxPartitions
from quaysight.assets.schemas import TABLES
from quaysight.ml.common.storage.home import Home

_RECENT_READINGS, _BASELINE_VISITS = 30, 60
_MIN_RATE_INCREASE, _MIN_STANDARD_ERRORS = 0.1, 2.5
"""A rise in the refusal rate must be large enough to matter, and beyond chance."""
_STALE_AIS = timedelta(minutes=10)


def check_refusal_trend(home: Home, visit: str, statuses: list[str]) -> dg.AssetCheckResult:
    """Return a warning if the latest readings, ending with `statuses`, are refused more often than before."""
    files = home.list_latest_table_files("draft_readings", _BASELINE_VISITS)
    other_files = (file for file in files if file != home.get_table_file("draft_readings", visit))
    stored = TABLES["draft_readings"].read(other_files)["status"].to_pylist()
    refused = [status == "refused" for status in (*stored, *statuses)]
    count = max(len(statuses), _RECENT_READINGS)
    earlier, recent, rising = refused[:-count], refused[-count:], []
    if len(earlier) >= _RECENT_READINGS:
        standard_error = (mean(refused) * (1 - mean(refused)) * (1 / len(earlier) + 1 / count)) ** 0.5
        if mean(recent) - mean(earlier) > max(_MIN_RATE_INCREASE, _MIN_STANDARD_ERRORS * standard_error):
            rising = [{"earlier_share": float(mean(earlier)), "recent_share": float(mean(recent))}]
    message = "More captures are refused than before. Has a camera changed?"
    return build_warning_check(rising, message, "refusals_steady")


def check_ais_freshness(frames: pa.Table, tracks: pa.Table) -> dg.AssetCheckResult:
    """Return a warning if the AIS `tracks` end well before the `frames`."""
    last_frame, last_fix = (pc.max(table["time"]).as_py() for table in (frames, tracks))
    is_stale = last_frame and last_fix and last_frame - last_fix > _STALE_AIS
    rows = [{"last_frame": last_frame, "last_position": last_fix}] if is_stale else []
    message = "AIS ends over ten minutes before the frames do. Has the receiver stopped?"
    return build_warning_check(rows, message, "ais_fresh")


def _build_training_checks(dataset: str, partitions: InboxPartitions) -> list[dg.AssetChecksDefinition]:
    @dg.asset_check(asset=dataset, name="not_empty", blocking=True, description="There is something to train on.")
    def check_not_empty(home: dg.ResourceParam[Home]) -> dg.AssetCheckResult:
        passed = "train" in TABLES[dataset].read(home.list_table_files(dataset))["split"].to_pylist()
        error = "Nothing is labelled for training; add labels, or use `quaysight pretrain` for rendered scenes alone."
        return dg.AssetCheckResult(passed=passed, description=None if passed else error)

    @dg.asset_check(asset=dataset, name="schemas_match", blocking=True, description="Each file has its table's schema.")
    def check_schemas(home: dg.ResourceParam[Home]) -> dg.AssetCheckResult:
        files = ((table, file) for name, table in partitions.tables.items() for file in home.list_table_files(name))
        error = next(filter(None, (table.find_schema_error(file) for table, file in files)), None)
        return dg.AssetCheckResult(passed=not error, description=error)

    return [check_not_empty, check_schemas]


CHECKS = [*_build_training_checks("draft_dataset", VISITS), *_build_training_checks("ship_dataset", RECORDINGS)]
