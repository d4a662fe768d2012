"""What a design lets its external kernels do beyond using their arguments."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from aiefold.access import Device
from aiefold.access.registers import REGISTERS, split_address
from aiefold.model.bd import Memory, Origin
from aiefold.model.core_code import Op
from aiefold.model.machine import Core, Place
from aiefold.model.op_kinds import IntegerOp, Kind
from aiefold.model.reach import reaches
from aiefold.model.replay import Step
from aiefold.model.sequence import BlockWrite, Write, words_of
from aiefold.sim.core import CoreKernel, CoreProcess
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

    def is_paired(key: Hashable) -> bool:
        lock = array.lock(key)
        releasers = set(lock.producers) - lock.consumers if also_unlikely else lock.producers
        return bool(lock.consumers and (releasers or key in set_by_sequence))

    named = [key for key, each in array.machine.locks.items() if each.has_stated_id or (also_unlikely and each.most)]
    unpaired = [(key[0], array.lock(key)) for key in named if isinstance(key, tuple) and not is_paired(key)]
    for core in array.cores:
        uses = [
            *_ports(array, core, also_unlikely=also_unlikely),
            *((f"{lock.what}, which it is given", lock) for lock in _passed_locks(core)),
            *((lock.what, lock) for at, lock in unpaired if reaches(array.machine.device, core.tile, at)),
        ]
        for op in (each for each in core.slicer.ops if each.kind is Kind.CALL or each.facts.get("is_opaque")):
            if also_unlikely and op.kind is not Kind.CALL:
                yield KernelEffect(core, op, "anything: aiefold does not follow it")
            yield from (KernelEffect(core, op, *use) for use in uses)


def doubt_kernels(array: "TileArray") -> None:
    """So that no wait for what a kernel may give is a certain hang, and no lock that it may take overflows."""
    for effect in kernel_effects(array):
        is_seen = isinstance(array.kernels.get(effect.op.facts.get("callee", "")), CoreKernel)
        if (semaphore := effect.semaphore) and not is_seen:
            semaphore.kernel = semaphore.kernel or effect.user
            semaphore.most = semaphore.most if semaphore.consumers else None


def _ports(array: "TileArray", core: CoreProcess, *, also_unlikely: bool) -> Iterator[tuple[str, Semaphore]]:
    """What a core releases when it uses its cascade and its streams."""
    machine, tile = array.machine, core.tile
    ends = [array.cascade(tile)[:2]] if tile in machine.cascades.values() else []
    ends += [array.cascade(machine.cascades[tile])[1::-1]] if tile in machine.cascades else []
    # aiecc sets both ways of a cascade, also at the end of a chain.
    is_shown = any(op.kind in (Kind.PUT_CASCADE, Kind.GET_CASCADE) for op in core.slicer.ops)
    for ours, theirs in ends:
        if also_unlikely or not is_shown or (theirs.producers and not ours.producers):
            yield CASCADE, ours
    for source, target, *_ in machine.routes:
        for port, semaphore in ((source, array.sink(target).data), (target, array.sink(target).room)):
            if (port.tile, port.bundle) == (tile, "Core") and (also_unlikely or core not in semaphore.producers):
                yield "its core's streams", semaphore


def _passed_locks(core: CoreProcess) -> Iterator[Semaphore]:
    """A kernel takes a lock as it is, or cast to an integer."""
    takers = (op for op in core.slicer.ops if op.kind in (Kind.CALL, IntegerOp.INDEX_CAST, IntegerOp.INDEX_CASTUI))
    sources = (each for op in takers for operand in op.operands for each in core.slicer.sources(operand))
    return (core.value(each) for each in sources if each.kind is Kind.LOCK)


def locks_set_by(steps: Iterable[Step], device: Device) -> Iterator[tuple[Place, int]]:
    for step in (each for each in steps if isinstance(each, Write | BlockWrite)):
        for column, row, offset in (split_address(word[0]) for word in words_of(step)):
            if (number := REGISTERS[device.kind_of_row(row)].lock_register(offset)) is not None:
                yield (column, row), number


def kernel_buffers(array: "TileArray") -> Iterator[tuple[str, Origin]]:
    """A kernel can link against a buffer's name. That is likely where the design shows no second user of it.

    The name is defined only for the cores that reach the buffer, so all that call the kernel must.
    """
    machine = array.machine
    users: dict[tuple[Memory, int], set[object]] = defaultdict(set)
    callers: dict[Hashable, list[Core]] = defaultdict(list)
    written = set()
    for core, process in zip(machine.cores, array.cores, strict=True):
        slicer = process.slicer
        for kernel in dict.fromkeys(
            (op.facts["callee"], op.facts["objects"]) for op in slicer.ops if op.kind is Kind.CALL
        ):
            callers[kernel].append(core)
        for op in (each for each in slicer.ops if each.kind is Kind.BUFFER):
            users[op.facts["memory"], op.facts["offset"]].add(core.tile)
        written |= {(op.facts["memory"], op.facts["offset"]) for _, op in slicer.writes() if op.kind is Kind.BUFFER}
    for channel in array.channels.values():
        for start in {(each.bd.memory, each.bd.base_bits // 8) for task in channel.tasks for each in task.bds}:
            users[start].add(channel)
    for memory, buffers in machine.buffers.items():
        linking = (cores for cores in callers.values() if all(_holds(machine.device, core, memory) for core in cores))
        near = list({core.tile: core for cores in linking for core in cores}.values())
        for buffer in (each for each in buffers if each.name.startswith("@")):
            own = users[start := (memory, buffer.start_bits // 8)]
            others = [core for core in near if core.tile not in own]
            if (len(others) > 1 and not own) or (others and len(own) == 1 and start in written):
                yield f"a kernel on {others[0].name} may use {buffer.name} by its name", others[0].origin


def _holds(device: Device, core: Core, memory: Memory) -> bool:
    return memory.kind == "tile" and isinstance(memory.which, tuple) and reaches(device, core.tile, memory.which)
