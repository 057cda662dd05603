"""The draft paper's comparisons, and three more: the variants and their metrics."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from quaysight.ml.common.parallel import map_ordered
from quaysight.ml.draft.data.example import Example
from quaysight.ml.draft.data.tiles import OVERVIEW_NUMERAL_PX, Tile, TileKind
from quaysight.ml.draft.evaluation.metrics import Case, score_example
from quaysight.ml.draft.inference import read_image
from quaysight.ml.draft.localization import column_crop
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.options import Method
from quaysight.ml.draft.rendering.sensor import misalign_nir


@dataclass(frozen=True)
class Variant:
    """One row of the ablation: a backbone, a detector, a water decoder and the treatment of NIR."""

    backbone: str
    detector: str
    decoder: str
    nir: str = "registered"
    """registered, resized or none."""

    def get_preset(self, shared_backbone: bool = False, narrow: bool = False) -> str:
        """Return the name of the preset that this variant trains."""
        if self.backbone.startswith("compact"):  # These have only one size.
            return self.backbone
        return f"{self.backbone}-{self.detector}-{self.decoder}{'-together' * shared_backbone}{'-narrow' * narrow}"

    @property
    def name(self) -> str:
        return self.get_preset() + "-resized" * (self.nir == "resized")


# Each head is trained alone, on a separate backbone, so one variant gives a row of table 3 and a row of table 4.
VARIANTS = (
    *(
        Variant(backbone, *pair, nir="none" if backbone == "resnet50" else "registered")
        for backbone in ("resnet50", "resnet50nir", "bif50")
        for pair in (("yolov5", "deeplabv3+"), ("yolov8", "upernet"))
    ),
    Variant("bif50", "yolov8", "upernet", nir="resized"),
    Variant("concat50", "yolov8", "upernet"),
    *(Variant(backbone, "yolov8", "unet") for backbone in ("compact", "compact-concat")),
)


def misalign_tile(tile: Tile, seed: int) -> Tile:
    """Return `tile` with the NIR misalignment that resizing without registration would leave."""
    if tile.nir is None:
        return tile
    numeral_px = column_crop.NUMERAL_PX if tile.kind is TileKind.CLOSE_UP else np.sqrt(np.prod(OVERVIEW_NUMERAL_PX))
    band = np.asarray(cv2.imdecode(np.frombuffer(tile.nir, np.uint8), cv2.IMREAD_GRAYSCALE))
    return replace(tile, nir=cv2.imencode(".jpg", misalign_nir(band, float(numeral_px), seed))[1].tobytes())


def evaluate_methods(detector: DraftPredictor, examples: Iterable[Example]) -> dict[Method, list[Case]]:
    """Return the scored cases of each reading method. It is empty if there are no examples."""

    def score_methods(example: Example) -> list[Case]:
        return [score_example(example, read_image(detector, example.image, method)) for method in Method]

    return dict(zip(Method, map(list, zip(*map_ordered(score_methods, examples), strict=True)), strict=False))
