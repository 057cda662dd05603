"""Converts a batch of captures to reading rows, for the command, the Python call and the asset alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io import images
from quaysight.ml.common.io.drawing import get_overlay_path
from quaysight.ml.common.io.files import combine_hashes, escape_path
from quaysight.ml.draft.capture.capture import Capture
from quaysight.ml.draft.capture.loading import CaptureJob, describe_error, map_captures
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.capture.registration import Registration, RigPriors
from quaysight.ml.draft.inference import read_photo
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.options import DEFAULT_OPTIONS, Method, ReadOptions
from quaysight.ml.draft.overlay import draw_clip_overlay, draw_overlay
from quaysight.ml.draft.refusal_reasons import RefusalReason
from quaysight.ml.draft.scale.measurement import Measurement
from quaysight.ml.draft.video.clip import ClipResult, FrameLevel, decode_clip_frames, read_clip


@dataclass(frozen=True, kw_only=True)
class Reading:
    """One row of the readings table, whose schema documents each field."""

    source: str
    input_hash: str | None
    status: Literal["ok", "refused"] = "refused"
    reason: str | None = None
    draft_m: float | None = None
    uncertainty_m: float | None = None
    used_nir: bool = False
    nir_note: str | None = None
    method: str
    model_version: str
    overlay: str | None = None
    scale: str | None = None
    waves: int | None = None


@dataclass(frozen=True)
class FrameRow:
    """One row of the frames table."""

    source: str
    input_hash: str | None
    model_version: str
    frame: int
    time_s: float
    status: Literal["ok", "refused"]
    draft_m: float | None
    uncertainty_m: float | None

    @classmethod
    def from_level(cls, clip: Reading, level: FrameLevel) -> Self:
        frame = clip.source, clip.input_hash, clip.model_version, level.frame, round(level.seconds, 4)
        return cls(*frame, "refused" if level.draft_m is None else "ok", level.draft_m, level.uncertainty_m)


class OverlayWriteError(OSError):
    """The overlay directory cannot be written. It concerns every input, so it ends the batch."""


@dataclass(frozen=True)
class BatchReader:
    """Reads captures with one model and one set of options. An exception in one capture only refuses its row."""

    detector: DraftPredictor
    method: Method = Method.SCALE
    options: ReadOptions = DEFAULT_OPTIONS
    overlay_directory: Path | None = None
    overlay_suffix: str = ""
    on_levels: Callable[[Reading, list[FrameLevel]], object] = lambda reading, levels: None
    """Called with the per-frame levels of each clip or burst."""

    def read_captures(
        self,
        captures: Iterable[Capture],
        priors: RigPriors | None = None,
        registrations: Mapping[str, Registration] | None = None,
    ) -> Iterator[Reading]:
        """Yield one reading for each capture, in order. `registrations` holds stored fits by input hash."""
        return map_captures(captures, self._read_capture, priors, registrations)

    def read_position(self, source: Path, captures: Sequence[Capture]) -> Reading:
        """Return one reading for one position: of a single capture, or of a burst of photos named `source`."""
        if len(captures) == 1:
            return next(self.read_captures(captures))
        return _refuse_on_error(lambda row: self._read_burst(row, captures), self._create_row(source, None))

    def _read_capture(self, job: CaptureJob) -> Reading:
        row = self._create_row(job.files.capture.source, job.files.input_hash)
        read_input = self._read_clip if job.files.is_clip else self._read_photo
        return _refuse_on_error(lambda row: read_input(row, job), row)

    def _read_photo(self, row: Reading, job: CaptureJob) -> Reading:
        result = read_photo(self.detector, job, self.method, self.options)
        if isinstance(result.outcome, RefusalReason):
            result = replace(result, outcome=result.outcome.adapt_to_options(self.options))
        row = replace(row, used_nir=result.image.has_nir, nir_note=result.nir_note)
        row = self._write_overlay(row, lambda: draw_overlay(result, result.nir_note or ""))
        if isinstance(outcome := result.outcome, RefusalReason):
            return replace(row, reason=outcome.value)
        return _accept_row(row, outcome.draft_m, outcome.uncertainty_m, outcome)

    def _read_clip(self, row: Reading, job: CaptureJob) -> Reading:
        result = read_clip(self.detector, decode_clip_frames(job.files.capture.source), self.options)
        return self._summarize_clip(row, result, "second")

    def _read_burst(self, row: Reading, captures: Sequence[Capture]) -> Reading:
        hashes: list[str] = []

        def load_frames() -> Iterator[tuple[int, float, MultispectralImage]]:
            for index, (input_hash, image) in enumerate(map_captures(captures, _load_burst_photo)):
                hashes.append(input_hash)
                yield index, index, image

        result = read_clip(self.detector, load_frames(), self.options, is_burst=True)
        return self._summarize_clip(replace(row, input_hash=combine_hashes(hashes)), result, "photo")

    def _summarize_clip(self, row: Reading, result: ClipResult, time_unit: str) -> Reading:
        row, mean, best = replace(row, method=Method.SCALE.value), result.compute_mean(), result.best
        if isinstance(mean, RefusalReason):
            mean = mean.adapt_to_options(self.options)
        if best:
            row = replace(row, used_nir=best.image.has_nir)
            row = self._write_overlay(row, lambda: draw_clip_overlay(best, result.levels, mean, time_unit))
        self.on_levels(row, result.levels)
        if isinstance(mean, RefusalReason):
            return replace(row, reason=mean.value)
        assert best and isinstance(best.outcome, Measurement)
        return replace(_accept_row(row, mean.draft_m, mean.uncertainty_m, best.outcome), waves=mean.wave_count)

    def _create_row(self, source: Path, input_hash: str | None) -> Reading:
        method, version = self.method.value, self.detector.version
        return Reading(source=escape_path(source), input_hash=input_hash, method=method, model_version=version)

    def _write_overlay(self, row: Reading, draw_image: Callable[[], ImageArray]) -> Reading:
        """Return `row` with the path of its overlay, which is drawn only if overlays are enabled."""
        if not self.overlay_directory:
            return row
        path = get_overlay_path(self.overlay_directory, row.source, row.input_hash or "", self.overlay_suffix)
        image = draw_image()
        try:
            images.save_image(path, image)
        except OSError as error:
            raise OverlayWriteError(error.errno, error.strerror, str(path)) from error
        return replace(row, overlay=escape_path(path))


def _load_burst_photo(job: CaptureJob) -> tuple[str, MultispectralImage]:
    """Return the photo's hash and image, or raise BadInputError with its name."""
    try:
        if (bands := job.files.decode()).is_clip:
            raise BadInputError("it is a clip; read it by itself")
        return job.files.input_hash or "", job.register_nir(bands).build_image()
    except Exception as error:
        raise BadInputError(f"{escape_path(job.files.capture.source.name)}: {describe_error(error)}") from error


def _accept_row(row: Reading, draft_m: float, uncertainty_m: float, measurement: Measurement) -> Reading:
    draft_m, uncertainty_m = round(draft_m, 4), round(uncertainty_m, 4)
    return replace(row, status="ok", draft_m=draft_m, uncertainty_m=uncertainty_m, scale=measurement.numbering.name)


def _refuse_on_error(read_row: Callable[[Reading], Reading], row: Reading) -> Reading:
    """Return `read_row(row)`, or `row` refused with the reason for whatever that raises."""
    try:
        return read_row(row)
    except OverlayWriteError:
        raise
    except Exception as error:
        return replace(row, reason=describe_error(error))
