"""NMEA text to batches. This module joins the fragments of messages, and aiscat decodes their payloads."""

from collections import Counter
from functools import reduce
from itertools import repeat
from operator import xor
from typing import Any, NamedTuple

import aiscat
import numpy as np
import pyarrow as pa

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.ship3d.ais.formats.columns import OFFSET_KEYS, Batch, Column
from quaysight.ml.ship3d.ais.formats.sentence_times import SentenceClock
from quaysight.ml.ship3d.ais.formats.sentences import SIX_BIT_VALUES, Sentences, find_sentences
from quaysight.ml.ship3d.ais.formats.values import CODE, QUANTITIES
from quaysight.ml.ship3d.ais.messages import POSITION_TYPES, STATIC_TYPES

_AISCAT_NAMES = {"message_type": "type", "sog": "speed", "cog": "course", "ship_type": "shiptype"}
_AISCAT_NAMES |= {"fix_second": "second"}
_AISCAT_NAMES |= {key: key for key in ("mmsi", "lat", "lon", "heading", *OFFSET_KEYS)}
_MAX_FRAGMENT_DISTANCE = 200
"""In sentences. Sequence numbers are reused, so a fragment that comes later belongs to another message."""
_DECODE_BATCH_SIZE = 500
_ORPHAN = "fragment without the rest"


class TimedSentences(NamedTuple):
    """The sentences of one chunk, with the time of each."""

    sentences: Sentences
    times: Column
    """As the log spells them."""
    is_raw: bool
    """False if they come from a table or JSON, whose times are the receiver's own and do not lag."""


class _PartialMessage(NamedTuple):
    last_index: int
    fragments: list[bytes]
    time: str | None


class NmeaDecoder:
    """Decodes one log's chunks, which it must be given in order, since a message may span two."""

    def __init__(self, skipped: Counter[str], warnings: Counter[str]) -> None:
        self._skipped, self._warnings, self._clock = skipped, warnings, SentenceClock(warnings)
        self._decoder, self._sentence_count, self._gatehouse_line = aiscat.Decoder(), 0, b""
        self._partial_messages: dict[tuple[bytes, ...], _PartialMessage] = {}

    def split_chunk(self, chunk: str, time_unit: str | None, is_raw: bool = True) -> TimedSentences:
        """Return the valid sentences of `chunk` with their times. `time_unit` is the zone that a header names."""
        data = self._gatehouse_line + chunk.encode(errors="replace")
        last_line = data[-1000:].rstrip().rpartition(b"\n")[2]
        self._gatehouse_line = last_line + b"\n" if last_line.startswith(b"$PGHP") else b""  # it times the next line
        sentences = find_sentences(data, self._skipped, self._warnings)
        return TimedSentences(sentences, Column("time", 0, time_unit, self._clock.find_times(sentences, data)), is_raw)

    def decode_sentences(self, sentences: Sentences, times: Column, is_raw: bool) -> Batch:
        """Return the position and static reports that end among `sentences`."""
        is_ship_report = np.isin(sentences.message_types, POSITION_TYPES + STATIC_TYPES)
        singles = np.flatnonzero(sentences.is_complete & is_ship_report)
        last_indices, joined_texts, joined_times = self._join_fragments(sentences, times.values)
        indices = np.concatenate([singles, last_indices])
        order = np.argsort(indices, kind="stable")
        unordered = pa.concat_arrays([sentences.texts.take(singles), pa.array(joined_texts, pa.binary())])
        texts = unordered.take(order).to_pylist()
        message_times = pa.concat_arrays([times.values.take(singles), pa.array(joined_times, pa.string())]).take(order)
        starts = range(0, len(texts) + 1, _DECODE_BATCH_SIZE)
        fields = np.hstack([self._decode_payloads(texts[start : start + _DECODE_BATCH_SIZE]) for start in starts])
        is_decoded = ~np.isnan(fields[0])
        self._skipped["payload does not decode"] += int((~is_decoded).sum())
        values = dict(zip(_AISCAT_NAMES, fields[:, is_decoded], strict=True))
        # aiscat's numbers are single precision, which at 160 degrees is over a metre off.
        for key, precise in zip(("lon", "lat"), sentences.coordinates[indices[order][is_decoded]].T, strict=True):
            values[key] = np.where(np.abs(precise - values[key]) < 1e-4, precise, values[key])
        values |= {key: values[key].round(1) for key in ("sog", "cog")}
        columns = {key: [Column(key, 0, QUANTITIES.get(key, CODE).unit, pa.array(values[key]))] for key in values}
        columns["time"] = [Column("time", 0, times.unit, message_times.filter(is_decoded))]
        return Batch(columns, "raw_nmea" if is_raw else None)

    def count_unfinished_messages(self) -> None:
        """Count as skipped the fragments that still wait for the rest at the end of the log."""
        self._skipped[_ORPHAN] += sum(len(message.fragments) for message in self._partial_messages.values())

    def _decode_payloads(self, texts: list[bytes]) -> FloatArray:
        """Return (fields, messages) in the order of `_AISCAT_NAMES`, with NaN for an absent field."""
        feed, get_next = self._decoder.feed, self._decoder.next
        messages: list[Any] = [get_next() if feed(text) else self._decode_with_invalid_mmsi(text) for text in texts]
        while get_next():  # none is expected, and a leftover would shift every later message
            pass
        rows = (map(dict.get, messages, repeat(name), repeat(np.nan)) for name in _AISCAT_NAMES.values())
        return np.array([np.fromiter(row, float) for row in rows])

    def _decode_with_invalid_mmsi(self, text: bytes) -> dict[str, Any]:
        """Decode under a substitute MMSI. aiscat drops the 0 or ten digits that a misconfigured transponder sends."""
        fields = text.split(b",", 6)
        if len(fields[5]) < 7 or text.count(b"\n") > 1:
            return {}
        mmsi = reduce(lambda bits, code: bits << 6 | int(SIX_BIT_VALUES[code]), fields[5][1:7], 0) >> 4 & 2**30 - 1
        fields[5] = fields[5][:1] + b"01" + fields[5][3:]
        body = b",".join(fields)[1:-4]
        self._decoder.feed(b"!%s*%02X\n" % (body, reduce(xor, body)))
        message = self._decoder.next()
        return {**message, "mmsi": mmsi} if isinstance(message, dict) else {}

    def _join_fragments(self, sentences: Sentences, times: pa.Array) -> tuple[IntArray, list[bytes], list[str | None]]:
        """Return the last fragment's index, the text and the time of each completed message. They may interleave."""
        last_indices, texts, message_times = [], [], []
        indices, pending = np.flatnonzero(~sentences.is_complete), self._partial_messages
        fragments = (array.take(indices).to_pylist() for array in (sentences.texts, times))
        for index, text, time in zip(indices.tolist(), *fragments, strict=True):
            talker, total, number, sequence, channel, _ = text.split(b",", 5)
            key, log_index = (talker, total, sequence, channel), self._sentence_count + index
            previous_index, parts, first_time = pending.pop(key, None) or (log_index, [], None)
            if number != b"%d" % (len(parts) + 1) or log_index - previous_index > _MAX_FRAGMENT_DISTANCE:
                self._skipped[_ORPHAN] += len(parts) + (number != b"1")
                parts, first_time = [], None
                if number != b"1":
                    continue
            if number != total:
                pending[key] = _PartialMessage(log_index, [*parts, text], first_time or time)
            elif parts and parts[0].split(b",")[5][0] - ord("0") in POSITION_TYPES + STATIC_TYPES:
                last_indices.append(index)
                texts.append(b"".join([*parts, text]))
                message_times.append(first_time or time)
        self._sentence_count += len(sentences.texts)
        for stale in [k for k, v in pending.items() if self._sentence_count - v.last_index > _MAX_FRAGMENT_DISTANCE]:
            self._skipped[_ORPHAN] += len(pending.pop(stale).fragments)
        return np.array(last_indices, int), texts, message_times
