"""Cuts labelled clips out of local clones of public repositories."""

import logging
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import soundfile

from vishwatch.audio.files import read_mono
from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch.errors import AudioError, UsageError
from vishwatch_training.augment.effects import scale_to_level
from vishwatch_training.data.clips import Clip
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.data.manifest import write_manifest
from vishwatch_training.data.workers import Workers
from vishwatch_training.preparation.rules import Rule, hash_text, label_files, read_rules

log = logging.getLogger(__name__)

_PIECE_S = 8
_MIN_PIECE_S = 0.8
_SILENCE_BELOW_PEAK_DB = 30
_FRAME_SAMPLES = RATE_HZ // 50


def gather_clips(
    clones_directory: Path, rule_paths: Sequence[Path], output_directory: Path, workers: Workers
) -> list[Clip]:
    """Write the clips and manifest.csv. A source is cut again only if its rules have changed."""
    manifests, pending = [], {}
    for source, rules in read_rules(rule_paths).items():
        name = source.replace("/", "+")
        manifest = output_directory.absolute() / name / f"{hash_text(repr(rules))}.csv"
        if not manifest.exists():
            objects = next(clones_directory.glob(f"{name}/**/objects"), None)
            if not objects or not _run_git(objects.parent, "cat-file", "-t", rules[0].commit):
                log.warning("%s: skipped, since there is no clone with commit %s", name, rules[0].commit)
                continue
            pending[name] = joblib.delayed(_cut_source)(objects.parent, rules, manifest)
        manifests.append(manifest)
    if not manifests:
        raise UsageError(f"{clones_directory} has no clone that the rules name: clone each into a directory owner+name")
    results = joblib.Parallel(workers.jobs, return_as="generator")(pending.values())
    for name, (clip_count, unreadable_count) in zip(pending, results, strict=True):
        log.info("%s: %d clips, %d files unreadable", name, clip_count, unreadable_count)
    clips = [clip for manifest in sorted(manifests) for clip in read_clips(manifest)]
    write_manifest(output_directory / "manifest.csv", clips)
    return clips


def _run_git(repository: Path, *arguments: str) -> bytes:
    """Return stdout, which is empty on failure."""
    return subprocess.run(["git", "-C", repository, *arguments], capture_output=True, check=False).stdout


def _cut_source(repository: Path, rules: Sequence[Rule], manifest: Path) -> tuple[int, int]:
    """Return the counts of clips and of unreadable files."""
    manifest.parent.mkdir(parents=True, exist_ok=True)
    commit, clips, unreadable_count = rules[0].commit, list[Clip](), 0
    paths = _run_git(repository, "ls-tree", "-rz", "--name-only", commit).decode(errors="replace").split("\0")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for path, labels, max_pieces in label_files(paths, rules):
            original = Path(temporary_directory, "original" + Path(path).suffix)
            original.write_bytes(_run_git(repository, "cat-file", "blob", f"{commit}:{path}"))
            try:
                for index, piece in enumerate(_read_pieces(original, max_pieces)):
                    clips.append(replace(labels, path=manifest.with_name(f"{hash_text(path)}-{index}.flac")))
                    soundfile.write(clips[-1].path, piece, RATE_HZ)
            except AudioError:
                unreadable_count += 1
    write_manifest(manifest, clips)
    return len(clips), unreadable_count


def _read_pieces(path: Path, max_count: int) -> list[Floats]:
    audio = read_mono(path, max_count * _PIECE_S + 10)
    audio, piece_samples = _trim_silence(audio - audio.mean()), _PIECE_S * RATE_HZ
    pieces = (_trim_silence(audio[index * piece_samples :][:piece_samples]) for index in range(max_count))
    return [scale_to_level(piece, -30) for piece in pieces if len(piece) >= _MIN_PIECE_S * RATE_HZ]


def _trim_silence(audio: Floats) -> Floats:
    """Leading and trailing silence would leak the label."""
    power = np.square(audio[: len(audio) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)).mean(axis=1)
    loud = np.flatnonzero(power > power.max(initial=0) * 10 ** (-_SILENCE_BELOW_PEAK_DB / 10)) * _FRAME_SAMPLES
    return audio[loud[0] : loud[-1] + _FRAME_SAMPLES] if len(loud) else audio[:0]
