"""Training samples: a JPEG frame, and the regression targets of each ship in it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.io.files import write_atomically
from quaysight.ml.common.parallel import map_in_processes
from quaysight.ml.ship3d.geometry.ground_truth import GroundTruth
from quaysight.ml.ship3d.model import heads
from quaysight.ml.ship3d.rendering.harbour import ScenePurpose, sample_harbour
from quaysight.ml.ship3d.rendering.scene import render_frame

_MAX_OCCLUSION, _MAX_TRUNCATION = 0.65, 0.85
_MIN_CONTRAST = 18
"""Grey levels. A network trained on invisible ships detects ships in empty water."""

_MIN_PARALLEL_COUNT = 200
_ROW_GROUP_SIZE = 1000
_ARRAY_WIDTHS = {"values": heads.VALUES.stop, "known": heads.VALUES.stop, "ignored": 4, "horizon": 2}


@dataclass(frozen=True)
class Sample:
    """One frame for training, with the regression targets of its n visible ships."""

    jpeg: bytes
    values: FloatArray
    """(n, 32) as heads.VALUES, in the frame's pixels."""
    known: FloatArray
    """1 for each value that is known, and 0 for one that is only assumed."""
    ignored: FloatArray
    """(m, 4) pixel boxes that are neither ship nor background."""
    complete: bool
    """Whether every ship in the frame is labelled."""
    horizon: FloatArray
    """Its left and right ends, as (2, 2) pixels."""

    @classmethod
    def from_frame(cls, rgb: ImageArray, ground_truth: GroundTruth, quality: int = 92) -> Self:
        """Return the sample of a labelled frame. Occluded, truncated and low-contrast ships become ignored boxes."""
        values, known = encode_values(ground_truth), np.ones((len(ground_truth.boxes), heads.VALUES.stop), np.float32)
        footprint_assumed, height_assumed, heading_assumed = ground_truth.assumed.T
        known[footprint_assumed, heads.LOG_SIZES.start : heads.LOG_SIZES.stop - 1] = 0
        known[height_assumed, heads.LOG_SIZES.stop - 1] = 0
        known[height_assumed, heads.KEYPOINTS.start + 9 : heads.KEYPOINTS.stop : 2] = 0
        known[footprint_assumed | heading_assumed, heads.KEYPOINTS] = 0
        known[heading_assumed, heads.ORIENTATIONS] = 0
        is_visible = (ground_truth.occluded <= _MAX_OCCLUSION) & (ground_truth.truncated <= _MAX_TRUNCATION)
        is_visible &= np.array([_measure_contrast(rgb, box) > _MIN_CONTRAST for box in ground_truth.boxes], bool)
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
        ignored = np.concatenate([ground_truth.boxes[~is_visible], ground_truth.ignored])
        horizon = ground_truth.camera.horizon_ends
        return cls(jpeg.tobytes(), values[is_visible], known[is_visible], ignored, ground_truth.complete, horizon)

    def flip_labels(self, width: int) -> Self:
        """Return the labels of the horizontally flipped frame, which is `width` pixels wide. `jpeg` is unchanged."""
        horizon = np.column_stack([self.horizon[:, 0], self.horizon[::-1, 1]])
        ignored = self.ignored[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0) * 2
        return replace(self, values=heads.flip_values(self.values, width), horizon=horizon, ignored=ignored)


def _measure_contrast(rgb: ImageArray, box: FloatArray) -> float:
    """Return the contrast of `box` with the background beside it, in grey levels, scaled down for a small box."""
    left, top, right, bottom = (int(edge) for edge in (*box[:2], *np.ceil(box[2:])))
    margin = min(right - left, 30)
    background = np.hstack([rgb[top:bottom, max(left - margin, 0) : left], rgb[top:bottom, right : right + margin]])
    if not background.size or right <= left:
        return 255
    difference = np.abs(cv2.blur(rgb[top:bottom, left:right], (3, 3)) - np.median(background, 1, keepdims=True))
    return float(np.percentile(difference.max(2), 90) * min(math.sqrt(difference[..., 0].size) / 18, 1.5))


def encode_values(ground_truth: GroundTruth) -> FloatArray:
    """Return each ship's (n, 32) values in the layout of heads.VALUES, in frame pixels."""
    camera, boxes3d, boxes = ground_truth.camera, ground_truth.boxes3d, ground_truth.boxes
    depth = camera.transform_to_camera(boxes3d.bottom_centres)[:, 2:].clip(1) / math.sqrt(camera.fx * camera.fy)
    orientation = np.stack([np.cos(boxes3d.alphas), np.sin(boxes3d.alphas)], 1)
    keypoints = camera.project_points(boxes3d.orient_bows_right().transform_points()).reshape(-1, 18)
    points = (boxes[:, :2] + boxes[:, 2:]) / 2, keypoints, camera.project_points(boxes3d.bottom_centres)
    log_values = np.log(np.hstack([boxes[:, 2:] - boxes[:, :2], boxes3d.sizes_m, depth]).clip(1e-3))
    return np.hstack([*points, log_values, orientation, -orientation]).astype(np.float32)


def render_samples(seeds: range, purpose: ScenePurpose = ScenePurpose.TRAINING) -> Iterator[Sample]:
    """Yield one rendered sample for each of `seeds`, using every core if there are enough to repay the startup."""
    render = partial(render_sample, purpose=purpose)
    return map_in_processes(render, seeds) if len(seeds) >= _MIN_PARALLEL_COUNT else map(render, seeds)


def render_sample(seed: int, purpose: ScenePurpose = ScenePurpose.TRAINING) -> Sample:
    """Return the sample of the harbour of `seed`, at a JPEG quality from 55 to 95 that depends on `seed`."""
    return Sample.from_frame(*render_frame(sample_harbour(seed, purpose)), quality=55 + seed % 41)


def save_samples(samples: Sequence[Sample], path: Path) -> None:
    """Write `samples` atomically to the Parquet file `path`."""
    array_fields = [(name, pa.list_(pa.float32())) for name in _ARRAY_WIDTHS]
    schema = pa.schema([("jpeg", pa.binary()), ("complete", pa.bool_()), *array_fields])
    with write_atomically(path) as staged, pq.ParquetWriter(staged, schema, compression="none") as writer:
        for batch in batched(map(vars, samples), _ROW_GROUP_SIZE, strict=False):
            rows = [row | {name: row[name].ravel().tolist() for name in _ARRAY_WIDTHS} for row in batch]
            writer.write_table(pa.Table.from_pylist(rows, schema))


def load_samples(path: Path) -> list[Sample]:
    """Return the samples that `save_samples` wrote to `path`."""
    with pq.ParquetFile(path) as file:
        return [
            Sample(**row | {name: np.array(row[name], np.float32).reshape(-1, n) for name, n in _ARRAY_WIDTHS.items()})
            for batch in file.iter_batches(_ROW_GROUP_SIZE)
            for row in batch.to_pylist()
        ]
