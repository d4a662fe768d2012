"""Gives a sequence a schedule with fewer descriptors or waits, if one is as sound."""

from contextlib import suppress

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.errors import UndecidedError
from aiefold.lower.schedule.legalizing import PlanError, legalized
from aiefold.lower.schedule.merging import merged
from aiefold.lower.schedule.model import Await, Cost, Item, Job
from aiefold.lower.schedule.scheduler import schedule
from aiefold.passes.rescheduling.reading import read_items
from aiefold.passes.rescheduling.replacing import budgets, is_spelling_open, replace
from aiefold.passes.rescheduling.trials import Trial
from aiefold.passes.rescheduling.writing import write_sequence


def shorten(design: Design, device: DeviceView, sequence: ir.Operation, pass_name: str) -> None:
    current: ir.Operation | None = sequence
    # Until nothing is gained, so that a second run finds nothing to do.
    with suppress(UndecidedError):
        while current is not None:
            current = _shorter(design, device.afresh(), current, pass_name)


def _shorter(design: Design, device: DeviceView, sequence: ir.Operation, pass_name: str) -> ir.Operation | None:
    items, cost, has_ids = read_items(design, device, sequence)
    old, jobs = Trial(design, device, sequence), [item for item in items if isinstance(item, Job)]
    for budget in budgets(design, jobs):
        if is_spelling_open(design) and not budget.memcpys_only:
            break
        with suppress(PlanError):
            fewer = legalized(merged(items, budget), budget)
            if not _gains(_least_cost(fewer), cost):
                return None
            if old.timeline is None or not old.timeline.is_determinate:
                return None
            found = schedule(fewer, budget, old.timeline)
            if not _gains(found.cost, cost):
                continue
            new = write_sequence(sequence, found.actions, with_ids=has_ids)
            trial = Trial(design, device, new)
            if trial.report and not (trial.report.findings and trial.worse_than(old)):
                replace(design, device, sequence, new, pass_name)
                return new
            new.erase()
    return None


def _least_cost(items: list[Item]) -> Cost:
    jobs = [item for item in items if isinstance(item, Job)]
    return Cost(sum(job.descriptors for job in jobs), len(jobs), 0, sum(isinstance(item, Await) for item in items))


def _gains(new: Cost, old: Cost) -> bool:
    """What is legal stays as it is, unless descriptors or waits go and the stream shrinks."""
    has_fewer = new.descriptors < old.descriptors or new.waits < old.waits
    return has_fewer and new.stream_bytes < old.stream_bytes
