"""Decides when each photo was taken and each video began. TimeSource lists the sources in their order of trust."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from enum import StrEnum
from pathlib import Path

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.ship3d.io.clock import Clock
from quaysight.ml.ship3d.io.path_times import parse_directory_time, parse_epoch_time, parse_name_time


class TimeSource(StrEnum):
    NAME = "name"
    DIRECTORY = "directory"
    EXIF = "exif"
    QUICKTIME = "quicktime"
    EPOCH = "epoch"
    START = "start"
    CONTAINER = "container"
    """Last, because it may hold local time or the time of an export."""


_PRECISE_SOURCES = (TimeSource.EXIF, TimeSource.EPOCH)
"""These add their fraction of a second to a time that has none."""
_TOLERANCE_S = 5.0
"""Devices name and tag a file at slightly different moments, and round both to the second."""
_ZONE_STEP_S, _MAX_ZONE_S = 900, 14 * 3600
_MIN_YEAR = 1991
"""A camera whose clock was never set writes 1904, 1970 or 1980."""
_GOPRO_NAME = re.compile(r"(g[hxlp]\d\d|gopr)\d{4}", re.IGNORECASE)

NO_TIME = "it has no time; put one in its name, such as 20220604T040512Z, or give start (and fps for photos)"
_ASSUMED_UTC = "its time names no zone, and is taken as UTC; if it is local, set time_zone in the camera file"
_CONTAINER_ONLY = (
    "its time comes only from its creation_time tag, taken as {zone}; "
    "some cameras and editors write another zone or the time of export, so give start if it is wrong"
)


@dataclass
class TimeResolver:
    """Receives files in natural order, since those without a time follow one another from the clock's start."""

    clock: Clock
    directories_with_counters: set[Path] = field(default_factory=set)
    warnings: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each kind of warning, each file's message by its source."""
    next_start: datetime | None = None
    """Where the next file without a time begins, before the clock's offset. The caller advances it."""
    _is_first: bool = True
    _container_shift: timedelta | None = None

    def __post_init__(self) -> None:
        self.next_start = self.clock.start

    def add_warning(self, source: str, message: str, kind: str | None = None) -> None:
        """Record the first `message` of each `kind`, by default the message itself, for the file `source`."""
        self.warnings.setdefault(kind or message, {}).setdefault(source, message)

    def discard_warnings(self, source: str) -> None:
        for messages in self.warnings.values():
            messages.pop(source, None)

    def summarize_warnings(self) -> Iterator[tuple[str, str]]:
        """Yield the first file's source and one message for each kind of warning."""
        for messages in filter(None, self.warnings.values()):
            source, message = next(iter(messages.items()))
            yield source, message + (f" (likewise {len(messages) - 1} more of the files)" if len(messages) > 1 else "")

    def resolve_photo(self, source: str, path: Path, exif_time: str | None) -> tuple[datetime | None, str | None]:
        """Return the photo's aware time, before the clock's offset, and its `time_source`. Both may be None."""
        return self._resolve(source, path, {TimeSource.EXIF: _parse_tag(exif_time)}, is_video=False)

    def resolve_video(
        self, source: str, path: Path, tags: Mapping[str, str], duration_s: float
    ) -> tuple[datetime | None, str | None]:
        """Return the same as `resolve_photo`, for the video's first frame."""
        created = _parse_tag(tags.get("creation_time"))
        if created and any(key.startswith("com.android.") for key in tags):  # Android stamps the end
            created -= timedelta(seconds=duration_s)
        elif created and (_GOPRO_NAME.fullmatch(path.stem) or "GoPro" in tags.get("handler_name", "")):
            created = created.replace(tzinfo=None)  # GoPro writes local time
        recorded = _parse_tag(tags.get("com.apple.quicktime.creationdate"))
        return self._resolve(source, path, {TimeSource.QUICKTIME: recorded, TimeSource.CONTAINER: created}, True)

    def _resolve(
        self, source: str, path: Path, tags: dict[TimeSource, datetime | None], is_video: bool
    ) -> tuple[datetime | None, str | None]:
        has_counters = path.parent in self.directories_with_counters
        parsers: dict[TimeSource, Callable[[], datetime | None]] = {
            TimeSource.NAME: lambda: parse_name_time(path, self.clock, is_video, has_counters),
            TimeSource.DIRECTORY: lambda: (
                None if TimeSource.NAME in times else parse_directory_time(path, self.clock, is_video)
            ),
            TimeSource.EPOCH: lambda: parse_epoch_time(path),
        }
        times: dict[TimeSource, datetime] = {}
        errors: list[str] = []
        for kind in TimeSource:
            try:
                if time := parsers[kind]() if kind in parsers else tags.get(kind):
                    times[kind] = time
            except BadInputError as error:
                errors.append(str(error))
        if TimeSource.QUICKTIME in times:  # then creation_time is only that of the export
            times.pop(TimeSource.CONTAINER, None)
        is_first, self._is_first = self._is_first, False
        if self.next_start and times.keys() <= {TimeSource.CONTAINER}:
            return self._follow_start(source, self.next_start, times.get(TimeSource.CONTAINER)), TimeSource.START.value
        if is_first and self.clock.start:
            times[TimeSource.START] = self.clock.start
        while times:
            kind = next(iter(times))
            try:
                return self._reconcile(source, kind, times.pop(kind), times)
            except BadInputError as error:
                errors.append(str(error))
        self.add_warning(source, errors[0] if errors else NO_TIME, "ambiguous" if errors else None)
        return None, None

    def _follow_start(self, source: str, start: datetime, created: datetime | None) -> datetime:
        """Return `start`, or a later time that keeps the pause which creation_time shows since the first video."""
        if self.clock.start_lacks_zone:
            self.add_warning(source, _ASSUMED_UTC)
        if created is None:
            return start
        created = created if created.tzinfo else created.replace(tzinfo=self.clock.zone or UTC)
        if self._container_shift is None:
            self._container_shift = start - created
            self._check_agreement(source, TimeSource.START, start, TimeSource.CONTAINER, created)
        shifted = created + self._container_shift
        return shifted if (shifted - start).total_seconds() > _TOLERANCE_S else start

    def _reconcile(
        self, source: str, kind: TimeSource, time: datetime, others: dict[TimeSource, datetime]
    ) -> tuple[datetime, str]:
        """Return `time` made aware, by the zone that another source proves if it has none, and its `time_source`."""
        label = kind.value
        for other_kind, other in others.items():
            if time.tzinfo is None and other.tzinfo and (offset := _find_utc_offset(time, other)) is not None:
                is_tag = other_kind in (TimeSource.EXIF, TimeSource.QUICKTIME)
                is_tag_zone = is_tag and offset in (other.utcoffset(), timedelta())
                # A creation_time that equals the name may be local as well, so it proves nothing.
                if is_tag_zone or (not self.clock.zone and (offset or other_kind is not TimeSource.CONTAINER)):
                    time, label = time.replace(tzinfo=timezone(offset)), f"{kind}+{other_kind}"
        is_zone_assumed, time = time.tzinfo is None and not self.clock.zone, self.clock.localize_time(time)
        if kind is TimeSource.CONTAINER:
            self.add_warning(source, _CONTAINER_ONLY.format(zone=time.tzinfo))
        elif is_zone_assumed:
            self.add_warning(source, _ASSUMED_UTC)
        for other_kind, other in others.items():
            offset = _find_utc_offset(other, time)
            may_be_local = other.tzinfo is None or other_kind is TimeSource.CONTAINER
            is_any_zone = other.tzinfo is None and not (self.clock.zone or is_zone_assumed)
            if offset is not None and (is_any_zone or (may_be_local and offset == time.utcoffset())):
                other = other.replace(tzinfo=timezone(offset))
            other = other if other.tzinfo else other.replace(tzinfo=self.clock.zone or UTC)
            self._check_agreement(source, kind, time, other_kind, other)
            if not time.microsecond and 0 < (other - time).total_seconds() < 1 and other_kind in _PRECISE_SOURCES:
                time += other - time
        return time, label

    def _check_agreement(
        self, source: str, kind: TimeSource, time: datetime, other_kind: TimeSource, other: datetime
    ) -> None:
        if abs((time - other).total_seconds()) > _TOLERANCE_S:
            used, unused = (f"{value.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" for value in (time, other))
            message = f"its times disagree: {kind} gives {used}, which is used, and {other_kind} gives {unused}"
            advice = "if the first is wrong, check time_zone, or put the time and its UTC offset in the name"
            self.add_warning(source, f"{message}; {advice}", kind + other_kind)


def _find_utc_offset(local: datetime, instant: datetime) -> timedelta | None:
    """Return the UTC offset at which the wall-clock reading of `local` is `instant`, if a zone has it."""
    difference_s = (local.replace(tzinfo=UTC) - instant).total_seconds()
    offset_s = round(difference_s / _ZONE_STEP_S) * _ZONE_STEP_S
    is_zone = abs(difference_s - offset_s) <= _TOLERANCE_S and abs(offset_s) <= _MAX_ZONE_S
    # Few zones are not whole hours, so other offsets are more likely a wrong clock.
    is_zone &= offset_s % 3600 == 0 or offset_s / 3600 in (-3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 9.5, 10.5)
    return timedelta(seconds=offset_s) if is_zone else None


def _parse_tag(text: str | None) -> datetime | None:
    """Return the ISO 8601 time of a tag. FFmpeg joins repeated tags with a semicolon."""
    text = (text or "").partition(";")[0].strip()
    with suppress(ValueError):
        if len(text) > len("2022-06-04") and _MIN_YEAR <= (time := datetime.fromisoformat(text)).year < 3000:
            return time
    return None
