"""Reading a user's text, and writing a file whole or not at all, and never over an input."""

import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from aiefold.errors import AiefoldError, Position, UsageError

MAX_INPUT_BYTES = 256 * 2**20
STDIN_NAME = "<stdin>"
#: The files of a packed folder.
DESIGN_FILE, WEIGHTS_FILE = "design.mlir", "weights.safetensors"
#: What aiecc leaves in its project folder, the latest first. IRON's cache has the source too.
AIECC_STAGES = ("input_physical.mlir", "input_with_addresses.mlir", "aie.mlir")

#: The names of the files that were read, by device and inode, which every link to a file shares.
_inputs: ContextVar[dict[tuple[int, int], str]] = ContextVar("inputs")


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Inside, a file that was read cannot be written. So no command lists its inputs, such as a model's shards."""
    token = _inputs.set(_inputs.get({}))
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(name: str, status: os.stat_result) -> None:
    if stat.S_ISREG(status.st_mode):
        _inputs.get({}).setdefault((status.st_dev, status.st_ino), name)


def check_not_input(output: Path) -> None:
    with suppress(OSError):  # What is not there is no input.
        status = output.stat()
        if name := _inputs.get({}).get((status.st_dev, status.st_ino)):
            raise UsageError(f"the output would overwrite the input {name}; write it elsewhere", Position(str(output)))


def read_text(path: Path | None, *, may_be_rewritten: bool = False) -> str:
    """The UTF-8 text of a file, or of standard input for None."""
    return as_text(read_bytes(path, may_be_rewritten=may_be_rewritten), STDIN_NAME if path is None else str(path))


def read_bytes(path: Path | None, *, may_be_rewritten: bool = False) -> bytes:
    name = STDIN_NAME if path is None else str(path)
    try:
        with nullcontext(sys.stdin.buffer) if path is None else path.open("rb") as stream:
            data = stream.read(MAX_INPUT_BYTES + 1)
            if not may_be_rewritten:
                note_input(name, os.fstat(stream.fileno()))
    except OSError as error:
        raise AiefoldError(f"cannot read the file: {error.strerror}", Position(name)) from None
    if len(data) > MAX_INPUT_BYTES:
        raise AiefoldError(f"the input is over the limit of {MAX_INPUT_BYTES >> 20} MiB", Position(name))
    return data


def as_text(data: bytes, name: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode()
        raise AiefoldError(
            f"byte 0x{error.object[error.start]:02X} is not UTF-8 text; save the file as UTF-8",
            Position.of_offset(name, before, len(before)),
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` only if the block ends without an error."""
    check_not_input(path)
    try:
        if path.exists() and not path.is_file():
            # Renaming over /dev/null or a pipe would destroy it.
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        draft = target.with_name(f".aiefold-{os.urandom(6).hex()}")
        try:
            with draft.open("xb") as stream:
                yield stream
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise AiefoldError(f"cannot write the file: {error.strerror}", Position(str(path))) from None
