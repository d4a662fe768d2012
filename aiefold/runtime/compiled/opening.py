"""Tells an xclbin from an ELF, by content."""

import os
from pathlib import Path

from aiefold import files
from aiefold.errors import AiefoldError, Position
from aiefold.lower.stream.container import is_stream
from aiefold.runtime.compiled import elf, xclbin
from aiefold.runtime.compiled.container import Container


def bytes_and_name(file: bytes | str | os.PathLike[str], name: str = "<input>") -> tuple[bytes, str]:
    """A str is a path here, and a folder stands for nothing."""
    return (file, name) if isinstance(file, bytes) else (files.read_bytes(Path(file)), os.fspath(file))


def is_compiled(data: bytes, name: str) -> bool:
    """Whether a file is meant for the device, sound or not."""
    return data.startswith((xclbin.MAGIC, elf.MAGIC)) or name.lower().endswith((".xclbin", ".elf"))


def read_container(data: bytes, name: str) -> Container:
    if data.startswith(xclbin.MAGIC):
        return xclbin.read_xclbin(data, name)
    if data.startswith(elf.MAGIC):
        return elf.read_elf(data, name)
    if data.startswith(b"version https://git-lfs"):
        fault = "this is a Git LFS pointer; fetch the file with `git lfs pull`"
    elif xclbin.MAGIC.startswith(data):
        fault = "the file is empty or cut off; copy or build it again"
    else:
        stream = ", and an instruction stream to --insts or `aiefold disasm`" * is_stream(data)
        fault = f"this is no xclbin or ELF; give the one that aiecc builds{stream}"
    raise AiefoldError(fault, Position(name))
