"""Transfers and traces that reach past the type of a host buffer. No DMA knows it, so a larger buffer is enough."""

from collections.abc import Iterator

from aiefold.model.bd import Bd, Memory, Origin
from aiefold.model.bd_faults import bounds_fault
from aiefold.model.bd_ids import TRACE_ID
from aiefold.model.buffer_uses import UNUSED, data_tasks, uses_of
from aiefold.model.findings import Fault, Finding
from aiefold.model.machine import Argument, Machine
from aiefold.model.replay import BdWrite
from aiefold.model.sequence import Opaque, RuntimeSequence, Task, TraceBuffer

_IF_LARGER = "That is safe only if the host passes a buffer larger than its type, of {:,} bytes"


def past_host_buffers(sequence: RuntimeSequence, machine: Machine) -> Iterator[Finding]:
    """It takes the tasks that aiecc has made of a trace, and those that it is yet to make."""
    arguments, tasks = {each.number: each for each in machine.arguments}, data_tasks(machine)
    for number, use in uses_of(tasks).items():
        if number in arguments and arguments[number].is_passed_by(use.least_bytes):
            yield _first_past_the_end(machine, arguments[number], tasks, use.least_bytes)
    others = set(tasks)
    for task in (each for each in machine.steps if isinstance(each, Task) and each not in others):
        for number, use in uses_of([task]).items():
            if number in arguments:
                yield from _trace_past_the_end(machine, task.chain[0].origin, arguments[number], use.least_bytes)
    for event in sequence.events:
        if isinstance(event, Opaque) and isinstance(event.value, TraceBuffer):
            yield from _unlowered(machine, event.origin, event.value)


def _first_past_the_end(machine: Machine, argument: Argument, tasks: list[Task], least_bytes: int) -> Finding:
    memory, extent = Memory("argument", argument.number), (argument.label, 0, 8 * argument.type.size_bytes)
    bds = ((bd, task) for task in tasks for bd in task.bds if bd.memory == memory)
    faults = ((bounds_fault(bd, task.runs if task.loops_to is None else None, *extent), bd) for bd, task in bds)
    what, bd = next(each for each in faults if each[0])
    return Finding(Fault.OUT_OF_BOUNDS, f"{what}. {_IF_LARGER.format(least_bytes)}", machine.locate(bd.origin))


def _unlowered(machine: Machine, origin: Origin, trace: TraceBuffer) -> Iterator[Finding]:
    if trace.argument is None and machine.arguments:
        last = machine.arguments[-1]
        yield from _trace_past_the_end(machine, origin, last, last.type.size_bytes + trace.size_bytes)
    for argument in (each for each in machine.arguments if each.number == trace.argument):
        yield from _trace_past_the_end(machine, origin, argument, trace.size_bytes)
        if uses_of(machine.steps).get(argument.number, UNUSED) != UNUSED:
            message = f"the trace is written from the start of {argument.label}, which transfers use too"
            yield Finding(Fault.HOST_RACE, message, machine.locate(origin), "warning")
    writes = (each for each in machine.steps if isinstance(each, BdWrite) and each.tile == (trace.column, 0))
    if write := next((each for each in writes if isinstance(each.bd, Bd) and each.bd.bd_id == TRACE_ID), None):
        message = f"this may overwrite BD {TRACE_ID} while it is in use: aiecc gives it to the trace"
        yield Finding(Fault.DESCRIPTOR_REWRITTEN, message, machine.locate(write.origin), "warning")


def _trace_past_the_end(machine: Machine, origin: Origin, argument: Argument, end_bytes: int) -> Iterator[Finding]:
    """Only a warning, since that is how `reuse_output_buffer` is meant to work."""
    if argument.is_passed_by(end_bytes):
        what = f"the trace reaches {end_bytes - argument.type.size_bytes:,} bytes past the end of {argument.label}"
        yield Finding(Fault.OUT_OF_BOUNDS, f"{what}. {_IF_LARGER.format(end_bytes)}", machine.locate(origin), "warning")
