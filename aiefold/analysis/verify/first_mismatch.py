"""Where two channels first differ, decided on their patterns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from aiefold.access import Pattern
from aiefold.model.bd import Bd, Memory, Unreadable
from aiefold.model.pieces import Piece
from aiefold.model.sequence import Channel, Task

#: Most channels of a design move the same patterns at other offsets.
_first_difference = lru_cache(maxsize=4096)(Pattern.first_difference)


class PlaceInPiece(NamedTuple):
    piece: Piece
    address_bits: int


class Mismatch(NamedTuple):
    #: How much agrees before it.
    position_bits: int
    #: None for a side that has ended.
    first: PlaceInPiece | None
    second: PlaceInPiece | None

    @property
    def doubt(self) -> tuple[int, str] | None:
        """The side that may not really differ, and why; None if the two surely do."""
        sources = [place and place.piece.source for place in (self.first, self.second)]
        for side, source in enumerate(sources):
            if isinstance(source, Unreadable):
                return side, source.why
            if source and source.kind == "unknown" and sources[1 - side]:
                return side, str(source.which)
            if (
                source
                and source.kind == "buffer"
                and isinstance(other := sources[1 - side], Memory)
                and other.kind in ("tile", "address")
            ):
                return side, f"{source} has no address yet"
        return None


def pieces_of(transfers: Sequence[Task]) -> list[Piece]:
    """What one channel moves, with a mark wherever the register reference leaves open what the hardware does."""
    pieces: list[Piece] = []
    for number, transfer in enumerate(transfers, 1):
        if any(map(_starts_past_wrap, transfer.chain)):
            transfer = replace(transfer, chain=[_or_unreadable(each) for each in transfer.chain])
        if _breaks_off(transfer) and (transfer.runs > 1 or number < len(transfers)):
            why = "it comes to a BD that is not valid, and may stop there"
            mark = Unreadable(transfer.origin, why, ("not valid", transfer.runs))
            transfer = replace(transfer, chain=[*transfer.chain, mark], runs=1)
        pieces += transfer.pieces
    return pieces


def _starts_past_wrap(descriptor: Bd | Unreadable) -> bool:
    return isinstance(descriptor, Bd) and descriptor.first_iteration >= descriptor.shape.iteration.size


def _or_unreadable(descriptor: Bd | Unreadable) -> Bd | Unreadable:
    if not (isinstance(descriptor, Bd) and _starts_past_wrap(descriptor)):
        return descriptor
    facts = (descriptor.memory, descriptor.offset_bits, descriptor.shape, descriptor.first_iteration)
    return Unreadable(descriptor.origin, "its iteration counter starts past the iteration's wrap", facts)


def _breaks_off(transfer: Task) -> bool:
    """A pushed chain leaves out a descriptor that is not valid, so its last one then points to nothing."""
    if transfer.loops_to is not None or not isinstance(transfer.channel, Channel):
        return False
    return not transfer.chain or (isinstance(last := transfer.chain[-1], Bd) and last.next_bd_id is not None)


def first_mismatch(first: Sequence[Piece], second: Sequence[Piece]) -> Mismatch | None:
    """Exact, however the two are cut into pieces, in time that does not depend on their lengths."""
    i = j = done_first = done_second = 0

    def mismatch(ahead: int) -> Mismatch:
        position = sum(piece.pattern.length for piece in first[:i] if isinstance(piece.source, Memory))
        places = (_place(first, i, done_first + ahead), _place(second, j, done_second + ahead))
        return Mismatch(position + done_first + ahead, *places)

    while i < len(first) and j < len(second):
        one, other = first[i], second[j]
        if not _same_source(one.source, other.source):
            return mismatch(0)
        if not (done_first or done_second) and one[1:3] == other[1:3]:
            i, j = i + 1, j + 1
            continue
        a, b = _placed(one), _placed(other)
        count = min(a.length - done_first, b.length - done_second)
        base = min(a.offset, b.offset)
        a, b = (Pattern(each.dims, each.offset - base) for each in (a, b))
        if (ahead := _first_difference(a, done_first, b, done_second, count)) is not None:
            return mismatch(ahead)
        finished_first, done_first = divmod(done_first + count, a.length)
        finished_second, done_second = divmod(done_second + count, b.length)
        i, j = i + finished_first, j + finished_second
    return mismatch(0) if i < len(first) or j < len(second) else None


def _same_source(one: Memory | Unreadable, other: Memory | Unreadable) -> bool:
    if isinstance(one, Memory) or isinstance(other, Memory):
        return one == other
    return one.facts == other.facts


def _placed(piece: Piece) -> Pattern:
    return Pattern(piece.pattern.dims, piece.pattern.offset + piece.offset_bits)


def _place(pieces: Sequence[Piece], index: int, position: int) -> PlaceInPiece | None:
    return PlaceInPiece(pieces[index], _placed(pieces[index]).address(position)) if index < len(pieces) else None
