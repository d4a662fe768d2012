"""A device as its design states it, however faulty: before tiles are placed and ObjectFifos are lowered.

A tile is its index in `DeviceModel.tiles`. An origin is what `locate` turns into a position.
"""

from collections.abc import Hashable, Iterable, Mapping
from math import prod
from typing import NamedTuple

from aiefold.access import Device, Dims, TileKind
from aiefold.model.bd import Origin
from aiefold.model.core_code import ValueType
from aiefold.model.pools import StatedPools
from aiefold.model.sequence import Channel, Task


class Tile(NamedTuple):
    origin: Origin
    #: None for one that has no DMA, or is no tile at all.
    kind: TileKind | None
    column: int | None
    row: int | None
    is_logical: bool
    #: The name of its value, such as "%shim".
    label: str | None
    #: Its `allocation_scheme`.
    scheme: str | None = None

    @property
    def is_loose(self) -> bool:
        """Whether the placer has a coordinate to choose."""
        return self.column is None or self.row is None


class Buffer(NamedTuple):
    origin: Origin
    #: What a `Memory` calls it while it has no address.
    name: Hashable
    label: str | None
    #: None for an external buffer.
    tile: int | None
    type: ValueType
    address: int | None
    #: As MLIR prints it.
    initial: str | None
    #: The tiles whose cores use it. Only the placer asks, so they are read only beside logical tiles.
    users: tuple[int, ...] = ()
    bank: int | None = None
    is_aligned: bool = True


class CoreMemory(NamedTuple):
    """What a core reserves on its tile. None stands for an attribute that is absent."""

    origin: Origin
    tile: int
    stack_bytes: int | None
    stack_address: int | None
    stack_bank: int | None
    #: For its static data, unless that is already a buffer.
    data_bytes: int | None


class LastTile(NamedTuple):
    """The last `aie.tile` in the text, and the tiles whose cores and static DMAs stand before it."""

    tile: int
    cores: frozenset[int]
    dmas: frozenset[int]
    is_used: bool = False


class Lock(NamedTuple):
    origin: Origin
    #: What a BD or a core calls it while it has no number.
    name: Hashable
    label: str | None
    tile: int
    number: int | None
    initial: int


class FifoEnd(NamedTuple):
    tile: int
    #: Of an object. The shape is empty unless it is fixed.
    type: ValueType
    shape: tuple[int, ...]
    #: As stated, which is not always what mlir-aie builds.
    depth: int
    dims: Dims
    #: The elements of each BD that gets these dimensions: an object's, or in a link each segment's.
    #: Empty where releases differ in that, or padding or windows depend on the dimensions as they are.
    lengths: tuple[int, ...]
    #: The DMA channel that it is pinned to.
    channel: int | None = None

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def element_bits(self) -> int:
        return self.type.element_bits


class Fifo(NamedTuple):
    origin: Origin
    #: Such as "@in".
    name: str
    #: The producer, then the consumers.
    ends: tuple[FifoEnd, ...]
    has_own_depths: bool
    repeat_count: int | None
    iter_count: int | None
    #: The first objects, as MLIR prints them.
    initial: tuple[str, ...]
    padding: tuple[tuple[int, int], ...]
    pad_value: int
    #: Whether an attribute keeps neighbours from sharing its objects.
    needs_dma: bool
    needs_shared_memory: bool
    is_packet: bool
    has_locks: bool
    is_plio: bool
    #: The stream port of the producer's core and of a consumer's, where it uses that and no DMA.
    stream_ports: tuple[int | None, int | None]
    #: Attributes that aiefold does not know, which may mean anything.
    unknown: Mapping[str, str]
    #: Why mlir-aie cannot build it, and then its types and dimensions as they are written.
    flaw: tuple[str, Hashable] | None

    @property
    def is_runnable(self) -> bool:
        return not (self.flaw or self.unknown or self.is_plio)

    @property
    def repeat(self) -> int:
        return self.repeat_count or 1


class Link(NamedTuple):
    origin: Origin
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    #: None where the attribute is absent.
    src_offsets: tuple[int, ...] | None
    dst_offsets: tuple[int, ...] | None
    #: Whether its several inputs or outputs take turns with whole objects.
    takes_turns: bool
    unknown: Mapping[str, str]


class TilePort(NamedTuple):
    tile: int
    bundle: str
    number: int | None
    sends: bool


class Flow(NamedTuple):
    origin: Origin
    sources: tuple[TilePort, ...]
    targets: tuple[TilePort, ...]
    #: For a packet flow, its id and the bits of it that count.
    packet: tuple[int, int] | None = None
    keeps_header: bool = False


class Cascade(NamedTuple):
    origin: Origin
    source: int
    #: A tile, or once it is lowered the step in columns and rows to that.
    target: int | tuple[int, int]


class Allocation(NamedTuple):
    """A name for a shim's channel."""

    name: str
    #: Before 1.3 it had a column and no tile.
    tile: int | None
    column: int | None
    sends: bool
    number: int | None
    #: The header's type and id for each BD that states none.
    packet: tuple[int, int] | None

    @property
    def channel(self) -> Channel | None:
        return (
            None
            if self.column is None or self.number is None
            else Channel(self.column, 0, int(self.sends), self.number)
        )


class StaticDma(NamedTuple):
    """What the configuration, and not the runtime sequence, has a channel do."""

    #: Its channel has a name, such as "(0, 1) MM2S 0", that another copy of the design shares.
    task: Task
    port: TilePort
    pad_value: int
    is_in_order: bool
    #: False for an `aie.dma`, whose BDs aiecc neither shortens nor adds to.
    is_in_blocks: bool = True


class Unread(NamedTuple):
    """The first op of a kind that the model has no place for."""

    origin: Origin
    name: str
    #: Why the design cannot be run with it, if so.
    obstacle: str | None
    connects_tiles: bool
    #: Whether it is a setting that no switch can make, and not merely beyond us.
    is_fault: bool = False


def why_unknown(attributes: Iterable[str]) -> str:
    return f"aiefold does not know what the attribute '{min(attributes)}' does"


class DeviceModel(NamedTuple):
    target: Device
    #: The release of mlir-aie whose placer it will meet, and whether that splits a task of too many runs for a push.
    placer_release: str
    splits_long_repeats: bool
    #: Whether its ObjectFifos meet the lowering of 1.4.3 and later. None where the text suits earlier releases too.
    has_pools_lowering: bool | None
    #: Whether the text suits the newest release, and so may use forms that no release is confirmed to have.
    may_be_newest: bool
    tiles: tuple[Tile, ...]
    buffers: tuple[Buffer, ...]
    locks: tuple[Lock, ...]
    fifos: Mapping[str, Fifo]
    links: tuple[Link, ...]
    pools: StatedPools
    flows: tuple[Flow, ...]
    cascades: tuple[Cascade, ...]
    allocations: Mapping[str, Allocation]
    dmas: tuple[StaticDma, ...]
    #: By tile, the ids that its static BDs have been given.
    static_ids: Mapping[int, frozenset[int]]
    #: Their programs are read only for a run.
    cores: tuple[CoreMemory, ...]
    #: By ObjectFifo, the tile that `aie.objectfifo.allocate` puts its objects on.
    delegates: Mapping[str, int]
    last_tile: LastTile
    unread: tuple[Unread, ...]
    #: Its first trace op. aiecc lowers those to a flow and a task.
    trace: Origin
    #: The newest release that reads it, such as (1, 4, 3).
    newest_release: tuple[int, ...] = ()
    #: Each tile whose trace is yet to be routed, and the op that asks for it.
    traced: tuple[tuple[int, Origin], ...] = ()

    def with_fifos(self, fifos: Iterable[Fifo]) -> "DeviceModel":
        """These take the place of those with their names."""
        return self._replace(fifos={**self.fifos, **{each.name: each for each in fifos}})

    def links_of(self, fifo: Fifo) -> list[Link]:
        return [link for link in self.links if fifo.name in link.inputs or fifo.name in link.outputs]

    @property
    def static_tasks(self) -> dict[str, Task]:
        return {str(dma.task.channel): dma.task for dma in self.dmas}
