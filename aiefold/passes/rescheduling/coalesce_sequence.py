"""Gives a sequence a schedule with fewer BDs or waits, if the proof takes one."""

from collections.abc import Iterator
from contextlib import suppress

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.program import read_program
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.errors import UndecidedError
from aiefold.lower.schedule.items import AwaitItem, Cost, Item, PushItem
from aiefold.lower.schedule.merge_transfers import Caution, merged
from aiefold.lower.schedule.scheduler import ScheduledSequence, schedule
from aiefold.lower.schedule.split_transfers import Budget, PlanError, legalized
from aiefold.passes.rescheduling.budgets import budgets, is_spelling_open
from aiefold.passes.rescheduling.proof import SequenceProof
from aiefold.passes.rescheduling.read_items import read_items
from aiefold.passes.rescheduling.write_sequence import write_sequence
from aiefold.sim.ordering.trace import Trace


def coalesce_sequence(design: Design, device: DeviceView, sequence: ir.Operation, pass_name: str) -> ir.Operation:
    """The sequence as it then is. It goes on until nothing is gained, so that a second run finds nothing to do."""
    trace = None
    with suppress(UndecidedError):
        while True:
            coalesced = _coalesce_once(design, device.afresh(), sequence, pass_name, trace)
            if coalesced is None and trace is None:
                break
            # A trace holds for every schedule of the same transfers, but a second run would have one of its own.
            sequence, trace = coalesced or (sequence, None)
    return sequence


def _coalesce_once(
    design: Design, device: DeviceView, sequence: ir.Operation, pass_name: str, trace: Trace | None
) -> tuple[ir.Operation, Trace | None] | None:
    items, cost, spelling, old = read_items(design, device, sequence)
    proof = SequenceProof(design, old, pass_name, trace)
    pushes = [item for item in items if isinstance(item, PushItem)]
    usable = [budget for budget in budgets(design, pushes) if budget.memcpys_only or not is_spelling_open(design)]
    for found in _proposals(items, cost, usable, proof):
        with suppress(PlanError):
            new = write_sequence(sequence, found.actions, spelling)
            if proof.objection_to(read_program(EntryPoint(design, device.afresh(), new), {})) is None:
                sequence.erase()
                return new, proof.trace
            new.erase()
    return None


def _proposals(
    items: list[Item], cost: Cost, usable: list[Budget], proof: SequenceProof
) -> Iterator[ScheduledSequence]:
    """Shorter schedules, the boldest first."""
    for caution in Caution:
        for budget in usable:
            try:
                fewer = legalized(merged(items, budget, caution), budget)
                # With no trace, even the order of the pushes may matter.
                if not _gains(_least_cost(fewer), cost) or (trace := proof.trace) is None:
                    if budget == usable[0]:
                        return
                    break
                found = schedule(fewer, budget, trace)
            except PlanError:
                continue
            if _gains(found.cost, cost):
                yield found
                if not found.held_back:
                    break


def _least_cost(items: list[Item]) -> Cost:
    pushes = [item for item in items if isinstance(item, PushItem)]
    return Cost(sum(push.bds for push in pushes), len(pushes), 0, sum(isinstance(item, AwaitItem) for item in items))


def _gains(new: Cost, old: Cost) -> bool:
    """What is legal stays as it is, unless BDs or waits go and the stream shrinks."""
    has_fewer = new.bds < old.bds or new.waits < old.waits
    return has_fewer and new.stream_bytes < old.stream_bytes
