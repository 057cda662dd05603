"""The ultralytics detection head and loss, imported without network access."""

import os
import tempfile
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import cv2
import torch
from PIL import Image
from torch import nn

from quaysight.ml.common.telemetry import disable_telemetry


@cache
def import_ultralytics() -> None:
    """Import ultralytics without its side effects: DNS lookups, a settings file, thread limits and a Pillow patch."""
    disable_telemetry()
    environment, threads, open_image = dict(os.environ), cv2.getNumThreads(), Image.open
    with tempfile.TemporaryDirectory() as settings:
        os.environ.update(YOLO_CONFIG_DIR=settings, YOLO_VERBOSE="false")
        import_module("ultralytics.nn.modules.head")
        import_module("ultralytics.utils.loss")
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)
    cv2.setNumThreads(threads)
    Image.open = open_image


def build_detection_head(class_count: int, channels: tuple[int, ...], box_bins: int) -> Any:
    """Return a YOLO head for feature maps of `channels` at strides 8, 16, and so on."""
    import_ultralytics()
    from ultralytics.nn.modules.head import Detect

    # Selects the dense class branch of YOLOv5 and YOLOv8. ultralytics sets this for each model that it builds.
    Detect.legacy = True
    head: Any = Detect(class_count, box_bins, ch=channels)
    head.stride = 8.0 * 2 ** torch.arange(len(channels))
    head.bias_init()
    return head


def build_detection_loss(head: nn.Module) -> Any:
    """Return YOLOv8's loss for `head`, which must already be on its device."""
    from ultralytics.utils.loss import v8DetectionLoss

    gains = SimpleNamespace(box=7.5, cls=1.5, dfl=1.5)
    model: Any = SimpleNamespace(model=[head], args=gains, parameters=head.parameters)
    return v8DetectionLoss(model, tal_topk=6)
