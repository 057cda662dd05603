"""Runs an exported graph on the CPU with OpenVINO, or on CUDA with ONNX Runtime."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.models.device import Device, get_device
from quaysight.ml.common.telemetry import disable_telemetry

type Shape = tuple[int, ...]

_MAX_CACHED_SHAPES = 8
_FIRST_CALL_LOCK = threading.Lock()
"""OpenVINO's bindings set up their NumPy types on first use. Two threads that do so at once deadlock."""


def get_worker_count() -> int:
    """Return how many images to process at once. Each needs up to 400 MB, and reading must stay under 1 GB."""
    return min(os.process_cpu_count() or 1, 2)


def import_openvino() -> Any:
    """Return the openvino module, imported without its model converter, which sends telemetry on import."""
    converter = "openvino.tools.ovc"
    is_first_import = "openvino" not in sys.modules
    if is_first_import:
        sys.modules[converter] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if is_first_import:
            del sys.modules[converter]
    return openvino


class Runtime(Protocol):
    def __call__(self, pixels: ImageArray, /, *, recurs: bool = False) -> list[FloatArray]:
        """Return the graph's outputs for (batch, height, width, channels) uint8 `pixels`. It is thread-safe.

        Set `recurs` if many more calls will have this shape.
        """


def open_runtime(graph: Path, exact: bool = False) -> Runtime:
    """Return a runtime for the ONNX file `graph`, on the device that $QUAYSIGHT_DEVICE names."""
    return OnnxRuntime(graph) if get_device() is Device.CUDA else OpenVinoRuntime(graph, exact)


class OpenVinoRuntime:
    """Runs each call on an idle single-threaded inference request, which is faster than sharing cores.

    A recurring shape gets statically compiled requests, which take 0.1 s to compile and run 20 % faster.
    """

    def __init__(self, graph: Path, exact: bool = False) -> None:
        """`exact` forces fp32 where the processor would use bf16."""
        self._settings: dict[str, Any] = {
            "NUM_STREAMS": 1,
            "INFERENCE_NUM_THREADS": 1,
            "ENABLE_CPU_PINNING": False,
            # In (layer, shape) entries. It covers every strip height, and still bounds memory.
            "CPU_RUNTIME_CACHE_CAPACITY": 2000,
        } | ({"INFERENCE_PRECISION_HINT": "f32"} if exact else {})
        self._core = import_openvino().Core()
        try:
            self._model = self._core.read_model(graph)
        except RuntimeError as error:
            raise _create_graph_error(graph) from error
        self._get_idle_requests: Callable[[Shape | None], deque[Any]] = lru_cache(_MAX_CACHED_SHAPES)(
            lambda shape: deque()
        )

    def __call__(self, pixels: ImageArray, *, recurs: bool = False) -> list[FloatArray]:
        idle_requests = self._get_idle_requests(shape := pixels.shape if recurs else None)
        lock: AbstractContextManager[object]
        try:
            request, lock = idle_requests.pop(), nullcontext()
        except IndexError:
            request, lock = self._create_request(shape), _FIRST_CALL_LOCK
        with lock:
            outputs = request.infer([pixels], share_inputs=True)
        idle_requests.append(request)
        return list(outputs.values())

    def _create_request(self, shape: Shape | None) -> Any:
        model = self._model.clone()
        if shape:
            model.reshape(list(shape))
        return self._core.compile_model(model, "CPU", self._settings).create_infer_request()


class OnnxRuntime:
    """Runs the graph with an ONNX Runtime `provider`, and raises QuaysightError rather than fall back to another."""

    def __init__(self, graph: Path, provider: str = "CUDAExecutionProvider") -> None:
        disable_telemetry()
        cuda_error = QuaysightError("CUDA cannot be used; install quaysight[cuda] and NVIDIA's driver, or use the CPU")
        if not find_spec("onnxruntime"):
            raise cuda_error
        import onnxruntime

        if provider not in onnxruntime.get_available_providers():
            raise cuda_error
        # Trying every algorithm takes seconds for each new shape, and TF32 would move a mark's edge.
        options = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0} if provider.startswith("CUDA") else {}
        if options:
            onnxruntime.preload_dlls()  # The CUDA libraries that torch installs.
        try:
            self._session = onnxruntime.InferenceSession(graph, providers=[(provider, options)])
        except Exception as error:  # ONNX Runtime's errors have no common base class.
            raise _create_graph_error(graph) from error
        # Without a driver ONNX Runtime silently falls back to the CPU.
        if self._session.get_providers()[0] != provider:
            raise cuda_error
        self._input_name = self._session.get_inputs()[0].name

    def __call__(self, pixels: ImageArray, *, recurs: bool = False) -> list[FloatArray]:
        return list(self._session.run(None, {self._input_name: pixels}))


def _create_graph_error(graph: Path) -> QuaysightError:
    return QuaysightError(f"{graph} is missing or damaged; train or copy the model again")
