"""Weights as 8-bit integers with a scale for each output. Unlike onnxruntime's own tool, this keeps their names."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

# By dimension count. A smaller layer gains little, and the first and the last ones need more than 8 bits.
_MIN_WEIGHT_COUNTS = {2: 2**17, 4: 2_000}
_MAX_MAGNITUDE = 63  # On x86 without VNNI, the sum of two products saturates at 16 bits.
_INTEGERS_SUFFIX, _SCALES_SUFFIX = ".int8", ".scales"


def is_quantizable(shape: Sequence[int]) -> bool:
    return math.prod(shape) >= _MIN_WEIGHT_COUNTS.get(len(shape), math.inf)


def add_quantized_weights(
    graph: onnx.GraphProto, tensor: onnx.TensorProto, signs: NDArray[np.float32] | float = 1.0
) -> list[str]:
    """Return the names of the integers and of the scales, which have `signs`. A matrix is stored transposed."""
    rows = numpy_helper.to_array(tensor).reshape(tensor.dims[0], -1)
    scales = (np.abs(rows).max(axis=1) / _MAX_MAGNITUDE + 1e-12) * signs
    # Each rounding error is carried to the next weight, since independent errors would shift every score.
    sums = np.rint(np.cumsum(rows / scales[:, None], axis=1, dtype=float))
    integers = np.diff(sums, prepend=0).astype(np.int8).reshape(tensor.dims)
    names = [tensor.name + _INTEGERS_SUFFIX, tensor.name + _SCALES_SUFFIX]
    arrays = integers.T if integers.ndim == 2 else integers, scales
    graph.initializer.extend(map(numpy_helper.from_array, arrays, names))
    return names


def dequantize_weights(stored: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Return the quantized weights among `stored` as floats, under their original names."""
    weights = {}
    for name in (name.removesuffix(_INTEGERS_SUFFIX) for name in stored if name.endswith(_INTEGERS_SUFFIX)):
        integers = stored[name + _INTEGERS_SUFFIX]
        weights[name] = ((integers if integers.ndim == 2 else integers.T) * stored[name + _SCALES_SUFFIX]).T
    return weights
