"""The array of a run with data. Where data may decide what happens next, it steps with the data and has no tape."""

from collections.abc import Callable
from functools import partial
from itertools import repeat, starmap

from aiefold.model.bd import Memory
from aiefold.model.buffer_uses import uses_of
from aiefold.model.core_code import ValueType
from aiefold.model.machine import Machine
from aiefold.model.op_kinds import Kind
from aiefold.sim.core import CoreKernel
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.memory import Array, Storage
from aiefold.sim.periods import Snapshot
from aiefold.sim.semaphores import Process, Steps
from aiefold.sim.taped.channels import TapedChannel
from aiefold.sim.taped.cores import TapedCore
from aiefold.sim.taped.tape import Tape, TapedPeriods
from aiefold.sim.tile_array import Kernels, TileArray

_OF_STREAMS = (Kind.PUT_STREAM, Kind.GET_STREAM, Kind.PUT_CASCADE, Kind.GET_CASCADE)


class _TapedStorage(Storage):
    """The data. The words that decide the cores' waits are in `control` too, which is ahead of it."""

    def __init__(self, machine: Machine, tape: Tape) -> None:
        super().__init__(machine, {})
        self._tape = tape
        self.control: Storage | None = None

    def read_word(self, memory: Memory, offset_bytes: int) -> int:
        self._tape.play()
        return super().read_word(memory, offset_bytes)

    def write_word(self, memory: Memory, offset_bytes: int, value: int, mask: int) -> None:
        write: Callable[[], None] = partial(super().write_word, memory, offset_bytes, value, mask)
        if self.control is None:
            return write()
        self.control.write_word(memory, offset_bytes, value, mask)
        return self._tape.note(starmap(write, repeat(())))


class TapedArray(TileArray):
    storage: _TapedStorage

    def __init__(self, machine: Machine, kernels: Kernels) -> None:
        super().__init__(machine, {}, kernels)
        self.tape = Tape()
        self.storage = _TapedStorage(machine, self.tape)
        self._has_started = False
        #: Where it stood at the start of the launch that is on the tape.
        self.last_launch: Snapshot | None = None

    def start_cores(self) -> None:
        if self._has_started:
            return
        self._has_started = True
        self.cores = [TapedCore(core, self) for core in self.machine.cores]
        if self.skips and not self._uses_data_of_streams() and self._start_without_data():
            self.periods = TapedPeriods(self, self.tape)
            uses = uses_of(step for steps in self.sequences for step in steps)
            self._inputs = {Memory("argument", number) for number, use in uses.items() if not use.is_written}
            for channel in self.channels.values():
                self._tape_channel(channel)
            return
        self.storage.control = None
        for core in self.cores:
            core.pauses = frozenset()
        for channel in self.channels.values():
            channel.storage = self.storage
        super().start_cores()

    def _uses_data_of_streams(self) -> bool:
        in_cores = any(op.kind in _OF_STREAMS for core in self.cores for op in core.slicer.ops)
        in_kernels = any(isinstance(each, CoreKernel) and each.may_wait for each in self.kernels.values())
        return bool(in_cores or in_kernels or self._headers_in or self.control_ports)

    def _start_without_data(self) -> bool:
        """Says whether the cores can do without."""
        self.has_data, self.storage.control = False, Storage(self.machine, {})
        super().start_cores()
        self.has_data = True
        return not any(core.selected and core.selected.from_data for core in self.cores)

    def forget_idling(self) -> None:
        """The count of the host's bytes starts anew with each launch, so an equal one does not show that none moved."""
        self._idle = (0, 0)

    def view(self, memory: Memory, offset_bytes: int, type_: ValueType) -> Array:
        return (self.storage.control or self.storage).view(memory, offset_bytes, type_)

    def restart(self, process: Process, steps: Steps) -> None:
        super().restart(process, steps)
        if isinstance(process, DmaChannel) and self.periods:
            self._tape_channel(process)

    def _tape_channel(self, channel: DmaChannel) -> None:
        channel.storage, channel.taped = None, TapedChannel(channel, self.storage, self.tape, self._inputs)
