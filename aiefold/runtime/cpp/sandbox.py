"""Python's side of the sandbox: loaded objects, the cores that they run on, and what stops a call."""

import ctypes
import os
import re
import weakref
from ctypes import c_char, c_char_p, c_double, c_int, c_size_t, c_uint, c_uint64, c_void_p, py_object
from enum import IntEnum
from functools import cache, partial
from pathlib import Path
from typing import Any

from aiefold.errors import AiefoldError, Diagnostic, Position, UsageError
from aiefold.runtime.cpp.compiler import INCLUDE, UNDEFINED_BYTES, Build, binutil
from aiefold.sim.core import CASCADE_ENTRIES

MOST_ARGUMENTS, MOST_FLOATS = 32, 8
CASCADE_BYTES = 64
_DEFAULT_SECONDS = 10
_MOST_CALLERS = 4

Reason = IntEnum(
    "Reason", "RETURNED FAULT NOTICE PUT_CASCADE GET_CASCADE PUT_STREAM GET_STREAM AT_LEAST EXACTLY RELEASE", start=0
)


class _Stop(ctypes.Structure):
    _fields_ = (
        *(("result", c_uint64), ("wild_address", c_uint64), ("function", c_uint64), ("frames", c_uint64 * 32)),
        *(("frame_count", c_int), ("lock", c_int), ("value", c_int)),
        *((name, c_int) for name in ("arrived", "room", "taken", "put")),
        *((name, ctypes.c_ubyte * (CASCADE_ENTRIES * CASCADE_BYTES)) for name in ("incoming", "outgoing")),
        ("text", c_char * 512),
    )


class _Callee(ctypes.Structure):
    _fields_ = (("image", c_void_p), ("function", c_void_p), ("kinds", c_char_p))


@cache
def _sandbox(path: Path) -> ctypes.PyDLL:
    library = ctypes.PyDLL(str(path))
    for name, result, *parameters in (
        ("new_core", c_void_p, c_uint, c_double),
        ("delete_core", None, c_void_p),
        ("add_buffer", None, c_void_p, c_size_t, c_size_t, c_size_t, c_size_t),
        ("image", c_void_p, c_size_t, c_size_t, c_size_t),
        ("keep_statics", None, c_void_p),
    ):
        function = getattr(library, f"aiefold_{name}")
        function.restype, function.argtypes = result, parameters
    return library


class SandboxCore:
    """A core's stack, modes and statics."""

    def __init__(self, sandbox: ctypes.PyDLL, tile: tuple[int, int] = (0, 2)) -> None:
        core = c_void_p(sandbox.aiefold_new_core(tile[0] << 16 | tile[1], _most_seconds()))
        self.close = weakref.finalize(self, sandbox.aiefold_delete_core, core)
        self.close.atexit = False
        self.stop = _Stop.from_address(core.value or 0)
        #: Each gives a `Reason`. `call` takes an entry of an image, and the arguments as a `py_object`.
        self.call, self.resume = partial(sandbox.aiefold_call, core), partial(sandbox.aiefold_resume, core)
        self.add_buffer = partial(sandbox.aiefold_add_buffer, core)


class Image:
    """A build, loaded."""

    def __init__(self, build: Build) -> None:
        self.build, self.sandbox = build, _sandbox(build.sandbox)
        try:
            self._library = ctypes.CDLL(str(build.library))
        except OSError as error:
            raise AiefoldError(f"cannot load the compiled kernels: {error}") from None
        table = self.address("aiefold_constructors")
        rooms = (
            (self.address(build.undefined[0]), UNDEFINED_BYTES * len(build.undefined)) if build.undefined else (0, 0)
        )
        self._image = self.sandbox.aiefold_image(table, *rooms)
        self._construct_statics(ctypes.cast(table, ctypes.POINTER(c_void_p)))

    def address(self, symbol: str) -> int:
        return ctypes.addressof(c_char.in_dll(self._library, symbol))

    def entry(self, address: int, kinds: str) -> Any:
        return ctypes.byref(_Callee(self._image, address, kinds.encode()))

    def _construct_statics(self, constructors: Any) -> None:
        core = SandboxCore(self.sandbox)
        for address in iter(iter(constructors).__next__, None):
            reason = core.call(self.entry(address, "i"), py_object(()))
            while reason == Reason.NOTICE:
                reason = core.resume()
            if reason:
                what, places = self.fault(core) if reason == Reason.FAULT else ("uses the array", [])
                raise AiefoldError(f"the constructor of a static {what}", places[0].position if places else None)
        self.sandbox.aiefold_keep_statics(self._image)

    def fault(self, core: SandboxCore) -> tuple[str, list[Diagnostic]]:
        """What the kernel has done, and the lines of its own source that it was in, innermost first."""
        stop, what = core.stop, core.stop.text.decode(errors="replace")
        for symbol in self.build.undefined:
            if 0 <= stop.wild_address - self.address(symbol) < UNDEFINED_BYTES:
                what = f"uses {binutil('c++filt', symbol).strip()}, which none of its files defines"
        places = self._lines(stop.frames[: stop.frame_count])[: 1 + _MOST_CALLERS]
        stop.wild_address = stop.frame_count = 0
        if not places:
            return what, [Diagnostic("in this function", each, "note") for each in self._lines([stop.function])[-1:]]
        callers = (Diagnostic("called from here", each, "note") for each in places[1:])
        return what, [Diagnostic("it does so here", places[0], "note"), *callers]

    def _lines(self, offsets: list[int]) -> list[Position]:
        """Without those in aiefold's headers and the standard ones."""
        lines = binutil("addr2line", "-i", "-e", self.build.library, *map(hex, offsets or [0])).splitlines()
        found = (re.match(r"(.*):([1-9]\d*)", line) for line in lines)
        places = dict.fromkeys(Position(os.path.normpath(each[1]), int(each[2]), 1) for each in found if each)
        return [each for each in places if not (each.file.startswith(str(INCLUDE)) or "/include/c++/" in each.file)]


_images: dict[Path, Image] = {}


def loaded(build: Build) -> Image:
    """The loader has each library once."""
    if build.library not in _images:
        _images[build.library] = Image(build)
    return _images[build.library]


def _most_seconds() -> float:
    given = os.environ.get("AIEFOLD_KERNEL_SECONDS") or _DEFAULT_SECONDS
    try:
        return float(given)
    except ValueError:
        raise UsageError(f"AIEFOLD_KERNEL_SECONDS is {given!r}, and must be a number") from None
