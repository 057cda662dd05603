"""segmentation-models-pytorch's decoders on a backbone's four maps. Each returns maps that end at stride 4."""

import torch
from segmentation_models_pytorch.decoders.deeplabv3.decoder import DeepLabV3PlusDecoder
from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoder
from segmentation_models_pytorch.decoders.upernet.decoder import UPerNetDecoder
from torch import Tensor, nn
from torch.nn import functional

from quaysight.ml.draft.model.presets import Decoder


class _Unet(nn.Module):
    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        self.outputs = width // 4
        self.blocks = UnetDecoder([0, *channels], (width, width, self.outputs), n_blocks=3).blocks

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        pyramid = features[-1:]
        for block, skip in zip(self.blocks, reversed(features[:-1]), strict=True):
            pyramid.append(block(pyramid[-1], skip.shape[2], skip.shape[3], skip))
        return pyramid


class _DeepLab(nn.Module):
    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        self.outputs = 2 * width
        self.inner = DeepLabV3PlusDecoder([0, 0, *channels], 5, self.outputs, (12, 24, 36), 16, True, 0.5)
        self.inner.up.align_corners = False  # else a row's position would depend on the image's size

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        # It expects its last map at stride 16.
        last = functional.interpolate(features[-1], scale_factor=2.0, mode="bilinear")
        return [self.inner([None, None, features[0], last])]


class _UperNet(nn.Module):
    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        self.outputs = 2 * width
        self.inner = UPerNetDecoder([0, 0, *channels], decoder_channels=self.outputs)
        for block in self.inner.psp.blocks:
            block[0] = AdaptivePool(block[0].output_size)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        return [self.inner([None, None, *features])]


class AdaptivePool(nn.Module):
    """AdaptiveAvgPool2d as two matrix products, which export to ONNX with dynamic image sizes."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, planes: Tensor) -> Tensor:
        row_means, column_means = (self._build_mean_matrix(count, planes) for count in planes.shape[2:])
        return row_means @ planes @ column_means.T

    def _build_mean_matrix(self, count: int, reference: Tensor) -> Tensor:
        cell = torch.arange(count, device=reference.device)
        part = torch.arange(self.size, device=reference.device)[:, None]
        inside = (((cell + 1) * self.size > part * count) & (cell * self.size < (part + 1) * count)).to(reference.dtype)
        return inside / inside.sum(1, keepdim=True)


DECODERS: dict[Decoder, type[_Unet | _DeepLab | _UperNet]] = {
    "unet": _Unet,
    "deeplabv3+": _DeepLab,
    "upernet": _UperNet,
}
