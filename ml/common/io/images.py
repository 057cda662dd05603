"""Decodes image files to upright pixels within size limits, and resamples them."""

import io
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import imagecodecs
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin, WebPImagePlugin

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io import tiff
from quaysight.ml.common.io.files import MAX_BYTES, read_file, write_bytes

MAX_PIXELS = 65_000_000
MIN_SIDE = 32
MAX_SIDE = 32_000
SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".heic", ".heif", ".hif"})

# Called directly, these parse a header without Image.open's size limit and warnings.
_PARSER_BY_SIGNATURE: dict[bytes, Any] = {
    b"II": TiffImagePlugin.TiffImageFile,
    b"MM": TiffImagePlugin.TiffImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"\x89P": PngImagePlugin.PngImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
}
_TIFF = (b"II", b"MM")
_HEIC = (b"ftypheic", b"ftypheix", b"ftypmif1")
_RAW = re.compile(rb"IIR[OS]|MMOR|IIU\0|II\*\0.{4}CR\x02|FUJIFILMCCD|.{4}ftypcrx ", re.DOTALL)
"""Olympus, Panasonic, Canon and Fujifilm. Other raw formats are valid TIFF, and are recognized by their tags."""
_FLIP_CODE_BY_ORIENTATION = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}


@dataclass(frozen=True)
class ImageFile:
    """A file whose header is valid and within the limits. Nothing has been decoded yet."""

    data: bytes
    size: tuple[int, int]
    """Width and height as stored, before any orientation tag."""

    @property
    def pixel_count(self) -> int:
        return math.prod(self.size)

    @property
    def upright_jpeg_size(self) -> tuple[int, int] | None:
        """Width and height after orientation, for a complete RGB or grey JPEG; otherwise None."""
        orientation = self._get_jpeg_orientation()
        return None if orientation is None else self.size[::-1] if orientation > 4 else self.size

    def _get_jpeg_orientation(self) -> int | None:
        """Return the EXIF orientation of an RGB or grey JPEG whose last scan has its end marker, or else None."""
        if self.data.startswith(b"\xff\xd8") and self.data.rfind(b"\xff\xd9") > self.data.rfind(b"\xff\xda"):
            with suppress(Exception):  # damaged tags are left to OpenCV
                header = _open_header(self.data)
                if header.mode != "CMYK" and (tag := header.getexif().get(ExifTags.Base.Orientation, 1)) in range(1, 9):
                    return int(tag)
        return None

    def decode(self) -> ImageArray:
        """Return upright (height, width, channels) pixels at the file's bit depth: grey, RGB, or RGB + NIR or alpha."""
        try:
            if self.data.startswith(_TIFF):
                return _apply_orientation(*tiff.decode_pixels(self.data))
            if self.data.startswith(_HEIC, 4):
                return np.asarray(_open_header(self.data).convert("RGB"))
            if orientation := self._get_jpeg_orientation():
                # The same pixels as OpenCV's, in two thirds of the time, because it makes no second copy.
                return _apply_orientation(imagecodecs.jpeg8_decode(self.data, outcolorspace="RGB"), orientation)
            # imdecode, unlike imread, rejects a truncated JPEG.
            pixels = cv2.imdecode(np.frombuffer(self.data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB)
        except BadInputError:
            raise
        except Exception as error:  # each codec raises different types
            raise BadInputError(f"the image is damaged ({error}); copy it again from the camera") from error
        if pixels is None:
            raise BadInputError("the image is damaged or cut short; copy it again from the camera")
        return pixels


def is_image(header: bytes) -> bool:
    """Return True if a file's first 16 bytes are a still image's. WebP and AVI both start with RIFF."""
    has_signature = header.startswith((b"\xff\xd8", b"\x89P", *_TIFF)) or header.startswith(_HEIC, 4)
    return has_signature or header[8:12] == b"WEBP" or bool(_RAW.match(header))


def read_exif_time(data: bytes) -> str | None:
    """Return the EXIF capture time as ISO text, with its UTC offset if it has one, or None."""
    try:
        # A PNG would be fully decoded in search of EXIF data after its pixels.
        tags = Image.Image.getexif(_open_header(data)).get_ifd(ExifTags.IFD.Exif)
        names = ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal, ExifTags.Base.OffsetTimeOriginal
        time, fraction, offset = (str(tags.get(name, "")).strip("\0 :") for name in names)
    except Exception:  # damaged tags must not reject the image
        return None
    return f"{time.replace(':', '-', 2)}.{fraction or 0}{offset}" if time else None


def inspect_image(data: bytes, min_side: int = MIN_SIDE) -> ImageFile:
    """Validate the header without decoding. Raise BadInputError for an unsupported format or size."""
    if _RAW.match(data):
        raise BadInputError(tiff.RAW_REASON)
    if data.startswith(b"PK\x03\x04"):
        raise BadInputError("it is a ZIP archive or an office document, not an image; extract the images and labels")
    if not data:
        raise BadInputError("the file is empty; copy it again from the camera")
    try:
        width, height, byte_count = tiff.read_size(data) if data.startswith(_TIFF) else _read_size(data)
    except BadInputError:
        raise
    except Exception as error:
        reason = "not a JPEG, PNG, TIFF, WebP or HEIC image, or its header is damaged; save it as one"
        raise BadInputError(reason) from error
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE or byte_count > MAX_BYTES:
        raise BadInputError(
            f"the image is {width} x {height}, over the limit of {MAX_PIXELS // 10**6} megapixels, "
            f"{MAX_SIDE} pixels a side or {MAX_BYTES // 10**6} MB decoded; crop or shrink it"
        )
    if min(width, height) < min_side:
        raise BadInputError(f"the image is only {width} x {height} pixels; use the original, not a thumbnail")
    return ImageFile(data, (width, height))


def load_image(path: Path) -> ImageArray:
    """Return the file's upright pixels, as `ImageFile.decode` does."""
    return inspect_image(read_file(path)).decode()


def convert_to_rgb(pixels: ImageArray) -> ImageArray:
    """Return (height, width, 3) uint8 RGB, scaled by the bits in use, since 12-bit data is stored in 16 bits."""
    colour = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]]
    colour = np.ascontiguousarray(colour)
    if colour.dtype == np.uint8:
        return colour
    max_value = max(float(colour.max()), 1.0)
    full_scale = max_value if colour.dtype.kind == "f" else 2 ** max(8, math.ceil(math.log2(max_value + 1))) - 1
    return cv2.convertScaleAbs(colour, alpha=255 / full_scale)


def encode_image(rgb: ImageArray, suffix: str = ".jpg") -> bytes:
    """Return RGB or single-channel pixels encoded in the format of `suffix`."""
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR) if rgb.ndim == 3 else rgb)[1].tobytes()


def save_image(path: Path, rgb: ImageArray) -> None:
    """Write `rgb` atomically, in the format that the suffix of `path` names."""
    write_bytes(path, encode_image(rgb, path.suffix))


def get_resize_matrix(source: tuple[int, ...], target: tuple[int, ...]) -> FloatArray:
    """Return the 3 x 3 transform between pixel centres that resizes array shape `source` to `target`."""
    x, y = target[1] / source[1], target[0] / source[0]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


class Pyramid:
    """An image and its lazily built half-size levels, for fast sampling at any scale without aliasing."""

    def __init__(self, pixels: ImageArray) -> None:
        self.height, self.width = pixels.shape[:2]
        self._levels = [pixels]

    def get_level(self, downscale: float) -> tuple[ImageArray, int]:
        """Return the level to sample from at that downscale factor, and the level's downscale factor."""
        target_index = max(0, int(math.log2(max(downscale, 1)) + 0.25))
        while len(self._levels) <= target_index and min(self._levels[-1].shape[:2]) >= 4:
            last = self._levels[-1]
            even = last[: last.shape[0] // 2 * 2, : last.shape[1] // 2 * 2]
            self._levels.append(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        index = min(target_index, len(self._levels) - 1)
        return self._levels[index], 2**index

    def resize(self, width: int, height: int) -> ImageArray:
        level, _ = self.get_level(min(self.width / width, self.height / height))
        return cv2.resize(level, (width, height), interpolation=cv2.INTER_LINEAR)

    def resize_to_fit(self, side: int) -> ImageArray:
        """Return the image, downscaled if its longer side exceeds `side` pixels."""
        scale = min(side / max(self.width, self.height), 1)
        return self.resize(max(round(self.width * scale), 1), max(round(self.height * scale), 1))

    def sample(self, x: FloatArray, y: FloatArray, downscale: float) -> ImageArray:
        """Return bilinear samples at `x` and `y`, in full-size pixels from the image's top-left corner."""
        level, factor = self.get_level(downscale)
        return cv2.remap(level, x / factor - 0.5, y / factor - 0.5, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _open_header(data: bytes) -> Any:
    """Return a Pillow image of which only the header has been parsed."""
    if data.startswith(_HEIC, 4):
        from pillow_heif import HeifImageFile

        return HeifImageFile(io.BytesIO(data))  # type: ignore[no-untyped-call]
    return _PARSER_BY_SIGNATURE[data[:2]](io.BytesIO(data))


def _read_size(data: bytes) -> tuple[int, int, int]:
    """Return the width, height and decoded byte count of an image that is not a TIFF."""
    width, height = _open_header(data).size
    is_16_bit = data.startswith(b"\x89P") and data[24] == 16  # the bit depth in a PNG's first chunk
    return width, height, width * height * (6 if is_16_bit else 3)


def _apply_orientation(pixels: ImageArray, orientation: int) -> ImageArray:
    channels = pixels.shape[2]
    if orientation in (5, 6, 7, 8):
        pixels = cv2.transpose(pixels)
    if (flip_code := _FLIP_CODE_BY_ORIENTATION.get(orientation)) is not None:
        pixels = cv2.flip(pixels, flip_code, dst=pixels if orientation > 4 else None)
    return pixels.reshape(*pixels.shape[:2], channels)
