"""Static 8-bit quantization of convolution, batch norm and ReLU, which nearly doubles their speed."""

import copy
from collections.abc import Iterable, Iterator

import numpy as np
import onnx
from onnx import helper, numpy_helper

from vishwatch.core.runtime import open_session
from vishwatch.core.spectrum import Floats
from vishwatch_training.networks.quantization.weights import add_quantized_weights, is_quantizable

_DOMAIN = "vishwatch"
_HEADROOM = 1.25  # Above the highest activation in the sample windows.
# The runtime folds the batch norm in as it loads, so the file keeps it for fine-tuning. A zero point of 0 is the ReLU.
_BLOCK = onnx.parser.parse_function(f"""
    <domain: "{_DOMAIN}", opset_import: ["": 18]>
    QuantizedBlock <strides, pads, dilations> (x, x_scale, y_scale, w, scales, gamma, beta, mean, variance) => (y) {{
        epsilon = Constant <value_float = 1e-5> ()
        min_scale = Constant <value_float = 1e-7> ()
        zero = Constant <value = uint8 {{0}}> ()
        w_zero = Constant <value = int8 {{0}}> ()
        padded_variance = Add (variance, epsilon)
        deviation = Sqrt (padded_variance)
        gain = Div (gamma, deviation)
        folded_scales = Mul (scales, gain)
        w_scale = Max (folded_scales, min_scale)
        shift = Mul (mean, gain)
        bias = Sub (beta, shift)
        b_scale = Mul (x_scale, w_scale)
        scaled_bias = Div (bias, b_scale)
        rounded_bias = Round (scaled_bias)
        b = Cast <to = {onnx.TensorProto.INT32}> (rounded_bias)
        y = QLinearConv <strides: ints = @strides, pads: ints = @pads, dilations: ints = @dilations>
            (x, x_scale, zero, w, w_scale, w_zero, y_scale, zero, b)
    }}""")

_Block = tuple[onnx.NodeProto, onnx.NodeProto, onnx.NodeProto]


def quantize_convolutions(model: onnx.ModelProto, windows: Iterable[Floats]) -> None:
    """`windows` set the range of each activation. A block whose input can be negative stays in floats."""
    graph, blocks = model.graph, [*_find_blocks(model.graph)]
    names = sorted({name for convolution, _, relu in blocks for name in (convolution.input[0], relu.output[0])})
    if not names:
        return
    ranges = _measure_ranges(model, names, windows)
    blocks = [block for block in blocks if ranges[block[0].input[0]][0] >= 0]
    stored = {tensor.name: tensor for tensor in graph.initializer}
    scales = {name: f"{name}.scale" for name in names}
    outputs, replacements = {relu.output[0] for *_, relu in blocks}, dict[str, list[onnx.NodeProto]]()
    for convolution, norm, relu in blocks:
        x, y = convolution.input[0], relu.output[0]
        x_integers = f"{x}.uint8" if x in outputs else f"{y}.input"
        signs = np.copysign(1, numpy_helper.to_array(stored[norm.input[1]]))  # Keeps the folded scales positive.
        weights = add_quantized_weights(graph, stored[convolution.input[1]], signs)
        inputs = [x_integers, scales[x], scales[y], *weights, *norm.input[1:]]
        block = helper.make_node(_BLOCK.name, inputs, [f"{y}.uint8"], domain=_DOMAIN)
        block.attribute.extend(item for item in convolution.attribute if item.name in _BLOCK.attribute)
        quantize = [] if x in outputs else [helper.make_node("QuantizeLinear", [x, scales[x]], [x_integers])]
        replacements[y] = [*quantize, block, helper.make_node("DequantizeLinear", [f"{y}.uint8", scales[y]], [y])]
    nodes = [new for node in graph.node for new in replacements.get(node.output[0], [copy.copy(node)])]
    del graph.node[:]
    graph.node.extend(nodes)
    for name, (_, maximum) in ranges.items():
        scale = np.array(max(maximum, 1e-3) * _HEADROOM / 255, np.float32)
        graph.initializer.append(numpy_helper.from_array(scale, scales[name]))
    model.functions.append(_BLOCK)
    model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))


def _find_blocks(graph: onnx.GraphProto) -> Iterator[_Block]:
    producers = {node.output[0]: node for node in graph.node}
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    for relu in (node for node in graph.node if node.op_type == "Relu"):
        if (norm := producers[relu.input[0]]).op_type == "BatchNormalization":
            convolution = producers[norm.input[0]]
            has_no_bias = convolution.op_type == "Conv" and len(convolution.input) == 2
            if has_no_bias and is_quantizable(shapes[convolution.input[1]]):
                yield convolution, norm, relu


def _measure_ranges(
    model: onnx.ModelProto, names: list[str], windows: Iterable[Floats]
) -> dict[str, tuple[float, float]]:
    probe = copy.deepcopy(model)
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = open_session(probe.SerializeToString())
    runs = (session.run(names, {"features": window[None]}) for window in windows)
    extremes = np.array([[(values.min(), values.max()) for values in outputs] for outputs in runs])
    return {name: (values.min(), values.max()) for name, values in zip(names, extremes.swapaxes(0, 1), strict=True)}
