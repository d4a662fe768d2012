"""Races between two channels on the same host bytes: a write and another access that nothing puts in order."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from aiefold.access.listing import TooLargeError
from aiefold.analysis.verify.host_accesses import Accesses, Sweep, conflicts, may_share_bytes
from aiefold.analysis.verify.host_memory import Precedence, accesses_in_trace, sweeps_by_argument, times_of
from aiefold.analysis.verify.order import SequenceOrder
from aiefold.errors import Position
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import Machine, Port
from aiefold.model.sequence import Channel
from aiefold.model.stages import Stage
from aiefold.sim.ordering.inputs_read import inputs_read
from aiefold.sim.ordering.trace import NEVER, Integers, Trace
from aiefold.sim.ordering.tracer import traced


def host_races(stage: Stage, machine: Machine, first_step: int = 0) -> list[Finding]:
    """One for each pair of channels. It asks the waits, then a plain run, and only then the slower trace.

    The steps before `first_step` are those of other sequences, which have buffers of their own.
    """
    if (sequence := stage.program.sequence) is None:
        return []
    order = SequenceOrder(sequence, machine.steps, {each: each for each in machine.tokens.pushes})
    ports = [Port.of(each) for each in order.columns if isinstance(each, Channel)]
    labels = list(map(machine.port_name, ports))
    buffers = {each.number: each.label for each in machine.arguments}
    done_once = cache(lambda: np.maximum(order.awaited, inputs_read(machine, ports)))
    trace_once = cache(lambda: traced(machine, list(order.columns), for_all_schedules=False))
    findings: dict[object, Finding] = {}

    def push_of(column: int, position_bytes: int) -> tuple[int, int, Position]:
        step = int(order.step_of(column, np.array(position_bytes)))
        return step, column, machine.locate(order.origin(step))

    for number, sweeps in sweeps_by_argument(order).items():
        buffer = buffers.get(number, f"argument {number}")
        own = [each for each in sweeps if each.position_bytes >= order.pushed[first_step, each.column]]
        shared = _shared(order, own, order.awaited)
        if not (shared and (shared := _shared(order, shared, done_once()))):
            continue
        opening, where = (
            f"channels may touch the same bytes of {buffer}",
            push_of(shared[-1].column, shared[-1].position_bytes)[2],
        )
        if isinstance(trace := trace_once(), Finding):
            findings[number] = undecided(f"{opening}, and their order is not known: {trace.message}", where)
            continue
        try:
            for pair in _races(shared, order, trace):
                columns = np.stack([each.columns for each in pair], axis=1)
                for at in np.unique(columns, axis=0, return_index=True)[1]:
                    pushes = sorted(push_of(int(each.columns[at]), int(each.starts[at])) for each in pair)
                    (_, first, earlier), (_, second, later) = pushes
                    what = f"byte {max(each.addresses[at] for each in pair)} of {buffer}"
                    message = f"{labels[second]} and {labels[first]} both touch {what}, and nothing orders them"
                    note = f"this {'reads' if ports[first].sends else 'writes'} there"
                    finding = Finding(Fault.HOST_RACE, message, later, "warning").with_note(note, earlier)
                    findings.setdefault(frozenset((first, second)), finding)
        except TooLargeError:
            findings[number] = undecided(f"{opening}, in too many scattered runs to check their order", where)
    return list(findings.values())


def _shared(order: SequenceOrder, sweeps: Sequence[Sweep], done: Integers) -> list[Sweep]:
    """Cuts them into groups, each of which is `done` before the next is pushed, and keeps those that share bytes."""
    if len({each.column for each in sweeps}) < 2 or not any(each.writes for each in sweeps):
        return []
    starts, columns = np.array([(each.position_bytes, each.column) for each in sweeps], np.int64).T
    ends = starts + [each.starts.length * each.run_bytes for each in sweeps]
    steps, done_at = np.zeros_like(starts), np.zeros_like(starts)
    for column in set(columns.tolist()):
        own = columns == column
        steps[own], done_at[own] = order.step_of(column, starts[own]), np.searchsorted(done[:, column], ends[own])
    cuts = (np.flatnonzero(np.maximum.accumulate(done_at)[:-1] <= steps[1:]) + 1).tolist()
    # The layers of a model use their buffers alike.
    known: dict[Hashable, bool] = {}
    shared: list[Sweep] = []
    for start, end in pairwise([0, *cuts, len(sweeps)]):
        group, base = sweeps[start:end], sweeps[start].starts.offset
        key = tuple((column, run, each.dims, each.offset - base) for column, _, _, run, each in group)
        if key not in known:
            known[key] = may_share_bytes(group)
        shared += group if known[key] else ()
    return shared


def _races(sweeps: Sequence[Sweep], order: SequenceOrder, trace: Trace) -> list[tuple[Accesses, Accesses]]:
    precedence = Precedence(order, trace)

    def unordered(*, as_tiles: bool) -> Iterator[tuple[Accesses, Accesses]]:
        accesses = accesses_in_trace(sweeps, trace, [order], as_tiles=as_tiles)
        for earlier, later in conflicts(accesses, np.argsort(times_of(accesses, trace), kind="stable")):
            # A read that a shim makes ahead of its stream comes sooner than the trace has it.
            is_ordered = precedence.orders(earlier, later) | precedence.orders(later, earlier)
            if len(found := np.flatnonzero(~is_ordered & (times_of(later, trace) < NEVER))):
                yield earlier.at(found), later.at(found)

    # Whole tiles are quicker to compare, but an object may be smaller than a tile.
    return list(unordered(as_tiles=False)) if any(unordered(as_tiles=True)) else []
