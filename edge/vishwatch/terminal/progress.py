"""Progress on stderr, where that is a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def show_progress(title: str, total: float | None, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes how much more is done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task(title, total=total, completed=int(done))
        yield lambda amount: progress.advance(task, amount)
