"""The paper's eq. 3 to 9 and its pixel-distance loss, with their errata corrected, and a loss for the uncertainties."""

import torch
from torch import Tensor
from torch.nn import functional

from quaysight.ml.ship3d.model import heads
from quaysight.ml.ship3d.training.batches import Batch

LOSS_WEIGHTS = {
    "main_centre": 4.0,
    "vertices": 0.1,
    "vertex_coordinates": 1.2,
    "dimension": 0.7,
    "orientation": 3.0,
    "distance": 0.3,
    "centre_offset": 0.3,
    "vertex_offset": 0.1,
    "size_2d": 2.5,
    "pixel_distance": 0.9,
    "uncertainty": 0.4,
    "aspect": 1.5,
}
PAPER_LOSS_WEIGHTS = (
    dict.fromkeys(LOSS_WEIGHTS, 1.0)
    | dict.fromkeys(("centre_offset", "vertex_offset", "orientation", "size_2d"), 0.5)
    | {"distance": 0.1, "uncertainty": 0.1}
)
"""The paper states none. These come from a public RTM3D implementation."""

_CELL_PX = 4
"""The paper measures offsets in cells of this size."""

_DX_DY_WEIGHTS = (0.5, 2.5)
"""dy determines the range, so it has the larger weight."""

_MIN_BIN_COSINE = -0.5
"""Each orientation bin spans 120 degrees on either side of its centre."""


def compute_focal_loss(logits: Tensor, heatmaps: Tensor, valid_mask: Tensor) -> Tensor:
    """Return eq. 3, with the exponents of the loss that it cites. Negatives count only where `valid_mask` is 1."""
    probabilities, is_peak = logits.sigmoid(), heatmaps == 1
    positive_loss = (1 - probabilities).square() * functional.softplus(-logits)
    negative_loss = (1 - heatmaps).square().square() * probabilities.square() * functional.softplus(logits) * valid_mask
    return torch.where(is_peak, positive_loss, negative_loss).sum() / is_peak.sum().clamp(1)


def _compute_aspect_errors(residuals: Tensor) -> Tensor:
    """Return (n,) errors in the waterline's slope and the ends' width, which separate approaching from receding.

    Both are small beside the corners' common error, so the corner loss alone hardly trains them.
    """
    x, y = residuals[:, heads.KEYPOINTS].reshape(-1, 9, 2)[:, :4].unbind(2)
    slope, ends = (y[:, 0] + y[:, 1] - y[:, 2] - y[:, 3]) / 2, (x[:, 0] - x[:, 1] - x[:, 2] + x[:, 3]) / 2
    return slope.abs() + 0.2 * ends.abs()


def compute_ship_losses(maps: Tensor, batch: Batch, use_paper_loss: bool = False) -> dict[str, Tensor]:
    """Return the weighted scalar losses of (batch, rows, columns, channels) `maps`, by their stored metric names."""
    cells, weights = maps[batch.cells.unbind(1)], batch.weights
    residuals = cells[:, heads.VALUES] * cells.new_tensor(heads.VALUE_SCALES) + cells.new_tensor(heads.VALUE_OFFSETS)
    residuals -= batch.values
    errors = residuals.abs()
    in_bin = batch.values[:, heads.ORIENTATIONS][:, ::2] > _MIN_BIN_COSINE
    heading_known, ship_count = weights[:, heads.ORIENTATIONS.start, None], weights[:, 0].sum().clamp(1)
    orientation_weights = weights[:, heads.ORIENTATIONS] * in_bin.repeat_interleave(2, 1)
    weights = torch.cat([weights[:, : heads.ORIENTATIONS.start], orientation_weights], 1)
    log_errors = cells[:, heads.LOG_ERRORS].clamp(-4, 5)
    # A cell on the waterline locates it far better than one on the mast, so it gets a larger weight.
    weighted_errors = errors if use_paper_loss else errors * (-0.8 * log_errors.detach()).exp()

    def reduce_loss(losses: Tensor, channels: slice, factors: tuple[float, ...] = (1,)) -> Tensor:
        return (losses[:, channels] * weights[:, channels] * losses.new_tensor(factors)).mean(1).sum() / ship_count

    bin_logits = cells[:, heads.BINS].reshape(-1, 2)
    bin_losses = functional.cross_entropy(bin_logits, in_bin.flatten().long(), reduction="none").reshape(-1, 2)
    laplace_losses = errors.detach() / cells.new_tensor(heads.TYPICAL_ERRORS) * (-log_errors).exp() + log_errors
    dx_dy_weights = (1, 1) if use_paper_loss else _DX_DY_WEIGHTS
    offsets = maps[batch.vertex_cells.unbind(1)][:, heads.VERTEX_OFFSET] - batch.vertex_offsets
    heatmaps, valid_mask = maps[..., heads.HEATMAPS], batch.valid_mask[..., None]
    losses = {
        "main_centre": compute_focal_loss(heatmaps[..., :1], batch.heatmaps[..., :1], valid_mask),
        "vertices": compute_focal_loss(heatmaps[..., 1:], batch.heatmaps[..., 1:], valid_mask),
        "vertex_coordinates": reduce_loss(weighted_errors, heads.KEYPOINTS) / _CELL_PX,
        "dimension": reduce_loss(errors.square(), heads.LOG_SIZES),
        "orientation": (bin_losses * heading_known).sum() / ship_count / 2
        + 2 * reduce_loss(errors, heads.ORIENTATIONS),
        "distance": reduce_loss(errors.square(), heads.LOG_DEPTH),
        "centre_offset": reduce_loss(weighted_errors, heads.CENTRE) / _CELL_PX,
        "vertex_offset": offsets.abs().sum() / max(offsets.numel(), 1),
        "size_2d": reduce_loss(weighted_errors, heads.LOG_BOX),
        "pixel_distance": reduce_loss(weighted_errors, heads.BOTTOM_CENTRE, dx_dy_weights) / _CELL_PX,
        "uncertainty": reduce_loss(laplace_losses, heads.VALUES),
    }
    if not use_paper_loss:
        aspect_errors = _compute_aspect_errors(residuals) * weights[:, heads.KEYPOINTS.start]
        losses["aspect"] = aspect_errors.sum() / ship_count / _CELL_PX
    loss_weights = PAPER_LOSS_WEIGHTS if use_paper_loss else LOSS_WEIGHTS
    return {name: loss * loss_weights[name] for name, loss in losses.items()}
