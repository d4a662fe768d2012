"""Compiled kernels as Python functions of numpy arrays."""

import operator
import os
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from ctypes import py_object
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from aiefold.access.devices import DEVICES
from aiefold.errors import AiefoldError, Position, UsageError, warn
from aiefold.files import read_bytes
from aiefold.model.core_code import ValueType
from aiefold.runtime.cpp.cache import as_file
from aiefold.runtime.cpp.compiler import Unit, build
from aiefold.runtime.cpp.sandbox import MOST_ARGUMENTS, MOST_FLOATS, Image, Reason, SandboxCore, loaded
from aiefold.runtime.cpp.signatures import CppType, Function
from aiefold.wording import counted

CppSource = str | os.PathLike[str]
_IN_FLOAT_REGISTERS = ("float32", "float64")


class _ArgumentError(Exception):
    """Has an argument's index, and what is wrong with it."""


def compile_kernels(
    source: CppSource | Sequence[CppSource],
    flags: Sequence[str] | str = (),
    device: str = "npu2",
    *,
    object_name: str | None = None,
    symbols: Mapping[str, str] | None = None,
) -> "CompiledKernels":
    """Compiles AIE C++ for this machine: a file, its text, or several that make one object.

    `load` takes a kernel from the object whose `object_name` is the kernel's `link_with`. `symbols` maps names in
    the design to those in the C++, where they differ.
    """
    if device not in DEVICES or device.startswith("npu3"):
        raise UsageError(f"C++ kernels are compiled for npu1 or npu2, and not for {device!r}")
    sources = [source] if isinstance(source, str | os.PathLike) else source
    if not sources:
        raise UsageError("there is no source to compile")
    units = [Unit(_as_path(each), split_flags(flags)) for each in sources]
    return CompiledKernels(CompiledObject(units, DEVICES[device].is_aie2p, object_name, symbols or {}))


def split_flags(flags: Sequence[str] | str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(flags) if isinstance(flags, str) else map(os.fspath, flags))
    except ValueError as error:
        raise UsageError(f"cannot split the flags {flags!r}: {error}") from None


def _as_path(source: CppSource) -> str:
    if isinstance(source, str) and ("\n" in source or "{" in source) and not os.path.lexists(source):
        return str(as_file(source))
    if (data := read_bytes(Path(source))).startswith((b"\x7fELF", b"!<arch>")):
        raise AiefoldError("this is compiled already; give its C++ source", Position(os.fspath(source)))
    if b"\0" in data[:4]:
        raise AiefoldError("this is UTF-16 text; save the file as UTF-8", Position(os.fspath(source)))
    return str(Path(source).absolute())


class CompiledObject:
    """What stands for one object file. Called from Python, its functions share a core."""

    def __init__(self, units: Sequence[Unit], is_aie2p: bool, name: str | None, symbols: Mapping[str, str]) -> None:
        self.units, self.is_aie2p, self.name = units, is_aie2p, name
        self.build = build(units, is_aie2p=is_aie2p)
        for file, line in self.build.longs:
            advice = "so results may differ; write int32_t or uint32_t"
            warn(f"`long` has 64 bits here and 32 on a core, {advice}", Position(file, line, 1))
        functions = self.build.functions
        self.functions = {symbol: each for symbol, each in functions.items() if symbol == each.name}
        self.functions |= {alias: functions[symbol] for alias, symbol in symbols.items() if symbol in functions}
        self.lock = threading.Lock()
        self.noticed: set[bytes] = set()

    @cached_property
    def image(self) -> Image:
        return loaded(self.build)

    @cached_property
    def core(self) -> SandboxCore:
        return SandboxCore(self.image.sandbox)

    def __str__(self) -> str:
        return Path(self.units[0].source).name + (f" as {self.name}" if self.name else "")

    def with_only(self, name: str, function: Function) -> "CompiledObject":
        alone = copy(self)
        alone.functions = {name: function}
        return alone

    def has_mangled(self, name: str) -> bool:
        functions = self.build.functions
        return name not in functions and any(each.name == name for each in functions.values())

    def lacks(self, name: str) -> str:
        if self.has_mangled(name):
            return f'{self} defines {name}, but not as extern "C"'
        return f"{self} does not define {name}; it has {', '.join(self.functions) or 'no kernel'}"


class CompiledKernels(Mapping[str, "CompiledKernel"]):
    """The `extern "C"` functions of a source, by name or as attributes. They share one core's modes and statics."""

    def __init__(self, compiled: CompiledObject) -> None:
        self.__compiled__ = compiled
        self.__kernels = {name: CompiledKernel(compiled, each) for name, each in compiled.functions.items()}
        # A kernel may well be called `get`.
        vars(self).update({name: each for name, each in self.__kernels.items() if name not in ("keys", "items")})

    def __getitem__(self, name: str) -> "CompiledKernel":
        return self.__kernels[name]

    def __getattr__(self, name: str) -> "CompiledKernel":
        raise AttributeError(name if name.startswith("__") else self.__compiled__.lacks(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self.__kernels)

    def __len__(self) -> int:
        return len(self.__kernels)

    def __repr__(self) -> str:
        return f"<kernels of {self.__compiled__}: {', '.join(self)}>"


class CompiledKernel:
    """Takes an array for each pointer, which it changes in place, and a number for each scalar."""

    def __init__(self, owner: CompiledObject, function: Function) -> None:
        self.owner, self.function = owner, function
        parameters = enumerate(function.parameters)
        self._checks = [(_array_check if each.is_pointer else _number_check)(at, each) for at, each in parameters]
        self._result = partial(from_bits, function.result) if function.result.dtype else None

    def __repr__(self) -> str:
        return f"<kernel {self.function}>"

    @cached_property
    def _entry(self) -> Any:
        return entry_of(self.function, self.owner.image)

    def __call__(self, *arguments: Any) -> Any:
        entry = self._entry
        if len(arguments) != len(self._checks):
            raise UsageError(f"{self.function} is called with {counted(len(arguments), 'argument')}")
        try:
            passed: tuple[Any, ...] = tuple(map(operator.call, self._checks, arguments))
        except _ArgumentError as misfit:
            raise UsageError(f"argument {misfit.args[0]} of {self.function} {misfit.args[1]}") from None
        copied: list[int] = []
        if any(map(operator.is_not, passed, arguments)):
            copied = [
                at for at, each in enumerate(passed) if isinstance(each, np.ndarray) and each is not arguments[at]
            ]
            passed = self._sharing_copies(arguments, passed, copied)
        with self.owner.lock:
            core = self.owner.core
            if reason := core.call(entry, py_object(passed)):
                self._finish(core, reason)
            result = self._result and self._result(core.stop.result)
        for at in copied:
            if passed[at].flags.writeable:
                arguments[at][...] = passed[at]
        return result

    def _sharing_copies(self, given: Sequence[Any], passed: Sequence[Any], copied: list[int]) -> tuple[Any, ...]:
        """An array with strides is passed as a copy. Two copies of one element would overwrite each other."""
        shared = list(passed)
        for at in copied:
            for other, array in enumerate(given):
                if other == at or not (isinstance(array, np.ndarray) and np.shares_memory(array, given[at])):
                    continue
                if array.__array_interface__ == given[at].__array_interface__:
                    shared[other] = shared[at]
                elif array.flags.writeable or given[at].flags.writeable:
                    raise UsageError(f"argument {at} of {self.function} has strides and overlaps another; copy it")
        return tuple(shared)

    def _finish(self, core: SandboxCore, reason: int) -> None:
        while reason == Reason.NOTICE:
            give_notice(core, self.owner.noticed)
            reason = core.resume()
        if reason == Reason.FAULT:
            what, notes = self.owner.image.fault(core)
            position = notes[0].position if notes else None
            raise AiefoldError(f"the kernel {self.function.name} {what}", position, tuple(notes[1:]))
        if reason:
            what = {"CASCADE": "the cascade", "STREAM": "a stream"}.get(Reason(reason).name[4:], "a lock")
            raise AiefoldError(f"the kernel {self.function.name} uses {what}, which needs a design to run in")


def entry_of(function: Function, image: Image) -> Any:
    for each in (*function.parameters, function.result):
        if not (each.is_pointer or each.dtype) and each.spelling != "void":
            raise AiefoldError(f"{function} passes {each.spelling} by value; aiefold passes pointers and scalars")
    if function.result.is_pointer:
        raise AiefoldError(f"{function} returns a pointer; aiefold takes only scalars back")
    kinds = "".join(map(_kind, (function.result, *function.parameters)))
    if len(function.parameters) > MOST_ARGUMENTS or kinds[1:].count("f") > MOST_FLOATS:
        raise AiefoldError(f"{function} is over the limit of {MOST_ARGUMENTS} parameters, {MOST_FLOATS} of them floats")
    return image.entry(image.address(function.symbol), kinds)


def give_notice(core: SandboxCore, noticed: set[bytes]) -> None:
    if (operation := core.stop.text) not in noticed:
        noticed.add(operation)
        warn(f"the hardware's result of {operation.decode()} has no public definition, so an NPU's may differ")


def _kind(type_: CppType) -> str:
    return "p" if type_.is_pointer else "f" if type_.dtype in _IN_FLOAT_REGISTERS else "i"


def _element(name: str) -> np.dtype[Any]:
    return ValueType("scalar", name).element


@cache
def _integers(name: str) -> range:
    return range(2) if name == "bool" else range(np.iinfo(name).min, np.iinfo(name).max + 1)


def as_bits(type_: CppType, value: Any) -> int:
    """What the register of a parameter holds."""
    if type_.is_float:
        return int.from_bytes(np.asarray(value, _element(type_.dtype)).tobytes(), "little")
    return int(from_bits(type_, value))


def from_bits(type_: CppType, bits: int) -> Any:
    if type_.is_float:
        return np.frombuffer(bits.to_bytes(8, "little"), _element(type_.dtype), 1)[0]
    values = _integers(type_.dtype)
    return (bits - values.start) % (values.stop - values.start) + values.start


def _number_check(index: int, type_: CppType) -> Callable[[Any], int]:
    def as_float(value: Any) -> int:
        if not isinstance(value, int | float | np.generic):
            raise _ArgumentError(index, f"is {type(value).__name__}, and must be a number")
        return as_bits(type_, value)

    def as_integer(value: Any) -> int:
        if not isinstance(value, (int, np.integer, np.bool_)):
            raise _ArgumentError(index, f"is {type(value).__name__}, and must be an integer")
        if (number := int(value)) not in _integers(type_.dtype):
            raise _ArgumentError(index, f"is {value}, which does not fit")
        return number

    return as_float if type_.is_float else as_integer


def _array_check(index: int, type_: CppType) -> Callable[[Any], Any]:
    names = {type_.dtype, *(f"{sign}{type_.dtype.lstrip('u')}" for sign in ("", "u") if "int" in type_.dtype)} - {""}
    fitting = set[np.dtype[Any]]()

    def check(array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            raise _ArgumentError(index, f"is {type(array).__name__}, and must be a numpy array")
        if array.dtype not in fitting:
            if array.dtype.hasobject or (names and array.dtype not in map(_element, names)):
                raise _ArgumentError(index, f"is of {array.dtype}; convert it with astype, or pass its bytes with view")
            fitting.add(array.dtype)
        if array.flags.c_contiguous:
            return array
        in_order = np.ascontiguousarray(array)
        in_order.flags.writeable = array.flags.writeable
        return in_order

    return check
