"""Band Information Fusion: two ResNet branches, for RGB and NIR, fused after each of four stages."""

from dataclasses import dataclass

from torch import Tensor, nn

from quaysight.ml.backbones.fusion import Concatenation, DeepFusion, ShallowFusion
from quaysight.ml.backbones.resnet import StageSizes, build_stages, build_stem, load_imagenet_weights


@dataclass(frozen=True)
class BifShape:
    """The widths and options of a BIF backbone. `heads` is the number of attention heads."""

    rgb_widths: StageSizes
    nir_widths: StageSizes
    bottleneck: bool = False
    """ResNet-50's blocks, not ResNet-18's."""
    pooled_stem: bool = False
    heads: int = 2
    key_stride: int = 2
    """Pooling of attention keys in stage 3. Stage 4 is small enough without."""
    cross_fusion: bool = True
    """Without it, the branches are merely concatenated."""


class Bif(nn.Module):
    """Returns the fused features at strides 4, 8, 16 and 32."""

    def __init__(self, shape: BifShape, imagenet: bool = False) -> None:
        super().__init__()
        rgb_blocks, nir_blocks = ((2, 4, 6, 2), (1, 2, 3, 1)) if shape.bottleneck else ((2, 2, 2, 2), (1, 1, 1, 1))
        self.rgb_stem = build_stem(3, shape.rgb_widths[0], shape.pooled_stem)
        self.nir_stem = build_stem(1, shape.nir_widths[0], shape.pooled_stem)
        self.rgb_stages = build_stages(shape.rgb_widths, rgb_blocks, shape.bottleneck)
        self.nir_stages = build_stages(shape.nir_widths, nir_blocks, shape.bottleneck)
        expansion = 4 if shape.bottleneck else 1
        widths = zip(shape.rgb_widths, shape.nir_widths, strict=True)
        pairs = [(expansion * rgb, expansion * nir) for rgb, nir in widths]
        self.channels = [rgb for rgb, _ in pairs]
        self.fusions = nn.ModuleList(
            [
                ShallowFusion(*pairs[0]),
                ShallowFusion(*pairs[1]),
                DeepFusion(*pairs[2], shape.heads, shape.key_stride),
                DeepFusion(*pairs[3], shape.heads, 1),
            ]
            if shape.cross_fusion
            else [Concatenation(*pair) for pair in pairs]
        )
        if imagenet:
            load_imagenet_weights(self.rgb_stem, self.rgb_stages, shape.bottleneck)
            load_imagenet_weights(self.nir_stem, self.nir_stages, shape.bottleneck)

    def forward(self, rgb: Tensor, nir: Tensor) -> list[Tensor]:
        rgb, nir = self.rgb_stem(rgb), self.nir_stem(nir)
        fused = []
        for rgb_stage, nir_stage, fuse in zip(self.rgb_stages, self.nir_stages, self.fusions, strict=True):
            rgb, nir = fuse(rgb_stage(rgb), nir_stage(nir))
            fused.append(rgb)
        return fused
