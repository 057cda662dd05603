"""The time at which each NMEA sentence was logged.

In order of precedence: a tag block, a prefix, a suffix, a Gatehouse line, and the preceding GPS sentence.
"""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.ship3d.ais.formats.sentences import Sentences, slice_buffer, verify_checksums

_TAG_BLOCK = r"[\\,]c:(?P<time>\d+(?:\.\d+)?)"
_FIELD = (
    r"(?:^|[,;|\s\"\[])(?P<time>\d{10}(?:\d{3}){0,3}(?:\.\d+)?|(?:19|20)\d{6}[T_ ]?\d{6}Z?|"
    r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}[T_,;\s]+\d\d?:[\d:.]+(?:,\d{3}\b)?"
    r"(?: ?(?:[AP]M|Z|UTC|[A-Z]{1,3}T\b|MSK|[-+]\d[\d:]*))*)"
    r"(?:$|[,;|\s\")\]]|: )"
)
"""A timestamp among other fields."""
_GATEHOUSE = r"^\$PGHP,1,(?P<y>\d+),(?P<m>\d+),(?P<d>\d+),(?P<H>\d+),(?P<M>\d+),(?P<S>\d+),(?P<ms>\d+),"
_GPS_TIME = re.compile(
    rb"\$[A-Z]{2}(?:RMC,(?P<rmc>\d{6}(?:\.\d+)?),A(?:,[^,\n]*){6},(?P<date>\d{6})"
    rb"|ZDA,(?P<zda>\d{6}(?:\.\d+)?),(?P<day>\d\d),(?P<month>\d\d),(?P<year>\d{4}))[^*\n$!]*\*"
)
_MIN_COUNTER_STEP = 1280
"""One AIS slot in samples at 48 kHz. Epoch seconds in consecutive lines lie far closer together."""
_MAX_GPS_INTERVAL_S = 60
_MIN_SENTENCES_PER_GPS_TIME = 3
_DELAY_RANGE_S = (-3, 45)
"""From a fix to its logging. Outside this range the minute of the fix is ambiguous."""
_MIN_LAG_S, _MIN_LATE_FRACTION, _MIN_PLAUSIBLE_FRACTION = 8, 0.25, 0.85
"""A log lags if a quarter of its reports are 8 s late. In prompt logs up to 15 % are. Random seconds fail the last."""


class SentenceClock:
    """Finds the sentences' times in one log's chunks, which it must be given in order."""

    def __init__(self, warnings: Counter[str]) -> None:
        self._warnings, self._has_counter = warnings, False
        self._gps_time: tuple[str, float] | None = None
        self._count_since_gps, self._max_count_per_gps = 0, _MIN_SENTENCES_PER_GPS_TIME

    def find_times(self, sentences: Sentences, data: bytes) -> pa.Array:
        """Return each sentence's time as the log spells it, or null. `data` is the chunk."""
        times = _find_prefix_times(sentences.prefixes)
        if times.null_count and pc.any(pc.greater(pc.binary_length(sentences.suffixes), 5)).as_py():
            times = pc.coalesce(times, self._find_suffix_times(sentences.suffixes))
        if times.null_count and b"$PGHP" in data:
            times = pc.coalesce(times, _find_gatehouse_times(sentences))
        if times.null_count == len(times) and (self._gps_time or b"RMC," in data or b"ZDA," in data):
            times = self._find_gps_times(sentences, data)
        return times

    def _find_suffix_times(self, suffixes: pa.Array) -> pa.Array:
        """Return the first timestamp after each sentence, unless it is a sample counter, as `rtl_ais -I` appends."""
        lone_integers = _extract_time(suffixes[:1000], r"^,(?P<time>\d{1,10})\s*$").drop_null().cast(pa.int64())
        if len(lone_integers) > 1:
            self._has_counter |= bool(np.median(np.diff(lone_integers.to_numpy())) >= _MIN_COUNTER_STEP)
        if self._has_counter:
            self._warnings["the number after the checksum is a sample counter, not a time"] += len(suffixes)
            return pa.nulls(len(suffixes), pa.string())
        return _extract_time(suffixes, _FIELD)

    def _find_gps_times(self, sentences: Sentences, data: bytes) -> pa.Array:
        """Return the time of the RMC or ZDA sentence before each AIS sentence, or null once the GPS has stopped."""
        matches = list(_GPS_TIME.finditer(data))
        spans = np.array([(match.start() + 1, match.end()) for match in matches], int).reshape(-1, 2)
        is_valid = verify_checksums(sentences.buffer, *spans.T)
        fixes = [self._gps_time, *(_format_gps_time(m) for m, valid in zip(matches, is_valid, strict=True) if valid)]
        # Interval 0 continues the previous chunk's last one.
        intervals = np.searchsorted(spans[is_valid, 0], sentences.starts)
        counts = np.bincount(intervals, minlength=len(fixes))
        ranks = np.arange(len(intervals)) - (np.cumsum(counts) - counts)[intervals]
        ranks[intervals == 0] += self._count_since_gps
        counts[0] += self._count_since_gps
        durations = np.diff([fix[1] if fix else np.nan for fix in fixes]) % 86_400
        short_counts = counts[:-1][durations <= _MAX_GPS_INTERVAL_S]
        self._max_count_per_gps = int(short_counts.max(initial=self._max_count_per_gps))
        self._gps_time, self._count_since_gps = fixes[-1], int(counts[-1])
        # In an open-ended or long interval, only as many sentences as a short one can hold are known to be recent.
        times = pa.array([fix and fix[0] for fix in fixes], pa.string())
        return times.take(pa.array(intervals, mask=ranks >= self._max_count_per_gps))


def correct_logging_delay(times: pa.Array, fix_seconds: FloatArray, delay_counts: Counter[str]) -> pa.Array:
    """Return `times` moved to the UTC second that each report gives for its fix, if the log lags behind its reports.

    In a prompt log, a report whose second disagrees has a wrong transponder clock, so its logging time is kept.
    Second 0 is ignored, because encoders without a clock send it. `delay_counts` accumulates over the log's batches.
    """
    microseconds = times.cast(pa.int64()).fill_null(0).to_numpy()
    delays = (microseconds // 10**6 - fix_seconds - _DELAY_RANGE_S[0]) % 60 + _DELAY_RANGE_S[0]
    has_second = (fix_seconds > 0) & (fix_seconds < 60) & (microseconds > 0)
    is_plausible = has_second & (delays <= _DELAY_RANGE_S[1])
    is_late = is_plausible & (delays >= _MIN_LAG_S)
    delay_counts.update(all=int(has_second.sum()), plausible=int(is_plausible.sum()), late=int(is_late.sum()))
    is_lagging = delay_counts["late"] > _MIN_LATE_FRACTION * delay_counts["all"]
    if not is_lagging or delay_counts["plausible"] < _MIN_PLAUSIBLE_FRACTION * delay_counts["all"]:
        return times
    shifts = np.where(is_plausible & (delays > 0), delays * 10**6 + microseconds % 10**6, 0).astype(np.int64)
    return pc.subtract(times, pa.array(shifts, pa.duration("us")))


def _format_gps_time(match: re.Match[bytes]) -> tuple[str, float]:
    """Return an RMC or ZDA sentence's time in ISO 8601, and in seconds since midnight."""
    clock = (match["rmc"] or match["zda"]).decode()
    date = match["date"]
    day, month, year = (date[:2], date[2:4], b"20" + date[4:]) if date else match.group("day", "month", "year")
    text = f"{b'-'.join((year, month, day)).decode()}T{clock[:2]}:{clock[2:4]}:{clock[4:13]}Z"
    return text, int(clock[:2]) * 3600 + int(clock[2:4]) * 60 + float(clock[4:])


def _find_prefix_times(prefixes: pa.Array) -> pa.Array:
    """Return the tag block's `c:`, or else the timestamp that precedes the sentence and its tag block."""
    is_tagged = pc.ends_with(prefixes, "\\")
    tag_times = _extract_time(prefixes, _TAG_BLOCK) if pc.any(is_tagged).as_py() else None
    if tag_times is not None:
        if not tag_times.null_count:
            return tag_times
        prefixes = pc.list_element(pc.split_pattern(prefixes, "\\", max_splits=1), 0)
    times = pc.ascii_trim(prefixes, " \t,;:|[]()<>\"'-")
    if pc.any(pc.match_substring_regex(times[:1000], r"[,;|\t\]]|[a-zA-Z]{2}| .* ")).as_py():
        times = pc.coalesce(_extract_time(times, _FIELD), times)
    times = pc.if_else(pc.equal(times, ""), None, times)
    return times if tag_times is None else pc.coalesce(tag_times, times)


def _extract_time(texts: pa.Array, pattern: str) -> pa.Array:
    encoded = texts.dictionary_encode()  # neighbouring lines often share these, and encoding costs less than a regex
    return pc.struct_field(pc.extract_regex(encoded.dictionary, pattern), "time").take(encoded.indices)


def _find_gatehouse_times(sentences: Sentences) -> pa.Array:
    """Return the time of a $PGHP line that directly precedes the sentence's."""
    filled_lines = np.append(0, np.flatnonzero(np.diff(sentences.newlines) > 1))
    previous = filled_lines[np.maximum(np.searchsorted(filled_lines, sentences.line_indices) - 1, 0)]
    lines = slice_buffer(sentences.buffer, sentences.newlines + 1).take(previous).cast(pa.string())
    year, month, day, hour, minute, second, millisecond = (
        pc.ascii_lpad(field, width, "0")
        for field, width in zip(pc.extract_regex(lines, _GATEHOUSE).flatten(), (4, 2, 2, 2, 2, 2, 3), strict=True)
    )
    return pc.binary_join_element_wise(
        year, "-", month, "-", day, " ", hour, ":", minute, ":", second, ".", millisecond, "Z", ""
    )
