"""The meaning of a log's column names."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import pyarrow as pa

from quaysight.ml.common.io.quantities import split_header
from quaysight.ml.common.io.text import normalize_name
from quaysight.ml.ship3d.options import AisOptions

SPELLINGS = {
    "mmsi": "mmsi mmsinumber mmsino mmsinr shipmmsi vesselmmsi sourcemmsi mmsi번호 ммси > userid ssvid",
    "time": "positiontime postime positiontimestamp fixtime lastpositiontime lastpositionepoch lastpositionutc "
    "> timeutc utctime basedatetime datetimeutc timestamputc "
    "utcdatetime utctimestamp timestampexternal > toa rxuxtime > rxtime msgtime > datetime timestamp time tstamp utc "
    "epoch unixtime unixtimestamp 일시 수신일시 수신시간 수신시각 시간 시각 时间 時間 日時 時刻 время zeit "
    "zeitstempel tijd tid tidspunkt heure horodatage hora fechahora datahora "
    "> received receivedat receivedtime localtime ts t",
    "date": "date dateutc utcdate 날짜 일자 日期 日付 дата datum dato fecha",
    "time_zone": "timezone tz utcoffset",
    "millisecond": "millisecond",
    "fix_second": "utcsecond utcseconds fixsecond second",
    "lat": "lat latitude 위도 纬度 緯度 широта breitengrad breedtegraad breddegrad latitud latitudine > y",
    "lon": "lon longitude long lng 경도 经度 經度 経度 долгота längengrad lengtegraad lengdegrad længdegrad longitud "
    "longitudine > x",
    "lat_hemisphere": "ns latns latdir latdirection lathemisphere",
    "lon_hemisphere": "ew lonew londir londirection lonhemisphere",
    "geometry": "geometry geom thegeom wkt wkb wkbgeometry",
    "sog": "sog speedoverground 대지속력 对地航速 対地速力 > speed 속력 속도 선속 航速 速度 速力 скорость "
    "geschwindigkeit snelheid fart vitesse velocidad velocidade",
    "sog_unit": "> unit units",
    "cog": "cog courseoverground 대지침로 对地航向 対地針路 > course 침로 航向 針路 курс kurs koers rumbo rumo",
    "heading": "trueheading headingtrue > heading hdg 선수방위 선수방향 船首向 船艏向 船首方位",
    "message_type": "messageid messagetype msgtype msgid messagenr messagenumber aismessagetype",
    "type": "aistype > type",
    "station": "typeofmobile mobiletype transceiverclass transceiver aisclass",
    "ship_type": "shiptype vesseltype shipandcargotype typeofshipandcargo typeofship 선종 船舶类型 船種",
    "length": "length loa shiplength vessellength lengthoverall overalllength 길이 全長 длина länge "
    "lengte longueur eslora",
    "beam": "width beam breadth shipwidth vesselwidth shipbeam 폭 船宽 船幅 ширина breedte largeur manga",
    **{
        f"to_{side}": f"to{side} dimensionto{side} dim{side} dimension{side} dimto{side} dim{letter} dimension{letter} "
        f"referencepoint{letter} size{letter} > {letter}"
        for side, letter in zip(("bow", "stern", "port", "starboard"), "abcd", strict=True)
    },
    "nmea": "nmea sentence raw rawmessage message msg",
}
"""Each column key's normalized names. Those before a `>` are more specific, and displace those after it."""

OFFSET_KEYS = ("to_bow", "to_stern", "to_port", "to_starboard")
FIX_NAME = re.compile(
    r"(last|latest|current|known|reported|ais|gps|ship|vessel)*"
    r"(position|pos|location|fix|geometry|coordinates|coords|navigation|properties|value)(update|report|data)?"
)
"""The normalized name of an object that holds a ship's reported fix."""
_SIGNAL_K_PATHS = {
    "navigation.speedOverGround": ("sog", 0, "m/s"),
    "navigation.courseOverGroundTrue": ("cog", 0, "rad"),
    "navigation.headingTrue": ("heading", 0, "rad"),
}
_UNIT_COLUMN = re.compile(r"(.+?)(units?|uom)")
_RANKED_KEYS = {
    name: (key, rank)
    for key, spellings in SPELLINGS.items()
    for rank, names in enumerate(spellings.split(">"))
    for name in names.split()
}
_QUALIFIER = re.compile(r"(.{3,}?)(wgs84|dd|decimal|decimaldegrees|utc|gmt|epoch|unix|iso)")
_SIMILAR_NAMES = {"sog": "speed|sog", "cog": "course|cog", "heading": "heading|hdg", "length": "length|loa$"}
_MARINETRAFFIC = "speed course heading status timestamp lat lon"
_PROVIDER_COLUMNS = (
    ("marinetraffic", "speed shipid dsrc"),
    ("marinetraffic", "speed shipid utcseconds"),
    ("marinetraffic", f"{_MARINETRAFFIC} shipid"),
    ("possibly_marinetraffic", _MARINETRAFFIC.upper()),
    ("aishub", "navstat latitude longitude cog sog"),
    ("noaa", "basedatetime"),
    ("dma", "typeofmobile"),
    ("gpsd", "class type mmsi"),
)


@dataclass(frozen=True)
class Column:
    """One column of a log. `unit` is a time's zone or a geometry's CRS, and `values` is None until it is read."""

    name: str
    index: int = 0
    unit: str | None = None
    values: pa.Array = None


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a log. A key has several columns if their names are equally specific."""

    columns: dict[str, list[Column]]
    provider: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def has_positions(self) -> bool:
        return {"lat", "lon"} <= self.columns.keys() or "geometry" in self.columns

    @property
    def has_fixes(self) -> bool:
        return self.has_positions and "mmsi" in self.columns

    @property
    def indices(self) -> list[int]:
        """The indices of the columns in use, in ascending order."""
        return sorted({column.index for candidates in self.columns.values() for column in candidates})

    def fill_units(self, units: Mapping[str, str]) -> Self:
        """Return a copy in which the columns that have no unit take that of their key in `units`."""
        columns = {
            key: [replace(column, unit=column.unit or units.get(key)) for column in candidates]
            for key, candidates in self.columns.items()
        }
        return replace(self, columns=columns)

    def attach_values(self, get_values: Callable[[Column], pa.Array]) -> Self:
        """Return a copy whose columns hold `get_values(column)`."""
        columns = {
            key: [replace(column, values=get_values(column)) for column in candidates]
            for key, candidates in self.columns.items()
        }
        return replace(self, columns=columns)


@lru_cache(maxsize=4096)
def match_name(name: str) -> tuple[str, int, str | None] | None:
    """Return the key, the rank (0 is the most specific) and the unit that a column's `name` states, or None."""
    if name in _SIGNAL_K_PATHS:
        return _SIGNAL_K_PATHS[name]
    stem, unit = split_header(name)
    whole = normalize_name(name)
    if unit and (match := _RANKED_KEYS.get(normalize_name(stem))) and (len(stem) > 1 or whole not in _RANKED_KEYS):
        return *match, unit
    if match := _RANKED_KEYS.get(whole):
        return *match, "utc" if "utc" in whole else None
    if (qualified := _QUALIFIER.fullmatch(whole)) and (match := _RANKED_KEYS.get(qualified[1])):
        return *match, qualified[2]
    if (unit_column := _UNIT_COLUMN.fullmatch(whole)) and (match := _RANKED_KEYS.get(unit_column[1])):
        return f"{match[0]}_unit", 0, None
    *parents, leaf = name.split(".")
    return match_name(leaf) if parents and all(FIX_NAME.fullmatch(normalize_name(part)) for part in parents) else None


def resolve_columns(names: Sequence[str], options: AisOptions) -> Batch:
    """Return a batch without values that says which of `names` serve each key, and in which unit."""
    ranked: dict[str, dict[int, list[Column]]] = {}
    for index, name in enumerate(names):
        if match := match_name(name):
            ranked.setdefault(match[0], {}).setdefault(match[1], []).append(Column(name, index, match[2]))
    columns = {key: by_rank[min(by_rank)] for key, by_rank in ranked.items()}
    if not columns.keys() >= set(OFFSET_KEYS):  # a lone column named `a` or `d` is no antenna offset
        columns = {key: value for key, value in columns.items() if key not in OFFSET_KEYS or 0 in ranked[key]}
    all_names, warnings = {*names, *map(normalize_name, names)}, []
    for key, name in options.columns.items():
        if not name:
            columns.pop(key, None)
        elif (mapped := _find_column(name, names)) is None:
            warnings.append(f"there is no column {name!r} for {key}; check --column")
        else:
            # The column loses the meaning that its name would give it.
            columns = {
                other: remaining
                for other, candidates in columns.items()
                if (remaining := [column for column in candidates if column.index != mapped.index])
            } | {key: [mapped]}
    for key in options.units.keys() & columns.keys():
        columns[key] = [replace(column, unit=options.units[key]) for column in columns[key]]
    batch = Batch(columns)
    unused = [names[index] for index in sorted(set(range(len(names))) - set(batch.indices))]
    for key, pattern in _SIMILAR_NAMES.items():
        if key not in columns and key not in options.columns and not (key == "length" and "to_bow" in columns):
            similar = [
                name for name in unused if re.search(pattern, name, re.I) or (key == "sog" and not name.isascii())
            ]
            if similar:
                warnings.append(f"no {key}, which may be in {format_names(similar)}; if so, give --column {key}=NAME")
    provider = next((name for name, required in _PROVIDER_COLUMNS if set(required.split()) <= all_names), None)
    return Batch(columns, provider, tuple(warnings))


def _find_column(name: str, names: Sequence[str]) -> Column | None:
    """Return the column with this 1-based number, exact name, normalized name, or name without its unit."""
    for index in range(len(names))[int(name) - 1 : int(name)] if name.isdecimal() else ():
        return _describe_column(names[index], index)
    for transform in (str, normalize_name, lambda text: normalize_name(split_header(text).name)):
        for index, header in enumerate(names):
            if transform(header) == transform(name) != "":
                return _describe_column(header, index)
    return None


def _describe_column(name: str, index: int) -> Column:
    return Column(name, index, match[2] if (match := match_name(name)) else split_header(name).unit)


def format_names(names: Sequence[str], max_count: int = 20) -> str:
    """Return the quoted `names` for a message."""
    return ", ".join(repr(name[:40]) for name in names[:max_count]) + ", ..." * (len(names) > max_count)
