"""The entry points that read AIS logs for a recording or a command."""

import codecs
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypedDict

import pyarrow as pa

from quaysight.ml.common.errors import BadInputError, QuaysightError
from quaysight.ml.common.io.files import escape_path
from quaysight.ml.common.io.paths import list_input_files
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.ship3d.ais.formats.columns import SPELLINGS, match_name
from quaysight.ml.ship3d.ais.formats.values import QUANTITIES, get_unit_factor
from quaysight.ml.ship3d.ais.reader import LogReport, read_logs
from quaysight.ml.ship3d.io.recording import AIS, list_files_under
from quaysight.ml.ship3d.io.timestamps import parse_zone
from quaysight.ml.ship3d.options import AisOptions, DateOrder
from quaysight.ml.ship3d.schemas import MESSAGES


class RejectRow(TypedDict):
    """A row of `ais_rejects`. `lines` is None if the whole log was skipped."""

    recording: str
    source: str
    input_hash: str | None
    reason: str
    lines: int | None


def parse_ais_options(
    date_order: str | None = None,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    time_zone: str | None = None,
    encoding: str | None = None,
) -> AisOptions:
    """Return the user's overrides, validated. Raise QuaysightError for an unknown key, unit, zone or encoding."""
    if date_order is not None and date_order not in list(DateOrder):
        raise QuaysightError(f"date_order must be one of {', '.join(DateOrder)}, got {date_order!r}")
    columns, units = ({_parse_key(key): str(value) for key, value in (m or {}).items()} for m in (columns, units))
    for key in units.keys() - {"geometry"}:
        if key not in QUANTITIES or not (target := QUANTITIES[key].unit):
            raise QuaysightError(f"column key {key} takes no unit; for a time's zone, give --ais-time-zone")
        try:
            get_unit_factor(units[key], target)
        except BadInputError as error:
            raise QuaysightError(f"the unit of {key}: {error}") from error
    if (zone := parse_zone(time_zone) if time_zone else None) is None and time_zone:
        raise QuaysightError(f"time zone {time_zone!r} is unknown; write it as Asia/Seoul, UTC or +09:00")
    try:
        encoding = codecs.lookup(encoding).name if encoding and "a".encode(encoding) else None
    except (LookupError, UnicodeError) as error:
        raise QuaysightError(f"encoding {encoding!r} is unknown; write it as cp949, gb18030 or cp1251") from error
    return AisOptions(DateOrder(date_order) if date_order else None, columns, units, zone, encoding)


def _parse_key(key: str) -> str:
    """Return the column key that `key` names. Any recognized column name serves, such as `latitude` or `sog_kn`."""
    if key not in SPELLINGS and (match := match_name(key)) is None:
        raise QuaysightError(f"column key {key!r} is unknown; choose from {', '.join(SPELLINGS)}")
    return key if key in SPELLINGS or not match else match[0]


def ingest_ais(recording: InboxPartition, options: AisOptions) -> tuple[pa.Table, list[RejectRow]]:
    """Return the recording's rows of `ais_messages` and `ais_rejects`."""
    logs, reports = list_files_under(recording, AIS), list[LogReport]()
    messages = pa.concat_tables([MESSAGES.from_rows([]), *read_logs(logs.items(), options, reports)])
    if not logs:
        reports.append(LogReport(recording.name, fault=f"it has no logs; put them in a subdirectory named {AIS}"))
    rejects: list[RejectRow] = [
        {
            "recording": recording.name,
            "source": report.source,
            "input_hash": report.input_hash,
            "reason": reason,
            "lines": line_count,
        }
        for report in reports
        for reason, line_count in [*report.skipped.items(), *report.warnings.items(), (report.fault, None)]
        if reason
    ]
    return messages.add_column(0, "recording", pa.repeat(recording.name, len(messages))), rejects


def read_messages(paths: list[Path], options: AisOptions, reports: list[LogReport]) -> Iterator[pa.Table]:
    """Yield parts of the messages table for the logs under `paths`, and append each log's report to `reports`."""
    return read_logs([(escape_path(path), path) for path in list_input_files(paths)], options, reports)
