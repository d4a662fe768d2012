"""A runtime sequence as ordered events. MLIR gives all kinds of them, and a stream the register-level ones."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from aiefold.access import Device
from aiefold.access.registers import WORD_BYTES, WORD_MASK
from aiefold.errors import Diagnostic, Position
from aiefold.model.bd import PLAIN, AnyBd, Bd, Origin
from aiefold.model.pieces import Piece, chain_pieces

S2MM, MM2S = 0, 1
DIRECTIONS = ("S2MM", "MM2S")
_ENDLESS_BYTES = 2**48


class Channel(NamedTuple):
    column: int
    row: int
    direction: int
    number: int

    @property
    def tile(self) -> tuple[int, int]:
        return self.column, self.row

    def __str__(self) -> str:
        return f"({self.column}, {self.row}) {DIRECTIONS[self.direction]} {self.number}"


class Unallocated(NamedTuple):
    """A channel that has no place yet, such as the shim end of an ObjectFifo."""

    name: str

    def __str__(self) -> str:
        return self.name


AnyChannel = Channel | Unallocated


@dataclass(frozen=True, eq=False)
class Task:
    """A chain of BDs on a channel, as it is configured or as a push starts it. It may hold what no hardware can.

    It equals only itself: that is how events say which task they mean.
    """

    origin: Origin
    channel: AnyChannel
    chain: Sequence[AnyBd]
    #: The BD that follows the last, in a chain that never ends.
    loops_to: int | None = None
    runs: int = 1
    token: bool = False
    #: The id of each BD, from a replay that was asked for them.
    ids: Sequence[int] = ()
    is_memcpy: bool = False

    @property
    def bds(self) -> list[Bd]:
        """Those of its chain that can be read."""
        return [each for each in self.chain if isinstance(each, Bd)]

    @property
    def pieces(self) -> list[Piece]:
        return chain_pieces(self.chain, self.loops_to, self.runs)

    @property
    def length_bytes(self) -> int:
        """A BD that cannot be read counts for one."""
        if self.loops_to is not None:
            return _ENDLESS_BYTES
        return self.runs * sum(each.length_bits if isinstance(each, Bd) else 8 for each in self.chain) // 8

    @property
    def locks_and_packets(self) -> Hashable:
        """Those of each run, with the bits that lie between them; None if it has none."""
        if all(each.locks_and_packet == PLAIN for each in self.bds):
            return None
        return self.runs, tuple((each.locks_and_packet, each.length_bits) for each in self.bds)


def pushed_tasks(steps: Iterable[object]) -> Iterator[tuple[Task, Channel]]:
    """The tasks among a replay's steps whose channel has its place."""
    return ((each, each.channel) for each in steps if isinstance(each, Task) and isinstance(each.channel, Channel))


class Configure(NamedTuple):
    origin: Origin
    task: Task


class Release(NamedTuple):
    """The task's BD ids may be used again."""

    origin: Origin
    task: Task


class Push(NamedTuple):
    origin: Origin
    channel: AnyChannel
    #: A task, or the id of the first BD.
    first: Task | int
    #: These two may differ from those that the task was configured with.
    runs: int
    token: bool
    #: The packet id under which tokens must be sent, where the design gives one.
    controller: int | None = None

    def starting(self, chain: Sequence[AnyBd], loops_to: int | None, ids: Sequence[int] = ()) -> Task:
        """The task that the channel gets, if the push finds these BDs."""
        return Task(self.origin, self.channel, chain, loops_to, self.runs, self.token, ids)


class Wait(NamedTuple):
    """Takes one token from a channel, and from the same one on each tile of a rectangle."""

    origin: Origin
    channel: AnyChannel
    columns: int = 1
    rows: int = 1
    for_task: bool = False


class Write(NamedTuple):
    origin: Origin
    address: int
    value: int
    mask: int | None = None


class BlockWrite(NamedTuple):
    origin: Origin
    address: int
    words: tuple[int, ...]
    #: Whether the instruction repeats the tile's coordinates, which nothing reads.
    names_tile: bool = False


def words_of(write: Write | BlockWrite) -> Iterator[tuple[int, int, int]]:
    """The address, the value and the mask of each word."""
    if isinstance(write, Write):
        return iter([(write.address, write.value, WORD_MASK if write.mask is None else write.mask)])
    return ((write.address + index * WORD_BYTES, word, WORD_MASK) for index, word in enumerate(write.words))


class Patch(NamedTuple):
    """Sets a shim BD's address to that of a host buffer plus an offset."""

    origin: Origin
    address: int
    argument: int
    offset_bytes: int


class Poll(NamedTuple):
    origin: Origin
    address: int
    value: int
    mask: int


class UpdateRegister(NamedTuple):
    """Adds to a register a function of one entry of the scratchpad."""

    origin: Origin
    address: int
    entry: int
    function: int
    function_argument: int


class LoadPdi(NamedTuple):
    origin: Origin
    #: None for the sequence's own device, before aiecc has given that its id.
    pdi_id: int | None
    size_bytes: int
    address: int


class Preempt(NamedTuple):
    origin: Origin
    level: int


class CreateScratchpad(NamedTuple):
    origin: Origin
    usage: int
    size_bytes: int


class Other(NamedTuple):
    """An instruction that touches no DMA, such as a timer's, as its words."""

    origin: Origin
    words: tuple[int, ...]


class Unplaced(NamedTuple):
    """A word of a buffer that has no address yet, or a lock that has no number. Its `Opaque` has a value and a mask."""

    name: Hashable
    #: None for a lock.
    offset_bytes: int | None


class TraceBuffer(NamedTuple):
    """Where a trace is to go. It is the value of an `Opaque`."""

    size_bytes: int
    #: None for behind the end of the last.
    argument: int | None
    #: Of the shim that writes it.
    column: int


class Opaque(NamedTuple):
    """An op that has no words yet, such as a write to a buffer without an address. Equal ones do the same."""

    origin: Origin
    target: Hashable
    value: Hashable
    #: Completes "it has ...".
    text: str
    #: Whether it is known to leave the sequence's queues and BDs alone, and not to block.
    is_understood: bool = True
    #: Why it has no words. None for an op that is in no stream, as a control packet is.
    why_unread: str | None = None


Instruction = Wait | Write | BlockWrite | Patch | Poll | UpdateRegister | LoadPdi | Preempt | CreateScratchpad | Other
Event = Configure | Release | Push | Instruction | Opaque


class RuntimeSequence(NamedTuple):
    name: str
    device: Device
    events: list[Event]
    locate: Callable[[Origin], Position]
    #: The BD ids that static DMAs hold, by tile.
    static_ids: dict[tuple[int, int], set[int]]
    #: For a sequence that was a stream: its first two words, where they are not what its device gives,
    #: and by their place in `events` the words of instructions that hold more than the event says.
    header: tuple[int, int] | None
    exact_words: dict[int, tuple[int, ...]]
    #: The flow that its patches were written for, if it says.
    flow: str | None = None
    #: What its source has that is in no stream, or is in doubt.
    warnings: tuple[Diagnostic, ...] = ()


def task_pushes(events: Iterable[Event]) -> list[tuple[Push, Task]]:
    """Those that start a configured task, and not a BD by its id."""
    return [(each, each.first) for each in events if isinstance(each, Push) and isinstance(each.first, Task)]


def on_channels(events: Iterable[Event], place: Callable[[AnyChannel, Origin], AnyChannel]) -> Iterator[Event]:
    """The same events, each on the channel that `place` gives for its own."""
    moved: dict[Task | int, Task] = {}
    for event in events:
        if isinstance(event, (Push, Wait)):
            if (channel := place(event.channel, event.origin)) != event.channel:
                event = event._replace(channel=channel)
                if isinstance(event, Push):
                    event = event._replace(first=moved.get(event.first, event.first))
        elif isinstance(event, Configure):
            if (channel := place(event.task.channel, event.origin)) != event.task.channel:
                moved[event.task] = replace(event.task, channel=channel)
                event = Configure(event.origin, moved[event.task])
        elif moved and isinstance(event, Release):
            event = Release(event.origin, moved.get(event.task, event.task))
        yield event
