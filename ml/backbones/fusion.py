"""BIF's cross-fusion modules. Each takes the two branches' features and returns them enriched by each other."""

import torch
from torch import Tensor, nn


def build_conv_norm(in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    """Return a bias-free convolution with same padding, followed by batch normalization."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(out_channels)
    )


def build_conv_norm_relu(in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    return build_conv_norm(in_channels, out_channels, kernel, stride).append(nn.ReLU(inplace=True))


class Concatenation(nn.Module):
    """The ablation baseline: concatenates the branches and mixes them with a 1 x 1 convolution."""

    def __init__(self, rgb_channels: int, nir_channels: int) -> None:
        super().__init__()
        self.mix = build_conv_norm_relu(rgb_channels + nir_channels, rgb_channels)

    def forward(self, rgb: Tensor, nir: Tensor) -> tuple[Tensor, Tensor]:
        return self.mix(torch.cat([rgb, nir], 1)), nir


class ShallowFusion(nn.Module):
    """CFM-S: mixes the branches pixel by pixel, and reweights the mix with a learnt gate."""

    def __init__(self, rgb_channels: int, nir_channels: int) -> None:
        super().__init__()
        self.rgb_in = nn.Conv2d(rgb_channels, nir_channels, 1)
        self.nir_in = nn.Conv2d(nir_channels, nir_channels, 1)
        self.mix = build_conv_norm_relu(2 * nir_channels, rgb_channels)
        self.gate = nn.Conv2d(rgb_channels, 1, 1)

    def forward(self, rgb: Tensor, nir: Tensor) -> tuple[Tensor, Tensor]:
        mixed = self.mix(torch.cat([self.rgb_in(rgb), self.nir_in(nir)], 1))
        return rgb + mixed * self.gate(mixed).sigmoid(), nir


class DeepFusion(nn.Module):
    """CFM-D: each branch queries the other, then the two are concatenated and convolved."""

    def __init__(self, rgb_channels: int, nir_channels: int, heads: int, key_stride: int) -> None:
        super().__init__()
        self.rgb_asks = CrossAttention(rgb_channels, nir_channels, nir_channels, heads, key_stride)
        self.nir_asks = CrossAttention(nir_channels, rgb_channels, nir_channels, heads, key_stride)
        self.mix = build_conv_norm_relu(rgb_channels + nir_channels, rgb_channels)

    def forward(self, rgb: Tensor, nir: Tensor) -> tuple[Tensor, Tensor]:
        rgb, nir = rgb + self.rgb_asks(rgb, nir), nir + self.nir_asks(nir, rgb)
        return rgb + self.mix(torch.cat([rgb, nir], 1)), nir


class CrossAttention(nn.Module):
    """The paper's eq. 1 and 2, with the map multiplying V from the left. Keys may be pooled to save time."""

    def __init__(self, query_channels: int, key_channels: int, width: int, heads: int, key_stride: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.query = nn.Conv2d(query_channels, width, 1)
        self.pool = nn.AvgPool2d(key_stride) if key_stride > 1 else nn.Identity()
        self.key = nn.Conv2d(key_channels, width, 1)
        self.value = nn.Conv2d(key_channels, width, 1)
        self.out = nn.Conv2d(width, query_channels, 1)

    def forward(self, query_map: Tensor, key_map: Tensor) -> Tensor:
        key_map = self.pool(key_map)
        query, key, value = (
            features.flatten(2).unflatten(1, (self.heads, self.head_width)).transpose(2, 3)
            for features in (self.query(query_map), self.key(key_map), self.value(key_map))
        )
        # Written out, because the fused kernel trains slower on a CPU at these sizes.
        attended = (query * self.head_width**-0.5 @ key.transpose(2, 3)).softmax(-1) @ value
        attended = attended.transpose(1, 2).reshape(query_map.shape[0], query_map.shape[2], query_map.shape[3], -1)
        output: Tensor = self.out(attended.permute(0, 3, 1, 2))
        return output
