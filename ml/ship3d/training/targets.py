"""Training targets for one tile."""

from dataclasses import dataclass

import numpy as np

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.ship3d.model import heads
from quaysight.ml.ship3d.model.presets import Preset
from quaysight.ml.ship3d.model.roi import Roi
from quaysight.ml.ship3d.training.samples import Sample

KERNEL_VARIANCES = (3.0, 19.0)
"""The paper's narrowest and widest kernels: variances, in cells of 4 pixels."""

_MIN_SIDE_PX = 9
_MIN_3D_SIDE_PX, _MIN_3D_FRACTION = 45, 0.75  # A smaller or more truncated ship supervises only its 2D box.
_ABSOLUTE_UNIT = 10
"""dx and dy run to hundreds of pixels, and would dominate every other loss."""

_BOX_ONLY = np.isin(np.arange(heads.VALUES.stop), np.r_[heads.CENTRE, heads.LOG_BOX])
_MIN_POSITIVE_FRACTION, _MIN_IGNORED_FRACTION = 0.25, 0.12
"""Of a ship's box inside the tile. Below the first it is ignored; below the second it is background."""


@dataclass(frozen=True)
class Targets:
    """The heatmaps and regression targets of one tile."""

    heatmap: FloatArray
    """(rows, columns, 10) for the main centre and the nine keypoints."""
    loss_mask: FloatArray
    """(rows, columns) loss mask: False where it is unknown whether there is a ship."""
    cells: IntArray
    """(n, 2) as row and column: the cells that regress `values`, with loss `weights`, both (n, 32)."""
    values: FloatArray
    weights: FloatArray
    vertex_cells: IntArray
    vertex_offsets: FloatArray


def compute_kernel_variance(area: FloatArray, max_area: float) -> FloatArray:
    """Return the heatmap kernel's variance, which grows linearly with box `area` in square pixels."""
    min_area, (min_variance, max_variance) = _MIN_SIDE_PX**2 / 4, KERNEL_VARIANCES
    return np.asarray(min_variance + (area - min_area).clip(0) * (max_variance - min_variance) / (max_area - min_area))


def build_targets(sample: Sample, roi: Roi, preset: Preset) -> Targets:
    """Return the targets for `roi`. In two-stage presets, every cell in a ship's box regresses its values."""
    stride, two_stage = preset.stride, preset.dense_targets
    gain, shift = roi.frame_to_roi
    values = sample.values * gain + shift
    full_boxes = heads.decode_boxes(values)
    boxes = full_boxes.clip(0, roi.size * 2)
    sides = boxes[:, 2:] - boxes[:, :2]
    visible_fraction = sides.prod(1) / (full_boxes[:, 2:] - full_boxes[:, :2]).prod(1)
    large_enough = (sides.max(1) >= _MIN_SIDE_PX) & (sides.min(1) >= _MIN_SIDE_PX / 3)
    positive = (visible_fraction >= _MIN_POSITIVE_FRACTION) & large_enough
    x, y = ((np.arange(side // stride) + 0.5) * stride for side in roi.size)

    def rasterize_boxes(regions: FloatArray, margin: float) -> FloatArray:
        """Return an (n, rows, columns) mask of the cells within `margin` pixels of each box."""
        horizontal = (x > regions[:, :1] - margin) & (x < regions[:, 2:3] + margin)
        vertical = (y > regions[:, 1:2] - margin) & (y < regions[:, 3:] + margin)
        return np.asarray(vertical[:, :, None] & horizontal[:, None])

    ignored_ships = boxes[~positive & (visible_fraction >= _MIN_IGNORED_FRACTION)]
    ignored = np.concatenate([ignored_ships, sample.ignored * gain[:4] + shift[:4]])
    values, value_mask, boxes, sides = values[positive], sample.known[positive], boxes[positive], sides[positive]
    has_3d_target = (visible_fraction[positive] > _MIN_3D_FRACTION) & (sides.max(1) > _MIN_3D_SIDE_PX)
    in_tile = value_mask[:, 1 : heads.KEYPOINTS.stop : 2] > 0
    value_mask[~has_3d_target & two_stage] *= _BOX_ONLY
    value_mask[:, heads.BOTTOM_CENTRE] *= preset.pixel_distance is not None
    values[:, heads.CENTRE], values[:, heads.LOG_BOX] = boxes[:, :2] + sides / 2, np.log(sides.clip(1))
    ship_masks = rasterize_boxes(boxes, stride * 0.6)
    loss_mask = np.asarray(~rasterize_boxes(ignored, stride / 2).any(0) & (sample.complete | ship_masks.any(0)))

    points = values[:, : heads.KEYPOINTS.stop].reshape(-1, 10, 2) / stride
    peaks = np.floor(points).astype(int)
    in_tile &= ((peaks >= 0) & (peaks < (len(x), len(y)))).all(2)
    variance = compute_kernel_variance(sides.prod(1), roi.size[0] * roi.size[1])[:, None, None] * (4 / stride) ** 2
    horizontal, vertical = (
        np.exp(-((np.arange(len(axis))[:, None] - peaks[:, None, :, i]) ** 2) / (2 * variance)).astype(np.float32)
        for i, axis in enumerate((x, y))
    )
    heatmap = ((vertical * in_tile[:, None])[:, :, None] * horizontal[:, None]).max(0, initial=0)
    loss_mask[peaks[:, 0, 1], peaks[:, 0, 0]] = True

    assignment = np.full(loss_mask.shape, -1)
    for ship in np.argsort(-sides.prod(1)):
        assignment[ship_masks[ship] & two_stage] = ship
    assignment[peaks[:, 0, 1], peaks[:, 0, 0]] = np.arange(len(peaks))
    rows, columns = np.nonzero(assignment >= 0)
    ship_indices = assignment[rows, columns]
    # A ship's total weight grows with the fourth root of its cell count.
    cell_counts = np.bincount(ship_indices)[ship_indices, None]
    weights = value_mask[ship_indices] * (cell_counts**-0.75 / 3 if two_stage else 1)
    regressed = values[ship_indices] - heads.compute_cell_offsets(rows, columns, stride)
    if preset.pixel_distance == "absolute":
        bottom_centres = sample.values[positive][ship_indices, heads.BOTTOM_CENTRE]
        horizon_y = np.interp(bottom_centres[:, 0], *sample.horizon.T)
        anchors = np.column_stack([np.full(len(horizon_y), sample.horizon[1, 0] / 2), horizon_y])
        regressed[:, heads.BOTTOM_CENTRE] = (bottom_centres - anchors) * roi.zoom / _ABSOLUTE_UNIT
    vertices = points[:, 1:][in_tile[:, 1:]]
    cells, vertex_cells = np.stack([rows, columns], 1), vertices[:, ::-1].astype(int)
    return Targets(heatmap, loss_mask, cells, regressed, weights, vertex_cells, vertices % 1 - 0.5)
