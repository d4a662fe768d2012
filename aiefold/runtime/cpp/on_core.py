"""A compiled kernel on a simulated core, with that core's buffers, cascade, streams and locks."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from ctypes import memmove, py_object
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from aiefold.model.bd import Memory
from aiefold.model.core_code import Op, ValueType
from aiefold.model.machine import Place
from aiefold.model.op_kinds import Kind
from aiefold.model.reach import reaches
from aiefold.runtime.cpp.kernels import CompiledKernel, as_bits, entry_of, from_bits, give_notice
from aiefold.runtime.cpp.sandbox import Image, Reason, SandboxCore
from aiefold.runtime.cpp.signatures import CppType
from aiefold.sim.core import CoreKernel, CoreProcess, KernelFaultError
from aiefold.sim.core_compiler import CannotRunError
from aiefold.sim.core_ops import as_core_value
from aiefold.sim.semaphores import Semaphore, Steps

_WIDEST_ALIGNMENT = 64
_CASCADE_WORD, _STREAM_WORD = (ValueType("vector", "uint8", (size,), 8) for size in (64, 4))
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
        self._ports: dict[Hashable, Callable[..., Steps]] = {}
        self._connect(kernel.owner.build.uses)

    def _passes_as_it_is(self, operand: int, parameter: CppType) -> bool:
        definer = self._core.slicer.definer(operand)
        may_be_lock = definer.kind is Kind.LOCK or any(
            self._core.slicer.definer(each).kind is Kind.LOCK for each in definer.operands
        )
        is_plain = self._core.description.code.types[operand].element_bits >= 32 and parameter.dtype.endswith("int32")
        return is_plain and not may_be_lock and not definer.regions

    def _connect(self, uses: Sequence[str]) -> None:
        core, port = self._core, partial(self._core.port, origin=self._op.origin)
        if "the cascade" in uses:
            self._ports[Reason.PUT_CASCADE] = port(Kind.PUT_CASCADE, _CASCADE_WORD)
            self._ports[Reason.GET_CASCADE] = port(Kind.GET_CASCADE, _CASCADE_WORD)
        if "a stream" in uses:
            self._ports[Reason.PUT_STREAM] = partial(port(Kind.PUT_STREAM, _STREAM_WORD), 0)
            self._ports[Reason.GET_STREAM] = partial(port(Kind.GET_STREAM, _STREAM_WORD), 0)
        for lock in self._state.locks.values() if "a lock" in uses else ():
            lock.add_producer(core)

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
        state = self._state
        state.calls[self._name] += 1
        reason = self._start(py_object(self._converted(arguments)))
        while reason := self._next_wait(reason):
            if reason in (Reason.PUT_CASCADE, Reason.PUT_STREAM):
                size = (_CASCADE_WORD if reason == Reason.PUT_CASCADE else _STREAM_WORD).size_bytes
                yield from self._ports[reason](np.frombuffer(state.stop.data, np.uint8, size))
            elif reason in self._ports:
                word = (yield from self._ports[reason]()).tobytes()
                memmove(state.stop.data, word, len(word))
            else:
                yield from self._use_lock(reason, state.stop.lock, state.stop.value)
            reason = state.resume()
        return self._results and self._returned()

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
