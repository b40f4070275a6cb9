"""Tells synthetic speech from human speech. The names here are the whole public API; see docs/python.md."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vishwatch.core.detector import Detector
    from vishwatch.core.model import Model
    from vishwatch.errors import VishwatchError
    from vishwatch.scanning import scan_file, scan_samples

__all__ = ["Detector", "Model", "VishwatchError", "scan_file", "scan_samples"]
_MODULES = dict(zip(__all__, ("core.detector", "core.model", "errors", "scanning", "scanning"), strict=True))


def __getattr__(name: str) -> object:
    """Loaded on first use, so that `vishwatch --help` needs no NumPy."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"vishwatch.{_MODULES[name]}"), name)
