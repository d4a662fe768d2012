"""Who uses which bytes of tile memory, as far as a design shows it without a run."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

from aiefold.access.registers import REGISTERS, WORD_BYTES, split_address
from aiefold.model.bd import Bd, Memory, extent_bits
from aiefold.model.core_code import Op
from aiefold.model.machine import Core, Machine, Port
from aiefold.model.op_kinds import Kind
from aiefold.model.sequence import BlockWrite, Write, pushed_tasks, words_of
from aiefold.sim.core_slice import Slicer
from aiefold.sim.ordering.held_objects import HeldObjects

SEQUENCE = "the sequence"


class BufferUse(NamedTuple):
    #: A core's tile, a DMA's port, or SEQUENCE.
    user: Hashable
    #: None for a kernel, whose declaration does not say.
    writes: bool | None
    #: Whether an ObjectFifo's own locks order it.
    is_guarded: bool = False
    op: Op | None = None
    memref: int | None = None
    #: For an object that may be used too late, its release.
    release: Op | None = None


@dataclass(eq=False)
class SharedBuffer:
    """Uses that overlap, directly or through others. Mostly that is one buffer, object or parameter."""

    memory: Memory
    start: int
    end: int
    uses: list[BufferUse] = field(default_factory=list)
    #: Whether it starts with anything but zeros.
    has_contents: bool = False

    @cached_property
    def users(self) -> set[Hashable]:
        return {each.user for each in self.uses}

    @cached_property
    def writers(self) -> set[Hashable]:
        """Those that the design shows to write."""
        return {each.user for each in self.uses if each.writes}

    def is_output_of(self, user: Hashable) -> bool:
        """Whether this core's kernels are taken to write it: no other user fills it, and it is no constant table."""
        is_table = self.has_contents and not any(isinstance(each, Port) for each in self.users)
        return not (self.writers - {user} or (is_table and not self.writers))

    def may_write(self, use: BufferUse) -> bool:
        return self.is_output_of(use.user) if use.writes is None else use.writes

    def conflicts(self, use: BufferUse) -> bool:
        """Whether it or another user writes."""
        return any(self.may_write(each) for each in self.uses if each is use or each.user != use.user)

    @property
    def is_unguarded(self) -> bool:
        """Whether it has several users that an ObjectFifo's own locks do not keep apart."""
        return len(self.users) > 1 and not all(each.is_guarded for each in self.uses)

    @property
    def may_race(self) -> bool:
        return self.is_unguarded and any(map(self.may_write, self.uses))


def shared_buffers(machine: Machine) -> list[SharedBuffer]:
    uses: dict[Memory, dict[tuple[int, int], list[BufferUse]]] = defaultdict(lambda: defaultdict(list))
    of_cores = (each for core in machine.cores for each in _uses_of_core(machine, core))
    for memory, start, end, use in (*of_cores, *_uses_of_dmas(machine), *_uses_of_sequence(machine)):
        uses[memory][start, end].append(use)
    contents: dict[Memory, list[range]] = defaultdict(list)
    for memory, start, data in machine.contents:
        contents[memory] += [range(start, start + len(data))] * any(data)
    buffers: list[SharedBuffer] = []
    for memory, ranges in uses.items():
        for start, end in sorted(ranges):
            if not buffers or buffers[-1].memory != memory or buffers[-1].end <= start:
                buffers.append(SharedBuffer(memory, start, end))
            last = buffers[-1]
            last.end = max(last.end, end)
            last.uses += ranges[start, end]
            last.has_contents |= any(each.start < end and start < each.stop for each in contents[memory])
    return buffers


def places_of(machine: Machine, core: Core, source: Op) -> list[tuple[Memory, int, int]]:
    """The bytes that an op of `Slicer.sources` may stand for."""
    if source.kind is Kind.BUFFER:
        type_, starts = core.code.types[source.results[0]], [(source.facts["memory"], source.facts["offset"])]
    elif source.kind is Kind.FIFO_ACQUIRE:
        port = machine.fifo_ports[source.facts["key"]]
        type_, starts = source.facts["type"], list(zip(port.objects, port.offsets_bytes, strict=True))
    else:
        return []
    size = -(-prod(type_.shape) * max(type_.element_bits, 8) // 8)
    return [(memory, start, start + size) for memory, start in starts]


def bytes_of_bd(bd: Bd) -> tuple[Memory, int, int]:
    return bd.memory, bd.offset_bits // 8, (bd.offset_bits + extent_bits(bd.shape)) // 8


def word_in_memory(machine: Machine, address: int) -> tuple[Memory, int, int] | None:
    column, row, offset = split_address(address)
    is_memory = offset < REGISTERS[machine.device.kind_of_row(row)].memory_bytes
    return (Memory("tile", (column, row)), offset, offset + WORD_BYTES) if is_memory else None


def _uses_of_core(machine: Machine, core: Core) -> Iterator[tuple[Memory, int, int, BufferUse]]:
    slicer = Slicer(core.code)
    held = HeldObjects(slicer, core.code.ops)
    for op, memref, writes in slicer.accesses():
        is_held = held.is_held(op, memref)
        for source in slicer.memories(memref):
            is_guarded = is_held and machine.fifo_ports[source.facts["key"]].takes is not None
            release = None if is_held else held.release_of(memref)
            use = BufferUse(core.tile, None if op.kind is Kind.CALL else writes, is_guarded, op, memref, release)
            yield from ((*place, use) for place in places_of(machine, core, source))


def _uses_of_dmas(machine: Machine) -> Iterator[tuple[Memory, int, int, BufferUse]]:
    of_fifos = {each for pool in machine.pools for each in pool.objects}
    for dma in machine.dmas:
        for bd in dma.chain:
            is_of_fifo = bd.memory in of_fifos or not isinstance(dma.port.number, int)
            is_guarded = is_of_fifo and bd.locks_and_packet.acquire is not None
            yield *bytes_of_bd(bd), BufferUse(dma.port, not dma.port.sends, is_guarded)
    for task, channel in pushed_tasks(machine.steps):
        use = BufferUse(port := Port.of(channel), not port.sends)
        yield from ((*bytes_of_bd(bd), use) for bd in task.bds if channel.row)


def _uses_of_sequence(machine: Machine) -> Iterator[tuple[Memory, int, int, BufferUse]]:
    writes = (step for step in machine.steps if isinstance(step, Write | BlockWrite))
    for address in {word[0] for step in writes for word in words_of(step)}:
        if place := word_in_memory(machine, address):
            yield *place, BufferUse(SEQUENCE, True)
