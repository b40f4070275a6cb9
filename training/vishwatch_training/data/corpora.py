"""The standard corpora, as they are downloaded. Each reader yields nothing for a directory that is not its own."""

import csv
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from vishwatch.audio.directories import find_audio_files
from vishwatch.errors import UsageError
from vishwatch_training.data.clips import HUMAN, LABELS, SPLITS, SYNTHETIC, TEST, TRAIN, VALIDATION, Clip
from vishwatch_training.data.csv_reader import CsvReader, normalize_name
from vishwatch_training.data.manifest import read_manifest

_FAKE_OR_REAL_VERSIONS = ("for-norm", "for-2seconds", "for-original", "for-rerecorded")


def _find_paths(root: Path, pattern: str) -> list[Path]:
    """Archives unpack into an outer directory or two."""
    return next((match for depth in range(3) if (match := sorted(root.glob("*/" * depth + pattern)))), [])


def _find_directory(root: Path, name: str) -> Path:
    return next(iter(_find_paths(root, name)), root)


def _read_protocol(
    path: Path, attack_column: int, label_column: int
) -> Iterator[tuple[list[str], str, dict[str, str]]]:
    """ASVspoof's lists. They, not the directories, say what belongs: directories hold enrolment files too."""
    with path.open(encoding="utf-8-sig") as lines:
        for line_number, fields in enumerate(map(str.split, lines), 1):
            if not fields:
                continue
            label = LABELS.get(normalize_name(fields[label_column])) if len(fields) > label_column else None
            if label is None:
                raise UsageError(
                    f"{path} line {line_number} has no label in column {label_column + 1}: download it again"
                )
            generator = sys.intern(fields[attack_column]) if label == SYNTHETIC else ""
            yield fields, label, {"speaker": sys.intern(fields[0]), "generator": generator, "language": "en"}


def _read_asvspoof2019(root: Path) -> Iterator[Clip]:
    for protocol in _find_paths(root, "ASVspoof2019_LA_cm_protocols/ASVspoof2019.LA.cm.*.txt"):
        part = protocol.name.split(".")[3]
        audio = protocol.parents[1] / f"ASVspoof2019_LA_{part}" / "flac"
        for fields, label, origin in _read_protocol(protocol, 3, 4):
            yield Clip(audio / f"{fields[1]}.flac", label, split=SPLITS[part], **origin)


def _read_asvspoof2021(root: Path) -> Iterator[Clip]:
    for track in ("LA", "DF"):
        if directories := _find_paths(root, f"ASVspoof2021_{track}_eval/flac") or _find_flac_directories(root, track):
            pattern = f"keys/{track}/CM/trial_metadata.txt"
            keys = (
                _find_paths(root, pattern)
                or _find_paths(root, "keys/CM/trial_metadata.txt")
                or [*root.parent.glob(pattern)]
            )
            if not keys:
                raise UsageError(f"ASVspoof 2021's labels are a separate download: unpack {pattern} into {root}")
            directories_by_stem = {
                file.stem: directory for directory in directories[1:] for file in directory.iterdir()
            }
            for fields, label, origin in _read_protocol(keys[0], 4, 5):
                if fields[7:8] == ["eval"] and fields[1].startswith(track):  # Published scores use this subset.
                    yield Clip(
                        directories_by_stem.get(fields[1], directories[0]) / f"{fields[1]}.flac",
                        label,
                        split=TEST,
                        **origin,
                    )


def _find_flac_directories(root: Path, track: str) -> list[Path]:
    """The corpus's own directory was given, or its four archives were each unpacked straight into a directory."""
    if root.name == f"ASVspoof2021_{track}_eval":
        return sorted(root.glob("flac"))
    return _find_paths(root, f"ASVspoof2021_{track}_eval_part*/flac")


def _read_asvspoof5(root: Path) -> Iterator[Clip]:
    parts = {"train": ("flac_T", TRAIN), "dev.track_1": ("flac_D", VALIDATION), "eval.track_1": ("flac_E*", TEST)}
    for part, (directory_pattern, split) in parts.items():
        for protocol in _find_paths(root, f"ASVspoof5.{part}.tsv"):
            for audio in [match for match in _find_paths(root, directory_pattern) if match.is_dir()][:1]:
                for fields, label, origin in _read_protocol(protocol, 7, 8):
                    yield Clip(audio / f"{fields[1]}.flac", label, split=split, **origin)


def _read_vocv(root: Path) -> Iterator[Clip]:
    for lists in _find_paths(root, "scp/train.lst"):
        version = lists.parents[1]
        for fields, label, origin in _read_protocol(version / "protocol.txt", 3, 4):
            if label == SYNTHETIC:  # The real side is ASVspoof 2019's own training set.
                yield Clip(version / "wav" / f"{fields[1]}.wav", label, split=TEST, **origin)


def _read_in_the_wild(root: Path) -> Iterator[Clip]:
    for meta in [*root.glob("meta.csv"), *_find_paths(root, "release_in_the_wild/meta.csv")][:1]:
        yield from read_manifest(CsvReader(meta))


def _read_mlaad(root: Path) -> Iterator[Clip]:
    """With M-AILABS, if that lies in the same directory. A fake counts as the speaker whose recording it copies."""
    metas = _find_paths(root, "fake/*/*/meta.csv")
    for meta in metas:
        with meta.open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file, delimiter="|", quoting=csv.QUOTE_NONE):
                if not row.get("path"):
                    raise UsageError(f"{meta} has a row without a `path`: download it again")
                origin = {"generator": meta.parent.name, "language": meta.parents[1].name}
                speaker = _parse_speaker(Path(row.get("original_file") or ""))
                yield Clip(meta.parent / Path(row["path"]).name, SYNTHETIC, speaker=speaker, **origin)
    for books in _find_paths(root, "*/by_book") if metas else ():
        for path in find_audio_files(books):
            yield Clip(path, HUMAN, language=books.parent.name[:2], speaker=_parse_speaker(path.relative_to(root)))


def _parse_speaker(path: Path) -> str:
    """From …/by_book/<gender>/<reader>/<book>/wavs/<file>, or by_book/mix/<book>/wavs/<file>."""
    return path.parts[path.parts.index("by_book") + 2] if "by_book" in path.parts[:-2] else ""


def _read_wavefake(root: Path) -> Iterator[Clip]:
    audio_root = _find_directory(root, "generated_audio")
    directories = [
        *audio_root.glob("ljspeech_*"),
        *audio_root.glob("jsut_*"),
        *audio_root.glob("common_voices_prompts_*"),
    ]
    for directory in sorted(directories):
        speaker, language = ("jsut", "ja") if directory.name.startswith("jsut") else ("ljspeech", "en")
        # One directory repeats its files under generated/.
        for path in sorted(directory.glob("*.wav")) or find_audio_files(directory):
            yield Clip(path, SYNTHETIC, generator=directory.name, language=language, speaker=speaker, split=TEST)


def _read_class_directories(root: Path, split: str = "") -> Iterator[Clip]:
    """real/ and fake/, directly or below training/, validation/ and testing/. Subfolders count as sources."""
    for directory in sorted(path for path in root.iterdir() if path.is_dir()):
        if label := LABELS.get(normalize_name(directory.name)):
            for path in find_audio_files(directory):
                source, *below = path.relative_to(directory).parts
                yield Clip(path, label, source if below else "", split=split)
        elif not split and SPLITS.get(normalize_name(directory.name)):
            yield from _read_class_directories(directory, SPLITS[normalize_name(directory.name)])


def _read_fake_or_real(root: Path) -> Iterator[Clip]:
    """Its four versions share utterances, so only one is read."""
    versions = [match.parent for name in _FAKE_OR_REAL_VERSIONS for match in _find_paths(root, f"{name}/training")]
    for version in versions[:1]:
        yield from _read_class_directories(version)


def _read_manifest_directory(root: Path) -> Iterator[Clip]:
    for manifest in root.glob("manifest.csv"):
        yield from read_manifest(CsvReader(manifest))


_READERS: dict[str, Callable[[Path], Iterator[Clip]]] = {
    "a directory with manifest.csv": _read_manifest_directory,
    "ASVspoof 2019 LA": _read_asvspoof2019,
    "ASVspoof 2021": _read_asvspoof2021,
    "ASVspoof 5": _read_asvspoof5,
    "Voc.v": _read_vocv,
    "In-the-Wild": _read_in_the_wild,
    "MLAAD": _read_mlaad,
    "WaveFake": _read_wavefake,
    "a directory with real/ and fake/": _read_class_directories,
    "Fake-or-Real": _read_fake_or_real,
}


def read_clips(path: Path) -> list[Clip]:
    """From a manifest or a corpus's directory."""
    if not path.is_dir():
        return read_manifest(CsvReader(path))
    for reader in _READERS.values():
        if clips := list(reader(path.absolute())):
            return clips
    raise UsageError(f"{path} holds no clips in a known layout: give a manifest, or {', '.join(_READERS)}")
