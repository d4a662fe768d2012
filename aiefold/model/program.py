"""One design or stream, as every command reads it."""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from aiefold.errors import AiefoldError, Position, UndecidedError
from aiefold.model.bd import Origin, Unreadable
from aiefold.model.core_code import CoreProgram
from aiefold.model.device import DeviceModel, TilePort
from aiefold.model.machine import Argument
from aiefold.model.pieces import Piece
from aiefold.model.sequence import AnyChannel, Configure, Event, Opaque, RuntimeSequence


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

    arguments: Sequence[Argument]
    #: For each channel that a task names by a tile without a place.
    ports: Mapping[AnyChannel, TilePort]
    #: The channels on which each run of a BD ends a packet.
    packet_senders: Container[AnyChannel]
    #: Of each argument that a host may pass twice, by its number.
    element_types: Mapping[int, str]
    aliases: Sequence[Alias]
    #: A call of the sequence that may not find the array as it was configured.
    late_call: Origin


class Program(NamedTuple):
    """One runtime sequence and its device. A stream has only the sequence, and a device may have none."""

    locate: Callable[[Origin], Position]
    sequence: RuntimeSequence | None
    device: DeviceModel | None = None
    surroundings: Surroundings | None = None
    #: Cores take long to read, and only a run needs them.
    read_cores: Callable[[], list[CoreProgram]] = list
    #: Those that may run on the same configuration of the array. None stands for one that cannot be followed.
    read_other_sequences: Callable[[], list["Program | None"]] = list
    #: For a design whose weights are packed, or that is compared with one: what a channel's pieces stand for.
    seen_through: Callable[[AnyChannel, list[Piece]], list[Piece]] | None = None

    @property
    def events(self) -> Sequence[Event]:
        return self.sequence.events if self.sequence else ()

    def with_events(self, events: Iterable[Event]) -> "Program":
        assert self.sequence is not None
        return self._replace(sequence=self.sequence._replace(events=list(events)))

    def require_words(self) -> RuntimeSequence:
        """Raises UndecidedError if an op of the sequence cannot be made instructions yet."""
        if self.sequence is None:
            raise AiefoldError("the design has no runtime sequence", self.locate(None))
        for event in self.sequence.events:
            if isinstance(event, Opaque) and event.why_unread:
                raise UndecidedError(event.why_unread, self.locate(event.origin))
        return self.sequence

    def require_understood(self) -> None:
        """Raises UndecidedError if an op of the sequence may make transfers unseen."""
        for event in self.events:
            if isinstance(event, Opaque) and not event.is_understood:
                raise UndecidedError(event.text, self.locate(event.origin))

    def require_readable(self) -> None:
        """Raises UndecidedError if the addresses of a BD are not known."""
        tasks = [event.task for event in self.events if isinstance(event, Configure)]
        for task in (*tasks, *(dma.task for dma in (self.device.dmas if self.device else ()))):
            for bd in (each for each in task.chain if isinstance(each, Unreadable)):
                raise UndecidedError(f"cannot compare this transfer: {bd.why}", self.locate(bd.origin))
