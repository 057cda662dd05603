"""A capture: the files of one exposure, and their decoded bands."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io import images
from quaysight.ml.common.io.files import combine_hashes, hash_bytes, hash_file, read_file

_VIDEO_SUFFIXES = frozenset(".mp4 .mov .avi .mkv .m4v .webm .mts .m2ts .ts .3gp .wmv .mpg .mpeg .flv".split())  # noqa: SIM905
_MIN_BINARY_FRACTION_OF_ALPHA = 0.9


@dataclass(frozen=True)
class Capture:
    source: Path
    """The RGB image, the stack or the clip; or the green band of a camera that has no RGB lens."""
    nir: Path | None = None
    other_bands: tuple[Path, ...] = ()
    is_lone_band: bool = False
    """Its name or XMP data marks it as one band, and no RGB image goes with it."""

    @property
    def files(self) -> list[Path]:
        return [self.source, *([self.nir] if self.nir else []), *self.other_bands]


@dataclass(frozen=True)
class Bands:
    rgb: ImageArray
    """(height, width, 3) uint8. For a clip, its first frame."""
    nir: ImageArray | None = None
    """(height, width), at the band's size and bit depth."""
    is_stacked: bool = False
    """The NIR band is a channel of the RGB file."""
    nir_error: str | None = None
    is_clip: bool = False


class CaptureFiles:
    """A capture's bytes, read once so that the hash is of what is decoded. Errors are deferred to `decode`."""

    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self._rgb = _BandFile(capture.source)
        self._nir = _BandFile(capture.nir) if capture.nir else None
        self.is_clip = self._rgb.is_clip

    @cached_property
    def input_hash(self) -> str | None:
        """SHA-256 of the source, combined with the NIR file's. None if the source cannot be read."""
        if self._rgb.data is None:
            with suppress(OSError):
                return hash_file(self.capture.source) if self.is_clip else None
            return None
        rgb_hash = hash_bytes(self._rgb.data)
        return combine_hashes([rgb_hash, hash_bytes(self._nir.data)]) if self._nir and self._nir.data else rgb_hash

    @property
    def pixel_count(self) -> int:
        return sum(file.image.pixel_count for file in (self._rgb, self._nir) if file and file.image)

    def decode_shapes(self) -> Bands:
        """Return bands whose shapes alone are valid: a complete JPEG without NIR is not decoded."""
        is_plain_photo = self._nir is None and not self.capture.is_lone_band
        if is_plain_photo and self._rgb.image and (size := self._rgb.image.upright_jpeg_size):
            return Bands(np.broadcast_to(np.uint8(0), (*size[::-1], 3)))
        return self.decode()

    def decode(self) -> Bands:
        """Return the upright bands. A bad source raises BadInputError; a bad NIR file only sets `nir_error`."""
        if self.is_clip:
            from quaysight.ml.common.io.video import decode_frames  # FFmpeg is slow to import

            return Bands(next(decode_frames(self.capture.source)).convert_to_rgb(), is_clip=True)
        pixels = self._rgb.decode()
        rgb = images.convert_to_rgb(pixels)
        if self.capture.is_lone_band and not np.ptp(rgb[::16, ::16], axis=2).any():
            raise BadInputError("it is one band of a capture whose RGB image is missing; add it, or set the pair rule")
        if self._nir is None:
            return Bands(rgb, extract_nir(pixels), is_stacked=True) if _has_nir_channel(pixels) else Bands(rgb)
        try:
            return Bands(rgb, extract_nir(self._nir.decode()))
        except BadInputError as error:
            return Bands(rgb, nir_error=str(error))


class _BandFile:
    data: bytes | None = None
    image: images.ImageFile | None = None
    error = ""
    is_clip = False

    def __init__(self, path: Path) -> None:
        try:
            header = read_file(path, max_bytes=16)
            may_be_video = path.suffix.lower() in _VIDEO_SUFFIXES or header[4:8] == b"ftyp"
            self.is_clip = bool(header) and may_be_video and not images.is_image(header)
            if not self.is_clip:
                self.data = read_file(path)
                self.image = images.inspect_image(self.data)
        except BadInputError as error:
            self.error = str(error)

    def decode(self) -> ImageArray:
        if self.image is None:
            raise BadInputError(self.error)
        return self.image.decode()


def extract_nir(pixels: ImageArray) -> ImageArray:
    """Return the (height, width) NIR band: the fourth channel of a stack, or else the first channel."""
    return np.ascontiguousarray(pixels[..., 3 if _has_nir_channel(pixels) else 0])


def _has_nir_channel(pixels: ImageArray) -> bool:
    """Tools tag any fourth channel as alpha, so test its values: real alpha is nearly all opaque or transparent."""
    if pixels.shape[2] != 4:
        return False
    sample = pixels[::8, ::8, 3]
    return bool(((sample == sample.max()) | (sample == 0)).mean() <= _MIN_BINARY_FRACTION_OF_ALPHA)
