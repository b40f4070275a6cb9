"""Export of the baseline classifier with skl2onnx."""

import warnings
from typing import Any

import numpy as np
import onnx
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from vishwatch.core.runtime import open_session
from vishwatch.core.spectrum import Floats
from vishwatch.errors import VishwatchError

_OPSETS = {"": 17, "ai.onnx.ml": 3}
_PARITY_TOLERANCE = 1e-4


def export_pipeline(pipeline: Pipeline, rows: Floats) -> onnx.ModelProto:
    """Raise unless the export gives scikit-learn's probabilities on `rows`."""
    with warnings.catch_warnings(action="ignore"):  # Its import warns about scikit-learn's experimental modules.
        from skl2onnx import convert_sklearn
        from skl2onnx.common.data_types import FloatTensorType
    scaler, trees = (step for _, step in pipeline.steps)
    # Scaling in float32 moves values across the trees' thresholds, so it is done in float64, as in scikit-learn.
    options: dict[int, dict[str, Any]] = {id(scaler): {"div": "div_cast"}, id(trees): {"zipmap": False}}
    inputs = [("features", FloatTensorType([None, rows.shape[1]]))]
    graph: onnx.ModelProto = convert_sklearn(pipeline, "trees", inputs, target_opset=_OPSETS, options=options)
    _restore_means(graph, scaler)
    _round_thresholds_down(graph, trees)
    (exported,) = open_session(graph.SerializeToString()).run(["probabilities"], {"features": rows})
    if not (difference := np.abs(exported - pipeline.predict_proba(rows.astype(float))).max()) <= _PARITY_TOLERANCE:
        raise VishwatchError(f"the export differs from scikit-learn by {difference:.2g}: upgrade skl2onnx")
    return graph


def _restore_means(graph: onnx.ModelProto, scaler: StandardScaler) -> None:
    """The converter rounds them to float32."""
    (subtraction,) = (node for node in graph.graph.node if node.op_type == "Sub")
    (means,) = (tensor for tensor in graph.graph.initializer if tensor.name == subtraction.input[1])
    means.CopyFrom(onnx.numpy_helper.from_array(scaler.mean_, means.name))


def _round_thresholds_down(graph: onnx.ModelProto, trees: GradientBoostingClassifier) -> None:
    """For a float32 x, `x <= t` survives the rounding of t to float32 only if t is rounded down."""
    (ensemble,) = (node for node in graph.graph.node if node.op_type.startswith("TreeEnsemble"))
    attributes = {attribute.name: attribute for attribute in ensemble.attribute}
    node_ids = zip(attributes["nodes_treeids"].ints, attributes["nodes_nodeids"].ints, strict=True)
    exact = np.array([trees.estimators_[tree, 0].tree_.threshold[node] for tree, node in node_ids])
    rounded = exact.astype(np.float32)
    attributes["nodes_values"].floats[:] = np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded).tolist()
