"""RTM3D's backbone: a trunk, upsampling steps that take in its earlier stages, and the keypoint feature pyramid."""

import logging

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation


class Kfpn(nn.Module):
    """Eq. 1: each scale is enlarged to the finest, and they are summed with softmax weights across scales."""

    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(nn.Conv2d(count, channels[-1], 1) for count in channels[:-1])

    def forward(self, scales: list[Tensor]) -> Tensor:
        *coarse, finest = scales
        upsampled = [finest] + [
            functional.interpolate(projection(scale), scale_factor=2.0 ** (len(coarse) - index))
            for index, (projection, scale) in enumerate(zip(self.narrow, coarse, strict=True))
        ]
        # Written out, since stacking the scales for torch.softmax takes several times as long.
        weights = [scale.clamp(-30, 30).exp() for scale in upsampled]
        weighted = [weight * scale for weight, scale in zip(weights, upsampled, strict=True)]
        return sum(weighted[1:], weighted[0]) / sum(weights[1:], weights[0])


class _Depthwise(nn.Conv2d):
    """Trains in fp32 on a CPU, where its backward pass takes up to twenty times as long in bf16."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (inputs.is_cpu and torch.is_autocast_enabled("cpu")):
            return super().forward(inputs)
        with torch.autocast("cpu", enabled=False):
            return super().forward(inputs.float()).to(inputs.dtype)


class KeypointBackbone(nn.Module):
    """Maps a normalized (batch, 3, height, width) image to one feature map at the finest stride."""

    def __init__(self, trunk: str, channels: tuple[int, ...], imagenet: bool) -> None:
        """`channels` are those at stride 32, then after each upsampling step. `imagenet` downloads trunk weights."""
        super().__init__()
        logging.getLogger("timm").setLevel(logging.ERROR)  # it warns that the classifier's weights go unused
        stages = tuple(range(5 - len(channels), 5))
        self.trunk = timm.create_model(trunk, pretrained=imagenet, features_only=True, out_indices=stages)
        for layer in self.trunk.modules():
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                layer.__class__ = _Depthwise
        # The stem is frozen: its filters are generic, and its feature map is the most expensive one.
        for stem_layer in list(self.trunk.children())[:2]:
            stem_layer.requires_grad_(False)
        skips = [int(stage["num_chs"]) for stage in self.trunk.feature_info.get_dicts()][::-1]  # type: ignore[operator, union-attr]
        self.steps = nn.ModuleList(
            Conv2dNormActivation(skip + in_channels, out_channels, 1)
            for skip, in_channels, out_channels in zip(skips, (0, *channels), channels, strict=False)
        )
        self.pyramid = Kfpn(list(channels[-3:]))

    def forward(self, inputs: Tensor) -> Tensor:
        scales: list[Tensor] = []
        for step, skip in zip(self.steps, reversed(self.trunk(inputs)), strict=True):
            if scales:
                skip = torch.cat([functional.interpolate(scales[-1], scale_factor=2.0, mode="bilinear"), skip], 1)
            scales.append(step(skip))
        features: Tensor = self.pyramid(scales[-3:])
        return features
