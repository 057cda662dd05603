"""One labelled image, as training and evaluation take it."""

from dataclasses import dataclass

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.marks import Marks


@dataclass(frozen=True)
class Example:
    """An image with whichever labels it has."""

    name: str
    image: MultispectralImage
    marks: Marks | None = None
    water: ImageArray | None = None
    draft_m: float | None = None
    condition: str | None = None
    visible_fractions: FloatArray | None = None
    """The visible fraction of each mark."""
