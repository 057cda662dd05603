"""Evaluates draft models on the same examples, and renders test examples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from quaysight.ml.common.io import images
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.data.example import Example
from quaysight.ml.draft.evaluation.metrics import GROSS_ERROR_M, Case, score_example
from quaysight.ml.draft.inference import read_image
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.options import Method
from quaysight.ml.draft.overlay import draw_overlay
from quaysight.ml.draft.rendering.scene import render_photo
from quaysight.ml.draft.rendering.sensor import misalign_nir

_MAX_WORST_OVERLAYS = 6


@dataclass(frozen=True)
class EvaluationResult:
    cases: list[list[Case]]
    """One list for each model."""
    worst_overlays: list[bytes]
    """JPEGs of the first model's largest errors and refusals, worst first."""


def render_test_examples(seeds: Iterable[int], registered: bool = True) -> Iterator[Example]:
    """Yield full RGB + NIR images, rendered with seeds and font families that training never uses."""
    for seed in seeds:
        scene = render_photo(seed, held_out=True)
        rgb = images.inspect_image(images.encode_image(scene.rgb)).decode()
        nir = scene.nir if registered else misalign_nir(scene.nir, scene.view.numeral_px, seed)
        labels = scene.marks, scene.water, scene.draft_m, scene.condition.value, scene.visible_fractions
        yield Example(f"scene {seed}", MultispectralImage(rgb, nir), *labels)


def evaluate_detectors(
    detectors: Sequence[DraftPredictor], examples: Iterable[Example], method: Method = Method.SCALE
) -> EvaluationResult:
    """Read every example with every detector, and return the scored cases."""
    cases_by_model: list[list[Case]] = [[] for _ in detectors]
    worst: list[tuple[float, bytes]] = []
    for example in examples:
        for index, detector in enumerate(detectors):
            result = read_image(detector, example.image, method)
            cases_by_model[index].append(case := score_example(example, result))
            severity_m = GROSS_ERROR_M if case.reason else abs(case.error_m or 0)
            if index == 0 and (len(worst) < _MAX_WORST_OVERLAYS or severity_m > worst[-1][0]):
                caption = example.name + ("" if example.draft_m is None else f": true draft {example.draft_m:.3f} m")
                overlay = images.encode_image(draw_overlay(result, caption))
                worst = sorted([*worst, (severity_m, overlay)], reverse=True)[:_MAX_WORST_OVERLAYS]
    return EvaluationResult(cases_by_model, [overlay for _, overlay in worst])
