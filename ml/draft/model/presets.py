"""The draft networks by name: the compact one, and every combination in the paper."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

from quaysight.ml.backbones.bif import BifShape
from quaysight.ml.backbones.resnet import ResNetShape, StageSizes

Neck = Literal["yolov5", "yolov8"]
Decoder = Literal["unet", "deeplabv3+", "upernet"]

PRESET_HELP = (
    "compact, compact-concat, paper, or BACKBONE-DETECTOR-DECODER with optional -together and -narrow, where "
    "BACKBONE is resnet50, resnet50nir, bif18, bif50, concat18 or concat50, DETECTOR yolov5 or yolov8, and DECODER "
    "deeplabv3+ or upernet"
)
SGD_LEARNING_RATES: dict[Decoder, float] = {"deeplabv3+": 0.005, "upernet": 0.02}
"""From the paper's table 2."""


@dataclass(frozen=True)
class Preset:
    backbone: BifShape | ResNetShape
    neck: Neck | None
    """None where the detection head sits on the water decoder's map at stride 8."""
    decoder: Decoder
    width: int
    """Channels of the neck and the decoder at stride 8."""
    box_bins: int = 16
    """A box edge is at most `box_bins` - 1 cells from its anchor."""
    shared_backbone: bool = False
    """Whether the two heads share one backbone. In the paper each has a separate one."""
    imagenet: bool = False
    nir_probability: float = 1.0
    """That a training tile keeps its NIR band."""


def _build_paper_presets(widths: StageSizes) -> dict[str, Preset]:
    """Return every backbone, neck and decoder combination by name, with `widths` channels in the four stages."""
    bif = BifShape(widths, widths, pooled_stem=True, heads=8, key_stride=1)
    backbones: dict[str, BifShape | ResNetShape] = {
        "resnet50": ResNetShape(widths, with_nir=False),
        "resnet50nir": ResNetShape(widths, with_nir=True),
        "bif18": bif,
        "bif50": replace(bif, bottleneck=True),
        "concat18": replace(bif, cross_fusion=False),
        "concat50": replace(bif, cross_fusion=False, bottleneck=True),
    }
    necks: tuple[Neck, ...] = ("yolov5", "yolov8")
    return {
        f"{name}-{neck}-{decoder}{'-together' * together}": Preset(
            backbones[name], neck, decoder, 2 * widths[0], shared_backbone=together, imagenet=widths[0] == 64
        )
        for name, neck, decoder, together in product(backbones, necks, SGD_LEARNING_RATES, (False, True))
    }


_FULL = _build_paper_presets((64, 128, 256, 512))
_COMPACT_BACKBONE = BifShape((32, 64, 96, 128), (8, 16, 32, 32))
# Most users have no NIR, and RGB alone is the harder task.
_COMPACT = Preset(_COMPACT_BACKBONE, None, "unet", 64, 8, shared_backbone=True, nir_probability=0.4)
PRESETS = {
    "compact": _COMPACT,
    "compact-concat": replace(_COMPACT, backbone=replace(_COMPACT_BACKBONE, cross_fusion=False)),
    "paper": _FULL["bif50-yolov8-upernet"],
    **_FULL,
    **{f"{name}-narrow": preset for name, preset in _build_paper_presets((16, 32, 64, 128)).items()},
}
