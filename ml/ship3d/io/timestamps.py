"""Timestamps as logs and spreadsheets spell them, to UTC."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.ship3d.options import DateOrder

TIME = pa.timestamp("us", "UTC")
type DateOrderGetter = Callable[[str], DateOrder]
"""Called with a date whose day and month are ambiguous."""

_NAIVE_TIME = pa.timestamp("us")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_OFFSET = r"(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?"
_CLOCK = (
    r"(?:[t_,;\s-]+|(?<=\d{8}))(?P<hour>\d\d?)[:._-]?(?P<minute>\d\d)(?:[:._-]?(?P<second>\d\d(?:[.,]\d+)?))?"
    rf" ?(?P<half>[ap]m)? ?(?P<utc>z|utc|gmt)? ?(?:{_OFFSET})? ?(?:utc|gmt)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_YEAR_LAST = re.compile(rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<next>\d\d?)[-/.]{_YEAR}{_CLOCK}")
_PATTERNS = (
    re.compile(rf"(?P<year>\d{{4}})[-/._年] ?(?P<month>\d\d?)[-/._月] ?(?P<day>\d\d?)[.日]?{_CLOCK}"),
    re.compile(rf"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d){_CLOCK}"),
    re.compile(rf"(?:[a-z]+,? )?(?P<day>\d\d?)[-/. ]*(?P<month>[a-z]{{3}})[a-z]*[-/., ]*{_YEAR}{_CLOCK}"),
    re.compile(rf"(?:[a-z]+,? )?(?P<month>[a-z]{{3}})[a-z]*\.? (?P<day>\d\d?),? {_YEAR}{_CLOCK}"),
    _YEAR_LAST,
)
_ABBREVIATED_TIME = re.compile(r"(.*\d(?: ?[AP]M)?) (?:\(?([A-Z]{2,3}T|MSK)\)?|\(.+\))")
_UTC_OFFSETS_H = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9}
_UTC_OFFSETS_H |= {"KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4, "MDT": -6, "PDT": -7}
"""The abbreviations that only one zone uses. CST, IST and BST, for example, each have several meanings."""
_EPOCH_RANGE_S = (8e8, 4e9)
"""1995 to 2096. In milli-, micro- and nanoseconds too, no such number is also a date written in digits."""
_SERIAL_DAY_ZERO = datetime.fromisoformat("1899-12-30")
_SERIAL_DAY_RANGE = (35_000, 70_000)
"""1995 to 2091, as a spreadsheet's count of days."""


def parse_times(values: pa.Array, get_order: DateOrderGetter, zone: tzinfo) -> tuple[pa.Array, int]:
    """Return `values` in UTC, and the number of them that named no zone and were read in `zone`.

    A time is null if it is unreadable, is only a date, or lies in the hour in which `zone` changes its offset.
    """
    if pa.types.is_timestamp(values.type):
        if values.type.tz:
            return values.cast(TIME, safe=False), 0
        return _localize(values.cast(_NAIVE_TIME, safe=False), zone), len(values) - values.null_count
    encoded = pc.utf8_trim_whitespace(values.cast(pa.string())).dictionary_encode()
    if (times := _cast_numbers(encoded.dictionary) or _cast_iso(encoded.dictionary)) is not None:
        is_naive = times.type.tz is None
        times = (_localize(times, zone) if is_naive else times).take(encoded.indices)
        return times, is_naive * (len(times) - times.null_count)
    texts = encoded.dictionary.to_pylist()
    parsed = [_parse_text(text, get_order) or _parse_abbreviated(text, get_order, zone) for text in texts]
    aware = pa.array([time if time and time.tzinfo else None for time in parsed], TIME)
    naive = pa.array([time if time and not time.tzinfo else None for time in parsed], _NAIVE_TIME)
    naive_count = len(values) - naive.take(encoded.indices).null_count
    return pc.coalesce(aware, _localize(naive, zone)).take(encoded.indices), naive_count


def parse_time(text: str, get_order: DateOrderGetter, zone: tzinfo = UTC) -> datetime | None:
    """Return the time in `text` in UTC, or None if it is no date and time. `zone` is for a time that names none."""
    if (time := _parse_text(text, get_order) or _parse_abbreviated(text, get_order, zone)) is None or time.tzinfo:
        return time
    if (local := time.replace(tzinfo=zone)).utcoffset() != local.replace(fold=1).utcoffset():
        raise BadInputError(f"{text!r} is in the hour in which the clocks change; add its offset from UTC")
    return local.astimezone(UTC)


@lru_cache(maxsize=64)
def parse_zone(text: str) -> tzinfo | None:
    """Return the zone that `text` names, such as `Asia/Seoul`, `UTC+9` or `+09:00`, or None."""
    name = text.strip().casefold()
    if match := re.fullmatch(rf"(?:utc|gmt|z|zulu)|(?:utc|gmt)? ?{_OFFSET}", name):
        offset = _get_offset(match)
        return (timezone(offset) if offset else UTC) if abs(offset) <= timedelta(hours=14) else None
    key = name.replace(" ", "_")
    zone_names = available_timezones() if "/" in key else ()
    return next((ZoneInfo(zone) for zone in zone_names if zone.casefold() == key), None)


def infer_date_order(texts: Iterable[str], example: str) -> DateOrder:
    """Return the order that the unambiguous dates among `texts` use. `example` is quoted if there is none."""
    orders = set()
    for match in filter(None, (_YEAR_LAST.fullmatch(text.strip().lower()) for text in texts if text)):
        if (int(match["first"]) > 12) != (int(match["next"]) > 12):
            orders.add(DateOrder.DMY if int(match["first"]) > 12 else DateOrder.MDY)
    if len(orders) != 1:
        raise BadInputError(
            f"the date order is ambiguous: {example!r} may be day or month first; give --date-order dmy or mdy"
        )
    return orders.pop()


def _localize(naive: pa.Array, zone: tzinfo) -> pa.Array:
    if (offset := zone.utcoffset(None)) is not None:
        return (pc.subtract(naive, offset) if offset else naive).cast(TIME)
    earliest, latest = (
        pc.assume_timezone(naive, str(zone), ambiguous=side, nonexistent=side).cast(TIME)
        for side in ("earliest", "latest")
    )
    return pc.if_else(pc.equal(earliest, latest), earliest, None)


def _cast_numbers(texts: pa.Array) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        texts[:1].cast(pa.float64())  # a cast that fails is slow for every value, so try one first
        numbers = texts.cast(pa.float64()).to_numpy()
        if len(numbers) and (ticks_per_second := _get_epoch_unit(numbers.min(), numbers.max())):
            return pa.array(np.rint(numbers * (1e6 / ticks_per_second)).astype(np.int64)).cast(TIME)
        # Among fractional serial days, an integer is midnight. Without them it is only a date.
        is_in_range = (numbers > _SERIAL_DAY_RANGE[0]) & (numbers < _SERIAL_DAY_RANGE[1])
        if (numbers != np.floor(numbers)).any() and is_in_range.all():
            offsets = np.rint(numbers * 86_400_000).astype("timedelta64[ms]")
            return pa.array(np.datetime64(_SERIAL_DAY_ZERO, "us") + offsets)
    return None


def _get_epoch_unit(minimum: float, maximum: float) -> float | None:
    """Return the ticks per second under which both bounds are plausible epochs."""
    low, high = _EPOCH_RANGE_S
    return next((unit for unit in (1, 1e3, 1e6, 1e9) if low < minimum / unit and maximum / unit < high), None)


def _cast_iso(texts: pa.Array) -> pa.Array | None:
    if pc.all(pc.greater(pc.binary_length(texts), len("2022-06-04 04"))).as_py():
        for time_type in (_NAIVE_TIME, TIME):
            with suppress(pa.ArrowInvalid):
                texts[:1].cast(time_type)
                return texts.cast(time_type)
    return None


def _get_offset(match: re.Match[str]) -> timedelta:
    offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    return -offset if match["sign"] == "-" else offset


def _parse_abbreviated(text: str, get_order: DateOrderGetter, zone: tzinfo) -> datetime | None:
    """Return in UTC a time that ends in a zone's abbreviation, which must be `zone`'s or unambiguous, or else None."""
    if not (match := _ABBREVIATED_TIME.fullmatch(text)):
        return None
    if (time := _parse_text(match[1], get_order)) is None or time.tzinfo:
        return time
    for fold in (0, 1):
        if (local := time.replace(tzinfo=zone, fold=fold)).tzname() == match[2]:
            return local.astimezone(UTC)
    hours = _UTC_OFFSETS_H.get(match[2])
    return None if hours is None else time.replace(tzinfo=UTC) - timedelta(hours=hours)


def _parse_text(text: str, get_order: DateOrderGetter) -> datetime | None:
    """Return the time in `text`: in UTC if it names a zone or is an epoch, and otherwise naive."""
    with suppress(ValueError):
        number = float(text.replace(",", "."))
        if ticks_per_second := _get_epoch_unit(number, number):
            return datetime.fromtimestamp(number / ticks_per_second, UTC)
        if _SERIAL_DAY_RANGE[0] < number < _SERIAL_DAY_RANGE[1] and not text.isdigit():
            return _SERIAL_DAY_ZERO + timedelta(milliseconds=round(number * 86_400_000))
    lowered = text[:60].lower()
    if (match := next(filter(None, (pattern.fullmatch(lowered) for pattern in _PATTERNS)), None)) is None:
        return None
    parts = match.groupdict()
    if match.re is _YEAR_LAST:
        # No locale writes the month first with dots.
        is_day_first = (
            int(parts["first"]) == int(parts["next"]) or parts["mark"] == "." or get_order(text) is DateOrder.DMY
        )
        parts["day"], parts["month"] = (parts["first"], parts["next"])[:: 1 if is_day_first else -1]
    with suppress(ValueError, OverflowError):
        month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.index(parts["month"]) + 1
        hour = int(parts["hour"]) % 12 + 12 * (parts["half"] == "pm") if parts["half"] else int(parts["hour"])
        year = int(parts["year"]) + 2000 * (len(parts["year"]) == 2)
        if (seconds := float((parts["second"] or "0").replace(",", "."))) < 61 and year > 1:
            time = datetime(year, month, int(parts["day"]), hour, int(parts["minute"]), tzinfo=UTC)
            time += timedelta(seconds=seconds)
            return time - _get_offset(match) if parts["utc"] or parts["sign"] else time.replace(tzinfo=None)
    return None
