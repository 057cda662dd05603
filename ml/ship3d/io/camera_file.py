"""The camera file: YAML with a camera's position, orientation, lens and clock settings."""

import difflib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

import yaml

from quaysight.ml.common.errors import BadInputError, QuaysightError
from quaysight.ml.common.io.files import escape_path, write_bytes
from quaysight.ml.common.io.quantities import QuantityError, parse_quantity, split_header
from quaysight.ml.common.io.text import normalize_name, read_text
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.io.lens_files import IGNORED_KEYS, LENS_KEYS, parse_distortion, parse_intrinsics
from quaysight.ml.ship3d.io.timestamps import parse_zone

MAX_CHARACTERS = 200_000
"""OpenCV's calibration sample also saves every view's corner points."""
_MAX_ENTRIES = 200
# Each number's unit, its bounds, and its other spellings without a unit.
_NUMBERS = {
    "lat": ("deg", (-84, 84), "latitude"),
    "lon": ("deg", (-180, 360), "longitude lng long"),
    "height_m": ("m", (0.1, 2000), "heightabovewater cameraheight"),
    "pan_deg": ("deg", (-360, 360), "pan azimuth heading bearing"),
    "tilt_deg": ("deg", (-60, 45), "tilt pitch"),
    "width": ("px", (16, 32_000), "imagewidth"),
    "height": ("px", (16, 32_000), "imageheight"),
    "fx": ("px", (10, 1e6), ""),
    "fy": ("px", (10, 1e6), ""),
    "cx": ("px", (-32_000, 64_000), ""),
    "cy": ("px", (-32_000, 64_000), ""),
    "hfov_deg": ("deg", (0.1, 170), "hfov fov fovh fovx horizontalfov fieldofview horizontalfieldofview"),
    "vfov_deg": ("deg", (0.1, 170), "vfov fovv fovy verticalfov verticalfieldofview"),
    "roll_deg": ("deg", (-45, 45), "roll"),
    "clock_offset_s": ("s", (-1e9, 1e9), "clockoffset"),
}
_FOV_KEYS = ("hfov_deg", "vfov_deg")
_MIN_BARE_FOV_DEG = 1.6
"""A smaller field of view without a unit is more often radians (up to 92 degrees) than a lens of over 1,200 mm."""
_REQUIRED = list(_NUMBERS)[:7]
_TEXTS = {"time_zone": "tz", "sways": "", "weather": "", "name": "cameraname", "notes": "note comment description"}
_SPELLINGS = {key: names for key, (_, _, names) in _NUMBERS.items()} | _TEXTS | LENS_KEYS
_KEY_BY_NAME = {name: key for key, names in _SPELLINGS.items() for name in (normalize_name(key), *names.split())}


@dataclass(frozen=True)
class CameraFile:
    """The settings in a camera file."""

    camera: Camera
    zone: tzinfo | None = None
    """Of frame times that name none."""
    clock_offset_s: float = 0.0
    """Added to frame times."""
    sways: bool = False
    weather: str | None = None
    name: str | None = None
    notes: str | None = None


def read_camera_file(path: Path) -> CameraFile:
    """Return the settings in `path`, whose lens may be in the layout of ROS, OpenCV or Kalibr."""
    if not path.exists():
        raise QuaysightError(f"there is no camera file {escape_path(path)}")
    try:
        return _parse_settings(read_text(path))
    except BadInputError as error:
        raise QuaysightError(f"{escape_path(path)}: {error}") from error


def write_camera_file(camera: Camera, path: Path, comment: str = "", **settings: object) -> None:
    """Write `camera` and those `settings` that are not None, below a one-line `comment`."""
    fields = {name: getattr(camera, name) for name in _NUMBERS if hasattr(camera, name)}
    fields |= {"distortion": list(camera.distortion)} | {k: v for k, v in settings.items() if v is not None}
    text = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)
    write_bytes(path, (f"# {comment}\n{text}" if comment else text).encode())


def _parse_time_zone(text: str) -> tzinfo:
    """Return the zone of an offset, whose plus sign is optional, or of any IANA name, such as `Singapore`."""
    if zone := parse_zone(re.sub(r"^(?=\d)", "+", text.replace("\N{MINUS SIGN}", "-"))):
        return zone
    if name := next((name for name in available_timezones() if name.casefold() == text.casefold()), None):
        return ZoneInfo(name)
    raise BadInputError(f"there is no time zone {text[:40]!r}; write time_zone as Asia/Seoul or +09:00")


def _read_entries(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each setting's line, typed key and values as text. YAML's own typing would read 010 as eight."""
    if len(text) > MAX_CHARACTERS:
        raise BadInputError(f"it is over {MAX_CHARACTERS} characters, so it is no camera file; name the YAML file")
    text = text.replace("\t", "  ").replace("\N{NO-BREAK SPACE}", " ")
    text = re.sub(r"(?m)^(%YAML:|```).*", "", text)  # OpenCV's header, and the code fence of a pasted example
    try:
        roots = list(yaml.compose_all(text, yaml.BaseLoader))  # `rostopic echo` ends in a document separator
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInputError(f"it is not valid YAML ({' '.join(str(error).split())[:200]}); correct it") from error
    if not (pairs := [pair for root in roots if isinstance(root, yaml.MappingNode) for pair in root.value]):
        raise BadInputError("it has no `key: value` lines; write one for each of " + ", ".join(_REQUIRED))
    top_level_count = len(pairs)
    for index, (key_node, node) in enumerate(pairs):
        key = key_node.value if isinstance(key_node.value, str) else ""
        if normalize_name(key) in IGNORED_KEYS:
            continue
        if isinstance(node, yaml.MappingNode):  # a matrix, or a section of settings
            node = next((child for name, child in node.value if name.value == "data"), node)
        if isinstance(node, yaml.MappingNode) and index < top_level_count and len(pairs) < _MAX_ENTRIES:
            pairs += node.value
            continue
        items = [node]
        for _ in range(2):  # a list, or a list of rows
            rows = (item.value if isinstance(item, yaml.SequenceNode) else [item] for item in items[:_MAX_ENTRIES])
            items = [item for row in rows for item in row[:_MAX_ENTRIES]]
        values = [item.value.strip() if isinstance(item, yaml.ScalarNode) else "[...]" for item in items]
        yield key_node.start_mark.line + 1, key, [] if values in ([""], ["null"], ["~"]) else values


def _resolve_key(typed_key: str) -> tuple[str, str | None]:
    """Return the setting that `typed_key` names, and the unit in it, as in `height_ft` or `tilt (rad)`."""
    if key := _KEY_BY_NAME.get(normalize_name(typed_key)):
        return key, None
    name, unit = split_header(typed_key)
    if (key := _KEY_BY_NAME.get(normalize_name(name))) in _NUMBERS and key and unit:
        return "height_m" if key == "height" and not unit.lower().startswith("p") else key, unit
    suggestions = difflib.get_close_matches(typed_key.casefold(), _SPELLINGS, 1) or [*_NUMBERS, *_TEXTS, "distortion"]
    raise BadInputError(f"there is no setting {typed_key[:40]!r}; use {', '.join(suggestions)}")


def _parse_number(key: str, values: list[str], default_unit: str | None = None) -> float:
    (unit, (low, high), _), text = _NUMBERS[key], values[0]
    if len(values) > 1:
        raise BadInputError(f"{key} has several values; give one")
    if unit == "deg" and (hemisphere := re.search(r"(?i)^[nsew](?![a-z])|(?<![a-z])[nsew]$", text)):
        if hemisphere[0].upper() not in {"lat": "NS", "lon": "EW"}.get(key, ""):
            raise BadInputError(f"{key} cannot be {text!r}; N and S belong to lat, and E and W to lon")
        text = text.upper().removeprefix("-" if hemisphere[0] in "SWsw" else "")
    try:
        value = parse_quantity(text, unit, default_unit=default_unit, bounds=(low, high))
    except QuantityError as error:
        raise BadInputError(f"{key}: {error}") from error
    if not low <= value <= high:
        raise BadInputError(f"{key} is {value:g}, but must be from {low:g} to {high:g} {unit}; correct it")
    return value


def _parse_settings(text: str) -> CameraFile:
    entries: dict[str, list[str]] = {}
    numbers: dict[str, float] = {}
    for line, typed_key, values in _read_entries(text):
        try:
            key, unit = _resolve_key(typed_key)
            for name, items in ({key: values} | parse_intrinsics(key, values)).items():
                if entries.setdefault(name, items) is not items:
                    raise BadInputError(f"{name} is given twice; keep one")
                if name in _NUMBERS and items:
                    numbers[name] = _parse_number(name, items, unit)
        except BadInputError as error:
            raise BadInputError(f"line {line}: {error}") from error
    if missing := [key for key in _REQUIRED if key not in numbers]:
        raise BadInputError(f"it lacks {', '.join(missing)}; add them")
    width, height = round(numbers["width"]), round(numbers["height"])
    fx, fy = (
        numbers.get(focal) or (side / 2 / math.tan(math.radians(numbers[fov]) / 2) if fov in numbers else 0)
        for focal, fov, side in (("fx", "hfov_deg", width), ("fy", "vfov_deg", height))
    )
    if not (fx or fy):
        raise BadInputError("it has no lens; add fx, fy, cx and cy in pixels, or the field of view as hfov_deg")
    fx, fy, lon = fx or fy, fy or fx, numbers["lon"] - 360 * (numbers["lon"] > 180)
    pose = numbers["lat"], lon, numbers["height_m"], numbers["pan_deg"] % 360, numbers["tilt_deg"]
    intrinsics = fx, fy, numbers.get("cx", width / 2), numbers.get("cy", height / 2)
    if 0 < intrinsics[2] <= 1 and 0 < intrinsics[3] <= 1:
        raise BadInputError("cx and cy are fractions of the image; multiply them by width and height to give pixels")
    if any(numbers.get(key, math.inf) < _MIN_BARE_FOV_DEG and entries[key][0][-1].isdigit() for key in _FOV_KEYS):
        raise BadInputError("the field of view may be in radians; write its unit after the value, as rad or deg")
    distortion = parse_distortion(entries, math.hypot(width / fx, height / fy) / 2, fx)
    camera = Camera(*pose, width, height, *intrinsics, numbers.get("roll_deg", 0.0), distortion)
    zone_name, sways, weather, name_text, notes = (", ".join(entries.get(key, ())) or None for key in _TEXTS)
    zone = _parse_time_zone(zone_name) if zone_name else None
    if (sways := (sways or "no").casefold()) not in ("true", "yes", "false", "no"):
        raise BadInputError("write sways as true or false")
    offset_s, weather = numbers.get("clock_offset_s", 0.0), weather and weather.casefold()
    return CameraFile(camera, zone, offset_s, sways in ("true", "yes"), weather, name_text, notes)
