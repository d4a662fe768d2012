"""A runtime sequence as ordered events. MLIR gives all kinds of them, and a stream the register-level ones."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from aiefold.access import Device
from aiefold.errors import Diagnostic, Position
from aiefold.model.bd import Bd, Origin, Unreadable

S2MM, MM2S = 0, 1
DIRECTIONS = ("S2MM", "MM2S")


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


@dataclass(eq=False, slots=True)
class Task:
    """A chain of descriptors as the source gives it. It may hold what no hardware can."""

    channel: AnyChannel
    chain: tuple[Bd | Unreadable, ...]
    #: The descriptor that follows the last, in a chain that never ends.
    loops_to: int | None = None
    is_memcpy: bool = False


class Configure(NamedTuple):
    origin: Origin
    task: Task


class Release(NamedTuple):
    """The task's descriptor ids may be used again."""

    origin: Origin
    task: Task


class Push(NamedTuple):
    origin: Origin
    channel: AnyChannel
    #: A task, or the id of the first descriptor.
    first: Task | int
    runs: int
    token: bool
    #: The packet id under which tokens must be sent, where the design gives one.
    controller: int | None = None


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


class Patch(NamedTuple):
    """Sets a shim descriptor's address to that of a host buffer plus an offset."""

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


class Opaque(NamedTuple):
    """An op that has no words yet, such as a write to a buffer without an address. Equal ones do the same."""

    origin: Origin
    target: Hashable
    value: Hashable
    #: Completes "it has ...".
    text: str
    #: Whether it is known to leave the sequence's queues and BDs alone, and not to block.
    is_understood: bool = True
    #: Whether aiecc makes something else of it before there is a stream, as it does of a trace.
    is_passed_over: bool = False


Instruction = Wait | Write | BlockWrite | Patch | Poll | UpdateRegister | LoadPdi | Preempt | CreateScratchpad | Other
Event = Configure | Release | Push | Instruction | Opaque


class RuntimeSequence(NamedTuple):
    name: str
    device: Device
    events: list[Event]
    locate: Callable[[Origin], Position]
    #: The descriptor ids that static DMAs hold, by tile.
    static_ids: dict[tuple[int, int], set[int]]
    #: For a sequence that was a stream: its first two words, where they are not what its device gives,
    #: and by their place in `events` the words of instructions that hold more than the event says.
    header: tuple[int, int] | None
    exact_words: dict[int, tuple[int, ...]]
    #: The flow that its patches were written for, if it says.
    flow: str | None = None
    #: What its source has that is in no stream, or is in doubt.
    warnings: tuple[Diagnostic, ...] = ()
