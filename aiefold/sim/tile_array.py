"""The array in the state in which an xclbin leaves it: its locks, streams, DMAs and cores, joined to each other."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from math import inf
from typing import Any

from aiefold.access.registers import LOCK_MOST, WORD_BYTES, split_address
from aiefold.model.bd import Bd, LockUse, Memory, Origin, extent_bits
from aiefold.model.core_code import ENDLESS_TURNS, Op, ValueType
from aiefold.model.findings import StopError, undecided
from aiefold.model.machine import LockState, Machine, Place, Port, Route
from aiefold.model.op_kinds import Kind
from aiefold.model.replay import Step
from aiefold.model.sequence import UpdateRegister
from aiefold.model.switches import is_wire
from aiefold.sim.core import CASCADE_ENTRIES, CoreProcess
from aiefold.sim.core_slice import Watch
from aiefold.sim.dma_channel import DmaChannel, LoadedBd, QueuedTask
from aiefold.sim.kernel_reach import doubt_kernels
from aiefold.sim.known_headers import KnownHeaders
from aiefold.sim.memory import Array, Storage, overlaps
from aiefold.sim.packets import ControlPort, Targets, send_packet
from aiefold.sim.periods import Periods
from aiefold.sim.semaphores import Counts, Process, Semaphore, Steps
from aiefold.sim.streams import StreamSink
from aiefold.sim.unguarded_loads import unguarded_loads

#: A run gives up when its loops have run this many iterations without a byte to or from the host.
MAX_IDLE_ITERATIONS = 4_000_000
ITERATIONS_PER_CHECK = 1024
#: More than any transfer has words.
_MOST_PERIODS = 2**40
#: What a route was measured to buffer ahead of its receiver.
STREAM_SLACK_BYTES = 32
_MODELLED = ("DMA", "Core")

Kernels = Mapping[str, Callable[..., Any]]


class TileArray:
    #: If set, it is called as a DMA starts each BD, with whether that writes.
    touch: Callable[[Bd, bool], None] | None = None
    #: Whether a run without data skips what repeats.
    skips = True

    def __init__(self, machine: Machine, arguments: dict[int, Array] | None, kernels: Kernels) -> None:
        self.machine = machine
        self.locate = machine.locate
        self.has_data = arguments is not None
        self.kernels = kernels
        self.storage = Storage(machine, arguments or {})
        self.channels: dict[Port, DmaChannel] = {}
        self.cores: list[CoreProcess] = []
        #: Cores start before the sequence does, so what it writes to these words may come too late.
        self.unguarded: dict[tuple[Memory, int], Origin] = {}
        #: The steps of each sequence that may run on it.
        self.sequences: list[Sequence[Step]] = []
        self.has_slack = False
        #: The sequences that have run on it, by their `id`, in the order of their first launches.
        self.launched: dict[int, Machine] = {}
        #: Whether a DMA sends control packets or the like, which may set any lock.
        self.sends_to_unmodelled = False
        self._locks: dict[Hashable, Semaphore] = {}
        self.sinks_by_port: dict[Port, StreamSink] = {}
        self._cascades: dict[Place | None, tuple[Semaphore, Semaphore, list[bytes]]] = {}
        self._routes: dict[Port, list[Route]] = defaultdict(list)
        #: The kinds of memory whose data has packet headers.
        self._headers_in: set[str] = set()
        self.known_headers: KnownHeaders | None = None
        self.control_ports: dict[StreamSink, ControlPort] = {}
        #: The ranges of bytes that DMAs send and write, in each memory.
        self._sent: dict[Memory, list[range]] = defaultdict(list)
        self._written: dict[Memory, list[range]] = defaultdict(list)
        self._idle = (0, 0)
        #: Set while no wait bounds what the array does.
        self.iterations_left = inf
        # A subclass watches every step.
        may_skip = type(self) is TileArray and self.skips and not self.has_data
        self.periods = Periods(self, joins_runs=True) if may_skip else None
        self._connect_routes()
        for port in machine.names:
            if not port.tile[1]:
                self.channel(port)
        for dma in machine.dmas:
            channel = self.channel(dma.port)
            channel.name, channel.origin, channel.pad_value = dma.name, dma.origin, dma.pad_value
            channel.object_bytes = (
                dma.object_bytes if not channel.tasks or channel.object_bytes == dma.object_bytes else None
            )
            channel.push(self.load_task(channel, dma.origin, dma.chain, dma.loops_to, dma.runs, token=False))

    def expect_updates(self, steps: Iterable[Step]) -> None:
        """What the sequence takes from the scratchpad is data too."""
        for column, row, offset in (split_address(step.address) for step in steps if isinstance(step, UpdateRegister)):
            self._written[Memory("tile", (column, row))].append(range(offset, offset + WORD_BYTES))

    def start_cores(self) -> None:
        """Call it once every task is loaded: a buffer that a DMA writes holds data, which a check does not know."""
        if "tile" in self._headers_in and not self.has_data:
            self.known_headers = KnownHeaders(self.machine, self.storage, self._sent)
            for channel in self.channels.values():
                channel.storage = self.known_headers
        cores = self.cores = self.cores or [CoreProcess(core, self) for core in self.machine.cores]
        writers = {} if self.has_data else self._writers()
        for core, description in zip(cores, self.machine.cores, strict=True):

            def holds_data(buffer: Op, core: CoreProcess = core, types: Any = description.code.types) -> bool:
                # A core's own stores are followed only through buffers that start at the same address.
                memory: Any = buffer.facts.get("memory")
                own = core, buffer.facts.get("offset")
                others = [reach for writer, reach in writers.get(memory, ()) if (writer, reach.start) != own]
                return overlaps(buffer, types, self._written) or overlaps(buffer, types, {memory: others})

            core.start(holds_data)
            self.unguarded.update(unguarded_loads(description.code, core.slicer))
        doubt_kernels(self)

    def _writers(self) -> dict[Any, set[tuple[CoreProcess | None, range]]]:
        """The bytes of each memory that cores may write. No core stands for writes through an ObjectFifo."""
        writers: dict[Any, set[tuple[CoreProcess | None, range]]] = defaultdict(set)
        for core in self.cores:
            for buffer in (each for _, each in core.slicer.writes() if each.kind is Kind.BUFFER):
                start, size = buffer.facts["offset"], core.description.code.types[buffer.results[0]].size_bytes
                writers[buffer.facts["memory"]].add((core, range(start, start + size)))
            for acquire in (each for each in core.slicer.ops if each.kind is Kind.FIFO_ACQUIRE):
                port, size = self.machine.fifo_ports[acquire.facts["key"]], acquire.facts["type"].size_bytes
                for memory, start in zip(port.objects, port.offsets_bytes, strict=True):
                    writers[memory].add((None, range(start, start + size)))
        return writers

    def watches(self, core: CoreProcess, needs_data: Callable[[Sequence[Watch]], bool]) -> Sequence[Watch]:
        """What a run without data is to call in this core."""
        return ()

    def _connect_routes(self) -> None:
        sources: dict[Port, set[Port]] = defaultdict(set)
        for route in self.machine.routes:
            self._routes[route.source].append(route)
            sources[route.target].add(route.source)
            sink = self.sink(route.target)
            sink.data.is_external |= route.source.bundle not in _MODELLED
            sink.room.is_external |= route.target.bundle not in _MODELLED and not is_wire(route.target)
            if len(sources[route.target]) > 1:
                sink.arbiter = Semaphore(f"the packet arbiter of {self.label(route.target)}", 1)
        for port in (each for each in sources if each.bundle == "TileControl"):
            control = self.control_ports[self.sink(port)] = ControlPort(self, port.tile)
            self.attach(control.port, control)

    def doubt(self, message: str, origin: Origin) -> StopError:
        return StopError(undecided(message, self.locate(origin)))

    def label(self, port: Port) -> str:
        return self.machine.port_name(port)

    def semaphore(self, counts: Counts, what: str, level: int = 0, most: int | None = None) -> Semaphore:
        return Semaphore(what, level, most)

    def view(self, memory: Memory, offset_bytes: int, type_: ValueType) -> Array:
        return self.storage.view(memory, offset_bytes, type_)

    def lock(self, key: Hashable) -> Semaphore:
        if key not in self._locks:
            state = self.machine.locks.get(key) or LockState(f"the undeclared lock {key}", 0, LOCK_MOST)
            self._locks[key] = self.semaphore(Counts.LOCK, state.what, state.initial, state.most)
        return self._locks[key]

    def sink(self, port: Port) -> StreamSink:
        if port not in self.sinks_by_port:
            name = self.label(port)
            room = self.semaphore(Counts.ROOM, f"room at the end of {name}")
            self.sinks_by_port[port] = StreamSink(room, self.semaphore(Counts.DATA, f"data on {name}"))
        return self.sinks_by_port[port]

    def cascade(self, receiver: Place | None) -> tuple[Semaphore, Semaphore, list[bytes]]:
        if receiver not in self._cascades:
            room = self.semaphore(Counts.ROOM, "room in the cascade", CASCADE_ENTRIES)
            self._cascades[receiver] = room, self.semaphore(Counts.DATA, "data on the cascade"), []
        return self._cascades[receiver]

    def channel(self, port: Port) -> DmaChannel:
        if port not in self.channels:
            storage = self.storage if self.has_data else None
            self.channels[port] = DmaChannel(
                port, self.label(port), storage, self.loop_range, self.touch, partial(send_packet, self)
            )
            self.attach(port, self.channels[port])
        return self.channels[port]

    def attach(self, port: Port, process: Process) -> None:
        if not port.sends:
            self.sink(port).room.add_producer(process)
        for route in self._routes[port]:
            sink = self.sink(route.target)
            sink.data.add_producer(process)
            if sink in self.control_ports:
                self._attach_to_control(route.target.tile, process)
            if sink.arbiter is not None:
                sink.arbiter.add_producer(process)
                sink.arbiter.consumers.add(process)

    def _attach_to_control(self, tile: Place, sender: Process) -> None:
        """Its packets may set the tile's locks, and ask for replies."""
        for key in (each for each in self.machine.locks if isinstance(each, tuple) and each[0] == tile):
            self.lock(key).add_producer(sender)
        for route in self._routes[Port(tile, "TileControl", 0, sends=True)]:
            self.sink(route.target).data.add_producer(sender)

    def progress(self, channel: DmaChannel) -> int:
        """In bytes. A receiver's count includes the part of a BD that has arrived."""
        return channel.moved if channel.port.sends else self.sink(channel.port).arrived

    def peers(self, port: Port) -> list[DmaChannel]:
        """The channels at the other end, if the streams carry only this one's bytes."""
        routes = [route for route in self.machine.routes if port in (route.source, route.target)]
        if any(route.packet or self.sink(route.target).arbiter for route in routes):
            return []
        others = (route.target if port.sends else route.source for route in routes)
        return [self.channels[other] for other in others if other in self.channels]

    def feeds_packet_flow(self, port: Port) -> bool:
        return any(route.packet for route in self._routes[port])

    def routes_from(self, port: Port, packet_id: int | None) -> list[Route]:
        """Without an id, all of them."""
        routes = self._routes[port]
        if packet_id is None:
            return routes
        return [each for each in routes if each.takes(packet_id)]

    def targets(self, port: Port, packet_id: int | None) -> Targets:
        if not (routes := self.routes_from(port, packet_id)):
            room = Semaphore("a flow that takes " + ("it" if packet_id is None else f"the packet id {packet_id}"))
            # With an option, aiecc routes a tile's controller id from its shim to its control port.
            device = self.machine.device
            controllers = [device.default_controller_id(row) for row in range(device.rows)]
            room.is_external = not port.tile[1] and packet_id in controllers
            return (StreamSink(room, Semaphore("")),), ()
        with_header = (route for route in routes if packet_id is not None and (route.keeps_header or not route.packet))
        sinks, header_sinks = ({self.sink(each.target): None for each in some} for some in (routes, with_header))
        return tuple(sinks), tuple(header_sinks)

    def load_task(
        self,
        channel: DmaChannel,
        origin: Origin,
        bds: Sequence[Bd],
        loops_to: int | None,
        runs: int,
        *,
        token: bool,
    ) -> QueuedTask:
        return QueuedTask(origin, tuple(self._load_bd(channel, each) for each in bds), loops_to, runs, token)

    def _load_bd(self, channel: DmaChannel, bd: Bd) -> LoadedBd:
        def lock_of(use: LockUse | None) -> tuple[Semaphore | None, int]:
            return (None, 0) if use is None else (self.lock(use.lock), use.value)

        locks_and_packet, shape = bd.locks_and_packet, bd.shape
        acquire, release = lock_of(locks_and_packet.acquire), lock_of(locks_and_packet.release)
        if acquire[0] is not None:
            acquire[0].consumers.add(channel)
        if release[0] is not None:
            release[0].add_producer(channel)
        sinks: tuple[StreamSink, ...] = (self.sink(channel.port),)
        header_sinks: tuple[StreamSink, ...] = ()
        if channel.port.sends:
            packet = locks_and_packet.packet
            sinks, header_sinks = self.targets(channel.port, packet and packet[1])
            if packet is None and self.feeds_packet_flow(channel.port):
                header_sinks = sinks  # Any of them, until the data shows which.
                self._headers_in.add(bd.memory.kind)
        if bd.memory.kind == "tile":
            reach = range(bd.offset_bits // 8, (bd.offset_bits + extent_bits(shape)) // 8)
            (self._sent if channel.port.sends else self._written)[bd.memory].append(reach)
        self.sends_to_unmodelled |= channel.port.sends and any(sink.room.is_external for sink in sinks)
        arbiters = tuple(sink.arbiter for sink in sinks if sink.arbiter is not None and channel.port.sends)
        length = shape.length * shape.element_bits // 8
        return LoadedBd(bd, length, *acquire, *release, sinks, header_sinks, arbiters)

    def restart(self, process: Process, steps: Steps) -> None:
        process.steps, process.waiting, process.loops = steps, None, []
        self.break_rounds()

    def is_on_a_stream(self, semaphore: Semaphore) -> bool:
        return any(semaphore in (sink.room, sink.data, sink.arbiter) for sink in self.sinks_by_port.values())

    def add_slack(self) -> None:
        if not self.has_slack:
            self.has_slack = True
            self.break_rounds()
            for sink in self.sinks_by_port.values():
                sink.room.level += STREAM_SLACK_BYTES

    @property
    def slack_bytes(self) -> int:
        return STREAM_SLACK_BYTES * self.has_slack

    @property
    def sinks(self) -> list[StreamSink]:
        return list(self.sinks_by_port.values())

    @property
    def locks_and_cascades(self) -> list[Semaphore]:
        arbiters = (sink.arbiter for sink in self.sinks_by_port.values() if sink.arbiter is not None)
        return [*self._locks.values(), *arbiters, *(each for both in self._cascades.values() for each in both[:2])]

    @property
    def physical_locks(self) -> list[Semaphore]:
        return [semaphore for semaphore in self._locks.values() if semaphore.most is not None]

    @property
    def has_contention(self) -> bool:
        arbiters = (sink.arbiter for sink in self.sinks_by_port.values() if sink.arbiter is not None)
        is_shared = any(len(semaphore.consumers) > 1 for semaphore in chain(self._locks.values(), arbiters))
        return is_shared or bool(self._headers_in)

    @property
    def activity(self) -> int:
        """The number of releases so far, of locks and streams."""
        streams = (semaphore for sink in self.sinks_by_port.values() for semaphore in (sink.room, sink.data))
        return sum(semaphore.releases for semaphore in chain(self._locks.values(), streams))

    @property
    def host_bytes(self) -> int:
        sent = (channel.moved for port, channel in list(self.channels.items()) if port.sends and not port.tile[1])
        return sum(sent) + sum(sink.arrived for port, sink in list(self.sinks_by_port.items()) if not port.tile[1])

    def loop_range(self, process: Process, start: int, end: int, step: int) -> Iterable[int]:
        """A `range` that raises IdleError if it runs long without moving host data."""
        if step < 1:
            raise ValueError(f"its step is {step}")
        if self.periods:
            return self.periods.turns(process, start, end, step)
        return self.checked_range(start, end, step, self.check_idle)

    def checked_range(self, start: int, end: int, step: int, check: Callable[[], None]) -> Iterable[int]:
        """If it is long, it calls `check` after every ITERATIONS_PER_CHECK turns."""
        if not self.turns_per_idle_check((end - start) // step):
            return range(start, end, step)

        def parts() -> Iterator[range]:
            for first in range(start, end, step * ITERATIONS_PER_CHECK):
                yield range(first, min(end, first + step * ITERATIONS_PER_CHECK), step)
                check()

        return chain.from_iterable(parts())

    def break_rounds(self) -> None:
        if self.periods:
            self.periods.break_rounds()

    def turns_per_idle_check(self, turns: int) -> int:
        # With data, a long loop may be doing sums. Without, only its waits are left.
        return ITERATIONS_PER_CHECK * (turns >= ENDLESS_TURNS if self.has_data else turns > ITERATIONS_PER_CHECK)

    def check_idle(self) -> None:
        moved, idle = self._idle
        self._idle = (moved, idle + ITERATIONS_PER_CHECK) if moved == self.host_bytes else (self.host_bytes, 0)
        self.iterations_left -= ITERATIONS_PER_CHECK
        if idle > MAX_IDLE_ITERATIONS or self.iterations_left < 0:
            raise IdleError

    def check_skip(self, periods: int, *, has_moved: bool) -> None:
        """A loop that stands for "for ever" does not end by being skipped."""
        if periods > (_MOST_PERIODS if has_moved else MAX_IDLE_ITERATIONS):
            raise IdleError
        self.check_idle()


class IdleError(Exception):
    """The array keeps running, and no host data moves."""
