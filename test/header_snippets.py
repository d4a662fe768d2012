"""Runs lines of C++ against the kernels' headers. All of a test file's are compiled at once; see snippets.hpp."""

import ctypes
import functools
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

import aiefold

INCLUDE = Path(aiefold.__file__).parent / "include"
TYPES = {
    name: np.dtype(getattr(ml_dtypes, name, name.replace("float", "float32")))
    for name in ["int4", "uint4", "int8", "uint8", "int16", "uint16", "int32", "uint32", "bfloat16", "float"]
}
FLOOR, CEIL, TIES_TO_EVEN = 0, 1, 12
WRAP, CLAMP, SYMMETRIC = 0, 1, 3


def compiler(arch, *arguments):
    flags = ["-std=c++20", f"-D__AIE_ARCH__={arch}", "-DAIEFOLD_HOSTED", "-fno-strict-aliasing", "-I", INCLUDE]
    return [os.environ.get("CXX", "c++"), *flags, "-I", Path(__file__).parent / "headers", *arguments, "-xc++", "-"]


def bits_of(name):
    return 4 if name.endswith("4") else 8 * TYPES[name].itemsize


def stored(values, name=None):
    """The bytes of an array; given a type's name, those of integers wrapped to it, or of floats."""
    values = np.asarray(values)
    if name is None:
        return values.tobytes()
    if bits_of(name) > 4:
        return values.astype(TYPES[name]).tobytes()
    halves = np.pad(values.astype(np.int64) & 15, (0, values.size % 2))
    return (halves[::2] | halves[1::2] << 4).astype(np.uint8).tobytes()


@dataclass
class Outcome:
    #: None after a fault.
    emitted: bytes | None
    log: str
    memory: bytes


class Snippets:
    def __init__(self, arch):
        self._arch = arch
        self._lines = []

    def add(self, code, name="int16", lanes=None):
        """Registers statements, and gives the function that runs them on the bytes of a memory."""
        symbol = f"snippet{len(self._lines)}"
        self._lines.append(f"SNIPPET({symbol}, {name}, {lanes or 512 // bits_of(name)}, {code})")
        return functools.partial(self._run, symbol)

    @functools.cached_property
    def _library(self):
        """Or the compiler's errors, so that it is not run again for each test."""
        with tempfile.TemporaryDirectory() as folder:
            source = "\n".join(['#include "snippets.hpp"', *self._lines])
            command = compiler(self._arch, "-O0", "-shared", "-fPIC", "-o", f"{folder}/snippets.so")
            built = subprocess.run(command, input=source, text=True, capture_output=True)
            return built.stderr[:4000] if built.returncode else ctypes.CDLL(f"{folder}/snippets.so")

    def _run(self, symbol, data=b"", n=0, rounding=FLOOR, saturation=WRAP):
        assert not isinstance(self._library, str), self._library
        room = np.zeros(len(data) + 2048, np.uint8)
        memory = room[-room.ctypes.data % 256 :]
        memory[: len(data)] = np.frombuffer(data, np.uint8)
        out, log = ctypes.create_string_buffer(8192), ctypes.create_string_buffer(8192)
        address = ctypes.c_void_p(memory.ctypes.data)
        size = self._library.run(self._library[symbol], address, n, rounding, saturation, out, log)
        return Outcome(out.raw[:size] if size >= 0 else None, log.value.decode(), memory[: len(data)].tobytes())
