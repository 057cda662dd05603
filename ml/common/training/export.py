"""Writes a torch network to a model directory, and loads its weights."""

import copy
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.models.model_card import GRAPH_FILE, WEIGHTS_FILE


def serialize_weights(network: nn.Module) -> bytes:
    """Return the state as safetensors. Kernels and matrices are in fp16, which is finer than the bf16 of training."""
    state = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in network.state_dict().items()}
    return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in state.items()})


def load_weights(network: nn.Module, directory: Path) -> None:
    """Load the weights of the model in `directory` into `network`."""
    path = directory / WEIGHTS_FILE
    try:
        network.load_state_dict(safetensors.torch.load_file(path))
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise QuaysightError(f"{path} is missing or damaged; train or copy the model again") from error


def export_network(
    network: nn.Module,
    directory: Path,
    example_input: Tensor,
    dynamic_axes: dict[int, Any],
    output_names: Sequence[str],
) -> None:
    """Create `directory` with the weights, and an ONNX graph of exactly those rounded weights."""
    directory.mkdir(parents=True)
    (directory / WEIGHTS_FILE).write_bytes(serialize_weights(network))
    rounded_network = copy.deepcopy(network).cpu().eval()
    load_weights(rounded_network, directory)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            rounded_network, (example_input,), dynamic_shapes=(dynamic_axes,), output_names=output_names, verbose=False
        )
    assert program is not None
    # The exporter records each node's source file, which would leak local paths into the model.
    graph: Any = program.model.graph
    for element in (graph, *graph.all_nodes(), *graph.inputs, *graph.initializers.values()):
        element.metadata_props.clear()
    program.save(directory / GRAPH_FILE, external_data=False)
