import bz2
import gzip
import json
import lzma
import math
import zipfile
from compression import zstd
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.ship3d.ais.formats import archives
from quaysight.pipelines import ships
from support.ais import (
    EPOCH,
    FIX,
    MMSI,
    TABLE,
    TIME,
    add_checksum,
    add_tag_block,
    encode_parquet,
    encode_position,
    encode_sentences,
    read_column,
    read_log,
)

POSITION = encode_position()
MOTION = {"timestamp": EPOCH, "sog": 10.4, "cog": 295.1}
RECORD = {"mmsi": MMSI, "lat": 51.5, "lon": -6.25} | MOTION
COLUMNS = {name: [value] for name, value in RECORD.items()}
WITHOUT_POSITION = {name: values for name, values in COLUMNS.items() if name not in ("lat", "lon")}
ROW = "244009864,2022-06-14 12:05:09,51.5,-6.25,10.4,295.1"
POINT, OTHER_POINT = {"lat": 51.5, "lon": -6.25}, {"lat": 3, "lon": 4}
SIGNAL_K = {
    "position": {"latitude": 51.5, "longitude": -6.25},
    "speedOverGround": 10.4 * 1852 / 3600,
    "courseOverGroundTrue": math.radians(295.1),
}
SIGNAL_K_UPDATE = {"timestamp": EPOCH, "values": [{"path": f"navigation.{k}", "value": v} for k, v in SIGNAL_K.items()]}
LOGS = {
    "json with a destination": json.dumps({"mmsi": MMSI, "destination": OTHER_POINT, "where": POINT} | MOTION),
    "json with a prediction": json.dumps(
        {"mmsi": MMSI, "last_known_position": POINT | MOTION, "predicted_position": OTHER_POINT | MOTION}
    ),
    "json with a list of predictions": json.dumps(RECORD | {"predictions": [OTHER_POINT | MOTION] * 2}),
    "json with an unknown position": json.dumps({"mmsi": MMSI, "position": POINT, "berth": OTHER_POINT} | MOTION),
    "json with a copy of its position": json.dumps({"mmsi": MMSI, "motion": POINT | MOTION} | POINT),
    "json value with a unit": json.dumps(RECORD | {"sog": {"value": 19.2608, "unit": "km/h"}}),
    "json value keyed by its unit": json.dumps(RECORD | {"sog": {"kmh": 19.2608}}),
    "json after a status": json.dumps([{"ERROR": False}, [RECORD]]),
    "mqtt topic": f"vessels-v2/{MMSI}/location {json.dumps(POINT | MOTION)}",
    "signal k delta": json.dumps({"context": f"vessels.urn:mrn:imo:mmsi:{MMSI}", "updates": [SIGNAL_K_UPDATE]}),
    "signal k model": json.dumps(
        {"mmsi": MMSI, "navigation": {name: {"value": value, "timestamp": EPOCH} for name, value in SIGNAL_K.items()}}
    ),
    "dotted names": f"mmsi,time,navigation.position.latitude,navigation.position.longitude,sog,cog\n{ROW}",
    "caption": f"Speeds in km/h; times are UTC+2\nmmsi,time,lat,lon,speed,cog\n{MMSI},2022-06-14 14:05:09,51.5,-6.25,"
    "19.2608,295.1",
    "untitled hemispheres": f"mmsi,time,lat,,lon,,sog,cog\n{MMSI},{EPOCH},51.5,N,6.25,W,10.4,295.1",
    "degrees and minutes": f"mmsi;time;lat;lon;sog;cog\n{MMSI};{EPOCH};N 51 30,000;006-15-00W;10,4;295,1",
    "packed degrees": f"mmsi,time,lat,lon,sog,cog\n{MMSI},{EPOCH},5130.000N,00615.000W,10.4,295.1",
    "vesselfinder": f"mmsi,time,lat,lon,sog,cog,AISTYPE\n{ROW},70",
    "ais-catcher screen": f"{POSITION} ( MSG: 1, REPEAT: 0, MMSI: {MMSI}, timestamp: 20220614120509)",
    "zone abbreviation": f"2022-06-14 14:05:09 CEST {POSITION}",
    "tag block": add_tag_block(f"s:quay,c:{EPOCH}", POSITION),
    "tag block in milliseconds": add_tag_block(f"c:{EPOCH}000", POSITION),
    "kystverket group": add_tag_block(f"c:{EPOCH}", POSITION).replace("c:", "g:1-1-9999,c:", 1),
    "epoch prefix": f"{EPOCH} {POSITION}",
    "bracketed prefix": f"[2022-06-14 14:05:09+02:00] {POSITION}\r\n",
    "day-first prefix": f"14/06/2022 12:05:09;{POSITION}",
    "signal k": f"{EPOCH}000;N;$GPGLL,4916.45,N*00\n{EPOCH}000;N;{POSITION}",
    "opencpn": f'timestamp,type,id,message\n2022-06-14T12:05:09.000Z,NMEA0183,,"{POSITION}"',
    "zone in the header of sentences": f"id,Time (UTC+2),message\n7,2022-06-14 14:05:09,{POSITION}",
    "uscg suffix": f"{POSITION},r003669987,{EPOCH},{EPOCH - 60}",
    "gatehouse": f"# quay\n$GPGLL,4916.45,N*00\n$PGHP,1,2022,6,14,12,5,9,0,219,,2190048,1,28*23\n\n{POSITION}",
    "gps rmc": f"${add_checksum('GPRMC,120509.00,A,3504.47,N,12905.22,E,0.0,,140622,,,A')}\n{POSITION}",
    "gps zda": f"${add_checksum('GNZDA,120509,14,06,2022,00,00')}\n{POSITION}",
    "ais-catcher post": json.dumps({"msgs": [{"rxtime": "20220614120509", "nmea": [POSITION]}]}, indent=1),
    "ais-catcher toa": "# quay\n" + json.dumps({"class": "AIS", "toa": EPOCH + 0.0, "mmsi": MMSI, "nmea": [POSITION]}),
    "sentence under any key": json.dumps({"ts": EPOCH, "data": {"line": POSITION}}),
    "json array": json.dumps([RECORD]),
    "json keyed by mmsi": json.dumps({"ships": {str(MMSI): {"lat": 51.5, "lon": -6.25} | MOTION}}),
    "json track": json.dumps({"mmsi": MMSI, "time": 0, "points": [{"lat": 51.5, "lon": -6.25} | MOTION]}),
    "json with a receiver": json.dumps({"report": RECORD, "receiver": {"lat": 1, "lon": 2}}),
    "geojson": json.dumps(
        {"features": [{"geometry": {"coordinates": [-6.25, 51.5]}, "properties": {"mmsi": MMSI} | MOTION}]}
    ),
    "csv": TABLE,
    "minus sign": TABLE.replace("-6.25", "\N{MINUS SIGN}6.25"),
    "gzip": gzip.compress(TABLE.encode()),
    "zstandard": zstd.compress(TABLE.encode()),
    "bzip2": bz2.compress(TABLE.encode()),
    "xz": lzma.compress(TABLE.encode()),
    "cp1252": TABLE.encode("cp1252"),
    "utf-16": TABLE.replace(",", "\t").encode("utf-16"),
    "cp949": f"MMSI,일시,위도,경도,SOG,COG\n{ROW}".encode("cp949"),
    "gbk": f"MMSI,时间,纬度,经度,航速,航向\n{ROW}".encode("gbk"),
    "title": ("Port log, June\n\n" + TABLE.upper() + ",,,,,,,\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "decimal comma": TABLE.replace(",", ";").replace(".", ",").replace("2022-06-14T", "14.06.2022 "),
    "short row": TABLE.replace(",Ægir", ""),
    "date column": "Longitude (deg)|Latitude (deg)|Date|Time|Mmsi|Speed [kn]|Course\n"
    "-6.25|51.5|6/14/2022|12:05:09 PM|244009864.0|10.4|295.1",
    "hemisphere columns": f"mmsi,time,lat,N/S,lon,E/W,sog,cog\n{MMSI},{EPOCH},51.5,N,6.25,W,10.4,295.1",
    "table with sentences": f'mmsi,time,lat,lon,sog,cog,raw\n{ROW},"{POSITION}"',
    "wide header": "mmsi,time,lat,lon,sog,cog"
    + "".join(f",sensor_channel_{i:04}" for i in range(1100))
    + f"\n{ROW}"
    + ",0" * 1100,
    "wkt": f"mmsi,time,geom,sog,cog\n{MMSI},{EPOCH},POINT (-6.25 51.5),10.4,295.1",
    "parquet category": encode_parquet(COLUMNS | {"ship_type": pa.array(["Cargo"]).dictionary_encode()}),
    "parquet float32": encode_parquet(COLUMNS | {"sog": pa.array([10.4], pa.float32())}),
    "parquet of sentences": encode_parquet({"time": [TIME], "nmea": [POSITION]}),
    "geoparquet": encode_parquet(WITHOUT_POSITION | {"geometry": [shapely.Point(-6.25, 51.5).wkb]}),
    "geoarrow": encode_parquet(WITHOUT_POSITION | {"geometry": [{"x": -6.25, "y": 51.5}]}),
}


@pytest.mark.parametrize("name", LOGS)
def test_reader_gives_the_same_fix_in_every_format(name):
    rows, report = read_log(LOGS[name])
    assert (rows, report.skipped, report.fault) == ([FIX], {}, None)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (f'<?xml version="1.0"?><vessel MMSI="{MMSI}"/>', "XML"),
        (json.dumps([[MMSI, 51.5, -6.25]]), "arrays without names"),
        (f"mmsi,lat,lon,msg_type\n{MMSI},1,2,4", "by column 'msg_type'"),
        ("mmsi,lat,lon\n", "has no ship's position"),
        (encode_position(type=4), "has no ship's position"),
    ],
)
def test_reader_explains_a_log_without_rows(log, expected):
    rows, report = read_log(log)
    assert not rows and expected in (report.fault or " ".join(report.warnings))


def test_json_track_may_be_keyed_by_time():
    points = {str(EPOCH + index): {"lat": index, "lon": 2, "time": EPOCH + index} for index in range(3)}
    assert read_column(json.dumps({"mmsi": MMSI, "track": points}), "lat") == [0, 1, 2]


def test_geoparquet_is_transformed_from_its_crs():
    point = shapely.Point(pyproj.Transformer.from_crs(4326, 32629, always_xy=True).transform(-6.25, 51.5))
    geo = {"primary_column": "shape", "columns": {"shape": {"crs": pyproj.CRS(32629).to_json_dict()}}}
    [row], _ = read_log(encode_parquet(WITHOUT_POSITION | {"shape": [point.wkb]}, {"geo": json.dumps(geo)}))
    assert (row["lat"], row["lon"]) == pytest.approx((51.5, -6.25))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda records: {"meta": {"time": 1, "links": [{"next": None}]}, "any key": records},
        lambda records: {"data": {"vessels": {"nodes": records}}},
        lambda records: {f"ship {index}": record for index, record in enumerate(records)},
        lambda records: {"mmsi": 2190048, "heard": records},
        lambda records: {"topic": "ais", "payload": json.dumps(records)},
        lambda records: [{"ERROR": False}, records],
    ],
)
def test_json_messages_are_found_under_any_key(wrap):
    records = [RECORD | {"mmsi": MMSI + index // 2, "lat": 50 + index} for index in range(3)]
    assert read_column(json.dumps(wrap(records)), "lat") == [50, 51, 52]


@given(
    st.sampled_from([1, 2, 3, 18, 19]),
    st.integers(0, 969_999_999),
    st.floats(-90, 90),
    st.floats(-180, 180),
    st.integers(0, 359),
)
def test_nmea_decoder_agrees_with_another_library(message_type, mmsi, lat, lon, heading):
    [row], _ = read_log(encode_position(type=message_type, mmsi=mmsi, lat=lat, lon=lon, heading=heading))
    assert (row["mmsi"], row["heading_deg"], row["time"]) == (mmsi, heading, None)
    assert (row["lat"], row["lon"]) == pytest.approx((lat, lon), abs=2e-6)


def test_nmea_decoder_counts_bad_lines_by_cause():
    static = encode_sentences(type=5)
    lines = [POSITION[:-2] + "00", POSITION[:30], "\x00\xff noise", static[1], encode_position(lat=91), POSITION]
    rows, report = read_log("\n".join([*lines, encode_position(type=4), static[0]]))
    assert len(rows) == 1 and not report.fault
    assert report.skipped == {
        "wrong checksum": 1,
        "malformed sentence": 1,
        "not NMEA": 1,
        "fragment without the rest": 2,
        "no valid position": 1,
    }


NESTED_NAMES = [str(MMSI), "value", "unit", "destination", "context", "updates", "values", "navigation"]
FRAGMENTS = [
    POSITION,
    *encode_sentences(type=5),
    *(log for log in LOGS.values() if isinstance(log, str) and len(log) < 500),
]
FRAGMENTS += ['{"mmsi": ', "}", "!AIVDM,", "*", ",", "\\", '"', "$PGHP,1,", "$GPRMC,", "é", *"\n" * 10]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=12))
def test_reader_reads_or_explains_any_text(parts):
    rows, report = read_log("".join(parts))
    assert sum(abs(row["lat"]) <= 90 for row in rows if row["lat"] is not None) == report.positions
    assert "damaged" not in (report.fault or "")


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([MMSI, POSITION, "x", "1,5"]),
        lambda values: (
            st.lists(values, max_size=3)
            | st.dictionaries(
                st.sampled_from([*RECORD, "nmea", "coordinates", "type", "geometry", *NESTED_NAMES]), values
            )
        ),
        max_leaves=12,
    )
)
def test_reader_reads_or_explains_any_json(value):
    _, report = read_log(json.dumps({"data": value}) + json.dumps(RECORD))
    assert report.positions or (report.fault and "damaged" not in report.fault)


def test_reader_is_independent_of_the_chunk_size(monkeypatch):
    gatehouse = [
        f"$PGHP,1,2022,6,14,12,5,{i % 60},0,219,,2190048,1,28*23\n{POSITION}\n" + "\n".join(encode_sentences(type=5))
        for i in range(300)
    ]
    gps = [
        f"${add_checksum(f'GPZDA,12{i // 60:02}{i % 60:02},14,06,2022,,')}\n{POSITION}\n{POSITION}" for i in range(300)
    ]
    pretty = [json.dumps(RECORD, indent=2)] * 500
    texts = [*map("\n".join, (gatehouse, gps, pretty)), json.dumps([RECORD] * 900)]
    expected = [read_log(text)[0] for text in texts]
    monkeypatch.setattr(archives, "CHUNK_SIZE", 100)
    assert [len(rows) for rows in expected] == [300, 600, 500, 900]
    assert [(rows, report.skipped) for rows, report in map(read_log, texts)] == [(rows, {}) for rows in expected]


def test_archive_gives_the_rows_before_damage_and_limits_its_ratio():
    data = gzip.compress("\n".join(encode_position(mmsi=i + 1) for i in range(3000)).encode())
    rows, report = read_log(data[: len(data) // 2])
    assert 1000 < len(rows) < 3000 and "cut short" in report.fault
    assert "unpacks to over" in read_log(gzip.compress((POSITION + "\n").encode() + b"\n" * 30_000_000))[1].fault
    assert "cut short" in read_log(zstd.compress(TABLE.encode())[:-9])[1].fault


def test_command_skips_a_bad_file_and_writes_the_rest(tmp_path, quaysight):
    (directory := tmp_path / "in").mkdir()
    with zipfile.ZipFile(directory / "logs.zip", "w") as archive:
        archive.writestr("a.csv", TABLE.replace("LAT", "Enlem"))
        archive.writestr("b.nmea.gz", gzip.compress(f"{EPOCH} {POSITION}".encode()))
    pd.DataFrame([FIX]).to_parquet(directory / "c.parquet")
    (directory / "notes.txt").write_text("nothing here")
    result = quaysight("ais", directory, "--out", tmp_path / "out.csv", "--column", "lat=Enlem")
    table = pd.read_csv(tmp_path / "out.csv")
    assert (
        result.returncode == 1
        and "notes.txt: skipped" in result.stderr
        and "a.csv: 1 reports: time without a zone" in result.stderr
    )
    assert [Path(source).name for source in table.source] == ["c.parquet", "a.csv", "b.nmea.gz"]
    assert set(pd.to_datetime(table.time)) == {TIME} and set(table.lat) == {51.5}
    printed = quaysight("ais", directory / "c.parquet")
    assert (printed.returncode, printed.stdout.count(str(MMSI)), printed.stderr) == (0, 1, "")
    assert quaysight("ais", tmp_path / "missing").returncode == 2


def test_reader_gives_the_expected_results_for_real_logs(real_data, csv_rows):
    for row in csv_rows(real_data / "ais-logs/expected.csv"):
        parts = []
        [report] = ships.ais(real_data / "ais-logs" / row["file"], parts.append)
        table = pa.concat_tables(parts).to_pandas()
        if row["file"] == "gpsd_mixed_gps_ais.log":  # the reference decoder does not use its GPS sentences
            row |= {"timed_reports": 141, "first_utc": "2020-04-07T21:39:50Z", "last_utc": "2020-04-07T21:42:33Z"}
        counts = [len(table), table.mmsi.nunique(), table.time.notna().sum(), report.skipped["wrong checksum"]]
        names = ("position_reports", "distinct_mmsi", "timed_reports", "bad_checksums")
        assert (report.fault, counts) == (None, [int(row[name]) for name in names]), row["file"]
        is_near = ((table.lat - float(row["sample_lat"])).abs() < 1e-5) & (
            (table.lon - float(row["sample_lon"])).abs() < 1e-5
        )
        sample = table[(table.mmsi == int(row["sample_mmsi"])) & is_near]
        assert len(sample), row["file"]
        for name, times in {
            "first_utc": table.time.agg(["min"]),
            "last_utc": table.time.agg(["max"]),
            "sample_time": sample.time,
        }.items():
            assert not row[name] or (times - pd.Timestamp(row[name])).abs().min().total_seconds() <= 1, (
                row["file"],
                name,
            )


@pytest.mark.parametrize("name", ["gpsd_sample.aivdm.js.chk", "gpsd_sample.aivdm.ju.chk"])
def test_reader_agrees_with_gpsd_on_real_sentences(real_data, name):
    decoded, expected = (
        [row for row in read_log((real_data / "ais-logs" / file).read_bytes())[0] if row["lat"]]
        for file in ("gpsd_sample.aivdm", name)
    )
    assert [row["mmsi"] for row in decoded] == [row["mmsi"] for row in expected]
    assert [row["lon"] for row in decoded] == pytest.approx([row["lon"] for row in expected], abs=0.06)


def test_reader_reads_real_per_second_files(real_data, tmp_path):
    reports = ships.ais(real_data / "camera-ais/clip-01/ais", tmp_path / "out.parquet")
    table = pd.read_parquet(tmp_path / "out.parquet")
    assert len(reports) == 146 and len(table) + sum(report.skipped["no valid position"] for report in reports) == 3046
    assert str(table.time.max()).startswith("2022-06-04 04:07") and table.heading_deg.max() < 360
    assert not any(report.warnings for report in reports)
