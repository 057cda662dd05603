import tracemalloc
from datetime import timedelta

import numpy as np
import pandas as pd
import pyais
import pyarrow as pa

from quaysight.ml.common.storage.home import Home
from quaysight.ml.ship3d.ais.track_store import open_track_store, select_tracks
from quaysight.ml.ship3d.ais.tracks import build_tracks, get_epoch_seconds
from quaysight.ml.ship3d.schemas import MESSAGES
from quaysight.pipelines.deploy.instance import run_job
from support.ais import EPOCH, MMSI, TIME, encode_position, encode_sentences, read_log


def read_tracks(lines):
    rows, report = read_log("\n".join(lines), MESSAGES.schema.names)
    return build_tracks(pa.Table.from_pylist(rows, MESSAGES.schema)), rows, report


def test_ingest_recording_drops_duplicates_and_outliers_and_adds_the_size(tmp_path):
    home = Home(tmp_path)
    size = encode_sentences(type=5, ship_type=70, to_bow=150, to_stern=30, to_port=12, to_starboard=20)
    other = pyais.encode_dict({"type": 5, "mmsi": 7, "to_stern": 30}, sentence_type="VDM", radio_channel="B")
    lats = [40.0, 51.5, 51.501, 51.502, 52.9, 51.504, 51.505]
    fixes = [f"{EPOCH + 30 * i} {encode_position(lat=lat)}" for i, lat in enumerate(lats)]
    lines = [*fixes[::-1], fixes[2], f"{EPOCH + 61} {encode_position(lat=51.501)}", encode_position(), "junk"]
    (directory := home.get_inbox("ships") / "monday" / "ais").mkdir(parents=True)
    (directory / "a.nmea").write_text("\n".join([*lines, size[0], other[0], size[1], other[1]]))
    (directory / "b.csv").write_text("mmsi,time,Enlem,lon,speed\n7,2022-06-14 21:05:09,1,2,18.52")
    (directory / "empty.csv").touch()
    config = {"columns": {"lat": "Enlem"}, "units": {"sog": "km/h"}, "ais_time_zone": "Asia/Seoul"}
    run_job(home, "ingest_recording", "monday", {"ais_logs": config})
    boat, *ship = pd.read_parquet(home.get_table_directory("ais_tracks")).itertuples()
    assert [fix.time for fix in ship] == [TIME + timedelta(seconds=30 * i) for i in (1, 2, 3, 5, 6)]
    assert {(fix.length_m, fix.beam_m, fix.to_bow_m, fix.ship_type) for fix in ship} == {(180, 32, 150, 70)}
    assert (boat.time, boat.sog_kn, boat.length_m) == (TIME, 10, 30) and pd.isna(boat.to_bow_m) and pd.isna(boat.beam_m)
    reasons = [reason[:17] for reason in pd.read_parquet(home.get_table_directory("ais_rejects")).reason]
    assert reasons == ["not NMEA", "position without ", "the file is empty"]


def test_build_tracks_uses_a_long_range_report_only_without_precise_ones():
    types = {0: 3, 90: 27, 180: 3, 3000: 27}
    tracks, _, _ = read_tracks(f"{EPOCH + second} {encode_position(type=types[second])}" for second in types)
    assert (get_epoch_seconds(tracks) - EPOCH).tolist() == [0, 180, 3000]


def test_inoperative_fix_is_flagged_and_left_out_of_tracks():
    tracks, rows, report = read_tracks(
        f"{EPOCH + 30 * i} {encode_position(second=s)}" for i, s in enumerate((60, 63, 60))
    )
    assert [row["fix_quality"] for row in rows] == [None, "inoperative", None]
    assert len(tracks) == 2 and "inoperative" in next(iter(report.warnings))


def test_track_store_holds_only_the_requested_window_in_memory():
    def generate_hours():
        for hour in range(100):
            seconds = EPOCH + 3600 * hour + np.repeat(np.arange(0, 3600, 10), 20)
            columns = {"mmsi": MMSI + np.arange(len(seconds)) % 20, "time": seconds * 10**6}
            columns |= dict.fromkeys(["lat", "lon"] + ["length_m"] * (hour == 0), np.full(len(seconds), 50.0))
            yield pa.table({name: columns.get(name, pa.nulls(len(seconds))) for name in MESSAGES.schema.names}).cast(
                MESSAGES.schema
            )

    baseline = pa.total_allocated_bytes()
    tracemalloc.start()
    with open_track_store(generate_hours()) as store:
        tracks = select_tracks(store, np.array([EPOCH + 50 * 3600.0, np.nan]))
        allocated = pa.total_allocated_bytes() - baseline + tracemalloc.get_traced_memory()[0]
        assert not len(select_tracks(store, np.zeros(1)))
    tracemalloc.stop()
    assert len(tracks) == 20 * 181 and set(tracks["length_m"].to_pylist()) == {50}
    assert allocated < 5e6  # the 720,000 fixes take 40 MB
