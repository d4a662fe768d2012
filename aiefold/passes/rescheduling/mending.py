"""Gives a sequence a schedule that the hardware can run, or says why there is none."""

from mlir import ir

from aiefold.analysis.dataflow.findings import Fault, Finding
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.errors import Diagnostic, UndecidedError
from aiefold.lower.schedule.legalizing import PlanError, legalized
from aiefold.lower.schedule.model import Job
from aiefold.lower.schedule.scheduler import Schedule, schedule
from aiefold.passes.rescheduling.reading import read_items
from aiefold.passes.rescheduling.replacing import budgets, is_spelling_open, replace
from aiefold.passes.rescheduling.trials import Trial
from aiefold.passes.rescheduling.writing import write_sequence

#: What a new schedule does away with.
_MENDABLE = (Fault.QUEUE_OVERFLOW, Fault.DESCRIPTOR_REWRITTEN, Fault.FIELD_RANGE)
_SPELLED_FOR_1_4 = (
    "this needs DMA tasks, and the design does not show its release; "
    "they are spelled for 1.4 and later, unless --syntax says otherwise"
)


def mend(design: Design, device: DeviceView, sequence: ir.Operation, pass_name: str) -> None:
    def warn(message: str, origin: object) -> None:
        design.remarks.append(Diagnostic(message, design.locate(origin), "warning"))

    try:
        items, _, has_ids = read_items(design, device, sequence)
    except UndecidedError as error:
        message = f"this sequence is left as it is, and may not be legal: {error.message}"
        design.remarks.append(Diagnostic(message, error.position, "warning"))
        return
    old, jobs = Trial(design, device, sequence), [item for item in items if isinstance(item, Job)]
    culprit = next((job for job in jobs if job.fault), None)
    faults = [] if culprit or not jobs else [each for each in old.report.findings if _is_mendable(each, old)]
    if not culprit and not faults:
        for each in old.report.findings if jobs else ():
            if each.code is Fault.FIELD_RANGE:
                design.remarks.append(Diagnostic(f"this is left as it is: {each.message}", each.position, "warning"))
        return
    refusals = []
    for budget in budgets(design, jobs):
        try:
            found = schedule(legalized(items, budget), budget, old.timeline)
            new = write_sequence(sequence, found.actions, with_ids=has_ids)
        except PlanError as error:
            refusals.append(error)
            continue
        if objection := _objection(found, Trial(design, device, new), old):
            new.erase()
            refusals.append(_refusal(found.risk or culprit or jobs[0], objection))
            continue
        if is_spelling_open(design) and found.has_tasks:
            warn(_SPELLED_FOR_1_4, sequence.location)
        replace(design, device, sequence, new, pass_name)
        return
    if culprit or any(each.severity == "error" for each in faults):
        raise design.error(refusals[0].origin, refusals[0].message)
    warn(refusals[0].message, refusals[0].origin)


def _is_mendable(finding: Finding, old: Trial) -> bool:
    # A field out of range that keeps the design from running at all is not the sequence's.
    return finding.code in _MENDABLE and (finding.code is not Fault.FIELD_RANGE or old.timeline is not None)


def _objection(found: Schedule, new: Trial, old: Trial) -> Finding | None:
    """Where the schedule may hang, every error counts, and so does doubt. Otherwise the design's faults are its own."""
    if not found.risk and old.timeline is None:
        return None
    fatal = (each for each in new.report.findings if found.risk and each.severity != "warning")
    return next(fatal, None) or next((each for each in new.report.findings if each.code in _MENDABLE), None)


def _refusal(job: Job, objection: Finding) -> PlanError:
    if objection.code is Fault.FIELD_RANGE:
        return PlanError(objection.message, job.origin)
    message = (
        f"this transfer needs a new wait, since a queue holds {job.lane.queue_depth} tasks and its channel can use "
        f"{len(job.lane.ids)} BD ids, and that cannot be shown to be safe: {objection.message}. It would fit with "
        "fewer or simpler transfers before the next wait, or on a tile whose ids no other channel needs"
    )
    return PlanError(message, job.origin)
