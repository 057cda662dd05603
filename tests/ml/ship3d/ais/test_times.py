from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.ship3d.ais.formats import archives
from support.ais import (
    EPOCH,
    MMSI,
    TIME,
    add_checksum,
    add_tag_block,
    encode_parquet,
    encode_position,
    read_column,
    read_log,
)

POSITION = encode_position()
SPELLINGS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y%m%d_%H%M%S",
    "%Y%m%d%H%M%S",
    "%d/%m/%Y %H:%M:%S",
    "%d-%b-%y %I:%M:%S %p",
    "%B %d %Y %H:%M:%S UTC",
    "%Y/%m/%d %H:%M:%S%z",
]


def build_table(header, value):
    return f"mmsi,{header},lat,lon\n{MMSI},{value},0,0\n"


def has_warning(report, text):
    return any(text in cause for cause in report.warnings)


@given(st.integers(10**9, 3 * 10**9).map(lambda epoch: datetime.fromtimestamp(epoch, UTC)), st.sampled_from(SPELLINGS))
def test_times_are_parsed_in_any_spelling(time, spelling):
    assert read_column(build_table("time", time.strftime(spelling)), "time", date_order="dmy") == [time]


def test_ambiguous_date_is_an_error_unless_the_file_or_an_option_settles_it(monkeypatch):
    log = "mmsi,time,lat,lon\n" + "1,01/06/2018 10:00,0,0\n" * 1000
    rows, report = read_log(log)
    assert not rows and "'01/06/2018 10:00'" in report.fault and "--date-order" in report.fault
    assert read_column(log, "time", date_order="mdy")[0].month == 1
    assert read_column(log.replace("time", "time (dd/mm/yyyy hh:mm)"), "time")[0].month == 6
    monkeypatch.setattr(archives, "CHUNK_SIZE", 100)
    assert read_column(log + "1,13/06/2018 10:00,0,0\n", "time")[0].month == 6


@pytest.mark.parametrize(
    ("header", "value", "time_zone", "is_assumed"),
    [
        ("time", "2022-06-14 12:05:09", None, True),
        ("time", "14.06.2022 12:05:09", None, True),
        ("time", "2022-06-14 12:05:09", "UTC", False),
        ("time", "2022-06-14 21:05:09", "asia/seoul", False),
        ("time", "14.06.2022 14:05:09", "Europe/Oslo", False),
        ("time", "2022-06-14 12:05:09Z", "Asia/Seoul", False),
        ("date_time_utc", "2022-06-14 12:05:09", "Asia/Seoul", False),
        ("Time (UTC-07:00)", "2022-06-14 05:05:09", None, False),
        ("Time (KST)", "2022-06-14 21:05:09", "+09:00", False),
        ("Time (date-time)", "2022-06-14 12:05:09", None, True),
        ("time", "2022-06-14 14:05:09 CEST", None, False),
        ("time", "2022-06-14 17:35:09 IST", "Asia/Kolkata", False),
        ("time", "Tue Jun 14 2022 14:05:09 GMT+0200 (Central European Summer Time)", None, False),
        ("Time,Time zone", "2022-06-14 14:05:09,+02:00", "Asia/Seoul", False),
        ("Time,tz", "2022-06-14 08:05:09,America/New_York", None, False),
        ("Time (UTC),Time zone", "2022-06-14 12:05:09,+02:00", None, False),
        ("Time (LT),Time (UTC)", "2022-06-14 14:05:09,2022-06-14 12:05:09", None, False),
        ("last_position_epoch", EPOCH, None, False),
        ("timestamp_ms", EPOCH * 1000, None, False),
    ],
)
def test_zone_comes_from_the_value_then_the_header_then_the_option(header, value, time_zone, is_assumed):
    [row], report = read_log(build_table(header, value), time_zone=time_zone)
    assert (row["time"], has_warning(report, "read as UTC")) == (TIME, is_assumed)


def test_ambiguous_zone_abbreviation_is_named_in_a_warning():
    assert has_warning(read_log(build_table("time", "2022-06-14 17:35:09 IST"))[1], "zone abbreviation")


def test_spreadsheet_serial_days_include_midnight():
    log = build_table("time", 44726) + f"{MMSI},44726.50357639,0,0"
    assert read_column(log, "time") == [datetime(2022, 6, 14, tzinfo=UTC), TIME]


def test_naive_parquet_timestamps_take_the_zone_option():
    log = encode_parquet({"mmsi": [MMSI], "time": [TIME.replace(hour=21, tzinfo=None)], "lat": [0], "lon": [0]})
    assert read_column(log, "time", time_zone="Asia/Seoul") == [TIME] and has_warning(read_log(log)[1], "read as UTC")


@pytest.mark.parametrize("header", ["Time (KST)", "local_time"])
def test_unknown_zone_in_a_header_is_an_error(header):
    assert "--ais-time-zone" in read_log(build_table(header, "2022-06-14 21:05:09"))[1].fault


@pytest.mark.parametrize(
    "log",
    [
        POSITION,
        f"2022-06-14 21:05:09 IST {POSITION}",
        build_table("time", ""),
        build_table("zaman", EPOCH),
        build_table("time", "2022-10-30 02:30:00"),
        add_tag_block(f"c:{EPOCH}", POSITION).replace("c:16", "c:17"),
        "\n".join(f"{POSITION},{1_600_000_000 + 480_000 * index}" for index in range(3)),
        "\n".join(f"{POSITION},{999_760_000 + 480_000 * index}" for index in range(3)),
        f"${add_checksum('GPRMC,120509.00,V,,,,,,,140622,,,N')}\n{POSITION}",
        f"$GPZDA,120509,14,06,2022,00,00*00\n{POSITION}",
    ],
)
def test_report_without_a_trustworthy_time_gets_null_and_a_warning(log):
    rows, report = read_log(log, time_zone="Europe/Oslo")
    assert {row["time"] for row in rows} == {None} and has_warning(report, "without a time")


def test_gps_time_expires_when_the_gps_stops():
    times = read_column(f"${add_checksum('GPZDA,120509,14,06,2022,,')}\n" + f"{POSITION}\n" * 50, "time")
    assert times == [TIME] * 3 + [None] * 47


@pytest.mark.parametrize(
    ("delays", "expected_shifts"),
    [([18], [18]), ([12, 20, 3], [12, 20, 3]), ([1, 0, 2, 1, 30], [0] * 5), ([50], [0])],
    ids=["late", "late across a minute", "prompt with a wrong transponder clock", "ambiguous minute"],
)
def test_fix_second_replaces_the_logging_time_of_a_lagging_log(delays, expected_shifts):
    log = "\n".join(add_tag_block(f"c:{EPOCH}", encode_position(second=(EPOCH - delay) % 60)) for delay in delays)
    assert read_column(log, "time") == [TIME - timedelta(seconds=shift) for shift in expected_shifts]
