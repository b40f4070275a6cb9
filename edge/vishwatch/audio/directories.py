"""Recursive search of a directory for recordings."""

import os
from pathlib import Path

# A denylist, because FFmpeg reads more formats than an allowlist could name.
_NON_AUDIO_SUFFIXES = {
    *(".csv", ".doc", ".docx", ".html", ".json", ".lab", ".log", ".md", ".pdf", ".tsv", ".txt", ".xlsx", ".xml"),
    *(".bmp", ".gif", ".heic", ".jpeg", ".jpg", ".png", ".svg", ".webp"),
    *(".cue", ".db", ".gz", ".ini", ".m3u", ".m3u8", ".onnx", ".py", ".tar", ".toml", ".zip"),
}


def find_audio_files(directory: Path) -> list[Path]:
    """Return sorted paths, without hidden ones. A directory that cannot be listed is included, to be reported."""
    paths: list[Path] = []
    visited: set[str] = set()
    for parent, subdirectories, names in os.walk(
        directory, onerror=lambda error: paths.append(Path(error.filename)), followlinks=True
    ):
        if (real_path := os.path.realpath(parent)) in visited:  # A symlink loop, or a second link to one directory.
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        paths.extend(filter(_is_candidate, (Path(parent, name) for name in sorted(names))))
    return paths


def _is_candidate(path: Path) -> bool:
    if path.name.startswith(".") or path.suffix.lower() in _NON_AUDIO_SUFFIXES:
        return False
    # A dangling symlink is kept, to be reported. A FIFO or a device is not, because reading it could block.
    return path.is_file() or not path.exists()
