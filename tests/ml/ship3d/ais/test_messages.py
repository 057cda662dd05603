import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.ship3d.ais.ingestion import parse_ais_options
from support.ais import (
    EPOCH,
    FIX,
    MMSI,
    TABLE,
    encode_parquet,
    encode_position,
    encode_sentences,
    read_column,
    read_log,
)

SIZE = ("length_m", "beam_m")
ANGLE_UNITS = {"deg": 1, "°": 1, "rad": math.pi / 180}
UNITS = {
    "lat": ANGLE_UNITS | {"1/600000 deg": 600_000, "1/10000 min": 600_000, "degrees_north": 1, "°S": -1},
    "lon": ANGLE_UNITS | {"1/600000 deg": 600_000, "°E": 1, "degrees west": -1},
    "sog": {
        "kn": 1,
        "knots": 1,
        "km/h": 1.852,
        "m/s": 1852 / 3600,
        "mph": 1852 / 1609.344,
        "0.1 kn": 10,
        "knots x10": 10,
    },
    "cog": ANGLE_UNITS | {"0.1 deg": 10, "°T": 1},
    "length": {"m": 1, "ft": 1 / 0.3048, "dm": 10},
}


@settings(max_examples=200)
@given(
    values=st.fixed_dictionaries(
        {
            "lat": st.floats(-89, 89),
            "lon": st.floats(-179, 179),
            "sog": st.floats(0, 40),
            "cog": st.floats(0, 359),
            "length": st.floats(5, 400),
        }
    ),
    units=st.fixed_dictionaries({key: st.sampled_from(list(names)) for key, names in UNITS.items()}),
    order=st.permutations(["mmsi", *UNITS]),
    location=st.sampled_from(["header", "row", "cell", "option", "json", "parquet"]),
    delimiter=st.sampled_from(",;\t"),
)
def test_report_has_the_same_values_in_any_units_layout_and_signs(values, units, order, location, delimiter):
    numbers = {key: round(value * UNITS[key][units[key]], 7) for key, value in values.items()} | {"mmsi": MMSI}
    headers = {key: f"{key} ({units[key]})" if key in units else key for key in order}
    cells = {key: f"{numbers[key]:.7f}".replace(".", "," if delimiter == ";" else ".") for key in order}
    rows = {
        "header": [headers.values(), cells.values()],
        "row": [order, [units.get(key, "") for key in order], cells.values()],
        "cell": [order, [f"{cells[key]} {units.get(key, '')}" for key in order]],
        "option": [order, cells.values()],
    }
    if location == "json":
        log = json.dumps({headers[key]: numbers[key] for key in order})
    elif location == "parquet":
        log = encode_parquet({headers[key]: [numbers[key]] for key in order})
    else:
        log = "\n".join(map(delimiter.join, rows[location]))
    fields = ("lat", "lon", "sog_kn", "cog_deg", "length_m")
    result, report = read_log(log, fields, units=units if location == "option" else None)
    if location != "cell" or not report.fault:  # a scale factor cannot be written after a number
        assert list(result[0].values()) == pytest.approx([values[key] for key in UNITS], abs=1e-4)


def test_cells_may_hold_degrees_minutes_and_units():
    log = f"mmsi;time;lat;lon;sog;cog\n{MMSI};{EPOCH};51° 30.0' N;W 6°15';10,4 kts;295.1°"
    assert read_log(log.encode("cp1252"))[0] == [FIX]


@pytest.mark.parametrize(
    "log",
    [
        f"MMSI,SHIP_ID,LAT,LON,SPEED,COURSE,TIMESTAMP,DSRC\n{MMSI},1,51.5,-6.25,104,295.1,{EPOCH},TER",
        f"MMSI,TSTAMP,LATITUDE,LONGITUDE,COG,SOG,NAVSTAT,TYPE\n{MMSI},{EPOCH},30900000,-3750000,2951,104,0,21",
        f"MMSI,TSTAMP,LATITUDE,LONGITUDE,COG,SOG,NAVSTAT,TYPE\n{MMSI},{EPOCH},51.5,-6.25,295.1,10.4,0,70",
        TABLE.replace("295.1", "-114.5"),
    ],
    ids=["marinetraffic", "aishub raw", "aishub readable", "noaa signed course"],
)
def test_provider_units_are_converted(log):
    assert read_log(log)[0] == [FIX]


def test_unit_column_applies_to_each_row():
    log = "mmsi,lat,lon,Speed,Speed unit\n" + "".join(f"{MMSI},1,2,{c}\n" for c in ("18.52,km/h", "10,kn", "10,"))
    assert read_column(log, "sog_kn") == read_column(log.replace("Speed unit", "Unit"), "sog_kn") == [10] * 3
    assert read_column(f"mmsi,lat,lon,speed,unit\n{MMSI},1,2,10,Receiver 4", "sog_kn") == [10]


def test_unit_column_may_state_its_unit_once():
    assert read_column(f"mmsi,lat,lon,speed,unit\n{MMSI},1,2,18.52,km/h\n{MMSI},1,2,18.52,", "sog_kn") == [10, 10]


def test_packed_degrees_are_converted():
    log = f"mmsi,lat,lon\n{MMSI},5130.0,-615.0"
    assert read_log(log, ("lat", "lon"), units={"lat": "ddmm", "lon": "ddmm"})[0] == [{"lat": 51.5, "lon": -6.25}]


def test_noaa_signed_not_available_is_null():
    [row], report = read_log(TABLE.replace("10.4,295.1", "-0.1,-49.6"), time_zone="UTC")
    assert (row["sog_kn"], row["cog_deg"], report.warnings) == (None, None, {})


KMH_TRACK = "".join(f"{MMSI},{EPOCH + 60 * index},{51 + index / 360},0,18.5\n" for index in range(20))


@pytest.mark.parametrize(
    ("log", "expected", "options"),
    [
        (f"mmsi,lat,lon,speed (furlongs)\n{MMSI},1,2,3", "unit 'furlongs' is unknown", {"units": {"sog": "kn"}}),
        (f"mmsi,lat,lon,sog\n,deg,deg,kg\n{MMSI},1,2,3", "--unit sog=", {"columns": {"sog": ""}}),
        (f"mmsi,lat,lon,sog\n{MMSI},1,2,3 leagues", "unit 'leagues' is unknown", {"columns": {"sog": ""}}),
        (f"mmsi,lat,lon,sog\n{MMSI},1,2,143", "--unit 'sog=0.1 kn'", {"units": {"sog_kn": "0.1 kn"}}),
        (f"mmsi,lat,lon\n{MMSI},21048000,2", "--unit 'lat=1/600000 deg'", {"units": {"lat": "1/600000 deg"}}),
        (
            f"MMSI,LAT,LON,SPEED,HEADING,COURSE,STATUS,TIMESTAMP\n{MMSI},1,2,43,0,0,0,",
            "--unit 'sog=",
            {"units": {"sog": "kn"}},
        ),
        ("mmsi,time,lat,lon,speed\n" + KMH_TRACK, "positions suggest km/h", {"units": {"sog": "km/h"}}),
        (
            f"mmsi,lat,latitude,lon\n{MMSI},1,5,2",
            "'lat', 'latitude' could each be lat",
            {"columns": {"lat": "latitude"}},
        ),
        (
            f"mmsi,Enlem,Boylam\n{MMSI},1,2",
            "'Enlem', 'Boylam'; give --column lat=",
            {"columns": {"lat": "enlem", "lon": "Boylam"}},
        ),
        (json.dumps({"id": MMSI, "lat": 1, "lon": 2}), "--column mmsi=", {"columns": {"mmsi": "id"}}),
        (f"mmsi,lat,lon\n{MMSI},5130.5,615.5", "--unit lat=ddmm", {"units": {"lat": "ddmm", "lon": "ddmm"}}),
        (f"mmsi,lat,lon,msg_type\n{MMSI},1,2,70", "'msg_type' holds no AIS", {"columns": {"ship_type": "msg_type"}}),
        (f"Export (km/h)\nmmsi,lat,lon,speed\n{MMSI},1,2,3", "mentions 'km/h'", {"units": {"sog": "km/h"}}),
        (f"mmsi,lat,,lon,\n{MMSI},1,N,2,O", "hemisphere O", {"columns": {"lon_hemisphere": 3}}),
        (
            json.dumps({"mmsi": MMSI, "a": {"lat": 1, "lon": 2}, "b": {"lat": 3, "lon": 4}}),
            "'a.lat', 'a.lon', 'b.lat', 'b.lon'",
            {"columns": {"lat": "b.lat", "lon": "b.lon"}},
        ),
        (f"{MMSI},1,2", "--column mmsi=", {"columns": {"mmsi": 1, "lat": 2, "lon": 3}}),
        (
            f"mmsi,πλάτος,lon\n{MMSI},1,2".encode("cp1253"),
            "--encoding",
            {"columns": {"lat": "πλάτος"}, "encoding": "cp1253"},
        ),
    ],
)
def test_ambiguous_column_is_an_error_that_an_option_resolves(log, expected, options):
    rows, report = read_log(log)
    assert not rows and expected in report.fault
    rows, report = read_log(log, **options)
    assert rows[0]["mmsi"] == MMSI and not report.fault


def test_unrecognized_speed_column_is_named_in_a_warning():
    [row], report = read_log(f"mmsi,time,lat,lon,avg_speed\n{MMSI},{EPOCH},1,2,3")
    assert row["sog_kn"] is None and "'avg_speed'; if so, give --column sog=" in next(iter(report.warnings))


@pytest.mark.parametrize(
    "options",
    [{"units": {"sog": "furlongs"}}, {"columns": {"colour": "a"}}, {"time_zone": "Mars"}, {"encoding": "rot13"}],
)
def test_parse_ais_options_rejects_unknown_values(options):
    with pytest.raises(QuaysightError, match="unknown"):
        parse_ais_options(**options)


@pytest.mark.parametrize(
    "mmsi", ["244,123,456", "244.123.456", "244\u00a0123\u00a0456", "\uff12\uff14\uff14123456", "2.44123456E+08"]
)
def test_mmsi_is_read_as_a_spreadsheet_formats_it(mmsi):
    assert read_column(f"mmsi;lat;lon\n{mmsi};52,125;4,5\n", "mmsi") == [244123456]


def test_rounded_mmsi_is_skipped_with_a_message():
    log = "mmsi,lat,lon\n2.35E+08,1,2\n2.35123E+08,3,4\n"
    assert "rounded the MMSI" in read_log(log)[1].fault
    rows, report = read_log(f"{log}{MMSI},5,6")
    assert len(rows) == 1 and any("rounded the MMSI" in cause for cause in report.warnings)


OTHER_STATIONS = {2190999: 4, 992111234: 21, 111211234: 9, 992111235: 28, 970010001: 1, 972010001: 1, 974010001: 1}


@pytest.mark.parametrize(
    "log",
    [
        "\n".join(encode_position(mmsi=mmsi) for mmsi in (970010001, 972010001, 974010001, MMSI)),
        json.dumps(
            [
                {"class": "AIS", "type": t, "mmsi": m, "lat": 1, "lon": 2}
                for m, t in (OTHER_STATIONS | {MMSI: 1}).items()
            ]
        ),
        "mmsi;lat;lon;message_nr\n" + "".join(f"{m};1;2;{t}\n" for m, t in (OTHER_STATIONS | {MMSI: 1}).items()),
        "mmsi;lat;lon\n" + "".join(f"{mmsi};1;2\n" for mmsi in (*OTHER_STATIONS, MMSI)),
        f"Type of mobile,mmsi,lat,lon\nAtoN,219000001,1,2\nSAR Airborne,219000002,1,2\nClass B,{MMSI},1,2",
    ],
)
def test_stations_other_than_ships_are_left_out(log):
    assert read_column(log, "mmsi") == [MMSI]


@pytest.mark.parametrize("name", ["dimension{}", "referencePoint{}", "{}"])
def test_size_is_the_sum_of_the_antenna_offsets(name):
    offsets = {name.format(letter): value for letter, value in zip("ABCD", (200, 30, 16, 16), strict=True)}
    assert read_log(json.dumps([{"mmsi": MMSI, "shipType": 70} | offsets]), SIZE)[0] == [
        {"length_m": 230, "beam_m": 32}
    ]


@pytest.mark.parametrize(
    "log",
    [
        json.dumps(
            {"MessageID": 24, "UserID": 982111234, "ShipType": 37, "Dimension": {"A": 100, "B": 371, "C": 8, "D": 0}}
        ),
        "\n".join(encode_sentences(type=5, ship_type=37, to_bow=511, to_stern=511, to_port=63, to_starboard=63)),
        f"mmsi,ship_type,length,width\n{MMSI},37,1022,126",
    ],
    ids=["parent ship's mmsi", "fields at their limits", "sum of the limits"],
)
def test_false_size_is_null(log):
    assert read_log(log, SIZE)[0] == [{"length_m": None, "beam_m": None}]


@pytest.mark.parametrize(
    ("name", "code"), [("Sailing", 36), ("Oil tanker", 80), ("70 - Cargo", 70), ("Undefined", None)]
)
def test_ship_type_is_read_from_words(name, code):
    assert read_column(f"mmsi,lat,lon,Ship type\n{MMSI},1,2,{name}", "ship_type") == [code]
