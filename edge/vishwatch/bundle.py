"""The files that ship with the package: inside it in a wheel, at the top of the repository in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]

VERSION = "0.1.0"
MODEL_NAMES = ("cnn", "hybrid", "mfcc", "fft")
DEFAULT_MODEL = "cnn"
VAD_MODEL = ROOT / "models" / "speech-gate.onnx"
FAR_FIELD_MODEL = ROOT / "models" / "room-gate.onnx"
SAMPLE_CALL = ROOT / "samples" / "call.flac"


def get_model_path(name_or_file: str | Path) -> Path:
    return ROOT / "models" / f"{name_or_file}.onnx" if name_or_file in MODEL_NAMES else Path(name_or_file).expanduser()
