"""Holes and overlaps in what a sequence writes to a host buffer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from aiefold.access import Pattern
from aiefold.access.coverage import coverage, overlap
from aiefold.access.listing import TooLargeError
from aiefold.model.bd import Memory, Unreadable
from aiefold.model.buffer_uses import data_tasks, uses_of
from aiefold.model.findings import Fault, Finding
from aiefold.model.machine import Argument, Machine
from aiefold.model.pieces import Piece
from aiefold.model.sequence import S2MM, pushed_tasks


def output_coverage(machines: Sequence[Machine]) -> Iterator[Finding]:
    """For the stages of one sequence. A buffer that is also read may be changed in part, or be scratch memory."""
    machine, tasks = machines[0], [task for each in machines for task in data_tasks(each)]
    uses, with_traces = uses_of(tasks), uses_of(step for each in machines for step in each.steps)
    used = [(each, uses[each.number]) for each in machine.arguments if each.number in uses]
    # Where no input is read to its end, the types are just larger than the job.
    read_to_end = [each.is_passed_by(use.least_bytes + 1) for each, use in used if use.is_read]
    is_oversized = bool(read_to_end) and not any(read_to_end)
    pieces: dict[Memory | Unreadable, list[Piece]] = defaultdict(list)
    for task, channel in pushed_tasks(tasks):
        for piece in task.pieces if channel.direction == S2MM else ():
            pieces[piece.source].append(piece)
    for output, use in used if all(isinstance(each, Memory) for each in pieces) else ():
        if not use.is_read:
            is_open_ended = is_oversized or with_traces[output.number] != use
            own = pieces[Memory("argument", output.number)]
            yield from _holes_and_overlaps(machine, output, own, use.least_bytes, has_spare_end=is_open_ended)


def _holes_and_overlaps(
    machine: Machine, output: Argument, pieces: list[Piece], reach_bytes: int, *, has_spare_end: bool
) -> Iterator[Finding]:
    size_bits = 8 * max(reach_bytes, 0 if -1 in output.type.shape else output.type.size_bytes)
    element_bits = output.type.element_bits or 8
    patterns = [Pattern(each.pattern.dims, each.pattern.offset + each.offset_bits) for each in pieces]
    try:
        written_bits, gap, repeated = coverage(patterns)
    except TooLargeError:
        message = f"{output.label} is written in too many scattered runs to look for holes and overlaps"
        yield Finding(Fault.OUTPUT_COVERAGE, message, machine.locate(pieces[0].origin), "remark")
        return
    has_hole = written_bits < (8 * reach_bytes if has_spare_end else size_bits)
    hole = (
        f"{(size_bits - written_bits) // element_bits:,} of the {size_bits // element_bits:,} elements of "
        f"{output.label} are never written, from element {gap // element_bits} on"
    )
    if repeated is None:
        if has_hole:
            before = max(range(len(pieces)), key=lambda at: (patterns[at].offset < gap, patterns[at].offset))
            yield Finding(Fault.OUTPUT_COVERAGE, hole, machine.locate(pieces[before].origin), "remark")
        return
    writers = (piece for piece, each in zip(pieces, patterns, strict=True) if _visits(each, repeated))
    first = next(writers)
    second = next(writers, first)
    message = f"this writes element {repeated // element_bits} of {output.label} again, and nothing has read it"
    # Repeats that fill the buffer are how a test or a benchmark runs several rounds.
    severity, message = ("warning", f"{message}, while {hole}") if has_hole else ("remark", message)
    finding = Finding(Fault.OUTPUT_COVERAGE, message, machine.locate(second.origin), severity)
    yield finding if second is first else finding.with_note("this writes it first", machine.locate(first.origin))


def _visits(pattern: Pattern, address: int) -> bool:
    return pattern.offset <= address < pattern.extent and overlap([pattern], [Pattern((), address)])
