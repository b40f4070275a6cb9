"""A model file: ONNX that maps one window's features to two class probabilities, with its metadata inside."""

import math
from pathlib import Path
from typing import Self

import numpy as np

from vishwatch import bundle
from vishwatch.core.metadata import METADATA_KEY, Metadata
from vishwatch.core.runtime import open_session
from vishwatch.core.spectrum import RATE_HZ, Floats, compute_mel_power
from vishwatch.core.verdicts import DEFAULT_SENSITIVITY, SENSITIVITIES
from vishwatch.errors import UsageError

_MAX_FILE_BYTES = 256 * 2**20
_MIN_PROBABILITY = 1e-7


class Model:
    def __init__(self, onnx_bytes: bytes, sensitivity: str = DEFAULT_SENSITIVITY, name: str | None = None) -> None:
        self._session = open_session(onnx_bytes)
        stored = self._session.get_modelmeta().custom_metadata_map
        if METADATA_KEY not in stored:
            raise UsageError("is not a vishwatch model: make one with vishwatch-train")
        self.metadata = Metadata.from_json(stored[METADATA_KEY], sensitivity)
        self.name = name or self.metadata.name  # The metadata names the architecture, which many files share.
        probe = np.sin(np.arange(RATE_HZ, dtype=np.float32))
        if math.isnan(self.predict_log_odds(self.metadata.features.extract(probe, compute_mel_power(probe)))):
            raise ValueError("the weights contain NaN")

    @classmethod
    def load(cls, name_or_file: str | Path = bundle.DEFAULT_MODEL, sensitivity: str = DEFAULT_SENSITIVITY) -> Self:
        """`sensitivity` has no effect on a file of format 1 or 2, which has no calibrated levels."""
        if sensitivity not in SENSITIVITIES:
            raise UsageError(f"sensitivity {sensitivity!r} is unknown: give one of {', '.join(SENSITIVITIES)}")
        path = bundle.get_model_path(name_or_file)
        if not path.is_file():
            raise UsageError(
                f"model {path} is not a file: give an .onnx file or one of {', '.join(bundle.MODEL_NAMES)}"
            )
        try:
            if path.stat().st_size > _MAX_FILE_BYTES:
                raise UsageError(f"is over {_MAX_FILE_BYTES >> 20} MB: give a file made by vishwatch-train")
            return cls(path.read_bytes(), sensitivity, path.stem)
        except UsageError as error:
            raise UsageError(f"model {path} {error}") from None
        except OSError as error:
            raise UsageError(f"model {path} cannot be read: {error.strerror}") from error
        except Exception as error:  # onnxruntime's errors have no narrower base class.
            raise UsageError(
                f"model {path} is damaged, or does not fit its metadata: copy or train it again"
            ) from error

    def predict_log_odds(self, features: Floats) -> float:
        """Return the calibrated log-odds that the window's voice is synthetic."""
        (probabilities,) = self._session.run(["probabilities"], {"features": features[None]})
        human, synthetic = (max(value, _MIN_PROBABILITY) for value in probabilities[0].tolist())
        return self.metadata.calibration.apply(math.log(synthetic / human))

    def __deepcopy__(self, memo: object) -> Self:
        """A model is immutable, so copies of a detector share it."""
        return self
