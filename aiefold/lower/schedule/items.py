"""A runtime sequence as the scheduler sees it: pushes, waits, and ops that stay as they are."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from aiefold.access import BdLimits, Pattern, TileKind
from aiefold.access.planning import PlannedTask
from aiefold.model.bd import Memory, Origin
from aiefold.model.bd_attributes import Stated
from aiefold.model.sequence import AnyChannel, Configure, Event, Push, Wait


@dataclass(eq=False)
class ChannelQueue:
    """A channel that the sequence pushes to."""

    channel: AnyChannel
    sends: bool
    kind: TileKind
    #: The channels of a tile share its BD ids. These are the ones that this channel may use, best first.
    table: Hashable
    ids: list[int]
    depth: int
    #: Whether it is a shim's, and has a symbol.
    takes_memcpys: bool = False


class MergeKey(NamedTuple):
    """What transfers must share to become one."""

    #: Which of the sequence's memrefs it names. Two subviews may start at one place.
    buffer: int
    memory: Memory
    base_bits: int
    fields: BdLimits
    hints: Stated


@dataclass(eq=False)
class PushItem:
    """One push."""

    queue: ChannelQueue
    origin: Origin
    is_memcpy: bool
    bds: int
    length_bytes: int
    #: Its addresses in elements, if they are all that there is to it: no locks, packets or padding.
    data: MergeKey | None = None
    patterns: list[Pattern] = field(default_factory=list)
    #: The op to copy, by its place in the sequence, or else the task to write.
    source: int | PlannedTask | None = None
    wished_ids: tuple[int, ...] = ()
    #: Why mlir-aie or the hardware cannot take it as it is.
    fault: str | None = None


class AwaitItem(NamedTuple):
    """Everything pushed to the channel so far, up to this many bytes, must be done."""

    origin: Origin
    queue: ChannelQueue
    position_bytes: int


class KeptOp(NamedTuple):
    place: int
    #: Whether it does more than compute a value.
    has_effect: bool


Item = PushItem | AwaitItem | KeptOp


@dataclass(eq=False)
class ScheduledPush:
    item: PushItem
    ids: list[int]
    start_bytes: int
    token: bool

    @property
    def end_bytes(self) -> int:
        return self.start_bytes + self.item.length_bytes


class WaitFor(NamedTuple):
    origin: Origin
    push: ScheduledPush


class Free(NamedTuple):
    push: ScheduledPush


Action = ScheduledPush | WaitFor | Free | KeptOp


class Cost(NamedTuple):
    bds: int
    pushes: int
    tokens: int
    waits: int

    @classmethod
    def of(cls, events: Sequence[Event]) -> Self:
        bds = sum(len(each.task.chain) for each in events if isinstance(each, Configure))
        tokens = [each.token for each in events if isinstance(each, Push)]
        return cls(bds, len(tokens), sum(tokens), sum(isinstance(each, Wait) for each in events))

    @property
    def stream_bytes(self) -> int:
        """As aiecc writes them: a block write and a patch, a write, a masked write, and a wait."""
        return 96 * self.bds + 24 * self.pushes + 28 * self.tokens + 16 * self.waits
