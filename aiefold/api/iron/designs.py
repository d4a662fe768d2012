"""The MLIR and the C++ of a jitted function or a `Program`. Importing this does not import IRON."""

import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

from aiefold.api.iron.python_lines import noting_python_lines, with_python_lines
from aiefold.api.iron.seams import seam
from aiefold.dialect_ext import DEVICE_OP
from aiefold.errors import AiefoldError, UsageError

if TYPE_CHECKING:
    from aiefold.runtime.cpp.kernels import CompiledKernels


class Jitted(Protocol):
    def specialize(self) -> Any: ...


class IronProgram(Protocol):
    def resolve_program(self) -> Any: ...


IronDesign = Jitted | IronProgram | partial[Any]


class ObjectSource(NamedTuple):
    """How IRON would make one object file."""

    object_name: str
    file: str | None
    text: str | None
    flags: list[str]
    symbol_prefix: str | None = None

    @classmethod
    def of(cls, function: Any, include_dirs: Iterable[str] | None = None) -> Self:
        """Of an `ExternalFunction`."""
        file = seam(function, "_source_file")
        folders = [*seam(function, "_include_dirs"), *(include_dirs or ())]
        return cls(
            seam(function, "object_file_name"),
            file and os.path.abspath(file),  # noqa: PTH100  Links stay, for the includes beside them.
            seam(function, "_source_string"),
            [*include_flags(folders), *seam(function, "_compile_flags")],
            seam(function, "_symbol_prefix"),
        )


def include_flags(folders: Iterable[str]) -> list[str]:
    """IRON's own headers come first, as in its builds."""
    own = os.path.join(seam("utils.config", "root_path")(), "include")  # noqa: PTH118
    return [f"-I{folder}" for folder in dict.fromkeys(map(os.path.abspath, (own, *folders)))]


def compiled(sources: Iterable[ObjectSource], design: str, device: str) -> list["CompiledKernels"]:
    """The objects that the design links, built for the host."""
    from aiefold.runtime.cpp.kernels import compile_kernels  # A check starts sooner without it.

    by_object: dict[str, list[ObjectSource]] = {}
    for source in sources:
        if linked := re.search(rf'"((?:[^"\n]*/)?{re.escape(source.object_name)})"', design):
            by_object.setdefault(linked[1], []).append(source)
    objects = []
    for name, (first, *others) in by_object.items():
        # 1.4 puts the prefix before one symbol, and later releases before each of the object's.
        prefixes = {each.symbol_prefix for each in (first, *others) if each.symbol_prefix}
        symbols = {
            f"{each}_{bare}": bare for each in prefixes for bare in re.findall(rf'@"?{re.escape(each)}_(\w+)', design)
        }
        code = Path(first.file) if first.file else f"{first.text}\n"
        objects.append(compile_kernels(code, flags=first.flags, device=device, object_name=name, symbols=symbols))
    # The linker would fail, and no stock model of the same name may hide that.
    called = set(re.findall(r'call @"?([^"(]+)', design))
    for symbol, name in re.findall(r'@"?([^"(\s]+)"?\(.*link_with = "([^"]*)"', design):
        if symbol in called and name in by_object and not any(symbol in each for each in objects):
            raise AiefoldError(objects[list(by_object).index(name)].__compiled__.lacks(symbol))
    return objects


def device_of(design: str) -> str:
    """In text that IRON's MLIR has printed."""
    return str(re.findall(rf"{re.escape(DEVICE_OP)}\((\w+)\)", design)[0])


def is_iron(source: object) -> bool:
    return any(hasattr(getattr(source, "func", source), name) for name in ("specialize", "resolve_program"))


def generated(source: Any) -> tuple[Any, list[ObjectSource]]:
    """Its module, and the sources of its `ExternalFunction`s. A `Program` does not tell its own from the others."""
    functions = seam(seam("iron", "ExternalFunction"), "_instances")
    if hasattr(source, "resolve_program"):
        with noting_python_lines():
            return _resolved_once(source), list(map(ObjectSource.of, functions))
    if isinstance(source, partial):
        # Tensors do not shape the design: IRON gives the generator none.
        names = seam(getattr(source.func, "compilable", source.func), "compile_params")
        if others := sorted(source.keywords.keys() - set(names)):
            raise UsageError(f"{', '.join(others)} is no CompileTime parameter of the design; a scalar goes in bind=")
        source = seam(source.func, "specialize")(**source.keywords)
    earlier = set(functions)
    functions.clear()
    try:
        with noting_python_lines():
            module = seam(getattr(source, "compilable", source), "generate_mlir")()
        return with_python_lines(module), list(map(ObjectSource.of, functions))
    except Exception as error:
        if seam("iron", "get_current_device")() is None:
            error.add_note("IRON has no device here; name one first, with iron.set_current_device(NPU2())")
        raise
    finally:
        functions.clear()
        functions.update(earlier)


def _resolved_once(program: Any) -> Any:
    """IRON can resolve a `Program` only once, so it is made to give the same module from then on."""
    try:
        module = program.resolve_program()
    except ValueError as error:
        error.add_note("IRON resolves a Program once; if that has been done, give aiefold the module that it returned")
        raise
    program.resolve_program = lambda: module
    return module
