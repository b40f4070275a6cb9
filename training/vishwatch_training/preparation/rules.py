"""Label rules: regular expressions on the paths of a git repository at a fixed commit."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vishwatch_training.data.clips import Clip
from vishwatch_training.data.csv_reader import CsvReader
from vishwatch_training.data.manifest import parse_clip

SHIPPED_RULES = {path.stem: path for path in Path(__file__).parent.glob("*.csv")}
_DEFAULT_RULES = (Path("labels"), Path("pool"))
_AUDIO_SUFFIX = re.compile(r"\.(wav|flac|mp3|ogg|opus|m4a|aac|webm|sph)$", re.IGNORECASE)
_VOICE_COLUMNS = ("generator", "language", "speaker")


@dataclass(frozen=True)
class Rule:
    commit: str
    pattern: str
    template: Clip  # Its _VOICE_COLUMNS may refer to the pattern's groups.
    max_pieces: int  # For each file.
    max_files: int  # For each voice.


def read_rules(paths: Sequence[Path]) -> dict[str, list[Rule]]:
    """Return the rules by source. A path may be a key of SHIPPED_RULES. A source's first file has priority."""
    rules: dict[str, list[Rule]] = {}
    for path in paths or _DEFAULT_RULES:
        rules = _read_rule_file(SHIPPED_RULES.get(str(path), path)) | rules
    return rules


def _read_rule_file(path: Path) -> dict[str, list[Rule]]:
    reader, rules = CsvReader(path), defaultdict[str, list[Rule]](list)
    for row in reader:
        template = parse_clip(reader, row, Path())
        if missing := [column for column in ("commit", "pattern", "pieces", "most") if not row.get(column)]:
            raise reader.make_error(f"has no {missing[0]}: fill it in")
        if not (row["pieces"] + row["most"]).isdecimal():
            raise reader.make_error("needs whole numbers for pieces and most")
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", template.source):
            raise reader.make_error("needs a source of the form owner/name")
        if not re.fullmatch(r"\w[\w./-]*", row["commit"]):
            raise reader.make_error(f"has the invalid commit {row['commit']!r}: give its hash")
        try:
            for column in _VOICE_COLUMNS:
                re.sub(row["pattern"], getattr(template, column), "")
        except (re.error, IndexError) as error:
            raise reader.make_error(f"has a pattern that cannot be used: {error}") from error
        rules[template.source].append(
            Rule(row["commit"], row["pattern"], template, int(row["pieces"]), int(row["most"]))
        )
        if row["commit"] != rules[template.source][0].commit:
            raise reader.make_error("names another commit than its source's first rule: give them all the same")
    return dict(rules)


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def label_files(paths: Iterable[str], rules: Sequence[Rule]) -> Iterator[tuple[str, Clip, int]]:
    """Yield each path with its first matching rule's labels and `max_pieces`.

    Paths are taken in the order of their hashes, which spreads `max_files` over the whole source.
    """
    file_counts = Counter[tuple[str, ...]]()
    for path in sorted(filter(_AUDIO_SUFFIX.search, paths), key=hash_text):
        for rule in rules:
            if match := re.search(rule.pattern, path):
                generator, language, speaker = (
                    match.expand(getattr(rule.template, column)).lower() for column in _VOICE_COLUMNS
                )
                file_counts[key := (rule.pattern, generator, language, speaker)] += 1
                if file_counts[key] <= rule.max_files:
                    yield (
                        path,
                        replace(rule.template, generator=generator, language=language, speaker=speaker),
                        rule.max_pieces,
                    )
                break
