"""AIS logs and tables to Parquet."""

from functools import partial, reduce
from operator import xor
from pathlib import Path

import aiscat
import numpy as np
import pyais
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from measuring import Peer, compare_speed, time_interfaces
from pyais.stream import FileReaderStream

from quaysight.ml.common.storage.home import Home
from quaysight.pipelines import ships
from quaysight.pipelines.deploy.instance import run_job

MESSAGE_COUNT, ROW_COUNT = 200_000, 1_000_000


def write_log(path: Path) -> None:
    """Write tag blocks, Class A and B, and a two-part static report for every twenty positions."""
    rng, messages = np.random.default_rng(0), []
    for index in range(3000):
        fields = {"type": 5 if index % 20 == 0 else int(rng.choice([1, 1, 3, 18])), "mmsi": int(rng.integers(2e8, 7e8))}
        fix = {"lat": rng.uniform(50, 60), "lon": rng.uniform(0, 12), "speed": rng.uniform(0, 20), "to_bow": 90}
        messages.append(pyais.encode_dict(fields | fix, sentence_type="VDM"))
    with path.open("w") as log:
        for index in range(MESSAGE_COUNT):
            tags = f"s:{index % 7},c:{1_700_000_000 + index // 50}"
            log.writelines(
                f"\\{tags}*{reduce(xor, tags.encode()):02X}\\{part}\n" for part in messages[index % len(messages)]
            )


def build_noaa_table() -> pa.Table:
    """Return a day of 5,000 ships, with the columns of the US Coast Guard's files."""
    rng = np.random.default_rng(1)
    ship, times = (
        rng.integers(5000, size=ROW_COUNT),
        np.sort(rng.integers(86_400, size=ROW_COUNT)) + np.datetime64("2026-01-01", "s"),
    )
    ranges = {"LAT": (20, 50, 5), "LON": (-120, -70, 5), "SOG": (0, 20, 1), "COG": (0, 360, 1), "Heading": (0, 360, 0)}
    numbers = {"VesselType": 30 + ship % 60, "Status": ship % 15, "Length": 20 + ship % 200, "Width": 5 + ship % 30}
    return pa.table(
        {"MMSI": 200_000_000 + 9973 * ship, "BaseDateTime": times.astype(str)}
        | {name: rng.uniform(low, high, ROW_COUNT).round(decimals) for name, (low, high, decimals) in ranges.items()}
        | {name: np.char.add(name[:4], ship.astype(str)) for name in ("VesselName", "IMO", "CallSign")}
        | numbers
        | {"Draft": ship % 100 / 10, "Cargo": ship % 90, "TransceiverClass": np.full(ROW_COUNT, "A")}
    )


def decode_with_pyais(path: Path) -> None:
    with FileReaderStream(str(path)) as stream:
        for message in stream:
            message.decode()


def decode_with_aiscat(path: Path) -> None:
    for _ in aiscat.from_file(str(path)):
        pass


def run(home: Home, temporary_directory: Path) -> None:
    log, table, out = (temporary_directory / name for name in ("a.nmea", "a.csv", "out.parquet"))
    write_log(log)
    peers = {"pyais": Peer(partial(decode_with_pyais, log), 1, 3), "aiscat": Peer(partial(decode_with_aiscat, log), 1)}
    compare_speed(f"{MESSAGE_COUNT:,} NMEA messages", 1, partial(ships.ais, log, out), peers)
    full_table = build_noaa_table()
    for rows in (full_table, full_table.select(range(7))):
        pyarrow.csv.write_csv(rows, table, pyarrow.csv.WriteOptions(quoting_style="none"))
        peers = {"pyarrow": Peer(lambda: pq.write_table(pyarrow.csv.read_csv(table), out), 1, 1 / 1.5)}
        compare_speed(f"{ROW_COUNT:,} CSV rows of {rows.num_columns} columns", 1, partial(ships.ais, table, out), peers)
    for copy_count in (1, 10):
        (directory := home.get_inbox("ships") / f"{copy_count}x" / "ais").mkdir(parents=True)
        (directory / log.name).write_bytes(log.read_bytes() * copy_count)
        time_interfaces(
            f"{copy_count * MESSAGE_COUNT:,} messages",
            partial(ships.ais, directory, out),
            ("ais", directory, "--out", out),
            partial(run_job, home, "ingest_recording", f"{copy_count}x"),
        )
