"""Batches of tiles, augmented by random crops, colour jitter and NIR dropout."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.training.color_jitter import jitter_colours
from quaysight.ml.draft.capture.nir import NIR_ABSENT
from quaysight.ml.draft.data.tiles import MARGIN, Tile, TileKind, crop_marks
from quaysight.ml.draft.marks import Marks
from quaysight.ml.draft.model.predictor import BOX_PADDING
from quaysight.ml.draft.regions import Region

_KIND_CYCLE = (TileKind.CLOSE_UP, TileKind.OVERVIEW, TileKind.CLOSE_UP, TileKind.OVERVIEW, TileKind.CLOSE_UP)


@dataclass
class Batch:
    pixels: Tensor
    water: Tensor
    """The fraction of water, at stride 2."""
    regions: Tensor
    """The fraction of each Region, at stride 4."""
    has_water: Tensor
    has_regions: Tensor
    has_marks: Tensor
    marks: Tensor
    """One row a mark: its tile's index among those that have marks, its class, and its box as YOLO writes it."""


class BatchDataset(Dataset[Batch]):
    """Batch number i depends on the seed and i alone, so a resumed run sees what an unbroken one would.

    A batch holds tiles of one kind: `size` close-ups, or overviews of as many pixels.
    """

    def __init__(
        self,
        tiles: Sequence[Tile],
        size: int,
        numbers: range,
        seed: int,
        augment: bool = True,
        nir_probability: float = 1.0,
    ) -> None:
        self.tiles = {look: [tile for tile in tiles if tile.kind is look] for look in TileKind}
        self.nir_share = nir_probability
        self.kind_cycle = [look for look in _KIND_CYCLE if self.tiles[look]]
        self.size, self.numbers, self.seed, self.augment = size, numbers, seed, augment

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> Batch:
        number = self.numbers[index]
        rng = np.random.default_rng([self.seed, number])
        look = self.kind_cycle[number % len(self.kind_cycle)]
        count = max(2, self.size * TileKind.CLOSE_UP.value[0] // look.value[0])
        tiles = [self.tiles[look][i] for i in rng.integers(len(self.tiles[look]), size=count)]
        pixels, water, regions, marks = zip(*(self._decode_tile(tile, rng) for tile in tiles), strict=True)
        rows = [
            np.column_stack(
                [np.full(len(m), i), m.classes, np.column_stack([m.centres, m.widths, m.heights]) / (look.value * 2)]
            )
            for i, m in enumerate(m for m in marks if m is not None)
        ]
        return Batch(
            torch.from_numpy(np.stack(pixels)),
            torch.from_numpy(np.stack(water))[:, None] / 255,
            torch.from_numpy(np.stack(regions)).permute(0, 3, 1, 2) / 255,
            torch.tensor([tile.water is not None for tile in tiles]),
            torch.tensor([tile.regions is not None for tile in tiles]),
            torch.tensor([tile.marks is not None for tile in tiles]),
            torch.from_numpy(np.concatenate([np.zeros((0, 6)), *rows]).astype(np.float32)),
        )

    def _decode_tile(
        self, tile: Tile, rng: np.random.Generator
    ) -> tuple[ImageArray, ImageArray, ImageArray, Marks | None]:
        x, y = (int(offset) for offset in rng.integers(MARGIN + 1, size=2))
        width, height = tile.kind.value

        def decode_crop(data: bytes | None, flags: int = cv2.IMREAD_GRAYSCALE) -> ImageArray:
            if data is None:
                return np.full((height, width), NIR_ABSENT, np.uint8)
            return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), flags))[y : y + height, x : x + width]

        rgb = decode_crop(tile.rgb, cv2.IMREAD_COLOR_RGB)
        nir = decode_crop(tile.nir if rng.random() < self.nir_share else None)
        if self.augment:
            rgb, nir = jitter_colours(rgb, rng), _mask_nir_edge(nir, rng)
        water = cv2.resize(decode_crop(tile.water), (width // 2, height // 2), interpolation=cv2.INTER_AREA)
        regions: ImageArray = np.zeros((height // 4, width // 4, len(Region)), np.uint8)
        if tile.regions is not None:
            masks = decode_crop(tile.regions, cv2.IMREAD_UNCHANGED)
            regions = cv2.resize(masks, (width // 4, height // 4), interpolation=cv2.INTER_AREA)
        marks = None if tile.marks is None else crop_marks(tile.marks, x, y, width, height)
        padded = None if marks is None else Marks(marks.boxes + BOX_PADDING, marks.scores)
        return cv2.merge([rgb, nir]), water, regions, padded


def _mask_nir_edge(nir: ImageArray, rng: np.random.Generator) -> ImageArray:
    """At random, set a strip along one side of `nir` to ABSENT in place, as for a narrower NIR lens."""
    if rng.random() < 0.15:
        side = np.rot90(nir, int(rng.integers(4)))
        side[: rng.integers(len(side) // 2)] = NIR_ABSENT
    return nir
