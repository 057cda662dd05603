"""The draft network: a shared or separate backbone for the water decoder and the detection head."""

import re
from typing import Any

import torch
from torch import Tensor, nn

from quaysight.ml.backbones.bif import Bif, BifShape
from quaysight.ml.backbones.resnet import ResNet
from quaysight.ml.draft.marks import CHARACTERS
from quaysight.ml.draft.model.decoders import DECODERS
from quaysight.ml.draft.model.heads import build_detection_head
from quaysight.ml.draft.model.neck import PathAggregation
from quaysight.ml.draft.model.presets import Preset
from quaysight.ml.draft.model.region_head import RegionHead


class DraftNetwork(nn.Module):
    """Takes (batch, height, width, 4) bytes: RGB, and NIR with 0 where there is none. Sides are multiples of 32."""

    def __init__(self, preset: Preset, fresh: bool = False) -> None:
        """If `fresh`, the backbone downloads ImageNet weights where the preset has them."""
        super().__init__()
        self.preset, shape, imagenet = preset, preset.backbone, fresh and preset.imagenet

        def build_backbone() -> Bif | ResNet:
            return Bif(shape, imagenet) if isinstance(shape, BifShape) else ResNet(shape, imagenet)

        self.backbone = build_backbone()
        self.water_backbone = None if preset.shared_backbone else build_backbone()
        self.decoder = DECODERS[preset.decoder](self.backbone.channels, preset.width)
        self.water = nn.Conv2d(self.decoder.outputs, 1, 3, padding=1)
        # The reader rescales marks to one size, so the compact head needs only one level.
        self.neck = PathAggregation(preset.neck, self.backbone.channels[1:], preset.width) if preset.neck else None
        levels = self.neck.channels if self.neck else (preset.width,)
        self.detect = build_detection_head(len(CHARACTERS), levels, preset.box_bins)
        self.regions = RegionHead(self.backbone.channels[1:])

        self.register_load_state_dict_pre_hook(_upgrade_state_dict)  # type: ignore[no-untyped-call]

    def run_heads(self, pixels: Tensor) -> tuple[dict[str, Any], Tensor]:
        """Return the detection head's raw maps with the region logits as "regions", and water logits at stride 4."""
        planes = pixels.permute(0, 3, 1, 2).float() / 64
        bands = planes[:, :3] - 2, planes[:, 3:]
        features = self.backbone(*bands)
        pyramid = self.decoder(self.water_backbone(*bands) if self.water_backbone else features)
        levels = self.neck(features[1:]) if self.neck else [pyramid[-2]]
        raw = self.detect.forward_head(levels, **self.detect.one2many) | {"regions": self.regions(features[1:])}
        return raw, self.water(pyramid[-1])

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Per cell, the logits of its box's four sides and of each character; then the water and region logits.

        Boxes are decoded outside the graph, for the few cells that matter and in full precision.
        """
        raw, water = self.run_heads(pixels)
        return raw["boxes"], raw["scores"], torch.squeeze(water, 1), raw["regions"]


def _upgrade_state_dict(network: DraftNetwork, state_dict: dict[str, Tensor], *_: object) -> None:
    """Add what earlier formats lack, set to never fire: the region head (formats 1 and 2) and Roman numerals (1)."""
    if "regions.output.bias" not in state_dict:
        state_dict.update(network.regions.state_dict(prefix="regions."))
    for name, tensor in state_dict.items():
        if re.search(r"detect\.cv3\.\d\.2\.", name):
            padding = tensor.new_full((network.detect.nc - len(tensor), *tensor.shape[1:]), -10 * (tensor.ndim == 1))
            state_dict[name] = torch.cat([tensor, padding])
