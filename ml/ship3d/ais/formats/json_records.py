"""JSON logs to batches: lines, arrays, GeoJSON, and messages nested under any key of an object."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse, groupby
from typing import Any

import pyarrow as pa

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.ship3d.ais.formats.columns import Batch, Column, resolve_columns
from quaysight.ml.ship3d.ais.formats.json_flattening import Flattener
from quaysight.ml.ship3d.ais.formats.tables import check_layout
from quaysight.ml.ship3d.options import AisOptions

MAX_OBJECT_SIZE = 50_000_000
"""In characters. An array at the top level may be of any length."""
JSON_START = re.compile(r'(?:\s|[#/`].*\n)*+(?:[\[\s]*+(?:\{\s*["}]|\]\s*$)|[\w/:. +-]{1,200} \{")')
"""Comments, and then an object or an array. A line may start with its MQTT topic."""

_NEXT_OBJECT = re.compile(r"\n[ \t,]{0,4}\{")
_TOPIC_MMSI = re.compile(r"/(\d{9})\b")


def read_json(chunks: Iterable[str], options: AisOptions, skipped: Counter[str]) -> Iterator[Batch]:
    """Yield the messages as batches. A message that carries its NMEA sentences has them in the `nmea` column."""
    flattener, unrecognized, has_rows = Flattener(options), list[str](), False
    for documents in _decode_documents(chunks, skipped):
        records = [record for document in documents for record in flattener.flatten_object(document)]
        usable = list(filter(flattener.is_message, records))
        anonymous = filterfalse(flattener.is_message, records if len(usable) < len(records) else ())
        # A record without a position, such as a status envelope, is no report.
        skipped["no valid MMSI"] += sum("lat" in flattener.get_names(record) for record in anonymous)
        unrecognized = unrecognized or list(records[0] if records else ())
        for has_nmea, group in groupby(sorted(usable, key=lambda record: "nmea" in record), lambda r: "nmea" in r):
            rows = list(group)
            names = list(dict.fromkeys(chain.from_iterable(rows)))
            layout = resolve_columns(names, options)
            keys = layout.columns.keys() & {"time", "date", "nmea"} if has_nmea else layout.columns.keys() - {"nmea"}
            layout = Batch(
                {key: layout.columns[key] for key in keys}, layout.provider, () if has_nmea else layout.warnings
            )
            for index, name in enumerate(names):  # beside the time, `timestamp` is the AIS field of that name
                if name.lower() == "timestamp" and index not in layout.indices and not has_nmea:
                    layout.columns.setdefault("fix_second", [Column(name, index)])
            if not (has_nmea or has_rows) and (keys & {"sog", "cog"} or any(".lat" in n.lower() for n in names)):
                check_layout(layout, names)
            has_rows = True
            yield layout.attach_values(lambda column: _build_array([row.get(column.name) for row in rows]))  # noqa: B023
    if unrecognized and not has_rows:
        check_layout(resolve_columns(unrecognized, options), unrecognized)


def _build_array(values: list[str | float | None]) -> pa.Array:
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError, UnicodeError:  # mixed types, huge integers or half a surrogate pair
        return pa.array(
            [None if value is None else str(value).encode(errors="replace") for value in values], pa.string()
        )


def _decode_documents(chunks: Iterable[str], skipped: Counter[str]) -> Iterator[list[dict[str, Any]]]:
    """Yield the top-level objects that end within each chunk."""
    decoder, text = json.JSONDecoder(), ""
    for chunk in chunks:
        text, position, documents = text + chunk, 0, []
        while (start := text.find("{", position)) >= 0:
            try:
                topic = _TOPIC_MMSI.search(text[position:start].rpartition("\n")[2]) if start > position + 9 else None
                document, position = decoder.raw_decode(text, start)
                documents.append({"mmsi": int(topic[1])} | document if topic else document)
            except (ValueError, RecursionError) as error:
                if text.find("\n", getattr(error, "pos", position), len(text) - 1) < 0:
                    break  # the object may continue in the next chunk
                skipped["not JSON"] += 1
                position = following.start() if (following := _NEXT_OBJECT.search(text, start + 1)) else len(text)
        text = text[start:] if start >= 0 else ""
        if len(text) > MAX_OBJECT_SIZE:
            raise BadInputError(f"one JSON object is over {MAX_OBJECT_SIZE // 10**6} MB; save one message a line")
        yield documents
    skipped["not JSON"] += bool(text)
