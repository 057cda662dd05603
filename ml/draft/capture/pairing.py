"""Groups image files into captures, by the pair rule, the cameras' file names and the XMP band."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io import images
from quaysight.ml.common.io.paths import is_system_file, list_input_files
from quaysight.ml.common.io.tiff import Band, parse_band_names, read_band
from quaysight.ml.draft.capture.capture import Capture

PAIR_RULE = r"[-_ ./](?:(?P<nir>nir|8\d\d ?nm)|(?P<rgb>rgb|colou?r)|\d{3} ?nm|rededge)(?=$|/)"
"""Matches the part of `/directory/name` that names a band. Files that are equal without it are one capture."""

_TIMESTAMPED_NAME = re.compile(  # DJI Mavic 3M, and Parrot Sequoia
    r"(?P<prefix>.*(?:DJI_\d{8}|IMG_\d{6}_))(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)(?P<index>_\d{4})"
    r"_(?:D|RGB|(?:MS_)?(?P<band>(?<=MS_)(?:G|R|RE)|GRE|RED|REG|NIR))(?P<rest>[-_ ].*)?",
    re.IGNORECASE,
)
_MAX_BAND_DELAY_S = 2
"""The files of one exposure are stamped as they are written, so their names can differ by a second or two."""
_P4M_NAME = re.compile(r"(.*DJI_\d{3})([1-5])", re.IGNORECASE)
_P4M_BANDS: dict[str, Band] = {"1": "blue", "2": "green", "3": "red", "5": "nir"}
_NUMBERED_NAME = re.compile(r"(.+)_(\d{1,2})")
_MICASENSE_PREFIX = re.compile(r".*IMG_\d{4}", re.IGNORECASE)
_MICASENSE_BANDS: dict[str, Band] = {"1": "blue", "2": "green", "3": "red", "4": "nir"}
_TIFF_SUFFIXES = (".tif", ".tiff")


@dataclass(frozen=True)
class _Member:
    """A file, the key that it shares with the other files of its capture, and its band."""

    file: Path
    key: Path
    band: Band | Literal["rgb"]
    time_s: int = 0
    is_tentative: bool = False
    """Only a number in its name suggests the band, so without other members it is an ordinary image."""


def find_captures(paths: Iterable[Path], rule: str = PAIR_RULE, excluded_paths: Collection[Path] = ()) -> list[Capture]:
    """Return the captures in the directories among `paths`, and those of the files among them, in input order."""
    pattern = _compile_rule(rule)

    def get_possible_keys(file: Path) -> set[Path]:
        return {member.key for member in (_parse_name(file, pattern), _parse_band_number(file)) if member}

    @cache
    def index_directory(directory: Path) -> dict[Path, list[Path]]:
        files_by_key = defaultdict(list)
        with suppress(OSError):
            for file in (directory / entry.name for entry in os.scandir(directory)):
                for key in get_possible_keys(file):
                    files_by_key[key].append(file)
        return files_by_key

    def find_companions(file: Path) -> list[Path]:
        candidates = {other for key in get_possible_keys(file) for other in index_directory(file.parent)[key]}
        captures = pair_files(sorted(candidates), rule)
        return [band for capture in captures if file in capture.files for band in capture.files]

    index_by_file = {file: index for index, file in enumerate(list_input_files(paths, excluded_paths, find_companions))}
    return sorted(pair_files(index_by_file, rule), key=lambda capture: index_by_file[capture.source])


def pair_files(files: Iterable[Path], rule: str = PAIR_RULE) -> list[Capture]:
    """Return captures, sorted by source, that together hold every file. A custom `rule` replaces all detection."""
    pattern, captures, members = _compile_rule(rule), [], []
    for file in files:
        if file.suffix.lower() in images.SUFFIXES and not is_system_file(file):
            members.append(_parse_name(file, pattern))
        else:
            captures.append(Capture(file))
    colour_keys = {member.key for member in members if member.file.suffix.lower() not in _TIFF_SUFFIXES}
    groups: dict[Path, list[list[_Member]]] = defaultdict(list)
    for member in sorted(members, key=lambda member: member.time_s):
        identified = _apply_header(member, colour_keys) if rule == PAIR_RULE else member
        exposures = groups[identified.key]
        if not exposures or identified.time_s - exposures[-1][0].time_s > _MAX_BAND_DELAY_S:
            exposures.append([])
        exposures[-1].append(identified)
    captures += [capture for exposures in groups.values() for group in exposures for capture in _build_captures(group)]
    return sorted(captures, key=lambda capture: capture.source)


def _build_captures(members: list[_Member]) -> Iterator[Capture]:
    """Yield a capture for each colour image. Without one, as from a MicaSense, the green band is the source."""

    def get_files(band: str) -> list[Path]:
        return [member.file for member in members if member.band == band]

    if all(member.is_tentative for member in members) and not (get_files("green") and get_files("nir")):
        yield from (Capture(member.file) for member in members)
    elif sources := get_files("rgb") or get_files("green")[:1]:
        nir = next(iter(get_files("nir")), None)
        other_bands = tuple(member.file for member in members if member.file not in (*sources, nir))
        yield from (Capture(source, nir, other_bands) for source in sources)
    else:
        yield from (Capture(member.file, is_lone_band=True) for member in members)


def _parse_name(file: Path, pattern: re.Pattern[str]) -> _Member:
    """Return the capture key and band that the file's name and directory spell out."""
    directory = file.absolute().parent
    stem, time_s = file.stem, 0
    if pattern.pattern == PAIR_RULE and (match := _TIMESTAMPED_NAME.fullmatch(stem)):
        stem = match.expand(r"\g<prefix>\g<index>\g<rest>")
        time_s = 3600 * int(match["hour"]) + 60 * int(match["minute"]) + int(match["second"])
    name = f"/{directory.name}/{stem}"
    member = _Member(file, directory.parent / pattern.sub("", name).strip("/"), "rgb", time_s)
    if stem != file.stem and match:
        return replace(member, band=parse_band_names(match["band"])[0]) if match["band"] else member
    for match in pattern.finditer(name):
        groups = match.groupdict()
        is_nir, is_rgb = groups["nir"] is not None, groups.get("rgb") is not None
        member = replace(member, band="nir" if is_nir else "rgb" if is_rgb else "other")
    return member


def _parse_band_number(file: Path) -> _Member | None:
    """Return the member that a TIFF would be if its last number is a band's: `DJI_0015` (P4M), `IMG_0001_4`."""
    if file.suffix.lower() not in _TIFF_SUFFIXES:
        return None
    directory = file.absolute().parent
    if match := _P4M_NAME.fullmatch(file.stem):
        return _Member(file, directory / f"{match[1]}0", _P4M_BANDS.get(match[2], "other"), is_tentative=True)
    if match := _NUMBERED_NAME.fullmatch(file.stem):
        band = _MICASENSE_BANDS.get(match[2], "other") if _MICASENSE_PREFIX.fullmatch(match[1]) else None
        return _Member(file, directory / match[1], band or "rgb", is_tentative=True)
    return None


def _apply_header(member: _Member, colour_keys: set[Path]) -> _Member:
    """Return `member`, corrected if it is a single-channel TIFF: its XMP band outranks its name."""
    if member.file.suffix.lower() not in _TIFF_SUFFIXES or (xmp_band := read_band(member.file)) is None:
        return member
    numbered = _parse_band_number(member.file) if member.band == "rgb" and member.key not in colour_keys else None
    if xmp_band != "unnamed":
        return replace(numbered or member, band=xmp_band, is_tentative=False)
    return numbered if numbered and numbered.band != "rgb" else member


def _compile_rule(rule: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(rule, re.IGNORECASE)
    except re.error as error:
        raise QuaysightError(f"the pair rule is not a regular expression: {error}") from error
    if "nir" not in pattern.groupindex:
        raise QuaysightError("the pair rule needs a group that matches the NIR band's name, such as (?P<nir>_B5)$")
    return pattern
