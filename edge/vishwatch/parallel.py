"""A job over many items, on every core. Threads would wait for the GIL between the core's short NumPy calls."""

import contextlib
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from typing import TypeVar

from vishwatch.errors import VishwatchError
from vishwatch.terminal.progress import show_progress

Item = TypeVar("Item")
Result = TypeVar("Result")
OnProgress = Callable[[float], None]  # Takes each further fraction of one item that is complete.

_MAX_WORKERS = 16
_MAX_CHUNK_ITEMS = 8
_MIN_CHUNKS_PER_WORKER = 16  # So that the workers finish together.


@contextlib.contextmanager
def map_with_progress(
    job: Callable[[Item, OnProgress], Result], items: Sequence[Item], title: str
) -> Iterator[Iterator[Result]]:
    """Yield the results in order. In worker processes, progress counts whole items only."""
    run_job = functools.partial(_run_with_progress, job)
    if (worker_count := min(len(items), _count_cores(), _MAX_WORKERS)) > 1:
        # The fork precedes the progress bar, which has a thread.
        with _map_in_processes(run_job, items, worker_count) as results, show_progress(title, len(items)) as advance:
            yield _count_results(results, advance)
        return
    executor = ThreadPoolExecutor(1)  # In the main thread, PyAV's read callback would discard a KeyboardInterrupt.
    with show_progress(title, len(items)) as advance:
        try:
            yield executor.map(functools.partial(run_job, advance=advance), items)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)


@contextlib.contextmanager
def _map_in_processes(
    job: Callable[[Item], Result], items: Sequence[Item], worker_count: int
) -> Iterator[Iterator[Result]]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)  # A fork shares the model.
    executor, other_children = ProcessPoolExecutor(worker_count, context, _prepare_worker), context.active_children()
    chunk_size = max(1, min(len(items) // (worker_count * _MIN_CHUNKS_PER_WORKER), _MAX_CHUNK_ITEMS))
    try:
        yield executor.map(job, items, chunksize=chunk_size)
    except BrokenExecutor as error:
        raise VishwatchError("a worker process crashed or was killed, so the results are incomplete") from error
    finally:
        for worker in set(context.active_children()) - set(other_children):
            worker.terminate()  # Its item may take hours, or be a pipe that never ends.
            worker.join()  # Otherwise its CPU time would not count as this process's.
        executor.shutdown(wait=False, cancel_futures=True)


def _count_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _run_with_progress(
    job: Callable[[Item, OnProgress], Result], item: Item, advance: OnProgress = lambda _: None
) -> Result:
    """Advance by exactly 1 in all, however inexact the job's own fractions are."""
    remaining_fraction = 1.0

    def advance_item(fraction: float) -> None:
        nonlocal remaining_fraction
        advance(fraction := min(fraction, remaining_fraction))
        remaining_fraction -= fraction

    result = job(item, advance_item)
    advance_item(1)
    return result


def _count_results(results: Iterable[Result], advance: OnProgress) -> Iterator[Result]:
    for result in results:
        advance(1)
        yield result


def _prepare_worker() -> None:
    """The parent handles Ctrl-C. If it is killed, its workers would otherwise wait for it forever."""
    import multiprocessing

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
