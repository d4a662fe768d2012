"""Runs a command, and turns whatever ends it into one message and an exit status."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiefold import files
from aiefold.errors import AiefoldError, Position, UsageError


def exit_status_of(command: Callable[[], int], prefix: str = "") -> int:
    """`prefix` stands before an error that names no file."""
    _open_standard_streams()
    status = 1
    try:
        try:
            with files.protecting_inputs():
                return command()
        finally:
            sys.stdout.flush()
    except AiefoldError as error:
        failure = error
        status = 2 if isinstance(error, UsageError) else 1
    except MemoryError as error:
        failure = AiefoldError(f"out of memory. {error}".rstrip())
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        # Python flushes standard output again at exit, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        failure = AiefoldError(error.strerror or str(error), error.filename and Position(str(error.filename)))
    with suppress(OSError):  # Standard error may be on the same full disk.
        print(failure if failure.position else f"{prefix}{failure}", file=sys.stderr)
    return status


def stop_collecting() -> None:
    """For a process that ends soon. Python would still search all of a design for cycles as it exits."""
    gc.disable()
    atexit.register(gc.freeze)


def collect_at_exit() -> None:
    """For one that runs users' code, which may have left a file open in a cycle."""
    atexit.unregister(gc.freeze)
    atexit.register(gc.unfreeze)


class _StandardOutput(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            raise OSError(error.errno, f"cannot write: {error.strerror}", "<stdout>") from None


def _open_standard_streams() -> None:
    # Python has None for a stream that the caller closed. Opened read-only, standard output still refuses writes.
    sys.stdin = sys.stdin or os.fdopen(os.open(os.devnull, os.O_RDONLY))
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    if (given := sys.stdout) is sys.__stdout__:
        raw = _StandardOutput(given.fileno() if given else os.open(os.devnull, os.O_RDONLY), "w", closefd=False)
        # Under PYTHONUNBUFFERED, Python's own stream drops the rest of a write that a full disk cuts short.
        sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(raw), given.encoding if given else None, "backslashreplace", line_buffering=True
        )
