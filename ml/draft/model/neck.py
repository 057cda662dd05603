"""YOLOv5's and YOLOv8's necks, built of ultralytics' blocks: a path down the pyramid, and one back up."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from quaysight.ml.draft.model.heads import import_ultralytics
from quaysight.ml.draft.model.presets import Neck


class PathAggregation(nn.Module):
    """Takes and returns maps at strides 8, 16 and 32."""

    def __init__(self, kind: Neck, inputs: list[int], width: int) -> None:
        super().__init__()
        import_ultralytics()
        from ultralytics.nn.modules.block import C3, SPPF, C2f
        from ultralytics.nn.modules.conv import Conv

        conv: Any = Conv
        self.channels = fine, middle, coarse = width, 2 * width, 4 * width
        # YOLOv5 halves a map's channels before it enlarges it.
        halved = kind == "yolov5"
        block, (top, mid) = C3 if halved else C2f, (middle, fine) if halved else (coarse, middle)
        self.narrow = nn.ModuleList(conv(2 * n, n) if halved else nn.Identity() for n in (top, mid))
        self.pool = SPPF(inputs[2], coarse)
        self.down = nn.ModuleList(
            block(*pair, shortcut=False) for pair in ((top + inputs[1], middle), (mid + inputs[0], fine))
        )
        self.shrink = nn.ModuleList(conv(n, n, 3, 2) for n in (fine, middle))
        self.up = nn.ModuleList(block(*pair, shortcut=False) for pair in ((fine + mid, middle), (middle + top, coarse)))

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        feature_map, laterals = self.pool(features[2]), []
        for narrow, block, skip in zip(self.narrow, self.down, features[1::-1], strict=True):
            laterals.append(narrow(feature_map))
            feature_map = block(torch.cat([functional.interpolate(laterals[-1], scale_factor=2.0), skip], 1))
        levels = [feature_map]
        for shrink, block, skip in zip(self.shrink, self.up, reversed(laterals), strict=True):
            levels.append(block(torch.cat([shrink(levels[-1]), skip], 1)))
        return levels
