from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.video import decode_frames, seek_frame
from support.videos import NOISE_FRAMES, set_display_matrix, write_clip

CORNER_IMAGE = np.zeros((96, 128, 3), np.uint8)
CORNER_IMAGE[:20, :40] = 255


def decode_until_error(path):
    frames = []
    with pytest.raises(BadInputError) as error:
        frames.extend(decode_frames(path))
    return frames, str(error.value)


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ((-1, 0, 0, 1), np.fliplr(CORNER_IMAGE)),
        ((1, 0, 0, -1), np.flipud(CORNER_IMAGE)),
        ((-1, 0, 0, -1), np.rot90(CORNER_IMAGE, 2)),
        ((0, 1, -1, 0), np.rot90(CORNER_IMAGE, -1)),
        ((0, -1, 1, 0), np.rot90(CORNER_IMAGE)),
        ((0, 1, 1, 0), CORNER_IMAGE.swapaxes(0, 1)),
        ((0, -1, -1, 0), np.rot90(CORNER_IMAGE, 2).swapaxes(0, 1)),
    ],
)
@pytest.mark.parametrize("pixel_aspect", [1, 2])
def test_decode_frames_applies_display_matrix_and_pixel_aspect(tmp_path, matrix, expected, pixel_aspect):
    stored = np.ascontiguousarray(CORNER_IMAGE[:, ::pixel_aspect])
    path = write_clip(tmp_path / "a.mp4", [stored] * 3, sample_aspect_ratio=Fraction(pixel_aspect))
    set_display_matrix(path, *matrix)
    for frame in (next(decode_frames(path)), seek_frame(path, 2, 0.2)):
        assert frame.size == expected.shape[1::-1] and max(frame.convert_to_rgb(64).shape) == 64
        assert np.abs(frame.convert_to_rgb().astype(int) - expected).mean() < 2


def test_decode_frames_enlarges_tall_pixels_vertically(tmp_path):
    path = write_clip(tmp_path / "a.mkv", sample_aspect_ratio=Fraction(1, 2))
    assert next(decode_frames(path)).convert_to_rgb().shape == (192, 128, 3)


@pytest.mark.parametrize("tag", ["colorspace", "color_primaries", "color_trc"])
def test_decode_frames_converts_or_refuses_every_colour_tag(tmp_path, tag):
    refused = set()
    for value in range(15):
        try:
            frame = next(decode_frames(write_clip(tmp_path / "a.mp4", [CORNER_IMAGE], **{tag: value})))
        except BadInputError as error:
            assert "BT.709" in str(error)
            refused.add(value)
        else:
            assert frame.convert_to_rgb().shape == CORNER_IMAGE.shape
    assert refused.isdisjoint({1, 2, 3, 5, 6, 9}) and (8 in refused) == (tag == "colorspace")


def test_seek_frame_accepts_a_tag_that_is_not_utf8(tmp_path):
    path = write_clip(tmp_path / "a.mp4", tags={"com.vendor.version": "13"})
    path.write_bytes(path.read_bytes().replace(b"vendor", b"ven\xff\xfer"))
    assert np.array_equal(seek_frame(path, 2, 0.2).convert_to_rgb(), list(decode_frames(path))[2].convert_to_rgb())


@pytest.mark.parametrize(
    ("suffix", "stamps", "expected"),
    [
        (".ts", [0, 1, 376_002, 3, 4, 5], [0, 0.1, None, 0.3, 0.4, 0.5]),
        (".ts", [0, 1, 32, 3, 4, 5], [0, 0.1, None, 0.3, 0.4, 0.5]),
        (".ts", [0, 1, 9002, 9003, 4, 5], [0, 0.1, None, None, 0.4, 0.5]),
        (".ts", [10_000, 10_001, 10_002, 3, 4, 5], [0, 0.1, 0.2, None, None, None]),
        (".ts", [4, 5, 6, 4, 5, 6, 7, 8], [0, 0.1, 0.2, None, None, None, None, None]),
        (".ts", [0, 1, 2, 203, 204, 205], [0, 0.1, 0.2, 20.3, 20.4, 20.5]),
        (".mkv", [0, 1, 2, 9003, 9004, 9005], [0, 0.1, 0.2, 900.3, 900.4, 900.5]),
        (".mkv", [0, 1, 9002, 3, 4, 5], [0, 0.1, None, 0.3, 0.4, 0.5]),
    ],
)
def test_decode_frames_flags_stray_and_restarted_timestamps(tmp_path, suffix, stamps, expected):
    frames = list(decode_frames(write_clip(tmp_path / f"a{suffix}", NOISE_FRAMES[: len(stamps)], stamps=stamps)))
    assert [frame.index for frame in frames] == list(range(len(stamps)))
    assert [None if frame.timing_error else round(frame.seconds, 3) for frame in frames] == expected


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [(".avi", "libx264"), (".avi", "mpeg4"), (".mpg", "mpeg2video"), (".flv", "libx264"), (".wmv", "wmv2")],
)
def test_decode_frames_times_every_frame_of_an_intact_file(tmp_path, suffix, codec):
    smooth = [np.roll(CORNER_IMAGE, shift, 1) for shift in range(30)]  # unlike noise, it is encoded with B-frames
    frames = list(decode_frames(write_clip(tmp_path / f"a{suffix}", smooth, codec=codec)))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(30) / 10, abs=1e-3)
    assert not any(frame.timing_error for frame in frames)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
@pytest.mark.parametrize("damage", ["truncated", "overwritten"])
def test_decode_frames_yields_decodable_frames_of_damaged_file(tmp_path, suffix, damage):
    data = (path := write_clip(tmp_path / f"a{suffix}", NOISE_FRAMES)).read_bytes()
    half = len(data) // 2
    path.write_bytes(data[:half] + (b"" if damage == "truncated" else bytes(half // 4) + data[half + half // 4 :]))
    frames, message = decode_until_error(path)
    assert 20 < len(frames) <= 60 and f"the {len(frames)} frames" in message
    assert damage == "truncated" or suffix == ".avi" or frames[-1].index == 59


@pytest.mark.parametrize("size_fraction", [1, 0.8], ids=["indexed", "without index"])
def test_decode_frames_never_mistimes_a_damaged_avi(tmp_path, size_fraction):
    images = [np.vstack([np.full((32, 128, 3), 4 * index, np.uint8), NOISE_FRAMES[index]]) for index in range(60)]
    data = (path := write_clip(tmp_path / "a.avi", images, codec="mjpeg", pix_fmt="yuvj420p")).read_bytes()
    half = len(data) // 2
    path.write_bytes((data[:half] + bytes(half // 4) + data[half + half // 4 :])[: int(len(data) * size_fraction)])
    frames, _ = decode_until_error(path)
    timed = [frame for frame in frames if not frame.timing_error]
    assert 15 < len(timed) < len(frames) and "AVI" in frames[-1].timing_error
    assert [frame.seconds for frame in timed] == pytest.approx(
        [frame.convert_to_rgb()[4, 4, 0] / 40 for frame in timed], abs=0.06
    )


def test_decode_frames_refuses_playlists_and_avif(tmp_path):
    write_clip(tmp_path / "other.ts")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.ts\n")
    assert "no photo or video" in decode_until_error(tmp_path / "a.mp4")[1]
    Image.fromarray(CORNER_IMAGE).save(tmp_path / "a.avif")
    assert "save it as a JPEG" in decode_until_error(tmp_path / "a.avif")[1]
