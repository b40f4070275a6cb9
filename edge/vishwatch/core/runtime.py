"""onnxruntime, set up for a small board that must talk to nobody."""

import os
from typing import TypeAlias

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read when the library loads.

import onnxruntime

Session: TypeAlias = onnxruntime.InferenceSession


def open_session(model_bytes: bytes) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # A thread pool spins after every run.
    options.enable_mem_pattern = False  # It would keep a plan for every window length.
    options.log_severity_level = 4
    session = Session(model_bytes, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    session._model_bytes = None  # Kept only for the fallback.
    return session
