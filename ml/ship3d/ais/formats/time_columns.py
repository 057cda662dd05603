"""A batch's time columns to UTC."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.ship3d.ais.formats.columns import Batch, Column
from quaysight.ml.ship3d.ais.formats.sentence_times import correct_logging_delay
from quaysight.ml.ship3d.ais.formats.values import merge_candidates, parse_numbers, split_by_label
from quaysight.ml.ship3d.io.timestamps import TIME, infer_date_order, parse_times, parse_zone
from quaysight.ml.ship3d.options import AisOptions, DateOrder

_TIME_FORMAT_LABEL = re.compile(
    r"\b([mun]?s|(milli)?sec(onds)?|epoch|unix|iso|8601|text|string|date|(date)?time(stamp)?|[ymdhst:/.-]{4,})\b"
    r"|-(?!\d)|[\s,;()\[\]]"
)
"""What a header may say of a time other than its zone."""
_MAX_TIME_DISAGREEMENT_S = 60
_UNKNOWN_ABBREVIATION = "time with an ambiguous zone abbreviation; give its zone, as --ais-time-zone Asia/Kolkata"
_NO_ZONE = "time without a zone, read as UTC; give --ais-time-zone UTC to confirm that, or the true zone"


def get_time_columns(batch: Batch) -> list[Column]:
    """Return the batch's time columns, with the date joined to a time of day."""
    times, dates = batch.columns.get("time", []), batch.columns.get("date", [])
    if not (times and dates):
        return times or dates
    date, joined = pc.replace_substring_regex(dates[0].values.cast(pa.string()), r"[T ]00:00:00(\.0+)?Z?$", ""), []
    for column in times:
        time = column.values.cast(pa.string())
        is_time_of_day = pc.match_substring_regex(time, r"^\s*(\d\d?[:.]\d\d([:.]|\s|$)|\d{6}$)")
        values = pc.if_else(is_time_of_day, pc.binary_join_element_wise(date, time, " "), time)
        joined.append(Column(column.name, column.index, f"{column.unit or ''} {dates[0].unit or ''}", values))
    return joined


def _get_zone_name(column: Column) -> str:
    """Return what the column's unit says other than the time's format, in lower case."""
    if parse_zone(unit := (column.unit or "").lower()):
        return unit
    return "".join(dict.fromkeys(_TIME_FORMAT_LABEL.sub(" ", unit).split()))


class TimeReader:
    """Resolves one log's times. A value's own zone prevails over its header's, a zone column and the option."""

    def __init__(
        self,
        options: AisOptions,
        reread_batches: Callable[[], Iterable[Batch]],
        skipped: Counter[str],
        warnings: Counter[str],
    ) -> None:
        self._options, self._reread_batches, self._skipped, self._warnings = options, reread_batches, skipped, warnings
        self._date_order, self._delay_counts = options.date_order, Counter[str]()

    def read_times(self, batch: Batch) -> pa.Array:
        """Return each row's time in UTC, or null."""
        if batch.provider == "dma":
            self._date_order = self._date_order or DateOrder.DMY
        if not (columns := get_time_columns(batch)):
            return pa.nulls(len(batch.columns["mmsi"][0].values), TIME)
        # A complete column whose header names its zone displaces the others, such as local time beside UTC.
        columns = [c for c in columns if parse_zone(_get_zone_name(c)) and not c.values.null_count] or columns
        candidates = []
        for column in columns:
            has_zone_column = "time_zone" in batch.columns and not parse_zone(_get_zone_name(column))
            groups = split_by_label(column, batch.columns["time_zone"][0]) if has_zone_column else [column]
            candidates.append(pc.coalesce(*map(self._parse_column, groups)))
        if len(candidates) > 1:
            seconds = [time.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6 for time in candidates]
            merge_candidates("time", columns, seconds, _MAX_TIME_DISAGREEMENT_S)
        times = pc.coalesce(*candidates)
        self._skipped["unreadable time, kept without one"] += max(times.null_count - columns[0].values.null_count, 0)
        if "millisecond" in batch.columns:
            milliseconds = parse_numbers("millisecond", batch.columns["millisecond"][0], None, Counter())
            fractions = pa.array(np.nan_to_num(milliseconds).clip(0, 999).astype(np.int64), pa.duration("ms"))
            times = pc.add(pc.floor_temporal(times, unit="second"), fractions)
        if batch.provider == "raw_nmea":
            times = correct_logging_delay(times, batch.columns["fix_second"][0].values.to_numpy(), self._delay_counts)
        return times

    def _parse_column(self, column: Column) -> pa.Array:
        if order := re.search(r"\b(dd?[-/.]mm?|mm?[-/.]dd?)[-/.]yy", (column.unit or "").lower()):
            self._date_order = self._date_order or (DateOrder.DMY if order[0][0] == "d" else DateOrder.MDY)
        zone_name = _get_zone_name(column)
        zone = parse_zone(zone_name) or self._options.time_zone
        times, naive_count = parse_times(column.values, self._get_date_order, zone or UTC)
        if times.null_count > column.values.null_count:
            unparsed = column.values.filter(times.is_null()).cast(pa.string())
            self._warnings[_UNKNOWN_ABBREVIATION] += pc.match_substring_regex(unparsed, r" [A-Z]{2,3}T$").true_count
        if naive_count and zone is None:
            if zone_name or "local" in column.name.lower():
                raise BadInputError(
                    f"the zone of column {column.name!r} is unknown; give --ais-time-zone, as Asia/Seoul"
                )
            self._warnings[_NO_ZONE] += naive_count
        return times

    def _get_date_order(self, example: str) -> DateOrder:
        """Return the log's date order, from a pass over all its times if nothing else has settled it."""
        if self._date_order is None:
            batches = self._reread_batches()
            columns = (column.values.cast(pa.string()) for batch in batches for column in get_time_columns(batch))
            self._date_order = infer_date_order(
                (text for texts in columns for text in texts.unique().to_pylist()), example
            )
        return self._date_order
