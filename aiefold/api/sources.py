"""The ways in which a caller can hand over a design or a stream."""

import operator
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from aiefold import files
from aiefold.api.iron.designs import IronDesign, generated, is_iron
from aiefold.errors import AiefoldError, Position

_SUFFIXES = (".mlir", ".bin", ".hex", ".txt", ".xclbin", ".elf")


class MlirModule(Protocol):
    """A module of any MLIR Python bindings, such as `aie.ir.Module`."""

    @property
    def context(self) -> Any: ...

    @property
    def operation(self) -> Any: ...


Source = str | bytes | os.PathLike[str] | MlirModule | IronDesign
#: The values of scalar arguments, by name or index.
Bindings = Mapping[str, int] | Mapping[int, int] | Mapping[str | int, int]


def contents(source: Source, name: str = "<input>") -> tuple[bytes, str]:
    """The bytes, and what to call them in a message."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        source = design_file(Path(source))
    # No design or stream is one line that ends in a file's extension.
    if isinstance(source, os.PathLike) or (
        isinstance(source, str) and "\n" not in source and source.lower().endswith(_SUFFIXES)
    ):
        return files.read_bytes(Path(source)), os.fspath(source)
    if isinstance(source, str):
        return source.encode(errors="surrogatepass"), name
    if isinstance(source, bytes):
        return source, name
    module: Any = generated(source)[0] if is_iron(source) else source
    if not hasattr(module, "operation"):
        raise TypeError(
            f"the source must be text, a path, an MLIR module or IRON's design, not {type(source).__name__}"
        )
    return text_of(module.operation).encode(), "<module>"


def design_file(path: Path) -> Path:
    """A packed folder stands for its design, and aiecc's project folder for the latest stage that it holds."""
    if not os.path.isdir(path):
        return path
    if not os.path.lexists(design := path / files.DESIGN_FILE):
        # A later stage that is older is left over from another build.
        if stages := [each for name in files.AIECC_STAGES if (each := path / name).is_file()]:
            return max(stages, key=lambda each: each.stat().st_mtime_ns)
        message = f"this folder has no {design.name} and no {files.AIECC_STAGES[1]}"
        raise AiefoldError(f"{message}; give a file, a packed folder or aiecc's project folder", Position(str(path)))
    # The weights belong to the input even where they are not read.
    if (weights := path / files.WEIGHTS_FILE).exists():
        files.note_input(str(weights), weights.stat())
    return design


def by_label(bind: Bindings | None) -> dict[str, int]:
    return {str(label): operator.index(value) for label, value in (bind or {}).items()}


def text_of(op: Any, *, generic: bool = False) -> str:
    return str(op.get_asm(enable_debug_info=True, print_generic_op_form=generic, use_local_scope=True))
