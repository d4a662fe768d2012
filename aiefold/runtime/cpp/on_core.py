"""A compiled kernel on a simulated core, with that core's buffers, cascade, streams and locks."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping
from ctypes import py_object
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from aiefold.model.bd import Memory
from aiefold.model.core_code import Op, ValueType
from aiefold.model.machine import Place
from aiefold.model.op_kinds import Kind
from aiefold.model.reach import reaches
from aiefold.runtime.cpp.kernels import CompiledKernel, as_bits, entry_of, from_bits, give_notice
from aiefold.runtime.cpp.sandbox import CASCADE_BYTES, Image, Reason, SandboxCore
from aiefold.runtime.cpp.signatures import CppType
from aiefold.sim.core import CoreKernel, CoreProcess, KernelFaultError
from aiefold.sim.core_compiler import CannotRunError
from aiefold.sim.core_ops import as_core_value
from aiefold.sim.semaphores import Semaphore, Steps

_WIDEST_ALIGNMENT = 64
_STREAM_WORD = ValueType("scalar", "int32", (), 32)
#: The steps to the tiles whose locks a core numbers from 0, 16, 32 and 48.
_LOCK_TILES = ((0, -1), (-1, 0), (0, 1), (0, 0))
_LOCKS_PER_TILE = 16


@dataclass
class SharedByKernels:
    """Those of one configuration."""

    noticed: set[bytes] = field(default_factory=set)
    cores: dict[Place, SandboxCore] = field(default_factory=dict)


class LinkedKernel(CoreKernel):
    def __init__(self, kernels: Mapping[tuple[str, ...], CompiledKernel], shared: SharedByKernels) -> None:
        """`kernels` go by the objects that a call links."""
        self._kernels, self._shared = kernels, shared
        self.may_wait = any(each.owner.build.uses for each in kernels.values())
        sources = (f"{each.owner} {shlex.join(each.owner.units[0].flags)}".strip() for each in kernels.values())
        self.description = "compiled from " + " and ".join(dict.fromkeys(sources))

    def on(self, core: CoreProcess, op: Op) -> Callable[..., Any]:
        kernel = self._kernels[op.facts["objects"]]
        if core.kernel_state is None:
            # The array is configured anew, and the garbage collector may be long in unmapping the old one's memory.
            if earlier := self._shared.cores.get(core.tile):
                earlier.close()
            core.kernel_state = self._shared.cores[core.tile] = _PlacedCore(core, kernel.owner.image)
        call = _Call(kernel, core, op, self._shared.noticed)
        return call.steps if kernel.owner.build.uses else call.run


class _PlacedCore(SandboxCore):
    def __init__(self, core: CoreProcess, image: Image) -> None:
        super().__init__(image.sandbox, core.tile)
        self._machine, self._storage, self._tile = core.array.machine, core.array.storage, core.tile
        self._images: set[Image] = set()
        self.calls: dict[str, int] = defaultdict(int)
        self.locks = {
            index * _LOCKS_PER_TILE + number: core.array.lock(key)
            for index, (across, up) in enumerate(_LOCK_TILES)
            if reaches(self._machine.device, core.tile, tile := (core.tile[0] + across, core.tile[1] + up))
            for number in range(_LOCKS_PER_TILE)
            if (key := (tile, number)) in self._machine.locks
        }
        # Of those that start at one place, the sandbox finds the last that is added.
        for memory, offset, size in sorted(set(core.buffers()), key=lambda each: each[2]):
            self._add(memory, offset, size)

    def link(self, image: Image) -> None:
        """A kernel may use a buffer by its name."""
        if image not in self._images:
            self._images.add(image)
            for memory, buffers in self._machine.buffers.items():
                for buffer in (each for each in buffers if each.name[1:] in image.build.undefined):
                    if self._reaches(memory):
                        self._add(memory, buffer.start_bits // 8, buffer.size_bits // 8, image.address(buffer.name[1:]))

    def _reaches(self, memory: Memory) -> bool:
        tile: Any = memory.which
        return memory.kind == "tile" and reaches(self._machine.device, self._tile, tile)

    def _add(self, memory: Memory, offset: int, size: int, symbol: int = 0) -> None:
        """A buffer counts as aligned, unless the design states its address."""
        buffers = self._machine.buffers.get(memory, ())
        start = next(
            (each.start_bits // 8 for each in buffers if 0 <= 8 * offset - each.start_bits < each.size_bits), 0
        )
        start *= (memory, start) not in self._machine.stated_addresses
        real = self._storage.view(memory, offset, ValueType("memref", "uint8", (size,)))
        self.add_buffer(real.ctypes.data, size, (offset - start) % _WIDEST_ALIGNMENT, symbol)


class _Cascades:
    """A call stops only at an empty or a full cascade, as a stop costs more than most kernels spend on a word."""

    def __init__(self, core: CoreProcess, state: SandboxCore) -> None:
        self._stop = state.stop
        self._incoming, self._outgoing = (
            memoryview(each).cast("B") for each in (state.stop.incoming, state.stop.outgoing)
        )
        self._from, self._to = core.cascade(puts=False), core.cascade(puts=True)
        self.awaited: dict[int, Semaphore] = {Reason.GET_CASCADE: self._from[1], Reason.PUT_CASCADE: self._to[0]}

    def offer(self) -> None:
        stop, words = self._stop, self._from[2]
        stop.arrived, stop.room, stop.taken, stop.put = len(words), self._to[0].level, 0, 0
        if words:
            self._incoming[: CASCADE_BYTES * len(words)] = b"".join(
                [word.ljust(CASCADE_BYTES, b"\0") for word in words]
            )

    def settle(self) -> bool:
        """Says whether the core should now yield."""
        is_wanted = False
        if taken := self._stop.taken:
            room, data, words = self._from
            del words[:taken]
            is_wanted |= data.acquire(taken) and room.release(taken)
        if put := self._stop.put:
            (room, data, words), sent = self._to, bytes(self._outgoing)
            words += [sent[at : at + CASCADE_BYTES] for at in range(0, put * CASCADE_BYTES, CASCADE_BYTES)]
            is_wanted |= room.acquire(put) and data.release(put)
        return is_wanted


class _Call:
    """One call op of one core."""

    def __init__(self, kernel: CompiledKernel, core: CoreProcess, op: Op, noticed: set[bytes]) -> None:
        self._function, self._image, self._noticed = kernel.function, kernel.owner.image, noticed
        self._core, self._op, self._name = core, op, op.facts["callee"]
        self._state: _PlacedCore = core.kernel_state
        self._state.link(self._image)
        self._start = partial(self._state.call, entry_of(self._function, self._image))
        types = core.description.code.types
        self._results = [types[each] for each in op.results]
        self._scalars = [
            (index, partial(self._bits, types[operand], parameter))
            for index, (operand, parameter) in enumerate(zip(op.operands, self._function.parameters, strict=False))
            if not parameter.is_pointer and not self._passes_as_it_is(operand, parameter)
        ]
        uses = kernel.owner.build.uses
        self._cascades = _Cascades(core, self._state) if "the cascade" in uses else None
        if "a stream" in uses:
            self._put_stream = core.port(Kind.PUT_STREAM, _STREAM_WORD, op.origin)
            self._get_stream = core.port(Kind.GET_STREAM, _STREAM_WORD, op.origin)
        for lock in self._state.locks.values() if "a lock" in uses else ():
            lock.add_producer(core)

    def _passes_as_it_is(self, operand: int, parameter: CppType) -> bool:
        definer = self._core.slicer.definer(operand)
        may_be_lock = definer.kind is Kind.LOCK or any(
            self._core.slicer.definer(each).kind is Kind.LOCK for each in definer.operands
        )
        is_plain = self._core.description.code.types[operand].element_bits >= 32 and parameter.dtype.endswith("int32")
        return is_plain and not may_be_lock and not definer.regions

    def _bits(self, type_: ValueType, parameter: CppType, value: Any) -> int:
        if isinstance(value, Semaphore):
            return next((number for number, lock in self._state.locks.items() if lock is value), -1)
        if type_.is_integer and (type_.element_bits == 1 or type_.dtype.startswith("u")):
            value %= 1 << type_.element_bits
        return as_bits(parameter, value)

    def _converted(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        passed = list(arguments)
        for index, convert in self._scalars:
            passed[index] = convert(passed[index])
        return tuple(passed)

    def run(self, *arguments: Any) -> Any:
        self._state.calls[self._name] += 1
        if reason := self._start(py_object(self._converted(arguments) if self._scalars else arguments)):
            self._next_wait(reason)
        return self._results and self._returned()

    def steps(self, *arguments: Any) -> Steps:
        state, stop, cascades = self._state, self._state.stop, self._cascades
        state.calls[self._name] += 1
        go_on = partial(self._start, py_object(self._converted(arguments)))
        while True:
            if cascades:
                cascades.offer()
            reason, go_on = self._next_wait(go_on()), state.resume
            if cascades and cascades.settle():
                yield True
            if not reason:
                return self._results and self._returned()
            if cascades and (awaited := cascades.awaited.get(reason)):
                while not awaited.pull(1):
                    yield self._core.block(awaited, self._op.origin)
            elif reason == Reason.PUT_STREAM:
                yield from self._put_stream(0, stop.value)
            elif reason == Reason.GET_STREAM:
                stop.value = yield from self._get_stream(0)
            else:
                yield from self._use_lock(reason, stop.lock, stop.value)

    def _use_lock(self, reason: int, number: int, value: int) -> Steps:
        if (lock := self._state.locks.get(number)) is None:
            raise CannotRunError(f"the kernel {self._name} uses the lock {number}, which the design does not declare")
        if reason == Reason.RELEASE:
            if lock.release(value):
                yield True
            return
        lock.consumers.add(self._core)
        while not (lock.acquire if reason == Reason.AT_LEAST else lock.acquire_equal)(value):
            yield self._core.block(lock, self._op.origin)

    def _next_wait(self, reason: int) -> int:
        """Takes the call past its notices."""
        state = self._state
        while reason == Reason.NOTICE:
            give_notice(state, self._noticed)
            reason = state.resume()
        if reason == Reason.FAULT:
            what, notes = self._image.fault(state)
            tile = self._core.array.machine.tile_name(self._core.tile)
            raise KernelFaultError(
                f"on {tile}, call {state.calls[self._name]} of the kernel {self._name} {what}", notes
            )
        return reason

    def _returned(self) -> list[Any]:
        return [as_core_value(from_bits(self._function.result, self._state.stop.result), self._results[0])]
