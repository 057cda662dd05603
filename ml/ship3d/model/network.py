"""RTM3D with the paper's pixel-distance head."""

import torch
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation

from quaysight.ml.backbones.kfpn import KeypointBackbone
from quaysight.ml.ship3d.model.heads import HEADS, HEATMAPS
from quaysight.ml.ship3d.model.presets import Preset

_PIXEL_MEAN, _PIXEL_STD = 114, 58
_HEATMAP_PRIOR_LOGIT = -4
"""A probability of 2 %, which keeps background cells from dominating the first steps."""


class ShipNetwork(nn.Module):
    """Takes (batch, height, width, 3) uint8 RGB, with sides that are multiples of 32."""

    def __init__(self, preset: Preset, imagenet: bool = False) -> None:
        super().__init__()
        self.preset, shared_stem = preset, preset.shared_head_stem
        self.backbone = KeypointBackbone(preset.trunk, preset.channels, imagenet)
        width, output_counts = preset.head_channels, [sum(HEADS.values())] if shared_stem else list(HEADS.values())
        input_widths = [preset.channels[-1]] + [width] * shared_stem
        self.stems = nn.ModuleList(
            nn.Sequential(*(Conv2dNormActivation(n, width) for n in input_widths)) for _ in output_counts
        )
        self.heads = nn.ModuleList(nn.Linear(width, count) for count in output_counts)
        for parameter in self.heads.parameters():
            nn.init.normal_(parameter, std=0.003)
        prior = torch.zeros(sum(output_counts))
        prior[HEATMAPS] = _HEATMAP_PRIOR_LOGIT
        self.register_buffer("prior", prior, persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        """Return (batch, rows, columns, channels) maps, with the channel layout of heads.py."""
        features = self.backbone((pixels.permute(0, 3, 1, 2).float() - _PIXEL_MEAN) / _PIXEL_STD)
        hidden = [stem(features).permute(0, 2, 3, 1) for stem in self.stems]
        # In bf16 a corner has a precision of one pixel at best.
        with torch.autocast(pixels.device.type, enabled=False):
            maps = torch.cat([head(x.float()) for head, x in zip(self.heads, hidden, strict=True)], 3)
            return maps + self.get_buffer("prior")
