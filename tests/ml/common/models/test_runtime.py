import subprocess
import sys

import numpy as np
import pytest

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.models.champion import SHIPPED_MODELS
from quaysight.ml.common.models.model_card import GRAPH_FILE
from quaysight.ml.common.models.runtime import OnnxRuntime
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.inference import read_image
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.rendering.files import write_photo
from quaysight.ml.ship3d.detection.predictor import ShipDetector
from quaysight.ml.ship3d.rendering.scene import render_frame
from quaysight.pipelines import api

RACE_SCRIPT = """
import sys, threading, numpy
from quaysight.ml.common.models.champion import SHIPPED_MODELS
from quaysight.ml.common.models.runtime import OpenVinoRuntime

runtime, start, shapes = OpenVinoRuntime(SHIPPED_MODELS["ships"] / "graph.onnx"), threading.Barrier(2), []
requests = [runtime._create_request(None) for _ in range(2)]
runtime._create_request = lambda shape: requests.pop()
sys.setswitchinterval(1e-6)

def run_first_inference():
    start.wait()
    shapes.append(runtime(numpy.zeros((1, 96, 192, 3), "uint8"))[0].shape[1:3])

threads = [threading.Thread(target=run_first_inference) for _ in range(2)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(shapes)
"""


def test_openvino_concurrent_first_calls_do_not_deadlock():
    for _ in range(3):
        result = subprocess.run([sys.executable, "-c", RACE_SCRIPT], capture_output=True, text=True, timeout=60)
        assert result.stdout.strip() == "[(12, 24), (12, 24)]", result.stderr


@pytest.mark.parametrize("backend", ["fp32", "ONNX Runtime"])
def test_runtimes_agree_on_draft_and_ships(backend, detector, scene, port):
    """A CPU without bf16 runs fp32, and CUDA uses ONNX Runtime."""
    draft_detector, ship_detector = DraftPredictor(exact=True), ShipDetector.load(exact=True)
    if backend == "ONNX Runtime":
        runtimes = {
            task: OnnxRuntime(path / GRAPH_FILE, "CPUExecutionProvider") for task, path in SHIPPED_MODELS.items()
        }
        draft_detector.runtime, ship_detector = (
            runtimes["draft"],
            ShipDetector("", ship_detector.preset, runtimes["ships"]),
        )
    image = MultispectralImage(scene.rgb, scene.nir)
    drafts = [read_image(model, image).outcome.draft_m for model in (detector, draft_detector)]
    assert drafts[1] == pytest.approx(drafts[0], abs=0.001)
    rgb, _ = render_frame(port)
    ranges = [
        np.sort(model.detect(rgb, port.camera).boxes3d.ranges_m) for model in (ShipDetector.load(), ship_detector)
    ]
    assert len(ranges[0]) == 3 and ranges[1] == pytest.approx(ranges[0], rel=0.005)


def test_cuda_never_falls_back_to_cpu(scene, tmp_path, quaysight, monkeypatch):
    result = quaysight("read", photo := write_photo(scene, tmp_path / "a.jpg"), "--device", "cuda")
    if (
        "CUDAExecutionProvider" in pytest.importorskip("onnxruntime").get_available_providers()
        and not result.returncode
    ):
        assert f"{scene.draft_m:.1f}" in result.stdout
    else:
        assert result.returncode == 2 and "install quaysight[cuda]" in result.stderr
    monkeypatch.setenv("QUAYSIGHT_DEVICE", "gpu")
    with pytest.raises(QuaysightError, match="set it to cpu or cuda"):
        api.read(photo)
