"""All that `verify` knows of one design or stream."""

from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from typing import NamedTuple

from aiefold.access import Pattern
from aiefold.errors import Position
from aiefold.model.bd import Bd, Origin, Unreadable
from aiefold.model.findings import Finding
from aiefold.model.machine import Machine
from aiefold.model.pieces import Piece
from aiefold.model.sequence import AnyChannel, Channel, RuntimeSequence


class Chain(NamedTuple):
    links: tuple[Bd | Unreadable, ...]
    #: The descriptor that follows the last, in a chain that never ends.
    loops_to: int | None


class StaticDma(NamedTuple):
    """What the configuration, and not the runtime sequence, has a channel do."""

    origin: Origin
    chain: Chain
    runs: int


class FifoEnd(NamedTuple):
    element_bits: int
    #: The elements of the object, and the order in which this end's DMA visits them.
    elements: int
    order: tuple[Pattern, ...]


class Fifo(NamedTuple):
    origin: Origin
    #: The producer, then the consumers.
    ends: tuple[FifoEnd | Unreadable, ...]
    #: How often objects are sent, and where they go on: what must simply be equal.
    settings: dict[str, str]
    #: Attributes that aiefold does not know, which may mean anything.
    unknown: dict[str, str]


class Configuration(NamedTuple):
    """The part of a device that is not in its instruction stream."""

    fifos: dict[str, Fifo]
    static_dmas: dict[str, StaticDma]
    #: The channel of each shim allocation.
    allocations: dict[str, Channel]


class Line(NamedTuple):
    """An op of a design, in a form that does not depend on names of values or on locations."""

    origin: Origin
    name: str
    #: Its attributes by name, and its operands, types, successors and place.
    parts: dict[str, Hashable]
    #: Whether a core runs it.
    is_code: bool


class Alias(NamedTuple):
    """Two arguments of a sequence, by their numbers, that are parts of one buffer."""

    first: int
    second: int
    #: How far behind the first the second starts, if that is known.
    shift_bytes: int | None
    #: Whether a caller in the design passes them so. Otherwise a host may.
    is_shown: bool = True


class Surroundings(NamedTuple):
    """What a design says of a sequence beyond its events."""

    #: The tile and direction that aiecc will give each channel that has none. Only the number's parity is real.
    homes: Mapping[AnyChannel, Channel]
    #: The channels on which each run of a BD ends a packet.
    packet_senders: Container[AnyChannel]
    #: Of each argument that a host may pass twice, by its number.
    element_types: Mapping[int, str]
    aliases: Sequence[Alias]
    #: Whether aiecc makes several pushes of a task that runs more often than one can.
    splits_long_repeats: bool
    #: The design as the simulator takes it, with no limit on the sequence's queues and BDs.
    read_machine: Callable[[], Machine | Finding]


class Program(NamedTuple):
    locate: Callable[[Origin], Position]
    sequence: RuntimeSequence | None
    #: None for a stream.
    configuration: Configuration | None
    #: For a design whose weights are packed, or that is compared with one: what a channel's pieces stand for.
    seen_through: Callable[[AnyChannel, list[Piece]], list[Piece]] | None = None
    #: None for a stream.
    surroundings: Surroundings | None = None
