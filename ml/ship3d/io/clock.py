"""A camera's clock settings, and the conversion of its times to UTC."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, partial
from typing import Self

from quaysight.ml.common.errors import BadInputError, QuaysightError
from quaysight.ml.common.io.text import TextRow, TextTable
from quaysight.ml.ship3d.io.camera_file import CameraFile
from quaysight.ml.ship3d.io.timestamps import infer_date_order, parse_time, parse_zone
from quaysight.ml.ship3d.options import DateOrder

TIME_COLUMNS = {
    "time": "time timestamp datetime epoch unixtime",
    "utc": "utc timeutc utctime timestamputc datetimeutc",
    "date": "date",
}
"""Header spellings, for `find_table`, of the columns that `Clock.parse_rows` reads."""
_MIN_FPS = 1e-5
_SUMMARY_LABEL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)


@dataclass(frozen=True)
class Clock:
    """The user's settings for the interpretation of frame times."""

    zone: tzinfo | None = None
    """Of times that name none. None if the user has not stated it."""
    offset_s: float = 0.0
    start: datetime | None = None
    """In UTC, without `offset_s`."""
    fps: float | None = None
    date_order: DateOrder | None = None
    start_lacks_zone: bool = False

    @classmethod
    def from_options(
        cls,
        file: CameraFile | None,
        start: str | datetime | None = None,
        fps: float | None = None,
        date_order: DateOrder | None = None,
    ) -> Self:
        """Return the clock of a camera file and the user's options."""
        if fps is not None and not (math.isfinite(fps) and fps >= _MIN_FPS):
            raise QuaysightError(f"fps must be above 0, got {fps}")
        clock = cls(file.zone if file else None, file.clock_offset_s if file else 0.0, None, fps, date_order)
        if start is None:
            return clock
        parse = partial(parse_time, str(start).strip(), lambda date: clock.get_date_order([date]))
        if (time := parse(clock.zone or UTC)) is None:
            raise QuaysightError(f"the start {start!r} is no date and time; write it as 2022-06-04T04:05:12Z")
        return replace(clock, start=time, start_lacks_zone=not clock.zone and time != parse(timezone.max))

    def get_date_order(self, texts: Sequence[str]) -> DateOrder:
        """Return the user's date order, or else the one that `texts` prove. Raise BadInputError if there is none."""
        with suppress(BadInputError):
            return self.date_order or infer_date_order(texts, texts[0])
        raise BadInputError(
            f"the date order is ambiguous: {texts[0]!r} may be day or month first; "
            "put the year first, or give --date-order dmy or mdy"
        )

    def localize_time(self, time: datetime) -> datetime:
        """Return `time` with the clock's zone, or UTC, if it has none. Raise BadInputError if that is ambiguous."""
        local = time if time.tzinfo else time.replace(tzinfo=self.zone or UTC)
        if local.utcoffset() != local.replace(fold=1).utcoffset():
            raise BadInputError(f"{time} is in the hour in which the clocks change; add its offset from UTC")
        return local

    def correct_time(self, time: datetime) -> datetime:
        """Return an aware `time` in UTC, with `offset_s` added."""
        return time.astimezone(UTC) + timedelta(seconds=self.offset_s)

    def parse_rows(self, table: TextTable) -> Iterator[tuple[TextRow, float]]:
        """Yield each data row of a table that has TIME_COLUMNS, with its corrected time in epoch seconds."""
        if not (key := next((key for key in ("utc", "time", "date") if key in table.columns), None)):
            raise BadInputError("its header has no time column; add one")
        header_zone = UTC if key == "utc" else parse_zone(table.units.get(key, ""))
        rows = [row for row in table.rows if row.has_digits and not _SUMMARY_LABEL.fullmatch(row.cells[0])]
        texts = [table.get_text(row, key) for row in rows]
        dated = [f"{table.get_text(row, 'date')} {text}".strip() for row, text in zip(rows, texts, strict=True)]
        texts = dated if texts and re.match(r"\d\d?:", texts[0]) else texts
        get_order = cache(lambda: self.get_date_order(texts))
        for row, text in zip(rows, texts, strict=True):
            if (time := parse_time(text, lambda _: get_order(), header_zone or self.zone or UTC)) is None:
                raise BadInputError(f"line {row.line} has no date and time; write it as 2022-06-04T04:05:12Z")
            yield row, self.correct_time(time).timestamp()
