"""Gives a sequence a schedule that the hardware can run, or says why there is none."""

from itertools import product

from aiefold.analysis.verify.ordering import Misfit, Objection
from aiefold.errors import Diagnostic, Position, UndecidedError
from aiefold.lower.schedule.items import PushItem
from aiefold.lower.schedule.mend_waits import with_safe_waits
from aiefold.lower.schedule.scheduler import schedule
from aiefold.lower.schedule.split_transfers import PlanError, legalized
from aiefold.model.findings import Fault
from aiefold.model.lowering.program import lower
from aiefold.passes.bindings import for_a_pipeline
from aiefold.passes.rescheduling.budgets import budgets, is_spelling_open
from aiefold.passes.rescheduling.proof import SequenceProof
from aiefold.passes.rescheduling.version import SequenceVersion
from aiefold.sim.host import simulate

#: What a new schedule does away with.
_OF_WAITS = (Fault.UNAWAITED, Fault.STREAM_BUFFERING)
_LEGALIZABLE = (Fault.QUEUE_OVERFLOW, Fault.DESCRIPTOR_REWRITTEN, Fault.FIELD_RANGE, *_OF_WAITS)
_SPELLED_FOR_1_4 = (
    "this needs DMA tasks, and the design does not show its release; "
    "they are spelled for 1.4 and later, unless --syntax says otherwise"
)


def legalize_sequence(
    sequence: SequenceVersion, pass_name: str, *, grows_for_warnings: bool = True
) -> SequenceVersion | None:
    """The sequence that has taken its place, if any. A warning of `check` is a fault under some timings only."""
    design = sequence.design

    def warn(message: str, position: Position | None) -> None:
        design.remarks.append(Diagnostic(message, position, "warning"))

    try:
        items, cost, _, old = sequence.read
    except UndecidedError as error:
        warn(f"this sequence is left as it is, and may not be legal: {for_a_pipeline(error.message)}", error.position)
        return None
    pushes = [item for item in items if isinstance(item, PushItem)]
    culprit = next((push for push in pushes if push.fault), None)
    if not culprit and sequence.trace and with_safe_waits(items, sequence.trace) == items:
        return None  # Its ids and queue slots are the scheduler's already, so a run could find nothing to mend.
    findings = simulate(lower(old)).findings if pushes and not culprit else []
    if not culprit and not any(each.code in _LEGALIZABLE for each in findings):
        return None
    proof = SequenceProof(design, old, pass_name)
    # A field out of range that keeps the design from running at all is not the sequence's.
    faults = [
        each for each in findings if each.code in _LEGALIZABLE and (each.code is not Fault.FIELD_RANGE or proof.trace)
    ]
    if not culprit and not faults:
        for each in (each for each in findings if each.code is Fault.FIELD_RANGE):
            warn(f"this is left as it is: {each.message}", each.position)
        return None
    is_faulty, refusals = culprit or any(each.severity == "error" for each in faults), []
    of_waits = [each for each in faults if each.code in _OF_WAITS]
    proposals = [with_safe_waits(items, proof.trace)] if proof.trace and (of_waits or culprit) else []
    proposals += [items] if (culprit or faults != of_waits) and items not in proposals else []
    for proposal, budget in product(proposals, budgets(design, pushes)):
        try:
            found = schedule(legalized(proposal, budget), budget, proof.trace)
            new = sequence.rewritten(found.actions)
        except PlanError as error:
            refusals.append(error)
            continue
        if objection := proof.objection_to(new.program):
            new.op.erase()
            refusals.append(_refusal(found.held_back or culprit or pushes[0], objection))
            continue
        may_grow = is_faulty or grows_for_warnings or any(each.is_disputed for each in faults)
        if not may_grow and found.cost.stream_bytes > cost.stream_bytes:
            new.op.erase()
            message = f"{faults[0].message}. This is left as it is; --aiefold-legalize adds the waits that rule it out"
            warn(message, faults[0].position)
            return None
        if is_spelling_open(design) and found.has_tasks:
            warn(_SPELLED_FOR_1_4, design.locate(sequence.op.location))
        new.trace = proof.trace
        sequence.op.erase()
        return new
    if is_faulty:
        raise design.error(refusals[0].origin, refusals[0].message)
    if faults == of_waits:
        warn(f"{faults[0].message}. This is left as it is, since no other wait is shown to be safe", faults[0].position)
        return None
    warn(refusals[0].message, design.locate(refusals[0].origin))
    return None


def _refusal(push: PushItem, objection: Objection) -> PlanError:
    if isinstance(objection, Misfit):
        return PlanError(objection.message, push.origin)
    why = objection.message if isinstance(objection, Diagnostic) else f"{objection.subject} would differ"
    message = (
        f"this transfer needs a new wait, since a queue holds {push.queue.depth} tasks and its channel can use "
        f"{len(push.queue.ids)} BD ids, and that cannot be shown to be safe: {why}. It would fit with "
        "fewer or simpler transfers before the next wait, or on a tile whose ids no other channel needs"
    )
    return PlanError(message, push.origin)
