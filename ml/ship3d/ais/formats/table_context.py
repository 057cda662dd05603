"""What a delimited table says of its columns outside its header: in a caption, a unit row or untitled columns."""

import re
from dataclasses import replace

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.quantities import is_unit
from quaysight.ml.common.io.text import normalize_name
from quaysight.ml.ship3d.ais.formats.columns import OFFSET_KEYS, Batch, Column, match_name

_STATEMENT = r"(?i:(?<!wind )\b(?:{})s?(?:[ _]?(?:unit|zone)s?)?(?:\W+(?:are|is|given|in))*)\W+"
_SIZE_UNIT = re.compile(_STATEMENT.format("length|size|dimension") + r"([^\W\d]+)")
_CAPTION_UNITS = {
    "sog": re.compile(_STATEMENT.format("speed|sog|unit") + r"((?i:km/?h|kph|mph|m/s|ft/s|kn(?:ots?)?|kts?))\b"),
    "cog": re.compile(_STATEMENT.format("course|cog|angle") + r"(rad)"),
    "heading": re.compile(_STATEMENT.format("heading|angle") + r"(rad)"),
    **dict.fromkeys(("length", "beam", *OFFSET_KEYS), _SIZE_UNIT),
    "time": re.compile(
        _STATEMENT.format("time|timestamp")
        + r"((?:UTC|GMT)(?: ?[+-]\d[\d:]*)?|(?<=[+-])\d\d:\d\d|[A-Z][a-z]+/[A-Z][\w/]+|[Ll]ocal|[A-Z]{1,3}T\b)"
    ),
}
_OTHER_SPEED_UNIT = re.compile(r"\b(km/?h|kph|mph|m/s|(kilo)?met(er|re)s per|miles per)\b", re.IGNORECASE)


def apply_caption(layout: Batch, caption: str) -> Batch:
    """Return `layout` with the units and the zone that `caption` states, as in `Speeds in km/h; times are UTC+2`."""
    units = {}
    for key, pattern in _CAPTION_UNITS.items():
        if (match := pattern.search(caption)) and (key == "time" or is_unit(match[1])):
            units[key] = match[0][-6:] if match[1][0].isdigit() else match[1]  # an offset needs its sign
    layout = layout.fill_units(units | {"date": units["time"]} if "time" in units else units)
    speeds = layout.columns.get("sog")
    if speeds and not speeds[0].unit and (match := _OTHER_SPEED_UNIT.search(caption)):
        raise BadInputError(
            f"column {speeds[0].name!r} has no unit, and the text above the header mentions {match[0]!r}; "
            "give --unit sog=UNIT, such as kn or km/h"
        )
    return layout


def apply_unit_row(layout: Batch, cells: list[str]) -> Batch | None:
    """Return `layout` with the units in `cells`, or None if they are data. A header's or an option's unit prevails."""
    if re.search(r"\d{3}", cells[layout.columns["mmsi"][0].index]):
        return None
    if any(re.fullmatch(r"[-+]?[\d.,]+", cells[index]) for index in layout.indices):
        return None

    def add_unit(column: Column) -> Column:
        cell = cells[column.index]
        unit = match[2] if (match := match_name(cell)) and len(cell) > 3 else cell  # a header in a second language
        return column if column.unit or normalize_name(cell) in ("na", "none") else replace(column, unit=unit or None)

    return replace(layout, columns={key: list(map(add_unit, columns)) for key, columns in layout.columns.items()})


def add_hemisphere_columns(layout: Batch, names: list[str], rows: list[list[str]]) -> Batch:
    """Return `layout` with the columns beside the latitude and longitude, if in `rows` they hold N or S, and E or W."""
    if not {"lat", "lon"} <= layout.columns.keys():
        return layout
    for offset in (1, -1):
        lat, lon = (layout.columns[key][0].index + offset for key in ("lat", "lon"))
        pairs = (f"{row[lat]} {row[lon]}" for row in rows if max(lat, lon) < min(len(row), len(names)))
        if min(lat, lon) >= 0 and any(re.fullmatch(r"(n|s|north|south) (e|w|o|east|west)", p, re.I) for p in pairs):
            columns = {"lat_hemisphere": [Column(names[lat], lat)], "lon_hemisphere": [Column(names[lon], lon)]}
            return replace(layout, columns=columns | layout.columns)
    return layout
