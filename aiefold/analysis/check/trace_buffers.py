"""Where a trace goes. Nothing waits for it and nothing bounds it, so it takes all the room that its BD has."""

from collections.abc import Iterator

from aiefold.model.bd import Bd, Origin
from aiefold.model.bd_ids import TRACE_ID
from aiefold.model.buffer_uses import UNUSED, data_tasks, uses_of
from aiefold.model.findings import Fault, Finding
from aiefold.model.machine import Argument, Machine
from aiefold.model.replay import BdWrite
from aiefold.model.sequence import Opaque, RuntimeSequence, Task, TraceBuffer


def trace_findings(sequence: RuntimeSequence, machine: Machine) -> Iterator[Finding]:
    """For the tasks that aiecc has made of a trace, and for those that it is yet to make."""
    arguments, others = {each.number: each for each in machine.arguments}, set(data_tasks(machine))
    for task in (each for each in machine.steps if isinstance(each, Task) and each not in others):
        for number, use in uses_of([task]).items():
            if number in arguments:
                yield from _past_the_end(machine, task.chain[0].origin, arguments[number], use.least_bytes)
    for event in sequence.events:
        if isinstance(event, Opaque) and isinstance(event.value, TraceBuffer):
            yield from _unlowered(machine, event.origin, event.value)


def _unlowered(machine: Machine, origin: Origin, trace: TraceBuffer) -> Iterator[Finding]:
    if trace.argument is None and machine.arguments:
        last = machine.arguments[-1]
        yield from _past_the_end(machine, origin, last, last.type.size_bytes + trace.size_bytes)
    for argument in (each for each in machine.arguments if each.number == trace.argument):
        yield from _past_the_end(machine, origin, argument, trace.size_bytes)
        if uses_of(machine.steps).get(argument.number, UNUSED) != UNUSED:
            message = f"the trace is written from the start of {argument.label}, which transfers use too"
            yield Finding(Fault.HOST_RACE, message, machine.locate(origin), "warning")
    writes = (each for each in machine.steps if isinstance(each, BdWrite) and each.tile == (trace.column, 0))
    if write := next((each for each in writes if isinstance(each.bd, Bd) and each.bd.bd_id == TRACE_ID), None):
        message = f"this may overwrite BD {TRACE_ID} while it is in use: aiecc gives it to the trace"
        yield Finding(Fault.DESCRIPTOR_REWRITTEN, message, machine.locate(write.origin), "warning")


def _past_the_end(machine: Machine, origin: Origin, argument: Argument, end_bytes: int) -> Iterator[Finding]:
    if argument.is_passed_by(end_bytes):
        message = (
            f"the trace reaches {end_bytes - argument.type.size_bytes:,} bytes past the end of {argument.label}. "
            f"That is safe only if the host passes a buffer larger than its type, of {end_bytes:,} bytes"
        )
        yield Finding(Fault.OUT_OF_BOUNDS, message, machine.locate(origin), "warning")
