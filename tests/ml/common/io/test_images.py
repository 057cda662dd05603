import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io import images

PIXELS = cv2.resize(np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8), (96, 64))


def encode_pixels(file_format, **options):
    buffer = io.BytesIO()
    Image.fromarray(PIXELS).save(buffer, file_format, **options)
    return buffer.getvalue()


def encode_tiff(pixels, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels, **options)
    return buffer.getvalue()


def decode_bytes(data):
    return images.inspect_image(data).decode()


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_decode_applies_orientation_in_every_format(file_format, orientation):
    tagged = Image.fromarray(PIXELS)
    tagged.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(tagged))
    options = {"tiffinfo": {274: orientation}} if file_format == "TIFF" else {"exif": tagged.getexif(), "quality": 95}
    pixels = images.convert_to_rgb(decode_bytes(encode_pixels(file_format, **options)))
    assert pixels.shape == upright.shape
    assert np.abs(pixels.astype(int) - upright).mean() < 4


@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"planarconfig": "separate"}, {"byteorder": ">"}])
def test_decode_preserves_four_channel_tiff(options):
    stack = np.random.default_rng(1).integers(0, 4096, (40, 50, 4), np.uint16)
    stored = stack.transpose(2, 0, 1) if "planarconfig" in options else stack
    assert np.array_equal(decode_bytes(encode_tiff(stored, photometric="rgb", **options)), stack)


@pytest.mark.parametrize("full_scale", [255, 4095, 65535])
def test_convert_to_rgb_scales_by_used_bits(full_scale):
    pixels_16_bit = np.rint(PIXELS * (full_scale / 255)).astype(np.uint16)
    rgb = images.convert_to_rgb(decode_bytes(encode_tiff(pixels_16_bit, photometric="rgb")))
    assert np.abs(rgb.astype(int) - PIXELS).max() <= 1


@pytest.mark.parametrize(
    "mode, file_format",
    [
        ("P", "TIFF"),
        ("CMYK", "TIFF"),
        ("CMYK", "JPEG"),
        ("P", "PNG"),
        ("RGBA", "PNG"),
        ("YCbCr", "TIFF"),
        ("L", "TIFF"),
        ("LA", "TIFF"),
    ],
)
def test_decode_converts_colour_models(mode, file_format):
    buffer, converted = io.BytesIO(), Image.fromarray(PIXELS).convert(mode)
    converted.save(buffer, file_format)
    rgb = images.convert_to_rgb(decode_bytes(buffer.getvalue()))
    assert np.abs(rgb.astype(int) - np.asarray(converted.convert("RGB"))).mean() < 4


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_decode_rejects_truncated_file(file_format):
    data = encode_pixels(file_format)
    with pytest.raises(BadInputError, match="damaged"):
        decode_bytes(data[: len(data) * 2 // 3])


def test_inspect_image_rejects_huge_image_from_header():
    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0)
    start = b"\x89PNG\r\n\x1a\n" + struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    with pytest.raises(BadInputError, match="20000 x 20000, over the limit of 65 megapixels"):
        images.inspect_image(start + b"\0\0\0\0IDAT\0\0\0\0")


@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP"]),
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 255)), max_size=4),
)
def test_decode_loads_or_rejects_corrupt_file(file_format, changes):
    data = bytearray(encode_pixels(file_format))
    for index, value in changes:
        data[index % len(data)] = value
    try:
        assert images.convert_to_rgb(decode_bytes(bytes(data))).shape[2] == 3
    except BadInputError as error:
        assert ";" in str(error), "a reason ends with what to do"


@given(st.floats(1, 9), st.floats(100, 400), st.floats(100, 300))
def test_pyramid_samples_same_position_at_every_scale(downscale, x, y):
    ramp = np.dstack(np.meshgrid(np.arange(501, dtype=np.float32) + 0.5, np.arange(403, dtype=np.float32) + 0.5))
    samples = images.Pyramid(ramp).sample(np.float32([[x]]), np.float32([[y]]), downscale)
    assert samples[0, 0] == pytest.approx((x, y), abs=0.15)


GDAL_BANDS = "".join(
    f'<Item name="DESCRIPTION" sample="{index}" role="description">{name}</Item>'
    for index, name in enumerate(["Red", "Green", "Blue", "NIR", "Rededge"])
)


@pytest.mark.parametrize(
    "band_count, options, expected",
    [
        (5, {}, [2, 1, 0, 4]),
        (5, {"description": "Bands: Blue, Green, Red, NIR, Red edge"}, [2, 1, 0, 3]),
        (5, {"extratags": [(42112, "s", 0, GDAL_BANDS)]}, [0, 1, 2, 3]),
        (6, {"description": "475nm 560nm 668nm 717nm 842nm LWIR"}, [2, 1, 0, 4]),
        (4, {"description": "Green, Red, RedEdge, NIR"}, [1, 0, 0, 3]),
    ],
)
def test_decode_selects_rgb_and_nir_from_stack(band_count, options, expected):
    stack = np.arange(band_count, dtype=np.uint16)[:, None, None] * np.ones((40, 50), np.uint16)
    data = encode_tiff(stack, photometric="minisblack", planarconfig="separate", metadata=None, **options)
    assert decode_bytes(data)[0, 0].tolist() == expected


def test_decode_rejects_unnamed_stack_of_six_bands():
    with pytest.raises(BadInputError, match=r"^it has 6 bands"):
        decode_bytes(encode_tiff(np.zeros((6, 40, 50), np.uint16), photometric="minisblack"))


@pytest.mark.parametrize("photometric", ["cfa", "minisblack"])
def test_inspect_image_rejects_dng_instead_of_its_preview(photometric):
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        writer.write(PIXELS, subfiletype=1, subifds=1, extratags=[(50706, "B", 4, b"\1\4\0\0")], metadata=None)
        writer.write(np.zeros((640, 960), np.uint16), photometric=photometric, metadata=None)
    with pytest.raises(BadInputError, match="raw files are not supported"):
        images.inspect_image(buffer.getvalue())


@pytest.mark.parametrize("header", [b"II*\0\x10\0\0\0CR\2\0", b"IIRO", b"FUJIFILMCCD-RAW", b"\0\0\0\x18ftypcrx "])
def test_inspect_image_rejects_vendor_raw_formats(header):
    assert images.is_image(header)
    with pytest.raises(BadInputError, match="raw files are not supported"):
        images.inspect_image(header + bytes(100))
