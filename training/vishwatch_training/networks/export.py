"""Networks to ONNX and back. The file keeps each weight under its own name, so a shipped model can be fine-tuned."""

import contextlib
import copy
import io
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript.optimizer import remove_unused_nodes
from torch import Tensor, nn

from vishwatch import bundle
from vishwatch.audio.files import read_mono
from vishwatch.core.features import FeatureSet
from vishwatch.core.runtime import open_session
from vishwatch.core.spectrum import RATE_HZ, Floats, compute_mel_power
from vishwatch.errors import UsageError, VishwatchError
from vishwatch_training.augment.pipeline import Augmenter
from vishwatch_training.networks.quantization.convolutions import quantize_convolutions
from vishwatch_training.networks.quantization.linear import quantize_linear_layers
from vishwatch_training.networks.quantization.weights import dequantize_weights, is_quantizable
from vishwatch_training.networks.registry import Architecture

_OPSET = 18
_IR_VERSION = 9
_HALF_SUFFIX = ".half"
_PARITY_TOLERANCE = 1e-3
_SAMPLE_WINDOW_COUNT = 100


class _Probabilities(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, log_mel: Tensor) -> Tensor:
        logits = self.network(log_mel)
        return torch.stack([-logits, logits], dim=1).sigmoid()


def export_network(trained: nn.Module, architecture: Architecture, *, is_quantized: bool = False) -> onnx.ModelProto:
    """Unquantized kernels are stored in 16 bits, which halves the file; the runtime widens them once, as it loads."""
    network = copy.deepcopy(trained).cpu().to(memory_format=torch.contiguous_format).eval()
    for weight in network.parameters():
        if weight.ndim > 1:
            weight.data = weight.data.half().float()
    module, output = (_Probabilities(network), "probabilities") if architecture.task == "voice" else (network, "logits")
    probe = torch.randn(1, 197, len(architecture.features.columns), generator=torch.Generator().manual_seed(0))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            module.eval(),
            (probe,),
            input_names=["features"],
            output_names=[output],
            dynamic_shapes=[{1: "frames"}],
            opset_version=_OPSET,
            optimize=False,  # It would fold the batch norms away.
        )
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    _drop_zero_biases(graph)
    _strip_debug_metadata(graph)
    shorter = probe[:, :90]
    (exported,) = open_session(graph.SerializeToString()).run(None, {"features": shorter.numpy()})
    if not np.abs(exported - module(shorter).detach().numpy()).max() < _PARITY_TOLERANCE:
        raise VishwatchError("the export differs from the trained network: train again with a lower learning rate")
    if is_quantized and architecture.task == "voice":  # A gate is too small to gain.
        quantize_convolutions(graph, _render_sample_windows(architecture.features))
        quantize_linear_layers(graph)
        remove_unused_nodes(graph)
    _store_kernels_as_float16(graph.graph)
    return graph


def estimate_file_bytes(network: nn.Module, *, is_quantized: bool = False) -> int:
    """Return the size of the weights as exported. The graph and the metadata add a few percent."""
    return sum(
        weight.numel() * (1 if is_quantized and is_quantizable(weight.shape) else 2 if weight.ndim > 1 else 4)
        for weight in network.state_dict().values()
    )


def load_weights(network: nn.Module, path: Path) -> None:
    stored = {
        tensor.name.removeprefix("network.").removesuffix(_HALF_SUFFIX): numpy_helper.to_array(tensor)
        for tensor in onnx.load(path, load_external_data=False).graph.initializer
    }
    stored |= dequantize_weights(stored)
    # A file from before the network had extras opens too: untrained, they change no score.
    has_extras = any(name.startswith("extras.") for name in stored)
    for name, weight in network.state_dict().items():
        if weight.is_floating_point() and (has_extras or not name.startswith("extras.")):
            if name not in stored or stored[name].shape != weight.shape:
                raise UsageError(
                    f"model {path} has no weight `{name}` of this network's shape, so it cannot be fine-tuned"
                )
            weight.copy_(torch.tensor(stored[name]))


def _render_sample_windows(features: FeatureSet) -> Iterator[Floats]:
    """The sample call has a human and a synthetic voice. Augmentation adds the channels."""
    audio, rng, augment = read_mono(bundle.SAMPLE_CALL), np.random.default_rng(0), Augmenter()
    sample_count = round(features.window_s * RATE_HZ)
    for start in rng.integers(len(audio) - sample_count, size=_SAMPLE_WINDOW_COUNT):
        excerpt = augment(audio[start:][:sample_count], rng)
        yield features.extract(excerpt, compute_mel_power(excerpt))


def _drop_zero_biases(model: onnx.ModelProto) -> None:
    """The exporter computes a bias of zeros on every run, which keeps the runtime from fusing its convolution."""
    stored = {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Conv" and node.input[-1] not in stored:
            del node.input[2:]
    remove_unused_nodes(model)


def _strip_debug_metadata(model: onnx.ModelProto) -> None:
    """The exporter records stack traces, with the paths of the machine that it ran on."""
    model.ir_version = _IR_VERSION
    graph = model.graph
    del graph.value_info[:]
    for item in [graph, *graph.node, *graph.input, *graph.output, *graph.initializer]:
        item.ClearField("metadata_props")
        item.ClearField("doc_string")


def _store_kernels_as_float16(graph: onnx.GraphProto) -> None:
    for tensor in graph.initializer:
        if len(tensor.dims) > 1 and tensor.data_type == onnx.TensorProto.FLOAT:
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype("f2"), name + _HALF_SUFFIX))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
