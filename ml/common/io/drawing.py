"""File names and text labels for overlays."""

from pathlib import Path

import cv2

from quaysight.ml.common.arrays import ImageArray
from quaysight.ml.common.io.files import escape_path


def get_overlay_path(directory: Path, source: Path | str, input_hash: str, suffix: str = "") -> Path:
    """Return the overlay path for `source`. The hash separates equal names, and keeps it from replacing the photo."""
    return directory / f"{escape_path(Path(source).stem)[:50]}-{input_hash[:8]}{suffix}.jpg"


def draw_text(
    canvas: ImageArray, text: str, corner: list[int], font_scale: float, colour: tuple[int, int, int]
) -> None:
    """Draw `text` with a shadow on `canvas`, with its bottom left at `corner`."""
    for shift, layer_colour in ((1, (0, 0, 0)), (0, colour)):
        origin = corner[0] + shift, corner[1] + shift
        cv2.putText(canvas, text, origin, cv2.FONT_HERSHEY_SIMPLEX, font_scale, layer_colour, 1, cv2.LINE_AA)
