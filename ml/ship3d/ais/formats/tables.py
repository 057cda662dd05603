"""Delimited text and Parquet tables to batches."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from bs4.dammit import EncodingDetector

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.text import DELIMITERS, LEGACY_ENCODINGS, MAX_TITLE_ROWS, parse_delimited_rows
from quaysight.ml.ship3d.ais.formats.archives import Log
from quaysight.ml.ship3d.ais.formats.columns import Batch, format_names, resolve_columns
from quaysight.ml.ship3d.ais.formats.table_context import add_hemisphere_columns, apply_caption, apply_unit_row
from quaysight.ml.ship3d.options import AisOptions

SENTENCE_START = re.compile(r"![A-Z]{2}VD[MO],")
_MAX_COLUMN_COUNT = 20_000
"""A spreadsheet has 16,384."""
_SAMPLE_ROW_COUNT = 20
_UNSUPPORTED_TEXT = {
    r"\s*<[?!a-zA-Z]": "it is XML or HTML; export it as JSON or CSV",
    r'\s*\[\s*\[\s*["\d-]': "it is JSON whose rows are arrays without names; export objects (protocol:jsono at "
    "MarineTraffic) or CSV",
}


@dataclass(frozen=True)
class Header:
    """The line of a text log that names the most column keys."""

    line_index: int
    line: str
    delimiter: str
    names: list[str]
    layout: Batch


def detect_encoding(head: bytes, options: AisOptions) -> str:
    """Return the encoding of a log that starts with `head`. Of the legacy ones, it names the most columns."""
    if encoding := EncodingDetector.strip_byte_order_mark(head)[1] or options.encoding:
        return encoding
    if "\ufffd" not in head.decode(errors="replace").rstrip("\ufffd"):
        return "utf-8"
    return max(
        LEGACY_ENCODINGS, key=lambda name: len(find_header(head.decode(name, "replace"), options).layout.columns)
    )


def find_header(text: str, options: AisOptions) -> Header:
    """Return the best header among the first lines of `text` that precede any NMEA sentence."""
    best = Header(0, "", ",", [], Batch({}))
    for index, line in enumerate(text.split("\n", MAX_TITLE_ROWS)[:MAX_TITLE_ROWS]):
        if SENTENCE_START.search(line):
            break
        delimiter = max(DELIMITERS, key=line.count)
        if line.count(delimiter) < _MAX_COLUMN_COUNT:
            with suppress(BadInputError):
                names = [cell for row in parse_delimited_rows(line, delimiter) for cell in row.cells]
                header = Header(index, line, delimiter, names, resolve_columns(names, options))
                best = max(best, header, key=lambda entry: (len(entry.layout.columns), len(entry.names)))
        if best.layout.has_fixes:
            break
    return best


def check_layout(layout: Batch, names: Sequence[str]) -> None:
    """Raise BadInputError unless `layout` has an MMSI, with either a position or only a ship's particulars."""
    keys = layout.columns.keys()
    is_static = keys & {"length", "to_bow"} and not keys & {"lat", "lon", "sog", "cog"}
    missing = [key for key in ("mmsi", "lat", "lon") if key not in keys]
    if not keys and len(names) < len(missing):
        raise BadInputError(
            "it has no NMEA, JSON or header naming MMSI, latitude and longitude; check that it is an AIS log"
        )
    if "mmsi" in missing or not (layout.has_positions or is_static):
        names = sorted(names, key=lambda name: not re.search("lat|lon", name, re.I))  # the list may be truncated
        raise BadInputError(
            f"no column is recognized as {' or '.join(missing)} among {format_names(names)}; give "
            f"--column {missing[0]}=NAME (or its number), and --encoding if these names are garbled"
        )


def read_delimited(first_chunk: str, chunks: Iterable[str], header: Header, skipped: Counter[str]) -> Iterator[Batch]:
    """Yield a batch of text columns for `first_chunk`, which holds `header`, and for each of `chunks`."""
    for pattern, message in _UNSUPPORTED_TEXT.items():
        if re.match(pattern, first_chunk) and not header.layout.has_fixes:
            raise BadInputError(message)
    layout = replace(header.layout, columns={k: v for k, v in header.layout.columns.items() if k != "nmea"})
    check_layout(layout, header.names)
    has_header = not re.search(r"\d{7}", layout.columns["mmsi"][0].name)
    *preamble, body = first_chunk.split("\n", header.line_index + has_header)
    body = body.lstrip("\n")
    sample_lines = body.split("\n", _SAMPLE_ROW_COUNT)[:_SAMPLE_ROW_COUNT]
    rows = [[c for row in parse_delimited_rows(line, header.delimiter) for c in row.cells] for line in sample_lines]
    if not has_header:
        header, layout = replace(header, line=""), replace(layout, warnings=())
    elif layout_with_units := apply_unit_row(layout, rows[0] + [""] * len(header.names)):
        layout, body = layout_with_units, body.partition("\n")[2]
    layout = apply_caption(layout, "\n".join(preamble[: header.line_index]))
    layout = add_hemisphere_columns(layout, header.names, rows)
    yield _parse_rows(body, header, layout, skipped)
    for chunk in chunks:
        yield _parse_rows(chunk, header, layout, skipped)


def _parse_rows(text: str, header: Header, layout: Batch, skipped: Counter[str]) -> Batch:
    width, used_names = len(header.names), [str(index) for index in layout.indices]
    ragged_lines: list[str] = []

    def collect_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        ragged_lines.append(row.text)
        return "skip"

    if header.line and header.line in text:  # concatenated files repeat their header
        text = f"\n{text}".replace(f"\n{header.line}\n", "\n")
    data = text.encode() or b"\n"
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), block_size=len(data) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=header.delimiter, invalid_row_handler=collect_ragged_row),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(used_names, pa.string()), include_columns=used_names, strings_can_be_null=True
        ),
    )
    # Spreadsheets drop a row's last cells when they are empty, or add more. A row truncated within its fix is skipped.
    fix_keys = layout.columns.keys() & {"mmsi", "lat", "lon", "time"}
    min_width = max(layout.columns[key][0].index for key in fix_keys) + 2
    ragged = [row.cells for line in ragged_lines for row in parse_delimited_rows(line, header.delimiter)]
    padded = [cells + [""] * width for cells in ragged if len(cells) >= min_width and not any(cells[width:])]
    skipped["wrong number of cells"] += len(ragged) - len(padded)
    if padded:
        rows = [{name: cells[int(name)] or None for name in used_names} for cells in padded]
        table = pa.concat_tables([table, pa.Table.from_pylist(rows, table.schema)])
    mmsi, lat = (table[str(layout.columns.get(key, layout.columns["mmsi"])[0].index)] for key in ("mmsi", "lat"))
    if mmsi.null_count:
        table = table.filter(pc.or_(mmsi.is_valid(), lat.is_valid()))
    return layout.attach_values(lambda column: _to_array(table[str(column.index)]))


def read_parquet(log: Log, options: AisOptions) -> Iterator[Batch]:
    """Yield the batches of a Parquet or GeoParquet file."""
    with log.open_stream() as stream, pq.ParquetFile(stream) as parquet:
        names, geo = parquet.schema_arrow.names, (parquet.schema_arrow.metadata or {}).get(b"geo")
        if geo:
            try:
                name = (metadata := json.loads(geo))["primary_column"]
                crs = metadata["columns"][name].get("crs") or "OGC:CRS84"
                if isinstance(crs, dict):
                    crs = json.dumps(crs) if "type" in crs else "{authority}:{code}".format_map(crs["id"])
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise BadInputError("its GeoParquet metadata is invalid; export it again") from error
            options = replace(
                options, columns={"geometry": name, **options.columns}, units={"geometry": str(crs), **options.units}
            )
        layout = resolve_columns(names, options)
        if layout.has_fixes or "nmea" not in layout.columns:
            check_layout(layout, names)
        for rows in parquet.iter_batches(columns=[names[index] for index in layout.indices]):
            yield layout.attach_values(lambda column: _to_array(rows[column.name]))  # noqa: B023


def _to_array(values: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Return one plain array. Unlike `combine_chunks`, this does not copy a single chunk."""
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
