"""TIFF headers and pixels, including multispectral bands and stacks. tifffile is imported only when one is met."""

import io
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from PIL import Image

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.errors import BadInputError

if TYPE_CHECKING:
    import tifffile

type Band = Literal["blue", "green", "red", "nir", "other"]

RAW_REASON = "camera raw files are not supported; export the image as JPEG or TIFF"
_RAW_PHOTOMETRICS = (32803, 34892)
"""A colour filter array, and DNG's linear raw. The DNGVersion tag is no test: MicaSense's band files have it."""

_BAND_NAME = re.compile(
    r"(?<![a-z])(?:(?P<other>red[ _-]?edge|reg?|pan(?:chro(?:matic)?)?|lwir|thermal|alpha|coastal(?:[ _]blue)?)"
    r"|(?P<blue>b|blue|4[4-9]\d ?nm)|(?P<green>g|gre|green|5[2-7]\d ?nm)|(?P<red>r|red|6[3-8]\d ?nm)"
    r"|(?P<nir>nir|near[ _-]?(?:ir|infra-?red)|8\d\d ?nm)|\d{3} ?nm)(?![a-z])(?:(?<!nm) ?\(?\d{3} ?nm)?",
    re.IGNORECASE,
)
_BANDS: tuple[Band, ...] = ("blue", "green", "red", "nir")
_BANDS_BY_WAVELENGTH: list[Band] = ["blue", "green", "red", "other", "nir"]
"""The order of a five-band stack that states none, as Metashape, DJI and the MS400 order their bands."""


def parse_band_names(text: str) -> list[Band]:
    """Return the bands that `text` names, in order, such as `Blue, Green, Red edge` or `450nm 840nm`."""
    return [next((band for band in _BANDS if match[band]), "other") for match in _BAND_NAME.finditer(text)]


def read_band(path: Path) -> Band | Literal["unnamed"] | None:
    """Return the XMP band of a single-channel TIFF, "unnamed" if it has none, or None for any other file."""
    import tifffile

    with suppress(Exception):  # a damaged file is reported when it is decoded
        if path.is_file():
            with tifffile.TiffFile(path) as tiff:
                if (page := tiff.pages.first).samplesperpixel == 1:
                    name = _get_xmp_band_text(page)
                    return next(iter(parse_band_names(name)), "other") if name.strip() else "unnamed"
    return None


def read_size(data: bytes) -> tuple[int, int, int]:
    """Return the main image's width, height and decoded byte count, from the header alone."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        series = _find_main_series(tiff)
        return series.keyframe.imagewidth, series.keyframe.imagelength, series.nbytes


def decode_pixels(data: bytes) -> tuple[ImageArray, int]:
    """Return (height, width, channels) pixels and the EXIF orientation still to apply. A stack becomes RGB + NIR."""
    # OpenCV would treat a fourth channel as alpha and premultiply the colours by it.
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        series = _find_main_series(tiff)
        page = series.keyframe
        is_rgb = page.photometric == tifffile.PHOTOMETRIC.RGB
        if not (is_rgb or page.photometric == tifffile.PHOTOMETRIC.MINISBLACK) or page.bitspersample == 1:
            return np.asarray(Image.open(io.BytesIO(data)).convert("RGB")), 1  # Pillow applies the orientation
        pixels = np.moveaxis(series.asarray(), (series.axes.index("Y"), series.axes.index("X")), (0, 1))
        pixels = pixels.reshape(*pixels.shape[:2], -1)
        if pixels.shape[2] >= 4:
            indices = _select_rgb_nir(page, pixels.shape[2], is_rgb)
            pixels = pixels if indices == list(range(pixels.shape[2])) else pixels.take(indices, 2)
        orientation = int(page.tags.valueof("Orientation", 1))
    if pixels.dtype not in (np.uint8, np.uint16):
        pixels = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0).clip(0)
    return pixels, orientation


def _find_main_series(tiff: tifffile.TiffFile) -> tifffile.TiffPageSeries:
    """Return the first image that is not a preview. A camera raw file raises BadInputError."""
    full_size = [series for series in tiff.series if not series.keyframe.is_reduced]
    if not full_size or any(series.keyframe.photometric in _RAW_PHOTOMETRICS for series in tiff.series):
        raise BadInputError(RAW_REASON)
    if tiff.pages.first.is_reduced and "DNGVersion" in tiff.pages.first.tags:
        raise BadInputError(RAW_REASON)
    return full_size[0]


def _select_rgb_nir(page: tifffile.TiffPage, channel_count: int, is_rgb: bool) -> list[int]:
    """Return the channel indices of red, green, blue and, if there is one, NIR. Green replaces a missing colour."""
    gdal_names = re.findall(r'role="description"[^>]*>([^<]*)', str(page.tags.valueof("GDAL_METADATA", "")))
    for text in (_get_xmp_band_text(page), ",".join(gdal_names), page.description):
        if len(bands := parse_band_names(text)) == channel_count and "green" in bands:
            break
    else:
        if channel_count == 4 or (is_rgb and page.samplesperpixel == channel_count == 5):
            return [0, 1, 2, 3]
        if channel_count > 5:
            raise BadInputError(
                f"it has {channel_count} bands or pages and does not name them; save it as RGB + NIR, or list the "
                "bands in its ImageDescription, such as Blue, Green, Red, RedEdge, NIR, LWIR"
            )
        bands = _BANDS_BY_WAVELENGTH
    colours: tuple[Band, ...] = ("red", "green", "blue")
    indices = [bands.index(colour if colour in bands else "green") for colour in colours]
    return [*indices, bands.index("nir")] if "nir" in bands else indices


def _get_xmp_band_text(page: tifffile.TiffPage) -> str:
    """Return the value of the XMP BandName, which is an attribute (DJI), an element (MicaSense) or a sequence."""
    xmp = page.tags.valueof("XMP", b"")
    text = xmp if isinstance(xmp, str) else bytes(xmp).decode(errors="replace")
    match = re.search(r""":BandName(?:=["']([^"']*)|>(.{0,2000}?)</\w+:BandName>)""", text, re.DOTALL)
    return re.sub(r"<[^<>]*>", ",", match[1] or match[2] or "") if match else ""
