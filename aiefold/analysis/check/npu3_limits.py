"""npu3's fields and queues are not published, so AIE2's stand in. Past those, nothing is known."""

from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.program import Program

_FROM_LIMITS = (Fault.FIELD_RANGE, Fault.QUEUE_OVERFLOW, Fault.DESCRIPTOR_REWRITTEN)


def within_known_limits(program: Program, findings: list[Finding]) -> list[Finding]:
    if program.device is None or (device := program.device.target).has_registers:
        return findings
    caveat = f"aiefold takes npu2's BD fields, ids and queues for those of {device.name}, which it does not know"
    kept = [
        undecided(f"{each.message}; but {caveat}", each.position, each.notes) if each.code in _FROM_LIMITS else each
        for each in findings
    ]
    return [*kept, Finding(Fault.NEWER_FORM, caveat, program.locate(None), "remark")]
