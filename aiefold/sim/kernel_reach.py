"""What a design lets its external kernels do beyond using their arguments. Each answer is a message and its origin."""

from collections import defaultdict
from collections.abc import Container, Iterator

from aiefold.access import TileKind
from aiefold.model.bd import Memory, Origin
from aiefold.model.machine import Core, Place
from aiefold.model.op_kinds import Kind
from aiefold.sim.semaphores import Semaphore
from aiefold.sim.tile_array import TileArray


def kernel_effects(array: TileArray, set_by_sequence: Container[Semaphore]) -> Iterator[tuple[str, Origin]]:
    """Ways in which a kernel may wait for another part, or unblock one."""
    machine = array.machine
    cascaded = {*machine.cascades, *machine.cascades.values()}
    streamed = {port.tile for route in machine.routes for port in route[:2] if port.bundle == "Core"}
    # A kernel names a lock by its id. It is assumed not to use one that the design both releases and acquires.
    unpaired = [
        (key[0], semaphore)
        for key, lock in machine.locks.items()
        if lock.most is not None and isinstance(key, tuple)
        if not _has_both_sides(semaphore := array.lock(key), is_set=semaphore in set_by_sequence)
    ]
    for core, process in zip(machine.cores, array.cores, strict=True):
        slicer = process.slicer
        for op in slicer.ops:
            if op.facts.get("is_opaque"):
                yield f"aiefold does not follow what this {op.name} uses", op.origin
            if op.kind is not Kind.CALL:
                continue
            kernel = f"the kernel {op.facts['callee']}"
            if core.tile in cascaded:
                yield f"{kernel} may use its core's cascade", op.origin
            if core.tile in streamed:
                yield f"{kernel} may use its core's streams", op.origin
            if any(source.kind is Kind.LOCK for operand in op.operands for source in slicer.sources(operand)):
                yield f"{kernel} is given a lock", op.origin
            yield from (
                (f"{kernel} may use {semaphore.what}", op.origin)
                for at, semaphore in unpaired
                if _reaches(array, core, at)
            )


def kernel_buffers(array: TileArray) -> Iterator[tuple[str, Origin]]:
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


def _has_both_sides(lock: Semaphore, *, is_set: bool) -> bool:
    return bool(lock.consumers) and (is_set or bool(set(lock.producers) - lock.consumers))


def _holds(array: TileArray, core: Core, memory: Memory) -> bool:
    return memory.kind == "tile" and isinstance(memory.which, tuple) and _reaches(array, core, memory.which)


def _reaches(array: TileArray, core: Core, tile: Place) -> bool:
    """A core reaches its own memory and locks, and those of the cores to its west, north and south."""
    step = (tile[0] - core.tile[0], tile[1] - core.tile[1])
    return array.machine.device.kind_of_row(tile[1]) is TileKind.CORE and step in ((0, 0), (-1, 0), (0, 1), (0, -1))
