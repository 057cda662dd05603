"""Patches of real photos, used as textures in rendered scenes."""

import csv
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.training.rng import RandomGenerator

type PatchKind = Literal["solid", "water", "ship", "photo"]
type Patch = tuple[Path, slice, slice]

_HELD_OUT_MODULUS = 10
"""One photo in this many, chosen by a hash of its name, is used in test scenes only."""

_MIN_PATCH_PX = 40
_SHIP_INTERIOR = np.array([0.15, 0.45, 0.85, 0.9])
"""The part of a ship's box, as fractions x1, y1, x2, y2, that is mostly hull and superstructure."""


@dataclass(frozen=True)
class TextureLibrary:
    """Photos under `directory`, indexed by two tables with the columns file, x1, y1, x2 and y2.

    patches.csv lists rectangles whose `kind` is solid or water. boxes.csv lists the boxes of ships.
    """

    directory: Path
    held_out: bool = False

    def draw_texture(
        self, sampler: RandomGenerator, kind: PatchKind, shape: tuple[int, ...], zoom: float
    ) -> FloatArray:
        """Return (3, *shape) RGB planes from 0 to 1: a random patch, scaled by about `zoom`, tiled by mirroring."""
        # The larger of two patches repeats less often.
        candidates = [sampler.choice(_index_patches(self)[kind]) for _ in range(2)]
        path, rows, columns = max(candidates, key=lambda patch: patch[2].stop - patch[2].start)
        photo = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        if photo is None:
            raise QuaysightError(f"{path} is not a readable image; restore it, or remove its rows from the tables")
        angle = sampler.uniform(0, 360) if kind == "solid" and sampler.bernoulli(0.5) else sampler.numpy.normal(0, 4)
        patch = cv2.resize(
            photo[rows, columns],
            None,
            fx=zoom * sampler.log_uniform(0.8, 1.25),
            fy=zoom,
            interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC,
        )
        matrix = cv2.getRotationMatrix2D((0, 0), angle, 1)
        matrix[:, 2] = sampler.numpy.random(2) * patch.shape[1::-1] * 2
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        tiled = cv2.warpAffine(patch, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)
        return np.stack(cv2.split(tiled)) * np.float32(1 / 255)


@cache
def _index_patches(library: TextureLibrary) -> dict[str, list[Patch]]:
    """Return the patches of the library's split by kind. Kind "photo" is each whole photo."""
    patches: dict[str, list[Patch]] = {"solid": [], "water": [], "ship": [], "photo": []}
    try:
        for table in ("patches.csv", "boxes.csv"):
            for row in csv.DictReader((library.directory / table).read_text("utf-8").splitlines()):
                if (zlib.crc32(row["file"].encode()) % _HELD_OUT_MODULUS == 0) != library.held_out:
                    continue
                path, box = library.directory / row["file"], np.array([row[k] for k in ("x1", "y1", "x2", "y2")], float)
                if "kind" not in row:
                    box = np.tile(box[:2], 2) + np.tile(box[2:] - box[:2], 2) * _SHIP_INTERIOR
                x1, y1, x2, y2 = box.clip(0).astype(int).tolist()
                if min(x2 - x1, y2 - y1) >= _MIN_PATCH_PX:
                    patches[row.get("kind", "ship")].append((path, slice(y1, y2), slice(x1, x2)))
                    patches["photo"].append((path, slice(0, 2**31), slice(0, 2**31)))
    except (OSError, KeyError, ValueError) as error:
        raise QuaysightError(f"{library.directory} is not a texture directory: {error!r}") from error
    if missing := [kind for kind, listed in patches.items() if not listed]:
        raise QuaysightError(f"{library.directory} has no {missing[0]} patch of {_MIN_PATCH_PX} px or more; add some")
    return patches
