"""The bytes of the host's buffers and of the tiles, and what a BD reads and writes there."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from math import prod
from operator import setitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiefold.access import Pattern
from aiefold.access.listing import split_run
from aiefold.model.bd import Bd, Memory, Shape, runs_of
from aiefold.model.core_code import Op, ValueType
from aiefold.model.machine import Machine
from aiefold.model.op_kinds import Kind
from aiefold.sim.streams import Bytes

Array = NDArray[Any]


class Storage:
    def __init__(self, machine: Machine, arguments: dict[int, Array]) -> None:
        self._bytes = {memory: np.zeros(size, np.uint8) for memory, size in machine.memories.items()}
        self._arguments: dict[int, Array] = {}
        #: By a BD's identity, which is quicker to look up than its value, and by its iteration.
        self._readers: dict[tuple[int, int], Callable[[], Bytes]] = {}
        self._writers: dict[tuple[int, int], Callable[[Bytes], None]] = {}
        self._lent: dict[tuple[int, int], memoryview | None] = {}
        self._contents = machine.contents
        self._load_contents()
        self.bind(arguments)

    def bind(self, arguments: dict[int, Array]) -> None:
        """The host's buffers for the next launch, by their numbers."""
        for key, array in arguments.items():
            if self._arguments.get(key) is not array:
                self._arguments[key], self._bytes[Memory("argument", key)] = array, array.reshape(-1).view(np.uint8)
                self._readers.clear()
                self._writers.clear()
                self._lent.clear()

    def inherit(self, earlier: "Storage", survives: Callable[[Any], bool]) -> None:
        """The bytes of the tiles whose memory outlasts the load of a PDI."""
        for memory in self._bytes.keys() & earlier._bytes.keys():
            if memory.kind == "tile" and survives(memory.which):
                size = min(len(self._bytes[memory]), len(earlier._bytes[memory]))
                self._bytes[memory][:size] = earlier._bytes[memory][:size]
        self._load_contents()

    def _load_contents(self) -> None:
        for memory, offset, data in self._contents:
            self._bytes[memory][offset : offset + len(data)] = np.frombuffer(data, np.uint8)

    def view(self, memory: Memory, offset_bytes: int, type_: ValueType) -> Array:
        return np.ndarray(type_.shape, type_.element, self._bytes[memory], offset_bytes)

    def read_word(self, memory: Memory, offset_bytes: int) -> int:
        return int(self.view(memory, offset_bytes, ValueType("memref", "uint32")))

    def write_word(self, memory: Memory, offset_bytes: int, value: int, mask: int) -> None:
        if offset_bytes + 4 <= len(self._bytes.get(memory, ())):
            word: Array = np.ndarray((), "<u4", self._bytes[memory], offset_bytes)
            word[...] = int(word) & ~mask | value & mask

    def read(self, bd: Bd, iteration: int, pad_value: int) -> Bytes:
        if (reader := self._readers.get(key := (id(bd), iteration))) is None:
            reader = self._readers[key] = self.reader(bd, iteration, pad_value)
        return memoryview(reader())

    def lend(self, bd: Bd, iteration: int, pad_value: int) -> Bytes:
        """As `read`, but it may give the memory itself."""
        if (key := (id(bd), iteration)) not in self._lent:
            self._lent[key] = None if bd.shape.padding else _in_one_piece(self._runs(bd, iteration))
        return self._lent[key] or self.read(bd, iteration, pad_value)

    def write(self, bd: Bd, iteration: int, data: Bytes) -> None:
        if (writer := self._writers.get(key := (id(bd), iteration))) is None:
            writer = self._writers[key] = self.writer(bd, iteration)
        writer(data)

    def reader(self, bd: Bd, iteration: int, pad_value: int) -> Callable[[], Bytes]:
        if bd.shape.padding:
            return partial(self._padded, bd, iteration, pad_value)
        reads = [view.tobytes for view, _ in self._runs(bd, iteration)]
        return reads[0] if len(reads) == 1 else lambda: b"".join([read() for read in reads])

    def writer(self, bd: Bd, iteration: int) -> Callable[[Bytes], None]:
        piece = _in_one_piece(runs := self._runs(bd, iteration))
        return partial(setitem, piece, slice(None)) if piece else partial(_scatter, runs)

    def _runs(self, bd: Bd, iteration: int) -> list[tuple[Array, bool]]:
        memory, start = self._bytes[bd.memory], bd.offset_bits // 8
        return [
            (np.ndarray(sizes, dtype, memory, start + offset, strides), may_overlap)
            for dtype, offset, sizes, strides, may_overlap in _layouts(bd.shape, iteration)
        ]

    def _padded(self, bd: Bd, iteration: int, pad_value: int) -> bytes:
        shape, size = bd.shape, bd.shape.element_bits // 8
        start = bd.offset_bits // 8 + iteration * shape.iteration.stride * size
        loops = Pattern(shape.dims).subdivided(size)
        inside: Array = np.ndarray(loops.sizes, np.uint8, self._bytes[bd.memory], start, loops.strides)
        padding = (*((0, 0),) * (len(shape.dims) - len(shape.padding)), *shape.padding, (0, 0))
        sides = [side + sum(pads) for side, pads in zip(inside.shape, padding, strict=True)]
        length = max(prod(sides), shape.length * size)
        whole = np.resize(np.array([pad_value % 2**32], "<u4").view(np.uint8), length)
        middle = tuple(slice(before, before + side) for side, (before, _) in zip(inside.shape, padding, strict=True))
        whole[: prod(sides)].reshape(sides)[middle] = inside
        return whole[: shape.length * size].tobytes()


def _in_one_piece(runs: list[tuple[Array, bool]]) -> memoryview | None:
    match runs:
        case [(view, _)] if view.flags.c_contiguous:
            return view.reshape(-1).view(np.uint8).data
    return None


def _scatter(runs: list[tuple[Array, bool]], data: Bytes) -> None:
    done = 0
    for view, may_overlap in runs:
        # numpy chooses its own order of axes, except through `flat`.
        (view.flat if may_overlap else view)[...] = np.ndarray(view.shape, view.dtype, data, done)
        done += view.nbytes


def overlaps(buffer: Op, types: Sequence[ValueType], ranges: Mapping[Memory, Sequence[range]]) -> bool:
    """Whether an op is a buffer that has any of these bytes."""
    if buffer.kind is not Kind.BUFFER:
        return False
    start = buffer.facts["offset"]
    end = start + types[buffer.results[0]].size_bytes
    return any(each.start < end and start < each.stop for each in ranges.get(buffer.facts["memory"], ()))


@lru_cache(maxsize=4096)
def _layouts(shape: Shape, iteration: int) -> list[tuple[np.dtype[Any], int, tuple[int, ...], tuple[int, ...], bool]]:
    layouts = []
    for bits in runs_of(shape, iteration, 1):
        run, starts = split_run(bits)
        reach, may_overlap = run, False
        for size, stride in sorted(starts.dims, key=lambda dim: dim.stride):
            may_overlap |= stride < reach
            reach += (size - 1) * stride
        # One item for each run copies far faster than its bytes would, but an item holds under 2 GiB.
        item = run if run < 2**30 else 1
        sizes, strides = (*starts.sizes, run // item), (*starts.strides, item)
        layouts.append((np.dtype(f"V{item}"), starts.offset, sizes, strides, may_overlap))
    return layouts
