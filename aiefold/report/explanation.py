"""What `explain` returns: plain data, with positions in the place of MLIR's locations."""

from dataclasses import dataclass

from aiefold.access import Dims, Pattern
from aiefold.errors import Diagnostic, Position
from aiefold.report.prediction import Prediction


@dataclass(frozen=True)
class NamedBuffer:
    """A host buffer, or an object of an ObjectFifo."""

    name: str
    element_bits: int
    #: Empty where it is not known.
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Figures:
    """A run is a stretch of consecutive addresses within one push."""

    bytes: int
    pushes: int
    #: The descriptors in the chains of those pushes.
    bds: int
    shortest_run_bytes: int | None
    #: Half of the bytes move in runs that are no longer than this.
    typical_run_bytes: int | None
    #: The pushes whose addresses are not known. They are in no figure but `pushes` and `bds`.
    uncounted_pushes: int


@dataclass(frozen=True)
class ChannelUse:
    name: str
    #: Its tile, direction and number, once it has them.
    place: str | None
    #: What it does to its buffers: "read" or "write".
    access: str | None
    buffers: tuple[str, ...]
    figures: Figures
    position: Position


@dataclass(frozen=True)
class AccessOrder:
    """The patterns on one buffer that differ only in their offset."""

    buffer: NamedBuffer
    #: The first of them, in normal form, in elements of the buffer.
    pattern: Pattern
    users: tuple[str, ...]
    count: int
    position: Position


@dataclass(frozen=True)
class Advice:
    code: str
    message: str
    remedy: str
    #: What others have measured, and who.
    evidence: str
    position: Position


@dataclass(frozen=True)
class TileUse:
    name: str
    #: "shim", "mem" or "core".
    kind: str
    #: None until a logical tile is placed.
    column: int | None
    row: int | None


@dataclass(frozen=True)
class Taker:
    name: str
    amount: int


@dataclass(frozen=True)
class Usage:
    used: int
    available: int
    takers: tuple[Taker, ...]


@dataclass(frozen=True)
class TileBudget:
    """Of a tile of the array, which several logical tiles may share."""

    name: str
    kind: str
    memory_bytes: Usage
    s2mm_channels: Usage
    mm2s_channels: Usage
    #: Those of ObjectFifos and static DMAs. The sequence has the rest.
    bds: Usage
    locks: Usage

    @property
    def usages(self) -> tuple[Usage, ...]:
        return self.memory_bytes, self.s2mm_channels, self.mm2s_channels, self.bds, self.locks


@dataclass(frozen=True)
class ConnectionEnd:
    #: An index into `Explanation.tiles`.
    tile: int
    #: A flow's bundle and channel.
    port: str | None = None
    object_bytes: int | None = None
    dims: Dims = ()


@dataclass(frozen=True)
class Connection:
    name: str
    #: "objectfifo", "flow", "packet flow" or "cascade".
    kind: str
    sources: tuple[ConnectionEnd, ...]
    targets: tuple[ConnectionEnd, ...]
    #: The host buffers whose data it carries, as far as links and mem tile buffers show.
    buffers: tuple[str, ...]
    position: Position


@dataclass(frozen=True)
class Explanation:
    file: str
    device: str
    sequence: str | None
    channels: tuple[ChannelUse, ...]
    total: Figures
    advice: tuple[Advice, ...]
    tiles: tuple[TileUse, ...]
    budgets: tuple[TileBudget, ...]
    connections: tuple[Connection, ...]
    #: The runtime sequence's, the most bytes first, and then those of the dimension lists.
    orders: tuple[AccessOrder, ...]
    #: What the figures leave out.
    warnings: tuple[Diagnostic, ...]
    prediction: Prediction | None = None
    #: Why there is no prediction.
    untimed: Diagnostic | None = None

    @property
    def time_us(self) -> float | None:
        """Predicted."""
        return self.prediction.time_us if self.prediction else None
