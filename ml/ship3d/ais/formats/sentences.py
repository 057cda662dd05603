"""Finds and validates the AIS sentences in a chunk of an NMEA log, for all its lines at once."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quaysight.ml.common.arrays import BoolMask, FloatArray, IntArray

SIX_BIT_VALUES = np.zeros(256, np.int64)
SIX_BIT_VALUES[[*range(48, 88), *range(96, 120)]] = range(64)

_HEX_VALUES = np.full(256, 256)
_HEX_VALUES[list(b"0123456789ABCDEF")] = _HEX_VALUES[list(b"0123456789abcdef")] = range(16)
_POSITION_FIELDS = (((1, 2, 3), 61, (28, 27), 600_000), ((18, 19), 57, (28, 27), 600_000), ((27,), 44, (18, 17), 600))
"""Message types, the longitude's first bit, the bit widths of longitude and latitude, and their units per degree."""
_PADDING = 24
"""Bytes after the text, so that a field can be read from a truncated last sentence."""


@dataclass(frozen=True)
class Sentences:
    """The well-formed AIS sentences of a chunk that have a correct checksum. Offsets index into `buffer`."""

    buffer: IntArray
    """The chunk's bytes, after one newline."""
    newlines: IntArray
    starts: IntArray
    line_indices: IntArray
    texts: pa.Array
    """Bytes from the ! to the checksum, and a newline."""
    prefixes: pa.Array
    """The text of the line before each sentence. Empty if a tag block in it has a wrong checksum."""
    suffixes: pa.Array
    is_complete: BoolMask
    """False for a fragment of a message."""
    message_types: IntArray
    coordinates: FloatArray
    """(n, 2): longitude and latitude in degrees, in double precision. Meaningless unless it is a position report."""


def find_sentences(data: bytes, skipped: Counter[str], warnings: Counter[str]) -> Sentences:
    """Return the AIS sentences in `data`. Comments and other instruments' sentences are not counted in `skipped`."""
    buffer = np.frombuffer(b"\n" + data + b"\n" + bytes(_PADDING), np.uint8)
    # Newline, !, $, * and the comma all lie below the characters of a payload.
    marks = np.flatnonzero(buffer <= ord(","))
    characters = buffer[marks]
    newlines, starts, dollars, stars, commas = (marks[characters == ord(mark)] for mark in "\n!$*,")
    starts = starts[
        (buffer[starts + 3] == ord("V")) & (buffer[starts + 4] == ord("D")) & np.isin(buffer[starts + 5], list(b"MO"))
    ]
    lines = np.searchsorted(newlines, starts) - 1
    is_other_line = np.diff(newlines) > 1
    is_other_line[lines] = is_other_line[np.searchsorted(newlines, dollars) - 1] = False
    skipped["not NMEA"] += int((is_other_line & ~np.isin(buffer[newlines[:-1] + 1], list(b"#! \t"))).sum())
    is_uncommented = buffer[newlines[lines] + 1] != ord("#")
    starts, lines = starts[is_uncommented], lines[is_uncommented]

    sentinels = np.full(6, len(buffer) - 4)
    stars = np.append(stars, sentinels)[np.searchsorted(stars, starts)]
    commas = np.append(commas, sentinels)
    first_commas = np.searchsorted(commas, starts)
    payloads = commas[first_commas + 4] + 1
    ends = np.minimum(newlines[lines + 1], np.append(starts[1:], len(buffer)))
    is_valid = (stars + 3 <= ends) & (commas[first_commas + 5] == stars - 2) & (payloads < stars - 2)
    skipped["malformed sentence"] += int((~is_valid).sum())
    starts, stars, lines, payloads, ends = (values[is_valid] for values in (starts, stars, lines, payloads, ends))
    is_valid = verify_checksums(buffer, starts, stars)
    skipped["wrong checksum"] += int((~is_valid).sum())
    starts, stars, lines, payloads, ends = (values[is_valid] for values in (starts, stars, lines, payloads, ends))

    prefix_starts = np.maximum(newlines[lines] + 1, np.append(0, ends[:-1]))
    if (buffer[starts - 1] == ord("\\")).any():
        is_corrupt = np.isin(lines, _find_corrupt_tag_blocks(buffer, newlines, commas))
        warnings["wrong tag block checksum, so its time is ignored"] += int(is_corrupt.sum())
        prefix_starts = np.where(is_corrupt, starts, prefix_starts)
    # Four slices for each sentence: its prefix, itself, its suffix, and the text up to the next prefix.
    slices = slice_buffer(buffer, np.append(np.stack([prefix_starts, starts, stars + 3, ends], 1), len(buffer)))
    prefixes, texts, suffixes = (slices.take(np.arange(len(starts)) * 4 + part) for part in range(3))
    types = buffer[payloads] - ord("0")
    return Sentences(
        buffer,
        newlines,
        starts,
        lines,
        pc.binary_join_element_wise(texts, b"", b"\n"),
        prefixes.cast(pa.string()),
        suffixes.cast(pa.string()),
        buffer[starts + 7] == ord("1"),
        types,
        _decode_coordinates(buffer, payloads, types),
    )


def verify_checksums(buffer: IntArray, starts: IntArray, stars: IntArray) -> BoolMask:
    """Return a mask of the spans whose XOR, between the start character and the `*`, equals the hex digits after it."""
    checksums = np.bitwise_xor.reduceat(buffer, np.stack([starts + 1, stars], 1).ravel())[::2]
    return np.asarray(checksums == _HEX_VALUES[buffer[stars + 1]] * 16 + _HEX_VALUES[buffer[stars + 2]])


def slice_buffer(buffer: IntArray, offsets: IntArray) -> pa.Array:
    """Return the bytes between consecutive `offsets`, without a copy."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(buffer)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def _find_corrupt_tag_blocks(buffer: IntArray, newlines: IntArray, commas: IntArray) -> IntArray:
    """Return the indices of the lines that have a tag block with a wrong checksum."""
    backslashes = np.flatnonzero(buffer == ord("\\"))
    is_end = buffer[backslashes[1:] - 3] == ord("*")
    starts, stars = backslashes[:-1][is_end], backslashes[1:][is_end] - 3
    is_corrupt = ~verify_checksums(buffer, starts, stars)
    # Kystverket prepends the group field without updating the checksum.
    grouped = np.flatnonzero(is_corrupt & (buffer[starts + 1] == ord("g")))
    is_corrupt[grouped] = ~verify_checksums(buffer, commas[np.searchsorted(commas, starts[grouped])], stars[grouped])
    start_lines, end_lines = (np.searchsorted(newlines, offsets[is_corrupt]) - 1 for offsets in (starts, stars))
    return np.asarray(end_lines[start_lines == end_lines])


def _decode_coordinates(buffer: IntArray, payloads: IntArray, types: IntArray) -> FloatArray:
    coordinates = np.zeros((len(payloads), 2))
    for message_types, first_bit, widths, per_degree in _POSITION_FIELDS:
        mask = np.isin(types, message_types)
        for axis, (bit, width) in enumerate(zip((first_bit, first_bit + widths[0]), widths, strict=True)):
            starts, bits = payloads[mask] + bit // 6, np.zeros(mask.sum(), np.int64)
            for character in range(6):
                bits = bits << 6 | SIX_BIT_VALUES[buffer[starts + character]]
            coordinates[mask, axis] = (bits << 28 + bit % 6 >> 64 - width) / per_degree
    return coordinates
