"""Nested JSON documents to one flat record for each message."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from quaysight.ml.common.io.text import normalize_name
from quaysight.ml.ship3d.ais.formats.columns import FIX_NAME, OFFSET_KEYS, match_name, resolve_columns
from quaysight.ml.ship3d.ais.formats.tables import SENTENCE_START
from quaysight.ml.ship3d.options import AisOptions

type Record = dict[str, str | float]
"""One message, flattened to its innermost keys. Those of another subject keep their path, as `destination.lat`."""

_MAX_DEPTH = 12
_MAX_CACHED_SHAPES = 1000
_NUMBER_TYPES = {int, float, bool}
_IDENTIFYING_KEYS = {"mmsi", "lat", "lon", "time"}
_MEASURED_KEYS = {"lat", "lon", "sog", "cog", "heading", "length", "beam"}
_SHIP_KEYS = {"mmsi", "ship_type", "length", "beam", *OFFSET_KEYS}
"""What the points of a track inherit from the ship's object. Its time may be that of the export."""
_OTHER_SUBJECT = re.compile(
    r"dest(ination)?s?|predict.*|forecast.*|estimated|projected|planned|next|ports?|waypoints?|origin|departure|arrival"
    r"|receiver|station|weather|wind"
)
"""A word in the name of an object that describes something other than the ship's reported fix."""


class Flattener:
    """Turns a JSON document into one flat record for each message in it."""

    def __init__(self, options: AisOptions) -> None:
        self._options, self._names_by_shape = options, dict[tuple[str, ...], dict[str, str]]()

    def get_names(self, record: Record) -> dict[str, str]:
        """Return the record's name for each of `mmsi`, `lat`, `lon` and `time` that it has."""
        if (names := self._names_by_shape.get(shape := tuple(record))) is None:
            if len(self._names_by_shape) > _MAX_CACHED_SHAPES:
                self._names_by_shape.clear()
            columns = resolve_columns(shape, self._options).columns
            names = self._names_by_shape[shape] = {
                key: columns[key][0].name for key in _IDENTIFYING_KEYS & columns.keys()
            }
        return names

    def flatten_object(self, document: dict[str, Any], depth: int = 0, parent_name: str = "") -> list[Record]:
        """Return the document as one record or, if it is an envelope, the messages within it."""
        if "context" in document and isinstance(document.get("updates"), list):
            with suppress(LookupError, TypeError):
                document = _convert_signal_k_delta(document)
        scalars: Record = {}
        parts: dict[str, Record] = {}
        children: list[Record] = []
        for name, value in document.items() if depth < _MAX_DEPTH else ():
            if isinstance(value, str) and value.startswith(('{"', '[{"')):  # a broker's payload, as JSON in a string
                with suppress(ValueError, RecursionError):
                    value = json.loads(value)
            if type(value) in _NUMBER_TYPES:
                scalars[name] = value
            elif isinstance(value, dict):
                if measurement := _flatten_measurement(name, value, parent_name):
                    scalars |= measurement
                elif len(records := self._flatten_member(name, [value], depth)) > 1 or _is_mmsi(name):
                    children += records
                else:
                    parts[name] = records[0]
            elif isinstance(value, list):
                if name == "coordinates":  # a GeoJSON point
                    scalars |= {key: str(number) for key, number in zip(("lon", "lat"), value, strict=False)}
                elif sentences := [item for item in value if isinstance(item, str) and SENTENCE_START.search(item)]:
                    scalars["nmea"] = "\n".join(sentences)
                else:
                    children += self._flatten_member(name, value, depth)
            elif isinstance(value, str) and "!" in value and SENTENCE_START.search(value):
                scalars["nmea"] = value
            elif value is not None and name != "nmea":
                scalars[name] = value
        if document.get("scaled") is False:
            scalars |= _scale_gpsd_fields(document)
        if not (parts or children):
            return [scalars]
        return self._merge_records(scalars, self._select_fix(scalars, parts), children)

    def _flatten_member(self, name: str, items: list[Any], depth: int) -> list[Record]:
        """Return the records of the objects under the key `name`, which may be their MMSI or name another subject."""
        records = [r for item in items if isinstance(item, dict) for r in self.flatten_object(item, depth + 1, name)]
        if _is_mmsi(name):
            return [record if self.is_message(record) else {"mmsi": int(name)} | record for record in records]
        if _is_other_subject(name):
            return [record if self.is_message(record) else _add_path(name, record) for record in records]
        return records

    def is_message(self, record: Record) -> bool:
        """Return True if `record` identifies its ship, by an MMSI or a sentence."""
        return "nmea" in record or "mmsi" in self.get_names(record)

    def _select_fix(self, scalars: Record, parts: dict[str, Record]) -> list[Record]:
        """Return the sub-objects `parts`. Of several positions, all but the evident fix keep their path."""
        located = {name: part for name, part in {**parts, "": scalars}.items() if "lat" in self.get_names(part)}
        if len(located) < 2 or not (unidentified := [n for n in located if n and not self.is_message(located[n])]):
            return list(parts.values())
        # The points of a track may be keyed by their index or time.
        if all(re.search(r"\d", name) and "time" in self.get_names(parts[name]) for name in unidentified):
            return list(parts.values())
        fix_names = [name for name in located if name not in unidentified]
        fix_names = fix_names or [name for name in located if FIX_NAME.fullmatch(normalize_name(name))]
        positions = {self._get_position(located[name]) for name in fix_names or located}
        other_names = {n for n in unidentified if len(positions) > 1 or self._get_position(parts[n]) not in positions}
        return [_add_path(name, part) if name in other_names else part for name, part in parts.items()]

    def _get_position(self, record: Record) -> tuple[str, ...]:
        """Return the latitude and longitude as text, truncated so that a rounded copy usually compares equal."""
        names = self.get_names(record)
        return tuple(re.sub(r"(\.\d\d)\d+|\.0$", r"\1", str(record.get(names.get(key, "")))) for key in ("lat", "lon"))

    def _merge_records(self, scalars: Record, parts: list[Record], children: list[Record]) -> list[Record]:
        """Merge the sub-objects `parts` that describe one message. `children` are messages of their own."""
        merged = scalars.copy()
        for part in parts:
            merged |= part
        if not children and len(merged) == len(scalars) + sum(map(len, parts)):  # the common case: no name collides
            return [merged]
        messages = [part for part in parts if "nmea" in part or self.get_names(part).keys() - {"time"}]
        identities = {str(part[name]) for part in messages if (name := self.get_names(part).get("mmsi"))}
        if len(identities) > 1 or len(set(map(tuple, messages))) < len(messages):
            message_ids = set(map(id, messages))
            parts, children = [part for part in parts if id(part) not in message_ids], messages + children
        merged = {}
        # On a name collision the ship's position report prevails, over a receiver's position or static data's time.
        for part in sorted([*parts, scalars], key=lambda p: [key in self.get_names(p) for key in ("lat", "mmsi")]):
            merged |= part
        names = self.get_names(merged)
        is_report = "nmea" in merged or names.keys() >= {"mmsi", "lat"}
        required = {"lat", "time"} if is_report else {"lat"}
        records = [merged] if is_report else []
        ship = {
            name: value
            for name, value in (merged.items() if children else ())
            if name == names.get("mmsi") or ((match := match_name(name)) and match[0] in _SHIP_KEYS)
        }
        for child in children:
            if self.is_message(child):
                records.append(child)
            elif self.get_names(child).keys() >= required:
                records.append(ship | child)
        return records or [merged]


def _is_mmsi(name: str) -> bool:
    return len(name) == 9 and name.isdecimal()


@lru_cache(maxsize=4096)
def _is_other_subject(name: str) -> bool:
    return any(_OTHER_SUBJECT.fullmatch(word.lower()) for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name))


def _add_path(parent_name: str, record: Record) -> Record:
    return {f"{parent_name}.{name}": value for name, value in record.items()}


def _flatten_measurement(name: str, fields: dict[str, Any], parent_name: str) -> Record:
    """Return the scalars of an object such as `{"value": 5, "unit": "m/s"}` or `{"kmh": 18}`, or {} for any other."""
    name = f"navigation.{name}" if parent_name == "navigation" else name
    if not ((match := match_name(name)) and match[0] in _MEASURED_KEYS):
        return {}
    scalars = {key.lower(): value for key, value in fields.items() if type(value) in (int, float, str)}
    if "value" not in scalars:
        return {f"{name}_{key}": value for key, value in scalars.items()}
    unit = scalars.get("unit") or scalars.get("units") or scalars.get("uom")
    return {f"{name.removeprefix('navigation.')} ({unit})" if unit else name: scalars["value"]}


def _convert_signal_k_delta(delta: dict[str, Any]) -> dict[str, Any]:
    """Return a document with one message for each of a Signal K delta's updates that has a position."""
    mmsi, messages = str(delta["context"]).partition("mmsi:")[2], []
    for update in delta["updates"]:
        values = {entry["path"]: entry["value"] for entry in (update["values"] if "values" in update else ())}
        if "navigation.position" in values:
            messages.append({"mmsi": mmsi, "timestamp": update.get("timestamp"), **values})
    return {"messages": messages}


def _scale_gpsd_fields(document: dict[str, Any]) -> Record:
    """Return, in degrees and knots, the fields that gpsd gives as the transmitted integers."""
    per_degree, per_unit = (600, 1) if document.get("type") == 27 else (600_000, 10)
    divisors = {"lat": per_degree, "lon": per_degree, "speed": per_unit, "course": per_unit}
    return {
        name: value / divisor
        for name, divisor in divisors.items()
        if isinstance(value := document.get(name), int) and abs(value) < 2**31
    }
