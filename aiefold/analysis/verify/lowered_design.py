"""One side of an end-to-end proof: its paths, and what its sequence sends and fetches as streams."""

from collections.abc import Hashable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from aiefold.access import Pattern
from aiefold.access.composing import gathered
from aiefold.access.registers import lock_address, split_address
from aiefold.analysis.verify.fifo_paths import End, Stream, paths_of, run
from aiefold.analysis.verify.first_mismatch import pieces_of
from aiefold.analysis.verify.order import SequenceOrder
from aiefold.errors import UndecidedError
from aiefold.model.bd import Memory
from aiefold.model.device import DeviceModel
from aiefold.model.findings import Finding
from aiefold.model.lowering.program import lower
from aiefold.model.machine import Port
from aiefold.model.program import Program
from aiefold.model.replay import replay
from aiefold.model.sequence import Opaque, Task, Write, pushed_tasks
from aiefold.sim.ordering.trace import Trace
from aiefold.sim.ordering.tracer import trace_of

#: By a channel's column, the stretches of its bytes that follow a write: their start, their end, and how many writes.
Versions = dict[int, list[tuple[int, int, int]]]
#: More than any buffer, or any run of a core's objects.
_SPAN_BITS = 2**96


class StreamBase(NamedTuple):
    """What a stream's addresses count from."""

    #: A host buffer, or all the objects that a core fills, one after the other.
    memory: Memory | End
    #: How many writes of the same bytes come before.
    version: int = 0
    #: How many effects come before the push, and for an output before the wait that shows it done.
    effects: Hashable = None


class StreamBases:
    """Lays the sources of two designs far apart, so that a stream is patterns and nothing else."""

    def __init__(self) -> None:
        self._indices: dict[StreamBase, int] = {}

    def placed(self, source: StreamBase, pattern: Pattern) -> Pattern:
        start = self._indices.setdefault(source, len(self._indices)) * _SPAN_BITS
        return Pattern(pattern.dims, start + pattern.offset)

    def at(self, address: int) -> tuple[StreamBase, int]:
        index, bit = divmod(address, _SPAN_BITS)
        return list(self._indices)[index], bit


class LoweredDesign:
    def __init__(self, program: Program, sources: StreamBases) -> None:
        """Raises UndecidedError if it cannot be run."""
        assert program.device and program.sequence
        self.program, self._sources = program._replace(read_cores=cache(program.read_cores)), sources
        self.machine = lower(self.program, unlimited=True)
        for finding in self.machine.findings:
            raise UndecidedError(finding.message, finding.position)
        self.paths = paths_of(program.device, self.machine)
        self.order = SequenceOrder(program.sequence, self.machine.steps, {c: c for c in self.machine.tokens.pushes})
        steps = replay(program.sequence)
        #: The same before tiles are placed, where an effect still names its buffer or lock.
        self.written = SequenceOrder(
            program.sequence, steps, {s.channel: s.channel for s in steps if isinstance(s, Task)}
        )
        self.tasks: dict[Port, list[Task]] = {}
        self.columns: dict[Port, int] = {}
        for task, channel in pushed_tasks(self.machine.steps):
            self.tasks.setdefault(Port.of(channel), []).append(task)
            self.columns[Port.of(channel)] = self.order.columns[channel]
        self._stored = {
            Memory("argument", each.number): [part.subdivided(each.type.element_bits) for part in each.packing.order]
            for each in self.machine.arguments
            if each.packing
        }

    @cached_property
    def trace(self) -> Trace:
        """Raises UndecidedError unless one run stands for every timing."""
        if isinstance(trace := trace_of(self.program), Finding):
            raise UndecidedError(trace.message, trace.position)
        if trace.unguarded:
            raise UndecidedError(trace.unguarded.message, trace.unguarded.position)
        return trace

    def require_declared_targets(self) -> None:
        """Raises UndecidedError if an effect may mean something else once the ObjectFifos change."""
        assert self.program.device
        for effect in self.written.effects:
            step = self.written.steps[effect.step]
            if not (isinstance(step, Opaque) or (isinstance(step, Write) and _is_declared(step, self.program.device))):
                message = f"{effect.text} may meet a buffer, lock or BD that aiecc gives to an ObjectFifo"
                raise UndecidedError(message, self.machine.locate(step.origin))

    def require_finished(self) -> None:
        """Raises UndecidedError if a transfer, or a token that a wait would take, may outlast the sequence."""
        order = self.order
        done, awaited = order.implied(self.trace)[-1] >= order.pushed[-1], order.awaited[-1]
        for port, tasks in self.tasks.items():
            if not done[column := self.columns[port]] or (awaited[column] and order.tokens.left[tasks[0].channel]):
                message = f"{self.machine.port_name(port)} may have work or a token left when the sequence ends"
                raise UndecidedError(message, self.machine.locate(tasks[-1].origin))

    def stream(self, port: Port, versions: Versions | None) -> Stream:
        """In a packed weight, it has the places of the plain one. With `versions` it also tells when each bit moves."""
        if (column := self.columns.get(port)) is None:
            return []
        order, stream, position = self.order, list[Pattern](), 0
        pushes = order.effects_before(order.push_steps[column])
        waits = order.effects_before(np.searchsorted(order.awaited[:, column], order.cuts_bytes[column][1:]) - 1)
        stretches = [(8 * start, 8 * end, version) for start, end, version in (versions or {}).get(column, ())][::-1]
        for task, push, wait in zip(self.tasks[port], pushes.tolist(), waits.tolist(), strict=True):
            effects = None if versions is None or not order.effects else (push, port.sends or wait)
            for memory, pattern in self._pieces(port, task):
                start, end = position, position + pattern.length
                while position < end:
                    low, high, version = stretches[-1] if stretches else (end, end, 0)
                    cut, version = (min(low, end), 0) if position < low else (min(high, end), version)
                    part = gathered([pattern], [run(cut - position, position - start)])
                    stream += (self._sources.placed(StreamBase(memory, version, effects), each) for each in part)
                    if (position := cut) == high and stretches:
                        stretches.pop()
        return stream

    def _pieces(self, port: Port, task: Task) -> list[tuple[Memory, Pattern]]:
        found = []
        for memory, offset_bits, pattern, origin in pieces_of([task]):
            if (
                not isinstance(memory, Memory)
                or memory.shifted_by is not None
                or (memory in self._stored and not port.sends)
            ):
                why = (
                    "it writes a packed weight, or has a run-time offset" if isinstance(memory, Memory) else memory.why
                )
                raise UndecidedError(f"cannot follow this transfer: {why}", self.machine.locate(origin))
            own = [Pattern(pattern.dims, pattern.offset + offset_bits)]
            found += [
                (memory, each) for each in (gathered(self._stored[memory], own) if memory in self._stored else own)
            ]
        return found


def _is_declared(write: Write, device: DeviceModel) -> bool:
    """Whether it goes to a buffer or a lock whose place the design states."""
    column, row, offset = split_address(write.address)
    tiles = {at for at, tile in enumerate(device.tiles) if (tile.column, tile.row) == (column, row)}
    return any(
        each.tile in tiles and each.address is not None and 0 <= offset - each.address < each.type.size_bytes
        for each in device.buffers
    ) or any(
        write.address == lock_address((column, row), device.target.kind_of_row(row), each.number, 0)
        for each in device.locks
        if each.tile in tiles and each.number is not None
    )
