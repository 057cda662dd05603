"""The ship task's tables. docs/tables.md lists the same columns, and a test keeps the two in step."""

import pyarrow as pa

from quaysight.ml.common.storage.schemas import ABLATION, CHAMPION, MODEL, REVIEWED, ROLE, TRAINED_MODEL
from quaysight.ml.common.storage.tables import HASH, REASON, SOURCE, ColumnSpec, TableSpec

_TEXT, _FLOAT = pa.string(), pa.float64()


def _build_floats(names: str, description: str) -> list[ColumnSpec]:
    """Return a float column for each of the space-separated `names`."""
    return [ColumnSpec(name, _FLOAT, description) for name in names.split()]


_RECORDING = ColumnSpec("recording", _TEXT, "The directory in the inbox.", required=True)
FIX = (
    ColumnSpec("mmsi", pa.int64(), "The ship's identity."),
    ColumnSpec("time", pa.timestamp("us", "UTC"), "When it was logged or, in a lagging log, fixed. Null if unknown."),
    ColumnSpec("lat", _FLOAT, "Of the antenna, in WGS-84 degrees."),
    ColumnSpec("lon", _FLOAT, "Of the antenna, in WGS-84 degrees."),
    ColumnSpec("sog_kn", _FLOAT, "Speed over ground."),
    ColumnSpec("cog_deg", _FLOAT, "Course over ground, from true north."),
    ColumnSpec("heading_deg", _FLOAT, "Where the bow points, from true north."),
)
PARTICULARS = (
    ColumnSpec("ship_type", _FLOAT, "The AIS code, such as 70 for cargo."),
    ColumnSpec("length_m", _FLOAT, "The ship's size."),
    ColumnSpec("beam_m", _FLOAT, "The ship's size."),
    *(ColumnSpec(f"to_{side}_m", _FLOAT, "From the antenna.") for side in ("bow", "stern", "port", "starboard")),
)

FIX_QUALITY = ColumnSpec(
    "fix_quality",
    _TEXT,
    "Null for a normal fix. coarse: a long-range report, rounded to 0.1'. manual, estimated or inoperative: "
    "the state that the transponder gives for its positioning system.",
)

MESSAGES = TableSpec(
    "One report from a ship: its position, its particulars, or both.",
    (SOURCE, HASH, *FIX, *PARTICULARS, FIX_QUALITY),
    version=3,
)
POSITIONS = TableSpec(
    "One position report with a valid position. Repeats are kept.", (SOURCE, HASH, *FIX, FIX_QUALITY), version=3
)
SCORES = TableSpec(
    "One metric value.",
    (
        ColumnSpec("metric", _TEXT, "2d, bev, 3d or aos."),
        ColumnSpec("difficulty", _TEXT, "easy, moderate or hard."),
        ColumnSpec("recall_points", pa.int32(), "11 or 40."),
        ColumnSpec("iou", _FLOAT, "The overlap that a match must exceed."),
        ColumnSpec("value", _FLOAT, "Per cent. Null where no label has that difficulty."),
    ),
    version=1,
)

_FRAME = (
    SOURCE,
    HASH,
    ColumnSpec("frame", pa.int64(), "From 0 in a video. A photo is frame 0.", required=True),
    ColumnSpec("time", pa.timestamp("us", "UTC"), "When the frame was taken, if that is known."),
)
_TIME_SOURCE = ColumnSpec(
    "time_source",
    _TEXT,
    "name, directory, exif, quicktime, epoch, start or container. After a `+` comes the source that gave its zone.",
)
_SIZE = tuple(ColumnSpec(name, pa.int32(), "Of the upright image, in pixels.") for name in ("width", "height"))
_BOX = _build_floats("x1 y1 x2 y2", "The 2D box, in pixels from the top left corner.")
_BOX3D = (
    ColumnSpec("range_m", _FLOAT, "Over the water, from the camera to the centre of the hull."),
    ColumnSpec("bearing_deg", _FLOAT, "Of that centre from the camera, from true north."),
    FIX[-1],
    *_build_floats("length_m beam_m", "The ship's size."),
    ColumnSpec("height_m", _FLOAT, "From the water to the masthead."),
    *_build_floats("lat lon", "Of the centre of the hull, in WGS-84 degrees."),
)
_IDENTITY = (
    ColumnSpec("track_id", pa.int64(), "One ship's number within a run. Null for photos without a time."),
    ColumnSpec("mmsi", pa.int64(), "Of the AIS ship that it matches."),
    ColumnSpec("no_ais", pa.bool_(), "True if AIS was being received, and no ship in it matches. Null without AIS."),
)
DETECTIONS = TableSpec(
    "One ship in one frame. Without a camera file, the columns in metres and degrees are null.",
    (
        *_FRAME,
        ColumnSpec("score", _FLOAT, "0 to 1."),
        *_BOX,
        *_BOX3D,
        ColumnSpec("range_uncertainty_m", _FLOAT, "About 95 % of errors are smaller, if the camera file is exact."),
        *_IDENTITY[:2],
        MODEL,
        _IDENTITY[2],
        _TIME_SOURCE,
    ),
    version=3,
)
TRACKS = TableSpec(
    "One tracked ship in one frame.",
    (
        *_FRAME,
        *_IDENTITY,
        *_build_floats("lat lon", "Smoothed over a minute, in WGS-84 degrees."),
        ColumnSpec("sog_kn", _FLOAT, "Null for a track of under five seconds."),
        ColumnSpec("cog_deg", _FLOAT, "Null under half a knot."),
        MODEL,
    ),
    version=1,
)
CAMERA = (
    *_build_floats("lat lon height_m pan_deg tilt_deg", "The camera file's, or as corrected."),
    *(ColumnSpec(name, pa.int32(), "As in the camera file.") for name in ("width", "height")),
    *_build_floats("fx fy cx cy roll_deg", "The camera file's, or as corrected."),
    ColumnSpec("distortion", pa.list_(_FLOAT), "As in the camera file."),
)
_LABEL = (
    ColumnSpec(
        "kind", _TEXT, "ship; ignored, for a hidden ship, a craft without AIS or DontCare; none, for an empty frame."
    ),
    ColumnSpec("corrected", pa.bool_(), "Whether a person gave it."),
    ColumnSpec("mmsi", pa.int64(), "Null for a ship that a person added."),
    *_BOX,
    *_BOX3D,
    ColumnSpec("truncated", _FLOAT, "The fraction of its 2D box that lies outside the frame."),
    ColumnSpec("hidden", _FLOAT, "The fraction of its 2D box that a nearer ship's covers."),
    *(
        ColumnSpec(f"{name}_assumed", pa.bool_(), "Whether that is a prior, and not from AIS or a person.")
        for name in ("size", "height", "heading")
    ),
    ColumnSpec("fix_age_s", _FLOAT, "From the nearest AIS position."),
)
_WEATHER = ColumnSpec("weather", _TEXT, "As in the camera file.")
_REFINED = (
    ColumnSpec("score", _FLOAT, "0 to 1: how well the image confirms the label. Null for a person's."),
    ColumnSpec("doubtful", pa.bool_(), "Whether it waits for review, and is left out of training."),
    ColumnSpec("checked_by", _TEXT, "The model that checked the frame."),
    ColumnSpec("complete", pa.bool_(), "Whether all that has no box in its frame is background."),
    *REVIEWED,
)
_FITTED = (
    ColumnSpec("clock_correction_s", _FLOAT, "To add to the frames' times, besides the file's `clock_offset_s`."),
    *_build_floats(
        "uncertainty_pan_deg uncertainty_tilt_deg uncertainty_roll_deg uncertainty_clock_s",
        "Half the width of a 95 % interval. Null if the data cannot determine it.",
    ),
    *_build_floats("uncertainty_focal uncertainty_height", "The same, as a fraction of the value."),
    ColumnSpec("corrected", _TEXT, "The values that differ from the file's."),
    *(ColumnSpec(name, pa.int32(), "The number that the fit uses.") for name in ("ships", "boxes")),
    ColumnSpec("used_horizon", pa.bool_(), "Whether the frames show a horizon that the fit agrees with."),
    ColumnSpec("moved_at", pa.timestamp("us", "UTC"), "When the camera seems to have been moved."),
    ColumnSpec("note", _TEXT, "What was changed, what was left alone, and why."),
    ColumnSpec("found_by", _TEXT, "The model, or the file, that gave the boxes."),
    ColumnSpec("sways", pa.bool_(), "As in the camera file."),
    _WEATHER,
)
_PIXEL_DISTANCES = (
    ColumnSpec("dx_px", _FLOAT, "Of the centre of the footprint, right of the image's centre."),
    ColumnSpec("dy_px", _FLOAT, "Of the centre of the footprint, below the horizon."),
)
_CALIBRATION = ColumnSpec("calibration_version", _TEXT, "A hash of the camera's settings in `camera_calibration`.")
_LABELS = TableSpec("One ship in one frame.", (_RECORDING, *_FRAME, *_LABEL))
_FILE_REJECTS = (_RECORDING, SOURCE, HASH, REASON)


def _build_struct(fields: tuple[ColumnSpec, ...]) -> pa.DataType:
    return pa.struct([(field.name, field.type) for field in fields])


TABLES = {
    "ais_messages": TableSpec(MESSAGES.description, (_RECORDING, *MESSAGES.columns), version=3),
    "ais_rejects": TableSpec(
        "One file that could not be read in full, or one cause of skipped or flagged lines in a file.",
        (_RECORDING, SOURCE, HASH, REASON, ColumnSpec("lines", pa.int64(), "The line count. Null for a whole file.")),
    ),
    "ais_tracks": TableSpec(
        "One ship at one time, with its latest particulars.", (_RECORDING, *MESSAGES.columns), version=3
    ),
    "camera_frames": TableSpec(
        "One photo, or one sampled frame of a video.",
        (_RECORDING, *_FRAME, *_SIZE, ColumnSpec("name", _TEXT, "The name of its KITTI files."), _TIME_SOURCE),
        version=3,
    ),
    "frame_rejects": TableSpec(
        "One file whose frames could not all be used, or the first of those whose times share a problem.", _FILE_REJECTS
    ),
    "camera_calibration": TableSpec(
        "A recording's camera. No row if it has no camera file.",
        (_RECORDING, SOURCE, HASH, *CAMERA, _CALIBRATION, *_FITTED),
        keeps_history=True,
    ),
    "ais_labels": _LABELS,
    "refined_labels": TableSpec(_LABELS.description, (*_LABELS.columns, *_REFINED)),
    "correction_rejects": TableSpec("One correction that cannot be used. Its frame has no labels.", _FILE_REJECTS),
    "pixel_distance_labels": TableSpec(_LABELS.description, (*_LABELS.columns, *_PIXEL_DISTANCES, *_REFINED)),
    "ship_dataset": TableSpec(
        "One labelled frame.",
        (
            _RECORDING,
            *_FRAME,
            ColumnSpec("split", _TEXT, "train, validation or excluded. A recording is never in both of the first two."),
            ColumnSpec("note", _TEXT, "Why it is excluded."),
            ColumnSpec("camera", _build_struct(CAMERA), "As in `camera_calibration`."),
            ColumnSpec("labels", pa.list_(_build_struct(_LABEL + _REFINED)), "As in `refined_labels`."),
            _WEATHER,
        ),
    ),
    "ship_model": TRAINED_MODEL,
    "ship_evaluation": TableSpec(
        "One model's metrics on one set of frames, for one subset of ships.",
        (
            MODEL,
            ROLE,
            ColumnSpec("pictures", _TEXT, "validation (the home's held-out recordings), rendered or foul weather."),
            ColumnSpec("subset", _TEXT, "all, a size class, a band of range, or a weather."),
            ColumnSpec("ships", pa.int32(), "The number of evaluated ships."),
            *_build_floats(
                "ap_2d ap_bev ap_3d aos",
                "KITTI's average precision and orientation similarity, at IoU 0.5, in per cent.",
            ),
            ColumnSpec("found_share", _FLOAT, "At the default score, 0 to 1. The errors are over these ships."),
            *_build_floats("range_error median_range_error", "Mean and median, as fractions of the range."),
            *_build_floats("heading_error_deg median_heading_error_deg", "Mean and median."),
            ColumnSpec("length_error", _FLOAT, "Mean, as a fraction of the length."),
            ColumnSpec("gross_errors", pa.int32(), "Ships whose range is off by more than a quarter."),
        ),
    ),
    "ship_champion": CHAMPION,
    "ship_detections": TableSpec(
        DETECTIONS.description, (_RECORDING, *DETECTIONS.columns, _CALIBRATION), version=3, keeps_history=True
    ),
    "ship_tracks": TableSpec(
        TRACKS.description, (_RECORDING, *TRACKS.columns, _CALIBRATION), version=1, keeps_history=True
    ),
}
TABLES["ship_ablation"] = TableSpec(
    "One variant's metrics with one seed, on one set of frames, for one subset of ships.",
    (
        *ABLATION,
        *TABLES["ship_evaluation"].columns[2:],
        ColumnSpec(
            "curve",
            pa.list_(pa.struct([(name, _FLOAT) for name in ("epoch", "ap_3d", "aos", "range_error")])),
            "Metrics during training, on up to 40 frames. Only the subset all has it.",
        ),
    ),
)
