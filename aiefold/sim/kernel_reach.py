"""What a design lets its external kernels do beyond using their arguments."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from aiefold.access import Device, TileKind
from aiefold.access.registers import REGISTERS, split_address
from aiefold.model.bd import Memory, Origin
from aiefold.model.core_code import Op
from aiefold.model.machine import Core, Place
from aiefold.model.op_kinds import Kind
from aiefold.model.replay import Step
from aiefold.model.sequence import BlockWrite, Write, words_of
from aiefold.sim.core import CoreProcess
from aiefold.sim.semaphores import Semaphore

if TYPE_CHECKING:
    from aiefold.sim.tile_array import TileArray

CASCADE = "its core's cascade"


class KernelEffect(NamedTuple):
    """A way in which a kernel may wait for another part, or unblock one."""

    core: CoreProcess
    op: Op
    what: str
    #: What it may release.
    semaphore: Semaphore | None = None

    @property
    def user(self) -> str:
        return f"the kernel {self.op.facts['callee']}" if self.op.kind is Kind.CALL else f"this {self.op.name}"

    @property
    def message(self) -> str:
        return f"{self.user} may use {self.what}"


def kernel_effects(array: "TileArray", *, also_unlikely: bool = False) -> Iterator[KernelEffect]:
    """It is unlikely that a kernel uses what its core's own ops use, or a lock whose id the design does not state."""
    set_by_sequence = {key for steps in array.sequences for key in locks_set_by(steps, array.machine.device)}
    unpaired = [
        (key[0], lock)
        for key, state in array.machine.locks.items()
        if state.most is not None and isinstance(key, tuple) and (also_unlikely or state.has_stated_id)
        if (lock := array.lock(key))
        if not (
            lock.consumers
            and (key in set_by_sequence or set(lock.producers) - (lock.consumers if also_unlikely else set()))
        )
    ]
    for core in array.cores:
        slicer = core.slicer
        ports = [(what, each) for what, each in _ports(array, core.tile) if also_unlikely or core not in each.producers]
        locks = [(lock.what, lock) for at, lock in unpaired if _reaches(array, core.description, at)]
        for op in (each for each in slicer.ops if each.kind is Kind.CALL or each.facts.get("is_opaque")):
            if also_unlikely and op.kind is not Kind.CALL:
                yield KernelEffect(core, op, "anything: aiefold does not follow it")
            given = [
                core.value(each)
                for operand in op.operands
                for each in slicer.sources(operand)
                if each.kind is Kind.LOCK
            ]
            for what, semaphore in (*ports, *((f"{each.what}, which it is given", each) for each in given), *locks):
                yield KernelEffect(core, op, what, semaphore)


def doubt_kernels(array: "TileArray") -> None:
    """So that no wait for what a kernel may give is a certain hang, and no lock that it may take overflows."""
    for effect in kernel_effects(array):
        if semaphore := effect.semaphore:
            semaphore.kernel = semaphore.kernel or effect.user
            semaphore.most = semaphore.most if semaphore.consumers else None


def _ports(array: "TileArray", tile: Place) -> Iterator[tuple[str, Semaphore]]:
    """What a core releases when it uses its cascade and its streams."""
    machine = array.machine
    if tile in machine.cascades:
        yield CASCADE, array.cascade(machine.cascades[tile])[1]
    if tile in machine.cascades.values():
        yield CASCADE, array.cascade(tile)[0]
    for source, target, *_ in machine.routes:
        for port, semaphore in ((source, array.sink(target).data), (target, array.sink(target).room)):
            if (port.tile, port.bundle) == (tile, "Core"):
                yield "its core's streams", semaphore


def locks_set_by(steps: Iterable[Step], device: Device) -> Iterator[tuple[Place, int]]:
    for step in (each for each in steps if isinstance(each, Write | BlockWrite)):
        for column, row, offset in (split_address(word[0]) for word in words_of(step)):
            if (number := REGISTERS[device.kind_of_row(row)].lock_register(offset)) is not None:
                yield (column, row), number


def kernel_buffers(array: "TileArray") -> Iterator[tuple[str, Origin]]:
    """A kernel can link against a buffer's name. That is likely where the design shows no second user of it."""
    machine = array.machine
    users: dict[tuple[Memory, int], set[object]] = defaultdict(set)
    written, callers = set(), []
    for core, process in zip(machine.cores, array.cores, strict=True):
        slicer = process.slicer
        callers += [core] * any(op.kind is Kind.CALL for op in slicer.ops)
        for op in (each for each in slicer.ops if each.kind is Kind.BUFFER):
            users[op.facts["memory"], op.facts["offset"]].add(core.tile)
        written |= {(op.facts["memory"], op.facts["offset"]) for _, op in slicer.writes() if op.kind is Kind.BUFFER}
    for channel in array.channels.values():
        for start in {(each.bd.memory, each.bd.base_bits // 8) for task in channel.tasks for each in task.bds}:
            users[start].add(channel)
    for memory, buffers in machine.buffers.items():
        near = [core for core in callers if _holds(array, core, memory)]
        for buffer in (each for each in buffers if each.name.startswith("@")):
            own = users[start := (memory, buffer.start_bits // 8)]
            others = [core for core in near if core.tile not in own]
            if (len(others) > 1 and not own) or (others and len(own) == 1 and start in written):
                yield f"a kernel on {others[0].name} may use {buffer.name} by its name", others[0].origin


def _holds(array: "TileArray", core: Core, memory: Memory) -> bool:
    return memory.kind == "tile" and isinstance(memory.which, tuple) and _reaches(array, core, memory.which)


def _reaches(array: "TileArray", core: Core, tile: Place) -> bool:
    """A core reaches its own memory and locks, and those of the cores to its west, north and south."""
    step = (tile[0] - core.tile[0], tile[1] - core.tile[1])
    return array.machine.device.kind_of_row(tile[1]) is TileKind.CORE and step in ((0, 0), (-1, 0), (0, 1), (0, -1))
