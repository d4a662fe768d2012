"""Adds up what the transfers of a runtime sequence move: by channel, by pattern and in all."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import groupby
from math import gcd
from typing import NamedTuple

from aiefold.access import WORD_BITS, Dim, Dims, Pattern
from aiefold.errors import Diagnostic, Position
from aiefold.model.bd import Memory, Origin, Unreadable
from aiefold.model.pieces import Piece
from aiefold.model.sequence import AnyChannel, Channel, Task
from aiefold.report.advice import Adviser
from aiefold.report.explanation import AccessOrder, Advice, ChannelUse, Figures, NamedBuffer
from aiefold.report.runs import count_runs, weighted_median


class Named(NamedTuple):
    """What the rest of the design says of a channel."""

    name: str
    access: str | None


@dataclass
class _Tally:
    pushes: int = 0
    bds: int = 0
    uncounted: int = 0
    #: By their length in bits.
    runs: Counter[int] = field(default_factory=Counter)

    def figures(self) -> Figures:
        bits = sum(length * count for length, count in self.runs.items())
        shortest, typical = (
            each and -(-each // 8) for each in (min(self.runs, default=None), weighted_median(self.runs))
        )
        return Figures(-(-bits // 8), self.pushes, self.bds, shortest, typical, self.uncounted)


class Traffic:
    def __init__(
        self,
        locate: Callable[[Origin], Position],
        buffers: Mapping[Memory, NamedBuffer],
        names: Mapping[AnyChannel, Named],
    ) -> None:
        self._locate = cache(locate)
        self._buffers, self._names = buffers, names
        self._total = _Tally()
        self._tallies: dict[AnyChannel, _Tally] = defaultdict(_Tally)
        self._first_push: dict[AnyChannel, Position] = {}
        self._touched: dict[AnyChannel, dict[str, None]] = defaultdict(dict)
        self._advisers: dict[tuple[str, str | None], Adviser] = {}
        self._uses: dict[tuple[NamedBuffer, Dims], tuple[Piece, Counter[str]]] = {}
        #: Each reason for leaving a push out, with the first place where it holds.
        self._gaps: dict[str, Position] = {}

    def add(self, transfer: Task) -> None:
        channel, pieces = transfer.channel, transfer.pieces
        if channel not in self._first_push:
            self._first_push[channel] = self._locate(transfer.origin)
        for link in transfer.chain:
            if not isinstance(link, Unreadable):
                self._touched[channel][self._buffer(link.memory).name] = None
        gap = next((piece.source for piece in pieces if isinstance(piece.source, Unreadable)), None)
        if gap is not None:
            self._gaps.setdefault(gap.why, self._locate(gap.origin))
        runs = Counter[int]()
        for memory, group in groupby(pieces if gap is None else (), lambda piece: piece.source):
            assert isinstance(memory, Memory)
            runs.update(self._add_pieces(channel, memory, list(group)))
        for tally in (self._total, self._tallies[channel]):
            tally.pushes += 1
            tally.bds += len(transfer.chain)
            tally.uncounted += gap is not None
            tally.runs.update(runs)

    def _add_pieces(self, channel: AnyChannel, memory: Memory, pieces: list[Piece]) -> Counter[int]:
        buffer, (name, access) = self._buffer(memory), self._named(channel)
        patterns = [Pattern(piece.pattern.dims, piece.pattern.offset + piece.offset_bits) for piece in pieces]
        runs = count_runs(patterns)
        for piece, pattern in zip(pieces, patterns, strict=True):
            if (key := (buffer, pattern.dims)) not in self._uses:
                self._uses[key] = piece._replace(offset_bits=0, pattern=pattern), Counter()
            self._uses[key][1][name] += 1
        # The measurements are of host memory. A tile's own has no bursts.
        if not isinstance(channel, Channel) or channel.row == 0:
            if (buffer.name, access) not in self._advisers:
                self._advisers[buffer.name, access] = Adviser(buffer.name, access)
            self._advisers[buffer.name, access].add(patterns, runs, partial(self._locate, pieces[0].origin))
        return runs

    def _buffer(self, memory: Memory) -> NamedBuffer:
        if memory.kind == "unknown":
            # Often only the offset is open, and the buffer is known.
            within = memory.shifted_by[1] if isinstance(memory.shifted_by, tuple) else None
            return self._buffer(within) if isinstance(within, Memory) else NamedBuffer("an unknown buffer", WORD_BITS)
        whole = memory._replace(shifted_by=None)
        return self._buffers.get(whole) or NamedBuffer(str(whole), WORD_BITS)

    def _named(self, channel: AnyChannel) -> Named:
        access = ("write", "read")[channel.direction] if isinstance(channel, Channel) else None
        return self._names.get(channel) or Named(str(channel), access)

    def total(self) -> Figures:
        return self._total.figures()

    def channels(self) -> list[ChannelUse]:
        uses = []
        for channel, tally in self._tallies.items():
            (name, access), place = self._named(channel), str(channel) if isinstance(channel, Channel) else None
            buffers = tuple(self._touched[channel])
            uses.append(ChannelUse(name, place, access, buffers, tally.figures(), self._first_push[channel]))
        return sorted(uses, key=lambda use: (use.access or "", use.buffers))

    def advice(self) -> list[Advice]:
        found = (each for adviser in self._advisers.values() for each in adviser.advice())
        return sorted(found, key=lambda each: each.position[:3])

    def orders(self) -> list[AccessOrder]:
        uses = sorted(self._uses.items(), key=lambda use: -use[1][0].pattern.length * use[1][1].total())
        return [
            AccessOrder(*_in_elements(buffer, piece.pattern), tuple(users), users.total(), self._locate(piece.origin))
            for (buffer, _), (piece, users) in uses
        ]

    def warnings(self) -> list[Diagnostic]:
        return [
            Diagnostic(f"the bytes and runs of this transfer are not counted: {why}", position, "warning")
            for why, position in self._gaps.items()
        ]


def _in_elements(buffer: NamedBuffer, bits: Pattern) -> tuple[NamedBuffer, Pattern]:
    """A descriptor that was written as words may cut the buffer's elements, which then count as several."""
    run = bits.run_length
    outer = bits.dims[:-1] if run > 1 else bits.dims
    unit = gcd(buffer.element_bits, bits.offset, run, *(dim.stride for dim in outer))
    shape = (*buffer.shape[:-1], *(size * buffer.element_bits // unit for size in buffer.shape[-1:]))
    dims = (*(Dim(size, stride // unit) for size, stride in outer), Dim(run // unit, 1))
    return replace(buffer, element_bits=unit, shape=shape), Pattern(dims, bits.offset // unit).normalized()
