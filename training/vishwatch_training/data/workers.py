"""Parallel jobs over clips. Chunks are cached, so an interrupted command resumes."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import joblib
import numpy as np
from numpy.random import Generator

import vishwatch
from vishwatch import bundle
from vishwatch.audio.files import read_mono
from vishwatch.core.spectrum import Floats
from vishwatch.errors import AudioError
from vishwatch.terminal.progress import show_progress
from vishwatch_training.data.clips import Clip

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")
Job = Callable[[Floats, Generator], Result]

_CLIPS_PER_CHUNK = 128
_ITEMS_PER_CHUNK = 32


@dataclass(frozen=True)
class Workers:
    cache: Path | None = None
    jobs: int = -1

    def map_clips(
        self,
        job: Job[Result],
        clips: Sequence[Clip],
        title: str,
        max_duration_s: float,
        seeds: Sequence[int] | None = None,
    ) -> Iterator[tuple[Clip, Result]]:
        """`job` gets a clip's first seconds and a generator with its seed. Unreadable clips are named and left out."""
        work = joblib.Memory(self.cache, verbose=0).cache(_process_clips, ignore=["job", "paths"])
        job_key = _hash_job(job)
        chunks = [slice(start, start + _CLIPS_PER_CHUNK) for start in range(0, len(clips), _CLIPS_PER_CHUNK)]

        def make_task(chunk: slice) -> object:
            paths, chunk_seeds = [str(clip.path) for clip in clips[chunk]], list((seeds or range(len(clips)))[chunk])
            return joblib.delayed(work)(
                job, paths, max_duration_s, chunk_seeds, job_key + repr([*map(get_file_stamp, paths)])
            )

        skipped_count = 0
        with show_progress(title, len(clips)) as advance:
            finished = joblib.Parallel(self.jobs if len(chunks) > 1 else 1, return_as="generator")(
                map(make_task, chunks)
            )
            for chunk, results in zip(chunks, finished, strict=True):
                for clip, result in zip(clips[chunk], results, strict=True):
                    if isinstance(result, AudioError):
                        skipped_count += 1
                        log.warning("skipped %s: %s", clip.path, result)
                    else:
                        yield clip, result
                advance(len(results))
        if skipped_count:
            log.warning("skipped %d of %d clips", skipped_count, len(clips))

    def select_readable(self, clips: Sequence[Clip]) -> list[Clip]:
        """For clips that will be sampled at random, when an unreadable one can no longer be skipped."""
        return [clip for clip, _ in self.map_clips(_discard_audio, clips, "Checking", np.inf)]

    def map_items(
        self, job: Callable[[Item], Result], items: Sequence[Item], clips: Sequence[Clip], title: str
    ) -> Iterator[Result]:
        """For a `job` that reads audio itself. The cache is valid while the files of `clips` are unchanged."""
        work = joblib.Memory(self.cache, verbose=0).cache(_process_items, ignore=["job", "items"])
        job_key = _hash_job((job, [get_file_stamp(str(clip.path)) for clip in clips]))
        chunks = [items[start : start + _ITEMS_PER_CHUNK] for start in range(0, len(items), _ITEMS_PER_CHUNK)]
        tasks = (joblib.delayed(work)(job, chunk, job_key + joblib.hash(repr(chunk))) for chunk in chunks)
        with show_progress(title, len(items)) as advance:
            for results in joblib.Parallel(self.jobs if len(chunks) > 1 else 1, return_as="generator")(tasks):
                yield from results
                advance(len(results))


def _discard_audio(*_: object) -> None:
    return None


def _hash_job(job: object) -> str:
    return str(
        joblib.hash((job, compute_code_digest(), bundle.VAD_MODEL.read_bytes(), bundle.FAR_FIELD_MODEL.read_bytes()))
    )


def _process_items(job: Callable[[Item], Result], items: Sequence[Item], key: str) -> list[Result]:
    return [job(item) for item in items]


def _process_clips(
    job: Job[Result], paths: list[str], max_duration_s: float, seeds: list[int], key: str
) -> list[Result | AudioError]:
    """`key` stands for the job and the files in the cache."""
    results: list[Result | AudioError] = []
    for path, seed in zip(paths, seeds, strict=True):
        try:
            results.append(job(read_mono(Path(path), max_duration_s), np.random.default_rng(seed)))
        except AudioError as error:
            results.append(error.with_traceback(None))
    return results


def get_file_stamp(path: str) -> tuple[str, int, int]:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return path, 0, 0
    return path, status.st_size, status.st_mtime_ns


@functools.cache
def compute_code_digest() -> str:
    """Results of another release's code are not reused."""
    packages = Path(vishwatch.__file__).parent, Path(__file__).parents[1]
    return str(joblib.hash([path.read_bytes() for package in packages for path in sorted(package.rglob("*.py"))]))
