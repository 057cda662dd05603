"""Builds AIS logs in the real formats, and reads them back."""

import io
import tempfile
from datetime import UTC, datetime
from functools import reduce
from operator import xor
from pathlib import Path

import pyais
import pyarrow as pa
import pyarrow.parquet as pq

from quaysight.ml.ship3d.ais.ingestion import parse_ais_options, read_messages

TIME = datetime(2022, 6, 14, 12, 5, 9, tzinfo=UTC)
EPOCH = int(TIME.timestamp())
MMSI = 244009864
FIX = {"mmsi": MMSI, "time": TIME, "lat": 51.5, "lon": -6.25, "sog_kn": 10.4, "cog_deg": 295.1, "heading_deg": None}
TABLE = "MMSI,BaseDateTime,LAT,LON,SOG,COG,Heading,Name\n244009864,2022-06-14T12:05:09,51.5,-6.25,10.4,295.1,511,Ægir\n"


def encode_sentences(**fields):
    return pyais.encode_dict({"mmsi": MMSI} | fields, sentence_type="VDM")


def encode_position(**fields):
    defaults = {"type": 1, "lat": 51.5, "lon": -6.25, "speed": 10.4, "course": 295.1, "heading": 511}
    return encode_sentences(**defaults | fields)[0]


def add_checksum(text):
    return f"{text}*{reduce(xor, text.encode()):02X}"


def add_tag_block(tags, sentence):
    return f"\\{add_checksum(tags)}\\{sentence}"


def encode_parquet(columns, metadata=None):
    pq.write_table(pa.table(columns, metadata=metadata), stream := io.BytesIO())
    return stream.getvalue()


def read_log(data, fields=tuple(FIX), **options):
    """Return the `fields` of each message in a log that holds `data`, and the log's report."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "log").write_bytes(data if isinstance(data, bytes) else data.encode())
        reports = []
        parts = list(read_messages([Path(directory)], parse_ais_options(**options), reports))
    return [row for part in parts for row in part.select(list(fields)).to_pylist()], reports[0]


def read_column(data, name, **options):
    return [row[name] for row in read_log(data, [name], **options)[0]]
