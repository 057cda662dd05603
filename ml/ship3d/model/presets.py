"""The ship networks by name, with the training and inference settings of each."""

from dataclasses import dataclass, replace
from typing import Literal

PRESET_HELP = "compact, or one of rtm3d, paper and paper-dy with an optional -small or -light"


@dataclass(frozen=True)
class Preset:
    """The defaults are those of the compact preset."""

    trunk: str
    """A timm model name."""
    channels: tuple[int, ...]
    """At stride 32, then after each upsampling step."""
    head_channels: int
    pixel_distance: Literal["absolute", "relative"] | None
    """Absolute is the paper's head, which inference ignores. Relative is an offset from each cell, and gives range."""
    sea_area_px: tuple[int, int] | None = None
    """(width, height) to which the sea area is resized for a single pass. None uses overviews, then a crop per ship."""
    shared_head_stem: bool = True
    dense_targets: bool = True
    """Whether every cell in a ship's box regresses its values. Otherwise only the centre cell does."""
    optimizer: Literal["muon", "adam"] = "muon"
    loss: Literal["uncertainty_weighted", "paper"] = "uncertainty_weighted"

    @property
    def stride(self) -> int:
        """Input pixels per output cell."""
        return 64 >> len(self.channels)


_PAPER = Preset(
    "resnet18.a1_in1k",
    channels=(512, 256, 128, 64),
    head_channels=64,
    pixel_distance="absolute",
    sea_area_px=(1224, 370),
    shared_head_stem=False,
    dense_targets=False,
    optimizer="adam",
    loss="paper",
)
_FULL = {
    "rtm3d": replace(_PAPER, pixel_distance=None),
    "paper": _PAPER,
    "paper-dy": replace(_PAPER, pixel_distance="relative"),
}
_COMPACT = Preset("mobilenetv4_conv_small.e2400_r224_in1k", (128, 128, 64), 96, "relative")
_SMALL = {
    name: replace(preset, channels=(256, 128, 64, 32), head_channels=32, sea_area_px=(612, 185))
    for name, preset in _FULL.items()
}
_LIGHT = {name: replace(preset, trunk=_COMPACT.trunk, channels=(128, 128, 64, 32)) for name, preset in _SMALL.items()}
PRESETS = {
    "compact": _COMPACT,
    **_FULL,
    **{f"{name}-small": preset for name, preset in _SMALL.items()},
    **{f"{name}-light": preset for name, preset in _LIGHT.items()},
}
