"""Where bytes come from: files and folders, on this machine or elsewhere."""

import mmap
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import BinaryIO, Protocol

import numpy as np

from aiefold.errors import AiefoldError, Position
from aiefold.files import note_input
from aiefold.weights.elements import Bytes

# The safetensors format's own limit, applied to all that describes tensors.
MAX_HEADER_BYTES = 100_000_000

# Each map holds a file descriptor, so small ranges are copied instead.
_MAP_FROM_BYTES = 2**20
_LFS_POINTER = b"version https://git-lfs"


class File(Protocol):
    name: str
    size: int

    def read(self, start: int, length: int) -> Bytes:
        """Exactly these bytes, read-only."""


class Folder(Protocol):
    name: str

    def find(self, relative: str) -> File | None: ...


def refusal(place: File | Folder, message: str) -> AiefoldError:
    return AiefoldError(message, Position(place.name))


def stays_inside(relative: str) -> bool:
    """Whether a path that a model names is spelled as one below its folder, on any system."""
    path = PureWindowsPath(relative)
    return relative.isprintable() and bool(path.parts) and not path.anchor and ".." not in path.parts


def refuse_overlap(file: File, spans: Iterable[tuple[int, int, str]]) -> None:
    """Refuses a file in which two (start, end, tensor name) spans share a byte."""
    filled = sorted(span for span in spans if span[0] < span[1])
    for (start, end, name), (next_start, next_end, next_name) in pairwise(filled):
        if next_start < end:
            raise refusal(
                file,
                f"tensors overlap: {name!r} has bytes {start:,} to {end - 1:,} "
                f"and {next_name!r} has bytes {next_start:,} to {next_end - 1:,}",
            )


class LocalFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)
        with self._reporting():
            status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise refusal(self, "not a regular file; tensors are read by offset, so save it to one first")
        note_input(self.name, status)
        self.size = status.st_size
        self._version = _version(status)
        if self.read(0, min(self.size, len(_LFS_POINTER))).tobytes() == _LFS_POINTER:
            raise refusal(self, "this is a Git LFS pointer, not the file itself; run `git lfs pull`")

    def read(self, start: int, length: int) -> Bytes:
        if start + length > self.size:
            raise refusal(self, f"truncated: {start + length:,} bytes are needed and it has {self.size:,}")
        with self.open() as stream:
            if length < _MAP_FROM_BYTES:
                stream.seek(start)
                return np.frombuffer(stream.read(length), np.uint8)
            # Mapping only this range keeps the address space, too, at the size of the tensor.
            lead = start % mmap.ALLOCATIONGRANULARITY
            mapped = mmap.mmap(stream.fileno(), lead + length, offset=start - lead, access=mmap.ACCESS_READ)
            return np.frombuffer(mapped, np.uint8, offset=lead)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with self._reporting(), self.path.open("rb") as stream:
            if _version(os.fstat(stream.fileno())) != self._version:
                raise refusal(self, "the file changed after its header was read; open it again")
            yield stream

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise refusal(self, f"cannot read the file: {error.strerror or error}") from None


class LocalFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)

    def find(self, relative: str) -> LocalFile | None:
        path = self.path / relative
        return LocalFile(path) if os.path.lexists(path) else None


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
