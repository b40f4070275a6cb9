"""Dynamic quantization of linear layers: the runtime measures the range of each input."""

import onnx

from vishwatch_training.networks.quantization.weights import add_quantized_weights, is_quantizable

_DOMAIN = "com.microsoft"


def quantize_linear_layers(model: onnx.ModelProto) -> None:
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if is_quantizable(tensor.dims)}
    transposed = {node.output[0]: weights.get(node.input[0]) for node in graph.node if node.op_type == "Transpose"}
    for node in graph.node:
        if node.op_type == "MatMul" and (tensor := transposed.get(node.input[1])):
            node.op_type, node.domain = "DynamicQuantizeMatMul", _DOMAIN
            node.input[1:] = add_quantized_weights(graph, tensor)
    model.opset_import.append(onnx.helper.make_opsetid(_DOMAIN, 1))
