"""What a sequence does with the host's buffers as a whole: how far it reaches, and how it fills its outputs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from aiefold.access import Pattern
from aiefold.access.coverage import coverage, overlap
from aiefold.access.listing import TooLargeError
from aiefold.errors import Diagnostic
from aiefold.model.bd import Bd, Memory
from aiefold.model.bd_faults import bounds_fault
from aiefold.model.buffer_uses import UNUSED, data_tasks, uses_of
from aiefold.model.findings import Fault, Finding
from aiefold.model.machine import Argument, Machine
from aiefold.model.sequence import Task


def host_buffer_findings(machines: Sequence[Machine]) -> Iterator[Finding]:
    """For the stages of one sequence."""
    machine, tasks = machines[0], [task for each in machines for task in data_tasks(each)]
    uses, anywhere = uses_of(tasks), uses_of(step for each in machines for step in each.steps)
    users: dict[Memory, list[Task]] = defaultdict(list)
    for task in tasks:
        for memory in {bd.memory for bd in task.chain if isinstance(bd, Bd)}:
            users[memory].append(task)
    for argument in machine.arguments:
        use, own = uses.get(argument.number, UNUSED), users[Memory("argument", argument.number)]
        if argument.is_passed_by(use.least_bytes):
            yield _past_its_type(machine, argument, own, use.least_bytes)
        # What is also read may be an input that is changed in part, or scratch memory.
        if use.is_written and not use.is_read:
            has_trace = anywhere[argument.number] != use or -1 in argument.type.shape
            end_bytes = use.least_bytes if has_trace else max(use.least_bytes, argument.type.size_bytes)
            yield from _holes_and_overlaps(machine, argument, own, 8 * end_bytes)


def _past_its_type(machine: Machine, argument: Argument, tasks: Sequence[Task], least_bytes: int) -> Finding:
    memory, extent = Memory("argument", argument.number), (argument.label, 0, 8 * argument.type.size_bytes)
    bds = ((bd, task) for task in tasks for bd in task.chain if isinstance(bd, Bd) and bd.memory == memory)
    faults = ((bounds_fault(bd, task.runs if task.loops_to is None else None, *extent), bd) for bd, task in bds)
    what, bd = next(each for each in faults if each[0])
    message = f"{what}. That is safe only if the host passes a buffer larger than its type, of {least_bytes:,} bytes"
    return Finding(Fault.OUT_OF_BOUNDS, message, machine.locate(bd.origin))


def _holes_and_overlaps(machine: Machine, output: Argument, tasks: Sequence[Task], size_bits: int) -> Iterator[Finding]:
    memory, element_bits = Memory("argument", output.number), output.type.element_bits or 8
    pieces = [piece for task in tasks for piece in task.pieces]
    if not all(isinstance(each.source, Memory) for each in pieces):
        return
    pieces = [each for each in pieces if each.source == memory]
    patterns = [Pattern(each.pattern.dims, each.pattern.offset + each.offset_bits) for each in pieces]
    try:
        written_bits, gap, repeated = coverage(patterns)
    except TooLargeError:
        message = f"{output.label} is written in too many scattered runs to look for holes and overlaps"
        yield Finding(Fault.OUTPUT_COVERAGE, message, machine.locate(pieces[0].origin), "remark")
        return
    hole = (
        f"{(size_bits - written_bits) // element_bits:,} of the {size_bits // element_bits:,} elements of "
        f"{output.label} are never written, from element {gap // element_bits} on"
    )
    if repeated is None:
        if written_bits < size_bits:
            before = max(range(len(pieces)), key=lambda at: (patterns[at].offset < gap, patterns[at].offset))
            yield Finding(Fault.OUTPUT_COVERAGE, hole, machine.locate(pieces[before].origin), "remark")
        return
    writers = (piece for piece, each in zip(pieces, patterns, strict=True) if _visits(each, repeated))
    first = next(writers)
    second = next(writers, first)
    notes = (Diagnostic("this writes it first", machine.locate(first.origin), "note"),) * (second is not first)
    message = f"this writes element {repeated // element_bits} of {output.label} again, and nothing has read it"
    # Repeats that fill the buffer are how a test or a benchmark runs several rounds.
    severity, message = ("warning", f"{message}, while {hole}") if written_bits < size_bits else ("remark", message)
    yield Finding(Fault.OUTPUT_COVERAGE, message, machine.locate(second.origin), severity, notes)


def _visits(pattern: Pattern, address: int) -> bool:
    return pattern.offset <= address < pattern.extent and overlap([pattern], [Pattern((), address)])
