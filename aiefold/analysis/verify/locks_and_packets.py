"""Whether two channels that move the same bytes take the same locks, and send the same packets, at the same points."""

from collections.abc import Hashable, Iterator, Sequence

from aiefold.analysis.verify.ordering import Objection
from aiefold.analysis.verify.verdict import Difference, Side
from aiefold.model.bd import PLAIN, LocksAndPacket, Origin
from aiefold.model.program import Program
from aiefold.model.sequence import (
    Task,
)


def compare_locks_and_packets(
    subject: str, programs: Sequence[Program], transfers: Sequence[Sequence[Task]], *, each_run: bool
) -> Iterator[Objection]:
    """Locks and headers go with a run of a BD. With `each_run`, so does the end of a packet."""
    lists = [_marks(each, each_run) for each in transfers]
    for pair in zip(*([*each, (None, None)] for each in lists), strict=False):
        if pair[0][0] != pair[1][0]:
            sides = (
                Side(_describe(mark), program.locate(origin))
                for program, (mark, origin) in zip(programs, pair, strict=True)
            )
            yield Difference(f"the locks or packets of {subject}", None, *sides)


_Mark = tuple[int, int, int, tuple[tuple[LocksAndPacket, int], ...], Hashable]


def _marks(transfers: Sequence[Task], each_run: bool) -> list[tuple[_Mark, Origin]]:
    """Stretches of like runs: the first and last byte, the runs, each BD's locks, packet and bits, and the loop."""
    marks: list[tuple[_Mark, Origin]] = []
    position = 0
    for transfer in transfers:
        start, position = position, position + transfer.length_bytes
        readable = transfer.bds
        if not each_run and all(each.locks_and_packet == PLAIN for each in readable):
            continue
        chain = tuple((each.locks_and_packet, each.length_bits) for each in readable)
        runs, origin = transfer.runs, transfer.origin
        if len(set(chain)) == 1 and not transfer.loops_to:
            chain, runs = chain[:1], runs * len(chain) if transfer.loops_to is None else 1
        if marks and marks[-1][0][1] == start and marks[-1][0][3:] == (chain, transfer.loops_to):
            (start, _, earlier, _, _), origin = marks.pop()
            runs += earlier
        marks.append(((start, position, runs, chain, transfer.loops_to), origin))
    return marks


def _describe(mark: _Mark | None) -> str:
    if mark is None:
        return "nothing more"
    start, _, runs, chain, _ = mark

    def one(marks: LocksAndPacket, bits: int) -> str:
        uses = {"acquire": marks.acquire, "release": marks.release}
        parts = [f"packet id {marks.packet[1]} of type {marks.packet[0]}"] if marks.packet else []
        parts += [f"{name} {use.value} of lock {use.lock}" for name, use in uses.items() if use]
        parts += [f"{name} {value}" for name, value in marks.flags]
        return f"{bits // 8} bytes" + (f" with {', '.join(parts)}" if parts else "")

    return f"from byte {start} on, {runs} x {'; '.join(one(*each) for each in chain)}"
