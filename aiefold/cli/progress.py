"""Shows on standard error how far a long run has come."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aiefold.sim.host import Watcher

_TERMINAL_SECONDS, _LOG_SECONDS = 1, 10


@contextmanager
def bar(label: str = "packing") -> Iterator[Callable[[int, int], None] | None]:
    """Takes how much is done, and how much there is. None unless standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(label, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)


@contextmanager
def shown() -> Iterator["Watcher"]:
    shares: list[Callable[[], float]] = []
    ended, is_terminal = threading.Event(), sys.stderr.isatty()

    def show() -> None:
        start, end = ("\r", "") if is_terminal else ("", "\n")
        while not ended.wait(_TERMINAL_SECONDS if is_terminal else _LOG_SECONDS):
            if shares:
                print(f"{start}{shares[-1]():4.0%} of the data has moved", end=end, file=sys.stderr, flush=True)
        if is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield shares.append
    finally:
        ended.set()
        thread.join()
