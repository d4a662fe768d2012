"""Replaces several files of a folder at one stroke.

No system call renames two files, and exchanging the folder would take it from under a shell that stands in it. So for a
moment each name is a link that leads through one other link, and turning that one changes them all.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from aiefold import files
from aiefold.errors import AiefoldError, Position

_STAGE = ".aiefold-swap"


@contextmanager
def replacing_together(folder: Path, names: Sequence[str], *, syncs: bool = True) -> Iterator[list[BinaryIO]]:
    """A stream for each name. Wherever this process is killed, the names have all their old contents or all the new.

    `syncs` waits for the disk before the names change.
    """
    try:
        with ExitStack() as stack:
            _make_folder(folder, stack)
            _check_no_inputs(folder, names)
            if is_staged := _stage(folder, names, stack):
                streams: list[BinaryIO] = [
                    stack.enter_context((folder / _STAGE / "new" / name).open("xb")) for name in names
                ]
            else:
                streams = [stack.enter_context(files.replacing(folder / name)) for name in names]
            yield streams
            # A model's shards are opened only as their tensors are read.
            _check_no_inputs(folder, names)
            for stream in streams:
                stream.flush()
                if syncs:
                    os.fsync(stream.fileno())
            if is_staged:
                _swap(folder, names)
    except OSError as error:
        raise AiefoldError(f"cannot write the files: {error.strerror}", Position(str(folder))) from None


def _make_folder(folder: Path, stack: ExitStack) -> None:
    """A new folder is removed again if it stays empty, since make would take it for a finished target."""

    def remove_if_empty() -> None:
        with suppress(OSError):
            folder.rmdir()

    if not folder.exists():
        stack.callback(remove_if_empty)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AiefoldError(f"cannot make the folder: {error.strerror}", Position(str(folder))) from None


def _check_no_inputs(folder: Path, names: Sequence[str]) -> None:
    for name in names:
        files.check_not_input(folder / name)


def _stage(folder: Path, names: Sequence[str], stack: ExitStack) -> bool:
    """False where the file system has no locks or links, or a name is the user's own link or device."""
    stage = folder / _STAGE
    with suppress(OSError):
        stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
        fcntl.flock(handle, fcntl.LOCK_EX)
        # With the lock held, a stage that is there belongs to a process that was killed.
        _settle(folder, names)
        present = [folder / name for name in names if os.path.lexists(folder / name)]
        if all(path.is_file() and not path.is_symlink() for path in present):
            stack.callback(_settle, folder, names)
            for side in ("old", "new"):
                (stage / side).mkdir(parents=True)
            for path in present:
                (stage / "old" / path.name).hardlink_to(path)
            (stage / "current").symlink_to("old")
            return True
    return False


def _swap(folder: Path, names: Sequence[str]) -> None:
    stage = folder / _STAGE

    def point(path: Path, target: Path) -> None:
        (stage / "link").symlink_to(target)
        (stage / "link").replace(path)

    for name in names:
        with suppress(FileNotFoundError):
            shutil.copymode(stage / "old" / name, stage / "new" / name)
        point(folder / name, Path(_STAGE, "current", name))
    point(stage / "current", Path("new"))


def _settle(folder: Path, names: Sequence[str]) -> None:
    """Puts in each link's place the file that it leads to, and removes the stage."""
    for name in names:
        path, target = folder / name, Path(_STAGE, "current", name)
        if path.is_symlink() and path.readlink() == target:
            if path.exists():
                (folder / target).replace(path)
            else:
                path.unlink()
    shutil.rmtree(folder / _STAGE, ignore_errors=True)
