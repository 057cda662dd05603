"""The head that segments occluders, staff gauges and columns of marks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from quaysight.ml.backbones.fusion import build_conv_norm_relu
from quaysight.ml.draft.regions import Region

_PRIOR_LOGIT = -4.0
"""What an untrained head outputs everywhere: no region."""


class RegionHead(nn.Module):
    """Takes the backbone's maps at strides 8, 16 and 32. Returns (batch, len(Region)) maps of logits at stride 4."""

    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        self.coarse = build_conv_norm_relu(channels[2], 64, 3)
        self.middle = build_conv_norm_relu(64 + channels[1], 48, 3)
        self.fine = nn.Sequential(build_conv_norm_relu(48 + channels[0], 32), build_conv_norm_relu(32, 32, 3))
        self.output = nn.Conv2d(32, 4 * len(Region), 3, padding=1)
        nn.init.normal_(self.output.weight, std=1e-4)
        nn.init.constant_(self.output.get_parameter("bias"), _PRIOR_LOGIT)

    def forward(self, features: list[Tensor]) -> Tensor:
        feature_map = self.coarse(features[2])
        for block, skip in ((self.middle, features[1]), (self.fine, features[0])):
            feature_map = block(torch.cat([functional.interpolate(feature_map, scale_factor=2.0), skip], 1))
        return functional.pixel_shuffle(self.output(feature_map), 2)
