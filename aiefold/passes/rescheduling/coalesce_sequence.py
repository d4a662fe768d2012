"""Gives a sequence a schedule with fewer BDs or waits, if the proof takes one."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from mlir import ir

from aiefold.errors import UndecidedError
from aiefold.lower.schedule.items import AwaitItem, Cost, Item, PushItem
from aiefold.lower.schedule.merge_transfers import Caution, merged, stretches_of
from aiefold.lower.schedule.scheduler import ScheduledSequence, schedule
from aiefold.lower.schedule.split_transfers import Budget, PlanError, legalized
from aiefold.passes.rescheduling.budgets import budgets, is_spelling_open
from aiefold.passes.rescheduling.proof import SequenceProof
from aiefold.passes.rescheduling.version import SequenceVersion
from aiefold.wording import rounded

#: A difference in time of this share is within what the clock's folding of periods may be off.
_RESOLUTION = 1e-3


def coalesce_sequence(sequence: SequenceVersion, pass_name: str, *, may_slow: bool = True) -> SequenceVersion:
    """The sequence as it then is. It goes on until nothing is gained, so that a second run finds nothing to do."""
    found = _coalesced(sequence, pass_name, times_each=False)
    # Timing takes a run, so the steps on the way are timed only if their end is slower.
    if found is not sequence and not may_slow and _is_slower(found, sequence):
        ir.InsertionPoint(found.op).insert(sequence.op)
        found.op.erase()
        found = _coalesced(sequence, pass_name, times_each=True)
    if found is not sequence:
        sequence.op.erase()
    return found


def _coalesced(first: SequenceVersion, pass_name: str, *, times_each: bool) -> SequenceVersion:
    """If another takes its place, the first is left outside the design."""
    sequence, trace = first, first.trace
    with suppress(UndecidedError):
        while True:
            proof = SequenceProof(sequence.design, sequence.read.program, pass_name, trace)
            if coalesced := _coalesce_once(sequence, proof, times_each):
                coalesced.trace = trace = proof.trace
                if sequence is first:
                    sequence.op.detach_from_parent()
                else:
                    sequence.op.erase()
                sequence = coalesced
            elif trace and proof.depends_on_times:
                # A second run would have a trace of its own, whose times may pair the host's accesses otherwise.
                trace = None
            else:
                break
    return sequence


def _coalesce_once(sequence: SequenceVersion, proof: SequenceProof, times_each: bool) -> SequenceVersion | None:
    design, (items, cost, *_) = sequence.design, sequence.read
    pushes = [item for item in items if isinstance(item, PushItem)]
    usable = [budget for budget in budgets(design, pushes) if budget.memcpys_only or not is_spelling_open(design)]
    for found in _proposals(items, cost, usable, proof):
        with suppress(PlanError):
            new = sequence.rewritten(found.actions)
            if proof.objection_to(new.program) is None and not (times_each and _is_slower(new, sequence)):
                return new
            new.op.erase()
    return None


def _is_slower(new: SequenceVersion, old: SequenceVersion) -> bool:
    if old.time_us is None or new.time_us is None:
        return old.time_us is not None
    return new.time_us > old.time_us * (1 + _RESOLUTION) or rounded(new.time_us) > rounded(old.time_us)


def _proposals(
    items: list[Item], cost: Cost, usable: list[Budget], proof: SequenceProof
) -> Iterator[ScheduledSequence]:
    """Shorter schedules, the boldest first."""
    for stretches, _ in groupby(stretches_of(items, caution) for caution in Caution if usable):
        tried = []
        for budget in usable:
            try:
                fewer = legalized(merged(stretches, budget), budget)
                # Shorter chains change nothing where the plans had none.
                if (key := (budget.most_queued, [_contents(item) for item in fewer])) in tried:
                    continue
                tried.append(key)
                # With no trace, even the order of the pushes may matter.
                if not _gains(_least_cost(fewer), cost) or (trace := proof.trace) is None:
                    if budget == usable[0]:
                        return
                    break
                found = schedule(fewer, budget._replace(spares_waits=True), trace)
            except PlanError:
                continue
            if _gains(found.cost, cost):
                yield found
                if not found.held_back:
                    break


def _contents(item: Item) -> object:
    return vars(item) if isinstance(item, PushItem) else item


def _least_cost(items: list[Item]) -> Cost:
    pushes = [item for item in items if isinstance(item, PushItem)]
    return Cost(sum(push.bds for push in pushes), len(pushes), 0, sum(isinstance(item, AwaitItem) for item in items))


def _gains(new: Cost, old: Cost) -> bool:
    """What is legal stays as it is, unless BDs or waits go and the stream shrinks."""
    has_fewer = new.bds < old.bds or new.waits < old.waits
    return has_fewer and new.stream_bytes < old.stream_bytes
