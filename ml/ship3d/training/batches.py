"""Builds training batches of the kinds of tile that the detector passes to the network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat

import cv2
import imagecodecs
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.io.images import Pyramid
from quaysight.ml.common.parallel import prefetch_items
from quaysight.ml.common.training.color_jitter import jitter_colours
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.ship3d.model import heads
from quaysight.ml.ship3d.model.presets import Preset
from quaysight.ml.ship3d.model.roi import Roi, compute_sea_top
from quaysight.ml.ship3d.training.samples import Sample
from quaysight.ml.ship3d.training.targets import Targets, build_targets

_OVERVIEW_SIZE_PX = (384, 192)
"""Width and height."""
_OVERVIEW_PHASES = (1, 3)
"""Which of every five steps train on overviews. The others train on ship crops."""


@dataclass
class Batch:
    """Stacked Targets. `cells` and `vertex_cells` are (n, 3): tile index, row and column."""

    pixels: Tensor
    heatmaps: Tensor
    valid_mask: Tensor
    cells: Tensor
    values: Tensor
    weights: Tensor
    vertex_cells: Tensor
    vertex_offsets: Tensor


class BatchDataset(Dataset[Batch]):
    """One batch for each of `steps`, which depends only on `seed` and the step.

    It holds `batch_size` sea areas or ship crops, or overviews with as many pixels as those crops.
    """

    def __init__(self, samples: Sequence[Sample], batch_size: int, steps: range, seed: int, preset: Preset) -> None:
        self.samples, self.batch_size, self.steps, self.seed, self.preset = samples, batch_size, steps, seed, preset

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: int) -> Batch:
        step = self.steps[index]
        use_crops = step % 5 not in _OVERVIEW_PHASES
        count = self.batch_size if use_crops or self.preset.sea_area_px else max(self.batch_size // 4, 2)
        rng = RandomGenerator(np.random.default_rng([self.seed, step]))
        pixels, targets = zip(*islice(self._generate_tiles(rng, use_crops), count), strict=True)

        def to_float_tensor(values: FloatArray) -> Tensor:
            return torch.from_numpy(values.astype(np.float32, copy=False))

        def prepend_tile_index(cells: list[FloatArray]) -> Tensor:
            tiles = np.repeat(np.arange(count), [len(tile_cells) for tile_cells in cells])
            return torch.from_numpy(np.column_stack([tiles, np.concatenate(cells)]))

        return Batch(
            torch.from_numpy(np.stack(pixels)),
            to_float_tensor(np.stack([t.heatmap for t in targets])),
            to_float_tensor(np.stack([t.loss_mask for t in targets])),
            prepend_tile_index([t.cells for t in targets]),
            to_float_tensor(np.concatenate([t.values for t in targets])),
            to_float_tensor(np.concatenate([t.weights for t in targets])),
            prepend_tile_index([t.vertex_cells for t in targets]),
            to_float_tensor(np.concatenate([t.vertex_offsets for t in targets])),
        )

    def _generate_tiles(self, rng: RandomGenerator, use_crops: bool) -> Iterator[tuple[ImageArray, Targets]]:
        # JPEG decoding takes half of the time, so it runs on the core that is idle while a batch is built.
        random_samples = map(RandomGenerator(rng.numpy.spawn(1)[0]).choice, repeat(self.samples))
        for sample, rgb in prefetch_items((sample, imagecodecs.jpeg8_decode(sample.jpeg)) for sample in random_samples):
            if rng.bernoulli(0.5):
                rgb, sample = cv2.flip(rgb, 1), sample.flip_labels(rgb.shape[1])
            frame, boxes = Pyramid(rgb), rng.numpy.permutation(heads.decode_boxes(sample.values))
            size = np.array([frame.width, frame.height], float)
            if self.preset.sea_area_px:
                rois = [
                    Roi.from_sea_area(frame, compute_sea_top(sample.horizon, frame.height), self.preset.sea_area_px)
                ]
            else:
                rois = _sample_crop_rois(rng, boxes, frame) if use_crops else [_sample_overview_roi(rng, boxes, size)]
            for roi in rois:
                rgb = _add_texture(jitter_colours(roi.extract(frame), rng.numpy), rng)
                yield rgb, build_targets(sample, roi, self.preset)


def _sample_crop_rois(rng: RandomGenerator, boxes: FloatArray, frame: Pyramid) -> list[Roi]:
    """Return crop ROIs that imitate the overview's proposals: jittered ship boxes and false positives."""
    proposals = []
    sizes = (boxes[:, 2:] - boxes[:, :2]).max(1)
    for box in boxes[sizes > rng.log_uniform(9, 45)][:5]:
        sides, jitter = box[2:] - box[:2], 0.18 if rng.bernoulli(0.12) else 0.06
        centre = box[:2] + sides * rng.numpy.normal(0.5, 0.8 * jitter, 2)
        proposals.append((centre, sides * np.exp(rng.numpy.normal(0, 1.6 * jitter, 2))))
    if not proposals or rng.bernoulli(0.75):
        width_px = rng.log_uniform(10, 250)
        centre = _sample_salient_point(rng, frame, width_px)
        proposals.append((centre, np.array([width_px, width_px / rng.log_uniform(1, 5)])))
    return [Roi.from_box(np.concatenate([centre - sides / 2, centre + sides / 2])) for centre, sides in proposals]


def _sample_salient_point(rng: RandomGenerator, frame: Pyramid, width_px: float) -> FloatArray:
    """Return the (x, y) frame position of a high-contrast feature that is about `width_px` pixels across."""
    level, factor = frame.get_level(max(width_px / 6, 2))
    grey = cv2.cvtColor(level, cv2.COLOR_RGB2GRAY)
    contrast = cv2.absdiff(grey, cv2.blur(grey, (7, 1))).ravel()
    candidates = rng.numpy.integers(len(contrast), size=int(rng.log_uniform(1, 100)))
    row, column = divmod(candidates[contrast[candidates].argmax()], grey.shape[1])
    return np.asarray((np.array([column, row]) + 0.5) * factor)


def _sample_overview_roi(rng: RandomGenerator, boxes: FloatArray, size: FloatArray) -> Roi:
    """Return a randomly scaled ROI, usually near the first of `boxes`, in a frame of `size` (width, height)."""
    min_zoom, max_zoom = 0.8 * min(_OVERVIEW_SIZE_PX[0] / size[0], 1), 2.5 if rng.bernoulli(0.12) else 1.15
    zoom = np.full(2, rng.log_uniform(min_zoom, max_zoom))
    if rng.bernoulli(0.3):
        zoom[1] *= rng.log_uniform(0.85, 1.8)
    half_extent = np.array(_OVERVIEW_SIZE_PX) / zoom / 2
    centre = rng.numpy.uniform(0, size)
    if len(boxes) and rng.bernoulli(0.85):
        centre = (boxes[0, :2] + boxes[0, 2:]) / 2 + half_extent * rng.numpy.uniform(-0.7, 0.7, 2)
    margin = np.minimum(half_extent * rng.uniform(0.85, 1), size / 2)
    return Roi.from_centre(centre.clip(margin, size - margin), zoom, _OVERVIEW_SIZE_PX)


def _add_texture(rgb: ImageArray, rng: RandomGenerator) -> ImageArray:
    """Return `rgb` with random sharpening and mottling, since real photos have more texture than rendered ones."""
    if rng.bernoulli(0.35):
        sharpen = rng.uniform(0.3, 1.5)
        rgb = cv2.addWeighted(rgb, 1 + sharpen, cv2.blur(rgb, (3, 3)), -sharpen, 0)
    if rng.bernoulli(0.4):
        grain = rng.log_uniform(1.5, 40)
        shape = int(len(rgb) / grain) + 2, int(rgb.shape[1] / grain / rng.log_uniform(1, 3)) + 2
        mottle = cv2.resize(rng.numpy.integers(0, 256, shape, np.uint8), rgb.shape[1::-1])
        strength = rng.log_uniform(0.03, 0.18)
        rgb = cv2.addWeighted(rgb, 1, cv2.merge([mottle] * 3), strength, -127.5 * strength)
    return rgb
