"""A design for a release whose placer is not known is checked as the newest known one places it."""

from collections.abc import Sequence

from aiefold.model.findings import Fault, Finding
from aiefold.model.placement import Placement
from aiefold.model.placer import NEWEST_PLACER
from aiefold.model.stages import Check, HostSequence, with_stages


def assuming_a_placer(sequences: Sequence[HostSequence], *, may_assume: bool = True) -> list[HostSequence]:
    return with_stages(sequences, lambda stage: stage._replace(may_assume=may_assume))


def in_any_placement(sequences: Sequence[HostSequence], findings: list[Finding], check: Check) -> list[Finding]:
    """An error that is gone with the tiles apart is only a warning."""
    devices = (stage.program.device for each in sequences for stage in each.stages)
    # The placer's own refusal has been weighed already.
    errors = {each.code for each in findings if each.severity == "error"} - {Fault.UNPLACEABLE}
    if not errors or not any(device and Placement(device, may_assume=True).is_assumed for device in devices):
        return findings
    errors -= {each.code for each in check(assuming_a_placer(sequences, may_assume=False)) if each.severity == "error"}
    condition = f"if the logical tiles are placed as by mlir-aie {NEWEST_PLACER}"
    return [
        each._replace(message=f"{condition}, {each.message}", severity="warning")
        if each.code in errors and each.severity == "error"
        else each
        for each in findings
    ]
