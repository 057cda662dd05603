"""What `read` and `detect` are timed against. The weights are random, which changes no network's cost.

With nothing detected, ultralytics skips its mask post-processing, and the paper's arrangement is spared its
Hough line and its sums. Both favour the peer.
"""

import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import cv2
import segmentation_models_pytorch as smp
import torch

from quaysight.ml.common.models.runtime import get_worker_count, import_openvino
from quaysight.ml.draft.marks import CHARACTERS
from quaysight.ml.draft.model.heads import import_ultralytics
from quaysight.ml.ship3d.model.network import ShipNetwork
from quaysight.ml.ship3d.model.presets import PRESETS

Runner = Callable[[Sequence[Path]], None]


def build_paper_models() -> Runner:
    """Two separate ResNet-50 models, YOLOv8 and UPerNet, run eagerly at 640 x 480."""
    import_ultralytics()
    from ultralytics.nn.tasks import DetectionModel

    stages = [
        (3, 64, 1, True, 1),
        (64, 64, 1, False, 3),
        (256, 128, 2, False, 4),
        (512, 256, 2, False, 6),
        (1024, 512, 2, False, 3),
    ]
    upsample = [-1, 1, "nn.Upsample", [None, 2, "nearest"]]

    def build_merge_layers(layer: int, width: int) -> list[list[object]]:
        return [[[-1, layer], 1, "Concat", [1]], [-1, 1, "C2f", [width]]]

    neck = [upsample, *build_merge_layers(3, 256), upsample, *build_merge_layers(2, 128)]  # as wide as YOLOv8s's
    neck += [
        [-1, 1, "Conv", [128, 3, 2]],
        *build_merge_layers(7, 256),
        [-1, 1, "Conv", [256, 3, 2]],
        *build_merge_layers(4, 512),
    ]
    layout = {
        "backbone": [[-1, 1, "ResNetLayer", list(stage)] for stage in stages],
        "head": [*neck, [[10, 13, 16], 1, "Detect", ["nc"]]],
    }
    detector = DetectionModel(layout | {"nc": len(CHARACTERS)}, verbose=False).eval()
    segmenter = smp.UPerNet("resnet50", encoder_weights=None).eval()

    @torch.inference_mode()
    def run_inference(files: Sequence[Path]) -> None:
        torch.set_num_threads(get_worker_count())  # ultralytics' export leaves it at one
        for file in files:
            pixels = torch.from_numpy(cv2.resize(cv2.imread(file), (640, 480))).permute(2, 0, 1)[None] / 255
            detector(pixels)
            segmenter(pixels)

    return run_inference


def build_rtm3d() -> Runner:
    """The ship paper's ResNet-18 network, run eagerly on whole frames, without our extra head and with no decoding."""
    network = ShipNetwork(PRESETS["paper"]).eval()
    del network.stems[-1], network.heads[-1]
    network.prior = torch.zeros(())

    @torch.inference_mode()
    def run_inference(files: Sequence[Path]) -> None:
        torch.set_num_threads(get_worker_count())
        for file in files:
            network(torch.from_numpy(cv2.resize(cv2.imread(file), (1248, 384)))[None])

    return run_inference


def build_yolo11n_seg(directory: Path) -> Runner:
    return _build_ultralytics_runner(directory, "yolo11n-seg.yaml", "segment", (480, 640))


def build_yolo11n(directory: Path) -> Runner:
    return _build_ultralytics_runner(directory, "yolo11n.yaml", "detect", (384, 1248))


def _build_ultralytics_runner(directory: Path, layout: str, task: str, size: tuple[int, int]) -> Runner:
    """ultralytics' own `predict`, on OpenVINO."""
    sys.modules["openvino_telemetry"] = None  # its export goes through OpenVINO's converter
    import_openvino().convert_model = import_module("openvino.tools.ovc").convert_model
    import_ultralytics()
    from ultralytics import YOLO

    with chdir(directory), warnings.catch_warnings(action="ignore"):
        exported = Path(YOLO(layout).export(format="openvino", imgsz=size, verbose=False)).absolute()
    model = YOLO(exported, task=task)

    def run_inference(files: Sequence[Path]) -> None:
        for file in files:
            for _ in model.predict(file, imgsz=size, verbose=False, stream=True):
                pass

    return run_inference
