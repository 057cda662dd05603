"""Parses the times that cameras, phones and recorders write into file and directory names.

A result is naive if its name states no zone.
"""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.ship3d.io.clock import Clock
from quaysight.ml.ship3d.io.timestamps import parse_time, parse_zone

_YEAR = r"(?:199|20\d)\d"
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_ISO_DATE = rf"{_YEAR}[-_./]?[01]\d[-_./]?[0-3]\d"
_DATE = (
    rf"(?<!\d)(?P<date>{_ISO_DATE}|{_YEAR}[-_.]\d\d?[-_.]\d\d?(?!\d)|[0-3]?\d[-_.][0-3]?\d[-_.]{_YEAR}"
    rf"|[0-3]?\d[-_. ]?{_MONTH_NAME}[-_. ]?{_YEAR}|{_MONTH_NAME} [0-3]?\d,? {_YEAR})"
)
_STAMP = re.compile(
    rf"{_DATE}(?P<gap>(?P<iso>t)|[t_ /,.-]{{0,3}}| at )"
    r"(?P<hour>[0-2]\d|\d(?=[.:-]))(?P<mark>[-_.:h]?)(?P<minute>[0-5]\d)"
    r"(?:(?!(?<=[.:h]\d\d)-\d\d[.:h]\d\d)[-_.:m]?(?P<second>[0-5]\d)"  # 09.00-10.00 is a range
    r"(?:(?P<point>[.,]|[-_s]?(?=\d{3}(?:\d{3})?(?!\d)))(?P<fraction>\d+))?s?)?(?!\d)"
    r"(?:[\s_]?(?P<half>[ap])(?:m|\.\s?m\.?)(?![a-z]))?"
    r"(?P<zone>z(?![a-z])|[_ ]?(?:utc|gmt)(?:[+-]\d\d?(?::?[034][05])?)?| ?[+-][01]\d:?(?:00|30|45)(?!\d)"
    r"|\+[01]\d[-_.](?:00|30|45)(?!\d)|(?(iso)-[01]\d[-_.][03]0(?![-_.]?\d)|(?!)))?"
)
_UTC_WORD = re.compile(r"(?<![a-z])(?:utc|gmt)(?![a-z]|[+-]\d\d?(?!\d))")
_ZONE_ABBREVIATION = re.compile(r"[_ -]((?:[ecmp][sd]|[ce]es?|a[ec][sd]|nz[sd]|[kjbi]s|hk|sg)t|msk)(?![a-z])")
_WESTERN_OFFSET = re.compile(r"-(?:0[1-9]|1[0-2])00|-0[239]30")
_MINUTE_SECOND = r"(?P<minute>[0-5]\d)[./](?P<second>[0-5]\d)"
_DIRECTORY_LAYOUTS = tuple(
    (re.compile(rf"(?<!\d)(?P<date>{_ISO_DATE})/{layout}[^/]*$"), zone)
    for layout, zone in (
        # Dahua: 2022-06-04/001/jpg/04/05/12[M][0@0][0].jpg
        (rf"\d{{3}}/(?:jpg|dav)/(?P<hour>[0-2]\d)/{_MINUTE_SECOND}\[", None),
        # Frigate, always in UTC: 2022-06-04/04/quay/05.12.mp4
        (r"(?P<hour>[0-2]\d)/[^/]+/(?P<minute>[0-5]\d)\.(?P<second>[0-5]\d)$", UTC),
        # Dahua's videos and others: 2022-06-04/001/dav/04/04.05.12-04.10.00[M].dav
        (
            r"(?:[^/]+/){1,3}(?P<hour>[0-2]\d)(?P<mark>[-_.:])(?P<minute>[0-5]\d)(?P=mark)(?P<second>[0-5]\d)(?!\d)",
            None,
        ),
        # A directory for each field: 2022/06/04/04/05/12.jpg
        (r"(?P<hour>[0-2]\d)/(?P<minute>[0-5]\d)/(?P<second>[0-5]\d)$", None),
    )
)
_MAX_DEPTH = 7
_EPOCH = re.compile(r"(?<![\da-z])([12]\d{9})((?:\d{3}){1,3}|\.\d+)?(?![\da-z])")
_MIN_EPOCH_S = 1.2e9
"""2008. Smaller numbers are counters, such as the 1000012345 of Android's gallery."""


def has_frame_counter(path: Path) -> bool:
    """Return True if the name ends like `120512-0031`, so that a sibling's `-0100` is no UTC offset either."""
    suffix = re.search(r"\d(-\d{4})$", path.stem)
    return bool(suffix and not _WESTERN_OFFSET.fullmatch(suffix[1]))


def parse_name_time(path: Path, clock: Clock, is_video: bool, has_counters: bool = False) -> datetime | None:
    """Return the date and time in the file's name. Raise BadInputError if its day and month are ambiguous."""
    return _convert_stamp(_STAMP.search(path.stem.lower()), clock, is_video, has_counters)


def parse_directory_time(path: Path, clock: Clock, is_video: bool) -> datetime | None:
    """Return the time of a path whose directories hold the date, such as 2022-06-04/120512.jpg."""
    stem = path.stem.lower()
    text = "/".join([*path.absolute().parent.parts[-_MAX_DEPTH:], stem]).lower()
    for layout, zone in _DIRECTORY_LAYOUTS:
        if (match := layout.search(text)) and (time := _parse_fields(match, clock)):
            return time.replace(tzinfo=zone)
    in_stem = (match for match in _STAMP.finditer(text) if match.start("hour") >= len(text) - len(stem))
    return _convert_stamp(next(in_stem, None), clock, is_video, False)


def parse_epoch_time(path: Path) -> datetime | None:
    """Return the name's Unix time, in seconds to nanoseconds. One in the future, such as 2026060412, is not one."""
    max_epoch_s = (datetime.now(UTC) + timedelta(days=365)).timestamp()
    for seconds, fraction in _EPOCH.findall(path.stem.lower()):
        if _MIN_EPOCH_S < int(seconds) < max_epoch_s:
            return datetime.fromtimestamp(int(seconds), UTC) + timedelta(seconds=float(f"0.{fraction.lstrip('.')}"))
    return None


def _convert_stamp(match: re.Match[str] | None, clock: Clock, is_video: bool, has_counters: bool) -> datetime | None:
    if match is None:
        return None
    # After a date, bare digits such as 0001, or 000123 in the date's directory, are more likely a counter.
    is_bare = not match["mark"] and match["gap"] != "t"
    if is_bare and (not match["second"] or ("/" in match["gap"] and match["hour"] == "00")):
        return None
    if (time := _parse_fields(match, clock, f"{match['half']}m" if match["half"] else "")) is None:
        return None
    fraction, zone = match["fraction"] or "0", (match["zone"] or "").strip("_ ")
    if not (is_video and match["point"] in ("_", "-") and len(fraction) == 6):  # Reolink appends the end time
        time += timedelta(seconds=float(f"0.{fraction}"))
    could_be_counter = re.fullmatch(r"-\d{4}", zone) and match["gap"] != "t"
    if could_be_counter and (has_counters or not _WESTERN_OFFSET.fullmatch(zone)):
        return time
    is_pixel_name = match.string[: match.start()].endswith("pxl_")  # Google's phones name files in UTC
    if is_pixel_name or (not zone and _UTC_WORD.search(match.string.rpartition("/")[2])):
        return time.replace(tzinfo=UTC)
    if not zone and (abbreviation := _ZONE_ABBREVIATION.match(match.string, match.end())):
        text = f"{time.isoformat(' ')} {abbreviation[1].upper()}"
        if (zoned := parse_time(text, lambda _: clock.get_date_order([text]), clock.zone or UTC)) is None:
            raise BadInputError(f"several zones are called {abbreviation[1].upper()}; set time_zone to the one meant")
        return zoned
    return time.replace(tzinfo=parse_zone(re.sub(r"(?<=\d)[-_.]", ":", zone)))


def _parse_fields(match: re.Match[str], clock: Clock, half: str = "") -> datetime | None:
    """Return the naive time of a match's date, hour, minute and second."""
    date = re.sub(rf"^({_YEAR})\D?(\d\d)\D?(\d\d)$", r"\1-\2-\3", match["date"]).replace("_", "-")
    text = f"{date} {match['hour']}:{match['minute']}:{match['second'] or '00'}{half}"
    time = parse_time(text, lambda _: clock.get_date_order([text]))
    return time and time.replace(tzinfo=None)
