"""Follows a hang: who waits for what, back to a producer that has ended or to a cycle."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import inf
from typing import NamedTuple

from aiefold.model.bd import Origin
from aiefold.model.core_code import Op, every_op
from aiefold.model.findings import Fault
from aiefold.model.machine import PoolUse, Port, counts_room
from aiefold.model.op_kinds import Kind
from aiefold.model.replay import Step
from aiefold.model.sequence import Task, pushed_tasks
from aiefold.sim.core import CoreProcess
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.kernel_reach import locks_set_by
from aiefold.sim.semaphores import Process, Semaphore
from aiefold.sim.tile_array import TileArray
from aiefold.wording import counted, listed


def object_bytes(array: TileArray, channel: DmaChannel) -> int | None:
    sizes = {peer.object_bytes for peer in array.peers(channel.port)}
    return sizes.pop() if len(sizes) == 1 else None


def amount(array: TileArray, channel: DmaChannel, count_bytes: float) -> str:
    """In objects if the other end is an ObjectFifo, else in bytes."""
    size = object_bytes(array, channel)
    if count_bytes == inf:
        return "endless data"
    if not size:
        return f"{count_bytes} bytes"
    whole, rest = divmod(int(count_bytes), size)
    if 1000 * rest % size:
        part = Fraction(rest, size)
        return f"{whole} and {part} objects" if whole else f"{part} objects"
    return f"{count_bytes / size:.10g} object{'' if count_bytes == size else 's'}"


class Cause(NamedTuple):
    code: Fault
    message: str
    origin: Origin


class WaitChain:
    def __init__(self, array: TileArray, later: Sequence[Step]) -> None:
        """`later` are the steps of the sequence that it has not reached."""
        self._array = array
        self._later = later
        self.later_pushes: dict[Port, list[Task]] = defaultdict(list)
        for task, channel in pushed_tasks(later):
            self.later_pushes[Port.of(channel)].append(task)
        #: The key of each lock. One that is not given when it should be is dropped, since its value is not at fault.
        self.lock_keys = {array.lock(key): key for key in array.machine.locks}
        #: From the wait to the cause. Each but the last waits for the next.
        self.processes: list[Process] = []

    def needed(self) -> list[Semaphore]:
        return [each.waiting.semaphore for each in self.processes if each.waiting]

    def follow(self, process: Process) -> Cause:
        chain = self.processes = [process]
        while process.waiting is not None:
            semaphore = process.waiting.semaphore
            if semaphore.is_external:
                message = f"of a wait for {semaphore.what}, which comes from outside what aiefold models"
                return Cause(Fault.UNDECIDED, message, None)
            if semaphore.kernel:
                message = f"of a wait for {semaphore.what}, unless {semaphore.kernel} gives that, which cannot be seen"
                return Cause(Fault.UNDECIDED, message, None)
            bds = (bd for task in getattr(process, "tasks", ()) for bd in task.bds if bd.acquire is semaphore)
            if bd := next((each for each in bds if 0 <= each.acquire_value < semaphore.level), None):
                message = f"this waits for {semaphore.what} to equal {bd.acquire_value}, and it is {semaphore.level}"
                return Cause(Fault.STARVED, f"{message}: such an acquire subtracts nothing", process.waiting.origin)
            if not semaphore.producers:
                return self._never_given(process, *process.waiting)
            # They run round robin, so the first has waited longest.
            others = [each for each in semaphore.producers if each not in chain]
            if not others:
                return self._cycle(chain[chain.index(semaphore.producers[0]) :])
            chain.append(process := others[0])
        if isinstance(process, DmaChannel) and (self.later_pushes[process.port] or not process.port.tile[1]):
            return self._idle_channel(process)
        return self._ended(process, self.needed()[-1] if self.needed() else None)

    def _uses(self, core: CoreProcess, lock: Semaphore, *, gives: bool) -> Iterator[Op]:
        """The core's releases of a lock, or else its acquires of a lock or of the objects that the lock counts."""
        key, ports = self.lock_keys.get(lock), self._array.machine.fifo_ports
        for op in core.slicer.ops if key is not None else ():
            if op.kind is (Kind.FIFO_RELEASE if gives else Kind.FIFO_ACQUIRE):
                is_use = ports[op.facts["key"]].gives == key
            else:
                is_use = op.kind is Kind.USE_LOCK and (op.facts["action"] == "Release") == gives
                is_use = is_use and any(each.facts.get("key") == key for each in core.slicer.sources(op.operands[0]))
            if is_use:
                yield op

    def _never_given(self, process: Process, semaphore: Semaphore, origin: Origin) -> Cause:
        machine, what, key = self._array.machine, semaphore.what, self.lock_keys.get(semaphore)
        for step in self._later:
            if key in set(locks_set_by([step], machine.device)):
                del self.lock_keys[semaphore]
                return Cause(Fault.DEADLOCK, f"this sets {what}, but only after a wait that needs it", step.origin)
        ends = [end for end, port in machine.fifo_ports.items() if key is not None and port.gives == key]
        # Without an ObjectFifo, the other lock of a pair is the one that the waiting BD releases.
        bds = (bd for task in getattr(process, "tasks", ()) for bd in task.bds if bd.acquire is semaphore)
        taken = semaphore if ends else next((bd.release for bd in bds), None)
        for core in self._array.cores:
            for op in self._uses(core, taken, gives=False) if taken else ():
                assert taken
                self.processes.append(core)
                del self.lock_keys[semaphore]
                fifo = op.facts["key"][0] if ends else None
                did = f"from {fifo}, and never releases it" if ends else f"{taken.what}, and never releases {what}"
                return Cause(Fault.STARVED, f"{core.name} acquires {did}", op.origin)
        for pool in self._pools([semaphore]) if ends else ():
            does = "consumes from" if counts_room(key) else "produces into"
            return Cause(Fault.STARVED, f"no core {does} {pool.name} on {machine.tile_name(pool.tile)}", pool.origin)
        return Cause(Fault.STARVED, f"this waits for {what}, and nothing gives that", origin)

    def _pools(self, locks: Sequence[Semaphore]) -> list[PoolUse]:
        return [pool for lock in locks if (pool := self._array.machine.pool_of(self.lock_keys.get(lock)))]

    def _cycle(self, cycle: list[Process]) -> Cause:
        names = list(dict.fromkeys(each.name for each in cycle if each.name))
        waits = [each.waiting for each in sorted(cycle, key=lambda each: not each.name) if each.waiting]
        if len(names) > 1:
            message = f"{listed(names)} wait for each other"
        else:
            message = f"{[*names, 'a DMA'][0]} waits for {waits[0].semaphore.what}, which only it can make possible"
        for_room = [each.semaphore for each in waits if counts_room(self.lock_keys.get(each.semaphore))]
        for pool in self._pools(for_room)[-1:]:
            full = f"{pool.name} is full with {counted(len(pool.objects), 'object')}"
            return Cause(
                Fault.DEADLOCK, f"{message}, and {full} on {self._array.machine.tile_name(pool.tile)}", pool.origin
            )
        return Cause(Fault.DEADLOCK, message, waits[0].origin)

    def _ended(self, process: Process, needed: Semaphore | None) -> Cause:
        what = needed.what if needed else "more"
        if isinstance(process, DmaChannel) and process.tasks:
            did = f"{'sent' if process.port.sends else 'received'} {process.moved} bytes"
            runs = counted(sum(task.runs for task in process.tasks), "run")
            message = f"the DMA of {process.label} stops after {runs} of its BD chain, when it has {did}"
            return Cause(Fault.STARVED, f"{message}, too soon to give {what}", process.tasks[-1].origin)
        if isinstance(process, DmaChannel):
            return Cause(Fault.STARVED, f"nothing starts the DMA of {process.label}", self._last_wait())
        if isinstance(process, CoreProcess) and needed:
            releases = set(map(id, self._uses(process, needed, gives=True)))
            loops = (op for op in process.slicer.ops if op.kind in (Kind.FOR, Kind.WHILE))
            for loop in (each for each in loops if not releases.isdisjoint(map(id, every_op([each])))):
                return Cause(Fault.STARVED, f"this loop of {process.name} ends too soon to give {what}", loop.origin)
        return Cause(Fault.STARVED, f"{process.name} ends too soon to give {what}", process.origin)

    def _last_wait(self) -> Origin:
        return next((each.waiting.origin for each in reversed(self.processes) if each.waiting), None)

    def _idle_channel(self, channel: DmaChannel) -> Cause:
        label, sends, size = channel.label, channel.port.sends, object_bytes(self._array, channel)
        code, moved = Fault.STARVED if sends else Fault.UNDRAINED, amount(self._array, channel, channel.moved)
        did = f"{label} was sent {moved}" if sends else f"the host takes {moved} from {label}"
        if later := self.later_pushes[channel.port]:
            message = f"the first transfer on {label}" if not channel.tasks else f"so far {did}, and its next transfer"
            return Cause(Fault.DEADLOCK, f"{message} starts only after a wait that needs it", later[0].origin)
        if not channel.tasks:
            return Cause(code, f"nothing {'fills' if sends else 'drains'} {label}", self._last_wait())
        last = channel.tasks[-1].origin
        for task in channel.tasks:
            bd = task.bds[0].bd if task.bds else None
            if bd and task.runs < (steps := bd.shape.iteration.size):
                hint = (
                    f"a BD's iteration size is not a repeat count, and its task runs {task.runs} of these {steps} steps"
                )
                return Cause(code, f"{did}: {hint}", bd.origin)
        if size and channel.moved % size:
            message = f"{did}, and only a whole one of {size} bytes moves on"
            dmas = (each for each in self.processes if isinstance(each, DmaChannel))
            bds = (loaded.bd for dma in dmas for task in dma.tasks for loaded in task.bds)
            if sends and any(bd.shape.padding for bd in bds):
                message += ". Padding is added as a link sends, so the objects that it receives need no room for it"
            return Cause(Fault.PARTIAL_OBJECT, message, last)
        return Cause(code, f"{did}, which is too little, and this is its last transfer", last)
