"""ResNet's stem and stages at any width and depth, and ImageNet weights for the parts of them that fit."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.resnet import BasicBlock, Bottleneck

from quaysight.ml.backbones.fusion import build_conv_norm, build_conv_norm_relu

StageSizes = tuple[int, int, int, int]


def build_stem(in_channels: int, out_channels: int, pooled: bool) -> nn.Sequential:
    """Return ResNet's convolution and max pool if `pooled`, or else one convolution of stride 4.

    Pooling discards an edge's sub-pixel position, and its stride-2 map is the most expensive to train on a CPU.
    """
    if pooled:
        return build_conv_norm_relu(in_channels, out_channels, 7, 2).append(nn.MaxPool2d(3, 2, 1))
    return build_conv_norm_relu(in_channels, out_channels, 7, 4)


class _Shortcut(nn.Sequential):
    """A strided 1 x 1 convolution, as a slice and a plain one.

    On a CPU, the strided kind's backward pass crashes with few channels and a batch that threads split unevenly.
    """

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__(*build_conv_norm(in_channels, out_channels, 1, stride))
        self.stride = stride

    def forward(self, inputs: Tensor) -> Tensor:
        convolution, norm = self
        if not torch.is_grad_enabled():
            return cast(Tensor, norm(convolution(inputs)))
        sliced = inputs[:, :, :: self.stride, :: self.stride]
        return cast(Tensor, norm(functional.conv2d(sliced, convolution.get_parameter("weight"))))


def build_stages(widths: StageSizes, block_counts: StageSizes, bottleneck: bool) -> nn.ModuleList:
    """Return four ResNet stages. A bottleneck stage outputs four times its width."""
    block, modules, in_channels = Bottleneck if bottleneck else BasicBlock, nn.ModuleList(), widths[0]
    for index, (width, count) in enumerate(zip(widths, block_counts, strict=True)):
        out_channels, stride = width * block.expansion, 2 if index else 1
        shortcut = _Shortcut(in_channels, out_channels, stride) if in_channels != out_channels or index else None
        first = block(in_channels, width, stride, shortcut)
        modules.append(nn.Sequential(first, *(block(out_channels, width) for _ in range(count - 1))))
        in_channels = out_channels
    return modules


def load_imagenet_weights(stem: nn.Sequential, stages: nn.ModuleList, bottleneck: bool) -> None:
    """Download and load ResNet-50 or ResNet-18 weights. A stage with fewer blocks takes the first ones."""
    import timm

    pretrained = timm.create_model("resnet50.a1_in1k" if bottleneck else "resnet18.a1_in1k", pretrained=True)
    rgb_kernel = pretrained.state_dict()["conv1.weight"]
    grey_kernel = rgb_kernel.sum(1, keepdim=True)
    first = {1: grey_kernel, 3: rgb_kernel, 4: torch.cat([rgb_kernel, grey_kernel / 3], 1)}[
        stem.state_dict()["0.weight"].shape[1]
    ]
    stem[0].load_state_dict({"weight": first})
    stem[1].load_state_dict(pretrained.get_submodule("bn1").state_dict())
    for number, stage in enumerate(stages, 1):
        stage.load_state_dict(pretrained.get_submodule(f"layer{number}").state_dict(), strict=False)


@dataclass(frozen=True)
class ResNetShape:
    """The stage widths of a ResNet-50, and whether it takes NIR."""

    widths: StageSizes
    with_nir: bool
    """As a fourth channel."""


class ResNet(nn.Module):
    """ResNet-50 with the same inputs and outputs as `Bif`."""

    def __init__(self, shape: ResNetShape, imagenet: bool = False) -> None:
        super().__init__()
        self.with_nir, self.channels = shape.with_nir, [4 * width for width in shape.widths]
        self.stem = build_stem(3 + shape.with_nir, shape.widths[0], pooled=True)
        self.stages = build_stages(shape.widths, (3, 4, 6, 3), bottleneck=True)
        if imagenet:
            load_imagenet_weights(self.stem, self.stages, bottleneck=True)

    def forward(self, rgb: Tensor, nir: Tensor) -> list[Tensor]:
        features = [self.stem(torch.cat([rgb, nir], 1) if self.with_nir else rgb)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]
