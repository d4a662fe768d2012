"""What a run without data knows of the packet headers in tile memory.

Its DMAs then move bytes too, and what the host or a kernel gives is a byte that no header starts with. So a header is
known if an initial value, the sequence, a BD or a core's own arithmetic has made it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from aiefold.model.bd import Bd, Memory
from aiefold.model.core_code import Op, ValueType
from aiefold.model.machine import Machine
from aiefold.model.op_kinds import MemoryOp
from aiefold.sim.core_slice import Slicer
from aiefold.sim.memory import Array, Storage, overlaps
from aiefold.sim.streams import Bytes

UNKNOWN = b"\xff"
#: What to call before an op, and with which values.
Note = tuple[Callable[..., None], tuple[int, ...]]


def is_known(first_byte: int) -> bool:
    """The bits above a header's id are reserved."""
    return first_byte != UNKNOWN[0]


class KnownHeaders:
    """Stands for the storage, for the DMAs."""

    def __init__(self, machine: Machine, storage: Storage, sent: dict[Memory, list[range]]) -> None:
        self._storage = storage
        self._sent = sent
        self._views: list[Array] = []
        self._contents = b""
        for memory, ranges in sent.items():
            whole = storage.view(memory, 0, ValueType("memref", "uint8", (machine.memories[memory],), 8))
            for each in set(ranges):
                whole[each.start : each.stop] = UNKNOWN[0]
                self._views.append(whole[each.start : each.stop])
            for _, offset, data in (each for each in machine.contents if each[0] == memory):
                whole[offset : offset + len(data)] = np.frombuffer(data, np.uint8)

    def contents(self) -> bytes:
        """Of all that DMAs send. While that stays, it is one object."""
        if (now := b"".join(each.data for each in self._views)) != self._contents:
            self._contents = now
        return self._contents

    def read(self, bd: Bd, iteration: int, pad_value: int) -> Bytes:
        if bd.memory.kind != "tile":
            return memoryview(UNKNOWN * bd.length_bytes)
        return self._storage.read(bd, iteration, pad_value)

    def write(self, bd: Bd, iteration: int, data: Bytes) -> None:
        if bd.memory.kind == "tile":
            self._storage.write(bd, iteration, data)

    def notes(
        self, slicer: Slicer, types: Sequence[ValueType], needs_data: Callable[[Op, tuple[int, ...]], bool]
    ) -> Iterator[tuple[Op, Note]]:
        """For each op of a core that may write what a DMA sends, the most that can be done for it without data."""
        for op, memref, writes in slicer.accesses():
            if writes and any(overlaps(each, types, self._sent) for each in slicer.sources(memref)):
                choices: list[Note] = [(_forget, (memref,))]
                if op.kind is MemoryOp.STORE:
                    choices += [(_forget, op.operands[1:])] + [(_store, op.operands)] * types[memref].is_integer
                yield op, next((each for each in choices[:0:-1] if not needs_data(op, each[1])), choices[0])


def _store(value: int, memref: Array, *indices: int) -> None:
    memref[indices] = np.array(value).astype(memref.dtype)


def _forget(memref: Array, *indices: Any) -> None:
    memref[indices] = np.frombuffer(UNKNOWN * memref.itemsize, memref.dtype)[0]
