"""A whole design as plain data, at the level of locks, descriptors and streams."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from aiefold.access import Device
from aiefold.errors import Position
from aiefold.model.bd import AnyBd, Bd, Memory, Origin
from aiefold.model.core_code import Code, Signature, ValueType
from aiefold.model.findings import Finding
from aiefold.model.packing import Packing
from aiefold.model.queues import Tokens, match_tokens
from aiefold.model.replay import BdWrite, Slot, Step
from aiefold.model.sequence import Channel, Event, Task
from aiefold.model.task_holds import Reuse, Taken, reuses

Place = tuple[int, int]


class LockState(NamedTuple):
    #: Completes "waits for ...".
    what: str
    initial: int
    #: None where mlir-aie has yet to choose how it is built.
    most: int | None = None
    #: Whether its author has given it an id, by which a kernel can name it.
    has_stated_id: bool = False


class Port(NamedTuple):
    """Where a stream starts or ends."""

    tile: Place
    bundle: str
    number: Hashable
    sends: bool

    @classmethod
    def of(cls, channel: Channel) -> "Port":
        return cls(channel.tile, "DMA", channel.number, bool(channel.direction))

    @property
    def name_in_tile(self) -> str:
        return f"{('S2MM', 'MM2S')[self.sends] if self.bundle == 'DMA' else self.bundle} {self.number}"

    def __str__(self) -> str:
        return f"{self.tile} {self.name_in_tile}"


class Route(NamedTuple):
    source: Port
    target: Port
    #: For a packet flow, its id and the bits of it that count.
    packet: tuple[int, int] | None = None
    keeps_header: bool = False

    def takes(self, packet_id: int) -> bool:
        """A circuit flow takes every packet."""
        return not self.packet or not (self.packet[0] ^ packet_id) & self.packet[1]


class Dma(NamedTuple):
    """A channel that runs by itself. The locks of its descriptors are keys of `Machine.locks`."""

    origin: Origin
    port: Port
    chain: tuple[Bd, ...]
    loops_to: int | None
    runs: int = 1
    pad_value: int = 0
    #: What a chain of causes calls it; None for one that only carries an ObjectFifo from tile to tile.
    name: str | None = None
    #: The size of the objects that it moves, if that is known and they are all alike.
    object_bytes: int | None = None
    #: How many entries of its chain each real BD stands for.
    copies: int = 1

    @property
    def descriptors(self) -> int:
        return len(self.chain) // self.copies


class PoolUse(NamedTuple):
    """The buffers and locks that mlir-aie makes for one set of objects."""

    origin: Origin
    #: The ObjectFifo that owns them and its end, or a pool.
    name: str
    at: int
    tile: Place
    objects: tuple[Memory, ...]
    object_bytes: int
    locks: int
    #: Whether two cores share them.
    is_shared: bool


def counts_room(lock: Hashable) -> bool:
    """Whether this is the lock of a pool that counts its free objects."""
    return isinstance(lock, tuple) and lock[-1] == "free"


class StaticBd(NamedTuple):
    """A BD id that the configuration uses."""

    origin: Origin
    #: Such as "@in" or "a static DMA".
    user: str
    is_stated: bool
    #: False where aiecc only may give out this id.
    is_certain: bool


class FifoPort(NamedTuple):
    """A core's end of an ObjectFifo."""

    objects: tuple[Memory, ...]
    #: The locks that it acquires and releases, if it has any, and by how much for each object.
    takes: Hashable
    gives: Hashable
    scale: int
    #: Where each object starts in its memory.
    offsets_bytes: tuple[int, ...]


class Core(NamedTuple):
    origin: Origin
    name: str
    tile: Place
    code: Code


class Extent(NamedTuple):
    """A buffer's place in its memory."""

    name: str
    start_bits: int
    size_bits: int


class Argument(NamedTuple):
    """A host buffer."""

    #: What the design calls it, if anything.
    name: str | None
    type: ValueType
    #: What `Memory("argument", ...)` calls it.
    number: int
    packing: Packing | None = None
    #: Its place among all the arguments, scalars included.
    place: int = 0
    #: The sides of its type, even where an element is no whole byte. Empty unless they are fixed.
    shape: tuple[int, ...] = ()

    @property
    def label(self) -> str:
        return f"%{self.name}" if self.name else f"argument {self.place}"

    def is_passed_by(self, end_bytes: int) -> bool:
        """Whether its type ends before that."""
        return -1 not in self.type.shape and end_bytes > self.type.size_bytes


def as_position(file: str, origin: Origin) -> Position:
    """The `locate` of a machine that has left MLIR's process, and whose origins are positions."""
    return origin if isinstance(origin, Position) else Position(file)


def _outline(part: Step | AnyBd | None) -> Hashable:
    """Without its place in the text, and in the host's memory."""
    if isinstance(part, Task):
        return part.channel, part.loops_to, part.runs, part.token, *part.ids, *map(_outline, part.chain)
    if isinstance(part, BdWrite):
        return part.tile, part.bd_id, _outline(part.bd)
    if isinstance(part, Bd) and part.memory.kind == "argument":
        return part.at(None, Memory("argument"), 0, part.bd_id)
    return None if part is None else (type(part).__name__, *part[1:])


@dataclass
class Machine:
    device: Device
    locate: Callable[[Origin], Position]
    #: The name of its `aie.device`, and the op of the sequence that loads that, if one does.
    configuration: str = ""
    load: Origin = None
    locks: dict[Hashable, LockState] = field(default_factory=dict)
    #: The bytes of each memory in the array, and what it holds at the start, by offset.
    memories: dict[Memory, int] = field(default_factory=dict)
    contents: list[tuple[Memory, int, bytes]] = field(default_factory=list)
    buffers: dict[Memory, list[Extent]] = field(default_factory=lambda: defaultdict(list))
    #: The memory and offset in bytes of each buffer whose address the design states.
    stated_addresses: set[tuple[Memory, int]] = field(default_factory=set)
    dmas: list[Dma] = field(default_factory=list)
    pools: list[PoolUse] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
    #: The name of each port that has one, such as "@in".
    names: dict[Port, str] = field(default_factory=dict)
    #: What the design calls each tile that it leaves the placer to choose.
    tile_names: dict[Place, str] = field(default_factory=dict)
    static_bds: dict[Slot, StaticBd] = field(default_factory=dict)
    fifo_ports: dict[Hashable, FifoPort] = field(default_factory=dict)
    cores: list[Core] = field(default_factory=list)
    #: The tile that each tile's cascade output goes to.
    cascades: dict[Place, Place] = field(default_factory=dict)
    kernels: dict[str, Signature] = field(default_factory=dict)
    arguments: list[Argument] = field(default_factory=list)
    #: The runtime sequence on its placed channels, and that replayed.
    events: list[Event] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    #: What reading it has shown. With any of these it is not run.
    findings: list[Finding] = field(default_factory=list)
    #: What leaves its data in doubt, though not its hangs.
    data_doubts: list[Finding] = field(default_factory=list)
    #: What keeps aiecc from building it, if that was asked. It can be run all the same.
    build_findings: list[Finding] = field(default_factory=list)

    @cached_property
    def tokens(self) -> Tokens:
        return match_tokens(self.steps)

    @cached_property
    def risky_reuses(self) -> dict[int, list[Reuse]]:
        """By their steps, those that do harm if they come too soon."""
        found: dict[int, list[Reuse]] = defaultdict(list)
        for reuse in reuses(self.steps, self.device, {(slot[:2], slot[2]) for slot in self.static_bds}):
            if not (
                reuse.is_unchanged or (reuse.what is Taken.BD and reuse.holder and reuse.holder.loops_to is not None)
            ):
                found[reuse.step].append(reuse)
        return found

    @cached_property
    def outline(self) -> Hashable:
        """Equal for two stages of a design that do the same to the array, as layers do with their own weights."""
        reused = ((each.step, each.what) for own in self.risky_reuses.values() for each in own)
        return self.configuration, *map(_outline, self.steps), *reused

    @property
    def trace_ports(self) -> set[Port]:
        return {route.target for route in self.routes if route.source.bundle == "Trace"}

    def pool_of(self, lock: Hashable) -> PoolUse | None:
        """The objects that a lock counts, if an ObjectFifo has it."""
        return next((each for each in self.pools if isinstance(lock, tuple) and lock[:2] == (each.name, each.at)), None)

    def tile_name(self, tile: Place) -> str:
        return self.tile_names.get(tile) or f"tile {tile}"

    def port_name(self, port: Port, *, by_place: bool = False) -> str:
        if port in self.names and not by_place:
            return self.names[port]
        return f"{port.name_in_tile} of {self.tile_names[port.tile]}" if port.tile in self.tile_names else str(port)

    def memory_name(self, memory: Memory) -> str:
        is_tile = memory.kind == "tile" and isinstance(memory.which, tuple)
        return self.tile_name(memory.which) if is_tile else str(memory)  # type: ignore[arg-type]
