"""The kernels that a user gives to a run: C++ files, compiled objects and Python models."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from aiefold.access import Device
from aiefold.errors import UsageError
from aiefold.runtime.cpp.kernels import CompiledKernel, CompiledKernels, CompiledObject, compile_kernels, split_flags
from aiefold.runtime.kernels.choosing import load_kernels


class KernelFile(NamedTuple):
    """Python models, or C++ that is compiled for the design's device."""

    path: str | os.PathLike[str]
    flags: Sequence[str] | str = ()
    #: The `link_with` by which the design names its object.
    object_name: str | None = None


KernelSource = Mapping[str, Callable[..., object]] | KernelFile | str | os.PathLike[str]


def as_list(sources: KernelSource | Sequence[KernelSource]) -> list[KernelSource]:
    return [sources] if isinstance(sources, Mapping | KernelFile | str | os.PathLike) else list(sources)


class GivenKernels:
    def __init__(self, sources: KernelSource | Sequence[KernelSource], flags: Sequence[str] | str) -> None:
        self.models: dict[str, Callable[..., object]] = {}
        self._files: list[KernelFile] = []
        self._objects: list[CompiledObject] = []
        self._flags = split_flags(flags)
        has_flags = bool(self._flags)
        for source in as_list(sources):
            has_flags |= isinstance(source, KernelFile) and bool(source.flags)
            self._add(KernelFile(source) if isinstance(source, str | os.PathLike) else source)
        if has_flags and not self._files:
            raise UsageError("there are kernel flags, and no C++ file to compile with them")

    def _add(self, source: KernelFile | Mapping[str, Callable[..., object]]) -> None:
        if isinstance(source, CompiledKernels):
            self._objects.append(source.__compiled__)
        elif isinstance(source, Mapping):
            for name, function in source.items():
                if isinstance(function, CompiledKernel):
                    self._objects.append(function.owner.with_only(name, function.function))
                else:
                    self.models[name] = function
        elif not isinstance(source, KernelFile):
            raise UsageError(f"kernels are files, or functions by their names, and not {type(source).__name__}")
        elif os.fspath(source.path).lower().endswith(".py"):
            self.models |= load_kernels(Path(source.path))
        else:
            self._files.append(source)

    def objects(self, device: Device) -> list[CompiledObject]:
        compiled = (
            compile_kernels(path, (*self._flags, *split_flags(flags)), device.name, object_name=name).__compiled__
            for path, flags, name in self._files
        )
        return [*self._objects, *compiled]
