"""Decodes and registers a batch of captures in threads."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io import images
from quaysight.ml.common.parallel import map_ordered
from quaysight.ml.draft.capture.capture import Bands, Capture, CaptureFiles
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.capture.registration import Registration, RigPriors


@dataclass(frozen=True)
class RegisteredBands:
    bands: Bands
    registration: Registration | None
    nir_error: str | None

    def build_image(self) -> MultispectralImage:
        """Return the RGB image, with its NIR band if that is aligned."""
        if self.registration and self.registration.aligned:
            return MultispectralImage(self.bands.rgb, self.bands.nir, self.registration.nir_to_rgb)
        return MultispectralImage(self.bands.rgb)

    @property
    def nir_note(self) -> str | None:
        """Why a capture that has NIR is read without it."""
        if self.nir_error:
            return f"read from RGB alone, because of the NIR file: {self.nir_error}"
        if self.registration and not self.registration.aligned:
            return f"read from RGB alone, because the NIR band does not align (quality {self.registration.quality:.2f})"
        return None


@dataclass
class CaptureJob:
    """One capture of a batch. It waits for the fits before it, so that its prior does not depend on thread timing.

    Once its rig has a prior it skips the immediately preceding fit, so that two captures register concurrently.
    """

    files: CaptureFiles
    stored_fits: Mapping[str, Registration]
    priors_before_previous: Future[RigPriors]
    priors_before: Future[RigPriors]
    priors_after: Future[RigPriors] = field(default_factory=Future)

    def register_nir(self, bands: Bands) -> RegisteredBands:
        """Return `bands` with their stored fit or a new one. An exception in the fit only sets `nir_error`."""
        fit, nir_error = self.stored_fits.get(self.files.input_hash or ""), bands.nir_error
        if fit is None and bands.nir is not None:
            if not (priors := self.priors_before_previous.result()).has_prior(bands.rgb, bands.nir):
                priors = self.priors_before.result()
            try:
                fit = priors.register_nir(bands.rgb, bands.nir, bands.is_stacked)
                self.priors_after.set_result(self.priors_before.result().add_registration(bands.rgb, bands.nir, fit))
            except Exception as error:
                nir_error = describe_error(error)
        self.forward_priors()
        return RegisteredBands(bands, fit, nir_error)

    def forward_priors(self) -> None:
        """Resolve `priors_after` with `priors_before`, unless it is resolved or already waits for that."""
        # The callback must not reference the job, or the chain of futures would keep every file's bytes alive.
        priors_after = self.priors_after
        if not (priors_after.running() or priors_after.done()):
            priors_after.set_running_or_notify_cancel()
            self.priors_before.add_done_callback(lambda before: priors_after.set_result(before.result()))


def describe_error(error: Exception) -> str:
    """Return the reason to store in the row of a file whose processing raised `error`."""
    if isinstance(error, BadInputError):
        return str(error)
    return f"processing this file failed ({error!r:.200}); save it in another format, and please report it"


def map_captures[Result](
    captures: Iterable[Capture],
    function: Callable[[CaptureJob], Result],
    priors: RigPriors | None = None,
    stored_fits: Mapping[str, Registration] | None = None,
) -> Iterator[Result]:
    """Yield `function` of each capture's job, in order. `stored_fits` are keyed by input hash."""

    def create_jobs() -> Iterator[CaptureJob]:
        second_last: Future[RigPriors] = Future()
        second_last.set_result(priors or RigPriors())
        last = second_last
        for capture in captures:
            job = CaptureJob(CaptureFiles(capture), stored_fits or {}, second_last, last)
            second_last, last = last, job.priors_after
            if job.files.is_clip:  # it has no NIR band, and later captures must not wait until it is read
                job.forward_priors()
            yield job

    def run_job(job: CaptureJob) -> Result:
        try:
            return function(job)
        finally:
            job.forward_priors()

    return map_ordered(run_job, create_jobs(), lambda job: job.files.pixel_count / images.MAX_PIXELS)
