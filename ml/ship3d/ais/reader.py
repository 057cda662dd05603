"""Any AIS file to parts of the messages table. The commands and the assets all use it."""

import re
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.files import hash_file
from quaysight.ml.common.parallel import prefetch_items
from quaysight.ml.ship3d.ais.formats.archives import READ_ERRORS, Log, open_logs
from quaysight.ml.ship3d.ais.formats.columns import Batch, Column, format_names
from quaysight.ml.ship3d.ais.formats.json_records import JSON_START, read_json
from quaysight.ml.ship3d.ais.formats.nmea import NmeaDecoder, TimedSentences
from quaysight.ml.ship3d.ais.formats.tables import (
    SENTENCE_START,
    detect_encoding,
    find_header,
    read_delimited,
    read_parquet,
)
from quaysight.ml.ship3d.ais.formats.time_columns import TimeReader, get_time_columns
from quaysight.ml.ship3d.ais.messages import ReportBuilder
from quaysight.ml.ship3d.options import AisOptions
from quaysight.ml.ship3d.schemas import MESSAGES

_LOG_ERRORS = (BadInputError, pa.ArrowException, *READ_ERRORS)
_UNSUPPORTED_ARCHIVE = re.compile(rb"7z\xbc\xaf|Rar!|\x04\x22\x4d\x18|.{257}ustar", re.DOTALL)
_FILTER_KEYS = ("message_type", "type", "station", "mmsi")
"""The column keys that can exclude a row."""
_NO_TIME = "position without a time, so it joins no track; log with timestamps, or give --column time=NAME"


@dataclass
class LogReport:
    """The outcome of reading one log."""

    source: str
    input_hash: str | None = None
    positions: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    """Line counts by cause."""
    fault: str | None = None
    """Why the file, or the rest of it, was skipped."""
    warnings: Counter[str] = field(default_factory=Counter)
    """Counts by cause of the reports that were read with an assumption or without a value."""


def read_logs(files: Iterable[tuple[str, Path]], options: AisOptions, reports: list[LogReport]) -> Iterator[pa.Table]:
    """Yield parts of the messages table for the (source, path) `files`, and append each log's report to `reports`."""
    for source, path in files:
        input_hash = None
        try:
            input_hash = hash_file(path) if path.is_file() else None
            with open_logs(path, source) as logs:
                for log in logs:
                    reports.append(report := LogReport(log.source, input_hash))
                    empty_log_warning = {}
                    try:
                        empty_log_warning = yield from _read_messages(log, options, report)
                    except _LOG_ERRORS as error:
                        report.fault = _describe_error(error)
                    report.skipped, report.warnings = +report.skipped, +report.warnings
                    report.warnings.update(empty_log_warning)
        except _LOG_ERRORS as error:
            reports.append(LogReport(source, input_hash, fault=_describe_error(error)))


def describe_reports(reports: list[LogReport]) -> list[tuple[LogReport, str]]:
    """Return a message for each skipped log, and one for each cause of warnings with the first log that has it."""
    logs_by_cause = defaultdict(list)
    for report in reports:
        for cause in report.warnings:
            logs_by_cause[cause].append(report)
    messages = [(report, f"skipped: {report.fault}") for report in reports if report.fault]
    for cause, logs in logs_by_cause.items():
        others = f" here and in {len(logs) - 1} more logs" * (len(logs) > 1)
        messages.append((logs[0], f"{sum(log.warnings[cause] for log in logs)} reports{others}: {cause}"))
    return messages


def _read_messages(log: Log, options: AisOptions, report: LogReport) -> Generator[pa.Table, None, dict[str, int]]:
    """Yield the log's messages. If it has none, return a warning that says why, with its count of rows."""
    builder, row_count = ReportBuilder(report.skipped, report.warnings), 0
    time_reader = TimeReader(
        options, lambda: _read_batches(log, options, LogReport("")), report.skipped, report.warnings
    )
    input_row_count, filter_names = 0, list[str]()
    for batch in _read_batches(log, options, report):
        table = builder.build_reports(batch, time_reader.read_times(batch))
        row_count, input_row_count = row_count + len(table), input_row_count + len(batch.columns["mmsi"][0].values)
        filter_names = [column.name for key in _FILTER_KEYS for column in batch.columns.get(key, ())]
        report.positions += len(table) - table["lat"].null_count
        report.warnings.update(dict.fromkeys(batch.warnings, len(table)))
        if table["time"].null_count:
            report.warnings[_NO_TIME] += pc.sum(pc.and_(table["time"].is_null(), table["lat"].is_valid())).as_py()
        origin = [pa.repeat(pa.scalar(value, pa.string()), len(table)) for value in (report.source, report.input_hash)]
        yield pa.table([*origin, *table.columns], schema=MESSAGES.schema)
    if row_count:
        return {}
    if +report.skipped:
        cause = report.skipped.most_common(1)[0][0]
        raise BadInputError(f"no line of it is a usable report ({cause}); check the file, or give --column and --unit")
    cause = f"none is a ship's position or size, by column {format_names(filter_names)}; check it, or give --column"
    return {cause if input_row_count else "the log has no ship's position or size": input_row_count}


def _read_batches(log: Log, options: AisOptions, report: LogReport) -> Iterator[Batch]:
    """Yield the log's batches. Splitting NMEA text overlaps with decoding it."""
    decoder = NmeaDecoder(report.skipped, report.warnings)
    for part in prefetch_items(_split_log(log, options, report.skipped, decoder)):
        yield part if isinstance(part, Batch) else decoder.decode_sentences(*part)
    decoder.count_unfinished_messages()


def _split_log(
    log: Log, options: AisOptions, skipped: Counter[str], decoder: NmeaDecoder
) -> Iterator[Batch | TimedSentences]:
    """Detect the log's format by its content, and yield its rows or its sentences."""
    if not log.head:
        raise BadInputError("the file is empty; copy it again")
    if _UNSUPPORTED_ARCHIVE.match(log.head):
        raise BadInputError("it is a tar, 7z, RAR or LZ4 archive; unpack it first")
    if log.head.startswith(b"PAR1"):
        batches = read_parquet(log, options)
    else:
        chunks = log.read_chunks(detect_encoding(log.head, options))
        if JSON_START.match(first_chunk := next(chunks)):
            batches = read_json(chain([first_chunk], chunks), options, skipped)
        elif (header := find_header(first_chunk, options)).layout.has_fixes or not SENTENCE_START.search(first_chunk):
            batches = read_delimited(first_chunk, chunks, header, skipped)
        else:
            time_column = header.layout.columns.get("time", [Column("")])[0]
            first_chunk = first_chunk.replace(header.line, "", 1) if time_column.name else first_chunk
            yield from (decoder.split_chunk(chunk, time_column.unit) for chunk in chain([first_chunk], chunks))
            return
    for batch in batches:
        if "nmea" not in batch.columns or batch.has_fixes:
            yield batch
            continue
        # Each sentence gets its row's time as a prefix.
        column = next(iter(get_time_columns(batch)), None)
        texts = batch.columns["nmea"][0].values.cast(pa.string()).fill_null("").to_pylist()
        times = column.values.cast(pa.string()).fill_null("").to_pylist() if column else [""] * len(texts)
        lines = [f"{time} {line}\n" for time, text in zip(times, texts, strict=True) for line in text.splitlines()]
        yield decoder.split_chunk("".join(lines), column.unit if column else None, is_raw=False)


def _describe_error(error: BaseException) -> str:
    if isinstance(error, BadInputError):
        return str(error)
    return f"it is damaged, cut short or unreadable ({error}); rows before the damage are kept"
