"""Training tiles: compressed images at the scales of the reader's network inputs, with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.io.files import write_atomically
from quaysight.ml.draft.localization import column_crop
from quaysight.ml.draft.marks import Marks

MARGIN = 16
"""Tiles are stored this much larger, and cropped at random each time that they are used."""

OVERVIEW_NUMERAL_PX = (3.5, 60.0)
MIN_VISIBLE_FRACTION = 0.45
"""A mark that the water or the frame cuts to less than this is not labelled."""


class TileKind(Enum):
    """The reader's two kinds of network input. The value is a tile's (width, height)."""

    CLOSE_UP = (column_crop.WIDTH, 256)
    OVERVIEW = (352, 256)

    @property
    def stored_size(self) -> tuple[int, int]:
        return self.value[0] + MARGIN, self.value[1] + MARGIN


@dataclass(frozen=True)
class Tile:
    kind: TileKind
    rgb: bytes
    nir: bytes | None
    water: bytes | None
    """None if the water is unlabelled; likewise `marks`."""
    marks: Marks | None
    regions: bytes | None = None
    """A PNG with one channel for each Region. Only rendered tiles have it."""

    @classmethod
    def from_arrays(
        cls,
        tile_kind: TileKind,
        rgb: ImageArray,
        nir: ImageArray | None,
        water: ImageArray | None,
        marks: Marks | None,
        quality: int = 95,
        regions: ImageArray | None = None,
    ) -> Self:
        """Return a tile with the images compressed. `quality` is the JPEG quality of `rgb`."""

        def encode_image(suffix: str, image: ImageArray, *options: int) -> bytes:
            return cv2.imencode(suffix, image, options)[1].tobytes()

        return cls(
            tile_kind,
            encode_image(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), cv2.IMWRITE_JPEG_QUALITY, quality),
            None if nir is None else encode_image(".png" if nir.min() == 0 else ".jpg", nir),
            None if water is None else encode_image(".png", water),
            marks,
            None if regions is None else encode_image(".png", regions),
        )


def crop_marks(marks: Marks, x: float, y: float, width: int, height: int) -> Marks:
    """Return `marks` in the coordinates of the crop at (`x`, `y`), without those that it mostly cuts off."""
    boxes = marks.boxes - np.array([x, y, x, y], np.float32)
    clipped = Marks(np.clip(boxes, 0, np.array([width, height] * 2, np.float32)), marks.scores)
    return clipped[clipped.widths * clipped.heights > MIN_VISIBLE_FRACTION * marks.widths * marks.heights]


def save_tiles(tiles: Sequence[Tile], path: Path) -> None:
    """Write `tiles` to the Parquet file at `path`."""
    image_fields = [(name, pa.binary()) for name in ("rgb", "nir", "water", "regions")]
    schema = pa.schema(
        [("look", pa.string()), *image_fields, ("boxes", pa.list_(pa.float32())), ("characters", pa.string())]
    )
    with write_atomically(path) as staged, pq.ParquetWriter(staged, schema, compression="none") as writer:
        for start in range(0, len(tiles), 1000):
            rows = [
                {"look": t.kind.name, "rgb": t.rgb, "nir": t.nir, "water": t.water, "regions": t.regions}
                | (
                    {}
                    if t.marks is None
                    else {"boxes": t.marks.boxes.ravel(), "characters": "".join(t.marks.characters)}
                )
                for t in tiles[start : start + 1000]
            ]
            writer.write_table(pa.Table.from_pylist(rows, schema))


def load_tiles(path: Path) -> list[Tile]:
    """Return the tiles that `save_tiles` wrote to `path`."""
    with pq.ParquetFile(path) as parquet_file:
        return [
            Tile(TileKind[row["look"]], row["rgb"], row["nir"], row["water"], marks, row.get("regions"))
            for batch in parquet_file.iter_batches(1000)
            for row in batch.to_pylist()
            for marks in [None if row["boxes"] is None else Marks.from_labels(row["boxes"], row["characters"])]
        ]
