from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io import images
from quaysight.ml.ship3d.io.clock import Clock
from quaysight.ml.ship3d.io.frame_source import Frame, InputProblem, read_frames, sort_naturally
from quaysight.ml.ship3d.options import DateOrder
from support.videos import NOISE_FRAMES, write_clip

TIME = datetime(2022, 6, 4, 4, 5, 12, tzinfo=UTC)
SHANGHAI, NO_ZONE = Clock(ZoneInfo("Asia/Shanghai")), Clock()
LOCAL_EXIF, ZONED_EXIF = {36867: "2022:06:04 12:05:12"}, {36867: "2022:06:04 12:05:12", 36881: "+08:00"}


def write_file(path, metadata=None):
    """Write a photo with EXIF tags, or a video of 3 frames with container tags."""
    if path.suffix.lower() in (".mp4", ".mov"):
        return write_clip(path, tags=metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update(metadata or {})
    Image.fromarray(NOISE_FRAMES[0]).save(path, exif=exif)
    return path


def read_files(paths, clock=NO_ZONE):
    """Return the frames, their seconds after TIME, and the messages."""
    items = list(read_frames(sort_naturally((path.name, path) for path in paths), clock))
    frames = [item for item in items if isinstance(item, Frame)]
    seconds = [frame.time and round((frame.time - TIME).total_seconds(), 3) for frame in frames]
    return frames, seconds, [f"{item.source}: {item.reason}" for item in items if isinstance(item, InputProblem)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("20220604T040512Z.jpg", 0),
        ("cam2_2022-06-04_12-05-12.png", 0),
        ("IMG_20220604_120512_250.jpg", 0.25),
        ("20220604T040512.5Z_0007.jpg", 0.5),
        ("20220604120512500.jpg", 0.5),
        ("2022_06_04_12_05_12_12_07_02_b.mp4", 0),
        ("20220604T000512-0400.jpg", 0),
        ("Quay - 2022-06-03 - 21.05.12-0700.mp4", 0),
        ("Quay - 2022-06-04 - 06.05.12+0200.mp4", 0),
        ("Quay 2022-06-03 21.05.12 -0700.jpg", 0),
        ("20220604_120512-0030.jpg", 0),
        ("Screenshot 2022-06-04 at 12.05.12 PM.png", 0),
        ("WhatsApp Image 2022-06-04 at 12.05.12 a. m..jpg", -12 * 3600),
        ("WhatsApp Image 2022-06-04 at 2.05.12 p.m..jpg", 2 * 3600),
        ("cam_2022-06-04T09_35_12+05_30.jpg", 0),
        ("cam_2022-06-03T23-05-12-05-00.jpg", 0),
        ("cam_UTC_20220604_040512.jpg", 0),
        ("cam_20220604_130512_KST.jpg", 0),
        ("cam_20220604_120512_CST.jpg", 0),
        ("cam_20220604_120512_WEST.jpg", 0),
        ("04.06.2022 12.05.12.jpg", 0),
        ("04-Jun-2022 12.05.12.jpg", 0),
        ("Quay 2022-6-4, 13.05.12 GMT+9.mp4", 0),
        ("vlcsnap-2022-06-04-12h05m12s345.png", 0.345),
        ("PXL_20220604_040512045.jpg", 0.045),
        ("DJI_20220604120512_0001_D.jpg", 0),
        ("2022_0604_120512_F.mp4", 0),
        ("NVR_ch1_main_20220604120512_20220604130000.mp4", 0),
        ("RecM01_20220604_120512_120540_6D28808_1A468F9.mp4", 0),
        ("2022-06-04 12.05-13.05.mp4", -12),
        ("pier/2022-06-04/120512.jpg", 0),
        ("2022/06/04/12/05/12.jpg", 0),
        ("2022-06-04/04/quay/05.12.mp4", 0),
        ("2022-06-04/001/jpg/12/05/12[M][0@0][0].jpg", 0),
        ("2022-06-04/001/dav/12/12.05.12-12.10.00[M][0@0][0].mp4", 0),
        ("livecam_1080_2022-06-04_12-05_0.jpg", -12),
        ("1654315512.jpg", 0),
        ("frame-1654315512250.jpg", 0.25),
        ("1000012345.jpg", None),
        ("cam_2026060412.jpg", None),
        ("second_000.jpg", None),
        ("2022-06-04/IMG_0001.jpg", None),
        ("2022-06-04/0001.jpg", None),
        ("2022-06-04/000123.jpg", None),
        ("20220604_0001.jpg", None),
        ("20220604T040512Z/frame_1.jpg", None),
        ("20221304T040512Z.jpg", None),
    ],
)
def test_frame_time_comes_from_the_path(tmp_path, name, expected):
    _, seconds, messages = read_files([write_file(tmp_path / name)], SHANGHAI)
    assert seconds[0] == expected
    assert ["it has no time" in message for message in messages] == [True] * (expected is None)


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2090, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.sampled_from(["%Y%m%dT%H%M%S.%fZ", "pier-%Y-%m-%d %H.%M.%S.%f", "%Y%m%d_%H%M%S_%f"]),
    st.floats(-100, 100),
)
def test_frame_time_round_trips_a_name_with_the_clock_offset(tmp_path_factory, time, time_format, offset_s):
    path = write_file(tmp_path_factory.getbasetemp() / "names" / f"{time:{time_format}}.jpg")
    assert read_files([path], Clock(offset_s=offset_s))[0][0].time == time + timedelta(seconds=offset_s)


@pytest.mark.parametrize(
    ("name", "metadata", "clock", "source", "message"),
    [
        ("1000012345.jpg", ZONED_EXIF, NO_ZONE, "exif", None),
        ("cam_2026060412.jpg", LOCAL_EXIF, SHANGHAI, "exif", None),
        ("1500012345.jpg", ZONED_EXIF, NO_ZONE, "exif", "epoch gives 2017"),
        ("1654315512.jpg", LOCAL_EXIF, NO_ZONE, "exif+epoch", None),
        ("IMG_20220604_120512.jpg", ZONED_EXIF, NO_ZONE, "name+exif", None),
        ("cam_20220604_040512.jpg", ZONED_EXIF, SHANGHAI, "name+exif", None),
        ("PXL_20220604_040512000.jpg", ZONED_EXIF, SHANGHAI, "name", None),
        ("20220604T040512Z.jpg", LOCAL_EXIF, NO_ZONE, "name", None),
        ("20220604T040512Z.jpg", {36867: "2021:01:01 10:00:00"}, NO_ZONE, "name", "exif gives 2021"),
        ("20220604_040512.jpg", None, NO_ZONE, "name", "taken as UTC"),
        ("04-06-2022_12-05-12.jpg", ZONED_EXIF, NO_ZONE, "exif", None),
        ("04-06-2022_04-05-12Z.jpg", None, Clock(date_order=DateOrder.DMY), "name", None),
        ("a.mp4", {"creation_time": "2022-06-04T04:05:12Z"}, SHANGHAI, "container", "creation_time"),
        ("GX010042.MP4", {"creation_time": "2022-06-04T12:05:12Z"}, SHANGHAI, "container", "Asia/Shanghai"),
        ("GX010042.MP4", {"creation_time": "2022-06-04T12:05:12Z"}, Clock(start=TIME), "start", "container gives"),
        ("VID_20220604_120512.mp4", {"creation_time": "2022-06-04T04:05:13Z"}, NO_ZONE, "name+container", None),
        ("20220604_120512.mp4", {"creation_time": "2022-06-04T12:05:12Z"}, SHANGHAI, "name", None),
        ("20220604T040512Z.mp4", None, Clock(start=TIME + timedelta(hours=1)), "name", "start gives"),
        ("a.jpg", None, Clock.from_options(None, "2022-06-04 04:05:12"), "start", "taken as UTC"),
        (
            "IMG_0042.MOV",
            {"creation_time": "2022-06-05T09:00:00Z", "com.apple.quicktime.creationdate": "2022-06-04T13:05:12+0900"},
            NO_ZONE,
            "quicktime",
            None,
        ),
    ],
)
def test_resolver_records_its_source_and_reports_conflicts(tmp_path, name, metadata, clock, source, message):
    frames, seconds, messages = read_files([write_file(tmp_path / name, metadata)], clock)
    assert (seconds[0], frames[0].time_source) == (0, source)
    assert len(messages) == bool(message) and all(message in text for text in messages)


def test_resolver_subtracts_the_duration_from_an_android_stamp(tmp_path):
    tags = {"creation_time": "2022-06-04T04:05:18Z", "com.android.version": "13"}
    assert read_files([write_clip(tmp_path / "clip.mp4", NOISE_FRAMES, tags=tags)])[1][0] == 0


def test_resolver_keeps_the_pause_between_videos_after_start(tmp_path):
    for name, created in (("a", "12:05:12"), ("b", "12:05:12"), ("c", "12:15:12")):
        write_file(tmp_path / f"{name}.mp4", {"creation_time": f"2022-06-04T{created}Z"})
    assert read_files(tmp_path.iterdir(), Clock(start=TIME))[1][::3] == [0, 0.3, 600]


def test_resolver_takes_no_frame_counter_for_an_offset(tmp_path):
    paths = [write_file(tmp_path / f"20220604_120512-{index:04}.jpg") for index in (99, 100)]
    assert read_files(paths, SHANGHAI)[1] == [0, 0]


def test_resolver_gives_one_message_for_many_files(tmp_path):
    for index in range(12):
        for name in (f"20220604_0405{index:02}", f"IMG_{index}", f"04-06-2022_12-05-{index:02}"):
            write_file(tmp_path / f"{name}.jpg")
    _, seconds, messages = read_files(tmp_path.iterdir())
    assert seconds.count(None) == 24 and all("11 more" in message for message in messages)
    assert all(cause in text for cause, text in zip(("date order", "as UTC", "no time"), messages, strict=True))


def test_clock_names_an_ambiguous_or_invalid_time(tmp_path):
    _, seconds, [message] = read_files([write_file(tmp_path / "20221030_023000.jpg")], Clock(ZoneInfo("Europe/Oslo")))
    assert seconds == [None] and "clocks change" in message
    with pytest.raises(QuaysightError, match="no date and time"):
        Clock.from_options(None, "noon")


def test_untimed_photos_follow_start_in_natural_order(tmp_path):
    write_file(tmp_path / "z.jpg", ZONED_EXIF | {37521: "25"})
    for index in (9, 11):
        write_file(tmp_path / f"f{index}.png")
    (tmp_path / "f10.png").write_bytes(b"")
    frames, seconds, [message] = read_files(tmp_path.iterdir(), Clock.from_options(None, "2022-06-04 05:05:12Z", 2))
    assert [frame.source for frame in frames] == ["f9.png", "f11.png", "z.jpg"] and seconds == [3600, 3601, 0.25]
    assert message.startswith("f10.png")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts", ".mov"])
def test_untimed_videos_follow_start_end_to_end(tmp_path, suffix):
    paths = [write_clip(tmp_path / f"{stem}{suffix}", NOISE_FRAMES[:20]) for stem in "ab"]
    frames, seconds, messages = read_files(paths, Clock.from_options(None, TIME))
    assert not messages and [frame.index for frame in frames] == [*range(20)] * 2
    assert seconds == pytest.approx(np.arange(40) / 10)
    assert frames[0].decode_rgb().shape == (96, 128, 3) and frames[0].size == (128, 96)


def test_bare_stream_needs_fps(tmp_path):
    write_clip(tmp_path / "a.h264")
    (tmp_path / "b.mjpeg").write_bytes(b"".join(map(images.encode_image, NOISE_FRAMES[:3])))
    assert read_files(tmp_path.iterdir(), Clock.from_options(None, TIME, 2))[1:] == ([0, 0.5, 1, 1.5, 2, 2.5], [])
    _, seconds, [message] = read_files([tmp_path / "a.h264"], Clock.from_options(None, TIME))
    assert seconds == [None] * 3 and "give fps" in message


def test_frames_after_a_clock_restart_have_no_time(tmp_path):
    path = write_clip(tmp_path / "20220604T040512Z.ts", NOISE_FRAMES[:4], stamps=[10_000, 10_001, 2, 3])
    frames, seconds, [message] = read_files([path])
    assert seconds == [0, 0.1, None, None] and "restart" in message
    assert [frame.time_source for frame in frames] == ["name", "name", None, None]
