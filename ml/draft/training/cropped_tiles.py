"""Training tiles cropped from a labelled capture, at the scales of the reader's network inputs."""

from collections.abc import Iterator

import numpy as np

from quaysight.ml.common.io.images import Pyramid
from quaysight.ml.draft.data.example import Example
from quaysight.ml.draft.data.tiles import MARGIN, Tile, TileKind, crop_marks
from quaysight.ml.draft.localization import column_crop
from quaysight.ml.draft.localization.coarse_detection import INPUT_AREAS
from quaysight.ml.draft.marks import Marks


def crop_tiles(example: Example, count: int, rng: np.random.Generator) -> Iterator[Tile]:
    """Yield `count` random tiles of `example`, of which every fourth is an overview."""
    image = example.image
    water = None if example.water is None else Pyramid(example.water)
    for index in range(count):
        tile_kind = TileKind.OVERVIEW if index % 4 == 0 else TileKind.CLOSE_UP
        width, height = tile_kind.stored_size
        downscale, left, top = (
            _draw_close_up_window(example, rng)
            if tile_kind is TileKind.CLOSE_UP
            else _draw_overview_window(example, rng)
        )
        x, y = np.meshgrid(
            *(
                ((np.arange(n) + 0.5 + start) * downscale).astype(np.float32)
                for n, start in ((width, left), (height, top))
            )
        )
        pixels = image.sample(x, y, downscale)
        yield Tile.from_arrays(
            tile_kind,
            np.ascontiguousarray(pixels[..., :3]),
            np.ascontiguousarray(pixels[..., 3]) if image.has_nir else None,
            None if water is None else water.sample(x, y, downscale),
            None
            if example.marks is None
            else crop_marks(example.marks.scale_boxes(1 / downscale, 1 / downscale), left, top, width, height),
        )


def _draw_overview_window(example: Example, rng: np.random.Generator) -> tuple[float, float, float]:
    """Return a random downscale factor, and the tile's left and top in the downscaled image."""
    size = np.array([example.image.width, example.image.height])
    downscale = float(np.sqrt(size.prod() / INPUT_AREAS[0]) * rng.uniform(0.55, 1.05))
    left, top = (size / downscale - TileKind.OVERVIEW.stored_size) * rng.random(2)
    return downscale, left, top


def _draw_close_up_window(example: Example, rng: np.random.Generator) -> tuple[float, float, float]:
    marks = example.marks or _draw_placeholder_mark(example, rng)
    downscale = float(np.median(marks.heights) / column_crop.NUMERAL_PX * np.exp(rng.normal(0, 0.11)))
    # Half of the tiles show the lowest mark, since the draft is read there.
    x, y = marks.bottom_centres[marks.bottoms.argmax() if rng.random() < 0.5 else rng.integers(len(marks))] / downscale
    return (
        downscale,
        x - column_crop.COLUMN_X - MARGIN / 2 + rng.normal(0, 12),
        y - TileKind.CLOSE_UP.stored_size[1] * rng.uniform(0.4, 0.75),
    )


def _draw_placeholder_mark(example: Example, rng: np.random.Generator) -> Marks:
    """Return a box of typical numeral size on the waterline, for an `example` with water labels only."""
    assert example.water is not None
    x = int(rng.integers(example.image.width))
    y, size = float(example.water[:, x].argmax()), example.image.height / 25
    return Marks.from_labels([(x, y - size, x + 1, y)], "0")
