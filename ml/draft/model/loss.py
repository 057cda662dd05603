"""The water and region losses. The detection loss comes from ultralytics."""

import torch
from torch import Tensor
from torch.nn import functional

from quaysight.ml.draft.regions import Region

WATER_LOSS_GAIN = 12.0
_REGION_GAIN = 4.0
_EDGE_WEIGHT = 5.0


def compute_water_loss(logits: Tensor, water: Tensor, regions: Tensor, has_water: Tensor) -> Tensor:
    """Return the edge-weighted cross-entropy with each pixel's water fraction, which locates edges to sub-pixels.

    Occluded pixels are left out. Telling water from other surfaces is the region head's task, and would blur the edge.
    """
    logits = functional.interpolate(logits.float(), water.shape[2:], mode="bilinear")
    is_open = functional.interpolate(regions[:, Region.OCCLUDER, None], water.shape[2:]) == 0
    weight = _weigh_edges(water) * is_open * has_water[:, None, None, None]
    mean = functional.binary_cross_entropy_with_logits(logits, water, weight)
    return WATER_LOSS_GAIN * mean * len(water) / has_water.sum().clamp(min=1)


def compute_region_loss(logits: Tensor, regions: Tensor, has_regions: Tensor, has_water: Tensor) -> Tensor:
    """Return the edge-weighted cross-entropy of the region maps. Occluders are unknown without water labels."""
    is_labelled = torch.stack([has_regions & has_water if r is Region.OCCLUDER else has_regions for r in Region], 1)
    weight = _weigh_edges(regions) * is_labelled[:, :, None, None]
    return _REGION_GAIN * len(Region) * functional.binary_cross_entropy_with_logits(logits.float(), regions, weight)


def _weigh_edges(masks: Tensor) -> Tensor:
    """Return weights that are 1 inside and outside `masks`, and rise by up to _EDGE_WEIGHT at their edges."""
    local_mean = functional.interpolate(functional.avg_pool2d(masks, 4), masks.shape[2:], mode="bilinear")
    return 1 + _EDGE_WEIGHT * 4 * local_mean * (1 - local_mean)
