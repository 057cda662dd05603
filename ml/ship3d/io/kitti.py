"""KITTI label files.

A KITTI box turns about the vertical only, so ours are in the frame of a level camera with the real one's pan.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.common.errors import BadInputError, QuaysightError
from quaysight.ml.common.io.paths import is_system_file
from quaysight.ml.common.io.quantities import detect_decimal_mark
from quaysight.ml.common.io.text import TextRow, read_text
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera, wrap_angle
from quaysight.ml.ship3d.geometry.ground_truth import GroundTruth

_FIELDS = ("truncated", "occluded", "alpha", "x1", "y1", "x2", "y2", "h", "w", "l", "x", "y", "z", "rotation_y")
SHIP, IGNORED = "ship", "dontcare"
MAX_OBJECT_COUNT = 2000
"""In one frame."""
_OCCLUSION_LIMITS = (0.1, 0.5)
"""The hidden fractions above which KITTI's `occluded` is 1 and 2."""
_REGION_VALUES = np.array([-1, -1, -10, 0, 0, 0, 0, -1, -1, -1, -1000, -1000, -1000, -10, 1.0])
"""The fields and score that KITTI gives a region which has no 3D box."""


@dataclass(frozen=True)
class KittiObjects:
    """The boxes of many frames, in frame order. The camera's x is right, y down and z forward."""

    frames: IntArray
    classes: NDArray[Any]
    """In lower case."""
    truncated: FloatArray
    occluded: FloatArray
    alpha: FloatArray
    boxes: FloatArray
    """(n, 4) as x1, y1, x2, y2 in pixels."""
    sizes_m: FloatArray
    """(n, 3) as height, width, length."""
    locations_m: FloatArray
    """(n, 3): the centre of the bottom face."""
    rotation_y: FloatArray
    scores: FloatArray

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: NDArray[Any]) -> Self:
        return type(self)(**{name: values[index] for name, values in vars(self).items()})

    @classmethod
    def from_values(cls, frames: IntArray, classes: NDArray[Any], values: FloatArray) -> Self:
        """Return the objects of (n, 15) `values`: a label's numeric fields in the file's order, then its score."""
        fields = (0, 1, 2, slice(3, 7), slice(7, 10), slice(10, 13), 13, 14)
        return cls(frames, classes, *(values[:, field] for field in fields))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})


def build_objects(
    boxes3d: Boxes3D, boxes: FloatArray, camera: Camera, scores: FloatArray | None = None
) -> KittiObjects:
    """Return one frame's ships as KITTI objects. `boxes` is (n, 4) in pixels."""
    zeros = np.zeros(len(boxes3d))
    return KittiObjects(
        zeros.astype(int),
        np.full(len(boxes3d), SHIP),
        zeros,
        zeros,
        boxes3d.alphas,
        boxes,
        boxes3d.sizes_m[:, ::-1],
        camera.level.transform_to_camera(boxes3d.bottom_centres),
        wrap_angle(boxes3d.headings - np.radians(camera.pan_deg + 90)),
        zeros + 1 if scores is None else scores,
    )


def build_labels(ground_truth: GroundTruth) -> KittiObjects:
    """Return one frame's ships and its DontCare regions as KITTI objects."""
    ships = build_objects(ground_truth.boxes3d, ground_truth.boxes, ground_truth.camera)
    occluded = np.searchsorted(_OCCLUSION_LIMITS, ground_truth.occluded).astype(float)
    values = np.tile(_REGION_VALUES, (count := len(ground_truth.ignored), 1))
    regions = KittiObjects.from_values(np.zeros(count, int), np.full(count, IGNORED), values)
    ships = replace(ships, truncated=ground_truth.truncated, occluded=occluded)
    return KittiObjects.concatenate([ships, replace(regions, boxes=ground_truth.ignored)])


def convert_to_boxes3d(objects: KittiObjects, camera: Camera) -> Boxes3D:
    """Return the objects as 3D boxes in world coordinates. Ships are at sea level, so y is not used."""
    headings = objects.rotation_y + np.radians(camera.pan_deg + 90)
    return Boxes3D((objects.locations_m @ camera.level.camera_from_world)[:, :2], headings, objects.sizes_m[:, ::-1])


def format_labels(objects: KittiObjects, pixel_distances: FloatArray) -> str:
    """Return the lines of a label file, with the (n, 2) `pixel_distances` as fields 16 and 17."""
    numbers = np.column_stack(
        [objects.alpha, objects.boxes, objects.sizes_m, objects.locations_m, objects.rotation_y, pixel_distances]
    )
    return "".join(
        f"{'DontCare' if name == IGNORED else 'Ship'} {truncated:.2f} {occluded:.0f} "
        f"{' '.join(f'{value:.3f}' for value in row)}\n"
        for name, truncated, occluded, row in zip(
            objects.classes, objects.truncated, objects.occluded, numbers, strict=True
        )
    )


def format_calibration(camera: Camera) -> str:
    """Return the text of a calibration file. P2 holds the tilt and roll. The format has no distortion."""
    intrinsics = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    rotation = camera.camera_from_world @ camera.level.camera_from_world.T
    projection = np.pad(intrinsics @ rotation, ((0, 0), (0, 1)))
    matrices = {f"P{n}": projection for n in range(4)} | {"R0_rect": np.eye(3)}
    matrices |= {"Tr_velo_to_cam": np.eye(3, 4), "Tr_imu_to_velo": np.eye(3, 4)}
    return "".join(
        f"{name}: {' '.join(f'{value:.12e}' for value in matrix.ravel())}\n" for name, matrix in matrices.items()
    )


def list_label_files(directory: Path) -> dict[str, Path]:
    """Return the .txt files in `directory` by frame name."""
    if not directory.is_dir():
        raise QuaysightError(f"there is no directory {directory}")
    return {
        path.stem: path
        for path in sorted(directory.iterdir())
        if path.suffix.lower() == ".txt" and not is_system_file(path)
    }


def read_objects(files: list[Path | None]) -> KittiObjects:
    """Return the objects in one file per frame, or None for an empty frame. A bad line raises QuaysightError."""
    frames: list[int] = []
    classes: list[str] = []
    rows: list[list[float]] = []
    for frame, file in enumerate(files):
        try:
            text = read_text(file) if file else ""
            decimal_mark = detect_decimal_mark(text.split()) if "," in text else None
            lines = [TextRow(number, line.split(), decimal_mark) for number, line in enumerate(text.splitlines(), 1)]
            lines = [line for line in lines if line.cells and not line.cells[0].startswith("#")]
            if len(lines) > MAX_OBJECT_COUNT:
                raise BadInputError(f"it has over {MAX_OBJECT_COUNT} objects; keep the best-scoring ones")
            rows += map(_parse_fields, lines)
        except BadInputError as error:
            raise QuaysightError(f"{file}: {error}") from error
        frames += [frame] * len(lines)
        classes += [line.cells[0].casefold() for line in lines]
    values = np.array(rows).reshape(-1, len(_FIELDS) + 1)
    return KittiObjects.from_values(np.array(frames, int), np.array(classes, str), values)


def _parse_fields(line: TextRow) -> list[float]:
    """Return the 14 numeric fields and the score, which defaults to 1. dx and dy may precede the score."""
    if not 15 <= (count := len(line.cells)) <= 18:
        raise BadInputError(f"line {line.line} has {count} fields, where a KITTI label has 15 to 18; correct it")
    score = line.get_number(count - 1, "the score") if count in (16, 18) else 1.0
    return [*(line.get_number(index, name) for index, name in enumerate(_FIELDS, 1)), score]
