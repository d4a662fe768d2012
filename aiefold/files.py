"""Reading a user's text, and writing a file whole or not at all."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from aiefold.errors import AiefoldError, Position

MAX_INPUT_BYTES = 256 * 2**20
STDIN_NAME = "<stdin>"


def read_text(path: Path | None) -> str:
    """The UTF-8 text of a file, or of standard input for None."""
    return as_text(read_bytes(path), STDIN_NAME if path is None else str(path))


def read_bytes(path: Path | None) -> bytes:
    name = STDIN_NAME if path is None else str(path)
    try:
        with nullcontext(sys.stdin.buffer) if path is None else path.open("rb") as stream:
            data = stream.read(MAX_INPUT_BYTES + 1)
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
