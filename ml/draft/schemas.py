"""The draft task's tables. docs/tables.md lists the same columns, and a test checks that they agree."""

import pyarrow as pa

from quaysight.ml.common.storage.schemas import ABLATION, CHAMPION, MODEL, REVIEWED, ROLE, TRAINED_MODEL
from quaysight.ml.common.storage.tables import HASH, REASON, SOURCE, ColumnSpec, TableSpec

_STRING, _FLOAT, _INTEGER, _BOOLEAN = pa.string(), pa.float64(), pa.int32(), pa.bool_()

_VISIT = ColumnSpec("visit", _STRING, "The inbox directory.", required=True)
_NIR_NOTE = ColumnSpec("nir_note", _STRING, "Why a capture that has NIR is read without it.")
_NIR_SOURCE = ColumnSpec("nir_source", _STRING, "The NIR file of a pair.")
_CONDITION = ColumnSpec("condition", _STRING, "Such as normal, reflection, submerged or rusted.")

_CAPTURE = (
    _VISIT,
    SOURCE,
    HASH,
    ColumnSpec("kind", _STRING, "photo, clip, pair (a separate NIR file) or stack (a TIFF of four or more bands)."),
    ColumnSpec("width", _INTEGER, "Of the upright RGB image, in pixels."),
    ColumnSpec("height", _INTEGER, "Of the upright RGB image, in pixels."),
    _NIR_SOURCE,
    ColumnSpec("nir_width", _INTEGER, "Of the upright NIR band, in pixels."),
    ColumnSpec("nir_height", _INTEGER, "Of the upright NIR band, in pixels."),
    ColumnSpec("other_bands", pa.list_(_STRING), "The capture's other files, which are not used."),
)
_REGISTRATION = (
    ColumnSpec("aligned", _BOOLEAN, "Whether the fit is good enough to use. Null without NIR."),
    ColumnSpec("nir_to_rgb", pa.list_(_FLOAT), "3 x 3 by rows, between pixel centres."),
    ColumnSpec("quality", _FLOAT, "The fraction of matched blocks that agree with the fit."),
    ColumnSpec("matches", _INTEGER, "The count of blocks that agree with the fit."),
    ColumnSpec("error_px", _FLOAT, "The blocks' median residual, in NIR pixels."),
    ColumnSpec("used_prior", _BOOLEAN, "Whether the fit began from the rig's earlier ones."),
    ColumnSpec("teaches", _BOOLEAN, "Whether later captures may use it as a prior."),
)
_SHAPE = (
    ColumnSpec("image", _STRING, "The image, as the file names it.", required=True),
    ColumnSpec("label", _STRING, "As typed."),
    ColumnSpec("shape_type", _STRING, "rectangle, polygon, circle, mask and so on."),
    ColumnSpec("points", pa.list_(pa.list_(_FLOAT)), "x and y in pixels of the upright image."),
    ColumnSpec("image_width", _INTEGER, "Of the image that was labelled, if the file says."),
    ColumnSpec("image_height", _INTEGER, "Of the image that was labelled, if the file says."),
    ColumnSpec("mask_png", pa.binary(), "A mask's pixels, from the top-left corner of its box."),
)
_READING = (
    SOURCE,
    HASH,
    ColumnSpec("status", _STRING, "ok or refused."),
    ColumnSpec("reason", _STRING, "Why it was refused, and what to do."),
    ColumnSpec("draft_m", _FLOAT, "Where the waterline crosses the column of marks. For a clip, its mean."),
    ColumnSpec("uncertainty_m", _FLOAT, "Half the width of an interval meant to hold 95 % of errors."),
    ColumnSpec("used_nir", _BOOLEAN, "Whether the network's input had a NIR band."),
    _NIR_NOTE,
    ColumnSpec("method", _STRING, "scale or paper."),
    MODEL,
    ColumnSpec("overlay", _STRING, "The overlay's path, if one was written."),
    ColumnSpec("scale", _STRING, "metric, decimetres, feet, roman, even feet or every decimetre."),
    ColumnSpec("waves", _INTEGER, "The whole waves that a clip's or a burst's draft is the mean of."),
)

READINGS = TableSpec("One photo, capture, clip or burst.", _READING)
FRAMES = TableSpec(
    "One frame of a clip, or one photo of a burst.",
    (
        SOURCE,
        HASH,
        ColumnSpec("frame", pa.int64(), "From 0.", required=True),
        ColumnSpec("time_s", _FLOAT, "From the first frame. In a burst, the photo's number."),
        *(column for column in _READING if column.name in ("status", "draft_m", "uncertainty_m", "model_version")),
    ),
    version=1,
)
SURVEYS = TableSpec(
    "One condition of a survey, or in a home one survey that was refused.",
    (
        SOURCE,
        HASH,
        ColumnSpec("condition", _STRING, "Its name in the survey file.", required=True),
        *(column for column in _READING if column.name in ("status", "reason")),
        *(
            ColumnSpec(f"{station}_{side}_m", _FLOAT, "The draft that was used.")
            for station in ("fwd", "mid", "aft")
            for side in ("port", "stbd")
        ),
        ColumnSpec("apparent_trim_m", _FLOAT, "At the marks, aft less forward."),
        ColumnSpec("lbm_m", _FLOAT, "The length between the marks."),
        *(ColumnSpec(f"corrected_{station}_m", _FLOAT, "At the perpendicular.") for station in ("fwd", "mid", "aft")),
        ColumnSpec("true_trim_m", _FLOAT, "Between the perpendiculars, positive by the stern."),
        ColumnSpec("sag_m", _FLOAT, "Negative for hog."),
        ColumnSpec("list_deg", _FLOAT, "Null without `breadth_m`."),
        ColumnSpec("quarter_mean_m", _FLOAT, "(F + 6M + A) / 8."),
        *(
            ColumnSpec(name, _FLOAT, "From the table, at the quarter mean.")
            for name in ("table_displacement_t", "tpc", "lcf_aft_of_midship_m")
        ),
        ColumnSpec("mtc_change", _FLOAT, "Over one metre of draft."),
        *(
            ColumnSpec(f"{name}_t", _FLOAT, "A correction, to be added.")
            for name in ("first_trim", "second_trim", "list", "density")
        ),
        ColumnSpec("displacement_t", _FLOAT, "With all corrections."),
        ColumnSpec("deductibles_t", _FLOAT, "Their sum."),
        ColumnSpec("net_displacement_t", _FLOAT, "Without the deductibles. The lightship stays in."),
        ColumnSpec("cargo_t", _FLOAT, "Since the first condition. Negative for a discharge."),
        *(
            ColumnSpec(f"{name}_uncertainty_t", _FLOAT, "Half the width of a 95 % interval.")
            for name in ("net", "cargo")
        ),
        ColumnSpec("flags", _STRING, "The inputs that failed a cross-check."),
        ColumnSpec("overridden", _STRING, "The positions where a person's value replaced the model's."),
        ColumnSpec("model_version", _STRING, "Null if every draft was typed."),
        ColumnSpec("constant_t", _FLOAT, "The lightest condition's net displacement less the lightship, in every row."),
    ),
    version=3,
)

_REJECTS = (_VISIT, SOURCE, HASH, REASON)

TABLES = {
    "ms400_captures": TableSpec("One MS400 capture, four-channel TIFF or plain photo that decodes.", _CAPTURE),
    "capture_rejects": TableSpec("One file that is neither part of a capture nor an annotation.", _REJECTS),
    "registered_captures": TableSpec(
        "One capture, with its NIR band's alignment.", (*_CAPTURE, *_REGISTRATION, _NIR_NOTE)
    ),
    "draft_annotations": TableSpec(
        "One shape that an annotation file or a review holds.",
        (
            _VISIT,
            SOURCE,
            HASH,
            ColumnSpec(
                "format",
                _STRING,
                "labelme, yolo, voc, cvat, coco, vgg, createml, review, or makesense_, tensorflow_ or retinanet_csv.",
            ),
            ColumnSpec("class_list", _STRING, "The file that named a YOLO file's classes."),
            ColumnSpec("role", _STRING, "mark or water. Null for a shape that training ignores."),
            *_SHAPE,
            *(ColumnSpec(name, _FLOAT, "The shape's box, in pixels.") for name in ("x_min", "y_min", "x_max", "y_max")),
            *REVIEWED,
        ),
    ),
    "known_drafts": TableSpec(
        "One draft that a person read, from a drafts.csv or the review page.",
        (_VISIT, SOURCE, HASH, _SHAPE[0], ColumnSpec("draft_m", _FLOAT, "As read."), _CONDITION, *REVIEWED),
    ),
    "annotation_rejects": TableSpec("One annotation file that gives no labels.", _REJECTS),
    "draft_dataset": TableSpec(
        "One labelled image.",
        (
            _VISIT,
            SOURCE,
            HASH,
            ColumnSpec("split", _STRING, "train, validation or excluded. A visit is never in both of the first two."),
            ColumnSpec("note", _STRING, "Why it is excluded."),
            _NIR_SOURCE,
            ColumnSpec("nir_to_rgb", pa.list_(_FLOAT), "Null unless the NIR band is aligned."),
            ColumnSpec("shapes", pa.list_(pa.struct([(f.name, f.type) for f in _SHAPE])), "Its marks and water."),
            ColumnSpec("draft_m", _FLOAT, "The known draft."),
            _CONDITION,
        ),
    ),
    "draft_model": TRAINED_MODEL,
    "draft_evaluation": TableSpec(
        "One model's metrics on one set of images, in one condition.",
        (
            MODEL,
            ROLE,
            ColumnSpec("pictures", _STRING, "validation (the home's validation visits) or rendered.", required=True),
            ColumnSpec("condition", _STRING, "One condition, or all.", required=True),
            ColumnSpec("cases", _INTEGER, "Images."),
            ColumnSpec("known_drafts", _INTEGER, "Images whose draft is known. The next five metrics are over these."),
            ColumnSpec("refused_share", _FLOAT, "The fraction of images that were refused."),
            ColumnSpec("mae_m", _FLOAT, "Mean absolute error of the accepted readings."),
            ColumnSpec("median_error_m", _FLOAT, "Median absolute error of the accepted readings."),
            ColumnSpec("gross_errors", _INTEGER, "Accepted readings off by more than 10 cm."),
            ColumnSpec(
                "covered_share", _FLOAT, "The fraction of accepted readings whose error is within their uncertainty."
            ),
            ColumnSpec("map50", _FLOAT, "COCO AP of the marks at IoU 0.5, 0 to 1."),
            ColumnSpec("map50_95", _FLOAT, "COCO AP of the marks over IoU 0.5 to 0.95."),
            ColumnSpec("miou", _FLOAT, "Mean IoU of water and not water."),
        ),
    ),
    "draft_champion": CHAMPION,
    "draft_readings": TableSpec(
        "One capture's draft, or its refusal.",
        (_VISIT, *_READING, ColumnSpec("nir_to_rgb", pa.list_(_FLOAT), "The registration that was used.")),
        keeps_history=True,
    ),
    "draft_surveys": TableSpec(
        SURVEYS.description,
        (_VISIT, *SURVEYS.columns, ColumnSpec("report", _STRING, "The report's path.")),
        version=3,
        keeps_history=True,
    ),
}
TABLES["draft_ablation"] = TableSpec(
    "One variant's metrics with one seed, by one method, on one set of images, in one condition.",
    (
        *ABLATION,
        *(ColumnSpec(name, _STRING, "The variant's parts.") for name in ("backbone", "detector", "decoder")),
        ColumnSpec("nir", _STRING, "registered, resized or none."),
        ColumnSpec("method", _STRING, "scale or paper."),
        *TABLES["draft_evaluation"].columns[2:],
        ColumnSpec("errors_m", pa.list_(_FLOAT), "Each accepted reading's absolute error."),
    ),
)
