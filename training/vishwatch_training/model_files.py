"""Writing model files."""

from pathlib import Path

import onnx

from vishwatch.core.decision import Thresholds
from vishwatch.core.features import FeatureSet
from vishwatch.core.metadata import METADATA_KEY, Calibration, Metadata
from vishwatch.errors import VishwatchError

MAX_MODEL_BYTES = 2_000_000


def serialize_model(graph: onnx.ModelProto, metadata: Metadata) -> bytes:
    onnx.helper.set_model_props(graph, {METADATA_KEY: metadata.to_json()})
    return bytes(graph.SerializeToString())


def serialize_uncalibrated(graph: onnx.ModelProto, features: FeatureSet) -> bytes:
    """The model gives the classifier's raw scores, and no verdict but `uncertain`."""
    return serialize_model(graph, Metadata(features.name, features, Calibration(), Thresholds(), {}))


def save_model(model_bytes: bytes, path: Path, max_bytes: int = MAX_MODEL_BYTES) -> None:
    """Write atomically, since a daemon may be reading the file that it replaces."""
    if len(model_bytes) > max_bytes:
        raise VishwatchError(f"the model has {len(model_bytes)} bytes, over the limit of {max_bytes}: make it smaller")
    partial = path.with_name(f"{path.name}.part")
    partial.write_bytes(model_bytes)
    partial.replace(path)
