"""From one photo to a draft, or to a refusal reason. `read_photo` lists the stages."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from quaysight.ml.draft.capture.loading import CaptureJob
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.localization.coarse_detection import INPUT_AREAS, CoarseDetection, run_coarse_detection
from quaysight.ml.draft.localization.column import Column, find_columns
from quaysight.ml.draft.localization.column_crop import FULL_ROWS, READ_ROWS, CropPrediction, predict_crop
from quaysight.ml.draft.localization.text_lines import align_to_text_lines
from quaysight.ml.draft.marks import Marks
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.options import DEFAULT_OPTIONS, Method, ReadOptions
from quaysight.ml.draft.refusal_reasons import RefusalError, RefusalReason
from quaysight.ml.draft.scale.decision import (
    Outcome,
    combine_columns,
    combine_crops,
    is_conclusive,
    may_lack_tens,
    rank_outcome,
)
from quaysight.ml.draft.scale.hough_baseline import measure_with_hough
from quaysight.ml.draft.scale.measurement import measure_draft

_MAX_COLUMNS = 3
_MIN_COLUMN_STRENGTH, _MIN_RECROP_STRENGTH = 0.7, 1.2  # Summed objectness: one clear mark, and two.
_DUPLICATE_LOG_PITCH, _DUPLICATE_PITCHES = 0.2, 1.2  # Columns this close in pitch and position are the same one.
_TTA_ZOOMS = ((1.2, 1.12), (0.88, 0.9))
"""In x and y. Widening separates a thin 1 from its neighbour, and narrowing fits wide numbers into the crop."""

_TENS_ZOOMS = ((1.4, 0.9), (0.75, 0.75))
"""To recover a missed tens digit. The second scales tall metre digits towards the training size."""


@dataclass(frozen=True)
class InferenceResult:
    """The outcome for one image, with the intermediate results that overlays and evaluation need."""

    image: MultispectralImage
    """In the orientation in which it was read."""
    outcome: Outcome
    coarse: CoarseDetection
    columns: list[Column]
    """The coarse columns that were read, one for each of `crops`."""
    crops: list[CropPrediction]
    detector: DraftPredictor
    nir_note: str | None = None

    @cached_property
    def marks(self) -> Marks:
        """Every mark in image pixels, from a crop where one covers it. A truncated column costs another prediction."""
        marks, pairs = self.coarse.marks, zip(self.columns, self.crops, strict=True)
        full_crops = [self._predict_full_column(column) for column, crop in pairs if crop.strip.is_truncated]
        for crop in reversed([*self.crops, *full_crops]):
            contains = crop.strip.contains_points
            marks = Marks.concatenate([marks[~contains(marks.centres)], crop.marks[contains(crop.marks.centres)]])
        return marks

    def _predict_full_column(self, column: Column) -> CropPrediction:
        predict = partial(predict_crop, self.detector, self.image, self.coarse, max_rows=FULL_ROWS)
        crop = predict(column)
        return predict(crop.image_column) if not crop.is_aligned and crop.image_column else crop


type _View = tuple[MultispectralImage, CoarseDetection]
"""The image in one orientation, and its coarse detection at one resolution."""


def read_photo(detector: DraftPredictor, job: CaptureJob, method: Method, options: ReadOptions) -> InferenceResult:
    """Take one capture from its files to a draft. Views are lazy, so a later one runs only if the earlier ones fail."""
    bands = job.files.decode()  # load
    registered = job.register_nir(bands)  # register
    views = _localize_marks(detector, image := registered.build_image())  # localize
    results = map(partial(_measure_view, detector, method, options), views)  # decode the scale, cross the waterline
    return replace(_choose_result(results, image), nir_note=registered.nir_note)  # decide


def read_image(
    detector: DraftPredictor,
    image: MultispectralImage,
    method: Method = Method.SCALE,
    options: ReadOptions = DEFAULT_OPTIONS,
    max_views: int | None = None,
) -> InferenceResult:
    """As `read_photo`, for an image in memory such as a clip's frame, with up to `max_views` attempts."""
    views = islice(_localize_marks(detector, image), max_views)
    return _choose_result(map(partial(_measure_view, detector, method, options), views), image)


def _localize_marks(detector: DraftPredictor, image: MultispectralImage) -> Iterator[_View]:
    """Yield views of `image` at rising resolutions, and then rotated."""
    for input_area in INPUT_AREAS:
        yield image, run_coarse_detection(detector, image, input_area)
        if 2 * input_area > image.width * image.height:
            break
    # Some programs drop the orientation tag without rotating the pixels.
    for quarter_turns in (3, 1, 2):
        rotated = image.rotate(quarter_turns)
        yield rotated, run_coarse_detection(detector, rotated, INPUT_AREAS[0])
        del rotated  # it is a full copy, so free it before the next is made


def _measure_view(detector: DraftPredictor, method: Method, options: ReadOptions, view: _View) -> InferenceResult:
    """Measure the strongest columns of `view` in rectified crops, and pool their outcomes."""
    image, coarse = view
    predict = partial(predict_crop, detector, image, coarse)
    measure = partial(_measure_crop, method=method, options=options)
    columns, outcomes, crops = list[Column](), list[Outcome](), list[CropPrediction]()
    for column in find_columns(coarse.marks):
        if len(columns) < _MAX_COLUMNS and column.strength > _MIN_COLUMN_STRENGTH and not _is_duplicate(column, crops):
            columns.append(align_to_text_lines(column, coarse.marks))
            crop, measurements, tens_checks = _measure_with_tta(columns[-1], predict, measure)
            outcomes.append(combine_crops(measurements, options, tens_checks))
            crops.append(crop)
    return InferenceResult(image, combine_columns(outcomes), coarse, columns, crops, detector)


def _choose_result(results: Iterable[InferenceResult], upright: MultispectralImage) -> InferenceResult:
    """Return the first result whose marks were decoded, or else the highest-ranked refusal of the `upright` image."""
    upright_results = []
    for result in results:
        # Two spurious marks in a sideways image can pass as small numbers with unclear units.
        if rank_outcome(result.outcome) > RefusalReason.UNITS_UNCLEAR.stage_index:
            return result
        if result.image is upright:
            upright_results.append(result)
        del result  # frees a rotated image
    return max(upright_results, key=lambda result: rank_outcome(result.outcome))


def _measure_with_tta(
    column: Column, predict: partial[CropPrediction], measure: partial[Outcome]
) -> tuple[CropPrediction, list[Outcome], list[Outcome]]:
    """Return the main crop, the outcomes of one crop (if conclusive) or three, and those of any tens-digit checks."""
    crop = predict(column)
    outcomes, refined_column = [measure(crop)], crop.image_column
    if refined_column is None or refined_column.strength < _MIN_RECROP_STRENGTH:
        return crop, outcomes, []

    def measure_zoomed(zooms: Iterable[tuple[float, float]]) -> list[Outcome]:
        return [measure(predict(refined_column, zoom)) for zoom in zooms]

    if not (crop.is_aligned and is_conclusive(outcomes[0])):
        if not crop.is_aligned or isinstance(outcomes[0], RefusalReason):
            outcomes = [measure(crop := predict(refined_column))]
        outcomes += measure_zoomed(_TTA_ZOOMS)
    check_tens = any(may_lack_tens(outcome, crop.has_tall_digits) for outcome in outcomes)
    return crop, outcomes, measure_zoomed(_TENS_ZOOMS if check_tens else ())


def _measure_crop(crop: CropPrediction, method: Method, options: ReadOptions) -> Outcome:
    try:
        return measure_with_hough(crop) if method is Method.PAPER else measure_draft(crop, options)
    except RefusalError as error:
        return error.reason


def _is_duplicate(column: Column, crops: list[CropPrediction]) -> bool:
    """Return True if `column` has the pitch and position of a crop's, as each digit of long numbers can."""
    for other in (crop.image_column for crop in crops):
        if other and abs(np.log(other.pitch / column.pitch)) <= _DUPLICATE_LOG_PITCH:
            offsets = column.marks.bottom_centres[:READ_ROWS, None] - other.marks.bottom_centres
            if np.median(np.linalg.norm(offsets, axis=2).min(1)) < _DUPLICATE_PITCHES * other.pitch:
                return True
    return False
